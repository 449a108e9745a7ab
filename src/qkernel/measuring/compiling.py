"""From an experiment to its engine, through the one cache of compiled circuits."""

from dataclasses import replace
from functools import lru_cache

from qiskit.circuit import Parameter, ParameterVector

from qkernel.engines import table
from qkernel.engines.engine import PairEngine, RowEngine
from qkernel.engines.mps.choice import refuse_explosion, surely_explodes
from qkernel.engines.task import Task
from qkernel.engines.vectors import amplitude_pairs
from qkernel.errors import InputError
from qkernel.feature_maps import AmplitudeMap
from qkernel.feature_maps.circuits import natural_parameters, readout_layout
from qkernel.measuring.experiment import Experiment, Variant
from qkernel.measuring.functions import all_zeros
from qkernel.measuring.observables import Parities
from qkernel.measuring.templates import Template, added_parameters, native_circuit, row_parameters
from qkernel.noise.insertion import require_noise, with_noise
from qkernel.noise.source import NoiseSource

_WIDEST_JOINT_DRAW = 12
# These hold no whole state, and so no chance of each outcome.
_WIDE = ("mps", "network")


def engine_for(
    experiment: Experiment,
    source: NoiseSource | None,
    engine: str,
    max_bond: int | None,
    is_sampled: bool,
) -> PairEngine | RowEngine:
    """The engine that these settings give the experiment. What cannot run is refused."""
    template = experiment.template
    feature_map = template.feature_map
    is_weighted = template.is_paired and has_weighted_effect(experiment)
    is_mixed = source is not None or is_weighted
    if engine == "statevector" and is_weighted and source is None:
        raise InputError(
            "overlaps of statevectors give only the chance of all zeros; use engine auto, density, "
            "mps or network"
        )
    engine = table.engine_name(engine, max_bond, is_mixed)
    if template.has_own_axes and engine in ("mps", "aer"):
        raise InputError(
            f"the {engine} engine reads only one-body observables; use engine auto, without "
            "`max_bond`"
        )
    n_qubits = feature_map.n_qubits(template.n_features)
    if not is_mixed and is_plain_amplitude(template, source, engine):
        return amplitude_pairs(n_qubits)

    # Before a circuit with n² gates is built.
    if engine not in ("auto", *_WIDE):
        table.require_room(engine, n_qubits, is_mixed)
    elif max_bond is None and surely_explodes(feature_map, template.n_features):
        if engine in _WIDE:
            raise refuse_explosion()
        table.require_room(engine, n_qubits, is_mixed)
    if not n_qubits and not is_mixed:  # a chain needs a site
        engine = "statevector"

    # Without noise, one pass gives a row's state, and with it all three axes. Only shots that
    # keep the correlations between the qubits need the measured circuit.
    is_joint = is_sampled and n_qubits <= _WIDEST_JOINT_DRAW and engine not in _WIDE
    is_measured = is_mixed or template.has_own_axes or (is_joint and not template.is_paired)
    if not is_measured:
        return state_engine(template, engine, max_bond)
    scores = experiment.first_function.scores.dtype.kind if is_weighted else None
    supports = experiment.functions.supports if isinstance(experiment.functions, Parities) else ()
    return _of_measured(template, source, experiment.variant, scores, supports, engine, max_bond)


def is_plain_amplitude(template: Template, source: NoiseSource | None, engine: str) -> bool:
    """Whether the normalised rows are all that an overlap needs."""
    is_amplitude = type(template.feature_map) is AmplitudeMap
    return is_amplitude and template.is_paired and source is None and engine not in _WIDE


def has_weighted_effect(experiment: Experiment) -> bool:
    """Whether a pair is to give more than the chance of all zeros."""
    is_drawn = experiment.variant is not None and experiment.variant.draw is not None
    return is_drawn or experiment.correction is not None or experiment.functions is not all_zeros


@lru_cache(maxsize=32)
def state_engine(template: Template, engine: str, max_bond: int | None) -> PairEngine | RowEngine:
    """For the map without noise or measurements."""
    circuit = template.logical()
    return _compile(template, Task(circuit, natural_parameters(circuit)), engine, max_bond)


@lru_cache(maxsize=32)
def _of_measured(
    template: Template,
    source: NoiseSource | None,
    variant: Variant | None,
    scores: str | None,
    supports: tuple[tuple[int, ...], ...],
    engine: str,
    max_bond: int | None,
) -> PairEngine | RowEngine:
    """A row's values are the map's, then those of the variant, then any effect angles.

    Args:
        scores: Of a pair's weighted effect, NumPy's kind of number: "f" or "c".
    """
    circuit = native = native_circuit(template, source)
    if source:
        require_noise(native, source)
        circuit = with_noise(variant.edit(native, source) if variant else native, source)
    angles: list[Parameter] = []
    if scores:
        angles = list(ParameterVector("effect", len(readout_layout(native))))
    shared = [*added_parameters(native, circuit), *angles]
    first, second = row_parameters(template, native)
    task = Task(
        circuit,
        [*first, *shared],
        [*second, *shared],
        angles,
        has_complex_scores=scores == "c",
        supports=supports,
    )
    return _compile(template, task, engine, max_bond)


def _compile(
    template: Template, task: Task, engine: str, max_bond: int | None
) -> PairEngine | RowEngine:
    engine = table.engine_name(engine, max_bond, task.is_noisy)
    task = replace(task, engine=engine, max_bond=max_bond)
    return table.compile_pairs(task) if template.is_paired else table.compile_rows(task)
