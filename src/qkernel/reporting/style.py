"""One look for all plots, without touching pyplot's global state."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, NullLocator

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000"]

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a column name is a dollar sign
}


def render_png(draw: Callable[[Figure], None], size: tuple[float, float]) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A letter that the font lacks shows as a box. The report's text has the name in full.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=size, dpi=120, layout="constrained")
        draw(figure)
        _label_log_axes_plainly(figure)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _label_log_axes_plainly(figure: Figure) -> None:
    """Their usual labels are TeX, which this style would leave as text."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 3) if high < 500 * low else (1,)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(NullLocator())
