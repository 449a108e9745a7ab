"""Run a chain on a batch of rows at a time, and read single qubits off the result."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from qkernel.engines.engine import Prepared
from qkernel.engines.gram import even_spans
from qkernel.engines.jit import compiled
from qkernel.engines.mps.chain import Chain, Shrink, Step
from qkernel.engines.resources import run_tasks, single_threaded_blas, threads_worth_starting
from qkernel.engines.tensors import as_waves, split
from qkernel.noise.channels import PAULIS

_BYTES_PER_BATCH, _WORK_PER_BATCH = 2**24, 10**9
# A batch of fewer rows spends its time in Python, which threads cannot share.
_FEWEST_ROWS_PER_THREAD = 64

Sites = list[np.ndarray]
"""Each is (rows, left bond, level, right bond), with one row while it is the same for all."""


def prepare(chain: Chain, values: np.ndarray, n_threads: int) -> Prepared:
    """Each row's tensors, end to end."""
    flat = np.zeros((len(values), chain.offsets[-1]), chain.start.dtype)

    def store(rows: slice, sites: Sites) -> None:
        for target, site in zip(chain.sites(flat[rows]), sites, strict=True):
            target[:, : site.shape[1], :, : site.shape[3]] = site

    return Prepared(flat, _run(chain, values, store, n_threads))


def bloch_vectors(chain: Chain, values: np.ndarray, n_threads: int = 1) -> Prepared:
    """⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each qubit, (rows, qubits, 3), from (rows, parameters).

    The chain is one that was laid out for single rows.
    """
    vectors = np.empty((len(values), len(chain.start), 3))

    def store(rows: slice, sites: Sites) -> None:
        read = _pure_paulis if chain.levels == 2 else _mixed_paulis
        for site, paulis in enumerate(read(sites)):
            vectors[rows, site] = paulis[:, 1:] / paulis[:, :1]

    discarded = _run(chain, values, store, n_threads)
    return Prepared(vectors[:, chain.site_of], discarded)


def _run(
    chain: Chain, values: np.ndarray, store: Callable[[slice, Sites], None], n_threads: int
) -> float:
    """Hand each batch of states to `store`. Returns the most weight that any row lost."""
    angles, kept = chain.angle_table(values), np.ones(len(values))
    n_threads = threads_worth_starting(len(values) * chain.work, n_threads)
    batch_rows = min(
        max(_FEWEST_ROWS_PER_THREAD, -(-len(values) // n_threads)),
        _BYTES_PER_BATCH // (chain.peak_entries * chain.start.itemsize),
        _WORK_PER_BATCH // (chain.work + 1),
    )

    def run_batch(rows: slice) -> None:
        store(rows, _evolve(chain, as_waves(angles[:, rows]), kept[rows]))

    with single_threaded_blas(len(values) * chain.work):
        run_tasks(lambda: run_batch, even_spans(len(values), max(1, batch_rows)), n_threads)
    return float(1 - kept.min())


def _evolve(chain: Chain, waves: np.ndarray, kept: np.ndarray) -> Sites:
    sites = [vector.reshape(1, 1, -1, 1) for vector in chain.start]
    # Sites before `low` are isometries from the left, and sites after `high` from the right.
    low, high = 0, len(sites) - 1
    for step in chain.steps:
        _apply(step, sites, step.gate.tensors(waves, step.order, chain.levels))
        first, last = step.sites[0], step.sites[-1]
        low, high = min(low, first), max(high, last)
        if step.shrink is Shrink.EXACTLY:
            for i in range(first, last):
                if sites[i].shape[3] > chain.levels * sites[i].shape[1]:
                    _push_right(sites, i)
            for i in range(last, first, -1):
                if sites[i].shape[1] > chain.levels * sites[i].shape[3]:
                    _push_left(sites, i)
        elif step.shrink is Shrink.BY_TRUNCATION:
            for i in range(low, last):
                _push_right(sites, i)
            for i in range(high, last, -1):
                _push_left(sites, i)
            for i in range(last, first, -1):
                kept *= _truncate(sites, i, chain.max_bond)
            low = high = first
    return sites


def _apply(step: Step, sites: Sites, tensors: np.ndarray) -> None:
    """Split the gate into one piece per site, and thread its bond through the sites between."""
    for site, piece in zip(step.sites, split(tensors, step.ranks), strict=True):
        sites[site] = _absorb(sites[site], piece)
    for (site, following), rank in zip(pairwise(step.sites), step.ranks, strict=True):
        if following > site + 1:
            wire = np.einsum("ab,oi->aoib", np.eye(rank), np.eye(tensors.shape[1]))[None]
            for i in range(site + 1, following):
                sites[i] = _absorb(sites[i], wire)


def _absorb(site: np.ndarray, piece: np.ndarray) -> np.ndarray:
    """Apply (rows, left rank, out, in, right rank) to a site, whose bonds grow by those ranks."""
    return _absorbed(np.ascontiguousarray(site), np.ascontiguousarray(piece, site.dtype))


@compiled
def _absorbed(site: np.ndarray, piece: np.ndarray) -> np.ndarray:
    _, left, levels, right = site.shape
    _, left_rank, _, _, right_rank = piece.shape
    n_rows = max(len(site), len(piece))
    out = np.zeros((n_rows, left_rank * left, levels, right_rank * right), site.dtype)
    for row in range(n_rows):
        old, gate = min(row, len(site) - 1), min(row, len(piece) - 1)
        for j, level, before, k in np.ndindex(left_rank, levels, levels, right_rank):
            factor = piece[gate, j, level, before, k]
            if factor != 0:
                for a in range(left):
                    for b in range(right):
                        out[row, j * left + a, level, k * right + b] += (
                            factor * site[old, a, before, b]
                        )
    return out


def _tall(site: np.ndarray) -> np.ndarray:
    return site.reshape(len(site), -1, site.shape[3])


def _wide(site: np.ndarray) -> np.ndarray:
    return site.reshape(*site.shape[:2], -1)


def _push_right(sites: Sites, i: int) -> None:
    """Make site i an isometry from the left, at the expense of the next."""
    isometry, rest = np.linalg.qr(_tall(sites[i]))
    sites[i] = isometry.reshape(*sites[i].shape[:3], -1)
    product = rest @ _wide(sites[i + 1])
    sites[i + 1] = product.reshape(len(product), -1, *sites[i + 1].shape[2:])


def _push_left(sites: Sites, i: int) -> None:
    isometry, rest = np.linalg.qr(_wide(sites[i]).mT)
    _replace_with_right_factor(sites, i, rest.mT, isometry.mT)


def _truncate(sites: Sites, i: int, max_bond: int | None) -> np.ndarray:
    """Cut the bond before site i, which holds the norm. Returns the share of weight that stays."""
    left, values, right = np.linalg.svd(_wide(sites[i]), full_matrices=False)
    weights = values**2
    kept = 1 - weights[:, max_bond:].sum(axis=1) / weights.sum(axis=1)
    rescaled = values[:, None, :max_bond] / np.sqrt(kept)[:, None, None]
    _replace_with_right_factor(sites, i, left[:, :, :max_bond] * rescaled, right[:, :max_bond])
    return kept


def _replace_with_right_factor(sites: Sites, i: int, left: np.ndarray, right: np.ndarray) -> None:
    sites[i] = right.reshape(len(right), -1, *sites[i].shape[2:])
    product = _tall(sites[i - 1]) @ left
    sites[i - 1] = product.reshape(len(product), *sites[i - 1].shape[1:3], -1)


def _pure_paulis(sites: Sites) -> list[np.ndarray]:
    """⟨I⟩, ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ at each site."""
    after = [np.ones((1, 1, 1))]
    for site in sites[:0:-1]:
        closed = _tall(site) @ after[-1]
        after.append(closed.reshape(len(closed), site.shape[1], -1) @ _wide(site).conj().mT)
    before, paulis = np.ones((1, 1, 1)), []
    for site, rest in zip(sites, reversed(after), strict=True):
        opened = (before @ _wide(site)).reshape(-1, 2 * site.shape[1], site.shape[3])
        closed = (opened @ rest).reshape(-1, *site.shape[1:])
        density = np.einsum("nasb,natb->nst", closed, site.conj())
        paulis.append(np.einsum("nst,pts->np", density, PAULIS).real)
        before = _tall(site).conj().mT @ opened
    return paulis


def _mixed_paulis(sites: Sites) -> list[np.ndarray]:
    """As `_pure_paulis`: the coefficients of the strings that are I on all other sites."""
    after = [np.ones((1, 1, 1))]
    for site in sites[:0:-1]:
        after.append(site[:, :, 0] @ after[-1])
    before, paulis = np.ones((1, 1, 1)), []
    for site, rest in zip(sites, reversed(after), strict=True):
        opened = (before @ _wide(site)).reshape(-1, 4, site.shape[3])
        paulis.append((opened @ rest)[:, :, 0])
        before = opened[:, :1]
    return paulis
