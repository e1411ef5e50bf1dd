"""Strategies as backtrader's users write them, against a plain Cerebro."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import close_to, prices, ragged

FRAME = prices(300, [0.3])
WEEKS = FRAME.resample("W-FRI").agg({"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"})


def plain_value(strategy, prepare=lambda cerebro: None, feed=None, **settings):
    cerebro = bt.Cerebro(**settings)
    cerebro.adddata(bt.feeds.PandasData(dataname=FRAME) if feed is None else feed)
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=1e-4)
    cerebro.broker.set_slippage_perc(2e-4, slip_open=True, slip_out=True)
    cerebro.addstrategy(strategy)
    prepare(cerebro)
    cerebro.run()
    assert cerebro.broker.getvalue() != 100_000
    return pytest.approx(cerebro.broker.getvalue(), abs=0.005)


def final_equity(data=FRAME, **options):
    return walkfold.backtest(data, **options).summary.performance.final_equity


class Quickstart(bt.Strategy):
    def __init__(self):
        self.mean = bt.ind.SMA(period=15)

    def next(self):
        if not self.position and self.data.close[0] > self.mean[0]:
            self.buy()
        elif self.position and self.data.close[0] < self.mean[0]:
            self.sell()


class Thirds(bt.Sizer):
    params = (("parts", 3),)

    def _getsizing(self, comminfo, cash, data, isbuy):
        return self.broker.getposition(data).size or cash // self.p.parts // data.close[0]


@pytest.mark.parametrize(
    ("sizer", "cls", "params"),
    [
        ("fixed:250", bt.sizers.FixedSize, {"stake": 250}),
        ("percent:90", bt.sizers.PercentSizer, {"percents": 90}),
        (Thirds, Thirds, {}),
        (Thirds(parts=5), Thirds, {"parts": 5}),
    ],
)
def test_a_sizer_sizes_as_in_a_plain_cerebro(sizer, cls, params):
    expected = plain_value(Quickstart, lambda cerebro: cerebro.addsizer(cls, **params))
    assert final_equity(strategy=Quickstart, sizer=sizer) == expected


def test_trading_one_share_is_pointed_out_and_a_sweep_varies_the_sizer():
    assert any("--sizer" in finding for finding in walkfold.backtest(FRAME, strategy=Quickstart).summary.findings)
    cells = walkfold.sweep(FRAME, strategy=Quickstart, grid={"sizer": ["fixed:100", "fixed:200"]}).cells
    one, two = cells["final_equity"] - 100_000
    assert two == pytest.approx(2 * one)


@pytest.mark.parametrize(
    "options", [{"sizer": "fixed:1"}, {"strategy": Quickstart, "sizer": 95}, {"setup": print}], ids=str
)
def test_a_sizer_or_a_setup_that_cannot_work_is_refused(options):
    with pytest.raises(walkfold.ConfigError, match="sizer|setup"):
        walkfold.backtest(FRAME, **options)


class FadesGaps(bt.Strategy):
    def next_open(self):
        self.order_target_size(target=500 if self.data.open[0] < self.data.close[-1] else -500)


def test_a_strategy_that_trades_in_next_open_gets_the_fills_of_cheat_on_open():
    assert final_equity(strategy=FadesGaps) == plain_value(FadesGaps, cheat_on_open=True)
    assert walkfold.audit(FRAME, strategy=FadesGaps, cuts=2).passed
    with pytest.raises(walkfold.DataError, match="no opens"):
        walkfold.backtest(FRAME["close"], strategy=FadesGaps)


def test_an_order_in_next_open_waits_while_its_symbol_is_on_holiday():
    class Always(bt.Strategy):
        def next_open(self):
            self.order_target_size(self.getdatabyname("holed"), 100 * (len(self) % 2))

    frames = ragged()
    fills = walkfold.backtest(frames, strategy=Always, slippage_bps=0).fills
    assert fills["price"].tolist() == close_to(frames["holed"]["open"][fills["time"]])


@pytest.mark.parametrize("how", ["set_coc", "fill"])
def test_cheat_on_close_is_flagged_whatever_the_exits(how):
    class Bracketed(bt.Strategy):
        def start(self):
            self.broker.set_coc(how == "set_coc")

        def next(self):
            if not self.position:
                self.buy(size=100)
                self.sell(size=100, exectype=bt.Order.StopTrail, trailpercent=0.01)

    result = walkfold.backtest(FRAME, strategy=Bracketed, fill="close" if how == "fill" else None)
    assert result.summary.trading.at_deciding_close


class TwoSpeeds(bt.Strategy):
    def __init__(self):
        self.trend = bt.ind.SMA(self.data1, period=4)

    def next(self):
        self.order_target_size(target=300 if self.data.close[0] > self.trend[0] else 0)


def weekly(cerebro):
    cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)


def test_a_setup_can_resample_in_a_run_a_sweep_and_an_audit():
    expected = plain_value(TwoSpeeds, weekly)
    assert final_equity(strategy=TwoSpeeds, setup=weekly) == expected
    sweep = walkfold.sweep(FRAME, strategy=TwoSpeeds, setup=weekly, grid={"commission_bps": [1, 2]})
    assert sweep.cells["final_equity"][0] == expected
    assert walkfold.audit(FRAME, strategy=TwoSpeeds, setup=weekly, cuts=2).passed


@pytest.mark.parametrize("stamped", ["Friday", "Monday"])
def test_longer_bars_stand_beside_shorter_ones_and_come_once_they_have_closed(stamped):
    seen = {}

    class Watcher(TwoSpeeds):
        def next(self):
            seen[self.datetime.date()] = (self.data1.close[0], self.data1.high[0])
            super().next()
            self.buy(self.data1)

    weeks = WEEKS if stamped == "Friday" else WEEKS.shift(-4, "D")
    result = walkfold.backtest({"weeks": weeks, "days": FRAME}, strategy=Watcher)
    assert result.summary.period.symbols == ["days"]
    assert set(result.summary.orders.refusals) == {"untraded"}
    for date, bar in seen.items():
        last_closed = WEEKS[: pd.Timestamp(date)].iloc[-1]
        assert bar in [tuple(week[["close", "high"]]) for week in (last_closed, WEEKS[: last_closed.name].iloc[-2])]
        assert date.weekday() == 4 or bar[0] == last_closed["close"]
    assert walkfold.audit({"weeks": weeks, "days": FRAME}, strategy=TwoSpeeds, cuts=2).passed


def test_other_columns_are_lines():
    class WithRatio(bt.feeds.PandasData):
        lines = ("p_e_ratio",)
        params = (("p_e_ratio", "P/E Ratio"),)

    class Value(bt.Strategy):
        def __init__(self):
            self.is_cheap = self.data.p_e_ratio < bt.ind.SMA(self.data.p_e_ratio, period=5)

        def next(self):
            self.order_target_size(target=200 * self.is_cheap[0])

    frame = FRAME.assign(**{"P/E Ratio": np.random.default_rng(0).uniform(10, 20, len(FRAME)), "size": 1.0})
    assert final_equity(frame, strategy=Value) == plain_value(Value, feed=WithRatio(dataname=frame))


def test_inputs_are_feeds_whose_values_come_when_they_are_known():
    seen = {}

    class Watcher(bt.Strategy):
        def next(self):
            rate = self.getdatabyname("cpi")
            seen[pd.Timestamp(self.datetime.date())] = (len(rate), rate[0], self.data.eps[0])

    rate = pd.Series(np.arange(-6.0, 18), pd.date_range("2014-07-01", periods=24, freq="MS"), name="cpi")
    reports = pd.DataFrame({"ticker": "A", "date": ["2014-12-31", "2015-03-31"], "filed": ["2015-02-02", "2015-05-04"]})
    reports.assign(eps=[1.5, 2.5], sales=7).to_csv("reports.csv", index=False)
    result = walkfold.backtest({"A": FRAME}, strategy=Watcher, inputs=[rate, "reports.csv"])
    # January's value is known at the end of February, which was a Saturday.
    assert seen[pd.Timestamp("2015-02-27")] == (2, -1, 1.5)
    assert seen[pd.Timestamp("2015-03-02")] == (3, 0, 1.5)
    assert [seen[pd.Timestamp(day)][2] for day in ("2015-05-04", "2015-05-05")] == [1.5, 2.5]
    assert any("cpi counts as known" in finding for finding in result.summary.findings)


def test_a_strategy_can_read_its_observers():
    class Cautious(bt.Strategy):
        def next(self):
            is_calm = len(self) < 3 or self.stats.drawdown.drawdown[-1] < 2 < self.stats.broker.cash[-1]
            self.order_target_size(target=900 if is_calm else 300)

    assert final_equity(strategy=Cautious) == plain_value(Cautious, lambda c: c.addobserver(bt.observers.DrawDown))


SCRIPT = """import backtrader as bt

class Base(bt.Strategy):
    pass

class Holder(Base):
    def next(self):
        self.order_target_size(target=SIZE)

def main():
    engine = bt.Cerebro()
    open("ran", "w").close()
    engine.run()

SIZE = 10
"""


@pytest.mark.parametrize("ending", ["main()", "cerebro = bt.Cerebro(); open('ran', 'w'); print(cerebro.run()[0])"])
def test_a_script_is_stopped_before_its_own_backtest(cli, ending):
    Path("script.py").write_text(SCRIPT + ending)
    cli("run", "--strategy", "script.py").refused("script.py, line 16", 'if __name__ == "__main__"')
    assert not Path("ran").exists()


def test_a_file_with_one_strategy_needs_no_name(cli):
    Path("script.py").write_text(SCRIPT + 'if __name__ == "__main__":\n    main()')
    summary = cli("run", "--strategy", "script.py", "--since", "2018", "--json", "--no-report").json
    assert summary["config"]["strategy"].endswith("script.py:Holder")
    Path("script.py").write_text(SCRIPT + "class Other(Base): pass")
    cli("run", "--strategy", "script.py").refused("Holder, Other", "script.py:Holder")


def test_relative_imports_work_in_a_run_and_in_a_sweep():
    Path("project/ideas").mkdir(parents=True)
    Path("project/__init__.py").write_text("LOTS = 3")
    Path("project/ideas/sizes.py").write_text("LOT = 10")
    Path("project/ideas/idea.py").write_text(
        SCRIPT.replace("SIZE = 10", "from .. import LOTS\nfrom .sizes import LOT\nSIZE = LOTS * LOT")
    )
    assert walkfold.backtest(FRAME, strategy="project/ideas/idea.py").fills["size"].tolist() == [30]
    sweep = walkfold.sweep(FRAME, strategy="project/ideas/idea.py", grid={"commission_bps": [1, 2]})
    assert sweep.best.fills["size"].tolist() == [30]


def test_an_audit_fails_a_strategy_that_spends_its_cash_in_the_order_of_a_set(cli):
    Path("greedy.py").write_text("""import backtrader as bt

class Greedy(bt.Strategy):
    def nextstart(self):
        for name in set(self.getdatanames()):
            self.order_target_percent(name, 0.2)
""")
    frames = {f"S{number}": prices(60, seed=number) for number in range(14)}
    audit = walkfold.audit(frames, strategy="greedy.py", cuts=1)
    assert not audit.passed
    assert "sort any set" in audit.verdict[1]


class EachFeed(bt.Strategy):
    params = (("days", 5),)

    def __init__(self):
        self.means = [bt.ind.SMA(feed, period=self.p.days) for feed in self.datas]

    def next(self):
        for feed, mean in zip(self.datas, self.means, strict=True):
            if len(feed) >= self.p.days:
                self.order_target_size(feed, 100 * (feed.close[0] > mean[0]))


class Impatient(EachFeed):
    def prenext(self):
        self.next()


def test_a_late_listing_that_cuts_a_run_is_reported_and_prenext_keeps_a_sweep_whole():
    frames = {"old": FRAME, "new": prices(300, seed=1)[-30:]}
    grid = {"params.days": [5, 10]}
    for result in (
        walkfold.backtest(frames, strategy=EachFeed),
        walkfold.sweep(frames, strategy=EachFeed, grid=grid).best,
    ):
        assert any("new is not until" in finding and "prenext" in finding for finding in result.summary.findings)
    sweep = walkfold.sweep(frames, strategy=Impatient, grid=grid)
    assert sweep.times[0] == FRAME.index[10]
    assert sweep.cells["final_equity"][1] == pytest.approx(
        final_equity(frames, strategy=Impatient, params={"days": 10})
    )
