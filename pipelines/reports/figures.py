"""Matplotlib figures for publication. Each is saved as a 300 dpi PNG and as an SVG with editable text."""

import io
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.2  # a journal's widths, in inches
FORMATS = ("png", "svg")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
MAX_VECTOR_POINTS = 2000  # more make a vector file slow to write and to open
MAX_LABEL_WIDTH = 28  # characters in one line of a label

matplotlib.rcParams.update(
    {
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 9,
        "font.size": 8,  # the minimum: a page-wide figure prints at 90% of its size or more, which leaves 7 pt
        "legend.frameon": False,
        "savefig.dpi": 300,
        "svg.fonttype": "none",
        "svg.hashsalt": "genezoo",  # the same figure gives the same file
    }
)


def create_figure(width: float = COLUMN_WIDTH, height: float = 2.8) -> Figure:
    return Figure((width, height), layout="constrained")


def draw_scatter(axes: Axes, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
    """Draw points on `axes`. Over MAX_VECTOR_POINTS are drawn smaller and fainter, and rasterised in the SVG."""
    is_dense = np.size(x) > MAX_VECTOR_POINTS
    defaults: dict[str, Any] = {"markersize": 2, "alpha": 0.4} if is_dense else {"markersize": 3.5, "alpha": 0.75}
    axes.plot(x, y, "o", markeredgewidth=0, rasterized=is_dense, **defaults | style)


def render_figures(figures: Mapping[str, Figure]) -> dict[str, bytes]:
    """Return the contents of NAME.png and NAME.svg for each figure, by file name."""
    files = {}
    for name, figure in figures.items():
        for suffix in FORMATS:
            buffer = io.BytesIO()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG uses the viewer's fonts
                figure.savefig(buffer, format=suffix, metadata={"Date": None} if suffix == "svg" else None)
            figure.set_layout_engine(None)  # the layout costs as much as drawing, and is reused
            files[f"{name}.{suffix}"] = buffer.getvalue()
    return files


def get_figure_file_names(*figures: str) -> list[str]:
    return [f"{name}.{suffix}" for name in figures for suffix in FORMATS]


def format_label(name: object, width: int = MAX_LABEL_WIDTH) -> str:
    """Return a user's name as Matplotlib text, wrapped to lines of `width` characters.

    Dollar signs would start a formula and a leading underscore would hide a legend entry, so both are escaped.
    """
    text = textwrap.fill(str(name), width)
    return (f" {text}" if text.startswith("_") else text).replace("$", r"\$")
