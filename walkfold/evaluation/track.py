"""A track record, and the stretch of time that each of its returns covers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from walkfold.config import Span
from walkfold.feeds import BarFrequency, Bars
from walkfold.feeds.benchmark import bar_ends
from walkfold.feeds.market import period_unit
from walkfold.feeds.resample import resample
from walkfold.feeds.times import DAY, are_dates, bars_per_year, has_lapsed, show_time, wall_times
from walkfold.result import Result
from walkfold.utils.arrays import Bools, Floats, Ints

OPENING = 100.0
"""What returns are compounded from."""
FEWEST_RETURNS = 3


@dataclass(frozen=True, eq=False)
class Track:
    """One series of returns, as the value of an investment in it.

    Attributes
    ----------
    opening : pandas.Timestamp
        When the first return began.
    times : pandas.DatetimeIndex
        The stamp of each return, shape (n_returns,).
    curve : numpy.ndarray
        `OPENING`, and then the value after each return, shape (n_returns + 1,). Only the last may be zero or less.
    is_compounded : bool
        Whether it was given as returns. What happened in a gap is then unknown, where a price would have included it.
    findings : tuple of str
        What was odd in its source.
    run : Result or None
        The backtest that it was taken from.
    """

    name: str
    opening: pd.Timestamp
    times: pd.DatetimeIndex
    curve: Floats
    is_compounded: bool = False
    findings: tuple[str, ...] = ()
    run: Result | None = None

    @classmethod
    def of_returns(cls, name: str, times: pd.DatetimeIndex, returns: Floats) -> "Track":
        """Compound simple returns. The first began one bar before its stamp."""
        curve = compound(returns)
        return cls(name, _one_bar_before(times), times, curve, is_compounded=True)

    @classmethod
    def of_prices(cls, name: str, times: pd.DatetimeIndex, prices: Floats) -> "Track":
        """Rebase prices, of which the first only opens the record."""
        return cls(name, times[0], times[1:], OPENING * prices / prices[0])

    def until_ruin(self) -> "Track":
        """End the record where nothing is left."""
        ruined = np.flatnonzero(self.curve[:-1] <= 0)
        if not len(ruined):
            return self
        count = int(ruined[0])
        finding = f"The {len(self.times) - count:,} returns after the total loss are left out."
        findings = (*self.findings, finding) if self.is_compounded else self.findings
        return replace(self, times=self.times[:count], curve=self.curve[: count + 1], findings=findings)

    def resampled(self, span: Span) -> "Track":
        """Compound the returns within each span. The last is dropped if more of its bars are due."""
        # Bars must have positive prices, which a ruined curve has not, so it goes along as another column.
        ones = np.ones(len(self.times))
        bars = Bars(self.name, self.times, ones, ones, ones, ones, ones, ones, extra={"curve": self.curve[1:]})
        merged = resample(bars, span)
        opening = self.opening
        if are_dates(merged.times) and not are_dates(self.times):
            opening = _one_bar_before(merged.times)
        return replace(self, opening=opening, times=merged.times, curve=np.r_[OPENING, merged.extra["curve"]])

    @property
    def all_times(self) -> pd.DatetimeIndex:
        """The time of each value of `curve`."""
        return self.times.insert(0, self.opening)

    @property
    def span(self) -> str:
        """Its first and last return, for a message."""
        return f"{show_time(self.times[0])} to {show_time(self.times[-1])}"

    @cached_property
    def unit(self) -> str | None:
        """The calendar period, such as ``M``, that each return covers, if there is one."""
        return period_unit(self.times)

    @cached_property
    def step(self) -> int:
        """The usual length of a bar, in nanoseconds."""
        instants = self.all_times.as_unit("ns").asi8
        return int(np.median(np.diff(instants)))

    @cached_property
    def follows_gap(self) -> Bools:
        """Mark the returns before which others are missing: a calendar period, or longer than any holiday."""
        if not self.is_compounded:
            return np.zeros(len(self.times), dtype=bool)
        if self.unit:
            is_late = np.diff(self.times.to_period(self.unit).asi8) > 1
        else:
            is_late = has_lapsed(np.diff(wall_times(self.times)), self.step)
        return np.asarray(np.r_[False, is_late])

    @property
    def bars_per_year(self) -> float:
        """The annualisation factor. Missing returns do not make the others any longer."""
        if self.follows_gap.any():
            return BarFrequency.of(wall_times(self.times)).bars_per_year
        return bars_per_year(wall_times(self.all_times))

    def bounds(self, clock: pd.DatetimeIndex) -> tuple[Ints, Ints]:
        """Return when each return begins and ends, in nanoseconds that compare with the bars of `clock`.

        A calendar period ends on its last day, whichever day it is stamped with.
        """
        if self.unit:
            periods = self.times.to_period(self.unit)
            ends = bar_ends(self.times, None, clock)
            one_bar_earlier = wall_times(periods.start_time) - DAY
            opening = self.opening.value
            if self.opening < periods[0].start_time:
                opening = self.opening.to_period(self.unit).end_time.normalize().value
        else:
            instants = bar_ends(self.all_times, self.step, clock)
            opening = instants[0]
            ends = instants[1:]
            one_bar_earlier = ends - self.step
        return np.where(self.follows_gap, one_bar_earlier, np.r_[opening, ends[:-1]]), ends


def compound(returns: Floats) -> Floats:
    """Return `OPENING`, and its value after each simple return."""
    return np.asarray(OPENING * np.cumprod(np.r_[1.0, 1 + returns]), dtype=np.float64)


def _one_bar_before(times: pd.DatetimeIndex) -> pd.Timestamp:
    """Infer the stamp of the bar before the first. Holidays cannot be known."""
    first = times[0]
    frequency = BarFrequency.of(wall_times(times))
    if frequency.step >= 28 * DAY:
        months = round(12 / frequency.bars_per_year)
        earlier = first - pd.DateOffset(months=months)
        is_month_end = first.day > first.days_in_month - 5
        return earlier + pd.offsets.MonthEnd(0) if is_month_end else earlier
    earlier = first - pd.Timedelta(frequency.step)
    while frequency.daily and earlier.weekday() not in frequency.weekdays:
        earlier -= pd.Timedelta(days=1)
    return earlier
