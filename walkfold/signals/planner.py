"""Turn one symbol's weights into orders, bar after bar."""

import math
from dataclasses import dataclass

from walkfold.signals.orders import needs_order, order_size, target_size


@dataclass
class Planner:
    """Remembers which weight the position was last sized for.

    Attributes
    ----------
    cap : float
        The cap on exposure.
    lot : float
        The lot size, or 0 to choose between whole shares and fractions.
    cash_buffer : float
        The share of equity left uninvested, for brokers that lend nothing.
    too_small : int
        How often a weight other than zero came to less than one lot.
    """

    cap: float
    lot: float = 0.0
    cash_buffer: float = 0.0
    sized_for: float = 0.0
    too_small: int = 0

    def plan(self, weight: float, position: float, equity: float, price: float) -> float:
        """Return the signed size to order at this bar's close, 0 for none."""
        if not needs_order(weight, self.sized_for, position * price, equity, self.cap):
            return 0.0
        self.sized_for = weight
        target = target_size(weight * (1 - self.cash_buffer), max(equity, 0.0), price, self.lot)
        if weight and not target:
            self.too_small += 1
        return order_size(target, position)

    def refused(self) -> None:
        """Note that the last order did not fill, so that the next bar plans it again."""
        self.sized_for = math.nan
