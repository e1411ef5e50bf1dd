"""The past as a predictor sees it."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from walkfold.utils.arrays import Floats, Ints

RowSet = range | Ints
"""Rising row numbers. An unbroken block is a range, which costs nothing however long it is."""


def take(values: Floats, rows: RowSet, lag: int = 0) -> Floats:
    """Return the values `lag` places before each row."""
    if isinstance(rows, range):
        return values[rows.start - lag : rows.stop - lag]
    return values[rows - lag]


class Others(NamedTuple):
    """The other symbols' `names`, and their log `returns` over each value's bar, a column each."""

    names: tuple[str, ...]
    returns: Floats


class Frictions(NamedTuple):
    """What a fill costs, as a fraction, and the bars that pass between a decision and the return that it holds."""

    cost: float = 0.0
    delay: int = 0


@dataclass(frozen=True, eq=False)
class Sample:
    """A read-only stretch of the modelled series, and the rows of it to learn from.

    Row ``i`` has the target ``values[i]`` and the lags ``values[i - 1]``, ``values[i - 2]`` and so on.

    Attributes
    ----------
    values : numpy.ndarray
        Log returns or prices, oldest first. Nothing after the last row is present.
    days : numpy.ndarray
        The time of each value's bar, in calendar days since 1970.
    rows : range or numpy.ndarray
        The rows to learn from. Values outside them only supply lags.
    seed : int
        The seed for anything random in a fit.
    offset : int
        How many earlier values of the series lie before ``values[0]``.
    memo : dict or None
        Lasts from refit to refit of one series. It may hold only what could be worked out again from the
        sample at hand, since a restart empties it.
    others : Others or None
        With `cross_lags` or a pair, what the other symbols did.
    frictions : Frictions
        For selection by profit.
    """

    values: Floats
    days: Floats
    rows: RowSet
    seed: int = 0
    offset: int = 0
    memo: dict[Any, Any] | None = None
    others: Others | None = None
    frictions: Frictions = Frictions()  # noqa: RUF009

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def target(self) -> Floats:
        """The value to be forecast in each row."""
        return take(self.values, self.rows)

    def lagged(self, lags: int) -> Floats:
        """Return a matrix with a line for each row: lag 1, lag 2, ... up to `lags`."""
        if lags > self.rows[0]:
            raise ValueError(f"{lags} lags reach before the sample; declare them as the candidate's lookback")
        return np.stack([take(self.values, self.rows, lag) for lag in range(1, lags + 1)], axis=1)

    def with_lags(self, lags: int) -> "Sample":
        """Keep the rows that have this many values before them."""
        if self.rows[0] >= lags:
            return self
        return self.subset(range(bisect_left(self.rows, lags), len(self)))

    def pick(self, positions: RowSet) -> RowSet:
        """Return the row numbers at these positions among the sample's rows."""
        if isinstance(positions, range):
            return self.rows[positions.start : positions.stop]
        return positions + self.rows.start if isinstance(self.rows, range) else self.rows[positions]

    def subset(self, positions: RowSet) -> "Sample":
        """Keep the rows at these positions, and drop every value after the last of them."""
        rows = self.pick(positions)
        end = rows[-1] + 1
        others = self.others and Others(self.others.names, self.others.returns[:end])
        return Sample(
            self.values[:end], self.days[:end], rows, self.seed, self.offset, self.memo, others, self.frictions
        )
