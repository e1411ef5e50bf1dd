"""Which symbols may trade at each close. Numba can compile the functions that update this as they are.

They work on sequences with an entry for each symbol, which may be lists or arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from walkfold.feeds.times import DAY, calendar_period, has_lapsed

OUT, STALE, FRESH = 0, 1, 2
"""A symbol's status: warming up or lapsed; trading, but without a bar now; or just closed."""
NO_BAR = -(2**63)
"""Stands for the time of a symbol that has no bar at a close."""
NO_PERIOD = -(2**62)


class Roster(NamedTuple):
    """Where each symbol stands after the latest close.

    Attributes
    ----------
    status : sequence of int
        ``OUT``, ``STALE`` or ``FRESH``. Only a fresh one may trade.
    due : sequence of int
        The same, but a symbol is fresh only on its rebalance dates.
    bars : sequence of int
        How many bars it has had.
    times, shortest_gaps : sequence of int
        The local time of its latest bar, and the least time between two of them, in nanoseconds.
    periods : sequence of int
        The `period_of` its latest rebalance date, or `NO_PERIOD`.
    """

    status: Any
    due: Any
    bars: Any
    times: Any
    shortest_gaps: Any
    periods: Any

    @classmethod
    def before_any_bar(cls, symbols: int) -> "Roster":
        """Return one made of lists."""
        return cls(*([start] * symbols for start in (OUT, OUT, 0, 0, 0, NO_PERIOD)))


def update_status(roster: Roster, times: Any, first_forecasts: Any, first_decisions: Any) -> None:
    """Take in one close, given the time of each symbol's bar or `NO_BAR`, and the bars at which its warm-up ends.

    A symbol that has lapsed gives up its share of the account until it has a bar again. One that is on holiday as the
    account opens has a forecast all the same, and so its share.
    """
    now = _time_of_close(times)
    for i in range(len(times)):
        if times[i] != NO_BAR:
            _count_bar(roster, i, times[i])
            if roster.bars[i] > max(first_forecasts[i], first_decisions[i]):
                roster.status[i] = FRESH
        elif has_lapsed(now - roster.times[i], roster.shortest_gaps[i]):
            roster.status[i] = OUT
        elif roster.status[i] != OUT or roster.bars[i] > first_forecasts[i]:
            roster.status[i] = STALE
        roster.due[i] = roster.status[i]


def _time_of_close(times: Any) -> Any:
    for i in range(len(times)):
        if times[i] != NO_BAR:
            return times[i]
    return NO_BAR


def _count_bar(roster: Roster, symbol: int, time: int) -> None:
    gap = time - roster.times[symbol]
    shortest = roster.shortest_gaps[symbol]
    # It is 0 until there are two bars, and may be less where the clocks have gone back.
    if roster.bars[symbol] and (shortest <= 0 or gap < shortest):
        roster.shortest_gaps[symbol] = gap
    roster.bars[symbol] += 1
    roster.times[symbol] = time


def update_due(roster: Roster, periods: Any) -> None:
    """After `update_status`, leave a symbol due only on its first bar of each period."""
    for i in range(len(periods)):
        if roster.status[i] == FRESH:
            if periods[i] == roster.periods[i]:
                roster.due[i] = STALE
            roster.periods[i] = periods[i]


def period_of(rebalance: int | str, time: Any, closes: Any) -> Any:
    """Return a number that changes whenever weights may. It works on numbers and on arrays.

    `time` is local, in nanoseconds. `closes` counts those of any symbol since the first decision.
    """
    if isinstance(rebalance, str):
        return calendar_period(rebalance, time // DAY)
    return closes // rebalance


def period_of_row(stamps: Any) -> Any:
    """Return the same for given weights, whose every row is a rebalance date. `stamps` are NaN before the first."""
    return np.nan_to_num(stamps, nan=NO_PERIOD).astype(np.int64)
