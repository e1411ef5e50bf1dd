"""Interest, futures, fees, impact and the cap on volume, against arithmetic that is worked out here."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import ConfigError, DataError

from helpers import FREE, cerebro_with, path_of, prices, result_of, scripted

CENT = {"abs": 0.005, "rel": 0}
STILL = path_of([50] * 12, [50] * 12).assign(volume=1000.0)


def run(frame, *weights, **options):
    """The first decision is at the fourth close, a Thursday, and fills on Friday."""
    return walkfold.backtest(frame, fill="next-open", adjusted=True, **scripted(*weights), **FREE | options)


def days_of(result):
    return result.equity["time"].diff().dt.days.to_numpy()[1:]


def test_idle_cash_earns_the_risk_free_rate_from_the_first_decision_and_has_no_sharpe_ratio():
    result = run(STILL, 0, risk_free=0.04)
    summary = result.summary
    assert summary.period.opening_equity == 100_000
    assert summary.performance.final_equity == pytest.approx(1e5 * np.prod(1 + 0.04 * days_of(result) / 365), **CENT)
    assert summary.pnl.net == summary.pnl.interest == pytest.approx(result.equity["interest"].sum())
    assert summary.performance.sharpe is None
    assert "Interest" in repr(result)
    assert run(STILL, 0, risk_free=0.04, cash_rate=0).summary.pnl.interest == 0


@pytest.mark.parametrize(
    ("weight", "invested", "rate"), [(0.4, 40_000, 0.03), (2, 200_000, 0.03 + 0.025), (-0.5, 0, 0.03)]
)
def test_a_loan_costs_more_and_the_proceeds_of_a_short_earn_nothing(weight, invested, rate):
    result = run(STILL, weight, cash_rate=0.03, loan_bps=250, max_exposure=2)
    equity = 1e5 * (1 + 0.03 / 365)
    for days in days_of(result)[1:]:
        equity += (equity - invested) * rate * days / 365
    assert result.summary.performance.final_equity == pytest.approx(equity, **CENT)
    assert abs(result.summary.pnl.unexplained) < 1e-6


def test_a_rate_from_a_file_is_in_force_from_its_date_on(cli):
    text = "DATE,DTB3\n2020-01-02,1.50\n2020-01-10,.\n2020-01-13,3.65\n2020-01-15,-0.10\n2020-01-21,0\n"
    Path("DTB3.csv").write_text(text)
    frame = prices(12, index=STILL.index)
    result = run(frame, 0.5, risk_free="DTB3.csv")
    rates = np.array([0.015, 0.015, 0.0365, 0.0365, -0.001, -0.001, -0.001, -0.001])
    assert result.equity["interest"][1:].to_numpy() == pytest.approx(
        result.equity["cash"][:-1].to_numpy() * rates * days_of(result) / 365
    )
    per_year = result.summary.period.bars_per_year
    excess = result.equity["equity"].pct_change()[1:] - rates / per_year
    assert result.summary.performance.sharpe == pytest.approx(excess.mean() / excess.std() * per_year**0.5)
    prices(300, [0.3], index=pd.bdate_range("2019-06-03", periods=300)).to_csv("p.csv")
    outcome = cli("run", "p.csv", "--risk-free", "DTB3.csv", "--start", "2020-01-06", "--out", "out")
    assert "ends on 2020-01-21" in " ".join(outcome.out.split())
    again = walkfold.backtest(config="out/config.toml")
    assert again.summary.pnl == walkfold.Result.load("out").summary.pnl
    cli("run", "p.csv", "--risk-free", "DTB3.csv", "--window", 50).refused("begins on 2020-01-02")


def test_the_treasury_bill_has_its_published_mean(shared):
    from arch.data import sp500

    bill = shared / "inputs/DTB3.csv"
    result = walkfold.backtest(sp500.load(), model="naive", window=2, risk_free=bill)
    assert 100 * result.equity["risk_free"].mean() == pytest.approx(1.7585, abs=0.002)


CLOSES, OPENS = [400, 400, 400, 400, 404, 396, 410, 408, 402], [400, 400, 400, 400, 401, 403, 398, 409, 407]


def test_a_future_pays_only_fees_and_its_daily_gain_or_loss():
    terms = {"multiplier": 50, "margin": 2000, "fee_per_unit": 2.5, "borrow_bps": 900, "lot": 0.01}
    result = run(path_of(CLOSES, OPENS), 1, 1, -1, **terms)
    # 100,000 buys five contracts worth 20,000 each. Then 98,737.50 sells four worth 19,800.
    assert list(result.fills["size"]) == [5, -9]
    gains = [0, 5 * 3 * 50 - 12.5, 5 * -8 * 50, (5 * 2 - 4 * 12) * 50 - 22.5, -4 * -2 * 50, -4 * -6 * 50]
    for column in ("cash", "equity"):
        assert result.equity[column].to_numpy() == pytest.approx(1e5 + np.cumsum(gains), **CENT)
    assert result.equity["exposure"].iloc[-1] == pytest.approx(4 * 402 * 50 / result.equity["equity"].iloc[-1])
    assert result.summary.pnl.borrow == 0
    assert abs(result.summary.pnl.unexplained) < 1e-6


def test_a_future_agrees_with_backtraders_own_scheme():
    frame = prices(200, [0.4], first=400)
    ours = walkfold.backtest(
        frame, lags=1, window=50, multiplier=10, margin=500, fee_per_unit=2, threshold_bps=1, **FREE
    )
    cerebro = cerebro_with(frame, walkfold.ARStrategy, lags=1, window=50, threshold_bps=1, cash_buffer=0)
    cerebro.broker.setcommission(commission=2, margin=500, mult=10)
    theirs = result_of(cerebro)
    assert len(ours.fills) > 30
    assert ours.equity["equity"].to_numpy() == pytest.approx(theirs.equity["equity"].to_numpy(), **CENT)


def test_margin_limits_the_contracts_and_one_that_cash_cannot_cover_is_refused():
    result = run(path_of([400] * 8, [400] * 8), 10, multiplier=50, margin=8000, max_exposure=10)
    assert list(result.fills["size"]) == [12]
    assert "margin" in " ".join(result.summary.findings)
    with pytest.raises(ConfigError, match="margin.*200,000.*cannot cover"):
        run(STILL, 1, multiplier=50, margin=200_000)
    assert "contract's whole value" in " ".join(run(STILL, 1, multiplier=5000).summary.findings)


def test_holding_a_future_earns_interest_in_the_benchmark_too():
    result = run(STILL, 1, multiplier=10, risk_free=0.05)
    assert result.summary.benchmark.total_return == pytest.approx(result.summary.relative.cash_return)
    assert result.summary.pnl.interest == pytest.approx(1e5 * 0.05 * 12 / 365, rel=0.01)


def test_the_fee_has_a_floor_once_a_fill_and_is_added_to_the_commission():
    result = run(STILL, 0.01, -0.01, 0.5, fee_per_unit=0.01, min_fee=1.5, commission_bps=2, lot=1)
    assert list(result.fills["size"]) == [20, -39, 1018]
    assert list(result.fills["commission"]) == pytest.approx([1.5 + 0.2, 1.5 + 0.39, 10.18 + 10.18])


def test_fees_and_volume_count_shares_as_they_were_traded():
    quoted = STILL.assign(**{name: np.r_[[200.0] * 8, [50.0] * 4] for name in STILL.columns[:4]}, adj_close=50.0)
    quoted["volume"] = np.r_[[1000.0] * 8, [4000.0] * 4]
    result = run(quoted, 0.5, fee_per_unit=0.01, max_volume=0.2)
    assert (result.fills["size"][0], result.fills["commission"][0]) == (4 * 200, pytest.approx(0.01 * 200))


def test_impact_follows_the_square_root_law_from_past_bars():
    closes = 50 * np.exp(0.02 * (np.arange(9) % 2))
    frame = path_of(closes, closes).assign(volume=np.r_[[40_000.0] * 4, [1.0] * 5])
    fill = run(frame, 0.5, impact=0.7, slippage_bps=2).fills.iloc[0]
    assert fill["price"] == pytest.approx(50 * (1 + 0.0002 + 0.7 * 0.02 * (fill["size"] / 40_000) ** 0.5), rel=1e-12)


def test_an_order_takes_only_its_share_of_volume_and_the_rest_follows_the_signal():
    frame = STILL.assign(volume=[9000, 9000, 9000, 9000, 5005, 0, 9000, 9000, 9000, 9000, 9000, 9000])
    result = run(frame, 1, 1, 1, 0.75, max_volume=0.1)
    assert list(result.fills["size"]) == [500, 900, 100]
    assert (result.summary.orders.filled, result.summary.orders.refused) == (3, 0)


def test_a_plain_strategy_gets_partial_fills_and_a_margin_check():
    class Eager(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(size=250)
                self.buy(size=10_000)

    result = walkfold.backtest(STILL, strategy=Eager, max_volume=0.1, multiplier=2, margin=100, min_fee=1, **FREE)
    assert list(result.fills["size"]) == [100, 100, 50]
    assert (result.summary.orders.refused, result.summary.pnl.commission) == (1, 3)


def test_each_symbol_has_its_own_terms_and_its_own_threshold():
    seen = []

    def signal(outlook, rules):
        seen.append(rules.threshold)
        return 0.9

    frames = {"stock": STILL, "ES=F": STILL * 8, "coin": STILL * 1200}
    terms = {"commission_bps": "2,coin=10", "slippage_bps": {"ES=F": 0}, "multiplier": "ES=F=5"}
    options = {"model": "naive", "window": 3, "signal": signal, "fee_per_unit": ["ES=F=1"], "fill": "next-open"}
    fills = walkfold.backtest(frames, until="2020-01-10", **terms, **options).fills.set_index("symbol")
    assert fills["size"].to_dict() == {"stock": 600, "ES=F": 15, "coin": 0.5}
    assert fills["commission"].to_dict() == pytest.approx({"stock": 6.0012, "ES=F": 6 + 15, "coin": 30.006})
    assert seen[:3] == pytest.approx([4e-4, 2e-4 + 1 / 2000, 12e-4])


@pytest.mark.parametrize(
    ("words", "fragments"),
    [
        ("--stop-loss 0.05", ["--stop-loss needs highs and lows"]),
        ("--take-profit closes=0.05", ["--take-profit needs highs and lows"]),
        ("--impact 1", ["--impact needs volume"]),
        ("--max-volume 0.1", ["--max-volume needs volume"]),
        ("--multiplier close=5", ["--multiplier names close", "Did you mean closes"]),
        ("--commission-bps 1,5", ["a point for decimals"]),
        ("--stop-loss 5", ["--stop-loss", "less than 1"]),
        ("--risk-free 4%", ["0.04 for 4%"]),
        ("--risk-free closes.csv --cash-rate nowhere.csv", ["nowhere.csv"]),
        ("--volatility garch", ["--volatility does not apply to --signal sign"]),
        ("--target-vol-of portfolio", ["--target-vol-of does not apply"]),
    ],
)
def test_what_the_data_cannot_serve_is_refused_by_name(cli, words, fragments):
    prices(200)[["close"]].to_csv("closes.csv")
    cli("run", "closes.csv", *words.split()).refused(*fragments)


def test_a_sweep_and_a_paper_account_refuse_it_too():
    closes = prices(200)[["close"]]
    with pytest.raises(DataError, match="trailing_stop"):
        walkfold.sweep(closes, grid={"trailing_stop": [None, 0.1]})
    with pytest.raises(DataError, match="impact"):
        walkfold.PaperAccount("account").step(closes, impact=1)
    with pytest.raises(ConfigError, match="only for the simulated broker"):
        walkfold.PaperAccount("account").step(closes, multiplier=5, broker="alpaca")
    account = walkfold.PaperAccount("account")
    account.step(closes, multiplier=5)
    with pytest.raises(ConfigError, match="contract of data has changed"):
        account.step(closes, multiplier=10, accept_changes=True)


def test_a_sweep_varies_the_terms_of_one_symbol():
    frames = {"A": prices(160, [0.3]), "B": prices(160, [0.3], seed=1)}
    grid = {"commission_bps": ["A=0", "A=9,B=0", 4], "min_fee": [None, 20], "threshold_bps": [None, "B=30"]}
    grid |= {"risk_free": [0, 0.05], "stop_loss": [None, "B=0.01"]}
    found = walkfold.sweep(frames, grid=grid, lags=1, window=40, jobs=1)
    positions = np.indices([len(values) for values in grid.values()]).reshape(len(grid), -1).T
    for cell in range(0, len(positions), 5):
        own = {name: values[position] for (name, values), position in zip(grid.items(), positions[cell], strict=True)}
        summary = walkfold.backtest(frames, lags=1, window=40, **own).summary
        assert found.cells["final_equity"][cell] == pytest.approx(summary.performance.final_equity, **CENT)
        assert found.cells["sharpe"][cell] == pytest.approx(summary.performance.sharpe)


def test_a_cash_rate_alone_is_no_edge_and_one_above_the_risk_free_rate_is_pointed_out():
    frame, options = prices(300), {"max_weight": 0.02, "cash_rate": 0.05}
    assert abs(walkfold.backtest(frame, **options).summary.performance.sharpe) < 4
    assert "for an edge" in " ".join(walkfold.backtest(frame, risk_free=0, **options).summary.findings)


def test_a_sweep_shows_itself_with_a_rate_file_and_an_axis_named_like_a_figure():
    rates = pd.Series(3.0, pd.date_range("2014", periods=40, freq="MS"), name="bill")
    grid, options = {"volatility": ["ewma", "garch"]}, {"signal": "vol-target", "target_vol": 0.9, "refit": "never"}
    found = walkfold.sweep(prices(300, [0.3]), grid=grid, risk_free=rates, **options)
    assert list(found.cells["grid_volatility"]) == grid["volatility"]
    assert "The best cell: Volatility was" in repr(found)
    assert found.figures()


def test_a_revised_rate_is_a_revision_of_the_data():
    frame, rates = prices(200, [0.3]), pd.Series(3.0, pd.date_range("2014", periods=40, freq="MS"), name="bill")
    account = walkfold.PaperAccount("account")
    account.step(frame, risk_free=rates, long_only=True, window=50, start="2015-06-01")
    difference = account.diff(frame, risk_free=2 * rates)
    assert difference.data_revisions < -100
    assert difference.missed_orders == pytest.approx(0, **CENT)


def test_a_symbol_can_be_exempt_and_a_stop_is_decided_at_its_level():
    frames = {"A": prices(200, [0.3]), "B": prices(200, [0.3], 1)}
    result = walkfold.backtest(frames, stop_loss="0.005,B=none", fill="close", window=50)
    assert set(result.trades["symbol"][result.trades["exit_reason"] == "stop-loss"]) == {"A"}
    stops = result.fills[result.fills["delay"] != 0]
    assert len(stops) < (result.trades["exit_reason"] == "stop-loss").sum() / 2


def test_backtraders_own_margin_is_refused_too_where_cash_cannot_cover_it():
    cerebro = cerebro_with(prices(200), walkfold.ARStrategy)
    cerebro.broker.setcommission(commission=2, margin=2e5, mult=5)
    with pytest.raises(ConfigError, match="cannot cover"):
        cerebro.run()
