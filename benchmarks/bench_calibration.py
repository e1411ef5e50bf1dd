"""Not speed but error rates, over many seeds: the verdicts on prices with and without an edge, and the intervals."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from bench_strategy import CROSSOVER

import walkfold

from generated import ar, bouncing, correlated, frame_of, garch_shocks, normal_shocks, pair

SERIES = 200
PHI = 0.15
DRIFT = 0.001


class Constant(walkfold.Predictor, walkfold.Model):
    def fit(self, sample, candidate):
        return self

    def forecast(self, state, day):
        return 0.0006


def noise(seed, phi, drift=0.0):
    return frame_of(ar(normal_shocks(seed), phi, drift))


def garch(seed, phi):
    return frame_of(ar(garch_shocks(seed), phi))


def bounce(seed, phi, repeat):
    return bouncing(normal_shocks(seed), seed, repeat)


def unrelated(seed, phi):
    return pair(seed, 10 if phi else None)


drifting = partial(noise, drift=DRIFT)
# Each has its prices, its options, and whether the prices can be given an edge that the model could find.
RUNS = {
    "Noise": (noise, {}, True),
    "Noise, `poly`": (noise, {"model": "poly"}, True),
    "Noise, `ar` on price": (noise, {"on": "price"}, True),
    "Drift": (drifting, {}, True),
    "Drift, a constant forecast": (partial(noise, drift=0.0006), {"model": Constant}, False),
    "Drift, `trend` on price": (drifting, {"model": "trend", "on": "price"}, False),
    "GARCH with t errors": (garch, {}, True),
    "Bounce": (partial(bounce, repeat=False), {}, False),
    "Bounce, with opens that repeat the close": (partial(bounce, repeat=True), {}, False),
    "Five correlated symbols": (correlated, {}, True),
    "Unrelated pairs": (unrelated, {"model": "pairs"}, True),
}
SWEEPS = {
    "Noise": (noise, 0, {}),
    "Drift": (drifting, 0, {}),
    "Drift, on price": (drifting, 0, {"on": "price"}),
    "Bounce, with opens that repeat the close": (partial(bounce, repeat=True), 0, {}),
    f"AR(1) of {PHI}": (noise, PHI, {}),
    f"AR(1) of {PHI}, with drift": (drifting, PHI, {}),
    "AR(1) of 0.25": (noise, 0.25, {}),
}
GRID = {"lags": [1, 3, 8], "window": [100, 250], "threshold_bps": range(20), "signal": ["sign", "proportional"]}


def claims_of_run(prices, options, phi, seed):
    walkfold.forget_trials()
    options = {"window": 500, "refit": 63, "jobs": 1, "adjusted": True, "engine": "ledger", **options}
    result = walkfold.backtest(prices(seed, phi), **options)
    skill, relative = result.summary.skill, result.summary.relative
    has_alpha = (relative.alpha_pvalue or 1) < 0.05 and relative.alpha > 0
    return skill.found, skill.tradable, has_alpha, result.summary.conclusion == "edge", *skill.coverage.values()


def claims_of_cells(prices, **options):
    """Trading is free, so that without an edge no cell has a handicap."""
    walkfold.forget_trials()
    found = walkfold.sweep(prices, jobs=1, commission_bps=0, slippage_bps=0, **options)
    luck = found.luck
    tests = luck.spa_pvalue < 0.05, luck.spa_pvalue_cash < 0.05, luck.deflated_sharpe > 0.95
    return luck.found, found.conclusion == "suspect", *tests, luck.pbo


def claims_of_sweep(prices, phi, options, seed):
    return claims_of_cells(prices(seed, phi), grid=GRID, refit=63, **options)


def claims_of_crossover(prices, seed):
    grid = {"params.fast": [3, 6, 12, 24], "params.slow": [30, 60, 120]}
    return claims_of_cells(prices(seed, 0), strategy=CROSSOVER, grid=grid)


def claims_at_horizon(ahead, edge, seed):
    """The feature is slow, as valuations are, which is what makes overlapping forecasts look good."""
    slow = ar(normal_shocks(seed + 9000), 0.97, 0.0)
    frame = frame_of(ar(normal_shocks(seed), 0, DRIFT) + edge * np.r_[0, slow[:-1]]).assign(slow=slow)
    options = {"features": "slow", "lags": 1, "ahead": ahead, "window": 500, "refit": 63, "adjusted": True}
    walkfold.forget_trials()
    summary = walkfold.backtest(frame, jobs=1, engine="ledger", **options).summary
    return summary.skill.found, summary.conclusion == "edge", *summary.skill.coverage.values()


def measure():
    def shares(claims):
        return [f"{share:.1%}" for share in np.mean(list(pool.map(claims, range(SERIES))), axis=0)]

    with ProcessPoolExecutor() as pool:
        yield f"| A run on {SERIES} series | Skill | Tradable | Alpha | `edge` | Coverage | Skill, given an edge |"
        yield "|---|---|---|---|---|---|---|"
        for label, (prices, options, can_have_edge) in RUNS.items():
            null = shares(partial(claims_of_run, prices, options, 0))
            power = shares(partial(claims_of_run, prices, options, PHI))[0] if can_have_edge else ""
            yield f"| {label} | {' | '.join(null[:4])} | {', '.join(null[4:]).replace('%', '')} | {power} |"
        yield "\n| A sweep of 240 cells | `edge` | `suspect` | SPA, alpha | SPA, cash | Deflated Sharpe | Mean PBO |"
        yield "|---|---|---|---|---|---|---|"
        for label, case in SWEEPS.items():
            yield f"| {label} | {' | '.join(shares(partial(claims_of_sweep, *case)))} |"
        for label, prices in (("noise", noise), ("drift", drifting)):
            yield f"| Crossovers on {label} | {' | '.join(shares(partial(claims_of_crossover, prices)))} |"
        yield "\n| Bars ahead | Skill, on a drifting walk | `edge` | Coverage | Skill, given an edge |"
        yield "|---|---|---|---|---|"
        for ahead in (1, 5, 21):
            null, power = (shares(partial(claims_at_horizon, ahead, edge)) for edge in (0, 0.04))
            yield f"| {ahead} | {null[0]} | {null[1]} | {', '.join(null[2:]).replace('%', '')} | {power[0]} |"
