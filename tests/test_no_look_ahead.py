"""Changing or cutting off the future changes no earlier forecast, weight or fill."""

from itertools import cycle, product

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import ROOT, assert_tables_close, prices

MODELS = {
    "ar": {"model": "ar", "lags": "1-4"},
    "ar on price": {"model": "ar", "lags": "1-3", "on": "price", "select": "bic"},
    "arima": {"model": "arima", "order": "0-1,0,1", "cv": "holdout"},
    "arima on price": {"model": "arima", "order": "0-1,auto,0", "on": "price", "select": "aic"},
    "poly": {"model": "poly", "lags": 2, "degree": "1-2", "cv": "purged"},
    "trend": {"model": "trend", "on": "price", "cv": "random"},
    "ensemble": {"model": "ensemble", "lags": "1-2", "weighting": "error"},
    "naive": {"model": "naive"},
    "mean": {"model": "mean"},
    "regressor": {
        "model": "sklearn.tree:ExtraTreeRegressor",
        "lags": 2,
        "params": {"max_depth": [1, 3]},
        "folds": 2,
    },
    "own": {"model": f"{ROOT}/strategies/smoothing.py:Smoothing", "params": {"spans": [8, 3]}},
}
SCHEDULES = {
    "bars": {"refit": 17},
    "expanding": {"refit": 25, "expanding": True},
    "weekly": {"refit": "weekly"},
    "monthly": {"refit": "monthly", "start": "2015-06-01"},
    "quarterly": {"refit": "quarterly"},
    "drift": {"refit": "drift"},
    "auto": {"refit": "auto"},
    "shifted": {"refit": 17, "refit_shift": 5},
    "never": {"refit": "never"},
    "own": {"refit": f"{ROOT}/validators/after_shock.py:AfterShock"},
}
SIGNALS = [
    {"signal": "sign"},
    {"signal": "proportional", "borrow_bps": 300},
    {"signal": "vol-target", "max_exposure": 2},
    {"signal": "sign", "long_only": True, "lot": 10},
    {"signal": "vol-target", "threshold_bps": 0},
]
CUT = 135
# Every model meets every schedule, and over those every signal, with opens and without.
# One case in seven is quick, which is enough for every model and every schedule to have one.
CASES = [
    pytest.param(model, schedule, signal, closes_only, marks=marks)
    for (model, schedule), signal, closes_only, marks in zip(
        product(MODELS, SCHEDULES),
        cycle([0, 1, 2, 3, 4, 0, 1, 2]),
        cycle([False, False, True]),
        cycle([(), *[pytest.mark.slow] * 6]),
    )
]


def known_by(result, time):
    """Everything that a run had decided or done by the close at `time`."""
    tables = [
        result.forecasts.drop(columns="actual"),
        result.fills,
        result.equity,
        result.coefficients,
        result.curves,
    ]
    return [table[table["time"] <= time].reset_index(drop=True) for table in tables]


def assert_same_past(one, other, time):
    for a, b in zip(known_by(one, time), known_by(other, time), strict=True):
        assert_tables_close(a, b, check_dtype=False)


@pytest.mark.parametrize(("model", "schedule", "signal", "closes_only"), CASES)
def test_the_future_does_not_reach_back(model, schedule, signal, closes_only):
    frame = prices(160, phi=[0.3], seed=3)
    frame = frame[["close"]] if closes_only else frame
    shaken = frame.astype(float)
    shaken.iloc[CUT + 1 :] *= np.random.default_rng(1).uniform(1.05, 1.3, (len(frame) - CUT - 1, 1))
    options = {"window": 90, **MODELS[model], **SCHEDULES[schedule], **SIGNALS[signal]}
    whole, changed, cut = (walkfold.backtest(data, **options) for data in (frame, shaken, frame[: CUT + 1]))
    assert cut.forecasts["forecast"].notna().sum() > 25
    assert not whole.equity["benchmark"].equals(changed.equity["benchmark"])
    assert_same_past(whole, changed, frame.index[CUT])
    assert_same_past(whole, cut, frame.index[CUT])


@pytest.mark.parametrize("closes_only", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"model": "ar", "lags": "0-2", "ahead": 5, "refit": "auto", "rebalance": "weekly"},
        {"model": "poly", "lags": 1, "on": "price", "ahead": 3, "cv": "combinatorial", "refit": "drift"},
        {"model": "arima", "order": "1,0,0-1", "ahead": 2, "cv": "holdout"},
        {"model": "logistic", "lags": 1, "ahead": 4, "cv": "kfold", "folds": 2},
        {"model": "forest", "params": "n_estimators=3", "folds": 2},
        {"model": "ensemble", "members": "ar features=weekly:change; ridge; mean", "weighting": "error", "ahead": 2},
    ],
    ids=lambda options: options["model"],
)
def test_the_future_of_an_input_or_a_column_does_not_reach_back(options, closes_only):
    frame = prices(160, phi=[0.3], seed=3).assign(pe=prices(160, seed=4)["close"])
    frame = frame[["close", "pe"]] if closes_only else frame
    daily = prices(160, seed=5)["close"]
    inputs = {"daily": daily, "weekly": daily.resample("W-FRI").last(), "monthly": daily.resample("MS").last()}
    today = frame.index[CUT]
    # These are the first values that are not known yet: today's, last week's and last month's.
    unknown = {"daily": today, "weekly": today - pd.Timedelta(days=6), "monthly": today.replace(month=6, day=1)}
    other = {name: series.mask(series.index >= unknown[name], 2 * series) for name, series in inputs.items()}
    shaken = frame.astype(float).mul(np.where(frame.index > today, 1.2, 1), axis=0)
    features = ["daily:return,weekly:change,monthly,pe:zscore:5", lambda bars: bars["daily"] / bars["pe"].cummax()]
    whole, changed, short = (
        walkfold.backtest(data, inputs=series, features=features, window=90, **options)
        for data, series in ((frame, inputs), (shaken, other), (frame[:today], inputs))
    )
    assert short.forecasts["forecast"].notna().sum() > 25
    assert not whole.forecasts["forecast"].equals(changed.forecasts["forecast"])
    assert_same_past(whole, changed, today)
    assert_same_past(whole, short, today)


def test_the_comparison_notices_a_leak():
    frame = prices(160, seed=3)
    shaken = frame.astype(float)
    shaken.iloc[CUT + 1 :] *= 1.2

    def leaking(data):
        moves = iter(np.diff(data["close"], append=0)[90:])
        return walkfold.backtest(data, model="naive", window=90, signal=lambda outlook, rules: next(moves) / 100)

    with pytest.raises(AssertionError, match="weight"):
        assert_same_past(leaking(frame), leaking(shaken), frame.index[CUT])


def test_later_bars_do_not_change_the_bars_per_year_that_sized_earlier_ones():
    index = pd.bdate_range("2015-01-05", periods=150).append(pd.date_range("2015-08-03", periods=1500))
    frame = prices(len(index), index=index)
    options = {"model": "mean", "window": 60, "signal": "vol-target", "threshold_bps": 0}
    whole, cut = walkfold.backtest(frame, **options), walkfold.backtest(frame[:150], **options)
    assert (whole.summary.period.bars_per_year, cut.summary.period.bars_per_year) == (365, 252)
    assert_same_past(whole, cut, index[149])


def test_a_model_is_shown_only_the_past_and_cannot_change_it():
    frame = prices(120)
    seen = []

    class Spy(walkfold.Predictor):
        def fit(self, sample, candidate):
            reachable = sample.values if sample.values.base is None else sample.values.base
            seen.append((np.count_nonzero(reachable), sample.values.flags.writeable))
            raise walkfold.FitError("only looking")

    with pytest.raises(walkfold.ModelError, match="only looking"):
        walkfold.backtest(frame, model=Spy, window=50, refit="never", cv="holdout")
    assert set(seen) == {(50, False)}
