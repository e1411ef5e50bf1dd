"""Charts of a run with several symbols."""

from typing import TYPE_CHECKING

from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, GREY, INK, RED
from walkfold.report.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 30


def attribution(record: Record) -> "Figure":
    parts = sorted(record.summary.symbols, key=lambda part: -abs(part.net))[:_MOST_BARS]
    parts.sort(key=lambda part: part.net)
    figure, [axes] = style.panels("Net profit by symbol", height=max(1.8, 0.8 + 0.2 * len(parts)))
    axes.barh(range(len(parts)), [part.net for part in parts], color=[BLUE if p.net > 0 else RED for p in parts])
    axes.set_yticks(range(len(parts)), [style.plain(part.symbol[:20]) for part in parts])
    axes.axvline(0, color=INK, linewidth=0.7)
    axes.locator_params(axis="x", nbins=5)
    style.amount_axis(axes.xaxis)
    return figure


def spread(record: Record) -> "Figure":
    table, config = record.forecasts[0::2], record.summary.config
    figure, (top, bottom) = style.panels("Spread and hedge", (2, 1), 3.9)
    style.over_time(top, table["time"], table["spread"], color=BLUE, linewidth=0.7)
    for name, colour in (("entry", INK), ("exit", GREY), ("stop", RED)):
        top.axhline(config[name], color=colour, linewidth=0.7, linestyle="--", label=name.capitalize())
        top.axhline(-config[name], color=colour, linewidth=0.7, linestyle="--")
    style.over_time(bottom, table["time"], table["hedge"], color=BLUE)
    top.set_ylabel("Standard deviations", fontsize=9)
    bottom.set_ylabel("Hedge", fontsize=9)
    style.legend(top, 3)
    return figure
