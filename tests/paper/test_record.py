"""An account's record beside its backtest."""

import empyrical
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.paper.record import ALARM, evidence_against

from helpers import prices
from paper_desk import DAYS, FREE, Desk, date, text_of

LONG = {"weights": "A=1", "no_trade_band": 0.2, **FREE}


def market(drift_after, drift_before=0.001, opening=400):
    """A stock with an edge, until the account opens."""
    returns = np.random.default_rng(0).normal(0, 0.008, 600)
    returns += np.where(np.arange(600) <= opening, drift_before, drift_after)
    return {"A": prices(returns=returns, index=DAYS[:600])}


def after(desk, bars):
    desk.day += bars
    return desk.evening()


def test_a_collapse_is_placed_among_the_backtests_stretches_and_refutes_its_edge():
    frames = market(-0.004)
    desk = Desk(frames, day=400, **LONG)
    status = after(desk, 120)
    own = desk.account.result().equity["equity"].pct_change().dropna()
    backtest = walkfold.backtest({"A": frames["A"][:401]}, lot=1, **LONG)
    promised = backtest.equity["equity"].pct_change().dropna()
    stretches = [promised.iloc[first : first + 120] for first in range(len(promised) - 119)]
    placed = status.record.stretches
    assert (placed.total_return, placed.max_drawdown) == pytest.approx(
        (empyrical.cum_returns_final(own), empyrical.max_drawdown(own))
    )
    assert placed.median_return == pytest.approx(np.median([empyrical.cum_returns_final(one) for one in stretches]))
    assert placed.worst_drawdown == pytest.approx(min(map(empyrical.max_drawdown, stretches)))
    assert (placed.return_percentile, placed.drawdown_percentile) == (0, 0)
    assert status.record.backtest_sharpe == pytest.approx(backtest.summary.performance.sharpe)

    shortfall = (promised.mean() - own) / (promised.std() * 252**0.5)
    evidence = sum((1 + stake * shortfall).cumprod() for stake in (0.5, 1, 2)) / 3
    refuted_on = date(400 + evidence.index[evidence >= 20][0])
    assert (status.record.evidence, status.record.refuted_on) == (pytest.approx(evidence.max()), refuted_on)
    assert f"On {refuted_on} a sequential test refuted the backtest's edge" in text_of(status)
    assert "worse than any stretch of 120 bars" in text_of(status)
    assert [event.kind for event in status.new_events].count("refuted") == 1
    assert "refuted" not in [event.kind for event in desk.days().new_events]


def test_an_edge_that_holds_is_among_the_stretches_and_is_not_refuted():
    status = after(Desk(market(0.001), day=400, **LONG), 120)
    assert 0.05 < status.record.stretches.return_percentile < 0.95
    assert "has not refuted" in text_of(status)


def test_a_backtest_that_lost_has_no_edge_to_refute():
    status = after(Desk(market(-0.004, -0.001), day=400, **LONG), 120)
    assert (status.record.evidence, status.record.refuted_on) == (None, None)
    assert "no edge to test" in text_of(status)


def test_bars_from_before_the_opening_are_marked_as_replayed_and_are_no_evidence():
    desk = Desk(market(-0.004), day=520, start=date(401), **LONG)
    opening = desk.opening
    assert (opening.replayed.bars, opening.replayed.until, opening.record) == (120, date(520), None)
    status = after(desk, 3)
    assert status.replayed.pnl == pytest.approx(opening.pnl)
    assert (status.record.bars, status.record.total_return) == (3, pytest.approx(status.equity / opening.equity - 1))
    assert "were replayed" in text_of(status)
    assert any("were replayed" in finding for finding in desk.account.result().summary.findings)


def test_old_bars_that_come_after_the_opening_are_replayed_too():
    account = walkfold.PaperAccount("account")
    account.step(prices(100), window=60)
    status = account.step(prices(130))
    assert (status.replayed.bars, status.record) == (30, None)


def test_bars_spent_closed_are_no_evidence_and_a_change_of_options_wipes_no_record():
    desk = Desk(market(0.001), day=400, window=100, lags=1, threshold_bps=0)
    first = after(desk, 10).record
    desk.account.close()
    assert after(desk, 30).record.bars == 11
    changed = desk.account.step(long_only=True, accept_changes=True).record
    assert changed.bars == 11
    assert changed.backtest_sharpe != first.backtest_sharpe


def test_weights_that_begin_with_the_account_have_no_backtest_to_compare_with():
    desk = Desk(market(0.001), day=400, weights=pd.DataFrame({"A": [1.0]}, DAYS[[400]]))
    assert "no backtest on the bars before it opened" in text_of(after(desk, 5))


def test_a_record_longer_than_half_the_backtest_is_compared_by_its_latest_bars():
    record = after(Desk(market(0.001), day=100, **LONG), 200).record
    assert (record.bars, record.stretches.bars) == (200, 50)


def test_the_sequential_test_has_its_power_and_few_false_alarms():
    noise = np.random.default_rng(0).normal(0, 0.01, (1000, 756))
    mean = 1.5 * 0.01 / 252**0.5
    alarms = [np.mean(evidence_against(noise + truth, mean, 0.01, 252).max(axis=1) >= ALARM) for truth in (mean, 0)]
    assert alarms[0] < 0.05
    assert 0.5 < alarms[1] < 0.7
