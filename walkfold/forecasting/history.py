"""The stepper's own buffer of the past. Nothing else is ever shown to a model."""

import math
from typing import Any

import numpy as np

from walkfold.arrays import Floats, Ints, read_only
from walkfold.predictors import Sample
from walkfold.timing import DAY


class History:
    """One symbol's modelled series, with each value's time and close and the error of its forecast.

    Positions count from the first value ever added, even after old ones have been dropped.

    Attributes
    ----------
    keep : int or None
        How many of the latest entries must stay, or None for all.
    """

    def __init__(self) -> None:
        self.keep: int | None = None
        self._dropped = 0
        self._held = 0
        self._memo: dict[Any, Any] = {}
        self._times: Ints = np.zeros(1024, dtype=np.int64)
        self._days, self._values, self._errors, self._closes = (np.zeros(1024) for _ in range(4))

    def __len__(self) -> int:
        return self._dropped + self._held

    def add(self, time: int, value: float, error: float, close: float) -> None:
        if self._held == len(self._times):
            self._make_room()
        at = self._held
        self._times[at], self._days[at], self._closes[at] = time, time / DAY, close
        self._values[at], self._errors[at] = value, error
        self._held = at + 1

    def _make_room(self) -> None:
        """Move to new arrays, so that the windows of earlier fits stay as they were."""
        kept = self._latest(self.keep or self._held)
        self._dropped, self._held = self._dropped + kept.start, kept.stop - kept.start
        self._times = np.pad(self._times[kept], (0, self._held))
        self._days, self._values, self._errors, self._closes = (
            np.pad(column[kept], (0, self._held)) for column in (self._days, self._values, self._errors, self._closes)
        )

    def _latest(self, count: int) -> slice:
        return slice(max(self._held - count, 0), self._held)

    def times(self, count: int) -> Ints:
        return read_only(self._times[self._latest(count)])

    def values(self, count: int) -> Floats:
        return read_only(self._values[self._latest(count)])

    def errors(self, count: int) -> Floats:
        return read_only(self._errors[self._latest(count)])

    def mean_return(self, rows: int, levels: bool) -> float:
        """Return the mean log return over the latest `rows` rows, from the closes at their ends."""
        first = self._held - rows
        growth = math.log(self._closes[self._held - 1] / self._closes[first])
        return growth / (rows - 1) if levels else (growth + float(self._values[first])) / rows

    def sample(self, rows: int, lookback: int, seed: int, daily: bool) -> Sample:
        """Return the latest `rows` rows, after as many of their lags as there are."""
        span = self._latest(rows + lookback)
        size = span.stop - span.start
        days = np.floor(self._days[span]) if daily else self._days[span]
        window = range(max(size - rows, 0), size)
        return Sample(read_only(self._values[span]), read_only(days), window, seed, len(self) - size, self._memo)

    def to_state(self) -> dict[str, Any]:
        """Return the entries that must stay, as JSON values."""
        span = self._latest(self.keep or self._held)
        return {
            "dropped": self._dropped + span.start,
            "times": self._times[span].tolist(),
            "values": self._values[span].tolist(),
            "errors": [None if math.isnan(error) else error for error in self._errors[span].tolist()],
            "closes": self._closes[span].tolist(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        history = cls()
        history._dropped = state["dropped"]
        for time, value, error, close in zip(
            *(state[name] for name in ("times", "values", "errors", "closes")), strict=True
        ):
            history.add(time, value, math.nan if error is None else error, close)
        return history
