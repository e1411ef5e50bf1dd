import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import mean_squared_error
from statsmodels.stats.diagnostic import pesaran_timmermann
from statsmodels.tsa.stattools import diebold_mariano_test

import walkfold
from walkfold.metrics import Confidence, significance
from walkfold.metrics.relative import ExcessReturns
from walkfold.metrics.significance import confidence_set

from helpers import FREE, ROOT, ar_returns, path_of, prices, scripted


def test_the_demos_tests_of_skill_match_statsmodels(demo):
    table = demo.forecasts.dropna(subset="actual")
    skill = demo.summary.skill
    y = table["actual"]
    model = table["forecast"]
    mean = table["window_mean"]
    adjusted = (y - mean) ** 2 - ((y - model) ** 2 - (mean - model) ** 2)
    t = sm.OLS(adjusted.to_numpy(), np.ones(len(y))).fit(cov_type="HAC", cov_kwds={"maxlags": 16}).tvalues[0]
    assert skill.clark_west == pytest.approx(stats.norm.sf(t))
    assert skill.diebold_mariano == pytest.approx(diebold_mariano_test(y, model, 0 * y).pvalue)
    assert skill.pesaran_timmermann == pytest.approx(pesaran_timmermann(y[y != 0], model[y != 0], "larger").pvalue)
    assert skill.r2_oos == pytest.approx(1 - mean_squared_error(y, model) / mean_squared_error(y, mean))


def test_timing_is_the_covariance_of_recursively_demeaned_forecasts_and_outcomes():
    random = np.random.default_rng(0)
    f = random.normal(1, 1, 60)
    y = 0.3 * f + random.normal(2, 1, 60)

    def covariance(outcomes):
        return sum((f[t] - f[: t + 1].mean()) * (outcomes[t] - outcomes[t + 1 :].mean()) for t in range(59))

    terms = np.array([covariance(unit) for unit in np.eye(60)]) * (y - y.mean())
    assert terms.sum() == pytest.approx(covariance(y))
    t = sm.OLS(terms, np.ones(60)).fit(cov_type="HAC", cov_kwds={"maxlags": 4}).tvalues[0]
    assert significance.timing(y, f, [np.arange(60)]) == pytest.approx(stats.norm.sf(t))
    assert significance.timing(y, np.full(60, 2.0), [np.arange(60)]) is None


def test_timing_is_not_fooled_by_forecasts_that_lean_against_a_walk():
    returns = np.random.default_rng(0).normal(size=(300, 500))
    leaning = returns - returns.cumsum(axis=1)
    plain = [stats.pearsonr(f, y, alternative="greater").pvalue for f, y in zip(leaning, returns, strict=True)]
    demeaned = [significance.timing(y, f, [np.arange(500)]) for f, y in zip(leaning, returns, strict=True)]
    assert np.mean(np.array(demeaned) < 0.05) < 0.12 < 0.35 < np.mean(np.array(plain) < 0.05)


@pytest.mark.parametrize("fill", ["next-open", "next-close", "close"])
def test_the_tradable_edge_is_judged_from_fill_to_fill(fill):
    frame = prices(500, [0.2, 0.2])
    result = walkfold.backtest(frame, lags=2, window=200, fill=fill)
    table = result.forecasts.set_index("time")
    fill_prices = {
        "next-open": frame["open"].shift(-1),
        "next-close": frame["close"].shift(-1),
        "close": frame["close"],
    }
    fills = fill_prices[fill]
    held = np.log(fills.shift(-1) / fills)[table.index[:-2]].to_numpy()
    forecast = table["traded_forecast"].to_numpy()[:-2]
    mean = table["window_mean"].to_numpy()[:-2]
    tests = [significance.clark_west(held, forecast, baseline) for baseline in (mean, 0 * mean)]
    tests.append(significance.timing(held, forecast, [np.arange(len(held))]))
    assert result.summary.skill.tradable_pvalue == pytest.approx(max(tests))


@pytest.mark.parametrize("on", ["returns", "price"])
def test_the_window_mean_is_that_of_the_latest_refit(on):
    frame = prices(200)
    table = walkfold.backtest(frame, lags=1, window=100, refit=30, on=on).forecasts.set_index("time")
    returns_in_window = 99 if on == "price" else 100
    means = np.log(frame["close"]).diff().rolling(returns_in_window).mean()[table.index[::30]]

    assert table["window_mean"].to_numpy() == pytest.approx(means.reindex(table.index).ffill().to_numpy())


@pytest.mark.parametrize("target", ["return", "rank", f"{ROOT}/validators/barriers.py:triple_barrier"])
def test_a_pools_window_mean_counts_each_bar_once_however_long_the_labels_last(target):
    whole, holidays, young = (prices(200, seed=seed) for seed in range(3))
    frames = {"A": whole, "B": holidays.drop(holidays.index[5::9]), "C": young[70:]}
    result = walkfold.backtest(frames, pool=True, lags=1, target=target, ahead=2, window=60, refit=30)
    returns = pd.DataFrame({name: np.log(frame["close"]).diff() for name, frame in frames.items()})
    means = [2 * np.nanmean(returns[:time].tail(60)) for time in result.refits["time"]]

    table = result.forecasts.query("symbol == 'A'").set_index("time")
    assert table.loc[result.refits["time"], "window_mean"].to_numpy() == pytest.approx(means)


def test_the_probabilistic_sharpe_ratio_matches_bailey_and_lopez_de_prados_example():
    assert significance.probabilistic_sharpe(1.585 / 12**0.5, 24, -2.448, 10.164) == pytest.approx(0.9132343)


def test_a_runs_probabilistic_sharpe_uses_its_own_moments(demo):
    r = demo.equity["equity"].pct_change().dropna()
    expected = significance.probabilistic_sharpe(r.mean() / r.std(), len(r), stats.skew(r), stats.kurtosis(r) + 3)
    assert demo.summary.confidence.probabilistic_sharpe == pytest.approx(expected)


def test_the_sharpe_interval_covers_the_truth_about_as_often_as_it_says():
    covered = []
    for seed in range(100):
        returns = ar_returns(600, seed=seed, drift=0.0005)
        low, high = Confidence.of(ExcessReturns(returns, returns, 252, 1)).sharpe_interval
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


def test_little_profit_is_left_at_the_break_even_cost():
    options = {"window": 200, "threshold_bps": 0, "slippage_bps": 0, "max_exposure": 0.05}
    free = walkfold.backtest(prices(600, [0.3]), commission_bps=0, **options).summary.pnl
    paid = walkfold.backtest(prices(600, [0.3]), commission_bps=free.break_even_bps, **options).summary.pnl
    assert abs(paid.net) < 0.05 * free.net


def test_the_bootstrap_of_a_very_long_run_has_the_textbook_spread():
    from walkfold.metrics.significance import bootstrap_sharpes

    returns = np.random.default_rng(0).standard_t(5, 400_000) * 1e-4 + 1e-6
    noise = np.random.default_rng(1).normal(0, 1e-5, 400_000)
    ours, similar = bootstrap_sharpes(np.array([returns, returns + noise]))
    assert ours.mean() == pytest.approx(returns.mean() / returns.std(), abs=1e-4)
    assert ours.std() == pytest.approx(400_000**-0.5, rel=0.06)
    assert np.corrcoef(ours, similar)[0, 1] > 0.99
