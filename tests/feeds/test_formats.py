"""Files that hold ordinary bars in a less usual format."""

from pathlib import Path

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


def test_packed_prices_are_refused_for_what_they_are():
    packed = [int(price * 1e9).to_bytes(8, "little") for price in BARS.close]
    BARS.assign(close=packed).to_parquet("bars.parquet")
    with pytest.raises(walkfold.DataError, match="close holds binary data"):
        walkfold.load_bars("bars.parquet")


def test_other_binary_columns_do_no_harm():
    BARS.assign(symbol=b"AAA", digest=b"\xff\x00\xfe").to_parquet("bars.parquet")
    bars = walkfold.load_bars("bars.parquet")
    assert bars.symbol == "AAA"
    assert bars.close.tolist() == BARS.close.tolist()
