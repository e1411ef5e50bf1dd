"""The exact Gaussian likelihood of ARMA(p, q), and its gradient.

The method is that of Newbold (1974) and Ljung and Box (1979). Run the residual recursion from zero,
theta(B) e = phi(B) (y - mu). What the unseen past adds is H u: u has r = max(p, q) entries with covariance
Omega, and the columns of H are shifts of pi, the impulse response of 1 / theta(B). With A = H'H,
M = I + Omega A and K = M⁻¹ Omega,

    S = e'e - (H'e)' K (H'e),    -2 log L = n log(2 pi S / n) + n + log det M.

The mean and the variance are concentrated out. Once pi has died away the recursion is in its steady state,
so every sum over H stops there. The gradient costs one more recursion, run backwards.
"""

import math

import numpy as np

from walkfold.predictors.arma.algebra import (
    dot,
    lagged_dot,
    lagged_dot_table,
    lyapunov,
    shock_vector,
    solve,
    stationary_covariance,
)
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import NO, YES, ZERO, fused_helper, helper, inlined, vector_helper

_NEGLIGIBLE = 1e-13


@vector_helper
def _subtract_lagged(x: Floats, weight: float, source: Floats, lag: int, stop: int) -> None:
    """Subtract `weight` times a lag of `source` from ``x[:stop]``. On zeros, a weight of -1 makes a copy."""
    for t in range(lag, stop):
        x[np.uint64(t)] -= weight * source[np.uint64(t - lag)]


@fused_helper
def _invert_ma(theta: Floats, x: Floats, stop: int, backwards: bool, until_negligible: bool) -> int:
    """Apply 1 / theta(B) to ``x[:stop]`` in place, and return how many values were filtered.

    That is the recursion ``e[t] = x[t] - theta_1 e[t - 1] - ... - theta_q e[t - q]``, or its mirror image if
    `backwards`. With `until_negligible` it ends early, once the output has died away.
    """
    q = len(theta)
    # The first five lags are unrolled to stay in registers: the chain through them is what limits the speed.
    padded = np.zeros(5)
    for j in range(min(q, 5)):
        padded[j] = theta[j]
    theta1 = padded[0]
    theta2 = padded[1]
    theta3 = padded[2]
    theta4 = padded[3]
    theta5 = padded[4]
    e1 = e2 = e3 = e4 = e5 = 0.0
    t = stop - 1 if backwards else 0
    step = -1 if backwards else 1
    negligible_in_a_row = 0
    for done in range(stop):
        value = x[np.uint64(t)] - theta5 * e5 - theta4 * e4 - theta3 * e3 - theta2 * e2
        if q > 5:
            for j in range(5, min(q, done)):
                value -= theta[j] * x[np.uint64(t - (j + 1) * step)]
        value -= theta1 * e1
        x[np.uint64(t)] = value
        e1, e2, e3, e4, e5 = value, e1, e2, e3, e4
        t += step
        if until_negligible:
            negligible_in_a_row = negligible_in_a_row + 1 if abs(value) < _NEGLIGIBLE else 0
            if negligible_in_a_row > q:
                return done + 1
    return stop


@helper
def _residuals(phi: Floats, theta: Floats, y: Floats) -> Floats:
    """Return e, where theta(B) e = phi(B) y and everything before the first value counts as zero."""
    n = len(y)
    e = np.zeros(n)
    _subtract_lagged(e, -1.0, y, ZERO, n)
    for i in range(len(phi)):
        _subtract_lagged(e, phi[i], y, i + 1, n)
    if len(theta):
        _invert_ma(theta, e, n, NO, NO)
    return e


@helper
def _presample_terms(covariance: Floats, shock: Floats, pi: Floats, r: int, reach: int) -> tuple[Floats, Floats, float]:
    """Return [I | K], [I | A M⁻¹] and det M, which account for the unseen past. Omega is P - R R'.

    The matrices are the solved systems [M | Omega] and [M' | A], so what matters is in the columns from r on.
    """
    a = lagged_dot_table(pi, r, pi, r, reach)
    k = np.zeros((r, 2 * r))
    weights = np.zeros((r, 2 * r))
    for i in range(r):
        for j in range(r):
            m = 1.0 if i == j else 0.0
            for inner in range(r):
                m += (covariance[i, inner] - shock[i] * shock[inner]) * a[inner, j]
            k[i, j] = m
            k[i, r + j] = covariance[i, j] - shock[i] * shock[j]
            weights[j, i] = m
            weights[i, r + j] = a[i, j]
    solve(weights)
    determinant = solve(k)
    return k, weights, determinant


@inlined
def deviance(phi: Floats, theta: Floats, y: Floats, has_mean: bool, gradient: Floats) -> tuple[float, float, float]:
    """Return the deviance, log(S / n) + log(det M) / n, then the mean and the variance.

    The deviance is -2 log L / n less a constant, or infinity where the arithmetic breaks down. `gradient` receives
    its derivatives by phi and then by theta. Unless `has_mean`, the mean is held at 0.
    """
    n = len(y)
    p = len(phi)
    q = len(theta)
    r = max(p, q)
    shock = shock_vector(phi, theta)
    covariance = stationary_covariance(phi, shock)
    pi = np.zeros(n)
    pi[0] = 1.0
    # Past this many values, every column of H is negligible.
    reach = min(n, _invert_ma(theta, pi, n, NO, YES) + r + q)
    k, weights, determinant = _presample_terms(covariance, shock, pi, r, reach)

    # Generalised least squares for the mean: filter a constant just as the data is filtered.
    ones = np.zeros(n)
    for t in range(n):
        ones[t] = 1.0
    e = _residuals(phi, theta, y)
    constant = _residuals(phi, theta, ones)
    # H'e and K H'e, which estimates the unseen past. Row 0 is for the data, and row 1 for the constant.
    projections = np.zeros((2, r))
    presample = np.zeros((2, r))
    for i in range(r):
        projections[0, i] = lagged_dot(e, ZERO, pi, i, ZERO, reach)
        projections[1, i] = lagged_dot(constant, ZERO, pi, i, ZERO, reach)
    data_squares = dot(e, e)
    cross_product = dot(e, constant)
    constant_squares = dot(constant, constant)
    for i in range(r):
        for j in range(r):
            presample[0, i] += k[i, r + j] * projections[0, j]
            presample[1, i] += k[i, r + j] * projections[1, j]
        data_squares -= projections[0, i] * presample[0, i]
        cross_product -= projections[1, i] * presample[0, i]
        constant_squares -= projections[1, i] * presample[1, i]
    mean = cross_product / constant_squares if has_mean else 0.0
    squares = data_squares - mean * cross_product
    # In exact arithmetic det M is at least 1.
    if not (squares > 0 and constant_squares > 0 and determinant > 0.5):
        return math.inf, 0.0, 0.0

    # Take the mean and the unseen past out of the residuals.
    _subtract_lagged(e, mean, constant, ZERO, n)
    for i in range(r):
        _subtract_lagged(e, presample[0, i] - mean * presample[1, i], pi, i, reach)
    # adjoint[t] is half the derivative of S by the recursion's input at t.
    adjoint = np.zeros(n)
    _subtract_lagged(adjoint, -1.0, e, ZERO, n)
    _invert_ma(theta, adjoint, n, YES, NO)
    for i in range(p):
        with_data = lagged_dot(adjoint, ZERO, y, i + 1, ZERO, n)
        with_ones = lagged_dot(adjoint, ZERO, ones, i + 1, ZERO, n)
        gradient[i] = -2 * (with_data - mean * with_ones) / squares
    for j in range(q):
        gradient[p + j] = -2 * lagged_dot(adjoint, ZERO, e, j + 1, ZERO, n) / squares
    _add_impulse_gradient(theta, pi, k, reach, gradient)
    _add_prior_gradient(phi, shock, covariance, weights, adjoint, squares, gradient)
    return math.log(squares / n) + math.log(determinant) / n, mean, squares / n


@helper
def _add_impulse_gradient(theta: Floats, pi: Floats, k: Floats, reach: int, gradient: Floats) -> None:
    """Add tr(K dA) / n. The derivative of pi by theta_j is -rho, delayed by j, where theta(B) rho = pi."""
    n = len(pi)
    q = len(theta)
    p = len(gradient) - q
    r = len(k)
    rho = np.zeros(reach)
    _subtract_lagged(rho, -1.0, pi, ZERO, reach)
    _invert_ma(theta, rho, reach, NO, NO)
    sums = lagged_dot_table(pi, r, rho, r + q, reach)
    for lag in range(q):
        for i in range(r):
            for j in range(r):
                gradient[p + lag] -= 2 * k[i, r + j] * sums[i, j + lag + 1] / n


@helper
def _add_prior_gradient(
    phi: Floats, shock: Floats, covariance: Floats, weights: Floats, adjoint: Floats, squares: float, gradient: Floats
) -> None:
    """Add tr(W dOmega), where W is the derivative of the deviance by Omega.

    Differentiating P would take a Lyapunov equation for each parameter. The dual one, X = T' X T + W, serves them all.
    """
    n = len(adjoint)
    p = len(phi)
    q = len(gradient) - p
    r = len(weights)
    size = len(shock)
    w = np.zeros((size, size))
    x = np.zeros((size, size))
    for i in range(min(r, n)):
        for j in range(min(r, n)):
            w[i, j] = weights[i, r + j] / n - adjoint[i] * adjoint[j] / squares
            x[i, j] = w[i, j]
    lyapunov(phi, x, YES)
    for j in range(size):
        # Entry (j, 0) of T P.
        tp = 0.0
        if j < p:
            tp += phi[j] * covariance[0, 0]
        if j + 1 < size:
            tp += covariance[j + 1, 0]
        for i in range(p):
            gradient[i] += 2 * x[i, j] * tp
        for i in range(q):
            gradient[p + i] += 2 * (x[i + 1, j] - w[i + 1, j]) * shock[j]
