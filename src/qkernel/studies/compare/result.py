"""What a comparison returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qkernel.models.stored import StoredModel
from qkernel.reporting.html import html_fragment
from qkernel.studies.compare.estimators import TableModel
from qkernel.studies.compare.report import short_report, terminal_lines
from qkernel.studies.compare.saved import SavedModels
from qkernel.studies.compare.scoring import Contest


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` found. It shows as its table of scores and its verdict."""

    summary: dict[str, Any]
    """Plain data: the `models` with their scores, the `difference` and its `verdict`, and more."""
    model: TableModel
    """The quantum candidate that validated best, fitted on all rows."""
    classical_model: TableModel
    """The same for the best classical model."""
    out_of_fold: pd.DataFrame
    """For each test of a `row`: its `fold`, the `true` value, and both sides' predictions."""
    saved: SavedModels
    contest: Contest
    y: np.ndarray
    gram: np.ndarray
    """The model's kernel, without shots, on a sample of the rows that is sorted by target."""
    gram_labels: np.ndarray

    @property
    def stored(self) -> StoredModel:
        """The quantum model's plain form."""
        return self.saved.quantum

    def __repr__(self) -> str:
        return "\n".join(terminal_lines(self.summary))

    def _repr_html_(self) -> str:
        return html_fragment(short_report(self.summary))
