"""How often a paper account's sequential test refutes a backtest's edge within three years, rightly and wrongly."""

import numpy as np

from walkfold.paper.record import ALARM, evidence_against

ACCOUNTS = 10_000
YEARS = 3
BACKTEST_YEARS = 10
SHARPE = 1.5
VOLATILITY = 0.15


def normal(random, shape):
    return random.normal(size=shape)


def fat_tailed(random, shape):
    return random.standard_t(3, shape) / np.sqrt(3)


def garch(random, shape):
    """GARCH(0.09, 0.90) with t(6) errors and a long-run variance of one."""
    shocks = random.standard_t(6, shape) / np.sqrt(1.5)
    variance = np.ones(shape[0])
    for bar in range(shape[1]):
        shocks[:, bar] *= np.sqrt(variance)
        variance = 0.01 + 0.09 * shocks[:, bar] ** 2 + 0.9 * variance
    return shocks


def doubled(random, shape):
    return 2 * random.normal(size=shape)


def sequential_test(returns, mean, std, bars_per_year):
    return evidence_against(returns, mean, std, bars_per_year).max(axis=1) >= ALARM


def t_test_at_every_bar(returns, mean, std, bars_per_year):
    """One-sided at 5%, from the 20th bar on."""
    count = np.arange(1, returns.shape[1] + 1)
    means = returns.cumsum(axis=1) / count
    variances = (returns**2).cumsum(axis=1) / count - means**2
    t = (means - mean)[:, 19:] / np.sqrt(variances[:, 19:] / (count[19:] - 1))
    return t.min(axis=1) < -1.645


def row(name, noise=normal, bars_per_year=252, is_estimated=False, test=sequential_test):
    random = np.random.default_rng(0)
    std = VOLATILITY / np.sqrt(bars_per_year)
    mean = SHARPE * VOLATILITY / bars_per_year
    promise = (mean, std)
    if is_estimated:
        backtest = mean + std * noise(random, (ACCOUNTS, BACKTEST_YEARS * bars_per_year))
        promise = (backtest.mean(axis=1, keepdims=True), backtest.std(axis=1, ddof=1, keepdims=True))
    shocks = std * noise(random, (ACCOUNTS, YEARS * bars_per_year))
    wrongly, rightly = (test(truth + shocks, *promise, bars_per_year).mean() for truth in (mean, 0.0))
    return f"| {name} | {wrongly:.1%} | {rightly:.0%} |"


def measure():
    yield "| Returns | Refuted when the edge holds | When it has gone |\n|---|---|---|"
    yield row("Daily, normal")
    yield row("Daily, t(3)", fat_tailed)
    yield row("Daily, GARCH with t(6) errors", garch)
    yield row("Daily, twice as volatile as in the backtest", doubled)
    yield row("Monthly, normal", bars_per_year=12)
    yield row("Daily, normal, with the edge estimated from a backtest of ten years", is_estimated=True)
    yield row("Daily, normal, by a t-test at every bar instead", test=t_test_at_every_bar)
