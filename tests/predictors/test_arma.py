"""The compiled ARMA kernels against statsmodels."""

import logging
import warnings

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

import walkfold
from walkfold.predictors.arma import Arma, estimate
from walkfold.predictors.arma.search import _evaluate
from walkfold.utils.compiled import announcing

from helpers import prices

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def evaluate(angles, p, y, has_mean=True):
    gradient = np.zeros(len(angles))
    fitted = np.zeros(len(angles) + 2)
    deviance = _evaluate(np.array(angles, dtype=float), p, y, has_mean, gradient, fitted)
    return deviance, gradient, fitted


ANGLES = st.lists(st.floats(-1.4, 1.4), max_size=3)


@given(
    ar=ANGLES,
    ma=ANGLES | st.lists(st.floats(-0.5, 0.5), min_size=7, max_size=7),
    size=st.sampled_from([9, 60, 400]),
    has_mean=st.booleans(),
)
def test_likelihood_and_forecasts_match_statsmodels_and_the_gradient_matches_differences(ar, ma, size, has_mean):
    y = 0.3 + lfilter([1, 0.3], [1, -0.5], np.random.default_rng(size).normal(size=size))
    p = len(ar)
    value, gradient, fitted = evaluate(ar + ma, p, y, has_mean)
    *slopes, mean, variance = fitted
    # A tolerance of 0 stops statsmodels from freezing its filter before it has converged.
    model = ARIMA(y, order=(p, 0, len(ma)))
    model.ssm.tolerance = 0
    reference = model.filter([mean, *slopes, variance])
    assert -size / 2 * (value + np.log(2 * np.pi) + 1) == pytest.approx(reference.llf, abs=1e-6)
    arma = Arma(mean, fitted[:p], fitted[p:-2], variance, 0)
    assert y - arma.advance(arma.prior(), y) == pytest.approx(reference.forecasts[0], abs=1e-6)
    inverse_roots = np.abs(np.r_[np.roots([1, *-arma.phi]), np.roots([1, *arma.theta])])
    assert (inverse_roots < 1).all()
    assert arma.has_root_within(1.2) == (inverse_roots >= 1 / 1.2).any()
    for i, step in enumerate(1e-5 * np.eye(len(gradient))):
        up, down = (evaluate(np.array(ar + ma) + sign * step, p, y, has_mean)[0] for sign in (1, -1))
        assert gradient[i] == pytest.approx((up - down) / 2e-5, rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_the_fitted_likelihood_reaches_statsmodels_on_real_windows():
    from arch.data import nasdaq, sp500

    random = np.random.default_rng(7)
    gaps = []
    series = [np.diff(np.log(source.load()["Adj Close"].to_numpy())) for source in (nasdaq, sp500)]
    orders = [(1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (2, 2), (3, 1), (3, 2)]
    for number in range(200):
        p, q = orders[number % 8]
        start = random.integers(4700)
        values = series[number // 100][start : start + 300]
        values = values / values.std()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            reference = ARIMA(values, order=(p, 0, q)).fit(cov_type="none").llf
        gaps.append(estimate(values, p, q, True).log_likelihood - reference)
    assert np.mean(np.array(gaps) >= -0.01) >= 0.98, sorted(gaps)[:10]


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=500).cumsum(),
        np.diff(np.random.default_rng(0).normal(size=500)),
        np.r_[np.zeros(99), 1.0],
        np.tile([1.0, -1.0], 50),
        np.sin(0.3 * np.arange(200)),
        np.arange(100.0),
        np.array([1.0, 3.0, 2.0]),
    ],
    ids=["unit root", "over-differenced", "one move", "alternating", "sine", "ramp", "three values"],
)
@pytest.mark.parametrize(("p", "q"), [(1, 0), (0, 1), (2, 2)])
def test_awkward_series_get_a_finite_fit_no_worse_than_white_noise(values, p, q):
    arma = estimate(values, p, q, True)
    assert arma.log_likelihood >= estimate(values, 0, 0, True).log_likelihood - 1e-6
    assert np.isfinite(arma.advance(arma.prior(), values)).all()


def test_results_do_not_depend_on_the_number_of_workers():
    one, many = (walkfold.backtest(prices(300, [0.3]), model="arima", window=200, jobs=jobs) for jobs in (1, 3))
    assert one.summary == many.summary
    pd.testing.assert_frame_equal(one.curves, many.curves, check_exact=True)


def test_a_compilation_is_announced_once_and_a_ready_kernel_never(caplog):
    double = numba.njit(lambda x: 2 * x)
    with caplog.at_level(logging.INFO, "walkfold"):
        for _ in range(2):
            with announcing("the test kernel"):
                double(1)
                double(1.0)
    assert [message.partition(".")[0] for message in caplog.messages] == ["Compiling the test kernel"]
