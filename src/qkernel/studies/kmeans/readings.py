"""What each experiment measured, in words. Every figure comes from the runs on 40 rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qkernel.kmeans.directions import angles_of
from qkernel.reporting.markdown import Rows
from qkernel.studies.kmeans import probes
from qkernel.studies.kmeans.algorithms import unit_vectors
from qkernel.studies.kmeans.claims import RIVALS, SHOT_COUNTS, shots_label
from qkernel.studies.kmeans.scores import misplaced
from qkernel.studies.kmeans.trials import Trial

Trials = Mapping[str, Trial]
"""By algorithm and label, as in "original: base 0°"."""

Reading = tuple[str, list[dict[str, Any]], Rows]
"""The measurement in words, its details, and those details as a table for the report."""

_WITH_A_BASE = slice(2)  # the methods that heed it


def _wrong(trials: Trials, *names: str, methods: slice = slice(None)) -> str:
    return _listing([f"{trials[name].mean('wrong', methods):.1f}" for name in names])


def _listing(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def _perfect(trial: Trial) -> str:
    return f"{np.mean(trial.measures['wrong'] == 0):.0%}"


def _start(trials: Trials, seed: int) -> Reading:
    bases = [f"original: base {base}°" for base in (0, 30, 90)]
    signed = [f"original: signed, base {base}°" for base in (0, 90)]
    text = (
        f"The original ends in {trials[bases[0]].partitions()} partition(s) over all its starts. "
        f"It misplaces {_wrong(trials, *bases, methods=_WITH_A_BASE)} rows with the base at 0°, "
        f"30° and 90°, and {_wrong(trials, 'original: arcs at 0°', 'original: arcs at 90°')} "
        f"with the arcs at 0° and 90°. With signed angles, bases 0° and 90° agree on "
        f"{trials[signed[0]].agreement(trials[signed[1]]):.0%} of rows. Corrected runs are "
        f"perfect {_perfect(trials['corrected: 1 start'])} of the time from one start, and "
        f"{_perfect(trials['corrected: 10 starts'])} from ten."
    )
    return text, [], []


def _qubits(trials: Trials, seed: int) -> Reading:
    agreement = min(
        trials[name.format(2)].agreement(trials[name.format(width)])
        for name in ("original: {} qubits", "corrected: {} qubits, 1 start")
        for width in probes.WIDTHS[1:]
    )
    passes = probes.packed_passes(seed)
    errors = [record["error"] for record in passes]
    circuits = [f"{trials[f'original: {n} qubits'].mean('circuits'):.0f}" for n in (2, 16)]
    table = [["One pass on Aer", "Qubits", "Circuits", "RMS error over shot noise"]]
    for one in passes:
        table.append(
            [one["method"], str(one["qubits"]), str(one["circuits"]), f"{one['error']:.2f}"]
        )
    text = (
        f"From 2 to 16 qubits, runs with equal seeds agree on {agreement:.0%} of rows, while the "
        f"original's circuits fall from {circuits[0]} to {circuits[1]}. On Aer, packed distances "
        f"miss the closed form by {min(errors):.2f} to {max(errors):.2f} times the shot noise."
    )
    return text, passes, table


def _passes(trials: Trials, seed: int) -> Reading:
    names = [name for name in trials if "at most 20" in name]
    passes = [f"{trials[name].mean('passes'):.1f}" for name in names]
    changes = {name: trials[name].changes_in_passes(5) for name in names}
    rows = [[name, *(f"{count:.1f}" for count in counts)] for name, counts in changes.items()]
    text = (
        "Allowed 20 passes, the original, the corrected from the same start and the corrected "
        f"from its own take {_listing(passes[:3])}; at one shot, {_listing(passes[3:])}. Allowed "
        "2, 5 and 20, the last of them misplaces "
        f"{_wrong(trials, *(f'corrected: at most {cap}' for cap in (2, 5, 20)))} rows."
    )
    details = [{"case": name, "changed": counts.tolist()} for name, counts in changes.items()]
    return text, details, [["Mean labels changed in pass", "1", "2", "3", "4", "5"], *rows]


def _shots(trials: Trials, seed: int) -> Reading:
    flips = [[probes.flips(n, margin, seed) for margin in probes.MARGINS] for n in SHOT_COUNTS]
    header = ["Flips, measured (binomial law)", *(f"{m}° from boundary" for m in probes.MARGINS)]
    rows = [
        [shots_label(n), *("{measured:.1%} ({expected:.1%})".format(**flip) for flip in row)]
        for n, row in zip(SHOT_COUNTS, flips, strict=True)
    ]
    original, level, corrected = (
        _wrong(trials, *(name.format(shots_label(n)) for n in (1, 10, 100, 8192)))
        for name in ("original: {}", "corrected: {}, same start", "corrected: {}")
    )
    text = (
        f"At 1, 10, 100 and 8192 shots the original misplaces {original} rows. The corrected "
        f"misplaces {level} from the same start, and {corrected} from ten of its own."
    )
    return text, [flip for row in flips for flip in row], [header, *rows]


def _statevector(trials: Trials, seed: int) -> Reading:
    runs = [trials[f"original: {shots_label(n)}"] for n in (None, 100, 1)]
    spreads = _listing([f"{trial.measures['wrong'].std():.1f}" for trial in runs])
    text = (
        f"Exact, at 100 shots and at one, the original's wrong rows vary between runs with a "
        f"standard deviation of {spreads}, and it ends in "
        f"{_listing([str(trial.partitions()) for trial in runs])} different partitions."
    )
    return text, [], []


def _rescaling(trials: Trials, seed: int) -> Reading:
    names = [f"original: {label}" for label in ("z-scored and normalised", "z-scored", "as drawn")]
    agreements = [f"{trials[names[0]].agreement(trials[name]):.1%}" for name in names[1:]]
    short, long = (trials[f"corrected: {n}, 1 start"] for n in ("as drawn", "100 times as long"))
    text = (
        f"With starts z-scored and normalised, only z-scored, or as drawn, the original misplaces "
        f"{_wrong(trials, *names)} rows; the last two agree with the first on "
        f"{_listing(agreements)} of rows. Corrected runs from long and short starts agree on "
        f"{short.agreement(long):.1%}."
    )
    return text, [], []


def _classical(trials: Trials, seed: int) -> Reading:
    original = trials["original: as published"]
    # An exact original ends in one partition, so any run shows which rows it misplaces.
    is_wrong = misplaced(original.labels[0, 0], np.array(original.table.labels, int))
    degrees = np.degrees(angles_of(unit_vectors(original.table.X)))
    wrong = [{"row": int(i), "degrees": degrees[i]} for i in np.flatnonzero(is_wrong)]
    places = _listing([f"{row['degrees']:.0f}°" for row in wrong])
    ours = _listing([_perfect(trials[f"corrected: {start}"]) for start in RIVALS])
    theirs = _listing([_perfect(trials[f"classical: {start}"]) for start in RIVALS])
    three = ("original: three arcs", "corrected: three arcs, same start", "corrected: three arcs")
    scores = [f"{trials[name].mean('ari'):.2f}" for name in three]
    text = (
        f"The original is perfect in {_perfect(original)} of runs: it misplaces "
        f"{original.mean('wrong'):.1f} rows, at {places}. From the same start, from random rows, "
        f"from one k-means++ start and from ten, the corrected is perfect in {ours}. Classical "
        f"k-means, on the same unit vectors and from those very starts, is perfect in {theirs}. "
        f"On three arcs the ARI is {scores[0]} for the original; for the corrected it is "
        f"{scores[1]} from the same start, and {scores[2]} from ten of its own."
    )
    return text, wrong, []


def _collapse(trials: Trials, seed: int) -> Reading:
    def rate(name: str) -> str:
        return f"{trials[f'original: {name}'].mean('collapsed', _WITH_A_BASE):.0%}"

    mirrored = trials["original: mirrored, base 0°"]
    corrected = max(t.mean("collapsed") for name, t in trials.items() if "corrected" in name)
    text = (
        f"The original collapses in {rate('rows, base 0°')} of runs from rows with the base at "
        f"0°, in {rate('z-scored rows, base 135°')} from z-scored rows with the base at 135°, and "
        f"in {rate('mirrored, base 0°')} from mirrored centroids, where it stops after "
        f"{mirrored.mean('passes'):.1f} passes. Corrected runs collapse in {corrected:.0%}."
    )
    return text, [], []


READERS = (_start, _qubits, _passes, _shots, _statevector, _rescaling, _classical, _collapse)
"""In the order of the claims."""
