"""Kernels for y = alpha + beta x + noise, where alpha and beta are random walks from flat starts.

This is de Jong's augmented Kalman filter: the state's mean is kept as ``a + A d``, linear in the unknown start d.
`rows` has a line for each observation: its bin, the two regressors, and y. `variances` are those of alpha's
steps, beta's steps and the noise.
"""

import math

import numpy as np

from walkfold.arrays import Floats
from walkfold.compiled import helper, kernel


@helper
def _filter(rows: Floats, qa: float, qb: float, noise: float, log: Floats) -> tuple[float, ...]:
    """Return the sums of log F, of v²/F, of V'v/F (two) and of V'V/F (three).

    If `log` has lines, each bin's gets the filtered a, A and covariance.
    """
    a0 = a1 = a01 = a10 = p01 = 0.0
    a00 = a11 = 1.0
    # A flat start plus one step is still flat, and this keeps F above zero when there is no noise.
    p00, p11 = qa, qb
    logs = squares = s0 = s1 = s00 = s01 = s11 = 0.0
    product = 1.0
    for t in range(len(rows)):
        if t and rows[t, 0] != rows[t - 1, 0]:
            p00, p11 = p00 + qa, p11 + qb
        z0, z1 = rows[t, 1], rows[t, 2]
        k0, k1 = p00 * z0 + p01 * z1, p01 * z0 + p11 * z1
        f = z0 * k0 + z1 * k1 + noise
        v, v0, v1, w = rows[t, 3] - z0 * a0 - z1 * a1, z0 * a00 + z1 * a10, z0 * a01 + z1 * a11, 1 / f
        product *= f
        if not 1e-200 < product < 1e200:
            logs, product = logs + math.log(product), 1.0
        squares, s0, s1 = squares + v * v * w, s0 + v0 * v * w, s1 + v1 * v * w
        s00, s01, s11 = s00 + v0 * v0 * w, s01 + v0 * v1 * w, s11 + v1 * v1 * w
        a0, a1 = a0 + k0 * v * w, a1 + k1 * v * w
        a00, a01, a10, a11 = a00 - k0 * v0 * w, a01 - k0 * v1 * w, a10 - k1 * v0 * w, a11 - k1 * v1 * w
        if abs(a00) + abs(a01) + abs(a10) + abs(a11) < 1e-100:
            # The start is forgotten, and arithmetic on ever smaller numbers would crawl.
            a00 = a01 = a10 = a11 = 0.0
        p00, p01, p11 = p00 - k0 * k0 * w, p01 - k0 * k1 * w, p11 - k1 * k1 * w
        if len(log):
            line = log[int(rows[t, 0])]
            line[0], line[1], line[2], line[3], line[4], line[5] = a0, a1, a00, a01, a10, a11
            line[6], line[7], line[8] = p00, p01, p11
    return logs + math.log(product), squares, s0, s1, s00, s01, s11


@kernel
def likelihood_parts(rows: Floats, variances: Floats) -> Floats:
    """Return, for each line of variances, the log-determinant and the sum of squares of the diffuse likelihood."""
    parts, no_log = np.empty((len(variances), 2)), np.empty((0, 9))
    for i in range(len(variances)):
        logs, squares, s0, s1, s00, s01, s11 = _filter(rows, variances[i, 0], variances[i, 1], variances[i, 2], no_log)
        determinant = s00 * s11 - s01 * s01
        parts[i, 0] = logs + math.log(determinant)
        parts[i, 1] = squares - (s11 * s0 * s0 - 2 * s01 * s0 * s1 + s00 * s1 * s1) / determinant
    return parts


@helper
def _correlated(v00: float, v01: float, v11: float, n0: float, n1: float) -> tuple[float, float]:
    """Turn two standard normals into a draw with this covariance."""
    root = math.sqrt(max(v00, 0.0))
    slope = v01 / root if root > 0 else 0.0
    return root * n0, slope * n0 + math.sqrt(max(v11 - slope * slope, 0.0)) * n1


@kernel
def backward(rows: Floats, variances: Floats, normals: Floats) -> Floats:
    """Draw a path of alpha and beta for each line of variances, by forward filtering and backward sampling.

    `normals` has two for each bin, and two for the start. With zeros, the path is the smoothed mean.
    """
    bins = normals.shape[1] - 1
    paths, log = np.empty((len(variances), bins, 2)), np.empty((bins, 9))
    for i in range(len(variances)):
        qa, qb = variances[i, 0], variances[i, 1]
        _, _, s0, s1, s00, s01, s11 = _filter(rows, qa, qb, variances[i, 2], log)
        size = s00 * s11 - s01 * s01
        d0, d1 = _correlated(s11 / size, -s01 / size, s00 / size, normals[i, bins, 0], normals[i, bins, 1])
        d0, d1 = d0 + (s11 * s0 - s01 * s1) / size, d1 + (s00 * s1 - s01 * s0) / size
        for t in range(bins - 1, -1, -1):
            line = log[t]
            m0, m1 = line[0] + line[2] * d0 + line[3] * d1, line[1] + line[4] * d0 + line[5] * d1
            p00, p01, p11 = line[6], line[7], line[8]
            if t < bins - 1:
                # J = P (P + Q)^-1, and the covariance given the next bin is J Q.
                size = (p00 + qa) * (p11 + qb) - p01 * p01
                j00, j01 = (p00 * (p11 + qb) - p01 * p01) / size, p01 * qa / size
                j10, j11 = p01 * qb / size, (p11 * (p00 + qa) - p01 * p01) / size
                g0, g1 = paths[i, t + 1, 0] - m0, paths[i, t + 1, 1] - m1
                m0, m1 = m0 + j00 * g0 + j01 * g1, m1 + j10 * g0 + j11 * g1
                p00, p01, p11 = j00 * qa, j01 * qb, j11 * qb
            e0, e1 = _correlated(p00, p01, p11, normals[i, t, 0], normals[i, t, 1])
            paths[i, t, 0], paths[i, t, 1] = m0 + e0, m1 + e1
    return paths
