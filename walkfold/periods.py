"""Weeks, months, quarters and years, which one source stamps with their first day and another with their last."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from walkfold.timing import DAY, are_dates, wall_times

# Each unit, with how many days from its first and from its last day a stamp may usually lie. A week that is stamped
# with a Sunday may be the one that ends or the one that begins, so only Mondays and Fridays tell.
_UNITS = {"W": ((0, 0), (2, 2)), "M": ((0, 4), (0, 4)), "Q": ((0, 4), (0, 4)), "Y": ((0, 4), (0, 4))}


def period_unit(times: pd.DatetimeIndex) -> str | None:
    """Return the pandas unit of bars that are each one calendar period, stamped at its start or its end."""
    if len(times) < 3 or not are_dates(times) or np.median(np.diff(wall_times(times))) < 7 * DAY:
        return None
    for unit, slacks in _UNITS.items():
        periods = times.to_period(unit)
        if periods.is_unique and np.median(np.diff(periods.asi8)) == 1:
            distances = ((times - periods.start_time).days, (periods.end_time - times).days)
            at_an_end = (low <= np.median(days) <= high for days, (low, high) in zip(distances, slacks, strict=True))
            return unit if any(at_an_end) else None
    return None


def shared_stamps(times: Sequence[pd.DatetimeIndex]) -> list[pd.DatetimeIndex]:
    """Give the bars of one period, in series that all have that unit, the latest stamp that any of them has for it."""
    units = {period_unit(one) for one in times if len(one) > 2} if len(times) > 1 else set()
    unit = units.pop() if len(units) == 1 else None
    if unit is None or not all(are_dates(one) and one.to_period(unit).is_unique for one in times):
        return list(times)
    every = times[0].append(list(times[1:])).sort_values()
    return [restamped(one, every, unit) for one in times]


def restamped(times: pd.DatetimeIndex, stamps: pd.DatetimeIndex, unit: str) -> pd.DatetimeIndex:
    """Move each time to the last of these sorted `stamps` in its period, where there is one."""
    latest = pd.Series(stamps, stamps.to_period(unit)).groupby(level=0).last()
    moved = pd.DatetimeIndex(latest.reindex(times.to_period(unit)), name=times.name)
    return moved.where(moved.notna(), times)
