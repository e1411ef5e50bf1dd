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


def unit_ar(random, phi, shape):
    """An AR(1) down each column, with a variance of 1 from its first row on."""
    shocks = random.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], shocks, axis=0)


def previous(values):
    return np.concatenate([np.zeros_like(values[:1]), values[:-1]])


MONTHS = pd.date_range("1995-01-31", periods=300, freq="ME")


def monthly_market(random):
    return random.normal(0.08 / 12, 0.16 / np.sqrt(12), (len(MONTHS), 1))


def monthly_frames(returns, feature):
    """Closes from simple returns, with a column `x` that is known at each of them."""
    closes = 100 * np.cumprod(1 + returns, axis=0)
    feature = np.broadcast_to(feature, closes.shape)
    return {f"S{i}": pd.DataFrame({"close": closes[:, i], "x": feature[:, i]}, MONTHS) for i in range(closes.shape[1])}


def panel(seed, ic, phi=0.9, stocks=30):
    """Stocks whose own returns correlate at `ic` with the previous month's `x`."""
    random = np.random.default_rng([seed, 2])
    feature = unit_ar(random, phi, (len(MONTHS), stocks))
    own = 0.08 * (ic * previous(feature) + random.normal(size=feature.shape))
    return monthly_frames(monthly_market(random) + own, feature)


def panel_of_betas(seed):
    """Stocks without alpha, whose `x` is their beta."""
    random, betas = np.random.default_rng([seed, 3]), np.linspace(0.4, 1.8, 30)
    return monthly_frames(betas * monthly_market(random) + random.normal(0, 0.08, (len(MONTHS), 30)), betas)


def panel_of_volatilities(seed):
    """Stocks with one mean return, whose `x` is their own volatility."""
    random, volatilities = np.random.default_rng([seed, 4]), np.linspace(0.15, 0.8, 30)
    spreads = volatilities / np.sqrt(12)
    own = np.expm1(spreads * random.normal(size=(len(MONTHS), 30)) - spreads**2 / 2)
    return monthly_frames((1 + monthly_market(random)) * (1 + own) - 1, volatilities)


def survivors(seed):
    """The 30 of 300 walks that end highest, whose `x` is their log price."""
    random = np.random.default_rng([seed, 5])
    returns = monthly_market(random) + random.normal(0, 0.08, (len(MONTHS), 300))
    logs = np.log1p(returns).cumsum(axis=0)
    kept = np.argsort(logs[-1])[-30:]
    return monthly_frames(returns[:, kept], logs[:, kept])


def two_betas(seed):
    """Stocks with betas of 1.6 and 0.4, and the market itself."""
    random = np.random.default_rng([seed, 6])
    market = monthly_market(random)
    returns = np.array([1.6, 0.4]) * market + random.normal(0, 0.05, (len(MONTHS), 2))
    return monthly_frames(returns, 0.0), monthly_frames(market, 0.0)["S0"][["close"]]


def with_junk_feature(seed, bars=3520):
    """Returns follow the previous bar's `x`, and have nothing to do with `z`."""
    random = np.random.default_rng([seed, 7])
    useful, junk = unit_ar(random, 0.9, (bars, 2)).T
    return frame_of(0.0012 * previous(useful) + random.normal(0, 0.01, bars)).assign(x=useful, z=junk)


def with_changing_volatility(seed, bars=30 * 252):
    """A steady drift under a volatility that moves slowly. The column `sigma` is that of the next bar."""
    random = np.random.default_rng([seed, 8])
    sigma = 0.009 * np.exp(0.5 * unit_ar(random, 0.985, bars + 1))
    return frame_of(np.log1p(0.0004 + sigma[:-1] * random.normal(size=bars))).assign(sigma=sigma[1:])


def smoothed(seed, bars=3520):
    """Closes that take in each move over several bars, as appraised values do."""
    returns = ar(0.6 * np.random.default_rng([seed, 9]).normal(0.0002, 0.006, bars), 0.4)
    return frame_of(returns)[["close"]]


def bouncing_minutes(seed, bars=6000):
    """Trades land 15 bps to either side of a walk. An open is on the side of the last close three times in four."""
    random = np.random.default_rng([seed, 10])
    middle = 100 * np.exp(random.normal(0, 0.001, bars + 1).cumsum())
    sides = random.choice([-0.0015, 0.0015], bars + 1)
    opening_sides = sides[:-1] * random.choice([1, -1], bars, p=[0.75, 0.25])
    opens = middle[:-1] * np.exp(random.normal(0, 0.0001, bars)) * (1 + opening_sides)
    columns = {"open": opens, "close": middle[1:] * (1 + sides[1:])}
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=bars, freq="min"))


def jumping(seed, share=0.3, bars=1260, steps=40):
    """Bars of 3% volatility and no drift. Jumps within one day in fifty make `share` of the variance."""
    random = np.random.default_rng([seed, 11])
    moves = random.normal(0, 0.03 * np.sqrt((1 - share) / steps), (bars, steps))
    jumps = random.normal(0, 0.03 * np.sqrt(share / 0.02), (bars, steps))
    moves += jumps * (random.random((bars, steps)) < 0.02 / steps)
    path = 100 * np.cumprod(1 + moves).reshape(bars, steps)
    columns = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(columns, pd.bdate_range("2010-01-04", periods=bars))


def with_leak(seed):
    """The column `x` is a blurred copy of the next bar's return."""
    returns = normal_shocks([seed, 12])
    return frame_of(returns).assign(x=np.r_[returns[1:], 0.0] + normal_shocks([seed, 13]))
