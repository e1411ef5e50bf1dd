"""A parametrisation in which every point is stationary and invertible.

Each parameter is the arcsine of a partial autocorrelation (Jones 1980; Monahan 1984). In these angles the
information matrix of a pure AR or MA is the identity, which suits a quasi-Newton method, and a peak at
the edge of invertibility lies at a finite point.
"""

import math

import numpy as np

from walkfold.arrays import Floats
from walkfold.compiled import helper

# Partial autocorrelations stop just short of 1, where the stationary covariance is infinite.
EDGE = 1 - 1e-6


@helper
def to_coefficients(angles: Floats, first: int, order: int, sign: float) -> tuple[Floats, Floats]:
    """Run the Durbin-Levinson recursion on `order` angles. `sign` is 1 for AR and -1 for MA.

    Returns the coefficients, and their derivatives with a line for each angle.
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
def set_angles(angles: Floats, first: int, order: int, sign: float) -> None:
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
