"""A rate of interest: a number, or a series of yearly percent."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from walkfold.errors import DataError
from walkfold.feeds.inputs import load_inputs
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats, Ints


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
    """

    name: str
    instants: Ints
    values: Floats

    def at(self, instants: Any) -> Any:
        """Return the rate in force.

        Parameters
        ----------
        instants : int or numpy.ndarray
            None may come before the first value.
        """
        if np.min(instants) < self.instants[0]:
            raise DataError(
                f"The rate {self.name} begins on {show_time(int(self.instants[0]))}, and the account opens on "
                f"{show_time(int(np.min(instants)))}.\nGive a longer series, or a later --start."
            )
        return self.values[self.instants.searchsorted(instants, "right") - 1]


def load_rate(source: Any, like: Any = None) -> Rate:
    """Read the value of `risk_free` or `cash_rate`.

    Parameters
    ----------
    source : float or source of data
        A yearly fraction, or one series of yearly percent.
    like : Options, optional
        Its `date_format` and `decimal` settle what the source leaves open.
    """
    if isinstance(source, Rate):
        return source
    if isinstance(source, float):
        return Rate("", np.array([-(2**63)]), np.array([source]))
    found = load_inputs(source, like)
    if len(found) != 1:
        names = ", ".join(series.name for series in found) or "none"
        raise DataError(f"A rate of interest is one series, and its source holds {names}. Keep one column of numbers.")
    [series] = found
    if np.abs(series.values).max() >= 100:
        raise DataError(
            f"The rate {series.name} reaches {np.abs(series.values).max():g}, which is no yearly percentage. "
            "Give rates such as 4.25, and not prices or basis points."
        )
    return Rate(series.name, series.times.as_unit("ns").asi8, series.values / 100)
