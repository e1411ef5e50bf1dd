"""What was odd in a source, and in bars that are each valid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from walkfold.feeds.bars import Bars
from walkfold.feeds.opens import JUDGED_BARS, repeats_close, stale
from walkfold.feeds.times import DAY, HOUR, BarFrequency, show_time, wall_times
from walkfold.utils.arrays import Bools, Ints

_GAP_DAYS = 7
# A pause is the market's own if it comes on this share of days. Summer time moves it for part of the year.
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
    """Write a count with its noun, as in ``1 bar`` or ``1,200 bars``.

    Parameters
    ----------
    noun : str
        In the singular. Its plural must only add an s.
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_duration(length: int) -> str:
    """Write a length of time in the largest unit that it holds twice, rounded down, as in ``36 hours``.

    Parameters
    ----------
    length : int
        In nanoseconds.
    """
    for noun, unit in (("day", DAY), ("hour", HOUR), ("minute", HOUR // 60)):
        if length >= 2 * unit:
            return counted(length // unit, noun)
    return counted(length // 10**9, "second")


def bar_findings(bars: Bars) -> Iterator[Finding]:
    """Yield what is odd in valid bars: missing or stale opens, Sundays, gaps, and prices outside the range."""
    wall = wall_times(bars.times)
    frequency = BarFrequency.of(wall[:50_000])
    if np.isnan(bars.open).all():
        message = (
            "There are no opens, so by default orders fill at the next close, on the forecast of the bar after it."
        )
        yield Finding("closes_only", len(bars), message, bars.symbol, affects_run=True)
    else:
        yield from _stale_opens(bars)
    if frequency.daily and frequency.weekdays == (0, 1, 2, 3, 6):
        message = "The bars run Sunday to Thursday. If they are a day early, as UTC times can be, give --tz."
        yield Finding("sundays", len(bars), message, bars.symbol)
    yield from _gaps(bars, wall, frequency)
    slack = 1 + 1e-6
    outside = (np.fmax(bars.open, bars.close) > bars.high * slack) | (np.fmin(bars.open, bars.close) * slack < bars.low)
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
    """Mark the gaps in which bars were due, judging by the bars' own rhythm.

    Where a market shuts on some weekdays, a gap that reaches into another day may be a holiday, and is not marked.
    Nor is a pause that keeps recurring at one time of day, such as a night or a lunch break.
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
    pauses = np.column_stack([wall[:-1][skips] % DAY, gaps[skips]])
    _, kinds, counts = np.unique(pauses, axis=0, return_inverse=True, return_counts=True)
    usual_count = max(2.0, _USUAL_PAUSE_SHARE * len(np.unique(days)))
    skips[skips] = counts[kinds.ravel()] < usual_count
    return skips


def _stale_opens(bars: Bars) -> Iterator[Finding]:
    """Find spans in which nearly every open is the previous close, as some index histories have."""
    repeats = repeats_close(bars.open / bars.factor, bars.raw_close)
    judged = stale(wall_times(bars.times), repeats)
    # A span begins with the bars that showed it to be one.
    spanned = np.convolve(judged, np.ones(JUDGED_BARS + 1))[JUDGED_BARS:] > 0
    found = np.flatnonzero(spanned & repeats)
    if not len(found):
        return
    runs = np.split(found, np.flatnonzero(np.diff(found) > 3 * JUDGED_BARS) + 1)
    spans = [f"{show_time(bars.times[run[0]])} to {show_time(bars.times[run[-1]])}" for run in runs]
    more = " and more" if len(spans) > 3 else ""
    message = (
        f"The open merely repeats the previous close from {', '.join(spans[:3])}{more}. "
        "Such opens count as missing, so orders there fill at the next close unless --fill says otherwise."
    )
    yield Finding("stale_opens", len(found), message, bars.symbol, affects_run=True)
