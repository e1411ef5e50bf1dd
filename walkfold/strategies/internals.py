"""The import of backtrader, and every use of its private names. What is here follows backtrader 1.9.78.123."""

import math
import warnings
from collections.abc import Callable
from datetime import tzinfo
from functools import partial, partialmethod
from typing import Any, NamedTuple

from walkfold.strategies.funds import released

with warnings.catch_warnings():
    # Its source warns on Python 3.12 and later.
    warnings.simplefilter("ignore", SyntaxWarning)
    warnings.simplefilter("ignore", DeprecationWarning)
    import backtrader as bt

__all__ = ["bt"]


def symbol_of(feed: Any, position: int = 0) -> str:
    """Return a feed's name. Unnamed feeds are ``data``, ``data1`` and so on, by their position in the Cerebro."""
    if feed._name:
        return str(feed._name)
    return f"data{position}" if position else "data"


def stated_zone(feed: Any) -> tzinfo | None:
    """Return the time zone that a feed was given, if any. The feed must have been started."""
    zone: tzinfo | None = feed._tz
    return zone


def timeframe_of(feed: Any) -> tuple[int, int]:
    """Return the timeframe and compression of the bars that a feed delivers, after any resampling."""
    return feed._timeframe, feed._compression


def filters_of(feed: Any) -> list[Any]:
    """Return the filters that a feed's bars go through. Resampling counts as one."""
    return [function for function, _args, _kwargs in feed._filters]


def add_first_filter(feed: Any, function: Callable[[Any], bool]) -> None:
    """Have a function see each bar of a feed that is not preloaded, before any other filter does.

    The function takes the feed, and returns whether it has removed the bar.
    """
    feed._filters.insert(0, (function, (), {}))


def position_feed(feed: Any) -> Any:
    """Return the feed under which a broker books a feed's orders: itself, unless it must ``compensate`` another."""
    return feed if feed._compensate is None else feed._compensate


def is_backfilling(feed: Any) -> bool:
    """Tell whether a live feed's current bar is history, on which no order can fill.

    A feed that is not live never backfills, though a broker's historical feed reports ``DELAYED`` throughout.
    """
    while feed._clone:
        feed = feed.data
    if feed._laststatus == feed.LIVE:
        return False
    if not (feed.islive() or feed._env.p.live):
        return False
    if feed._laststatus == feed.DELAYED:
        return True
    # The bars of `backfill_from` come before any notification.
    return getattr(feed.p, "backfill_from", None) is not None


def is_past_warm_up(strategy: Any) -> bool:
    """Tell whether a strategy could trade at its latest close."""
    # walkfold's strategies track their own warm-up. Any other waits only for backtrader's minimum period.
    in_minimum_period = strategy._minperstatus > 0
    return not vars(strategy).get("_warming_up", in_minimum_period)


def has_traded(strategy: Any, feed: Any) -> bool:
    """Tell whether a strategy has had a fill in a feed."""
    return any(traded is feed for traded in strategy._trades)


def order_group(broker: Any, order: Any) -> int:
    """Return a number that orders share if a fill of one cancels the others (an OCO group).

    A bracket's stop and limit share their parent's number. Only a simulated broker reveals its other groups.
    """
    if order.parent:
        return int(order.parent.ref)
    groups = getattr(broker, "_ocos", {})
    return int(groups.get(order.ref, order.ref))


def withdraw(broker: Any, order: Any) -> None:
    """Cancel an order, even one that a simulated broker has not looked at yet."""
    if order in getattr(broker, "submitted", ()):
        broker.submitted.remove(order)
        broker.pending.append(order)
    broker.cancel(order)


class _MarketFills:
    """Stands in for the method by which a simulated broker tries to fill a market order.

    Its two dicts hold the callbacks of `replace_opens` and `skip_idle_bars`, by the id of the feed.
    """

    def __init__(self, broker: Any) -> None:
        self._broker = broker
        self.opens: dict[int, Callable[[], float]] = {}
        self.is_idle: dict[int, Callable[[], bool]] = {}

    def replaced_open(self, order: Any) -> float | None:
        """Return the price that replaces the current bar's open for an order, or None if the open stands."""
        if order.exectype != order.Market or id(order.data) not in self.opens:
            return None
        open_ = self.opens[id(order.data)]()
        return open_ if open_ > 0 else float(order.data.close[0])

    def __call__(self, order: Any, open_: float, high: float, low: float) -> None:
        is_idle = self.is_idle.get(id(order.data))
        if is_idle and is_idle():
            return
        price = self.replaced_open(order)
        if price is not None:
            open_ = price or open_
            # backtrader limits slippage to the bar's range, which must therefore include the price.
            high = max(high, price)
            low = min(low, price)
        type(self._broker)._try_exec_market(self._broker, order, open_, high, low)


def _market_fills(broker: Any) -> _MarketFills:
    """Return a simulated broker's `_MarketFills`, which is installed on first use."""
    fills: _MarketFills = vars(broker).setdefault("_try_exec_market", _MarketFills(broker))
    return fills


def replace_opens(broker: Any, feed: Any, open_of_bar: Callable[[], float]) -> None:
    """Until `restore_fills`, have a simulated broker fill market orders at another open. A real one is left alone.

    `open_of_bar` returns the open of the feed's current bar, or NaN to fill at its close. The feed's lines do not
    change, and stops and limits go on filling by them.
    """
    if isinstance(broker, bt.brokers.BackBroker):
        _market_fills(broker).opens[id(feed)] = open_of_bar


def skip_idle_bars(broker: Any, feed: Any, is_idle: Callable[[], bool]) -> None:
    """Until `restore_fills`, have a simulated broker fill no market order on idle bars. A real one is left alone."""
    if isinstance(broker, bt.brokers.BackBroker):
        _market_fills(broker).is_idle[id(feed)] = is_idle


def restore_fills(broker: Any) -> None:
    """Undo `replace_opens` and `skip_idle_bars` for every feed."""
    vars(broker).pop("_try_exec_market", None)


def open_in_use(broker: Any, order: Any) -> float:
    """Return the open by which a simulated broker fills an order on the current bar.

    That is the replaced open if there is one, else the feed's ``tick_open``, else its open line.
    """
    fills = vars(broker).get("_try_exec_market")
    replaced = fills.replaced_open(order) if fills else None
    tick_open = vars(order.data).get("tick_open")
    return float(replaced or tick_open or order.data.lines.open[0])


def settle(broker: Any, feed: Any) -> float:
    """Close a position that no market order can close, and return its size.

    A simulated broker turns it into cash at the last close, free of costs, so that equity does not change.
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
        """If no order waits, revalue the account, which is all that ``next`` would do. Return whether none did."""
        if self.pending or self.submitted or self._toactivate or self._userhist:
            return False
        self._get_value()
        return True

    def notify(self, order: Any) -> None:
        """Queue a copy of an order as it stands. backtrader's way, with the copy module, would take 5% of a run.

        Parameters
        ----------
        order : backtrader.Order
            The order.
        """
        order.executed.markpending()
        # An order otherwise finds these among its params, after a failed look-up.
        order.data = order.p.data
        order.owner = order.p.owner
        order.parent = order.p.parent
        clone = _shallow_copy(order)
        clone.executed = _shallow_copy(order.executed)
        self.notifs.append(clone)

    def cash_to_come(self) -> float:
        """Return the cash that has been added, and that the next valuation will take in."""
        return float(sum(self._cash_addition))

    def refuse_for_margin(self, order: Any) -> None:
        """Refuse an order that has not been accepted, and cancel the rest of its bracket or OCO group.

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
        """Return a loan that is ample for a fill: any debt, plus twice the fill's notional value and commission."""
        scheme = self.getcommissioninfo(order.data)
        size = abs(float(order.executed.remsize))
        worst_price = price
        if not scheme.stocklike:
            # Closing a future first pays what it has lost since its last close.
            worst_price += self.positions[order.data].adjbase or 0.0
        notional = size * worst_price * scheme.p.mult
        commission = abs(scheme.getcommission(size, price))
        cash: float = self.cash
        debt = max(-cash, 0.0)
        return float(debt + 2 * (notional + commission))

    def _attempt_fill(self, order: Any, fill: Callable[[], None]) -> None:
        """Call `fill`, which tries to fill the order. A subclass may apply the order's costs around that call."""
        fill()

    def _try_exec(self, order: Any) -> None:
        self._attempt_fill(order, partial(super()._try_exec, order))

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

        def slipped_price() -> Any:
            # The first argument would cap the slippage, and these values set no cap.
            if order.isbuy():
                return self._slip_up(math.inf, quote, slips)
            return self._slip_down(0.0, quote, slips)

        def fill() -> None:
            self._execute(order, ago=0, price=slipped_price())

        if not order.alive():
            return
        if order in self.submitted:
            self.submitted.remove(order)
        else:
            self.pending.remove(order)
        self._attempt_fill(order, fill)
        if order.alive():
            self.pending.append(order)
            self.cancel(order)
        else:
            self._bracketize(order)
        self._get_value()

    def _execute(self, order: Any, ago: int | None = None, price: float | None = None, **rest: Any) -> Any:
        # backtrader refuses any fill that leaves cash below zero, so lend enough for the length of the call.
        # Without `ago`, the call is only its check of a submitted order.
        loan = 0.0 if ago is None else self._loan_for(order, price or 0.0)
        self.cash += loan
        try:
            return super()._execute(order, ago, price, **rest)
        finally:
            self.cash -= loan

    def _bracketize(self, order: Any, cancel: bool = False) -> None:
        super()._bracketize(order, cancel)
        # backtrader would keep an empty queue of children for every order.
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
        if self._stocklike or self.p.ties_up_cash:
            return float(super().getvaluesize(size, price))
        return 0.0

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
        keeps_all_bars = self.lines.lines[0].mode == bt.LineBuffer.UnBounded
        if datamaster is not None or not keeps_all_bars or "tick_last" in vars(self):
            super().advance(size, datamaster, ticks)
            return
        # backtrader's way takes a quarter of a run. Without the tick_* attributes, the broker reads the lines.
        for line in self.lines.lines:
            line._idx += size
            line.lencount += size

    def __len__(self) -> int:
        count: int = self.lines.lines[0].lencount
        return count

    def advance_peek(self) -> float:
        stamps = self.lines.datetime
        is_last = stamps.lencount >= len(stamps.array) - stamps.extension
        if is_last:
            return math.inf
        stamp: float = stamps.array[stamps._idx + 1]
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
        self._after_next(reached_next=minperstatus <= 0)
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
        """Call the method named `step` on each bar of a range, and then `_end_block`.

        backtrader's own loop will not do: it advances an input that is an indicator only as far as that input's feed.
        """
        self._is_in_one_block = True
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
    """Name the params that a class declares, leaving out what it merely inherits from `base` and above."""
    below_base = cls.__mro__[: cls.__mro__.index(base)]
    names: set[str] = set()
    for owner in below_base:
        names.update(vars(getattr(owner, "params", object)))
    return names


def params_of(cls: Any) -> dict[str, Any]:
    """Return the default of each param."""
    return dict(cls.params._getpairs())


def class_body(cls: type) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Return a backtrader class's declarations, as its author wrote them, and its other members.

    backtrader's metaclass turns each declaration, such as ``params`` or ``lines``, into a class that exists in this
    process alone. This undoes that. For a class that is not backtrader's, it returns None.
    """
    if not isinstance(cls, bt.MetaParams):
        return None
    members = dict(vars(cls))
    declarations: dict[str, Any] = {}
    for name in ("params", "linealias"):
        if name in members:
            declarations[name] = dict(members.pop(name)._getpairs())
    if "lines" in members:
        bases = [base for base in cls.__bases__ if hasattr(base, "lines")]
        inherited = {name for base in bases for name in base.lines._getlines()}
        line_names = members.pop("lines")._getlines()
        declarations["lines"] = tuple(name for name in line_names if name not in inherited)
    for name in ("plotinfo", "plotlines"):
        members.pop(name, None)
    return declarations, members


def minimum_periods(strategy: Any) -> list[int]:
    """Return how many bars of each feed a strategy waits for. Changing the list changes the wait.

    They are known once the strategy's analyzers are starting.
    """
    periods: list[int] = strategy._minperiods
    return periods


def minimum_period(lines: Any) -> int:
    """Return the number of the first bar with a value, counted from 1."""
    return int(lines._minperiod)


def _producer_of(lines: Any) -> Any:
    """Return the feed, indicator or operation that fills some lines."""
    if isinstance(lines, bt.LineSeriesStub):
        lines = lines.lines[0]
    return lines._owner if isinstance(lines, bt.LineBuffer) and not isinstance(lines, bt.LineActions) else lines


def feed_behind(lines: Any) -> Any:
    """Return the feed whose bars some lines follow."""
    lines = _producer_of(lines)
    while not isinstance(lines, bt.AbstractDataBase):
        lines = _producer_of(lines._clock)
    return lines


def bars_ahead(lines: Any, known: dict[int, int] | None = None) -> int:
    """Return how far ahead a line, an operation or an indicator's first line is built, which is 1 for ``close(1)``.

    It follows the line back through its inputs, and through any inner indicator that is bound to it, adding up the
    delays. It cannot see code that indexes a later bar. `known` keeps the answers by the id of the line.
    """
    known = {} if known is None else known
    line = lines.lines[0]
    producer = _producer_of(lines)
    if isinstance(producer, bt.AbstractDataBase):
        return 0
    if id(line) not in known:
        attributes = vars(producer)
        sources = list(attributes.get("datas") or attributes.get("_datas", ()))
        for inner in attributes.get("_lineiterators", {}).get(bt.Indicator.IndType, ()):
            sources += [output for output in inner.lines if any(line is bound for bound in output.bindings)]
        furthest = max((bars_ahead(source, known) for source in sources), default=0)
        delay = attributes.get("ago", 0) if isinstance(producer, bt.LineActions) else 0
        known[id(line)] = max(furthest + delay, 0)
    return known[id(line)]


def line_name(lines: Any) -> str:
    """Return a name for some lines, such as ``data.close``, ``RSI``, ``MACD.signal`` or just ``operation``."""
    producer = _producer_of(lines)
    if isinstance(producer, bt.LineActions):
        return "operation"
    line = lines.lines[0]
    names = [name for name in producer.lines.getlinealiases() if getattr(producer.lines, name) is line]
    if isinstance(producer, bt.AbstractDataBase):
        return f"{symbol_of(producer)}.{names[0]}"
    if producer is lines:
        return type(producer).__name__
    return f"{type(producer).__name__}.{names[0]}"


class LinePlot(NamedTuple):
    """What an indicator's ``plotlines`` say of one line. `method` and `linestyle` are matplotlib's."""

    name: str
    is_skipped: bool
    method: str
    linestyle: str


def line_plot(indicator: Any, number: int) -> LinePlot:
    """Return the plotting options of an indicator's line, which may be declared by its number or by its alias."""
    alias = indicator.lines.getlinealiases()[number]
    options = getattr(indicator.plotlines, f"_{number}", None) or getattr(indicator.plotlines, alias, None)
    return LinePlot(
        name=getattr(options, "_name", ""),
        is_skipped=getattr(options, "_plotskip", False),
        method=getattr(options, "_method", "plot"),
        linestyle=getattr(options, "ls", getattr(options, "linestyle", "-")),
    )


def prepare_plot(indicator: Any) -> None:
    """Let an indicator finish its ``plotinfo``, as backtrader does just before it draws."""
    indicator._plotinit()


def postpone(indicator: Any) -> None:
    """Lengthen an indicator's minimum period by one bar in mid-run, with those of all that depends on it.

    The indicator must be on the bar where its minimum period ends, and have no value yet. The strategy's indicators
    are visited in the order of their creation, so inputs come first. Each is delayed as much as its slowest input
    was, and waits at least as long as its inner indicators.
    """
    old_periods: dict[int, int] = {}

    def update(node: Any) -> int:
        inputs = [_producer_of(lines) for lines in vars(node).get("datas") or node._datas]
        old_wait = max((old_periods.get(id(lines), lines._minperiod) for lines in inputs), default=0)
        new_wait = max((lines._minperiod for lines in inputs), default=0)
        delay = new_wait - old_wait
        if node is indicator:
            delay += 1
        inner_nodes = vars(node).get("_lineiterators", {}).get(node.IndType, ())
        inner_periods = [update(inner) for inner in inner_nodes]
        old_periods[id(node)] = node._minperiod
        node._minperiod = max([node._minperiod + delay, *inner_periods])
        return int(node._minperiod)

    strategy = indicator._owner
    while not isinstance(strategy, bt.Strategy):
        strategy = strategy._owner
    for node in strategy.getindicators():
        update(node)
    strategy._periodset()
