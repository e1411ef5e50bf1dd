"""Each kind of layout, number and date that exports have, on small files written out here."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

FRAME = prices(40).round(2).rename_axis("Date")


def read(text, **options):
    Path("p.csv").write_text(text, encoding="utf-8")
    return walkfold.inspect("p.csv", **options)


def closes(text, **options):
    return {symbol: list(bars.close) for symbol, bars in read(text, **options).bars.items()}


def times(text, **options):
    return [time.isoformat() for time in read(text, **options).bars["p"].times]


@pytest.mark.parametrize(
    "text",
    [
        "2021-01-04,10.5\n2021-01-05,11\n",
        "Date,Close\n2021-01-04,10.5\n2021-01-05,11",
        "Date   Adj Close\n2021-01-04   10.5\n2021-01-05     11\n",
        "sep=;\nDatum;Kurs\n\n2021-01-04;10,5\n;\n2021-01-05;11\n",
        "Report\nHigh,12.5,2020-03-01\nLow,9,2020-04-01\n\nDate,Close\n2021-01-04,10.5\n2021-01-05,11\n",
        "Date,Close,Volume\n,USD,shares\n2021-01-04,10.5,5\n2021-01-05,11,6\nTotal,21.5,11\nA note, with, many, commas\n",
        "date,close\n11:34,12\n2021/01/05,11\n2021/01/04,10.5\n",
        "Date,Close\n2021-01-01,.\n2021-01-04,10.5\n2021-01-05,11\n2021-01-06,null\n2021-01-07,\n2021-01-08,#N/A\n",
        "Date,Close\n2021-01-04,10.5\nDate,Close\n2021-01-04,10.5\n2021-01-05,11\n",
        '"Date","Close"\n"1",2021-01-04,10.5\n"2",2021-01-05,11\n',
        "Open,Close\n2021-01-04,10,10.5\n2021-01-05,10,11\n",
        ",Close,Prev. Close,Change %,Value\n2021-01-04,10.5,9,1%,7\n2021-01-05,11,10.5,2%,8\n",
        "timestamp,1. open,4. close\n2021-01-04,10,10.5\n2021-01-05,10,11\n",
        "t,o,h,l,c\n1609718400000,10,12,9,10.5\n1609804800000,10,12,9,11\n",
        "Date,Close*,Adj Close**\nJan 4 2021,21,10.5\nJan 5 2021,22,11\n",
        "unix,date,close\n1.60972E+12,1/4/2021 0:00,10.5\n1.6098E+12,1/15/2021 0:00,11\n",
        "```csv\nDate,Close\n2021-01-04,10.5\n2021-01-05,11\n```\n",
    ],
)
def test_each_layout_of_one_symbol_gives_the_same_closes(text):
    assert closes(text) == {"p": [10.5, 11]}


@pytest.mark.parametrize(
    "text",
    [
        "LOW,C,Date\n1.5,20,2021-01-04\n1.6,21,2021-01-05\n",
        ",date,LOW,C,Change\n0,2021-01-01,,,\n1,2021-01-04,1.5,20,1\n2,2021-01-05,1.6,21,1\n",
        "date,ticker,close\n2021-01-04,LOW,1.5\n2021-01-04,C,20\n2021-01-05,LOW,1.6\n2021-01-05,C,21\n",
        "date,which,close\n2021-01-04,LOW,1.5\n2021-01-05,LOW,1.6\n2021-01-04,C,20\n2021-01-05,C,21\n",
        "Price,Close,Close,Open,Open\nTicker,LOW,C,LOW,C\nDate,,,,\n2021-01-04,1.5,20,1.4,19\n2021-01-05,1.6,21,1.4,19\n",
        "Ticker,LOW,LOW,C,C\nPrice,Open,Close,Open,Close\nDate,,,,\n2021-01-04,1.4,1.5,19,20\n2021-01-05,1.4,1.6,19,21\n",
        ",LOW,,C,\nDates,PX_OPEN,PX_LAST,PX_OPEN,PX_LAST\n2021-01-04,1.4,1.5,19,20\n2021-01-05,1.4,1.6,19,21\n",
        "Index,LOW.Close,LOW.Adjusted,C.Close,C.Adjusted\n2021-01-04,3,1.5,20,20\n2021-01-05,3.2,1.6,21,21\n",
    ],
)
def test_each_layout_of_several_symbols_gives_the_same_closes(text):
    assert closes(text) == {"LOW": [1.5, 1.6], "C": [20, 21]}
    assert closes(text, symbols="c") == {"C": [20, 21]}
    with pytest.raises(walkfold.DataError, match="2 symbols.*symbols"):
        walkfold.load_bars("p.csv")


def test_spellings_of_one_symbol_are_joined_unless_they_share_a_date():
    rows = "date,symbol,close\n2021-01-04,tpc,1\n2021-01-05,TPC,1.1\n2021-01-06,TPC,1.2\n"
    assert closes(rows) == {"TPC": [1, 1.1, 1.2]}
    assert set(closes(rows + "2021-01-05,tpc,1.1\n")) == {"tpc", "TPC"}


def test_symbols_that_look_like_numbers_or_gaps_stay_text():
    assert set(closes("date,symbol,close\n2021-01-04,000001,1\n2021-01-04,NA,2\n")) == {"000001", "NA"}
    assert set(closes("Date,7203,6758\n2021-01-04,1.5,2\n2021-01-05,1.6,2\n")) == {"7203", "6758"}


@pytest.mark.parametrize(
    "columns",
    [
        "open high low close volume",
        "close high low open volume",
        "open close high low",
        "open high low close adj volume",
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_without_a_header_the_values_show_which_column_is_which(columns, step):
    frame = FRAME.assign(adj=FRAME["close"] / 2)
    [bars] = read(frame[columns.split()][::step].to_csv(header=False)).bars.values()
    expected = FRAME.iloc[:, :4] / (2 if "adj" in columns else 1)
    assert np.array_equal(bars.to_frame().iloc[:, :4], expected)


def test_columns_can_be_named_or_numbered():
    text = FRAME.rename(columns=dict(zip(FRAME, "WXYZQ", strict=True))).to_csv()
    assert np.array_equal(read(text, columns="open=z,close=w").bars["p"].close, FRAME["open"])
    assert np.array_equal(read(text, columns="open=w,high=X,low=4,close=Z,volume=Q").bars["p"].to_frame(), FRAME)


def test_naming_the_close_uses_it_unadjusted():
    assert closes("Date,Close,Adj Close\n2021-01-04,10.5,5\n", columns={"close": "Close"}) == {"p": [10.5]}


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,234.50", "$ 1,300"], [1234.5, 1300]),
        (["1.234,5 €", "1 300 €"], [1234.5, 1300]),
        (["R$ 1.234,50", "R$ 1.300"], [1234.5, 1300]),
        (["1'234.5", "1\u00a0300"], [1234.5, 1300]),
        (["1,23,456.5", "1,30,000"], [123456.5, 130000]),
        (["1.2345e3", "1.3E+3"], [1234.5, 1300]),
        (["998", "1.002"], [998, 1002]),
        (["998", "1,002"], [998, 1002]),
        (["1", "1,002"], [1, 1.002]),
        (["0,998", "1,002"], [0.998, 1.002]),
    ],
)
def test_prices_are_read_with_any_currency_grouping_and_decimal_mark(cells, numbers):
    assert closes(f"Date;Close\n2021-01-04;{cells[0]}\n2021-01-05;{cells[1]}\n") == {"p": numbers}


def test_volumes_with_a_scale_can_settle_the_decimal_mark():
    text = '"Data","Último","Vol."\n"13.01.2021","119.380","8,73M"\n"14.01.2021","119.508","1,5K"\n"15.01.2021","119.600","2B"\n'
    bars = read(text + "Total,358.5,\n").bars["p"]
    assert (list(bars.close), list(bars.volume)) == ([119380, 119508, 119600], [8_730_000, 1500, 2e9])


def test_an_ambiguous_decimal_mark_is_asked_for():
    text = "Date;Close\n2021-01-04;7,629\n2021-01-05;7,570\n"
    with pytest.raises(walkfold.DataError, match="line 2: 7,629 could have.*\n.*decimal=.,"):
        read(text)
    assert closes(text, decimal=",") == {"p": [7.629, 7.57]}
    assert closes(text, decimal=".") == {"p": [7629, 7570]}
    assert closes("Date,Close\n2021-01-04,110.123\n") == {"p": [110.123]}


@pytest.mark.parametrize(
    "dates",
    [
        ("20210104", "20210215"),
        ("04/01/2021", "15/02/2021"),
        ("1/4/21", "2/15/21"),
        ("21.01.04", "21.02.15"),
        ("04-Jan-21", "15-Feb-21"),
        ("4. Januar 2021", "15. Februar 2021"),
        ("4 janv. 2021", "15 févr. 2021"),
        ("4 de enero de 2021", "15 de febrero de 2021"),
        ("Monday, January 4th, 2021", "Monday, February 15th, 2021"),
        ("2021年1月4日", "2021年2月15日"),
        ("44200", "44242"),
        ("1609718400", "1613347200"),
        ("1609718400000000000", "1613347200000000000"),
        ("2021-01-04T00:00:00+09:00", "2021-02-15T00:00:00+09:00"),
        ("2021-01-04 00:00:00+01:00", "2021-02-15 00:00:00+02:00"),
        ("2021-01-04 16:00:00", "2021-02-15 13:00:00"),
    ],
)
def test_daily_bars_keep_their_local_date(dates):
    assert times("Date;Close\n{};1.5\n{};1.6\n".format(*dates)) == ["2021-01-04T00:00:00", "2021-02-15T00:00:00"]


def test_two_digit_years_stay_together_across_a_century():
    years = [time[:4] for time in times("Date,Close\n1/15/62,1.5\n1/15/99,1.6\n1/15/05,1.7\n")]
    assert years == ["1962", "1999", "2005"]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Time,Close\n2021-01-04,09:30,1.5\n2021-01-04,13:00,1.6\n",
        "<DATE>,<TIME>,<CLOSE>\n20210104,93000,1.5\n20210104,130000,1.6\n",
        "Date,Time,Close\n2021-01-04,930,1.5\n2021-01-04,1300,1.6\n",
        "2021.01.04,09:30,1.5\n2021.01.04,13:00,1.6\n",
        "20210104 093000;1.5\n20210104 130000;1.6\n",
        "Date Close\n2021-01-04 09:30 1.5\n2021-01-04 13:00 1.6\n",
        "Date,Close\n202101040930,1.5\n202101041300,1.6\n",
        "Date,Close\nJan 4 2021 9:30 AM,1.5\nJan 4 2021 1:00 PM,1.6\n",
    ],
)
def test_times_of_day_are_read_beside_or_within_the_date(text):
    assert times(text) == ["2021-01-04T09:30:00", "2021-01-04T13:00:00"]


def test_offsets_across_daylight_saving_keep_every_instant():
    index = pd.date_range("2021-11-06 23:00", periods=6, freq="h", tz="America/New_York")
    frame = prices(6, index=index)
    assert list(read(frame.to_csv()).bars["p"].times) == list(index)
    assert times(frame.to_csv(), tz="America/New_York") == [time.isoformat() for time in index]
    for step in (1, -1):
        naive = frame.tz_localize(None)[::step].to_csv()
        assert list(read(naive, tz="America/New_York").bars["p"].close) == list(frame["close"])
    with pytest.raises(walkfold.DataError, match="clocks went back"):
        read(naive)


def test_a_zone_puts_epochs_on_their_local_date():
    days = pd.bdate_range("2021-01-04", periods=10, tz="Asia/Tokyo")
    text = "time,close\n" + "".join(f"{day.value // 10**9},1.5\n" for day in days)
    assert "sundays" in [finding.kind for finding in read(text).findings]
    assert times(text, tz="Asia/Tokyo")[0] == "2021-01-04T00:00:00"


def test_an_order_of_day_and_month_that_cannot_be_told_is_asked_for():
    text = "Date,Close\n01/01/2024,1.5\n01/02/2024,1.6\n"
    with pytest.raises(walkfold.DataError, match="line 3: '01/02/2024' could have the day or the month first"):
        read(text)
    assert (
        times(text, date_format="day-first")
        == times(text, date_format="%d/%m/%Y")
        == ["2024-01-01T00:00:00", "2024-02-01T00:00:00"]
    )
    assert times(text, date_format="month-first")[1] == "2024-01-02T00:00:00"


def test_a_pattern_reads_dates_of_any_form():
    text = "Date,Close\n2021 day 004,1.5\n2021 day 005,1.6\n"
    assert times(text, date_format="%Y day %j")[0] == "2021-01-04T00:00:00"


ROWS = "Date,Close\n2021-01-04,1.5\n{}\n2021-01-06,1.7\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS.format("2021-01-04,1.6"), "line 3: 2021-01-04 is a duplicate of p.csv, line 2, with other prices"),
        (ROWS.format("01/05/2021,1.6"), "line 3: '01/05/2021' is not written like '2021-01-04'"),
        (ROWS.format("2021-02-30,1.6"), "line 3: '2021-02-30' is not a valid date"),
        (ROWS.format("soon,1.6"), "line 3: 'soon' is not a date"),
        (ROWS.format(",1.6"), "line 3: '' is not a date"),
        (ROWS.format("2021-01-05,1,600.5"), "line 3 has more cells"),
        (ROWS.format('2021-01-05,"1,6"'), "line 3: the close is '1,6'"),
        (ROWS.format('2021-01-05,"1.6'), "line 3: a quotation mark"),
        (ROWS.format("2021-01-05 25:00,1.6"), "line 3.*no valid time of day"),
        ("Date,Close\n2021-13-45,1.4\n2021-01-05,1.5\n2021-01-06,1.6\n", "line 2"),
        ("Date,Close\n2021-01-04,about 1.4\n2021-01-05,1.5\n2021-01-06,1.6\n", "line 2: the close is 'about 1.4'"),
        ("2021-01-04,inf\n2021-01-05,1.5\n2021-01-06,1.6\n", "line 1: the close is 'inf'"),
        ("2021-13-45,1.4\n2021-01-05,1.5\n2021-01-06,1.6\n", "line 1"),
        (
            "Date,Close\n13/01/2021,1.5\n14/01/2021,1.5\n01/15/2021,1.6\n",
            "line 4: '01/15/2021' is not a valid date, read day-first",
        ),
        ("Date,Close\n1.60972E+12,1.5\n1.6098E+12,1.6\n", "line 2.*spreadsheet has rounded"),
        ("Date,Open,Close,Volume\n2021-01-04,10,10.5,7\n2021-01-05,10,1", "line 3: the file ends in the middle"),
        ("Date,Close,Close\n2021-01-04,1.5,2.5\n", "columns 2 .* and 3 .* could each be the close"),
        ("Date,Open,High,Low\n2021-01-04,2,3,1\n", "no column is named as a close"),
        ("2021-01-04,1.5,2.5\n2021-01-05,1.6,2.6\n", "no header.*\n.*columns=.close=5"),
        ("Date,Close\n", "no rows with a date and a price"),
        ("", "no rows with a date and a price"),
        ("<html><body>Too many requests</body></html>", "no rows with a date and a price"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_line(text, message):
    with pytest.raises(walkfold.DataError, match=message):
        read(text)
