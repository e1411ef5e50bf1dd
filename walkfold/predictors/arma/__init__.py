"""Estimation and filtering of a stationary ARMA process: the numerical half of ARIMA."""

import warnings
from dataclasses import dataclass

import numpy as np

from walkfold.arrays import Floats
from walkfold.errors import FitError


@dataclass(frozen=True, eq=False)
class Arma:
    """``x - mean`` follows ARMA with coefficients `phi` and `theta` and innovation `variance`."""

    mean: float
    phi: Floats
    theta: Floats
    variance: float
    log_likelihood: float

    def _system(self) -> tuple[Floats, Floats]:
        r = max(len(self.phi), len(self.theta) + 1)
        transition = np.eye(r, k=1)
        transition[: len(self.phi), 0] = self.phi
        shock = np.r_[1.0, self.theta, np.zeros(r - 1 - len(self.theta))]
        return transition, np.outer(shock, shock)

    def prior(self) -> Floats:
        """Return the Kalman filter's state before any value: the forecast, then its variance ratio."""
        from scipy.linalg import solve_discrete_lyapunov

        transition, noise = self._system()
        return np.concatenate([np.zeros(len(noise)), solve_discrete_lyapunov(transition, noise).ravel()])

    def advance(self, state: Floats, values: Floats) -> Floats:
        """Filter `values`, updating `state` in place, and return the forecast made before each."""
        transition, noise = self._system()
        r = len(noise)
        a, p = state[:r], state[r:].reshape(r, r)
        forecasts = np.empty(len(values))
        for t, value in enumerate(values):
            forecasts[t] = self.mean + a[0]
            gain = p[:, 0] / p[0, 0]
            a[:] = transition @ (a + gain * (value - forecasts[t]))
            p[:] = transition @ (p - np.outer(gain, p[0])) @ transition.T + noise
        return forecasts

    @property
    def size(self) -> int:
        return max(len(self.phi), len(self.theta) + 1)


def estimate(values: Floats, p: int, q: int, has_mean: bool) -> Arma:
    """Fit ARMA(p, q) by exact Gaussian maximum likelihood."""
    from statsmodels.tsa.arima.model import ARIMA

    centre = float(values.mean()) if has_mean else 0.0
    scale = float(np.sqrt(np.mean((values - centre) ** 2)))
    if scale <= 1e-12 * abs(centre):
        return Arma(centre, np.zeros(p), np.zeros(q), 0.0, float("inf"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = ARIMA((values - centre) / scale, order=(p, 0, q), trend="c" if has_mean else "n")
        fit = model.fit(method_kwargs={"maxiter": 500}, cov_type="none")
    if not fit.mle_retvals["converged"]:
        raise FitError("the likelihood's optimiser did not converge")
    mean = centre + scale * fit.params[0] if has_mean else 0.0
    likelihood = fit.llf - len(values) * np.log(scale)
    return Arma(float(mean), fit.arparams, fit.maparams, float(fit.params[-1]) * scale**2, float(likelihood))
