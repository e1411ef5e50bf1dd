"""One refit of a regression: score every candidate on five forward folds, then fit the winner."""

import time
from tempfile import TemporaryDirectory

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from walkfold import Sample
from walkfold.config import Config, ForecastOptions
from walkfold.features import Exogenous
from walkfold.feeds import load_market
from walkfold.portfolio import make_forecasts
from walkfold.validators.refit import Refitter

from harness import HEADER, WALKFOLD, demo_closes, duration, minute_bars, process, row, seconds_each, windows
from peer_backtest import first_columns, search, select_ar


def select_polynomial(returns):
    pipeline = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False), LinearRegression())
    return search(pipeline, {"polynomialfeatures__degree": [1, 2, 3]}, returns, 5)


def refit_with(model):
    refitter = Refitter(ForecastOptions.parse({"model": model}))
    days = np.zeros(1000 + refitter.lookback)
    return lambda values: refitter.refit(Sample(values, days, range(refitter.lookback, len(values))), "start")[0]


def with_features():
    """AR with lags 1-10 and ten features, half of which wander far from zero as levels do."""
    random, returns = np.random.default_rng(0), np.diff(np.log(demo_closes()))
    inputs = []
    for values in windows(returns, 1010, 20):
        noise = random.normal(size=(1011, 10))
        inputs.append((values, np.column_stack([noise[:, :5], 20 + 0.1 * noise[:, 5:].cumsum(axis=0)])))
    names = tuple("abcdefghij")
    refitter = Refitter(ForecastOptions.parse({"features": names}))

    def ours(given):
        values, table = given
        sample = Sample(values, np.zeros(1010), range(10, 1010), exogenous=Exogenous(names, names, table))
        return refitter.refit(sample, "start")[0]

    def theirs(given):
        values, table = given
        rows = sliding_window_view(values, 11)[:, ::-1]
        pipeline = Pipeline([("lags", FunctionTransformer(first_columns)), ("ols", LinearRegression())])
        grid = {"lags__kw_args": [{"count": 10 + lags} for lags in range(1, 11)]}
        found = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(5), scoring="neg_mean_squared_error")
        return found.fit(np.column_stack([table[10:-1], rows[:, 1:]]), rows[:, 0])

    for given in inputs:
        np.testing.assert_allclose(ours(given).curve.scores, -theirs(given).cv_results_["mean_test_score"], 1e-6)
    work = "AR, lags 1-10 and ten features, select and fit"
    return row(work, "GridSearchCV", seconds_each(theirs, inputs), seconds_each(ours, inputs, 30))


def batched(theirs):
    """The time of a refit among 9,500 that are made together, with their forecasts and logs, on all cores."""
    config = Config.parse({"data": minute_bars(200_000), "window": 1000, "refit": 21})
    market, times = load_market(config), []
    for _ in range(4):
        start = time.perf_counter()
        [made] = make_forecasts(config, market, compiled=True).by_symbol
        times.append((time.perf_counter() - start) / (len(made.table) / 21))
    return row("AR, lags 1-10, select and fit, in a batch", "GridSearchCV", theirs, min(times))


def measure():
    yield HEADER
    returns = np.diff(np.log(demo_closes()))
    jobs = [("AR, lags 1-10", "ar", 10, select_ar), ("Polynomial, 5 lags, degree 1-3", "poly", 5, select_polynomial)]
    for work, model, lags, theirs in jobs:
        inputs, ours = windows(returns, 1000 + lags, 20), refit_with(model)
        for values in inputs:
            np.testing.assert_allclose(ours(values).curve.scores, -theirs(values).cv_results_["mean_test_score"], 1e-8)
        peer = seconds_each(theirs, inputs)
        yield row(f"{work}, select and fit", "GridSearchCV", peer, seconds_each(ours, inputs, 30))
        if model == "ar":
            yield batched(peer)
    yield with_features()
    yield from ["", "| The demo, as a whole process | Time |", "|---|---|"]
    with TemporaryDirectory() as scratch:
        for words in ("ridge", "logistic", "forest", "boosting", "arima --features volume:zscore:20,range"):
            seconds, _ = process([*WALKFOLD, "run", "--model", *words.split(), "--no-report", "--out", scratch])
            yield f"| `--model {words}` | {duration(seconds)} |"
