"""A folder is always one whole result, and nothing of the user's is lost in it."""

import hashlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

import walkfold
from walkfold.report import base

from helpers import prices, unprivileged

pytestmark = pytest.mark.usefixtures("no_pictures")


def contents(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in Path(path).rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def runs():
    return [walkfold.backtest(prices(bars)) for bars in (60, 70)]


@pytest.fixture(scope="module")
def sweeps():
    return [walkfold.sweep(prices(bars), grid={"lags": [1, 2]}) for bars in (100, 120)]


def before_move(monkeypatch, number, action):
    """Call `action` just before the file move with this number, counted from 0."""
    moves = count()
    replace = Path.replace

    def moving(source, target):
        if next(moves) == number:
            action()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", moving)


def full_disk(*arguments):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("stage", ["writing", "moving"])
def test_a_failed_save_leaves_earlier_results_whole(monkeypatch, runs, stage):
    before = contents(runs[0].save("out"))
    if stage == "writing":
        monkeypatch.setattr(base, "render_page", full_disk)
    else:
        before_move(monkeypatch, 17, full_disk)
    with pytest.raises(walkfold.ConfigError, match="No space left"):
        runs[1].save("out")
    assert contents("out") == before


def test_ctrl_c_at_any_move_leaves_a_sweep_and_its_best_cell_as_they_were(monkeypatch, sweeps):
    def interrupt():
        raise KeyboardInterrupt

    before = contents(sweeps[0].save("out", report=False))
    moves = 2 * (len(before) - 1)
    for number in range(moves):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            before_move(patch, number, interrupt)
            sweeps[1].save("out", report=False)
        assert contents("out") == before, number
    assert contents(sweeps[1].save("out", report=False)) == contents(sweeps[1].save("fresh", report=False))


def killed_at_move(monkeypatch, number, save):
    child = os.fork()
    if child == 0:
        try:
            before_move(monkeypatch, number, lambda: os.kill(os.getpid(), signal.SIGKILL))
            save()
        finally:
            os._exit(0)
    _, status = os.waitpid(child, 0)
    assert status == signal.SIGKILL


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("number", [0, 1, 9, 16, 17, 20, 27, 28, 31])
def test_a_killed_save_is_undone_by_whoever_comes_next(monkeypatch, sweeps, number):
    before = contents(sweeps[0].save("out", report=False))
    killed_at_move(monkeypatch, number, lambda: sweeps[1].save("out", report=False))
    assert list(Path("out").glob(".walkfold-*"))
    assert walkfold.Result.load("out/best").summary == sweeps[0].best.summary
    assert contents("out") == before
    assert not list(Path("out").glob(".walkfold-*"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_what_a_killed_run_left_under_results_is_cleared_by_the_next(monkeypatch, runs):
    killed_at_move(monkeypatch, 3, lambda: runs[0].save(report=False))
    runs[0].save(report=False)
    assert list(contents("results/data-ar")) == [".summary.lock"]


def test_runs_that_save_to_one_folder_at_once_never_mix(runs):
    wholes = [contents(run.save(f"whole{i}", report=False)) for i, run in enumerate(runs)]

    def save_and_load(run):
        loaded = walkfold.Result.load(run.save("out", report=False))
        return loaded.equity["equity"].iloc[-1] == loaded.summary.performance.final_equity

    with ThreadPoolExecutor(2) as pool:
        for _ in range(8):
            assert all(pool.map(save_and_load, runs))
            assert contents("out") in wholes


def test_a_rerun_replaces_its_own_files_and_no_others(runs):
    runs[0].save("out")
    Path("out/notes.txt").write_text("mine")
    Path("out/summary.json").unlink()
    saved = contents(runs[1].save("out", report=False))
    assert {"notes.txt", "summary.json"} <= set(saved)
    assert not {"report.html", "equity.png"} & set(saved)
    assert f"{hashlib.sha256(saved['equity.csv']).hexdigest()}  equity.csv\n" in saved["checksums.sha256"].decode()


@pytest.mark.parametrize("name", ["report.html", "trades.csv", "summary.json", "config.toml"])
def test_a_file_that_the_user_added_or_changed_is_refused_before_the_work(runs, name):
    with (runs[0].save("out", report=False) / name).open("a") as file:
        file.write("\n")
    before = contents("out")
    with pytest.raises(walkfold.ConfigError, match=f"would be overwritten: {name}"):
        walkfold.backtest(prices(70), out="out", no_report=True, progress=full_disk)
    assert contents("out") == before


def test_a_file_that_the_user_changed_in_a_sweeps_best_folder_is_not_overwritten(sweeps):
    (sweeps[0].save("out", report=False) / "best/fills.csv").write_text("mine")
    with pytest.raises(walkfold.ConfigError, match=r"would be overwritten: fills\.csv"):
        sweeps[1].save("out")


@pytest.mark.parametrize("name", ["config.toml", "checksums.sha256"])
def test_files_that_are_not_a_runs_are_never_overwritten(name):
    Path(name).write_text("window = 30 # mine")
    with pytest.raises(walkfold.ConfigError, match="would be overwritten"):
        walkfold.backtest(prices(60), out=".")
    assert contents(".") == {name: b"window = 30 # mine"}


def test_neither_the_data_file_nor_the_data_folder_is_written_to(cli):
    Path("data").mkdir()
    prices(200).to_csv("data/A.csv")
    cli("run", "data", "--out", "./data/").refused("folder of the data")
    with pytest.raises(walkfold.ConfigError, match="folder of the data"):
        walkfold.backtest("data").save("data")
    assert list(contents("data")) == ["A.csv"]
    assert cli("run", "data", "--out", "data/results", "--no-report").status == 0
    cli("run", "data/results/equity.csv", "--columns", "close=equity", "--out", "data/results").refused("is the data")


def test_results_that_were_saved_beside_a_price_file_are_not_read_as_prices():
    prices(100).to_csv("A.csv")
    walkfold.backtest("A.csv", out=".", no_report=True)
    assert list(walkfold.inspect(".").bars) == ["A"]


@pytest.mark.parametrize("out", ["file/out", "x" * 300, "dangling/out"])
def test_an_out_that_cannot_be_made_is_refused_before_the_work(out):
    Path("file").touch()
    Path("dangling").symlink_to("nowhere")
    with pytest.raises(walkfold.ConfigError, match="out"):
        walkfold.backtest(prices(60), out=out, progress=full_disk)


def test_a_folder_that_may_not_be_written_in_is_refused_before_the_work():
    Path().chmod(0o555)
    for outcome in unprivileged("run missing.csv --out deep/out", "run missing.csv"):
        outcome.refused("Cannot write results", "Permission denied")
