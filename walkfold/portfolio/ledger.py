"""Fills and cash without backtrader, equal to `walkfold.Broker` to the cent. Numba can compile these as they are."""

from typing import Any, NamedTuple

from walkfold.portfolio.rebalancer import borrow_cost


class CostModel(NamedTuple):
    """Fractions of a fill's value, and the yearly rate on shorts."""

    commission: float
    slippage: float
    borrow: float


class Holdings(NamedTuple):
    """For each symbol: its position, the order that waits for its next bar, and its latest close."""

    positions: Any
    orders: Any
    closes: Any


def fill_terms(size: float, quote: float, costs: CostModel) -> tuple[float, float]:
    """Return a market order's price after slippage, and its commission."""
    price = quote * (1 + costs.slippage if size > 0 else 1 - costs.slippage)
    return price, abs(size) * costs.commission * price


def execute(costs: CostModel, held: Holdings, i: int, quote: float, close: float, days: float) -> float:
    """Take one symbol through a bar that opens at `quote`, `days` after its last, and return the cash paid."""
    paid = borrow_cost(held.positions[i], held.closes[i], costs.borrow, days)
    size = held.orders[i]
    if size:
        price, commission = fill_terms(size, quote, costs)
        paid += size * price + commission
        held.positions[i] += size
        held.orders[i] = 0.0
    held.closes[i] = close
    return paid


def worth(held: Holdings) -> float:
    total = 0.0
    for i in range(len(held.positions)):
        total += held.positions[i] * held.closes[i]
    return total
