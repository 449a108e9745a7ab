"""A fitted quantum model as versioned JSON."""

import base64
import copy
import io
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np
from qiskit import qpy
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from qkernel import feature_maps
from qkernel.errors import InputError
from qkernel.feature_maps import CircuitMap, CovariantMap, FeatureMap, WeightedMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.kinds import KINDS, make_kernel
from qkernel.kernels.mitigation.settings import Mitigation, as_mitigation
from qkernel.models.machine import KernelMachine
from qkernel.models.tasks import class_scores
from qkernel.noise.adjusted import AdjustedNoise, noise_from_dict
from qkernel.noise.profile import NoiseProfile

FORMAT_VERSION = 2  # adds what `studies.compare.saved` keeps beside this model
MODEL_FILE = "model.json"
_NAMED_MAPS = (
    "ZZMap",
    "ZMap",
    "PauliMap",
    "AngleMap",
    "AmplitudeMap",
    "ReuploadingMap",
    "CovariantMap",
)
# The seed fixes the circuits that PEC samples.
_PLAIN_SETTINGS = (
    "bandwidth",
    "bit_flips",
    "local",
    "gamma",
    "observables",
    "engine",
    "max_bond",
    "random_state",
)
_ENTRIES_PER_BATCH = 2**24


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """link(k(x, support) @ weights + intercept), with the names that it needs to read a table.

    A fitted scikit-learn model can be restored only from a pickle, so this is its plain form. It
    keeps the kernel's noise but draws no shots, so a row's score depends on that row alone.
    """

    projection: dict[str, np.ndarray]
    """x = ((row − centre) · scale) @ components + offset. Any of the four may be absent."""
    kernel: QuantumKernel
    support: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    link: str
    """Where there is a margin for each pair of classes, "votes"; or else "identity"."""
    classes: list[str] | None
    """Unset for a regression."""
    columns: list[str]
    """The numeric columns that it reads. They follow the descriptors, if there are any."""
    smiles: str | None = None

    @classmethod
    def of(cls, fitted: Pipeline, **names: Any) -> Self:
        """From what a search found for a quantum family, and `classes`, `columns` and `smiles`."""
        model = fitted["model"]
        assert model.scaler_ is None  # only the steps before the model are stored
        # A regression within its tolerance has no support vector, and a kernel needs one row.
        needed = model.needed_rows()
        support = needed if len(needed) else model.kernel_.X_fit_[:1]
        # The margins are linear in the kernel values, through any repair or Nyström features.
        margins = _margins(model, np.eye(len(support) + 1, len(needed)))
        kernel = clone(model.kernel_).set_params(shots=None, n_jobs=None)
        if isinstance(kernel, FidelityKernel):
            kernel.set_params(bit_flips=model.kernel_.bit_flips_)
        return cls(
            projection=_projection(fitted),
            kernel=kernel,
            support=support,
            weights=margins[:-1] - margins[-1],
            intercept=margins[-1],
            link="votes" if isinstance(model.solver_, SVC) else "identity",
            **names,
        )

    def project(self, X: np.ndarray) -> np.ndarray:
        """Raw rows as the kernel takes them."""
        rows = (X - self.projection.get("centre", 0)) * self.projection.get("scale", 1)
        if "components" in self.projection:
            rows = rows @ self.projection["components"]
        return rows + self.projection.get("offset", 0)

    def scores(self, X: np.ndarray) -> np.ndarray:
        """A column for each class, of which the highest wins, or one of predicted values."""
        rows = self.project(X)
        batches = gen_batches(len(rows), max(1, _ENTRIES_PER_BATCH // len(self.support)))
        sums = np.vstack([self.kernel(rows[b], self.support) @ self.weights for b in batches])
        margins = sums + self.intercept
        return _votes(margins, len(self.classes or ())) if self.link == "votes" else margins

    @property
    def kind(self) -> str:
        return next(name for name, kind in KINDS.items() if isinstance(self.kernel, kind))

    @property
    def width(self) -> int:
        """The features that reach the map."""
        return self.support.shape[1]

    @property
    def obstacle(self) -> str | None:
        """Why it has no plain form, if it has none."""
        noise = self.kernel.noise
        while isinstance(noise, AdjustedNoise):
            noise = noise.start
        if not isinstance(noise, str | NoiseProfile | None):
            return "its noise must be a name or a profile"
        if _map_to_dict(as_feature_map(self.kernel.feature_map), self.width) is None:
            return "its map computes parameter values in code of its own"
        return None

    def to_dict(self) -> dict[str, Any]:
        if self.obstacle:
            raise InputError(f"this model cannot be stored: {self.obstacle}")
        noise = self.kernel.noise
        settings = self.kernel.get_params(deep=False)
        mitigation = settings.get("mitigation")
        return {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "columns": self.columns,
            "smiles": self.smiles,
            "kernel": self.kind,
            "feature_map": _map_to_dict(as_feature_map(self.kernel.feature_map), self.width),
            **{name: settings[name] for name in _PLAIN_SETTINGS if name in settings},
            "noise": noise.to_dict() if isinstance(noise, NoiseProfile | AdjustedNoise) else noise,
            "mitigation": mitigation and asdict(as_mitigation(mitigation)),
            "projection": {name: part.tolist() for name, part in self.projection.items()},
            "link": self.link,
            "intercept": self.intercept.tolist(),
            "weights": self.weights.tolist(),
            "support": self.support.tolist(),
        }

    @classmethod
    def from_dict(cls, values: dict[str, Any], path: Path) -> Self:
        """From the content of the file at `path`."""
        found = values.get("format_version")
        if found not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format_version {found!r}, but this qkernel reads 1 to {FORMAT_VERSION}"
            )
        try:
            settings = {name: values[name] for name in _PLAIN_SETTINGS if name in values}
            if values["mitigation"]:
                settings["mitigation"] = Mitigation(**values["mitigation"])
            kernel = make_kernel(
                values["kernel"],
                feature_map=_map_from_dict(values["feature_map"]),
                noise=_noise_from(values["noise"], values["format_version"]),
                **settings,
            )
            return cls(
                kernel=kernel,
                projection={name: np.array(part) for name, part in values["projection"].items()},
                support=np.array(values["support"]),
                weights=np.array(values["weights"]),
                intercept=np.array(values["intercept"]),
                **{name: values[name] for name in ("link", "classes", "columns", "smiles")},
            )
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path} is damaged; repeat the run that wrote it") from error


def _noise_from(stored: Any, version: int) -> NoiseProfile | AdjustedNoise | str | None:
    if isinstance(stored, dict):
        return NoiseProfile(**stored) if version == 1 else noise_from_dict(stored)
    if version == 1 and stored is not None and stored.lower() != "brisbane":
        # The model was fitted under the backend's noise as it was simulated then.
        return AdjustedNoise(stored, idle_relaxation=False, asymmetric_readout=False)
    return stored


def _projection(fitted: Pipeline) -> dict[str, np.ndarray]:
    """Of a scaler, principal components, or those of standardised rows, which are centred."""
    parts: dict[str, np.ndarray] = {}
    for _, step in fitted.steps[:-1]:
        if isinstance(step, StandardScaler):
            parts |= {"centre": step.mean_, "scale": 1 / step.scale_}
        elif isinstance(step, MinMaxScaler):
            parts |= {"scale": step.scale_, "offset": step.min_}
        elif step is not None:
            parts["components"] = step.components_.T
            if isinstance(step, PCA):
                parts.setdefault("centre", step.mean_)
    return parts


def _margins(model: KernelMachine, block: np.ndarray) -> np.ndarray:
    """A column for each pair of classes, positive for the first; for each class; or just one."""
    inputs = model.solver_inputs(block)
    if not hasattr(model, "decision_function"):
        return model.apply_solver("predict", inputs)[:, None]
    if not isinstance(model.solver_, SVC):
        return class_scores(model.solver_.decision_function(inputs))
    by_pair = copy.copy(model.solver_).set_params(decision_function_shape="ovo")
    margins = by_pair.decision_function(inputs)
    return -margins[:, None] if margins.ndim == 1 else margins


def _votes(margins: np.ndarray, n_classes: int) -> np.ndarray:
    """`SVC.decision_function` from the pairs' margins: votes, with ties broken by their sum."""
    pairs = np.array(list(combinations(range(n_classes), 2)))
    first, second = np.eye(n_classes)[pairs.T]
    summed = margins @ (first - second)
    if n_classes == 2:
        return summed
    votes = (margins > 0) @ first + (margins <= 0) @ second
    return votes + summed / (3 * (np.abs(summed) + 1))


def _map_to_dict(feature_map: FeatureMap, n_features: int) -> dict[str, Any] | None:
    """`None` if a circuit and its weights are not all there is to the map."""
    kind = type(feature_map)
    options = feature_map.get_params(deep=False)
    weights = feature_map.weight_values(n_features).tolist()
    if kind is WeightedMap:
        inner = _map_to_dict(as_feature_map(options["feature_map"]), n_features)
        return inner and {"name": "WeightedMap", "inner": inner, "weights": weights}
    options.pop("weights", None)
    if kind is CovariantMap:
        return {"name": kind.__name__, "options": {"graph": feature_map.edges, "weights": weights}}
    is_plain = all(isinstance(value, str | int | float | None) for value in options.values())
    if kind in (getattr(feature_maps, name) for name in _NAMED_MAPS) and is_plain:
        if weights:
            options["weights"] = weights
        return {"name": kind.__name__, "options": options}
    if kind.parameter_values not in (FeatureMap.parameter_values, CircuitMap.parameter_values):
        return None
    buffer = io.BytesIO()
    qpy.dump(feature_map.build(n_features), buffer)
    return {
        "name": "CircuitMap",
        "qpy": base64.b64encode(buffer.getvalue()).decode(),
        "weights": dict(zip(feature_map.weight_names(n_features), weights, strict=True)),
    }


def _map_from_dict(values: dict[str, Any]) -> FeatureMap:
    if values["name"] in _NAMED_MAPS:
        return getattr(feature_maps, values["name"])(**values["options"])
    if values["name"] == "WeightedMap":
        return WeightedMap(_map_from_dict(values["inner"]), values["weights"])
    circuit = qpy.load(io.BytesIO(base64.b64decode(values["qpy"])))[0]
    return CircuitMap(circuit, values["weights"] or None)
