"""Generated prices whose truth is known, for measuring error rates."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

BARS = 1250


def normal_shocks(seed, bars=BARS):
    return np.random.default_rng(seed).normal(0, 0.01, bars)


def garch_shocks(seed, bars=BARS):
    """GARCH(1,1) with t errors of five degrees of freedom, and a volatility of 1% in the long run."""
    shocks, variance = np.random.default_rng(seed).standard_t(5, bars) * np.sqrt(3 / 5), 1e-4
    for bar in range(bars):
        shocks[bar] *= np.sqrt(variance)
        variance = 2e-6 + 0.1 * shocks[bar] ** 2 + 0.88 * variance
    return shocks


def ar(shocks, phi=0.0, drift=0.0):
    return drift + lfilter([1], [1, -phi], shocks)


def frame_of(returns):
    """Daily bars whose opens are real: each lies a twentieth of its bar's return from the previous close."""
    close = 100 * np.exp(returns.cumsum())
    columns = {"open": close * np.exp(-0.95 * returns), "close": close}
    return pd.DataFrame(columns, pd.bdate_range("2010-01-04", periods=len(returns)))


def bouncing(returns, seed, repeat):
    """Trades land half a percent to either side. An open is a trade of its own, or repeats the close."""
    frame = frame_of(returns) * np.random.default_rng([seed, 1]).choice([0.995, 1.005], (len(returns), 2))
    return frame.assign(open=frame["close"].shift()) if repeat else frame


def correlated(seed, phi=0.0, count=5):
    """Symbols that take nine tenths of their variance from one market, and have drifts of their own."""
    market, own = normal_shocks(seed), normal_shocks([seed, 1], (count, BARS))
    shocks = np.sqrt(0.9) * market + np.sqrt(0.1) * own
    return {f"S{i}": frame_of(ar(shocks[i], phi, 0.0002 * i)) for i in range(count)}


def pair(seed, half_life=None):
    """Two walks that are unrelated, or whose spread reverts."""
    x, own = normal_shocks([seed, 1]), normal_shocks(seed)
    y = own if half_life is None else x + np.diff(ar(own, 0.5 ** (1 / half_life)), prepend=0)
    return {"Y": frame_of(y), "X": frame_of(x)}
