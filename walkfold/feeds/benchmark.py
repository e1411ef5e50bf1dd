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
    members : tuple of Bars
        Their adjusted closes count.
    closes_after : int or None
        That of the account's bars, as `Bars` has it.
    """

    members: tuple[Bars, ...]
    closes_after: int | None = None

    @property
    def name(self) -> str:
        return self.members[0].symbol if len(self.members) == 1 else f"{len(self.members):,} symbols"

    def closes_at(self, times: pd.DatetimeIndex) -> Floats:
        """Return each member's latest close at each of an account's closes, or NaN before its first and after its end.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            The benchmark must cover them, with bars that are no longer than theirs.
        """
        ours = _ends(times, self.closes_after, times)
        theirs = [_ends(bars.times, bars.closes_after, times) for bars in self.members]
        known = np.unique(np.concatenate(theirs))
        usual, within = _step(ours), known[known.searchsorted(ours[0], "right").clip(1) - 1 :]
        if _step(within[: within.searchsorted(ours[-1]) + 1]) > 1.5 * usual > 0:
            raise DataError(
                f"The benchmark {self.name} has longer bars than the data, so their returns cannot be compared.\n"
                f"Give it bars as short, with {Option('interval')} if it is a ticker, or lengthen the data's with "
                f"{Option('resample')}."
            )
        ages = ours - known[known.searchsorted(ours, "right") - 1]
        # A few missing bars at the end may be its market's holidays.
        is_cut_short = ours[-1] - known[-1] > max(usual // 2, min(5 * usual, LAPSE))
        is_missing = (ours < known[0]) | has_lapsed(ages, usual) | ((ours > known[-1]) & is_cut_short)
        if is_missing.any():
            first, last = (show_time(time) for time in times[is_missing][[0, -1]])
            raise DataError(
                f"The benchmark {self.name} has no prices for {is_missing.sum():,} of the account's bars, from {first} "
                f"to {last}.\n"
                f"Give one that covers them, or cut the run with {Option('start')} or {Option('until')}."
            )
        columns = []
        for bars, ends in zip(self.members, theirs, strict=True):
            closes = np.r_[np.nan, bars.close][ends.searchsorted(ours, "right")]
            if ends_early(ends[-1], known[-1]):
                closes[ours > ends[-1]] = np.nan
            columns.append(closes)
        return np.column_stack(columns)


def _step(instants: Ints) -> int:
    return int(np.median(np.diff(instants))) if len(instants) > 1 else 0


def _ends(times: pd.DatetimeIndex, closes_after: int | None, account: pd.DatetimeIndex) -> Ints:
    """Place bars on an account's clock: at their close if it is intraday, else on the last date that each holds."""
    if are_dates(account) or are_dates(times):
        unit = period_unit(times)
        return wall_times(times.to_period(unit).end_time if unit else times) // DAY * DAY
    if (times.tz is None) != (account.tz is None):
        raise DataError(
            f"Of the data and the benchmark, only one has a time zone. Give the other's with {Option('tz')}."
        )
    starts: Ints = np.asarray(times.as_unit("ns").asi8)
    return starts + (_step(starts) if closes_after is None else closes_after)


def load_benchmark(source: Any, like: Any = None, closes_after: int | None = None) -> Benchmark | None:
    """Read the value of `benchmark`.

    Parameters
    ----------
    source : source of data, Benchmark or None
        The last two are returned as they are.
    like : DataOptions, optional
        Its dates and its zone apply, and its `interval` to a ticker.
    closes_after : int, optional
        That of the account's bars, as `Bars` has it.
    """
    if source is None or isinstance(source, Benchmark):
        return source
    options = DataOptions.parse(
        {"data": source} | {name: getattr(like, name, None) for name in ("since", "until", "tz")}
    )
    [(name, _), *_] = options.each_source()
    try:
        with advising_alone(name):
            return Benchmark(load_market(options.at_interval_of(like)).members, closes_after)
    except DataError as error:
        raise DataError(f"The benchmark cannot be used: {error.message}") from error
