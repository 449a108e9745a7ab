"""When a task runs as matrix product states."""

from functools import partial

from qkernel.engines.engine import RowEngine
from qkernel.engines.gram import Pairing
from qkernel.engines.mps.chain import Chain, lay_out, site_orders
from qkernel.engines.mps.engine import ChainEngine, chain_footprint
from qkernel.engines.mps.states import bloch_vectors
from qkernel.engines.recipes import fused_recipes
from qkernel.engines.resources import fits_in_memory
from qkernel.engines.task import Task
from qkernel.engines.vectors import state_footprint
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.circuits import natural_parameters, placed_instructions

BOND_LIMIT = 256
"""Past this, one pair of wide states takes about a second, and a row hundreds of megabytes."""
BOND_EXPLODES = (
    "so many gates join distant qubits, or repeat, that a matrix product state would need a bond "
    f"dimension above {BOND_LIMIT}; use linear entanglement, a sparse graph with its edges in "
    "layers, or fewer repetitions, truncate with `max_bond`"
)
# Below these widths vectors are so cheap that laying out a chain costs more than it could save.
_NARROWEST_CHAIN = 10
_NARROWEST_NOISY_CHAIN = 7
_SOONER_WITHOUT_LINKS = 3
_MOST_LINKS_PER_QUBIT = 3
_PROBED_WIDTH = 20


def chain_pairs(task: Task) -> ChainEngine | None:
    if task.has_complex_scores:
        if task.engine == "mps":
            raise InputError(
                f"chains cannot count the ones among as many as {len(task.measured)} bits; use "
                "engine auto or network, without `max_bond`"
            )
        return None
    chains = _chosen_chains(task, is_paired=True)
    if not chains:
        return None
    pairing = Pairing.SIGNED_DOT if task.effect_angles else Pairing.DOT
    footprint = chain_footprint(*chains)
    return ChainEngine(_details(task, chains), footprint, task.is_noisy, pairing, tuple(chains))


def chain_rows(task: Task) -> RowEngine | None:
    chains = [] if task.supports else _chosen_chains(task, is_paired=False)
    if not chains:
        return None
    run = partial(bloch_vectors, chains[0])
    return RowEngine(_details(task, chains), chain_footprint(*chains), "bloch", run)


def refuse_explosion() -> InputError:
    return InputError(f"{BOND_EXPLODES}, or choose another engine")


def surely_explodes(feature_map: FeatureMap, n_features: int) -> bool:
    """Whether a fully entangled map is past the bond limit even at a fraction of its width."""
    pattern = getattr(feature_map, "entanglement", None)
    if n_features <= 2 * _PROBED_WIDTH or not isinstance(pattern, str) or pattern != "full":
        return False
    circuit = feature_map.build(_PROBED_WIDTH)
    return not _lay_out_task(Task(circuit, natural_parameters(circuit)), is_paired=True)


def _chosen_chains(task: Task, *, is_paired: bool) -> list[Chain]:
    """The chains, if they are asked for or cheaper, and their bonds stay within the limit."""
    if task.engine != "mps" and not _is_worth_laying_out(task):
        return []
    chains = _lay_out_task(task, is_paired=is_paired)
    if task.engine == "mps":
        if not chains:
            raise refuse_explosion()
        return chains
    return chains if chains and _is_cheaper(chains, task.is_noisy, is_paired) else []


def _lay_out_task(task: Task, *, is_paired: bool) -> list[Chain]:
    """A chain for the state and, for noisy pairs, the effect; none if a bond would pass the limit.

    Both have the order of sites that costs least.
    """
    recipes = fused_recipes(task, is_paired=is_paired)
    limit = task.max_bond or BOND_LIMIT
    candidates = []
    for site_of in site_orders(recipes[0].blocks, len(task.qubits)):
        chains = [
            lay_out(blocks, start, site_of, parameters, task.max_bond, limit)
            for start, blocks, parameters in recipes
        ]
        if all(chains):
            candidates.append([chain for chain in chains if chain])
    return min(candidates, key=lambda c: ((c[0].bonds ** 3.0).sum(), c[0].work), default=[])


def _is_worth_laying_out(task: Task) -> bool:
    n_qubits = len(task.qubits)
    placed = placed_instructions(task.circuit)
    links = {frozenset(qubits) for _, qubits in placed if len(qubits) > 1}
    narrowest = _NARROWEST_NOISY_CHAIN if task.is_noisy else _NARROWEST_CHAIN
    if not links:
        narrowest -= _SOONER_WITHOUT_LINKS
    if n_qubits < narrowest:
        return False
    if n_qubits > _PROBED_WIDTH or len(links) <= _MOST_LINKS_PER_QUBIT * n_qubits:
        return True
    return not fits_in_memory(state_footprint(n_qubits, task.is_noisy).least_bytes)


def _is_cheaper(chains: list[Chain], is_noisy: bool, is_paired: bool) -> bool:
    """Whether chains beat vectors of their width, in time or because only they fit in memory."""
    n_steps = len(chains[0].steps)
    if not is_noisy:  # a statevector merges its phases
        n_steps //= 2
    vectors = state_footprint(len(chains[0].start), is_noisy, n_steps)
    ours = chain_footprint(*chains)
    if not fits_in_memory(vectors.least_bytes):
        return True
    if is_paired:
        return ours.typical_seconds < vectors.typical_seconds
    return ours.row_seconds < vectors.row_seconds


def _details(task: Task, chains: list[Chain]) -> dict[str, object]:
    return task.details("mps") | {"bond": max(chain.largest_bond for chain in chains)}
