"""The order in which to contract a network, which cotengra finds once for all rows."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from qkernel.engines.network.steps import Sizes

# A search takes some tenths of a second, which only a costly network repays.
_WORTH_SEARCHING = 3e4
_TRIALS = 32
_SUBTREE_SIZE = 6


class Order(NamedTuple):
    pairs: list[tuple[int, int]]
    """The tensors that meet, by number. Each result gets the next number."""
    products: float
    largest: float
    """The entries of the largest tensor on the way."""


def find_order(tensors: Sequence[Sizes], kept: Sequence[Hashable] = (), *, search: bool) -> Order:
    """For tensors with these indices, of which all but `kept` are summed.

    Args:
        search: Whether to try more than one order, if the first is costly.
    """
    if len(tensors) == 1:
        return Order([], 0, 0)
    import cotengra

    symbols: dict[Hashable, str] = {}
    for name in (name for tensor in tensors for name in tensor):
        symbols.setdefault(name, cotengra.get_symbol(len(symbols)))
    inputs = [tuple(symbols[name] for name in tensor) for tensor in tensors]
    sizes = {symbols[name]: size for tensor in tensors for name, size in tensor.items()}
    network = inputs, tuple(symbols[name] for name in kept), sizes

    def best_of(trials: int) -> "cotengra.ContractionTree":
        # Seeded and in Python, so that every machine rounds alike.
        settings = {"seed": 0, "accel": False, "parallel": False}
        return cotengra.RandomGreedyOptimizer(trials, **settings).search(*network)

    tree = best_of(2)
    if search and tree.contraction_cost() > _WORTH_SEARCHING:
        tree = best_of(_TRIALS).subtree_reconfigure(_SUBTREE_SIZE, seed=0)
    return Order(list(tree.get_ssa_path()), float(tree.contraction_cost()), float(tree.max_size()))
