"""Turn an account's weights into orders, bar after bar."""

import math
from collections.abc import Sequence
from typing import Any

from walkfold.signals.orders import Limits, must_halt, plan_orders


class Planner:
    """Remembers the account's peak, and which weight each position was last sized for.

    Attributes
    ----------
    halted : bool
        Whether ruin or the drawdown stop has ended the trading.
    too_small : int
        How often a weight other than zero came to less than one lot.
    cut : int
        How often a purchase lost over a fifth of its size to a broker that lends nothing.
    """

    def __init__(self, limits: Limits, count: int) -> None:
        self.limits = limits
        self.halted = False
        self.too_small = self.cut = 0
        self.peak = 0.0
        self._sized_for = [0.0] * count

    def watch(self, equity: float) -> bool:
        """Take in the equity at a close, and tell whether trading is halted."""
        if equity > self.peak:
            self.peak = equity
        self.halted = self.halted or must_halt(equity, self.peak, self.limits)
        return self.halted

    def plan(
        self,
        status: Sequence[int],
        weights: Sequence[float],
        positions: Sequence[float],
        closes: Sequence[float],
        equity: float,
    ) -> list[float]:
        """Return the signed size to order of each symbol at this close, 0 for none."""
        orders = [0.0] * len(weights)
        self.too_small += plan_orders(self.limits, status, weights, self._sized_for, positions, closes, equity, orders)
        return orders

    def refused(self, symbol: int) -> None:
        """Note that a symbol's last order did not fill, so that its next bar plans it again."""
        self._sized_for[symbol] = math.nan

    def to_state(self) -> dict[str, Any]:
        sized_for = [None if math.isnan(weight) else weight for weight in self._sized_for]
        return {"halted": self.halted, "too_small": self.too_small, "peak": self.peak, "sized_for": sized_for}

    def restore(self, state: dict[str, Any]) -> None:
        self.halted, self.too_small, self.peak = state["halted"], state["too_small"], state["peak"]
        self._sized_for = [math.nan if weight is None else weight for weight in state["sized_for"]]
