"""Dates in parts, as numbers and in other eras, and last rows that are no finished bar."""

import pandas as pd
import pytest

import walkfold

from helpers import prices

MONTHS = pd.date_range("2009-03-01", periods=40, freq="MS")
DAYS = pd.bdate_range("2010-12-01", periods=40)
CLOSE = prices(40).close.round(2).tolist()


def read(columns, header=True, **options):
    pd.DataFrame(columns | {"Price": CLOSE}).to_csv("x.csv", index=False, header=header)
    return walkfold.load_bars("x.csv", **options)


@pytest.mark.parametrize(
    "columns",
    [
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"month": MONTHS.month, "year": MONTHS.year},
        {"Jahr": MONTHS.year * 1.0, "Monat": MONTHS.month * 1.0},
        {"Year": MONTHS.year, "Month": MONTHS.strftime("%b")},
        {"Date": MONTHS.strftime("%Y.%m")},
        {"Date": MONTHS.strftime("%Y.%m").astype(float)},
        {"When": MONTHS.strftime("%Y.%m").astype(float)},
        {"Date": [f"{month.year}.{month.month}" for month in MONTHS]},
        {"yyyymm": MONTHS.strftime("%Y%m")},
        {"": MONTHS.strftime("%Y%m")},
        {"time": MONTHS.strftime("%Y%m%d.0")},
    ],
    ids=range(11),
)
def test_months_are_read_from_parts_or_from_numbers(columns):
    for bars in (
        read(columns),
        read(columns, header=False),
        walkfold.load_bars(pd.DataFrame(columns | {"Close": CLOSE})),
    ):
        assert (list(bars.times), bars.close.tolist()) == (list(MONTHS), CLOSE)


@pytest.mark.parametrize(
    "columns",
    [
        {"Year": DAYS.year, "Month": DAYS.month, "Day": DAYS.day},
        {"d": DAYS.day, "m": DAYS.month, "y": DAYS.year},
        {"日期": [f"{day.year - 1911}/{day:%m/%d}" for day in DAYS]},
        {"日期": [f"民國{day.year - 1911}年{day.month}月{day.day}日" for day in DAYS]},
        {"日期": [f"{day.year - 1911}{day:%m%d}" for day in DAYS]},
    ],
    ids=range(5),
)
def test_days_are_read_from_parts_or_in_taiwanese_years(columns):
    bars = read(columns)
    assert (list(bars.times), bars.close.tolist()) == (list(DAYS), CLOSE)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"Date": [2009 + (month + 0.5) / 12 for month in range(40)]}, "not a year and a month"),
        ({"Date": [f"{2009 + q // 4}.{q % 4 + 1}" for q in range(40)]}, "or a quarter"),
        (
            {"Year": [2009 + q // 4 for q in range(40)], "Part": [q % 4 + 1 for q in range(40)]},
            "no column holds dates",
        ),
    ],
    ids=range(3),
)
def test_fractions_of_a_year_and_quarters_are_not_taken_for_months(columns, words):
    with pytest.raises(walkfold.DataError, match=words):
        read(columns)


def test_the_last_bar_may_be_repeated_with_another_range():
    frame = prices(40)
    live = frame[-1:].assign(high=frame.high.iloc[-1] + 0.1, volume=5)
    assert walkfold.load_bars(pd.concat([frame, live])).to_frame().equals(walkfold.load_bars(frame).to_frame())
    for other in (live.assign(close=live.close + 0.01), frame[5:6].assign(high=frame.high.iloc[5] + 0.1)):
        with pytest.raises(walkfold.DataError, match="with other prices"):
            walkfold.load_bars(pd.concat([frame, other]))


@pytest.mark.parametrize(
    ("frequency", "after", "is_kept"),
    [
        ("W-MON", "3D", False),
        ("W-MON", "4D 15:59:00", False),
        ("W-MON", "6D", False),
        ("W-MON", "8D", True),
        ("W-FRI", "4D", False),
        ("W-FRI", "6D", True),
        ("MS", "26D", False),
        ("BME", "12D", False),
        ("BME", "28D", True),
        ("B", "1D", True),
    ],
)
def test_a_live_row_after_longer_bars_is_left_out(frequency, after, is_kept):
    times = pd.date_range("2020-01-01", periods=39, freq=frequency)
    frame = prices(40).set_axis(times.append(times[-1:] + pd.Timedelta(after)))
    expected = frame.index if is_kept else frame.index[:-1]
    for rows in (frame, frame[::-1]):
        bars = walkfold.load_bars(rows)
        assert list(bars.times) == list(expected)
        assert any("unfinished" in finding for finding in bars.findings) != is_kept


def test_two_digit_years_under_a_chinese_heading_are_asked_about():
    days = pd.bdate_range("2010-03-01", periods=40)
    columns = {"日期": days.strftime("99/%m/%d")}
    with pytest.raises(walkfold.DataError, match="Republic of China"):
        read(columns)
    assert list(read(columns, date_format="republic").times) == list(days)
