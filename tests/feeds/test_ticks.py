"""Bad prices never reach a fill or a return."""

import re

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

FRAME = prices(120, [0.3]).astype(float)
PRICES = ["open", "high", "low", "close"]
DAY = FRAME.index[90]


def spoiled(columns, factor, rows=slice(90, 91), frame=FRAME):
    frame = frame.copy()
    frame.loc[frame.index[rows], columns] *= factor
    return frame


def kinds(data, **options):
    return [finding.kind for finding in walkfold.inspect(data, **options).findings]


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize(
    ("kept", "bad", "count"),
    [(PRICES, ["close"], 1), (PRICES, PRICES, 1), (["close"], ["close"], 1), (PRICES, PRICES, 3)],
)
def test_a_bad_close_is_a_missing_bar(kept, bad, count, factor, adjusted):
    data = spoiled(bad, factor, slice(90, 90 + count))[kept]
    bars = walkfold.load_bars(data, adjusted=adjusted)
    assert bars.fingerprint == walkfold.load_bars(FRAME[kept].drop(FRAME.index[90 : 90 + count])).fingerprint
    assert "bad close" in bars.findings[0]


@pytest.mark.parametrize("column", ["close", "adj_close"])
def test_a_bar_with_a_bad_close_or_adjusted_close_is_a_missing_bar(column):
    frame = FRAME.assign(adj_close=0.9 * FRAME["close"])
    bars = walkfold.load_bars(spoiled([column], 100, frame=frame))
    assert bars.fingerprint == walkfold.load_bars(frame.drop(DAY)).fingerprint


@pytest.mark.parametrize("row", [0, 90, 119])
def test_a_close_that_its_own_range_and_its_neighbours_contradict_is_skipped(row):
    bars = walkfold.load_bars(spoiled(["close"], 1.3, slice(row, row + 1)))
    assert list(bars.close) == list(FRAME["close"].drop(FRAME.index[row]))


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("kept", [PRICES, ["close"]])
def test_a_squeeze_is_asked_about_and_either_answer_works(kept, adjusted):
    data = spoiled(PRICES, 5, slice(90, 92))[kept]
    with pytest.raises(walkfold.DataError, match="bad price or a real move") as error:
        walkfold.load_bars(data, adjusted=adjusted)
    answers = dict(re.findall(r'(drop|splits)="(.*?)"', str(error.value)))
    real = walkfold.load_bars(data, adjusted=adjusted, splits=answers["splits"])
    assert real.close.tolist() == data.close.tolist()
    assert walkfold.load_bars({"again": real}).close.tolist() == data.close.tolist()
    dropped = walkfold.load_bars(data, adjusted=adjusted, drop=answers["drop"])
    assert dropped.close.tolist() == FRAME.close.drop(FRAME.index[90:92]).tolist()


def test_a_real_squeeze_ruins_a_short():
    class Short(bt.Strategy):
        def nextstart(self):
            self.order_target_percent(target=-0.9)

    result = walkfold.backtest(spoiled(PRICES, 5, slice(90, 92)), strategy=Short, splits=f"{DAY.date()}=1")
    assert result.summary.performance.final_equity < 0


def test_one_intraday_bar_of_one_symbol_can_be_dropped():
    frame = FRAME.set_axis(pd.date_range("2020-01-06", periods=120, freq="h", tz="Asia/Tokyo"))
    data = {"AAA": spoiled(PRICES, 5, frame=frame), "BBB": frame}
    with pytest.raises(walkfold.DataError, match='drop="AAA@2020-01-09T18:00:00"'):
        walkfold.backtest(data)
    assert [len(bars) for bars in walkfold.inspect(data, drop="AAA@2020-01-09T18:00:00").bars.values()] == [119, 120]


@pytest.mark.parametrize(("column", "factor"), [("high", 100), ("low", 0.01)])
def test_a_high_or_low_in_another_unit_triggers_no_stop(column, factor):
    options = {"window": 40, "lags": 1, "threshold_bps": 0, "stop_loss": 0.5, "take_profit": 0.5}
    result = walkfold.backtest(spoiled([column], factor), **options)
    assert result.fills.equals(walkfold.backtest(FRAME, **options).fills)
    assert any(f"bad {column}" in finding for finding in result.summary.findings)


@pytest.mark.parametrize(("column", "factor"), [("high", 10), ("low", 0.1)])
def test_a_high_or_low_that_is_ten_times_out_is_asked_about(column, factor):
    data = spoiled([column], factor)
    with pytest.raises(walkfold.DataError, match=f'drop="{DAY.date()}"'):
        walkfold.load_bars(data)
    assert getattr(walkfold.load_bars(data, splits=f"{DAY.date()}=1"), column).tolist() == data[column].tolist()


def test_a_spike_to_twice_the_price_is_asked_about_and_is_not_called_a_split():
    data = spoiled(PRICES, 2).assign(adj_close=lambda frame: frame["close"])
    with pytest.raises(walkfold.DataError, match=f"{DAY.date()}.*and back, which may be a bad price or a real move"):
        walkfold.load_bars(data)
    assert len(walkfold.load_bars(data, adjusted=True)) == 120


@pytest.mark.parametrize(("columns", "factor"), [(PRICES, 100), (PRICES, 2), (["open"], 0.01)])
def test_the_user_can_vouch_for_a_day(columns, factor):
    data = spoiled(columns, factor)
    bars = walkfold.load_bars(data, splits=f"{DAY.date()}=1")
    np.testing.assert_array_equal(bars.to_frame()[PRICES], data[PRICES])


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize(
    ("kept", "bad", "factor"),
    [
        (PRICES, PRICES[:3], 0.01),
        (PRICES, ["open"], 1.3),
        (["open", "close"], ["open"], 2),
        (PRICES, ["open", "low"], 0.01),
    ],
)
def test_a_bad_open_fills_no_order(kept, bad, factor, adjusted):
    options = {"window": 40, "lags": 1, "threshold_bps": 0, "signal": "proportional", "full_weight_bps": 500}
    result = walkfold.backtest(spoiled(bad, factor)[kept], adjusted=adjusted, slippage_bps=0, **options)
    assert result.fills.set_index("time")["price"][DAY] == FRAME["close"][DAY]
    assert any("bad open" in finding and str(DAY.date()) in finding for finding in result.summary.findings)


def test_a_real_crash_within_a_day_and_a_real_gap_keep_their_prices():
    crash = spoiled(PRICES, 0.4, slice(91, None), spoiled(["low", "close"], 0.4))
    faded = spoiled(["open", "high"], 1.6)
    for data in (crash, faded):
        np.testing.assert_array_equal(walkfold.load_bars(data).to_frame()[PRICES], data[PRICES])


@pytest.mark.parametrize("kept", [PRICES, ["open", "close"]])
@pytest.mark.parametrize("factor", [0.25, 0.9])
def test_an_open_that_is_adjusted_already_is_not_adjusted_again(kept, factor):
    raw = FRAME[kept].assign(adj_close=factor * FRAME["close"])
    mixed = spoiled(kept[:-1], factor, slice(None), raw)
    np.testing.assert_allclose(walkfold.load_bars(mixed).to_frame(), walkfold.load_bars(raw).to_frame())
    assert (kinds(mixed), kinds(raw)) == (["adjusted_open"], [])


@pytest.mark.parametrize("kept", [PRICES, ["open", "close"]])
@pytest.mark.parametrize("factor", [0.5, 2 / 3, 0.95])
def test_adjusted_opens_without_an_adjusted_close_count_as_missing(factor, kept):
    bars = walkfold.load_bars(spoiled(PRICES[:3], factor, slice(60))[kept])
    assert np.isnan(bars.open[5:60]).all()
    assert list(bars.open[80:]) == list(FRAME["open"][80:])
    assert list(bars.close) == list(FRAME["close"])


def test_a_bad_tick_is_left_out_of_a_merged_bar():
    friday = FRAME.index[FRAME.index.day_of_week == 4][10]
    data = FRAME.copy()
    data.loc[friday, "close"] *= 100
    weeks = walkfold.load_bars(data, resample="1w").to_frame()
    expected = walkfold.load_bars(FRAME.drop(friday), resample="1w").to_frame()
    pd.testing.assert_frame_equal(weeks, expected)


def test_vendors_files_with_splits_or_mixed_units_are_refused_or_repaired(shared):
    for name in ("split_4for1_with_2pct_gap", "yahoo_pence_to_pounds"):
        with pytest.raises(walkfold.DataError, match="splits=.2021-03-17="):
            walkfold.load_bars(shared / f"failing/{name}.csv")
    for name in ("open_high_low_in_wrong_unit", "yahoo_2017_ohl_adjusted"):
        bars = walkfold.load_bars(shared / f"failing/{name}.csv")
        assert np.nanmax(np.abs(bars.open / bars.close - 1)) < 0.03
        assert len(bars) == 24
        assert "split" not in bars.findings[0]
