import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.portfolio.spread import FLAT, Bands, leg_weights, next_position

from helpers import pair, prices, result_of

PAIRS = {"model": "pairs", "window": 400, "refit": 100}


def test_entry_exit_stop_and_waiting_after_a_stop():
    position = FLAT
    sides = []
    for z in (1.9, 2.1, 0.6, 0.4, -2.5, 2.5, 4.1, 3, 1.9, 3, np.nan):
        position = next_position(position, z, 3.0, Bands(2, 0.5, 4))
        sides.append(position.side)
    assert sides == [0, -1, -1, 0, 1, -1, 0, 0, 0, -1, -1]
    assert leg_weights(position) == (-0.25, 0.75)


@pytest.mark.parametrize("half_life", [5, 20])
def test_a_planted_pair_is_tracked_and_profitable(half_life):
    results = [walkfold.backtest(pair(2000, half_life, seed), **PAIRS) for seed in range(4)]
    sharpes = [result.summary.performance.sharpe for result in results]
    assert np.mean(sharpes) > (1.2 if half_life == 5 else 0.4)
    assert min(sharpes) > 0
    hedges = walkfold.backtest(pair(2000, half_life), hedge="random-walk", **PAIRS).forecasts["hedge"][::2]
    assert np.abs(hedges - np.linspace(0.8, 1.2, 2000)[-len(hedges) :]).mean() < 0.06


@pytest.mark.slow
def test_a_pair_of_independent_walks_is_not_profitable():
    summaries = [walkfold.backtest(pair(1500, None, seed), **PAIRS).summary for seed in range(8)]
    assert np.mean([one.performance.sharpe or 0 for one in summaries]) < 0.2
    assert sum(one.skill.found for one in summaries) <= 2


@pytest.mark.parametrize("on", ["returns", "price"])
def test_the_price_levels_do_not_matter(on):
    one, other = (walkfold.backtest(pair(700, 5, levels=pr), on=on, **PAIRS) for pr in ((50, 50), (60_000, 0.003)))
    assert other.forecasts["weight"].to_numpy() == pytest.approx(one.forecasts["weight"].to_numpy(), abs=1e-6)
    assert other.summary.pnl.net == pytest.approx(one.summary.pnl.net, rel=0.01)
    assert one.summary.pnl.net > 0


def test_static_and_rolling_spreads_are_least_squares():
    frames = pair(500)
    y, x = (np.log(frame["close"].to_numpy()) for frame in frames.values())
    for hedge in ("static", "rolling"):
        result = walkfold.backtest(frames, hedge=hedge, **PAIRS)
        rows = slice(1, 401) if hedge == "static" else slice(500 - int(result.refits["length"][0]), 500)
        beta, alpha = np.polyfit(x[rows], y[rows], 1)
        errors = y - alpha - beta * x
        scale = np.sqrt(np.mean(errors[21:401] ** 2)) if hedge == "static" else errors[rows].std(ddof=2)
        assert tuple(result.forecasts.iloc[-1][["spread", "hedge"]]) == pytest.approx((errors[-1] / scale, beta))


def test_the_hedge_is_chosen_by_net_profit():
    free, dear = (walkfold.backtest(pair(402, 5), commission_bps=bps, **PAIRS).curves for bps in (0, 50))
    assert len(free) == 5
    assert (dear["score"] > free["score"]).all()
    assert free["score"][free["status"] == "chosen"].item() == free["score"].min() < 0


def holed():
    frames, random = pair(800, 5), np.random.default_rng(0)
    return {name: frame[np.r_[random.random(799) > 0.15, True]] for name, frame in frames.items()}


@pytest.mark.parametrize("options", [{}, {"on": "price", "refit": "drift"}, {"max_order": 20_000}], ids=str)
def test_only_the_past_reaches_a_trade(options):
    assert walkfold.audit(holed(), cuts=2, **PAIRS | options).passed


@pytest.mark.parametrize("preload", [True, False])
def test_both_legs_fill_together_and_pay_costs_in_a_plain_cerebro_too(preload):
    cerebro = bt.Cerebro(stdstats=False, preload=preload)
    cerebro.broker = walkfold.Broker()
    for name, frame in holed().items():
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name=name)
    cerebro.addstrategy(walkfold.PairsStrategy, window=400, refit=100)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    ours, expected = result_of(cerebro), walkfold.backtest(holed(), **PAIRS)
    pd.testing.assert_frame_equal(
        *(one.fills.drop(columns="delay").set_index(["time", "symbol"]).sort_index() for one in (ours, expected))
    )
    held = ours.fills.pivot(index="time", columns="symbol", values="size").fillna(0).cumsum()
    assert len(held) > 6
    assert (np.sign(held["Y"]) == -np.sign(held["X"])).all()
    assert (ours.fills["commission"] > 0).all()
    assert abs(ours.summary.pnl.unexplained) < 0.005


def test_when_one_leg_ends_the_other_is_closed():
    frames = pair(800, 5)
    opened = walkfold.backtest(frames, **PAIRS).fills["time"].iloc[0]
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = walkfold.Broker()
    for name, frame in (("Y", frames["Y"][:opened]), ("X", frames["X"])):
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name=name)
    cerebro.addstrategy(walkfold.PairsStrategy, window=400, refit=100)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    assert result_of(cerebro).fills.groupby("symbol")["size"].agg(["sum", "count"]).to_numpy().tolist() == [[0, 2]] * 2


@pytest.mark.parametrize("second", [prices(500), prices(returns=np.zeros(500))], ids=["the same", "flat"])
def test_degenerate_pairs_run(second):
    result = walkfold.backtest({"Y": prices(500), "X": second}, **PAIRS)
    assert result.summary.refits.failed == 0
    assert np.isfinite(result.equity["equity"]).all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (prices(), {}, "trades two symbols"),
        (pair(500), {"entry": 5}, "`entry` below `stop`"),
        (pair(500), {"select": "aic"}, "net P&L"),
        (pair(500), {"cv": "kfold"}, "unbroken"),
        (pair(500), {"long_only": True}, "does not apply"),
        ({"Y": prices(500)[:200], "X": prices(500)[200:]}, {}, "no bar at the same time"),
    ],
)
def test_what_cannot_work_is_refused(data, options, message):
    with pytest.raises(walkfold.WalkfoldError, match=message):
        walkfold.backtest(data, **PAIRS | options)


@pytest.mark.parametrize("delay", [0, 1])
def test_a_folds_score_is_the_net_loss_per_bar_of_trading_what_was_known(delay):
    frames = {name: frame[["close"]] if delay else frame for name, frame in pair(302, 5).items()}
    options = {"hedge": "static,rolling", "cv": "holdout", "window": 300, "entry": 1, "threshold_bps": 10}
    curves = walkfold.backtest(frames, **PAIRS | options).curves
    score = curves["score"][curves["candidate"].str.contains("static")].iloc[0]
    closes = np.column_stack([frame["close"][1:301] for frame in frames.values()])
    y, x = np.log(closes).T
    beta, alpha = np.polyfit(x[:200], y[:200], 1)
    errors = y - alpha - beta * x
    z = errors / np.sqrt(np.mean(errors[20:200] ** 2))
    position = FLAT
    wanted = [(0, 0)] * delay
    for spread in z[199:]:
        position = next_position(position, spread, beta, Bands(1, 0.5, 4))
        wanted.append(leg_weights(position))
    held, loss = np.zeros(2), 0.0
    for t, weights in zip(range(200, 300), np.array(wanted), strict=False):
        loss += 0.001 * np.abs(weights - held).sum() - weights @ (closes[t] / closes[t - 1] - 1)
        held = weights
    assert score == pytest.approx((loss + 0.001 * np.abs(held).sum()) / 100)
    assert score != 0
