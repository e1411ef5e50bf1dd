"""Cash and positions without backtrader, equal to `walkfold.Broker` to the cent.

A paper account calls these functions on lists, and `replay` compiles them for arrays.
"""

import math
from typing import Any, NamedTuple

from walkfold.portfolio.costs import borrow_cost, commission_of, fill_price, interest_on
from walkfold.portfolio.exits import (
    SIGNAL,
    TAKE_PROFIT,
    Holdings,
    exit_within,
    has_levels,
    levels_of,
    note_close,
    note_exit,
)
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.lots import fillable
from walkfold.portfolio.prices import BarPrices
from walkfold.portfolio.rebalancer import Positions


class Ledger(NamedTuple):
    """An account.

    Attributes
    ----------
    cash : sequence of float
        One number, in a sequence so that it can change in place.
    positions : Positions
        What it holds. A future's gain or loss is paid into the cash at each close.
    """

    cash: Any
    positions: Positions


class Execution(NamedTuple):
    """What became of an order on one bar.

    Attributes
    ----------
    size : float
        Negative for a sale, and 0 if nothing was filled.
    price, quote : float
        The price after slippage, and before it.
    commission : float
        For the whole fill.
    decided : float
        The price at which it was decided: the symbol's previous close, or the level of a stop.
    """

    size: float
    price: float
    quote: float
    commission: float
    decided: float


_NO_FILL = Execution(0.0, 0.0, 0.0, 0.0, 0.0)


def average_entry(held: float, entry: float, size: float, price: float) -> float:
    """Return the average price of a position after a fill. Reducing it changes nothing.

    Parameters
    ----------
    held, entry : float
        The signed position before the fill, and its average price.
    """
    if held * size > 0:
        return (entry * held + size * price) / (held + size)
    return entry if held * (held + size) > 0 else price


def book_fill(ledger: Ledger, instrument: Instrument, symbol: int, fill: Execution) -> None:
    """Move the cash and the position for one fill, in place."""
    positions = ledger.positions
    # New contracts join the old ones at the latest close, from which the next gain or loss is counted.
    paid = (fill.price - positions.closes[symbol]) * instrument.multiplier if instrument.is_future else fill.price
    ledger.cash[0] -= fill.size * paid + fill.commission
    positions.entries[symbol] = average_entry(positions.sizes[symbol], positions.entries[symbol], fill.size, fill.price)
    positions.sizes[symbol] += fill.size


def execute(
    ledger: Ledger, holdings: Holdings, instrument: Instrument, symbol: int, bar: BarPrices
) -> tuple[float, Execution, Execution]:
    """Take one symbol through a bar: charge for a short, fill the order that waits and any stop, and close.

    The order fills first, unless it fills at the close. Then a stop comes first, and cancels it. On a bar that did
    not trade, neither fills.

    Parameters
    ----------
    ledger : Ledger
        Changed in place.
    holdings : Holdings
        Changed in place. A position whose order did not fill in full will be sized again.

    Returns
    -------
    borrow : float
        The cost of having held it.
    order, stop : Execution
        The fills, in the order of time.
    """
    positions = ledger.positions
    at_close = not bar.quote > 0
    borrow = 0.0
    order = stop = _NO_FILL
    if instrument.borrow_bps or bar.borrow_bps:
        borrow = borrow_cost(instrument, positions.sizes[symbol], positions.closes[symbol], bar.days, bar.borrow_bps)
        ledger.cash[0] -= borrow
    may_stop = has_levels(instrument) and not bar.idle
    if at_close and may_stop:
        stop = _stop_out(ledger, holdings, instrument, symbol, bar)
    if positions.orders[symbol]:
        wanted = positions.orders[symbol]
        positions.orders[symbol] = 0.0
        quote = bar.close if at_close else bar.quote
        order = _fill(ledger, instrument, symbol, bar, wanted, quote, positions.closes[symbol], True)
        if order.size != wanted:
            holdings.sized_for[symbol] = math.nan
    if not at_close and may_stop:
        stop = _stop_out(ledger, holdings, instrument, symbol, bar)
    close_bar(ledger, instrument, symbol, bar)
    note_close(holdings, instrument, symbol, positions.sizes[symbol], positions.entries[symbol], bar.close)
    return borrow, order, stop


def close_bar(ledger: Ledger, instrument: Instrument, symbol: int, bar: BarPrices) -> None:
    """Move a symbol to its new close, and pay a future's gain or loss into the cash."""
    positions = ledger.positions
    if instrument.is_future:
        ledger.cash[0] += positions.sizes[symbol] * (bar.close - positions.closes[symbol]) * instrument.multiplier
    note_bar(positions, symbol, bar)


def note_bar(positions: Positions, symbol: int, bar: BarPrices) -> None:
    """Keep what the orders of a close need to know of a symbol's latest bar."""
    positions.closes[symbol] = bar.close
    positions.idle[symbol] = bar.idle
    positions.factors[symbol] = bar.factor


def _fill(
    ledger: Ledger,
    instrument: Instrument,
    symbol: int,
    bar: BarPrices,
    wanted: float,
    quote: float,
    decided: float,
    slips: bool,
) -> Execution:
    """Fill as much of an order as the bar's volume allows, and book it."""
    size = fillable(instrument, wanted, bar.volume, bar.factor)
    if bar.idle or not size:
        return _NO_FILL
    price = fill_price(instrument, size, quote, bar.illiquidity, bar.slippage_bps) if slips else quote
    fill = Execution(size, price, quote, commission_of(instrument, size, price, bar.factor), decided)
    book_fill(ledger, instrument, symbol, fill)
    return fill


def _stop_out(ledger: Ledger, holdings: Holdings, instrument: Instrument, symbol: int, bar: BarPrices) -> Execution:
    """Close a position if the bar reaches one of its levels. Taking profit is a limit order, which does not slip."""
    positions = ledger.positions
    held = positions.sizes[symbol]
    if not held:
        return _NO_FILL
    side = math.copysign(1.0, held)
    levels = levels_of(instrument, holdings, symbol, side, positions.entries[symbol])
    reason, quote = exit_within(levels, side, bar, positions.closes[symbol])
    if reason == SIGNAL:
        return _NO_FILL
    note_exit(holdings, symbol, side, reason)
    positions.orders[symbol] = 0.0
    stop_level, _, profit_level = levels
    level = profit_level if reason == TAKE_PROFIT else stop_level
    return _fill(ledger, instrument, symbol, bar, -held, quote, level, reason != TAKE_PROFIT)


def delist(ledger: Ledger, instrument: Instrument, symbol: int) -> None:
    """Turn a position into cash at its last close, free of costs, so that the equity stays as it is."""
    positions = ledger.positions
    close = positions.closes[symbol]
    positions.orders[symbol] = 0.0
    book_fill(ledger, instrument, symbol, Execution(-positions.sizes[symbol], close, close, 0.0, close))


def pay_interest(ledger: Ledger, balance: float, rate: float, loan_bps: float, days: float) -> float:
    """Add what a balance earns over some days to the cash, and return it. A loan earns less than nothing."""
    if balance >= 0 and not rate:
        return 0.0
    interest = interest_on(balance, rate, loan_bps, days)
    ledger.cash[0] += interest
    return interest


def value_of(ledger: Ledger, instruments: Any) -> tuple[float, float]:
    """Return the equity at the latest closes, and the balance on which interest runs. After ruin, none does."""
    positions = ledger.positions
    shares = shorts = 0.0
    for symbol in range(len(positions.sizes)):
        if not instruments[symbol].is_future:
            value = positions.sizes[symbol] * positions.closes[symbol]
            shares += value
            shorts += min(value, 0.0)
    equity = ledger.cash[0] + shares
    return equity, ledger.cash[0] + shorts if equity > 0 else 0.0
