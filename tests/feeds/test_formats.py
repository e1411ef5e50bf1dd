"""Files that hold ordinary bars in a less usual format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

BARS = prices(40).round(2).rename_axis("date")


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_is_read_alone_and_in_a_folder(compression):
    Path("folder").mkdir()
    BARS.reset_index().to_feather("folder/AAA.feather", compression=compression, chunksize=7)
    for source in ("folder", "folder/AAA.feather"):
        bars = walkfold.load_bars(source)
        assert bars.symbol == "AAA"
        assert bars.close.tolist() == BARS.close.tolist()


def test_a_feather_file_that_is_cut_short_is_called_damaged():
    BARS.reset_index().to_feather("bars.feather")
    Path("bars.feather").write_bytes(Path("bars.feather").read_bytes()[:-50])
    with pytest.raises(walkfold.DataError, match="damaged Feather"):
        walkfold.load_bars("bars.feather")


def test_prices_in_a_binary_encoding_are_refused_as_binary():
    packed = [int(price * 1e9).to_bytes(8, "little") for price in BARS.close]
    BARS.assign(close=packed).to_parquet("bars.parquet")
    with pytest.raises(walkfold.DataError, match="close holds binary data"):
        walkfold.load_bars("bars.parquet")


def test_binary_columns_beside_the_prices_do_no_harm():
    BARS.assign(symbol=b"AAA", digest=b"\xff\x00\xfe").to_parquet("bars.parquet")
    bars = walkfold.load_bars("bars.parquet")
    assert bars.symbol == "AAA"
    assert bars.close.tolist() == BARS.close.tolist()


@pytest.mark.parametrize("tags", [["regular", "late"], [12, 37], [{"venue": "X"}]])
def test_json_records_may_have_a_list_among_their_fields(tags):
    records = [{"date": f"{day:%F}", "close": close, "tags": tags} for day, close in BARS.close.items()]
    Path("bars.json").write_text(json.dumps(records))
    assert walkfold.load_bars("bars.json").close.tolist() == BARS.close.tolist()


def test_a_json_wrapper_with_a_date_is_not_taken_for_a_record():
    records = [{"date": f"{day:%F}", "close": close} for day, close in BARS.close.items()]
    wrappers = [{"symbol": name, "as_of": "2024-01-05", "count": 40, "bars": records} for name in ("AAA", "BBB")]
    Path("bars.json").write_text(json.dumps(wrappers))
    assert {name: len(bars) for name, bars in walkfold.inspect("bars.json").bars.items()} == {"AAA": 40, "BBB": 40}


@pytest.mark.parametrize("missing", ["-nan", "+NaN", "nAn", "-nan(ind)"])
@pytest.mark.parametrize("quote", ["", '"'], ids=["arrow", "pandas"])
def test_both_readers_take_any_nan_for_missing(missing, quote):
    cells = BARS.close.astype(str).mask(BARS.index == BARS.index[9], missing)
    lines = [f"{quote}{day:%F}{quote},{cell}\n" for day, cell in cells.items()]
    Path("bars.csv").write_text("date,close\n" + "".join(lines))
    assert walkfold.load_bars("bars.csv").close.tolist() == BARS.close.drop(BARS.index[9]).tolist()


@pytest.mark.parametrize("order", [1, -1])
def test_trades_that_share_an_instant_are_resampled_as_pandas_does(order):
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(0, 630, 900))
    times = pd.Timestamp("2021-03-01 14:30", tz="UTC") + pd.to_timedelta(seconds, "s")
    price = (100 + random.normal(0, 0.02, 900).cumsum()).round(2)
    trades = pd.DataFrame({"trade_id": range(900), "price": price, "quantity": random.integers(1, 9, 900)}, times)
    trades[::order].to_csv("trades.csv", index_label="timestamp")
    with pytest.raises(walkfold.DataError, match='resample="1min"'):
        walkfold.load_bars("trades.csv")
    bars = walkfold.load_bars("trades.csv", resample="1min").to_frame()
    expected = trades.price.resample("1min").ohlc().assign(volume=trades.quantity.resample("1min").sum())[:10]
    assert bars.to_numpy().tolist() == expected.to_numpy().tolist()
    rows = trades.assign(trade_id=trades.trade_id + 400_000_000, time=times.as_unit("ms").asi8)[::order]
    rows.to_csv("bare.csv", header=False, index=False)
    assert walkfold.load_bars("bare.csv", resample="1min", columns="close=2").times.equals(bars.index)
