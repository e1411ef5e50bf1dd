import numpy as np
import pytest

import walkfold
from walkfold.metrics import Performance

from helpers import FREE, path_of, scripted


def measure(*curve):
    return Performance.of(np.array(curve, dtype=float), curve[-1], (len(curve) - 1) / 252, 252, 0)


@pytest.mark.parametrize(
    ("curve", "depth", "bars"),
    [
        ((100, 110, 99, 105, 111, 108), -0.1, 3),
        ((100, 99, 99, 99, 100, 50, 60), -0.5, 2),
        ((100, 101, 102), 0, 0),
    ],
)
def test_the_deepest_drawdown_runs_from_its_peak_to_recovery_or_the_end(curve, depth, bars):
    performance = measure(*curve)
    assert (performance.max_drawdown, performance.max_drawdown_bars) == pytest.approx((depth, bars))


def test_undefined_performance_figures_are_none():
    flat = measure(100, 100, 100)
    rising = measure(100, 101, 103)
    single = measure(100, 101)
    assert (flat.sharpe, flat.sortino, flat.calmar, flat.cagr, flat.volatility) == (None, None, None, 0, 0)
    assert (rising.sortino, rising.calmar) == (None, None)
    assert (single.sharpe, single.volatility) == (None, None)
    assert Performance.of(np.array([1.0, 2.0]), 2, 1 / 525_600, 525_600, 0).cagr is None


def test_round_trips_and_trading_figures_worked_by_hand():
    closes = [100, 100, 100, 100, 100, 110, 110, 121, 121, 121]
    opens = [100.5, 100.5, 100.5, 100.5, 100, 110, 110, 121, 121, 120]
    result = walkfold.backtest(path_of(closes, opens), **scripted(1, 1, -1, 0, 0, 0.5), **FREE)
    trades = result.trades
    trading = result.summary.trading

    assert list(trades["side"]) == ["long", "short", "long"]
    assert list(trades["net"]) == pytest.approx([1000 * 10, -1000 * 11, 409 * 1])
    assert list(trades["bars"]) == [2, 1, 0]
    assert trades["exit_time"].isna().tolist() == [False, False, True]
    assert (trading.round_trips, trading.open_trades, trading.win_rate) == (2, 1, 0.5)
    assert trading.profit_factor == pytest.approx(10 / 11)
    assert trading.time_in_market == pytest.approx(4 / 6)
    traded = 1000 * 100 + 2000 * 110 + 1000 * 121 + 409 * 120
    assert trading.turnover == pytest.approx(traded / result.equity["equity"].mean() / (8 / 365.25))
    assert trading.exposure == pytest.approx((3 + 409 * 121 / 99_409) / 6)
