"""One look for every chart, at a size that stays legible on a phone."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, GREY, RED, INK = "#1f5fa8", "#8a8f98", "#c2502e", "#1c2128"
PALETTE = (BLUE, "#e08a00", "#1a9173", RED, "#8a5fb8", "#4aa8d8", "#8c6d31", "#d166a0")
_POINTS = 5000


def panels(title: str, heights: Sequence[float] = (1,), height: float = 3.2) -> tuple["Figure", Any]:
    """Return a figure, and its axes one above the other.

    Parameters
    ----------
    heights : sequence of float
        The relative height of each axes, from the top. They share their x axis.
    height : float
        Of the whole figure, in inches.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.4, height), layout="constrained")
    stack = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    stack[0].set_title(plain(title), loc="left", fontsize=11, fontweight="bold")
    for axes in stack:
        axes.grid(color="#e6e8eb", linewidth=0.7)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return figure, stack


def plain(text: str) -> str:
    """Keep matplotlib from reading users' text as mathematics, or as a label to hide.

    Parameters
    ----------
    text : str
        Its dollar signs are escaped, and its leading underscores dropped.
    """
    return text.replace("$", r"\$").lstrip("_")


def over_time(axes: Any, times: Any, values: Any, **style: Any) -> None:
    """Draw a line against time, with no more points than can be seen."""
    values = np.asarray(values, dtype=np.float64)
    kept = thin(values)
    axes.plot(wall_clock(times)[kept], values[kept], **{"linewidth": 1.1, **style})
    date_axis(axes)


def wall_clock(times: Any) -> Any:
    """Return times as an array without a zone, so that charts show the local clock."""
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy()


def date_axis(axes: Any) -> None:
    """Mark a few dates, with short labels."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=8)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def percent_axis(axes: Any) -> None:
    """Label fractions as percentages."""
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:z,.6g}%")


def amount_axis(axis: Any) -> None:
    """Label amounts in full, with commas between the thousands."""
    axis.set_major_formatter("{x:z,.10g}")


def label_steps(axis: Any, name: str, labels: list[str], most: int = 9, room: int = 44, slant: int = 40) -> None:
    """Label the positions 0, 1, 2 and so on of an axis, skipping some where there are many.

    Parameters
    ----------
    room, slant : int
        On an x axis, labels of over `room` characters in all are turned by `slant` degrees.
    """
    every = len(labels) // most + 1
    crowded = axis.axis_name == "x" and sum(map(len, labels[::every])) > room
    axis.set_ticks(range(0, len(labels), every), labels[::every], rotation=slant if crowded else 0)
    axis.set_label_text(name)


def legend(axes: Any, columns: int = 1) -> None:
    """Add a small legend, through which the data still shows."""
    axes.legend(frameon=True, framealpha=0.8, edgecolor="none", fontsize=8.5, ncols=columns)


def empty(figure: "Figure", text: str) -> "Figure":
    """Return a figure that has nothing to show, with the reason across its only axes."""
    [axes] = figure.axes
    axes.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
    return figure


def thin(values: Floats, points: int = _POINTS) -> Ints:
    """Pick points that keep both ends and every stretch's high and low.

    Parameters
    ----------
    values : numpy.ndarray
        The points of a line, whose positions are returned.
    """
    if len(values) <= points:
        return np.arange(len(values))
    size = math.ceil(2 * len(values) / points)
    whole = len(values) // size * size
    stretches, starts = values[:whole].reshape(-1, size), np.arange(0, whole, size)
    rest = [values[whole:].argmin(), values[whole:].argmax()] if whole < len(values) else []
    extremes = (starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))
    return np.unique(np.concatenate([[0, len(values) - 1], *extremes, whole + np.array(rest, dtype=np.int64)]))


def to_png(figure: "Figure") -> bytes:
    """Return the bytes of a PNG file."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A symbol in a script that the font lacks is drawn as boxes; the page's own text has it right.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return buffer.getvalue()
