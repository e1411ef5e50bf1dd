"""The import of backtrader, and every use of its private names. What is here follows backtrader 1.9.78.123."""

import math
import warnings
from collections.abc import Callable
from datetime import tzinfo
from functools import partial, partialmethod
from typing import Any

from walkfold.strategies.funds import released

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


def is_past_warm_up(strategy: Any) -> bool:
    """Tell whether a strategy could trade at its latest close."""
    return not vars(strategy).get("_warming_up", strategy._minperstatus > 0)


def has_traded(strategy: Any, feed: Any) -> bool:
    """Tell whether a strategy has had a fill in a feed."""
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
    """Cancel an order, even one that a simulated broker has not looked at yet."""
    if order in getattr(broker, "submitted", ()):
        broker.submitted.remove(order)
        broker.pending.append(order)
    broker.cancel(order)


class _MarketFills:
    """Stands in for the method by which a simulated broker tries to fill a market order."""

    def __init__(self, broker: Any) -> None:
        self._broker = broker
        self.opens: dict[int, Callable[[], float]] = {}
        self.is_idle: dict[int, Callable[[], bool]] = {}

    def of(self, order: Any) -> float | None:
        if order.exectype != order.Market or id(order.data) not in self.opens:
            return None
        open_ = self.opens[id(order.data)]()
        return open_ if open_ > 0 else float(order.data.close[0])

    def __call__(self, order: Any, open_: float, high: float, low: float) -> None:
        if id(order.data) in self.is_idle and self.is_idle[id(order.data)]():
            return
        other = self.of(order)
        extremes = (high, low) if other is None else (max(high, other), min(low, other))
        type(self._broker)._try_exec_market(self._broker, order, other or open_, *extremes)


def replace_opens(broker: Any, feed: Any, open_of_bar: Callable[[], float]) -> None:
    """Until `restore_fills`, have a simulated broker fill market orders at another open.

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
        vars(broker).setdefault("_try_exec_market", _MarketFills(broker)).opens[id(feed)] = open_of_bar


def skip_idle_bars(broker: Any, feed: Any, is_idle: Callable[[], bool]) -> None:
    """Until `restore_fills`, have a simulated broker fill no market order on some of a feed's bars.

    Parameters
    ----------
    broker : backtrader broker
        A real one is left alone.
    """
    if isinstance(broker, bt.brokers.BackBroker):
        vars(broker).setdefault("_try_exec_market", _MarketFills(broker)).is_idle[id(feed)] = is_idle


def restore_fills(broker: Any) -> None:
    """Undo `replace_opens` and `skip_idle_bars` for every feed."""
    vars(broker).pop("_try_exec_market", None)


def open_in_use(broker: Any, order: Any) -> float:
    """Return the open by which a simulated broker fills an order on the current bar.

    Parameters
    ----------
    broker : backtrader broker
        It prefers a replaced open to the feed's ``tick_open``, and that to the line.
    """
    replaced = vars(broker).get("_try_exec_market")
    return float((replaced and replaced.of(order)) or vars(order.data).get("tick_open") or order.data.lines.open[0])


def settle(broker: Any, feed: Any) -> float:
    """Close a position that no market order can close, and return its size.

    Parameters
    ----------
    broker : backtrader broker
        It turns the position into cash at the last close, free of costs, so that its equity does not change.
    """
    position = broker.getposition(feed)
    if not position.size or not isinstance(broker, bt.brokers.BackBroker):
        return 0.0
    size = float(position.size)
    broker.cash += released(broker, feed, size)
    position.update(-size, feed.close[0])
    return size


def _shallow_copy(original: Any) -> Any:
    clone = object.__new__(type(original))
    clone.__dict__ = vars(original).copy()
    return clone


class LendingBroker(bt.brokers.BackBroker):
    """A broker that refuses no fill for want of cash, and keeps nothing of finished orders."""

    def revalue_if_idle(self) -> bool:
        """If no order waits, do the one thing that ``next`` would, and say so."""
        if self.pending or self.submitted or self._toactivate or self._userhist:
            return False
        self._get_value()
        return True

    def notify(self, order: Any) -> None:
        """Queue a copy of an order as it stands. The copy module would take a twentieth of a run over that.

        Parameters
        ----------
        order : backtrader.Order
            The order.
        """
        order.executed.markpending()
        # An order otherwise finds these among its params, after a failed look-up.
        order.data, order.owner, order.parent = order.p.data, order.p.owner, order.p.parent
        clone = _shallow_copy(order)
        clone.executed = _shallow_copy(order.executed)
        self.notifs.append(clone)

    def cash_to_come(self) -> float:
        """Return the cash that has been added, and that the next valuation will take in."""
        return float(sum(self._cash_addition))

    def refuse_for_margin(self, order: Any) -> None:
        """Turn down an order that has not been accepted, with any that hang on it.

        Parameters
        ----------
        order : backtrader.Order
            One that has been taken from those submitted.
        """
        if self._take_children(order) is not None:
            order.margin()
            self.notify(order)
            self._ococheck(order)
            self._bracketize(order, cancel=True)

    def _loan_for(self, order: Any, price: float) -> float:
        cash: float = self.cash
        scheme, size = self.getcommissioninfo(order.data), abs(float(order.executed.remsize))
        # Closing a future first pays what it has lost since its last close.
        worst = price + (0.0 if scheme.stocklike else self.positions[order.data].adjbase or 0.0)
        return float(max(-cash, 0.0) + 2 * (size * worst * scheme.p.mult + abs(scheme.getcommission(size, price))))

    def _filling(self, order: Any, fill: Callable[[], None]) -> None:
        """Try to fill an order. A subclass may set its terms around that."""
        fill()

    def _try_exec(self, order: Any) -> None:
        self._filling(order, partial(super()._try_exec, order))

    def fill_at(self, order: Any, quote: float, slips: bool) -> None:
        """Fill an order that has just been made, and cancel whatever the bar cannot take.

        Parameters
        ----------
        order : backtrader.Order
            Its type and its price play no part.
        quote : float
            The price before slippage.
        slips : bool
            Whether it pays any.
        """

        def fill() -> None:
            price = self._slip_up(math.inf, quote, slips) if order.isbuy() else self._slip_down(0.0, quote, slips)
            self._execute(order, ago=0, price=price)

        if not order.alive():
            return
        (self.submitted if order in self.submitted else self.pending).remove(order)
        self._filling(order, fill)
        if order.alive():
            self.pending.append(order)
            self.cancel(order)
        else:
            self._bracketize(order)
        self._get_value()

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
    """A commission scheme whose `function` takes a size and a price. Margin is cash only with `ties_up_cash`."""

    params = (
        ("function", None),
        ("ties_up_cash", False),
        ("stocklike", True),
        ("percabs", True),
        ("commtype", bt.CommInfoBase.COMM_PERC),
    )

    def getvaluesize(self, size: float, price: float) -> float:
        """Return the cash that a position takes."""
        return float(super().getvaluesize(size, price)) if self._stocklike or self.p.ties_up_cash else 0.0

    def _getcommission(self, size: float, price: float, pseudoexec: bool) -> float:
        return float(self.p.function(size, price))


class Feed(bt.feed.DataBase):
    """A feed that implements `load_bar`."""

    def _start(self) -> None:
        # A feed otherwise finds its lines after a failed look-up.
        for name in self.lines.getlinealiases():
            setattr(self, name, getattr(self.lines, name))
        super()._start()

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

    _is_in_one_block = False

    def _end_block(self) -> None:
        """Fill in the lines for the bars that have been stepped through while `_is_in_one_block`."""

    def _step_through(self, start: int, end: int, step: str) -> None:
        self._is_in_one_block = True
        # backtrader's own loop moves an input that is an indicator no further than the feed behind that has moved.
        for _ in range(start, min(end, self.buflen())):
            self.data.lines.advance()
            for indicator in self.getindicators():
                indicator.advance()
            self.lines.advance()
            getattr(self, step)()
        self._is_in_one_block = False
        self._end_block()

    preonce = partialmethod(_step_through, step="prenext")
    oncestart = partialmethod(_step_through, step="nextstart")
    once = partialmethod(_step_through, step="next")

    def _plotlabel(self) -> list[Any]:
        return [self.p.model]


def declared_params(cls: type, base: type) -> set[str]:
    """Name the params that a class declares anew.

    Parameters
    ----------
    base : type
        What this ancestor and those above it declare is left out.
    """
    return {name for owner in cls.__mro__[: cls.__mro__.index(base)] for name in vars(getattr(owner, "params", object))}


def params_of(cls: Any) -> dict[str, Any]:
    """Return the default of each param."""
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
    """Return the number of the first bar with a value, counted from 1."""
    return int(lines._minperiod)


def _maker_of(lines: Any) -> Any:
    """Return the feed, indicator or operation that fills some lines."""
    if isinstance(lines, bt.LineSeriesStub):
        lines = lines.lines[0]
    return lines._owner if type(lines) is bt.LineBuffer else lines


def feed_behind(lines: Any) -> Any:
    """Return the feed whose bars some lines follow."""
    lines = _maker_of(lines)
    while not isinstance(lines, bt.AbstractDataBase):
        lines = _maker_of(lines._clock)
    return lines


def reads_ahead(lines: Any) -> bool:
    """Tell whether lines are built on a later bar's value, as ``close(1)`` is. Code that indexes one cannot be seen.

    Parameters
    ----------
    lines : backtrader lines
        An indicator, whose first line counts, or a line or an operation.
    """
    line, maker = lines.lines[0], _maker_of(lines)
    if isinstance(maker, bt.AbstractDataBase):
        return False
    parts = vars(maker).get("_lineiterators", {}).get(bt.Indicator.IndType, ())
    bound = [output for part in parts for output in part.lines if any(line is other for other in output.bindings)]
    inputs = vars(maker).get("datas") or vars(maker).get("_datas", ())
    return vars(maker).get("ago", 0) > 0 or any(map(reads_ahead, [*inputs, *bound]))


def line_name(lines: Any) -> str:
    """Name a feed's line or an indicator's, or else an operation."""
    maker = _maker_of(lines)
    if isinstance(maker, bt.LineActions):
        return "operation"
    names = [name for name in maker.lines.getlinealiases() if getattr(maker.lines, name) is lines.lines[0]]
    if isinstance(maker, bt.AbstractDataBase):
        return f"{symbol_of(maker)}.{names[0]}"
    return type(maker).__name__ if maker is lines else f"{type(maker).__name__}.{names[0]}"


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
