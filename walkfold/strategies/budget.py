"""What one bar's orders may spend. Its sales fund its purchases, in whatever order they were sent."""

from collections.abc import Callable, Sequence
from typing import Any

from walkfold.strategies.funds import tied_up

# The most of the equity that is lent because other positions could be trimmed only by whole shares.
_MOST_FOR_ROUNDING = 0.02
# The share of equity by which floating-point error may take an order over the budget.
_TOLERANCE = 1e-9


def is_prompt(order: Any) -> bool:
    """Tell whether an order fills whatever the price: on its symbol's next bar, or at the session's close."""
    return order.exectype in (order.Market, order.Close)


class Budget:
    """The cash available to the purchases among one bar's orders.

    A market sale funds purchases only so far as this bar fills it. If it must wait for its symbol to trade again, a
    purchase may wait with it. A stop or a limit that sells funds only other stops and limits, which are checked again
    as they fill.

    Parameters
    ----------
    accepted : sequence of backtrader.Order
        The market orders of earlier bars that have not filled yet.
    orders : sequence of backtrader.Order
        Those to be checked, as they were sent.
    spare_cash : float
        What could be spent without any sale. If it is negative, sales still fund purchases in full.
    fills_now : callable
        Gives the share of a market order that this bar fills, or None if there is no hope of the rest.
    """

    def __init__(
        self,
        broker: Any,
        accepted: Sequence[Any],
        orders: Sequence[Any],
        spare_cash: float,
        fills_now: Callable[[Any], float | None],
    ) -> None:
        self._account = broker
        self._costs: dict[int, float] = {}
        self._always_funded: set[int] = set()
        self._note_costs([*accepted, *orders])
        self._cash = max(spare_cash + self._rounding_allowance(orders), 0.0)
        self._cash += _TOLERANCE * abs(broker.getvalue())
        # What market sales will bring on later bars, and what stops and limits would bring if they filled.
        self._awaited_proceeds = 0.0
        self._resting_proceeds = 0.0
        for order in (*accepted, *orders):
            if self._costs[order.ref] < 0:
                self._add_sale(order, fills_now)
        # What has been accepted, and what only closes a position, is paid for first.
        self._always_funded.update(order.ref for order in accepted)
        for order in filter(is_prompt, (*accepted, *orders)):
            if order.ref in self._always_funded:
                self._cash -= max(self._costs[order.ref], 0.0)

    def _note_costs(self, orders: Sequence[Any]) -> None:
        """Work out the cash that each order takes, from the position that the market orders before it leave."""
        broker = self._account
        positions: dict[int, float] = {}
        for order in orders:
            feed = order.data
            price = order.created.price
            before = positions.get(id(feed), broker.getposition(feed).size)
            after = before + order.executed.remsize
            cost = tied_up(broker, feed, after, price) - tied_up(broker, feed, before, price)
            if order.parent is not None:
                # A bracket's exits can only undo its entry.
                cost = 0.0
            self._costs[order.ref] = cost
            only_reduces = abs(after) < abs(before) and after * before >= 0
            if cost <= 0 or only_reduces:
                self._always_funded.add(order.ref)
            if is_prompt(order):
                positions[id(feed)] = after

    def _rounding_allowance(self, orders: Sequence[Any]) -> float:
        """Return what trimming in whole shares can keep back: one share of each position that is not added to."""
        broker = self._account
        bought = {id(order.data) for order in orders if self._costs[order.ref] > 0}
        others = [feed for feed, position in broker.positions.items() if position.size and id(feed) not in bought]
        one_share_each = sum(tied_up(broker, feed, 1.0, feed.close[0]) for feed in others)
        return float(min(one_share_each, _MOST_FOR_ROUNDING * broker.getvalue()))

    def _add_sale(self, order: Any, fills_now: Callable[[Any], float | None]) -> None:
        proceeds = -self._costs[order.ref]
        if not is_prompt(order):
            self._resting_proceeds += proceeds
            return
        share = fills_now(order)
        if share is not None:
            self._cash += share * proceeds
            self._awaited_proceeds += (1 - share) * proceeds

    def spend(self, order: Any) -> bool:
        """Set an order's cash aside, and tell whether there was enough."""
        if order.ref in self._always_funded:
            return True
        cost = self._costs[order.ref]
        from_sales = 0.0 if is_prompt(order) else min(cost, self._resting_proceeds)
        from_cash = cost - from_sales
        if from_cash > self._cash:
            return False
        self._resting_proceeds -= from_sales
        self._cash -= from_cash
        return True

    def spend_later(self, order: Any) -> bool:
        """Reserve the remaining cash and awaited proceeds for a purchase, and tell whether they are enough."""
        shortfall = self._costs[order.ref] - self._cash
        if shortfall > self._awaited_proceeds:
            return False
        self._awaited_proceeds -= shortfall
        self._cash = 0.0
        return True
