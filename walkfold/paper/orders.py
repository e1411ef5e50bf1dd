"""Follow an account's orders at Alpaca, from the journal to their end, and take in their fills."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from walkfold.feeds.downloading.alpaca_client import Client, Refused
from walkfold.paper.broker import REVERSING_LEG
from walkfold.paper.events import announce_fill
from walkfold.paper.journal import WAITING
from walkfold.paper.trader import Trader
from walkfold.utils import clock

logger = logging.getLogger("walkfold")

# Any other status, known or not, may still fill. One that stays "replaced" names no successor.
_ENDED = ("canceled", "expired", "rejected", "replaced")
# The pauses, in seconds, before each request while an order is awaited.
_POLL_PAUSES = (0, 1, 2, 3)
_MAX_REPLACEMENTS = 100


@dataclass
class Order:
    """A row of the journal's orders.

    Attributes
    ----------
    id : str
        Its ``client_order_id``, which ends in its leg.
    time : int
        The bar that decided it.
    symbol : str
        Its name in the data.
    size, filled : float
        The signed shares ordered, and those filled so far.
    status : str
        ``intended`` until it is sent, then ``open``, and then how it ended.
    value : float
        What the filled shares cost.
    note : str
        Why it ended, if it did not fill.
    """

    id: str
    time: int
    symbol: str
    size: float
    status: str
    filled: float
    value: float
    note: str

    @property
    def leg(self) -> int:
        _, _, leg = self.id.rpartition("-")
        return int(leg)

    @property
    def unfilled(self) -> float:
        return self.size - self.filled


class OrderTracker:
    """Keeps the journal's orders in step with Alpaca's."""

    def __init__(self, trader: Trader, client: Client) -> None:
        self._trader = trader
        self._client = client
        # Alpaca's latest answer about each order, by the journal's id.
        self._remote: dict[str, Any] = {}

    def waiting(self, symbol: str | None = None) -> list[Order]:
        """List the orders that are intended or open, oldest first: one symbol's, or by default all."""
        query = f"SELECT * FROM orders WHERE {WAITING} AND symbol = coalesce(?, symbol)"
        return [Order(*row) for row in self._trader.journal.rows(f"{query} ORDER BY time, rowid", symbol)]

    def place(self, order: Order) -> None:
        """Send an order, or raise `Refused` and leave it intended."""
        body = {
            "symbol": self._trader.member(order.symbol).alpaca_ticker,
            "qty": f"{abs(order.size):.9f}".rstrip("0").rstrip("."),
            "side": "buy" if order.size > 0 else "sell",
            "client_order_id": order.id,
            "type": "market",
            "time_in_force": "day",
        }
        self._update(order, self._client.place_order(body))

    def withdraw(self, order: Order, why: str) -> None:
        """Cancel an open order, or drop one that has not been sent.

        It must have been refreshed or placed in this step. It stays open if Alpaca does not cancel it in time.
        """
        if order.status == "intended":
            self.end(order, "dropped", why)
        elif order.status == "open":
            try:
                self._client.request("DELETE", f"/v2/orders/{self._remote[order.id]['id']}")
            except Refused:
                logger.info("%s: an order could not be cancelled, perhaps because it has just filled.", order.symbol)
            self._await(order)

    def await_fill(self, order: Order) -> None:
        """Give an order a few seconds to fill, unless it is queued for the open.

        It must have been refreshed or placed in this step.
        """
        if order.status == "open" and self._remote[order.id].get("status") != "accepted":
            self._await(order)

    def _await(self, order: Order) -> None:
        for pause in _POLL_PAUSES:
            clock.current().sleep(pause)
            self.refresh(order)
            if order.status != "open":
                return

    def refresh(self, order: Order) -> None:
        """Learn what has become of an order."""
        if remote := self._client.find_order(order.id):
            self._update(order, remote)
        elif order.status == "open":
            self.end(order, "dropped", "Alpaca no longer knows it, as after a reset of the account")

    def _update(self, order: Order, remote: Any) -> None:
        """Take in an order's status, and whatever more has filled under it or under any order that replaced it."""
        remote, shares, value = self._follow_replacements(remote)
        if shares > abs(order.filled) + 1e-10:
            filled = math.copysign(shares, order.size)
            value = math.copysign(value, order.size)
            new_shares = filled - order.filled
            price = (value - order.value) / new_shares
            self._take_fill(order, new_shares, price)
            order.filled = filled
            order.value = value

        self._remote[order.id] = remote
        status = remote.get("status")
        # An order that has filled whole may show another status for a while, such as "calculated".
        remote_shares, _ = _filled(remote)
        if status == "filled" or remote_shares >= float(remote.get("qty") or math.inf):
            self._save(order, "filled")
        elif status in _ENDED:
            self.end(order, status, f"{shares:g} had filled")
        else:
            self._save(order, "open")

    def _take_fill(self, order: Order, shares: float, price: float) -> None:
        """Announce a fill at once. It is booked when its bar comes."""
        i = self._trader.symbols.index(order.symbol)
        member = self._trader.members[i]
        member.unbooked.append([shares, price])
        announce_fill(self._trader, i, shares, price, f"for the order of {member.show_time(order.time)}")

    def _follow_replacements(self, remote: Any) -> tuple[Any, float, float]:
        """Return the last order in a chain of replacements, the shares that the whole chain filled, and their value."""
        shares, value = _filled(remote)
        for _ in range(_MAX_REPLACEMENTS):
            if remote.get("status") != "replaced" or not remote.get("replaced_by"):
                break
            successor = self._client.request("GET", f"/v2/orders/{remote['replaced_by']}")
            old_shares, old_value = _filled(remote)
            new_shares, new_value = _filled(successor)
            # The specification leaves open whether the new order counts the old one's fills. Its size shows which.
            if float(successor["qty"]) >= float(remote["qty"]) and new_shares >= old_shares:
                new_shares -= old_shares
                new_value -= old_value
            shares += new_shares
            value += new_value
            remote = successor
        return remote, shares, value

    def end(self, order: Order, status: str, why: str) -> None:
        """Give up on an order, and on the second half of its reversal. The next bar plans afresh."""
        trader = self._trader
        order.note = why
        self._save(order, status)
        id_without_leg, _, _ = order.id.rpartition("-")
        statement = "UPDATE orders SET status = 'dropped' WHERE status = 'intended' AND id = ?"
        trader.journal.change(statement, f"{id_without_leg}-{REVERSING_LEG}")
        i = trader.symbols.index(order.symbol)
        trader.rebalancer.replan(i)
        when = trader.members[i].show_time(order.time)
        message = f"{order.symbol}: the order of {when} for {order.size:g} was {status}: {why}."
        trader.report(message, "unfilled", order.symbol)

    def _save(self, order: Order, status: str) -> None:
        order.status = status
        statement = "UPDATE orders SET status = ?, filled = ?, value = ?, note = ? WHERE id = ?"
        self._trader.journal.change(statement, status, order.filled, order.value, order.note, order.id)


def _filled(remote: Any) -> tuple[float, float]:
    """Return the shares that an order has filled, and their value."""
    shares = float(remote.get("filled_qty") or 0)
    return shares, shares * float(remote.get("filled_avg_price") or 0)
