"""The import of backtrader, and every use of its private names. What is here follows backtrader 1.9.78.123."""

import math
import warnings
from collections.abc import Callable
from datetime import tzinfo
from functools import partialmethod
from typing import Any

with warnings.catch_warnings():
    # Its source warns on Python 3.12 and later.
    warnings.simplefilter("ignore", SyntaxWarning)
    warnings.simplefilter("ignore", DeprecationWarning)
    import backtrader as bt

__all__ = ["bt"]


def symbol_of(feed: Any, position: int = 0) -> str:
    """Return a feed's name.

    Parameters
    ----------
    feed : backtrader feed
        Named in ``adddata``, or not at all.
    position : int
        Its place among the feeds, which gives ``data``, ``data1`` and so on to those without a name.
    """
    return str(feed._name or f"data{position or ''}")


def stated_zone(feed: Any) -> tzinfo | None:
    """Return the time zone that a feed was given, if any.

    Parameters
    ----------
    feed : backtrader feed
        One that has been started.
    """
    zone: tzinfo | None = feed._tz
    return zone


def timeframe_of(feed: Any) -> tuple[int, int]:
    """Return a feed's timeframe and compression.

    Parameters
    ----------
    feed : backtrader feed
        If it is resampled, those of the bars that it delivers.
    """
    return feed._timeframe, feed._compression


def filters_of(feed: Any) -> list[Any]:
    """Return the filters that a feed's bars go through.

    Parameters
    ----------
    feed : backtrader feed
        Resampling counts as a filter.
    """
    return [entry[0] for entry in feed._filters]


def add_first_filter(feed: Any, function: Callable[[Any], bool]) -> None:
    """Have a function see each bar before any other filter does.

    Parameters
    ----------
    feed : backtrader feed
        One that is not preloaded.
    function : callable
        Takes the feed, and returns whether it has removed the bar.
    """
    feed._filters.insert(0, (function, (), {}))


def position_feed(feed: Any) -> Any:
    """Return the feed in which a broker keeps the position of a feed's orders.

    Parameters
    ----------
    feed : backtrader feed
        It is its own, unless it was told to ``compensate`` another.
    """
    return feed if feed._compensate is None else feed._compensate


def is_backfilling(feed: Any) -> bool:
    """Tell whether a live feed's current bar is history, on which no order can fill.

    Parameters
    ----------
    feed : backtrader feed
        One that is not live never backfills, though a broker's history calls itself ``DELAYED`` throughout.
    """
    while feed._clone:
        feed = feed.data
    if feed._laststatus == feed.LIVE or not (feed.islive() or feed._env.p.live):
        return False
    # The bars of `backfill_from` come before any notification.
    return bool(feed._laststatus == feed.DELAYED or getattr(feed.p, "backfill_from", None) is not None)


def has_traded(strategy: Any, feed: Any) -> bool:
    """Tell whether a strategy has had a fill in a feed.

    Parameters
    ----------
    strategy : backtrader.Strategy
        One that is running.
    feed : backtrader feed
        The feed that holds the position.
    """
    return any(traded is feed for traded in strategy._trades)


def order_group(broker: Any, order: Any) -> int:
    """Return a number that orders share if a fill of one cancels the others.

    Parameters
    ----------
    broker : backtrader broker
        Only a simulated one shows its OCO groups.
    order : backtrader.Order
        The stop and the limit of a bracket share their parent's number.
    """
    return int(order.parent.ref if order.parent else getattr(broker, "_ocos", {}).get(order.ref, order.ref))


def withdraw(broker: Any, order: Any) -> None:
    """Cancel an order, even one that a simulated broker has not looked at yet.

    Parameters
    ----------
    broker : backtrader broker
        The one that has it.
    order : backtrader.Order
        One that is alive.
    """
    if order in getattr(broker, "submitted", ()):
        broker.submitted.remove(order)
        broker.pending.append(order)
    broker.cancel(order)


class _OtherOpens:
    """Stands in for the method by which a simulated broker tries to fill an order."""

    def __init__(self, broker: Any) -> None:
        self._broker = broker
        self.opens: dict[int, Callable[[], float]] = {}

    def of(self, order: Any) -> float | None:
        if order.exectype != order.Market or id(order.data) not in self.opens:
            return None
        open_ = self.opens[id(order.data)]()
        return open_ if open_ > 0 else float(order.data.close[0])

    def __call__(self, order: Any) -> None:
        open_, feed = self.of(order), order.data
        if open_ is None:
            type(self._broker)._try_exec(self._broker, order)
        else:
            self._broker._try_exec_market(order, open_, max(feed.high[0], open_), min(feed.low[0], open_))


def replace_opens(broker: Any, feed: Any, open_of_bar: Callable[[], float]) -> None:
    """Until `restore_opens`, have a simulated broker fill market orders at another open.

    Parameters
    ----------
    broker : backtrader broker
        A real one is left alone.
    feed : backtrader feed
        Its lines are left alone, and stops and limits go on filling by them.
    open_of_bar : callable
        Returns the open of the feed's current bar, or NaN for its close.
    """
    if isinstance(broker, bt.brokers.BackBroker):
        vars(broker).setdefault("_try_exec", _OtherOpens(broker)).opens[id(feed)] = open_of_bar


def restore_opens(broker: Any) -> None:
    """Undo `replace_opens` for every feed.

    Parameters
    ----------
    broker : backtrader broker
        One that was left alone stays so.
    """
    vars(broker).pop("_try_exec", None)


def open_in_use(broker: Any, order: Any) -> float:
    """Return the open by which a simulated broker fills an order on the current bar.

    Parameters
    ----------
    broker : backtrader broker
        It prefers a replaced open to the feed's ``tick_open``, and that to the line.
    order : backtrader.Order
        One that has just filled.
    """
    replaced = vars(broker).get("_try_exec")
    return float((replaced and replaced.of(order)) or vars(order.data).get("tick_open") or order.data.lines.open[0])


def settle(broker: Any, feed: Any) -> float:
    """Close a position that no market order can close, and return its size.

    Parameters
    ----------
    broker : backtrader broker
        It turns the position into cash at the last close, free of costs, so that its equity does not change.
    feed : backtrader feed
        One that is on its last bar.
    """
    position = broker.getposition(feed)
    if not position.size or not hasattr(broker, "_get_value"):
        return 0.0
    size, equity = float(position.size), broker.getvalue()
    position.update(-size, feed.close[0])
    broker.cash += equity - broker._get_value()
    broker._get_value()
    return size


class LendingBroker(bt.brokers.BackBroker):
    """A broker that refuses no fill for want of cash, and keeps nothing of finished orders."""

    def revalue_if_idle(self) -> bool:
        """If no order waits, do the one thing that ``next`` would, and say so."""
        if self.pending or self.submitted or self._toactivate or self._userhist:
            return False
        self._get_value()
        return True

    def _loan_for(self, order: Any, price: float) -> float:
        cash: float = self.cash
        return max(-cash, 0.0) + 2 * abs(float(order.executed.remsize)) * price

    def _execute(self, order: Any, ago: int | None = None, price: float | None = None, **rest: Any) -> Any:
        # backtrader refuses any fill that leaves cash below zero, so lend enough for the moment it looks.
        loan = 0.0 if ago is None else self._loan_for(order, price or 0.0)
        self.cash += loan
        try:
            return super()._execute(order, ago, price, **rest)
        finally:
            self.cash -= loan

    def _bracketize(self, order: Any, cancel: bool = False) -> None:
        super()._bracketize(order, cancel)
        if not self._pchildren.get(order.ref):
            self._pchildren.pop(order.ref, None)


class FunctionCommission(bt.CommInfoBase):
    """The commission scheme of a stock, whose `function` takes a size and a price."""

    params = (("function", None), ("stocklike", True), ("percabs", True), ("commtype", bt.CommInfoBase.COMM_PERC))

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return float(self.p.function(size, price))


class Feed(bt.feed.DataBase):
    """A feed that implements `load_bar`."""

    def _load(self) -> bool:
        return bool(self.load_bar())

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        """Move on without copying the bar into the ``tick_`` prices, unless those are in use.

        Parameters
        ----------
        size, datamaster, ticks
            As for any backtrader feed.
        """
        if datamaster is not None or self.lines.lines[0].mode != bt.LineBuffer.UnBounded or "tick_last" in vars(self):
            super().advance(size, datamaster, ticks)
            return
        # backtrader's way is a quarter of a run. Without the tick_* attributes, the broker reads the lines.
        for line in self.lines.lines:
            line._idx += size
            line.lencount += size

    def __len__(self) -> int:
        count: int = self.lines.lines[0].lencount
        return count

    def advance_peek(self) -> float:
        stamps = self.lines.datetime
        is_last = stamps.lencount >= len(stamps.array) - stamps.extension
        stamp: float = math.inf if is_last else stamps.array[stamps._idx + 1]
        return stamp


class Strategy(bt.Strategy):
    """A strategy whose hooks run whichever of backtrader's methods a subclass replaces."""

    _sizer_was_set = False

    def setsizer(self, sizer: Any) -> Any:
        """Take a sizer, and remember that it is not the default.

        Parameters
        ----------
        sizer : backtrader.Sizer
            From ``addsizer``, or from the strategy itself.
        """
        self._sizer_was_set = True
        return super().setsizer(sizer)

    sizer = property(bt.Strategy.getsizer, setsizer)

    def _has_own_sizer(self) -> bool:
        return self._sizer_was_set or self._sizer.p.stake != 1

    def _start(self) -> None:
        self._before_start()
        super()._start()
        self._after_start()

    def _notify(self, qorders: Any = (), qtrades: Any = ()) -> None:
        # With `quicknotify` this is called for single orders too.
        if not qorders:
            self._before_next()
        super()._notify(qorders, qtrades)

    def _next_analyzers(self, minperstatus: int, once: bool = False) -> None:
        self._after_next(minperstatus <= 0)
        super()._next_analyzers(minperstatus, once)

    def _stop(self) -> None:
        self._before_stop()
        super()._stop()
        self._after_stop()

    def clear(self) -> None:
        super().clear()
        # backtrader keeps every notification and trade, at some 7 KB an order, and reads only the last trade.
        for order in self._orders:
            for trades in self._trades[order.data].values():
                del trades[:-1]
        self._orders.clear()


class ModelIndicator(bt.Indicator):
    """An indicator that steps through its input under ``runonce`` too. A plot labels it with its `model` alone."""

    def _step_through(self, start: int, end: int, step: str) -> None:
        # backtrader's own loop moves an input that is an indicator no further than the feed behind that has moved.
        for _ in range(start, min(end, self.buflen())):
            self.data.lines.advance()
            for indicator in self.getindicators():
                indicator.advance()
            self.lines.advance()
            getattr(self, step)()

    preonce = partialmethod(_step_through, step="prenext")
    oncestart = partialmethod(_step_through, step="nextstart")
    once = partialmethod(_step_through, step="next")

    def _plotlabel(self) -> list[Any]:
        return [self.p.model]


def declared_params(cls: type, base: type) -> set[str]:
    """Name the params that a class declares anew.

    Parameters
    ----------
    cls : type
        A strategy or indicator.
    base : type
        What this ancestor and those above it declare is left out.
    """
    return {name for owner in cls.__mro__[: cls.__mro__.index(base)] for name in vars(getattr(owner, "params", object))}


def params_of(cls: Any) -> dict[str, Any]:
    """Return the default of each param.

    Parameters
    ----------
    cls : type
        Any of backtrader's classes.
    """
    return dict(cls.params._getpairs())


def class_body(cls: type) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Return what a backtrader class declares, as its author wrote it, and its other members.

    Parameters
    ----------
    cls : type
        Its metaclass has turned each declaration into a class that exists in this process alone. For a class that is
        not backtrader's, None is returned.
    """
    if not isinstance(cls, bt.MetaParams):
        return None
    members = dict(vars(cls))
    declared: dict[str, Any] = {
        name: dict(members.pop(name)._getpairs()) for name in ("params", "linealias") if name in members
    }
    if "lines" in members:
        inherited = {name for base in cls.__bases__ if hasattr(base, "lines") for name in base.lines._getlines()}
        declared["lines"] = tuple(name for name in members.pop("lines")._getlines() if name not in inherited)
    return declared, {name: member for name, member in members.items() if name not in ("plotinfo", "plotlines")}


def minimum_periods(strategy: Any) -> list[int]:
    """Return how many bars of each feed a strategy waits for. Changing the list changes the wait.

    Parameters
    ----------
    strategy : backtrader.Strategy
        One whose analyzers are starting, or have started.
    """
    periods: list[int] = strategy._minperiods
    return periods


def minimum_period(lines: Any) -> int:
    """Return the number of the first bar with a value, counted from 1.

    Parameters
    ----------
    lines : feed, line or indicator
        An indicator's input, say.
    """
    return int(lines._minperiod)


def _maker_of(lines: Any) -> Any:
    """Return the feed, indicator or operation that fills some lines."""
    if isinstance(lines, bt.LineSeriesStub):
        lines = lines.lines[0]
    return lines._owner if type(lines) is bt.LineBuffer else lines


def feed_behind(lines: Any) -> Any:
    """Return the feed whose bars some lines follow.

    Parameters
    ----------
    lines : feed, line or indicator
        An indicator's input.
    """
    lines = _maker_of(lines)
    while not isinstance(lines, bt.AbstractDataBase):
        lines = _maker_of(lines._clock)
    return lines


def postpone(indicator: Any) -> None:
    """Lengthen a minimum period by one bar in mid-run, with those of all that depends on it.

    Parameters
    ----------
    indicator : backtrader.Indicator
        One that is on the first bar of its minimum period, and has no value yet.
    """
    before: dict[int, int] = {}

    def update(node: Any) -> int:
        inputs = [_maker_of(lines) for lines in vars(node).get("datas") or node._datas]
        was = max((before.get(id(lines), lines._minperiod) for lines in inputs), default=0)
        delay = max((lines._minperiod for lines in inputs), default=0) - was + (node is indicator)
        parts = [update(part) for part in vars(node).get("_lineiterators", {}).get(node.IndType, ())]
        before[id(node)] = node._minperiod
        node._minperiod = max([node._minperiod + delay, *parts])
        return int(node._minperiod)

    strategy = indicator._owner
    while not isinstance(strategy, bt.Strategy):
        strategy = strategy._owner
    for node in strategy.getindicators():
        update(node)
    strategy._periodset()
