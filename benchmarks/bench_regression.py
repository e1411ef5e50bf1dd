"""One refit of a regression: score every candidate on five forward folds, then fit the winner."""

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from walkfold import Sample
from walkfold.config import ForecastOptions
from walkfold.validators.refit import Refitter

from harness import HEADER, demo_closes, row, seconds_each, windows
from peer_backtest import search, select_ar


def select_polynomial(returns):
    pipeline = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False), LinearRegression())
    return search(pipeline, {"polynomialfeatures__degree": [1, 2, 3]}, returns, 5)


def refit_with(model):
    refitter = Refitter(ForecastOptions.parse({"model": model}))
    days = np.zeros(1000 + refitter.lookback)
    return lambda values: refitter.refit(Sample(values, days, range(refitter.lookback, len(values))), "start")[0]


def measure():
    yield HEADER
    returns = np.diff(np.log(demo_closes()))
    jobs = [("AR, lags 1-10", "ar", 10, select_ar), ("Polynomial, 5 lags, degree 1-3", "poly", 5, select_polynomial)]
    for work, model, lags, theirs in jobs:
        inputs, ours = windows(returns, 1000 + lags, 20), refit_with(model)
        for values in inputs:
            np.testing.assert_allclose(ours(values).curve.scores, -theirs(values).cv_results_["mean_test_score"], 1e-8)
        yield row(
            f"{work}, select and fit", "GridSearchCV", seconds_each(theirs, inputs), seconds_each(ours, inputs, 30)
        )
