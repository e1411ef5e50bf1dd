"""AR and polynomial models: least squares on the lags of the series."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from walkfold.arrays import Floats
from walkfold.errors import ConfigError
from walkfold.predictors.base import Candidate, Predictor, State
from walkfold.predictors.basis import LagBasis
from walkfold.predictors.least_squares import LinearModel, solve
from walkfold.predictors.sample import RowSet, Sample, take

MAX_TERMS = 2000


@dataclass(frozen=True)
class LagModel(LinearModel):
    basis: LagBasis

    def forecast(self, state: State, day: float) -> float:
        return self.basis.evaluate(self.solution.beta, state)

    def coefficients(self) -> Mapping[str, float]:
        return self.basis.raw_coefficients(self.solution.beta)

    def predict(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        base = take(sample.values, rows, 1) if self.basis.levels else self.basis.origin
        return np.asarray(base + np.array(self.solution.beta) @ self.basis.table(sample.values, rows)[:-1])


class LagRegression(Predictor):
    """Least squares, with an intercept, on polynomials of the lags."""

    def __init__(self, candidates: Sequence[Candidate], levels: bool) -> None:
        self._candidates = tuple(candidates)
        self._levels = levels

    def candidates(self) -> Sequence[Candidate]:
        return self._candidates

    def fit(self, sample: Sample, candidate: Candidate) -> LagModel:
        basis = LagBasis.around(sample, candidate.lookback, candidate.params.get("degree", 1), self._levels)
        table = basis.table(sample.values, sample.rows)
        return LagModel(solve(table[1:-1].T, table[-1]), basis)


class AR(LagRegression):
    """AR(p) for each p in `lags`. `levels` says that the series is a price."""

    def __init__(self, lags: Sequence[int], levels: bool = False) -> None:
        super().__init__([Candidate({"lags": p}, p + 1, p) for p in sorted(lags)], levels)


class Polynomial(LagRegression):
    """Polynomials in the lags, with every interaction term, for each number of lags and each degree."""

    def __init__(self, lags: Sequence[int], degrees: Sequence[int], levels: bool = False) -> None:
        candidates = [Candidate({"lags": p, "degree": d}, math.comb(p + d, d), p) for d in degrees for p in lags]
        candidates.sort(key=lambda candidate: (candidate.terms, candidate.params["degree"]))
        if candidates[-1].terms > MAX_TERMS:
            raise ConfigError(
                f"The polynomial with {candidates[-1]} has {candidates[-1].terms:,} terms, and the limit is "
                f"{MAX_TERMS:,}. Lower --lags or --degree."
            )
        super().__init__(candidates, levels)
