"""Real exports from many vendors, each read with no options and compared with its known contents."""

import json

import numpy as np
import pandas as pd
import pytest

import walkfold

NEGATIVE = {"fred_blanks.csv": ("line 79", "-36.98", "--since"), "akshare_zh_negative.csv": ("line 2", "-133.11")}


def same_time(time, written):
    expected = pd.Timestamp(written)
    if not time.tz:
        expected = expected.tz_localize(None)
    return time == expected


def check(bars, expected):
    assert len(bars) == expected["valid_bars"]
    assert same_time(bars.times[0], expected["first"])
    assert same_time(bars.times[-1], expected["last"])
    for end, bar in (("first", 0), ("last", -1)):
        assert bars.raw_close[bar] == expected[f"{end}_close"]
        assert bars.close[bar] == expected.get(f"{end}_adj_close", expected[f"{end}_close"])
    opening = np.array([bars.open[0], bars.high[0], bars.low[0]]) / bars.factor[0]
    assert opening == pytest.approx(expected.get("first_open_high_low", [np.nan] * 3), rel=1e-14, nan_ok=True)
    assert bars.volume[-1] == pytest.approx(expected.get("last_volume", np.nan), nan_ok=True)


def test_every_vendor_file_reads_as_its_known_contents(shared, cli, subtests):
    files = json.loads((shared / "vendors/expected.json").read_bytes())
    assert len(files) >= 38
    for name, expected in files.items():
        with subtests.test(name):
            if name in NEGATIVE:
                cli("inspect", shared / "vendors" / name).refused(name, *NEGATIVE[name])
                continue
            reading = walkfold.inspect(shared / "vendors" / name)
            symbols = expected.get("symbols") or dict.fromkeys(list(reading.bars)[:1], expected)
            assert set(reading.bars) == set(symbols)
            for symbol, facts in symbols.items():
                check(reading.bars[symbol], facts)
            skipped = sum(finding.count for finding in reading.findings if finding.kind == "missing_close")
            assert skipped == expected.get("skipped_rows", 0)
            assert ("suspected_split" in {finding.kind for finding in reading.findings}) == (name == "nse_india.csv")


def test_a_negative_price_can_be_cut_away(shared):
    bars = walkfold.load_bars(shared / "vendors/fred_blanks.csv", since="2020-04-21")
    assert (bars.symbol, bars.close[0], bars.close[-1]) == ("DCOILWTICO", 8.91, 75.24)


def test_an_unadjusted_split_stops_a_run_until_it_is_declared(shared, cli):
    run = ["run", shared / "vendors/nse_india.csv", "--json", "--no-report", "--start", "2024-10-21", "--model", "mean"]
    cli(*run).refused("2024-10-28", "--splits 2024-10-28=2:1", "--adjusted")
    declared, real = (cli(*run, *way).json["benchmark"] for way in (["--splits", "2024-10-28=2:1"], ["--adjusted"]))
    assert declared["final_equity"] == pytest.approx(2 * real["final_equity"])


@pytest.mark.parametrize(
    ("path", "symbols", "suspects"),
    [
        ("reference/msft.csv", 1, []),
        ("reference/ftse.csv", 1, []),
        ("reference/ftse_2015_vintage.csv", 1, []),
        ("reference/gld_gfi.csv", 2, []),
        ("long/aapl_daily_1980_2014.csv", 1, []),
        ("long/eurusd_m1_2017h1.csv.gz", 1, []),
        ("long/multi12_ohlcv", 12, []),
        (
            "long/multi19_adjclose_1990_2024.csv",
            19,
            [
                "AAPL@2000-09-29",
                "AMD@2002-10-03",
                "AMD@2016-04-22",
                "BBY@1991-12-19",
                "RRC@1990-04-10",
                "RRC@1998-10-19",
            ],
        ),
    ],
)
def test_the_reference_and_long_files_read_as_pandas_reads_them(shared, path, symbols, suspects):
    reading = walkfold.inspect(shared / path)
    messages = [finding.message for finding in reading.findings if finding.kind == "suspected_split"]
    assert len(reading.bars) == symbols
    assert len(messages) == len(suspects)
    assert all(suspect in message for suspect, message in zip(suspects, messages, strict=True))
    for symbol, bars in reading.bars.items():
        expected = read_with_pandas(shared / path, symbol)
        assert list(bars.times) == list(expected.index)
        assert bars.close == pytest.approx(expected.to_numpy(), rel=1e-14)


def read_with_pandas(path, symbol):
    if path.suffix == ".gz":
        return pd.read_csv(path, sep=";", header=None, index_col=0, parse_dates=True, date_format="%Y%m%d %H%M%S")[4]
    if "vintage" in path.name:
        return pd.read_csv(path, header=None, index_col=0, parse_dates=True, date_format="%d/%m/%Y")[1]
    if path.is_dir():
        path = path / f"{symbol}.csv"
    table = pd.read_csv(path, index_col=0, parse_dates=True)
    heading = next(name for name in (symbol, "Adj Close", "Close") if name in table)
    closes = table[heading].dropna().sort_index()
    return closes.set_axis(closes.index.normalize())


def test_every_difficult_layout_reads_as_its_known_contents(shared, subtests):
    files = json.loads((shared / "failing/expected.json").read_bytes())
    for name, expected in files.items():
        if "symbols" not in expected:
            continue
        with subtests.test(name):
            by_symbol = walkfold.inspect(shared / "failing" / name).bars
            assert len(by_symbol) == len(expected["symbols"])
            for symbol, facts in expected["symbols"].items():
                bars = next(iter(by_symbol.values())) if symbol == "*" else by_symbol[symbol]
                assert (len(bars), bars.close[-1]) == (facts["bars"], facts["last_close"])
                assert same_time(bars.times[0], facts["first"])
                assert same_time(bars.times[-1], facts["last"])
