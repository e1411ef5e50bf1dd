"""The splits that the user declares. A ratio of 1 vouches for that day's prices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from walkfold.arrays import Bools
from walkfold.bars import Bars
from walkfold.timing import DAY, moment_span, wall_times

Splits = Mapping[int, float]
"""New shares for each old one, by the start of the first day that trades split, in wall-clock nanoseconds."""


def declared_for(symbol: str, splits: Mapping[str, float] | None) -> dict[int, float]:
    """Pick one symbol's splits from the option of that name."""
    declared = {}
    for key, ratio in (splits or {}).items():
        owner, _, date = key.rpartition("@")
        if owner.lower() in ("", symbol.lower()):
            declared[moment_span(date, None, True)[0]] = ratio
    return declared


def apply_splits(bars: Bars, splits: Splits) -> Bars:
    if not splits:
        return bars
    wall, divisor = wall_times(bars.local_times), np.ones(len(bars))
    for start, ratio in splits.items():
        divisor[wall < start] *= ratio
    return replace(
        bars, open=bars.open / divisor, high=bars.high / divisor, low=bars.low / divisor, close=bars.close / divisor
    )


def allowed_for(bars: Bars, splits: Splits) -> list[int]:
    """Return the days of the splits that the closes do not show, and so have been adjusted for."""
    wall, days = wall_times(bars.local_times), []
    for day, ratio in splits.items():
        bar = int(wall.searchsorted(day))
        if ratio != 1 and 0 < bar < len(bars):
            move = np.log(bars.close[bar] / bars.close[bar - 1])
            if abs(move + np.log(ratio)) >= abs(move):
                days.append(day)
    return days


def vouched_for(bars: Bars, splits: Splits) -> Bools:
    """Mark the bars of the days that were declared with a ratio of 1."""
    days = [day // DAY for day, ratio in splits.items() if ratio == 1]
    if not days:
        return np.zeros(len(bars), dtype=bool)
    return np.isin(wall_times(bars.local_times) // DAY, days)
