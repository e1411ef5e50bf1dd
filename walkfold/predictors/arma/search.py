"""Climb the likelihood, over parameters that keep the process stationary and invertible.

Each parameter is the arcsine of a partial autocorrelation (Jones 1980; Monahan 1984). In these angles the
information matrix of a pure AR or MA is the identity, which suits a quasi-Newton method, and a peak at
the edge of invertibility lies at a finite point.
"""

import math

import numpy as np

from walkfold.predictors.arma.algebra import dot, lagged_dot, solve
from walkfold.predictors.arma.likelihood import deviance
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import ZERO, helper, inlined, kernel

# Partial autocorrelations stop just short of 1, where the stationary covariance is infinite.
EDGE = 1 - 1e-6
_MAX_EVALUATIONS = 2000
# No step moves the angles further than this, in radians.
_LONGEST_MOVE = 0.5
# A step must gain this share of what its slope promises (Armijo), and cut the slope to this share (Wolfe).
_ARMIJO = 1e-4
_WOLFE = 0.9
# The search ends where the gradient is this short, or where a step could gain no more than rounding error.
_FLAT_GRADIENT = 1e-6
_ROUNDING = 1e-14
# It also ends once it crawls: when many steps in a row each add less than this to twice the log-likelihood.
_STALLED_GAIN = 1e-4


@helper
def _to_coefficients(angles: Floats, first: int, order: int, sign: float) -> tuple[Floats, Floats]:
    """Run the Durbin-Levinson recursion on ``angles[first : first + order]``. `sign` is 1 for AR and -1 for MA.

    Returns the coefficients and their Jacobian, whose entry (i, j) is the derivative of coefficient j by angle i.
    """
    coefficients = np.zeros(order)
    jacobian = np.zeros((order, order))
    for k in range(order):
        partial = EDGE * math.sin(angles[first + k])
        partial_slope = EDGE * math.cos(angles[first + k])
        # Each coefficient is updated from its mirror image, so they go in pairs to be updated in place.
        for j in range((k + 1) // 2):
            mirror = k - 1 - j
            for i in range(k):
                left, right = jacobian[i, j], jacobian[i, mirror]
                jacobian[i, j] = left - partial * right
                jacobian[i, mirror] = right - partial * left
            left, right = coefficients[j], coefficients[mirror]
            jacobian[k, j] = -partial_slope * right
            jacobian[k, mirror] = -partial_slope * left
            coefficients[j] = left - partial * right
            coefficients[mirror] = right - partial * left
        coefficients[k] = sign * partial
        jacobian[k, k] = sign * partial_slope
    return coefficients, jacobian


@helper
def _to_angles(angles: Floats, first: int, order: int, sign: float) -> None:
    """Undo `_to_coefficients` in place, on the coefficients held in `angles`. Unstable ones become zeros."""
    for k in range(order - 1, -1, -1):
        partial = sign * angles[first + k]
        if not abs(partial) < EDGE:
            for j in range(order):
                angles[first + j] = 0.0
            return
        for j in range((k + 1) // 2):
            mirror = k - 1 - j
            left, right = angles[first + j], angles[first + mirror]
            angles[first + j] = (left + partial * right) / (1 - partial * partial)
            angles[first + mirror] = (right + partial * left) / (1 - partial * partial)
        angles[first + k] = math.asin(partial / EDGE)


@inlined
def _evaluate(angles: Floats, p: int, y: Floats, has_mean: bool, gradient: Floats, fitted: Floats) -> float:
    """Return the deviance. Fill its `gradient` by the angles, and `fitted` with phi, theta, mean and variance."""
    q = len(angles) - p
    phi, phi_jacobian = _to_coefficients(angles, ZERO, p, 1.0)
    theta, theta_jacobian = _to_coefficients(angles, p, q, -1.0)
    by_coefficients = np.zeros(p + q)
    value, mean, variance = deviance(phi, theta, y, has_mean, by_coefficients)
    # The chain rule, from the coefficients to the angles.
    for i in range(p):
        fitted[i] = phi[i]
        gradient[i] = 0.0
        for j in range(p):
            gradient[i] += phi_jacobian[i, j] * by_coefficients[j]
    for i in range(q):
        fitted[p + i] = theta[i]
        gradient[p + i] = 0.0
        for j in range(q):
            gradient[p + i] += theta_jacobian[i, j] * by_coefficients[p + j]
    fitted[p + q] = mean
    fitted[p + q + 1] = variance
    return value


@helper
def _bfgs_update(h: Floats, s: Floats, gradient: Floats, new_gradient: Floats) -> None:
    """After the move `s`, update the inverse Hessian `h` and the `gradient`, and put the next direction in `s`.

    The names are those of the usual BFGS formula, in which y is the change in the gradient.
    """
    size = len(s)
    hy = np.zeros(size)
    sy = yhy = 0.0
    for i in range(size):
        for j in range(size):
            hy[i] += h[i, j] * (new_gradient[j] - gradient[j])
        sy += s[i] * (new_gradient[i] - gradient[i])
        yhy += hy[i] * (new_gradient[i] - gradient[i])
    # Without positive curvature along the move, the update would leave `h` indefinite.
    if sy > 0:
        for i in range(size):
            for j in range(size):
                h[i, j] += ((sy + yhy) * s[i] * s[j] / sy - hy[i] * s[j] - s[i] * hy[j]) / sy
    for i in range(size):
        gradient[i] = new_gradient[i]
        s[i] = 0.0
        for j in range(size):
            s[i] -= h[i, j] * new_gradient[j]


@helper
def _shorter_step(step: float, last_good_step: float, slope: float, change: float) -> float:
    """Return the step to try after one that changed the deviance by `change`, and so gained too little.

    That is the last step that did gain enough or, if there was none, the minimum of the parabola that fits the slope
    and the change. It is at least a tenth of the step, also where the parabola is not a number.
    """
    if last_good_step != 0:
        return last_good_step
    vertex = -slope * step * step / (2 * (change - slope * step))
    return vertex if vertex > 0.1 * step else 0.1 * step


@kernel
def maximise_likelihood(angles: Floats, p: int, y: Floats, has_mean: bool, fitted: Floats) -> float:
    """Minimise the deviance by BFGS, and return it at the nearest peak of the likelihood, or infinity if none is found.

    The line search shares the loop, so that the likelihood is inlined only once. Each pass evaluates one trial step,
    and then shortens it, lengthens it, or takes it. The first pass has a step of 0, and evaluates the start.

    Parameters
    ----------
    angles : numpy.ndarray
        The start: `p` for the AR part, and then the MA's. They are moved in place.
    y : numpy.ndarray
        The standardised series.
    fitted : numpy.ndarray
        Receives phi, theta, the mean and the variance at the peak.
    """
    size = len(angles)
    inverse_hessian = np.zeros((size, size))
    for i in range(size):
        # The deviance's Hessian is twice the information matrix, which is near the identity.
        inverse_hessian[i, i] = 0.5
    gradient = np.zeros(size)
    direction = np.zeros(size)
    trial = np.zeros(size)
    trial_gradient = np.zeros(size)
    trial_fitted = np.zeros(size + 2)
    value = math.inf
    # The line search: the deviance's slope along the direction, and steps as multiples of the direction.
    slope = step = last_good_step = longest_step = 0.0
    has_overshot = False
    stalled_steps = 0
    for evaluation in range(_MAX_EVALUATIONS):
        for i in range(size):
            trial[i] = angles[i] + step * direction[i]
        trial_value = _evaluate(trial, p, y, has_mean, trial_gradient, trial_fitted)

        gains_enough = trial_value < value + _ARMIJO * step * slope
        if not gains_enough:
            if evaluation == 0 or -step * slope < _ROUNDING:
                return value
            step = _shorter_step(step, last_good_step, slope, trial_value - value)
            last_good_step = 0.0
            has_overshot = True
            continue

        may_lengthen = step < longest_step and not has_overshot
        if may_lengthen and dot(direction, trial_gradient) < _WOLFE * slope:
            last_good_step = step
            step = min(4 * step, longest_step)
            continue

        # Take the step. Until the update, `direction` holds the move that was made.
        for i in range(size):
            direction[i] = trial[i] - angles[i]
            angles[i] = trial[i]
        for i in range(size + 2):
            fitted[i] = trial_fitted[i]
        gain = (value - trial_value) * len(y)
        value = trial_value
        stalled_steps = stalled_steps + 1 if gain < _STALLED_GAIN else 0
        if dot(trial_gradient, trial_gradient) < _FLAT_GRADIENT**2 or stalled_steps > 2 * size:
            return value

        _bfgs_update(inverse_hessian, direction, gradient, trial_gradient)
        slope = dot(direction, gradient)
        longest_step = _LONGEST_MOVE / math.sqrt(dot(direction, direction))
        step = min(1.0, longest_step)
        last_good_step = 0.0
        has_overshot = False
    return math.inf


@helper
def _regress(y: Floats, p: int, e: Floats, q: int, start: int) -> Floats:
    """Regress ``y[start:]`` on p of its own lags and q lags of e, by the normal equations."""
    n = len(y)
    size = p + q
    system = np.zeros((size, size + 1))
    for i in range(size):
        series_i, lag_i = (y, i + 1) if i < p else (e, i + 1 - p)
        system[i, size] = lagged_dot(series_i, lag_i, y, ZERO, start, n)
        for j in range(i + 1):
            series_j, lag_j = (y, j + 1) if j < p else (e, j + 1 - p)
            system[i, j] = system[j, i] = lagged_dot(series_i, lag_i, series_j, lag_j, start, n)
    solve(system)
    coefficients = np.zeros(size)
    for i in range(size):
        coefficients[i] = system[i, size]
    return coefficients


@kernel
def regression_start(y: Floats, p: int, q: int, long_order: int) -> Floats:
    """Return Hannan and Rissanen's estimate of ARMA(p, q), as angles to start a search from.

    The residuals of an AR with `long_order` lags stand in for the innovations, which makes the ARMA a regression.
    """
    n = len(y)
    long_ar = _regress(y, long_order, y, ZERO, long_order)
    residuals = np.zeros(n)
    for t in range(long_order, n):
        residuals[t] = y[t]
        for i in range(long_order):
            residuals[t] -= long_ar[i] * y[t - 1 - i]
    angles = _regress(y, p, residuals, q, max(long_order + q, p))
    _to_angles(angles, ZERO, p, 1.0)
    _to_angles(angles, p, q, -1.0)
    return angles
