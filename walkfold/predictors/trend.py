"""A polynomial trend in calendar time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from walkfold.arrays import Floats
from walkfold.predictors.base import Candidate, Predictor, State
from walkfold.predictors.least_squares import LinearModel, solve
from walkfold.predictors.sample import RowSet, Sample, take


@dataclass(frozen=True)
class TrendModel(LinearModel):
    """A polynomial in ``t``, the days since `origin`, the middle of the training rows."""

    origin: float

    def forecast(self, state: State, day: float) -> float:
        return float(polyval(day - self.origin, self.solution.beta))

    def predict(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        return np.asarray(polyval(take(sample.days, rows) - self.origin, self.solution.beta))

    def coefficients(self) -> Mapping[str, float]:
        powers = {f"t^{power}": value for power, value in enumerate(self.solution.beta) if power}
        return {"origin_day": self.origin, "intercept": self.solution.beta[0], **powers}


class Trend(Predictor):
    """Least squares on powers of the calendar day number, for each of `degrees`."""

    def __init__(self, degrees: Sequence[int]) -> None:
        self._candidates = tuple(Candidate({"degree": degree}, degree + 1) for degree in sorted(degrees))

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def fit(self, sample: Sample, candidate: Candidate) -> TrendModel:
        days = take(sample.days, sample.rows)
        origin = float(days[0] + days[-1]) / 2
        powers = np.vander(days - origin, candidate.terms, increasing=True)[:, 1:]
        return TrendModel(solve(powers, sample.target), origin)
