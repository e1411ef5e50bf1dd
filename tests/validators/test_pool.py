"""One model for all symbols, against scikit-learn on rows that are stacked here."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit

import walkfold
from walkfold.metrics.significance import cosine_t_value

from helpers import prices, ragged, result_of

FRAMES = ragged()
CENT = {"abs": 0.005, "rel": 0}


def stacked(ahead):
    """Each row under the date on which it is forecast, with the date on which its label ends."""
    tables = []
    for symbol, frame in FRAMES.items():
        logs = np.log(frame["close"])
        returns = logs.diff()
        columns = {"lag1": returns, "lag2": returns.shift(), "range": np.log(frame["high"] / frame["low"])}
        label = {"y": logs.shift(-ahead) - logs, "end": frame.index.to_series().shift(-ahead)}
        tables.append(pd.DataFrame(columns | label).assign(symbol=symbol))
    return pd.concat(tables).dropna(subset="lag2")


@pytest.mark.parametrize("ahead", [1, 3])
@pytest.mark.parametrize("model", ["ar", LinearRegression()], ids=["ar", "scikit-learn"])
def test_a_pooled_fit_is_least_squares_on_the_stacked_rows_and_its_folds_are_of_dates(model, ahead):
    result = walkfold.backtest(
        FRAMES, model=model, pool=True, lags=2, features="range", window=48, refit=25, ahead=ahead
    )
    # Only where there is a choice are candidates scored.
    curves = walkfold.backtest(FRAMES, config=result.summary.config, model=model, lags="1-2").curves
    scores = curves[curves["candidate"] == "lags=2"].set_index("time")["score"]
    rows = stacked(ahead)
    dates = FRAMES["whole"].index
    columns = ["lag1", "lag2", "range"]
    forecasts = result.forecasts.set_index(["time", "symbol"])["forecast"]
    assert set(result.refits["symbol"]) == {"pooled"}
    assert set(result.refits["rows"]) == {48}
    for refit in result.refits.itertuples():
        window = dates[dates <= refit.time][-48:]
        train = rows[rows["end"].isin(window)]
        due = rows[rows.index.isin(dates[dates >= refit.time][:25])]
        expected = LinearRegression().fit(train[columns], train["y"]).predict(due[columns])
        keys = list(zip(due.index, due["symbol"], strict=True))
        assert forecasts[keys].to_numpy() == pytest.approx(expected, abs=1e-11)
        errors = []
        for before, after in TimeSeriesSplit(5, gap=ahead - 1).split(window):
            fitted, tested = (train[train["end"].isin(window[part])] for part in (before, after))
            predicted = LinearRegression().fit(fitted[columns], fitted["y"]).predict(tested[columns])
            errors.append(np.mean((tested["y"] - predicted) ** 2))
        assert scores[refit.time] == pytest.approx(np.mean(errors), rel=1e-8)


def test_a_late_listing_is_forecast_once_it_has_its_lags_and_the_future_changes_nothing():
    options = {"pool": True, "lags": "1-3", "features": "volume:rank", "window": 40, "allocation": "rank"}
    whole = walkfold.backtest(FRAMES, **options).forecasts
    assert whole["time"][whole["symbol"] == "late"].iloc[0] == FRAMES["late"].index[3]
    cut = walkfold.backtest({name: frame[:"2015-08-12"] for name, frame in FRAMES.items()}, **options).forecasts
    columns = ["time", "symbol", "forecast", "weight"]
    pd.testing.assert_frame_equal(whole[columns][: len(cut)], cut[columns])


@pytest.mark.parametrize("closes_only", [False, True])
@pytest.mark.parametrize(
    "model", [{"lags": "1-2"}, {"model": "logistic", "lags": 1, "params": "C=1", "folds": 2}], ids=str
)
def test_a_pooled_run_is_the_same_in_a_sweep_a_cerebro_and_a_paper_account(model, closes_only):
    frames = {name: frame[["close"]] if closes_only else frame for name, frame in FRAMES.items()}
    options = {"pool": True, "features": "close:return:5", "window": 50, "refit": 40, "start": "2015-05-01", **model}
    expected = walkfold.backtest(frames, **options).summary.performance.final_equity
    cells = walkfold.sweep(frames, grid={"seed": [0]}, **options).cells
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = walkfold.Broker()
    for name, frame in frames.items():
        cerebro.adddata(walkfold.BarsFeed(dataname=walkfold.load_bars({name: frame})))
    cerebro.addstrategy(walkfold.WalkForwardStrategy, **options)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    account = walkfold.PaperAccount("account")
    for last in ("2015-05-20", "2015-05-21", "2015-08-03", "2016"):
        status = account.step({name: frame[:last] for name, frame in frames.items()}, **options)
    final_equities = [cells["final_equity"][0], result_of(cerebro).summary.performance.final_equity, status.equity]
    assert final_equities == pytest.approx([expected] * 3, **CENT)
    assert all(position.model for position in status.positions)
    assert set(account.result().refits["symbol"]) == {"pooled"}


@pytest.mark.parametrize(
    "options",
    [{"model": "arima"}, {"model": "ensemble"}, {"on": "price"}, {"cross_lags": 1}, {"refit": "auto"}],
    ids=str,
)
def test_what_cannot_be_pooled_is_refused(options):
    with pytest.raises(walkfold.ConfigError, match="pool"):
        walkfold.backtest(FRAMES, pool=True, **options)


def test_the_ranking_is_reported_with_its_t_value_its_course_and_its_quintiles():
    frames = {f"S{seed}": prices(200, [0.3], seed) for seed in range(10)}
    result = walkfold.backtest(frames, pool=True, lags=1, window=60)
    scored = result.forecasts.dropna(subset="actual")
    skill = result.summary.skill
    by_date = scored.groupby("time")[["forecast", "actual"]].apply(lambda rows: spearmanr(rows).statistic)
    assert result.rank_ic.to_numpy() == pytest.approx(by_date.to_numpy())
    assert skill.rank_ic == pytest.approx(by_date.mean())
    assert skill.rank_ic_t == pytest.approx(cosine_t_value(by_date.to_numpy(), memory=1))
    fifths = scored.groupby("time")["forecast"].transform(lambda forecasts: pd.qcut(forecasts, 5, labels=False))
    assert skill.quintile_returns == pytest.approx(np.expm1(scored["actual"]).groupby(fifths).mean().tolist())
    assert {"rank_ic", "quintiles"} <= set(result.figures())
    assert "All 10 symbols survive" in " ".join(result.summary.findings)
    ended = walkfold.backtest(frames | {"S0": frames["S0"][:150]}, lags=1, window=60)
    assert "survive" not in " ".join(ended.summary.findings)


def test_a_large_universe_is_summed_up_in_a_screen():
    frames = {f"S{seed}": prices(120, [0.3], seed)[: 60 + seed] for seed in range(61)}
    result = walkfold.backtest(frames, pool=True, lags=1, window=30, patience="never", threshold_bps=0)
    assert len(repr(result).splitlines()) < 50
    assert "more. Each was settled" in " ".join(result.summary.findings)
    assert "41 others" in (result.save("out") / "report.html").read_text()


def test_work_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("walkfold.utils.memory.total_memory", lambda: 1e6)
    minutes = pd.date_range("2020", periods=300, freq="min")
    frames = {f"S{i}": prices(300, seed=i, index=minutes + pd.Timedelta(seconds=i)) for i in range(10)}
    with pytest.raises(walkfold.ConfigError, match="10 symbols at 3,000 different times needs over"):
        walkfold.backtest(frames)
    with pytest.raises(walkfold.ConfigError, match="in 1,000 ways needs over"):
        walkfold.backtest(prices(1000), cv="random", folds=1000)
