"""Splits and resampling."""

import re

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import close_to, prices

FRAME = prices(60).astype(float)
DATE = "2015-02-16"
MERGE_PRICES = {"open": "first", "high": "max", "low": "min", "close": "last"}


def with_split(ratio):
    raw = FRAME.copy()
    raw.iloc[:30, :4] *= ratio
    return raw


@pytest.mark.parametrize("columns", [["open", "close"], ["close"]])
@pytest.mark.parametrize(("ratio", "written"), [(2, "2:1"), (7, "7:1"), (0.1, "1:10")])
def test_a_jump_near_a_split_ratio_stops_until_it_is_settled(ratio, written, columns):
    raw = with_split(ratio)[columns]
    with pytest.raises(walkfold.DataError, match=f"On {DATE}.*\n.*splits=.{DATE}={written}.*adjusted=True"):
        walkfold.backtest(raw)
    declared = walkfold.load_bars(raw, splits=f"{DATE}={written}")
    assert declared.to_frame()[columns].to_numpy() == pytest.approx(FRAME[columns].to_numpy())
    assert list(declared.raw_close) == list(raw["close"])
    for real in ({"adjusted": True}, {"splits": {DATE: 1}}):
        assert list(walkfold.load_bars(raw, **real).close) == list(raw["close"])


@pytest.mark.parametrize("columns", [["open", "high", "low", "close"], ["close"]])
@pytest.mark.parametrize("move", [0.975, 1.03])
@pytest.mark.parametrize(
    ("ratio", "written"), [(2, "2:1"), (10, "10:1"), (0.1, "1:10"), (2.5, "5:2"), (35, None), (1 / 200, None)]
)
def test_a_split_is_found_though_the_price_moved_that_day(ratio, written, move, columns):
    with pytest.raises(walkfold.DataError, match=f"splits=.{DATE}={written or ''}"):
        walkfold.load_bars(with_split(ratio * move)[columns])


def test_three_for_two_is_asked_about_only_where_it_is_huge_for_the_symbol():
    with pytest.raises(walkfold.DataError, match=f"splits=.{DATE}=3:2"):
        walkfold.load_bars(with_split(1.5))
    wild = pd.Series(100 * np.exp(0.08 * (np.arange(60) % 2)), FRAME.index)
    wild[:30] *= 1.5 * wild.iloc[30] / wild.iloc[29]
    assert len(walkfold.load_bars(wild)) == 60
    wild[:30] *= 2 / 1.5
    with pytest.raises(walkfold.DataError, match="2:1"):
        walkfold.load_bars(wild)


@pytest.mark.parametrize("ratio", [1.3, 1.65, 1 / 1.65])
def test_a_jump_far_from_any_split_ratio_is_real(ratio):
    assert walkfold.inspect(with_split(ratio)).findings == []


def test_a_split_within_a_weekly_bar_is_found():
    raw = prices(200)
    raw.iloc[:102, :4] *= 4
    weeks = raw.resample("W").agg(MERGE_PRICES)
    assert (weeks["open"] > 3 * weeks["close"]).sum() == 1
    with pytest.raises(walkfold.DataError, match="4:1"):
        walkfold.load_bars(weeks)


@pytest.mark.parametrize("stamp", ["first day", "last day"])
@pytest.mark.parametrize("declared", ["as printed", "on its day"])
def test_the_open_of_the_week_of_a_declared_split_is_rescaled(stamp, declared):
    true = prices(200)
    raw = true.copy()
    raw.iloc[:102, :4] *= 1.5
    true = true.resample("W").agg(MERGE_PRICES)
    weeks = raw.resample("W").agg(MERGE_PRICES)
    weeks.index -= pd.Timedelta(days=6 if stamp == "first day" else 2)
    day = (weeks["open"] / weeks["close"]).idxmax() if declared == "as printed" else raw.index[102]
    bars = walkfold.load_bars(weeks, splits=f"{day.date()}=3:2")
    np.testing.assert_allclose(bars.to_frame()[["open", "close"]], true[["open", "close"]])


def test_a_split_between_sessions_that_run_through_midnight():
    hours = [day + pd.Timedelta(hours=21.5 + hour) for day in FRAME.index[:20] for hour in range(7)]
    true = prices(140, index=pd.DatetimeIndex(hours))
    raw = true.copy()
    raw.iloc[:77, :4] *= 2
    assert hours[76].date() == hours[77].date()
    with pytest.raises(walkfold.DataError, match=f"splits=.{hours[77].date()}=2:1"):
        walkfold.load_bars(raw)
    assert walkfold.load_bars(raw, splits=f"{hours[77].date()}=2").close == pytest.approx(true["close"])


@pytest.mark.parametrize(("factor", "adjusted"), [(5, False), (0.2, False), (10, True)])
def test_a_last_close_that_nothing_bears_out_is_asked_about(factor, adjusted):
    closes = FRAME["close"] * np.r_[np.ones(59), factor]
    with pytest.raises(walkfold.DataError, match="a bad price"):
        walkfold.load_bars(closes.to_frame("adj_close"), adjusted=adjusted)


def test_every_jump_is_listed_at_once_with_the_options_that_settle_it():
    raw = with_split(2.07)
    raw.iloc[:35, :4] *= 1.5
    data = {"A": raw, "B": with_split(0.1)}
    with pytest.raises(walkfold.DataError, match="3 jumps") as stop:
        walkfold.backtest(data)
    splits = re.findall(r"--splits (\S+)", stop.value.with_flags)
    assert splits == [f"A@{DATE}=2:1", "A@2015-02-23=3:2", f"B@{DATE}=1:10"]
    assert walkfold.inspect(data, splits=splits).findings == []


def test_a_jump_within_a_day_or_under_an_adjusted_close_is_real():
    raw = with_split(2)
    assert walkfold.inspect(raw.assign(adj_close=raw["close"])).findings == []
    assert walkfold.inspect(raw.set_axis(pd.date_range("2021-01-04 10:00", periods=60, freq="min"))).findings == []


@pytest.mark.parametrize(("ratio", "written"), [(100, "100:1"), (0.001, "1:1000")])
@pytest.mark.parametrize("claim", ["adjusted close", "option", "intraday"])
def test_a_change_of_units_stops_whatever_the_adjustment(ratio, written, claim):
    raw = with_split(ratio)
    options = {"adjusted": claim == "option"}
    if claim == "intraday":
        with pytest.raises(walkfold.DataError, match="change of units"):
            walkfold.load_bars(raw.set_axis(pd.date_range("2021-01-04 10:00", periods=60, freq="min")))
        return
    if claim == "adjusted close":
        raw["adj_close"] = raw["close"]
    with pytest.raises(walkfold.DataError, match=f"On {DATE}.*change of units.*\n.*splits=.{DATE}={written}"):
        walkfold.load_bars(raw, **options)
    assert walkfold.load_bars(raw, splits=f"{DATE}={written}").close == pytest.approx(FRAME["close"])
    assert list(walkfold.load_bars(raw, splits=f"{DATE}=1").close) == list(raw["close"])


def test_a_reverse_split_that_an_adjusted_close_missed_stops():
    raw = with_split(0.1)
    with pytest.raises(walkfold.DataError, match=f"splits=.{DATE}=1:10"):
        walkfold.load_bars(raw.assign(adj_close=raw["close"]))


def test_bars_whose_jumps_were_settled_are_not_asked_again():
    bars = walkfold.load_bars(with_split(10), adjusted=True)
    assert walkfold.inspect({"A": bars}, since="2015-01-10").findings == []


@pytest.mark.parametrize("ratio", [2, 10])
def test_a_split_declared_on_the_wrong_day_is_still_caught(ratio):
    with pytest.raises(walkfold.DataError, match="2 jumps"):
        walkfold.load_bars(with_split(ratio), splits=f"2015-02-17={ratio}")


def test_among_several_symbols_a_split_names_its_own():
    data = {"A": with_split(2), "B": FRAME}
    assert f"--splits A@{DATE}=2:1" in walkfold.inspect(data).findings[0].message
    assert walkfold.inspect(data, splits=f"A@{DATE}=2").findings == []
    with pytest.raises(walkfold.ConfigError, match="SYMBOL@DATE"):
        walkfold.inspect(data, splits=f"{DATE}=2")


def test_a_split_is_never_applied_on_top_of_an_adjusted_close():
    with pytest.raises(walkfold.ConfigError, match="has an adjusted close"):
        walkfold.load_bars(with_split(2).assign(adj_close=FRAME["close"]), splits=f"{DATE}=2")


def test_apples_four_splits_are_found_and_its_fall_of_2000_runs_once_adjusted(shared):
    file = shared / "long/aapl_daily_1980_2014.csv"
    splits = {"1987-06-16": "2:1", "2000-06-21": "2:1", "2005-02-28": "2:1", "2014-06-09": "7:1"}
    for raw in (pd.read_csv(file).drop(columns="Adj Close"), pd.read_csv(file)[["Date", "Close"]]):
        with pytest.raises(walkfold.DataError) as stop:
            walkfold.load_bars(raw)
        assert dict(re.findall(r"--splits (\S+)=(\S+)", stop.value.with_flags)) == splits | {"2000-09-29": "2:1"}
    assert walkfold.load_bars(file).to_frame()["close"].pct_change().min() == pytest.approx(-0.52, abs=0.005)


MINUTES = prices(3000, index=pd.date_range("2021-11-06", periods=3000, freq="min", tz="America/New_York"))
DAYS = prices(300)
MERGE = MERGE_PRICES | {"volume": "sum", "time": "last"}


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
    expected = frame.assign(time=frame.index).resample(rule).agg(MERGE)
    expected = expected[: len(expected) - unfinished]
    expected_times = expected["time"]
    if rule == "D":
        expected_times = expected_times.dt.tz_localize(None).dt.normalize()
    bars = walkfold.load_bars(frame, resample=span)
    np.testing.assert_array_equal(bars.to_frame(), expected.drop(columns="time"))
    assert list(bars.times) == list(expected_times)


@pytest.mark.parametrize("span", ["1w", "1mo"])
def test_cutting_the_future_changes_no_resampled_bar(span):
    whole = walkfold.load_bars(DAYS, resample=span).to_frame()
    for end in range(100, 125):
        cut = walkfold.load_bars(DAYS[:end], resample=span).to_frame()
        pd.testing.assert_frame_equal(cut, whole[: DAYS.index[end - 1]])


def test_a_span_finer_than_the_bars_is_refused():
    with pytest.raises(walkfold.DataError, match="finer than"):
        walkfold.load_bars(DAYS, resample="1h")


@pytest.mark.parametrize("opens", ["none", "repeated"])
def test_a_month_of_days_without_real_opens_fills_at_its_first_close(opens):
    closes = prices(1500)[["close"]]
    frame = closes if opens == "none" else closes.assign(open=closes["close"].shift())
    fills = walkfold.backtest(frame, resample="1mo", lags=1, window=24, slippage_bps=0).fills
    first_closes = closes["close"].groupby(closes.index.to_period("M")).first()
    assert len(fills) > 5
    assert list(fills["price"]) == close_to(first_closes[fills["time"].dt.to_period("M")])


def test_a_week_that_begins_in_a_suspension_opens_where_trading_resumes():
    frame = prices(20).astype(float)
    last_close = frame["close"].iloc[4]
    frame.iloc[5:7] = [last_close, last_close, last_close, last_close, 0]
    assert walkfold.load_bars(frame, resample="1w").open[1] == frame["open"].iloc[7]


def test_a_merged_bar_of_one_close_has_no_open():
    assert np.isnan(walkfold.load_bars(prices(20)[["close"]], resample="1d").open).all()


def test_adjusted_prices_that_come_in_monthly_files_still_count_as_adjusted(tmp_path):
    frame = prices(40)[["close"]].assign(**{"Dividends": 0.0, "Stock Splits": 0.0})
    for month, rows in frame.groupby(frame.index.strftime("%Y-%m")):
        rows.to_csv(tmp_path / f"A-{month}.csv")
    assert not walkfold.load_bars(tmp_path).has_raw_prices
