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
from walkfold.utils.arrays import Floats, Ints

# Moves are sized as factors: a halving and a doubling are both 2.
LARGE = 1.8
SPIKE_FACTOR = 4
_LARGEST_REAL_MOVE = 8
OTHER_UNITS = 50
_SPLIT_RATIOS = np.array([*range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])
# The most bars that a spike may last before it is undone.
_LONGEST_SPIKE = 3

RECENT_BARS = 60
_FEWEST_BARS = 20
_DEVIATIONS = 8

SPLIT = "suspected_split"
UNITS = "suspected_units"
SPIKE = "suspected_tick"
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
        """The likeliest split, as new:old shares: the nearest common ratio or, if none is near, a whole number."""
        move = max(self.before / self.after, self.after / self.before)
        sizes = np.array([1.5, 2.5, *_SPLIT_RATIOS, 1000])
        size = sizes[np.abs(np.log(sizes / move)).argmin()]
        if abs(np.log(size / move)) > 0.15:
            size = round(move)
        # 1.5 is written as 3:2.
        fewer = 1 if size % 1 == 0 else 2
        more = size * fewer
        if self.after < self.before:
            return f"{more:.0f}:{fewer}"
        return f"{fewer}:{more:.0f}"

    def _prefix(self, several: bool) -> str:
        """Return the ``SYMBOL@`` that an option's value needs where the data has several symbols."""
        return f"{self.symbol}@" if several else ""

    def key(self, several: bool) -> str:
        """Return how --splits names the day."""
        return self._prefix(several) + self.date

    def drop_option(self, several: bool) -> Option:
        """Return the option that leaves a spike's bars out."""
        return Option("drop", ",".join(self._prefix(several) + moment for moment in self.doubtful))

    def split_option(self, several: bool, ratio: str) -> Option:
        """Return the option that adjusts for a split on the day. A ratio of 1 says that the move is real."""
        return Option("splits", f"{self.key(several)}={ratio}")

    def describe(self, several: bool) -> str:
        """Describe the jump, with the ways to settle it."""
        split = self.split_option(several, self.ratio)
        real = self.split_option(several, "1")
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
            advice = f"If it is bad, pass {self.drop_option(several)}. If the move is real, pass {real}."
        cause = _CAUSES[self.kind].format(self.ratio)
        back = " and back" if self.kind == SPIKE else ""
        what = f"On {self.date} the price goes from {self.before:.6g} to {self.after:.6g}{back}"
        return f"{what}, which may be {cause} or a real move.\n{advice}"

    def finding(self, several: bool) -> Finding:
        return Finding(self.kind, 1, with_flags(self.describe(several)), self.symbol, affects_run=True)


def explain(jumps: Sequence[Jump], several: bool) -> str:
    """Write the message of a run that stops at these jumps."""
    if len(jumps) == 1:
        return f"{jumps[0].symbol}: {jumps[0].describe(several)}"
    lines = [f"{len(jumps):,} jumps may not be real moves:"]
    for jump in jumps:
        remedy = str(jump.split_option(several, jump.ratio))
        if jump.kind == SPIKE:
            remedy = f"and back: {jump.drop_option(several)}, or {jump.split_option(several, '1')}"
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
    by_bar = {jump.bar: jump for jump in _between_closes(bars, adjustment, splits, least_spike)}
    for jump in _long_wicks(bars, splits):
        by_bar.setdefault(jump.bar, jump)
    return [by_bar[bar] for bar in sorted(by_bar)]


def _between_closes(bars: Bars, adjustment: Adjustment, splits: Splits, least_spike: float) -> list[Jump]:
    """Classify each large move from a close to the next open or close.

    The first explanation that fits wins: a spike if it is undone at once, a split if it comes overnight and is of
    such a size, or a change of units if it is too large to be real. Any other move is taken for a real one.
    """
    # An open that repeats the previous close is no open, and would hide the jump.
    lacks_open = np.isnan(bars.open) | repeats_close(bars.open, bars.close)
    opens = np.where(lacks_open, bars.close, bars.open)
    previous_closes = bars.close[:-1]
    sizes = np.maximum(factor_between(previous_closes, opens[1:]), factor_between(previous_closes, bars.close[1:]))
    candidates = np.flatnonzero(sizes >= min(SMALLEST_SPLIT, least_spike)) + 1
    if not len(candidates):
        return []
    wall = wall_times(bars.local_times)
    vouched = vouched_for(bars, splits)
    long_bars = spans_days(wall)
    jumps = []
    last_spike_end = 0
    for bar in candidates.tolist():
        if bar <= last_spike_end:
            continue
        before = bars.close[bar - 1]
        after = opens[bar]
        close = bars.close[bar]
        # A split falls between two days, which in a weekly bar may be after its open.
        if long_bars and factor_between(before, after) < SMALLEST_SPLIT:
            after = close
        spike_end = end_of_spike(bars.close, bar, least_spike)
        size = factor_between(before, close)
        kind = None
        if spike_end and (vouched[bar] or not near_declared(bars, bar, spike_end, splits)):
            if adjustment is not Adjustment.STATED or size >= SPIKE_FACTOR:
                kind = SPIKE
            after = close
            last_spike_end = spike_end
        elif _is_overnight(wall, bar) and size < OTHER_UNITS and _may_be_split(bars, bar, after, adjustment):
            kind = SPLIT
        elif size >= _least_suspect_move(bars, bar, adjustment):
            kind = UNITS
            after = close
        if kind and not vouched[bar]:
            jumps.append(_jump(bars, kind, slice(bar, spike_end or bar), before, after))
    return jumps


def _is_overnight(wall: Ints, bar: int) -> bool:
    is_new_day = wall[bar] // DAY > wall[bar - 1] // DAY
    return bool(is_new_day or wall[bar] - wall[bar - 1] >= SHORTEST_NIGHT)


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
    """Make the jump that begins at `span.start`. The span covers a spike's bars, and may be empty."""
    day = bars.local_times[span.start].tz_localize(None).normalize()
    doubtful = []
    for time in bars.local_times[span].tz_localize(None):
        is_date = time.value % DAY == 0
        doubtful.append(show_time(time) if is_date else time.isoformat())
    return Jump(bars.symbol, kind, span.start, show_time(day), before, after, tuple(doubtful))


def near_declared(bars: Bars, spike_start: int, spike_end: int, splits: Splits) -> bool:
    """Tell whether a declared split falls within a spike, both ends included.

    A split whose date is a day or two off leaves what looks like a spike.
    """
    return any(spike_start <= bar <= spike_end for bar in first_bars(bars, splits).values())


def _least_suspect_move(bars: Bars, bar: int, adjustment: Adjustment) -> float:
    """Return the factor from which a move is too large to be taken for real without asking.

    It is lower at the last close, which no next one confirms. The exception is a last fall in prices that are stated
    to be adjusted, since a stock that is delisted may well end in a collapse.
    """
    is_last = bar == len(bars) - 1
    is_stated = adjustment is Adjustment.STATED
    is_rise = bars.close[bar] > bars.close[bar - 1]
    if is_last and (is_rise or not is_stated):
        return SPIKE_FACTOR
    if is_stated:
        return OTHER_UNITS
    return _LARGEST_REAL_MOVE


def _may_be_split(bars: Bars, bar: int, after: float, adjustment: Adjustment) -> bool:
    """Tell whether the overnight move to the price `after` may be a split that the data is not adjusted for.

    Within 2% of a common ratio it always may. Otherwise it must be an outlier for this symbol, and either be
    roughly such a ratio, or be `LARGE` in data that has no adjusted close.
    """
    if adjustment in (Adjustment.CLOSE, Adjustment.STATED):
        return False
    before = bars.close[bar - 1]
    close = bars.close[bar]
    if factor_between(after, close) > factor_between(before, close):
        # It was undone by the close.
        return False
    size = float(factor_between(before, after))
    distance = np.abs(size / _SPLIT_RATIOS - 1).min()
    if distance <= 0.02:
        return True
    # A rescaled bar was exported after a later dividend or split, so its vendor would have caught one on this bar.
    is_rescaled = close != bars.raw_close[bar]
    tolerance = 0.035 if is_rescaled else 0.1
    is_three_for_two = abs(size / 1.5 - 1) <= 0.04
    is_large = size >= LARGE and adjustment is Adjustment.NONE
    return bool(distance <= tolerance or is_three_for_two or is_large) and is_huge(bars.close, bar, size)


def factor_between(first: Floats | float, second: Floats | float) -> Floats:
    """Return the larger price over the smaller, so that a halving and a doubling are both 2."""
    return np.maximum(first / second, second / first)


def is_huge(closes: Floats, bar: int, size: float) -> bool:
    """Tell whether a move is over eight standard deviations of the returns before it.

    Other jumps are left out of those, or one split would hide the next. Near the start, later returns are used too.

    Parameters
    ----------
    bar : int
        The position of the bar that moved. Up to `RECENT_BARS` returns before it count.
    size : float
        The move, as a factor of at least 1.
    """
    first = max(bar - RECENT_BARS - 1, 0)
    stop = max(bar + 1, _FEWEST_BARS)
    returns = np.diff(np.log(closes[first:stop]))
    if bar > 0:
        # The move itself.
        returns = np.delete(returns, bar - first - 1)
    ordinary = returns[np.abs(returns) < np.log(SMALLEST_SPLIT)]
    if not len(ordinary):
        return True
    volatility = np.sqrt(np.mean(ordinary**2))
    return bool(np.log(size) > _DEVIATIONS * volatility)


def end_of_spike(closes: Floats, bar: int, least: float) -> int | None:
    """Return the bar at which a huge move of at least the factor `least` is undone, if that is within three bars.

    Until then the closes must stay near the spike. Near means within a quarter of the move, on a log scale.
    """
    before = closes[bar - 1]
    size = float(factor_between(before, closes[bar]))
    if size < least:
        return None
    near = size**0.25
    for later in range(bar + 1, min(bar + 1 + _LONGEST_SPIKE, len(closes))):
        if factor_between(before, closes[later]) < near and is_huge(closes, bar, size):
            return later
        if factor_between(closes[bar], closes[later]) > near:
            break
    return None
