"""When a position is closed without the signal's asking. Numba can compile these functions as they are."""

import math
from typing import Any, NamedTuple

from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.prices import BarPrices

REASONS = ("signal", "stop-loss", "take-profit", "trailing-stop", "max-hold", "halt", "delisting", "manual")
"""Why a position was closed, as trades.csv says it."""
SIGNAL, STOP_LOSS, TAKE_PROFIT, TRAILING_STOP, MAX_HOLD, HALT, DELISTING, MANUAL = range(len(REASONS))


class Holdings(NamedTuple):
    """What is remembered of each symbol's position from one close to the next.

    Attributes
    ----------
    sized_for : sequence of float
        The weight that it was last sized for, or NaN if it is to be sized again.
    sides : sequence of float
        1 for long, -1 for short and 0 for flat. This and the next two are kept only where an exit is set.
    bests : sequence of float
        The best of its entry price and the closes since.
    ages : sequence of float
        How many closes it has been held for.
    long_cooldown, short_cooldown : sequence of float
        0 while that side may be entered. After an exit it is 1, and counts up at each close off that side.
    reasons : sequence of float
        The position in `REASONS` of its latest order's cause.
    due : sequence of float
        1 from a rebalance date until its orders are planned, which a busy or absent broker may put off.
    """

    sized_for: Any
    sides: Any
    bests: Any
    ages: Any
    long_cooldown: Any
    short_cooldown: Any
    reasons: Any
    due: Any


def has_levels(instrument: Instrument) -> bool:
    """Tell whether a position may be closed within a bar."""
    return instrument.stop_loss + instrument.take_profit + instrument.trailing_stop > 0


def levels_of(
    instrument: Instrument, holdings: Holdings, symbol: int, side: float, entry: float
) -> tuple[float, int, float]:
    """Return the price of the nearer stop, its reason, and the price of taking profit. One that is not live is NaN.

    Parameters
    ----------
    holdings : Holdings
        As of the last close. What is left of a position that has reached a level has none.
    side, entry : float
        1 or -1, and the average price that was paid.
    """
    stop = profit = math.nan
    reason = STOP_LOSS
    if is_barred(holdings, symbol, side) and holdings.reasons[symbol] != MAX_HOLD:
        return stop, reason, profit
    if instrument.stop_loss:
        stop = entry * (1 - side * instrument.stop_loss)
    if instrument.trailing_stop:
        best = holdings.bests[symbol] if holdings.sides[symbol] == side else entry
        trailing = best * (1 - side * instrument.trailing_stop)
        if not side * trailing <= side * stop:
            stop = trailing
            reason = TRAILING_STOP
    if instrument.take_profit:
        profit = entry * (1 + side * instrument.take_profit)
    return stop, reason, profit


def exit_within(levels: tuple[float, int, float], side: float, bar: BarPrices, previous: float) -> tuple[int, float]:
    """Return why and at what price a bar closes a position, before slippage. The reason is ``SIGNAL`` if it does not.

    An open beyond a level fills there. Otherwise a touch fills at the level, and if both are touched the stop counts.

    Parameters
    ----------
    levels : tuple
        From `levels_of`.
    previous : float
        The close before it. Without an open, the bar begins as near to that as its range allows.
    """
    stop, reason, profit = levels
    # A high or a low that is missing is NaN, and gives way to the close.
    high = bar.high if bar.high > bar.close else bar.close
    low = bar.low if bar.low < bar.close else bar.close
    open_ = bar.open if bar.open > 0 else min(max(previous, low), high)
    worst, best = (low, high) if side > 0 else (high, low)
    if side * open_ <= side * stop:
        return reason, open_
    if side * open_ >= side * profit:
        return TAKE_PROFIT, open_
    if side * worst <= side * stop:
        return reason, stop
    if side * best >= side * profit:
        return TAKE_PROFIT, profit
    return SIGNAL, math.nan


def note_exit(holdings: Holdings, symbol: int, side: float, reason: int) -> None:
    """Have whatever is left of a position closed, and start the cooldown of its side.

    Parameters
    ----------
    reason : int
        A position in `REASONS`.
    """
    if side > 0:
        holdings.long_cooldown[symbol] = 1.0
    else:
        holdings.short_cooldown[symbol] = 1.0
    holdings.reasons[symbol] = reason
    holdings.sized_for[symbol] = math.nan


def note_halt(holdings: Holdings, symbol: int, position: float) -> None:
    """Give a halt as the reason of a symbol's order, unless an exit was closing the position already."""
    if not is_barred(holdings, symbol, position):
        holdings.reasons[symbol] = HALT


def is_barred(holdings: Holdings, symbol: int, side: float) -> bool:
    """Tell whether an exit is closing one side of a symbol, or keeps it from being entered.

    Parameters
    ----------
    side : float
        A weight or a size, of which only the sign counts. Being flat is never barred.
    """
    return bool((side > 0 and holdings.long_cooldown[symbol]) or (side < 0 and holdings.short_cooldown[symbol]))


def end_cooldowns(holdings: Holdings, symbol: int, weight: float, cooldown: float) -> None:
    """Free each side of a symbol whose cooldown is over, before a close's orders are planned.

    Parameters
    ----------
    cooldown : float
        A number of closes, or infinite to wait for the signal.
    """
    is_due = holdings.due[symbol] > 0
    if _has_cooled(holdings.long_cooldown[symbol], weight > 0, cooldown, is_due):
        holdings.long_cooldown[symbol] = 0.0
    if _has_cooled(holdings.short_cooldown[symbol], weight < 0, cooldown, is_due):
        holdings.short_cooldown[symbol] = 0.0


def _has_cooled(count: float, is_wanted: bool, cooldown: float, is_due: bool) -> bool:
    if not count:
        return False
    if cooldown == math.inf:
        return not is_wanted
    return is_due and count - 1 > cooldown


def note_close(
    holdings: Holdings, instrument: Instrument, symbol: int, position: float, entry: float, close: float
) -> None:
    """Age a position and its cooldowns by one of its symbol's bars, before that close's orders are planned."""
    if not (has_levels(instrument) or instrument.max_hold):
        # A paper account may have dropped its exits. Compiled code also learns from this that it can skip them.
        holdings.long_cooldown[symbol] = holdings.short_cooldown[symbol] = 0.0
        return
    if holdings.long_cooldown[symbol] and position <= 0:
        holdings.long_cooldown[symbol] += 1
    if holdings.short_cooldown[symbol] and position >= 0:
        holdings.short_cooldown[symbol] += 1
    if not (instrument.trailing_stop or instrument.max_hold):
        return
    side = math.copysign(1.0, position) if position else 0.0
    if side != holdings.sides[symbol]:
        holdings.sides[symbol] = side
        holdings.bests[symbol] = entry
        holdings.ages[symbol] = 0.0
    holdings.ages[symbol] += 1
    if side * close > side * holdings.bests[symbol]:
        holdings.bests[symbol] = close
    if side and 0 < instrument.max_hold <= holdings.ages[symbol] and not is_barred(holdings, symbol, side):
        note_exit(holdings, symbol, side, MAX_HOLD)
