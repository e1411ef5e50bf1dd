"""Compressed files, archives, folders, workbooks and frames, and the limits on their size."""

import gzip
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.feeds.reading import limits, text

from helpers import prices

FRAME = prices(40).round(2).rename_axis("Date")
OTHER = prices(40, seed=1).round(2).rename_axis("Date")


def write_by_suffix(name):
    if name.endswith(".xlsx"):
        FRAME.to_excel(name)
    elif name.endswith(".parquet"):
        FRAME.to_parquet(name)
    elif name.endswith(".TSV"):
        FRAME.to_csv(name, sep="\t")
    else:
        FRAME.to_csv(name)


def assert_holds(source, **frames):
    bars = walkfold.inspect(source).bars
    assert list(bars) == list(frames)
    for symbol, frame in frames.items():
        assert list(bars[symbol].times) == list(frame.index)
        assert np.array_equal(bars[symbol].to_frame()[frame.columns], frame)


@pytest.mark.parametrize("name", ["A.csv", "A.TSV", "A.csv.gz", "A.csv.zip", "A.xlsx", "A.parquet"])
def test_each_kind_of_file_is_read_with_or_without_its_suffix(name):
    write_by_suffix(name)
    assert_holds(name, A=FRAME)
    Path(name).rename("A")
    assert_holds("A", A=FRAME)


def test_a_folder_or_zip_holds_a_symbol_for_each_file_and_joins_dated_pieces():
    Path("d").mkdir()
    FRAME[:20].to_csv("d/A-2015-01.csv")
    FRAME[19:].to_csv("d/A-2015-02.csv.gz")
    OTHER.to_parquet("d/B.parquet")
    Path("d/README.txt").write_text("Downloaded for a course.")
    Path("d/.hidden.csv").write_text("x")
    with zipfile.ZipFile("d.zip", "w") as archive:
        for file in sorted(Path("d").iterdir()):
            archive.write(file)
    for source in ("d", "d.zip"):
        assert_holds(source, A=FRAME, B=OTHER)
        kinds = [finding.kind for finding in walkfold.inspect(source).findings]
        assert kinds == ["skipped_file", "dated_files", "duplicates"]


@pytest.mark.parametrize(
    ("names", "joined"),
    [
        (("CL-2015-01", "CL-2015-02"), True),
        (("CL_201501", "CL_2015"), True),
        (("CL-2015-02", "CL-2015-03"), False),
        (("CL-2015-12", "CL-2016-12"), False),
        (("CL_20150130", "CL_20150227"), False),
        (("CL-2015-01", "CL"), False),
        (("CL-2014-15", "CL-2015-16"), False),
    ],
)
def test_dated_files_are_joined_only_where_each_holds_the_period_that_it_names(names, joined):
    frame = prices(40)
    frame[:"2015-01-31"].to_csv(f"{names[0]}.csv")
    (frame["2015-02-01":"2015-02-28"] * 1.2).to_csv(f"{names[1]}.csv")
    reading = walkfold.inspect(".")
    assert set(reading.bars) == ({"CL"} if joined else set(names))
    assert ("are joined as CL" if joined else "are separate symbols") in reading.market().findings[0]


def test_a_gzip_inside_a_gzip_is_read():
    Path("A.csv.gz").write_bytes(gzip.compress(gzip.compress(FRAME.to_csv().encode())))
    assert_holds("A.csv.gz", A=FRAME)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf_8_runs_and_saves(cli, no_pictures):
    folder = Path(os.fsdecode(b"donn\xe9es"))
    folder.mkdir()
    prices(80).assign(open=np.nan).to_csv(folder / os.fsdecode(b"caf\xe9.csv"))
    assert cli("run", folder, "--out", "out").status == 0
    assert walkfold.Result.load("out").summary.period.symbols == ["caf\\xe9"]
    assert cli("paper", "step", folder, "--state", "account").status == 0
    assert cli("paper", "step", "--state", "account").status == 0


def test_each_sheet_with_a_table_is_a_symbol():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="A", startrow=3, startcol=1)
        OTHER.to_excel(book, sheet_name="B")
    assert_holds("book.xlsx", A=FRAME, B=OTHER)


def test_frames_are_read_in_every_usual_shape():
    wide = pd.concat({"A": FRAME, "B": OTHER}, axis=1, names=["Ticker", "Price"])
    long = pd.concat({"A": FRAME, "B": OTHER}, names=["symbol"])
    for frame in (wide, wide.swaplevel(axis=1).sort_index(axis=1), long, long.swaplevel(), long.reset_index()):
        assert_holds(frame, A=FRAME, B=OTHER)
    assert_holds(wide[["A"]].swaplevel(axis=1), A=FRAME)
    assert_holds({"A": FRAME, "B": OTHER["close"]}, A=FRAME, B=OTHER[["close"]])
    assert_holds(FRAME["close"].rename("A"), A=FRAME[["close"]])
    for frame in (
        FRAME.reset_index().astype(str),
        FRAME.set_axis(FRAME.index.date),
        FRAME.to_period("D"),
        FRAME.convert_dtypes(),
    ):
        assert_holds(frame, data=FRAME)


def test_a_users_function_is_loaded_as_a_source_by_its_path():
    FRAME.to_csv("p.csv")
    Path("mine.py").write_text("import pandas\ndef A(): return pandas.read_csv('p.csv')\ndef B(): return 1 / 0")
    assert_holds("mine.py:A", A=FRAME)
    with pytest.raises(walkfold.DataError, match="mine.py:B failed with ZeroDivisionError"):
        walkfold.load_bars("mine.py:B")


@pytest.mark.parametrize("name", ["A.csv.gz", "A.csv.zip", "A.xlsx", "A.parquet"])
def test_a_damaged_file_is_named(name):
    write_by_suffix(name)
    Path(name).write_bytes(Path(name).read_bytes()[:300])
    with pytest.raises(walkfold.DataError, match=f"{name} (cannot be read|is a damaged)"):
        walkfold.load_bars(name)


@pytest.mark.parametrize("limit", [("MAX_ROWS", 30), ("MAX_BYTES", 900)])
@pytest.mark.parametrize("name", ["A.csv", "A.csv.gz", "A.csv.zip", "A.xlsx", "A.parquet"])
def test_a_source_past_the_limit_is_refused_before_it_is_parsed(monkeypatch, name, limit):
    write_by_suffix(name)
    monkeypatch.setattr(limits, *limit)
    monkeypatch.setattr(text, "find_layout", None)
    with pytest.raises(walkfold.DataError, match="past the limit"):
        walkfold.load_bars(name)


def test_a_compressed_file_without_lines_is_refused_at_its_start():
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"0" * 2**23) * 2000)
    with pytest.raises(walkfold.DataError, match="line of over 4 MiB"):
        walkfold.load_bars("bomb.csv.gz")
