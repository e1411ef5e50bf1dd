"""Slippage and borrow that change with time."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.errors import ConfigError, DataError

from helpers import assert_tables_close, cerebro_with, close_to, prices, ragged, result_of

MODEL = {"window": 60, "lags": 1}
each_engine = pytest.mark.parametrize("engine", ["backtrader", "ledger"])


def with_costs(frame, seed=0):
    random = np.random.default_rng(seed)
    return frame.assign(spread=random.uniform(1, 25, len(frame)), fee=random.uniform(50, 3000, len(frame)))


def quotes(bars=200):
    frame = with_costs(prices(bars, [0.3]))
    return pd.DataFrame({"bid": 1 - frame["spread"] / 1e4, "ask": 1 + frame["spread"] / 1e4}).mul(
        frame["close"], axis=0
    )


@each_engine
def test_each_fill_pays_its_bars_slippage_and_each_short_the_rate_of_the_close_before(engine):
    frame = with_costs(prices(200, [0.3]))
    result = walkfold.backtest(frame, slippage_bps="spread", borrow_bps="fee", engine=engine, **MODEL)
    fills = result.fills.set_index("time")
    bars = frame.loc[fills.index]
    assert fills["price"].tolist() == close_to(bars["open"] * (1 + np.sign(fills["size"]) * bars["spread"] / 1e4))
    shorts = -fills["size"].reindex(frame.index, fill_value=0).cumsum().clip(upper=0) * frame["close"]
    days = frame.index.to_series().diff().dt.days.shift(-1)
    assert result.summary.pnl.borrow == pytest.approx((shorts * frame["fee"] / 1e4 * days / 365).sum())
    assert result.summary.pnl.borrow > 100


@each_engine
def test_the_default_threshold_follows_the_slippage_of_the_deciding_bar(engine):
    frame = with_costs(prices(200, [0.3]))
    table = walkfold.backtest(frame, slippage_bps="spread", engine=engine, **MODEL).forecasts.set_index("time")
    is_enough = table["traded_forecast"].abs() > (1 + frame["spread"][table.index]) / 1e4
    assert table["weight"].tolist() == np.sign(table["traded_forecast"]).where(is_enough).ffill().fillna(0).tolist()


@pytest.mark.parametrize(("fill", "bars_back"), [("next-close", 0), ("close", 1)])
def test_with_bids_and_asks_a_purchase_pays_the_ask_and_a_sale_gets_the_bid(fill, bars_back):
    table = quotes()
    result = walkfold.backtest(table, fill=fill, **MODEL)
    quoted = table.shift(bars_back).loc[result.fills["time"]]
    assert result.fills["price"].tolist() == close_to(np.where(result.fills["size"] > 0, quoted["ask"], quoted["bid"]))
    assert result.summary.config["slippage_bps"] == "half_spread"
    assert walkfold.backtest(table, slippage_bps=0, **MODEL).summary.pnl.slippage == 0


def test_a_sweep_and_a_paper_account_pay_the_half_spread_too():
    table = quotes()
    options = MODEL | {"start": table.index[100]}
    expected = walkfold.backtest(table, **options).summary.performance.final_equity
    assert walkfold.sweep(table, grid={"commission_bps": [1, 2]}, **options).cells["final_equity"][0] == pytest.approx(
        expected
    )
    account = walkfold.PaperAccount("account")
    account.step(table[:150], **options)
    assert account.step(table).equity == pytest.approx(expected)


def test_costs_by_symbol_are_the_same_in_a_run_a_sweep_and_on_paper():
    frames = {name: with_costs(frame, seed) for seed, (name, frame) in enumerate(ragged().items())}
    options = MODEL | {"borrow_bps": "fee", "start": frames["whole"].index[140]}
    choices = [3, "spread", {"holed": "spread", "late": 9}]
    runs = [walkfold.backtest(frames, slippage_bps=slippage, **options) for slippage in choices]
    cells = walkfold.sweep(frames, grid={"slippage_bps": choices}, **options).cells
    assert cells["final_equity"].tolist() == close_to(run.summary.performance.final_equity for run in runs)
    account = walkfold.PaperAccount("account")
    for last in frames["whole"].index[[160, 161, -1]]:
        account.step({name: frame[:last] for name, frame in frames.items()}, slippage_bps=choices[-1], **options)
    assert account.status().equity == pytest.approx(runs[-1].summary.performance.final_equity, abs=0.005)


def test_a_cost_from_an_input_is_point_in_time_and_is_no_feature():
    frame = with_costs(prices(200, [0.3]))
    options = MODEL | {"slippage_bps": "spread"}
    from_input = walkfold.backtest(frame.drop(columns="spread"), inputs=frame["spread"], **options)
    assert_tables_close(
        from_input.fills, walkfold.backtest(frame.assign(spread=frame["spread"].shift()), **options).fills
    )


def test_a_broker_in_a_cerebro_of_ones_own_reads_costs_from_a_line():
    class WithSpread(bt.feeds.PandasData):
        lines = ("spread",)
        params = (("spread", -1),)

    frame = with_costs(prices(200, [0.3]))
    cerebro = cerebro_with(WithSpread(dataname=frame), walkfold.ARStrategy, **MODEL)
    cerebro.broker = walkfold.Broker(slippage_bps="spread")
    assert_tables_close(result_of(cerebro).equity, walkfold.backtest(frame, slippage_bps="spread", **MODEL).equity)


def test_a_cost_that_is_missing_or_negative_is_refused():
    frame = with_costs(prices(200))
    with pytest.raises(ConfigError, match="no column or input of that name.*spread"):
        walkfold.backtest(frame, slippage_bps="sprad")
    with pytest.raises(DataError, match="on 2015-01-05. Give basis points"):
        walkfold.backtest(frame.assign(fee=-frame["fee"]), borrow_bps="fee")


def test_a_sweep_tells_a_threshold_that_follows_the_slippage_from_a_fixed_one():
    frame = with_costs(prices(200, [0.3]))
    options = MODEL | {"slippage_bps": "spread", "commission_bps": 2}
    runs = [walkfold.backtest(frame, threshold_bps=threshold, **options) for threshold in (None, 2)]
    assert len(runs[0].fills) < len(runs[1].fills)
    cells = walkfold.sweep(frame, grid={"threshold_bps": ["default", 2]}, **options).cells
    assert cells["final_equity"].tolist() == close_to(run.summary.performance.final_equity for run in runs)
