"""What one bar's orders may spend. Its sales fund its purchases, in whatever order they were sent."""

from collections.abc import Callable, Sequence
from typing import Any

from walkfold.strategies.funds import tied_up

# The most of the equity that is lent because other positions could be trimmed only by whole shares.
_MOST_FOR_ROUNDING = 0.02


def is_prompt(order: Any) -> bool:
    """Tell whether an order fills whatever the price: on its symbol's next bar, or at the session's close."""
    return order.exectype in (order.Market, order.Close)


class Budget:
    """The cash that is there for the purchases among some orders.

    A sale funds a market order only so far as this bar fills it. One that waits for its symbol to trade again lets a
    purchase wait too. A stop or a limit that sells funds only others of its kind, which are checked again as they fill.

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
        self._certain: set[int] = set()
        self._note_costs([*accepted, *orders])
        self._cash = max(spare_cash + self._rounding(orders), 0.0) + 1e-9 * abs(broker.getvalue())
        self._awaited = self._resting = 0.0
        for order in (*accepted, *orders):
            if self._costs[order.ref] < 0:
                self._add_sale(order, fills_now)
        # What has been accepted, and what only closes a position, is paid for first.
        self._certain.update(order.ref for order in accepted)
        for order in filter(is_prompt, (*accepted, *orders)):
            if order.ref in self._certain:
                self._cash -= max(self._costs[order.ref], 0.0)

    def _note_costs(self, orders: Sequence[Any]) -> None:
        """Work out the cash that each order takes, from the position that the market orders before it leave."""
        broker = self._account
        positions: dict[int, float] = {}
        for order in orders:
            feed, price = order.data, order.created.price
            before = positions.get(id(feed), broker.getposition(feed).size)
            after = before + order.executed.remsize
            cost = tied_up(broker, feed, after, price) - tied_up(broker, feed, before, price)
            # A bracket's exits can only undo its entry.
            self._costs[order.ref] = cost if order.parent is None else 0.0
            if self._costs[order.ref] <= 0 or (abs(after) < abs(before) and after * before >= 0):
                self._certain.add(order.ref)
            if is_prompt(order):
                positions[id(feed)] = after

    def _rounding(self, orders: Sequence[Any]) -> float:
        """Return what trimming in whole shares can keep back: one share of each position that is not added to."""
        broker = self._account
        bought = {id(order.data) for order in orders if self._costs[order.ref] > 0}
        others = [feed for feed, position in broker.positions.items() if position.size and id(feed) not in bought]
        shares = sum(tied_up(broker, feed, 1.0, feed.close[0]) for feed in others)
        return float(min(shares, _MOST_FOR_ROUNDING * broker.getvalue()))

    def _add_sale(self, order: Any, fills_now: Callable[[Any], float | None]) -> None:
        proceeds = -self._costs[order.ref]
        if not is_prompt(order):
            self._resting += proceeds
        elif (share := fills_now(order)) is not None:
            self._cash += share * proceeds
            self._awaited += (1 - share) * proceeds

    def spend(self, order: Any) -> bool:
        """Set an order's cash aside, and tell whether there was enough."""
        if order.ref in self._certain:
            return True
        cost = self._costs[order.ref]
        from_sales = 0.0 if is_prompt(order) else min(cost, self._resting)
        if cost - from_sales > self._cash:
            return False
        self._resting -= from_sales
        self._cash -= cost - from_sales
        return True

    def spend_later(self, order: Any) -> bool:
        """Set aside for a purchase what is left and what waiting sales will bring, and tell whether that is enough."""
        shortfall = self._costs[order.ref] - self._cash
        if shortfall > self._awaited:
            return False
        self._awaited -= shortfall
        self._cash = 0.0
        return True
