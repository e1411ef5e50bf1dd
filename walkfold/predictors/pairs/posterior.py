"""The posterior of random-walk regression, by numerical integration over its three standard deviations.

Scaling all three alike changes the likelihood in closed form. So the filter runs only on a grid of their
directions, two angles, which zooms in on the mass; the radius is integrated along each.

This is de Jong's augmented Kalman filter: the state's mean is kept as ``a + A d``, linear in the unknown start d.
`rows` has a row for each observation: its bin, the two regressors, and y. `variances` are those of alpha's
steps, beta's steps and the noise, and `sigmas` are their roots: both have shape (n, 3).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walkfold.errors import DataError, Option
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import announcing, helper, kernel

MOST_BINS = 50_000
# The points along each angle while zooming in and in the final grid, and those along the radius.
_COARSE_POINTS = 20
_FINE_POINTS = 64
_RADIUS_POINTS = 32
_MOST_ZOOMS = 30
# Zooming ends once no edge of the box moves by more than this share of its width.
_SETTLED_SHARE = 0.15
# Cells this far below the peak, in log density, hold no mass worth keeping.
_DEPTH = 14.0
# The draws times the bins are kept near this, which bounds the memory of the paths.
_PATH_CELLS = 5_000_000
_FEWEST_DRAWS = 100
_MOST_DRAWS = 2000
# The columns of `rows`, and the length of what `_filter` records of a bin.
_BIN, _CONSTANT, _X, _Y = range(4)
_RECORD_SIZE = 9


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
        Draws of those three, with shape (n_draws, 3).
    paths : numpy.ndarray
        A path of alpha and beta for each draw, with shape (n_draws, n_bins, 2).
    mean : numpy.ndarray
        The posterior mean path, with shape (n_bins, 2).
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
        """Prepare the regression of y on a constant and x, where `per_bin` bars in a row share one alpha and beta."""
        table = np.column_stack([np.ones(len(x)), x, y])
        bins = np.arange(len(x)) // per_bin
        if bins[-1] >= MOST_BINS:
            needed = math.ceil(len(x) / MOST_BINS)
            raise DataError(
                f"{len(x):,} bars make over {MOST_BINS:,} coefficients. Use {Option('bin', needed)} or more."
            )
        size_of_x = float(np.sqrt(np.mean(x * x)))
        if per_bin < 3:
            return cls(np.column_stack([bins, table]), 0.0, len(x), size_of_x)
        # Rows of zeros fill up the last bin, and change none of its sums.
        padding = -len(x) % per_bin
        by_bin = np.pad(table, ((0, padding), (0, 0))).reshape(-1, per_bin, 3)
        # The first two rows of a bin's R say all that it can of alpha and beta. The third is its residual norm.
        r = np.asarray(np.linalg.qr(by_bin, mode="r"))
        rows = np.column_stack([np.arange(len(r)).repeat(2), r[:, :2].reshape(-1, 3)])
        rest = float(np.sum(r[:, 2, 2] ** 2))
        return cls(rows, rest, len(x), size_of_x)

    @property
    def bins(self) -> int:
        return int(self.rows[-1, _BIN]) + 1

    def parts(self, sigmas: Floats) -> tuple[Floats, Floats]:
        """Return the likelihood's log-determinant and its sum of squares, for each row of `sigmas`."""
        log_determinants, squares = _likelihood_parts(self.rows, sigmas**2).T
        # The observations that the reduction set aside are pure noise.
        noise = sigmas[:, 2]
        if set_aside := self.count - len(self.rows):
            log_determinants = log_determinants + 2 * set_aside * np.log(noise)
        if self.rest:
            squares = squares + self.rest / noise**2
        return log_determinants, squares

    def log_likelihood(self, sigmas: Floats) -> Floats:
        """Return the exact diffuse log-likelihood of Durbin and Koopman, for each row of `sigmas`."""
        return np.asarray(-0.5 * (self.count * math.log(2 * math.pi) + np.sum(self.parts(sigmas), axis=0)))

    def smooth(self, sigmas: Floats, random: np.random.Generator | None = None) -> Floats:
        """Return a path of alpha and beta for each row of `sigmas`, with shape (n, n_bins, 2).

        With `random` each path is a draw. Without it, each is the smoothed mean.
        """
        shape = (len(sigmas), self.bins + 1, 2)
        normals = random.standard_normal(shape) if random else np.zeros(shape)
        return _sample_paths(self.rows, sigmas**2, normals)


def posterior(data: Regression, priors: Priors, seed: int = 0) -> Posterior:
    """Integrate over the three standard deviations, and draw from 100 to 2,000 paths: fewer where there are many bins.

    Parameters
    ----------
    seed : int
        Fixes the draws, and so the mean path. The moments of the three do not depend on it.
    """
    with announcing("the Kalman filter"):
        box = _zoom_to_mass(data, priors)
        sigmas, log_mass = _grid(data, priors, box, _FINE_POINTS)
        sigmas = sigmas.reshape(-1, 3)
        mass = np.exp(log_mass - log_mass.max()).ravel()
        mass = mass / mass.sum()
        means = mass @ sigmas
        stds = np.sqrt(mass @ (sigmas - means) ** 2)

        random = np.random.default_rng(seed)
        n_draws = min(max(_PATH_CELLS // data.bins, _FEWEST_DRAWS), _MOST_DRAWS)
        # Systematic resampling: less noise than independent draws, and shuffled so that any few are typical.
        quantiles = (random.permutation(n_draws) + random.random()) / n_draws
        cells = np.searchsorted(mass.cumsum(), quantiles)
        draws = sigmas[np.minimum(cells, len(mass) - 1)]
        mean_path = data.smooth(draws).mean(axis=0)
        paths = data.smooth(draws, random)
        return Posterior(means, stds, draws, paths, mean_path)


def _zoom_to_mass(data: Regression, priors: Priors) -> Floats:
    """Return the ranges of the two angles that hold the posterior's mass, as a row of (low, high) for each.

    Each round lays a coarse grid over the box, and shrinks it to the cells with mass and a margin of one. Where the
    mass reaches an edge it may go on beyond, so that side is widened by half of the box.
    """
    box = np.array([[0, math.pi / 2]] * 2)
    for _ in range(_MOST_ZOOMS):
        _, log_mass = _grid(data, priors, box, _COARSE_POINTS)
        by_direction = log_mass.max(axis=2)
        has_mass = by_direction > by_direction.max() - _DEPTH
        tilts = np.flatnonzero(has_mass.any(axis=1))
        turns = np.flatnonzero(has_mass.any(axis=0))
        end_cells = np.array([[tilts[0], tilts[-1]], [turns[0], turns[-1]]])
        is_at_edge = end_cells == [0, _COARSE_POINTS - 1]
        widening = np.where(is_at_edge, [-_COARSE_POINTS / 2, _COARSE_POINTS / 2], 0.0)
        # Cell i runs from i to i + 1, so a margin of one cell is -1 below and +2 above.
        edges_in_cells = end_cells + np.array([-1, 2]) + widening

        lows = box[:, :1]
        widths = box[:, 1:] - lows
        previous = box
        box = np.clip(lows + edges_in_cells * widths / _COARSE_POINTS, 0, math.pi / 2)
        if np.all(np.abs(box - previous) <= _SETTLED_SHARE * widths):
            break
    return box


def _grid(data: Regression, priors: Priors, box: Floats, points: int) -> tuple[Floats, Floats]:
    """Return the three standard deviations and the log mass at each cell, indexed by tilt, turn and radius.

    These are spherical coordinates: the tilt leads away from pure noise, and the turn from alpha's steps to beta's.
    The filter runs once for each direction, since the radius only rescales its results.
    """
    tilts, turns = (low + (high - low) * _midpoints(points) for low, high in box)
    tilt, turn = np.meshgrid(tilts, turns, indexing="ij")
    alpha_step = np.sin(tilt) * np.cos(turn)
    # Beta's steps are counted by what they do to y, so that the three are of comparable size.
    beta_step = np.sin(tilt) * np.sin(turn) / data.size_of_x
    noise = np.cos(tilt)
    directions = np.stack([alpha_step, beta_step, noise], axis=-1)

    # From here on, the last axis is the radius r.
    log_determinants, squares = data.parts(directions.reshape(-1, 3))
    log_determinants = log_determinants.reshape(points, points, 1)
    squares = np.maximum(squares.reshape(points, points, 1), 1e-300)
    # In u = log r, the log density is power u - squares / 2r² - rate r. The diffuse likelihood gives r^(2 - count),
    # the change of variables r³, and the exponential priors the rate.
    power = 5.0 - data.count
    rate = (alpha_step / priors.alpha_step + beta_step / priors.beta_step)[..., None]
    highest_u = np.log(priors.noise / noise[..., None])
    low, high = _radius_range(power, squares, rate, highest_u)
    u = low + (high - low) * _midpoints(_RADIUS_POINTS)
    r = np.exp(u)
    log_density = power * u - squares / (2 * r * r) - rate * r - log_determinants / 2
    cell_volume = (high - low) * np.sin(tilt)[..., None]
    log_mass = log_density + np.log(cell_volume)
    sigmas = r[..., None] * directions[:, :, None, :]
    return sigmas, np.nan_to_num(log_mass, nan=-np.inf)


def _radius_range(power: float, squares: Floats, rate: Floats, highest_u: Floats) -> tuple[Floats, Floats]:
    """Return the range of u = log r that holds the mass in each direction. The noise's prior ends at `highest_u`.

    The log density is concave in u, so a few steps of Newton's method find its peak. The range is 7 standard
    deviations on either side, or less where the prior has cut the peak off and the density is still steep.
    """

    def slope_and_curvature(u: Floats) -> tuple[Floats, Floats]:
        from_data = squares * np.exp(-2 * u)
        from_prior = rate * np.exp(u)
        return power + from_data - from_prior, 2 * from_data + from_prior

    # Start at the lower of two peaks: that without the prior, and that without the power.
    peak = np.minimum(0.5 * np.log(squares / -power), np.log(squares / rate) / 3)
    for _ in range(8):
        slope, curvature = slope_and_curvature(peak)
        peak = peak + slope / curvature
    peak = np.minimum(peak, highest_u)
    slope, curvature = slope_and_curvature(peak)
    half_width = 7 / (np.sqrt(curvature) + np.abs(slope) / 2)
    return peak - half_width, np.minimum(peak + half_width, highest_u)


def _midpoints(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


@helper
def _filter(rows: Floats, q_alpha: float, q_beta: float, noise: float, records: Floats) -> tuple[float, ...]:
    """Run the augmented Kalman filter, with the variances of alpha's steps, beta's steps and the noise.

    An observation's error is ``v - V d``, with the variance F. Returns the sums of log F, of v²/F, of s = V'v/F (two)
    and of S = V'V/F (three). Unless `records` is empty, each bin's row receives the filtered a, A and covariance P.

    Everything is in scalars, for speed. Their digits are indices: 0 for alpha and 1 for beta.
    """
    a0 = a1 = 0.0
    A00 = A11 = 1.0
    A01 = A10 = 0.0
    # A flat start plus one step is still flat, and this keeps F above zero when there is no noise.
    P00 = q_alpha
    P01 = 0.0
    P11 = q_beta
    log_determinant = squares = 0.0
    s0 = s1 = 0.0
    S00 = S01 = S11 = 0.0
    # Logarithms are slow, so the Fs are multiplied up until their product nears the limits of a float.
    product = 1.0
    for t in range(len(rows)):
        if t > 0 and rows[t, _BIN] != rows[t - 1, _BIN]:
            P00 += q_alpha
            P11 += q_beta

        # Forecast y from the regressors z. The Kalman gain is k / F.
        z0 = rows[t, _CONSTANT]
        z1 = rows[t, _X]
        k0 = P00 * z0 + P01 * z1
        k1 = P01 * z0 + P11 * z1
        F = z0 * k0 + z1 * k1 + noise
        precision = 1 / F
        v = rows[t, _Y] - z0 * a0 - z1 * a1
        V0 = z0 * A00 + z1 * A10
        V1 = z0 * A01 + z1 * A11

        product *= F
        if not 1e-200 < product < 1e200:
            log_determinant += math.log(product)
            product = 1.0
        squares += v * v * precision
        s0 += V0 * v * precision
        s1 += V1 * v * precision
        S00 += V0 * V0 * precision
        S01 += V0 * V1 * precision
        S11 += V1 * V1 * precision

        # Condition the state on y.
        a0 += k0 * v * precision
        a1 += k1 * v * precision
        A00 -= k0 * V0 * precision
        A01 -= k0 * V1 * precision
        A10 -= k1 * V0 * precision
        A11 -= k1 * V1 * precision
        if abs(A00) + abs(A01) + abs(A10) + abs(A11) < 1e-100:
            # The start is forgotten, and arithmetic on ever smaller numbers would crawl.
            A00 = A01 = A10 = A11 = 0.0
        P00 -= k0 * k0 * precision
        P01 -= k0 * k1 * precision
        P11 -= k1 * k1 * precision

        if len(records):
            record = records[int(rows[t, _BIN])]
            record[0], record[1] = a0, a1
            record[2], record[3], record[4], record[5] = A00, A01, A10, A11
            record[6], record[7], record[8] = P00, P01, P11
    return log_determinant + math.log(product), squares, s0, s1, S00, S01, S11


@kernel
def _likelihood_parts(rows: Floats, variances: Floats) -> Floats:
    """Return, for each row of variances, the log-determinant and the sum of squares of the diffuse likelihood.

    Integrating out the unknown start adds log det S to the first, and takes s' S⁻¹ s from the second.
    """
    parts = np.empty((len(variances), 2))
    no_records = np.empty((0, _RECORD_SIZE))
    for i in range(len(variances)):
        q_alpha, q_beta, noise = variances[i, 0], variances[i, 1], variances[i, 2]
        log_determinant, squares, s0, s1, S00, S01, S11 = _filter(rows, q_alpha, q_beta, noise, no_records)
        det_S = S00 * S11 - S01 * S01
        parts[i, 0] = log_determinant + math.log(det_S)
        parts[i, 1] = squares - (S11 * s0 * s0 - 2 * S01 * s0 * s1 + S00 * s1 * s1) / det_S
    return parts


@helper
def _correlated(var0: float, covariance: float, var1: float, normal0: float, normal1: float) -> tuple[float, float]:
    """Turn two standard normals into a draw with these variances and covariance, by its Cholesky factor."""
    std0 = math.sqrt(max(var0, 0.0))
    loading = covariance / std0 if std0 > 0 else 0.0
    residual_std = math.sqrt(max(var1 - loading * loading, 0.0))
    return std0 * normal0, loading * normal0 + residual_std * normal1


@kernel
def _sample_paths(rows: Floats, variances: Floats, normals: Floats) -> Floats:
    """Draw a path of alpha and beta for each row of variances, by forward filtering and backward sampling.

    `normals` has two for each bin, and two for the start. With zeros, the path is the smoothed mean.
    """
    bins = normals.shape[1] - 1
    paths = np.empty((len(variances), bins, 2))
    records = np.empty((bins, _RECORD_SIZE))
    for i in range(len(variances)):
        q_alpha, q_beta, noise = variances[i, 0], variances[i, 1], variances[i, 2]
        _, _, s0, s1, S00, S01, S11 = _filter(rows, q_alpha, q_beta, noise, records)

        # Draw the start d, whose mean is S⁻¹ s and whose covariance is S⁻¹.
        det_S = S00 * S11 - S01 * S01
        d0, d1 = _correlated(S11 / det_S, -S01 / det_S, S00 / det_S, normals[i, bins, 0], normals[i, bins, 1])
        d0 += (S11 * s0 - S01 * s1) / det_S
        d1 += (S00 * s1 - S01 * s0) / det_S

        for t in range(bins - 1, -1, -1):
            record = records[t]
            a0, a1 = record[0], record[1]
            A00, A01, A10, A11 = record[2], record[3], record[4], record[5]
            P00, P01, P11 = record[6], record[7], record[8]
            mean0 = a0 + A00 * d0 + A01 * d1
            mean1 = a1 + A10 * d0 + A11 * d1
            if t < bins - 1:
                # Condition on the next bin's draw. The gain is J = P (P + Q)⁻¹, and the covariance becomes J Q.
                determinant = (P00 + q_alpha) * (P11 + q_beta) - P01 * P01
                J00 = (P00 * (P11 + q_beta) - P01 * P01) / determinant
                J01 = P01 * q_alpha / determinant
                J10 = P01 * q_beta / determinant
                J11 = (P11 * (P00 + q_alpha) - P01 * P01) / determinant
                gap0 = paths[i, t + 1, 0] - mean0
                gap1 = paths[i, t + 1, 1] - mean1
                mean0 = mean0 + J00 * gap0 + J01 * gap1
                mean1 = mean1 + J10 * gap0 + J11 * gap1
                P00 = J00 * q_alpha
                P01 = J01 * q_beta
                P11 = J11 * q_beta
            deviation0, deviation1 = _correlated(P00, P01, P11, normals[i, t, 0], normals[i, t, 1])
            paths[i, t, 0] = mean0 + deviation0
            paths[i, t, 1] = mean1 + deviation1
    return paths
