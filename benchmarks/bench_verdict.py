"""Not speed but error rates: each conclusion's share where there is an edge, and where there only seems to be."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
import statsmodels.api as sm

import walkfold

import generated

SERIES = 200
CONCLUSIONS = ("edge", "suspect", "inconclusive", "no-edge")
RANKED = {"pool": True, "lags": 0, "features": "x:rank", "allocation": "rank"}
RANKED |= {"window": 60, "expanding": True, "refit": 12}
SIZED = {"model": "mean", "expanding": True, "refit": 252, "long_only": True, "threshold_bps": 0}
SIZED |= {"signal": "vol-target", "target_vol": 0.15, "max_exposure": 3}
JUNK_GRID = {"features": ["x", "z"], "window": [250, 500, 1000], "lags": [0, 3], "signal": ["sign", "proportional"]}

run_strategy = partial(walkfold.backtest, adjusted=True)
run_model = partial(run_strategy, engine="ledger", jobs=1)


class LongHighBeta(bt.Strategy):
    def next(self):
        self.order_target_percent(self.datas[1], -0.5)
        self.order_target_percent(self.datas[0], 0.49)


class Momentum(bt.Strategy):
    params = (("bars", 20),)

    def next(self):
        if len(self) > self.p.bars:
            is_rising = self.data.close[0] > self.data.close[-self.p.bars]
            if is_rising != bool(self.position):
                self.order_target_percent(target=0.95 * is_rising)


class LongWithStop(bt.Strategy):
    stop_order = None

    def next(self):
        if self.stop_order:
            self.cancel(self.stop_order)
        size = self.position.size or int(0.9 * self.broker.getvalue() / self.data.close[0])
        if not self.position:
            self.buy(size=size)
        self.stop_order = self.sell(size=size, exectype=bt.Order.Stop, price=0.97 * self.data.close[0])


def knows_the_weights(weights, returns, result):
    """The simple test that knows the edge: alpha at 5%, one-sided, on the run's bars, without costs or delay."""
    weights, returns = pd.DataFrame(weights), pd.DataFrame(returns)
    times = result.returns.index
    gains = (weights.shift().to_numpy() * returns).sum(axis=1)[times]
    fit = sm.OLS(gains, sm.add_constant(returns.mean(axis=1)[times].to_numpy())).fit(cov_type="HC1")
    return fit.tvalues["const"] > 1.645


def panel(seed, **design):
    frames = generated.panel(seed, **design)
    closes, feature = (
        pd.DataFrame({name: frame[column] for name, frame in frames.items()}) for column in ("close", "x")
    )
    result = run_model(frames, **RANKED)
    return result, knows_the_weights(feature.sub(feature.mean(axis=1), axis=0), closes.pct_change(), result)


def sweep_with_junk(seed):
    frame = generated.with_junk_feature(seed)
    result = walkfold.sweep(frame, grid=JUNK_GRID, refit=63, jobs=1, adjusted=True).best
    return result, knows_the_weights(frame["x"], frame["close"].pct_change(), result)


def sizing(seed):
    frame = generated.with_changing_volatility(seed)
    result = run_model(frame[["open", "close"]], **SIZED)
    return result, knows_the_weights(frame["sigma"] ** -2, frame["close"].pct_change(), result)


def weak_autocorrelation(seed):
    frame = generated.frame_of(generated.ar(1.5 * generated.normal_shocks(seed, 3520), 0.08))
    result, returns = run_model(frame), frame["close"].pct_change()
    return result, knows_the_weights(returns, returns, result)


def long_beta(seed, against_market):
    frames, market = generated.two_betas(seed)
    return run_strategy(frames, strategy=LongHighBeta, benchmark=market if against_market else None)


def best_of_twenty(seed):
    frame = generated.frame_of(generated.ar(generated.garch_shocks([seed, 14], 1260), drift=0.0004))
    run = partial(run_strategy, frame, strategy=Momentum)
    sharpes = {bars: run(params={"bars": bars}).summary.performance.sharpe for bars in range(5, 105, 5)}
    return run(params={"bars": max(sharpes, key=sharpes.get)})


def under_garch(weighting, seed):
    walkfold.forget_trials()
    frame = generated.frame_of(generated.ar(generated.garch_shocks([seed, 15], 3520), 0.08))
    summary = run_model(frame, sample_weight=weighting).summary
    return summary.skill.found, summary.conclusion == "edge"


def model_on(prices, options, seed):
    return run_model(prices(seed), **options)


def stopped(seed):
    return run_strategy(generated.jumping(seed), strategy=LongWithStop)


EDGES = {
    "A panel with an IC of 0.05": partial(panel, ic=0.05),
    "With an IC of 0.03 and 60 stocks": partial(panel, ic=0.03, stocks=60),
    "With an IC of 0.05, from a signal that lasts years": partial(panel, ic=0.05, phi=0.99),
    "A sweep of 24 cells, half on a junk feature": sweep_with_junk,
    "Sizing alone": sizing,
    "AR(1) of 0.08": weak_autocorrelation,
}
NULLS = {
    "Long a high beta and short a low one, against the market": partial(long_beta, against_market=True),
    "The same, against holding the two": partial(long_beta, against_market=False),
    "Smoothed closes": partial(model_on, generated.smoothed, {}),
    "Bounce in minute bars": partial(model_on, generated.bouncing_minutes, {}),
    "A column that leaks the next return": partial(model_on, generated.with_leak, {"features": "x"}),
    "The best of 20 single runs": best_of_twenty,
    "A stop under prices that jump": stopped,
    "A panel ranked by beta": partial(model_on, generated.panel_of_betas, RANKED),
    "A panel ranked by volatility": partial(model_on, generated.panel_of_volatilities, RANKED),
    "Survivors ranked by price": partial(model_on, generated.survivors, RANKED),
}


def conclusion_of(case, seed):
    walkfold.forget_trials()
    outcome = case(seed)
    result, is_seen = outcome if isinstance(outcome, tuple) else (outcome, None)
    return result.summary.conclusion, is_seen


def row(pool, label, case, series=SERIES):
    conclusions, seen = zip(*pool.map(partial(conclusion_of, case), range(series)), strict=True)
    counts = Counter(conclusions)
    shares = [counts[word] / series for word in CONCLUSIONS]
    if seen[0] is not None:
        shares.append(np.mean(seen))
    return f"| {label} | {' | '.join(f'{share:.1%}' for share in shares)} |"


def measure():
    headings = " | ".join(f"`{word}`" for word in CONCLUSIONS)
    with ProcessPoolExecutor() as pool:
        yield f"| A real edge, on {SERIES} series | {headings} | A test that knows the edge |"
        yield "|---|---|---|---|---|---|"
        yield from (row(pool, label, case) for label, case in EDGES.items())
        yield f"\n| No edge, on {SERIES} series | {headings} |\n|---|---|---|---|---|"
        yield from (row(pool, label, case) for label, case in NULLS.items())
        yield f"\n| AR(1) of 0.08 under GARCH, on {SERIES} series | Skill | `edge` |\n|---|---|---|"
        for weighting in (None, "inverse-variance"):
            skill, edge = np.mean(list(pool.map(partial(under_garch, weighting), range(SERIES))), axis=0)
            yield f"| {weighting or 'Rows count alike'} | {skill:.1%} | {edge:.1%} |"
