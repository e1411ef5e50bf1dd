"""Each model against `ar` on as many rows, and a refit on every bar against polars-ols' rolling regression."""

import logging
import time

import numpy as np
import pandas as pd

import walkfold
from walkfold.config import Config
from walkfold.feeds import load_market
from walkfold.portfolio import make_forecasts

from harness import HEADER, duration, minute_bars, row

WALK = {"window": 1000, "refit": 21}
# Each with the number of terms that its candidates have together.
MODELS = {
    "`ar`, lags 1-5": ({"lags": "1-5"}, 20),
    "`--on price`": ({"lags": "1-5", "on": "price"}, 20),
    "`poly`, 2 lags, degree 1-3": ({"model": "poly", "lags": 2, "degree": "1-3"}, 19),
    "`trend`, degree 1-3": ({"model": "trend", "on": "price", "degree": "1-3"}, 9),
    "`ridge`, lags 1-5, four penalties": ({"model": "ridge", "lags": "1-5"}, 80),
}


def best_time(work, rounds=2):
    """Return the shortest of a few rounds. The first also loads whatever is needed."""
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def run_time(data, **options):
    return best_time(lambda: walkfold.backtest(data, **options))


def per_term():
    yield "| Model | 5,000 bars | For each term, over `ar` | 100,000 bars | For each term, over `ar` |"
    yield "|---|---|---|---|---|"
    series = [walkfold.load_bars("demo"), walkfold.load_bars(minute_bars(100_000))]
    yardsticks = {}
    for name, (options, terms) in MODELS.items():
        cells = []
        for size, bars in enumerate(series):
            seconds = run_time(bars, **WALK, **options)
            yardsticks.setdefault(size, seconds / terms)
            cells += [duration(seconds), f"{seconds / terms / yardsticks[size]:.1f}x"]
        yield f"| {name} | {' | '.join(cells)} |"


def in_pairs():
    random = np.random.default_rng(0)
    closes = np.exp(random.normal(0, 0.01, (2500, 400)).cumsum(axis=0))
    closes = pd.DataFrame(50 * closes, pd.bdate_range("2000", periods=2500)).add_prefix("S")
    demo = {"data": walkfold.load_bars("demo")}
    stocks = {"data": closes.iloc[:, :100], "lags": "1-5", "window": 1000, "refit": 63}
    pairs = {
        "100 symbols with `--pool`": (stocks, {"pool": True}),
        "ARIMA(1,0,1) with a feature": (demo | {"model": "arima", "order": "1,0,1"}, {"features": "range"}),
        "ARIMA's default orders with a feature": (demo | {"model": "arima"}, {"features": "range"}),
        "`--refit drift`": (demo, {"refit": "drift"}),
        "A signal of your own": (demo, {"signal": lambda outlook, rules: np.sign(outlook.forecast)}),
        "`--volatility garch`": (demo | {"signal": "vol-target"}, {"volatility": "garch"}),
        "`logistic` in place of `ar`": (demo, {"model": "logistic"}),
        "`vol-target` on 400 symbols in place of 100": (stocks | {"signal": "vol-target"}, {"data": closes}),
        "`--cross-lags 1` on 40 symbols in place of 10": (
            stocks | {"data": closes.iloc[:, :10], "cross_lags": 1},
            {"data": closes.iloc[:, :40]},
        ),
    }
    yield "\n| A run | Without | With | Ratio |\n|---|---|---|---|"
    for name, (options, change) in pairs.items():
        plain, changed = run_time(**options), run_time(**options | change)
        yield f"| {name} | {duration(plain)} | {duration(changed)} | {changed / plain:.1f}x |"


def rolling_forecasts(closes):
    import polars as pl
    import polars_ols  # noqa: F401

    lags = [pl.col("y").shift(lag).alias(f"lag{lag}") for lag in range(1, 6)]
    table = pl.DataFrame({"y": np.diff(np.log(closes))}).with_columns(lags).drop_nulls()
    names = table.columns[1:]
    fits = pl.col("y").least_squares.rolling_ols(
        *names, window_size=1000, min_periods=1000, add_intercept=True, mode="coefficients"
    )
    betas = table.select(fits).unnest("coefficients").shift().to_numpy()
    return (table.select(names).to_numpy() * betas[:, :-1]).sum(axis=1) + betas[:, -1]


def on_every_bar():
    config = Config.parse({"data": minute_bars(1_000_000), "lags": 5, "window": 1000, "refit": 1})
    market = load_market(config)
    closes = market.members[0].close
    ours = make_forecasts(config, market, compiled=True).by_symbol[0].column("change", len(closes))
    np.testing.assert_allclose(ours[-1001:-1], rolling_forecasts(closes)[-1000:], atol=1e-9)
    peer = best_time(lambda: rolling_forecasts(closes))
    yield "\n" + HEADER
    work = "Forecasts with a refit on each of a million bars"
    yield row(work, "polars-ols", peer, best_time(lambda: make_forecasts(config, market, compiled=True)))


def measure():
    logging.disable(logging.WARNING)
    yield from per_term()
    yield from in_pairs()
    yield from on_every_bar()
