import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from arch.bootstrap import SPA
from scipy import optimize, stats
from scipy.signal import lfilter

import walkfold
from walkfold.metrics import luck
from walkfold.metrics.significance import probabilistic_sharpe
from walkfold.validators import KFold

from helpers import FREE, ar_returns, bouncing, pair, prices


def test_deflated_sharpe_and_track_record_match_the_published_examples():
    assert luck.deflated_sharpe(2.5 / 250**0.5, 0.5 / 250, 100, 1250, -3, 10) == pytest.approx(0.9003968, abs=1e-7)
    assert probabilistic_sharpe(1.585 / 12**0.5, 24, -2.448, 10.164) == pytest.approx(0.9132343, abs=1e-7)
    assert luck.expected_maximum(100) == pytest.approx(2.5306029, abs=1e-7)
    assert luck.minimum_track_record(2 / 250**0.5, 1 / 250**0.5, 0, 3) / 250 == pytest.approx(2.7311878, abs=1e-7)


def test_combinatorial_folds_test_each_row_equally_and_purge_its_neighbours():
    splitter = KFold(6, purge=2, embargo=3, held_out=2)
    splits = list(splitter.split(np.zeros(120)))
    assert (len(splits), splitter.paths) == (15, 5)
    assert set(np.bincount(np.concatenate([test for _, test in splits]))) == {5}
    for train, test in splits:
        assert set(train) == {row for row in range(120) if not any(-2 <= row - one <= 5 for one in test)}
    candidates = walkfold.cross_validate(prices(), cv="combinatorial", folds=6).to_dict()["candidates"]
    assert len(candidates[0]["splits"]) == 15
    with pytest.raises(walkfold.ConfigError, match="below folds"):
        walkfold.backtest(prices(), cv="combinatorial", folds=2)


def test_the_probability_of_overfitting_is_that_of_the_plain_definition():
    returns = np.random.default_rng(0).normal(np.linspace(0, 0.1, 20)[:, None, None], 1, (20, 8, 30))
    plain_ranks = []
    for half in combinations(range(8), 4):
        inside, outside = (part.reshape(20, -1) for part in (returns[:, half], np.delete(returns, half, axis=1)))
        in_sample, out_of_sample = (part.mean(axis=1) / part.std(axis=1) for part in (inside, outside))
        plain_ranks.append(stats.rankdata(out_of_sample)[in_sample.argmax()] / 21)
    ranks = luck.out_of_sample_ranks(returns.sum(axis=2), (returns**2).sum(axis=2))
    assert sorted(ranks) == pytest.approx(sorted(plain_ranks))
    assert luck.overfitting(ranks) == np.mean(np.array(plain_ranks) <= 0.5)


@pytest.mark.parametrize("edge", [0, 0.1, 0.2])
def test_spa_agrees_with_arch(edge):
    gains = np.random.default_rng(3).normal(0, 1, (12, 400))
    gains = gains / gains.std(axis=1, keepdims=True) + np.r_[edge, [0] * 7, [-0.4] * 4][:, None]
    test = SPA(np.zeros(400), -gains.T, block_size=2, reps=4000, seed=0)
    test.compute()
    assert luck.spa_pvalue(gains, 2) == pytest.approx(test.pvalues["consistent"], abs=0.04)


@pytest.mark.parametrize(("count", "correlation"), [(1, 0), (7, 0), (300, 0), (50, 0.5), (50, 0.9), (50, 0.9999)])
def test_independent_trials_give_the_best_t_value_of_the_correlated_ones(count, correlation):
    random = np.random.default_rng(0)
    sums = np.sqrt(correlation) * random.normal(size=256) + np.sqrt(1 - correlation) * random.normal(size=(count, 256))
    common = np.linspace(-6, 6, 2001)

    def none_above(t):
        each = stats.norm.cdf((t - np.sqrt(correlation) * common) / np.sqrt(1 - correlation))
        return np.average(each**count, weights=stats.norm.pdf(common))

    critical = optimize.brentq(lambda t: none_above(t) - 0.95, 0, 6)
    assert luck.independent_trials(sums) == pytest.approx(np.log(0.95) / stats.norm.logcdf(critical), rel=0.25)


def test_twins_and_idle_trials_add_no_independent_trials():
    sums = np.random.default_rng(0).normal(size=(4, 256))
    assert luck.independent_trials(np.r_[sums.repeat(100, axis=0), np.zeros((50, 256))]) == 4


GRID = {"lags": [1, 4], "threshold_bps": range(0, 20, 2), "long_only": [False, True]}


@pytest.mark.slow
def test_noise_is_called_real_no_more_often_than_the_level_and_a_planted_edge_is_found():
    def judged(phi, seed):
        walkfold.forget_trials()
        return walkfold.sweep(prices(800, phi, seed), grid=GRID, window=200, refit=150, **FREE).luck

    noise = [judged((), seed) for seed in range(20)]
    planted = [judged([-0.25], seed) for seed in range(6)]
    assert sum(one.found for one in noise) <= 2
    assert sum(one.spa_pvalue < 0.05 for one in noise) <= 3
    assert 0.35 < np.mean([one.pbo for one in noise]) < 0.75
    assert sum(one.found for one in planted) >= 5


def test_the_deflated_sharpe_counts_the_store_and_allows_for_twins_and_idle_cells():
    frame = prices(600, [0.1])

    def run(store, **grid):
        return walkfold.sweep(frame, grid=grid, window=200, start="2015-11-02", store=store)

    first = run("a.db", lags=[1, 3, 9])
    sharpes = first.cells["sharpe"] / 252**0.5
    returns = first.best.equity["equity"].pct_change().dropna()
    n = first.luck.effective_trials
    highest = (1 - np.euler_gamma) * stats.norm.isf(1 / n) + np.euler_gamma * stats.norm.isf(1 / (n * np.e))
    by_luck = highest / np.sqrt(len(returns))
    best = sharpes.max()
    skew = stats.skew(returns)
    kurtosis = stats.kurtosis(returns, fisher=False)
    z = (best - by_luck) * np.sqrt((len(returns) - 1) / (1 - skew * best + (kurtosis - 1) / 4 * best**2))
    assert first.luck.deflated_sharpe == pytest.approx(stats.norm.cdf(z))
    assert run("a.db", lags=[1, 3, 9]).luck == first.luck
    twins = run("b.db", lags=[1, 3, 9], cash=[1e5, 2e5, 3e5]).luck
    assert (twins.trials, twins.effective_trials) == (9, n)
    assert twins.deflated_sharpe == pytest.approx(first.luck.deflated_sharpe, abs=0.005)
    idle = run("a.db", threshold_bps=range(5000, 5020))
    assert (idle.conclusion, idle.verdict) == ("inconclusive", ["Inconclusive: no cell traded, so none is best."])
    again = run("a.db", lags=[1, 3, 9]).luck
    assert (again.trials, again.effective_trials) == (23, n)
    assert walkfold.sweep(prices(600, seed=1), grid={"lags": [1]}, start="2015-11-02", store="a.db").luck.trials == 1


def drifting(seed, phi=()):
    return prices(returns=ar_returns(1200, phi, seed, drift=0.002), seed=seed)


def test_a_sweep_on_a_drifting_walk_owes_its_profit_to_the_market_and_its_best_folder_agrees():
    outcome = walkfold.sweep(drifting(0), grid=GRID, window=300, refit=150, out="out", no_report=True)
    luck = outcome.luck
    assert luck.spa_pvalue_cash < 0.05 < luck.spa_pvalue
    assert luck.deflated_sharpe > 0.95
    assert not luck.found
    assert "most of which is the market's" in " ".join(outcome.verdict)
    best = walkfold.Result.load("out/best")
    assert best.summary.conclusion == outcome.conclusion
    assert outcome.verdict[-1] == "This sweep is no reason to trade it."
    assert "unlikely to be luck" not in " ".join([*best.verdict, *outcome.verdict])


def test_an_edge_on_top_of_the_drift_is_found_and_its_best_folder_agrees():
    outcome = walkfold.sweep(drifting(0, [-0.25]), grid=GRID, window=300, refit=150, out="out", no_report=True)
    best = walkfold.Result.load("out/best").verdict
    assert outcome.verdict[0].startswith("Edge: the best cell's alpha of")
    assert best[0].endswith("is unlikely to be luck (p < 0.001, allowing for 40 trials on these prices).")
    assert best[-1] == outcome.verdict[-1] == "It deserves a test on new data."
    assert json.loads(Path("out/summary.json").read_text())["conclusion"] == "edge"


def test_a_best_cell_that_would_pass_alone_is_judged_as_one_of_many_also_when_it_is_run_again():
    frame = prices(800, [0.15], 6)
    outcome = walkfold.sweep(frame, grid=GRID, window=200, refit=150, out="out", no_report=True, **FREE)
    again = walkfold.backtest(frame, config="out/best.toml").summary
    assert outcome.conclusion == again.conclusion == "inconclusive"
    assert again.confidence.selection == outcome.best.summary.confidence.selection
    walkfold.forget_trials()
    assert walkfold.backtest(frame, config="out/best.toml").summary.conclusion == "edge"


def test_junk_cells_do_not_hide_a_good_one():
    random = np.random.default_rng(0)
    useful, junk = lfilter([0.44], [1, -0.9], random.normal(size=(2, 2500)))
    frame = prices(returns=0.0018 * np.r_[0, useful[:-1]] + random.normal(0, 0.01, 2500)).assign(x=useful, z=junk)
    outcome = walkfold.sweep(frame, grid={"features": ["x", "z"], "window": [250, 500], "lags": [0, 3]}, refit=250)
    assert outcome.cells["sharpe"].std() > 0.6
    assert (outcome.conclusion, outcome.luck.found) == ("edge", True)
    assert outcome.luck.deflated_sharpe > 0.95


def test_a_sweep_says_when_it_filled_at_the_deciding_close():
    outcome = walkfold.sweep(bouncing(), grid={"lags": [1, 2]}, window=300, refit=150, fill="close")
    assert outcome.conclusion == "suspect"
    assert "very close that decided them" in outcome.verdict[1]
    assert outcome.best.verdict[-1] == outcome.verdict[-1]


@pytest.mark.slow
def test_drift_is_called_real_no_more_often_than_the_level():
    judged = [walkfold.sweep(drifting(seed), grid=GRID, window=300, refit=150, **FREE).luck for seed in range(40)]
    assert sum(one.spa_pvalue_cash < 0.05 for one in judged) >= 35
    assert sum(one.found for one in judged) <= 3


def test_a_sweep_of_a_pair_finds_its_edge():
    outcome = walkfold.sweep(pair(900, 8), grid={"entry": [1, 1.5]}, model="pairs", window=300, refit="never")
    assert outcome.conclusion == "edge"


def test_drifts_that_differ_by_symbol_are_not_an_edge():
    frames = {name: prices(returns=ar_returns(1200, seed=i, drift=0.002 - 0.004 * i)) for i, name in enumerate("AB")}
    outcome = walkfold.sweep(frames, grid={"lags": [1, 2]}, window=300, refit=150)
    assert outcome.luck.spa_pvalue < 0.05 < 0.95 < outcome.luck.deflated_sharpe
    assert not outcome.luck.found
    assert outcome.best.summary.causes == ["survivors"]


def test_a_cell_that_merely_holds_does_not_hide_one_with_an_edge():
    frame = prices(returns=ar_returns(5000, [0.11], drift=0.0015))
    outcome = walkfold.sweep(frame, grid={"model": ["mean", "ar"]}, window=250, refit=250, **FREE)
    assert (outcome.winner, outcome.best.summary.conclusion) == (0, "no-edge")
    assert (outcome.leader, outcome.conclusion, outcome.luck.found) == (1, "edge", True)
    assert "That cell, which has the clearest alpha, has model ar." in outcome.verdict
    assert outcome.verdict[-1] == "The leading cell deserves a test on new data."
