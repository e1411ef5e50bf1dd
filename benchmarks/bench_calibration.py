"""Not speed but error rates, over many seeds: the verdict on noise, and the adaptive schedules."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import walkfold

SERIES = 200
SEEDS = 50


def ar_returns(bars, phi, seed, drift=0.0):
    return drift + lfilter([1], [1, -phi], np.random.default_rng(seed).normal(0, 0.01, bars))


def run(returns, **options):
    closes = pd.Series(100 * np.exp(returns.cumsum()), pd.bdate_range("2010-01-04", periods=len(returns)))
    return walkfold.backtest(closes, jobs=1, **options)


def claims_skill(options, phi, drift, seed):
    return run(ar_returns(1250, phi, seed, drift), window=500, refit=63, **options).summary.skill.found


def against_quarterly(before, after, seed):
    returns = np.r_[ar_returns(1300, before, seed), ar_returns(750, after, seed + SEEDS)]
    fixed, drift, auto = (run(returns, lags=1, refit=refit) for refit in ("quarterly", "drift", "auto"))
    alarms = drift.refits["reason"].str.startswith("drift").sum() / (drift.summary.period.bars / 252)
    return *((one.summary.forecast.rmse / fixed.summary.forecast.rmse) ** 2 for one in (drift, auto)), alarms


def measure():
    with ProcessPoolExecutor() as pool:
        yield f"| Skill claimed, of {SERIES} series | Noise | Noise with drift | AR(1) of 0.15 |\n|---|---|---|---|"
        for options in ({"model": "ar"}, {"model": "poly"}, {"model": "ar", "on": "price"}):
            cases = [partial(claims_skill, options, *case) for case in ((0, 0), (0, 0.001), (0.15, 0))]
            shares = [f"{np.mean(list(pool.map(case, range(SERIES)))):.1%}" for case in cases]
            yield f"| `{options['model']}` on {options.get('on', 'returns')} | {' | '.join(shares)} |"
        yield f"\n| AR(1) coefficient, {SEEDS} seeds | `drift` | `auto` | Early refits a year by `drift` |"
        yield "|---|---|---|---|"
        for before, after in ((0.4, -0.4), (0, 0.3), (0.2, 0.2), (0, 0)):
            *ratios, alarms = np.array(list(pool.map(partial(against_quarterly, before, after), range(SEEDS)))).T
            cells = [f"{one.mean() - 1:+.2%} (better on {(one < 1).mean():.0%})" for one in ratios]
            label = f"{before} throughout" if before == after else f"{before}, then {after}"
            yield f"| {label} | {' | '.join(cells)} | {alarms.mean():.2f} |"
