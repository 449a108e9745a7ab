"""A fitted quantum classifier as versioned JSON."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from qiskit import qpy

from qkernel import feature_maps
from qkernel.feature_maps import CircuitMap, FeatureMap, as_feature_map
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models.nested import Model
from qkernel.models.preprocessing import Projection
from qkernel.models.solvers import Rule
from qkernel.noise.profile import NoiseProfile
from qkernel.storage import read_json

FORMAT_VERSION = 1
MODEL_FILE = "model.json"
_NAMED_MAPS = ("ZZMap", "ZMap", "PauliMap", "AngleMap", "AmplitudeMap")


@dataclass(frozen=True)
class StoredModel:
    """A model with the names that it needs to read a table.

    It keeps the kernel's noise but draws no shots, so a row's score depends on that row alone.
    """

    model: Model
    classes: list[str]
    columns: list[str]
    """The numeric columns that it reads. They follow the descriptors, if there are any."""
    smiles: str | None = None

    @property
    def kernel(self) -> FidelityKernel:
        assert isinstance(self.model.kernel, FidelityKernel)
        return self.model.kernel

    @property
    def is_storable(self) -> bool:
        """Aer models and backend objects have no plain form."""
        return isinstance(self.kernel.noise, str | NoiseProfile | None)

    def describe_map(self) -> dict[str, Any]:
        feature_map, width = self._map_and_width()
        return {"name": type(feature_map).__name__, "circuit_hash": feature_map.circuit_hash(width)}

    def _map_and_width(self) -> tuple[FeatureMap, int]:
        return as_feature_map(self.kernel.feature_map), self.model.support.shape[1]

    def to_dict(self) -> dict[str, Any]:
        model, noise = self.model, self.kernel.noise
        return {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "columns": self.columns,
            "smiles": self.smiles,
            "feature_map": _map_to_dict(*self._map_and_width()),
            "bandwidth": self.kernel.bandwidth,
            "noise": vars(noise) if isinstance(noise, NoiseProfile) else noise,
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
            raise ValueError(
                f"{path} has format_version {found!r}, but this qkernel reads {FORMAT_VERSION}"
            )
        try:
            noise = values["noise"]
            kernel = FidelityKernel(
                _map_from_dict(values["feature_map"]),
                bandwidth=values["bandwidth"],
                noise=NoiseProfile(**noise) if isinstance(noise, dict) else noise,
            )
            projection = Projection(**{k: np.array(v) for k, v in values["projection"].items()})
            rule = Rule(np.array(values["weights"]), np.array(values["intercept"]), values["link"])
            model = Model(projection, kernel, np.array(values["support"]), rule)
            return cls(model, values["classes"], values["columns"], values["smiles"])
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"{path} is damaged; repeat the run that wrote it") from error


def _map_to_dict(feature_map: FeatureMap, n_features: int) -> dict[str, Any]:
    name, options = type(feature_map).__name__, feature_map.get_params(deep=False)
    is_plain = all(isinstance(value, str | int | float | None) for value in options.values())
    if name in _NAMED_MAPS and is_plain:
        return {"name": name, "options": options}
    qpy.dump(feature_map.build(n_features), buffer := io.BytesIO())
    return {"name": "CircuitMap", "qpy": base64.b64encode(buffer.getvalue()).decode()}


def _map_from_dict(values: dict[str, Any]) -> FeatureMap:
    if values["name"] in _NAMED_MAPS:
        return getattr(feature_maps, values["name"])(**values["options"])
    return CircuitMap(qpy.load(io.BytesIO(base64.b64decode(values["qpy"])))[0])
