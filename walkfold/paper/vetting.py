"""Keep doubtful bars from an account. A jump stops the step as it stops a run, and a doubtful newest bar waits."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds import Bars
from walkfold.feeds.checking.jumps import (
    LARGE,
    OTHER_UNITS,
    SPIKE_FACTOR,
    SPLIT,
    Adjustment,
    explain,
    factor_between,
    find_jumps,
    is_huge,
)
from walkfold.feeds.checking.splits import Splits, declared_for, vouched_for
from walkfold.feeds.checking.ticks import without_bad_ticks
from walkfold.feeds.times import DAY, has_lapsed, show_time
from walkfold.paper.settings import PaperConfig

_IMPLAUSIBLE_MOVE = 1.3


@dataclass(eq=False)
class Vetting:
    """The checks of one step, and what they found.

    Attributes
    ----------
    config : PaperConfig
        Its `splits` and `adjusted` say which moves the user vouches for.
    several : bool
        Whether the source holds several symbols.
    held_before : dict
        The time of each symbol's bar that waited at the last step, which a short export may no longer hold.
    waiting : list of str
        Why bars wait.
    held : dict
        The time of each symbol's bar whose price is in doubt.
    vouched_until : dict
        The time, in ISO 8601, up to which this step's --adjusted or --splits DATE=1 has passed each symbol's bars.
    notes : list of str
        The bad prices that were left out of new bars.
    unlisted : set of str
        The account's symbols for which their vendor has sent no prices.
    delisted : set of str
        Those of them that the vendor says it does not list.
    """

    config: PaperConfig
    several: bool
    held_before: dict[str, int] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    held: dict[str, int] = field(default_factory=dict)
    vouched_until: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unlisted: set[str] = field(default_factory=set)
    delisted: set[str] = field(default_factory=set)

    def is_misdated(self, members: list[Bars], newest: pd.Timestamp, gap: int, step: int) -> bool:
        """Tell whether the newest time lies so far ahead that, were it mistyped, every true bar would come too late.

        Parameters
        ----------
        gap, step : int
            The nanoseconds since the time before it, and the usual number between bars.
        """
        owners = [bars for bars in members if bars.times[-1] == newest]
        if not has_lapsed(gap, step) or any(vouched_for(bars, self._splits(bars))[-1] for bars in owners):
            return False
        self._wait(owners[0], f"it comes {gap // DAY} days after the one before")
        return True

    def checked(self, bars: Bars, first_new: int, adjustment: Adjustment, is_newest: bool = True) -> Bars:
        """Return the bars that can be trusted.

        Parameters
        ----------
        first_new : int
            The position of the first to check. Those before it are in the journal, and are not asked about.
        adjustment : Adjustment
            How far the source is known to have adjusted for splits.
        is_newest : bool
            Whether the last bar has none after it to bear it out, so that it waits if in doubt.
        """
        splits = self._splits(bars)
        good, findings = without_bad_ticks(bars, splits)
        if first_new == len(bars):
            return good
        start = int(good.times.searchsorted(bars.times[first_new]))
        # A bar that had to wait is not borne out if the next one undoes it.
        least_spike = _IMPLAUSIBLE_MOVE if first_new else LARGE
        jumps = [jump for jump in find_jumps(good, adjustment, splits, least_spike) if jump.bar >= start]
        last, doubt = len(good) - 1, None
        if is_newest and good.times[last] != bars.times[-1]:
            doubt = f"its close of {bars.raw_close[-1]:.6g} is far outside its high and low"
        elif is_newest and not any(jump.kind == SPLIT and jump.bar == last for jump in jumps):
            doubt = _implausible_move(good, adjustment, splits)
            if doubt:
                good, jumps = good.take(slice(last)), [jump for jump in jumps if jump.bar < last]
        if jumps:
            raise DataError(explain(jumps, self.several))
        if doubt:
            self._wait(bars, doubt)
            self.held[bars.symbol] = bars.times[-1].value
        elif _count_prices(good, start) < _count_prices(bars, first_new):
            self.notes += [f"{bars.symbol}: {finding.message}" for finding in findings]
        if self.config.adjusted or 1 in splits.values():
            self.vouched_until.setdefault(bars.symbol, good.times[-1].isoformat())
        return good

    def check_seam(self, journalled: Bars, new: Bars) -> bool:
        """Check the first new bar against the journal. Returns whether it waits."""
        closes, unknown = np.r_[journalled.close, new.close[0]], np.full(len(journalled) + 1, np.nan)
        joined = replace(
            journalled,
            times=journalled.times.append(
                new.times[:1].tz_convert(journalled.times.tz) if new.times.tz else new.times[:1]
            ),
            open=np.r_[unknown[1:], new.open[0]],
            high=unknown,
            low=unknown,
            close=closes,
            raw_close=closes,
            volume=unknown,
        )
        # No export has adjusted the one for the other, whatever its columns are called.
        adjustment = Adjustment.STATED if self.config.adjusted else Adjustment.NONE
        follows_one_held = journalled.times[-1].value < self.held_before.get(new.symbol, 0) < new.times[0].value
        trusted = self.checked(joined, len(journalled), adjustment, len(new) == 1 and not follows_one_held)
        return bool(trusted.times[-1] != joined.times[-1])

    def _splits(self, bars: Bars) -> Splits:
        return declared_for(bars.symbol, self.config.splits)

    def _wait(self, bars: Bars, why: str) -> None:
        time = bars.local_times[-1]
        key = f"{bars.symbol}@{time.date()}" if self.several else time.date()
        self.waiting.append(
            f"{bars.symbol}: the bar of {show_time(time)} waits, since {why}. It is taken once it is corrected, or "
            f"the next bar bears it out, or you confirm it with --splits {key}=1."
        )


def _count_prices(bars: Bars, first: int) -> int:
    return len(bars) - first + int(np.isfinite(bars.open[first:]).sum())


def _implausible_move(bars: Bars, adjustment: Adjustment, splits: Splits) -> str | None:
    """Say why the last close is hard to believe, if it is."""
    last = len(bars) - 1
    if not last or vouched_for(bars, splits)[last]:
        return None
    size = float(factor_between(*bars.close[-2:]))
    huge = size >= _IMPLAUSIBLE_MOVE and adjustment is not Adjustment.STATED and is_huge(bars.close, last, size)
    if huge or size >= SPIKE_FACTOR:
        before, after = bars.close[-2:]
    elif factor_between(*bars.raw_close[-2:]) >= OTHER_UNITS:
        before, after = bars.raw_close[-2:]
    else:
        return None
    return f"its close is {after / before:.3g} times the one before"
