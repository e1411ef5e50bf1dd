"""A run's years, months, drawdowns and sides, as tables of formatted text."""

import calendar

import pandas as pd

from walkfold.feeds.times import show_time
from walkfold.metrics import Record, periods
from walkfold.report.sections import Row, Section, show
from walkfold.report.summary_tables import benchmark_label
from walkfold.report.trade_table import round_trips


def by_year(record: Record) -> Section:
    """Tabulate each year's return beside the benchmark's."""
    strategy = periods.by_period(record.returns, monthly=False)
    benchmark = periods.by_period(record.benchmark_returns, monthly=False)
    years = pd.concat([strategy, benchmark], axis=1).sort_index()
    rows: list[Row] = []
    for year, strategy_return, benchmark_return in years.itertuples():
        returns = (strategy_return, benchmark_return, strategy_return - benchmark_return)
        rows.append((str(year), *(show(value, ",.1%") for value in returns)))
    return Section(("Year", "Strategy", benchmark_label(record.summary), "Difference"), rows)


def by_month(record: Record) -> Section:
    """Tabulate each month's return in percent, with the benchmark's in the row below."""
    strategy = 100 * periods.by_period(record.returns, monthly=True)
    benchmark = 100 * periods.by_period(record.benchmark_returns, monthly=True)
    rows: list[Row] = []
    for year in sorted({year for year, _ in (*strategy.index, *benchmark.index)}):
        rows.append((str(year), *_month_cells(strategy, year)))
        rows.append((benchmark_label(record.summary), *_month_cells(benchmark, year)))
    return Section(("Month, %", *calendar.month_abbr[1:]), rows, style="paired")


def _month_cells(returns: pd.Series, year: int) -> list[str]:
    """Format a year's twelve returns, leaving blank the months outside the run."""
    values = [returns.get((year, month)) for month in range(1, 13)]
    return ["" if value is None else show(value, ",.1f") for value in values]


def drawdowns(record: Record) -> Section:
    """Tabulate the five deepest falls."""
    curve = record.growth
    times = pd.DatetimeIndex(record.equity["time"]).tz_localize(None)
    # After a fill on the first bar, the curve has the opening equity in front, which shares that bar's time.
    times = times[:1].repeat(len(curve) - len(times)).append(times)
    rows: list[Row] = []
    for depth, peak, trough, recovery, bars in periods.worst_drawdowns(curve, times).itertuples(index=False):
        recovered = "not yet" if pd.isna(recovery) else show_time(recovery)
        rows.append((show(depth, ".1%"), show_time(peak), show_time(trough), recovered, f"{bars:,}"))
    if not rows:
        rows.append(("None", "", "", "", ""))
    return Section(("Worst drawdowns", "Peak", "Trough", "Recovery", "Bars"), rows)


def by_side(record: Record) -> Section:
    """Tabulate the long round trips against the short."""
    labels = {
        "round_trips": ("Round trips", ",.0f"),
        "win_rate": ("Win rate", ".1%"),
        "bars": ("Mean bars held", ",.1f"),
        "best": ("Best", ",.2f"),
        "worst": ("Worst", ",.2f"),
        "costs": ("Costs", ",.2f"),
        "net": ("Net, with any still open", ",.2f"),
    }
    figures = periods.by_side(round_trips(record))
    rows: list[Row] = [
        (label, *(show(value, form) for value in figures.loc[name])) for name, (label, form) in labels.items()
    ]
    return Section(("Side", "Long", "Short"), rows)
