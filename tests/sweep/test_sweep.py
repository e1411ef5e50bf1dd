"""The grid, the folder, the store and the workers."""

import importlib
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.config.references import load
from walkfold.config.usercode import Code
from walkfold.utils import parallel

from helpers import ROOT, prices

MODEL = """
import os, time
import walkfold
from walkfold.predictors.regression import AR
import {helper}

class Mine(AR):
    def __init__(self):
        super().__init__([{helper}.LAGS])

    def fit(self, sample, candidate):
        if len(sample) == len(sample.values) - self.lookback and os.environ.get("FITS"):
            with open(os.environ["FITS"], "a") as log:
                print(len(sample), file=log)
            time.sleep(float(os.environ.get("PAUSE", 0)))
        return super().fit(sample, candidate)
"""
WORDS = ["sweep", "p.csv", "--model", "mine.py:Mine", "--refit", "never", "--select", "aic", "--no-report"]
WINDOWS = ["--grid", "window=100:170:5", "--grid", "threshold-bps=0:8:2"]


@pytest.fixture
def mine(request, monkeypatch):
    """A predictor by path, which needs a neighbouring module."""
    helper = "helper_" + re.sub(r"\W", "", request.node.name)[-30:]
    prices(300, [0.2]).to_csv("p.csv")
    Path("mine.py").write_text(MODEL.format(helper=helper))
    Path(f"{helper}.py").write_text("LAGS = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("FITS", str(Path("fits").resolve()))
    Path("fits").touch()
    return helper


def fits():
    return len(Path("fits").read_text().split())


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_folder_repeats_the_sweep_and_its_best_cell(cli, no_pictures):
    prices(400, [0.2]).to_csv("p.csv")
    grid = ["--grid", "threshold-bps=0.1:0.3:0.1", "--grid", "order=1,0,0;0,0,1", "--grid", "model=arima,mean"]
    summary = cli("sweep", "p.csv", *grid, "--refit", "never", "--out", "out", "--json").json
    cells = pd.read_csv("out/cells.csv")
    assert list(cells["threshold_bps"].unique()) == [0.1, 0.2, 0.3]
    assert (len(cells), summary["luck"]["trials"]) == (12, 9)
    assert summary["best"]["performance"]["sharpe"] == pytest.approx(cells["sharpe"].max())
    rerun = cli("run", "--config", "out/best.toml", "--json", "--no-report").json
    assert rerun["performance"] == summary["best"]["performance"]
    assert rerun == walkfold.Result.load("out/best").to_dict() | {"confidence": rerun["confidence"]}
    assert cli("sweep", "--config", "out/config.toml", "--json", "--no-report").json == summary
    replay = ["--config", "out/best.toml", "--start", rerun["config"]["start"], "--state", "account", "--json"]
    assert cli("paper", "step", *replay).json["equity"] == pytest.approx(rerun["performance"]["final_equity"])
    assert Path("results/sweep.sqlite").exists()
    assert Path("out/best/report.html").exists()


def test_a_sample_is_seeded_and_needs_no_listing_of_the_grid():
    grid = dict.fromkeys(("threshold_bps", "commission_bps", "slippage_bps", "borrow_bps"), "1:1000:1")
    one, same, other = (walkfold.sweep(prices(200), grid=grid, samples=20, seed=seed).cells for seed in (1, 1, 2))
    assert one.equals(same)
    assert len(one.drop_duplicates(list(grid))) == 20
    assert not one[list(grid)].equals(other[list(grid)])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs something to vary"),
        (["--grid", "widow=1,2"], "Did you mean window"),
        (["--grid", "window=100,abc"], "--window cannot be 'abc'"),
        (["--grid", "window=1:1e12:1"], "200,000"),
        (["--grid", "window=5:1:1"], "from 1 to"),
        (["--grid", "window=2:1000:1", "--grid", "threshold-bps=0:1000:1"], "999,999 cells"),
        (["--grid", "until=2010,2011"], "same bars"),
        (["--grid", "target-vol=0.1,0.2"], "applies to no cell"),
        (["--grid", "window=9000,9001"], "Every cell failed"),
        (["--grid", "lags=1,2", "--scheduler", "nonsense://127.0.0.1:1"], "cannot be reached"),
    ],
)
def test_a_bad_grid_or_scheduler_is_refused_with_its_cause(cli, words, message):
    cli("sweep", *words).refused(message)


def test_a_failing_cell_is_recorded_while_the_rest_go_on():
    class Broken(walkfold.Predictor):
        def fit(self, sample, candidate):
            raise ZeroDivisionError("no")

    outcome = walkfold.sweep(prices(300), grid={"model": ["ar", Broken, "arima"], "window": [100, 900]}, cv="kfold")
    expected = ["", "Too little history", "ZeroDivisionError", "Too little history", "unbroken", "Too little history"]
    errors = outcome.cells["error"]
    has_that_error = [bool(error) and word in error for error, word in zip(errors, expected, strict=True)]
    assert has_that_error == [False, True, True, True, True, True]
    assert "5 of 6 cells failed" in outcome.to_dict()["findings"][0]


def test_a_winner_that_does_not_repeat_is_refused():
    calls = iter(range(10**6))
    with pytest.raises(walkfold.ModelError, match="run again as a backtest"):
        walkfold.sweep(prices(200), grid={"cash": [1e5]}, signal=lambda *_: next(calls) % 11 / 11)


def test_forecasts_are_made_once_a_sweep_and_changed_code_or_data_are_new_trials(cli, mine):
    def fits_and_trials(*grid):
        before = fits()
        summary = cli(*WORDS, "--out", "out", "--json", *grid).json
        return fits() - before - 1, summary["luck"]["trials"]

    assert fits_and_trials(*WINDOWS) == (15, 75)
    assert fits_and_trials(*WINDOWS, "--grid", "signal=sign,proportional") == (15, 150)
    Path("mine.py").write_text(Path("mine.py").read_text().replace('"a"', '"a+"'))
    assert fits_and_trials(*WINDOWS) == (15, 225)
    sys.modules[mine].LAGS = 2
    assert fits_and_trials(*WINDOWS) == (15, 300)
    prices(300, [0.2], seed=1).to_csv("p.csv")
    assert fits_and_trials(*WINDOWS) == (15, 75)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "jobs"), [("SIGKILL", 1), ("SIGINT", 2)])
def test_an_interrupted_sweep_resumes_to_the_same_result(cli, mine, name, jobs):
    command = [sys.executable, "-m", "walkfold", *WORDS, *WINDOWS, "--out", "out", "--jobs", str(jobs)]
    with subprocess.Popen(command, env=os.environ | {"PAUSE": "0.4"}, stderr=subprocess.PIPE) as process:
        wait_for(lambda: fits() > 6)
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    before = fits()
    resumed = cli(*WORDS, *WINDOWS, "--out", "out", "--json").json
    assert fits() - before <= 12
    assert resumed == cli(*WORDS, *WINDOWS, "--out", "whole", "--json").json
    assert Path("out/cells.csv").read_bytes() == Path("whole/cells.csv").read_bytes()


def test_processes_give_the_serial_result_and_what_cannot_travel_stays(monkeypatch):
    grid = {"window": [60, 80, 100], "signal": ["sign", lambda outlook, rules: outlook.forecast * 100]}
    serial = walkfold.sweep(prices(300), grid=grid, jobs=1)
    monkeypatch.setattr(parallel, "WORTH_PROCESSES", 0)
    assert walkfold.sweep(prices(300), grid=grid, jobs=2).cells.equals(serial.cells)
    stuck = [(i, lambda i=i: i) for i in range(4)]
    assert dict(parallel.run_tasks(stuck, 4, 2, lambda work: None)) == {i: i for i in range(4)}


@pytest.mark.parametrize(
    ("pragma", "message"), [("user_version = 4", "newer walkfold"), ("application_id = 1", "not a")]
)
def test_another_kind_of_store_is_left_alone(pragma, message):
    walkfold.sweep(prices(200), grid={"lags": [1]}, store="s.db")
    connection = sqlite3.connect("s.db")
    connection.execute(f"PRAGMA {pragma}")
    connection.close()
    before = Path("s.db").read_bytes()
    with pytest.raises(walkfold.DataError, match=message):
        walkfold.sweep(prices(200), grid={"lags": [2]}, store="s.db")
    assert Path("s.db").read_bytes() == before


@pytest.fixture
def cluster(tmp_path_factory, mine):
    """A real scheduler and two workers on loopback, in a folder that holds none of the user's files."""
    folder = tmp_path_factory.mktemp("cluster")
    dask = [sys.executable, "-m", "dask"]
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", str(folder / "scheduler.json")]
    settings = {"cwd": folder, "env": os.environ | {"PAUSE": "0.3"}, "stderr": subprocess.DEVNULL}
    scheduler = subprocess.Popen([*dask, "scheduler", "--port", "0", *common], **settings)
    worker_command = [*dask, "worker", "--no-nanny", "--nthreads", "1", *common]
    workers = [subprocess.Popen(worker_command, **settings) for _ in range(2)]
    try:
        from distributed import Client

        with Client(scheduler_file=folder / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, workers[0], scheduler
    finally:
        for process in (scheduler, *workers):
            process.kill()
            process.wait()


def test_a_cluster_runs_a_strategy_whose_file_it_lacks(cluster):
    options = {"strategy": f"{ROOT}/strategies/crossover.py:Crossover", "grid": {"params.fast": [3, 5, 8]}}
    client, _, _ = cluster
    there = walkfold.sweep(prices(200), scheduler=client, **options)
    here = walkfold.sweep(prices(200), scheduler=None, **options)
    pd.testing.assert_frame_equal(there.cells, here.cells)


def test_a_cluster_that_loses_a_worker_gives_the_serial_result(cli, cluster):
    client, worker, _ = cluster
    assert set(client.run(os.path.exists, "mine.py").values()) == {False}
    options = {"grid": WINDOWS[1::2], "model": "mine.py:Mine", "refit": "never", "select": "aic"}

    def kill_midway(done, total):
        if done == 4 and total == 15:
            worker.kill()

    outcome = walkfold.sweep("p.csv", scheduler=client, progress=kill_midway, **options)
    assert worker.poll() is not None
    serial = walkfold.sweep("p.csv", jobs=1, **options)
    assert outcome.cells.equals(serial.cells)
    assert outcome.luck == serial.luck
    by_address = cli(*WORDS, "--grid", "window=100,120", "--scheduler", client.scheduler.address, "--json").json
    assert by_address["failed"] == 0


@pytest.mark.slow
def test_a_lost_scheduler_is_explained_and_the_sweep_resumes(cluster):
    client, _, scheduler = cluster
    options = {"grid": WINDOWS[1::2], "model": "mine.py:Mine", "refit": "never", "select": "aic", "store": "s.db"}

    def kill_midway(done, total):
        if done == 4:
            scheduler.kill()

    with pytest.raises(walkfold.WalkfoldError, match="scheduler was lost"):
        walkfold.sweep("p.csv", scheduler=client.scheduler.address, progress=kill_midway, **options)
    before = fits()
    assert len(walkfold.sweep("p.csv", jobs=1, **options).cells) == 75
    assert fits() - before <= 12


@pytest.mark.parametrize(
    "make",
    [lambda n: pd.to_datetime([f"2020-01-0{n}"]), lambda n: pd.array([n], dtype="Int64"), np.random.default_rng],
    ids=["index", "array", "generator"],
)
def test_the_digest_sees_into_compiled_objects(make):
    first, again, other = (Code().digest([make(n)]) for n in (1, 1, 2))
    assert first == again != other


def test_the_digest_ignores_the_state_behind_a_librarys_function():
    before = Code().digest([np.random.normal])
    np.random.normal()
    assert Code().digest([np.random.normal]) == before


def test_the_digest_follows_imports_inside_functions_and_methods_of_tuples(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("inner_package").mkdir()
    source = "from typing import NamedTuple\nclass T(NamedTuple):\n    def f(self):\n        return {}\n"
    source += "def signal(outlook, rules, t=T()):\n    from inner_package import sub\n"
    digests = []
    for method, constant in ((1, 1), (1, 1), (2, 1), (1, 22)):
        Path("inner_package/sub.py").write_text(f"K = {constant}")
        Path("s.py").write_text(source.format(method))
        for name in ("inner_package", "inner_package.sub"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        importlib.invalidate_caches()
        digests.append(Code().digest(load("s.py:signal")))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3
