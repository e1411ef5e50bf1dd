"""Kernels that follow a spread through bars. Each writes a row for each bar: the residual e, its scale, and beta."""

import math

import numpy as np

from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import kernel

# The variance of alpha and beta before any bar, in units of the spread's shocks: all but flat.
VAGUE = 1e6
FEWEST_BARS = 10
# The columns of a kernel's output.
_RESIDUAL, _SCALE, _BETA = range(3)


@kernel
def rolling(y: Floats, x: Floats, length: int, out: Floats) -> None:
    """Fit least squares on a moving window, at each of the last ``len(out)`` bars.

    Parameters
    ----------
    length : int
        The most bars in a window, which ends with the bar itself.
    out : numpy.ndarray
        Receives e, its scale and beta for each of those bars. The scale is 0 until there are `FEWEST_BARS`.
    """
    for row in range(len(out)):
        bar = len(y) - len(out) + row
        stop = bar + 1
        start = max(stop - length, 0)
        n = stop - start
        mean_x = mean_y = 0.0
        for t in range(start, stop):
            mean_x += x[t] / n
            mean_y += y[t] / n
        xx = xy = yy = 0.0
        for t in range(start, stop):
            dx = x[t] - mean_x
            dy = y[t] - mean_y
            xx += dx * dx
            xy += dx * dy
            yy += dy * dy
        # An x that never moves explains nothing.
        beta = xy / xx if xx > 1e-24 else 0.0
        scale = 0.0
        if n >= FEWEST_BARS:
            squared_error = max(yy - beta * xy, 0.0)
            scale = math.sqrt(squared_error / (n - 2))
        out[row, _RESIDUAL] = y[bar] - mean_y - beta * (x[bar] - mean_x)
        out[row, _SCALE] = scale
        out[row, _BETA] = beta


def kalman_start(phi: float) -> Floats:
    """Return the means of alpha, beta and e, then the upper triangle of their covariance, before any bar.

    Parameters
    ----------
    phi : float
        The AR(1) coefficient of e, which sets its stationary variance. It must lie within ±1.
    """
    stationary_variance = 1 / (1 - phi * phi)
    return np.array([0, 0, 0, VAGUE, 0, 0, VAGUE, 0, stationary_variance], dtype=np.float64)


@kernel
def kalman(y: Floats, x: Floats, system: tuple[float, float, float], memory: Floats, out: Floats) -> float:
    """Filter y = alpha + beta x + e, where alpha and beta walk and e is AR(1) with shocks of variance 1.

    Returns the log-likelihood after the first two bars, at the best common scale.

    Parameters
    ----------
    y, x : numpy.ndarray
        The levels of the two symbols, oldest first.
    system : tuple of float
        The AR(1) coefficient of e, and the variances of alpha's and beta's steps.
    memory : numpy.ndarray
        The filter's state, laid out as by `kalman_start`. It is moved on in place.
    out : numpy.ndarray
        Receives e and beta for each bar, in columns 0 and 2. The scale between them is left as it is.
    """
    phi, alpha_step_variance, beta_step_variance = system
    # The state stays in scalars, for speed. p_ab is the covariance of alpha and beta, and so on.
    alpha, beta, e = memory[0], memory[1], memory[2]
    p_aa, p_ab, p_ae = memory[3], memory[4], memory[5]
    p_bb, p_be, p_ee = memory[6], memory[7], memory[8]
    log_variances = squares = 0.0
    for t in range(len(y)):
        # Forecast y. Each k is the covariance of a state with it, and the Kalman gain is k over the variance.
        k_a = p_aa + p_ab * x[t] + p_ae
        k_b = p_ab + p_bb * x[t] + p_be
        k_e = p_ae + p_be * x[t] + p_ee
        variance = k_a + k_b * x[t] + k_e
        error = y[t] - alpha - beta * x[t] - e
        # The first two bars only pin down alpha and beta.
        if t > 1:
            log_variances += math.log(variance)
            squares += error * error / variance

        alpha += k_a * error / variance
        beta += k_b * error / variance
        e += k_e * error / variance
        out[t, _RESIDUAL] = e
        out[t, _BETA] = beta

        # Condition the covariance on y, and move on a bar: alpha and beta step, and e decays and gets a shock.
        p_aa = p_aa - k_a * k_a / variance + alpha_step_variance
        p_ab = p_ab - k_a * k_b / variance
        p_bb = p_bb - k_b * k_b / variance + beta_step_variance
        p_ae = phi * (p_ae - k_a * k_e / variance)
        p_be = phi * (p_be - k_b * k_e / variance)
        p_ee = phi * phi * (p_ee - k_e * k_e / variance) + 1
        e *= phi
    memory[0], memory[1], memory[2] = alpha, beta, e
    memory[3], memory[4], memory[5] = p_aa, p_ab, p_ae
    memory[6], memory[7], memory[8] = p_bb, p_be, p_ee
    n = max(len(y) - 2, 1)
    shock_variance = max(squares / n, 1e-300)
    return -0.5 * (log_variances + n * (math.log(2 * math.pi * shock_variance) + 1))
