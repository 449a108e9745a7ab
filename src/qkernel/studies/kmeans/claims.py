"""The eight published observations: what is claimed, what is varied to test it, and why it is."""

from dataclasses import dataclass, replace
from typing import Any

from qkernel.kmeans.estimator import SAMPLED_TOL
from qkernel.studies.kmeans.algorithms import Classical, Corrected, Original
from qkernel.studies.kmeans.probes import WIDTHS
from qkernel.studies.kmeans.trials import Case

SHOT_COUNTS = (1, 10, 100, 1024, 8192)
_ORIGINAL = Original(shots=None)
_CORRECTED = Corrected(shots=None)
_SIGNED = replace(_ORIGINAL, signed=True)
_AS_DRAWN = Original(rescale="none")
# `QuantumKMeans` on the original's terms: its one start, its passes and its rule for stopping.
_LEVEL = Corrected(shots=None, start=_ORIGINAL, max_iter=_ORIGINAL.max_iter, tol=SAMPLED_TOL)
RIVALS = {
    "same start": _LEVEL,
    "random rows": replace(_CORRECTED, start="random", n_init=1),
    "k-means++": replace(_CORRECTED, n_init=1),
    "10 starts": _CORRECTED,
}
"""The starts from which `QuantumKMeans` meets classical k-means."""


@dataclass(frozen=True)
class Claim:
    topic: str
    published: str
    cause: str
    cases: list[Case]
    measure: str = "wrong"
    """The one that its plot shows."""


def shots_label(shots: int | None) -> str:
    return "exact" if shots is None else "1 shot" if shots == 1 else f"{shots} shots"


def _contest(label: str, **settings: Any) -> list[Case]:
    """The original, ours on the same terms, and ours with its own starts."""
    return [
        Case(label, Original(**settings)),
        Case(f"{label}, same start", replace(_LEVEL, **settings)),
        Case(label, Corrected(**settings)),
    ]


def _by_shots(*counts: int | None) -> list[Case]:
    return [case for n in counts for case in _contest(shots_label(n), shots=n)]


def _by_passes(*caps: int) -> list[Case]:
    cases = [case for n in caps for case in _contest(f"at most {n}", shots=100, max_iter=n)]
    return cases + _contest("at most 20, 1 shot", shots=1, max_iter=20)


def _collapse_cases() -> list[Case]:
    starts = {
        "random points": replace(_ORIGINAL, rescale="none"),
        "rows": replace(_ORIGINAL, start="rows", rescale="none"),
        "z-scored points": _ORIGINAL,
        "z-scored rows": replace(_ORIGINAL, start="rows"),
        "mirrored": replace(_ORIGINAL, start="mirrored"),
    }
    return [
        *(
            Case(f"{label}, base {base}°", replace(original, base=base))
            for base in (0, 135)
            for label, original in starts.items()
        ),
        Case("random points", replace(_CORRECTED, start=_AS_DRAWN)),
        Case("rows", RIVALS["random rows"]),
        Case("mirrored", replace(_CORRECTED, start=starts["mirrored"])),
    ]


CLAIMS = [
    Claim(
        "The start",
        "The outcome depends strongly on the start, and a base vector on the y axis is worse.",
        "The original takes the arccosine against a base vector, which folds the circle along "
        "that vector. The result is therefore decided by how the data lie to the base. Its start "
        "is hardly random: two points, z-scored between themselves, always land on a diagonal. "
        "With signed angles the base drops out, and what is left are local optima, which "
        "restarts escape. All runs here are exact.",
        [
            *(Case(f"base {base}°", replace(_ORIGINAL, base=base)) for base in (0, 30, 90)),
            *(Case(f"arcs at {turn}°", _ORIGINAL, turn) for turn in (0, 90)),
            Case("rows as start", replace(_ORIGINAL, start="rows", rescale="none")),
            Case("10 starts", replace(_ORIGINAL, n_init=10)),
            *(Case(f"signed, base {base}°", replace(_SIGNED, base=base)) for base in (0, 90)),
            Case("1 start", replace(_CORRECTED, n_init=1)),
            Case("10 starts", _CORRECTED),
            *(Case(f"arcs at {turn}°", _CORRECTED, turn) for turn in (0, 90)),
        ],
    ),
    Claim(
        "Qubits",
        "The number of qubits makes no difference.",
        "Blocks that share a circuit never interact, so each keeps its own probability, and width "
        "only saves circuits. These runs simulate the whole packed circuit and draw 100 shots "
        "from each block's marginal.",
        [
            *(Case(f"{width} qubits", Original(packed=width)) for width in WIDTHS),
            *(Case(f"{n} qubits, 1 start", Corrected(packed=n, n_init=1)) for n in WIDTHS),
        ],
        "circuits",
    ),
    Claim(
        "Passes",
        "Two to five iterations are enough.",
        "Two centroids on a circle settle within a few passes. One shot per distance changes "
        "more than 5% of the labels by chance alone, so such a run seldom stops by itself. Other "
        "runs here take 100 shots.",
        _by_passes(1, 2, 3, 4, 5, 10, 20),
        "passes",
    ),
    Claim(
        "Shots",
        "100 shots are as good as 8192.",
        "Only the order of two counts matters, so only rows close to the boundary can flip. In "
        "the original the error of the fold also hides what noise is left.",
        _by_shots(*SHOT_COUNTS, None),
    ),
    Claim(
        "The statevector simulator",
        "The statevector simulator is noisier than the one that takes shots.",
        "Exact probabilities have no noise. The original reads counts even from a statevector "
        "backend, and Qiskit's of that time are reported to have run one shot whatever was asked "
        "for, which makes each distance a single bit. Those versions were not run here.",
        _by_shots(None, 1, 100),
    ),
    Claim(
        "Rescaling",
        "The centroids need no rescaling.",
        "A vector's length never enters its angle. Z-scoring does turn two centroids, onto a "
        "diagonal, but the folded runs end in much the same place from any start. All runs here "
        "take 100 shots.",
        [
            Case("z-scored and normalised", Original()),
            Case("z-scored", Original(rescale="z-score")),
            Case("as drawn", _AS_DRAWN),
            Case("as drawn, 1 start", Corrected(start=_AS_DRAWN)),
            Case("100 times as long, 1 start", Corrected(start=_AS_DRAWN, length=100)),
        ],
    ),
    Claim(
        "Classical k-means",
        "Classical k-means wins, even on normalised data.",
        "The folded angle gives (x, y) and (x, −y) one value, so the boundary cannot tilt, and "
        "rows at the top and bottom fall on its wrong side. Classical k-means sees both "
        "coordinates, and so does a signed angle; for both, the start then decides. With three "
        "clusters the original also takes the last centroid that beats the first, not the nearest. "
        "The quantum runs here are exact, and classical k-means gets their very starts.",
        [
            Case("as published", _ORIGINAL),
            Case("signed", _SIGNED),
            *(Case(label, rival) for label, rival in RIVALS.items()),
            *(Case(label, Classical(rival)) for label, rival in RIVALS.items()),
            Case("same start, raw rows", Classical(_LEVEL, on_raw_rows=True)),
            Case("three arcs", _ORIGINAL, n_arcs=3),
            Case("three arcs, signed", _SIGNED, n_arcs=3),
            Case("three arcs, nearest", replace(_ORIGINAL, true_nearest=True), n_arcs=3),
            Case("three arcs, both", replace(_SIGNED, true_nearest=True), n_arcs=3),
            Case("three arcs, same start", _LEVEL, n_arcs=3),
            Case("three arcs", _CORRECTED, n_arcs=3),
        ],
    ),
    Claim(
        "Collapse",
        "Starting from data points often leaves one cluster.",
        "Centroids that mirror each other about the base fold to one angle. Every tie then goes "
        "to cluster 0, which equals the all-zero labels that the first pass is compared with, so "
        "the run stops. Z-scored starts do this about half the time if the base is a diagonal; "
        "state preparation is spared because it ignores the base. This is a likely cause only: "
        "the start-up code behind the published observation is not available. All runs here are "
        "exact and have one start.",
        _collapse_cases(),
        "collapsed",
    ),
]
