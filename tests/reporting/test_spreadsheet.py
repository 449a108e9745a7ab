import csv
import io

import pandas as pd

from qkernel.reporting.spreadsheet import csv_text


def test_text_stays_text_and_numbers_stay_numbers():
    cells = ["=1+1", " @cmd", "-2+3", "\tx", "-1.5", "a\r=b", None]
    table = pd.DataFrame({"=name": cells, "kind": pd.Categorical(cells), "x": -1.0})
    header, *rows = csv.reader(io.StringIO(csv_text(table), newline=""))
    assert header == ["'=name", "kind", "x"]
    expected = ["'=1+1", "' @cmd", "'-2+3", "'\tx", "-1.5", "a\r=b", ""]
    assert rows == [[cell, cell, "-1.0"] for cell in expected]
