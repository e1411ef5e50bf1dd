"""Target weights for many settings at once, compiled from the very functions that a policy calls.

Until trading halts, weights owe nothing to the account, so accounts with the same thresholds share them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from walkfold.config import StrategyOptions
from walkfold.feeds import MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.times import has_lapsed, wall_times
from walkfold.portfolio import allocation, costs, covariance, params, ranking, signals, spread, status, weights
from walkfold.portfolio.allocation import Allocation
from walkfold.portfolio.costs import threshold_of
from walkfold.portfolio.covariance import update_covariance
from walkfold.portfolio.params import TradingParams, allocation_rule_of, rules_of
from walkfold.portfolio.policy import opening_row
from walkfold.portfolio.signals import BUILT_IN
from walkfold.portfolio.status import FRESH, NO_BAR, Roster, period_of, period_of_row, update_due, update_status
from walkfold.portfolio.weights import ALLOCATORS, AtClose, Parts, update_weights
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, choice, choose_by_position, kernel
from walkfold.validators import SymbolForecasts

_NO_TABLE = np.zeros((0, 0))


class SignalInputs(NamedTuple):
    """What the signals see, from the first decision on, as tables of shape (n_times, n_symbols).

    Attributes
    ----------
    status : numpy.ndarray
        ``OUT``, ``STALE`` or ``FRESH``.
    forecasts : numpy.ndarray
        The traded forecast.
    stds, volatilities : numpy.ndarray
        The model's one-step standard deviation, and the yearly volatility.
    spreads : numpy.ndarray
        For a pair, its spread and its hedge ratio at each close. Otherwise it has no columns.
    given, members : numpy.ndarray
        The weights that the user has given, and 1 for a member of the universe. Each has no rows without its option.
    due : numpy.ndarray
        The status by which weights are set: with `rebalance`, a symbol is fresh only on its first bar of each period.
    moves, covariance : numpy.ndarray
        For a portfolio's target volatility: the log returns, and their covariance before the first row. Else empty.
    """

    status: Floats
    forecasts: Floats
    stds: Floats
    volatilities: Floats
    spreads: Floats
    given: Floats
    members: Floats
    due: Floats
    moves: Floats
    covariance: Floats

    @classmethod
    def of(cls, options: StrategyOptions, market: MarketData, forecasts: Sequence[SymbolForecasts]) -> "SignalInputs":
        """Line up a market's forecasts in time."""
        opening = opening_row(market, forecasts)
        statuses, due = _status_tables(options, market, forecasts, opening)
        traded, stds, volatilities = (
            _latest(name, market, forecasts, opening) for name in ("traded", "std", "volatility")
        )
        spreads = np.zeros((len(statuses), 0))
        if options.trades_spread:
            spreads = np.column_stack(
                [forecasts[0].column(name, len(market))[opening:] for name in ("spread", "hedge")]
            )
        moves = earlier = _NO_TABLE
        if TradingParams.of(options).targets_portfolio and len(forecasts) > 1:
            moves, earlier = _moves(market, opening)
        given, members = (_latest_given(name, market, forecasts, opening) for name in (Given.WEIGHT, Given.MEMBER))
        return cls(statuses, traded, stds, volatilities, spreads, given, members, due, moves, earlier)


def _latest(name: str, market: MarketData, forecasts: Sequence[SymbolForecasts], opening: int) -> Floats:
    """Give each time one field of every symbol's latest forecast."""
    columns = (symbol.column(name, len(rows)) for symbol, rows in zip(forecasts, market.rows, strict=True))
    return _standing(columns, market, opening)


def _latest_given(name: str, market: MarketData, forecasts: Sequence[SymbolForecasts], opening: int) -> Floats:
    if name not in forecasts[0].given:
        return _NO_TABLE
    return _standing((symbol.given[name][:] for symbol in forecasts), market, opening)


def _standing(columns: Iterable[Floats], market: MarketData, opening: int) -> Floats:
    """Line up a column of each symbol's in time. A value stands until the symbol's next bar."""
    table = np.empty((len(market) - opening, len(market.members)))
    for i, (rows, column) in enumerate(zip(market.rows, columns, strict=True)):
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
    """Return each symbol's status at every close from the opening on, and the same by its rebalance dates."""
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
    elif options.weights is not None:
        due = np.empty_like(statuses)
        periods = period_of_row(_latest_given(Given.ROW, market, forecasts, opening))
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


def compiled_parts(options: StrategyOptions) -> Parts | None:
    """Return the signal and the allocation as `target_weights` takes them, or None if either is the user's own."""
    signal = options.signal
    allocator = options.allocation_in_use
    if signal not in list(BUILT_IN) or allocator not in list(ALLOCATORS):
        return None
    return Parts(choice(list(BUILT_IN).index(signal)), choice(list(ALLOCATORS).index(allocator)))


def target_weights(inputs: SignalInputs, bars: Records, parts: Parts, settings: Records) -> Floats:
    """Return a table of weights for each account, whose `settings` have the shape (n_accounts, n_symbols)."""
    tables = np.empty((len(settings), *inputs.status.shape))
    covariance = np.empty_like(inputs.covariance) if inputs.covariance.size else None
    _weigh_all(inputs, bars, parts, settings, covariance, tables)
    return tables


@kernel
def _weigh_all(
    inputs: SignalInputs, bars: Records, parts: Parts, settings: Records, covariance: Floats | None, tables: Floats
) -> None:
    for account in range(len(settings)):
        scratch = np.zeros((11, tables.shape[2]))
        if covariance is not None:
            covariance[:] = inputs.covariance
        _weigh(scratch, np.zeros(3), covariance, inputs, bars, parts, settings[account], tables[account])


def _weigh(
    scratch: Floats,
    position: Floats,
    covariance_now: Floats | None,
    inputs: SignalInputs,
    bars: Records,
    parts: Parts,
    settings: Records,
    table: Floats,
) -> None:
    """Fill in one account's table. The first three arguments hold what it remembers, so that it allocates nothing."""
    state = Allocation(scratch[0], scratch[1], scratch[2], scratch[3], scratch[4], scratch[5], position)
    thresholds = scratch[6]
    idle = scratch[7]
    reweighing = scratch[8]
    given = scratch[9]
    members = scratch[10]
    account = settings[0]
    symbols = range(scratch.shape[1])
    rules = rules_of(account, math.nan)
    rule = allocation_rule_of(account)
    share = account.cash / len(symbols)
    for t in range(len(table)):
        if covariance_now is not None:
            update_covariance(covariance_now, inputs.moves[t])
        for i in symbols:
            given[i] = inputs.given[t, i] if len(inputs.given) else math.nan
            members[i] = inputs.members[t, i] if len(inputs.members) else 1.0
            if inputs.due[t, i] == FRESH:
                bar = bars[t, i]
                idle[i] = bar.idle
                thresholds[i] = threshold_of(
                    settings[i], share, bar.close, bar.factor, bar.illiquidity, bar.slippage_bps
                )
        close = AtClose(
            inputs.status[t],
            inputs.due[t],
            idle,
            inputs.forecasts[t],
            inputs.stds[t],
            inputs.volatilities[t],
            thresholds,
            inputs.spreads[t],
            given,
            members,
        )
        update_weights(parts, rules, rule, close, covariance_now, state, reweighing)
        for i in symbols:
            table[t, i] = state.weights[i]


_ALLOCATING = (ranking.fill_side, weights.leverage_for, covariance.portfolio_volatility, update_covariance)
choose_by_position(weights.apply_signal, BUILT_IN.values())
choose_by_position(weights.apply_allocation, ALLOCATORS.values())
allow_in_kernels(
    allocation, costs, covariance, params, ranking, signals, spread, status, weights, allocating=_ALLOCATING
)
allow_in_kernels(has_lapsed, _weigh)
