import numpy as np
import pandas as pd
import pytest

from qkernel.datasets.features import Column
from qkernel.datasets.tables import read_new_rows, read_table

REFUSED = None


@pytest.fixture
def read(tmp_path):
    def read(cells, separator=",", beside="7"):
        """The values of one column, in a table whose other column holds `beside`."""
        path = tmp_path / "table.csv"
        pd.DataFrame({"a": cells, "b": beside}).to_csv(path, sep=separator, index=False)
        rows = read_new_rows(path, [Column("a")])
        for cell, problem in zip(cells, rows.problems, strict=True):
            assert not problem or repr(cell) in problem
        return [REFUSED if np.isnan(value) else value for value in rows.X[:, 0]]

    return read


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "column",
    [
        {"2,500": 2500, "1,200,000": 1_200_000, "900": 900},
        {"2,500": 2500, "1,234.5": 1234.5, "1.250": 1.25},
        {"1.250": 1250, "1.200.000": 1_200_000},
        {"1.250": 1250, "-1.234,5": -1234.5, "2,500": 2.5},
        {"1.250": 1.25, "0.500": 0.5},
        {"1.250": 1.25, "1234.567": 1234.567},
        {"2,500": 2.5, "0,125": 0.125},
        {"2,500": 2500, "980.5": 980.5},
        {"1 234,5": 1234.5, "2\u00a0500": 2500, "3\u202f000\u202f000": 3e6},
        {"1'234.5": 1234.5, "12,34,567": 1_234_567},
        {"+1,5E−3": 0.0015, ",5": 0.5},
        {"1.": 1, ".5": 0.5, "1.250e3": 1250, "007": 7},
        # In doubt
        {"2,500": REFUSED, "900": 900},
        {"1.250": REFUSED, "980": 980},
        {"1,250": REFUSED, "0.512": 0.512, "1.250": 1.25},
        {"0.5": 0.5, "1,5": REFUSED, "1.250": REFUSED},
        {"0,5": 0.5, "2,5": 2.5, "1.5": REFUSED},
        # No numbers
        dict.fromkeys(["1,2,3", "1.2.3", "12,34.5", "1 2", "1_000", "5%", "٣", "1e999"], REFUSED),
    ],
    ids=" ".join,
)
def test_a_column_shows_its_notation(read, column, separator):
    assert read(list(column), separator) == list(column.values())


@pytest.mark.parametrize(
    ("cell", "separator", "beside", "value"),
    [
        ("1.250", ",", "7", 1.25),
        ("1.250", "\t", "7", 1.25),
        ("1.250", ",", "sizes 1,2", 1.25),
        ("1.250", ";", "0.5", 1.25),
        ("1.250", ";", "7", REFUSED),
        ("1.250", "\t", "0,5", REFUSED),
        ("1.250", ",", "1.200.000", REFUSED),
        ("2,500", ";", "0,5", 2.5),
        ("2,500", ";", "7", REFUSED),
        ("2,500", ",", "1,200,000", REFUSED),
        ("2,500", ",", "0.5", REFUSED),
    ],
)
def test_other_columns_vouch_for_decimals_but_never_for_thousands(
    read, cell, separator, beside, value
):
    assert read([cell], separator, beside) == [value]


def test_one_slip_does_not_multiply_an_english_column(read):
    assert read(["1.250", "2.375", "1,5"], ",") == [REFUSED, REFUSED, 1.5]
    assert read(["1.250", "2.375", "1,5"], "\t", beside="0.5") == [REFUSED, REFUSED, 1.5]
    assert read(["1.250", "2.375", "1,5"], ";", beside="0,5") == [1250, 2375, 1.5]


def test_a_workbooks_numbers_are_taken_as_stored(tmp_path):
    frame = pd.DataFrame({"a": [1.234, "1.200.000", "2.500"], "b": [1.125, 980, 2.375]})
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    expected = [[1.234, 1.125], [1_200_000, 980], [2500, 2.375]]
    assert read_table(tmp_path / "table.xlsx").X.tolist() == expected
