"""What holds for any data, ragged calendars included. tests/test_simulator.py holds the money to a reference."""

import json
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.backtest import tradable
from walkfold.config import Config
from walkfold.features import NewBars
from walkfold.feeds import Listing, load_market
from walkfold.portfolio import make_forecaster, make_forecasts

from helpers import ROOT, ar_returns, assert_tables_close, pair, prices

BARS = 190
MODELS = [
    {"lags": "1-3", "signal": "proportional"},
    {"model": "arima", "order": "1,0,1", "on": "price", "select": "aic", "refit": "never"},
    {"model": "poly", "lags": 2, "expanding": True, "signal": "vol-target", "refit": "monthly"},
    {"lags": 1, "features": "x", "ahead": 3, "allocation": "inverse-vol", "rebalance": "weekly"},
    {"lags": 1, "cross_lags": "0-1", "delay": 0, "allocation": "rank"},
    {"lags": 1, "refit": "auto", "window": 80, "ahead": 2},
    {"lags": 1, "refit": "drift", "stop_loss": 0.02},
    {"model": "ensemble", "members": "ar lags=1-2; arima order=1,0,0; trend", "refit": 60},
    {"model": "sklearn.tree:ExtraTreeRegressor", "lags": 2, "refit": f"{ROOT}/validators/after_shock.py:AfterShock"},
    {"pool": True, "lags": "0-1", "features": "x:rank", "delay": 0, "allocation": "rank", "rebalance": 5},
    {"pool": True, "model": "ridge", "lags": 1, "ahead": 2, "allocation": "inverse-vol", "refit": 40},
]


def recent_winners(bars):
    ranks = bars["close"].ffill().pct_change(20).rank(axis=1, pct=True)
    return (ranks - 0.5)[20::7]


def scaled_input(bars):
    return bars["x"].ffill() / 5


def with_a_high_input(bars):
    return bars["x"].ffill().rolling(30, min_periods=1).mean().rank(axis=1) > 1


def by_forecast_over_variance(view):
    scores = view.forecasts / view.returns.var() + view.columns["x"]
    return (scores / scores.abs().sum() + view.weights) / 2


def recent_activity(bars):
    return bars["volume"].rolling(3).mean()


class InverseVariance:
    def fit(self, returns):
        self.weights_ = (1 / returns.var() / (1 / returns.var()).sum()).to_numpy()


UNFITTED = {"window": None, "refit": None, "folds": None}
BROUGHT = [
    UNFITTED | {"weights": recent_winners},
    UNFITTED | {"weights": {"B": 0.6, "C": 0.3, "D": -0.2}, "rebalance": "monthly", "universe": with_a_high_input},
    UNFITTED | {"forecasts": scaled_input, "signal": "vol-target"},
    UNFITTED | {"forecasts": scaled_input, "allocation": by_forecast_over_variance, "window": 30, "rebalance": 3},
    {"weights": InverseVariance, "folds": None},
    {"pool": True, "lags": 1, "target": "rank", "ahead": 2, "allocation": "rank", "universe": with_a_high_input},
    {"lags": "1-2", "target": "relative", "sample_weight": "inverse-variance", "cv": "purged"},
    {"model": "logistic", "lags": 1, "target": f"{ROOT}/validators/barriers.py:triple_barrier", "window": 70},
    {"pool": True, "lags": 1, "target": f"{ROOT}/validators/barriers.py:meta_label", "sample_weight": recent_activity},
]
CASES = MODELS + BROUGHT
SEEDS = [
    *range(len(CASES)),
    *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(len(CASES), 3 * len(CASES))),
]
each_case = pytest.mark.parametrize("seed", SEEDS)


def case(seed):
    """Four symbols with holidays of their own. One lists late, one is suspended, one ends and one loses its opens."""
    random = np.random.default_rng(seed)
    frames = {}
    for number, name in enumerate("ABCD"):
        frame = prices(BARS, [0.3], 4 * seed + number).assign(x=ar_returns(BARS, [0.7], 900 + 4 * seed + number))
        is_kept = random.random(BARS) > 0.06
        is_kept[-1] = True
        frames[name] = frame[is_kept]
    gap = random.integers(30, 110)
    frames["A"] = frames["A"][random.integers(5, 60) :]
    frames["B"] = pd.concat([frames["B"][:gap], frames["B"][gap + random.integers(3, 30) :]])
    frames["C"] = frames["C"][: random.integers(130, 158)]
    frames["D"] = frames["D"].assign(open=frames["D"]["open"][: random.integers(60, 150)])
    return frames, {"window": 50, "refit": 25, "folds": 3, "jobs": 1} | CASES[seed % len(CASES)]


def assert_same_tables(one, other):
    for name in ("forecasts", "refits", "fills", "equity"):
        tables = (getattr(result, name) for result in (one, other))
        assert_tables_close(
            *(table.sort_values(list(table.filter(["time", "symbol"])), ignore_index=True) for table in tables)
        )


def block_of(market, start, stop):
    block = []
    for position in range(len(market.members)):
        bars = NewBars.of(market, position)
        bars = bars.take((bars.rows >= start) & (bars.rows < stop))
        block.append(bars._replace(rows=bars.rows - start))
    return block


def assert_blocks_change_nothing(frames, options, seed):
    """Every other block goes to a new forecaster, which has only the bars and the state of the last."""
    config = Config.parse({"data": frames, **options})
    market = tradable(config, load_market(config))
    whole = make_forecasts(config, market).by_symbol
    filled = market.filling_at(config.fill)
    cuts = np.random.default_rng(seed).choice(np.arange(1, len(market) - 1), 6, replace=False)
    forecaster = make_forecaster(config, market.listings)
    for number, (start, stop) in enumerate(pairwise(sorted({0, *cuts, *(cuts + 1), len(market)}))):
        if number % 2:
            state = json.loads(json.dumps(forecaster.to_state(), allow_nan=False))
            forecaster = make_forecaster(config, market.listings)
            forecaster.resume(block_of(filled, 0, start), state)
        forecaster.advance(block_of(filled, start, stop))
        for rows, expected, made in zip(market.rows, whole, forecaster.by_symbol, strict=False):
            for bar in range(*rows.searchsorted([start, stop])):
                assert made.at(bar) == (expected.at(bar) and pytest.approx(expected.at(bar), abs=1e-12, nan_ok=True))


@each_case
def test_any_division_into_blocks_gives_the_same_forecasts(seed):
    assert_blocks_change_nothing(*case(seed), seed)


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        (pair(260), {"model": "pairs", "window": 150, "refit": 40}),
        (prices(260), {"window": 100, "refit": 60, "signal": "vol-target", "volatility": "garch"}),
    ],
    ids=["pair", "garch"],
)
def test_blocks_change_nothing_for_a_pair_or_a_garch(frames, options):
    assert_blocks_change_nothing(frames, options, 0)


@pytest.mark.parametrize("seed", [seed for seed in range(2 * len(CASES)) if seed % len(CASES) < len(MODELS)])
def test_bars_that_arrive_unannounced_give_the_forecasts_of_bars_known_in_advance(seed):
    frames, options = case(seed)
    config = Config.parse({"data": frames, "start": str(frames["D"].index[95].date()), **options})
    market = tradable(config, load_market(config))
    live = make_forecaster(config, [Listing(symbol, stated_step=market.listings[0].step) for symbol in market.symbols])
    for row in range(len(market)):
        live.advance(block_of(market.filling_at(config.fill), row, row + 1))
    for made, expected in zip(live.by_symbol, make_forecasts(config, market).by_symbol, strict=True):
        assert (made.first_bar, made.first_decision) == (expected.first_bar, expected.first_decision)
        np.testing.assert_allclose(made.table[:], expected.table[:], atol=1e-12)


@each_case
def test_a_paper_account_that_is_stepped_in_any_blocks_equals_the_run(seed):
    frames, options = case(seed)
    days = pd.bdate_range(frames["D"].index[0], frames["D"].index[-1])
    options["start"] = str(days[100 + seed % 9].date())
    account = walkfold.PaperAccount("account")
    for last in [*np.sort(np.random.default_rng(seed).choice(days[112:-1], 3, replace=False)), days[-1]]:
        account.step({name: frame[:last] for name, frame in frames.items()}, **options)
    run, paper = walkfold.backtest(frames, **options), account.result()
    assert_tables_close(paper.forecasts, run.forecasts)
    assert paper.equity["equity"].to_numpy() == pytest.approx(run.equity["equity"].to_numpy(), abs=0.005)


@each_case
def test_cutting_or_changing_the_future_changes_nothing_past(seed):
    frames, options = case(seed)
    last = frames["C"].index[-random_offset(seed)]
    whole = walkfold.backtest(frames, **options)
    cut = {name: frame[:last] for name, frame in frames.items()}
    changed = {name: frame.mul(np.where(frame.index > last, 1.07, 1.0), axis=0) for name, frame in frames.items()}
    for other in (walkfold.backtest(data, **options) for data in (cut, changed)):
        for name, columns in (("forecasts", ["time", "symbol", "forecast", "weight"]), ("equity", ["time", "equity"])):
            tables = (getattr(result, name) for result in (whole, other))
            assert_tables_close(*(table.loc[table["time"] <= last, columns] for table in tables))


def random_offset(seed):
    return np.random.default_rng(seed).integers(1, 20)


@each_case
def test_the_order_of_the_symbols_changes_nothing(seed):
    frames, options = case(seed)
    backwards = dict(reversed(frames.items()))
    assert_same_tables(walkfold.backtest(frames, **options), walkfold.backtest(backwards, **options))


@each_case
def test_a_start_at_a_runs_own_first_bar_changes_nothing(seed):
    frames, options = case(seed)
    run = walkfold.backtest(frames, **options)
    assert_same_tables(run, walkfold.backtest(frames, start=run.equity["time"][1], engine="ledger", **options))


@each_case
def test_a_sweeps_cell_has_the_figures_of_its_run(seed):
    frames, options = case(seed)
    cells = walkfold.sweep(frames, grid={"commission_bps": [1, 25]}, **options).cells
    for cell in cells.to_dict("records"):
        summary = walkfold.backtest(frames, commission_bps=cell["commission_bps"], **options).summary
        expected = {name: np.nan if value is None else value for name, value in asdict(summary.performance).items()}
        assert {name: cell[name] for name in expected} == pytest.approx(expected, rel=1e-8, abs=1e-9, nan_ok=True)
        assert cell["fills"] == summary.orders.filled
