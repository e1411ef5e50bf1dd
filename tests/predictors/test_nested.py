"""The cross-product path against scikit-learn and exact arithmetic, on ordinary and awkward series."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import lstsq
from sklearn.preprocessing import PolynomialFeatures

from walkfold.config import ForecastOptions
from walkfold.features import NewBars
from walkfold.feeds import Listing
from walkfold.predictors import nested, regression
from walkfold.predictors.regression import AR, Polynomial
from walkfold.validators import Forecaster, Forward, Holdout, KFold, LeaveOneOut, RandomHalves

from helpers import ar_returns, lag_matrix, sample_of


def noise(size, seed):
    return np.random.default_rng(seed).normal(size=size)


SERIES = {
    "returns": lambda n, seed: ar_returns(n, [0.2], seed),
    "tiny returns": lambda n, seed: 1e-9 * noise(n, seed),
    "fat tails": lambda n, seed: 0.01 * np.random.default_rng(seed).standard_t(2, n),
    "steady growth": lambda n, seed: 0.001 + 1e-7 * noise(n, seed),
    "price": lambda n, seed: 60_000 * np.exp(ar_returns(n, seed=seed).cumsum()),
    "pegged price": lambda n, seed: 7.8 + 1e-5 * noise(n, seed).cumsum(),
    "ticks": lambda n, seed: 20 + 0.01 * np.round(2 * noise(n, seed)).cumsum(),
    "smooth wave": lambda n, seed: 100 + 5 * np.sin(0.05 * np.arange(n)) + 1e-3 * noise(n, seed),
}
SPLITTERS = [Forward(3), KFold(4), KFold(3, 4, 2), Holdout(), RandomHalves(2)]


def library_errors(values, lookback, candidate, splits):
    """Whiten the training lags, expand them with scikit-learn, and solve with LAPACK's pivoted QR."""
    X, y = lag_matrix(values, lookback)
    X = X[:, : candidate.lookback]
    features = PolynomialFeatures(candidate.params.get("degree", 1))
    for train, test in splits:
        centred = X - X[train].mean(axis=0)
        level = y[train].mean()
        whitening = np.linalg.inv(np.linalg.qr(centred[train], mode="r"))
        design = features.fit_transform(centred @ whitening * len(train) ** 0.5)
        beta = lstsq(design[train], y[train] - level, lapack_driver="gelsy")[0]
        yield np.mean((design[test] @ beta - (y[test] - level)) ** 2)


@given(
    kind=st.sampled_from(list(SERIES)),
    seed=st.integers(0, 1000),
    splitter=st.sampled_from(SPLITTERS),
    polynomial=st.booleans(),
    levels=st.booleans(),
)
def test_fold_errors_agree_with_the_library_path(kind, seed, splitter, polynomial, levels):
    values = SERIES[kind](400, seed)
    levels = levels and "returns" not in kind
    predictor = Polynomial([1, 2], [1, 2], levels) if polynomial else AR([1, 2, 4], levels)
    sample = sample_of(values, 4)
    actual = predictor.cross_validate(sample, predictor.candidates(), splitter.folds(396)).values
    expected = [
        list(library_errors(values, 4, candidate, splitter.split(range(396)))) for candidate in predictor.candidates()
    ]
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


@pytest.mark.parametrize("kind", SERIES)
def test_leave_one_out_from_the_hat_matrix_equals_leaving_each_row_out(kind):
    values = SERIES[kind](60, 1)
    predictor = Polynomial([2], [1, 2], levels="returns" not in kind)
    actual = predictor.cross_validate(sample_of(values, 2), predictor.candidates(), LeaveOneOut().folds(58)).values
    expected = [
        list(library_errors(values, 2, candidate, LeaveOneOut().split(range(58))))
        for candidate in predictor.candidates()
    ]
    np.testing.assert_allclose(actual.mean(axis=1), np.mean(expected, axis=1), rtol=1e-8)


def test_a_row_with_full_leverage_is_really_left_out():
    values = np.r_[np.zeros(20), 1.0, np.zeros(20)]
    predictor = AR([1])
    [errors] = predictor.cross_validate(sample_of(values, 1), predictor.candidates(), LeaveOneOut().folds(40)).values
    # Without the one row whose lag is not zero, the forecast is the mean of the other 39 targets.
    assert errors[20] == pytest.approx((1 / 39) ** 2)


def test_ordinary_windows_take_the_fast_path_and_collinear_ones_do_not():
    def sound(kind):
        table = np.c_[np.ones(396), *lag_matrix(SERIES[kind](400, 0), 4)]
        return bool(nested.factorise(table.T @ table).sound)

    assert sound("returns")
    assert not sound("smooth wave")


@pytest.mark.parametrize("kind", ["returns", "price"])
def test_shared_blocks_do_not_drift_over_a_million_rows(kind):
    returns = ar_returns(1_000_000, [0.2], sigma=1e-3)
    values = 100 * np.exp(returns.cumsum()) if kind == "price" else returns
    predictor = AR([3], levels=kind == "price")
    [candidate] = predictor.candidates()
    whole = sample_of(values, 3)
    memo = {}
    for end in range(100_000, len(whole), 89_999):
        window = whole.subset(range(end - 90_000, end) if end % 2 else range(end))
        shared = predictor.fit(replace(window, memo=memo), candidate)
    assert memo
    assert shared.solution == predictor.fit(window, candidate).solution
    X = window.lagged(3)
    expected = lstsq(X - X.mean(axis=0), window.target - window.target.mean())[0]
    assert list(shared.coefficients().values())[1:] == pytest.approx(expected, abs=1e-9)


def test_an_expanding_window_multiplies_each_row_about_once(monkeypatch):
    multiplied = []
    square = regression._square

    def counting_square(table):
        multiplied.append(table.shape[1])
        return square(table)

    monkeypatch.setattr(regression, "_square", counting_square)
    values = ar_returns(200_000)
    predictor = AR([1, 2])
    memo = {}
    for end in (199_000, 199_021):
        multiplied.clear()
        sample = replace(sample_of(values[:end], 2), memo=memo)
        actual = predictor.cross_validate(sample, predictor.candidates(), Forward().folds(len(sample))).values
    assert sum(multiplied) < 5000
    expected = library_errors(values[:end], 2, predictor.candidates()[1], Forward().split(sample.rows))
    np.testing.assert_allclose(actual[1], list(expected), rtol=1e-10)


def test_a_restart_in_a_long_window_gives_the_same_bits():
    options = ForecastOptions.parse({"lags": "1-2", "window": 9000, "refit": 40})
    closes = 50 * np.exp(ar_returns(9200).cumsum())
    minutes = np.arange(len(closes))
    bars = NewBars(minutes, minutes * 60 * 10**9, closes * 1.001, closes)
    early = bars.take(slice(9100))
    late = bars.take(slice(9100, None))._replace(rows=minutes[:100])
    steady = Forecaster(options, [Listing("A")])
    restarted = Forecaster(options, [Listing("A")])
    steady.advance([early])
    restarted.resume([early], json.loads(json.dumps(steady.to_state())))
    for forecaster in (steady, restarted):
        forecaster.advance([late])
    np.testing.assert_array_equal(restarted.by_symbol[0].table[:, :-1], steady.by_symbol[0].table[-100:, :-1])


def test_an_ar_run_imports_no_heavy_library():
    code = "import sys, walkfold; walkfold.backtest(until='1999-06', out='out', no_report=True); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "pandas" in modules
    assert not {"backtrader", "numba", "sklearn", "statsmodels", "scipy", "matplotlib", "arch"} & set(modules)
