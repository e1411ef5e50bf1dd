"""The volatility of a portfolio, from its symbols' own and their past correlations. Numba can compile this as it is."""

import math

import numpy as np

from walkfold.utils.arrays import Floats

# Correlations move more slowly than volatilities, and are harder to estimate, so their span is 250 bars.
_DECAY = 1 - 2 / (250 + 1)
_SHRINKAGE = 0.2


def update_covariance(covariance: Floats, moves: Floats) -> None:
    """Take one close into an exponentially weighted sum of products.

    Parameters
    ----------
    covariance : numpy.ndarray
        Symbols by symbols, changed in place.
    moves : numpy.ndarray
        Each symbol's log return, or 0 if it has no bar.
    """
    covariance *= _DECAY
    covariance += np.outer(moves, moves)


def portfolio_volatility(covariance: Floats, risks: Floats) -> float:
    """Combine risks by correlations that are shrunk toward their mean, the target of Ledoit and Wolf (2004).

    Parameters
    ----------
    covariance : numpy.ndarray
        From `update_covariance`. Only its correlations count.
    risks : numpy.ndarray
        Each symbol's signed weight times its volatility.
    """
    scales = np.zeros(len(risks))
    count = 0
    net = squares = 0.0
    for i in range(len(risks)):
        if risks[i] and covariance[i, i] > 0:
            scales[i] = 1 / math.sqrt(covariance[i, i])
            count += 1
            net += risks[i]
            squares += risks[i] ** 2
    if count < 2:
        return math.sqrt(squares)
    correlations = covariance * np.outer(scales, scales)
    mean_correlation = (correlations.sum() - count) / (count * (count - 1))
    sample_variance = (correlations * np.outer(risks, risks)).sum()
    target_variance = (1 - mean_correlation) * squares + mean_correlation * net**2
    return math.sqrt(max((1 - _SHRINKAGE) * sample_variance + _SHRINKAGE * target_variance, 0.0))
