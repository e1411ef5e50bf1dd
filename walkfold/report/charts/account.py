"""Charts of an account: equity, returns, positions, trades and costs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.metrics import Record, drawdown, periods
from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, GREY, INK, RED
from walkfold.report.summary_tables import benchmark_label, costs
from walkfold.report.trade_table import round_trips

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 30


def _sides(record: Record) -> list[tuple[str, str, str]]:
    """List the column of equity.csv, the label and the colour of the benchmark and of the strategy."""
    return [("benchmark", style.plain(benchmark_label(record.summary)), GREY), ("equity", "Strategy", BLUE)]


def _returns(record: Record, column: str) -> pd.Series:
    """Return a column's returns from each close to the next."""
    if column == "benchmark":
        return record.benchmark_returns
    return record.returns.iloc[len(record.growth) - len(record.equity) :]


def _rolling_span(record: Record) -> int:
    """Return the length of a rolling window: a year of bars, or a quarter of the run if shorter, and at least 10."""
    period = record.summary.period
    return max(min(round(period.bars_per_year), period.bars // 4), 10)


def _profit_axis(axes: Any, ticks: int) -> None:
    """Show amounts of money along the x axis, with a line between loss and profit."""
    axes.axvline(0, color=INK, linewidth=0.7)
    axes.locator_params(axis="x", nbins=ticks)
    style.amount_axis(axes.xaxis)


def equity(record: Record) -> "Figure":
    """Draw equity, with any deposits, and its drawdown, beside those of the benchmark."""
    figure, (top, bottom) = style.panels("Equity and drawdown", (2.2, 1), 3.9)
    for column, label, colour in _sides(record):
        curve = record.equity[column].to_numpy()
        style.over_time(top, record.equity["time"], curve, color=colour, label=label)
        style.over_time(bottom, record.equity["time"], drawdown(curve), color=colour)
    style.amount_axis(top.yaxis)
    style.percent_axis(bottom)
    style.legend(top)
    return figure


def monthly_returns(record: Record) -> "Figure":
    """Draw each month's net return, in a grid with a row for each year."""
    months = 100 * periods.by_period(record.returns, monthly=True)
    years = record.returns.index.year.nunique()
    figure, [axes] = style.panels("Monthly returns", height=min(max(0.9 + 0.19 * years, 1.8), 7))
    if months.empty:
        return style.empty(figure, "No returns")
    grid = months.unstack().reindex(columns=range(1, 13))
    # One extreme month must not wash out the colours of the rest.
    limit = float(months.abs().quantile(0.98))
    years_a_label = years // 35 + 1
    has_room_for_numbers = years_a_label == 1
    style.shaded_grid(axes, grid.to_numpy(), limit, decimals=1 if has_room_for_numbers else None)
    axes.set_xticks(range(12), "JFMAMJJASOND")
    axes.set_yticks(range(0, years, years_a_label), grid.index[::years_a_label])
    return figure


def rolling_sharpe(record: Record) -> "Figure":
    """Draw the Sharpe ratio of the strategy and of the benchmark over a rolling window."""
    period = record.summary.period
    span = _rolling_span(record)
    figure, [axes] = style.panels(f"Sharpe ratio over the last {span:,} bars")
    if period.bars <= span:
        return style.empty(figure, "Too few bars")
    # A folder of the first release has only a fixed rate.
    yearly = record.equity.get("risk_free", record.summary.config.get("risk_free", 0.0))
    rates = np.broadcast_to(yearly, len(record.equity))[:-1] / period.bars_per_year
    for column, label, colour in _sides(record):
        returns = _returns(record, column)
        rolling = (returns - rates[: len(returns)]).rolling(span)
        deviation = rolling.std()
        sharpe = rolling.mean() / deviation.where(deviation > 1e-12) * period.bars_per_year**0.5
        if column == "equity" and record.summary.has_books:
            # A window without a position has only interest, which falls unevenly on bars but is no risk.
            peak_exposure = record.equity["exposure"].rolling(span + 1).max().to_numpy()
            sharpe = sharpe.where(peak_exposure[1 : len(returns) + 1] > 0)
        style.over_time(axes, sharpe.index[span - 1 :], sharpe.iloc[span - 1 :], color=colour, label=label)
    axes.axhline(0, color=INK, linewidth=0.7)
    style.legend(axes, 2)
    return figure


def rolling_beta(record: Record) -> "Figure":
    """Draw the strategy's beta on the benchmark over a rolling window."""
    returns = _returns(record, "equity")
    span = _rolling_span(record)
    figure, [axes] = style.panels(f"Beta over the last {span:,} bars")
    if len(returns) <= span:
        return style.empty(figure, "Too few bars")
    market = record.benchmark_returns.iloc[: len(returns)]
    beta = periods.rolling_beta(returns.reset_index(drop=True), market.reset_index(drop=True), span)
    style.over_time(axes, returns.index[span - 1 :], beta.iloc[span - 1 :], color=BLUE)
    axes.axhline(0, color=INK, linewidth=0.7)
    return figure


def positions(record: Record) -> "Figure":
    """Draw the net position over equity, and the gross one where it differs. 400 closes or more get a moving mean."""
    table = record.equity
    span = len(table) // 200
    figure, [axes] = style.panels("Position")
    colour = "#c5d6ea" if span > 1 else BLUE
    style.over_time(axes, table["time"], table["position"], color=colour, drawstyle="steps-pre", linewidth=0.7)
    if span > 1:
        mean = table["position"].rolling(span, min_periods=1).mean()
        style.over_time(axes, table["time"], mean, color=BLUE, label=f"Mean of {span:,} bars")
    if not np.allclose(table["exposure"], table["position"].abs(), equal_nan=True):
        style.over_time(axes, table["time"], table["exposure"], color=GREY, label="Long and short together")
    _, labels = axes.get_legend_handles_labels()
    if labels:
        style.legend(axes)
    style.percent_axis(axes)
    return figure


def trades(record: Record) -> "Figure":
    """Draw histograms of the net result of long and of short round trips."""
    closed = round_trips(record).dropna(subset="exit_time")
    figure, [axes] = style.panels("Round trips")
    if closed.empty:
        return style.empty(figure, "None was closed")
    edges = np.histogram_bin_edges(closed["net"], 40)
    for side, colour in (("long", BLUE), ("short", RED)):
        net = closed["net"][closed["side"] == side]
        counts, _ = np.histogram(net, edges)
        axes.stairs(counts, edges, color=colour, label=f"{len(net):,} {side}: {net.sum():z,.0f}")
    _profit_axis(axes, ticks=5)
    axes.locator_params(axis="y", integer=True)
    style.legend(axes)
    return figure


def edge(record: Record) -> "Figure":
    """Draw a waterfall from the close-to-close edge, through the delay and each cost, to the net profit."""
    pnl = record.summary.pnl
    steps = {"At the deciding close": pnl.close_to_close, "Wait for the fill": -pnl.delay, **costs(record.summary)}
    sizes = np.array([*steps.values(), pnl.net])
    # Each step starts where the one before it ends. The first bar and the net start at zero.
    starts = np.r_[0, sizes[:-2].cumsum(), 0]
    figure, [axes] = style.panels("From the deciding close to net profit", height=3.6)
    colours = [GREY, *style.sign_colours(sizes[1:-1]), INK]
    labels = [f"{name}\n{size:z,.0f}" for name, size in zip([*steps, "Net"], sizes, strict=True)]
    axes.barh(labels, sizes, left=starts, color=colours)
    axes.invert_yaxis()
    axes.use_sticky_edges = False
    _profit_axis(axes, ticks=4)
    return figure


def shifts(record: Record) -> "Figure":
    """Draw the Sharpe ratio for each refit day, with the run's own in blue."""
    runs = record.summary.shifts
    figure, [axes] = style.panels("Sharpe ratio by refit day")
    this_shift = record.summary.config.get("refit_shift", 0)
    colours = [BLUE if run.shift == this_shift else GREY for run in runs]
    axes.bar([str(run.shift) for run in runs], [run.sharpe or 0 for run in runs], color=colours)
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.set_xticks(range(0, len(runs), len(runs) // 12 + 1))
    axes.set_xlabel("Shift")
    return figure


def attribution(record: Record) -> "Figure":
    """Draw the net profit of the 30 symbols with the largest gains or losses."""
    parts = sorted(record.summary.symbols, key=lambda part: -abs(part.net))[:_MOST_BARS]
    parts.sort(key=lambda part: part.net)
    figure, [axes] = style.panels("Net profit by symbol", height=max(1.8, 0.8 + 0.2 * len(parts)))
    profits = [part.net for part in parts]
    axes.barh(range(len(parts)), profits, color=style.sign_colours(profits))
    axes.set_yticks(range(len(parts)), [style.plain(part.symbol[:20]) for part in parts])
    _profit_axis(axes, ticks=5)
    return figure


def spread(record: Record) -> "Figure":
    """Draw the spread within its bands, and the hedge under it."""
    # Each time has a row for both legs.
    table = record.forecasts[0::2]
    config = record.summary.config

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
