"""Markdown and plain-text tables."""

import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]
"""A table; the first row is its header."""


def escape(text: str) -> str:
    """Users' text, made safe to put in a paragraph or a table cell."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Rows) -> str:
    """Every cell is escaped."""
    header, *body = ([escape(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def text_table(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def document(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"
