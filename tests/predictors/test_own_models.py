"""scikit-learn regressors, users' own predictors, and the conformance check."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge

import walkfold

from helpers import lag_matrix, prices


class Constant(walkfold.Model):
    def __init__(self, value):
        self.value = value

    def forecast(self, state, day):
        return self.value


def test_linear_regression_equals_the_built_in_ar():
    options = {"lags": "1-3", "window": 200, "refit": 60}
    linear = walkfold.backtest(prices(phi=[0.3]), model=LinearRegression(), **options)
    ar = walkfold.backtest(prices(phi=[0.3]), model="ar", **options)
    assert linear.forecasts["forecast"].to_numpy() == pytest.approx(ar.forecasts["forecast"], abs=1e-14)
    assert linear.coefficients["value"].to_numpy() == pytest.approx(ar.coefficients["value"])
    assert linear.forecasts["std"].isna().all()


def test_a_grid_is_searched_on_standardised_lags_and_the_users_instance_stays_unfitted():
    frame = prices(phi=[0.5])
    ridge = Ridge()
    result = walkfold.backtest(frame, model=ridge, lags=2, params={"alpha": [1e6, 10]}, window=300, refit="never")
    X, y = lag_matrix(np.diff(np.log(frame["close"])), 2)
    centre = y[:300].mean()
    scale = y[:300].std()
    reference = Ridge(alpha=10).fit((X[:300] - centre) / scale, (y[:300] - centre) / scale)
    assert list(result.refits["alpha"]) == [10]
    expected = centre + scale * reference.predict((X[300:] - centre) / scale)
    assert result.forecasts["forecast"].to_numpy()[:-1] == pytest.approx(expected)
    assert not hasattr(ridge, "coef_")


def test_a_regressor_that_knows_its_uncertainty_gives_a_std():
    table = walkfold.backtest(prices(), model=BayesianRidge(), window=380).forecasts
    assert table["std"].between(0.009, 0.011).all()


def test_randomised_regressors_follow_the_seed():
    def forecasts(seed):
        forest = RandomForestRegressor(3)
        return list(walkfold.backtest(prices(90), model=forest, window=80, seed=seed).forecasts["forecast"])

    assert forecasts(1) == forecasts(1) != forecasts(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": Ridge(), "params": {"alpah": [1]}}, "Did you mean alpha"),
        ({"model": Ridge(), "params": {"alpha": [-1]}}, "params.*alpha"),
        ({"model": Ridge(), "select": "aic"}, "no likelihood"),
        ({"model": "collections:OrderedDict"}, "neither"),
        ({"model": "sklearn.linear_model:Rigde"}, "Did you mean Ridge"),
        ({"model": "absent.py:Model"}, "no file absent.py"),
        ({"model": "absent_module:Model"}, "ModuleNotFoundError"),
    ],
)
def test_unusable_models_are_refused(options, message):
    with pytest.raises(walkfold.ConfigError, match=message):
        walkfold.backtest(prices(), **options)


def test_an_edited_model_gives_fresh_forecasts():
    source = """import walkfold
class Fixed(walkfold.Predictor, walkfold.Model):
    def fit(self, sample, candidate): return self
    def forecast(self, state, day): return 0.00{}
"""
    for digit in (1, 2):
        Path("mine.py").write_text(source.format(digit))
        assert set(walkfold.backtest(prices(40), model="mine.py:Fixed").forecasts["forecast"]) == {digit / 1000}


@pytest.mark.parametrize("on", ["returns", "price"])
@pytest.mark.parametrize("model", ["ar", "arima", "poly", "trend", "naive", "mean", Ridge()])
def test_every_built_in_predictor_conforms(model, on):
    assert walkfold.check_predictor(model, on=on) is None


class Unseeded(walkfold.Predictor):
    def fit(self, sample, candidate):
        return Constant(np.random.default_rng().normal())


class SharesItsModel(walkfold.Predictor):
    model = Constant(0.0)

    def fit(self, sample, candidate):
        self.model.value = sample.target.mean()
        return self.model


class IgnoresItsRows(walkfold.Predictor):
    def fit(self, sample, candidate):
        return Constant(sample.values.mean())


class PeeksInBulk(walkfold.Predictor, Constant):
    def __init__(self):
        self.value = 0.0

    def fit(self, sample, candidate):
        return self

    def predict(self, states, days):
        return (days.mean() - days) / 1000


class ForecastsNaN(walkfold.Predictor):
    def fit(self, sample, candidate):
        return Constant(np.nan)


class WritesToThePast(walkfold.Predictor):
    def fit(self, sample, candidate):
        sample.values[0] = 0


class HardestFirst(IgnoresItsRows):
    def candidates(self):
        return [walkfold.Candidate(terms=3), walkfold.Candidate(terms=1)]


@pytest.mark.parametrize(
    ("predictor", "rule"),
    [
        (Unseeded, "two fits on the same rows differ"),
        (SharesItsModel, "later fit changes an earlier model"),
        (IgnoresItsRows, "outside its rows"),
        (PeeksInBulk, "predict differs"),
        (ForecastsNaN, "forecast nan"),
        (WritesToThePast, "read-only"),
        (HardestFirst, "simplest first"),
    ],
)
def test_the_conformance_check_names_the_broken_rule(predictor, rule):
    with pytest.raises(walkfold.ModelError, match=rule):
        walkfold.check_predictor(predictor)
