"""Kernels that follow a spread through bars. Each writes a row for each bar: the residual e, its scale, and beta."""

import math

import numpy as np

from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import kernel

# The variance of alpha and beta before any bar, in units of the spread's shocks: all but flat.
VAGUE = 1e6
FEWEST_BARS = 10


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
    for line in range(len(out)):
        end = len(y) - len(out) + line + 1
        start = max(end - length, 0)
        n, mean_x, mean_y, xx, xy, yy = end - start, 0.0, 0.0, 0.0, 0.0, 0.0
        for t in range(start, end):
            mean_x, mean_y = mean_x + x[t] / n, mean_y + y[t] / n
        for t in range(start, end):
            dx, dy = x[t] - mean_x, y[t] - mean_y
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
        beta = xy / xx if xx > 1e-24 else 0.0
        out[line, 0] = y[end - 1] - mean_y - beta * (x[end - 1] - mean_x)
        out[line, 1] = math.sqrt(max(yy - beta * xy, 0.0) / (n - 2)) if n >= FEWEST_BARS else 0.0
        out[line, 2] = beta


def kalman_start(phi: float) -> Floats:
    """Return the means of alpha, beta and e, then the upper triangle of their covariance, before any bar.

    Parameters
    ----------
    phi : float
        The AR(1) coefficient of e, which sets its stationary variance. It must lie within ±1.
    """
    return np.array([0, 0, 0, VAGUE, 0, 0, VAGUE, 0, 1 / (1 - phi * phi)], dtype=np.float64)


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
    phi, q_alpha, q_beta = system
    a, b, e = memory[0], memory[1], memory[2]
    aa, ab, ae, bb, be, ee = memory[3], memory[4], memory[5], memory[6], memory[7], memory[8]
    logs = squares = 0.0
    for t in range(len(y)):
        ka, kb, ke = aa + ab * x[t] + ae, ab + bb * x[t] + be, ae + be * x[t] + ee
        f, v = ka + kb * x[t] + ke, y[t] - a - b * x[t] - e
        if t > 1:
            logs, squares = logs + math.log(f), squares + v * v / f
        a, b, e = a + ka * v / f, b + kb * v / f, e + ke * v / f
        out[t, 0], out[t, 2] = e, b
        aa, ab, bb = aa - ka * ka / f + q_alpha, ab - ka * kb / f, bb - kb * kb / f + q_beta
        ae, be, ee = phi * (ae - ka * ke / f), phi * (be - kb * ke / f), phi * phi * (ee - ke * ke / f) + 1
        e *= phi
    memory[0], memory[1], memory[2] = a, b, e
    memory[3], memory[4], memory[5], memory[6], memory[7], memory[8] = aa, ab, ae, bb, be, ee
    n = max(len(y) - 2, 1)
    return -0.5 * (logs + n * (math.log(2 * math.pi * max(squares / n, 1e-300)) + 1))
