"""A fitted quantum model as versioned JSON."""

import base64
import io
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from qiskit import qpy

from qkernel import feature_maps
from qkernel.errors import InputError
from qkernel.feature_maps import CircuitMap, FeatureMap, WeightedMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.kinds import KINDS, make_kernel
from qkernel.kernels.mitigation.settings import Mitigation, as_mitigation
from qkernel.models.nested import Model
from qkernel.models.preprocessing import Projection
from qkernel.models.solvers import Rule
from qkernel.noise.profile import NoiseProfile
from qkernel.storage import read_json

FORMAT_VERSION = 1
MODEL_FILE = "model.json"
_NAMED_MAPS = ("ZZMap", "ZMap", "PauliMap", "AngleMap", "AmplitudeMap", "ReuploadingMap")
# The seed fixes the circuits that PEC samples.
_PLAIN_SETTINGS = ("bandwidth", "gamma", "engine", "max_bond", "random_state")


@dataclass(frozen=True)
class StoredModel:
    """A model with the names that it needs to read a table.

    It keeps the kernel's noise but draws no shots, so a row's score depends on that row alone.
    """

    model: Model
    classes: list[str] | None
    """Unset for a regression."""
    columns: list[str]
    """The numeric columns that it reads. They follow the descriptors, if there are any."""
    smiles: str | None = None

    @property
    def kernel(self) -> QuantumKernel:
        assert isinstance(self.model.kernel, QuantumKernel)
        return self.model.kernel

    @property
    def kind(self) -> str:
        return next(name for name, kind in KINDS.items() if isinstance(self.kernel, kind))

    @property
    def width(self) -> int:
        """The features that reach the map."""
        return self.model.support.shape[1]

    @property
    def obstacle(self) -> str | None:
        """Why it has no plain form, if it has none."""
        if not isinstance(self.kernel.noise, str | NoiseProfile | None):
            return "its noise must be a name or a profile"
        if _map_to_dict(as_feature_map(self.kernel.feature_map), self.width) is None:
            return "its map computes parameter values in code of its own"
        return None

    def to_dict(self) -> dict[str, Any]:
        if self.obstacle:
            raise InputError(f"this model cannot be stored: {self.obstacle}")
        model, noise, settings = self.model, self.kernel.noise, self.kernel.get_params(deep=False)
        mitigation = settings.get("mitigation")
        return {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "columns": self.columns,
            "smiles": self.smiles,
            "kernel": self.kind,
            "feature_map": _map_to_dict(as_feature_map(self.kernel.feature_map), self.width),
            **{name: settings[name] for name in _PLAIN_SETTINGS if name in settings},
            "noise": vars(noise) if isinstance(noise, NoiseProfile) else noise,
            "mitigation": mitigation and asdict(as_mitigation(mitigation)),
            "projection": {
                k: v.tolist() for k, v in vars(model.projection).items() if v is not None
            },
            "link": model.rule.link,
            "intercept": model.rule.intercept.tolist(),
            "weights": model.rule.weights.tolist(),
            "support": model.support.tolist(),
        }

    @classmethod
    def load(cls, path: Path) -> Self:
        values = read_json(path)
        if (found := values.get("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {found!r}, but this qkernel reads {FORMAT_VERSION}"
            )
        try:
            noise = values["noise"]
            settings = {name: values[name] for name in _PLAIN_SETTINGS if name in values}
            if values["mitigation"]:
                settings["mitigation"] = Mitigation(**values["mitigation"])
            kernel = make_kernel(
                values["kernel"],
                feature_map=_map_from_dict(values["feature_map"]),
                noise=NoiseProfile(**noise) if isinstance(noise, dict) else noise,
                **settings,
            )
            projection = Projection(**{k: np.array(v) for k, v in values["projection"].items()})
            rule = Rule(np.array(values["weights"]), np.array(values["intercept"]), values["link"])
            model = Model(projection, kernel, np.array(values["support"]), rule)
            return cls(model, values["classes"], values["columns"], values["smiles"])
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path} is damaged; repeat the run that wrote it") from error


def _map_to_dict(feature_map: FeatureMap, n_features: int) -> dict[str, Any] | None:
    """`None` if a circuit and its weights are not all there is to the map."""
    kind, options = type(feature_map), feature_map.get_params(deep=False)
    weights = feature_map.weight_values(n_features).tolist()
    if kind is WeightedMap:
        inner = _map_to_dict(as_feature_map(options["feature_map"]), n_features)
        return inner and {"name": "WeightedMap", "inner": inner, "weights": weights}
    options.pop("weights", None)
    is_plain = all(isinstance(value, str | int | float | None) for value in options.values())
    if kind in (getattr(feature_maps, name) for name in _NAMED_MAPS) and is_plain:
        return {
            "name": kind.__name__,
            "options": options | ({"weights": weights} if weights else {}),
        }
    if kind.parameter_values not in (FeatureMap.parameter_values, CircuitMap.parameter_values):
        return None
    qpy.dump(feature_map.build(n_features), buffer := io.BytesIO())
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
