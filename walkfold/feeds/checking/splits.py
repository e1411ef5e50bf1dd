"""The splits that the user declares. A ratio of 1 vouches for that day's prices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.feeds.bars import Bars
from walkfold.feeds.times import DAY, SHORTEST_NIGHT, BarFrequency, moment_span, wall_times
from walkfold.utils.arrays import Bools, Floats, Ints

Splits = Mapping[int, float]
"""New shares for each old one, by the start of the first day that trades split, in wall-clock nanoseconds."""
SMALLEST_SPLIT = 1.5 / 1.04
"""The least factor of a move that may be taken for a split."""
_VOLUME_BARS = 20


def declared_for(symbol: str, splits: Mapping[str, float] | None) -> dict[int, float]:
    """Pick one symbol's splits from the option of that name.

    Parameters
    ----------
    symbol : str
        Matched in any case. A split that names no symbol applies too.
    splits : mapping or None
        Ratios by ``[SYMBOL@]DATE``.
    """
    declared = {}
    for key, ratio in (splits or {}).items():
        owner, _, date = key.rpartition("@")
        if owner.lower() in ("", symbol.lower()):
            declared[moment_span(date, None, True)[0]] = ratio
    return declared


def first_bars(bars: Bars, splits: Splits) -> dict[int, int]:
    """Return, by its day, the position of the first bar that closes after each real split.

    Parameters
    ----------
    bars : Bars
        One symbol's. A split after the last of them gets the position past the end.
    """
    real = {day: ratio for day, ratio in splits.items() if ratio != 1}
    if not real:
        return {}
    wall, found = wall_times(bars.local_times), {}
    long_bars = spans_days(wall)
    for day, ratio in real.items():
        bar, end = wall.searchsorted([day, day + DAY]).tolist()
        pauses = np.diff(wall[max(bar - 1, 0) : end])
        if long_bars and _shows(bars, bar - 1, ratio) and not _shows(bars, bar, ratio):
            # A week may be stamped with its first day.
            bar -= 1
        elif bar and pauses.max(initial=0) >= SHORTEST_NIGHT:
            # The day's session may begin after the end of another, where sessions run through midnight.
            bar += int(pauses.argmax())
        found[day] = bar
    return found


def spans_days(wall: Ints) -> bool:
    """Tell whether bars are longer than a day.

    Parameters
    ----------
    wall : numpy.ndarray
        Their local wall-clock nanoseconds, of which the first 50,000 count.
    """
    return BarFrequency.of(wall[:50_000]).step > DAY


def _shows(bars: Bars, bar: int, ratio: float) -> bool:
    """Tell whether a split would make the move to this bar's close a smaller one."""
    if not 0 < bar < len(bars):
        return False
    move = np.log(bars.close[bar] / bars.close[bar - 1])
    return bool(abs(move + np.log(ratio)) < abs(move))


def apply_splits(bars: Bars, splits: Splits) -> Bars:
    """Divide the prices before each split by its ratio.

    Parameters
    ----------
    bars : Bars
        Not yet adjusted for these splits. Their raw close and volume stay as they are.
    """
    firsts = first_bars(bars, splits)
    if not firsts:
        return bars
    prices = {name: getattr(bars, name).copy() for name in ("open", "high", "low", "close")}
    long_bars = spans_days(wall_times(bars.local_times))
    for day, bar in firsts.items():
        for column in prices.values():
            column[:bar] /= splits[day]
        if long_bars and bar < len(bars):
            move = np.log(bars.close[bar] / bars.open[bar])
            if abs(move + np.log(splits[day])) < abs(move):
                # The split fell within the bar, whose high and low may each be from either side of it.
                prices["open"][bar] /= splits[day]
                prices["high"][bar] = prices["low"][bar] = np.nan
    return replace(bars, **prices)


def allowed_for(bars: Bars, splits: Splits, covered: Bools) -> list[int]:
    """Return the days of the splits that the closes have been adjusted for already.

    Parameters
    ----------
    covered : numpy.ndarray
        Marks the bars for which the source has an adjustment. That decides for splits too small to show in the closes.
    """
    days = []
    for day, bar in first_bars(bars, splits).items():
        if max(splits[day], 1 / splits[day]) < SMALLEST_SPLIT:
            # The closes cannot tell so small a one from a real move.
            is_adjusted = bool(covered[min(bar, len(bars) - 1)])
        else:
            is_adjusted = 0 < bar < len(bars) and not _shows(bars, bar, splits[day])
        if is_adjusted:
            days.append(day)
    return days


def vouched_for(bars: Bars, splits: Splits) -> Bools:
    """Mark the bars of the days that were declared with a ratio of 1."""
    days = [day // DAY for day, ratio in splits.items() if ratio == 1]
    if not days:
        return np.zeros(len(bars), dtype=bool)
    return np.isin(wall_times(bars.local_times) // DAY, days)


def split_volume(bars: Bars) -> tuple[Floats, Floats]:
    """Return volume in the shares of the last bar and how many of those each bar's share made.

    Parameters
    ----------
    bars : Bars
        Some vendors have adjusted the volume though their close is raw, which shows in its level around a split.
    """
    steps = np.diff(np.log(bars.factor))
    splits = np.flatnonzero(np.abs(steps) > np.log(SMALLEST_SPLIT))
    if not len(splits):
        return bars.volume, np.ones(len(bars))
    shares = np.exp(np.r_[0.0, np.cumsum(np.where(np.isin(np.arange(len(steps)), splits), steps, 0.0))])
    # A split often comes with a suspension, whose bars say nothing of the level.
    volume = pd.Series(bars.volume).where(bars.volume > 0)
    evidence = 0.0
    for split in splits.tolist():
        before, after = (
            volume[max(split + 1 - _VOLUME_BARS, 0) : split + 1],
            volume[split + 1 : split + 1 + _VOLUME_BARS],
        )
        if before.median() > 0 and after.median() > 0:
            evidence += steps[split] * (np.log(after.median() / before.median()) - steps[split] / 2)
    per_share = shares[-1] / shares
    return bars.volume * per_share if evidence >= 0 else bars.volume, per_share


def adjusted_volume(bars: Bars) -> Floats:
    """Return volume in the units in which an account counts its positions: shares at the adjusted price."""
    volume, per_share = split_volume(bars)
    return volume / bars.factor / per_share
