"""Categories, dates, gaps, counters and copies."""

import numpy as np
import pandas as pd
import pytest

from qkernel import InputError
from qkernel.datasets.columns import counts_rows
from qkernel.datasets.repeats import joined, repeat_groups
from qkernel.datasets.splits import stratified_split
from qkernel.datasets.tables import read_new_rows, read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*(leaving out|dropping)")
N = 40
RANDOM = np.random.default_rng(0)
DAYS = RANDOM.integers(18_000, 20_000, N)
DATES = pd.to_datetime(DAYS, unit="D")


def passengers():
    return pd.DataFrame(
        {
            "age": [np.nan, *RANDOM.normal(40, 9, N - 1)],
            "port": ["S", "c", "Q", "C", None] * 8,
            "paid": [True, False] * 20,
            "children": ["0", "1", "2", "0", "1", "0", "0", "3+"] * 5,
            "booked": DATES,
            "name": [f"Passenger, no. {i}" for i in range(N)],
            "ticket": [f"PC {i}" if i % 4 == 0 else str(7 * i % 97) for i in range(N)],
            "ship": "the same",
            "blank": np.nan,
            "y": ["a", "b"] * 19 + [None, "a"],
        }
    )


@pytest.mark.parametrize("suffix", [None, "csv", "xlsx"])
def test_each_column_is_taken_for_what_it_is(suffix, tmp_path):
    source = frame = passengers()
    if suffix:
        source = tmp_path / f"table.{suffix}"
        (frame.to_csv if suffix == "csv" else frame.to_excel)(source, index=False)
    with pytest.warns(UserWarning, match="leaving out column 'name', which looks like free text"):
        table = read_table(source, target="y", mixed=True)
    assert [(column.name, column.kind, column.levels) for column in table.columns] == [
        ("age", "number", ()),
        ("port", "category", ("c", "q", "s")),
        ("paid", "category", ("false", "true")),
        ("children", "category", ("0", "1", "2", "3+")),
        ("booked", "date", ()),
    ]
    assert list(table.left_out) == ["name", "ticket", "ship", "blank"]
    assert [(row.row, row.reason) for row in table.dropped] == [(40 if suffix else 38, "no target")]
    np.testing.assert_array_equal(table.X[0], [np.nan, 2, 1, 0, DAYS[0]])
    again = read_new_rows(source, table.columns, allow_gaps=True)
    np.testing.assert_array_equal(np.delete(again.X, 38, axis=0), table.X)


@pytest.mark.parametrize(
    "style", ["%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d %b %Y", "%Y-%m-%dT%H:%MZ"]
)
def test_dates_as_people_write_them(style):
    table = read_table(pd.DataFrame({"day": DATES.strftime(style)}), mixed=True)
    assert table.X[:, 0].tolist() == DAYS.tolist()


def test_months_and_declared_categories_are_categories():
    frame = pd.DataFrame({"month": ["May", "Jun"] * 5, "zone": pd.Categorical([10, 30] * 5)})
    assert {column.kind for column in read_table(frame, mixed=True).columns} == {"category"}


def test_one_error_names_every_bad_column():
    frame = passengers().astype(object).assign(mass=RANDOM.normal(size=N).astype(object))
    frame.loc[3, "age"] = "old"
    frame.loc[5, "booked"] = "today"
    frame.loc[[7, 8], "mass"] = "<0.1"
    frame.loc[9, "y"] = "A"
    with pytest.raises(InputError, match=r"3.*'age'.*5.*'booked'.*7.*'mass'.*1 more.*only in case"):
        read_table(frame, target="y", mixed=True)


def test_the_size_is_checked_before_any_molecule_is_read(monkeypatch):
    def refuse(n_rows):
        raise MemoryError(n_rows)

    monkeypatch.setattr("qkernel.datasets.tables.read_molecules", None)
    frame = pd.DataFrame({"smiles": ["C", "CC", "CO"], "y": [1, None, 0]})
    with pytest.raises(MemoryError, match="2"):
        read_table(frame, target="y", smiles="smiles", mixed=True, check_size=refuse)


@pytest.mark.parametrize(
    "values",
    [
        np.delete(np.arange(120), 60),
        np.r_[1:61, 5001:5061],
        RANDOM.permutation(400)[:200],
        RANDOM.permutation(np.arange(1000, 2000, 10)),
        np.sort(RANDOM.choice(10**6, 50, replace=False)),
        np.r_[0:100, 7].astype(float),
    ],
)
def test_counters(values):
    assert counts_rows(pd.Series(values).astype(str))


def test_measured_whole_numbers_are_no_counters():
    sizes = [(n, width) for n in (12, 30, 100, 1000) for width in (10, 100, 3000, 10**6)]
    for n_rows, width in sizes * 5:
        assert not counts_rows(pd.Series(RANDOM.integers(width, size=n_rows)).astype(str))


@pytest.mark.parametrize("n_features", [1, 4])
def test_copies_stay_on_one_side_of_a_run(n_features):
    X = np.tile(RANDOM.normal(size=(40, n_features)).round(2), (2, 1))
    split = stratified_split(X, np.arange(80) % 2, [], seed=0)
    assert not set(map(tuple, split.X_train)) & set(map(tuple, split.X_test))
    assert np.bincount(split.y_test).tolist() == pytest.approx([12, 12], abs=2)


def test_repeats_are_natural_only_among_few_patterns():
    assert repeat_groups(RANDOM.integers(3, size=(200, 3))) is None
    assert repeat_groups(RANDOM.integers(2, size=(300, 7))) is None
    assert repeat_groups(np.eye(6)[RANDOM.integers(6, size=100)]) is None
    assert repeat_groups(np.tile(RANDOM.integers(2, size=(60, 12)), (2, 1))) is not None
    assert repeat_groups(np.tile([[np.nan, i / 7] for i in range(30)], (2, 1))).max() == 29


def test_copies_join_the_groups_that_they_are_in():
    assert joined(np.array(list("aabbc")), np.array([0, 1, 1, 2, 3]), None).tolist() == [
        0,
        0,
        0,
        0,
        1,
    ]
