"""The forecasts that a model has to beat: no change, and the mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from walkfold.arrays import Floats
from walkfold.predictors.base import Candidate, Predictor, State
from walkfold.predictors.least_squares import LinearModel, Solution
from walkfold.predictors.sample import RowSet, Sample, take


@dataclass(frozen=True)
class NaiveModel(LinearModel):
    def forecast(self, state: State, day: float) -> float:
        return state[0] if state else 0.0

    def predict(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        return take(sample.values, rows, 1) if lookback else np.zeros(len(rows))


class Naive(Predictor):
    """No change: a return of zero or, where the series is a price (`levels`), the last price."""

    def __init__(self, levels: bool = False) -> None:
        self._candidates = (Candidate(terms=0, lookback=int(levels)),)

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def fit(self, sample: Sample, candidate: Candidate) -> NaiveModel:
        changes = sample.target - sample.lagged(1)[:, 0] if candidate.lookback else sample.target
        return NaiveModel(Solution((), float(changes @ changes), len(changes)))


@dataclass(frozen=True)
class MeanModel(LinearModel):
    def forecast(self, state: State, day: float) -> float:
        return self.solution.beta[0]

    def predict(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        return np.full(len(rows), self.solution.beta[0])

    def coefficients(self) -> Mapping[str, float]:
        return {"mean": self.solution.beta[0]}


class Mean(Predictor):
    """The mean of the series over the window."""

    def fit(self, sample: Sample, candidate: Candidate) -> MeanModel:
        target = sample.target
        return MeanModel(Solution((float(target.mean()),), float(target.var()) * len(target), len(target)))
