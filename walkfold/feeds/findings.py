"""Findings about data quality, and the checks that make them from valid bars."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from walkfold.feeds.bars import Bars
from walkfold.feeds.opens import JUDGED_BARS, repeats_close, stale
from walkfold.feeds.times import DAY, FREQUENCY_SAMPLE, HOUR, BarFrequency, show_time, wall_times
from walkfold.utils.arrays import Bools, Ints

_GAP_DAYS = 7
_SUNDAY_TO_THURSDAY = (0, 1, 2, 3, 6)
_SPANS_SHOWN = 3
# A pause is a scheduled one if it comes on this share of days. Summer time moves it for part of the year.
_USUAL_PAUSE_SHARE = 0.1


@dataclass(frozen=True)
class Finding:
    """One thing that was odd in the data.

    Attributes
    ----------
    kind : str
        A fixed name for programs, such as ``gaps``.
    count : int
        How many rows, bars or files it concerns.
    message : str
        What people are told.
    symbol : str or None
        None where it concerns a whole file, or several.
    affects_run : bool
        Whether it goes in a backtest's summary.
    """

    kind: str
    count: int
    message: str
    symbol: str | None = None
    affects_run: bool = False


def counted(count: int, noun: str) -> str:
    """Write a count with a noun whose plural adds an s, as in ``1 bar`` or ``1,200 bars``."""
    if count != 1:
        noun += "s"
    return f"{count:,} {noun}"


def show_duration(length: int) -> str:
    """Write nanoseconds in the largest unit that fits at least twice, rounded down, as in ``36 hours``."""
    for noun, unit in (("day", DAY), ("hour", HOUR), ("minute", HOUR // 60)):
        if length >= 2 * unit:
            return counted(length // unit, noun)
    return counted(length // 10**9, "second")


def bar_findings(bars: Bars) -> Iterator[Finding]:
    """Yield what is odd in valid bars: missing or stale opens, Sundays, gaps, and prices outside the range."""
    wall = wall_times(bars.times)
    frequency = BarFrequency.of(wall[:FREQUENCY_SAMPLE])
    if np.isnan(bars.open).all():
        message = "There are no opens, so by default orders fill at the next close, and earn from the bar after it."
        yield Finding("closes_only", len(bars), message, bars.symbol, affects_run=True)
    else:
        yield from _stale_opens(bars)
    if frequency.daily and frequency.weekdays == _SUNDAY_TO_THURSDAY:
        message = "The bars run Sunday to Thursday. If they are a day early, as UTC times can be, give --tz."
        yield Finding("sundays", len(bars), message, bars.symbol)
    yield from _gaps(bars, wall, frequency)
    yield from _outside_range(bars)


def _outside_range(bars: Bars) -> Iterator[Finding]:
    slack = 1 + 1e-6
    above_high = np.fmax(bars.open, bars.close) > bars.high * slack
    below_low = np.fmin(bars.open, bars.close) * slack < bars.low
    outside = above_high | below_low
    if count := int(outside.sum()):
        first = show_time(bars.times[int(outside.argmax())])
        message = f"{counted(count, 'bar')} with the open or close outside the high and low; the first is {first}."
        yield Finding("outside_range", count, message, bars.symbol)


def _gaps(bars: Bars, wall: Ints, frequency: BarFrequency) -> Iterator[Finding]:
    """Find the gaps that are too long for any holiday, and the shorter ones in which bars were due."""
    # Real time, in which a change of the clocks is no gap.
    gaps = np.diff(bars.times.as_unit("ns").asi8)
    is_long = gaps > max(_GAP_DAYS * DAY, 3 * frequency.step)
    holes = np.flatnonzero(is_long | _skips_bars(gaps, wall, frequency))
    if not len(holes):
        return
    worst = int(holes[gaps[holes].argmax()])
    message = (
        f"{counted(len(holes), 'gap')} between bars, each taken as one return; the longest is "
        f"{show_duration(int(gaps[worst]))}, after {show_time(bars.times[worst])}."
    )
    yield Finding("gaps", len(holes), message, bars.symbol, affects_run=True)


def _skips_bars(gaps: Ints, wall: Ints, frequency: BarFrequency) -> Bools:
    """Mark the gaps in which bars were due, judging by the bars' usual spacing.

    Where a market closes on some weekdays, a gap that reaches into another day may be a holiday, and is not marked.
    Nor is a pause that recurs with the same time of day and length, such as a night or a lunch break.
    """
    skips = gaps > 1.5 * frequency.step
    if 2 * skips.sum() >= len(gaps) or np.any(gaps < 0.1 * frequency.step):
        # Bars that come at no fixed times, such as trades, are never due.
        return np.zeros_like(skips)
    days = wall // DAY
    if len(frequency.weekdays) < 7:
        skips &= np.diff(days) == 0
    if frequency.daily or not skips.any():
        return skips
    times_of_day = wall[:-1][skips] % DAY
    pauses = np.column_stack([times_of_day, gaps[skips]])
    _, kinds, counts = np.unique(pauses, axis=0, return_inverse=True, return_counts=True)
    usual_count = max(2.0, _USUAL_PAUSE_SHARE * len(np.unique(days)))
    skips[skips] = counts[kinds.ravel()] < usual_count
    return skips


def _stale_opens(bars: Bars) -> Iterator[Finding]:
    """Find spans in which nearly every open is the previous close, as some index histories have."""
    repeats = repeats_close(bars.open / bars.factor, bars.raw_close)
    is_stale = stale(wall_times(bars.times), repeats)
    # A bar is judged stale by the bars before it, so the span is extended back over those.
    in_span = np.convolve(is_stale, np.ones(JUDGED_BARS + 1))[JUDGED_BARS:] > 0
    stale_bars = np.flatnonzero(in_span & repeats)
    if not len(stale_bars):
        return
    run_starts = np.flatnonzero(np.diff(stale_bars) > 3 * JUDGED_BARS) + 1
    runs = np.split(stale_bars, run_starts)
    spans = [f"{show_time(bars.times[run[0]])} to {show_time(bars.times[run[-1]])}" for run in runs]
    more = " and more" if len(spans) > _SPANS_SHOWN else ""
    message = (
        f"The open merely repeats the previous close from {', '.join(spans[:_SPANS_SHOWN])}{more}. "
        "Such opens count as missing, so orders there fill at the next close unless --fill says otherwise."
    )
    yield Finding("stale_opens", len(stale_bars), message, bars.symbol, affects_run=True)
