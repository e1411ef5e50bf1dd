import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.tsa.ar_model import AutoReg

import walkfold
from walkfold.predictors.baselines import Trend
from walkfold.predictors.regression import AR, Polynomial

from helpers import ar_returns, lag_matrix, prices, sample_of


def sklearn_choice(designs, y):
    """Select by hand what GridSearchCV would, without its overhead."""
    folds = list(TimeSeriesSplit(5).split(y))
    curve = []
    for X in designs:
        fold_errors = []
        for train, test in folds:
            forecasts = LinearRegression().fit(X[train], y[train]).predict(X[test])
            fold_errors.append(np.mean((forecasts - y[test]) ** 2))
        curve.append(np.mean(fold_errors))
    return int(np.argmin(curve)), curve


@pytest.mark.parametrize("model", ["ar", "poly"])
@pytest.mark.slow
def test_choices_and_forecasts_equal_scikit_learns_at_every_refit_of_the_demo(model):
    from arch.data import nasdaq

    # In percent, because LinearRegression would drop the cubes of raw returns as too small.
    returns = 100 * np.diff(np.log(nasdaq.load()["Adj Close"].to_numpy()))
    lags, y = lag_matrix(np.r_[returns, np.nan], 10 if model == "ar" else 5)
    if model == "ar":
        designs = [lags[:, :p] for p in range(1, 11)]
    else:
        designs = [PolynomialFeatures(d, include_bias=False).fit_transform(lags) for d in (1, 2, 3)]
    result = walkfold.backtest("demo", model=model)
    curves = result.curves["score"].to_numpy().reshape(len(result.refits), -1)
    ends = range(1000, len(y), 21)
    assert len(result.refits) == len(ends) == 192
    for number, end in enumerate(ends):
        window = slice(end - 1000, end)
        best, curve = sklearn_choice([X[window] for X in designs], y[window])
        assert result.refits["lags" if model == "ar" else "degree"][number] == best + 1
        assert curves[number] * 1e4 == pytest.approx(curve, rel=1e-8)
        reference = LinearRegression().fit(designs[best][window], y[window]).predict(designs[best][end : end + 21])
        assert result.forecasts["forecast"][end - 1000 : end - 979].to_numpy() == pytest.approx(
            reference / 100, abs=1e-12
        )


@pytest.mark.parametrize("levels", [False, True])
def test_ar_coefficients_std_and_likelihood_match_statsmodels(levels):
    returns = ar_returns(500, [0.4, -0.2])
    values = 5000 * np.exp(returns.cumsum()) if levels else returns
    predictor = AR([3], levels)
    model = predictor.fit(sample_of(values, 3), predictor.candidates()[0])
    reference = AutoReg(values, 3).fit()
    assert list(model.coefficients().values()) == pytest.approx(reference.params, rel=1e-7)
    assert model.log_likelihood() == pytest.approx(reference.llf)
    assert model.std(()) == pytest.approx(np.sqrt(reference.ssr / (497 - 4)))
    assert model.forecast(model.start(values, 3), 0) == pytest.approx(reference.forecast(1)[0], rel=1e-10)


@pytest.mark.parametrize(("levels", "shift"), [(False, 0), (False, 30), (True, 30)])
def test_polynomial_coefficients_are_reported_in_the_raw_lags(levels, shift):
    values = shift + ar_returns(400, [0.5], sigma=1)
    predictor = Polynomial([2], [3], levels)
    coefficients = predictor.fit(sample_of(values, 2), predictor.candidates()[0]).coefficients()
    X, y = lag_matrix(values, 2)
    features = PolynomialFeatures(3).fit(X)
    names = [name.replace(" ", "*") for name in features.get_feature_names_out(["lag1", "lag2"])]
    design = features.transform(X)
    scales = np.abs(design).max(axis=0)
    assert list(coefficients) == ["intercept", *names[1:]]
    assert list(coefficients.values()) == pytest.approx(np.linalg.lstsq(design / scales, y)[0] / scales, rel=1e-5)


def test_a_parabola_far_from_the_origin_is_extrapolated_exactly():
    days = np.arange(4781.0, 5031.0)
    predictor = Trend([2])
    model = predictor.fit(walkfold.Sample((days - 4900) ** 2, days, range(250)), predictor.candidates()[0])
    assert model.forecast((), 5031.0) == pytest.approx(17_161, rel=1e-12)


def test_trend_forecasts_at_the_next_weekday():
    dates = pd.bdate_range("2021-01-04", periods=80)
    line = pd.Series(100 + 0.5 * (dates - dates[0]).days, index=dates, name="close")
    table = walkfold.backtest(line, model="trend", degree=1, on="price", window=40).forecasts
    assert table["price_forecast"].to_numpy()[:-1] == pytest.approx(line.to_numpy()[40:])


def test_a_price_forecast_below_zero_counts_as_a_steep_fall():
    closes = pd.Series(np.r_[np.linspace(100, 60, 21), np.full(60, 60.0)], pd.date_range("2021-01-01", periods=81))
    table = walkfold.backtest(closes, model="trend", degree=1, on="price", window=20, refit="never").forecasts
    assert table["price_forecast"].iloc[-1] < 0
    assert table["forecast"].iloc[-1] == pytest.approx(np.log(0.01))


def test_exactly_collinear_lags_still_forecast_exactly():
    wave = 100 + 5 * np.sin(np.arange(300) * 0.3)
    predictor = AR([8], levels=True)
    model = predictor.fit(sample_of(wave[:-1], 8), predictor.candidates()[0])
    assert model.forecast(model.start(wave[:-1], 8), 0) == pytest.approx(wave[-1], abs=1e-8)


def test_naive_forecasts_zero_and_mean_forecasts_the_rolling_mean():
    frame = prices(150)
    returns = np.diff(np.log(frame["close"]))
    naive, mean = (walkfold.backtest(frame, model=name, window=100, refit=1).forecasts for name in ("naive", "mean"))
    rolling = pd.Series(returns).rolling(100)
    assert (naive["forecast"] == 0).all()
    assert naive["std"].iloc[0] == pytest.approx(np.sqrt(np.mean(returns[:100] ** 2)))
    assert mean["forecast"].to_numpy() == pytest.approx(rolling.mean().dropna())
    assert mean["std"].to_numpy() == pytest.approx(rolling.std().dropna())


def test_too_many_terms_are_refused():
    with pytest.raises(walkfold.ConfigError, match="limit is 2,000"):
        walkfold.backtest(prices(), model="poly", lags=50, degree=5)


@pytest.mark.parametrize(
    "options", [{}, {"features": "range,volume", "lags": "0-3", "sample_weight": "inverse-variance", "cv": "purged"}]
)
def test_ridge_by_name_scores_its_penalties_as_scikit_learn_fits_would(options):
    frame = prices(400, [0.3])
    options = {"window": 200, "refit": 100, "lags": "1-3", "params": {"alpha": [1000, 30, 0.5]}} | options
    named, fitted = (
        walkfold.backtest(frame, model=model, **options) for model in ("ridge", "sklearn.linear_model:Ridge")
    )
    assert named.curves["score"].notna().all()
    assert named.curves["score"].to_numpy() == pytest.approx(fitted.curves["score"].to_numpy(), rel=1e-9)


def test_a_trends_score_is_that_of_polyfit_on_each_forward_fold():
    frame = prices(400, [0.3])
    curves = walkfold.backtest(frame, model="trend", on="price", degree="1-3", window=300, refit="never").curves
    window = frame["close"][: curves["time"][0]][-300:]
    days = (window.index - window.index[0]).days.to_numpy()
    for degree in (1, 2, 3):
        errors = [
            np.mean(
                (np.polyval(np.polyfit(days[train], window.iloc[train], degree), days[test]) - window.iloc[test]) ** 2
            )
            for train, test in TimeSeriesSplit(5).split(days)
        ]
        assert curves["score"][degree - 1] == pytest.approx(np.mean(errors), rel=1e-7)
