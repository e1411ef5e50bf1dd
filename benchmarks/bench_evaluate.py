"""Not speed but error rates: how often `evaluate` calls the best of some series an edge."""

import numpy as np
import pandas as pd

import walkfold

TABLES = 200
MONTHS = pd.date_range("1990-01-31", periods=360, freq="ME")
DAYS = pd.bdate_range("2010-01-04", periods=1260)


def worthless(random, index, columns):
    """Return the market, and funds with a beta of 0.5, no alpha and residuals with a volatility of 10% a year."""
    per_year = 12 if index.freqstr == "ME" else 252
    market = pd.Series(random.normal(0.08 / per_year, 0.16 / per_year**0.5, len(index)), index)
    residuals = random.normal(0, 0.1 / per_year**0.5, (len(index), columns))
    return pd.DataFrame(residuals, index).add(0.5 * market, axis=0), market


def ragged(random):
    funds, market = worthless(random, MONTHS[:240], 10)
    for name in funds:
        length = random.integers(24, 180)
        first = random.integers(240 - length)
        funds[name] = funds[name].iloc[first : first + length]
    return funds, market


def skewed(random):
    funds, market = worthless(random, MONTHS[:120], 10)
    # Gamma(4) has a skew of 1.
    residuals = (4 - random.gamma(4, size=funds.shape)) / 2 * 0.1 / 12**0.5
    return pd.DataFrame(residuals, funds.index).add(0.5 * market, axis=0), market


def one_skilled(random):
    funds, market = worthless(random, MONTHS[:120], 10)
    funds[0] += 0.1 / 12
    return funds, market


CASES = {
    "1 worthless series, 36 months": lambda random: worthless(random, MONTHS[:36], 1),
    "10 worthless, 36 months": lambda random: worthless(random, MONTHS[:36], 10),
    "30 worthless, 120 months": lambda random: worthless(random, MONTHS[:120], 30),
    "10 worthless, 1,260 days": lambda random: worthless(random, DAYS, 10),
    "10 worthless, 24 to 179 months each": ragged,
    "10 worthless with a skew of -1, 120 months": skewed,
    "1 of 10 has an appraisal ratio of 1, 120 months": one_skilled,
}


def measure():
    yield f"| On {TABLES} tables | `edge` |\n|---|---|"
    for name, make in CASES.items():
        tables = (make(np.random.default_rng(seed)) for seed in range(TABLES))
        edges = sum(walkfold.evaluate(funds, benchmark=market).conclusion == "edge" for funds, market in tables)
        yield f"| {name} | {edges / TABLES:.1%} |"
