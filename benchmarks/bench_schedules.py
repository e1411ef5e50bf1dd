"""Not speed but accuracy, over many seeds: the adaptive schedules against quarterly refits."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import walkfold

from generated import ar, frame_of, normal_shocks

SEEDS = 50


def against_quarterly(before, after, seed):
    returns = np.r_[ar(normal_shocks(seed, 1300), before), ar(normal_shocks(seed + SEEDS, 750), after)]
    fixed, drift, auto = (
        walkfold.backtest(frame_of(returns), lags=1, refit=refit, jobs=1) for refit in ("quarterly", "drift", "auto")
    )
    alarms = drift.refits["reason"].str.startswith("drift").sum() / (drift.summary.period.bars / 252)
    return *((one.summary.forecast.rmse / fixed.summary.forecast.rmse) ** 2 for one in (drift, auto)), alarms


def measure():
    yield f"| AR(1) coefficient, {SEEDS} seeds | `drift` | `auto` | Early refits a year by `drift` |"
    yield "|---|---|---|---|"
    with ProcessPoolExecutor() as pool:
        for before, after in ((0.4, -0.4), (0, 0.3), (0.2, 0.2), (0, 0)):
            *ratios, alarms = np.array(list(pool.map(partial(against_quarterly, before, after), range(SEEDS)))).T
            cells = [f"{one.mean() - 1:+.2%} (better on {(one < 1).mean():.0%})" for one in ratios]
            label = f"{before} throughout" if before == after else f"{before}, then {after}"
            yield f"| {label} | {' | '.join(cells)} | {alarms.mean():.2f} |"
