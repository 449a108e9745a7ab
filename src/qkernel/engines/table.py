"""The engines by name, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.checks import check_choice, check_count
from qkernel.engines import outcomes, trajectories, vectors
from qkernel.engines.engine import PairEngine, RowEngine
from qkernel.engines.job import FEWER_QUBITS
from qkernel.engines.mps import choice as mps
from qkernel.engines.network import choice as network
from qkernel.engines.resources import require_free
from qkernel.engines.task import Task
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import natural_parameters
from qkernel.noise.halves import transpile_for
from qkernel.noise.insertion import require_noise, with_noise
from qkernel.noise.source import NoiseSource

_WIDEST_TRAJECTORY = 30


class EngineKind(NamedTuple):
    """Its compilers may decline a task with `None`, unless the task asks for them by name."""

    for_pairs: Callable[[Task], PairEngine | None]
    for_rows: Callable[[Task], RowEngine | None]
    least_bytes: Callable[[int], int]
    """For so many qubits, known before any circuit is built."""
    modes: set[str]
    """Whether it simulates "exact" circuits, "noisy" ones, or both."""
    is_automatic: bool = True


# "auto" takes the cheaper of those that need no least memory, and else the first that suits.
ENGINES = {
    "mps": EngineKind(mps.chain_pairs, mps.chain_rows, lambda n_qubits: 0, {"exact", "noisy"}),
    "network": EngineKind(
        network.network_pairs, network.network_rows, lambda n_qubits: 0, {"exact", "noisy"}
    ),
    "statevector": EngineKind(
        vectors.statevector_pairs,
        outcomes.statevector_rows,
        lambda n_qubits: vectors.state_footprint(n_qubits, is_noisy=False).least_bytes,
        modes={"exact"},
    ),
    "density": EngineKind(
        vectors.density_pairs,
        outcomes.density_rows,
        lambda n_qubits: vectors.state_footprint(n_qubits, is_noisy=True).least_bytes,
        modes={"noisy"},
    ),
    "aer": EngineKind(
        trajectories.trajectory_pairs,
        trajectories.trajectory_rows,
        trajectories.trajectory_bytes,
        modes={"noisy"},
        is_automatic=False,
    ),
}
_NAMES = ("auto", *ENGINES)


def compile_pairs(task: Task) -> PairEngine:
    """The engine that the task names, or the cheapest, for pairs of rows."""
    engines = _accepting(task, attrgetter("for_pairs"))
    return min(engines, key=lambda engine: engine.footprint.typical_seconds)


def compile_rows(task: Task) -> RowEngine:
    """The same for single rows."""
    engines = _accepting(task, attrgetter("for_rows"))
    return min(engines, key=lambda engine: engine.footprint.row_seconds)


def compile_outcomes(circuit: QuantumCircuit, noise: NoiseSource | None = None) -> RowEngine:
    """For the outcomes of a measured circuit. Under noise it is transpiled as for a device."""
    native = circuit
    if noise:
        native = transpile_for(circuit, noise)
        require_noise(native, noise)
    return native_outcomes(native, noise, natural_parameters(circuit))


def native_outcomes(
    circuit: QuantumCircuit, noise: NoiseSource | None, parameters: Sequence[Parameter]
) -> RowEngine:
    """The same for a circuit that is simulated as it stands. It may hold a `Channel`."""
    task = Task(with_noise(circuit, noise) if noise else circuit, parameters)
    if not task.measured:
        raise InputError("the circuit has no measurements")
    engine = whole_state_engine(task.is_noisy)  # only these hold every outcome
    n_qubits = len(task.qubits)
    purpose = _purpose(n_qubits, task.is_noisy)
    require_free(ENGINES[engine].least_bytes(n_qubits), purpose, "use fewer qubits")
    return compile_rows(replace(task, engine=engine))


def whole_state_engine(is_noisy: bool) -> str:
    return "density" if is_noisy else "statevector"


def engine_name(engine: str, max_bond: int | None, is_noisy: bool) -> str:
    """The engine that these settings ask for, or "auto"."""
    check_choice("engine", engine, _NAMES)
    if max_bond is not None:
        check_count("max_bond", max_bond)
        if engine not in ("auto", "mps"):
            raise InputError(f"`max_bond` applies to the mps engine, but engine is {engine!r}")
        return "mps"
    if engine != "auto" and _mode(is_noisy) not in ENGINES[engine].modes:
        if is_noisy:
            raise InputError(
                f"the {engine} engine has no noise; use auto, density, mps, network or aer"
            )
        raise InputError(f"the {engine} engine simulates noise; give some, or use engine auto")
    return engine


def require_room(engine: str, n_qubits: int, is_noisy: bool) -> None:
    """Refuse an engine whose states cannot fit. "auto" stands for its last resort."""
    way_out = FEWER_QUBITS
    if is_noisy and engine != "aer" and n_qubits <= _WIDEST_TRAJECTORY:
        way_out = f"sample with `engine='aer'` and `shots`, which is slow, {way_out}"
    if engine == "auto":
        way_out = f"also, {mps.BOND_EXPLODES}, {way_out}"
        engine = whole_state_engine(is_noisy)
    else:
        way_out = f"try engine auto, {way_out}"
    require_free(ENGINES[engine].least_bytes(n_qubits), _purpose(n_qubits, is_noisy), way_out)


def _accepting(task: Task, compiler: Callable[[EngineKind], Callable[[Task], Any]]) -> list[Any]:
    """Whole states are checked for memory, and compiled, only once the others have declined."""
    engines: list[Any] = []
    for name, kind in ENGINES.items():
        is_open = task.engine == "auto" and kind.is_automatic and _mode(task.is_noisy) in kind.modes
        if not is_open and name != task.engine:
            continue
        if kind.least_bytes(len(task.qubits)):
            if engines:
                break
            require_room(task.engine, len(task.qubits), task.is_noisy)
        if engine := compiler(kind)(task):
            engines.append(engine)
    return engines


def _mode(is_noisy: bool) -> str:
    return "noisy" if is_noisy else "exact"


def _purpose(n_qubits: int, is_noisy: bool) -> str:
    return f"{_mode(is_noisy)} simulation of {n_qubits} qubits"
