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
    half_life = 10
    shocks = np.random.default_rng(1).normal(0, 0.005, len(x))
    spread = _ar1(shocks, phi=0.5 ** (1 / half_life))
    # The spread moves during the day, so each open still has that of the previous close.
    previous_spread = np.r_[0, spread[:-1]]
    y = pd.DataFrame({"open": x["open"] * np.exp(previous_spread), "close": x["close"] * np.exp(spread)})
    return {"Y": y, "X": x}


def _prices(phi, bars=3000):
    shocks = np.random.default_rng(0).normal(0, 0.01, bars)
    returns = _ar1(shocks, phi)
    close = 100 * np.exp(returns.cumsum())
    # A tenth of each return comes overnight, before the open.
    open_ = close * np.exp(-0.9 * returns)
    dates = pd.bdate_range("2010-01-04", periods=bars)
    return pd.DataFrame({"open": open_, "close": close}, index=dates)


def _ar1(shocks, phi):
    """Return the series in which each value is `phi` times the one before, plus its shock."""
    return lfilter([1], [1, -phi], shocks)


def stocks(symbols=12, bars=1500, seed=0):
    """Random walks in three sectors, as one long table. Nothing in them can be forecast."""
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("2018-01-01", periods=bars, name="date")
    market = random.normal(0.0003, 0.008, bars)
    sectors = {name: random.normal(0, 0.005, bars) for name in ("banks", "energy", "software")}
    tables = []
    for number in range(symbols):
        sector = list(sectors)[number % len(sectors)]
        returns = market + sectors[sector] + random.normal(0, 0.012, bars)
        columns = {
            "symbol": f"S{number + 1:02}",
            "sector": sector,
            "close": 50 * np.exp(returns.cumsum()),
            "volume": random.integers(100_000, 900_000, bars),
        }
        tables.append(pd.DataFrame(columns, dates))
    return pd.concat(tables).reset_index()
