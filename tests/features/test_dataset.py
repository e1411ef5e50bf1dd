import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import walkfold
from walkfold.features import Dataset
from walkfold.features.targets import ForwardReturn, FuturePrice
from walkfold.validators.splitters import Forward, KFold

from helpers import Steady, prices


def dataset_of(count, overlap=0):
    values = 10.0 * np.arange(count)
    labels = FuturePrice(overlap + 1).labels(values)
    return Dataset(values, 100.0 + np.arange(count), range(len(labels.y)), labels=labels)


def test_a_row_has_its_lags_and_the_times_of_its_forecast_and_its_label():
    rows = dataset_of(5).with_lags(2)
    assert rows.X.tolist() == [[10, 0], [20, 10], [30, 20]]
    assert rows.y.tolist() == [20, 30, 40]
    assert rows.time.tolist() == [101, 102, 103]
    assert rows.label_end.tolist() == [102, 103, 104]
    assert rows.features.names == ["lag1", "lag2"]


def test_the_features_of_a_longer_label_are_those_known_when_it_began():
    rows = dataset_of(6, overlap=2).with_lags(1)
    assert rows.X.tolist() == [[0], [10], [20]]
    assert (rows.label_end - rows.time).tolist() == [3, 3, 3]


def test_a_forward_return_is_the_sum_of_the_returns_after_its_decision():
    assert ForwardReturn(3).labels(np.array([1.0, 2, 4, 8, 16])).y.tolist() == [7, 14, 28]
    assert not len(ForwardReturn(3).labels(np.array([1.0, 2])).y)


def test_a_delayed_row_keeps_its_label_and_sees_a_bar_less():
    rows = dataset_of(6).delayed().complete().with_lags(1)
    assert rows.X.tolist() == [[0], [10], [20], [30]]
    assert rows.y.tolist() == [20, 30, 40, 50]


def test_a_subset_holds_nothing_after_its_last_label():
    rows = dataset_of(9).with_lags(1).subset(np.array([0, 3]))
    assert rows.y.tolist() == [10, 40]
    assert rows.values.max() == 40


@pytest.mark.parametrize("overlap", [0, 1, 4])
def test_forward_folds_equal_a_time_series_split_with_a_gap(overlap):
    rows = dataset_of(60, overlap)
    expected = TimeSeriesSplit(4, gap=overlap).split(rows.y)
    for ours, theirs in zip(Forward(4).split(rows), expected, strict=True):
        assert [part.tolist() for part in ours] == [part.tolist() for part in theirs]


def test_no_training_label_overlaps_a_test_label():
    rows = dataset_of(60, overlap=3).with_lags(1)
    for train, test in KFold(4).split(rows):
        overlaps = (rows.time[:, None] < rows.label_end[test]) & (rows.label_end[:, None] > rows.time[test])
        assert train.tolist() == np.flatnonzero(~overlaps.any(axis=1)).tolist()


def test_a_predictor_is_given_the_rows_of_its_symbol():
    frame, seen = prices(80), []

    class Watching(Steady):
        def candidates(self):
            return [walkfold.Candidate(lookback=2)]

        def fit(self, sample, candidate):
            seen.append((sample.symbol, sample.X.copy(), sample.y.copy(), sample.time, sample.label_end.copy()))
            return self

    walkfold.backtest({"ACME": frame}, model=Watching, window=40, refit="never")
    symbol, X, y, time, label_end = seen[-1]
    returns = np.log(frame["close"]).diff()
    ends = pd.to_datetime(label_end, unit="D")
    assert symbol == "ACME"
    assert y == pytest.approx(returns[ends].to_numpy())
    assert pytest.approx(np.column_stack([returns.shift(1)[ends], returns.shift(2)[ends]])) == X
    assert pd.to_datetime(time, unit="D").tolist() == frame.index.to_series().shift(1)[ends].tolist()
