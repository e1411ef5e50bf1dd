"""A strategy of the user's gets the account that a model gets."""

import backtrader as bt
import pytest

import walkfold

from helpers import cerebro_with, close_to, prices, ragged, result_of


class Saver(bt.Strategy):
    """Pays in 1,000 a month, and keeps half of the account invested."""

    params = (("cheat", False), ("in_timer", True))

    def start(self):
        self.paid = 0
        self.add_timer(when=bt.timer.SESSION_START, monthdays=[1], cheat=self.p.cheat)

    def notify_timer(self, timer, when):
        self.broker.add_cash(1000)
        self.paid += 1000
        if self.p.in_timer:
            self.order_target_percent(target=0.5)

    def next(self):
        if not self.p.in_timer:
            self.order_target_percent(target=0.5)


@pytest.mark.parametrize("params", [{}, {"in_timer": False}, {"cheat": True, "in_timer": False}], ids=str)
@pytest.mark.parametrize("contract", [{}, {"multiplier": 2, "margin": 100}], ids=["shares", "future"])
def test_deposits_in_a_timer_are_no_profit(params, contract):
    frame = prices(120)
    results = [walkfold.backtest(frame, strategy=Saver, params=params, **contract)]
    results.append(result_of(cerebro_with(frame, Saver, **params)))
    for result in results:
        assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)
        assert list(result.equity["deposit"][result.equity["deposit"] != 0]) == close_to([1000] * 5)
        assert result.returns.abs().max() < 0.6 * frame["close"].pct_change().abs().max() * contract.get(
            "multiplier", 1
        )
    cells = walkfold.sweep(frame, strategy=Saver, params=params, grid={"seed": [0]}, jobs=1, **contract).cells
    assert cells["total_return"][0] == pytest.approx(results[0].summary.performance.total_return)


def test_a_deposit_is_kept_when_a_symbol_ends_on_the_same_bar():
    class Generous(walkfold.ARStrategy):
        def prenext(self):
            self.next()

        def next(self):
            super().next()
            self.broker.add_cash(10)

    result = walkfold.backtest(ragged(), strategy=Generous, window=40, lags=1, threshold_bps=0)
    assert "delisting" in set(result.trades["exit_reason"])
    assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)
