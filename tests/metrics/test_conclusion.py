"""Each of the four conclusions, and each cause for suspicion, on prices whose truth is known."""

import re

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.signal import lfilter

import walkfold

from helpers import FREE, TOLD, Steady, ar_returns, bouncing, cerebro_with, prices, result_of, scripted

MONTHS = pd.date_range("1995-01-31", periods=300, freq="ME")
RANKED = {"pool": True, "lags": 0, "features": "x:rank", "allocation": "rank", "adjusted": True}
RANKED |= {"window": 60, "expanding": True, "refit": 60}


def text(result):
    return " ".join(result.verdict)


def alpha_t(result, gains=0.0):
    """statsmodels' t-value of alpha, had the account made these gains at each time."""
    equity = result.equity.set_index("time")
    gains_by_bar = pd.Series(0.0, equity.index).add(gains, fill_value=0)
    returns = equity["equity"].pct_change() + gains_by_bar / equity["equity"].shift()
    market = sm.add_constant(equity["benchmark"].pct_change()[1:])
    lags = int(np.ceil(len(market) ** (1 / 3)))
    return sm.OLS(returns[1:], market).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).tvalues["const"]


def monthly(returns, feature):
    closes = 100 * np.cumprod(1 + returns, axis=0)
    feature = np.broadcast_to(feature, returns.shape)
    return {f"S{i}": pd.DataFrame({"close": closes[:, i], "x": feature[:, i]}, MONTHS) for i in range(closes.shape[1])}


def panel(ic, phi, seed=0, stocks=15):
    """Monthly stocks under a noisy market, with an AR(1) feature of persistence `phi` that predicts them by `ic`."""
    random = np.random.default_rng(seed)
    feature = lfilter([np.sqrt(1 - phi**2)], [1, -phi], random.normal(size=(1300, stocks)), axis=0)[-301:]
    market = random.normal(0.007, 0.09, (300, 1))
    return monthly(market + 0.05 * (ic * feature[:-1] + random.normal(size=(300, stocks))), feature[1:])


def test_an_edge_from_forecasts_says_so_first():
    result = walkfold.backtest(prices(2400, [0.15]), window=400, refit=200)
    assert (result.summary.conclusion, result.summary.causes) == ("edge", [])
    assert result.verdict[0].startswith(f"Edge: its alpha of {result.summary.relative.alpha:.1%} a year is unlikely")
    assert result.verdict[1] == "The edge comes from the forecasts."
    assert result.summary.relative.alpha_t == pytest.approx(alpha_t(result), abs=1e-4)
    loaded = walkfold.Result.load(result.save(report=False))
    assert result.to_dict()["conclusion"] == loaded.summary.conclusion == "edge"


def test_an_edge_from_sizing_needs_no_skill_and_gets_no_sentence_on_it():
    random = np.random.default_rng(0)
    volatility = 0.009 * np.exp(0.7 * lfilter([0.14], [1, -0.99], random.normal(size=5000)))
    frame = prices(returns=np.log1p(0.0006 + volatility * random.normal(size=5000)))
    options = {
        "model": "mean",
        "expanding": True,
        "refit": 252,
        "long_only": True,
        "threshold_bps": 0,
        "adjusted": True,
    }
    result = walkfold.backtest(frame, signal="vol-target", target_vol=0.15, max_exposure=3, **options)
    assert result.summary.conclusion == "edge"
    assert result.verdict[1] == "The edge comes from sizing, and not from forecasts."
    assert "skill" not in text(result)


@pytest.mark.parametrize("model", ["naive", "mean"])
def test_a_model_that_forecasts_nothing_gets_no_sentence_on_skill(model):
    assert "skill" not in text(walkfold.backtest(prices(), model=model, threshold_bps=0))


def test_picking_stocks_is_found_under_a_noisy_market():
    result = walkfold.backtest(panel(0.1, 0.8), **RANKED)
    skill = result.summary.skill
    assert skill.pvalue > 0.05
    assert (skill.found, skill.tradable, result.summary.conclusion) == (True, True, "edge")
    assert "picks among the symbols better than chance" in text(result)

    table = result.forecasts.dropna(subset="actual").pivot(index="time", columns="symbol")
    views = table["forecast"].sub(table["forecast"].mean(axis=1), axis=0)
    returns = np.expm1(table["actual"])
    gains = (views * returns).sum(axis=1) / views.abs().sum(axis=1)
    designs = np.ones(len(gains)), sm.add_constant(returns.mean(axis=1).to_numpy())
    t_values = [sm.OLS(gains.to_numpy(), x).fit(cov_type="HAC", cov_kwds={"maxlags": 7}).tvalues[0] for x in designs]
    assert stats.norm.isf(skill.cross_section.pvalue) == pytest.approx(min(t_values), abs=1e-3)


def test_a_slow_signal_is_suspect_among_survivors_and_an_edge_among_symbols_that_can_end():
    frames = panel(0.12, 0.998)
    assert walkfold.backtest(frames, **RANKED).summary.causes == ["survivors"]
    frames |= {name: frames[name][:200] for name in ("S0", "S1", "S2")}
    result = walkfold.backtest(frames, **RANKED)
    assert (result.summary.conclusion, result.summary.skill.tradable) == ("edge", True)


def test_buying_the_dips_of_survivors_is_suspect():
    returns = np.random.default_rng(0).normal(0.007, 0.08, (300, 200))
    logs = np.log1p(returns).cumsum(axis=0)
    kept = np.argsort(logs[-1])[-15:]
    dips = logs[:, kept].mean(axis=1, keepdims=True) - logs[:, kept]
    frames = monthly(returns[:, kept], dips / 100)
    result = walkfold.backtest(frames, allocation="rank", adjusted=True, **TOLD | {"features": "x"})
    assert alpha_t(result) > 2.5
    assert result.summary.causes == ["survivors"]
    assert not result.summary.skill.found


def test_holding_one_winner_against_an_index_is_suspect():
    market = ar_returns(1500, seed=1)
    winner = prices(returns=market + ar_returns(1500, drift=0.0015))
    result = walkfold.backtest(winner, model=Steady, window=20, benchmark=prices(returns=market))
    assert result.summary.causes == ["survivors"]
    assert result.summary.robustness.average_weights_share == pytest.approx(1, abs=0.05)


class Legs(bt.Strategy):
    params = (("long", 0.5), ("short", 0.5))

    def next(self):
        self.order_target_percent(self.datas[1], -self.p.short)
        self.order_target_percent(self.datas[0], 0.98 * self.p.long)


@pytest.mark.parametrize(
    ("betas", "long", "is_neutral"), [((1.6, 0.4), 0.5, False), ((1, 1), 0.5, True), ((0.4, 1.6), 0.8, True)]
)
def test_neutrality_goes_by_beta_and_not_by_equal_legs(betas, long, is_neutral):
    random = np.random.default_rng(1)
    market = random.normal(0.012, 0.04, (300, 1))
    frames = monthly(np.array(betas) * market + random.normal(0, 0.02, (300, 2)), 0.0)
    params = {"long": long, "short": 1 - long}
    result = walkfold.backtest(frames, strategy=Legs, params=params, benchmark=monthly(market, 0.0)["S0"][["close"]])
    assert result.summary.relative.market_neutral == is_neutral
    if not is_neutral:
        assert result.summary.confidence.sharpe_interval[0] > 0
    assert result.summary.conclusion != "edge"


def test_smoothed_prices_are_suspect():
    frame = prices(returns=ar_returns(2000, [0.4], sigma=0.004, drift=0.0002))[["close"]]
    result = walkfold.backtest(frame, window=300, refit=200)
    returns = np.log(frame["close"]).diff()[result.returns.index]
    assert result.summary.causes == ["smoothed-prices"]
    assert result.summary.robustness.autocorrelation == pytest.approx(sm.tsa.acf(returns)[1], abs=0.002)
    assert result.verdict[0].startswith("Suspect: ")
    assert result.verdict[-1] == "Do not trust it until that is settled."


def test_one_smoothed_symbol_among_honest_ones_is_noticed():
    frames = {f"S{seed}": prices(1200, [phi], seed) for seed, phi in enumerate([0.5, 0.0, 0.0, 0.0])}
    assert "smoothed-prices" in walkfold.backtest(frames, window=300, refit=300, lags=1).summary.causes


def bouncing_minutes():
    random = np.random.default_rng(0)
    middle = 100 * np.exp(random.normal(0, 0.001, 3001).cumsum())
    sides = random.choice([-0.0015, 0.0015], 3001)
    opens = middle[:-1] * (1 + sides[:-1] * random.choice([1, -1], 3000, p=[0.75, 0.25]) + 1e-5)
    closes = middle[1:] * (1 + sides[1:])
    return pd.DataFrame({"open": opens, "close": closes}, pd.date_range("2024", periods=3000, freq="min"))


def test_bounce_is_suspect_and_the_check_that_the_verdict_names_settles_it():
    result = walkfold.backtest(bouncing_minutes(), refit=500)
    assert result.summary.causes == ["bounce"]
    assert result.summary.robustness.half_spread_bps == pytest.approx(15, rel=0.1)
    settled = walkfold.backtest(bouncing_minutes(), refit=500, slippage_bps=15, threshold_bps=3)
    assert settled.summary.conclusion == "no-edge"
    assert settled.verdict[2].startswith("Costs took it")


@pytest.mark.parametrize(("frequency", "blur", "causes"), [("B", 1, ["leak"]), ("h", 2, ["leak"]), ("h", 4, [])])
def test_a_column_that_knows_too_much_is_suspect_but_a_high_intraday_sharpe_ratio_is_not(frequency, blur, causes):
    returns = ar_returns(2000)
    frame = prices(returns=returns, index=pd.date_range("2015-01-05", periods=2000, freq=frequency))
    frame["x"] = np.r_[returns[1:], 0] + blur * ar_returns(2000, seed=1)
    summary = walkfold.backtest(frame, features="x", lags=0, window=500, refit=500).summary
    assert summary.performance.sharpe > 5
    assert (summary.conclusion, summary.causes) == ("suspect" if causes else "edge", causes)


class Stopped(bt.Strategy):
    stop_order = None

    def next(self):
        if self.stop_order:
            self.cancel(self.stop_order)
        size = self.position.size or int(0.9 * self.broker.getvalue() / self.data.close[0])
        if not self.position:
            self.buy(size=size)
        self.stop_order = self.sell(size=size, exectype=bt.Order.Stop, price=0.97 * self.data.close[0])


def test_alpha_from_stops_that_prices_jump_over_is_suspect():
    random = np.random.default_rng(0)
    jumps = random.choice([-0.12, 0, 0.12], 1000, p=[0.02, 0.96, 0.02])
    frame = prices(returns=np.log1p(random.normal(0.0005, 0.01, 1000) + jumps))
    frame["open"] = frame["close"].shift(fill_value=50) * (1 + random.normal(0, 0.001, 1000))
    frame = frame.assign(high=frame[["open", "close"]].max(axis=1), low=frame[["open", "close"]].min(axis=1))
    result = walkfold.backtest(frame, strategy=Stopped, adjusted=True, **FREE)
    assert result.summary.causes == ["stop-prices"]
    stops = result.fills[result.fills["reason"] == "stop-loss"].set_index("time")
    gains = stops["size"] * (stops["price"] - frame["close"][stops.index])
    assert result.summary.robustness.stops_at_close == pytest.approx(stats.norm.sf(alpha_t(result, gains)), abs=1e-6)


def test_refused_orders_make_an_edge_suspect():
    class Greedy(bt.Strategy):
        def next(self):
            has_fallen = self.data.close[0] < self.data.close[-1]
            self.order_target_size(target=500 if has_fallen else 0)
            if len(self) % 10 == 0:
                self.buy(size=1e9)

    result = result_of(cerebro_with(prices(1500, [-0.25]), Greedy))
    assert result.summary.causes == ["refused-orders"]


def test_interest_above_the_risk_free_rate_is_not_an_edge():
    options = {"window": 200, "refit": 200, "max_exposure": 0.1, "cash_rate": 0.05}
    assert walkfold.backtest(prices(1500), risk_free=0, **options).summary.causes == ["interest"]
    assert walkfold.backtest(prices(1500), **options).summary.conclusion != "suspect"


def coin_tosser(bars, seed, **options):
    frame = prices(bars, seed=seed).assign(view=ar_returns(bars, [0.9], seed + 77))
    return walkfold.backtest(frame, **TOLD, **FREE | options)


def test_a_short_record_is_inconclusive_and_says_how_much_data_would_settle_it():
    runs = (coin_tosser(760, seed) for seed in range(20))
    result = next(run for run in runs if 0.5 < alpha_t(run) < 1.5)
    t = alpha_t(result)
    years = result.summary.period.bars / 252
    assert result.summary.conclusion == "inconclusive"
    assert f"could be luck (p = {stats.norm.sf(t):.3f})" in result.verdict[0]
    smallest, needed = re.search(r"of ([\d.]+)\. .* take ([\d.]+) years", " ".join(result.verdict[1:3])).groups()
    assert float(smallest) == pytest.approx(1.96 / np.sqrt(years), abs=0.01)
    assert float(needed) == pytest.approx(years * (1.96 / t) ** 2 - years, abs=0.5)


def test_a_long_record_rules_an_edge_out():
    result = coin_tosser(8000, 1)
    largest = (alpha_t(result) + 1.645) / np.sqrt(result.summary.period.bars / 252)
    assert result.summary.conclusion == "no-edge"
    assert f"is at most {largest:.2f}" in result.verdict[1]
    assert "took it" not in text(result)


def test_no_edge_says_whether_costs_or_the_fill_took_it():
    frame = prices(5000, [-0.18])
    options = {"window": 300, "refit": 500, "lags": 1, "threshold_bps": 0}
    costly = walkfold.backtest(frame, commission_bps=25, **options)
    late = walkfold.backtest(bouncing(3000, opens="real"), **options)
    assert costly.summary.conclusion == late.summary.conclusion == "no-edge"
    assert costly.verdict[2].startswith("Costs took it")
    assert late.verdict[2].startswith("The wait for the fill took it")
    costs = (late.fills["commission"] + late.fills["slippage"]).groupby(late.fills["time"]).sum()
    assert late.summary.robustness.before_costs == pytest.approx(stats.norm.sf(alpha_t(late, costs)), abs=1e-6)


def test_ruin_is_no_edge_whatever_came_before():
    returns = np.r_[ar_returns(600, drift=-0.004, sigma=0.002), 1.2, 0.0, 0.0]
    result = walkfold.backtest(prices(returns=returns), adjusted=True, **scripted(-1))
    assert result.summary.conclusion == "no-edge"
    assert result.verdict[0] == f"No edge: it lost everything, on {result.summary.ruin}."
    assert "luck" not in text(result)


def test_an_account_that_was_hardly_invested_is_told_so_and_not_compared_with_holding():
    class OneShare(bt.Strategy):
        def nextstart(self):
            self.buy(size=10)

    result = result_of(cerebro_with(prices(), OneShare))
    assert f"hardly invested: on average its positions were {result.summary.trading.exposure:.1%}" in text(result)
    assert "holding" not in text(result)


@pytest.mark.parametrize(
    ("bars", "weight", "words"), [(100, 0, "never traded"), (12, 1, "too few bars"), (5, 1, "too few bars")]
)
def test_a_run_with_no_trades_or_too_few_bars_is_inconclusive(bars, weight, words):
    result = walkfold.backtest(prices(bars), **scripted(weight))
    assert result.summary.conclusion == "inconclusive"
    assert words in result.verdict[0]
    if weight == 0:
        assert "holding" not in text(result)


def test_compare_opens_with_the_conclusion_on_its_best_model():
    comparison = walkfold.compare(prices(1500, [-0.25]), models="mean; ar lags=1; trend", window=300, refit=300)
    assert comparison.conclusion == comparison.to_dict()["conclusion"] == "edge"
    assert "allowing for 3 trials" in comparison.verdict[0]
    assert "The best model is ar lags=1, which has the strongest case for an edge." in comparison.verdict
    assert list(comparison.models["conclusion"] == "edge") == [False, True, False, False]


def test_industry_momentum_is_an_edge(shared):
    options = {"pool": True, "lags": 0, "features": "close:return:12:rank", "allocation": "rank", "top": 10}
    options |= {"window": 120, "expanding": True, "refit": 12, "adjusted": True}
    file = shared / "reference/french_49_industries.csv"
    result = walkfold.backtest(file, values="percent", since="1969-07-01", **options)
    assert (result.summary.conclusion, result.summary.skill.tradable) == ("edge", True)
    assert -0.04 < result.summary.robustness.autocorrelation < 0.17


def test_timing_a_smoothed_hedge_fund_index_is_suspect(shared):
    file = shared / "reference/edhec_hedge_funds.csv"
    result = walkfold.backtest(file, values="percent", symbols=["Convertible Arbitrage"], window=36, fill="close")
    assert "smoothed-prices" in result.summary.causes


@pytest.mark.parametrize("seed", range(6))
def test_buying_once_and_holding_is_no_edge(seed):
    frame = prices(returns=ar_returns(2000, seed=seed, drift=0.0012), seed=seed)
    result = walkfold.backtest(frame, model=Steady, window=20, refit="never", cash=5e4, **FREE)
    assert result.verdict[0] == "No edge: it only follows the benchmark."


def test_an_intraday_strategy_that_knows_each_next_move_is_suspect():
    frame = prices(600, index=pd.date_range("2024", periods=600, freq="h"))
    moves = np.sign(frame["close"].diff().shift(-1).fillna(0))
    assert walkfold.backtest(frame, **scripted(*moves[3:])).summary.causes == ["leak"]
