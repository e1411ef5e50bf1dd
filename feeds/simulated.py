"""A data source of your own: a function that returns a DataFrame or Series, or a dict of them.

walkfold run feeds/simulated.py:noise
walkfold run feeds/simulated.py:planted
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def noise():
    """A random walk. No model can forecast it, so any profit on it is luck."""
    return _prices(phi=0.0)


def planted():
    """Returns with an AR(1) coefficient of 0.3, far more than any liquid market has."""
    return _prices(phi=0.3)


def pair():
    """Two symbols whose ratio keeps returning to 1, with a half-life of ten bars."""
    x = _prices(phi=0.0)
    spread = lfilter([1], [1, -(0.5 ** (1 / 10))], np.random.default_rng(1).normal(0, 0.005, len(x)))
    return {"Y": x.mul(np.exp(spread), axis=0).assign(open=x["open"] * np.exp(np.r_[0, spread[:-1]])), "X": x}


def _prices(phi, bars=3000):
    returns = np.random.default_rng(0).normal(0, 0.01, bars)
    returns = lfilter([1], [1, -phi], returns)
    # A tenth of each return comes overnight, before the open.
    close = 100 * np.exp(returns.cumsum())
    dates = pd.bdate_range("2010-01-04", periods=bars)
    return pd.DataFrame({"open": close * np.exp(-0.9 * returns), "close": close}, index=dates)
