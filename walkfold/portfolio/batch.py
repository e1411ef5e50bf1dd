"""Target weights for many settings at once, compiled from the very functions that a policy calls.

Until trading halts, weights owe nothing to the account, so accounts with the same thresholds share them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from walkfold.config import StrategyOptions
from walkfold.feeds import MarketData
from walkfold.feeds.times import has_lapsed, wall_times
from walkfold.portfolio import allocation, costs, covariance, params, signals, status
from walkfold.portfolio.allocation import Allocation
from walkfold.portfolio.costs import threshold_of
from walkfold.portfolio.covariance import update_covariance
from walkfold.portfolio.params import TradingParams, allocation_rule_of, rules_of
from walkfold.portfolio.signals import BUILT_IN, Outlook, Rules, Signal
from walkfold.portfolio.spread import Bands, spread_weights
from walkfold.portfolio.status import FRESH, NO_BAR, Roster, period_of, update_due, update_status
from walkfold.portfolio.weights import AtClose, apply_signal, follow_signal, update_weights
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, kernel
from walkfold.validators import SymbolForecasts

_NO_TABLE = np.zeros((0, 0))


class SignalInputs(NamedTuple):
    """What the signals see, from the first decision on, as tables of shape (n_times, n_symbols).

    Attributes
    ----------
    status : numpy.ndarray
        ``OUT``, ``STALE`` or ``FRESH``.
    forecasts : numpy.ndarray
        The traded forecast or, for a spread, the weight at an exposure of 1.
    stds, volatilities : numpy.ndarray
        The model's one-step standard deviation, and the yearly volatility. A spread uses neither.
    due : numpy.ndarray
        The status by which weights are set: with `rebalance`, a symbol is fresh only on its first bar of each period.
    moves, covariance : numpy.ndarray
        For a portfolio's target volatility: the log returns, and their covariance before the first row. Else empty.
    """

    status: Floats
    forecasts: Floats
    stds: Floats
    volatilities: Floats
    due: Floats
    moves: Floats
    covariance: Floats

    @classmethod
    def of(cls, options: StrategyOptions, market: MarketData, forecasts: Sequence[SymbolForecasts]) -> "SignalInputs":
        """Line up a market's forecasts in time. A pair has one set, which is of its spread."""
        if options.trades_spread:
            return cls._of_spread(options, len(market), forecasts[0])
        opening = opening_row(market, forecasts)
        statuses, due = _status_tables(options, market, forecasts, opening)
        traded, stds, volatilities = (
            _latest(name, market, forecasts, opening) for name in ("traded", "std", "volatility")
        )
        moves = earlier = _NO_TABLE
        if TradingParams.of(options).targets_portfolio and len(forecasts) > 1:
            moves, earlier = _moves(market, opening)
        return cls(statuses, traded, stds, volatilities, due, moves, earlier)

    @classmethod
    def _of_spread(cls, options: StrategyOptions, closes: int, forecasts: SymbolForecasts) -> "SignalInputs":
        spreads = np.column_stack([forecasts.column("spread", closes), forecasts.column("hedge", closes)])
        legs = np.array(spread_weights(spreads, Bands.of(options))[forecasts.first_bar :])
        fresh = np.full_like(legs, FRESH)
        # A pair reads neither stds nor volatilities, so any table will do for them.
        return cls(fresh, legs, legs, legs, fresh, _NO_TABLE, _NO_TABLE)


def opening_row(market: MarketData, forecasts: Sequence[SymbolForecasts]) -> int:
    """Return the market's row of the first decision."""
    first_bars = (max(symbol.first_bar, symbol.first_decision) for symbol in forecasts)
    return min(int(rows[bar]) for rows, bar in zip(market.rows, first_bars, strict=False) if bar < len(rows))


def _latest(name: str, market: MarketData, forecasts: Sequence[SymbolForecasts], opening: int) -> Floats:
    """Give each time one field of every symbol's latest forecast."""
    table = np.empty((len(market) - opening, len(forecasts)))
    for i, rows in enumerate(market.rows):
        column = forecasts[i].column(name, len(rows))
        if len(rows) == len(market):
            table[:, i] = column[opening:]
        else:
            bars_so_far = rows.searchsorted(np.arange(opening, len(market)), "right")
            table[:, i] = np.r_[np.nan, column][bars_so_far]
    return table


def _moves(market: MarketData, opening: int) -> tuple[Floats, Floats]:
    """Return the log returns from the opening on, and the covariance of those before it."""
    moves = np.nan_to_num(market.log_returns())
    earlier = np.zeros((len(market.members), len(market.members)))
    for row in moves[:opening]:
        update_covariance(earlier, row)
    return np.ascontiguousarray(moves[opening:]), earlier


def _status_tables(
    options: StrategyOptions, market: MarketData, forecasts: Sequence[SymbolForecasts], opening: int
) -> tuple[Floats, Floats]:
    times = np.full((len(market), len(forecasts)), NO_BAR)
    for i, bars in enumerate(market.members):
        times[market.rows[i], i] = wall_times(bars.times)
    statuses = np.empty(times[opening:].shape)
    # Without rebalance dates, the two tables are one.
    due = statuses
    periods = times[:0]
    if options.rebalance:
        due = np.empty_like(statuses)
        periods = np.empty_like(times[opening:])
        periods[:] = period_of(options.rebalance, times[opening:], np.arange(len(periods))[:, None])
    roster = Roster._make(np.array(column, np.int64) for column in Roster.before_any_bar(len(forecasts)))
    first_forecasts = np.array([symbol.first_bar for symbol in forecasts], np.int64)
    first_decisions = np.array([symbol.first_decision for symbol in forecasts], np.int64)
    _fill_status(roster, times, first_forecasts, first_decisions, periods, statuses, due)
    return statuses, due


@kernel
def _fill_status(
    roster: Roster,
    times: Ints,
    first_forecasts: Ints,
    first_decisions: Ints,
    periods: Ints,
    statuses: Floats,
    due: Floats,
) -> None:
    """`times` has a row for every close, and the later tables for those from the opening on."""
    opening = len(times) - len(statuses)
    for close in range(len(times)):
        update_status(roster, times[close], first_forecasts, first_decisions)
        row = close - opening
        if row < 0:
            continue
        if len(periods):
            update_due(roster, periods[row])
        for i in range(len(roster.status)):
            statuses[row, i] = roster.status[i]
            due[row, i] = roster.due[i]


class Targets(NamedTuple):
    """What some accounts are to hold.

    Attributes
    ----------
    weights : numpy.ndarray
        Tables with shape (n_times, n_symbols).
    table_of : numpy.ndarray
        Which of those each account follows.
    status : numpy.ndarray
        One such table, of ``OUT``, ``STALE`` and ``FRESH``.
    due : numpy.ndarray
        The same, but a symbol is fresh only on its rebalance dates.
    """

    weights: Floats
    table_of: Ints
    status: Floats
    due: Floats

    @classmethod
    def for_one(cls, weights: Floats, status: Floats, due: Floats) -> "Targets":
        """Return those of a single account.

        Parameters
        ----------
        weights, status, due : numpy.ndarray
            Each of shape (n_times, n_symbols).
        """
        return cls(weights[None], np.zeros(1, dtype=np.int64), status, due)


@kernel
def target_weights(inputs: SignalInputs, bars: Records, signal: int, settings: Records) -> Floats:
    """Return a table of weights for each account.

    Parameters
    ----------
    bars : numpy.ndarray
        Records of `BarPrices` in that shape, for the thresholds.
    signal : int
        A position in `BUILT_IN`.
    settings : numpy.ndarray
        Records of `SETTINGS`, with shape (n_accounts, n_symbols).
    """
    times, symbols = inputs.status.shape
    tables = np.empty((len(settings), times, symbols))
    for account in range(len(settings)):
        scratch = np.zeros((9, symbols))
        _weigh(scratch, inputs.covariance.copy(), inputs, bars, signal, settings[account], tables[account])
    return tables


def _weigh(
    scratch: Floats,
    covariance_now: Floats,
    inputs: SignalInputs,
    bars: Records,
    signal: int,
    settings: Records,
    table: Floats,
) -> None:
    """Fill in one account's table. `covariance_now` is its covariance, and `scratch` the rest of what it remembers."""
    state = Allocation(scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], scratch[5])
    thresholds, idle, reweighing = scratch[6], scratch[7], scratch[8]
    account = settings[0]
    symbols = range(scratch.shape[1])
    rules = rules_of(account, math.nan)
    rule = allocation_rule_of(account)
    share = account.cash / len(symbols)
    for t in range(len(table)):
        if account.trades_spread:
            for i in symbols:
                table[t, i] = min(1.0, rules.highest) * inputs.forecasts[t, i]
            continue
        if len(covariance_now):
            update_covariance(covariance_now, inputs.moves[t])
        for i in symbols:
            if inputs.due[t, i] == FRESH:
                bar = bars[t, i]
                idle[i] = bar.idle
                thresholds[i] = threshold_of(settings[i], share, bar.close, bar.factor, bar.illiquidity)
        close = AtClose(
            inputs.status[t],
            inputs.due[t],
            idle,
            inputs.forecasts[t],
            inputs.stds[t],
            inputs.volatilities[t],
            thresholds,
        )
        update_weights(signal, rules, rule, close, covariance_now, state, reweighing)
        for i in symbols:
            table[t, i] = state.weights[i]


def _by_position(functions: Sequence[Signal]) -> Callable[[int, Outlook, Rules], float]:
    """Chain some signals into one function that picks among them, since a cached kernel cannot be passed a function."""
    if not functions:
        return lambda signal, outlook, rules: math.nan
    first = functions[0]
    later = _by_position(functions[1:])
    allow_in_kernels(later)

    def pick(signal: int, outlook: Outlook, rules: Rules) -> float:
        return first(outlook, rules) if signal == 0 else later(signal - 1, outlook, rules)

    return pick


@overload(apply_signal, jit_options={"forceinline": True, "_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
def _compiled_apply_signal(signal: Any, outlook: Any, rules: Any) -> Any:
    return _by_position(list(BUILT_IN.values()))


_ALLOCATING = (allocation.fill_side, allocation.leverage_for, covariance.portfolio_volatility, update_covariance)
allow_in_kernels(allocation, costs, covariance, params, signals, status, allocating=_ALLOCATING)
allow_in_kernels(has_lapsed, update_weights, follow_signal, _weigh)
