import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.metrics import Skill
from walkfold.metrics.evidence import CrossSection
from walkfold.report.verdict import _without_skill

from helpers import FREE, Steady, ar_returns, bouncing, cerebro_with, garch_returns, pair, prices, result_of


def text(result):
    return " ".join(result.verdict)


def claims_skill(result):
    return "The model shows forecasting skill" in text(result)


def is_recommended(result):
    return result.verdict[-1].startswith("It deserves a test")


@pytest.mark.parametrize(
    ("options", "drift", "count"),
    [
        ({}, 0, 100),
        ({}, 0.002, 100),
        ({"model": "naive"}, 0, 5),
        ({"model": "mean"}, 0.002, 5),
        ({"on": "price"}, 0, 30),
    ],
    ids=str,
)
@pytest.mark.slow
def test_noise_is_called_skill_no_more_often_than_the_level(options, drift, count):
    frames = (prices(returns=ar_returns(360, seed=seed, drift=drift)) for seed in range(count))
    claims = sum(walkfold.backtest(frame, window=120, refit=40, **options).summary.skill.found for frame in frames)
    assert claims <= 0.05 * count + 2 * np.sqrt(0.05 * 0.95 * count)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda seed: prices(returns=garch_returns(600, seed), seed=seed), {}),
        (lambda seed: bouncing(600, seed), {}),
        (lambda seed: bouncing(600, seed, "real"), {}),
        (lambda seed: pair(600, None, seed), {"model": "pairs"}),
    ],
    ids=["garch", "bounce", "bounce with opens", "unrelated pair"],
)
def test_garch_bounce_and_unrelated_pairs_are_called_tradable_no_more_often_than_the_level(make, options):
    results = [walkfold.backtest(make(seed), window=200, refit=100, adjusted=True, **options) for seed in range(60)]
    assert sum(map(claims_skill, results)) <= 6
    assert sum(map(is_recommended, results)) <= 2


def test_a_planted_signal_is_found_and_worth_a_further_test():
    results = [walkfold.backtest(prices(2400, [0.15], seed), window=400, refit=100) for seed in range(10)]
    assert sum(map(claims_skill, results)) >= 9
    assert sum("test on new data" in result.verdict[-1] for result in results) >= 8


def test_drift_is_not_skill():
    result = walkfold.backtest(prices(returns=ar_returns(1500, drift=0.003)), window=400, refit=100)
    assert not claims_skill(result)
    assert "most of its profit is the market's" in text(result)
    assert "unlikely to be luck" not in text(result)
    assert not is_recommended(result)


def test_a_constant_near_the_drift_has_no_timing():
    frames = [prices(returns=ar_returns(1500, seed=seed, drift=0.0006)) for seed in range(6)]
    results = [walkfold.backtest(frame, model=Steady, window=250) for frame in frames]
    skills = [result.summary.skill for result in results]
    fooled = [max(skill.clark_west, skill.clark_west_naive) < 0.05 for skill in skills]
    assert any(fooled)
    assert not any(skill.found or skill.tradable for skill in skills)
    assert "never change" in text(results[fooled.index(True)])


def test_drifts_that_differ_by_symbol_are_not_timing():
    class RoundedMean(Steady):
        def fit(self, sample, candidate):
            model = RoundedMean()
            model.drift = np.copysign(0.003, sample.target.mean())
            return model

        def forecast(self, state, day):
            return self.drift

    frames = {name: prices(returns=ar_returns(900, seed=i, drift=0.003 - 0.006 * i)) for i, name in enumerate("AB")}
    skill = walkfold.backtest(frames, model=RoundedMean, window=200).summary.skill
    assert max(skill.clark_west, skill.clark_west_naive) < 0.05
    assert not skill.found


@pytest.mark.parametrize("opens", ["repeat", "real", "none"])
def test_skill_from_bounce_disappears_at_the_fill(opens):
    frame = bouncing(opens=opens)
    result = walkfold.backtest(frame[["close"]] if opens == "none" else frame, window=500, refit=100)
    assert (result.summary.skill.found, result.summary.skill.tradable) == (True, False)
    assert "disappears at the prices that orders would really get" in text(result)
    assert not is_recommended(result)


def test_asking_for_fills_at_the_next_open_trusts_opens_that_repeat_the_close():
    result = walkfold.backtest(bouncing(), window=500, refit=100, fill="next-open")
    assert result.summary.skill.tradable
    assert is_recommended(result)


def test_fills_at_the_deciding_close_are_named_and_never_recommended():
    result = walkfold.backtest(bouncing(opens="real"), window=500, refit=100, fill="close")
    assert result.summary.confidence.sharpe_interval[0] > 0
    assert result.summary.causes[0] == "deciding-close"
    assert "With fills at the very close that decided them, it made" in text(result)
    assert not is_recommended(result)


class Fade(bt.Strategy):
    def next(self):
        if len(self) > 1:
            self.order_target_size(target=500 * np.sign(self.data.close[-1] - self.data.close[0]))


@pytest.mark.parametrize(
    ("opens", "cheat", "frequency", "named"),
    [
        ("repeat", False, "B", True),
        ("real", True, "B", True),
        ("real", False, "B", False),
        ("repeat", False, "D", False),
    ],
)
def test_the_analyzer_sees_fills_at_the_deciding_close_in_any_strategy(opens, cheat, frequency, named):
    frame = bouncing(opens=opens).set_axis(pd.date_range("2015-01-05", periods=1500, freq=frequency))
    cerebro = cerebro_with(frame, Fade)
    cerebro.broker.set_coc(cheat)
    result = result_of(cerebro)
    assert result.summary.trading.at_deciding_close == named
    assert is_recommended(result) == (frequency == "D")


def test_holding_a_rising_market_is_no_reason_to_trade_a_strategy_of_ones_own():
    class Hold(bt.Strategy):
        def nextstart(self):
            self.buy(size=1000)

    result = result_of(cerebro_with(prices(returns=ar_returns(800, drift=0.002)), Hold))
    assert result.summary.confidence.sharpe_interval[0] > 0
    assert "most of its profit is the market's" in text(result)
    assert result.verdict[-1] == "This run is no reason to trade it."


def test_a_skilled_model_may_still_be_less_accurate_than_the_mean():
    class Overdone(Steady):
        def candidates(self):
            return [walkfold.Candidate(lookback=1)]

        def forecast(self, state, day):
            return -state[0]

    result = walkfold.backtest(prices(900, [-0.3]), model=Overdone, window=100)
    assert claims_skill(result)
    assert result.summary.skill.r2_oos < 0
    assert "though its errors are larger" in text(result)


@pytest.mark.parametrize(
    ("bars", "gain", "words"),
    [
        (slice(600, 750), 0.004, "from one year, 2017."),
        ([400, 700, 1000], 0.2, "from just 2 bars."),
        (slice(None), 0.001, None),
    ],
)
def test_a_profit_from_a_small_part_of_the_run_is_named(bars, gain, words):
    returns = ar_returns(1300, sigma=0.001)
    returns[bars] += gain
    sentences = walkfold.backtest(prices(returns=returns), model=Steady, window=20, adjusted=True, shifts=2).verdict
    last_fact = sentences[-2]
    if words:
        assert last_fact.endswith(f"most of the profit came {words}")
    else:
        assert "profit" not in last_fact


@pytest.mark.parametrize("options", [{"model": "pairs"}, {"allocation": "rank", "lags": 1}], ids=str)
def test_a_market_neutral_book_is_judged_against_cash(options):
    result = walkfold.backtest(pair(700, 4), window=300, refit=200, risk_free=0.02, **FREE, **options)
    assert result.summary.relative.market_neutral
    assert f"cash, {result.summary.performance.total_return:.1%} against 3.2%." in text(result)
    assert "holding" not in " ".join(result.verdict)


def test_skill_that_costs_eat_is_no_reason_to_trade():
    result = walkfold.backtest(prices(1200, [0.25]), window=400, commission_bps=60, threshold_bps=0)
    pnl = result.summary.pnl
    assert claims_skill(result)
    assert f"It lost {-pnl.net:,.0f} after costs of {pnl.gross - pnl.net:,.0f}" in text(result)
    assert "trailed buy and hold" in text(result)
    assert result.verdict[-1] == "This run is no reason to trade it."


def test_shifting_the_refit_day_changes_nothing_else():
    frame = prices(500, [0.1])
    options = {"window": 100, "refit": 20}
    result = walkfold.backtest(frame, shifts=4, **options)
    moved = walkfold.backtest(frame, refit_shift=5, **options)
    assert list(moved.refits["time"]) == [frame.index[110], *frame.index[115::20]]
    assert [one.shift for one in result.summary.shifts] == [0, 5, 10, 15]
    sharpes = [result.summary.performance.sharpe, moved.summary.performance.sharpe]
    assert [one.sharpe for one in result.summary.shifts[:2]] == sharpes
    assert "Moving only the refit day" in result.verdict[-2]
    assert "refit_shifts" in result.figures()


def test_a_calendar_schedule_shifts_by_days():
    times = walkfold.backtest(prices(500), window=100, refit="monthly", refit_shift=10).refits["time"][1:]
    assert set(times.dt.day) == {11, 12, 13}


@pytest.mark.parametrize("options", [{"refit": "never", "shifts": 3}, {"refit": "drift", "refit_shift": 3}])
def test_an_irregular_schedule_has_no_day_to_shift(options):
    with pytest.raises(walkfold.ConfigError, match="by the calendar"):
        walkfold.backtest(prices(), **options)


def test_a_schedule_that_refits_on_every_bar_has_no_day_to_shift():
    with pytest.raises(walkfold.ConfigError, match="every bar of this data"):
        walkfold.backtest(prices(100, index=pd.date_range("2000", periods=100, freq="ME")), lags=1, shifts=3)


def test_a_profit_below_the_risk_free_rate_is_not_called_a_loss():
    frame = prices(returns=ar_returns(900, sigma=0.0005, drift=0.0001))
    result = walkfold.backtest(frame, model=Steady, risk_free=0.08)

    assert result.summary.performance.sharpe < 0
    assert f"It made {result.summary.pnl.net:,.0f} after" in text(result)


def test_a_portfolio_that_misses_the_halved_level_is_told_which_test_it_missed():
    skill = Skill(False, 0.03, 0.01, None, None, timing=0.0005, cross_section=CrossSection(False, 0.4, 0.4))
    assert "what it adds to the historical mean return could be chance" in _without_skill(skill, 0.03)
