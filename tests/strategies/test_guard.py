"""A strategy cannot read a bar that has not come."""

import math
from contextlib import suppress

import backtrader as bt
import pytest

import walkfold

from helpers import close_to, prices, ragged

FRAME = prices(150, [0.3]).assign(score=1.0)


def reading(read, when="next", prepare=lambda self: None):
    """Return a strategy that makes one read on each bar, and the list of what it saw."""
    seen = []
    return type("Reader", (bt.Strategy,), {"__init__": prepare, when: lambda self: seen.append(read(self))}), seen


class Tomorrow(bt.Indicator):
    lines = ("ahead",)

    def next(self):
        self.lines.ahead[0] = self.data.close[1]


def with_indicators(self):
    self.mean = bt.ind.SMA(period=3)
    self.shifted = bt.ind.SMA(self.data.close(1), period=3) > self.data.close
    self.cloud = bt.ind.Ichimoku()


def swallowed(self):
    with suppress(Exception):
        return self.data.close[1]


@pytest.mark.parametrize(
    "read",
    [
        lambda self: self.data.close[1],
        lambda self: self.data[2],
        lambda self: self.data.score[1],
        lambda self: self.data.high.get(ago=3, size=2),
        lambda self: self.data.close.getzero(0, 140),
        lambda self: self.mean[1],
        lambda self: bool(self.shifted),
        lambda self: self.shifted > 0,
        lambda self: self.cloud.chikou_span[0],
        swallowed,
    ],
)
def test_reading_a_later_bar_stops_the_run_and_names_the_line(read):
    strategy, _ = reading(read, prepare=with_indicators)
    with pytest.raises(walkfold.ModelError, match=r"Reader looks ahead on 2015-04-22: test_guard.py, line \d+, reads"):
        walkfold.backtest(FRAME, strategy=strategy)


@pytest.mark.parametrize("prepare", [lambda self: Tomorrow(), lambda self: self.data.close[50]])
def test_so_does_reading_one_in_an_indicator_or_while_the_strategy_is_built(prepare):
    def build(self):
        prepare(self)

    with pytest.raises(walkfold.ModelError, match="looks ahead"):
        walkfold.backtest(FRAME, strategy=reading(len, prepare=build)[0])


def test_a_sweep_and_an_audit_say_the_same():
    strategy, _ = reading(lambda self: self.data.close[1])
    with pytest.raises(walkfold.WalkfoldError, match="reads a later bar"):
        walkfold.sweep(FRAME, strategy=strategy, grid={"commission_bps": [1, 2]})
    audit = walkfold.audit(FRAME, strategy=strategy)
    assert not audit.passed
    assert "reads a later bar" in audit.verdict[0]


def test_the_past_of_a_line_that_is_plotted_backwards_can_be_read():
    strategy, seen = reading(lambda self: self.cloud.chikou_span[-26], prepare=with_indicators)
    walkfold.backtest(FRAME, strategy=strategy)
    assert seen == close_to(FRAME["close"][-len(seen) :])


def test_a_bar_before_the_first_is_nan_and_not_the_last():
    strategy, seen = reading(lambda self: self.data.close[-1])
    walkfold.backtest(FRAME, strategy=strategy)
    assert seen == close_to(FRAME["close"].shift())
    strategy, seen = reading(lambda self: self.getdatabyname("late").close[0], "prenext")
    walkfold.backtest(ragged(), strategy=strategy)
    assert len(seen) == 65
    assert all(map(math.isnan, seen))


@pytest.mark.parametrize("line", ["close", "high", "low", "volume", "score"])
def test_only_the_open_of_a_bar_is_known_in_next_open(line):
    strategy, seen = reading(lambda self: (self.data.open[0], getattr(self.data, line)[-1]), "next_open")
    walkfold.backtest(FRAME, strategy=strategy)
    assert seen == list(zip(FRAME["open"][1:], FRAME[line][:-1], strict=True))
    strategy, _ = reading(lambda self: getattr(self.data, line)[0], "next_open")
    with pytest.raises(walkfold.ModelError, match="before that bar has closed"):
        walkfold.backtest(FRAME, strategy=strategy)


def test_backtrader_sizes_an_order_in_next_open_by_the_open():
    strategy, _ = reading(lambda self: len(self) == 10 and self.order_target_value(target=50_000), "next_open")
    [fill] = walkfold.backtest(FRAME, strategy=strategy).fills.itertuples()
    assert (fill.time, fill.size) == (FRAME.index[10], 50_000 // FRAME["open"].iloc[10])


def test_closing_on_the_last_bar_is_honest():
    class Tidy(bt.Strategy):
        def next(self):
            self.order_target_size(target=0 if len(self.data) >= self.data.buflen() - 1 else 100)

    assert walkfold.backtest(FRAME, strategy=Tidy).fills["time"].tolist() == list(FRAME.index[[1, -1]])
    assert walkfold.audit(FRAME, strategy=Tidy, cuts=2).passed
