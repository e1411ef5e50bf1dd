"""From a target weight to an order, and what it costs. Numba can compile these functions as they are."""

import math

BPS = 1e-4
FINE_LOT = 1e-8


def needs_order(weight: float, sized_for: float, value: float, equity: float, cap: float) -> bool:
    """Tell whether the weight has changed, or the position's `value` has drifted a tenth past the cap."""
    return weight != sized_for or abs(value) > 1.1 * cap * equity


def target_size(weight: float, equity: float, price: float, lot: float) -> float:
    """Return weight x equity / price, rounded toward zero to whole lots.

    A `lot` of 0 means whole shares, or fine fractions where one share exceeds 1% of equity.
    """
    if lot == 0:
        lot = FINE_LOT if price > 0.01 * equity else 1.0
    # The nudge keeps an exact multiple from losing a lot to rounding in the division.
    lots = abs(weight) * equity / price / lot * (1 + 1e-15) // 1
    # Dividing by 1000 gives 0.003, where multiplying by 0.001 can give 0.0030000000000000005.
    size = lots / round(1 / lot, 6) if lot < 1 else lots * lot
    return math.copysign(size, weight) if lots else 0.0


def order_size(target: float, position: float) -> float:
    """Return the order that takes `position` to `target`, exactly so when that closes it.

    A broker splits a reversal into a closing and an opening part. The size returned equals their
    floating-point sum, so that no remainder of 1e-17 stays unfilled.
    """
    size = target - position
    if abs(size) <= 1e-12 * abs(position):
        return 0.0
    return (position + size) - position


def borrow_cost(position: float, close: float, yearly_rate: float, days: float) -> float:
    """Return the cost of holding a short, valued at `close`, for this many calendar days."""
    return max(-position, 0.0) * close * yearly_rate * days / 365
