"""The schedules that adapt, over many seeds, and the ensemble."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import walkfold
from walkfold.config import ForecastOptions
from walkfold.features import NewBars
from walkfold.feeds import Listing
from walkfold.feeds.times import wall_times
from walkfold.validators import Forecaster

from helpers import ar_returns, prices

TIMES = wall_times(pd.bdate_range("2015-01-05", periods=1600))


def walk(returns, refit):
    """Return the mean squared error and the refits of AR(1) on a window of 800."""
    forecaster = Forecaster(ForecastOptions.parse({"lags": 1, "window": 800, "refit": refit}), [Listing("A")])
    closes = np.exp(returns.cumsum())
    forecaster.advance([NewBars(np.arange(len(closes)), TIMES, closes * 1.001, closes)])
    errors = forecaster.by_symbol[0].column("change", len(closes))[:-1] - returns[1:]
    return np.nanmean(np.square(errors)), forecaster.walks[0].refits


def errors_against_quarterly(series, refit):
    return np.array([walk(returns, refit)[0] / walk(returns, "quarterly")[0] for returns in series])


@pytest.mark.parametrize("refit", ["drift", "auto"])
@pytest.mark.parametrize(("before", "after"), [(0.4, -0.4), (0, 0.5)])
@pytest.mark.slow
def test_after_a_change_of_regime_adaptive_schedules_beat_quarterly_refits(refit, before, after):
    series = [np.r_[ar_returns(1000, [before], seed), ar_returns(600, [after], seed + 100)] for seed in range(12)]
    error_ratios = errors_against_quarterly(series, refit)
    assert error_ratios.mean() < 0.96
    assert (error_ratios < 1).mean() > 0.9


@pytest.mark.parametrize("refit", ["drift", "auto"])
@pytest.mark.slow
def test_on_stationary_data_adaptive_schedules_cost_little(refit):
    assert errors_against_quarterly([ar_returns(1600, [0.2], seed) for seed in range(20)], refit).mean() < 1.005


@pytest.mark.slow
def test_on_stationary_data_drift_rarely_fires_and_still_refits_quarterly():
    logs = [walk(ar_returns(1600, [0.2], seed), "drift")[1] for seed in range(30)]
    years = 30 * 800 / 261
    assert sum(refit.reason.startswith("drift") for log in logs for refit in log) < years / 8
    assert max(np.diff([refit.last for refit in log]).max() for log in logs) <= 66


@pytest.mark.parametrize(
    ("after", "reason", "shortens"),
    [
        (ar_returns(600, [-0.5], 1), "errors have", True),
        (ar_returns(600, [0.5], 1, sigma=0.04), "volatility is", False),
    ],
)
def test_drift_logs_its_reason_and_shortens_the_window_only_when_the_errors_break(after, reason, shortens):
    _, log = walk(np.r_[ar_returns(1000, [0.5]), after], "drift")
    first = next(refit for refit in log if refit.reason.startswith("drift") and refit.last > 1000)
    assert reason in first.reason
    assert first.last < 1100
    assert (first.last - first.first < 200) == shortens


def test_auto_logs_the_window_and_interval_that_it_chose():
    _, log = walk(np.r_[ar_returns(1000, [0.4]), ar_returns(600, [-0.4], 1)], "auto")
    assert log[1].reason == "auto: the whole window every 63 bars"
    assert any(refit.reason.startswith("auto: 100 rows") and refit.last - refit.first == 99 for refit in log)


FRAME = prices(300, [0.5])


def forecasts(**options):
    return walkfold.backtest(FRAME, window=200, refit=40, start="2015-11-02", **options)


def test_an_equal_ensemble_is_the_mean_of_its_members():
    members = [{"model": "ar", "lags": "1-3"}, {"model": "arima", "order": "1,0,1"}, {"model": "mean"}]
    alone = [forecasts(**member).forecasts["forecast"] for member in members]
    for spelling in (members, "ar lags=1-3; arima order=1,0,1; mean"):
        together = forecasts(model="ensemble", members=spelling).forecasts["forecast"]
        assert together.to_numpy() == pytest.approx(np.mean(alone, axis=0), abs=1e-15)


def test_weights_by_error_are_inverse_to_the_forward_fold_errors():
    curve = forecasts(lags="0-1").curves.set_index("candidate")["score"]
    returns = np.diff(np.log(FRAME["close"][:"2015-10-30"]))[-200:]
    naive = np.mean([np.mean(returns[test] ** 2) for _, test in TimeSeriesSplit(5).split(returns)])
    inverse = 1 / np.array([curve["lags=1"].iloc[0], naive])
    weights = forecasts(model="ensemble", members="ar,naive", lags=1, weighting="error").coefficients["value"][:2]
    assert weights.to_numpy() == pytest.approx(inverse / inverse.sum())
    assert weights[0] > 0.54


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": "ar,ensemble"}, "made of other models"),
        ({"order": "1,0,0"}, "applies to none"),
        ({"members": "arima", "cv": "kfold"}, "unbroken"),
    ],
)
def test_unusable_ensembles_are_refused(options, message):
    with pytest.raises(walkfold.ConfigError, match=message):
        forecasts(model="ensemble", **options)
