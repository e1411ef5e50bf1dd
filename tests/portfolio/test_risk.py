"""The target volatility, GARCH, and the cap on exposure while a symbol cannot be sold."""

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.portfolio.covariance import portfolio_volatility, update_covariance

from helpers import FREE, ar_returns, prices

TARGET = {"signal": "vol-target", "target_vol": 0.05, "lags": 1, "window": 100, "refit": 100, **FREE}


def universe(count, common, bars=600):
    market = ar_returns(bars, seed=99, sigma=0.012, drift=0.001)
    own = (ar_returns(bars, seed=seed, sigma=0.006 * (2 + seed % 3)) for seed in range(count))
    return {f"S{i}": prices(returns=common * market + returns, seed=i) for i, returns in enumerate(own)}


@pytest.mark.parametrize(("common", "options"), [(0, {}), (2, {}), (2, {"long_only": True, "model": "ar"})])
def test_a_portfolio_meets_its_target_whatever_the_correlation(common, options):
    summary = walkfold.backtest(universe(8, common), max_exposure=3, **TARGET, **options).summary
    assert summary.performance.volatility == pytest.approx(0.05, rel=0.2)
    assert not any("Volatility" in finding for finding in summary.findings)


def test_twelve_real_stocks_meet_their_target_volatility(shared):
    result = walkfold.backtest(shared / "long/multi12_ohlcv", signal="vol-target", target_vol=0.05, refit=126)
    assert result.summary.performance.volatility == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize(
    ("options", "cause"), [({"max_exposure": 0.2}, "--max-exposure bound"), ({"target_vol_of": "symbol"}, "symbol's")]
)
def test_a_missed_target_is_reported_with_its_cause(options, cause):
    summary = walkfold.backtest(universe(8, 0, 300), **TARGET, **options).summary
    assert summary.performance.volatility < 0.04
    assert any("against a target of 5.0%" in finding and cause in finding for finding in summary.findings)


def test_the_covariance_is_pandas_own_shrunk_toward_the_mean_correlation():
    moves = np.random.default_rng(0).normal(size=(300, 4)) @ np.random.default_rng(1).normal(size=(4, 4))
    covariance, risks = np.zeros((4, 4)), np.array([0.1, -0.2, 0.05, 0.3])
    for line in moves:
        update_covariance(covariance, line)
    products = pd.DataFrame((moves[:, :, None] * moves[:, None, :]).reshape(300, 16)).ewm(span=250).mean()
    expected = products.iloc[-1].to_numpy().reshape(4, 4)
    expected = expected / np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    target = np.where(np.eye(4), 1, expected[~np.eye(4, dtype=bool)].mean())
    assert portfolio_volatility(covariance, risks) ** 2 == pytest.approx(
        risks @ (0.8 * expected + 0.2 * target) @ risks
    )


def test_garch_reproduces_the_benchmark_of_fiorentini_calzolari_and_panattoni(shared):
    percent = pd.read_csv(shared / "reference/dem2gbp.csv").iloc[:, -1].to_numpy()
    closes = pd.Series(np.exp(np.r_[0, percent / 100, 0].cumsum()), pd.bdate_range("1984-01-02", periods=1976))
    options = {"model": "naive", "signal": "vol-target", "volatility": "garch", "window": 1974, "refit": "never"}
    found = walkfold.backtest(closes, **options).coefficients.set_index("term")["value"]
    fitted = [100 * found["garch_mean"], 1e4 * found["garch_omega"], found["garch_alpha"], found["garch_beta"]]
    assert fitted == pytest.approx([-0.00619041, 0.0107613, 0.153134, 0.805974], abs=5e-5)


@pytest.mark.parametrize("on", ["returns", "price"])
def test_a_signal_sees_the_volatility_that_arch_forecasts(on):
    from arch import arch_model
    from arch.data import nasdaq

    closes, seen = nasdaq.load()["Adj Close"][2000:2560], []

    def signal(outlook, rules):
        seen.append(outlook.volatility)
        return 0

    options = {"model": "naive", "window": 500, "start": closes.index[521], "refit": "never", "bars_per_year": 252}
    walkfold.backtest(closes, on=on, signal=signal, volatility="garch", **options)
    returns = 100 * np.log(closes).diff().to_numpy()[21:]
    fitted = arch_model(returns).fit(last_obs=500, backcast=returns[:500].var(), disp="off")
    expected = np.sqrt(252 * fitted.forecast(start=499).variance.to_numpy()[:, 0]) / 100
    assert seen == pytest.approx(expected, rel=2e-3)


def test_garch_is_the_same_in_a_sweep_and_across_restarts_of_a_paper_account():
    frames = universe(2, 1, 260)
    options = TARGET | {"volatility": {"S0": "garch"}, "refit": 60, "start": "2015-06-15"}
    expected = walkfold.backtest(frames, **options).summary.performance.final_equity
    cells = walkfold.sweep(frames, grid={"volatility": ["S0=garch", "ewma"]}, **options | {"volatility": None}).cells
    account = walkfold.PaperAccount("account")
    for last in (130, 131, 200, 260):
        status = account.step({name: frame[:last] for name, frame in frames.items()}, **options)
    assert [cells["final_equity"][0], status.equity] == pytest.approx([expected] * 2, abs=0.005)
    assert abs(cells["final_equity"][1] - expected) > 1


def suspended(first, last):
    frames = {name: prices(420, [0.5], seed) for seed, name in enumerate("AB")}
    return frames | {"B": frames["B"].drop(frames["B"].index[first:last])}


def test_a_position_that_cannot_be_sold_counts_against_the_cap():
    result = walkfold.backtest(suspended(150, 330), lags=1, window=60, patience="never")
    exposure = result.equity.set_index("time")["exposure"]
    assert exposure.max() < 1.12
    assert exposure["2015-09":"2016-03"].median() > 0.95
    assert "could not be sold" in " ".join(result.summary.findings)


def test_a_delisting_frees_its_share_only_once_it_could_have_been_told_from_a_suspension():
    options = {"lags": 1, "window": 60, "patience": "never", "risk_free": 0.05}
    ended, resumed = (
        walkfold.backtest(suspended(150, last), **options).equity.set_index("time") for last in (420, 330)
    )
    freed = pd.Timestamp("2015-07-31") + pd.Timedelta(days=90)
    assert ended["equity"][:freed].to_numpy() == pytest.approx(resumed["equity"][:freed].to_numpy(), abs=0.005)
    assert ended["exposure"]["2015-09":freed].max() < 0.7 < 0.9 < ended["exposure"]["2015-11-05":].median()
