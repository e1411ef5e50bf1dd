"""The stepper's own buffer of the past. Nothing else is ever shown to a model."""

import math
from typing import Any

import numpy as np

from walkfold.arrays import Floats, Ints, read_only
from walkfold.predictors import Sample
from walkfold.timing import DAY


class History:
    """One symbol's modelled series, with the time of each value and the error of its forecast.

    Positions count from the first value ever added, even after a restart has dropped old ones.
    """

    def __init__(self) -> None:
        self._dropped = 0
        self._held = 0
        self._memo: dict[Any, Any] = {}
        self._times: Ints = np.zeros(1024, dtype=np.int64)
        self._days, self._values, self._errors = (np.zeros(1024) for _ in range(3))

    def __len__(self) -> int:
        return self._dropped + self._held

    def add(self, time: int, value: float, error: float) -> None:
        at = self._held
        if at == len(self._times):
            self._times = np.pad(self._times, (0, at))
            self._days, self._values, self._errors = (
                np.pad(column, (0, at)) for column in (self._days, self._values, self._errors)
            )
        self._times[at], self._days[at], self._values[at], self._errors[at] = time, time / DAY, value, error
        self._held = at + 1

    def _latest(self, count: int) -> slice:
        return slice(max(self._held - count, 0), self._held)

    def times(self, count: int) -> Ints:
        return read_only(self._times[self._latest(count)])

    def values(self, count: int) -> Floats:
        return read_only(self._values[self._latest(count)])

    def errors(self, count: int) -> Floats:
        return read_only(self._errors[self._latest(count)])

    def sample(self, rows: int, lookback: int, seed: int, daily: bool) -> Sample:
        """Return the latest `rows` rows, after as many of their lags as there are."""
        span = self._latest(rows + lookback)
        size = span.stop - span.start
        days = np.floor(self._days[span]) if daily else self._days[span]
        window = range(max(size - rows, 0), size)
        return Sample(read_only(self._values[span]), read_only(days), window, seed, len(self) - size, self._memo)

    def to_state(self, count: int) -> dict[str, Any]:
        """Return the latest `count` entries as JSON values."""
        times = self.times(count).tolist()
        return {
            "dropped": len(self) - len(times),
            "times": times,
            "values": self.values(count).tolist(),
            "errors": [None if math.isnan(error) else error for error in self.errors(count).tolist()],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        history = cls()
        history._dropped = state["dropped"]
        for time, value, error in zip(state["times"], state["values"], state["errors"], strict=True):
            history.add(time, value, math.nan if error is None else error)
        return history
