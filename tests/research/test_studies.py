from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.stattools import adfuller, pacf

import walkfold
from walkfold.predictors.arima import adf_lags

from helpers import ROOT, ar_returns, bouncing, lag_matrix, path_of, prices

FRAME = prices(400, [0.4])
RETURNS = np.diff(np.log(FRAME["close"]))


def test_diagnose_suggests_the_orders_of_a_known_process():
    shocks = ar_returns(3001)
    assert walkfold.diagnose(prices(3000, [0.4, 0.3])).order[:2] == (2, 0)
    assert walkfold.diagnose(prices(returns=shocks[1:] + 0.6 * shocks[:-1]), on="price").order[1:] == (1, 1)
    assert "random walk" in walkfold.diagnose(prices(3000)).verdict[2]


def test_autocorrelations_match_statsmodels():
    table = walkfold.diagnose(FRAME, max_lag=12).autocorrelation
    assert table["pacf"].to_numpy() == pytest.approx(pacf(RETURNS, 12, "ywm", result_object=False)[1:])
    assert table["ljung_box"].to_numpy() == pytest.approx(acorr_ljungbox(RETURNS, 12)["lb_pvalue"].to_numpy())


@pytest.mark.parametrize("kind", ["additive", "multiplicative"])
def test_a_planted_season_of_any_period_is_recovered(kind):
    wave = np.tile(np.sin(2 * np.pi * np.arange(13) / 13), 30)
    trend = np.linspace(100, 140, 390)
    if kind == "additive":
        season = 3 * wave
        closes = trend + season
    else:
        season = 1 + 0.03 * wave
        closes = trend * season
    decomposition = walkfold.diagnose(path_of(closes)["close"], decomposition=kind, period=13).decomposition
    assert decomposition["season"].to_numpy() == pytest.approx(season, abs=1e-3)


@pytest.mark.parametrize(("frame", "options"), [(FRAME[:20], {}), (path_of([50] * 99), {}), (FRAME, {"period": 300})])
def test_diagnose_explains_data_that_cannot_be_diagnosed(frame, options):
    with pytest.raises(walkfold.DataError, match="need"):
        walkfold.diagnose(frame, **options)


def test_the_curve_equals_scikit_learns_for_each_split():
    study = walkfold.cross_validate(FRAME, lags="1-3", cv="kfold", folds=4, returns="percent")
    X, y = lag_matrix(100 * np.expm1(RETURNS), 3)
    for p, one in enumerate(study.to_dict()["candidates"], 1):
        expected = -cross_val_score(LinearRegression(), X[:, :p], y, cv=KFold(4), scoring="neg_mean_squared_error")
        fitted = LinearRegression().fit(X[:, :p], y).predict(X[:, :p])
        assert (one["lags"], one["degree"], one["order"]) == (p, None, None)
        assert one["splits"] == pytest.approx(expected)
        assert (one["mse"], one["train_mse"]) == pytest.approx((expected.mean(), np.mean((y - fitted) ** 2)))
    assert study.zero_mse == pytest.approx(np.mean(y**2))
    assert study.curve["chosen"].idxmax() == study.curve["mse"].idxmin()


@pytest.mark.parametrize("model", ["arima", "poly", "trend", "naive", "mean", "ensemble", "sklearn.svm:SVR"])
@pytest.mark.parametrize("on", ["returns", "price"])
def test_every_model_has_an_error_curve_with_one_choice(model, on):
    study = walkfold.cross_validate(FRAME, model=model, on=on, window=200)
    assert study.curve["mse"].gt(0).all()
    assert study.curve["chosen"].sum() == 1
    assert len(study.times) == 200
    assert model != "naive" or study.curve["mse"][0] == pytest.approx(study.zero_test_mse)


def test_compare_scores_every_model_on_the_same_bars_beside_no_change():
    study = walkfold.compare(FRAME, models=["ar lags=1-8", {"model": "trend", "degree": 1}, LinearRegression()])
    table = study.models.set_index("model")
    assert list(table.index) == ["ar lags=1-8", "trend degree=1", "LinearRegression", "naive"]
    assert {result.summary.period.start for result in study.results.values()} == {str(FRAME.index[207].date())}
    alone = walkfold.backtest(FRAME, model="trend", degree=1, window=199, start=FRAME.index[208]).summary
    assert table.loc["trend degree=1", ["rmse", "net"]].tolist() == pytest.approx([alone.forecast.rmse, alone.pnl.net])
    assert table["dm_pvalue"].isna().tolist() == [False, False, False, True]
    assert len(study.plot("forecasts").axes[0].lines) == 5


def test_compare_tells_a_real_gain_from_luck():
    real, noise = (walkfold.compare(prices(1500, phi), models="ar,mean", window=300, refit=100) for phi in ([0.4], []))
    assert list(real.models["in_confidence_set"]) == [True, False, False]
    assert "That gain shows skill" in " ".join(real.verdict)
    assert noise.models["in_confidence_set"].iloc[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "ar on=price"}, "same for every model"),
        ({"models": "mean", "lags": 2}, "applies to none"),
        ({"models": "arma"}, "Did you mean arima"),
    ],
)
def test_compare_refuses_what_it_cannot_compare(options, message):
    with pytest.raises(walkfold.ConfigError, match=message):
        walkfold.compare(FRAME, **options)


@pytest.mark.parametrize(
    "words",
    [
        ["diagnose", "--period", "5"],
        ["cv", "--model", "poly", "--returns", "percent"],
        [
            "compare",
            "--models",
            f"ar; {ROOT}/strategies/smoothing.py:Smoothing params=spans=5",
            "--lags",
            "1-2",
            "--horizon",
            "5",
        ],
        ["audit", "--cuts", "1"],
        ["run", "--model", "ensemble", "--members", "ar lags=1", "--members", "mean"],
    ],
    ids=lambda words: words[0],
)
def test_each_command_repeats_from_its_config_and_keeps_to_its_own_folder(cli, words):
    FRAME.to_csv("p.csv")
    command, *options = words
    first = cli(command, "p.csv", *options, "--json", "--no-report", "--out", "one").json
    assert cli(command, "--config", "one/config.toml", "--json", "--no-report").json == first
    other_command = "run" if command == "cv" else "cv"
    cli(other_command, "p.csv", "--out", "one").refused("would be overwritten")
    assert Path("one/summary.json").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_static_arima_forecast_and_its_interval_match_statsmodels():
    options = {"model": "arima", "order": "1,1,1", "on": "price", "start": FRAME.index[380], "expanding": True}
    path = walkfold.forecast_ahead(FRAME, 30, **options)
    params = walkfold.backtest(FRAME, **options).coefficients["value"]
    model = ARIMA(FRAME["close"].to_numpy()[:380], order=(1, 1, 1), trend="t")
    expected = model.filter(params.to_numpy()).get_forecast(30)
    assert path["forecast"].to_numpy() == pytest.approx(expected.predicted_mean, rel=1e-6)
    assert path[["low_95", "high_95"]].to_numpy() == pytest.approx(expected.conf_int(), rel=1e-6)
    assert list(path["actual"].dropna()) == list(FRAME["close"][380:])
    assert list(path["time"]) == list(pd.bdate_range(FRAME.index[380], periods=30))


def test_a_forecast_of_returns_is_compounded_from_the_last_bar():
    path = walkfold.forecast_ahead(FRAME, 10, lags=1, expanding=True)
    fit = AutoReg(RETURNS, 1).fit()
    _, phi = fit.params
    std = np.sqrt(fit.ssr / 396) * np.sqrt(1 + (1 + phi) ** 2)
    assert path["forecast"].to_numpy() == pytest.approx(FRAME["close"].iloc[-1] * np.exp(fit.forecast(10).cumsum()))
    assert np.log(path["high_95"][1] / path["forecast"][1]) == pytest.approx(1.959964 * std)
    assert path["actual"].isna().all()


@pytest.mark.parametrize(
    ("frame", "words", "skill", "tradable"),
    [
        (prices(1200, [0.4]), "That gain shows skill", True, True),
        (bouncing(2500), "disappears at the prices", True, False),
        (prices(returns=ar_returns(1200, drift=0.003)), "no more than the series' drift", False, False),
    ],
    ids=["edge", "bounce", "drift"],
)
def test_compare_says_where_a_gain_in_accuracy_comes_from(frame, words, skill, tradable):
    comparison = walkfold.compare(frame, models="ar lags=1", window=300, refit=100)
    assert words in " ".join(comparison.verdict)
    assert list(comparison.models[["skill", "tradable"]].iloc[0]) == [skill, tradable]
    assert ("market's own move" in " ".join(comparison.verdict)) == ("drift" in words)


def test_a_trends_fan_holds_a_walk_at_its_level():
    close = prices(6000)["close"]
    options = {"model": "trend", "on": "price", "degree": 2, "window": 150}
    parts = (close[first : first + 171] for first in range(0, 5800, 29))
    ends = pd.DataFrame(
        [walkfold.forecast_ahead(part, 20, start=part.index[-20], **options).iloc[-1] for part in parts]
    )
    shares = [ends["actual"].between(ends[f"low_{level}"], ends[f"high_{level}"]).mean() for level in (80, 95)]
    assert shares == pytest.approx([0.8, 0.95], abs=0.06)


@pytest.mark.parametrize("size", [25, 300, 3000])
def test_unit_roots_are_tested_at_the_lags_that_statsmodels_would_choose(size):
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=size + 3)
        series = np.convolve(noise, [1, 0.7, -0.4, 0.3], "valid").cumsum()
        for regression in "cn":
            assert adf_lags(series, regression == "c") == adfuller(series, None, regression, result_object=True).lags


def test_compare_passes_on_the_findings_of_its_runs():
    comparison = walkfold.compare(prices(300), models="ar lags=1; mean", multiplier=5000, margin=5000)
    assert "less than the lot size" in " ".join(str(comparison).split())


def test_compare_does_not_call_interest_a_profit():
    comparison = walkfold.compare(prices(300), models="ar lags=1", risk_free=0.05, threshold_bps=0, commission_bps=50)
    interest = comparison.results["naive"].summary.pnl.interest
    assert interest == pytest.approx(100_000 * 0.05 * 7 / 12, rel=0.05)
    assert f"None made more after costs than the {interest:,.0f} that cash earned" in " ".join(comparison.verdict)


def test_compare_counts_hits_on_the_bars_that_all_forecast():
    frame = prices(400, [0.2]).assign(x=ar_returns(400, seed=3))
    frame.loc[frame.index[250:330], "x"] = np.nan
    comparison = walkfold.compare(frame, models="ar lags=1; ar lags=1 features=x")
    shared = comparison.forecasts
    assert len(shared) < 150
    expected = [(shared[name] * shared["actual"] > 0).mean() for name in comparison.models["model"][:2]]
    assert list(comparison.models["hit_rate"][:2]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        (walkfold.compare, {"models": "mean", "ahead": 20, "start": "2016-02-20"}, "No forecast has an outcome"),
        (walkfold.compare, {"models": "mean", "ahead": 5, "horizon": 1}, "cannot take `ahead`"),
        (walkfold.cross_validate, {"ahead": 5, "returns": "percent"}, "only those add up"),
        (walkfold.forecast_ahead, {"model": "logistic", "horizon": 3}, "a classifier"),
        (walkfold.forecast_ahead, {"features": "x", "horizon": 1}, "x has no value for data at the origin"),
        (walkfold.backtest, {"model": "ensemble", "members": "naive on=price; mean"}, "on must be the same"),
        (walkfold.backtest, {"model": "ensemble", "members": "ar window=30; mean"}, "window must be the same"),
    ],
)
def test_what_would_mislead_is_refused_by_name(command, options, words):
    with pytest.raises(walkfold.WalkfoldError, match=words):
        command(prices(300).assign(x=np.r_[ar_returns(299, seed=3), np.nan]), **options)


def test_a_seasonal_arima_conforms_and_features_are_not_said_to():
    walkfold.check_predictor("arima", order="1,0,0", seasonal="1,0,0,5")
    with pytest.raises(walkfold.ConfigError, match="`features` does not apply"):
        walkfold.check_predictor("ar", features="volume")
