"""A model is asked about all the closes between two refits at once, unless that would show it the future."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression

import walkfold

from helpers import Steady, close_to, prices

CALLS = []


class Counting(LinearRegression):
    def predict(self, X):
        CALLS.append(len(X))
        return super().predict(X)


@pytest.mark.parametrize("symbols", [1, 4])
def test_an_estimator_is_asked_once_between_refits_for_all_of_a_pools_symbols(symbols):
    CALLS.clear()
    frames = {f"S{seed}": prices(402, [0.2], seed) for seed in range(symbols)}
    result = walkfold.backtest(frames, model=Counting(), lags=1, window=100, refit=100, folds=2, pool=symbols > 1)
    assert len(result.refits) == 4
    assert CALLS.count(100 * symbols) == 3
    assert len(CALLS) < 30


class LooksAcross(RegressorMixin, BaseEstimator):
    def __init__(self, way="next"):
        self.way = way

    def fit(self, X, y):
        return self

    def predict(self, X):
        lag = X[:, 0]
        ways = {"next": np.r_[lag[1:], lag[-1]], "centred": lag - lag.mean() + lag[0], "so far": lag.cumsum()}
        return ways.get(self.way, lag)


@pytest.mark.parametrize("way", ["next", "centred", "so far"])
def test_an_estimator_that_looks_across_its_rows_gets_one_at_a_time(way):
    def forecasts(model):
        return walkfold.backtest(prices(200), model=model, lags=1, window=60, refit=50).forecasts["forecast"]

    assert list(forecasts(LooksAcross(way))) == close_to(forecasts(LooksAcross("alone")))


def test_a_failure_in_the_middle_of_a_stretch_names_its_own_bar():
    frame = prices(200)
    fatal = (frame.index[131] - np.datetime64("1970")).days

    class FailsOnce(Steady):
        def forecast(self, state, day):
            return 0.001 / (day - fatal)

    with pytest.raises(walkfold.ModelError, match=f"failed on {frame.index[130].date()}: ZeroDivisionError"):
        walkfold.backtest(frame, model=FailsOnce, window=60, refit="never")
