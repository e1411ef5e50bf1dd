"""A sweep store of any release takes new cells, and its own still count as trials."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import walkfold

from helpers import prices

SCRIPT = """
grid = {"lags": [1, 2], "threshold_bps": [0, 5, 10]}
walkfold.sweep("p.csv", grid=grid, window=100, out="out", no_report=True)
walkfold.sweep("repeats.csv", grid=grid, window=100, store="repeats.sqlite")
"""


def stored_cells(path):
    with closing(sqlite3.connect(path)) as connection:
        return set(connection.execute("SELECT * FROM cells"))


def test_a_sweep_goes_on_in_the_store_and_the_folder_of_the_release(release, tmp_path):
    frame = prices(400, [0.2])
    frame.to_csv("p.csv")
    frame.assign(open=frame["close"].shift()).to_csv("repeats.csv")
    release.run(SCRIPT, tmp_path)
    store = "out/sweep.sqlite" if release.version == "0.1.0" else "results/sweep.sqlite"
    before = stored_cells(store)
    old = pd.read_csv("out/cells.csv")
    repeats = stored_cells("repeats.sqlite")
    old_best = walkfold.Result.load("out/best")
    again = walkfold.backtest(config="out/best.toml", **release.rules).summary.pnl
    assert vars(again) == pytest.approx(vars(old_best.summary.pnl), abs=1e-6)

    shutil.copy("out/config.toml", "config.toml")
    if release.version == "0.1.0":
        # A folder without checksums is not written over, so only its store stays.
        shutil.move("out", "old")
        Path("out").mkdir()
        shutil.move("old/sweep.sqlite", "out")
    sweep = walkfold.sweep(config="config.toml", out="out", no_report=True, **release.rules)
    assert sweep.cells["final_equity"].to_numpy() == pytest.approx(old["final_equity"], abs=0.005)
    assert before <= stored_cells(store)
    assert (sweep.luck.trials, sweep.luck.earlier_trials) == (12, 6)
    assert sweep.luck.effective_trials == walkfold.sweep(config="out/config.toml").luck.effective_trials

    # These opens no longer fill orders, but the prices are the same, and so the earlier trials were on this data.
    assert walkfold.sweep("repeats.csv", grid={"lags": [2]}, window=100, store="repeats.sqlite").luck.trials == 7
    old_column_count = len(min(repeats))
    assert repeats < {row[:old_column_count] for row in stored_cells("repeats.sqlite")}
