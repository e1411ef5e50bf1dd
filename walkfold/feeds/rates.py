"""An interest rate: a number, or a series whose units are stated or unambiguous."""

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
_EARLIEST_INSTANT = -(2**63)
_SATURDAY = 5
_SUNDAY = 6
# The fewest and the most days between the values of a series that has so many periods a year.
_GAPS = {252: (1, 4), 52: (5, 9), 12: (25, 35), 4: (80, 100), 1: (350, 380)}
# Units per period are ruled out if they would take the yearly rate above this.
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
        """Return the rate in force at an instant, or at each of an array.

        It is an error to ask before the first value, or more than a year after the next was `due`.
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
    """Load the `risk_free` or `cash_rate` option.

    Parameters
    ----------
    like : AccountOptions, optional
        The run's options. Their `rate_units`, `date_format` and `decimal` settle what the source leaves open.
    """
    if isinstance(source, Rate):
        return source
    if isinstance(source, float):
        return Rate("", np.array([_EARLIEST_INSTANT]), np.array([source]))
    columns = load_inputs(source, like)
    series = _pick_rate(columns)
    stated_units = like.for_symbol("rate_units", series.name) if like else None
    units = stated_units or _infer_units(series, columns)
    values = _yearly_fractions(series, units)
    if units != "yearly-percent" and np.abs(values).max() >= 1:
        raise DataError(
            f"As {units}, the rate {series.name} reaches {np.abs(values).max():,.0%} a year.\n"
            f"Give its true units, as in {Option('rate_units', f'{series.name}=yearly-percent')}."
        )
    times = series.times
    if units.endswith("per-period"):
        times = _period_starts(times)
    instants = times.as_unit("ns").asi8
    usual_gap = int(np.median(np.diff(instants))) if len(instants) > 1 else 0
    # The rows of a table of changes may be years apart, which does not make the last one good for years.
    due = int(instants[-1]) + min(usual_gap, _LONGEST_OVERDUE)
    return Rate(series.name, instants, values, due)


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


def _infer_units(series: Input, columns: list[Input]) -> str:
    """Infer a series' units from its heading or its size. If several are plausible, raise an error that lists them."""
    if _is_frenchs_table(columns) and "percent-per-period" in _likely_units(series):
        return "percent-per-period"
    if _is_as_published(series) or not series.values.any():
        return "yearly-percent"
    if np.median(series.values) > _HIGHEST_USUAL_PERCENT or series.values.max() >= 100:
        raise DataError(
            f"The rate {series.name} reaches {series.values.max():g}, so it may hold prices or basis points.\n"
            f"Give rates such as 4.25. If these are yearly percent, pass {Option('rate_units', 'yearly-percent')}."
        )
    candidates = _likely_units(series)
    if len(candidates) == 1:
        return candidates[0]
    answers = []
    for units in candidates:
        highest_percent = 100 * np.abs(_yearly_fractions(series, units)).max()
        answers.append(f"  {Option('rate_units', units)} if that is {highest_percent:.3g}% a year")
    raise DataError(
        f"The rate {series.name} is at most {np.abs(series.values).max():g}, so its units are ambiguous. Pass\n"
        + "\n".join(answers)
    )


def _is_frenchs_table(columns: list[Input]) -> bool:
    """Tell whether these are Kenneth French's factors, still in percent, as the size of the market's returns shows."""
    markets = [series for series in columns if re.fullmatch(r"mkt.?rf", series.name, re.IGNORECASE)]
    return len(columns) > 1 and any(np.abs(market.values).max() > 0.5 for market in markets)


def _is_as_published(series: Input) -> bool:
    """Tell whether this is a well-known series in percent. One that was rescaled under its name has more decimals."""
    has_few_decimals = np.allclose(series.values, series.values.round(3), rtol=1e-6, atol=1e-8)
    return bool(_PUBLISHED_IN_PERCENT.fullmatch(series.name)) and has_few_decimals


def _likely_units(series: Input) -> list[str]:
    """List the units in which the series would be a plausible yearly rate."""
    largest = np.abs(series.values).max()
    candidates = ["yearly-percent"]
    if largest < 1:
        candidates.append("yearly-fraction")
    if _periods_a_year(series.times) not in (None, 1):
        for units in ("percent-per-period", "fraction-per-period"):
            if np.abs(_yearly_fractions(series, units)).max() <= _HIGHEST_LIKELY_RATE:
                candidates.append(units)
    return candidates


def _yearly_fractions(series: Input, units: str) -> Floats:
    fractions = series.values / 100 if "percent" in units else series.values
    if units.startswith("yearly"):
        return fractions
    periods = _periods_a_year(series.times)
    if periods is None:
        raise DataError(
            f"The rate {series.name} has no regular frequency: its dates are not a day, week, month, quarter or "
            "year apart throughout.\n"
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
    """Return the interest-earning days in a year at each time, by the weekdays among the last 14 values.

    They can change within a series: New York traded on Saturdays until 1952.
    """
    weekdays = pd.Series(times.day_of_week)
    has_saturdays = weekdays.eq(_SATURDAY).rolling(14, min_periods=1).max() > 0
    has_sundays = weekdays.eq(_SUNDAY).rolling(14, min_periods=1).max() > 0
    return np.select([has_saturdays & has_sundays, has_saturdays], [365, 300], 252)


def _period_starts(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Move end-of-period stamps to the start of their month, quarter or year, from which the rate is in force."""
    periods = _periods_a_year(times)
    if periods not in (12, 4, 1) or times.day.min() < 25:
        return times
    months_a_period = 12 // periods
    first_months = times.tz_localize(None).to_period("M") - (months_a_period - 1)
    return pd.DatetimeIndex(first_months.to_timestamp())
