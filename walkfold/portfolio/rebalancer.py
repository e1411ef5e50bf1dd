"""From a target weight to an order. Numba can compile these functions as they are."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.portfolio.allocation import FRESH, OUT
from walkfold.utils.arrays import from_json, to_json

FINE_LOT = 1e-8


class RiskLimits(NamedTuple):
    """What orders must respect. A cap that is not set is infinite.

    Attributes
    ----------
    gross, weight : float
        Caps on the value of all positions, and of one, over equity.
    lot : float
        The lot size, or 0 to choose between whole shares and fractions.
    order : float
        The cap on one order's value.
    drawdown : float
        The fall from the peak at which trading halts; 1 is ruin.
    buffer : float
        The share of equity left uninvested, for brokers that lend nothing.
    linked : bool
        Whether orders are cut in proportion, as the legs of a pair must be.
    """

    gross: float
    weight: float
    lot: float
    order: float
    drawdown: float
    buffer: float
    linked: bool


def must_halt(equity: float, peak: float, limits: RiskLimits) -> bool:
    """Tell whether equity has fallen to the drawdown stop or, without one, to zero.

    Parameters
    ----------
    equity, peak : float
        The equity at this close, and the highest so far.
    limits : RiskLimits
        Gives the fall that is allowed.
    """
    return equity <= peak * (1 - limits.drawdown)


def _overgrown(value: float, cap: float, equity: float) -> bool:
    """Tell whether exposure has drifted a tenth past its cap."""
    return abs(value) > 1.1 * cap * equity


def plan_orders(
    limits: RiskLimits,
    status: Any,
    weights: Any,
    sized_for: Any,
    positions: Any,
    closes: Any,
    lots: Any,
    equity: float,
    orders: Any,
) -> int:
    """Fill in an order for each fresh symbol whose weight has changed, or when exposure is a tenth past a cap.

    Returns how many of them came to less than one lot.

    Parameters
    ----------
    limits : RiskLimits
        The caps.
    status : sequence of int
        ``OUT``, ``STALE`` or ``FRESH``, for each symbol.
    weights : sequence of float
        The targets, as position value over equity.
    sized_for : sequence of float
        The weight that each position was last sized for, or NaN to size it again. It is updated in place.
    positions, closes : sequence of float
        Each symbol's signed shares, and its latest close.
    lots : sequence of float
        Each symbol's lot size, or 0 to choose between whole shares and fractions.
    equity : float
        The account's value at those closes.
    orders : sequence of float
        Gets the signed shares to order. A symbol that is not fresh keeps the order that it waits with.
    """
    gross, largest, too_small = 0.0, 0.0, 0
    for i in range(len(weights)):
        if status[i] != OUT:
            gross += abs(positions[i] * closes[i])
    drifted = _overgrown(gross, limits.gross, equity)
    for i in range(len(weights)):
        too_large = drifted or _overgrown(positions[i] * closes[i], limits.weight, equity)
        if status[i] == FRESH and (weights[i] != sized_for[i] or too_large):
            sized_for[i] = weights[i]
            target = target_size(weights[i] * (1 - limits.buffer), max(equity, 0.0), closes[i], lots[i])
            too_small += weights[i] != 0 and target == 0
            orders[i] = order_size(target, positions[i])
            largest = max(largest, abs(orders[i]) * closes[i])
    if largest > limits.order:
        too_small += _cut_orders(limits, largest, status, sized_for, positions, closes, lots, equity, orders)
    return too_small


def _cut_orders(
    limits: RiskLimits,
    largest: float,
    status: Any,
    sized_for: Any,
    positions: Any,
    closes: Any,
    lots: Any,
    equity: float,
    orders: Any,
) -> int:
    """Cut orders to the cap, and have the rest planned again at the next bar."""
    too_small = 0
    for i in range(len(orders)):
        value = orders[i] * closes[i] if status[i] == FRESH else 0.0
        if value and (limits.linked or abs(value) > limits.order):
            share = limits.order / (largest if limits.linked else abs(value))
            orders[i] = order_size(positions[i] + in_lots(value * share, equity, closes[i], lots[i]), positions[i])
            sized_for[i] = math.nan
            too_small += orders[i] == 0
    return too_small


def target_size(weight: float, equity: float, price: float, lot: float) -> float:
    """Return weight x equity / price, rounded toward zero to whole lots.

    Parameters
    ----------
    weight : float
        Position value over equity, negative when short.
    equity, price : float
        The account's value, and the price of one share.
    lot : float
        In shares, or 0 to let `in_lots` choose.
    """
    return in_lots(weight * equity, equity, price, lot)


def in_lots(value: float, equity: float, price: float, lot: float) -> float:
    """Return the shares that an amount buys, rounded toward zero to whole lots.

    Parameters
    ----------
    value : float
        The amount of money. The shares take its sign.
    equity, price : float
        The account's value, and the price of one share.
    lot : float
        In shares. 0 means one share, or a fine fraction of one that costs over 1% of equity.
    """
    if lot == 0:
        lot = FINE_LOT if price > 0.01 * equity else 1.0
    # The nudge keeps an exact multiple from losing a lot to rounding in the division.
    lots = float(np.floor(abs(value) / price / lot * (1 + 1e-15)))
    # Dividing by 1000 gives 0.003, where multiplying by 0.001 can give 0.0030000000000000005.
    size = lots / (np.rint(1e6 / lot) / 1e6) if lot < 1 else lots * lot
    return math.copysign(size, value) if lots else 0.0


def order_size(target: float, position: float) -> float:
    """Return the order that takes a position to its target, exactly so when that closes it.

    A broker splits a reversal into a closing and an opening part. The size returned equals their
    floating-point sum, so that no remainder of 1e-17 stays unfilled.

    Parameters
    ----------
    target, position : float
        The signed shares that are wanted, and that are held.
    """
    size = target - position
    if abs(size) <= 1e-12 * abs(position):
        return 0.0
    return (position + size) - position


class Rebalancer:
    """Remembers the account's peak, and which weight each position was last sized for.

    Parameters
    ----------
    limits : RiskLimits
        What its orders must respect, and when it halts.
    count : int
        The number of symbols.

    Attributes
    ----------
    sized_for : list of float
        The weight that each position was last sized for, or NaN if it is to be sized again.
    halted : bool
        Whether ruin or the drawdown stop has ended the trading.
    too_small : int
        How often a weight other than zero came to less than one lot.
    cut : int
        How often a purchase lost over a fifth of its size to a broker that lends nothing.
    """

    def __init__(self, limits: RiskLimits, count: int) -> None:
        self.limits = limits
        self.halted = False
        self.too_small = self.cut = 0
        self.peak = 0.0
        self.sized_for = [0.0] * count

    def watch(self, equity: float) -> bool:
        """Take in the equity at a close, and tell whether trading is halted.

        Parameters
        ----------
        equity : float
            The account's value. Give it at every close, or a peak may be missed.
        """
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
        lots: Sequence[float] = (),
    ) -> list[float]:
        """Return the signed size to order of each symbol at this close, 0 for none.

        Parameters
        ----------
        status : sequence of int
            ``OUT``, ``STALE`` or ``FRESH``. Only a fresh symbol gets an order.
        weights : sequence of float
            The targets, as position value over equity.
        positions, closes : sequence of float
            Each symbol's signed shares, and its latest close.
        equity : float
            The account's value at those closes.
        lots : sequence of float, optional
            Each symbol's lot size, where that of the limits does not suit them all.
        """
        orders = [0.0] * len(weights)
        lots = lots or [self.limits.lot] * len(weights)
        self.too_small += plan_orders(
            self.limits, status, weights, self.sized_for, positions, closes, lots, equity, orders
        )
        return orders

    def replan(self, symbol: int) -> None:
        """Note that a position is not what was planned, so that the symbol's next bar sizes it again.

        Parameters
        ----------
        symbol : int
            Its position among the symbols.
        """
        self.sized_for[symbol] = math.nan

    def to_state(self) -> dict[str, Any]:
        sized_for = to_json(self.sized_for)
        return {"halted": self.halted, "too_small": self.too_small, "peak": self.peak, "sized_for": sized_for}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on after a restart.

        Parameters
        ----------
        state : dict
            From `to_state` of a rebalancer with the same symbols.
        """
        self.halted, self.too_small, self.peak = state["halted"], state["too_small"], state["peak"]
        self.sized_for = from_json(state["sized_for"])
