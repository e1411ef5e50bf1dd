"""Columns whose headings say nothing, text in any encoding, and columns that are no prices."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

BAR = ["open", "high", "low", "close"]


def daily(count=40, seed=0):
    """Bars whose overnight move is half of the day's, as a stock's is."""
    random = np.random.default_rng(seed)
    log_moves = random.normal(0, [0.005, 0.01], (count, 2))
    open_, close = 50 * np.exp(log_moves.cumsum()).reshape(count, 2).T
    high = np.maximum(open_, close) * (1 + random.exponential(0.004, count))
    low = np.minimum(open_, close) * (1 - random.exponential(0.004, count))
    days = pd.bdate_range("2021-03-01", periods=count)
    frame = pd.DataFrame({"open": open_, "high": high, "low": low, "close": close}, days)
    return frame.round(2).assign(volume=random.integers(10_000, 900_000, count))


def write(frame, names=None, encoding="utf-8"):
    names = names or [f"F{i}" for i in range(frame.shape[1])]
    frame.rename_axis("Zxq").set_axis(names, axis=1).to_csv("x.csv", encoding=encoding)
    return "x.csv"


@pytest.mark.parametrize("seed", range(25))
def test_a_bar_is_found_in_any_order_among_other_columns(seed):
    frame = daily(60, seed)
    table = frame.assign(turnover=(frame.volume * frame.close).round(), change=frame.close.diff().round(2), code=7203)
    table = table.sample(frac=1, axis=1, random_state=seed)
    if seed % 2:
        table = table[::-1]
    reading = walkfold.inspect(write(table))
    np.testing.assert_array_equal(reading.bars["x"].to_frame()[frame.columns], frame)
    assert f"close is column {list(table).index('close') + 2}" in reading.findings[0].message


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("終値,始値,高値,安値,出来高", "cp932"),
        ("終値,始値,高値,安値,出来高", "euc-jp"),
        ("종가,시가,고가,저가,거래량", "cp949"),
        ("收盤價,開盤價,最高價,最低價,成交股數", "big5"),
        ("Κλείσιμο,Άνοιγμα,Υψηλό,Χαμηλό,Όγκος", "cp1253"),
        ("ราคาปิด,ราคาเปิด,สูงสุด,ต่ำสุด,ปริมาณ", "cp874"),
        ("Fin,Open,High,Low,Qty", "ascii"),
    ],
)
def test_the_reading_does_not_hang_on_the_guess_of_an_encoding(names, encoding):
    frame = daily()
    file = write(frame[["close", "open", "high", "low", "volume"]], names.split(","), encoding)
    for option in (None, encoding):
        np.testing.assert_array_equal(walkfold.load_bars(file, encoding=option).to_frame()[frame.columns], frame)


def test_encoding_overrules_the_guess(cli):
    file = write(daily()[["close", "open"]] * [1, 3], ["Hermès", "LVMH"], "cp1252")
    assert list(walkfold.inspect(file, encoding="Windows-1252").bars) == ["Hermès", "LVMH"]
    cli("inspect", file, "--encoding", "utf-8").refused("x.csv, line 1 is not utf-8", "--encoding")
    for name in ("klingon", "zip"):
        cli("inspect", file, "--encoding", name).refused("--encoding", "cp1252")


def test_symbols_in_rows_are_found_under_unknown_headings():
    frames = {7203: daily(seed=1), 6758: daily(seed=2) * 3}
    table = pd.concat(frame.assign(code=code) for code, frame in frames.items()).sort_index(kind="stable")
    bars = walkfold.inspect(write(table)).bars
    for code, frame in frames.items():
        np.testing.assert_allclose(bars[str(code)].to_frame()[frame.columns], frame)


def test_two_columns_that_could_be_the_close_are_asked_about(cli):
    frame = daily()
    file = write(frame.assign(settle=(frame.close + (frame.high - frame.close) / 20).round(3)))
    cli("inspect", file).refused("columns 2, 5, 7", "--columns")
    assert walkfold.load_bars(file, columns="close=5").close.tolist() == frame.close.tolist()


@pytest.mark.parametrize(("count", "rows"), [(4, 30), (5, 200), (8, 30), (10, 60)])
def test_symbols_that_start_at_one_price_are_not_taken_for_a_bar(count, rows):
    for seed in range(25):
        moves = np.random.default_rng(seed).normal(0, 0.01, (rows, count + 1))
        market_moves = moves[:, :1]
        log_prices = (moves[:, 1:] + market_moves).cumsum(axis=0)
        closes = pd.DataFrame(100 * np.exp(log_prices), daily(rows).index)
        assert len(walkfold.inspect(closes.add_prefix("S")).bars) == count


def test_a_close_and_a_volume_are_one_symbol():
    frame = daily()[["close", "volume"]]
    bars = walkfold.load_bars(write(frame))
    assert (bars.close.tolist(), bars.volume.tolist()) == (frame.close.tolist(), frame.volume.tolist())


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (90001, "never changes"),
        (0.31, "never changes"),
        (np.arange(5001, 5041), "numbers the rows"),
        (np.repeat([9000, 9150], 20), "hardly ever change"),
    ],
)
def test_constants_and_identifiers_are_never_guessed_to_be_prices(other, reason):
    frame = daily()[["close"]].set_axis(["A"], axis=1).assign(B=other)
    reading = walkfold.inspect(frame)
    assert list(reading.bars) == ["A"]
    assert reason in reading.market().findings[0]
    with pytest.raises(walkfold.DataError, match=reason):
        walkfold.inspect(frame[["B"]])
    assert len(walkfold.load_bars(frame[["B"]].set_axis(["Close"], axis=1))) == 40
    frame.to_csv("x.csv", header=False)
    assert walkfold.load_bars("x.csv").close.tolist() == frame.A.tolist()


def test_a_symbol_that_stands_still_for_a_year_is_still_a_symbol():
    frame = prices(600)[["close"]].set_axis(["A"], axis=1)
    assert list(walkfold.inspect(frame.assign(B=frame.A.shift(300).bfill())).bars) == ["A", "B"]


def test_an_input_may_be_constant_or_a_count():
    frame = prices(300)
    inputs = pd.DataFrame(
        {"log_flag": np.arange(300) // 150, "post_id": frame.volume * 0 + daily(300).volume.to_numpy()}
    )
    assert {"log_flag:change", "post_id:change"} <= set(walkfold.backtest(frame, inputs=inputs).coefficients["term"])


@pytest.mark.parametrize(("sparse", "gap"), [("Last", np.nan), ("Last", 0.0), ("Close", np.nan)])
def test_a_nearly_empty_candidate_is_not_the_close(sparse, gap):
    frame = daily().rename(columns={"close": "Settle"})
    frame.insert(3, sparse, (frame.Settle + 0.01).where(np.arange(40) % 9 == 3, gap))
    reading = walkfold.inspect(frame)
    assert reading.bars["data"].close.tolist() == frame.Settle.tolist()
    assert f"{sparse} is mostly empty" in reading.findings[0].message


@pytest.mark.parametrize("clock", ["%H:%M:%S", "%H%M", "%H%M%S"])
def test_a_time_of_day_without_a_heading_joins_the_date(clock):
    frame = daily().set_axis(pd.date_range("2021-03-01 09:01", periods=40, freq="min"))
    rows = frame.to_csv(header=False, date_format=f"%Y-%m-%d {clock}").replace(" ", ",")
    Path("x.txt").write_text("Date,Open,High,Low,Close,Volume\n" + rows)
    pd.testing.assert_frame_equal(
        walkfold.load_bars("x.txt").to_frame(),
        frame,
        check_names=False,
        check_dtype=False,
        check_freq=False,
        check_index_type=False,
    )


def test_a_word_over_a_group_of_columns_is_not_their_heading():
    Path("y.csv").write_text("Details,Values,,,,\n" + Path(write(daily())).read_text())
    np.testing.assert_array_equal(walkfold.load_bars("y.csv").to_frame(), daily())


@pytest.mark.parametrize(
    "names",
    [
        "Last Close,Open Price,High Price,Low Price,Last Traded Price",
        "prev_closing_price,opening_price,high_price,low_price,trade_price",
        "Igår,Öppningskurs,Högsta kurs,Lägsta kurs,Stängningskurs",
        "Sebelumnya,Open Price,Tertinggi,Terendah,Penutupan",
        "Yesterday Price,First,Max,Min,Final",
        "Close (prev),Open,High,Low,Last",
        "Close,Open,High,Low,Last",
    ],
)
def test_words_beside_price_are_no_symbols_and_the_previous_close_is_not_the_close(names):
    frame = daily()[BAR]
    for order in (1, -1):
        table = pd.concat([frame.close.shift(), frame], axis=1)[1:][::order]
        np.testing.assert_array_equal(walkfold.load_bars(write(table, names.split(","))).to_frame()[BAR], frame[1:])


@pytest.mark.parametrize("extra", ["previous", "average"])
def test_a_short_file_is_read_right_or_asked_about(extra):
    right = 0
    for seed in range(30):
        frame = daily(21, seed)[BAR]
        other = frame.close.shift() if extra == "previous" else frame.mean(axis=1).round(2)
        table = frame.assign(other=other)[1:]
        with suppress(walkfold.DataError):
            bars = walkfold.load_bars(write(table.sample(frac=1, axis=1, random_state=seed)))
            np.testing.assert_array_equal(bars.to_frame()[BAR], frame[1:])
            right += 1
    assert right >= (20 if extra == "previous" else 1)


def test_a_turnover_and_a_volume_that_share_a_prefix_are_no_symbol():
    frame = daily().assign(turnover=lambda bars: bars.close * bars.volume)
    names = ["opening_price", "high_price", "low_price", "trade_price", "acc_trade_volume", "acc_trade_price"]
    np.testing.assert_array_equal(walkfold.load_bars(write(frame, names)).to_frame(), daily())
    assert walkfold.load_bars(write(frame[["close", "volume"]], ["SPY.Close", "SPY.Volume"])).symbol == "SPY"


def test_a_date_with_superscript_digits_is_named_as_no_date(tmp_path):
    file = tmp_path / "prices.csv"
    file.write_text("Date,Close\n2021-01-04,1.5\n1 ²²² 2021,1.6\n2021-01-06,1.7\n", encoding="utf-8")
    with pytest.raises(walkfold.DataError, match="line 3"):
        walkfold.load_bars(file, encoding="utf-8")
