"""Every cell of the compiled ledger is what backtrader gives for the same options."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import ar_returns, close_to, pair, prices, ragged


def assert_cells_are_backtests(data, grid, **options):
    found = walkfold.sweep(data, grid=grid, **options)
    assert list(found.cells["error"]) == [""] * len(found.cells)
    shared = {name: found.best.summary.config.get(name) for name in ("start", "until")}
    for cell in found.cells.to_dict("records"):
        own = {name: None if cell[name] == "default" else cell[name] for name in grid}
        summary = walkfold.backtest(data, **options | shared | own).summary
        expected = {name: np.nan if value is None else value for name, value in asdict(summary.performance).items()}
        assert cell["final_equity"] == pytest.approx(expected["final_equity"], abs=0.005, rel=1e-12)
        assert {name: cell[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-9, nan_ok=True)
        assert cell["fills"] == summary.orders.filled
    return found


@pytest.mark.parametrize("several", [False, True])
def test_a_ruined_cell_equals_its_backtest(several):
    returns = ar_returns(100, drift=-0.01)
    returns[70] = 1.7
    data = dict.fromkeys("AB" if several else "A", prices(returns=returns))
    found = assert_cells_are_backtests(data, {"long_only": [False, True]}, model="mean", window=30, adjusted=True)
    assert found.cells["final_equity"][0] < 0


def test_the_cells_of_a_pair_equal_their_backtests():
    grid = {"entry": [1, 2], "commission_bps": [0, 30], "max_exposure": [0.5, 1]}
    found = assert_cells_are_backtests(pair(500, 5), grid, model="pairs", window=250, refit=125, max_order=30_000)
    assert found.cells["fills"].min() > 0


def test_a_custom_signal_goes_through_cerebro_beside_the_built_in_ones():
    def confident(outlook, rules):
        return outlook.forecast / outlook.std if abs(outlook.forecast) > rules.threshold else 0.0

    grid = {"threshold_bps": [0, 20], "commission_bps": [0, 5], "lot": ["default", 7]}
    for data in (prices(200, [0.3]), ragged(0, 140)):
        assert_cells_are_backtests(data, grid, signal=confident, window=40, lags=1)


def test_models_windows_and_schedules_are_scored_on_the_same_bars():
    frame, grid = prices(400, [0.2]), {"model": ["ar", "poly"], "window": [100, 200], "refit": [30, "never"]}
    found = assert_cells_are_backtests(frame, grid, lags=2)
    assert found.times[0] == frame.index[203] == pd.Timestamp(found.best.summary.config["start"])


def test_symbols_that_end_apart_are_cut_to_the_same_bars():
    data = ragged()
    found = assert_cells_are_backtests(data, {"symbols": ["whole", "ended", "late,holed"]}, window=40, lags=1)
    assert found.times[-1] == data["ended"].index[-1]


def test_walk_forward_optimisation_with_one_choice_is_that_cell_traded_from_then_on():
    frame, options = prices(700, [0.4]), {"window": 60, "lags": 1, "refit": 1, "threshold_bps": 0}
    forward = walkfold.sweep(frame, grid={"commission_bps": [1, 90]}, **options).walk_forward
    assert set(forward["cell"]) == {0}
    expected = walkfold.backtest(frame, start=frame.index[frame.index.get_loc(forward["time"][0]) + 1], **options)
    assert forward["equity"].to_numpy() == pytest.approx(expected.equity["equity"].to_numpy(), abs=0.005)


def test_walk_forward_optimisation_chooses_on_the_past_and_pays_to_switch():
    def run(last_drift, **options):
        returns = np.r_[ar_returns(300, drift=0.002), ar_returns(441, seed=1, drift=last_drift)]
        signals = [lambda *_: 1, lambda *_: -1]
        return walkfold.sweep(prices(returns=returns), grid={"signal": signals}, model="naive", window=100, **options)

    falling, rising, dear = run(-0.004), run(0.004), run(-0.004, commission_bps=101)
    cells = falling.walk_forward["cell"]
    assert (falling.winner, rising.winner, cells.iloc[0], cells.iloc[-1]) == (1, 0, 0, 1)
    assert list(falling.walk_forward["equity"][:39]) == close_to(rising.walk_forward["equity"][:39])
    switch = int(dear.walk_forward["cell"].argmax())
    growth = [one.walk_forward["equity"][switch + 1] / one.walk_forward["equity"][switch] for one in (falling, dear)]
    assert growth[0] - growth[1] == pytest.approx(0.02, abs=0.002)


def test_each_walk_forward_choice_is_the_best_of_a_sweep_that_ends_there():
    frame, options = prices(420, seed=2), {"grid": {"threshold_bps": range(0, 12)}, "window": 60, "lags": 2}
    found = walkfold.sweep(frame, **options)
    cells = found.walk_forward.set_index("time")["cell"]
    switches = cells[cells.diff() != 0]
    assert len(switches) > 2
    for time, cell in switches.items():
        assert walkfold.sweep(frame[:time], **options).winner == cell
