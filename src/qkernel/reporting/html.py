"""A Markdown report as one HTML file that needs nothing else."""

import base64
import html
from collections.abc import Mapping, Sequence

from markdown_it import MarkdownIt

from qkernel.reporting.markdown import document
from qkernel.reporting.study import Plot

# The policy is a second guard: even markup that got through could neither run nor load anything.
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; font-size: 0.9rem;
  font-variant-numeric: tabular-nums }}
th, td {{ padding: 0.25rem 0.8rem; border-bottom: 1px solid #ddd; text-align: left }}
td {{ max-width: 45rem }}
img {{ max-width: 100% }}
</style>
</head>
<body>
{body}</body>
</html>
"""


def html_fragment(blocks: Sequence[str]) -> str:
    """Blocks of Markdown as HTML. Tags in them stay text.

    >>> html_fragment(["<b>bold</b>"])
    '<p>&lt;b&gt;bold&lt;/b&gt;</p>\\n'
    """
    return MarkdownIt("commonmark", {"html": False}).enable("table").render(document(*blocks))


def html_page(title: str, blocks: Sequence[str]) -> str:
    """A whole page, from blocks of Markdown."""
    return _PAGE.format(title=html.escape(title), body=html_fragment(blocks))


def embedded(plots: Mapping[str, Plot]) -> dict[str, str]:
    """Each plot as a block of Markdown that holds the picture itself, and its caption."""
    blocks = {}
    for name, plot in plots.items():
        address = "data:image/png;base64," + base64.b64encode(plot.png).decode()
        blocks[name] = plot.figure(address)
    return blocks
