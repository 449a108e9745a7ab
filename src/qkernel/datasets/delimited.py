"""Delimited text as rows of cells: its separator and its quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from qkernel.errors import InputError

# In order of preference: where semicolons split the lines as well as commas do, the commas are
# decimal marks.
_SEPARATORS = "\t;|, "
_NUMERIC = re.compile(r'[\s"]*[-+−]?[.,]?\d[\d.,eE+-]*[\s"]*')


def find_separator(text: str) -> str:
    """The character that cuts most of the first rows alike; a comma if none cuts them.

    >>> find_separator("a;b\\n1,5;2,5\\n")
    ';'
    """
    sample = text[: csv.field_size_limit()]  # so that no wrong guess makes a cell too long
    counts = {separator: _rows_split_alike(sample, separator) for separator in _SEPARATORS}
    if not any(counts.values()):
        return ","
    return max(counts, key=counts.__getitem__)


def split_rows(text: str, separator: str) -> list[list[str]]:
    """Each row's cells, as many as were written. A quote that would swallow rows is refused.

    >>> split_rows('a,b\\n1,"two\\nlines"\\n', ",")
    [['a', 'b'], ['1', 'two\\nlines']]
    """
    lines = _lines(text, separator)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    start = 0
    try:
        for row in reader:
            own_lines = lines[start : reader.line_num]
            if len(own_lines) > 1 and _has_stray_quote(own_lines, row, separator):
                raise _stray_quote(len(rows) + 1)
            rows.append(row)
            start = reader.line_num
    except csv.Error as error:  # a cell of over 128 kB
        if reader.line_num > start + 1:
            raise _stray_quote(len(rows) + 1) from error
        raise InputError(f"row {len(rows) + 1} cannot be read: {error}") from error
    return rows


def _lines(text: str, separator: str) -> list[str]:
    lines = io.StringIO(text, newline=None).readlines()
    if separator == " ":  # padding at the end of a line is no cell
        return [line.rstrip() + "\n" for line in lines]
    return lines


def _rows(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows_split_alike(text: str, separator: str) -> int:
    """How many of the first rows the separator cuts into one and the same number of cells."""
    lines = _lines(text, separator)
    whole = _count_alike(islice(_rows(lines, separator), 100))
    # A stray quote hides the rows after it, unless each line is read on its own.
    line_by_line = _count_alike(next(_rows([line], separator)) for line in lines[:100])
    count = max(whole, line_by_line)
    if separator == " ":  # spaces count only if nothing else does: they also pad other separators
        return min(count, 1)
    return count


def _count_alike(rows: Iterable[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return widths[width] if width > 1 else 0


def _has_stray_quote(lines: list[str], row: list[str], separator: str) -> bool:
    """Whether a row of several lines is really several rows, and not a cell with line breaks."""
    try:
        list(_rows(lines, separator, strict=True))
    except csv.Error:  # the quote never closes, or closes in the middle of a cell
        return True

    # Two stray quotes, such as ditto marks, make valid CSV. Only the lines' likeness to rows tells.
    has_numbers = any(map(_NUMERIC.fullmatch, row))
    whole_rows = 0
    for line in lines:
        cells = line.split(separator)
        if len(cells) >= len(row) and (not has_numbers or any(map(_NUMERIC.fullmatch, cells))):
            whole_rows += 1
    return whole_rows > 1


def _stray_quote(row: int) -> InputError:
    return InputError(
        f'row {row} opens a quote (") that swallows the rows after it; close or remove it'
    )
