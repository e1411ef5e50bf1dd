"""Every use of backtrader's private names."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

with warnings.catch_warnings():
    warnings.simplefilter("ignore", SyntaxWarning)
    warnings.simplefilter("ignore", DeprecationWarning)
    import backtrader as bt

__all__ = ["bt"]


class _Next:
    """Stands in for a broker's ``next``. The broker prefers a feed's ``tick_`` prices to its lines."""

    def __init__(self, broker: Any) -> None:
        self._broker = broker
        self.opens: dict[int, tuple[Any, Callable[[], float]]] = {}

    def __call__(self) -> None:
        for data, open_of_bar in self.opens.values():
            lines = data.lines
            if len(lines.close):
                open_ = open_of_bar()
                data.tick_open = open_ = open_ if open_ > 0 else lines.close[0]
                data.tick_high, data.tick_low = max(lines.high[0], open_), min(lines.low[0], open_)
        type(self._broker).next(self._broker)


def replace_opens(broker: Any, data: Any, open_of_bar: Callable[[], float]) -> None:
    """Until `restore_opens`, ask for the open of the feed's current bar before each fill. NaN stands for its close."""
    vars(broker).setdefault("next", _Next(broker)).opens[id(data)] = (data, open_of_bar)


def restore_opens(broker: Any) -> None:
    if isinstance(vars(broker).get("next"), _Next):
        for data, _ in vars(broker).pop("next").opens.values():
            data.tick_open = data.tick_high = data.tick_low = None


class Settlement(NamedTuple):
    """A position of `size` in `data`, turned into cash at `price`."""

    data: Any
    size: float
    price: float


def settle(broker: Any, data: Any) -> Settlement | None:
    """Settle at the last close, free of costs, so that equity is what it would be had the end not been known."""
    position = broker.getposition(data)
    if not position.size or not hasattr(broker, "_get_value"):
        return None
    settlement, equity = Settlement(data, position.size, data.close[0]), broker.getvalue()
    position.update(-position.size, settlement.price)
    broker.cash += equity - broker._get_value()
    broker._get_value()
    return settlement
