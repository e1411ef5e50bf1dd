"""Comparing with other prices than a run's own."""

from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import ROOT, ar_returns, close_to, path_of, prices

FRAME = prices(400, [0.3])
INDEX = prices(420, seed=5)


@pytest.mark.parametrize(
    "options", [{}, {"engine": "ledger"}, {"shifts": 2}, {"strategy": f"{ROOT}/strategies/crossover.py:Crossover"}]
)
def test_a_benchmark_changes_the_relative_figures_and_the_verdict_and_nothing_else(options):
    gapped = INDEX.drop(INDEX.index[300:302])
    plain = walkfold.backtest(FRAME, benchmark=None, **options)
    result = walkfold.backtest(FRAME, benchmark={"SPY": gapped}, **options)
    held = gapped["close"].reindex(result.equity["time"], method="ffill")
    beta, alpha = np.polyfit(held.pct_change()[1:], result.returns, 1)
    summary = result.summary
    assert (summary.relative.beta, summary.relative.alpha) == pytest.approx((beta, 252 * alpha))
    assert summary.benchmark.total_return == pytest.approx(held.iloc[-1] / held.iloc[0] - 1)
    assert (summary.performance, summary.pnl) == (plain.summary.performance, plain.summary.pnl)
    comparison = f"holding SPY, {summary.performance.total_return:.1%} against {summary.benchmark.total_return:.1%}"
    assert comparison in " ".join(result.verdict)
    assert "Hold SPY" in repr(result)


@pytest.mark.parametrize("stamp", ["MS", "BME"])
def test_months_are_compared_at_their_ends_however_they_are_stamped(stamp):
    daily = prices(2000)["close"][:"2021-12-31"]
    result = walkfold.backtest(daily.resample(stamp).last(), benchmark=daily, model="mean", window=10)
    monthly_returns = daily.resample("ME").last().pct_change()
    assert result.benchmark_returns.tolist() == pytest.approx(monthly_returns[-len(result.returns) :].tolist())


def test_an_intraday_benchmark_is_joined_by_the_instant_whatever_its_time_zone():
    frame = prices(300, index=pd.date_range("2021-03-01", periods=300, freq="h", tz="UTC"))
    plain = walkfold.backtest(frame, benchmark=None)
    result = walkfold.backtest(frame, benchmark=frame.tz_convert("Asia/Tokyo"))
    assert result.summary.relative == plain.summary.relative
    for other, words in ((frame.tz_localize(None), "time zone"), (frame.resample("D").last(), "longer bars")):
        with pytest.raises(walkfold.DataError, match=words):
            walkfold.backtest(frame, benchmark=other)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (INDEX[300:], "no prices"),
        (INDEX[:380], "no prices"),
        (INDEX.drop(INDEX.index[300:330]), "no prices"),
        (INDEX.mul(1 + (np.arange(420) < 300), axis=0), "benchmark cannot be used.*2:1 split.*\n.*\n.*load_bars"),
        (INDEX[::5], "longer bars"),
        (-INDEX, "positive prices"),
    ],
)
def test_a_benchmark_that_does_not_fit_the_data_is_refused(other, words):
    for job in (walkfold.backtest, partial(walkfold.sweep, grid={"lags": [1, 2]})):
        with pytest.raises(walkfold.DataError, match=words):
            job(FRAME, benchmark=other)


def test_a_sweep_is_tested_against_the_benchmark_without_running_its_cells_again():
    frame = prices(1500, [-0.25])
    options = {"grid": {"lags": [1, 2]}, "store": "s.sqlite"}
    plain = walkfold.sweep(frame, **options)
    itself = plain.best.equity.set_index("time")["equity"].rename("close")
    slightly_better = itself * np.exp(np.arange(len(itself)) * 1e-4)
    compared = walkfold.sweep(frame, benchmark={"FUND": slightly_better}, **options)
    assert plain.luck.spa_pvalue < 0.01 < 0.3 < min(compared.luck.spa_pvalue, compared.luck.spa_pvalue_holding)
    assert (plain.luck.found, compared.luck.found, compared.luck.trials) == (True, False, 2)
    assert compared.conclusion == "no-edge"


def test_the_command_line_a_cerebro_and_a_paper_account_take_a_benchmark(cli, no_pictures):
    FRAME.to_csv("p.csv")
    INDEX.to_csv("index.csv")
    options = ["--window", 200, "--lags", 1, "--start", "2016-01-04"]
    expected = cli("run", "p.csv", *options, "--benchmark", "index.csv", "--out", "run", "--json").json
    assert cli("run", "--config", "run/config.toml", "--json").json["relative"] == expected["relative"]
    cli("paper", "step", "--config", "run/config.toml", "--start", "2016-01-04", "--state", "a")
    exported = cli("paper", "export", "--state", "a", "--benchmark", "index.csv", "--json").json
    assert (exported["relative"], exported["benchmark_name"]) == (pytest.approx(expected["relative"]), "index")
    cli("paper", "step", "--state", "a", "--benchmark", "index.csv").refused("does not take --benchmark")
    cli("sweep", "p.csv", "--grid", "benchmark=p.csv,index.csv").refused("benchmark")
    cerebro = bt.Cerebro()
    cerebro.broker = walkfold.Broker()
    cerebro.adddata(walkfold.BarsFeed(dataname=walkfold.load_bars("p.csv")))
    cerebro.addstrategy(walkfold.ARStrategy, window=200, lags=1, start="2016-01-04")
    cerebro.addanalyzer(walkfold.PnLAnalyzer, benchmark="index.csv")
    assert cerebro.run()[0].analyzers[0].get_analysis()["relative"] == pytest.approx(expected["relative"])


@pytest.mark.parametrize("how", ["a file of hours", "--resample", "resampled bars"])
def test_a_benchmark_with_shorter_bars_is_taken_at_the_runs_closes(how):
    minutes = prices(2400, index=pd.date_range("2021-03-01", periods=2400, freq="5min"))["close"]
    hours = minutes.resample("h").last()
    data = {
        "a file of hours": hours,
        "--resample": minutes,
        "resampled bars": walkfold.load_bars(minutes, resample="1h"),
    }[how]
    resample = "1h" if how == "--resample" else None
    for benchmark in (minutes, hours):
        result = walkfold.backtest(data, benchmark=benchmark, resample=resample)

        assert result.benchmark_returns.tolist() == pytest.approx(hours.pct_change()[-len(result.returns) :].tolist())


def copies_that_come_and_go():
    """Thirteen symbols on one path of prices, of which six end and six list later."""
    path = prices(returns=ar_returns(700, seed=2, drift=0.001))
    frames = {"whole": path}
    frames |= {f"ended{n}": path[: 60 + 50 * n] for n in range(6)}
    frames |= {f"late{n}": path[120 + 60 * n :] for n in range(6)}
    return path, frames


class Idle(bt.Strategy):
    def prenext(self):
        pass


@pytest.mark.parametrize("way", ["backtrader", "ledger", "strategy", "given", "paper"])
def test_buy_and_hold_moves_the_money_of_ended_symbols_into_the_rest(way):
    path, frames = copies_that_come_and_go()
    model = {"model": "mean", "window": 30, "refit": "never", "start": "2015-05-04"}
    if way == "strategy":
        result = walkfold.backtest(frames, strategy=Idle, start=model["start"])
    elif way == "given":
        result = walkfold.backtest(path, benchmark=frames, **model)
    elif way == "paper":
        walkfold.PaperAccount("account").step(frames, **model)
        result = walkfold.PaperAccount("account").result()
    else:
        result = walkfold.backtest(frames, engine=way, **model)
    held = path["close"][result.equity["time"]]
    assert list(result.equity["benchmark"]) == close_to(100_000 * held / held.iloc[0])


def test_buy_and_hold_rebalances_at_the_last_close_of_a_symbol_that_ends():
    closes = {"A": [10, 11, 12, 13, 14, 15], "B": [10, 10, 10, 9, 9, 9], "C": [10, 9, 8]}
    result = walkfold.backtest({name: path_of(row) for name, row in closes.items()}, strategy=Idle, cash=300)
    assert list(result.equity["benchmark"]) == close_to([300, 300, 300, 297.5, 310, 322.5])
