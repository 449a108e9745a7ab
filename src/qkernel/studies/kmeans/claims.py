"""The eight published observations: what is claimed, what is varied to test it, and why it is."""

from dataclasses import dataclass, replace

from qkernel.studies.kmeans.algorithms import Classical, Corrected, Original
from qkernel.studies.kmeans.probes import WIDTHS
from qkernel.studies.kmeans.trials import Case

SHOT_COUNTS = (1, 10, 100, 1024, 8192)
_ORIGINAL, _CORRECTED = Original(shots=None), Corrected(shots=None)
_SIGNED = replace(_ORIGINAL, signed=True)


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


def _by_shots(*counts: int | None) -> list[Case]:
    return [Case(shots_label(n), kind(shots=n)) for kind in (Original, Corrected) for n in counts]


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
        Case("random points", replace(_CORRECTED, start="points")),
        Case("rows", replace(_CORRECTED, start="random", n_init=1)),
        Case("mirrored", replace(_CORRECTED, start="mirrored")),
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
        [
            Case(
                f"at most {cap}" + (", 1 shot" if shots == 1 else ""),
                kind(shots=shots, max_iter=cap),
            )
            for kind in (Original, Corrected)
            for shots, caps in [(100, (1, 2, 3, 4, 5, 10, 20)), (1, (20,))]
            for cap in caps
        ],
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
            Case("as drawn", Original(rescale="none")),
            Case("as drawn, 1 start", Corrected(start="points")),
            Case("100 times as long, 1 start", Corrected(start="points", length=100)),
        ],
    ),
    Claim(
        "Classical k-means",
        "Classical k-means wins, even on normalised data.",
        "The folded angle gives (x, y) and (x, −y) one value, so the boundary cannot tilt, and "
        "rows at the top and bottom fall on its wrong side. Classical k-means sees both "
        "coordinates, and so does a signed angle, though only with a better start: the original's "
        "lies across the arcs half the time. With three clusters another fault adds to this: the "
        "original takes the last centroid that beats the first, not the nearest. The quantum runs "
        "here are exact.",
        [
            Case("raw rows", Classical(on_unit_vectors=False)),
            Case("unit vectors", Classical(on_unit_vectors=True)),
            Case("as published", _ORIGINAL),
            Case("signed", _SIGNED),
            Case("1 start", replace(_CORRECTED, n_init=1)),
            Case("10 starts", _CORRECTED),
            Case("three arcs", _ORIGINAL, has_three_arcs=True),
            Case("three arcs, signed", _SIGNED, has_three_arcs=True),
            Case("three arcs, nearest", replace(_ORIGINAL, true_nearest=True), has_three_arcs=True),
            Case("three arcs, both", replace(_SIGNED, true_nearest=True), has_three_arcs=True),
            Case("three arcs", _CORRECTED, has_three_arcs=True),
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
