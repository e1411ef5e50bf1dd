"""The import of backtrader, and every use of its private names. What is here follows backtrader 1.9.78.123."""

import warnings
from collections.abc import Callable
from datetime import tzinfo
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


def open_in_use(feed: Any) -> float:
    """Return the open at which a simulated broker fills.

    Parameters
    ----------
    feed : backtrader feed
        The broker prefers its ``tick_`` prices to its lines.
    """
    return float(vars(feed).get("tick_open") or feed.lines.open[0])


class _NextAtOtherOpens:
    """Stands in for a broker's ``next``."""

    def __init__(self, broker: Any) -> None:
        self._broker = broker
        self.opens: dict[int, tuple[Any, Callable[[], float]]] = {}

    def __call__(self) -> None:
        for feed, open_of_bar in self.opens.values():
            lines = feed.lines
            if len(lines.close):
                open_ = open_of_bar()
                feed.tick_open = open_ = open_ if open_ > 0 else lines.close[0]
                feed.tick_high, feed.tick_low = max(lines.high[0], open_), min(lines.low[0], open_)
        type(self._broker).next(self._broker)


def replace_opens(broker: Any, feed: Any, open_of_bar: Callable[[], float]) -> None:
    """Until `restore_opens`, have a simulated broker fill market orders at another open. The lines are left alone.

    Parameters
    ----------
    broker : backtrader broker
        Its ``next`` is wrapped.
    feed : backtrader feed
        Its ``tick_`` prices are set before each bar's orders fill.
    open_of_bar : callable
        Returns the open of the feed's current bar, or NaN for its close.
    """
    vars(broker).setdefault("next", _NextAtOtherOpens(broker)).opens[id(feed)] = (feed, open_of_bar)


def restore_opens(broker: Any) -> None:
    """Undo `replace_opens` for every feed.

    Parameters
    ----------
    broker : backtrader broker
        One that was left alone stays so.
    """
    if isinstance(vars(broker).get("next"), _NextAtOtherOpens):
        for feed, _ in vars(broker).pop("next").opens.values():
            feed.tick_open = feed.tick_high = feed.tick_low = None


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

    def _execute(self, order: Any, ago: int | None = None, price: float | None = None, **rest: Any) -> Any:
        # backtrader refuses any fill that leaves cash below zero, so lend enough for the moment it looks.
        loan: float = max(-self.cash, 0.0) + 2 * abs(order.executed.remsize) * (price or 0.0)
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
        # Copying each bar into the tick_* attributes is a tenth of a run. Without them the broker reads the lines.
        super().advance(size, datamaster, ticks=ticks and "tick_last" in vars(self))


class Strategy(bt.Strategy):
    """A strategy whose hooks run though a subclass replaces ``__init__``, ``start`` and ``stop``."""

    def _start(self) -> None:
        self._before_start()
        super()._start()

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
    """An indicator that a plot labels with its `model` alone, and not with every param."""

    def _plotlabel(self) -> list[Any]:
        return [self.p.model]
