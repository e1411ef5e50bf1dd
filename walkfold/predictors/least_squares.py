"""Ordinary least squares that stays accurate on price levels and collinear columns."""

import math
from dataclasses import dataclass

import numpy as np

from walkfold.errors import FitError
from walkfold.predictors.base import Model, State, States, gaussian_log_likelihood
from walkfold.utils.arrays import Floats

# Below this share of its own size, the variation in a column or a direction is rounding noise.
_NOISE = 1e-11


@dataclass(frozen=True)
class Solution:
    """The result of a least-squares fit.

    Attributes
    ----------
    beta : tuple of float
        The coefficients, the intercept first.
    squared_error : float
        The sum of squared residuals.
    rows : int
        How many residuals that sum has.
    """

    beta: tuple[float, ...]
    squared_error: float
    rows: int


@dataclass(frozen=True)
class LinearModel(Model):
    """A model whose uncertainty is that of a least-squares fit.

    Attributes
    ----------
    solution : Solution
        The fit to the training rows, which gives `std` and `log_likelihood`.
    """

    solution: Solution

    def std(self, state: State) -> float | None:
        """Return the residual standard error. It leaves out the uncertainty of the coefficients."""
        freedom = self.solution.rows - len(self.solution.beta)
        return math.sqrt(self.solution.squared_error / freedom) if freedom > 0 else None

    def stds(self, states: States) -> Floats:
        return np.full(len(states), self.std(()), dtype=np.float64)

    def log_likelihood(self) -> float:
        return gaussian_log_likelihood(self.solution.squared_error, self.solution.rows)


def solve(columns: Floats, target: Floats) -> Solution:
    """Regress on an intercept and some columns, by SVD of the centred and scaled columns.

    Where columns are collinear, the solution of least norm is returned.

    Parameters
    ----------
    columns : numpy.ndarray
        Shape (n_rows, n_terms), without the constant.
    """
    means, scales = _standards(columns)
    centred, level = columns - means, target.mean()
    slopes = np.linalg.lstsq(centred / scales, target - level, rcond=_NOISE)[0] / scales
    residuals = target - level - centred @ slopes
    beta = (float(level - means @ slopes), *slopes.tolist())
    return Solution(beta, float(residuals @ residuals), len(target))


def project(columns: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the residuals of the regression that `solve` fits, and each row's leverage.

    Parameters
    ----------
    columns : numpy.ndarray
        Shape (n_rows, n_terms), without the constant.
    """
    means, scales = _standards(columns)
    u, singular, _ = np.linalg.svd((columns - means) / scales, full_matrices=False)
    u, centred = u[:, singular > _NOISE * singular[0]], target - target.mean()
    return centred - u @ (centred @ u), 1 / len(target) + np.sum(u**2, axis=1)


def _standards(columns: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and spread. A constant's spread is infinite, which scales it to nothing."""
    if not np.isfinite(columns).all():
        raise FitError("the regression's terms overflow")
    means = columns.mean(axis=0)
    scales = np.linalg.norm(columns - means, axis=0)
    scales[scales <= _NOISE * np.linalg.norm(columns, axis=0)] = np.inf
    return means, scales
