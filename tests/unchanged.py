"""Hold the working tree to an earlier commit, after a change that should alter no result.

    python tests/unchanged.py COMMIT [WORD]

It makes a broad set of runs, sweeps and paper accounts with both, or those whose name has the word. Forecasts must
agree to 1e-10 and money to the cent.
"""

import logging
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd

import walkfold

from helpers import ROOT, ar_returns, cerebro_with, pair, prices, ragged, result_of

MONEY = {"cash", "equity", "benchmark", "final_equity", "value", "commission", "slippage", "delay", "borrow", "size"}


def with_feature(frame, seed=9):
    feature = ar_returns(len(frame), [0.8], seed)
    feature[[5, 170, 171]] = np.nan
    return frame.assign(x=feature)


ONE = with_feature(prices(330, [0.3]))
LOSING_OPENS = ONE.assign(open=ONE["open"].where(np.arange(len(ONE)) < 200))
HOURLY = prices(1200, [0.2], index=pd.date_range("2024-01-01", periods=1200, freq="h", tz="Europe/London"))
MONTHLY = prices(160, [0.2], index=pd.date_range("2000-01-31", periods=160, freq="ME"))
BREAKING = prices(returns=np.r_[ar_returns(350, [0.6]), ar_returns(350, [-0.6], 1)])
RAGGED = {name: with_feature(frame, seed) for seed, (name, frame) in enumerate(ragged(1, 330).items())}
CLOSES = {name: frame[["close", "x"]] for name, frame in RAGGED.items()}

ARIMA = {"model": "arima", "order": "0-1,0,0-1", "select": "aic"}
ENSEMBLE = {"model": "ensemble", "members": "ar lags=1-2; arima order=1,0,1; ridge lags=2; trend", "weighting": "error"}
CASES = {
    "ar": (ONE, {}),
    "ar from a start": (ONE, {"start": "2015-09-01", "window": None}),
    "ar, expanding, by the month": (ONE, {"expanding": True, "refit": "monthly", "refit_shift": 9}),
    "ar on price": (ONE, {"on": "price", "select": "bic"}),
    "ar on closes": (ONE[["close"]], {"select": "cv-1se"}),
    "ar on price, on closes, ahead": (ONE[["close"]], {"on": "price", "ahead": 3}),
    "ar, features, opens that cease": (LOSING_OPENS, {"features": "x", "refit": 50}),
    "ar, ahead": (ONE, {"ahead": 5, "features": "x", "cv": "purged"}),
    "ar, hourly, by volatility": (HOURLY, {"signal": "vol-target", "target_vol": 0.3, "refit": "weekly"}),
    "ar, garch": (ONE, {"signal": "vol-target", "target_vol": 0.1, "volatility": "garch", "refit": 60}),
    "poly on closes": (ONE[["close"]], {"model": "poly", "lags": 2}),
    "trend, monthly": (MONTHLY[["close"]], {"model": "trend", "on": "price", "refit": None, "window": 60}),
    "mean": (ONE, {"model": "mean", "threshold_bps": 0}),
    "naive on price": (ONE, {"model": "naive", "on": "price"}),
    "arima on closes": (ONE[["close"]], ARIMA),
    "arima, features": (ONE, ARIMA | {"features": "x"}),
    "arima, features, ahead": (LOSING_OPENS, ARIMA | {"features": "x", "ahead": 3}),
    "ridge": (ONE, {"model": "ridge", "features": "x", "lags": 2}),
    "logistic on closes": (ONE[["close"]], {"model": "logistic", "lags": 2}),
    "bayesian ridge on closes": (ONE[["close"]], {"model": "sklearn.linear_model:BayesianRidge", "lags": 2}),
    "ensemble on closes": (ONE[["close"]], ENSEMBLE | {"refit": 70}),
    "drift": (BREAKING, {"refit": "drift", "lags": 1, "window": 250}),
    "drift, ahead": (BREAKING, {"refit": "drift", "lags": 1, "window": 250, "ahead": 2}),
    "auto": (BREAKING, {"refit": "auto", "lags": 1, "window": 320}),
    "auto, ahead, arima": (BREAKING, ARIMA | {"order": "1,0,0", "refit": "auto", "window": 320, "ahead": 4}),
    "own schedule": (ONE, {"refit": f"{ROOT}/validators/after_shock.py:AfterShock"}),
    "pair": (pair(400), {"model": "pairs", "window": 200, "refit": 70}),
    "pair on price": (pair(400), {"model": "pairs", "window": 200, "refit": 70, "on": "price"}),
    "ragged": (RAGGED, {"stop_loss": 0.02, "min_fee": 1}),
    "ragged, cross lags": (CLOSES, {"cross_lags": "0-2", "lags": "1-2", "allocation": "inverse-vol"}),
    "ragged, ranked": (RAGGED, {"allocation": "rank", "rebalance": "weekly"}),
    "ragged, to a volatility": (RAGGED, {"signal": "vol-target", "target_vol": 0.05, "drawdown_stop": 0.02}),
    "ragged, pooled": (RAGGED, {"pool": True, "features": "x:rank", "lags": "0-1", "allocation": "rank"}),
    "ragged, pooled ridge on closes": (
        CLOSES,
        {"pool": True, "model": "ridge", "features": "x", "lags": 1, "ahead": 2},
    ),
    "ragged, pooled, garch": (
        RAGGED,
        {"pool": True, "lags": 1, "allocation": "inverse-vol", "volatility": "garch", "refit": 100},
    ),
}


def tables(result):
    return {
        name: getattr(result, name) for name in ("forecasts", "refits", "curves", "coefficients", "fills", "equity")
    }


def run(engine, data, options):
    return tables(walkfold.backtest(data, engine=engine, jobs=1, **options))


def in_cerebro(settings, data, options):
    frames = data if isinstance(data, dict) else {"data": data}
    cerebro = bt.Cerebro(stdstats=False, **settings)
    for name, frame in frames.items():
        cerebro.adddata(walkfold.BarsFeed(dataname=walkfold.load_bars(frame)), name=name)
    cerebro.broker = walkfold.Broker()
    account = ("min_fee",)
    cerebro.addstrategy(
        walkfold.WalkForwardStrategy, **{name: options[name] for name in options if name not in account}
    )
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    return tables(result_of(cerebro))


def on_paper(data, options):
    frames = data if isinstance(data, dict) else {"data": data}
    times = max((frame.index for frame in frames.values()), key=len)
    first = len(times) * 6 // 10
    with tempfile.TemporaryDirectory() as folder:
        account = walkfold.PaperAccount(folder)
        for last in [*times[[first, first + 1, first + 2]], *times[first + 9 :: len(times) // 12], times[-1]]:
            opening = {} if account.is_open else options | {"start": str(times[first - 3].date()), "jobs": 1}
            account.step({name: frame[:last] for name, frame in frames.items()}, **opening)
        return tables(account.result())


def swept(data, options):
    return {"cells": walkfold.sweep(data, grid={"cash": [1e5, 1e6], "seed": [0, 1]}, jobs=1, **options).cells}


def indicated(settings):
    class Watch(bt.Strategy):
        def __init__(self):
            self.price = walkfold.ForecastIndicator(window=100, features=[bt.ind.RSI(period=5)])
            self.other = walkfold.ForecastIndicator(bt.ind.Momentum(period=3), window=100, model="arima", order="1,0,0")
            self.seen = []

        def next(self):
            self.seen.append([line[0] for indicator in (self.price, self.other) for line in indicator.lines])

    return {"lines": pd.DataFrame(cerebro_with(ONE, Watch, settings).run()[0].seen).rename(columns=str)}


def jobs():
    for name, (data, given) in CASES.items():
        options = {"window": 100, "refit": 30} | given
        yield f"{name}: backtrader", partial(run, "backtrader", data, options)
        yield f"{name}: ledger", partial(run, "ledger", data, options)
        yield f"{name}: cerebro", partial(in_cerebro, {}, data, options)
        if ":rank" not in options.get("features", ""):
            yield f"{name}: not preloaded", partial(in_cerebro, {"preload": False}, data, options)
        yield f"{name}: paper", partial(on_paper, data, options)
        if name in ("ar", "pair", "ragged, pooled"):
            yield f"{name}: sweep", partial(swept, data, options)
    for settings in ({}, {"runonce": False}, {"preload": False}):
        yield f"indicator {settings}", partial(indicated, settings)
    for model in ("ar", "arima", "trend"):
        yield f"ahead {model}", lambda model=model: {"path": walkfold.forecast_ahead(ONE, model=model, on="price")}


def outcome_of(job):
    try:
        return job()
    except Exception as error:
        return {"error": pd.DataFrame({"message": [repr(error)]})}


def differences(before, now):
    loosely = {"check_exact": False, "check_dtype": False}
    for name in sorted(before.keys() | now.keys()):
        try:
            for column in before[name]:
                tolerance = {"atol": 0.005, "rtol": 0} if column in MONEY else {"atol": 1e-10, "rtol": 1e-10}
                pd.testing.assert_series_equal(now[name][column], before[name][column], **loosely, **tolerance)
        except (AssertionError, KeyError) as error:
            failure = now.get("error", before.get("error"))
            cause = column if failure is None else failure["message"][0]
            yield f"{name}: {cause}: {' '.join(str(error).split())[:200]}"
            return


def recorded_at(commit):
    """Return every job's tables as a commit makes them. They are kept under build/ for the next time."""
    commit = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    folder = ROOT / "build" / f"unchanged-{commit}"
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit, "walkfold"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        environment = os.environ | {"PYTHONPATH": str(folder)}
        subprocess.run([sys.executable, __file__, "--record", folder], env=environment, check=True)
        (folder / "done").touch()
    return {job.name: {file.stem: pd.read_parquet(file) for file in job.iterdir()} for job in folder.glob("tables/*")}


def record(folder):
    for name, job in jobs():
        Path(folder, "tables", name).mkdir(parents=True, exist_ok=True)
        for title, table in outcome_of(job).items():
            table.to_parquet(Path(folder, "tables", name, f"{title}.parquet"))


def main(commit, word=""):
    logging.disable()
    if commit == "--record":
        record(word)
        return 0
    before = recorded_at(commit)
    chosen = {name: job for name, job in jobs() if word in name}
    changed = 0
    for name, job in chosen.items():
        for difference in differences(before[name], outcome_of(job)):
            print(f"{name}: {difference}", flush=True)
            changed += 1
    print(f"{changed} of {len(chosen)} differ; {sum('error' in before[name] for name in chosen)} failed before.")
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
