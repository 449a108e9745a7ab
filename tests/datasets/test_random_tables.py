"""Random tables, saved in random ways: what is read is what was written, or it is refused."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np
import pytest

from qkernel.datasets.features import Column
from qkernel.datasets.tables import read_new_rows, read_table
from qkernel.errors import InputError

FEATURES = ["Größe", "b", "c"]
NOTES = ["", "ok", "one, two; three", 'a 5" nail', "two\nlines", "café"]
# The decimal mark, the thousands separator, and the separators that go with them.
LOCALES = [
    (".", "", ",\t|;"),
    (".", ",", ",\t"),
    (",", "", ";\t,"),
    (",", ".", ";"),
    (",", " ", ";"),
]


@dataclass
class Saved:
    X: np.ndarray
    labels: list[str]
    rows: list[list[str]]
    separator: str
    encoding: str
    line_end: str

    def lines(self):
        lines = []
        for row in self.rows:
            line = io.StringIO()
            csv.writer(line, delimiter=self.separator).writerow(row)
            lines.append(line.getvalue().removesuffix("\r\n"))
        return lines

    def write(self, path, lines):
        path.write_bytes("".join(line + self.line_end for line in lines).encode(self.encoding))


def random_table(random):
    def pick(options):
        return options[random.integers(len(options))]

    mark, thousands, separators = pick(LOCALES)
    n_rows = random.integers(4, 9)
    values = []
    columns = []
    for _ in FEATURES:
        decimals = pick([0, 1, 2, 3, 3])
        column = (random.uniform(-0.2, 1, n_rows) * 10.0 ** pick([1, 2, 4, 7])).round(decimals)
        english = [f"{value:,.{decimals}f}" for value in column]
        columns.append([cell.translate({ord("."): mark, ord(","): thousands}) for cell in english])
        values.append(column)
    labels = [pick(["süß", "sour"]) for _ in range(n_rows)]
    notes = [pick(NOTES) for _ in range(n_rows)]
    rows = [[*FEATURES, "y", "notes"], *map(list, zip(*columns, labels, notes, strict=True))]
    encoding = pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return Saved(
        np.transpose(values), labels, rows, pick(separators), encoding, pick(["\n", "\r\n"])
    )


def assert_scored_rows_are_right(path, saved):
    rows = read_new_rows(path, list(map(Column, FEATURES)))
    assert len(rows.X) == len(saved.X)
    is_scored = (rows.problems == "").to_numpy()
    assert np.array_equal(rows.X[is_scored], saved.X[is_scored])
    return is_scored


def test_a_table_is_read_rightly_or_refused_for_a_cell_with_two_readings(tmp_path):
    path = tmp_path / "table.csv"
    n_read = 0
    for seed in range(150):
        saved = random_table(np.random.default_rng(seed))
        saved.write(path, saved.lines())
        is_scored = assert_scored_rows_are_right(path, saved)
        try:
            table = read_table(path, target="y", drop=["notes"])
        except InputError as error:
            assert re.search(r"row \d+, column .*'-?\d{1,3}[.,]\d{3}' could be", str(error))
            assert not is_scored.all()
        else:
            assert np.array_equal(table.X, saved.X)
            assert table.labels.tolist() == saved.labels
            n_read += 1
    assert n_read > 120


@pytest.mark.parametrize("fault", ["cell too many", "cell too few", "quote", "short header"])
def test_a_damaged_row_is_named_and_never_read(tmp_path, fault):
    path = tmp_path / "table.csv"
    for seed in range(50):
        random = np.random.default_rng(seed)
        saved = random_table(random)
        row = random.integers(1, len(saved.rows) - 1)
        place = random.integers(len(FEATURES))
        if fault == "cell too many":
            saved.rows[row].insert(place, "5")
        elif fault == "cell too few":
            del saved.rows[row][place]
        elif fault == "short header":
            row = 1
            for number, cells in enumerate(saved.rows[1:]):
                cells.insert(0, str(number))
            saved.rows[-1][-1] = "ok"  # with no note at all, lines just end in a separator
        else:
            saved.rows[row][-1] = ""
        lines = saved.lines()
        if fault == "quote":
            lines[row] += '"approx'
        saved.write(path, lines)

        with pytest.raises(InputError, match=f"row {row + 1} (has|opens)"):
            read_table(path, target="y", features=FEATURES)
        if fault != "quote":
            assert not assert_scored_rows_are_right(path, saved)[row - 1]
