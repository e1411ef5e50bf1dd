"""JSON as libraries and services write it."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

FRAME = prices(30).round(2).rename_axis("date")
DAYS = list(FRAME.index.strftime("%Y-%m-%d"))
SECONDS = FRAME.index.as_unit("s").asi8.tolist()
ROWS = FRAME.to_numpy().tolist()
CANDLES = [[1000 * time, *row] for time, row in zip(SECONDS, ROWS, strict=True)]
RECORDS = [{"date": day, **row} for day, row in zip(DAYS, FRAME.to_dict("records"), strict=True)]
LETTERED = [dict(zip("tohlcv", candle, strict=True)) for candle in CANDLES]
DOCUMENTS = {
    "candles": CANDLES,
    "candles of text, with more cells": [[t, *map(str, row), t + 86_399_999, "1.5", 7] for t, *row in CANDLES],
    "low first, newest first": [[t // 1000, low, high, o, c, v] for t, o, high, low, c, v in CANDLES[::-1]],
    "records": RECORDS,
    "records in a wrapper": {"status": "OK", "count": 30, "results": LETTERED},
    "a list of one wrapper": [{"symbol": "A", "historical": RECORDS}],
    "nested records": {"candles": [{"time": r["t"], "v": r["v"], "mid": {k: r[k] for k in "ohlc"}} for r in LETTERED]},
    "keyed by date": {
        "Meta Data": {"2. Symbol": "A"},
        "Series": {r["date"]: {f"{i}. {name}": str(r[name]) for i, name in enumerate(FRAME, 1)} for r in RECORDS[::-1]},
    },
    "arrays keyed by date": dict(zip(DAYS, ROWS, strict=True)),
    "arrays with names": {"dataset": {"column_names": ["date", *FRAME], "data": [list(r.values()) for r in RECORDS]}},
    "columns": {"s": "ok", **{key: [r[key] for r in LETTERED] for key in "chlotv"}},
    "nested columns": {
        "chart": {
            "result": [
                {
                    "meta": {"symbol": "A", "validRanges": ["1d", "5d"]},
                    "timestamp": SECONDS,
                    "events": {"dividends": {str(SECONDS[3]): {"amount": 0.2, "date": SECONDS[3]}}},
                    "indicators": {"quote": [FRAME.to_dict("list")]},
                }
            ]
        }
    },
}
TEXTS = {name: json.dumps(document) for name, document in DOCUMENTS.items()}
TEXTS |= {orient: FRAME.to_json(orient=orient, date_format="iso") for orient in ("columns", "index", "split", "table")}
TEXTS["numbered rows"] = FRAME.reset_index().to_json(date_format="iso")
TEXTS["rows by number"] = FRAME.reset_index().to_json(orient="index", date_format="iso")
TEXTS["lines"] = "".join(json.dumps(record) + "\r\n" for record in RECORDS)


@pytest.mark.parametrize("layout", TEXTS)
def test_each_json_layout_gives_the_same_bars(layout):
    for content in (
        TEXTS[layout].encode(),
        gzip.compress(TEXTS[layout].encode("utf-16")),
        TEXTS[layout].encode("utf-8-sig"),
    ):
        Path("x.json").write_bytes(content)
        bars = walkfold.load_bars("x.json")
        assert (bars.symbol, list(bars.times)) == ("x", list(FRAME.index))
        np.testing.assert_array_equal(bars.to_frame()[FRAME.columns], FRAME)


@pytest.mark.parametrize(
    "document",
    [
        {"bars": {"A": LETTERED, "B": LETTERED[1:]}, "next_page_token": None},
        {"A": {"meta": {}, "values": RECORDS}, "B": {"meta": {}, "values": RECORDS[1:]}},
        [{"symbol": "A", "historical": RECORDS}, {"symbol": "B", "historical": RECORDS[1:]}],
        [record | {"ticker": name} for name, first in (("A", 0), ("B", 1)) for record in RECORDS[first:]],
        {name: dict(zip(DAYS[first:], FRAME.close[first:], strict=True)) for name, first in (("A", 0), ("B", 1))},
    ],
)
def test_each_json_layout_of_several_symbols_gives_the_same_closes(document):
    Path("x.json").write_text(json.dumps(document))
    closes = {name: bars.close.tolist() for name, bars in walkfold.inspect("x.json").bars.items()}
    assert closes == {"A": FRAME.close.tolist(), "B": FRAME.close.tolist()[1:]}


def test_json_pairs_of_a_time_and_a_value_are_read_as_closes():
    pairs = {
        "prices": [[candle["t"], candle["c"]] for candle in LETTERED],
        "market_caps": [[candle["t"], candle["c"] * 1e9] for candle in LETTERED],
    }
    pairs["prices"].append(None)
    Path("x.json").write_text(json.dumps(pairs))
    assert walkfold.load_bars("x.json").close.tolist() == FRAME.close.tolist()


def test_a_document_may_be_one_long_line():
    times = pd.date_range("2021-01-01", periods=200_000, freq="min").as_unit("s").asi8
    Path("x.json").write_text(json.dumps([[time, 100.25 + time % 7] for time in times.tolist()]))
    assert Path("x.json").stat().st_size > 2**22
    assert len(walkfold.load_bars("x.json")) == 200_000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXTS["candles"][:-40], "not valid JSON"),
        ('{"Note": "Too many requests"}', "Too many requests"),
        ('{"results": []}', "no list of bars"),
        ("[" * 100_000, "cannot be read"),
        (json.dumps([*RECORDS[:20], RECORDS[20] | {"close": "soon"}]), "record 21: the close is 'soon'"),
        (json.dumps([*CANDLES, None]), "no list of bars"),
    ],
    ids=range(6),
)
def test_json_without_valid_bars_is_refused_with_the_cause(cli, text, words):
    Path("x.json").write_text(text)
    cli("inspect", "x.json").refused("x.json", words)


def test_epochs_may_pass_through_1970():
    frame = prices(400, index=pd.bdate_range("1969-06-02", periods=400))
    Path("x.json").write_text(json.dumps([[time.value // 10**6, close] for time, close in frame.close.items()]))
    assert list(walkfold.load_bars("x.json").times) == list(frame.index)
