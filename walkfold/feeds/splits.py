"""Splits in prices that carry no adjustment: apply those declared, and find those suspected."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from walkfold.bars import Bars
from walkfold.feeds.findings import Finding
from walkfold.timing import DAY, moment_span, wall_times

SUSPECTED_SPLIT = "suspected_split"
# Real moves land on 3:2 too often for it to count.
_RATIOS = np.array([*range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])
_TOLERANCE = 0.02


def declared_for(symbol: str, splits: Mapping[str, float]) -> dict[int, float]:
    """Return the new shares for each old one, by the start of the first day that trades split."""
    keys = {key: key.rpartition("@") for key in splits}
    return {
        moment_span(date, None, True)[0]: splits[key]
        for key, (owner, _, date) in keys.items()
        if owner.lower() in ("", symbol.lower())
    }


def apply_splits(bars: Bars, splits: Mapping[int, float]) -> Bars:
    wall, divisor = wall_times(bars.local_times), np.ones(len(bars))
    for start, ratio in splits.items():
        divisor[wall < start] *= ratio
    return replace(
        bars, open=bars.open / divisor, high=bars.high / divisor, low=bars.low / divisor, close=bars.close / divisor
    )


def suspected_splits(bars: Bars, declared: Mapping[int, float], several: bool) -> Iterator[Finding]:
    """Find overnight jumps near a common ratio. One that was declared with a ratio of 1 is a real move."""
    days = wall_times(bars.local_times) // DAY
    # An open that repeats the previous close is no open, and would hide the jump.
    after = np.where(np.isnan(bars.open[1:]) | (bars.open[1:] == bars.close[:-1]), bars.close[1:], bars.open[1:])
    jumps = bars.close[:-1] / after
    sizes = np.maximum(jumps, 1 / jumps)
    for bar in np.flatnonzero((sizes > _RATIOS[0] * (1 - _TOLERANCE)) & (np.diff(days) > 0)):
        misses = np.abs(sizes[bar] / _RATIOS - 1)
        if misses.min() > _TOLERANCE or declared.get(int(days[bar + 1]) * DAY) == 1:
            continue
        ratio = f"{_RATIOS[misses.argmin()]}:1" if jumps[bar] > 1 else f"1:{_RATIOS[misses.argmin()]}"
        date = bars.local_times[bar + 1].date().isoformat()
        key = f"{bars.symbol}@{date}" if several else date
        message = (
            f"On {date} the price goes overnight from {bars.close[bar]:.6g} to {after[bar]:.6g}, which may be a "
            f"{ratio} split or a real move.\nFor a split, pass --splits {key}={ratio}. If the prices are already "
            f"adjusted, pass --adjusted, or --splits {key}=1 for this jump alone."
        )
        yield Finding(SUSPECTED_SPLIT, 1, message, bars.symbol, affects_run=True)
