"""Generated prices and small tools shared by the tests."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import walkfold
from walkfold.features import Sample

ROOT = Path(__file__).parent.parent
FREE = {"commission_bps": 0, "slippage_bps": 0}


def ar_returns(bars, phi=(), seed=0, sigma=0.01, drift=0.0):
    shocks = np.random.default_rng(seed).normal(0, sigma, bars)
    return drift + lfilter([1], [1, *(-np.array(phi, dtype=float))], shocks)


def prices(bars=400, phi=(), seed=0, first=50.0, index=None, returns=None):
    """Daily bars whose open takes a fifth of each return, and a little noise, overnight."""
    returns = ar_returns(bars, phi, seed) if returns is None else returns
    close = first * np.exp(returns.cumsum())
    noise = np.random.default_rng(seed + 1000).normal(0, 0.001, len(close))
    open_ = close * np.exp(noise - 0.8 * returns)
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) * 1.002,
        "low": np.minimum(open_, close) * 0.998,
        "close": close,
        "volume": np.random.default_rng(seed + 2000).integers(1000, 900_000, len(close)),
    }
    return pd.DataFrame(columns, index=pd.bdate_range("2015-01-05", periods=len(close)) if index is None else index)


def path_of(closes, opens=None):
    """Daily bars with exactly these prices. By default each opens a hair above the previous close."""
    closes = np.array(closes, dtype=float)
    opens = np.r_[closes[0], closes[:-1]] * (1 + 1e-6) if opens is None else np.array(opens, dtype=float)
    columns = {"open": opens, "high": np.fmax(opens, closes), "low": np.fmin(opens, closes), "close": closes}
    return pd.DataFrame(columns, index=pd.bdate_range("2020-01-06", periods=len(closes)))


def sample_of(values, lookback=0):
    values = np.asarray(values, dtype=float)
    return Sample(values, 18_000.0 + np.arange(len(values)), range(lookback, len(values)))


def lag_matrix(values, lags):
    """Each row's lags, newest first, and its target, built without the package's help."""
    rows = range(lags, len(values))
    return np.array([values[t - lags : t][::-1] for t in rows]), np.array(values[lags:])


def scripted(*weights):
    """Options under which the weights are these, from the fourth bar on; the last one stands."""
    queue = list(weights)

    def signal(outlook, rules):
        return queue.pop(0) if queue else outlook.weight

    return {"model": "naive", "window": 3, "signal": signal}


def close_to(expected):
    """Match floats that came by another path, whose last bits depend on the processor."""
    return pytest.approx(list(expected), rel=1e-9, abs=1e-12, nan_ok=True)


def assert_tables_close(one, other, **keywords):
    pd.testing.assert_frame_equal(one, other, rtol=1e-9, atol=1e-12, **keywords)


def cerebro_with(frame, strategy, settings=None, **params):
    cerebro = bt.Cerebro(**{"stdstats": False, **(settings or {})})
    cerebro.adddata(bt.feeds.PandasData(dataname=frame) if isinstance(frame, pd.DataFrame) else frame)
    cerebro.broker.setcash(100_000)
    cerebro.addstrategy(strategy, **params)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    return cerebro


def csv_feed(frame):
    frame.to_csv("feed.csv")
    return bt.feeds.GenericCSVData(dataname="feed.csv", dtformat="%Y-%m-%d", openinterest=-1)


def result_of(cerebro):
    return cerebro.run()[0].analyzers[0].result


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *fragments):
        assert self.status == 2, self.out
        assert self.out == ""
        assert "Traceback" not in self.err
        for fragment in fragments:
            assert fragment in self.err, self.err


def unprivileged(*commands, **environment):
    """Run walkfold's commands in a process that file permissions bind, as they do not bind root."""
    prefix = []
    if os.geteuid() == 0:
        prefix = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"]
        if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("root needs setpriv to give up its rights")
    outcomes = []
    for command in commands:
        words = [*prefix, sys.executable, "-m", "walkfold", *command.split()]
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
        outcomes.append(Outcome(done.returncode, done.stdout, done.stderr))
    return outcomes


def ragged(seed=0, bars=260):
    """Four symbols: one whole, one that lists late, one that misses days, and one that ends early."""
    whole, late, holed, ended = (prices(bars, [0.3], seed * 4 + i, first=20.0 * (i + 1)) for i in range(4))
    kept = np.random.default_rng(seed).random(bars) > 0.1
    kept[-1] = True
    return {"whole": whole, "late": late[bars // 4 :], "holed": holed[kept], "ended": ended[: 3 * bars // 4]}


def pair(bars=1500, half_life=10, seed=0, levels=(50, 50)):
    """A cointegrated pair whose beta drifts from 0.8 to 1.2. Without a half-life, two independent walks."""
    x = ar_returns(bars, seed=seed + 500, sigma=0.012).cumsum()
    beta = np.linspace(0.8, 1.2, bars)
    y = (
        beta * x + ar_returns(bars, [0.5 ** (1 / half_life)], seed, 0.008)
        if half_life
        else ar_returns(bars, seed=seed).cumsum()
    )
    legs = zip("YX", (y, x), levels, strict=True)
    return {name: prices(returns=np.diff(logs, prepend=0), seed=seed, first=first) for name, logs, first in legs}


def bouncing(bars=1500, seed=0, opens="repeat"):
    """A random walk that trades at the bid or the ask. Its opens `repeat` the last close, or are `real` trades."""
    middle = 50 * np.exp(ar_returns(bars, seed=seed).cumsum())
    sides = np.random.default_rng(seed + 3000).choice([0.995, 1.005], (2, bars))
    close = middle * sides[0]
    before = np.r_[50, close[:-1] if opens == "repeat" else middle[:-1] * sides[1, 1:]]
    return pd.DataFrame({"open": before, "close": close}, pd.bdate_range("2015-01-05", periods=bars))


def garch_returns(bars, seed=0):
    """GARCH(1,1) with t errors."""
    returns, variance = np.random.default_rng(seed).standard_t(5, bars) * np.sqrt(3 / 5), 1e-4
    for bar in range(bars):
        returns[bar] *= np.sqrt(variance)
        variance = 2e-6 + 0.1 * returns[bar] ** 2 + 0.88 * variance
    return returns


class Steady(walkfold.Predictor, walkfold.Model):
    """Always expects 6 bps."""

    def fit(self, sample, candidate):
        return self

    def forecast(self, state, day):
        return 0.0006


class Told(walkfold.Predictor, walkfold.Model):
    """Forecasts whatever its one feature says."""

    def fit(self, sample, candidate):
        return self

    def forecast(self, state, day):
        return state[-1]


TOLD = {"model": Told, "features": "view", "window": 6, "refit": "never", "folds": 2}
"""Options under which a frame's `view` column is its forecast, from the seventh bar on."""


def weights_of(result):
    return result.forecasts.pivot(index="time", columns="symbol", values="weight")
