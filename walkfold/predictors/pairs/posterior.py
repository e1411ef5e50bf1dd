"""The posterior of random-walk regression, by numerical integration over its three standard deviations.

Scaling all three alike changes the likelihood in closed form. So the filter runs only on a grid of their
directions, two angles, which zooms in on the mass; the radius is integrated along each.

This is de Jong's augmented Kalman filter: the state's mean is kept as ``a + A d``, linear in the unknown start d.
`rows` has a row for each observation: its bin, the two regressors, and y. `variances` are those of alpha's
steps, beta's steps and the noise.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walkfold.errors import DataError, Option
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import announcing, helper, kernel

MOST_BINS = 50_000
_COARSE, _FINE, _RADII = 20, 64, 32
# Cells this far below the peak, in log density, hold no mass worth keeping.
_DEPTH = 14.0
_PATH_CELLS = 5_000_000


class Priors(NamedTuple):
    """The priors on the three standard deviations.

    Attributes
    ----------
    alpha_step, beta_step : float
        The means of the exponential priors on the size of a step from one bin to the next.
    noise : float
        The top of the noise's uniform prior, in the units of y.
    """

    alpha_step: float
    beta_step: float
    noise: float


@dataclass(frozen=True, eq=False)
class Posterior:
    """What the data says of the three standard deviations, and of the paths of alpha and beta.

    Attributes
    ----------
    sigmas, sigma_stds : numpy.ndarray
        The posterior means and standard deviations of the three: alpha's step, beta's step and the noise.
    draws : numpy.ndarray
        A row of those three for each draw.
    paths : numpy.ndarray
        A path for each draw, indexed by draw, bin, and then alpha or beta.
    mean : numpy.ndarray
        The posterior mean path, indexed by bin and then alpha or beta.
    """

    sigmas: Floats
    sigma_stds: Floats
    draws: Floats
    paths: Floats
    mean: Floats


@dataclass(frozen=True, eq=False)
class Regression:
    """The data, with each bin reduced by QR to at most two rows.

    Attributes
    ----------
    rows : numpy.ndarray
        For each row that is left: its bin, the two regressors, and y.
    rest : float
        The sum of squares that the reduction sets aside.
    count : int
        How many observations there were before it.
    size_of_x : float
        The root mean square of x, which turns a step of beta into the units of y.
    """

    rows: Floats
    rest: float
    count: int
    size_of_x: float

    @classmethod
    def of(cls, y: Floats, x: Floats, per_bin: int = 1) -> "Regression":
        """Prepare the regression of y on a constant and x.

        Parameters
        ----------
        per_bin : int
            How many bars in a row share one alpha and one beta.
        """
        table, bins = np.column_stack([np.ones(len(x)), x, y]), np.arange(len(x)) // per_bin
        if bins[-1] >= MOST_BINS:
            needed = math.ceil(len(x) / MOST_BINS)
            raise DataError(
                f"{len(x):,} bars make over {MOST_BINS:,} coefficients. Use {Option('bin', needed)} or more."
            )
        size = float(np.sqrt(np.mean(x * x)))
        if per_bin < 3:
            return cls(np.column_stack([bins, table]), 0.0, len(x), size)
        padded = np.pad(table, ((0, -len(x) % per_bin), (0, 0))).reshape(-1, per_bin, 3)
        r = np.asarray(np.linalg.qr(padded, mode="r"))
        rows = np.column_stack([np.arange(len(r)).repeat(2), r[:, :2].reshape(-1, 3)])
        return cls(rows, float(np.sum(r[:, 2, 2] ** 2)), len(x), size)

    @property
    def bins(self) -> int:
        return int(self.rows[-1, 0]) + 1

    def parts(self, sigmas: Floats) -> tuple[Floats, Floats]:
        """Return the log-determinant and the sum of squares for each row of standard deviations.

        Parameters
        ----------
        sigmas : numpy.ndarray
            Rows of three standard deviations: alpha's step, beta's step and the noise.
        """
        logs, squares = _likelihood_parts(self.rows, sigmas**2).T
        if extra := self.count - len(self.rows):
            logs = logs + 2 * extra * np.log(sigmas[:, 2])
        if self.rest:
            squares = squares + self.rest / sigmas[:, 2] ** 2
        return logs, squares

    def log_likelihood(self, sigmas: Floats) -> Floats:
        """Return the exact diffuse log-likelihood of Durbin and Koopman for each row.

        Parameters
        ----------
        sigmas : numpy.ndarray
            Rows of three standard deviations: alpha's step, beta's step and the noise.
        """
        return np.asarray(-0.5 * (self.count * math.log(2 * math.pi) + np.sum(self.parts(sigmas), axis=0)))

    def smooth(self, sigmas: Floats, random: np.random.Generator | None = None) -> Floats:
        """Return a path for each row, indexed by row, bin, and then alpha or beta.

        Parameters
        ----------
        sigmas : numpy.ndarray
            Rows of three standard deviations: alpha's step, beta's step and the noise.
        random : numpy.random.Generator, optional
            Makes each path a draw. Without it, each is the smoothed mean.
        """
        shape = (len(sigmas), self.bins + 1, 2)
        return _backward(self.rows, sigmas**2, random.standard_normal(shape) if random else np.zeros(shape))


def posterior(data: Regression, priors: Priors, seed: int = 0) -> Posterior:
    """Integrate over the three standard deviations, and draw from 100 to 2,000 paths: fewer where there are many bins.

    Parameters
    ----------
    seed : int
        Fixes the draws, and so the mean path. The moments of the three do not depend on it.
    """
    with announcing("the Kalman filter"):
        sigmas, density = _grid(data, priors, _box(data, priors), _FINE)
        mass = np.exp(density - density.max()).ravel()
        mass, sigmas = mass / mass.sum(), sigmas.reshape(-1, 3)
        means, random = mass @ sigmas, np.random.default_rng(seed)
        count = min(max(_PATH_CELLS // data.bins, 100), 2000)
        # Systematic resampling: less noise than independent draws, and shuffled so that any few are typical.
        picks = np.searchsorted(mass.cumsum(), (random.permutation(count) + random.random()) / count)
        draws = sigmas[np.minimum(picks, len(mass) - 1)]
        mean = data.smooth(draws).mean(axis=0)
        return Posterior(means, np.sqrt(mass @ (sigmas - means) ** 2), draws, data.smooth(draws, random), mean)


def _box(data: Regression, priors: Priors) -> Floats:
    """Shrink the two angles' ranges to the mass, and widen them again where it reaches an edge."""
    box = np.array([[0, math.pi / 2]] * 2)
    for _ in range(30):
        density = _grid(data, priors, box, _COARSE)[1].max(axis=2)
        kept, widths = density > density.max() - _DEPTH, box[:, 1] - box[:, 0]
        ends = np.array([np.flatnonzero(kept.any(axis=axis))[[0, -1]] for axis in (1, 0)])
        cells = ends + [-1, 2] + (ends == [0, _COARSE - 1]) * np.array([-_COARSE, _COARSE]) / 2
        before, box = box, np.clip(box[:, :1] + cells * widths[:, None] / _COARSE, 0, math.pi / 2)
        if np.all(np.abs(box - before) <= 0.15 * widths[:, None]):
            break
    return box


def _grid(data: Regression, priors: Priors, box: Floats, points: int) -> tuple[Floats, Floats]:
    """Return the standard deviations and the log mass at each cell of the two angles and the radius."""
    tilt, turn = np.meshgrid(*(low + (high - low) * _middles(points) for low, high in box), indexing="ij")
    # Beta's steps are counted by what they do to y, so that the three are of comparable size.
    ways = np.stack([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn) / data.size_of_x, np.cos(tilt)], axis=-1)
    logs, squares = (part.reshape(points, points, 1) for part in data.parts(ways.reshape(-1, 3)))
    rate = ways[..., :1] / priors.alpha_step + ways[..., 1:2] / priors.beta_step
    # In u = log r, the log density is power u - squares / 2r² - rate r, with r³ from the change of variables.
    power, squares = 5.0 - data.count, np.maximum(squares, 1e-300)
    low, high = _radius_range(power, squares, rate, np.log(priors.noise / ways[..., 2:]))
    u = low + (high - low) * _middles(_RADII)
    r = np.exp(u)
    density = power * u - squares / (2 * r * r) - rate * r - logs / 2 + np.log((high - low) * np.sin(tilt)[..., None])
    return r[..., None] * ways[:, :, None, :], np.nan_to_num(density, nan=-np.inf)


def _radius_range(power: float, squares: Floats, rate: Floats, top: Floats) -> tuple[Floats, Floats]:
    """Find the concave log density's peak by Newton's method, and return a range around it, up to the noise's top."""
    u = 0.5 * np.log(squares / -power)
    u = np.minimum(u, np.log(squares / rate) / 3)
    for _ in range(8):
        pull, push = squares * np.exp(-2 * u), rate * np.exp(u)
        u = u + (power + pull - push) / (2 * pull + push)
    u = np.minimum(u, top)
    pull, push = squares * np.exp(-2 * u), rate * np.exp(u)
    reach = 7 / (np.sqrt(2 * pull + push) + np.abs(power + pull - push) / 2)
    return u - reach, np.minimum(u + reach, top)


def _middles(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


@helper
def _filter(rows: Floats, qa: float, qb: float, noise: float, log: Floats) -> tuple[float, ...]:
    """Return the sums of log F, of v²/F, of V'v/F (two) and of V'V/F (three).

    If `log` has rows, each bin's gets the filtered a, A and covariance.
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
def _likelihood_parts(rows: Floats, variances: Floats) -> Floats:
    """Return, for each row of variances, the log-determinant and the sum of squares of the diffuse likelihood."""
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
def _backward(rows: Floats, variances: Floats, normals: Floats) -> Floats:
    """Draw a path of alpha and beta for each row of variances, by forward filtering and backward sampling.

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
