"""A fitted ARMA process, and its estimation by exact Gaussian maximum likelihood.

Its state is one vector: the predicted state a, whose first entry is the forecast, then its covariance P.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from walkfold.errors import FitError
from walkfold.predictors.arma.algebra import shock_vector, stationary_covariance
from walkfold.predictors.arma.search import climb, regression_start
from walkfold.utils.arrays import Floats
from walkfold.utils.compiled import announcing, kernel

_LONG_AR = 12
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
    """Filter `values`, updating `state` in place, and return the error of the forecast of each."""
    shock = shock_vector(phi, theta)
    r = len(shock)
    errors, first = np.zeros(len(values)), np.zeros(r + 1)
    for t in range(len(values)):
        x = values[t] - mean
        errors[t] = error = x - state[0]
        for i in range(r):
            first[i] = state[r + i]
        for i in range(r):
            shifted = state[i + 1] + first[i + 1] / first[0] * error if i + 1 < r else 0.0
            state[i] = shifted + (phi[i] * x if i < len(phi) else 0.0)
        # In the steady state the forecast's variance is the innovation's, and P no longer changes.
        if first[0] > 1 + 1e-14:
            for i in range(r):
                for j in range(r):
                    inner = i + 1 < r and j + 1 < r
                    kept = state[r + (i + 1) * r + j + 1] - first[i + 1] * first[j + 1] / first[0] if inner else 0.0
                    state[r + i * r + j] = kept + shock[i] * shock[j]
    return errors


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
    """

    mean: float
    phi: Floats
    theta: Floats
    variance: float
    log_likelihood: float

    @property
    def size(self) -> int:
        """The length of the filter's predicted state. Its covariance, over `variance`, follows it."""
        return max(len(self.phi), len(self.theta) + 1)

    def has_root_within(self, radius: float) -> bool:
        """Tell whether the AR or the MA polynomial has a root near the origin.

        Parameters
        ----------
        radius : float
            The largest modulus that counts: 1 is the unit circle.
        """
        return not all(_is_stable(c * radius ** np.arange(1, len(c) + 1)) for c in (self.phi, -self.theta))

    def prior(self) -> Floats:
        return _prior(self.phi, self.theta)

    def advance(self, state: Floats, values: Floats | list[float]) -> Floats:
        """Filter more values, and return the error of the forecast of each.

        Parameters
        ----------
        state : numpy.ndarray
            The filter's state, first from `prior`. It is updated in place.
        """
        return _advance(self.phi, self.theta, self.mean, state, np.array(values, dtype=np.float64))


def estimate(values: Floats, p: int, q: int, has_mean: bool) -> Arma:
    """Fit ARMA(p, q) to standardised values, so that the result does not depend on their units.

    Parameters
    ----------
    values : numpy.ndarray
        The series after any differencing, oldest first. It is standardised here.
    has_mean : bool
        Whether to estimate the mean, rather than hold it at 0.
    """
    n = len(values)
    centre = float(values.sum()) / n if has_mean else 0.0
    y = values - centre
    scale = math.sqrt(float(y @ y) / n)
    if scale <= 1e-12 * abs(centre):
        return Arma(centre, np.zeros(p), np.zeros(q), 0.0, math.inf)
    y /= scale
    best, fitted = (math.inf, np.zeros(0)) if p + q else (0.0, np.array([0.0, 1.0]))
    for angles in _starts(y, p, q):
        peak = np.zeros(p + q + 2)
        if (value := climb(angles, p, y, has_mean, peak)) < best - _MARGIN:
            best, fitted = value, peak
    if best == math.inf:
        raise FitError("the search for the likelihood's peak did not converge")
    mean, variance = fitted[-2:].tolist()
    log_likelihood = -n / 2 * (best + math.log(2 * math.pi * scale**2) + 1)
    return Arma(centre + scale * mean, fitted[:p], fitted[p:-2], variance * scale**2, log_likelihood)


def _starts(y: Floats, p: int, q: int) -> Iterator[Floats]:
    """A pure AR has one peak. With both parts there is a ridge, where they cancel, with peaks along it."""
    if p + q:
        yield regression_start(y, p, q, 2 * q)
    if q and p + q > 1:
        yield regression_start(y, p, q, max(_LONG_AR, 3 * q))
    if p and q:
        ridge = np.zeros(p + q)
        if min(p, q) > 1:
            # White noise written with a cancelling pair of complex roots.
            ridge[1] = ridge[p + 1] = math.asin(-0.8)
        yield ridge


def _is_stable(coefficients: Floats) -> bool:
    """Step the Durbin-Levinson recursion down: every partial autocorrelation must lie within ±1."""
    c = coefficients.tolist()
    while c:
        if abs(r := c.pop()) >= 1:
            return False
        c = [(a + r * b) / (1 - r * r) for a, b in zip(c, reversed(c), strict=True)]
    return True


def _load_kernels() -> None:
    """Load or compile every kernel now, before threads share them."""
    with announcing("the ARIMA kernel"):
        y = np.cos(np.arange(30.0) ** 2)
        arma = estimate(y, 1, 0, has_mean=True)
        arma.advance(arma.prior(), y)


_load_kernels()
