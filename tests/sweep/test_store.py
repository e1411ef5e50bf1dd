"""The store: which trials count together, and what damage does."""

import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import walkfold

from helpers import prices, unprivileged

FRAME = prices(300, [0.2])
GRID = {"lags": [1, 2], "threshold_bps": range(0, 30, 2)}


def sweep(grid=GRID, data=FRAME, **options):
    """Sweep as a new process would, which knows only what is in the store."""
    walkfold.forget_trials()
    return walkfold.sweep(data, grid=grid, no_report=True, **{"window": 100, "start": "2015-07-01"} | options)


def counts(outcome):
    return outcome.luck.trials, outcome.luck.earlier_trials


def test_sweeps_of_the_same_data_count_together_wherever_their_results_go():
    assert counts(sweep(out="first")) == (30, 0)
    second = sweep({"lags": [3], "threshold_bps": [0]}, out="second")
    assert counts(second) == (31, 30)
    assert "30 of the 31 trials came before this sweep." in second.verdict
    assert counts(sweep({"lags": [3]}, data=prices(300, seed=1), out="other")) == (1, 0)
    assert counts(sweep({"lags": [3]}, out="alone", store="own.sqlite")) == (1, 0)


def test_without_out_or_store_nothing_is_written():
    assert counts(sweep()) == (30, 0)
    assert list(Path().iterdir()) == []


def test_a_store_in_the_result_folder_counts_too_and_is_left_as_it_is():
    sweep(store="old/sweep.sqlite")
    before = Path("old/sweep.sqlite").read_bytes()
    sweep({"lags": [4]}, out="new")
    for _ in range(2):
        assert counts(sweep({"lags": [3]}, out="old")) == (32, 31)
    assert Path("old/sweep.sqlite").read_bytes() == before


def test_trials_on_other_bars_count_with_the_variance_of_worthless_ones():
    earlier = sweep(out="first").luck
    outcome = sweep({"lags": [1]}, start="2015-08-03", out="second")
    assert counts(outcome) == (31, 30)
    n = outcome.luck.effective_trials
    assert n == earlier.effective_trials + 1
    highest = (1 - np.euler_gamma) * norm.ppf(1 - 1 / n) + np.euler_gamma * norm.ppf(1 - 1 / (n * math.e))
    years = len(outcome.times) / outcome.best.summary.period.bars_per_year
    assert outcome.luck.sharpe_by_luck == pytest.approx(highest / math.sqrt(years))


@pytest.mark.slow
def test_a_working_folder_that_cannot_be_written_leaves_the_store_with_the_results():
    FRAME.to_csv("p.csv")
    Path("out").mkdir()
    Path().chmod(0o555)
    [outcome] = unprivileged("sweep p.csv --grid lags=1,2 --out out --no-report")
    assert (outcome.status, "only the trials in" in outcome.err) == (0, True)
    assert Path("out/sweep.sqlite").exists()


def spoil(at, byte):
    shutil.copy("whole.sqlite", "s.sqlite")
    with Path("s.sqlite").open("r+b") as file:
        file.seek(at)
        file.write(bytes([byte]) * 512)


@pytest.mark.parametrize(
    ("stride", "byte"), [(8192 + 512, 0), pytest.param(512, 0, marks=pytest.mark.slow), (16384, 0xA5)]
)
def test_damaged_entries_are_computed_again(stride, byte):
    whole = sweep(store="whole.sqlite")
    # The first page says what the file is.
    for at in range(4096, Path("whole.sqlite").stat().st_size, stride):
        spoil(at, byte)
        outcome = sweep(store="s.sqlite")
        assert outcome.cells.equals(whole.cells), at
        assert outcome.walk_forward.equals(whole.walk_forward), at
        assert outcome.luck == whole.luck, at


def test_damaged_cells_of_another_sweep_still_count(caplog):
    whole = sweep(store="whole.sqlite")
    figure = np.float64(whole.cells["final_equity"][3]).tobytes()
    spoil(Path("whole.sqlite").read_bytes().index(figure), 0)
    assert counts(sweep({"lags": [3]}, store="s.sqlite")) == (31, 30)
    assert "damaged" in caplog.text


@pytest.mark.parametrize("size", [1, 50, 100, 4095, 4096, 5000, 20_000, 40_960, 60_000, -4096, -1])
def test_a_store_that_is_cut_short_is_rebuilt(size):
    whole = sweep(store="whole.sqlite")
    cut = Path("whole.sqlite").read_bytes()[:size]
    Path("s.sqlite").write_bytes(cut)
    for _ in range(2):
        outcome = sweep(store="s.sqlite")
        assert outcome.cells.equals(whole.cells)
        assert outcome.luck == whole.luck


def test_a_store_that_is_cut_short_is_kept_and_its_readable_trials_still_count(caplog):
    sweep(store="s.sqlite")
    size = Path("s.sqlite").stat().st_size - 4096
    os.truncate("s.sqlite", size)
    # An earlier copy is replaced, though SQLite cannot open it.
    Path("s.sqlite.damaged").write_bytes(Path("s.sqlite").read_bytes()[:100])
    assert counts(sweep({"lags": [4]}, store="s.sqlite")) == (31, 30)
    assert "s.sqlite.damaged" in caplog.text
    assert Path("s.sqlite.damaged").stat().st_size == size


@pytest.mark.parametrize("lost", [100, 3 * 4096, 3 * 4096 + 100])
def test_cells_whose_figures_were_cut_off_still_count(lost):
    sweep({"threshold_bps": range(40)}, store="s.sqlite")
    os.truncate("s.sqlite", Path("s.sqlite").stat().st_size - lost)
    assert counts(sweep({"lags": [4]}, store="s.sqlite")) == (41, 40)


@pytest.mark.parametrize("size", [100, -4096])
def test_a_store_in_the_result_folder_that_is_cut_short_does_not_stop_a_sweep(size):
    sweep(store="whole.sqlite")
    Path("old").mkdir()
    cut = Path("whole.sqlite").read_bytes()[:size]
    Path("old/sweep.sqlite").write_bytes(cut)
    assert counts(sweep({"lags": [3]}, out="old"))[0] == (1 if size == 100 else 31)
    assert Path("old/sweep.sqlite").read_bytes() == cut


@pytest.mark.parametrize("content", [b"date,close\n", b"SQLite format 3\0" + bytes(200)])
def test_a_short_file_of_another_kind_is_left_alone(content):
    Path("s.sqlite").write_bytes(content)
    with pytest.raises(walkfold.DataError, match="left alone"):
        sweep(store="s.sqlite")
    assert Path("s.sqlite").read_bytes() == content
