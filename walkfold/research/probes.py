"""The altered runs of an audit: other futures for the same past, and a record of what each run did.

Decoys are other prices on the same dates. Honest code can then do well only on the prices that it is shown.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import tradable
from walkfold.config import Config
from walkfold.errors import WalkfoldError
from walkfold.feeds import Bars, Listing, MarketData, load_bars
from walkfold.feeds.inputs import Input
from walkfold.metrics.significance import t_statistic
from walkfold.result import Result
from walkfold.utils.arrays import Bools, Floats, grouped

_MIRRORED_BARS = 63
_SETTLING_VALUES = 64
_FORECASTS = ("forecast", "traded_forecast", "std")
_NOT_COMPARED = math.inf
_OPPOSITES = {"open": "open", "high": "low", "low": "high", "close": "close"}
# Chance passes this on any bar of a run about once in a hundred thousand audits.
_AGREEMENT_LIMIT = 5.5
# Chance passes this t-value once in 160 runs. A Sharpe ratio of 2 over 1,000 daily bars is a t-value of 4.
_EDGE_LIMIT = 2.5
_MOST_MOVED_BARS = 126
# Two runs whose positions correlate less than this do not act alike.
_ALIKE = 0.5
# The share of a decoy's return that comes between its open and its close.
_SESSION_SHARE = 0.8


def mirrored(market: MarketData, until: pd.Timestamp, hour: float = math.inf) -> MarketData:
    """Turn every move after a time the other way, so that even a peek at the next bar's sign shows.

    Parameters
    ----------
    market : MarketData
        The real prices. Each symbol keeps at most 63 later bars, and one that starts later is left out.
    hour : float
        A bar of that date that closes after this hour, in UTC, is changed too.
    """
    members = []
    for bars in market.members:
        side = "left" if _closes_after_hour(bars, hour) else "right"
        n_unchanged = bars.times.searchsorted(until, side)
        if n_unchanged:
            members.append(_mirror_after(bars, n_unchanged - 1))
    return MarketData(tuple(members))


def _closes_after_hour(series: Bars | Input, hour: float) -> bool:
    """Tell whether a series' daily bars are known to close after an hour, counted in UTC from the start of their date.

    That is never so for plain dates, or for intraday bars.
    """
    listing = Listing("", series.times, series.utc_offset)
    return listing.step > 0 and listing.closing_hour is not None and listing.closing_hour > hour


def early_closes(market: MarketData, inputs: list[Input]) -> dict[float, list[str]]:
    """Return, by the hour, the symbols that close while another symbol or an input is still open."""
    daily = [listing for listing in market.listings if listing.step and listing.closing_hour is not None]
    by_hour = grouped((listing.closing_hour, listing.symbol) for listing in daily)
    all_series: list[Bars | Input] = [*market.members, *inputs]
    return {
        hour: symbols
        for hour, symbols in by_hour.items()
        if any(_closes_after_hour(series, hour) for series in all_series)
    }


def known_at_close(table: pd.DataFrame, date: pd.Timestamp, symbols: list[str]) -> pd.DataFrame:
    """Blank out all of one date but the forecasts of some symbols, since orders wait for the date's last close."""
    unknown = [(symbol, what) for symbol, what in table.columns if symbol not in symbols or what not in _FORECASTS]
    table = table.copy()
    table.loc[date, unknown] = _NOT_COMPARED
    return table


def _mirror_after(bars: Bars, last: int) -> Bars:
    """Reflect later log prices in the close of bar `last`, so that highs become lows. Other columns change too."""
    bars = bars.take(slice(last + 1 + _MIRRORED_BARS))
    future = np.arange(len(bars)) > last
    square = bars.close[last] ** 2
    # The nudge changes a future that stands still.
    prices: dict[str, Any] = {
        name: np.where(future, 1.0001 * square / getattr(bars, opposite), getattr(bars, name))
        for name, opposite in _OPPOSITES.items()
    }
    volume = np.where(future, 2 * bars.volume + 1, bars.volume)
    extra = {name: _disturbed(column, future) for name, column in bars.extra.items()}
    raw_close = np.where(future, prices["close"], bars.raw_close)
    return replace(bars, raw_close=raw_close, volume=volume, extra=extra, **prices)


def _disturbed(values: Floats, future: Bools) -> Floats:
    """Give later values in reverse order, and larger, which keeps their sign."""
    changed = values.copy()
    changed[future] = 1.5 * values[future][::-1] + 1e-6
    return changed


def inputs_after(inputs: list[Input], until: pd.Timestamp, cut: bool, hour: float = math.inf) -> list[Input]:
    """Return inputs with another future. On another clock, that begins a day later.

    Parameters
    ----------
    cut : bool
        Whether to drop the later values, or else to change them.
    hour : float
        A value of that date that closes after this hour, in UTC, is later too.
    """
    altered = []
    for series in inputs:
        future = _is_future(series, until, hour)
        if cut:
            # The first values are kept, since the series' frequency is inferred from them.
            future[:_SETTLING_VALUES] = False
            altered.append(series.take(~future))
        else:
            altered.append(replace(series, values=_disturbed(series.values, future)))
    return altered


def _is_future(series: Input, until: pd.Timestamp, hour: float) -> Bools:
    times = series.times
    last_known = until
    if (times.tz is None) != (until.tz is None):
        # Times with and without a zone can only be compared to within a day.
        times = times.tz_localize(None)
        last_known = until.tz_localize(None) + pd.Timedelta(days=1)
    if _closes_after_hour(series, hour):
        return np.asarray(times >= until)
    return np.asarray(times > last_known)


Tables = Mapping[str, pd.DataFrame]
"""Weights, forecasts or a universe, by the option's name."""


def tables_after(tables: Tables, until: pd.Timestamp) -> Tables:
    """Return tables with another future, in which members and others swap places, and numbers change sign."""
    altered = {}
    for option, table in tables.items():
        future = table[table.index > until]
        altered[option] = pd.concat([table[:until], 1 - future if option == "universe" else 1e-3 - future])
    return altered


def decoy_inputs(inputs: list[Input], seed: int) -> list[Input]:
    """Return inputs whose values are shuffled, so that they say nothing of the real prices."""
    return [replace(series, values=np.random.default_rng(seed).permutation(series.values)) for series in inputs]


@dataclass(frozen=True, eq=False)
class Trace:
    """A run, and everything that it knew or did by each close. The tables are indexed by time.

    Attributes
    ----------
    result : Result
        The run's ordinary outcome.
    table : pandas.DataFrame
        Each symbol's prices, forecasts, weight and orders, and the equity, in columns of (symbol, what).
    positions : pandas.DataFrame
        Each symbol's value over equity.
    returns : pandas.DataFrame
        The log return that such a position makes from its fill to the next.
    """

    result: Result
    table: pd.DataFrame
    positions: pd.DataFrame
    returns: pd.DataFrame


def trace(market: MarketData, config: Config, prepare: Any, bars_to_come: Mapping[str, int]) -> Trace:
    """Run a backtest, and record it bar by bar.

    Parameters
    ----------
    prepare : callable or None
        Called with each symbol's bars as a DataFrame. Returns the DataFrame to trade, or a dict of options.
    """
    from walkfold.strategies import run_cerebro

    if prepare is not None:
        market, config = _apply_prepare(market, config, prepare)
    market = tradable(config, market)
    held = []
    ordered = []

    def watch(strategy: Any) -> None:
        """Record orders when they are sent, since a leak at the last shared bar reaches no fill."""
        feeds = strategy.datas[: len(market.members)]
        pending = [*strategy.broker.submitted, *strategy.broker.pending]
        held.append([strategy.getposition(feed).size for feed in feeds])
        ordered.append([sum(order.executed.remsize for order in pending if order.data is feed) for feed in feeds])

    result = run_cerebro(config, market, watcher=watch, bars_to_come=bars_to_come)
    market = market.filling_at(config.fill)
    table = _trace_table(market, result, np.array(ordered))

    closes = pd.DataFrame(market.column("close"), market.times, market.symbols)
    equity = result.equity.set_index("time")["equity"]
    positions = (closes * np.array(held)).div(equity.where(equity > 0), axis=0).reindex(equity.index)
    log_quotes = np.log(pd.DataFrame(market.column("open"), market.times, market.symbols).fillna(closes))
    returns = log_quotes.apply(lambda column: column.dropna().diff().shift(-1)).reindex(market.times)
    return Trace(result, table, positions, returns)


def _apply_prepare(market: MarketData, config: Config, prepare: Any) -> tuple[MarketData, Config]:
    """Pass each symbol's bars through the user's `prepare`, and take on the bars or the options that it returns."""
    members = []
    for bars in market.members:
        prepared = prepare(bars.to_frame().assign(**bars.extra).dropna(axis=1, how="all"))
        options = dict(prepared) if isinstance(prepared, Mapping) else {"data": prepared}
        if "data" in options:
            loaded = load_bars({bars.symbol: options.pop("data")}, adjusted=True)
            bars = replace(loaded, has_raw_prices=bars.has_raw_prices, utc_offset=bars.utc_offset)
        members.append(bars)
        config = config.changed(**options)
    return MarketData(tuple(members)), config


def _trace_table(market: MarketData, result: Result, ordered: Floats) -> pd.DataFrame:
    """Build `Trace.table`. `ordered` is the size of the open orders at each close, shape (n_times, n_symbols)."""
    tables = {}
    for bars, rows, sizes in zip(market.members, market.rows, ordered.T, strict=True):
        table = pd.DataFrame({"close": bars.close, "open": bars.open}, market.times[rows])
        if len(result.forecasts):
            forecasts = result.forecasts[result.forecasts["symbol"] == bars.symbol].set_index("time")
            table = table.join(forecasts[[*_FORECASTS, "weight"]])
        # No order follows the last bar of a series that ends before the others, and a cut can turn a gap into an end.
        is_early_end = (rows == rows[-1]) & (rows[-1] < len(market) - 1)
        tables[bars.symbol] = table.assign(order=np.where(is_early_end, _NOT_COMPARED, sizes[rows]))
    # The equity belongs to no symbol.
    tables[""] = result.equity.set_index("time")[["equity"]]
    return pd.concat(tables, axis=1, sort=True)


def first_difference(first: pd.DataFrame, second: pd.DataFrame, until: pd.Timestamp) -> tuple[pd.Timestamp, str] | None:
    """Return the first bar at which two traces differ, and in what."""
    columns = first.columns.union(second.columns, sort=False)
    first, second = first[:until].align(second[:until])
    first = first[columns]
    second = second[columns]
    # Sums may be taken in another order on another run; a leak changes far more than their last digits.
    differs = ~np.isclose(
        first.to_numpy(dtype=float), second.to_numpy(dtype=float), rtol=1e-9, atol=1e-13, equal_nan=True
    )
    is_not_compared = (np.isinf(first) | np.isinf(second)).to_numpy()
    differs &= ~is_not_compared
    if not differs.any():
        return None
    row, column = np.argwhere(differs)[0]
    symbol, what = first.columns[column]
    # One of the labels is the equity's, which is empty.
    n_symbols = len(first.columns.unique(0)) - 1
    name = f"{symbol}'s {what}" if symbol and n_symbols > 1 else what
    return first.index[row], f"{name} is {first.iat[row, column]:.8g} against {second.iat[row, column]:.8g}"


Run = Callable[..., Trace]


class Leak(NamedTuple):
    """Evidence that a run knew the real prices.

    Attributes
    ----------
    time : pandas.Timestamp
        The bar by which the evidence was in.
    detail : str
        What it is, as a clause for the verdict.
    """

    time: pd.Timestamp
    detail: str


def find_leak(
    market: MarketData, baseline: Trace, run: Run, seed: int, decoys: list[Input], is_table: bool
) -> Leak | None:
    """Look for knowledge of the real prices in runs on decoys.

    There are three signs of it. Calls made on decoy prices match the real moves; positions taken on two sets of decoys
    both earn on the real returns; or the edge vanishes when the real prices come on other dates. The last two cost
    more runs, and are looked for only if the baseline has an edge to explain.

    Parameters
    ----------
    decoys : list of Input
        Shown beside the decoy prices, in place of the real inputs.
    is_table : bool
        Whether the calls come from a table. Any edge of one belongs to its dates, so only the first sign tells.
    """
    on_decoys = run(_random_walks(market, [seed, 1]), decoys)
    by_symbol = (_predicts_real_moves(bars, on_decoys) for bars in market.members)
    leaks = [leak for leak in by_symbol if leak]
    if leaks:
        return min(leaks)
    gains = _timing_gains(baseline.positions, baseline.returns)
    if is_table or _edge(gains) < _EDGE_LIMIT:
        return None
    # A leak is dated at the bar where the edge first became significant.
    running_t = gains.cumsum() / np.sqrt((gains**2).cumsum())
    time = (running_t >= min(_EDGE_LIMIT, running_t.iloc[-1])).idxmax()

    def earns_on_real_prices(decoy: Trace) -> bool:
        return _edge(_timing_gains(decoy.positions, baseline.returns)) >= _EDGE_LIMIT

    if earns_on_real_prices(on_decoys) and earns_on_real_prices(run(_random_walks(market, [seed, 2]), decoys)):
        return Leak(time, "its positions have earned on real moves that it was never shown")
    if decoys:
        # An edge from an input belongs to its dates, as one from a file would. Only what is left without it is moved.
        run = partial(run, inputs=decoys)
        baseline = run(market)
    edge = _edge(_timing_gains(baseline.positions, baseline.returns))
    if edge >= _EDGE_LIMIT and _loses_edge_when_moved(market, edge, run):
        return Leak(time, "it has shown an edge that is gone when the same prices come on other dates")
    return None


def _random_walks(market: MarketData, seed: list[int]) -> MarketData:
    """Give the same times random walks that owe nothing to the real prices but their volatility."""
    random = np.random.default_rng(seed)
    return MarketData(tuple(_random_walk(bars, random) for bars in market.members))


def _random_walk(bars: Bars, random: np.random.Generator) -> Bars:
    volatility = np.diff(np.log(bars.close)).std() or 0.01
    returns = random.normal(0, volatility, len(bars))
    close = bars.close[0] * np.exp(returns.cumsum())
    open_ = np.where(np.isnan(bars.open), np.nan, close * np.exp(-_SESSION_SHARE * returns))
    prices = {"open": open_, "high": np.fmax(open_, close), "low": np.fmin(open_, close), "close": close}
    extra = {name: random.permutation(column) for name, column in bars.extra.items()}
    return replace(bars, raw_close=close, volume=random.permutation(np.nan_to_num(bars.volume)), extra=extra, **prices)


def _predicts_real_moves(bars: Bars, decoy: Trace) -> Leak | None:
    """Find calls on decoys that follow either of the next two real moves. That shows within a few dozen bars.

    A call is a forecast or a weight, traded or not. For a strategy with neither, it is the position that it takes.
    """
    table = decoy.table[bars.symbol].dropna(subset="close")
    if "forecast" in table:
        all_calls = [table["forecast"], table["weight"]]
    else:
        all_calls = [decoy.positions[bars.symbol].shift(-1)]
    next_moves = pd.Series(np.sign(np.diff(bars.close)), bars.times[:-1])
    for calls in all_calls:
        for moves in (next_moves, next_moves.shift(-1)):
            is_beyond_chance = _running_agreement(calls, moves).abs() > _AGREEMENT_LIMIT
            if is_beyond_chance.any():
                return Leak(is_beyond_chance.idxmax(), "its calls have matched real moves that it was never shown")
    return None


def _running_agreement(calls: pd.Series, moves: pd.Series) -> pd.Series:
    """Return, at each bar, the z-score so far of how the changes in some calls agree with the signs of some moves."""
    pairs = pd.concat([calls, moves], axis=1, join="inner", keys=["call", "move"]).dropna()
    # Changes, rather than levels, so that a steady long position in a rising market is not a hit.
    turns = np.sign(pairs["call"].diff().dropna())
    agreement = turns * (pairs["move"].iloc[1:] - pairs["move"].mean())
    return agreement.cumsum() / np.sqrt((agreement**2).cumsum().clip(lower=1))


def _timing_gains(positions: pd.DataFrame, returns: pd.DataFrame) -> pd.Series:
    """Return what timing made on each bar. The means are taken out, so that holding a rising market makes nothing."""
    positions, returns = positions.align(returns, join="inner")
    return ((positions - positions.mean()) * (returns - returns.mean())).sum(axis=1)


def _edge(gains: pd.Series) -> float:
    """Measure an edge by the t-value of its gains."""
    return t_statistic(gains.to_numpy()) or 0.0


def _keeps_edge(altered: Trace, edge: float) -> bool:
    return _edge(_timing_gains(altered.positions, altered.returns)) > edge / 2


def _loses_edge_when_moved(market: MarketData, edge: float, run: Run) -> bool:
    """Show the real prices some months early. An edge that comes from them goes along, and one from a file does not.

    That finds code which does nothing of note on a walk: it compares a future price with the one at hand, or learns
    how much to trust its file.
    """
    shift = min(len(market) // 10, _MOST_MOVED_BARS)
    kept = [(bars, rows) for bars, rows in zip(market.members, market.rows, strict=True) if rows[-1] >= shift]
    cut = MarketData(tuple(bars.take(rows >= shift) for bars, rows in kept))
    early = cut.stamped([market.times[rows[rows >= shift] - shift] for _, rows in kept])
    try:
        moved = run(early)
        if _keeps_edge(moved, edge):
            return False
        control = run(cut)
    except WalkfoldError:
        # The bars that are left may be too few for its window or its start.
        return False
    # Honest code can lose an edge merely by starting on another bar, but it then acts alike on the real dates.
    control_rows = market.times.get_indexer(control.positions.index)
    control_positions = control.positions.set_axis(market.times[control_rows - shift])
    if _keeps_edge(control, edge) and _correlation(moved.positions, control_positions) < _ALIKE:
        return True
    # A file that is read by bar number is out of step in both of those runs. Doubled prices keep it in step, but spoil
    # any comparison of its prices with those at hand.
    doubled = MarketData(tuple(map(_with_doubled_prices, market.members)))
    return not _keeps_edge(run(doubled), edge)


def _correlation(first: pd.DataFrame, second: pd.DataFrame) -> float:
    """Return the correlation of two runs' positions, or 0 if either never changes."""
    first, second = first.align(second, join="inner")
    first = first - first.mean()
    second = second - second.mean()
    scale = np.sqrt((first**2).sum().sum() * (second**2).sum().sum())
    if not scale:
        return 0.0
    return float((first * second).sum().sum() / scale)


def _with_doubled_prices(bars: Bars) -> Bars:
    """Doubling leaves every return as it is, to the last bit."""
    return replace(bars, **{name: 2 * getattr(bars, name) for name in ("open", "high", "low", "close", "raw_close")})
