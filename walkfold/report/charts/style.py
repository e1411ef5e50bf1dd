"""One look for every chart, at a size that stays legible on a phone."""

import io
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
_POINTS = 1000


def panels(title: str, heights: Sequence[float] = (1,), height: float = 3.2) -> tuple["Figure", Any]:
    """Return a figure, and its axes one above the other."""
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
    """Keep matplotlib from reading users' text as mathematics, or as a label to hide."""
    return text.replace("$", r"\$").lstrip("_")


def over_time(axes: Any, times: Any, values: Any, **style: Any) -> None:
    """Draw a line against time, with no more points than can be seen."""
    values = np.asarray(values, dtype=np.float64)
    kept = thin(values)
    axes.plot(wall_clock(times)[kept], values[kept], **{"linewidth": 1.1, **style})
    date_axis(axes)


def wall_clock(times: Any) -> Any:
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy()


def date_axis(axes: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=8)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def percent_axis(axes: Any) -> None:
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:z,.6g}%")


def amount_axis(axis: Any) -> None:
    axis.set_major_formatter("{x:z,.10g}")


def legend(axes: Any, columns: int = 1) -> None:
    axes.legend(frameon=True, framealpha=0.8, edgecolor="none", fontsize=8.5, ncols=columns)


def say(axes: Any, text: str) -> None:
    """Fill axes that have nothing to show."""
    axes.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def thin(values: Floats) -> Ints:
    """Pick a few thousand points that keep both ends and every stretch's high and low."""
    size = len(values) // _POINTS
    if size < 5:
        return np.arange(len(values))
    whole = len(values) // size * size
    stretches, starts = values[:whole].reshape(-1, size), np.arange(0, whole, size)
    extremes = (starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))
    return np.unique(np.concatenate([[0, whole - 1], *extremes, np.arange(whole, len(values))]))


def to_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A symbol in a script that the font lacks is drawn as boxes; the page's own text has it right.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return buffer.getvalue()
