"""A fitted ARMA process, and its estimation by exact Gaussian maximum likelihood.

Its state is one vector: the predicted state a, whose first entry is the forecast, then its covariance P.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from walkfold.errors import FitError
from walkfold.predictors.arma.algebra import shock_vector, stationary_covariance
from walkfold.predictors.arma.search import maximise_likelihood, regression_start
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import announcing, kernel

# The fewest lags of the long AR in the second of Hannan and Rissanen's starts.
_LONG_AR_ORDER = 12
# A later start wins only by more than rounding, so that equal peaks give the same answer in any units.
_MARGIN = 1e-9


@kernel
def _prior(phi: Floats, theta: Floats) -> Floats:
    """Return the state before any value has been seen."""
    covariance = stationary_covariance(phi, shock_vector(phi, theta))
    r = len(covariance)
    state = np.zeros(r + r * r)
    for i in range(r):
        for j in range(r):
            state[r + i * r + j] = covariance[i, j]
    return state


@kernel
def _advance(phi: Floats, theta: Floats, mean: float, state: Floats, values: Floats) -> Floats:
    """Run the Kalman filter over `values`, updating `state` in place, and return the one-step error of each.

    The transition is a companion matrix and a value has no observation noise. So each step conditions a and P on the
    value, shifts them up by one place, and adds the AR terms to a and R R' to P. P[i, j] is ``state[r + i * r + j]``.
    """
    shock = shock_vector(phi, theta)
    r = len(shock)
    errors = np.zeros(len(values))
    # The first row of P, copied because P is overwritten. It starts with the forecast's variance.
    first_row = np.zeros(r + 1)
    for t in range(len(values)):
        centred = values[t] - mean
        error = centred - state[0]
        errors[t] = error
        for i in range(r):
            first_row[i] = state[r + i]
        variance = first_row[0]
        for i in range(r):
            predicted = 0.0
            if i + 1 < r:
                predicted = state[i + 1] + first_row[i + 1] / variance * error
            if i < len(phi):
                predicted += phi[i] * centred
            state[i] = predicted
        # In the steady state the forecast's variance is the innovation's, and P no longer changes.
        if variance > 1 + 1e-14:
            for i in range(r):
                for j in range(r):
                    shifted = 0.0
                    if i + 1 < r and j + 1 < r:
                        shifted = state[r + (i + 1) * r + j + 1] - first_row[i + 1] * first_row[j + 1] / variance
                    state[r + i * r + j] = shifted + shock[i] * shock[j]
    return errors


@kernel
def _whiten(phi: Floats, theta: Floats, series: Floats) -> None:
    """Replace each row of `series`, whose mean is 0, with its one-step errors over their standard deviations."""
    for row in range(len(series)):
        errors = _advance(phi, theta, 0.0, _prior(phi, theta), series[row])
        for t in range(len(errors)):
            series[row, t] = errors[t]
    # The variances do not depend on the data, and fall to 1 as the filter reaches its steady state.
    state = _prior(phi, theta)
    r = max(len(phi), len(theta) + 1)
    one_value = np.zeros(1)
    for t in range(series.shape[1]):
        for row in range(len(series)):
            series[row, t] /= math.sqrt(state[r])
        if state[r] < 1 + 1e-6:
            break
        _advance(phi, theta, 0.0, state, one_value)


@dataclass(frozen=True, eq=False)
class Arma:
    """A fitted ARMA process.

    Attributes
    ----------
    mean : float
        The level about which the series follows it.
    phi, theta : numpy.ndarray
        The AR and the MA coefficients, lag 1 first. Both enter the forecast with a plus sign.
    variance : float
        That of the innovations, in the series' units squared.
    log_likelihood : float
        That of the values that it was fitted to. It is infinite for a constant series.
    angles : numpy.ndarray
        Where the search for it ended, if it was found by `estimate`.
    """

    mean: float
    phi: Floats
    theta: Floats
    variance: float
    log_likelihood: float
    angles: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def size(self) -> int:
        """The length of the filter's predicted state. Its covariance, over `variance`, follows it."""
        return max(len(self.phi), len(self.theta) + 1)

    def whitened(self, series: Floats) -> Floats:
        """Return the standardised one-step errors of series with a mean of 0, in shape (n_series, n_values)."""
        errors = np.array(series, np.float64, order="C")
        _whiten(self.phi, self.theta, errors)
        return errors

    def has_root_within(self, radius: float) -> bool:
        """Tell whether the AR or the MA polynomial has a root whose modulus is at most `radius`."""
        for coefficients in (self.phi, -self.theta):
            # Scaling lag k by radius^k divides every root by the radius.
            lags = np.arange(1, len(coefficients) + 1)
            if not _is_stable(coefficients * radius**lags):
                return True
        return False

    def prior(self) -> Floats:
        """Return the filter's state before any value has been seen."""
        return _prior(self.phi, self.theta)

    def advance(self, state: Floats, values: Floats | list[float]) -> Floats:
        """Filter more values, updating `state` in place, and return the one-step error of each."""
        return _advance(self.phi, self.theta, self.mean, state, np.array(values, dtype=np.float64))


def estimate(values: Floats, p: int, q: int, has_mean: bool, near: Arma | None = None) -> Arma:
    """Fit ARMA(p, q) to a differenced series, by climbing the likelihood from several starts and keeping the best.

    The values are standardised first, so that the result does not depend on their units. Unless `has_mean`, the mean
    is held at 0. `near` is a fit to nearly the same values, whose peak is then the only start.
    """
    n = len(values)
    centre = float(values.sum()) / n if has_mean else 0.0
    y = values - centre
    scale = math.sqrt(float(y @ y) / n)
    if scale <= 1e-12 * abs(centre):
        # A constant series is fitted perfectly.
        return Arma(centre, np.zeros(p), np.zeros(q), 0.0, math.inf, np.zeros(p + q))
    y /= scale
    deviance, parameters, angles = _best_peak(y, p, q, has_mean, near)
    phi = parameters[:p]
    theta = parameters[p : p + q]
    mean, variance = parameters[p + q :].tolist()
    log_likelihood = -n / 2 * (deviance + math.log(2 * math.pi * scale**2) + 1)
    return Arma(centre + scale * mean, phi, theta, variance * scale**2, log_likelihood, angles)


def _best_peak(y: Floats, p: int, q: int, has_mean: bool, near: Arma | None) -> tuple[float, Floats, Floats]:
    """Return the lowest deviance that any start leads to, its phi, theta, mean and variance, and its angles."""
    if p == q == 0:
        # Standardised values have mean 0 and variance 1, and so a deviance of log 1.
        return 0.0, np.array([0.0, 1.0]), np.zeros(0)
    best_deviance = math.inf
    best_parameters = best_angles = np.zeros(0)
    for angles in [near.angles.copy()] if near else _starting_angles(y, p, q):
        parameters = np.zeros(p + q + 2)
        deviance = maximise_likelihood(angles, p, y, has_mean, parameters)
        if deviance < best_deviance - _MARGIN:
            best_deviance = deviance
            best_parameters = parameters
            best_angles = angles
    if best_deviance == math.inf:
        raise FitError("the search for the likelihood's peak did not converge")
    return best_deviance, best_parameters, best_angles


def _starting_angles(y: Floats, p: int, q: int) -> Iterator[Floats]:
    """Yield the points to search from.

    A pure AR has one peak, so one start will do. With AR and MA parts there is a ridge, where they cancel, with peaks
    along it. The last start lies on that ridge.
    """
    yield regression_start(y, p, q, 2 * q)
    if q and p + q > 1:
        yield regression_start(y, p, q, max(_LONG_AR_ORDER, 3 * q))
    if p and q:
        ridge = np.zeros(p + q)
        if min(p, q) > 1:
            # White noise written with a cancelling pair of complex roots.
            ridge[1] = ridge[p + 1] = math.asin(-0.8)
        yield ridge


def _is_stable(coefficients: Floats) -> bool:
    """Step the Durbin-Levinson recursion down: every partial autocorrelation must lie within ±1."""
    remaining = coefficients.tolist()
    while remaining:
        partial = remaining.pop()
        if abs(partial) >= 1:
            return False
        pairs = zip(remaining, reversed(remaining), strict=True)
        remaining = [(value + partial * mirror) / (1 - partial * partial) for value, mirror in pairs]
    return True


def _load_kernels() -> None:
    """Load or compile every kernel now, before threads share them."""
    with announcing("the ARIMA kernel"):
        y = np.cos(np.arange(30.0) ** 2)
        arma = estimate(y, 1, 0, has_mean=True)
        arma.advance(arma.prior(), y)


_load_kernels()
