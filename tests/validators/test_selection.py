import numpy as np
import pytest
from sklearn import model_selection as sk
from sklearn.linear_model import LinearRegression
from statsmodels.tsa.ar_model import AutoReg

import walkfold
from walkfold.validators import Holdout, KFold, RandomHalves

from helpers import lag_matrix, path_of, prices

FRAME = prices(260, [0.25, 0.15], seed=8)
RETURNS = np.diff(np.log(FRAME["close"]))[:204]


def first_refit(**options):
    return walkfold.backtest(FRAME, lags="1-4", window=200, refit="never", **options)


def fold_errors(cv):
    X, y = lag_matrix(RETURNS, 4)
    scoring = "neg_mean_squared_error"
    return np.array(
        [-sk.cross_val_score(LinearRegression(), X[:, :p], y, cv=cv, scoring=scoring) for p in (1, 2, 3, 4)]
    )


@pytest.mark.parametrize(
    ("options", "cv"),
    [
        ({"cv": "forward"}, sk.TimeSeriesSplit(5)),
        ({"cv": "kfold", "folds": 7}, sk.KFold(7)),
        ({"cv": "loo"}, sk.LeaveOneOut()),
        ({"cv": "holdout"}, Holdout()),
        ({"cv": "random", "seed": 4}, RandomHalves(5, 4)),
        ({"cv": "purged", "embargo": 6}, KFold(5, purge=4, embargo=6)),
        (
            {"cv": sk.TimeSeriesSplit(4, max_train_size=50, gap=3)},
            sk.TimeSeriesSplit(4, max_train_size=50, gap=3),
        ),
    ],
)
def test_the_whole_curve_equals_scikit_learns(options, cv):
    result = first_refit(**options)
    expected = fold_errors(cv).mean(axis=1)
    assert result.curves["score"].to_numpy() == pytest.approx(expected, rel=1e-9)
    assert (result.refits["lags"][0], result.refits["score"][0]) == pytest.approx(
        (expected.argmin() + 1, expected.min())
    )


def test_the_one_standard_error_rule_takes_the_simplest_near_the_best():
    errors = fold_errors(sk.TimeSeriesSplit(5))
    means = errors.mean(axis=1)
    standard_errors = errors.std(axis=1, ddof=1) / np.sqrt(5)
    best = means.argmin()
    simplest = np.flatnonzero(means <= means[best] + standard_errors[best])[0]
    result = first_refit(select="cv-1se")
    assert simplest < best
    assert result.refits["lags"][0] == simplest + 1
    assert result.curves["std_error"].to_numpy() == pytest.approx(standard_errors)


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_information_criteria_compare_candidates_on_the_same_rows(rule):
    expected = [getattr(AutoReg(RETURNS, p, hold_back=4).fit(), rule) for p in (1, 2, 3, 4)]
    assert first_refit(select=rule).curves["score"].to_numpy() == pytest.approx(expected)


def test_ties_go_to_the_simpler_candidate():
    result = walkfold.backtest(path_of([50] * 200), lags="2-5", window=150)
    assert set(result.refits["lags"]) == {2}


def test_candidates_with_too_many_terms_are_left_out_and_logged():
    # The smallest of five forward folds trains on 50 of 300 rows: room for 21 terms, not for 56.
    result = walkfold.backtest(prices(320), model="poly", window=300)
    assert list(result.curves["status"] == "left out") == [False, False, True]
    assert "degree=3" in result.refits["note"][0]


def test_the_simplest_candidate_is_never_left_out():
    result = walkfold.backtest(prices(60), model="poly", window=30)
    assert set(result.refits["degree"]) == {1}
    assert result.forecasts["forecast"].notna().all()


def test_one_standard_error_needs_several_folds():
    with pytest.raises(walkfold.ConfigError, match="several folds"):
        first_refit(select="cv-1se", cv="holdout")
