"""The splits that the user declares. A ratio of 1 confirms that day's prices as real."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.feeds.bars import Bars
from walkfold.feeds.times import DAY, FREQUENCY_SAMPLE, SHORTEST_NIGHT, BarFrequency, moment_span, wall_times
from walkfold.utils.arrays import Bools, Floats, Ints

Splits = Mapping[int, float]
"""New shares for each old one, by the start of the ex-date in wall-clock nanoseconds."""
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
        prefix, _, date = key.rpartition("@")
        if prefix.lower() in ("", symbol.lower()):
            day, _ = moment_span(date, None, daily=True)
            declared[day] = ratio
    return declared


def first_bars(bars: Bars, splits: Splits) -> dict[int, int]:
    """Return, by its day, the position of the first bar that closes after each split whose ratio is not 1.

    A split after the last bar gets the position past the end.
    """
    real_splits = {day: ratio for day, ratio in splits.items() if ratio != 1}
    if not real_splits:
        return {}
    wall = wall_times(bars.local_times)
    long_bars = spans_days(wall)
    positions = {}
    for day, ratio in real_splits.items():
        bar, end = wall.searchsorted([day, day + DAY]).tolist()
        pauses = np.diff(wall[max(bar - 1, 0) : end])
        if long_bars and _shows_split(bars, bar - 1, ratio) and not _shows_split(bars, bar, ratio):
            # A week may be stamped with its first day.
            bar -= 1
        elif bar > 0 and pauses.max(initial=0) >= SHORTEST_NIGHT:
            # The day's session may begin after the end of another, where sessions run through midnight.
            bar += int(pauses.argmax())
        positions[day] = bar
    return positions


def spans_days(wall: Ints) -> bool:
    """Tell whether bars at these wall-clock times are longer than a day."""
    return BarFrequency.of(wall[:FREQUENCY_SAMPLE]).step > DAY


def _shows_split(bars: Bars, bar: int, ratio: float) -> bool:
    """Tell whether the move to this bar's close looks like a split that has not been adjusted for."""
    if not 0 < bar < len(bars):
        return False
    return _split_explains(bars.close[bar - 1], bars.close[bar], ratio)


def _split_explains(before: float, after: float, ratio: float) -> bool:
    """Tell whether adjusting for a split between two prices would make the move a smaller one."""
    move = np.log(after / before)
    return bool(abs(move + np.log(ratio)) < abs(move))


def apply_splits(bars: Bars, splits: Splits) -> Bars:
    """Divide the prices before each split by its ratio. The raw close and the volume stay as they are."""
    positions = first_bars(bars, splits)
    if not positions:
        return bars
    prices = {name: getattr(bars, name).copy() for name in ("open", "high", "low", "close")}
    long_bars = spans_days(wall_times(bars.local_times))
    for day, bar in positions.items():
        ratio = splits[day]
        for column in prices.values():
            column[:bar] /= ratio
        if long_bars and bar < len(bars) and _split_explains(bars.open[bar], bars.close[bar], ratio):
            # The split fell within the bar, whose high and low may each be from either side of it.
            prices["open"][bar] /= ratio
            prices["high"][bar] = prices["low"][bar] = np.nan
    return replace(bars, **prices)


def already_adjusted(bars: Bars, splits: Splits, covered: Bools) -> list[int]:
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
            is_adjusted = 0 < bar < len(bars) and not _shows_split(bars, bar, splits[day])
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
    """Return the split-adjusted volume, and the split adjustment factor: the last bar's shares per share of each bar.

    Splits are read from the large steps in `Bars.factor`. Some vendors have adjusted the volume already, though
    their close is raw, and then it is returned as it is.
    """
    steps = np.diff(np.log(bars.factor))
    is_split = np.abs(steps) > np.log(SMALLEST_SPLIT)
    if not is_split.any():
        return bars.volume, np.ones(len(bars))
    split_steps = np.where(is_split, steps, 0.0)
    shares = np.exp(np.r_[0.0, np.cumsum(split_steps)])
    split_factor = shares[-1] / shares
    if _is_raw_volume(bars.volume, split_steps):
        return bars.volume * split_factor, split_factor
    return bars.volume, split_factor


def _is_raw_volume(volume: Floats, split_steps: Floats) -> bool:
    """Tell whether volume jumps at splits, as it does unless it has been adjusted.

    At each split, the log change in median volume is expected to equal the split's log ratio if the volume is raw,
    and 0 if not. The evidence is the Gaussian log-likelihood ratio of the two, summed over the splits.
    """
    # A split often comes with a suspension, whose bars say nothing of the level.
    traded = pd.Series(volume).where(volume > 0)
    evidence = 0.0
    for bar in (np.flatnonzero(split_steps) + 1).tolist():
        step = split_steps[bar - 1]
        before = traded[max(bar - _VOLUME_BARS, 0) : bar].median()
        after = traded[bar : bar + _VOLUME_BARS].median()
        if before > 0 and after > 0:
            evidence += step * (np.log(after / before) - step / 2)
    return bool(evidence >= 0)


def adjusted_volume(bars: Bars) -> Floats:
    """Return volume in the units in which an account counts its positions: shares at the adjusted price."""
    volume, split_factor = split_volume(bars)
    return volume / bars.factor / split_factor
