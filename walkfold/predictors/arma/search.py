"""Climb the likelihood, over parameters that keep the process stationary and invertible.

Each parameter is the arcsine of a partial autocorrelation (Jones 1980; Monahan 1984). In these angles the
information matrix of a pure AR or MA is the identity, which suits a quasi-Newton method, and a peak at
the edge of invertibility lies at a finite point.
"""

import math

import numpy as np

from walkfold.predictors.arma.algebra import cross, solve
from walkfold.predictors.arma.likelihood import deviance
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import ZERO, helper, inlined, kernel

# Partial autocorrelations stop just short of 1, where the stationary covariance is infinite.
EDGE = 1 - 1e-6
_MAX_EVALUATIONS = 2000
_LONGEST = 0.5
# The search ends where the slope is this flat, or where a step could gain no more than rounding error.
_FLAT = 1e-6
_ROUNDING = 1e-14
# It also ends once it crawls: when many steps in a row each add less than this to twice the log-likelihood.
_STALL = 1e-4


@helper
def _to_coefficients(angles: Floats, first: int, order: int, sign: float) -> tuple[Floats, Floats]:
    """Run the Durbin-Levinson recursion on `order` angles. `sign` is 1 for AR and -1 for MA.

    Returns the coefficients, and their derivatives with a row for each angle.
    """
    c, slopes = np.zeros(order), np.zeros((order, order))
    for k in range(order):
        r, dr = EDGE * math.sin(angles[first + k]), EDGE * math.cos(angles[first + k])
        for j in range((k + 1) // 2):
            m = k - 1 - j
            for i in range(k):
                slopes[i, j], slopes[i, m] = slopes[i, j] - r * slopes[i, m], slopes[i, m] - r * slopes[i, j]
            slopes[k, j], slopes[k, m] = -dr * c[m], -dr * c[j]
            c[j], c[m] = c[j] - r * c[m], c[m] - r * c[j]
        c[k], slopes[k, k] = sign * r, sign * dr
    return c, slopes


@helper
def _set_angles(angles: Floats, first: int, order: int, sign: float) -> None:
    """Turn the coefficients held in a stretch of `angles` into angles, or into zeros if they are unstable."""
    for k in range(order - 1, -1, -1):
        r = sign * angles[first + k]
        if not abs(r) < EDGE:
            for j in range(order):
                angles[first + j] = 0.0
            return
        for j in range((k + 1) // 2):
            a, b = angles[first + j], angles[first + k - 1 - j]
            angles[first + j], angles[first + k - 1 - j] = (a + r * b) / (1 - r * r), (b + r * a) / (1 - r * r)
        angles[first + k] = math.asin(r / EDGE)


@inlined
def _evaluate(angles: Floats, p: int, y: Floats, has_mean: bool, gradient: Floats, fitted: Floats) -> float:
    """Return the deviance. Fill its `gradient` by the angles, and `fitted` with phi, theta, mean and variance."""
    q = len(angles) - p
    phi, phi_slopes = _to_coefficients(angles, ZERO, p, 1.0)
    theta, theta_slopes = _to_coefficients(angles, p, q, -1.0)
    inner = np.zeros(p + q)
    value, fitted[p + q], fitted[p + q + 1] = deviance(phi, theta, y, has_mean, inner)
    for i in range(p + q):
        fitted[i], gradient[i] = phi[i] if i < p else theta[i - p], 0.0
        for j in range(p if i < p else q):
            gradient[i] += phi_slopes[i, j] * inner[j] if i < p else theta_slopes[i - p, j] * inner[p + j]
    return value


@helper
def _turn(h: Floats, s: Floats, g: Floats, new_g: Floats) -> None:
    """After the step `s`, update the inverse Hessian `h` and the gradient `g`; put the next direction in `s`."""
    size = len(s)
    hy = np.zeros(size)
    sy = yhy = 0.0
    for i in range(size):
        for j in range(size):
            hy[i] += h[i, j] * (new_g[j] - g[j])
        sy += s[i] * (new_g[i] - g[i])
        yhy += hy[i] * (new_g[i] - g[i])
    for i in range(size if sy > 0 else 0):
        for j in range(size):
            h[i, j] += ((sy + yhy) * s[i] * s[j] / sy - hy[i] * s[j] - s[i] * hy[j]) / sy
    for i in range(size):
        g[i], s[i] = new_g[i], 0.0
        for j in range(size):
            s[i] -= h[i, j] * new_g[j]


@kernel
def climb(x: Floats, p: int, y: Floats, has_mean: bool, fitted: Floats) -> float:
    """Move to the nearest peak, and return its deviance, or infinity if none is reached.

    Parameters
    ----------
    x : numpy.ndarray
        The angles to start from, AR and then MA. They are moved in place.
    p : int
        How many of them are AR.
    y : numpy.ndarray
        The standardised series.
    has_mean : bool
        Whether to estimate the mean, rather than hold it at 0.
    fitted : numpy.ndarray
        Receives phi, theta, the mean and the variance at the peak.
    """
    size = len(x)
    h, g, new_g = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    d, trial, trial_fit = np.zeros(size), np.zeros(size), np.zeros(size + 2)
    for i in range(size):
        h[i, i] = 0.5
    value, slope, step, low, high, limit = math.inf, 0.0, 0.0, 0.0, 0.0, 0.0
    stalled = 0
    for evaluation in range(_MAX_EVALUATIONS):
        for i in range(size):
            trial[i] = x[i] + step * d[i]
        new_value = _evaluate(trial, p, y, has_mean, new_g, trial_fit)
        # A step must gain enough (Armijo) and flatten the slope enough (Wolfe); bracket one that does.
        if not new_value < value + 1e-4 * step * slope:
            if not evaluation or -step * slope < _ROUNDING:
                return value
            parabola = -slope * step * step / (2 * (new_value - value - slope * step))
            step, low, high = low or (parabola if parabola > 0.1 * step else 0.1 * step), 0.0, step
            continue
        if step < limit and high == math.inf and cross(d, ZERO, new_g, ZERO, ZERO, size) < 0.9 * slope:
            step, low = min(4 * step, limit), step
            continue
        for i in range(size):
            d[i], x[i] = trial[i] - x[i], trial[i]
        for i in range(size + 2):
            fitted[i] = trial_fit[i]
        value, stalled = new_value, (stalled + 1) * ((value - new_value) * len(y) < _STALL)
        if cross(new_g, ZERO, new_g, ZERO, ZERO, size) < _FLAT**2 or stalled > 2 * size:
            return value
        _turn(h, d, g, new_g)
        slope, limit = cross(d, ZERO, g, ZERO, ZERO, size), _LONGEST / math.sqrt(cross(d, ZERO, d, ZERO, ZERO, size))
        step, low, high = min(1.0, limit), 0.0, math.inf
    return math.inf


@helper
def _regress(y: Floats, p: int, e: Floats, q: int, start: int) -> Floats:
    """Regress y on p of its own lags and q lags of e."""
    n, size = len(y), p + q
    system, coefficients = np.zeros((size, size + 1)), np.zeros(size)
    for i in range(size):
        a, lag = (y, i + 1) if i < p else (e, i + 1 - p)
        system[i, size] = cross(a, lag, y, ZERO, start, n)
        for j in range(i + 1):
            system[i, j] = system[j, i] = cross(a, lag, y if j < p else e, j + 1 if j < p else j + 1 - p, start, n)
    solve(system)
    for i in range(size):
        coefficients[i] = system[i, size]
    return coefficients


@kernel
def regression_start(y: Floats, p: int, q: int, long_order: int) -> Floats:
    """Return Hannan and Rissanen's start, as angles: a long AR's residuals stand in for the innovations.

    Parameters
    ----------
    y : numpy.ndarray
        The standardised series.
    p, q : int
        The numbers of AR and of MA coefficients.
    long_order : int
        How many lags the long AR has.
    """
    n = len(y)
    ar, e = _regress(y, long_order, y, ZERO, long_order), np.zeros(n)
    for t in range(long_order, n):
        e[t] = y[t]
        for i in range(long_order):
            e[t] -= ar[i] * y[t - 1 - i]
    angles = _regress(y, p, e, q, max(long_order + q, p))
    _set_angles(angles, ZERO, p, 1.0)
    _set_angles(angles, p, q, -1.0)
    return angles
