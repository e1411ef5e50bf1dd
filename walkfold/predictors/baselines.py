"""The forecasts that a model has to beat: no change, the mean, and a trend in time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from walkfold.features import RowSet, Sample
from walkfold.features.columns import as_index
from walkfold.predictors import nested
from walkfold.predictors.base import Candidate, ListedPredictor, Predictor, Scores, State, States, as_matrix
from walkfold.predictors.folds import Folds, LeaveOneOutFolds
from walkfold.predictors.least_squares import LinearModel, Solution, solve
from walkfold.utils.arrays import Floats


@dataclass(frozen=True)
class _NaiveModel(LinearModel):
    reads_day = False

    def forecast(self, state: State, day: float) -> float:
        return state[0] if state else 0.0

    def predict(self, states: States, days: Floats) -> Floats:
        if not len(states[0]):
            return np.zeros(len(states))
        return as_matrix(states)[:, 0]


class Naive(ListedPredictor):
    """No change: a return of zero or, where the series is a price (`levels`), the last price."""

    stacks = True

    def __init__(self, levels: bool = False) -> None:
        self._candidates = (Candidate(terms=0, lookback=int(levels)),)

    def fit(self, sample: Sample, candidate: Candidate) -> _NaiveModel:
        changes = sample.target
        if candidate.lookback:
            changes = changes - sample.lagged(1)[:, 0]
        return _NaiveModel(Solution(beta=(), squared_error=float(changes @ changes), rows=len(changes)))


@dataclass(frozen=True)
class _MeanModel(LinearModel):
    reads_day = False

    def forecast(self, state: State, day: float) -> float:
        return self.solution.beta[0]

    def predict(self, states: States, days: Floats) -> Floats:
        return np.full(len(states), self.solution.beta[0])

    def coefficients(self) -> Mapping[str, float]:
        return {"mean": self.solution.beta[0]}


class Mean(Predictor):
    """The mean of the series over the window."""

    stacks = True

    def fit(self, sample: Sample, candidate: Candidate) -> _MeanModel:
        mean = float(np.average(sample.y, weights=sample.weights_of(sample.rows)))
        squared_error = float(sample.weight @ (sample.y - mean) ** 2)
        return _MeanModel(Solution(beta=(mean,), squared_error=squared_error, rows=len(sample)))


@dataclass(frozen=True)
class _TrendModel(LinearModel):
    """A polynomial in ``t``, the days since `origin`, the middle of the training rows."""

    origin: float

    def forecast(self, state: State, day: float) -> float:
        return float(polyval(day - self.origin, self.solution.beta))

    def predict(self, states: States, days: Floats) -> Floats:
        return np.asarray(polyval(days - self.origin, self.solution.beta))

    def coefficients(self) -> Mapping[str, float]:
        intercept, *slopes = self.solution.beta
        powers = {f"t^{power}": slope for power, slope in enumerate(slopes, 1)}
        return {"origin_day": self.origin, "intercept": intercept, **powers}


class Trend(ListedPredictor):
    """Least squares on powers of the calendar day number."""

    def __init__(self, degrees: Sequence[int]) -> None:
        self._candidates = tuple(Candidate({"degree": degree}, terms=degree + 1) for degree in sorted(degrees))

    def fit(self, sample: Sample, candidate: Candidate) -> _TrendModel:
        days = sample.label_end
        origin = float(days[0] + days[-1]) / 2
        powers = np.vander(days - origin, candidate.terms, increasing=True)[:, 1:]
        return _TrendModel(solve(powers, sample.target), origin)

    def cross_validate(self, sample: Sample, candidates: Sequence[Candidate], folds: Folds) -> Scores:
        """Score every degree from one factorisation for each fold, unless that is unsound."""
        if not isinstance(folds, LeaveOneOutFolds):
            sizes = tuple(candidate.terms for candidate in candidates)
            products = np.array([_products_of_fold(sample, max(sizes), train, test) for train, test in folds])
            if factors := nested.factorise(products[:, 0]):
                errors, is_sound = nested.fold_errors(factors, products[:, 1], sizes)
                if is_sound.all() and sample.weights is None:
                    return Scores(errors.T, {})
        return super().cross_validate(sample, candidates, folds)


def _products_of_fold(sample: Sample, n_terms: int, train: RowSet, test: RowSet) -> list[Floats]:
    """Return the cross-products of the powers and the target: on the training rows, and on the test rows.

    Both are centred on the middle training row, which keeps the powers apart.
    """
    middle = train[len(train) // 2]
    days = sample.label_end
    table = np.ones((n_terms + 1, len(sample)))
    for power in range(1, n_terms):
        table[power] = table[power - 1] * (days - days[middle])
    table[-1] = sample.target - sample.target[middle]
    parts = (table[:, as_index(rows)] for rows in (train, test))
    return [part @ part.T for part in parts]
