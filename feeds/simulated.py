"""A data source of your own: a function that returns a DataFrame or Series.

walkfold run feeds/simulated.py:noise
walkfold run feeds/simulated.py:planted
"""

import numpy as np
import pandas as pd


def noise():
    """A random walk. No model can forecast it, so any profit on it is luck."""
    return _prices(phi=0.0)


def planted():
    """Returns with an AR(1) coefficient of 0.3, far more than any liquid market has."""
    return _prices(phi=0.3)


def _prices(phi, bars=3000):
    returns = np.random.default_rng(0).normal(0, 0.01, bars)
    for t in range(1, bars):
        returns[t] += phi * returns[t - 1]
    # A tenth of each return comes overnight, before the open.
    close = 100 * np.exp(returns.cumsum())
    dates = pd.bdate_range("2010-01-04", periods=bars)
    return pd.DataFrame({"open": close * np.exp(-0.9 * returns), "close": close}, index=dates)
