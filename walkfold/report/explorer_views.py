"""What the interactive chart shows of a run: the panels of the account, of each symbol, and of a pair."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.metrics import Record, drawdown
from walkfold.metrics.indicators import PRICE_PANEL, IndicatorLine
from walkfold.report.charts.style import wall_clock
from walkfold.utils.arrays import Floats, Ints

# explorer.html defines this many colours, from --series-0 on.
SERIES_COLOURS = 8
_BANDS = (("entry", "ink"), ("exit", "muted"), ("stop", "short"))


class Line(NamedTuple):
    """A series in a panel.

    Attributes
    ----------
    colour : str
        The name of a CSS variable.
    style : str
        ``line``, ``steps``, ``bars`` or ``dots``.
    group : str
        A heading that it shares with its neighbours, as the lines of one indicator do.
    """

    label: str
    values: Floats
    colour: str
    style: str = "line"
    group: str = ""


class Levels(NamedTuple):
    """Horizontal lines of one colour, which the panel's key shows if they have a label."""

    values: Sequence[float]
    colour: str
    label: str = ""


class Panel(NamedTuple):
    """One plot of the chart.

    Attributes
    ----------
    unit : str
        ``price`` or ``money``, which may have a log scale, or ``fraction``, ``bps`` or ``number``.
    height : float
        Its share of the chart's height, relative to the other panels.
    marks : dict or None
        The ``symbol`` whose fills it marks, and whether it marks only the entries and exits, ``on_line``.
    """

    title: str
    unit: str
    lines: Sequence[Line]
    height: float = 1
    levels: Sequence[Levels] = ()
    marks: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Stack:
    """Panels whose lines have a value at each of the same times, which are `milliseconds`."""

    times: Ints
    panels: Sequence[Panel]


def milliseconds(times: Any) -> Ints:
    """Return wall-clock times in milliseconds.

    When the clocks go back, an hour comes twice. Its second pass gets a millisecond more, which keeps the bars apart.
    """
    index = pd.DatetimeIndex(times)
    wall = wall_clock(index).astype("M8[ms]").astype(np.int64)
    if index.tz is None:
        return np.asarray(wall)
    first_pass = index.tz_localize(None).tz_localize(index.tz, ambiguous=np.ones(len(index), bool))
    return np.asarray(wall + (first_pass != index))


def account_stack(record: Record, benchmark_label: str) -> Stack:
    """Return the panels of equity and drawdown, which every view ends with."""
    table = record.equity
    benchmark = table["benchmark"].to_numpy()
    equity = [
        Line("Strategy", table["equity"].to_numpy(), "accent", group="Equity"),
        Line(benchmark_label, benchmark, "faint", group="Equity"),
    ]
    drawdowns = [
        Line("Strategy", drawdown(record.growth)[-len(table) :], "accent", group="Drawdown"),
        Line(benchmark_label, drawdown(benchmark), "faint", group="Drawdown"),
    ]
    panels = [Panel("Equity", "money", equity, height=2), Panel("Drawdown", "fraction", drawdowns)]
    return Stack(milliseconds(table["time"]), panels)


def exposure_stack(record: Record) -> Stack:
    """Return a panel of all longs and all shorts, as shares of equity."""
    gross = record.equity["exposure"].to_numpy()
    net = record.equity["position"].to_numpy()
    lines = [Line("Long", (net + gross) / 2, "long", "steps"), Line("Short", (net - gross) / 2, "short", "steps")]
    return Stack(milliseconds(record.equity["time"]), [Panel("Exposure", "fraction", lines)])


def spread_stack(record: Record) -> Stack:
    """Return a pair's spread within its bands, and its hedge. Buying the spread is buying the first symbol."""
    first, second = record.summary.period.symbols
    table = record.forecasts[record.forecasts["symbol"] == first]
    bands = []
    for name, colour in _BANDS:
        level = record.summary.config.get(name)
        if level is not None and math.isfinite(level):
            bands.append(Levels([-level, level], colour, f"{name.capitalize()} ±{abs(level):g}"))
    spread = Panel(
        "Spread, in standard deviations",
        "number",
        [Line("Spread", table["spread"].to_numpy(), "accent")],
        height=3,
        levels=bands,
        marks={"symbol": first, "on_line": True},
    )
    title = f"Hedge: the value of {second} held against 1 of {first}"
    hedge = Panel(title, "number", [Line("Hedge", table["hedge"].to_numpy(), "accent")])
    return Stack(milliseconds(table["time"]), [spread, hedge])


def symbol_stacks(record: Record, positions: pd.DataFrame, symbols: Sequence[str]) -> Iterator[tuple[str, Stack]]:
    """Yield the price, indicators, forecast and position of each of some symbols, unless it has no prices."""
    table = record.forecasts if len(record.forecasts) else record.closes
    if not len(table):
        return
    rows_by_symbol = table.groupby("symbol", sort=False).indices
    all_times = pd.DatetimeIndex(table["time"])
    account_times = pd.DatetimeIndex(positions.index)
    account_milliseconds = milliseconds(account_times)
    columns = {name: table[name].to_numpy() for name in ("close", "forecast", "weight") if name in table}
    # The forecast of a pair is of its spread, and not of either symbol.
    has_forecasts = "forecast" in table and "spread" not in table and table["forecast"].notna().any()
    indicators = defaultdict(list)
    for line in record.indicator_lines:
        indicators[line.symbol].append(line)

    for symbol in symbols:
        if symbol not in rows_by_symbol:
            continue
        rows = rows_by_symbol[symbol]
        times = all_times[rows]
        account_rows = account_times.searchsorted(times).clip(max=len(account_times) - 1)
        panels = _price_and_indicators(symbol, times, columns["close"][rows], indicators[symbol])
        if has_forecasts:
            forecast = Line("Forecast, bps", 1e4 * columns["forecast"][rows], "accent")
            panels.append(Panel("Forecast, bps", "bps", [forecast]))
        weights = [Line("Position", positions[symbol].to_numpy()[account_rows], "accent", "steps")]
        if "weight" in columns and not has_forecasts:
            weights.append(Line("Target", columns["weight"][rows], "faint", "steps"))
        panels.append(Panel("Position, as a share of equity", "fraction", weights))
        yield symbol, Stack(account_milliseconds[account_rows], panels)


def _price_and_indicators(
    symbol: str, times: pd.DatetimeIndex, closes: Floats, indicators: Sequence[IndicatorLine]
) -> list[Panel]:
    """Return the panel of a symbol's price, and those that its strategy's indicators have of their own."""
    lines: dict[str, list[Line]] = {PRICE_PANEL: [Line("Close", closes, "ink")]}
    levels: dict[str, set[float]] = defaultdict(set)
    for indicator in indicators:
        neighbours = lines.setdefault(indicator.panel, [])
        bars_so_far = indicator.times.searchsorted(times, "right")
        values = np.r_[np.nan, indicator.values][bars_so_far]
        colour = f"series-{len(neighbours) % SERIES_COLOURS}"
        group, _, label = indicator.name.rpartition(": ")
        neighbours.append(Line(label, values, colour, indicator.style, group))
        levels[indicator.panel].update(filter(math.isfinite, indicator.levels))

    marks = {"symbol": symbol, "on_line": False}
    price = Panel(f"Price of {symbol}", "price", lines.pop(PRICE_PANEL), height=3, marks=marks)
    others = [
        Panel(title, "number", panel_lines, levels=[Levels(sorted(levels[title]), "muted")])
        for title, panel_lines in lines.items()
    ]
    return [price, *others]
