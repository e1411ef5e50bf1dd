"""Coarser bars from finer ones, without look-ahead."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.config import Span
from walkfold.errors import DataError, Option
from walkfold.feeds.bars import Bars
from walkfold.feeds.times import (
    DAY,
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
_STRAY_SHARE = 0.1


def resample(bars: Bars, span: Span, following: int | None = None) -> Bars:
    """Merge the bars within each span of the local clock or calendar.

    A merged bar takes the time of its last part, so it is never stamped before anything that it holds.
    The final one is dropped if more parts are still due. Spans without bars stay empty.

    Parameters
    ----------
    following : int, optional
        When the next bar is due, in local wall-clock nanoseconds. By default, their frequency says.
    """
    wall = wall_times(bars.local_times)
    frequency = BarFrequency.of(wall[-50_000:])
    if span.count * _LENGTHS[span.unit] < frequency.step:
        raise DataError(f"{Option('resample', span)} is finer than the bars of {bars.symbol}. Give a longer span.")
    buckets = _buckets(np.append(wall, following or frequency.next_time(int(wall[-1]))), span)
    ends = np.diff(buckets) != 0
    if _LENGTHS[span.unit] < DAY:
        # When clocks go back, the same hour comes twice.
        ends[:-1] |= np.diff(wall) <= 0
    lasts = np.flatnonzero(ends)
    if not len(lasts):
        raise DataError(f"{Option('resample', span)}: {bars.symbol} does not fill one such bar. Give a shorter span.")
    firsts, whole = np.r_[0, lasts[:-1] + 1], slice(lasts[-1] + 1)
    last_parts, offset = bars.take(lasts), bars.utc_offset
    if is_daily(wall[lasts]):
        times, written = as_bar_times(last_parts.local_times), None
        shuts_as_usual = len(frequency.weekdays) == 7 or is_usual_close(frequency.session[1])
        # A date with an offset is taken to close in the afternoon there. Without one, nothing is assumed.
        if not (frequency.daily or shuts_as_usual):
            offset = None
    else:
        times, written = last_parts.times, last_parts.written
    return replace(
        bars,
        times=times,
        written=written,
        utc_offset=offset,
        closes_after=frequency.step if bars.closes_after is None else bars.closes_after,
        open=_first_prices(bars, firsts, lasts),
        high=np.fmax.reduceat(bars.high[whole], firsts),
        low=np.fmin.reduceat(bars.low[whole], firsts),
        close=bars.close[lasts],
        volume=np.add.reduceat(bars.volume[whole], firsts),
        raw_close=bars.raw_close[lasts],
        extra={name: pd.Series(column).ffill().to_numpy()[lasts] for name, column in bars.extra.items()},
    )


def _first_prices(bars: Bars, firsts: Ints, lasts: Ints) -> Floats:
    """Return the first price at which each merged bar really traded.

    That is the open of its first part that traded or, where that has no real open, its close. If that is the merged
    bar's own close, the bar has no open.
    """
    traded = np.append(np.flatnonzero(~bars.idle), len(bars))
    parts = np.minimum(traded[traded.searchsorted(firsts)], lasts)
    opens = bars.fill_opens(None)[parts]
    return np.asarray(np.where(np.isnan(opens) & (parts < lasts), bars.close[parts], opens))


def check_sessions(bars: Bars, span: Span) -> None:
    """Refuse to merge into days, or longer bars, on a clock whose midnight falls within the market's session.

    Parameters
    ----------
    bars : Bars
        Before they are merged. Those without a time zone always pass.
    span : Span
        The new length of a bar. Any under a day passes.
    """
    if bars.times.tz is None or _LENGTHS[span.unit] * span.count < DAY or len(bars) < 2:
        return
    wall = wall_times(bars.local_times)
    gaps, of_day = np.diff(wall), np.unique(wall % DAY)
    night = np.diff(of_day, append=of_day[0] + DAY).max()
    if night - np.median(gaps) < SHORTEST_NIGHT:
        return
    cuts = np.flatnonzero(np.diff(_buckets(wall, span)))
    split = cuts[gaps[cuts] < night]
    if len(split) > _STRAY_SHARE * len(cuts):
        before, after = (show_time(int(time)) for time in wall[split[0] : split[0] + 2])
        raise DataError(
            f"{Option('resample', span)}: {bars.symbol} trades through midnight on the clock of its times, as from "
            f"{before} to {after}, so its sessions would be split in two.\n"
            f"Give the market's own zone, as in {Option('tz', 'America/New_York')}."
        )


def _buckets(wall: Ints, span: Span) -> Ints:
    if span.unit == "mo":
        return wall.astype("M8[ns]").astype("M8[M]").astype(np.int64) // span.count
    # Weeks start on Monday, and 1970 began on a Thursday.
    shift = 3 * DAY if span.unit == "w" else 0
    return (wall + shift) // (span.count * _LENGTHS[span.unit])
