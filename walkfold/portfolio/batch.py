"""Target weights for many settings at once, compiled from the very functions that a policy calls.

Until trading halts, weights owe nothing to the account, so accounts with the same thresholds share them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from walkfold.config import StrategyOptions
from walkfold.feeds import MarketData
from walkfold.feeds.times import has_lapsed, wall_times
from walkfold.portfolio import allocation, costs, covariance, params, signals
from walkfold.portfolio.allocation import (
    FRESH,
    OUT,
    STALE,
    Allocation,
    Views,
    allocate,
    follow_signal,
    period_of,
    standing_of,
)
from walkfold.portfolio.costs import threshold_of
from walkfold.portfolio.covariance import update_covariance
from walkfold.portfolio.params import allocation_rule_of, rules_of
from walkfold.portfolio.signals import Outlook, built_in_signal
from walkfold.portfolio.spread import Bands, spread_weights
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, kernel
from walkfold.validators import SymbolForecasts

_ALLOCATING = (allocation.fill_side, allocation.leverage_for, covariance.portfolio_volatility, update_covariance)
allow_in_kernels(allocation, costs, covariance, params, signals, allocating=_ALLOCATING)


class SignalInputs(NamedTuple):
    """What the signals see, with a line for each time from the first decision on and a column for each symbol.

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
        For a portfolio's target volatility: the log returns, and their covariance before the first line. Else empty.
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
        """Line up forecasts in time, as a policy would bar by bar.

        Parameters
        ----------
        options : StrategyOptions
            Those that made the forecasts.
        market : MarketData
            The bars from which they were made.
        forecasts : sequence of SymbolForecasts
            One for each symbol, or a single one for a spread.
        """
        moves, known = np.zeros((0, 0)), np.zeros((0, 0))
        if options.trades_spread:
            [made] = forecasts
            spreads = np.column_stack([made.column("spread", len(market)), made.column("hedge", len(market))])
            weights = np.array(spread_weights(spreads, Bands.of(options))[made.first_bar :])
            fresh = np.full_like(weights, FRESH)
            return cls(fresh, weights, weights, weights, fresh, moves, known)

        def latest(columns: Iterable[Floats]) -> Floats:
            """Give each time the value of every symbol's latest bar."""
            return np.column_stack(
                [np.r_[np.nan, column][count] for column, count in zip(columns, counts, strict=True)]
            )

        counts = [rows.searchsorted(np.arange(len(market)), "right") for rows in market.rows]
        started = np.column_stack([count > made.first_bar for count, made in zip(counts, forecasts, strict=True)])
        deciding = [
            rows[max(made.first_bar, made.first_decision) :] for rows, made in zip(market.rows, forecasts, strict=True)
        ]
        first = min(int(rows[0]) for rows in deciding if len(rows))
        sized = list(zip(forecasts, map(len, market.members), strict=True))
        seen = (latest(made.column(name, bars) for made, bars in sized) for name in ("traded", "std", "volatility"))
        status = np.full(started.shape, float(FRESH))
        if ragged := [column for column, rows in enumerate(market.rows) if len(rows) < len(market)]:
            now = np.empty(len(market), dtype=np.int64)
            for rows, bars in list(zip(market.rows, market.members, strict=True))[::-1]:
                now[rows] = wall_times(bars.times)
            for column in ragged:
                wall, last = wall_times(market.members[column].times), counts[column] - 1
                shortest_gap = np.r_[0, np.minimum.accumulate(np.diff(wall))][last]
                status[:, column] = np.where(has_lapsed(now - wall[last], shortest_gap), OUT, STALE)
                status[market.rows[column], column] = FRESH
        status *= started
        due = status.copy() if options.rebalance else status
        for column, rows in enumerate(deciding) if options.rebalance else ():
            times = wall_times(market.members[column].times)
            periods = period_of(options.rebalance or 1, times[len(times) - len(rows) :], rows - first)
            due[rows[1:][np.diff(periods) == 0], column] = STALE
        if params.TradingParams.of(options).targets_portfolio and len(forecasts) > 1:
            moves = np.nan_to_num(market.align(np.diff(np.log(bars.close), prepend=np.nan) for bars in market.members))
            known = np.zeros((len(forecasts), len(forecasts)))
            for line in moves[:first]:
                update_covariance(known, line)
        tables = (np.ascontiguousarray(table[first:], np.float64) for table in (status, *seen, due, moves))
        return cls._make([*tables, known])


class Targets(NamedTuple):
    """What some accounts are to hold.

    Attributes
    ----------
    weights : numpy.ndarray
        Tables with a line for each time and a column for each symbol.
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
    inputs : SignalInputs
        Shared by all accounts. Each table has the shape of its arrays.
    bars : numpy.ndarray
        Records of `BarPrices` in that shape, for the thresholds.
    signal : int
        A position in `BUILT_IN`.
    settings : numpy.ndarray
        Records of `SETTINGS`, with a line for each account and a column for each symbol.
    """
    lines, count = inputs.status.shape
    tables = np.empty((len(settings), lines, count))
    for account in range(len(settings)):
        _weigh(np.zeros((8, count)), inputs.covariance.copy(), inputs, bars, signal, settings[account], tables[account])
    return tables


def _weigh(
    space: Floats, known: Floats, inputs: SignalInputs, bars: Records, signal: int, settings: Records, table: Floats
) -> None:
    held, thresholds = Allocation(space[0], space[1], space[2], space[3], space[4], space[5]), space[6]
    status = space[7]
    account, symbols = settings[0], range(space.shape[1])
    rules, rule = rules_of(account, math.nan), allocation_rule_of(account)
    for t in range(len(table)):
        forecasts, volatilities = inputs.forecasts[t], inputs.volatilities[t]
        if account.trades_spread:
            for i in symbols:
                table[t, i] = min(1.0, rules.highest) * forecasts[i]
            continue
        if len(known):
            update_covariance(known, inputs.moves[t])
        for i in symbols:
            status[i] = standing_of(rule, inputs.due[t, i], bars[t, i].idle)
            if inputs.status[t, i] != FRESH:
                continue
            asked, bar = held.signals[i], bars[t, i]
            if status[i] == FRESH and math.isfinite(forecasts[i]):
                share = account.cash / len(symbols)
                thresholds[i] = threshold_of(settings[i], share, bar.close, bar.factor, bar.illiquidity)
                outlook = Outlook(forecasts[i], inputs.stds[t, i], volatilities[i], asked)
                asked = built_in_signal(signal, outlook, rules_of(account, thresholds[i]))
            follow_signal(rule, held, i, forecasts[i], asked, status[i] == FRESH)
        allocate(rule, rules, Views(status, forecasts, volatilities, thresholds), known, held)
        for i in symbols:
            table[t, i] = held.weights[i]


allow_in_kernels(_weigh)
