"""The all-zeros probability for all pairs of rows: choose an engine, and compile it once."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkernel.checks import check_choice, check_count
from qkernel.engines.density import compile_states_and_effects, require_noise
from qkernel.engines.engine import Engine, Footprint
from qkernel.engines.gates import require_only_gates
from qkernel.engines.job import FEWER_QUBITS, Job
from qkernel.engines.mps.chain import Chain
from qkernel.engines.mps.circuits import BOND_LIMIT, noisy_chains, state_chain
from qkernel.engines.mps.engine import ChainEngine, chain_footprint
from qkernel.engines.resources import SURELY_AVAILABLE, available_memory, require_memory
from qkernel.engines.statevector import compile_states
from qkernel.engines.trajectories import TrajectoryEngine, trajectory_bytes
from qkernel.engines.vectors import VectorEngine, vector_footprint
from qkernel.errors import InputError
from qkernel.feature_maps import AmplitudeMap, FeatureMap
from qkernel.feature_maps.circuits import active_qubits, placed_instructions
from qkernel.feature_maps.unrolling import unrolled
from qkernel.noise.halves import Halves, transpile_halves
from qkernel.noise.source import NoiseSource

ENGINES = ("auto", "statevector", "density", "mps", "aer")

_ENGINES_KEPT = 32
# Below these widths vectors are so cheap that laying out a chain costs more than it could save.
_NARROWEST_CHAIN, _NARROWEST_NOISY_CHAIN = 10, 7
_SOONER_WITHOUT_LINKS = 3
_MOST_LINKS_PER_QUBIT = 3
_PROBED_WIDTH = 20
_WIDEST_TRAJECTORY = 30
_BOND_EXPLODES = (
    f"so many gates join distant qubits, or repeat, that a matrix product state would need a bond "
    f"dimension above {BOND_LIMIT}"
)
_SMALLER_BOND = "use linear entanglement or fewer repetitions, truncate with `max_bond`"

_engines: OrderedDict[tuple[object, ...], Engine] = OrderedDict()
_engines_lock = threading.Lock()


def compile_engine(
    feature_map: FeatureMap,
    n_features: int,
    noise: NoiseSource | None,
    engine: str = "auto",
    max_bond: int | None = None,
) -> Engine:
    """The engine for a map. The last few are kept, by content."""
    n_qubits, engine = feature_map.n_qubits(n_features), _resolved(engine, max_bond, bool(noise))
    if noise is None and type(feature_map) is AmplitudeMap and engine != "mps":
        return VectorEngine.of_amplitudes(n_qubits)
    if engine not in ("auto", "mps") or _surely_explodes(feature_map, n_features, max_bond):
        _require_memory(engine, n_qubits, bool(noise))  # before building a circuit with n² gates
    key = feature_map.circuit_hash(n_features)
    settings = key, noise and noise.key, engine, max_bond
    with _engines_lock:
        if settings not in _engines:
            if noise is None:
                circuit = unrolled(feature_map.build(n_features))
                _engines[settings] = _exact_engine(key, circuit, engine, max_bond)
            else:
                halves = native_halves(feature_map, n_features, noise)
                _engines[settings] = noisy_engine(key, halves, noise, engine, max_bond)
            if len(_engines) > _ENGINES_KEPT:
                _engines.popitem(last=False)
        _engines.move_to_end(settings)
        return _engines[settings]


def native_halves(feature_map: FeatureMap, n_features: int, noise: NoiseSource) -> Halves:
    """The map and its inverse in the machine's own gates."""
    circuit = unrolled(feature_map.build(n_features))
    require_only_gates(circuit)
    return transpile_halves(circuit, noise)


def noisy_engine(
    key: str, halves: Halves, noise: NoiseSource, engine: str = "auto", max_bond: int | None = None
) -> Engine:
    """The engine for two native halves, as they stand. `key` goes into the seed of its shots."""
    n_qubits, engine = len(halves.qubits), _resolved(engine, max_bond, is_noisy=True)
    require_noise([halves.forward, halves.backward], halves.measured, noise)
    details: dict[str, Any] = {
        "engine": "density",
        "qubits": n_qubits,
        "layout": halves.measured,
        "two_qubit_gates": halves.forward.num_nonlocal_gates()
        + halves.backward.num_nonlocal_gates(),
    }
    if chains := _chosen_chains(
        lambda: noisy_chains(halves, noise, max_bond), halves.forward, n_qubits, engine, True
    ):
        return ChainEngine.of(key, details, *chains)
    _require_memory(engine, n_qubits, is_noisy=True)  # routing may have drawn in more qubits
    if engine == "aer":
        return TrajectoryEngine.of(key, details, halves, noise)
    return VectorEngine.of(key, details, *compile_states_and_effects(halves, noise))


def _exact_engine(key: str, circuit: QuantumCircuit, engine: str, max_bond: int | None) -> Engine:
    details = {"engine": "statevector", "qubits": len(active_qubits(circuit))}
    if chain := exact_chain(circuit, engine, max_bond, for_overlaps=True):
        return ChainEngine.of(key, details, chain)
    return VectorEngine.of(key, details, compile_states(circuit))


def exact_chain(
    circuit: QuantumCircuit, engine: str, max_bond: int | None, *, for_overlaps: bool
) -> Chain | None:
    """The circuit as a chain, if that is the engine to use. If not, whole states fit in memory."""

    def lay_out() -> list[Chain]:
        return list(filter(None, [state_chain(circuit, max_bond, for_overlaps=for_overlaps)]))

    n_qubits, engine = len(active_qubits(circuit)), _resolved(engine, max_bond, is_noisy=False)
    engine = engine if n_qubits else "statevector"  # a chain needs a site
    if chains := _chosen_chains(lay_out, circuit, n_qubits, engine, False, paired=for_overlaps):
        return chains[0]
    _require_memory(engine, n_qubits, is_noisy=False)
    return None


def noisy_state_chain(
    halves: Halves, noise: NoiseSource, engine: str, max_bond: int | None
) -> Chain | None:
    """The same for ρ(x), the state after the forward half."""
    n_qubits, engine = len(halves.qubits), _resolved(engine, max_bond, is_noisy=True)
    lay_out = partial(noisy_chains, halves, noise, max_bond)
    if chains := _chosen_chains(lay_out, halves.forward, n_qubits, engine, True, paired=False):
        return chains[0]
    _require_memory(engine, n_qubits, is_noisy=True, has_aer=False)
    return None


def probabilities(
    engine: Engine,
    feature_map: FeatureMap,
    X: np.ndarray,
    Y: np.ndarray | None,
    *,
    n_threads: int,
    max_memory: int | None = None,
) -> np.ndarray:
    """k(X[i], Y[j]). Without `Y`, the upper triangle of k(X[i], X[j]), mirrored."""
    return Job.of(engine, feature_map, X, Y).evaluate(n_threads, max_memory)[0]


def mps_is_cheaper(*chains: Chain, paired: bool = True) -> bool:
    """Whether chains beat vectors of their width, in time or because only they fit in memory.

    Args:
        paired: Whether rows are paired too, as for a fidelity, or only prepared.
    """
    n_steps = len(chains[0].steps) // (2 if chains[0].levels == 2 else 1)
    vectors = _vector_footprint(len(chains[0].start), chains[0].levels == 4, n_steps)
    ours = chain_footprint(*chains)
    if not _fits(vectors):
        return True
    if paired:
        return ours.typical_seconds < vectors.typical_seconds
    return ours.row_seconds < vectors.row_seconds


def _resolved(engine: str, max_bond: int | None, is_noisy: bool) -> str:
    check_choice("engine", engine, ENGINES)
    if max_bond is not None:
        check_count("max_bond", max_bond)
        if engine not in ("auto", "mps"):
            raise InputError(f"max_bond applies to the mps engine, but engine is {engine!r}")
        return "mps"
    if is_noisy and engine == "statevector":
        raise InputError("the statevector engine has no noise; use auto, density, mps or aer")
    if not is_noisy and engine in ("density", "aer"):
        raise InputError(f"the {engine} engine simulates noise; give some, or use engine auto")
    return engine


def _chosen_chains(
    lay_out: Callable[[], list[Chain]],
    circuit: QuantumCircuit,
    n_qubits: int,
    engine: str,
    is_noisy: bool,
    *,
    paired: bool = True,
) -> list[Chain]:
    """The chains, if they are asked for or cheaper, and their bonds stay within the limit."""
    if engine != "auto":
        return lay_out() if engine == "mps" else []
    links = {frozenset(qubits) for _, qubits in placed_instructions(circuit) if len(qubits) > 1}
    narrowest = _NARROWEST_NOISY_CHAIN if is_noisy else _NARROWEST_CHAIN
    if n_qubits < narrowest - (0 if links else _SOONER_WITHOUT_LINKS):
        return []
    is_dense = len(links) > _MOST_LINKS_PER_QUBIT * n_qubits
    if is_dense and n_qubits <= _PROBED_WIDTH and _fits(_vector_footprint(n_qubits, is_noisy)):
        return []
    chains = lay_out()
    return chains if chains and mps_is_cheaper(*chains, paired=paired) else []


def _surely_explodes(feature_map: FeatureMap, n_features: int, max_bond: int | None) -> bool:
    """Whether a fully entangled map is past the bond limit even at a fraction of its width."""
    return (
        n_features > 2 * _PROBED_WIDTH
        and max_bond is None
        and isinstance(pattern := getattr(feature_map, "entanglement", None), str)
        and pattern == "full"
        and state_chain(feature_map.build(_PROBED_WIDTH), for_overlaps=True) is None
    )


def _vector_footprint(n_qubits: int, is_noisy: bool, n_steps: int = 0) -> Footprint:
    return vector_footprint(4**n_qubits if is_noisy else 2 * 2**n_qubits, n_steps)


def _fits(footprint: Footprint) -> bool:
    needed = footprint.least_bytes
    return needed <= SURELY_AVAILABLE or needed <= available_memory()


def _require_memory(engine: str, n_qubits: int, is_noisy: bool, has_aer: bool = True) -> None:
    """Refuse, with the reason, what a chain is not to do and whole states cannot."""
    if engine == "mps":
        raise InputError(f"{_BOND_EXPLODES}; {_SMALLER_BOND}, or choose another engine")
    needed, way_out = _vector_footprint(n_qubits, is_noisy).least_bytes, FEWER_QUBITS
    if engine == "aer":
        needed = trajectory_bytes(n_qubits)
    if needed <= SURELY_AVAILABLE:
        return
    if is_noisy and has_aer and engine != "aer" and n_qubits <= _WIDEST_TRAJECTORY:
        way_out = f"sample pair by pair with `engine='aer'`, which is slow, {way_out}"
    if engine == "auto":
        way_out = f"also, {_BOND_EXPLODES}; {_SMALLER_BOND}, {way_out}"
    else:
        way_out = f"try engine auto, {way_out}"
    purpose = f"{'noisy' if is_noisy else 'exact'} simulation of {n_qubits} qubits"
    require_memory(needed, available_memory(), purpose, way_out)
