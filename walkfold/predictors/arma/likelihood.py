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

from walkfold.predictors.arma.algebra import cross, cross_table, lyapunov, shock_vector, solve, stationary_covariance
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import NO, YES, ZERO, fused_helper, helper, inlined, vector_helper

_NEGLIGIBLE = 1e-13


@vector_helper
def _subtract(x: Floats, weight: float, source: Floats, lag: int, stop: int) -> None:
    for t in range(lag, stop):
        x[np.uint64(t)] -= weight * source[np.uint64(t - lag)]


@fused_helper
def _unwind(theta: Floats, x: Floats, stop: int, backwards: bool, fading: bool) -> int:
    """Apply 1 / theta(B) to ``x[:stop]`` in place. If `fading`, end early once it has died away."""
    q, near = len(theta), np.zeros(5)
    for j in range(min(q, 5)):
        near[j] = theta[j]
    # The latest values stay in registers: the chain through them is what limits the speed.
    t1, t2, t3, t4, t5 = near[0], near[1], near[2], near[3], near[4]
    e1 = e2 = e3 = e4 = e5 = 0.0
    t, step, quiet = stop - 1 if backwards else 0, -1 if backwards else 1, 0
    for done in range(stop):
        value = x[np.uint64(t)] - t5 * e5 - t4 * e4 - t3 * e3 - t2 * e2
        if q > 5:
            for j in range(5, min(q, done)):
                value -= theta[j] * x[np.uint64(t - (j + 1) * step)]
        e1, e2, e3, e4, e5 = value - t1 * e1, e1, e2, e3, e4
        x[np.uint64(t)] = e1
        t += step
        if fading:
            quiet = quiet + 1 if abs(e1) < _NEGLIGIBLE else 0
            if quiet > q:
                return done + 1
    return stop


@helper
def _residuals(phi: Floats, theta: Floats, y: Floats) -> Floats:
    n = len(y)
    e = np.zeros(n)
    _subtract(e, -1.0, y, ZERO, n)
    for i in range(len(phi)):
        _subtract(e, phi[i], y, i + 1, n)
    if len(theta):
        _unwind(theta, e, n, NO, NO)
    return e


@helper
def _correction(covariance: Floats, shock: Floats, pi: Floats, r: int, reach: int) -> tuple[Floats, Floats, float]:
    """Return [I | K], [I | A M⁻¹] and det M. Omega is P - R R'."""
    a, left, right = cross_table(pi, r, pi, r, reach), np.zeros((r, 2 * r)), np.zeros((r, 2 * r))
    for i in range(r):
        for j in range(r):
            m = 1.0 * (i == j)
            for k in range(r):
                m += (covariance[i, k] - shock[i] * shock[k]) * a[k, j]
            left[i, j] = right[j, i] = m
            left[i, r + j], right[i, r + j] = covariance[i, j] - shock[i] * shock[j], a[i, j]
    solve(right)
    return left, right, solve(left)


@inlined
def deviance(phi: Floats, theta: Floats, y: Floats, has_mean: bool, gradient: Floats) -> tuple[float, float, float]:
    """Return log(S / n) + log(det M) / n, the mean and the variance. The first is infinite where it breaks down.

    Parameters
    ----------
    phi, theta : numpy.ndarray
        The AR and the MA coefficients, lag 1 first.
    y : numpy.ndarray
        The series, oldest first.
    has_mean : bool
        Whether to estimate the mean, rather than hold it at 0.
    gradient : numpy.ndarray
        Receives the derivatives of the first result, by phi and then by theta.
    """
    n, p, q = len(y), len(phi), len(theta)
    r, shock = max(p, q), shock_vector(phi, theta)
    covariance = stationary_covariance(phi, shock)
    pi, ones = np.zeros(n), np.zeros(n)
    pi[0] = 1.0
    reach = min(n, _unwind(theta, pi, n, NO, YES) + r + q)
    k, weights, determinant = _correction(covariance, shock, pi, r, reach)

    # Generalised least squares for the mean: filter a constant just as the data is filtered.
    for t in range(n):
        ones[t] = 1.0
    e, constant = _residuals(phi, theta, y), _residuals(phi, theta, ones)
    b, u = np.zeros((2, r)), np.zeros((2, r))
    for i in range(r):
        b[0, i], b[1, i] = cross(e, ZERO, pi, i, ZERO, reach), cross(constant, ZERO, pi, i, ZERO, reach)
    yy, y1 = cross(e, ZERO, e, ZERO, ZERO, n), cross(e, ZERO, constant, ZERO, ZERO, n)
    oneone = cross(constant, ZERO, constant, ZERO, ZERO, n)
    for i in range(r):
        for j in range(r):
            u[0, i] += k[i, r + j] * b[0, j]
            u[1, i] += k[i, r + j] * b[1, j]
        yy, y1, oneone = yy - b[0, i] * u[0, i], y1 - b[1, i] * u[0, i], oneone - b[1, i] * u[1, i]
    mean = y1 / oneone if has_mean else 0.0
    squares = yy - mean * y1
    if not (squares > 0 and oneone > 0 and determinant > 0.5):
        return math.inf, 0.0, 0.0

    _subtract(e, mean, constant, ZERO, n)
    for i in range(r):
        _subtract(e, u[0, i] - mean * u[1, i], pi, i, reach)
    # The adjoint: lam[t] is half the derivative of S by the recursion's input at t.
    lam = np.zeros(n)
    _subtract(lam, -1.0, e, ZERO, n)
    _unwind(theta, lam, n, YES, NO)
    for i in range(p):
        gradient[i] = (
            -2 * (cross(lam, ZERO, y, i + 1, ZERO, n) - mean * cross(lam, ZERO, ones, i + 1, ZERO, n)) / squares
        )
    for j in range(q):
        gradient[p + j] = -2 * cross(lam, ZERO, e, j + 1, ZERO, n) / squares
    _add_impulse_gradient(theta, pi, k, reach, gradient)
    _add_prior_gradient(phi, shock, covariance, weights, lam, squares, gradient)
    return math.log(squares / n) + math.log(determinant) / n, mean, squares / n


@helper
def _add_impulse_gradient(theta: Floats, pi: Floats, k: Floats, reach: int, gradient: Floats) -> None:
    """Add tr(K dA) / n. The derivative of pi by theta_j is -rho, delayed by j, where theta(B) rho = pi."""
    n, q, r = len(pi), len(theta), len(k)
    rho = np.zeros(reach)
    _subtract(rho, -1.0, pi, ZERO, reach)
    _unwind(theta, rho, reach, NO, NO)
    sums = cross_table(pi, r, rho, r + q, reach)
    for lag in range(q):
        for i in range(r):
            for j in range(r):
                gradient[len(gradient) - q + lag] -= 2 * k[i, r + j] * sums[i, j + lag + 1] / n


@helper
def _add_prior_gradient(
    phi: Floats, shock: Floats, covariance: Floats, weights: Floats, lam: Floats, squares: float, gradient: Floats
) -> None:
    """Add tr(W dOmega), through the dual Lyapunov equation X = T' X T + W."""
    n, p, r, size = len(lam), len(phi), len(weights), len(shock)
    w, x = np.zeros((size, size)), np.zeros((size, size))
    for i in range(min(r, n)):
        for j in range(min(r, n)):
            w[i, j] = x[i, j] = weights[i, r + j] / n - lam[i] * lam[j] / squares
    lyapunov(phi, x, YES)
    for j in range(size):
        moved = (phi[j] * covariance[0, 0] if j < p else 0.0) + (covariance[j + 1, 0] if j + 1 < size else 0.0)
        for i in range(p):
            gradient[i] += 2 * x[i, j] * moved
        for i in range(len(gradient) - p):
            gradient[p + i] += 2 * (x[i + 1, j] - w[i + 1, j]) * shock[j]
