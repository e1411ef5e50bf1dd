"""Coarser bars from finer ones, without look-ahead."""

from dataclasses import replace

import numpy as np

from walkfold.arrays import Ints
from walkfold.bars import Bars
from walkfold.config import Span
from walkfold.errors import DataError
from walkfold.timing import DAY, Rhythm, as_bar_times, wall_times

_LENGTHS = {"s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9, "d": DAY, "w": 7 * DAY, "mo": 31 * DAY}


def resample(bars: Bars, span: Span, following: int | None = None) -> Bars:
    """Merge the bars within each span of the local clock or calendar.

    A merged bar takes the time of its last part, so it is never stamped before anything that it holds.
    The final one is dropped if more parts are still due. Spans without bars stay empty.
    """
    wall = wall_times(bars.times)
    rhythm = Rhythm.of(wall[-50_000:])
    if span.count * _LENGTHS[span.unit] < rhythm.step:
        raise DataError(f"--resample {span} is finer than the bars of {bars.symbol}. Give a longer span.")
    buckets = _buckets(np.append(wall, following or rhythm.next_time(int(wall[-1]))), span)
    ends = np.diff(buckets) != 0
    if _LENGTHS[span.unit] < DAY:
        # When clocks go back, the same hour comes twice.
        ends[:-1] |= np.diff(wall) <= 0
    lasts = np.flatnonzero(ends)
    if not len(lasts):
        raise DataError(f"--resample {span}: {bars.symbol} does not fill one such bar. Give a shorter span.")
    firsts, whole = np.r_[0, lasts[:-1] + 1], slice(lasts[-1] + 1)
    return replace(
        bars,
        times=as_bar_times(bars.times[lasts]),
        open=bars.open[firsts],
        high=np.fmax.reduceat(bars.high[whole], firsts),
        low=np.fmin.reduceat(bars.low[whole], firsts),
        close=bars.close[lasts],
        volume=np.add.reduceat(bars.volume[whole], firsts),
        raw_close=bars.raw_close[lasts],
    )


def _buckets(wall: Ints, span: Span) -> Ints:
    if span.unit == "mo":
        return wall.astype("M8[ns]").astype("M8[M]").astype(np.int64) // span.count
    # Weeks start on Monday, and 1970 began on a Thursday.
    return (wall + 3 * DAY * (span.unit == "w")) // (span.count * _LENGTHS[span.unit])
