"""The model confidence set of Hansen, Lunde and Nason (2011)."""

import math

import numpy as np

from walkfold.arrays import Floats
from walkfold.stats.significance import FEWEST

_MOST_POINTS = 5000


def confidence_set(losses: Floats, seed: int) -> Floats:
    """Return each model's p-value for being among the best. `losses` has a line for each model."""
    from arch.bootstrap import MCS

    count, n = losses.shape
    if n < FEWEST:
        return np.full(count, np.nan)
    # arch keeps every resampled index, so a long run is first averaged over neighbouring bars.
    size = math.ceil(n / _MOST_POINTS)
    losses = losses[:, : n // size * size].reshape(count, -1, size).mean(axis=2)
    # Models with the same losses would make it divide zero by zero.
    twins = [next(j for j in range(count) if np.allclose(one, losses[j], rtol=1e-9, atol=0)) for one in losses]
    distinct = sorted(set(twins))
    if len(distinct) == 1:
        return np.ones(count)
    test = MCS(losses[distinct].T, size=0.05, block_size=math.ceil(losses.shape[1] ** (1 / 3)), seed=seed)
    test.compute()
    pvalues = test.pvalues.iloc[:, 0]
    return np.array([pvalues[distinct.index(twin)] for twin in twins], dtype=np.float64)
