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
    has_several_symbols : bool
        Whether the source does, so that advice must name the symbol.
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
    delisted : set of str
        The account's symbols that their vendor says it does not list.
    unread : dict
        Why the source gave no bars of some of the account's symbols, where it has a file or a ticker for them.
    closed_times : dict
        The times of each symbol's closed bars, before a pair's are cut to those that both legs have.
    """

    config: PaperConfig
    has_several_symbols: bool
    held_before: dict[str, int] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    held: dict[str, int] = field(default_factory=dict)
    vouched_until: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    delisted: set[str] = field(default_factory=set)
    unread: dict[str, str] = field(default_factory=dict)
    closed_times: dict[str, pd.DatetimeIndex] = field(default_factory=dict)

    def is_misdated(self, members: list[Bars], newest: pd.Timestamp, gap: int, step: int) -> bool:
        """Tell whether the newest time lies so far ahead that, were it mistyped, every true bar would come too late.

        `gap` is the nanoseconds since the time before it, and `step` the usual number between bars.
        """
        if not has_lapsed(gap, step):
            return False
        with_newest = [bars for bars in members if bars.times[-1] == newest]
        if any(vouched_for(bars, self._splits(bars))[-1] for bars in with_newest):
            return False
        self._wait(with_newest[0], f"it comes {gap // DAY} days after the one before")
        return True

    def checked(self, bars: Bars, first_new: int, adjustment: Adjustment, is_newest: bool = True) -> Bars:
        """Return the bars that can be trusted, or raise a `DataError` for a jump among the new ones.

        Bad ticks are left out, as in a backtest. A doubtful newest bar waits, since only the next one can tell a bad
        price from a real move. One that looks like a split raises at once.

        Parameters
        ----------
        first_new : int
            The position of the first to check. Those before it are in the journal, and are not checked again.
        adjustment : Adjustment
            How far the source is known to have adjusted for splits.
        is_newest : bool
            Whether the last bar has none after it to bear it out, so that it waits if in doubt.
        """
        splits = self._splits(bars)
        clean, findings = without_bad_ticks(bars, splits)
        if first_new == len(bars):
            return clean
        start = int(clean.times.searchsorted(bars.times[first_new]))
        # A bar that had to wait is not borne out if the next one undoes it.
        least_spike = _IMPLAUSIBLE_MOVE if first_new else LARGE
        jumps = [jump for jump in find_jumps(clean, adjustment, splits, least_spike) if jump.bar >= start]
        last = len(clean) - 1
        doubt = None
        if is_newest and clean.times[last] != bars.times[-1]:
            # It has been left out as a bad tick, but may yet be corrected.
            doubt = f"its close of {bars.raw_close[-1]:.6g} is far outside its high and low"
        elif is_newest and not any(jump.kind == SPLIT and jump.bar == last for jump in jumps):
            doubt = _implausible_move(clean, adjustment, splits)
            if doubt:
                clean = clean.take(slice(last))
                jumps = [jump for jump in jumps if jump.bar < last]
        if jumps:
            raise DataError(explain(jumps, self.has_several_symbols))
        if doubt:
            self._wait(bars, doubt)
            self.held[bars.symbol] = bars.times[-1].value
        elif _count_prices(clean, start) < _count_prices(bars, first_new):
            self.notes += [f"{bars.symbol}: {finding.message}" for finding in findings]
        if self.config.adjusted or 1 in splits.values():
            self.vouched_until.setdefault(bars.symbol, clean.times[-1].isoformat())
        return clean

    def check_seam(self, journalled: Bars, new: Bars) -> bool:
        """Check the first new bar against the journal, and tell whether it waits.

        The bar is appended to the journalled closes, and that series gets the checks of any other.
        """
        first_time = new.times[:1]
        if first_time.tz:
            first_time = first_time.tz_convert(journalled.times.tz)
        closes = np.r_[journalled.close, new.close[0]]
        unknown = np.full(len(journalled) + 1, np.nan)
        joined = replace(
            journalled,
            times=journalled.times.append(first_time),
            open=np.r_[unknown[1:], new.open[0]],
            high=unknown,
            low=unknown,
            close=closes,
            raw_close=closes,
            volume=unknown,
        )
        # The source cannot have adjusted the journal's prices for a split, whatever its columns are called.
        adjustment = Adjustment.STATED if self.config.adjusted else Adjustment.NONE
        # A bar that waited at the last step bears this one out, even if the source no longer holds it.
        held_time = self.held_before.get(new.symbol, 0)
        follows_held_bar = journalled.times[-1].value < held_time < new.times[0].value
        stands_alone = len(new) == 1 and not follows_held_bar
        trusted = self.checked(joined, len(journalled), adjustment, is_newest=stands_alone)
        return bool(trusted.times[-1] != joined.times[-1])

    def _splits(self, bars: Bars) -> Splits:
        return declared_for(bars.symbol, self.config.splits)

    def _wait(self, bars: Bars, why: str) -> None:
        time = bars.local_times[-1]
        key = f"{bars.symbol}@{time.date()}" if self.has_several_symbols else time.date()
        self.waiting.append(
            f"{bars.symbol}: the bar of {show_time(time)} waits, since {why}. It is taken once it is corrected, or "
            f"the next bar confirms it, or you pass --splits {key}=1."
        )


def _count_prices(bars: Bars, first: int) -> int:
    """Count the closes and the opens from a bar on. Leaving out a bad tick lowers that count."""
    return len(bars) - first + int(np.isfinite(bars.open[first:]).sum())


def _implausible_move(bars: Bars, adjustment: Adjustment, splits: Splits) -> str | None:
    """Say why the last close is hard to believe, if it is."""
    last = len(bars) - 1
    if not last or vouched_for(bars, splits)[last]:
        return None
    factor = float(factor_between(*bars.close[-2:]))
    is_suspect = factor >= _IMPLAUSIBLE_MOVE and adjustment is not Adjustment.STATED
    if (is_suspect and is_huge(bars.close, last, factor)) or factor >= SPIKE_FACTOR:
        before, after = bars.close[-2:]
    elif factor_between(*bars.raw_close[-2:]) >= OTHER_UNITS:
        before, after = bars.raw_close[-2:]
    else:
        return None
    return f"its close is {after / before:.3g} times the one before"
