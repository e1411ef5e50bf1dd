"""A run's years, months, drawdowns and sides, as tables of formatted text."""

import calendar

import pandas as pd

from walkfold.feeds.times import show_time
from walkfold.metrics import Record, periods
from walkfold.report.sections import Row, Section, show
from walkfold.report.summary_tables import benchmark_label


def by_year(record: Record) -> Section:
    """Tabulate each year's return beside the benchmark's."""
    years = pd.concat([periods.by_period(side, False) for side in (record.returns, record.benchmark_returns)], axis=1)
    rows: list[Row] = [
        (str(year), *(show(value, ",.1%") for value in (ours, theirs, ours - theirs)))
        for year, ours, theirs in years.sort_index().itertuples()
    ]
    return Section(("Year", "Strategy", benchmark_label(record.summary), "Difference"), rows)


def by_month(record: Record) -> Section:
    """Tabulate each month's return in percent, with the benchmark's in the row below."""
    ours, theirs = (100 * periods.by_period(side, True) for side in (record.returns, record.benchmark_returns))
    rows: list[Row] = []
    for year in sorted({year for year, _ in (*ours.index, *theirs.index)}):
        for label, returns in ((str(year), ours), (benchmark_label(record.summary), theirs)):
            months = (returns.get((year, month)) for month in range(1, 13))
            rows.append((label, *("" if value is None else show(value, ",.1f") for value in months)))
    return Section(("Month, %", *calendar.month_abbr[1:]), rows, style="paired")


def drawdowns(record: Record) -> Section:
    """Tabulate the five deepest falls."""
    curve, times = record.growth, pd.DatetimeIndex(record.equity["time"]).tz_localize(None)
    falls = periods.worst_drawdowns(curve, times[:1].repeat(len(curve) - len(times)).append(times))
    rows: list[Row] = [
        (
            show(depth, ".1%"),
            show_time(peak),
            show_time(trough),
            "not yet" if pd.isna(end) else show_time(end),
            f"{bars:,}",
        )
        for depth, peak, trough, end, bars in falls.itertuples(index=False)
    ]
    return Section(("Worst drawdowns", "Peak", "Trough", "Recovery", "Bars"), rows or [("None", "", "", "", "")])


def by_side(record: Record) -> Section:
    """Tabulate the long round trips against the short."""
    labels = {
        "round_trips": ("Round trips", ",.0f"),
        "win_rate": ("Win rate", ".1%"),
        "bars": ("Mean bars held", ",.1f"),
        **{name: (name.capitalize(), ",.2f") for name in ("best", "worst", "costs")},
        "net": ("Net, with any still open", ",.2f"),
    }
    figures = periods.by_side(record.trades)
    rows: list[Row] = [
        (label, *(show(value, form) for value in figures.loc[name])) for name, (label, form) in labels.items()
    ]
    return Section(("Side", "Long", "Short"), rows)
