"""Charts of how well forecasts put the symbols in order."""

from typing import TYPE_CHECKING

from walkfold.metrics import Record
from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, INK

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def rank_ic(record: Record) -> "Figure":
    """Draw the sum so far of each date's rank correlation."""
    total = record.rank_ic.cumsum()
    figure, [axes] = style.panels("Cumulative rank IC")
    style.over_time(axes, total.index, total, color=BLUE)
    axes.axhline(0, color=INK, linewidth=0.7)
    return figure


def quintiles(returns: list[float]) -> "Figure":
    """Draw the mean outcome of each fifth of the forecasts."""
    figure, [axes] = style.panels("Mean return by fifth of the forecasts", height=2.6)
    colours = style.sign_colours(returns)
    axes.bar(["Lowest", "2nd", "3rd", "4th", "Highest"], returns, color=colours, width=0.6)
    axes.axhline(0, color=INK, linewidth=0.7)
    style.percent_axis(axes)
    return figure
