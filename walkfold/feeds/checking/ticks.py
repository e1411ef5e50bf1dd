"""Prices that cannot have traded. They count as missing, and none is put in their place."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds.bars import Bars
from walkfold.feeds.checking.jumps import (
    LARGE,
    OTHER_UNITS,
    SPIKE_FACTOR,
    end_of_spike,
    factor_between,
    is_huge,
    near_declared,
    wick_sizes,
)
from walkfold.feeds.checking.splits import Splits, vouched_for
from walkfold.feeds.findings import Finding, counted
from walkfold.feeds.opens import JUDGED_BARS
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Bools, Floats

# A settlement price or a repeated open can lie a little outside the day's trades.
_FAR_OUTSIDE = 1.1
_ROUNDING = 1.001
# The least factor between an open and the closes around it that hints at another scale.
_OTHER_SCALE = 1.03


def without_bad_ticks(bars: Bars, splits: Splits) -> tuple[Bars, list[Finding]]:
    """Skip each bar whose close is bad, and blank each open, high and low that is."""
    findings = []
    bad = _stray_closes(bars) | _contradicted_spikes(bars, splits)
    bad &= ~vouched_for(bars, splits)
    if bad.any() and not bad.all():
        findings.append(_finding(bars, "close", bad, "Each is skipped, so the next return spans it."))
        bars = bars.take(~bad)
    bad = _bad_opens(bars) & ~vouched_for(bars, splits)
    if bad.any():
        findings.append(_finding(bars, "open", bad, "Orders fill at the close on those bars."))
        bars = _blanked(bars, bad, "open", "high", "low")
    for role, sizes in zip(("high", "low"), wick_sizes(bars), strict=True):
        bad = (sizes >= OTHER_UNITS) & ~vouched_for(bars, splits)
        if bad.any():
            findings.append(_finding(bars, role, bad, "It counts as missing, and so triggers no stop."))
            bars = _blanked(bars, bad, role)
    return bars, findings


def _blanked(bars: Bars, bad: Bools, *roles: str) -> Bars:
    columns: dict[str, Any] = {role: np.where(bad, np.nan, getattr(bars, role)) for role in roles}
    return replace(bars, **columns)


def _finding(bars: Bars, role: str, bad: Bools, effect: str) -> Finding:
    count = int(bad.sum())
    last = int(np.flatnonzero(bad)[-1])
    price = getattr(bars, role)[last] / bars.factor[last]
    message = (
        f"{counted(count, 'bar')} with a bad {role}, out of line with the prices around it; the last is {price:.6g} on "
        f"{show_time(bars.local_times[last])}. {effect}"
    )
    return Finding(f"bad_{role}", count, message, bars.symbol, affects_run=True)


def _contradicted_spikes(bars: Bars, splits: Splits) -> Bools:
    """Mark the spikes that cannot be real: those the size of a change of units, and those in only one of the closes.

    A spike in both the raw and the adjusted close may be a real squeeze, which only the user can tell.
    """
    bad = _spikes(bars, bars.close, splits, OTHER_UNITS)
    if not np.array_equal(bars.close, bars.raw_close):
        in_adjusted = _spikes(bars, bars.close, splits, SPIKE_FACTOR)
        in_raw = _spikes(bars, bars.raw_close, splits, SPIKE_FACTOR)
        bad |= in_adjusted != in_raw
    return bad


def _spikes(bars: Bars, closes: Floats, splits: Splits, least: float) -> Bools:
    """Mark the bars of each spike of at least the factor `least`, unless the user's `splits` account for it."""
    bad = np.zeros(len(bars), dtype=bool)
    starts = np.flatnonzero(factor_between(closes[:-1], closes[1:]) >= least) + 1
    vouched = vouched_for(bars, splits)
    last_end = 0
    for start in starts.tolist():
        if start <= last_end:
            continue
        if end := end_of_spike(closes, start, least):
            bad[start:end] = not (vouched[start] or near_declared(bars, start, end, splits))
            last_end = end
    return bad


def _stray_closes(bars: Bars) -> Bools:
    """Mark each close that is far outside its own bar's range, where the closes next to it side with the range.

    They do so if they are less than half as far from the range as from the close, on a log scale.
    """
    stray = np.zeros(len(bars), dtype=bool)
    clipped = _clipped_to_range(bars.close, bars)
    for bar in np.flatnonzero(factor_between(bars.close, clipped) > _FAR_OUTSIDE).tolist():
        neighbours = [other for other in (bar - 1, bar + 1) if 0 <= other < len(bars)]
        from_range = factor_between(bars.close[neighbours], clipped[bar])
        from_close = factor_between(bars.close[neighbours], bars.close[bar])
        stray[bar] = np.all(from_range**2 < from_close)
    return stray


def _bad_opens(bars: Bars) -> Bools:
    """Mark the opens that cannot be trusted, on any of three grounds.

    - The open or the close lies far outside the bar's range.
    - The open is a spike: far above both the previous close and its own, or far below both.
    - Most recent closes lie to the same side of their bar's other prices, which are then on another scale.
    """
    clipped_close = _clipped_to_range(bars.close, bars)
    bad = factor_between(bars.close, clipped_close) > _FAR_OUTSIDE
    bad |= factor_between(bars.open, _clipped_to_range(bars.open, bars)) > _FAR_OUTSIDE

    previous_close = np.r_[bars.close[:1], bars.close[:-1]]
    sizes = np.minimum(factor_between(bars.open, previous_close), factor_between(bars.open, bars.close))
    beyond_both = (bars.open - previous_close) * (bars.open - bars.close) > 0
    for bar in np.flatnonzero(beyond_both & (sizes >= LARGE)).tolist():
        bad[bar] |= sizes[bar] >= SPIKE_FACTOR or is_huge(bars.close, bar, sizes[bar])

    # An adjustment that the close lacks may be of a few percent, and shows only by putting it outside bar after bar.
    stands_apart = beyond_both & (sizes > _OTHER_SCALE)
    close_above = (bars.close > clipped_close * _ROUNDING) | (stands_apart & (bars.close > bars.open))
    close_below = (bars.close < clipped_close / _ROUNDING) | (stands_apart & (bars.close < bars.open))
    for outside in (close_above, close_below):
        if outside.any():
            recent_share = pd.Series(outside).rolling(JUDGED_BARS, min_periods=5).mean().to_numpy()
            bad |= recent_share > 0.5
    return np.asarray(bad & ~np.isnan(bars.open))


def _clipped_to_range(prices: Floats, bars: Bars) -> Floats:
    """Return the nearest price between each bar's low and high, whichever way round they are, or NaN without them."""
    return np.clip(prices, np.minimum(bars.low, bars.high), np.maximum(bars.low, bars.high))
