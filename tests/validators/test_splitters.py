import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as sk
from sklearn.linear_model import LinearRegression

import walkfold
from walkfold.validators import Forward, Holdout, KFold, LeaveOneOut, RandomHalves

from helpers import prices


def listed(splits):
    return [(sorted(train), sorted(test)) for train, test in splits]


@given(rows=st.integers(12, 200), count=st.integers(2, 10))
def test_folds_equal_scikit_learns(rows, count):
    X = np.arange(rows)
    assert listed(Forward(count).split(X)) == listed(sk.TimeSeriesSplit(count).split(X))
    assert listed(KFold(count).split(X)) == listed(sk.KFold(count).split(X))
    assert listed(LeaveOneOut().split(X[:20])) == listed(sk.LeaveOneOut().split(X[:20]))
    halves = [sk.train_test_split(X, test_size=0.5, random_state=seed) for seed in range(1, count + 1)]
    assert listed(RandomHalves(count).split(X)) == listed(halves)


def test_holdout_trains_on_the_first_two_thirds():
    assert listed(Holdout().split(range(10))) == [([0, 1, 2, 3, 4, 5], [6, 7, 8, 9])]


def test_purging_drops_lags_on_both_sides_and_the_embargo_after():
    first, middle, last = listed(KFold(3, purge=2, embargo=3).split(range(30)))
    assert first == ([*range(15, 30)], [*range(10)])
    assert middle == ([*range(8), *range(25, 30)], [*range(10, 20)])
    assert last == ([*range(18)], [*range(20, 30)])


def test_the_default_embargo_is_a_hundredth_of_the_rows():
    train, test = next(KFold(5, embargo=None).split(range(1000)))
    assert train[0] - test[-1] == 11


def test_scikit_learn_accepts_these_splitters():
    X, y = np.random.default_rng(0).normal(size=(2, 60))
    actual = sk.cross_val_score(LinearRegression(), X[:, None], y, cv=Forward())
    expected = sk.cross_val_score(LinearRegression(), X[:, None], y, cv=sk.TimeSeriesSplit())
    assert list(actual) == list(expected)


def scores(**options):
    return list(walkfold.backtest(prices(200), lags="1-3", window=150, refit="never", **options).curves["score"])


def test_an_outside_splitter_gets_the_number_of_folds():
    assert scores(cv="sklearn.model_selection:TimeSeriesSplit", folds=3) == scores(folds=3) != scores()


def test_an_unseeded_outside_splitter_follows_the_seed():
    shuffled = sk.KFold(shuffle=True)
    assert scores(cv=shuffled) == scores(cv=shuffled) != scores(cv=shuffled, seed=1)


class Overlapping:
    def split(self, X):
        yield range(len(X)), range(10)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (Overlapping, "separate training and test"),
        (sk.GroupKFold(), "cannot split"),
        (object(), "no split method"),
    ],
)
def test_unusable_splitters_are_refused(cv, message):
    with pytest.raises(walkfold.ConfigError, match=message):
        scores(cv=cv)
