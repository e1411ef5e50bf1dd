"""When an input counts as known, and what each named feature is."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.config import Config
from walkfold.features.market import with_features
from walkfold.feeds import load_market

from helpers import prices

FRAME = prices(130)
DAYS = FRAME.index


def features_seen(data=FRAME, symbol=0, **options):
    config = Config.parse({"data": data, **options})
    bars = with_features(config, load_market(config)).members[symbol]
    return pd.DataFrame(bars.features.values, bars.times, bars.features.names)


def counting(times, name="x"):
    """An input whose values are their own positions."""
    return pd.DataFrame({name: np.arange(len(times), dtype=float)}, times)


def stamps_seen(times, data=FRAME, **options):
    """Return, for each bar, the time of the value that it sees."""
    positions = features_seen(data, inputs=counting(times), features="x", **options)["x"]
    return positions.map(dict(enumerate(times)))


@pytest.mark.parametrize(("delay", "late"), [(None, 1), (0, 0), ("X=2", 2)])
def test_a_daily_value_with_plain_dates_is_known_a_day_late(delay, late):
    assert list(stamps_seen(DAYS, delay=delay)[late:]) == list(DAYS[: len(DAYS) - late])


@pytest.mark.parametrize("stamp", ["MS", "ME", "BME"])
def test_januarys_value_is_known_at_the_end_of_february_however_it_is_stamped(stamp):
    months = pd.date_range("2014-01-01", "2015-12-31", freq=stamp)
    late = stamps_seen(months, delay=None).dt.month
    prompt = stamps_seen(months, delay=0).dt.month
    assert list(late[["2015-02-27", "2015-03-02", "2015-03-30", "2015-03-31"]]) == [12, 1, 1, 2]
    assert list(prompt[["2015-03-30", "2015-03-31"]]) == [2, 3]


@pytest.mark.parametrize("input_stamp", ["MS", "ME"])
@pytest.mark.parametrize("bar_stamp", ["MS", "BME"])
def test_monthly_bars_see_last_months_value(bar_stamp, input_stamp):
    frame = prices(24, index=pd.date_range("2015-01-01", periods=24, freq=bar_stamp))
    months = pd.date_range("2014-01-01", periods=40, freq=input_stamp)
    for delay, late in ((None, 1), (0, 0)):
        months_seen = stamps_seen(months, frame, delay=delay).dt.to_period("M")
        assert list(months_seen) == list(frame.index.to_period("M") - late)


@pytest.mark.parametrize(("stamp", "first"), [("W-FRI", "2015-01-16"), ("W-MON", "2015-01-19")])
def test_a_week_is_known_a_week_after_its_end(stamp, first):
    weeks = pd.date_range("2015-01-05", periods=40, freq=stamp)
    assert stamps_seen(weeks).first_valid_index() == pd.Timestamp(first)


@pytest.mark.parametrize(("zone", "late"), [("Asia/Tokyo", 0), ("Europe/London", 0), ("America/New_York", 1)])
def test_offsets_say_which_market_closes_first(zone, late):
    seen_by_london = stamps_seen(DAYS.tz_localize(zone), FRAME.tz_localize("Europe/London"))
    assert list(seen_by_london[late:].dt.tz_localize(None)) == list(DAYS[: len(DAYS) - late])


def test_intraday_bars_see_a_longer_bar_once_it_has_ended_and_a_date_once_the_next_has():
    minutes = pd.DatetimeIndex([day + pd.Timedelta(minutes=15 * n) for day in DAYS[:6] for n in range(36, 64)])
    frame = prices(len(minutes), index=minutes)
    hours = stamps_seen(minutes[minutes.minute == 0], frame)
    assert list(hours[["2015-01-06 09:00", "2015-01-06 09:30", "2015-01-06 09:45"]].dt.hour) == [15, 15, 9]
    assert set(stamps_seen(DAYS, frame)["2015-01-07"]) == {DAYS[0]}
    assert list(stamps_seen(minutes, FRAME[:6])[1:].dt.normalize()) == list(DAYS[:5])


def test_an_inputs_value_holds_until_the_next_is_five_periods_overdue():
    values = features_seen(inputs=counting(DAYS[:50]), features="x", delay=0)["x"]
    assert list(values[49:57].fillna(-1)) == [49] * 6 + [-1] * 2


def test_each_transform_is_what_pandas_makes_of_the_series_own_bars():
    vix = prices(130, seed=3)["close"].drop(DAYS[[20, 21, 70]]).rename("VIX")
    expected = {
        "vix": vix,
        "vix:change": vix.diff(),
        "vix:change:5": vix.diff(5),
        "vix:return:3": np.log(vix).diff(3),
        "vix:mean:4": vix.rolling(4).mean(),
        "vix:volatility:10": np.log(vix).diff().rolling(10).std(),
        "vix:zscore:10": (vix - vix.rolling(10).mean()) / vix.rolling(10).std(),
        "range": np.log(FRAME["high"] / FRAME["low"]),
        "gap": np.log(FRAME["open"] / FRAME["close"].shift()),
        "volume": FRAME["volume"],
        "weekday": DAYS.to_series().dt.day_of_week,
        "month": DAYS.to_series().dt.month,
        "PE:change": FRAME["open"].diff(),
    }
    table = features_seen(FRAME.assign(pe=FRAME["open"]), inputs=vix, features=",".join(expected), delay=0)
    for name, series in expected.items():
        np.testing.assert_allclose(table[name], series.reindex(DAYS, method="ffill"), rtol=1e-9, err_msg=name)


def test_a_table_gives_each_numeric_column_and_a_price_file_its_close():
    FRAME.to_csv("spy.csv")
    pd.DataFrame({"rate": np.linspace(-1, 1, 130), "flag": np.arange(130) % 2}, DAYS).to_csv("macro.csv")
    table = features_seen(inputs=["spy.csv", "macro.csv"], delay=0)
    assert list(table) == ["spy:change", "rate:change", "flag:change"]
    np.testing.assert_allclose(table["spy:change"], FRAME["close"].diff())


def test_a_rank_is_among_the_symbols_of_its_date():
    frames = {name: FRAME.assign(size=size) for name, size in zip("abc", (3.0, 1.0, 2.0), strict=True)}
    ranks = features_seen(frames | {"a": frames["a"][10:]}, 2, features="size:rank")["size:rank"]
    assert list(ranks) == [1.0] * 10 + [0.5] * 120


@pytest.mark.parametrize("volume_is_adjusted", [False, True])
def test_no_level_gives_away_a_later_split(volume_is_adjusted):
    before = np.where(np.arange(130) < 100, 4.0, 1.0)
    traded = FRAME[["open", "high", "low", "close"]].mul(before, axis=0).assign(volume=4000 / before)
    export = traded.assign(adj_close=FRAME["close"], volume=4000.0 if volume_is_adjusted else traded["volume"])

    def mine(bars):
        return bars[["close", "volume"]]

    features = ["close:mean:3", "close:change", "close:return", "volume:level", "volume:return", mine]
    whole = features_seen(export, features=features)
    early = features_seen(traded[:90], features=features)
    pd.testing.assert_frame_equal(whole[:90], early)
    assert whole["volume:return"][1:].abs().max() < 1e-12
    with pytest.raises(walkfold.DataError, match="only adjusted prices"):
        features_seen(FRAME, features="close", adjusted=True)


@pytest.mark.parametrize(
    "peek",
    [
        lambda close: close.shift(-1),
        lambda close: close.rolling(5, center=True).mean(),
        lambda close: (close - close.mean()) / close.std(),
        lambda close: close.groupby(close.index.to_period("M")).transform("last"),
        lambda close: close.rank(),
        lambda close: close.where(np.arange(len(close)) % 9 == 0).bfill(),
    ],
)
def test_a_function_that_peeks_stops_the_run_and_its_column_is_named(peek):
    def mine(bars):
        return pd.DataFrame({"honest": bars["close"].ewm(span=5).mean(), "hint": peek(bars["close"])})

    with pytest.raises(walkfold.ModelError, match="The feature hint looks ahead: mine gives"):
        walkfold.backtest(FRAME, features=mine)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--features", "volme"], "Did you mean volume?"),
        (["--inputs", "vix.csv", "--features", "vixx:change"], "Did you mean vix?"),
        (["--features", "close:zscor:5"], "Did you mean zscore?"),
        (["--features", "close:mean"], "as in close:mean:20"),
        (["--features", "close:mean:500"], "has no value on any bar"),
        (["--features", "volume:rank"], "ranks symbols, and there is one"),
        (["--inputs", "old.csv"], "old runs from 2001-01-01 to 2001-06-29, and prices runs from 2015-01-05"),
        (["--inputs", "vix.csv", "--delay", "vx=0"], "Did you mean vix?"),
        (["--inputs", "rate.csv", "--features", "rate:return"], "Use rate:change"),
        (["--features", "mine.py:missing"], "KeyError: 'pe'. Its columns are open, high"),
        (["--features", "mine.py:text"], "must return columns of numbers"),
        (["--features", "volume", "--model", "mean"], "--features does not apply to --model mean"),
        (["--model", "ridge", "--lags", 0], "nothing to learn from"),
        (["--model", "logistic", "--on", "price"], "cannot take --on price"),
    ],
)
def test_a_bad_feature_is_refused_with_its_cause(cli, words, message):
    FRAME.to_csv("prices.csv")
    FRAME.to_csv("vix.csv")
    FRAME.set_axis(pd.bdate_range("2001-01-01", periods=130)).to_csv("old.csv")
    (counting(DAYS, "rate") - 5).to_csv("rate.csv")
    Path("mine.py").write_text("missing = lambda bars: bars['pe']\ntext = lambda bars: bars.index.day_name()\n")
    cli("run", "prices.csv", *words).refused(message)


def test_a_run_says_when_its_inputs_count_and_inspect_lists_the_columns(cli):
    FRAME.assign(pe=1.5, note="x").to_csv("prices.csv")
    FRAME[:100].to_csv("vix.csv")
    text = " ".join(cli("run", "prices.csv", "--inputs", "vix.csv", "--no-report").out.split())
    assert "vix counts as known 1 day after the end of its day. If it is out by then, pass --delay 0." in text
    assert "vix ends on 2015-05-22, so there is no forecast after 2015-06-01." in text
    assert "until it was closed after 10 in a row" in text
    assert "Columns for --features: open, high, low, close, volume, pe\n" in cli("inspect", "prices.csv").out


@pytest.mark.parametrize(("delay", "correlation", "tolerance"), [(0, -0.736, 0.002), (None, 0.0, 0.07)])
def test_the_vix_is_joined_on_its_own_dates(shared, delay, correlation, tolerance):
    from arch.data import sp500

    options = {"inputs": shared / "inputs/VIX_History.csv", "features": "vix_history:return,close:return"}
    table = features_seen(sp500.load(), delay=delay, **options)
    assert table.corr().iloc[0, 1] == pytest.approx(correlation, abs=tolerance)


@pytest.mark.parametrize(
    "function",
    [
        lambda bars: (bars["close"].pct_change().shift(-1) < -0.018).astype(float),
        lambda bars: bars["close"].pct_change().shift(-1).abs() > 0.02,
        lambda bars: bars["close"].rolling(20).mean().bfill(),
    ],
)
def test_a_peek_is_caught_where_it_shows_on_few_bars(function):
    with pytest.raises(walkfold.ModelError, match="looks ahead"):
        features_seen(FRAME, features=[function])


def test_columns_of_one_name_are_numbered_and_a_function_may_refuse_a_few_bars():
    def both(bars):
        assert len(bars) > 30
        return pd.concat([bars["close"].pct_change(), bars["close"].pct_change(5)], axis=1)

    assert list(features_seen(FRAME, features=[both])) == ["close 1", "close 2"]


def test_a_key_names_an_input_and_neither_it_nor_its_delay_needs_the_caret():
    table = features_seen(FRAME, inputs={"^FEAR": FRAME["open"].rename("x")}, features="fear", delay="fear=0")
    assert table["fear"].to_numpy() == pytest.approx(FRAME["open"].to_numpy())


def test_a_fiscal_quarter_is_known_once_it_has_ended_and_an_event_on_its_day():
    quarters = pd.Series([1.0, 2, 3, 4], pd.to_datetime(["2014-05-01", "2014-08-01", "2014-11-01", "2015-02-01"]))
    sales = features_seen(FRAME, inputs={"sales": quarters}, features="sales", delay=0)["sales"]
    assert (sales["2015-01-30"], sales["2015-02-02"]) == (2, 3)
    days = pd.to_datetime(["2014-09-17", "2014-10-29", "2014-12-17", "2015-01-21", "2015-03-18", "2015-04-29"])
    rate = features_seen(FRAME, inputs={"rate": pd.Series(np.arange(6.0), days)}, features="rate", delay=0)["rate"]
    assert list(rate["2015-03-17":"2015-03-18"]) == [3, 4]
    assert rate["2015-04-28"] == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "mean", "inputs": {"x": FRAME["open"]}}, "never sees --inputs"),
        ({"features": "volume", "inputs": {"x": FRAME["open"]}}, "No feature uses --inputs"),
        ({"delay": 3}, "--delay has no effect"),
    ],
)
def test_unused_inputs_and_delays_are_reported(options, words):
    assert words in " ".join(walkfold.backtest(FRAME, **options).summary.findings)


@pytest.mark.parametrize("how", ["--resample", "resampled bars", "resampled bars, cut", "resampledata"])
@pytest.mark.parametrize(("span", "delay"), [("5min", 0), ("5min", None), ("h", None), ("h", 0)])
def test_a_merged_bar_sees_no_input_from_after_its_last_part(how, span, delay):
    """The input is the minute at which each of its bars ends, and the price is that of each of the symbol's."""
    times = pd.date_range("2021-03-01", periods=1200, freq="5min")
    ends = pd.Series(10_000 + 5.0 * np.arange(1, 1201), times, name="close")
    ages_seen = []

    def spy(bars):
        ages_seen.append((bars["close"] - bars["clock"]).dropna())
        return bars["clock"]

    inputs = {"clock": ends.resample(span, offset="30min").last()[:-1]}
    options = {"inputs": inputs, "features": [spy], "delay": delay, "lags": 0, "window": 20}
    if how == "resampledata":
        cerebro = bt.Cerebro(stdstats=False)
        feed = walkfold.BarsFeed(dataname=walkfold.load_bars(ends[:397]))
        cerebro.resampledata(feed, timeframe=bt.TimeFrame.Minutes, compression=60)
        cerebro.addstrategy(walkfold.ARStrategy, **options)
        cerebro.run()
    elif how == "--resample":
        walkfold.backtest(ends, resample="1h", **options)
    else:
        since = "2021" if "cut" in how else None
        walkfold.backtest(walkfold.load_bars(ends, resample="1h"), since=since, **options)
    ages = pd.concat(ages_seen)
    assert 0 <= ages.min() <= ages.max() <= 60
