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
_APART = 1.03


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
        opens, highs, lows = (np.where(bad, np.nan, prices) for prices in (bars.open, bars.high, bars.low))
        bars = replace(bars, open=opens, high=highs, low=lows)
    for role, sizes in zip(("high", "low"), wick_sizes(bars), strict=True):
        bad = (sizes >= OTHER_UNITS) & ~vouched_for(bars, splits)
        if bad.any():
            findings.append(_finding(bars, role, bad, "It counts as missing, and so triggers no stop."))
            blanked: dict[str, Any] = {role: np.where(bad, np.nan, getattr(bars, role))}
            bars = replace(bars, **blanked)
    return bars, findings


def _finding(bars: Bars, role: str, bad: Bools, effect: str) -> Finding:
    count, last = int(bad.sum()), int(np.flatnonzero(bad)[-1])
    price = getattr(bars, role)[last] / bars.factor[last]
    message = (
        f"{counted(count, 'bar')} with a bad {role}, out of line with the prices around it; the last is {price:.6g} on "
        f"{show_time(bars.local_times[last])}. {effect}"
    )
    return Finding(f"bad_{role}", count, message, bars.symbol, affects_run=True)


def _contradicted_spikes(bars: Bars, splits: Splits) -> Bools:
    """Mark the closes that leap and come back, if they are in another unit or their bar's other close does not follow.

    Any other may be a real squeeze, which only the user can tell.
    """
    bad = _spikes(bars, bars.close, splits, OTHER_UNITS)
    if not np.array_equal(bars.close, bars.raw_close):
        bad |= _spikes(bars, bars.close, splits, SPIKE_FACTOR) ^ _spikes(bars, bars.raw_close, splits, SPIKE_FACTOR)
    return bad


def _spikes(bars: Bars, closes: Floats, splits: Splits, least: float) -> Bools:
    bad = np.zeros(len(bars), dtype=bool)
    starts = np.flatnonzero(factor_between(closes[:-1], closes[1:]) >= least) + 1
    vouched, settled = vouched_for(bars, splits), 0
    for bar in starts.tolist():
        if bar > settled and (back := end_of_spike(closes, bar, least)):
            bad[bar:back] = not (vouched[bar] or near_declared(bars, bar, back, splits))
            settled = back
    return bad


def _stray_closes(bars: Bars) -> Bools:
    """Mark each close that is far outside its own bar's range, where the closes next to it side with the range."""
    stray, edges = np.zeros(len(bars), dtype=bool), _within_range(bars.close, bars)
    for bar in np.flatnonzero(factor_between(bars.close, edges) > _FAR_OUTSIDE).tolist():
        beside = bars.close[[other for other in (bar - 1, bar + 1) if 0 <= other < len(bars)]]
        stray[bar] = np.all(factor_between(beside, edges[bar]) ** 2 < factor_between(beside, bars.close[bar]))
    return stray


def _bad_opens(bars: Bars) -> Bools:
    """Mark the opens that are far from the closes on both sides, or that are on another scale than their own close."""
    previous, edges = np.r_[bars.close[:1], bars.close[:-1]], _within_range(bars.close, bars)
    sizes = np.minimum(factor_between(bars.open, previous), factor_between(bars.open, bars.close))
    beyond = (bars.open - previous) * (bars.open - bars.close) > 0
    bad = factor_between(bars.close, edges) > _FAR_OUTSIDE
    bad |= factor_between(bars.open, _within_range(bars.open, bars)) > _FAR_OUTSIDE
    for bar in np.flatnonzero(beyond & (sizes >= LARGE)).tolist():
        bad[bar] |= sizes[bar] >= SPIKE_FACTOR or is_huge(bars.close, bar, sizes[bar])
    # An adjustment that the close lacks may be of a few percent, and shows only by putting it outside bar after bar.
    apart = beyond & (sizes > _APART)
    for outside in (
        (bars.close > edges * _ROUNDING) | (apart & (bars.close > bars.open)),
        (bars.close < edges / _ROUNDING) | (apart & (bars.close < bars.open)),
    ):
        if outside.any():
            bad |= pd.Series(outside).rolling(JUDGED_BARS, min_periods=5).mean().to_numpy() > 0.5
    return np.asarray(bad & ~np.isnan(bars.open))


def _within_range(prices: Floats, bars: Bars) -> Floats:
    """Return the nearest price between each bar's low and high, whichever way round they are, or NaN without them."""
    return np.clip(prices, np.minimum(bars.low, bars.high), np.maximum(bars.low, bars.high))
