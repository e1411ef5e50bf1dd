"""Which runs and sweeps count as trials of one another, and where the count is kept."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.config import DataOptions
from walkfold.feeds import load_market
from walkfold.trials.prices import PriceHistory

from helpers import FREE, ar_returns, prices, scripted

FRAME = prices(400, [0.2])
GRID = {"lags": [1, 2, 3], "threshold_bps": range(0, 10, 2)}


def trials(data=FRAME, **options):
    return walkfold.backtest(data, **{"refit": 100} | options).summary.confidence.selection.trials


def swept(data=FRAME, grid=GRID, **options):
    return walkfold.sweep(data, grid=grid, refit=100, no_report=True, **options).luck.trials


def history(data):
    frames = data if isinstance(data, dict) else {"one": data}
    return PriceHistory(load_market(DataOptions.parse({"data": frames, "adjusted": True})))


LONG = prices(3000, seed=5)[["close"]]
OTHERS = {f"S{seed}": prices(3000, seed=seed)[["close"]] for seed in range(6, 10)}
ALIKE = prices(returns=0.95 * ar_returns(3000, seed=5) + 0.31 * ar_returns(3000, seed=11))[["close"]]


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        pytest.param(LONG[:-1], True, id="a bar less"),
        pytest.param(LONG[1000:1200], True, id="a small part"),
        pytest.param(LONG.drop(LONG.index[::17]), True, id="holes"),
        pytest.param((LONG * 0.973).round(2), True, id="adjusted again and rounded"),
        pytest.param({"other name": LONG}, True, id="renamed"),
        pytest.param({**OTHERS, "it": LONG}, True, id="in a portfolio"),
        pytest.param(OTHERS, False, id="other symbols"),
        pytest.param(ALIKE, False, id="correlated at 0.95"),
        pytest.param(LONG.shift(2200, "B"), False, id="other dates"),
        pytest.param(pd.concat([LONG[:1000], OTHERS["S6"][1000:]]), False, id="a third in common"),
    ],
)
def test_prices_are_the_same_where_their_returns_agree_on_most_of_the_shorter_history(other, is_same):
    one = history(LONG)
    another = history(other)
    assert one.matches(another.sample) == another.matches(one.sample) == is_same


def test_quiet_markets_are_not_the_same_for_sharing_their_zeros():
    def quiet(seed):
        moves = np.random.default_rng(seed).choice([-0.001, 0, 0.001], 3000, p=[0.05, 0.9, 0.05])
        return history(prices(returns=moves)[["close"]])

    assert not quiet(0).matches(quiet(1).sample)


def test_python_counts_each_distinct_setting_within_the_process_and_writes_nothing():
    assert [trials(lags=1), trials(lags=2), trials(lags=1), trials(lags=1, commission_bps=4)] == [1, 2, 2, 3]
    assert trials(prices(400, seed=1)) == 1
    assert list(Path().iterdir()) == []
    walkfold.forget_trials()
    assert trials(lags=2) == 1


def test_how_a_run_is_made_and_shown_is_no_new_setting():
    result = walkfold.backtest(FRAME, lags=1)
    folder = result.save(report=False)
    assert trials(config=folder / "config.toml", refit=None) == 1
    assert trials(lags=1, refit=None, engine="ledger", benchmark=prices(400, seed=1)) == 1
    assert trials(lags=1, refit=None, shifts=3) == 1
    walkfold.audit(FRAME, lags=2, refit=100, cuts=1)
    assert trials(lags=1, refit=None) == 1


def test_a_sweep_and_a_run_of_one_of_its_cells_are_the_same_trial():
    assert swept(grid={"threshold_bps": range(5), "stop_loss": [0.02, "default"]}) == 10
    assert trials(threshold_bps=3, stop_loss=0.02) == 10
    assert trials(threshold_bps=0) == 10
    assert trials(threshold_bps=7) == 11
    assert swept(grid={"threshold_bps": [7, 8]}) == 12


@pytest.mark.parametrize("where", [{}, {"store": "s.sqlite"}], ids=["process", "store"])
def test_more_or_fewer_bars_neither_reset_the_count_nor_add_to_it(where):
    assert swept(FRAME[:-2], **where) == 15
    assert swept(FRAME, **where) == 15
    assert swept(FRAME[30:], {"lags": [4]}, **where) == 16
    assert trials(FRAME[:-1], lags=5, **where) == 17


def test_the_same_options_on_an_edited_column_are_a_new_trial():
    counts = [trials(FRAME.assign(x=ar_returns(400, seed=seed)), features="x", lags=0) for seed in (1, 2, 1, 3)]
    assert counts == [1, 2, 2, 3]


def test_each_symbol_that_a_sweep_chose_from_counts_for_its_winner():
    frames = {name: prices(400, seed=seed) for seed, name in enumerate("ABC")}
    assert swept(frames, {"symbols": ["A", "B", "C"]}) == 3
    assert trials(frames["B"], lags=7) == 4


def test_near_twins_are_one_effective_trial_and_unlike_runs_are_several():
    for cash in (1e5, 2e5, 3e5):
        selection = walkfold.backtest(FRAME, cash=cash, refit=100).summary.confidence.selection
    assert (selection.trials, selection.effective_trials) == (3, 1)
    for seed in range(1, 5):
        frame = FRAME.assign(x=ar_returns(400, seed=seed))
        selection = walkfold.backtest(frame, features="x", lags=0, threshold_bps=0).summary.confidence.selection
    assert selection.trials == 7
    assert selection.effective_trials in (4, 5)


def test_the_best_of_many_single_runs_is_not_an_edge():
    frame = prices(500)

    def run(seed):
        tosses = np.random.default_rng(seed).choice([-1.0, 1.0], 500)
        return walkfold.backtest(frame, **scripted(*tosses), **FREE).summary

    runs = {seed: run(seed) for seed in range(1, 41)}
    best = max(runs, key=lambda seed: runs[seed].relative.alpha_t)
    assert run(best).conclusion == "inconclusive"
    walkfold.forget_trials()
    assert run(best).conclusion == "edge"


def test_a_saved_run_counts_the_process_and_the_working_folder_and_a_named_store_stands_alone():
    assert trials(lags=1) == 1
    assert trials(lags=2, out="two", no_report=True) == 2
    assert trials(lags=3, store="own.sqlite") == 1
    assert trials(lags=4) == 4
    walkfold.forget_trials()
    assert trials(lags=5, out="five", no_report=True) == 3


def test_the_command_line_counts_runs_comparisons_and_sweeps_in_the_working_folder(cli):
    FRAME.to_csv("p.csv")

    def command(*words):
        walkfold.forget_trials()
        return cli(*words, "p.csv", "--refit", 100, "--json", "--no-report").json

    assert command("run", "--lags", 1)["confidence"]["selection"]["trials"] == 1
    assert "allowing for 3 trials" in command("compare", "--models", "ar lags=2; ar lags=3")["verdict"][0]
    assert command("sweep", "--grid", "lags=4,5")["luck"]["earlier_trials"] == 3
    assert command("run", "--lags", 6, "--out", "six")["confidence"]["selection"]["trials"] == 6
    assert command("run", "--lags", 6, "--store", "own.sqlite")["confidence"]["selection"]["trials"] == 1


def test_a_store_that_cannot_be_used_is_refused_before_the_work():
    def never(outlook, rules):
        raise AssertionError

    Path("notes.txt").write_text("mine\n" * 1000)
    with pytest.raises(walkfold.DataError, match="left alone"):
        walkfold.backtest(FRAME, signal=never, store="notes.txt")


@pytest.mark.slow
def test_runs_that_start_at_once_all_count():
    FRAME.to_csv("p.csv")
    command = [sys.executable, "-m", "walkfold", "run", "p.csv", "--no-report", "--lags"]
    runs = [subprocess.Popen([*command, str(lags)], stdout=subprocess.DEVNULL) for lags in range(1, 7)]
    assert [run.wait() for run in runs] == [0] * 6
    assert trials("p.csv", lags=7, store="results/sweep.sqlite") == 7


def test_trials_whose_data_ended_before_a_run_begins_do_not_count_for_it():
    assert swept(FRAME[:300]) == 15
    assert trials(lags=4, start=FRAME.index[300]) == 1
    assert trials(lags=4, start=FRAME.index[299]) == 17


def test_features_that_each_cut_the_data_differently_are_separate_trials():
    for seed in range(1, 7):
        count = trials(FRAME.assign(x=ar_returns(400, seed=seed))[seed:], features="x", lags=0, threshold_bps=0)
    assert count == 6


def test_runs_on_data_that_grows_by_the_day_are_counted_as_on_fixed_data():
    def selection(bars, **options):
        return walkfold.backtest(FRAME[:bars], window=100, refit=100, **options).summary.confidence.selection

    assert [selection(bars).trials for bars in (390, 391, 392)] == [1, 1, 1]
    for day in range(1, 6):
        last = selection(392 + day, cash=1e5 + day)
    assert (last.trials, last.effective_trials) == (6, 1)
