import numpy as np
import pandas as pd
import pytest

from qkernel.datasets.tables import read_table

CLEAN = "a,b,y\n0.5,-2,u\n1.25,3,v\n"
ROWS = [[0.5, -2], [1.25, 3]]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **{"target": "y"} | options)

    return read


def assert_clean(table):
    assert (table.X.tolist(), table.feature_names) == (ROWS, ["a", "b"])
    assert table.labels.tolist() == ["u", "v"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("-", "−"),
        '"a","b","y"\n"0,5","-2","u"\n"1,25","3","v"',
    ],
)
def test_files_as_people_save_them(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("Trial 4\n\n" + CLEAN, "skipping the text above row 3"),
        (",a,b,y\n7,0.5,-2,u\n3,1.25,3,v\n", "leaving out column '1'"),
        ("Sample ID,a,b,y\nA7,0.5,-2,u\nA3,1.25,3,v\n", "leaving out column 'Sample ID'"),
    ],
)
def test_what_is_left_out_is_said(read, content, notice):
    with pytest.warns(UserWarning, match=notice):
        assert_clean(read(content))


def test_workbook(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["a", "b"]).assign(y=["u", "v"])
    frame.to_excel(tmp_path / "table.xlsx", index=False, startrow=2, startcol=1)
    assert_clean(read_table(tmp_path / "table.xlsx", target="y"))


def test_numbers_keep_every_digit(read):
    values = np.random.default_rng(0).normal(size=(200, 3))
    assert np.array_equal(read(pd.DataFrame(values).to_csv(index=False), target=None).X, values)


def test_choosing_columns(read):
    assert read(CLEAN, features=["b", "a"]).X.tolist() == [row[::-1] for row in ROWS]
    assert read(CLEAN, drop=["a"]).feature_names == ["b"]
    assert read("id,y\n4,u\n7,v\n", features=["id"]).X.tolist() == [[4], [7]]
    assert read("0.5,-2,u\n1.25,3,v\n", header=False, target="3").X.tolist() == ROWS
    assert read("a\n0.5\n1\n", target=None).X.tolist() == [[0.5], [1]]


def test_one_class_written_two_ways(read):
    assert read("a,y\n0.5,1\n0.7,1.0\n0.2, 1 \n").labels.tolist() == ["1"] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,y\n", "no rows below the header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "\n,1,u\n", "row 5, column 'a': the value is missing"),
        (CLEAN + "1,inf,u\n", "row 4, column 'b': 'inf' is not a finite number"),
        (CLEAN + "1,2\n", "row 4, column 'y'.*missing"),
        (CLEAN + "1,2,5,u\n", "row 4 has a cell in column 4"),
        (CLEAN + "1,2,U\n", "differ only in case"),
        ("a;y\n1,234;u\n5,678;v\n", "row 2, column 'a': '1,234'"),
        ("a,colour,y\n1,red,u\n2,blue,v\n", "column 'colour'.*--drop"),
        ("a,a,y\n1,2,u\n", "two columns are named 'a'"),
        ("0.5,-2,u\n1.25,3,v\n", "--no-header"),
        ("n,a,y\n" + "".join(f"{i},0.5,u\n" for i in range(12)), "'n' only counts the rows"),
    ],
)
def test_faults_are_located(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_an_accent_is_one_letter_however_it_is_encoded(read):
    assert read("a,y\n1,caf\u00e9\n2,cafe\u0301\n").labels.tolist() == ["caf\u00e9"] * 2
