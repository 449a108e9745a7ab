"""The study's plots."""

from functools import partial

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from qkernel.reporting.chip import slot_plots
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.noise_impact.results import GRID_SIDE, TITLES, Results, boundary_grid

_MOST_ROWS = 300


def draw_plots(results: Results) -> dict[str, Plot]:
    png = render_png(partial(_accuracy, results), (6.5, 4))
    plots = {"accuracy_comparison.png": Plot("Accuracy on training and test rows.", png)}
    for mode in results.modes:
        png = render_png(partial(_matrices, results, mode), (10, 4.6))
        plots[f"kernel_matrices_{mode}.png"] = Plot(f"The {mode} kernel's matrices.", png)
        plots |= slot_plots(results.metrics[mode])
    for mode in results.imperfect_modes:
        ideal = _shown(results, "ideal", "train", raw=True)
        noisy = _shown(results, mode, "train", raw=True)
        suffix = "" if mode == "noisy" else f"_{mode}"
        png = render_png(partial(_errors, noisy - ideal, TITLES[mode]), (6, 5))
        plots[f"kernel_error_heatmap{suffix}.png"] = Plot(f"The {mode} entries' errors.", png)
        png = render_png(partial(_impact, ideal, noisy, TITLES[mode]), (10, 4))
        plots[f"noise_impact_comparison{suffix}.png"] = Plot(f"Ideal and {mode} entries.", png)
    drawn = [name for name in results.metrics if f"boundary_{name}.npy" in results.manifest.files]
    if drawn:
        png = render_png(partial(_boundaries, results, drawn), (3.9 * len(drawn), 4.3))
        plots["decision_boundary.png"] = Plot("The class that each model predicts.", png)
    return plots


def _shown(results: Results, mode: str, block: str, *, raw: bool = False) -> np.ndarray:
    """The matrix sorted by class, and thinned evenly to what a picture can show."""

    def order(labels: np.ndarray) -> np.ndarray:
        return np.argsort(labels, kind="stable")[:: -(-len(labels) // _MOST_ROWS)]

    rows = order(results.split[f"y_{block}"])
    columns = order(results.split["y_train"])
    return results.kernel(mode, block, raw=raw)[np.ix_(rows, columns)]


def _accuracy(results: Results, figure: Figure) -> None:
    axes = figure.subplots()
    models = results.metrics.values()
    places = np.arange(len(models))
    test = np.array([metrics["test_accuracy"] for metrics in models])
    errors = np.abs(np.transpose([metrics["test_accuracy_interval"] for metrics in models]) - test)
    train = [metrics["train_accuracy"] for metrics in models]
    for bars in (
        axes.bar(places - 0.2, train, 0.38, color="#8c8c8c", label="Train"),
        axes.bar(places + 0.2, test, 0.38, color=PALETTE[0], label="Test, with 95% interval"),
    ):
        axes.bar_label(bars, fmt="{:.1%}", label_type="center", color="white")
    axes.errorbar(places + 0.2, test, errors, fmt="none", color="black", capsize=4)
    axes.set_xticks(places, [TITLES[name] for name in results.metrics])
    axes.set(ylabel="Accuracy", ylim=(0, 1.03))
    figure.legend(loc="outside upper center", ncols=2)


def _matrices(results: Results, mode: str, figure: Figure) -> None:
    panels = figure.subplots(1, 2)
    for axes, block, name in zip(panels, ("train", "test"), ("Training", "Test"), strict=True):
        image = axes.imshow(_shown(results, mode, block), vmin=0, vmax=1, aspect="auto")
        axes.set(xlabel="Training rows, by class", ylabel=f"{name} rows, by class")
        axes.set(xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="k(x, y)")
    repaired = ", after PSD repair" if results.metrics[mode]["psd"] else ""
    figure.suptitle(f"{TITLES[mode]} kernel{repaired}")


def _errors(errors: np.ndarray, title: str, figure: Figure) -> None:
    axes = figure.subplots()
    limit = np.abs(errors).max() or 1
    image = axes.imshow(errors, cmap="RdBu_r", vmin=-limit, vmax=limit)
    label = "Training rows, by class"
    axes.set(title="Error from noise, before any repair", xlabel=label, ylabel=label)
    axes.set(xticks=[], yticks=[])
    figure.colorbar(image, label=f"{title} − ideal")


def _impact(ideal: np.ndarray, noisy: np.ndarray, title: str, figure: Figure) -> None:
    entries, spread = figure.subplots(1, 2)
    upper = np.triu_indices(len(ideal), 1)
    entries.plot(ideal[upper], noisy[upper], ".", ms=2, alpha=0.4, color=PALETTE[1])
    entries.axline((0, 0), slope=1, color="black", linewidth=0.8, label="No change")
    entries.set(title="Off-diagonal training entries", xlabel="Ideal", ylabel=title)
    entries.set(xlim=(0, 1), ylim=(0, 1))
    entries.legend(loc="upper left")
    for label, matrix, colour in zip(("Ideal", title), (ideal, noisy), PALETTE, strict=False):
        counts, edges = np.histogram(matrix[upper], 40, (0, 1))
        spread.stairs(counts / counts.sum(), edges, color=colour, label=label, linewidth=1.5)
    spread.set(title="Their distribution", xlabel="k(x, y)", ylabel="Share of entries")
    spread.legend()


def _boundaries(results: Results, models: list[str], figure: Figure) -> None:
    split = results.split
    settings = results.manifest.settings
    points = boundary_grid(split["X_train"], split["X_test"])
    assert points is not None
    x, y = points.T.reshape(2, GRID_SIDE, GRID_SIDE)
    colours = np.resize(PALETTE, len(settings["classes"]))
    regions = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5}
    panels = figure.subplots(1, len(models), sharex=True, sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, models, strict=True):
        metrics = results.metrics[name]
        classes = np.load(results.folder / f"boundary_{name}.npy").reshape(x.shape)
        axes.imshow(
            classes,
            extent=(x.min(), x.max(), y.min(), y.max()),
            origin="lower",
            aspect="auto",
            alpha=0.25,
            **regions,
        )
        for block, marker, edge in [("train", "o", "none"), ("test", "^", "black")]:
            rows = split[f"X_{block}"][:_MOST_ROWS]
            labels = split[f"y_{block}"][:_MOST_ROWS]
            axes.scatter(*rows.T, c=colours[labels], marker=marker, s=22, edgecolors=edge, lw=0.6)
        axes.set_title(f"{TITLES[name]}: {metrics['test_accuracy']:.1%} on test rows")
        axes.set_xlabel(settings["features"][0])
    panels[0].set_ylabel(settings["features"][1])
    keys = [(colour, "s") for colour in colours] + [("grey", "o"), ("grey", "^")]
    figure.legend(
        [Line2D([], [], color=colour, marker=marker, linestyle="") for colour, marker in keys],
        [*(f"Class {name}" for name in settings["classes"]), "Training row", "Test row"],
        loc="outside lower center",
        ncols=5,
    )
