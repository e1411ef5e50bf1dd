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
    """Factorise one matrix or a stack of them. Returns None if one of them is singular.

    Parameters
    ----------
    products : numpy.ndarray
        G, over the last two axes.
    """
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
    if half < 10:
        return np.linalg.inv(lower).astype(np.float64, copy=False)
    inverse = np.zeros_like(lower)
    inverse[..., :half, :half] = top = _invert(lower[..., :half, :half])
    inverse[..., half:, half:] = bottom = _invert(lower[..., half:, half:])
    inverse[..., half:, :half] = -bottom @ lower[..., half:, :half] @ top
    return inverse


@lru_cache(maxsize=64)
def _beyond(sizes: tuple[int, ...], lines: int) -> Floats:
    """For each model, a row with ones for the variables that it leaves out."""
    return (np.arange(lines) >= np.array(sizes)[:, None]).astype(np.float64)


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
    v = (_beyond(sizes, tests.shape[-1]) * factors.q[:, None]) @ factors.w
    squares = np.einsum("fsj,fsj->fs", v @ tests, v)
    # A sum that is tiny beside its own terms has cancelled.
    intact = squares * MAX_INFLATION > np.einsum("fsj,fsj,fjj->fs", v, v, tests)
    return squares / tests[:, :1, 0], factors.sound & intact.all(axis=1)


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
    beyond, orthonormal = _beyond(sizes, len(table)), factors.w @ table
    return (beyond * factors.q) @ orthonormal, (1 - beyond) @ orthonormal**2


def squared_errors(factors: Factors, sizes: tuple[int, ...]) -> Floats:
    """Return each model's sum of squared residuals on its own rows.

    Parameters
    ----------
    factors : Factors
        Those of one matrix, not a stack.
    sizes : tuple of int
        How many of the first terms each model uses.
    """
    return _beyond(sizes, len(factors.q)) @ factors.q**2


def largest_model(factors: Factors, rows: int) -> Solution:
    """Return the fit of the model that uses every term.

    Parameters
    ----------
    factors : Factors
        Those of one matrix, not a stack.
    rows : int
        How many rows its products were summed over.
    """
    spread = float(factors.q[-1])
    return Solution(tuple((-spread * factors.w[-1, :-1]).tolist()), spread**2, rows)
