"""The Kalman filter of an ARMA process with unit innovations, at a fixed cost for each value.

Its state is one vector: the predicted state a, whose first entry is the forecast, then its covariance P.
"""

import numpy as np

from walkfold.arrays import Floats
from walkfold.compiled import kernel
from walkfold.predictors.arma.algebra import shock_vector, stationary_covariance


@kernel
def prior(phi: Floats, theta: Floats) -> Floats:
    """Return the state before any value has been seen."""
    covariance = stationary_covariance(phi, shock_vector(phi, theta))
    r = len(covariance)
    state = np.zeros(r + r * r)
    for i in range(r):
        for j in range(r):
            state[r + i * r + j] = covariance[i, j]
    return state


@kernel
def advance(phi: Floats, theta: Floats, mean: float, state: Floats, values: Floats) -> Floats:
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
