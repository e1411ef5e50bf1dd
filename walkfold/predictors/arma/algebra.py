"""Small linear algebra as plain loops, which Numba compiles far faster than it does `np.linalg`."""

import numpy as np

from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import NO, YES, helper, vector_helper


@vector_helper
def cross(a: Floats, i: int, b: Floats, j: int, start: int, stop: int) -> float:
    """Return the sum of ``a[t - i] * b[t - j]`` over a span of t, where both exist.

    Parameters
    ----------
    a, b : numpy.ndarray
        Two series, of at least ``stop - i`` and ``stop - j`` values.
    i, j : int
        Their lags, which are not negative.
    start, stop : int
        The first t, and one past the last.
    """
    total = 0.0
    for t in range(max(start, i, j), stop):
        # Unsigned indices need no check for wrapping round, so the loop can be vectorised.
        total += a[np.uint64(t - i)] * b[np.uint64(t - j)]
    return total


@helper
def cross_table(a: Floats, lags_a: int, b: Floats, lags_b: int, stop: int) -> Floats:
    """Return `cross` for every pair of lags. Along a diagonal, each sum is the one before less a term.

    Parameters
    ----------
    a, b : numpy.ndarray
        The series whose lags make the rows, and the one whose lags make the columns.
    lags_a, lags_b : int
        How many lags of each, counting from lag 0.
    stop : int
        One past the last t of every sum.
    """
    table = np.zeros((lags_a, lags_b))
    for i in range(min(lags_a, stop)):
        for j in range(min(lags_b, stop)):
            table[i, j] = table[i - 1, j - 1] - a[stop - i] * b[stop - j] if i and j else cross(a, i, b, j, i, stop)
    return table


@helper
def solve(system: Floats) -> float:
    """Reduce ``[A | B]`` to ``[I | A⁻¹B]`` in place, by Gauss-Jordan with pivoting, and return |det A|.

    Parameters
    ----------
    system : numpy.ndarray
        The square matrix A, with the right-hand sides B as further columns.
    """
    size, width = system.shape
    determinant = 1.0
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            if abs(system[i, k]) > abs(system[best, k]):
                best = i
        pivot = system[best, k]
        determinant *= abs(pivot)
        for j in range(k, width):
            value = system[best, j] / pivot
            system[best, j] = system[k, j]
            system[k, j] = value
        for i in range(size):
            factor = system[i, k] * (i != k)
            for j in range(k, width):
                system[i, j] -= factor * system[k, j]
    return determinant


@helper
def _multiply(a: Floats, b: Floats, out: Floats, keep: float, flip: bool) -> None:
    """Set `out` to ``keep * out + a @ b``, or with b transposed if `flip`. All are square."""
    size = len(a)
    for i in range(size):
        for j in range(size):
            total = keep * out[i, j]
            for k in range(size):
                total += a[i, k] * (b[j, k] if flip else b[k, j])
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
    power, scratch = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            row, column = (j, i) if dual else (i, j)
            power[i, j] = phi[row] if column == 0 and row < len(phi) else 1.0 * (column == row + 1)
    for _ in range(48):
        _multiply(power, x, scratch, 0.0, NO)
        _multiply(scratch, power, x, 1.0, YES)
        _multiply(power, power, scratch, 0.0, NO)
        power, scratch = scratch, power
        largest = 0.0
        for i in range(size):
            for j in range(size):
                largest = max(largest, abs(power[i, j]))
        if largest < 1e-8:
            break


@helper
def stationary_covariance(phi: Floats, shock: Floats) -> Floats:
    """Return P, the covariance of the state of an ARMA process with unit innovations.

    Parameters
    ----------
    phi : numpy.ndarray
        The AR coefficients, lag 1 first. They must be stationary.
    shock : numpy.ndarray
        R, from `shock_vector`.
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
    """Return R = (1, theta), padded to the size of the state.

    Parameters
    ----------
    phi, theta : numpy.ndarray
        The AR and the MA coefficients, lag 1 first. Of `phi`, only the length matters.
    """
    shock = np.zeros(max(len(phi), len(theta) + 1))
    shock[0] = 1.0
    for j in range(len(theta)):
        shock[j + 1] = theta[j]
    return shock
