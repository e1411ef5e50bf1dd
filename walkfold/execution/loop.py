"""The ledger's trading loop. It runs as plain Python for a small job, and `replay` compiles it for a big one."""

from typing import Any, NamedTuple

import numpy as np

from walkfold.execution.blotter import ENTRY
from walkfold.execution.ledger import Execution, Ledger, delist, execute, note_bar, pay_interest, value_of
from walkfold.portfolio.exits import DELISTING, Holdings
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.params import Settings, limits_of
from walkfold.portfolio.prices import BarPrices, Prices
from walkfold.portfolio.rebalancer import Positions, Standing, note_rebalance_dates, plan_orders, watch_drawdown
from walkfold.portfolio.weights import Targets
from walkfold.utils.arrays import Floats, Ints, Records

SPACE = 20
"""How many numbers the loop remembers for each symbol."""


class Valuations(NamedTuple):
    """An account at each close: its cash, the gross and the net value held, and what borrowing and interest came to."""

    cash: Floats
    invested: Floats
    net: Floats
    borrow: Floats
    interest: Floats


class TradeLog(NamedTuple):
    """All that one account did, as a backtest reports it: a symbol that ends is settled at its last close.

    Attributes
    ----------
    ends : numpy.ndarray
        For each symbol, the row of that close, or the number of rows if it lasts.
    entries : numpy.ndarray
        A row of `ENTRY` for each fill, with room to spare.
    borrow, orders : numpy.ndarray
        For each symbol: the cost of borrowing since its latest fill, and the order that the last close left waiting.
    standing : Standing
        As of the last close.
    fill_count, halted_at : numpy.ndarray
        One number each: how many `entries` there are, and the row from which trading halted, or -1.
    """

    ends: Ints
    valuations: Valuations
    entries: Floats
    borrow: Floats
    orders: Floats
    standing: Standing
    fill_count: Ints
    halted_at: Ints

    @classmethod
    def empty(cls, times: int, ends: Ints) -> "TradeLog":
        symbols = len(ends)
        return cls(
            ends=ends,
            valuations=Valuations(*np.zeros((len(Valuations._fields), times))),
            # A bar has at most two fills. Pages of memory that are never written cost nothing.
            entries=np.empty((2 * times * symbols + symbols, len(ENTRY))),
            borrow=np.zeros(symbols),
            orders=np.zeros(symbols),
            standing=Standing(*np.zeros((len(Standing._fields), 1))),
            fill_count=np.array([0]),
            halted_at=np.array([-1]),
        )

    def trimmed(self) -> "TradeLog":
        """Return it without the spare room for entries."""
        return self._replace(entries=self.entries[: self.fill_count[0]])


def trade_in_python(targets: Targets, prices: Prices, settings: Records, ends: Ints) -> tuple[Floats, TradeLog]:
    """Trade one account without Numba, and return its equity at every close with its log.

    The tables are turned into lists first, which Python reads far faster than arrays.
    """
    times = len(prices.bars)
    log = TradeLog.empty(times, ends)
    bars = [list(map(BarPrices._make, row)) for row in prices.bars.tolist()]
    listed_prices = Prices(bars, *(column.tolist() for column in prices[1:]))  # type: ignore[arg-type]
    listed_targets = Targets(*(table.tolist() for table in targets))
    listed_settings = [list(map(Settings._make, settings.tolist()))]
    space = [[0.0] * len(ends) for _ in range(SPACE)]
    curve = np.empty(times)
    trade(space, 0, listed_targets, listed_prices, listed_settings, [0, times], curve, None, log)
    return curve, log.trimmed()


def _instruments(settings: Any, is_plain: bool | None) -> Any:
    """Return each symbol's terms. A lone plain symbol gets constants for those that it lacks, which compile away.

    Numba compiles only the branch that `is_plain` leads to, since None is a type of its own.
    """
    if is_plain is None:
        return settings
    terms = settings[0]
    no = 0.0
    costs = (terms.commission_bps, terms.slippage_bps, terms.borrow_bps)
    return (
        Instrument(costs[0], costs[1], costs[2], no, no, no, no, 1.0, no, no, terms.lot, no, no, no, no, no, no, no),
    )


def trade(
    space: Any,
    account: int,
    targets: Targets,
    prices: Prices,
    settings: Any,
    starts: Any,
    curve: Floats,
    is_plain: bool | None,
    log: TradeLog | None,
) -> int:
    """Trade one account through every close, fill in its `curve` of equity, and return its number of fills.

    Its tables may be arrays or, in plain Python, lists. All that it remembers lies in the rows of `space`, so that
    the loop allocates nothing. Numba compiles a version for each of `is_plain` and `log` being None or not, so
    a sweep pays nothing for the log.
    """
    weights = space[0]
    holdings = Holdings(space[1], space[2], space[3], space[4], space[5], space[6], space[7], space[8])
    ledger = Ledger(space[9], Positions(space[10], space[11], space[12], space[13], space[14], space[15]))
    standing = _standing(space, log)
    wanted = targets.weights[targets.table_of[account]]
    symbols = range(len(weights))
    curve[0] = ledger.cash[0] = equity = balance = settings[0][0].cash
    _note_first_bars(ledger.positions, prices.bars[0])
    fills = 0
    for stretch in range(len(settings)):
        instruments = _instruments(settings[stretch], is_plain)
        limits = limits_of(settings[stretch][0])
        loan_bps = settings[stretch][0].loan_bps
        # Each turn decides at one close and fills on the next bar, at the costs of the stretch that decided.
        for t in range(starts[stretch], starts[stretch + 1]):
            halted = watch_drawdown(standing, equity, limits)
            for i in symbols:
                weights[i] = 0.0 if halted else wanted[t][i]
            note_rebalance_dates(holdings, targets.due[t])
            plan_orders(limits, instruments, targets.status[t], weights, holdings, ledger.positions, standing, equity)
            _note_close(log, ledger, instruments, t)
            row = t + np.uint64(1)
            if row == len(curve):
                break
            interest = pay_interest(ledger, balance, prices.cash_rates[t], loan_bps, prices.days[t])
            _note_interest(log, row, interest)
            for i in symbols:
                if prices.bars[row][i].close > 0:
                    before = (ledger.positions.sizes[i], holdings.reasons[i])
                    borrow, order, stop = execute(ledger, holdings, instruments[i], i, prices.bars[row][i])
                    fills += (order.size != 0) + (stop.size != 0)
                    _note_fills(log, instruments[i], row, i, before, borrow, order, stop, holdings.reasons[i])
                elif row == prices.delistings[i]:
                    delist(ledger, instruments[i], i)
            equity, balance = value_of(ledger, instruments)
            curve[row] = equity
    return fills


def _standing(space: Floats, log: TradeLog | None) -> Standing:
    if log is None:
        return Standing(space[16], space[17], space[18], space[19])
    return log.standing


def _note_first_bars(positions: Positions, bars: Records) -> None:
    for i in range(len(positions.closes)):
        if bars[i].close > 0:
            note_bar(positions, i, bars[i])


def _note_interest(log: TradeLog | None, row: Any, interest: float) -> None:
    if log is not None:
        log.valuations.interest[row] = interest


def _note_fill(
    log: TradeLog, instrument: Instrument, row: int, i: int, held: float, fill: Execution, reason: float
) -> None:
    if fill.size:
        prices = (fill.price, fill.quote, fill.commission, instrument.multiplier, fill.decided)
        entry = (float(row), float(i), fill.size, *prices, float(reason), held, log.borrow[i])
        for column in range(len(entry)):
            log.entries[log.fill_count[0], column] = entry[column]
        log.borrow[i] = 0.0
        log.fill_count[0] += 1


def _note_fills(
    log: TradeLog | None,
    instrument: Instrument,
    row: Any,
    i: int,
    before: tuple[float, float],
    borrow: float,
    order: Execution,
    stop: Execution,
    reason: float,
) -> None:
    """`before` is the position and the reason of its order, and `reason` that of a stop."""
    if log is not None:
        log.valuations.borrow[row] += borrow
        log.borrow[i] += borrow
        _note_fill(log, instrument, row, i, before[0], order, before[1])
        _note_fill(log, instrument, row, i, before[0] + order.size, stop, reason)


def _note_close(log: TradeLog | None, ledger: Ledger, instruments: Any, row: int) -> None:
    """Log the account's value at a close. A symbol that has ended shows as settled from its last close on."""
    if log is None:
        return
    if log.standing.halted[0] and log.halted_at[0] < 0:
        log.halted_at[0] = row
    cash = ledger.cash[0]
    gross = net = 0.0
    for i in range(len(log.ends)):
        size = ledger.positions.sizes[i]
        close = ledger.positions.closes[i]
        if row == log.ends[i]:
            _note_fill(log, instruments[i], row, i, size, Execution(-size, close, close, 0.0, close), DELISTING)
        if row >= log.ends[i]:
            cash += size * close * (1 - instruments[i].is_future)
            log.orders[i] = 0.0
        else:
            value = size * close * instruments[i].multiplier
            gross += abs(value)
            net += value
            log.orders[i] = ledger.positions.orders[i]
    log.valuations.cash[row] = cash
    log.valuations.invested[row] = gross
    log.valuations.net[row] = net
