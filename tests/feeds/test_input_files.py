"""Invented files in the layouts that people bring as inputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.config import Config
from walkfold.features.market import with_features
from walkfold.feeds import load_market
from walkfold.feeds.inputs import load_inputs

from helpers import prices

VALUES = np.random.default_rng(0).normal(0, 3, (48, 2)).round(2)


def read(lines, flags=""):
    Path("input.csv").write_text("\n".join(lines) + "\n")
    return {series.name: series for series in load_inputs(f"input.csv {flags}".strip())}


@pytest.mark.parametrize("form", ["{y}-Q{q}", "{y}Q{q}", "{y} q{q}", "Q{q} {y}", "Q{q}-{y}", "{y}:Q{q}"])
def test_a_quarter_is_stamped_with_its_first_day(form):
    days = pd.date_range("2008", periods=48, freq="QS")
    rows = (f"{form.format(y=day.year, q=day.quarter)},{value}" for day, value in zip(days, VALUES[:, 0], strict=True))
    series = read(["TIME,Growth", *rows])["Growth"]
    assert list(series.times) == list(days)
    assert series.values.tolist() == VALUES[:, 0].tolist()


@pytest.mark.parametrize("form", ["%YM%m", "%Y-M%m"])
def test_months_are_read_as_statistical_offices_write_them(form):
    days = pd.date_range("2008", periods=48, freq="MS")
    rows = (f"{day:{form}},1.{day:%y%m}" for day in days)
    series = read(["period,Growth", *rows])["Growth"]
    assert list(series.times) == list(days)


@pytest.mark.parametrize("heading", ["Year", "Date", "", "Jahr"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_year_alone_is_stamped_with_its_first_day(heading, order):
    rows = [f"{1970 + i},{value}" for i, value in enumerate(VALUES[:, 0])]
    series = read([f"{heading},Growth", *rows[::order]])["Growth"]
    assert list(series.times) == list(pd.date_range("1970", periods=48, freq="YS"))
    assert series.values.tolist() == VALUES[:, 0].tolist()


@pytest.mark.parametrize(("header", "form"), [("Year,Quarter", "{},{}"), ("year,qtr", "{},Q{}"), ("yyyyq", "{}{}")])
def test_a_quarter_may_be_a_digit_after_the_year(header, form):
    rows = (f"{form.format(2000 + i // 4, i % 4 + 1)},{value}" for i, value in enumerate(VALUES[:, 0]))
    series = read([f"{header},Growth", *rows])["Growth"]
    assert list(series.times) == list(pd.date_range("2000", periods=48, freq="QS"))


def test_years_that_repeat_are_no_dates():
    rows = [f"{2000 + i // 2},{i % 2 + 1},{value}" for i, value in enumerate(VALUES[:, 0])]
    with pytest.raises(walkfold.DataError, match="no column holds dates"):
        read(["Year,Half,Growth", *rows])


@pytest.mark.parametrize("codes", [["Transform:,5,5"], ["Transform:,5,2"], ["factors,0,1", "transform,5,2"]])
def test_rows_of_codes_under_the_header_are_no_data(codes):
    days = pd.date_range("2008", periods=48, freq="MS")
    rows = (f"{day.month}/1/{day.year},{a},{b}" for day, (a, b) in zip(days, VALUES, strict=True))
    inputs = read(["sasdate,INCOME,JOBS", *codes, *rows], "--date-format month-first")
    assert [series.values.tolist() for series in inputs.values()] == VALUES.T.tolist()
    assert list(inputs) == ["INCOME", "JOBS"]


def french_table(values, periods):
    return [",Mkt-RF,SMB", *(f"{when},{a:8.2f},{b:8.2f}" for when, (a, b) in zip(periods, values, strict=False))]


MONTHS = pd.date_range("2008", periods=48, freq="MS").strftime("%Y%m")


@pytest.mark.parametrize("periods", [MONTHS, [f"  {year}" for year in range(2008, 2012)]], ids=["months", "years"])
def test_only_the_first_of_several_tables_is_read(periods):
    below = ["", " Weighted otherwise ", *french_table(VALUES + 1, periods), "", "Copyright 2012"]
    inputs = read(["Notes on the file.", "", *french_table(VALUES, MONTHS), *below])
    assert [series.values.tolist() for series in inputs.values()] == VALUES.T.tolist()


def test_exports_that_were_pasted_together_are_one_table():
    first = french_table(VALUES, MONTHS[:30])
    second = french_table(VALUES[30:], MONTHS[30:])
    inputs = read(["Export", *first, "", "Export", *second])
    assert inputs["SMB"].values.tolist() == VALUES[:, 1].tolist()


@pytest.mark.parametrize("code", [-99.99, -999])
def test_a_code_for_a_missing_value_is_no_value(code):
    values = VALUES.copy()
    values[:20, 1] = code
    assert read(french_table(values, MONTHS))["SMB"].values.tolist() == VALUES[20:, 1].tolist()


def test_minus_999_is_a_real_value_among_others_as_low():
    values = (VALUES * 1000).round()
    values[5, 1] = -999
    assert read(french_table(values, MONTHS))["SMB"].values.tolist() == values[:, 1].tolist()


def test_an_input_may_have_percent_signs():
    rows = (f"{month},{value}%" for month, value in zip(MONTHS, VALUES[:, 0], strict=True))
    assert read(["month,Growth", *rows])["Growth"].values.tolist() == VALUES[:, 0].tolist()


def test_one_sheet_of_a_workbook_is_traded_and_another_is_an_input():
    months = pd.date_range("2014-06", periods=48, freq="MS", name="Date")
    macro = pd.DataFrame(VALUES, months, ["CPI", "Rate"])
    with pd.ExcelWriter("book.xlsx") as book:
        prices(400).rename_axis("Date").to_excel(book, sheet_name="Prices")
        macro.to_excel(book, sheet_name="Monthly")
        (macro[::3] + 1).to_excel(book, sheet_name="Quarterly")
    with pytest.raises(walkfold.DataError, match="FILE --sheet NAME"):
        load_inputs("book.xlsx")
    with pytest.raises(walkfold.DataError, match="Did you mean Monthly"):
        load_inputs("book.xlsx --sheet Montly")
    assert [series.values.tolist() for series in load_inputs("book.xlsx --sheet monthly")] == VALUES.T.tolist()
    result = walkfold.backtest("book.xlsx", sheet="Prices", inputs="book.xlsx --sheet Monthly", window=100, lags=1)
    assert set(result.forecasts["symbol"]) == {"Prices"}


@pytest.mark.parametrize("prefix", ["", "Index Weekly "])
def test_a_survey_is_read_beside_the_index_that_comes_with_it(prefix):
    bar = prices(48)[["high", "low", "close"]].add_prefix(prefix)
    survey = pd.DataFrame(VALUES + 30, bar.index, ["Bullish", "Bearish"])
    inputs = load_inputs({"survey": survey.join(bar)})
    assert [series.name for series in inputs] == ["Bullish", "Bearish", prefix.strip() or "survey"]
    assert inputs[0].values.tolist() == survey["Bullish"].tolist()
    assert len(load_inputs(bar.join(survey))) == 3


def test_a_price_file_gives_its_close_alone():
    frame = prices(48).assign(turnover=VALUES[:, 0])
    frame.insert(0, "Prev Close", frame.close.shift())
    assert [series.name for series in load_inputs({"AAA": frame})] == ["AAA"]


def fundamentals(tickers):
    quarters = pd.date_range("2014-03-31", periods=12, freq="QE")
    rows = [
        {"tic": tic, "datadate": day, "gvkey": 7 + n, "atq": 1000.0 * (n + 1) + i**2, "saleq": 50.5 + n + i % 3}
        for n, tic in enumerate(tickers)
        for i, day in enumerate(quarters)
    ]
    return pd.DataFrame(rows)


def features_of(frames, **options):
    config = Config.parse({"data": frames, **options})
    return {bars.symbol: bars.features for bars in with_features(config, load_market(config)).members}


def test_each_symbol_gets_its_own_rows_of_a_table_by_ticker():
    frames = {name: prices(300, seed=seed) for seed, name in enumerate(["BBB", "AAA", "NEW"])}
    tables = features_of(frames, inputs=fundamentals(["AAA", "BBB", "CCC"]), features="atq:level")
    # On 2016-02-26, the quarter to September 2015, which is the seventh, is the last that counts as known.
    assert tables["AAA"].values[-1, 0] == 1000 + 6**2
    assert tables["BBB"].values[-1, 0] == 2000 + 6**2
    assert np.isnan(tables["NEW"].values).all()
    assert features_of(frames, inputs=fundamentals(["AAA", "BBB"]))["AAA"].names == ("atq:change", "saleq:change")


def test_a_feature_function_sees_its_symbols_own_rows():
    frames = {"AAA": prices(300), "BBB": prices(300, seed=1)}
    tables = features_of(frames, inputs=fundamentals(["AAA", "BBB"]), features=lambda bars: bars["atq"])
    assert [table.values[-1, 0] for table in tables.values()] == [1036, 2036]


def test_the_rows_of_other_symbols_are_named_by_symbol_and_column():
    tables = features_of({"SPY": prices(300)}, inputs=fundamentals(["AAA", "BBB"]), features="BBB.atq:level")
    assert tables["SPY"].values[-1, 0] == 2036


@pytest.mark.parametrize("line_break", ["\r", "\r\n"])
def test_the_first_table_may_have_been_edited_in_a_spreadsheet(line_break):
    lines = [
        ",Market,Size",
        *french_table(VALUES, MONTHS)[1:],
        ",,",
        "Annual,,",
        *french_table(VALUES, range(2008, 2012)),
    ]
    Path("input.csv").write_bytes(line_break.join(lines).encode())
    assert [series.values.tolist() for series in load_inputs("input.csv")] == VALUES.T.tolist()


@pytest.mark.parametrize("loss", ["({})", "{}-", "({}%)"])
def test_negative_numbers_are_read_as_accountants_write_them(loss):
    cells = (loss.format(-value) if value < 0 else value for value in VALUES[:, 0])
    rows = (f"{month},{cell}" for month, cell in zip(MONTHS, cells, strict=True))
    assert read(["month,Growth", *rows])["Growth"].values.tolist() == VALUES[:, 0].tolist()


def test_a_column_with_percent_signs_beside_prices_is_a_feature():
    frame = prices(48).assign(Bullish=[f"{value}%" for value in VALUES[:, 0]])
    assert walkfold.load_bars(frame).extra["Bullish"].tolist() == VALUES[:, 0].tolist()


def test_a_price_among_the_columns_of_a_table_by_ticker_is_one_of_them():
    table = fundamentals(["AAA", "BBB"]).assign(price=7.5)
    expected = {f"{ticker}.{column}" for ticker in ("AAA", "BBB") for column in ("atq", "saleq", "price")}
    assert {series.name for series in load_inputs(table)} == expected
