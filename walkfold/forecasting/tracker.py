"""A fitted model kept up to date, bar by bar."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from walkfold.arrays import read_only
from walkfold.forecasting.refit import Fit, Refitter
from walkfold.predictors import Others, Sample, State


@dataclass(slots=True)
class Tracker:
    """A fit, its state after the latest value, and what it `expected` the next to be."""

    fit: Fit
    state: State
    expected: float = math.nan

    @classmethod
    def of(cls, fit: Fit) -> "Tracker":
        return cls(fit, fit.start())

    def observe(self, value: float, others: Sequence[float]) -> None:
        self.state = self.fit.model.advance(self.state, value, others)

    def expect(self, day: float) -> float:
        """Forecast the next value, which is due on `day`. Anything but a finite number becomes NaN."""
        level = float(self.fit.model.forecast(self.state, day))
        self.expected = level if math.isfinite(level) else math.nan
        return self.expected

    def to_state(self) -> dict[str, Any]:
        sample = self.fit.sample
        return {
            "state": list(self.state),
            "expected": None if math.isnan(self.expected) else self.expected,
            "values": sample.values.tolist(),
            "days": sample.days.tolist(),
            "others": sample.others and [sample.others.names, sample.others.returns.tolist()],
            "first_row": int(sample.rows[0]),
            "seed": sample.seed,
            "offset": sample.offset,
            "position": self.fit.position,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], refitter: Refitter) -> "Tracker":
        """Rebuild the model by a seeded fit on its recorded window."""
        values, days = read_only(np.array(state["values"])), read_only(np.array(state["days"]))
        others = state["others"] and Others(tuple(state["others"][0]), read_only(np.array(state["others"][1])))
        rows = range(state["first_row"], len(values))
        sample = Sample(values, days, rows, state["seed"], state["offset"], others=others)
        expected = math.nan if state["expected"] is None else state["expected"]
        return cls(refitter.rebuild(sample, state["position"]), tuple(state["state"]), expected)
