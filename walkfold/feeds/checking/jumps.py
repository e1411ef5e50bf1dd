"""Jumps that may be a split, a change of units or a bad price. Only the user can tell them from real moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from walkfold.errors import Option, with_flags
from walkfold.feeds.bars import Bars
from walkfold.feeds.checking.splits import SMALLEST_SPLIT, Splits, first_bars, spans_days, vouched_for
from walkfold.feeds.findings import Finding
from walkfold.feeds.opens import repeats_close
from walkfold.feeds.times import DAY, SHORTEST_NIGHT, show_time, wall_times
from walkfold.utils.arrays import Floats

# Moves are sized as factors: a halving and a doubling are both 2.
LARGE = 1.8
SPIKE_FACTOR = 4
_LARGEST_REAL_MOVE = 8
OTHER_UNITS = 50
_RATIOS = np.array([*range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])

RECENT_BARS = 60
_FEWEST_BARS = 20
_DEVIATIONS = 8

SPLIT, UNITS, SPIKE = "suspected_split", "suspected_units", "suspected_tick"
_CAUSES = {SPLIT: "a {} split", UNITS: "a change of units, a {} split, a bad price", SPIKE: "a bad price"}


class Adjustment(Enum):
    """What is known of a series' adjustment for splits, which decides the jumps that are asked about."""

    NONE = auto()
    CLOSE = auto()
    """It has an adjusted close."""
    LAGGING = auto()
    """It has one, but its earlier bars may have been written before the split."""
    STATED = auto()
    """The user says that it is adjusted."""


@dataclass(frozen=True)
class Jump:
    """A move that may not be a real one.

    Attributes
    ----------
    symbol : str
        Whose price moved.
    kind : str
        What it may be instead: `SPLIT`, `UNITS` or `SPIKE`.
    bar : int
        The position of the bar that the price jumped to.
    date : str
        That bar's local date, in ISO 8601.
    before, after : float
        The previous close, and that bar's open or close.
    doubtful : tuple of str
        For a spike, the local date or time of each bar that would have to go.
    """

    symbol: str
    kind: str
    bar: int
    date: str
    before: float
    after: float
    doubtful: tuple[str, ...] = ()

    @property
    def ratio(self) -> str:
        """The likeliest split, as new:old shares."""
        move = max(self.before / self.after, self.after / self.before)
        sizes = np.array([1.5, 2.5, *_RATIOS, 1000])
        size = sizes[np.abs(np.log(sizes / move)).argmin()]
        if abs(np.log(size / move)) > 0.15:
            size = round(move)
        more, fewer = (size, 1) if size % 1 == 0 else (2 * size, 2)
        return f"{more:.0f}:{fewer}" if self.after < self.before else f"{fewer}:{more:.0f}"

    def key(self, several: bool) -> str:
        """Return how --splits names the day."""
        return f"{self.symbol}@{self.date}" if several else self.date

    def dropping(self, several: bool) -> Option:
        """Return the option that leaves a spike's bars out."""
        owner = f"{self.symbol}@" if several else ""
        return Option("drop", ",".join(owner + moment for moment in self.doubtful))

    def splitting(self, several: bool, ratio: str) -> Option:
        """Return the option that adjusts for a split on the day. A ratio of 1 says that the move is real."""
        return Option("splits", f"{self.key(several)}={ratio}")

    def describe(self, several: bool) -> str:
        """Describe the jump, with the ways to settle it."""
        split = self.splitting(several, self.ratio)
        real = self.splitting(several, "1")
        if self.kind == SPLIT:
            advice = (
                f"For a split, pass {split}. If the prices are already adjusted, pass {Option('adjusted', True)}, or "
                f"{real} for this jump alone."
            )
        elif self.kind == UNITS:
            advice = (
                f"To rescale the earlier prices, pass {split}. Correct a bad price. If the move is real, pass {real}."
            )
        else:
            advice = f"If it is bad, pass {self.dropping(several)}. If the move is real, pass {real}."
        cause = _CAUSES[self.kind].format(self.ratio)
        back = " and back" if self.kind == SPIKE else ""
        what = f"On {self.date} the price goes from {self.before:.6g} to {self.after:.6g}{back}"
        return f"{what}, which may be {cause} or a real move.\n{advice}"

    def finding(self, several: bool) -> Finding:
        return Finding(self.kind, 1, with_flags(self.describe(several)), self.symbol, True)


def explain(jumps: Sequence[Jump], several: bool) -> str:
    """Write the message of a run that stops at these jumps."""
    if len(jumps) == 1:
        return f"{jumps[0].symbol}: {jumps[0].describe(several)}"
    lines = [f"{len(jumps):,} jumps may not be real moves:"]
    for jump in jumps:
        remedy = str(jump.splitting(several, jump.ratio))
        if jump.kind == SPIKE:
            remedy = f"and back: {jump.dropping(several)}, or {jump.splitting(several, '1')}"
        lines.append(f"  {jump.symbol}  {jump.date}  {jump.before:.6g} to {jump.after:.6g}  {remedy}")
    lines.append("Pass each split, change of units or bad price as shown, and each real move with =1 for its ratio.")
    if any(jump.kind == SPLIT for jump in jumps):
        lines.append(f"If the prices are already adjusted for splits, pass {Option('adjusted', True)}.")
    return "\n".join(lines)


def find_jumps(bars: Bars, adjustment: Adjustment, splits: Splits, least_spike: float = LARGE) -> list[Jump]:
    """Return the jumps to ask about.

    Parameters
    ----------
    adjustment : Adjustment
        The more that is known, the fewer jumps are suspect.
    splits : mapping
        The declared ones. No jump is returned for a day with a ratio of 1.
    least_spike : float
        The factor from which a move that is undone at once is asked about.
    """
    jumps = _between_closes(bars, adjustment, splits, least_spike) + _long_wicks(bars, splits)
    return sorted({jump.bar: jump for jump in reversed(jumps)}.values(), key=lambda jump: jump.bar)


def _between_closes(bars: Bars, adjustment: Adjustment, splits: Splits, least_spike: float) -> list[Jump]:
    # An open that repeats the previous close is no open, and would hide the jump.
    opens = np.where(np.isnan(bars.open) | repeats_close(bars.open, bars.close), bars.close, bars.open)[1:]
    sizes = np.maximum(factor_between(bars.close[:-1], opens), factor_between(bars.close[:-1], bars.close[1:]))
    candidates = (np.flatnonzero(sizes >= min(SMALLEST_SPLIT, least_spike)) + 1).tolist()
    if not candidates:
        return []
    wall, vouched = wall_times(bars.local_times), vouched_for(bars, splits)
    long_bars = spans_days(wall)
    jumps, settled = [], 0
    for bar in candidates:
        if bar <= settled:
            continue
        before, after, close = bars.close[bar - 1], opens[bar - 1], bars.close[bar]
        # A split falls between two days, which in a weekly bar may be after its open.
        if long_bars and factor_between(before, after) < SMALLEST_SPLIT:
            after = close
        overnight = wall[bar] // DAY > wall[bar - 1] // DAY or wall[bar] - wall[bar - 1] >= SHORTEST_NIGHT
        back = end_of_spike(bars.close, bar, least_spike)
        size = factor_between(before, close)
        if back and (vouched[bar] or not near_declared(bars, bar, back, splits)):
            kind = SPIKE if adjustment is not Adjustment.STATED or size >= SPIKE_FACTOR else None
            after, settled = close, back
        elif overnight and size < OTHER_UNITS and _may_be_split(bars, bar, after, adjustment):
            kind = SPLIT
        elif size >= _least_unreal_move(bars, bar, adjustment):
            kind, after = UNITS, close
        else:
            kind = None
        if kind and not vouched[bar]:
            jumps.append(_jump(bars, kind, slice(bar, back or bar), before, after))
    return jumps


def _long_wicks(bars: Bars, splits: Splits) -> list[Jump]:
    """Find each high or low that lies far beyond the rest of its bar, where it would trigger a stop."""
    above, below = wick_sizes(bars)
    is_long = (above >= _LARGEST_REAL_MOVE) | (below >= _LARGEST_REAL_MOVE)
    if not is_long.any():
        return []
    extremes = np.where(above >= _LARGEST_REAL_MOVE, bars.high, bars.low)
    doubtful = np.flatnonzero(is_long & ~vouched_for(bars, splits)).tolist()
    return [_jump(bars, SPIKE, slice(bar, bar + 1), bars.close[bar], extremes[bar]) for bar in doubtful]


def wick_sizes(bars: Bars) -> tuple[Floats, Floats]:
    """Return the factors by which each high lies above its bar's open and close, and each low below them."""
    return bars.high / np.fmax(bars.open, bars.close), np.fmin(bars.open, bars.close) / bars.low


def _jump(bars: Bars, kind: str, span: slice, before: float, after: float) -> Jump:
    times = bars.local_times[span].tz_localize(None)
    day = bars.local_times[span.start].tz_localize(None).normalize()
    doubtful = tuple(time.isoformat() if time.value % DAY else show_time(time) for time in times)
    return Jump(bars.symbol, kind, span.start, show_time(day), before, after, doubtful)


def near_declared(bars: Bars, bar: int, back: int, splits: Splits) -> bool:
    """Tell whether a declared split falls within a spike, as one that is a day or two off leaves what looks like one.

    Parameters
    ----------
    bar, back : int
        The positions at which the spike begins and at which it is undone. Both count as within it.
    """
    return any(bar <= first <= back for first in first_bars(bars, splits).values())


def _least_unreal_move(bars: Bars, bar: int, adjustment: Adjustment) -> float:
    """The last close has no next one to bear it out, though a stock that is delisted may well end in a collapse."""
    is_last, stated = bar == len(bars) - 1, adjustment is Adjustment.STATED
    if is_last and (not stated or bars.close[bar] > bars.close[bar - 1]):
        return SPIKE_FACTOR
    return OTHER_UNITS if stated else _LARGEST_REAL_MOVE


def _may_be_split(bars: Bars, bar: int, after: float, adjustment: Adjustment) -> bool:
    if adjustment in (Adjustment.CLOSE, Adjustment.STATED):
        return False
    closes, before = bars.close, bars.close[bar - 1]
    if factor_between(after, closes[bar]) > factor_between(before, closes[bar]):
        # It was undone by the close.
        return False
    size = float(factor_between(before, after))
    miss = np.abs(size / _RATIOS - 1).min()
    if miss <= 0.02:
        return True
    # A bar that has been rescaled was exported again after a later dividend or split, and so after its own.
    tolerance = 0.1 if closes[bar] == bars.raw_close[bar] else 0.035
    near_a_ratio = miss <= tolerance or abs(size / 1.5 - 1) <= 0.04
    large = size >= LARGE and adjustment is Adjustment.NONE
    return bool(near_a_ratio or large) and is_huge(closes, bar, size)


def factor_between(first: Floats | float, second: Floats | float) -> Floats:
    """Return the larger price over the smaller, so that a halving and a doubling are both 2."""
    return np.maximum(first / second, second / first)


def is_huge(closes: Floats, bar: int, size: float) -> bool:
    """Tell whether a move is over eight standard deviations of the returns before it.

    Other jumps are left out of those, or one split would hide the next. At the very start, later ones fill in.

    Parameters
    ----------
    bar : int
        The position of the bar that moved. Up to `RECENT_BARS` returns before it count.
    size : float
        The move, as a factor of at least 1.
    """
    first = max(bar - RECENT_BARS - 1, 0)
    returns = np.delete(np.diff(np.log(closes[first : max(bar + 1, _FEWEST_BARS)])), bar - first - 1 if bar else [])
    usual = returns[np.abs(returns) < np.log(SMALLEST_SPLIT)]
    return not len(usual) or bool(np.log(size) > _DEVIATIONS * np.sqrt(np.mean(usual**2)))


def end_of_spike(closes: Floats, bar: int, least: float) -> int | None:
    """Return the bar at which a huge move is undone at once, if that is within three bars."""
    before = closes[bar - 1]
    size = float(factor_between(before, closes[bar]))
    if size < least:
        return None
    for back in range(bar + 1, min(bar + 4, len(closes))):
        if factor_between(before, closes[back]) < size**0.25 and is_huge(closes, bar, size):
            return back
        if factor_between(closes[bar], closes[back]) > size**0.25:
            break
    return None
