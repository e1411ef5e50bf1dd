import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.model_selection import TimeSeriesSplit
from statsmodels.tsa.arima.model import ARIMA as StatsmodelsARIMA

import walkfold
from walkfold.config.values import parse_order
from walkfold.predictors.arima import ARIMA, differences_needed

from helpers import ar_returns, prices, sample_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def arma_series(size, seed=0):
    return 0.1 + lfilter([1, 0.5], [1, -0.6], np.random.default_rng(seed).normal(size=size))


def fit(values, order):
    predictor = ARIMA(parse_order(order))
    candidate = predictor.candidates()[0]
    return predictor.fit(sample_of(values, candidate.lookback), candidate)


def filtered_by_statsmodels(values, order, model):
    p, d, q = order
    params = list(model.coefficients().values())
    return StatsmodelsARIMA(np.diff(values, d), order=(p, 0, q), trend="c" if d < 2 else "n").filter(params)


@pytest.mark.parametrize("order", [(0, 0, 0), (1, 0, 1), (2, 1, 0), (0, 1, 2), (3, 1, 1), (1, 2, 1)])
def test_the_state_follows_each_bar_as_statsmodels_filter_does(order):
    values = arma_series(260)
    _, d, _ = order
    for _ in range(d):
        values = 100 + values.cumsum()
    model = fit(values[:200], order)
    reference = filtered_by_statsmodels(values, order, model)
    state = model.start(values[:200], d)
    errors = []
    stds = []
    for value in values[200:]:
        errors.append(value - model.forecast(state, 0))
        stds.append(model.std(state))
        state = model.update(state, value)
    assert errors == pytest.approx(reference.forecasts_error[0, -60:], abs=1e-6)
    assert stds == pytest.approx(np.sqrt(reference.forecasts_error_cov[0, 0, -60:]), abs=1e-6)
    assert model.log_likelihood() == pytest.approx(reference.llf_obs[: 200 - d].sum(), abs=1e-6)


def test_arima_recovers_a_known_process_with_its_mean():
    coefficients = fit(5 + arma_series(4000), (1, 0, 1)).coefficients()
    assert coefficients == pytest.approx({"mean": 5.1, "ar1": 0.6, "ma1": 0.5, "variance": 1}, abs=0.12)


def test_drift_is_on_and_keeps_its_level_between_refits():
    line = pd.Series(2.0 * np.arange(1, 121) + 1, pd.date_range("2020-01-01", periods=120))
    result = walkfold.backtest(line, model="arima", order="0,1,0", on="price", window=50, refit="never")
    assert result.forecasts["price_forecast"].to_numpy() == pytest.approx(result.forecasts["close"] + 2)


def test_cross_validation_fits_each_fold_and_scores_it_one_step_ahead():
    frame = prices(301, [0.4])
    returns = np.diff(np.log(frame["close"]))
    result = walkfold.backtest(frame.iloc[[*range(301)]], model="arima", order="1,0,0-1", window=299, folds=3)
    for order, score in zip([(1, 0, 0), (1, 0, 1)], result.curves["score"], strict=True):
        errors = []
        for train, test in TimeSeriesSplit(3).split(returns[:299]):
            model = fit(returns[train], order)
            filtered = filtered_by_statsmodels(returns[: test[-1] + 1], order, model)
            errors.append(filtered.forecasts_error[0, test])
        assert score == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


@pytest.mark.parametrize("cv", ["kfold", "purged", "loo", "random", "sklearn.model_selection:KFold"])
def test_splitters_that_train_on_later_rows_are_refused(cv):
    with pytest.raises(walkfold.ConfigError, match="one unbroken block"):
        walkfold.backtest(prices(), model="arima", cv=cv)


@pytest.mark.parametrize("d", [0, 1, 2])
def test_unit_root_tests_find_the_order_of_integration(d):
    orders = []
    for seed in range(20):
        values = ar_returns(400, [0.3], seed)
        for _ in range(d):
            values = values.cumsum()
        orders.append(differences_needed(values))
    assert orders.count(d) >= 18


@pytest.mark.parametrize(("values", "d"), [(np.full(50, 7.3), 0), (np.arange(50) * 0.1, 1), (np.array([1.0, 3, 2]), 1)])
def test_unit_root_tests_survive_degenerate_series(values, d):
    assert differences_needed(values) == d


def test_stepwise_search_tries_fewer_orders_and_ends_at_a_local_best():
    options = {"model": "arima", "order": "0-4,0,0-3", "select": "bic", "window": 500, "refit": "never"}
    curve = walkfold.backtest(prices(520, [0.5]), search="stepwise", **options).curves.set_index("candidate")
    assert curve["status"]["order=(1, 0, 0)"] == "chosen"
    tried = set(curve.index[curve["status"] != "not tried"])
    assert tried == {f"order=({p}, 0, {q})" for p, q in [(2, 2), (0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)]}


def test_stepwise_search_passes_over_spikes_where_roots_cancel_at_the_unit_circle():
    options = {"model": "arima", "order": "0-3,1,0-3", "on": "price", "select": "aic", "refit": "never"}
    grid, stepwise = (walkfold.backtest(until="2003-01", search=name, **options) for name in ("grid", "stepwise"))
    ar = grid.coefficients.query("term.str.startswith('ar')")["value"]
    assert np.abs(np.roots([*-ar[::-1], 1])).min() < 1.01
    assert "unit circle" in stepwise.refits["note"][0]
    assert stepwise.refits["order"][0] != grid.refits["order"][0]
