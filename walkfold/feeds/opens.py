"""Whether a bar fills an order that waits for it, and at what price before slippage."""

from typing import Any

import numpy as np

from walkfold.feeds.times import DAY, weekday
from walkfold.utils.arrays import Bools, Floats, Ints

JUDGED_BARS = 20
"""How many past bars say whether the opens are real."""
# A market that shuts only at weekends rightly repeats four opens in five.
_MOST_REPEATS = 16
# Vendors keep about seven digits.
ROUNDING = 5e-7
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6


def is_idle(volume: Any, close: Any, previous_close: Any, had_volume: Any) -> Any:
    """Tell whether nothing traded in a bar, as in a suspension. It works on numbers and on arrays.

    Parameters
    ----------
    volume, close, previous_close : float or numpy.ndarray
        A bar with no volume whose price moved did trade, and its vendor lacks the volume.
    had_volume : bool or numpy.ndarray
        Whether an earlier bar had any. Currencies and indices often have none throughout.
    """
    return had_volume & (volume == 0) & (abs(close - previous_close) <= ROUNDING * previous_close)


def idle_bars(closes: Floats, volumes: Floats, had_volume: bool = False) -> Bools:
    """Mark the bars of one symbol in which nothing traded."""
    idle = np.zeros(len(closes), dtype=bool)
    if (volumes == 0).any():
        had_volume_before = np.logical_or.accumulate(volumes[:-1] > 0) | had_volume
        idle[1:] = is_idle(volumes[1:], closes[1:], closes[:-1], had_volume_before)
    return idle


def opens_to_fill_at(
    fill: str | None, times: Ints, opens: Floats, closes: Floats, factors: Floats | float, idle: Bools
) -> Floats:
    """Return each bar's fill price for an order sent at the previous close, or NaN where it fills at the close.

    No price depends on a later bar, and the function is idempotent.

    Parameters
    ----------
    fill : str or None
        The option of that name. None takes the opens that are real.
    times : numpy.ndarray
        Local wall-clock nanoseconds.
    factors : numpy.ndarray or float
        The adjustment factor of each bar, or 1 where it is unknown.
    idle : numpy.ndarray
        Marks the bars in which nothing traded. No order gets their close.
    """
    if fill == "next-open":
        return opens
    if fill == "next-close":
        return np.full(len(opens), np.nan)
    if fill == "close":
        traded_closes = np.where(idle, np.nan, closes)
        return np.append(np.nan, traded_closes)[:-1]
    repeats = repeats_close(opens / factors, closes / factors)
    return np.where(stale(times, repeats), np.nan, opens)


def repeats_close(opens: Floats, closes: Floats) -> Bools:
    """Mark the bars that open at the previous close, to a relative tolerance of `ROUNDING`."""
    repeats = np.zeros(len(opens), dtype=bool)
    repeats[1:] = np.abs(opens[1:] - closes[:-1]) <= ROUNDING * closes[:-1]
    return repeats


def stale(times: Ints, repeats: Bools) -> Bools:
    """Mark the bars whose open is stale: nearly every recent open repeated the close, though the market had closed.

    `times` are local wall-clock nanoseconds, and `repeats` comes from `repeats_close`.
    """
    mostly_repeats = _count_before(repeats) > _MOST_REPEATS
    if not mostly_repeats.any():
        return mostly_repeats
    return mostly_repeats & market_shuts(times)


def market_shuts(times: Ints) -> Bools:
    """Mark the bars for which the `JUDGED_BARS` before show a market that closes between one bar and the next.

    Only such a market needs a new price to open at. Intraday bars, and those of a market that trades at weekends,
    rightly open at the previous close. `times` are local wall-clock nanoseconds.
    """
    days = times // DAY
    same_day = np.diff(days, prepend=days[:1] - 1) == 0
    intraday = _count_before(same_day) > 0
    weekdays = weekday(days).astype(np.int8)
    on_weekday = np.array([_count_before(weekdays == day) for day in range(7)])
    at_weekends = (on_weekday[_SATURDAY] > 0) & (on_weekday[_SUNDAY] > 0)
    # Any market's weeks may be stamped with any one day. Only a Friday is clearly the last on which it traded.
    whole_weeks = np.delete(on_weekday, _FRIDAY, axis=0).max(axis=0) > _MOST_REPEATS
    return np.asarray(~(intraday | at_weekends | whole_weeks))


def _count_before(flags: Bools) -> Ints:
    """Count the flags that are set among the `JUDGED_BARS` bars before each."""
    # The totals wrap around, but their differences are right.
    totals = np.cumsum(np.concatenate([np.zeros(JUDGED_BARS + 1, dtype=bool), flags]), dtype=np.uint8)
    return np.asarray(totals[JUDGED_BARS:-1] - totals[: len(flags)])
