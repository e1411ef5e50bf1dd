"""The chart of equity and drawdown. It needs no screen and leaves pyplot's state alone."""

import io
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from walkfold.arrays import Floats, Ints
from walkfold.report.record import Record
from walkfold.report.sections import title
from walkfold.stats import drawdown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STRATEGY, _HOLDING = "#1f5fa8", "#8a8f98"
_POINTS = 2000


def equity_chart(record: Record) -> "Figure":
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(9, 5.4), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2.2, 1))
    times = pd.DatetimeIndex(record.equity["time"]).tz_localize(None).to_numpy()
    for column, label, colour in (("benchmark", "Holding", _HOLDING), ("equity", "Strategy, net", _STRATEGY)):
        curve = record.equity[column].to_numpy()
        for axes, values in ((top, curve), (bottom, drawdown(curve))):
            kept = thin(values)
            axes.plot(times[kept], values[kept], color=colour, linewidth=1.1, label=label)
    top.set_title(title(record.summary), loc="left", parse_math=False)
    top.set_ylabel("Equity")
    top.yaxis.set_major_formatter("{x:,.10g}")
    top.legend(frameon=False)
    bottom.set_ylabel("Drawdown")
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    locator = AutoDateLocator()
    bottom.xaxis.set_major_locator(locator)
    bottom.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    for axes in (top, bottom):
        axes.grid(color="#e6e8eb", linewidth=0.7)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def thin(values: Floats) -> Ints:
    """Pick a few thousand points that keep both ends and every stretch's high and low."""
    size = len(values) // _POINTS
    if size < 3:
        return np.arange(len(values))
    whole = len(values) // size * size
    stretches, starts = values[:whole].reshape(-1, size), np.arange(0, whole, size)
    extremes = (starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))
    return np.unique(np.concatenate([[0, whole - 1], *extremes, np.arange(whole, len(values))]))


def to_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()
