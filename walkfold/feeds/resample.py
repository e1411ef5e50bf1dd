"""Coarser bars from finer ones, without look-ahead."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.config import Span
from walkfold.errors import DataError, Option
from walkfold.feeds.bars import Bars
from walkfold.feeds.times import (
    DAY,
    FREQUENCY_SAMPLE,
    HOUR,
    SHORTEST_NIGHT,
    BarFrequency,
    as_bar_times,
    is_daily,
    is_usual_close,
    show_time,
    wall_times,
)
from walkfold.utils.arrays import Floats, Ints

_LENGTHS = {"s": 10**9, "min": 60 * 10**9, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 31 * DAY}
# The share of boundaries between merged bars that may fall within a session before the clock counts as the wrong one.
_STRAY_SHARE = 0.1


def resample(bars: Bars, span: Span, following: int | None = None) -> Bars:
    """Merge the bars within each span of the local clock or calendar.

    A merged bar takes the time of its last part, so it is never stamped before anything that it holds.
    The final one is dropped if more parts are still due. Spans without bars stay empty.

    Parameters
    ----------
    following : int, optional
        When the next bar is due, in local wall-clock nanoseconds. By default, it is inferred from their frequency.
    """
    wall = wall_times(bars.local_times)
    frequency = BarFrequency.of(wall[-FREQUENCY_SAMPLE:])
    if span.count * _LENGTHS[span.unit] < frequency.step:
        raise DataError(f"{Option('resample', span)} is finer than the bars of {bars.symbol}. Give a longer span.")
    next_time = following or frequency.next_time(int(wall[-1]))
    last_parts = _last_parts(wall, next_time, span)
    if not len(last_parts):
        raise DataError(f"{Option('resample', span)}: {bars.symbol} does not fill one such bar. Give a shorter span.")
    first_parts = np.r_[0, last_parts[:-1] + 1]
    finished = slice(last_parts[-1] + 1)
    closing_bars = bars.take(last_parts)
    utc_offset = bars.utc_offset
    if is_daily(wall[last_parts]):
        times = as_bar_times(closing_bars.local_times)
        written = None
        _, last_time_of_day = frequency.session
        closes_as_usual = len(frequency.weekdays) == 7 or is_usual_close(last_time_of_day)
        # A date with an offset is taken to close in the afternoon there. Without one, nothing is assumed.
        if not (frequency.daily or closes_as_usual):
            utc_offset = None
    else:
        times = closing_bars.times
        written = closing_bars.written
    closes_after = frequency.step if bars.closes_after is None else bars.closes_after
    return replace(
        bars,
        times=times,
        written=written,
        utc_offset=utc_offset,
        closes_after=closes_after,
        open=_first_prices(bars, first_parts, last_parts),
        high=np.fmax.reduceat(bars.high[finished], first_parts),
        low=np.fmin.reduceat(bars.low[finished], first_parts),
        close=bars.close[last_parts],
        volume=np.add.reduceat(bars.volume[finished], first_parts),
        raw_close=bars.raw_close[last_parts],
        extra={name: pd.Series(column).ffill().to_numpy()[last_parts] for name, column in bars.extra.items()},
    )


def _last_parts(wall: Ints, next_time: int, span: Span) -> Ints:
    """Return the position of the last bar of each finished span. `next_time` shows whether the final one is."""
    buckets = _buckets(np.append(wall, next_time), span)
    is_last = np.diff(buckets) != 0
    if _LENGTHS[span.unit] < DAY:
        # When clocks go back, the same hour comes twice.
        is_last[:-1] |= np.diff(wall) <= 0
    return np.flatnonzero(is_last)


def _first_prices(bars: Bars, first_parts: Ints, last_parts: Ints) -> Floats:
    """Return the first price at which each merged bar really traded.

    That is the open of its first part that traded or, where that has no real open, its close. If that is the merged
    bar's own close, the bar has no open.
    """
    traded = np.append(np.flatnonzero(~bars.idle), len(bars))
    first_traded = np.minimum(traded[traded.searchsorted(first_parts)], last_parts)
    opens = bars.fill_opens(None)[first_traded]
    takes_close = np.isnan(opens) & (first_traded < last_parts)
    return np.asarray(np.where(takes_close, bars.close[first_traded], opens))


def check_sessions(bars: Bars, span: Span) -> None:
    """Refuse to merge into days, or longer bars, on a clock whose midnight falls within the market's session.

    The night is the longest part of the day in which there is never a bar. A boundary between merged bars that falls
    in a shorter gap splits a session. Bars without a time zone pass, as do those that trade round the clock.
    """
    if bars.times.tz is None or _LENGTHS[span.unit] * span.count < DAY or len(bars) < 2:
        return
    wall = wall_times(bars.local_times)
    gaps = np.diff(wall)
    times_of_day = np.unique(wall % DAY)
    night = np.diff(times_of_day, append=times_of_day[0] + DAY).max()
    if night - np.median(gaps) < SHORTEST_NIGHT:
        return
    boundaries = np.flatnonzero(np.diff(_buckets(wall, span)))
    in_session = boundaries[gaps[boundaries] < night]
    if len(in_session) > _STRAY_SHARE * len(boundaries):
        before = show_time(int(wall[in_session[0]]))
        after = show_time(int(wall[in_session[0] + 1]))
        raise DataError(
            f"{Option('resample', span)}: {bars.symbol} trades through midnight on the clock of its times, as from "
            f"{before} to {after}, so its sessions would be split in two.\n"
            f"Give the market's own zone, as in {Option('tz', 'America/New_York')}."
        )


def _buckets(wall: Ints, span: Span) -> Ints:
    """Number the span into which each wall-clock time falls."""
    if span.unit == "mo":
        return wall.astype("M8[ns]").astype("M8[M]").astype(np.int64) // span.count
    # Weeks start on Monday, and 1970 began on a Thursday.
    shift = 3 * DAY if span.unit == "w" else 0
    return (wall + shift) // (span.count * _LENGTHS[span.unit])
