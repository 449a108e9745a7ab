"""Scaling and PCA, fitted on training rows and kept as plain arrays."""

from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import MinMaxScaler, StandardScaler


@dataclass(frozen=True)
class Projection:
    """x ↦ ((x − centre) · scale) @ components + offset. Unset parts do nothing."""

    centre: np.ndarray | None = None
    scale: np.ndarray | None = None
    components: np.ndarray | None = None
    offset: np.ndarray | None = None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = X if self.centre is None else X - self.centre
        X = X if self.scale is None else X * self.scale
        X = X if self.components is None else X @ self.components
        return X if self.offset is None else X + self.offset


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """Steps in the order of the fields. By default there are none."""

    standardise: bool = False
    pca: int | None = None
    centred: bool = True
    """If not, `pca` keeps the origin, which amplitude encoding needs."""
    span: float | None = None
    """Scale each feature's training values to [0, span]."""

    def fit(self, X: np.ndarray) -> Projection:
        centre = scale = components = offset = None
        if self.standardise:
            scaler = StandardScaler().fit(X)
            centre, scale = scaler.mean_, 1 / scaler.scale_
        if self.pca is not None:
            from sklearn.decomposition import PCA, TruncatedSVD

            solver = PCA if self.centred else TruncatedSVD
            fitted = solver(self.pca, random_state=0).fit(Projection(centre, scale)(X))
            components = fitted.components_.T
            centre = X.mean(axis=0) if self.centred else centre
        if self.span is not None:
            ranges = MinMaxScaler((0, self.span)).fit(Projection(centre, scale, components)(X))
            components = (np.eye(X.shape[1]) if components is None else components) * ranges.scale_
            offset = ranges.min_
        return Projection(centre, scale, components, offset)
