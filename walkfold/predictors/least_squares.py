"""Ordinary least squares that stays accurate on price levels and collinear columns."""

import math
from dataclasses import dataclass

import numpy as np

from walkfold.arrays import Floats
from walkfold.errors import FitError
from walkfold.predictors.base import Model, State, gaussian_log_likelihood

# Below this share of its own size, the variation in a column or a direction is rounding noise.
_NOISE = 1e-11


@dataclass(frozen=True)
class Solution:
    """Coefficients, the intercept first, with the sum of squared residuals over `rows` rows."""

    beta: tuple[float, ...]
    squared_error: float
    rows: int


@dataclass(frozen=True)
class LinearModel(Model):
    """A model whose uncertainty is that of a least-squares fit."""

    solution: Solution

    def std(self, state: State) -> float | None:
        """Return the residual standard error. It leaves out the uncertainty of the coefficients."""
        freedom = self.solution.rows - len(self.solution.beta)
        return math.sqrt(self.solution.squared_error / freedom) if freedom > 0 else None

    def log_likelihood(self) -> float:
        return gaussian_log_likelihood(self.solution.squared_error, self.solution.rows)


def solve(columns: Floats, target: Floats) -> Solution:
    """Regress `target` on an intercept and `columns`, by SVD of the centred and scaled columns.

    Where columns are collinear, the solution of least norm is returned.
    """
    if not np.isfinite(columns).all():
        raise FitError("the regression's terms overflow")
    means = columns.mean(axis=0)
    centred = columns - means
    scales = np.linalg.norm(centred, axis=0)
    scales[scales <= _NOISE * np.linalg.norm(columns, axis=0)] = np.inf
    level = target.mean()
    slopes = np.linalg.lstsq(centred / scales, target - level, rcond=_NOISE)[0] / scales
    residuals = target - level - centred @ slopes
    beta = (float(level - means @ slopes), *slopes.tolist())
    return Solution(beta, float(residuals @ residuals), len(target))
