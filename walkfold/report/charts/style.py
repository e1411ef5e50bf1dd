"""One look for every chart, at a size that stays legible on a phone."""

import io
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE = "#1f5fa8"
GREY = "#8a8f98"
RED = "#c2502e"
INK = "#1c2128"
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
    """Keep matplotlib from reading a user's dollar signs as mathematics, or a leading underscore as a hidden label."""
    return text.replace("$", r"\$").lstrip("_")


def sign_colours(values: Iterable[float]) -> list[str]:
    """Return blue for each gain, and red for the rest."""
    return [BLUE if value > 0 else RED for value in values]


def at_most(rows: Any, count: int) -> Any:
    """Return evenly spaced rows of a table or an array, no more than `count` of them."""
    return rows[:: len(rows) // count + 1]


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
    shown = labels[::every]
    is_crowded = axis.axis_name == "x" and sum(map(len, shown)) > room
    rotation = slant if is_crowded else 0
    axis.set_ticks(range(0, len(labels), every), shown, rotation=rotation)
    axis.set_label_text(name)


def shaded_grid(axes: Any, values: Floats, limit: float, decimals: int | None) -> None:
    """Draw a table as boxes, blue above zero and red below, which are dark from a size of `limit`.

    Each box shows its value with so many `decimals`, or none if that is None.
    """
    limit = max(limit, 1e-9)
    axes.imshow(values, cmap="RdBu", vmin=-1.5 * limit, vmax=1.5 * limit, aspect="auto")
    axes.grid(visible=False)
    if decimals is None:
        return
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "white" if abs(value) > 0.9 * limit else INK
            text = f"{value:z.{decimals if abs(value) < 100 else 0}f}"
            axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color=colour, in_layout=False)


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
    """Return the positions of about `points` values that draw the same line: both ends, and each bucket's extremes."""
    if len(values) <= points:
        return np.arange(len(values))
    size = math.ceil(2 * len(values) / points)
    in_full_buckets = len(values) // size * size
    buckets = values[:in_full_buckets].reshape(-1, size)
    starts = np.arange(0, in_full_buckets, size)
    kept: list[Any] = [[0, len(values) - 1], starts + buckets.argmin(axis=1), starts + buckets.argmax(axis=1)]
    rest = values[in_full_buckets:]
    if len(rest):
        kept.append([in_full_buckets + rest.argmin(), in_full_buckets + rest.argmax()])
    return np.unique(np.concatenate(kept))


def to_png(figure: "Figure") -> bytes:
    """Return the bytes of a PNG file."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A symbol in a script that the font lacks is drawn as boxes; the page's own text has it right.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return buffer.getvalue()
