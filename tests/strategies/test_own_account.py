"""A strategy of the user's gets the account that a model gets."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, cerebro_with, close_to, path_of, prices, ragged, result_of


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
    largest_move = frame["close"].pct_change().abs().max()
    multiplier = contract.get("multiplier", 1)
    for result in results:
        assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)
        assert list(result.equity["deposit"][result.equity["deposit"] != 0]) == close_to([1000] * 5)
        assert result.returns.abs().max() < 0.6 * largest_move * multiplier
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


def run(frames, strategy, **options):
    return walkfold.backtest(frames, strategy=strategy, adjusted=True, **{"fill": "next-open"} | FREE | options)


def flat(price, bars):
    return path_of([price] * bars, [price] * bars)


class Short(bt.Strategy):
    def next(self):
        if not self.position:
            self.order_target_percent(target=-1)


def test_ruin_closes_a_short_on_the_next_bar_and_ends_the_trading():
    closes = [10, 10, 15, 21, 22, 5, 3, 3]
    frame = path_of(closes, closes)
    result = run(frame, Short)
    assert list(result.fills["size"]) == [-10_000, 10_000]
    assert (result.trades["exit_reason"][0], result.summary.ruin) == ("halt", str(frame.index[3].date()))
    assert result.summary.performance.final_equity == pytest.approx(100_000 - 10_000 * 12)
    assert "trailed buy and hold" in " ".join(result.verdict)
    assert "Sent after ruin: " in " ".join(result.summary.findings)
    swept = walkfold.sweep(frame, strategy=Short, grid={"cash": [100_000]}, adjusted=True, fill="next-open", **FREE)
    assert swept.cells["final_equity"][0] == pytest.approx(-20_000)


class Trend(bt.Strategy):
    params = (("size", 0.05),)

    def next(self):
        self.order_target_percent(target=self.p.size * np.sign(self.data.close[0] - self.data.open[0]))


@pytest.mark.parametrize("size", [0.01, 0.9])
def test_a_short_future_is_held_at_its_target_and_the_books_balance_through_ruin(size):
    frame = prices(400, first=4000)
    result = walkfold.backtest(frame, strategy=Trend, params={"size": size}, multiplier=20, margin=400)
    assert bool(result.summary.ruin) or size < 0.5
    assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)
    assert (result.fills["size"].cumsum().abs() * 400 <= 1.1 * size * result.equity["equity"].max()).all()


class Mix(bt.Strategy):
    """Orders its targets in the order of the feeds, every so many bars. They move on by `turn` feeds each time."""

    params = (("targets", (0.6, 0.4)), ("every", 21), ("turn", 0))

    def next(self):
        rebalances, bars_since = divmod(len(self) - 1, self.p.every)
        if not bars_since:
            targets = np.roll(self.p.targets, self.p.turn * rebalances)
            for feed, target in zip(self.datas, targets, strict=True):
                self.order_target_percent(feed, target)


TWO = {"stocks": prices(600, first=300), "bonds": prices(600, seed=1, first=20)}


@pytest.mark.parametrize("every", [1, 21])
@pytest.mark.parametrize("order", [1, -1])
def test_a_fixed_mix_has_no_order_refused(order, every):
    frames = dict(list(TWO.items())[::order])
    result = walkfold.backtest(frames, strategy=Mix, params={"every": every})
    assert result.summary.orders.refused == 0
    np.testing.assert_allclose(result.positions[1::every] - [0.6, 0.4], 0, atol=0.02)


def test_a_rotation_earns_what_its_holdings_do():
    frames = {name: path_of(frame["close"], frame["close"].shift().bfill()) for name, frame in TWO.items()}
    result = run(frames, Mix, params={"targets": [1, 0], "turn": 1}, cash=1e10)
    returns = np.column_stack([frame["close"].pct_change()[1:] for frame in frames.values()])
    held = np.arange(len(returns)) // 21 % 2
    held_returns = returns[np.arange(len(held)), held]
    assert result.summary.performance.total_return == pytest.approx(np.prod(1 + held_returns) - 1, abs=1e-5)


def test_a_limit_order_is_funded_by_a_sale_that_is_sent_after_it():
    class Limits(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(self.data1, size=10_000)
            if len(self) == 3:
                self.buy(self.data0, size=10_000, exectype=bt.Order.Limit, price=10)
                self.sell(self.data1, size=10_000, exectype=bt.Order.Limit, price=10)

    assert list(run({"A": flat(10, 6), "B": flat(10, 6)}, Limits).positions.iloc[-1]) == [1, 0]


def test_a_sale_at_a_limit_that_is_never_reached_funds_no_market_order():
    class Hopeful(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(self.data1, size=10_000)
            if len(self) == 3:
                self.sell(self.data1, size=10_000, exectype=bt.Order.Limit, price=20)
                self.buy(self.data0, size=10_000)
                self.buy(self.data0, size=1)

    result = run({"A": flat(10, 6), "B": flat(10, 6)}, Hopeful)
    assert (list(result.fills["size"]), result.summary.orders.refusals) == ([10_000, 1], {"cash": 1})
    assert "Too little cash: 1. Order less, or allow a loan: --max-exposure" in " ".join(result.summary.findings)


def test_a_limit_order_does_not_fill_on_the_bar_that_stands_over_a_holiday():
    class Late(bt.Strategy):
        def next(self):
            if len(self) == 2:
                self.buy(size=1, exectype=bt.Order.Limit, price=9)

    holed = path_of([10, 10, 10, 10, 10], [10, 8, 10, 10, 10])
    assert run({"A": holed.drop(holed.index[2]), "B": flat(10, 5)}, Late).fills.empty


class Switch(bt.Strategy):
    """Holds the first feed, and from the tenth bar on asks for the second on every bar."""

    def next(self):
        wanted = self.data1 if len(self) >= 10 else self.data0
        for feed in self.datas[::-1]:
            self.order_target_percent(feed, 1 if feed is wanted else 0)


def test_a_purchase_waits_for_the_sale_that_a_holiday_puts_off():
    days = flat(10, 20).index
    result = run({"A": flat(10, 20).drop(days[10:13]), "B": flat(20, 20)}, Switch)
    assert result.fills[["time", "size"]][1:].to_numpy().tolist() == [[days[13], 5000], [days[13], -10_000]]
    assert result.summary.orders.refused == 0


def test_a_delisted_position_is_settled_and_its_money_is_free_after_ninety_days():
    frames = {"A": path_of([10] * 9 + [12], [10] * 10), "B": flat(20, 100)}
    last = frames["A"].index[-1]
    result = run(frames, Switch)
    assert result.trades.iloc[0][["exit_time", "exit_price", "exit_reason"]].tolist() == [last, 12, "delisting"]
    assert result.equity["exposure"].max() == pytest.approx(1)
    assert set(result.equity.set_index("time")["cash"][last : last + pd.Timedelta(days=90)]) == {120_000}
    assert 90 < (result.fills["time"][2] - last).days < 97
    assert result.fills["size"][2] == 6000
    assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)
    assert "A ended on" in " ".join(result.summary.findings)
    assert result.summary.orders.refusals["ended"] == 1


def test_no_order_foresees_the_end_of_a_symbol():
    frames = {name: frame for name, frame in ragged().items() if name != "late"}
    params = {"targets": [0.9, 0, 0], "turn": 1, "every": 7}
    assert walkfold.audit(frames, strategy=Mix, params=params, cuts=12).passed


def test_orders_before_the_start_are_reported():
    class Once(bt.Strategy):
        def prenext(self):
            self.next()

        def next(self):
            if len(self) == 1:
                self.buy()

    result = walkfold.backtest(prices(), strategy=Once, start="2015-06-01")
    assert result.summary.orders.refusals == {"before-start": 1}
    assert "Sent before --start: 1. For the strategy to begin there" in result.summary.findings[0]


class Haphazard(bt.Strategy):
    """Sends orders of every kind at random, and cancels some."""

    params = (("seed", 0),)

    def start(self):
        self.random = np.random.default_rng(self.p.seed)
        self.sent = []

    def prenext(self):
        self.next()

    def next(self):
        random = self.random
        feed = self.datas[random.integers(len(self.datas))]
        if not len(feed):
            return
        close = feed.close[0]
        size = int(random.integers(1, 30))
        send = self.buy if random.random() < 0.6 else self.sell
        kinds = [
            lambda: self.order_target_percent(feed, random.uniform(-0.2, 0.7)),
            lambda: send(feed, size=size, exectype=bt.Order.Limit, price=close),
            lambda: send(feed, size=size, exectype=bt.Order.StopTrail, trailpercent=0.01),
            lambda: send(feed, size=size, exectype=bt.Order.Close),
            lambda: self.buy_bracket(
                feed, size=9 * size, exectype=bt.Order.Market, stopprice=0.98 * close, limitprice=1.02 * close
            )[0],
            lambda: self.close(feed),
            lambda: self.broker.add_cash(500),
            self.cancel_latest,
        ]
        act = kinds[random.integers(len(kinds))]
        order = act()
        if isinstance(order, bt.Order):
            self.sent.append(order)

    def cancel_latest(self):
        if self.sent:
            self.cancel(self.sent.pop())


@pytest.mark.parametrize("seed", range(8))
def test_the_books_balance_whatever_is_ordered_on_ragged_data(seed):
    options = {"risk_free": 0.03, "borrow_bps": 200, "min_fee": 1, "cash": 20_000}
    if seed % 2:
        options["multiplier"] = {"holed": 5, "ended": 3}
        options["margin"] = {"holed": 40, "ended": 50}
    if seed % 4 > 1:
        options["max_volume"] = 0.001
    result = walkfold.backtest(ragged(seed, 400), strategy=Haphazard, params={"seed": seed}, **options)
    assert result.summary.orders.filled > 50
    assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)
    assert not result.positions["ended"].iloc[-1]


def fills_of(frames, plan, **options):
    """Run a strategy that does `plan[n]` to its last feed at its nth close, and return the sizes that were filled."""

    class Planned(bt.Strategy):
        def next(self):
            if len(self) in plan:
                plan[len(self)](self, self.datas[-1])

    return run(frames, Planned, **options).fills["size"].tolist()


WITH_HOLIDAY = {"A": flat(100, 20), "B": flat(100, 20).drop(flat(100, 20).index[10])}


def test_an_order_that_is_no_repeat_adds_to_one_that_waits():
    plan = {2: lambda s, b: s.buy(b, size=500), 10: lambda s, b: s.close(b), 11: lambda s, b: s.sell(b, size=100)}
    assert fills_of(WITH_HOLIDAY, plan) == [500, -500, -100]
    plan = {5: lambda s, b: s.buy(size=300), 6: lambda s, b: s.buy(size=300)}
    assert sum(fills_of(flat(100, 20).assign(volume=1000), plan, max_volume=0.1)) == 600


@pytest.mark.parametrize(("last", "held"), [(0, 0), (0.5, 500), (0.8, 800)])
def test_the_latest_target_replaces_orders_that_wait_over_a_holiday(last, held):
    targets = {2: 0.5, 10: 0.1, 11: last}
    plan = {bar: lambda s, b, target=target: s.order_target_percent(b, target) for bar, target in targets.items()}
    assert sum(fills_of(WITH_HOLIDAY, plan)) == pytest.approx(held, abs=1)


def test_a_target_of_nothing_cancels_an_entry_that_waits():
    plan = {10: lambda s, b: s.order_target_percent(b, 0.9), 11: lambda s, b: s.order_target_size("B", 0)}
    assert fills_of(WITH_HOLIDAY, plan) == []


def test_a_sale_at_the_sessions_close_funds_nothing_before_it():
    times = pd.DatetimeIndex([f"2020-01-0{day} {hour}:00" for day in (6, 7, 8) for hour in range(10, 16)])
    frame = flat(100, len(times)).set_axis(times)

    def switch(strategy, feed):
        strategy.close(strategy.datas[0], exectype=bt.Order.Close)
        strategy.buy(feed, size=900)

    class Planned(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(size=900)
            elif len(self) == 7:
                switch(self, self.datas[1])

    result = run({"A": frame, "B": frame}, Planned)
    assert result.fills["size"].tolist() == [900, -900, 900]
    assert result.equity["cash"].min() > 0


def test_cancelling_on_the_bar_of_sending_is_ignored_as_in_backtrader():
    assert fills_of(flat(100, 20), {5: lambda s, b: s.cancel(s.buy(size=10))}) == [10]


def test_cancelling_an_order_that_waits_for_cash_cancels_its_group():
    sent = []

    def switch(strategy, feed):
        strategy.close(feed)
        sent.append(strategy.buy(size=900, exectype=bt.Order.Limit, price=101))
        strategy.buy(size=50, exectype=bt.Order.Limit, price=101, oco=sent[0])

    plan = {2: lambda s, b: s.buy(b, size=990), 10: switch, 11: lambda s, b: s.cancel(sent[0])}
    assert fills_of(WITH_HOLIDAY, plan) == [990, -990]
