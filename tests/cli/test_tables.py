"""Every command that reads a table reads it alike."""

from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).parents[1] / "released/0.1.0/models/two_classes"
COMMANDS = [
    "compare t.csv --target p_np --features a,b",
    "compare t.csv --target p_np --smiles smiles",
    "kernel t.csv --features a,b -o K.npy",
    "run --data t.csv --target p_np --features a,b",
    "mitigation --data t.csv --target p_np --features a,b",
    "kmeans t.csv --features a,b",
    "bbbp --data t.csv",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,5,2,CC,1,ok", "row 3 has more cells"),
        ("2,CC,1,ok", "row 3 has fewer cells"),
        ('1,2,CC,1,"approx', "row 3 opens a quote"),
    ],
)
def test_a_damaged_row_stops_every_command(qke, command, row, cause):
    Path("t.csv").write_text(f"a,b,smiles,p_np,notes\n1,2,C,0,ok\n{row}\n3,4,CCO,0,ok\n")
    qke(command).assert_mistake(f"t.csv: {cause}")


def test_advice_names_the_commands_flags(qke):
    Path("t.csv").write_text("a,colour\n1,red\n")
    qke("kernel t.csv -o K.npy").assert_mistake("leave it out with --drop")
    Path("t.csv").write_text("1,2\n3,4\n")
    qke("kernel t.csv -o K.npy").assert_mistake("with --no-header or --header")


def test_a_german_export_gives_the_english_kernel(qke):
    Path("english.csv").write_text("Größe,b\n1250,0.5\n980.5,1.125\n", "utf-8")
    Path("german.csv").write_text("B;GRÖSSE\n0,5;1.250\n1,125;980,5\n", "cp1252")
    assert qke("kernel english.csv -o K.npy").status == 0
    assert qke("kernel german.csv --against english.csv -o L.npy").status == 0
    np.testing.assert_allclose(np.load("L.npy"), np.load("K.npy"), atol=1e-12)


def test_predict_scores_only_the_rows_that_it_reads_for_certain(qke):
    Path("plain.csv").write_text("a,b,c\n1.25,1,2\n")
    (expected,) = qke("predict --json", MODEL, "plain.csv").json["rows"]
    Path("t.csv").write_text('C,B,A,n\n2,1,1.250,\n2,"2,500",1,\n2,1,1\n2,1,1,25,\n', "utf-16")
    first, *others = qke("predict --json --quiet", MODEL, "t.csv").json["rows"]
    assert first == pytest.approx(expected)
    for row, cause in zip(others, ["2.5 or 2500", "fewer cells", "more cells"], strict=True):
        assert row["prediction"] is None
        assert cause in row["problem"]
