"""Not speed but error rates, over many seeds: the verdicts on noise, and the adaptive schedules."""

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


def closes(returns):
    return pd.Series(100 * np.exp(returns.cumsum()), pd.bdate_range("2010-01-04", periods=len(returns)))


def run(returns, **options):
    return walkfold.backtest(closes(returns), jobs=1, **options)


def luck_of_sweep(phi, seed):
    """Trading is free and long or short, so that on noise no cell has an edge or a handicap."""
    close = closes(ar_returns(1250, phi, seed))
    frame = pd.DataFrame({"open": close.shift() * (1 + 1e-9), "close": close})
    grid = {"lags": [1, 3, 8], "window": [100, 250], "threshold_bps": range(20), "signal": ["sign", "proportional"]}
    luck = walkfold.sweep(frame, grid=grid, refit=63, commission_bps=0, slippage_bps=0, jobs=1).luck
    return luck.found, luck.spa_pvalue < 0.05, luck.deflated_sharpe > 0.95, luck.pbo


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
        yield f"\n| Sweep of 240 cells, {SERIES} series | Called real | SPA below 5% | Deflated over 95% | Mean PBO |"
        yield "|---|---|---|---|---|"
        for label, phi in (("Noise", 0), ("AR(1) of 0.15", 0.15), ("AR(1) of 0.25", 0.25)):
            means = np.mean(list(pool.map(partial(luck_of_sweep, phi), range(SERIES))), axis=0)
            yield f"| {label} | {' | '.join(f'{mean:.1%}' for mean in means)} |"
        yield f"\n| AR(1) coefficient, {SEEDS} seeds | `drift` | `auto` | Early refits a year by `drift` |"
        yield "|---|---|---|---|"
        for before, after in ((0.4, -0.4), (0, 0.3), (0.2, 0.2), (0, 0)):
            *ratios, alarms = np.array(list(pool.map(partial(against_quarterly, before, after), range(SEEDS)))).T
            cells = [f"{one.mean() - 1:+.2%} (better on {(one < 1).mean():.0%})" for one in ratios]
            label = f"{before} throughout" if before == after else f"{before}, then {after}"
            yield f"| {label} | {' | '.join(cells)} | {alarms.mean():.2f} |"
