"""Prices that a run is compared with, and that are never traded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError, Option
from walkfold.feeds.bars import Bars
from walkfold.feeds.load import load_market
from walkfold.feeds.market import ends_early, period_unit
from walkfold.feeds.sources import advising_alone
from walkfold.feeds.times import DAY, LAPSE, are_dates, has_lapsed, show_time, wall_times
from walkfold.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One series, or several that are held at equal weight.

    Attributes
    ----------
    closes_after : int or None
        The `Bars.closes_after` of the account's bars, not of the benchmark's.
    """

    members: tuple[Bars, ...]
    closes_after: int | None = None

    @property
    def name(self) -> str:
        if len(self.members) == 1:
            return self.members[0].symbol
        return f"{len(self.members):,} symbols"

    def closes_at(self, times: pd.DatetimeIndex) -> Floats:
        """Return each member's latest adjusted close as of each of an account's closes.

        The result has shape (n_times, n_members), with NaN before a member's first bar and after it has ended.
        The benchmark must cover `times`, with bars that are no longer than the account's.
        """
        account_ends = bar_ends(times, self.closes_after, times)
        member_ends = [bar_ends(bars.times, bars.closes_after, times) for bars in self.members]
        benchmark_ends = np.unique(np.concatenate(member_ends))
        account_step = _median_step(account_ends)
        self._check_bar_length(benchmark_ends, account_ends, account_step)
        self._check_coverage(benchmark_ends, account_ends, account_step, times)
        columns = []
        for bars, ends in zip(self.members, member_ends, strict=True):
            closes = np.r_[np.nan, bars.close][ends.searchsorted(account_ends, "right")]
            if ends_early(ends[-1], benchmark_ends[-1]):
                closes[account_ends > ends[-1]] = np.nan
            columns.append(closes)
        return np.column_stack(columns)

    def _check_bar_length(self, ends: Ints, account_ends: Ints, account_step: int) -> None:
        """Refuse bars that are longer than the account's. Only those that span the account's dates are judged."""
        first = ends.searchsorted(account_ends[0], "right").clip(1) - 1
        from_first = ends[first:]
        spanning = from_first[: from_first.searchsorted(account_ends[-1]) + 1]
        if account_step > 0 and _median_step(spanning) > 1.5 * account_step:
            raise DataError(
                f"The benchmark {self.name} has longer bars than the data, so their returns cannot be compared.\n"
                f"Give it bars as short, with {Option('interval')} if it is a ticker, or lengthen the data's with "
                f"{Option('resample')}."
            )

    def _check_coverage(self, ends: Ints, account_ends: Ints, account_step: int, times: pd.DatetimeIndex) -> None:
        """Refuse a benchmark that starts after the account, has a long gap, or ends well before it."""
        ages = account_ends - ends[ends.searchsorted(account_ends, "right") - 1]
        # A few missing bars at the end may be its market's holidays.
        allowed_shortfall = max(account_step // 2, min(5 * account_step, LAPSE))
        is_missing = (account_ends < ends[0]) | has_lapsed(ages, account_step)
        if account_ends[-1] - ends[-1] > allowed_shortfall:
            is_missing |= account_ends > ends[-1]
        if is_missing.any():
            first, last = (show_time(time) for time in times[is_missing][[0, -1]])
            raise DataError(
                f"The benchmark {self.name} has no prices for {is_missing.sum():,} of the account's bars, from {first} "
                f"to {last}.\n"
                f"Give one that covers them, or cut the run with {Option('start')} or {Option('until')}."
            )


def _median_step(instants: Ints) -> int:
    if len(instants) < 2:
        return 0
    return int(np.median(np.diff(instants)))


def bar_ends(times: pd.DatetimeIndex, closes_after: int | None, account_times: pd.DatetimeIndex) -> Ints:
    """Return when bars end, in nanoseconds that compare with those of an account's bars.

    If both are intraday, that is the instant of each close. Otherwise it is the last date that each bar covers.
    """
    if are_dates(account_times) or are_dates(times):
        if unit := period_unit(times):
            times = times.to_period(unit).end_time
        return wall_times(times) // DAY * DAY
    if (times.tz is None) != (account_times.tz is None):
        raise DataError(
            f"Of the data and the benchmark, only one has a time zone. Give the other's with {Option('tz')}."
        )
    starts: Ints = np.asarray(times.as_unit("ns").asi8)
    if closes_after is None:
        closes_after = _median_step(starts)
    return starts + closes_after


def load_benchmark(source: Any, like: Any = None, closes_after: int | None = None) -> Benchmark | None:
    """Load the `benchmark` option. None, or a `Benchmark`, is returned as it is.

    Parameters
    ----------
    like : DataOptions, optional
        The run's options. Their dates and time zone apply, and for a ticker so does their `interval`.
    closes_after : int, optional
        The `Bars.closes_after` of the account's bars.
    """
    if source is None or isinstance(source, Benchmark):
        return source
    inherited = {name: getattr(like, name, None) for name in ("since", "until", "tz")}
    options = DataOptions.parse({"data": source} | inherited)
    [(first_source, _), *_] = options.each_source()
    try:
        with advising_alone(first_source):
            return Benchmark(load_market(options.at_interval_of(like)).members, closes_after)
    except DataError as error:
        raise DataError(f"The benchmark cannot be used: {error.message}") from error
