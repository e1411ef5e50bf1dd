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
    """A model whose `std` and `log_likelihood` are those of a least-squares fit to the training rows."""

    solution: Solution

    def std(self, state: State) -> float | None:
        """Return the residual standard error. It leaves out the uncertainty of the coefficients."""
        degrees_of_freedom = self.solution.rows - len(self.solution.beta)
        if degrees_of_freedom <= 0:
            return None
        return math.sqrt(self.solution.squared_error / degrees_of_freedom)

    def stds(self, states: States) -> Floats:
        return np.full(len(states), self.std(()), dtype=np.float64)

    def log_likelihood(self) -> float:
        return gaussian_log_likelihood(self.solution.squared_error, self.solution.rows)


def solve(columns: Floats, target: Floats, weights: Floats | None = None) -> Solution:
    """Regress on an intercept and some columns, by SVD of the centred and scaled columns.

    Where columns are collinear, the solution of least norm is returned.

    Parameters
    ----------
    columns : numpy.ndarray
        Shape (n_rows, n_terms), without the constant.
    weights : numpy.ndarray, optional
        Those of the rows, with a mean of 1.
    """
    means, scales = _means_and_scales(columns)
    if weights is not None:
        means = weights @ columns / len(weights)
    target_mean = np.average(target, weights=weights)
    roots = np.ones(len(target)) if weights is None else np.sqrt(weights)
    centred = (columns - means) * roots[:, None]
    centred_target = (target - target_mean) * roots
    slopes = np.linalg.lstsq(centred / scales, centred_target, rcond=_NOISE)[0] / scales
    residuals = centred_target - centred @ slopes
    intercept = float(target_mean - means @ slopes)
    return Solution((intercept, *slopes.tolist()), float(residuals @ residuals), len(target))


def project(columns: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the residuals of the regression that `solve` fits, and each row's leverage."""
    means, scales = _means_and_scales(columns)
    u, singular_values, _ = np.linalg.svd((columns - means) / scales, full_matrices=False)
    basis = u[:, singular_values > _NOISE * singular_values[0]]
    centred = target - target.mean()
    residuals = centred - basis @ (centred @ basis)
    # The first term is the intercept's.
    leverages = 1 / len(target) + np.sum(basis**2, axis=1)
    return residuals, leverages


def _means_and_scales(columns: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and its norm about that. A constant gets an infinite scale, and so a slope of 0."""
    if not np.isfinite(columns).all():
        raise FitError("the regression's terms overflow")
    means = columns.mean(axis=0)
    scales = np.linalg.norm(columns - means, axis=0)
    scales[scales <= _NOISE * np.linalg.norm(columns, axis=0)] = np.inf
    return means, scales
