"""Columns that look like separate series and are not, or that look like one table and are several."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.feeds.inputs import load_inputs

from helpers import prices

LONG = prices(260).close.round(2)
SHORT = prices(260, seed=1).close.round(2).drop(LONG.index[[5, 40]])[:90]


def blocks(series, header, spacer=False, form="%Y-%m-%d"):
    parts = []
    for closes in series:
        parts += [pd.Series(closes.index.strftime(form)), pd.Series(closes.to_numpy())]
        if spacer:
            parts.append(pd.Series([""]))
    Path("bdh.csv").write_text(header + pd.concat(parts, axis=1).to_csv(header=False, index=False))
    return "bdh.csv"


def closes_of(source, **options):
    return {name: bars.to_frame().close.to_dict() for name, bars in walkfold.inspect(source, **options).bars.items()}


@pytest.mark.parametrize("series", [(LONG, SHORT), (SHORT, LONG), (SHORT[::-1], LONG[::-1])], ids=["a", "b", "newest"])
@pytest.mark.parametrize(
    ("header", "layout"),
    [
        ("Date,AAA,Date,BBB\n", {}),
        ("Date,AAA,Date,BBB\n", {"form": "%d/%m/%Y"}),
        ("Date,AAA,Date,BBB\n", {"form": "%Y%m%d"}),
        (",AAA,,BBB\n", {}),
        ("Date1,AAA,Date2,BBB\n", {"form": "%Y%m%d"}),
        ("AAA Date,AAA,BBB Date,BBB\n", {"form": "%Y%m%d"}),
        ("Security,AAA,Security,BBB\nDate,PX_LAST,Date,PX_LAST\n", {}),
        ("Date,AAA,Date,BBB\n,USD,,USD\n", {}),
        ("AAA date,AAA close,BBB date,BBB close\n", {}),
        ("AAA,,,BBB,,\nDate,PX_LAST,,Date,PX_LAST,\n", {"spacer": True}),
        (",AAA,,BBB\nDates,PX_LAST,Dates,PX_LAST\n", {}),
    ],
)
def test_each_series_gets_its_own_dates(series, header, layout):
    assert closes_of(blocks(series, header, **layout)) == {"AAA": series[0].to_dict(), "BBB": series[1].to_dict()}


def test_each_series_gets_its_own_dates_in_a_frame_a_workbook_and_an_input():
    frame = pd.read_csv(blocks((LONG, SHORT), "Date,AAA,Date,BBB\n"), parse_dates=[0, 2])
    frame.to_excel("bdh.xlsx", index=False)
    for source in (frame, "bdh.xlsx"):
        assert closes_of(source) == {"AAA": LONG.to_dict(), "BBB": SHORT.to_dict()}
    assert list(load_inputs("bdh.csv")[1].times) == list(SHORT.index)


@pytest.mark.parametrize("columns", ["close=BBB", "close=4", "date=3,close=4"])
def test_a_column_that_is_named_keeps_its_own_dates(columns):
    source = blocks((LONG, SHORT), "Date,AAA,Date,BBB\n")
    assert list(closes_of(source, columns=columns).values()) == [SHORT.to_dict()]


@pytest.mark.parametrize("heading", ["close time", "settlement date", "expiry"])
def test_a_second_date_that_describes_the_row_begins_no_block(heading):
    frame = pd.DataFrame({"close": LONG, heading: LONG.index + pd.Timedelta(days=2), "trades": np.arange(260) ** 2})
    assert closes_of(frame.rename_axis("date")) == {"data": LONG.to_dict()}


BARS = prices(120).round(3).rename_axis("date")
FIELDS = ["open", "high", "low", "close"]


@pytest.mark.parametrize(
    "name", ["{side}_{field}", "{Side}{Field}", "{Field} ({Side})", "{side}.{field[0]}", "{side}{field}"]
)
def test_bid_and_ask_bars_are_one_symbol_at_the_mid(name):
    quotes = {
        name.format(side=side, Side=side.title(), field=field, Field=field.title()): BARS[field] + half
        for side, half in (("bid", -0.01), ("ask", 0.01))
        for field in FIELDS
    }
    bars = walkfold.load_bars(pd.DataFrame(quotes).assign(volume=BARS.volume))
    assert bars.to_frame().to_numpy() == pytest.approx(BARS.to_numpy())


@pytest.mark.parametrize(
    "sides", [("Bid", "Ask"), ("Geld", "Brief"), ("Buy", "Sell"), ("bid_price", "offer_price"), ("SPY bid", "SPY ask")]
)
def test_a_plain_bid_and_ask_are_one_symbol_at_the_mid(sides):
    quotes = pd.DataFrame({sides[0]: LONG - 0.02, sides[1]: LONG + 0.02, "bid_size": 300, "ask_size": 500})
    bars = walkfold.load_bars(quotes)
    assert bars.close == pytest.approx(LONG.to_numpy())
    assert bars.extra[sides[0]] == pytest.approx(LONG.to_numpy() - 0.02)
    assert walkfold.load_bars(quotes.assign(last=LONG + 0.01)).close == pytest.approx(LONG.to_numpy() + 0.01)


def test_several_symbols_may_each_have_quotes():
    quotes = pd.DataFrame({"A_bid": LONG - 1, "A_ask": LONG + 1, "B_bid": 2 * LONG - 1, "B_ask": 2 * LONG + 1})
    first_closes = {name: bars.close[0] for name, bars in walkfold.inspect(quotes).bars.items()}
    assert first_closes == pytest.approx({"A": LONG.iloc[0], "B": 2 * LONG.iloc[0]})


@pytest.mark.parametrize("fields", [["open", "close"], ["close", "open"], ["open", "close", "volume"]])
def test_an_open_and_a_close_under_unknown_names_are_one_symbol(fields):
    bars = walkfold.load_bars(BARS[fields].set_axis(["Alku", "Loppu", "Vaihto"][: len(fields)], axis=1))
    assert bars.open.tolist() == BARS.open.tolist()
    assert bars.close.tolist() == BARS.close.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_two_classes_of_a_share_stay_two_symbols(seed):
    twin = LONG * np.exp(np.random.default_rng(seed).normal(0, 0.001, len(LONG)))
    assert list(closes_of(pd.DataFrame({"AAA": LONG, "AAB": twin}))) == ["AAA", "AAB"]


def test_dates_may_follow_their_series():
    frame = pd.read_csv(blocks((LONG, SHORT), "Date,AAA,Date,BBB\n"))
    assert closes_of(frame.iloc[:, ::-1]) == {"AAA": LONG.to_dict(), "BBB": SHORT.to_dict()}


def test_blocks_may_be_dated_by_epochs():
    parts = [
        pd.DataFrame({"Timestamp": closes.index.as_unit("s").asi8, name: closes.to_numpy()})
        for name, closes in (("AAA", LONG), ("BBB", LONG[50:]))
    ]
    pd.concat(parts, axis=1).to_csv("bdh.csv", index=False)
    assert walkfold.inspect("bdh.csv").bars["BBB"].times[0] == LONG.index[50]


@pytest.mark.parametrize("error", ["2015-01-05,#N/A N/A", "#N/A Invalid Security,"])
def test_a_block_without_prices_is_left_out_alone(error):
    header = "AAA,,BAD,,BBB,\nDate,PX_LAST,Date,PX_LAST,Date,PX_LAST\n"
    text = Path(blocks((LONG, LONG[:0], SHORT), header)).read_text()
    Path("bdh.csv").write_text(text.replace(f"{LONG.iloc[0]},,,", f"{LONG.iloc[0]},{error},", 1))
    assert closes_of("bdh.csv") == {"AAA": LONG.to_dict(), "BBB": SHORT.to_dict()}
    assert "column 3 has no numbers" in walkfold.inspect("bdh.csv").market().notes[0]
