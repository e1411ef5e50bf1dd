import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.diagnostic import pesaran_timmermann
from statsmodels.tsa.stattools import diebold_mariano_test

import walkfold
from walkfold.stats import Confidence, significance
from walkfold.stats.confidence_set import confidence_set

from helpers import FREE, ar_returns, path_of, prices, scripted


def test_the_demos_tests_match_statsmodels(demo):
    table, skill = demo.forecasts.dropna(subset="actual"), demo.summary.skill
    y, model, mean = table["actual"], table["forecast"], table["window_mean"]
    adjusted = (y - mean) ** 2 - ((y - model) ** 2 - (mean - model) ** 2)
    t = sm.OLS(adjusted.to_numpy(), np.ones(len(y))).fit(cov_type="HAC", cov_kwds={"maxlags": 16}).tvalues[0]
    assert skill.clark_west == pytest.approx(stats.norm.sf(t))
    assert skill.diebold_mariano == pytest.approx(diebold_mariano_test(y, model, 0 * y).pvalue)
    assert skill.pesaran_timmermann == pytest.approx(pesaran_timmermann(y[y != 0], model[y != 0], "larger").pvalue)
    assert skill.coverage["80%"] == pytest.approx(((y - model).abs() <= 1.2815516 * table["std"]).mean())


@pytest.mark.parametrize("on", ["returns", "price"])
def test_the_window_mean_is_that_of_the_latest_refit(on):
    frame = prices(200)
    table = walkfold.backtest(frame, lags=1, window=100, refit=30, on=on).forecasts.set_index("time")
    means = np.log(frame["close"]).diff().rolling(100 - (on == "price")).mean()[table.index[::30]]
    assert table["window_mean"].to_numpy() == pytest.approx(means.reindex(table.index).ffill().to_numpy())


def test_bailey_and_lopez_de_prados_probabilistic_sharpe():
    assert significance.probabilistic_sharpe(1.585 / 12**0.5, 24, -2.448, 10.164) == pytest.approx(0.9132343)


def test_a_runs_probabilistic_sharpe_uses_its_own_moments(demo):
    r = demo.equity["equity"].pct_change().dropna()
    expected = significance.probabilistic_sharpe(r.mean() / r.std(), len(r), stats.skew(r), stats.kurtosis(r) + 3)
    assert demo.summary.confidence.probabilistic_sharpe == pytest.approx(expected)


def test_the_sharpe_interval_covers_the_truth_about_as_often_as_it_says():
    covered = []
    for seed in range(100):
        curve = np.cumprod(1 + ar_returns(600, seed=seed, drift=0.0005))
        low, high = Confidence.of(curve, curve, 252, 0).sharpe_interval
        covered.append(low < 0.05 * 252**0.5 < high)
    assert 0.88 <= np.mean(covered) <= 0.99


def test_the_confidence_set_drops_the_worse_model_and_keeps_twins():
    noise = np.random.default_rng(0).normal(size=(3, 12_000))
    losses = np.array([noise[0], noise[0], noise[1], 1.2 * noise[2]]) ** 2
    pvalues = confidence_set(losses, 0)
    assert pvalues[0] == pvalues[1]
    assert list(pvalues > 0.05) == [True, True, True, False]


def test_the_edge_is_split_into_the_wait_for_the_open_and_each_cost():
    frame = path_of([50, 50, 50, 50, 52, 55], opens=[50.1, 50.1, 50.1, 50.1, 51, 53])
    pnl = walkfold.backtest(frame, **scripted(1), **FREE).summary.pnl
    assert (pnl.close_to_close, pnl.delay, pnl.gross) == pytest.approx((2000 * 5, 2000 * 1, 2000 * 4))


def test_at_the_break_even_cost_little_is_left():
    options = {"window": 200, "threshold_bps": 0, "slippage_bps": 0, "max_exposure": 0.05}
    free = walkfold.backtest(prices(600, [0.3]), commission_bps=0, **options).summary.pnl
    paid = walkfold.backtest(prices(600, [0.3]), commission_bps=free.break_even_bps, **options).summary.pnl
    assert abs(paid.net) < 0.05 * free.net
