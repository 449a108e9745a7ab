import numpy as np
import pandas as pd
import pytest

from qkernel.datasets.features import Column
from qkernel.datasets.tables import read_new_rows, read_table
from qkernel.errors import InputError

CLEAN = "a,b,y\n0.5,-2,u\n1.25,3,v\n"
ROWS = [[0.5, -2], [1.25, 3]]
COLUMNS = [Column("a"), Column("b")]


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
        CLEAN.replace(",", " ").replace("u\n", "u  \n"),
        CLEAN.replace("u\n", "u,\n").replace("v\n", "v,\n"),
        CLEAN.replace("y\n", "y,\n"),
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
        (b"PK\x03\x04\x00\x00", "not text"),
        (b"a,y\n1,\x81\n", "not text"),
        (CLEAN + "\n,1,u\n", "row 5, column 'a': the value is missing"),
        (CLEAN + "1,inf,u\n", "row 4, column 'b': 'inf' is not a finite number"),
        (CLEAN + "1,2,\n", "row 4, column 'y'.*missing"),
        (CLEAN + "1,2,U\n", "differ only in case"),
        ("a;y\n1,234;u\n5,678;v\n", "row 2, column 'a': '1,234'"),
        ("a,colour,y\n1,red,u\n2,blue,v\n", "column 'colour'.*`drop`"),
        ("a,a,y\n1,2,u\n", "two columns are named 'a'"),
        ("0.5,-2,u\n1.25,3,v\n", "`header=False`"),
        ("n,a,y\n" + "".join(f"{i},0.5,u\n" for i in range(12)), "'n' only counts the rows"),
    ],
)
def test_faults_are_located(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_accent_is_one_letter_however_it_is_encoded(read):
    assert read("a,y\n1,caf\u00e9\n2,cafe\u0301\n").labels.tolist() == ["caf\u00e9"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "labels"),
    [("Größe", "äö"), ("€", "€£"), ("µ", "uv"), ("t°C", "½§"), ("a", ["ÀÉÈ", "ÇÑ"]), ("é", "–“")],
)
def test_short_files_in_the_encodings_that_excel_writes(read, encoding, name, labels):
    table = read(f"{name}\ty\r\n1,5\t{labels[0]}\r\n2\t{labels[1]}\r\n".encode(encoding))
    assert (table.feature_names, table.labels.tolist()) == ([name], list(labels))
    assert table.X.tolist() == [[1.5], [2]]


def test_one_accent_far_down_a_file(read):
    content = "a,y\n" + "0.5,u\n" * 5000 + "1,é\n"
    assert read(content.encode("cp1252")).labels[-1] == "é"


def test_names_are_matched_whatever_their_case_and_spacing(read):
    table = read("Dose  mg , B,Lot,Y\n0.5,-2,p,u\n", features=[" dose mg", "b"], group="LOT")
    assert (table.feature_names, table.groups.tolist()) == (["Dose  mg", "B"], ["p"])
    assert read("t,T,y\n1,2,u\n", drop=["T"]).X.tolist() == [[1]]
    with pytest.raises(InputError, match="'ab' could be any of the columns 'Ab', 'AB'"):
        read("Ab,AB,y\n1,2,u\n", features=["ab"])
    with pytest.raises(InputError, match="'t' and 'T' cannot both be the column 't'"):
        read("t,y\n1,u\n", features=["t", "T"])
    with pytest.raises(InputError, match="cannot also be a feature"):
        read(CLEAN, features=["a", "Y"])


def test_two_tables_are_matched_by_name(read):
    training = read(CLEAN)
    assert read("B,y,A\n-2,u,0.5\n3,v,1.25\n").in_order_of(training).tolist() == ROWS
    for other in ["a,y\n1,u\n", "a,b,c,y\n1,2,3,u\n"]:
        with pytest.raises(InputError, match="the same features"):
            read(other).in_order_of(training)


NOTED = "a,b,y,notes\n0.5,-2,u,{}\n1.25,3,v,{}\n"


@pytest.mark.parametrize(
    "notes",
    [
        ('5" wide', '3" wide'),
        ('"Big" one', "ok"),
        ('"two\nlines"', '"one, two,\nthree, four, five, six"'),
        ('"said ""no""\n\n"', ""),
    ],
)
def test_quotes_that_swallow_nothing(read, notes):
    assert_clean(read(NOTED.format(*notes), drop=["notes"]))


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    "notes",
    [
        ('"approx', "ok"),
        ('"approx', '"ok"'),
        ('"approx', 'about 5"'),
        ('"', '"'),
        ('"approx', "ok\n" + "1,2,u,ok\n" * 20_000),
    ],
    ids=["open", "next quote", "inches", "ditto", "long"],
)
def test_a_stray_quote_is_refused_with_its_row(read, notes, separator):
    with pytest.raises(InputError, match="row 2 opens a quote"):
        read(NOTED.format(*notes).replace(",", separator), drop=["notes"])


def test_stray_quotes_in_a_list_of_molecules(read):
    with pytest.raises(InputError, match="row 3 opens a quote"):
        read('smiles\nCC\n"CCO\nCCC"\nC\n', target=None, smiles="smiles")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n1,2,3\n1,5,2,3\n4,5,6\n", "row 3 has more cells than the header"),
        ("a,b,y,\n1,2,3,\n1,5,2,3\n4,5,6,\n", "row 3 has more cells"),  # saved again by Excel
        ("a,b,y,notes\n1,2,3,\n1,5,2,3,\n4,5,6,\n", "row 3 has more cells"),
        ("a,b,y,notes\n1,2,3,4\n2,3,4\n4,5,6,7\n", "row 3 has fewer cells than the header"),
        ("a,b,y,c\n1,2,3,4,\n2,3,4,\n4,5,6,7,\n", "row 3 has fewer cells than the other rows"),
        ("a,b,y\n1,2,3,4\n2,5,6,7\n", "row 2 has more cells than the header, which names 3"),
        ("a,b,y,c\n1,2,3,4,\n2,5,6,7,\n3,5,6,7,8\n", "row 2 has more cells than the header, which"),
    ],
)
@pytest.mark.parametrize("features", [None, ["a", "b"]])
def test_a_row_that_may_have_shifted_is_refused(read, content, message, features):
    with pytest.raises(InputError, match=message):
        read(content, features=features)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,u\n1,5,2,u\n3,4,v\n", "row 2 has more cells than the other rows"),
        ("1,2,u,x\n2,u,x\n3,4,v,x\n", "row 2 has fewer cells than the other rows"),
        ("u\n1,2,u\n3,4,v\n", "row 1 has fewer cells"),
    ],
)
def test_shifted_rows_without_a_header(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, header=False, target="3", features=["1"])


def test_a_cell_beside_a_workbooks_table(tmp_path):
    rows = [["a", "b", "y", None], [1, 2, 3, None], [1, 5, 2, 3], [4, 5, 6, None]]
    pd.DataFrame(rows).to_excel(tmp_path / "table.xlsx", index=False, header=False)
    with pytest.raises(InputError, match="row 3 has more cells"):
        read_table(tmp_path / "table.xlsx", target="y", features=["a", "b"])


def test_new_rows_each_keep_their_place_and_their_own_problem(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text('B,a,notes\n1,1.250,\n"0,5",2,3,\n\n2,3\n"2,500",4,\n5,2.375,ok\n')
    rows = read_new_rows(path, COLUMNS)
    causes = {3: "more cells", 4: "blank", 5: "fewer cells", 6: "'2,500' could be 2.5 or 2500"}
    assert rows.problems.index.tolist() == rows.cells.index.tolist() == [2, 3, 4, 5, 6, 7]
    for row, cause in causes.items():
        assert cause in rows.problems[row]
    assert rows.X[rows.problems == ""].tolist() == [[1.25, 1], [2.375, 5]]


def test_new_rows_under_a_short_header_are_not_scored(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("a,b,notes\n1,0.5,2,\n2,0.7,3,ok\n")
    assert read_new_rows(path, COLUMNS).problems.str.contains("more cells").all()


def test_a_thousand_is_not_the_class_one(read):
    assert read('a,y\n1,1\n2,"1,000"\n').labels.tolist() == ["1", "1,000"]
    assert read("a,y\n1,0.000\n2,1.000\n").labels.tolist() == ["0", "1"]
