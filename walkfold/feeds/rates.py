"""A rate of interest: a number, or a series whose units are stated or beyond doubt."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option, some_of
from walkfold.feeds.inputs import Input, load_inputs
from walkfold.feeds.times import DAY, show_time, wall_times
from walkfold.utils.arrays import Floats, Ints

_LONGEST_OVERDUE = 366 * DAY
# The fewest and the most days between the values of a series that has so many periods a year.
_GAPS = {252: (1, 4), 52: (5, 9), 12: (25, 35), 4: (80, 100), 1: (350, 380)}
# A reading of percent per period is no rival if it would take the yearly rate above this.
_HIGHEST_LIKELY_RATE = 0.2
# A series that is usually above this may hold basis points or prices.
_HIGHEST_USUAL_PERCENT = 25
# FRED's Treasury and overnight rates, and Yahoo's bill. All are published in yearly percent.
_PUBLISHED_IN_PERCENT = re.compile(
    r"[DW]?TB(4WK|[36](MS)?|1YR)|[DW]?GS\d+(MO?|YR)?|D?FF|FEDFUNDS|EFFR|OBFR|SOFR|IO(RB|ER)|ECBDFR|\^?IRX",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Rate:
    """A yearly rate. Each value is in force from its own time until the next.

    Attributes
    ----------
    name : str
        That of its series; empty for a fixed rate.
    instants : numpy.ndarray
        Nanoseconds since 1970: in UTC where there is a zone, else as written.
    values : numpy.ndarray
        Fractions.
    due : int or None
        When the value after the last would have come. None if the last stands for ever.
    """

    name: str
    instants: Ints
    values: Floats
    due: int | None = None

    def at(self, instants: Any) -> Any:
        """Return the rate in force.

        Parameters
        ----------
        instants : int or numpy.ndarray
            None may come before the first value, or more than a year after the next was `due`.
        """
        if np.min(instants) < self.instants[0]:
            raise DataError(
                f"The rate {self.name} begins on {show_time(int(self.instants[0]))}, and the account opens on "
                f"{show_time(int(np.min(instants)))}.\n"
                f"Give a longer series, or a later {Option('start')}."
            )
        if self.due is not None and np.max(instants) > self.due + _LONGEST_OVERDUE:
            raise DataError(
                f"The rate {self.name} ends on {show_time(int(self.instants[-1]))}, and the account runs to "
                f"{show_time(int(np.max(instants)))}.\n"
                f"Give a newer series, or cut the data with {Option('until')}. "
                "If its last value did stand, add a row that repeats it on the last date."
            )
        return self.values[self.instants.searchsorted(instants, "right") - 1]


def load_rate(source: Any, like: Any = None) -> Rate:
    """Read the value of `risk_free` or `cash_rate`.

    Parameters
    ----------
    like : AccountOptions, optional
        Its `rate_units`, and any `date_format` and `decimal`, settle what the source leaves open.
    """
    if isinstance(source, Rate):
        return source
    if isinstance(source, float):
        return Rate("", np.array([-(2**63)]), np.array([source]))
    columns = load_inputs(source, like)
    series = _pick_rate(columns)
    stated_units = like and like.for_symbol("rate_units", series.name)
    units = stated_units or _evident_units(series, columns)
    values = _yearly_fractions(series, units)
    if units != "yearly-percent" and np.abs(values).max() >= 1:
        raise DataError(
            f"As {units}, the rate {series.name} reaches {np.abs(values).max():,.0%} a year.\n"
            f"Give its true units, as in {Option('rate_units', f'{series.name}=yearly-percent')}."
        )
    times = _period_starts(series.times) if units.endswith("per-period") else series.times
    instants = times.as_unit("ns").asi8
    usual_gap = int(np.median(np.diff(instants))) if len(instants) > 1 else 0
    # The rows of a table of changes may be years apart, which does not make the last one good for years.
    return Rate(series.name, instants, values, due=int(instants[-1]) + min(usual_gap, _LONGEST_OVERDUE))


def _pick_rate(columns: list[Input]) -> Input:
    if len(columns) == 1:
        return columns[0]
    headed_rf = [series for series in columns if series.name.upper() == "RF"]
    if len(headed_rf) == 1:
        return headed_rf[0]
    names = some_of([series.name for series in columns]) or "none"
    raise DataError(
        f"A rate of interest is one series, and its source holds {names}.\n"
        "Keep one column of numbers, or give the rate's column the heading RF."
    )


def _evident_units(series: Input, columns: list[Input]) -> str:
    """Return the units that a series' heading or size leaves beyond doubt, and otherwise ask for them."""
    if _is_frenchs_table(columns) and "percent-per-period" in _likely_units(series):
        return "percent-per-period"
    if _is_as_published(series) or not series.values.any():
        return "yearly-percent"
    if np.median(series.values) > _HIGHEST_USUAL_PERCENT or series.values.max() >= 100:
        raise DataError(
            f"The rate {series.name} reaches {series.values.max():g}, so it may hold prices or basis points.\n"
            f"Give rates such as 4.25. If these are yearly percent, pass {Option('rate_units', 'yearly-percent')}."
        )
    readings = _likely_units(series)
    if len(readings) == 1:
        return readings[0]
    answers = (
        f"  {Option('rate_units', units)} if that is {100 * np.abs(_yearly_fractions(series, units)).max():.3g}% a year"
        for units in readings
    )
    raise DataError(
        f"The rate {series.name} is at most {np.abs(series.values).max():g}, which does not show its units. Pass\n"
        + "\n".join(answers)
    )


def _is_frenchs_table(columns: list[Input]) -> bool:
    """Kenneth French's factors are in percent. The market's column shows whether they have been divided by 100."""
    markets = [series for series in columns if re.fullmatch(r"mkt.?rf", series.name, re.IGNORECASE)]
    return len(columns) > 1 and any(np.abs(market.values).max() > 0.5 for market in markets)


def _is_as_published(series: Input) -> bool:
    """A rate that has been rescaled under its old name has gained decimals."""
    has_few_decimals = np.allclose(series.values, series.values.round(3), rtol=1e-6, atol=1e-8)
    return bool(_PUBLISHED_IN_PERCENT.fullmatch(series.name)) and has_few_decimals


def _likely_units(series: Input) -> list[str]:
    largest = np.abs(series.values).max()
    readings = ["yearly-percent"]
    if largest < 1:
        readings.append("yearly-fraction")
    if _periods_a_year(series.times) not in (None, 1):
        for units in ("percent-per-period", "fraction-per-period"):
            if np.abs(_yearly_fractions(series, units)).max() <= _HIGHEST_LIKELY_RATE:
                readings.append(units)
    return readings


def _yearly_fractions(series: Input, units: str) -> Floats:
    fractions = series.values / 100 if "percent" in units else series.values
    if units.startswith("yearly"):
        return fractions
    periods = _periods_a_year(series.times)
    if periods is None:
        raise DataError(
            f"The rate {series.name} has no one period: its dates are not a day, week, month, quarter or year apart "
            "throughout.\n"
            f"Keep one frequency, or give yearly rates with {Option('rate_units', 'yearly-percent')}."
        )
    if periods == 252:
        return np.asarray(fractions * _days_a_year(series.times))
    return fractions * periods


def _periods_a_year(times: pd.DatetimeIndex) -> int | None:
    """Return how many periods make a year, if nearly all gaps are of one period."""
    gaps = np.diff(wall_times(times)) / DAY
    for periods, (fewest, most) in _GAPS.items():
        if len(gaps) and np.mean((gaps >= fewest) & (gaps <= most)) >= 0.9:
            return periods
    return None


def _days_a_year(times: pd.DatetimeIndex) -> Ints:
    """Count the days that earn, by those that the series has lately had. New York traded on Saturdays until 1952."""
    weekdays = pd.Series(times.day_of_week)
    has_saturdays = weekdays.eq(5).rolling(14, min_periods=1).max() > 0
    has_sundays = weekdays.eq(6).rolling(14, min_periods=1).max() > 0
    return np.select([has_saturdays & has_sundays, has_saturdays], [365, 300], 252)


def _period_starts(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """What a month, quarter or year earned is in force from its start, though it may be stamped with its end."""
    periods = _periods_a_year(times)
    if periods not in (12, 4, 1) or times.day.min() < 25:
        return times
    first_months = times.tz_localize(None).to_period("M") - (12 // periods - 1)
    return pd.DatetimeIndex(first_months.to_timestamp())
