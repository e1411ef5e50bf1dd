"""Ordinary CSV files and DataFrames."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

FRAME = prices(30).rename_axis("Date")


def test_a_file_reads_exactly_in_either_date_order():
    FRAME.to_csv("up.csv")
    FRAME[::-1].rename(columns=str.upper).to_csv("down.csv")
    up, down, direct = (walkfold.load_bars(source) for source in ("up.csv", Path("down.csv"), FRAME))
    assert (up.symbol, down.symbol) == ("up", "down")
    assert up.fingerprint == down.fingerprint == direct.fingerprint
    assert np.array_equal(up.to_frame(), FRAME)
    assert list(up.times) == list(FRAME.index)


def test_bars_keep_the_raw_close_and_are_frozen():
    bars = walkfold.load_bars(FRAME.assign(adj_close=FRAME["close"] / 4))
    assert (bars.factor == 0.25).all()
    assert np.array_equal(bars.raw_close, FRAME["close"])
    assert np.array_equal(bars.high, FRAME["high"] / 4)
    assert bars.fingerprint != walkfold.load_bars(FRAME).fingerprint
    with pytest.raises(ValueError, match="read-only"):
        bars.close[0] = 1


def test_bars_can_be_loaded_again_with_a_cut():
    bars = walkfold.load_bars(FRAME.assign(adj_close=FRAME["close"] / 4))
    cut = walkfold.load_bars(bars, since="2015-01-12")
    assert np.array_equal(cut.to_frame(), bars.to_frame()[5:])
    assert np.array_equal(cut.raw_close, bars.raw_close[5:])


def test_since_and_until_are_inclusive_for_times_within_the_day():
    hours = prices(72, index=pd.date_range("2021-01-01", periods=72, freq="h", tz="Asia/Tokyo"))
    assert len(walkfold.load_bars(hours, since="2021-01-02", until="2021-01-02")) == 24
    assert len(walkfold.load_bars(hours, since="2021-01-02T03:00", until="2021-01-02T00:00Z")) == 7


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (
            "-36.98",
            r"p.csv, line 3: the close on 2020-04-20 is -36.98, and returns need positive prices.\nCut",
        ),
        ("0", "line 3: the close on 2020-04-20 is 0"),
        ("12x", "line 3: the close is '12x', which is not a number"),
        ("inf", "line 3: the close is 'inf'"),
    ],
)
def test_bad_prices_name_their_line_unless_they_are_cut_away(cell, message):
    Path("p.csv").write_text(f"Date,Close\n2020-04-17,18.3\n2020-04-20,{cell}\n2020-04-21,8.9\n")
    with pytest.raises(walkfold.DataError, match=message):
        walkfold.load_bars("p.csv")
    assert list(walkfold.load_bars("p.csv", since="2020-04-21").close) == [8.9]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.reset_index(drop=True), "no column holds dates"),
        (FRAME.drop(columns="close"), "no column is named as a close"),
        (FRAME[:0], "is empty"),
        ([1.0, 2.0], "cannot be a list"),
    ],
)
def test_unusable_frames_are_explained(data, message):
    with pytest.raises(walkfold.WalkfoldError, match=message):
        walkfold.load_bars(data)


def test_opens_that_repeat_the_last_close_are_reported():
    from arch.data import sp500

    [finding] = walkfold.load_bars(sp500.load()).findings
    assert "repeats the previous close from 1999-01-05 to 2006" in finding
    assert walkfold.load_bars("demo").findings == ()
