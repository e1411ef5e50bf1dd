"""Prices that a run is compared with, and that are never traded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError
from walkfold.feeds.bars import Bars
from walkfold.feeds.load import load_market
from walkfold.feeds.market import all_times, period_unit
from walkfold.feeds.times import DAY, LAPSE, are_dates, show_time, wall_times
from walkfold.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One series, or several that are held at equal weight.

    Attributes
    ----------
    members : tuple of Bars
        Their adjusted closes count.
    """

    members: tuple[Bars, ...]

    @property
    def name(self) -> str:
        return self.members[0].symbol if len(self.members) == 1 else f"{len(self.members):,} others"

    def closes_at(self, times: pd.DatetimeIndex) -> Floats:
        """Return each member's latest close at each of an account's closes, or NaN before its first.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            The benchmark must cover them, with bars that are no longer than theirs.
        """
        ours = _ends(times, times)
        theirs = [_ends(bars.times, times) for bars in self.members]
        step = min((int(np.median(np.diff(ends))) for ends in theirs if len(ends) > 1), default=0)
        usual = int(np.median(np.diff(ours))) if len(ours) > 1 else step
        if step > 1.5 * usual:
            raise DataError(
                f"The benchmark {self.name} has longer bars than the data, so their returns cannot be compared.\n"
                "Give it bars as short, or lengthen the data's with --resample."
            )
        first, last = min(ends[0] for ends in theirs), max(ends[-1] for ends in theirs)
        # A few missing bars at the end may be its market's holidays.
        slack = max(usual // 2, min(5 * usual, LAPSE))
        if first > ours[0] or last + slack < ours[-1]:
            theirs_from, theirs_to = (
                show_time(time) for time in all_times([bars.times for bars in self.members])[[0, -1]]
            )
            raise DataError(
                f"The benchmark {self.name} runs from {theirs_from} to {theirs_to}, and the account from "
                f"{show_time(times[0])} to {show_time(times[-1])}.\n"
                "Give a longer one, or cut the run with --start or --until."
            )
        pairs = zip(self.members, theirs, strict=True)
        return np.column_stack([np.r_[np.nan, bars.close][ends.searchsorted(ours, "right")] for bars, ends in pairs])


def _ends(times: pd.DatetimeIndex, account: pd.DatetimeIndex) -> Ints:
    """Place bars on an account's clock: by the instant if it is intraday, else on the last date that each holds."""
    if are_dates(account) or are_dates(times):
        unit = period_unit(times)
        return wall_times(times.to_period(unit).end_time if unit else times) // DAY * DAY
    if (times.tz is None) != (account.tz is None):
        raise DataError("Of the data and the benchmark, only one has a time zone. Give the other's with --tz.")
    return np.asarray(times.as_unit("ns").asi8)


def load_benchmark(source: Any, like: Any = None) -> Benchmark | None:
    """Read the value of `benchmark`.

    Parameters
    ----------
    source : source of data, Benchmark or None
        The last two are returned as they are.
    like : DataOptions, optional
        Its dates, zone and `adjusted` apply, its `interval` to a ticker, and its formats where they are needed.
    """
    if source is None or isinstance(source, Benchmark):
        return source

    def settings(*names: str) -> dict[str, Any]:
        return {name: getattr(like, name, None) for name in names}

    given = {"data": source, **settings("since", "until", "tz", "adjusted")}
    if DataOptions.parse(given).tickers:
        given |= settings("interval")
    try:
        return Benchmark(load_market(DataOptions.parse(given)).members)
    except DataError:
        formats = settings("date_format", "decimal", "encoding")
        if not any(formats.values()):
            raise
        return Benchmark(load_market(DataOptions.parse(given | formats)).members)
