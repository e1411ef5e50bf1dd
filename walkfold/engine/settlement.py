"""Close a position whose feed has ended, which no market order can do."""

from typing import Any, NamedTuple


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
