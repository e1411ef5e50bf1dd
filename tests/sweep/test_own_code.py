"""What the user's code reads cannot be seen, so its cells serve only to resume an interrupted sweep."""

from pathlib import Path

import pytest

import walkfold
from walkfold.sweep import runner

from helpers import prices

FRAME = prices(200, [0.2])
CODE = """
from pathlib import Path
import backtrader as bt
import walkfold

def side():
    with open("calls", "a") as calls:
        calls.write(".")
    return float(Path("side.txt").read_text())

class Model(walkfold.Predictor, walkfold.Model):
    def fit(self, sample, candidate):
        self.side = side()
        return self

    def forecast(self, state, day):
        return 0.01 * self.side

def signal(outlook, rules):
    return side()

class Strategy(bt.Strategy):
    def nextstart(self):
        self.order_target_percent(target=0.9 * side())
"""
USES = {
    "model": {"model": "mine.py:Model", "window": 50, "refit": "never"},
    "member": {"model": "ensemble", "members": "mine.py:Model; mean", "window": 50, "refit": "never"},
    "signal": {"signal": "mine.py:signal", "window": 50},
    "strategy": {"strategy": "mine.py:Strategy"},
}
COSTS = [0, 1, 2, 3]


@pytest.fixture(autouse=True)
def long_side(in_scratch_folder):
    Path("mine.py").write_text(CODE)
    Path("side.txt").write_text("1")


def sweep(use, costs=COSTS, **options):
    return walkfold.sweep(FRAME, grid={"commission_bps": costs}, jobs=1, **USES[use] | options)


def interrupt(use, after):
    def stop(done, total):
        if total == len(COSTS) and done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(use, store="s.sqlite", progress=stop)


def calls_of(work):
    Path("calls").write_text("")
    outcome = work()
    return outcome, len(Path("calls").read_text())


@pytest.mark.parametrize("use", USES)
def test_a_finished_sweep_is_computed_again_and_only_new_outcomes_are_new_trials(use):
    long = sweep(use, store="s.sqlite")
    assert sweep(use, store="s.sqlite").luck == long.luck
    Path("side.txt").write_text("-1")
    expected = sweep(use).cells
    assert not expected.equals(long.cells)
    for _ in range(2):
        short = sweep(use, store="s.sqlite")
        assert short.cells.equals(expected)
        assert (short.luck.trials, short.luck.earlier_trials) == (8, 4)


@pytest.mark.parametrize("use", ["model", "signal", "strategy"])
def test_an_interrupted_sweep_resumes_once(use):
    whole, all_calls = calls_of(lambda: sweep(use))
    interrupt(use, after=2)
    resumed, calls = calls_of(lambda: sweep(use, store="s.sqlite"))
    assert calls < all_calls
    assert resumed.cells.equals(whole.cells)
    assert resumed.luck == whole.luck
    assert calls_of(lambda: sweep(use, store="s.sqlite"))[1] == all_calls


@pytest.mark.parametrize("use", ["model", "strategy"])
def test_another_sweep_takes_nothing_from_an_interrupted_one(use):
    interrupt(use, after=2)
    Path("side.txt").write_text("-1")
    assert sweep(use, COSTS[:3], store="s.sqlite").cells.equals(sweep(use, COSTS[:3]).cells)


def test_a_file_that_changed_during_the_interruption_costs_one_more_run():
    interrupt("strategy", after=4)
    Path("side.txt").write_text("-1")
    with pytest.raises(walkfold.ModelError, match="Run the sweep again"):
        sweep("strategy", store="s.sqlite")
    assert sweep("strategy", store="s.sqlite").cells.equals(sweep("strategy").cells)


def test_a_cell_that_now_fails_does_not_show_its_old_figures():
    sweep("signal", store="s.sqlite")
    Path("side.txt").unlink()
    with pytest.raises(walkfold.WalkfoldError, match="Every cell failed"):
        sweep("signal", store="s.sqlite")
    Path("side.txt").write_text("1")
    assert sweep("signal", store="s.sqlite").luck.trials == len(COSTS)


def test_what_walkfold_alone_computes_is_still_kept(monkeypatch):
    grid = {"lags": [1, 2], "threshold_bps": [0, 5]}
    first = walkfold.sweep(FRAME, grid=grid, window=50, store="s.sqlite", jobs=1)
    monkeypatch.setattr(runner, "make_forecasts", None)
    with_user_signal = walkfold.sweep(FRAME, grid=grid, store="s.sqlite", jobs=1, **USES["signal"])
    assert not with_user_signal.cells["error"].any()
    monkeypatch.setattr(runner, "Stage", None)
    assert walkfold.sweep(FRAME, grid=grid, window=50, store="s.sqlite", jobs=1).cells.equals(first.cells)
