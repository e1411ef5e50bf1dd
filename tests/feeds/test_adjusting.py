"""Splits and resampling."""

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

FRAME = prices(60).astype(float)
DATE = "2015-02-16"


def with_split(ratio):
    raw = FRAME.copy()
    raw.iloc[:30, :4] *= ratio
    return raw


@pytest.mark.parametrize("columns", [["open", "close"], ["close"]])
@pytest.mark.parametrize(("ratio", "written"), [(2, "2:1"), (7, "7:1"), (0.1, "1:10")])
def test_a_jump_near_a_split_ratio_stops_until_it_is_settled(ratio, written, columns):
    raw = with_split(ratio)[columns]
    with pytest.raises(walkfold.DataError, match=f"On {DATE}.*\n.*--splits {DATE}={written}.*--adjusted"):
        walkfold.backtest(raw)
    declared = walkfold.load_bars(raw, splits=f"{DATE}={written}")
    assert declared.to_frame()[columns].to_numpy() == pytest.approx(FRAME[columns].to_numpy())
    assert list(declared.raw_close) == list(raw["close"])
    for real in ({"adjusted": True}, {"splits": {DATE: 1}}):
        assert list(walkfold.load_bars(raw, **real).close) == list(raw["close"])


@pytest.mark.parametrize("ratio", [1.5, 1.9, 2.1, 2.5])
def test_other_jumps_are_real(ratio):
    assert walkfold.inspect(with_split(ratio)).findings == []


def test_a_jump_within_a_day_or_under_an_adjusted_close_is_real():
    raw = with_split(2)
    assert walkfold.inspect(raw.assign(adj_close=raw["close"])).findings == []
    assert walkfold.inspect(raw.set_axis(pd.date_range("2021-01-04 10:00", periods=60, freq="min"))).findings == []


def test_a_split_declared_on_the_wrong_day_is_still_caught():
    with pytest.raises(walkfold.DataError, match="1 more such jumps"):
        walkfold.load_bars(with_split(2), splits="2015-02-17=2")


def test_among_several_symbols_a_split_names_its_own():
    data = {"A": with_split(2), "B": FRAME}
    assert f"--splits A@{DATE}=2:1" in walkfold.inspect(data).findings[0].message
    assert walkfold.inspect(data, splits=f"A@{DATE}=2").findings == []
    with pytest.raises(walkfold.ConfigError, match="SYMBOL@DATE"):
        walkfold.inspect(data, splits=f"{DATE}=2")


def test_a_split_is_never_applied_on_top_of_an_adjusted_close():
    with pytest.raises(walkfold.ConfigError, match="has an adjusted close"):
        walkfold.load_bars(with_split(2).assign(adj_close=FRAME["close"]), splits=f"{DATE}=2")


MINUTES = prices(3000, index=pd.date_range("2021-11-06", periods=3000, freq="min", tz="America/New_York"))
DAYS = prices(300)
MERGE = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum", "time": "last"}


@pytest.mark.parametrize(
    ("frame", "span", "rule", "unfinished"),
    [
        (MINUTES, "15m", "15min", 0),
        (MINUTES, "1h", "h", 0),
        (MINUTES, "1d", "D", 1),
        (DAYS, "weekly", "W", 0),
        (DAYS, "3mo", "QS", 1),
    ],
)
def test_resampling_equals_pandas_but_stamps_the_last_part_and_drops_an_unfinished_bar(frame, span, rule, unfinished):
    theirs = frame.assign(time=frame.index).resample(rule).agg(MERGE)
    theirs = theirs[: len(theirs) - unfinished]
    ours = walkfold.load_bars(frame, resample=span)
    np.testing.assert_array_equal(ours.to_frame(), theirs.drop(columns="time"))
    assert list(ours.times) == list(
        theirs["time"].dt.tz_localize(None).dt.normalize() if rule == "D" else theirs["time"]
    )


@pytest.mark.parametrize("span", ["1w", "1mo"])
def test_cutting_the_future_changes_no_resampled_bar(span):
    whole = walkfold.load_bars(DAYS, resample=span).to_frame()
    for end in range(100, 125):
        cut = walkfold.load_bars(DAYS[:end], resample=span).to_frame()
        pd.testing.assert_frame_equal(cut, whole[: DAYS.index[end - 1]])


def test_a_span_finer_than_the_bars_is_refused():
    with pytest.raises(walkfold.DataError, match="finer than"):
        walkfold.load_bars(DAYS, resample="1h")
