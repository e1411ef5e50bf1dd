"""Fit and score every model in a nested family from one Cholesky factorisation.

Let G = Z Z' = L L', with the target as the last row of Z. The rows of W = L⁻¹ turn Z into orthonormal
variables, each made from the terms up to its own, and the last row q of L holds the target's coordinates
in them. So the model with the first s terms leaves the residual v Z, where v is the sum of q[j] W[j] over
j from s on; and its squared error on any rows with products T is v T v'.

Cross-products square the condition number. Each function here therefore says where its answer may have
lost more than about ten digits, and the caller goes to the SVD for those.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from walkfold.predictors.least_squares import Solution
from walkfold.utils.arrays import Floats

MAX_INFLATION = 1e6
"""A result is sound if its rounding error can have grown by less than this factor."""

# A triangular matrix is inverted by halves only if they have this many rows.
_SMALLEST_HALF = 10


class Factors(NamedTuple):
    """The factorisation of one matrix, or of each in a stack.

    Attributes
    ----------
    q : numpy.ndarray
        The last row of L: the target's coordinates in the orthonormal variables.
    w : numpy.ndarray
        W, the inverse of L.
    sound : numpy.ndarray
        Whether they can be trusted, for each matrix.
    """

    q: Floats
    w: Floats
    sound: NDArray[np.bool_]


def factorise(products: Floats) -> Factors | None:
    """Factorise G, or a stack of them along the first axis. Returns None if one of them is singular."""
    try:
        lower = np.asarray(np.linalg.cholesky(products), dtype=np.float64)
    except np.linalg.LinAlgError:
        return None
    w = _invert(lower)
    # The sum of the variance inflation factors, which bounds the condition number of the scaled matrix.
    inflation = np.einsum("...ij,...ij,...jj->...", w, w, products)
    return Factors(lower[..., -1, :], w, inflation < MAX_INFLATION)


def _invert(lower: Floats) -> Floats:
    """Invert triangular matrices by halves. NumPy's own inverse does six times the work on them."""
    half = lower.shape[-1] // 2
    if half < _SMALLEST_HALF:
        return np.linalg.inv(lower).astype(np.float64, copy=False)
    top = _invert(lower[..., :half, :half])
    bottom = _invert(lower[..., half:, half:])
    inverse = np.zeros_like(lower)
    inverse[..., :half, :half] = top
    inverse[..., half:, half:] = bottom
    inverse[..., half:, :half] = -bottom @ lower[..., half:, :half] @ top
    return inverse


@lru_cache(maxsize=64)
def _left_out(sizes: tuple[int, ...], n_variables: int) -> Floats:
    """Return shape (n_models, n_variables), with ones for the variables that each model leaves out."""
    return (np.arange(n_variables) >= np.array(sizes)[:, None]).astype(np.float64)


def fold_errors(factors: Factors, tests: Floats, sizes: tuple[int, ...]) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the mean squared test error of each fold and model, and which folds are sound.

    Parameters
    ----------
    factors : Factors
        Those of each fold's training rows.
    tests : numpy.ndarray
        T for each fold: the products of its test rows.
    sizes : tuple of int
        How many of the first terms each model uses.
    """
    # v has shape (n_folds, n_models, n_variables), and its product with Z is a model's residuals.
    v = (_left_out(sizes, tests.shape[-1]) * factors.q[:, None]) @ factors.w
    squares = np.einsum("fsj,fsj->fs", v @ tests, v)
    # A sum that is tiny beside its own diagonal terms has lost its digits to cancellation.
    diagonal_terms = np.einsum("fsj,fsj,fjj->fs", v, v, tests)
    is_accurate = squares * MAX_INFLATION > diagonal_terms
    # The constant's product with itself counts the rows.
    test_rows = tests[:, :1, 0]
    return squares / test_rows, factors.sound & is_accurate.all(axis=1)


def leave_one_out(factors: Factors, table: Floats, sizes: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return each model's residuals and leverages, the diagonal of its hat matrix.

    Parameters
    ----------
    factors : Factors
        Those of all the rows.
    table : numpy.ndarray
        Z: the terms and then the target, with shape (n_terms + 1, n_rows).
    sizes : tuple of int
        How many of the first terms each model uses.
    """
    left_out = _left_out(sizes, len(table))
    orthonormal = factors.w @ table
    residuals = (left_out * factors.q) @ orthonormal
    leverages = (1 - left_out) @ orthonormal**2
    return residuals, leverages


def squared_errors(factors: Factors, sizes: tuple[int, ...]) -> Floats:
    """Return each model's sum of squared residuals on its own rows, from the factors of one matrix."""
    return _left_out(sizes, len(factors.q)) @ factors.q**2


def largest_model(factors: Factors, rows: int) -> Solution:
    """Return the fit of the model that uses every term, from the factors of one matrix summed over so many rows."""
    # The last orthonormal variable is that model's residuals, divided by their norm.
    residual_norm = float(factors.q[-1])
    beta = -residual_norm * factors.w[-1, :-1]
    return Solution(tuple(beta.tolist()), residual_norm**2, rows)
