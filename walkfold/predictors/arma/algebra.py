"""Small linear algebra as plain loops, which Numba compiles far faster than it does `np.linalg`."""

import numpy as np

from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import NO, YES, ZERO, helper, vector_helper

_MOST_DOUBLINGS = 48
# The terms that remain are of the order of its square, which is rounding error.
_NEGLIGIBLE_POWER = 1e-8


@vector_helper
def lagged_dot(a: Floats, lag_a: int, b: Floats, lag_b: int, start: int, stop: int) -> float:
    """Return the sum of ``a[t - lag_a] * b[t - lag_b]`` for t in ``range(start, stop)``, where both exist.

    The lags must not be negative.
    """
    total = 0.0
    for t in range(max(start, lag_a, lag_b), stop):
        # Unsigned indices need no check for wrapping round, so the loop can be vectorised.
        total += a[np.uint64(t - lag_a)] * b[np.uint64(t - lag_b)]
    return total


@helper
def dot(a: Floats, b: Floats) -> float:
    return lagged_dot(a, ZERO, b, ZERO, ZERO, len(a))


@helper
def lagged_dot_table(a: Floats, n_lags_a: int, b: Floats, n_lags_b: int, stop: int) -> Floats:
    """Return `lagged_dot` up to `stop` for every pair of lags from 0 on, with shape (n_lags_a, n_lags_b).

    Only the first row and column need whole sums. Along a diagonal, each sum is the one before less its last term.
    """
    table = np.zeros((n_lags_a, n_lags_b))
    for i in range(min(n_lags_a, stop)):
        for j in range(min(n_lags_b, stop)):
            if i > 0 and j > 0:
                table[i, j] = table[i - 1, j - 1] - a[stop - i] * b[stop - j]
            else:
                table[i, j] = lagged_dot(a, i, b, j, i, stop)
    return table


@helper
def solve(system: Floats) -> float:
    """Reduce ``[A | B]`` to ``[I | A⁻¹B]`` in place, by Gauss-Jordan with partial pivoting, and return |det A|."""
    size, width = system.shape
    determinant = 1.0
    for k in range(size):
        pivot_row = k
        for i in range(k + 1, size):
            if abs(system[i, k]) > abs(system[pivot_row, k]):
                pivot_row = i
        pivot = system[pivot_row, k]
        determinant *= abs(pivot)
        # Swap the pivot's row into place, and scale it.
        for j in range(k, width):
            value = system[pivot_row, j] / pivot
            system[pivot_row, j] = system[k, j]
            system[k, j] = value
        for i in range(size):
            # The factor is 0 for the pivot's own row.
            factor = system[i, k] * (i != k)
            for j in range(k, width):
                system[i, j] -= factor * system[k, j]
    return determinant


@helper
def _multiply(a: Floats, b: Floats, out: Floats, keep: float, transpose_b: bool) -> None:
    """Set `out` to ``keep * out + a @ b``, or to the same with ``b.T``. All are square."""
    size = len(a)
    for i in range(size):
        for j in range(size):
            total = keep * out[i, j]
            for k in range(size):
                b_entry = b[j, k] if transpose_b else b[k, j]
                total += a[i, k] * b_entry
            out[i, j] = total


@helper
def lyapunov(phi: Floats, x: Floats, dual: bool) -> None:
    """Solve X = T X T' + Q in place. Each round of Smith's doubling adds twice as many terms of the sum.

    Parameters
    ----------
    phi : numpy.ndarray
        The AR coefficients, whose companion matrix is T.
    x : numpy.ndarray
        Holds Q, and is replaced by X.
    dual : bool
        Whether to solve X = T' X T + Q instead.
    """
    size = len(x)
    # T, or T' for the dual. It is squared in each round.
    power = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            row, column = (j, i) if dual else (i, j)
            if column == 0 and row < len(phi):
                power[i, j] = phi[row]
            elif column == row + 1:
                power[i, j] = 1.0
    scratch = np.zeros((size, size))
    for _ in range(_MOST_DOUBLINGS):
        # X += power X power'
        _multiply(power, x, scratch, 0.0, NO)
        _multiply(scratch, power, x, 1.0, YES)
        # power = power power
        _multiply(power, power, scratch, 0.0, NO)
        power, scratch = scratch, power
        largest = 0.0
        for i in range(size):
            for j in range(size):
                largest = max(largest, abs(power[i, j]))
        if largest < _NEGLIGIBLE_POWER:
            break


@helper
def stationary_covariance(phi: Floats, shock: Floats) -> Floats:
    """Return P, the covariance of the state of a stationary ARMA process with unit innovations.

    It solves P = T P T' + R R', where R is `shock`, from `shock_vector`.
    """
    size = len(shock)
    covariance = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            covariance[i, j] = shock[i] * shock[j]
    lyapunov(phi, covariance, NO)
    return covariance


@helper
def shock_vector(phi: Floats, theta: Floats) -> Floats:
    """Return R = (1, theta), padded to the size of the state: how an innovation enters it."""
    shock = np.zeros(max(len(phi), len(theta) + 1))
    shock[0] = 1.0
    for j in range(len(theta)):
        shock[j + 1] = theta[j]
    return shock
