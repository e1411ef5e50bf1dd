"""Follow an account's orders at Alpaca, from the journal to their end, and take in their fills."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from walkfold.feeds.downloading.alpaca_client import Client, Refused
from walkfold.paper.broker import REVERSING_LEG
from walkfold.paper.journal import WAITING
from walkfold.paper.trader import Trader
from walkfold.utils import clock

logger = logging.getLogger("walkfold")

# Any other status, known or not, may still fill. One that stays "replaced" names no successor.
_ENDED = ("canceled", "expired", "rejected", "replaced")
_LOOKS = 4
_MOST_REPLACEMENTS = 100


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
        return int(self.id.rpartition("-")[2])


class OrderTracker:
    """Keeps the journal's orders in step with Alpaca's."""

    def __init__(self, trader: Trader, client: Client) -> None:
        self._trader, self._client = trader, client
        self._remote: dict[str, Any] = {}

    def waiting(self, symbol: str | None = None) -> list[Order]:
        """List the orders that are intended or open, oldest first.

        Parameters
        ----------
        symbol : str, optional
            Whose. By default, every symbol's.
        """
        query = f"SELECT * FROM orders WHERE {WAITING} AND symbol = coalesce(?, symbol)"
        return [Order(*row) for row in self._trader.journal.rows(f"{query} ORDER BY time, rowid", symbol)]

    def place(self, order: Order) -> None:
        """Send an order, or raise `Refused` and leave it intended."""
        side, quantity = "buy" if order.size > 0 else "sell", f"{abs(order.size):.9f}".rstrip("0").rstrip(".")
        ticker = self._trader.members[self._trader.symbols.index(order.symbol)].alpaca_ticker
        body = {"symbol": ticker, "qty": quantity, "side": side, "client_order_id": order.id}
        self._update(order, self._client.place_order(body | {"type": "market", "time_in_force": "day"}))

    def withdraw(self, order: Order, why: str) -> None:
        """Cancel an open order, or drop one that has not been sent.

        Parameters
        ----------
        order : Order
            It has been looked at in this step. It may stay open, if Alpaca does not cancel it in time.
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

        Parameters
        ----------
        order : Order
            It has been looked at in this step.
        """
        if order.status == "open" and self._remote[order.id].get("status") != "accepted":
            self._await(order)

    def _await(self, order: Order) -> None:
        for look in range(_LOOKS):
            clock.current().sleep(look)
            self.look(order)
            if order.status != "open":
                return

    def look(self, order: Order) -> None:
        """Learn what has become of an order."""
        if remote := self._client.find_order(order.id):
            self._update(order, remote)
        elif order.status == "open":
            self.end(order, "dropped", "Alpaca no longer knows it, as after a reset of the account")

    def _update(self, order: Order, remote: Any) -> None:
        """Take in whatever more has filled since the last look, under this order or any that replaced it."""
        shares, value = _filled(remote)
        for _ in range(_MOST_REPLACEMENTS):
            if remote.get("status") != "replaced" or not remote.get("replaced_by"):
                break
            old, remote = remote, self._client.request("GET", f"/v2/orders/{remote['replaced_by']}")
            # The specification leaves open whether the new order counts the old one's fills. Its size shows which.
            counts_old = float(remote["qty"]) >= float(old["qty"]) and _filled(remote)[0] >= _filled(old)[0]
            shares += _filled(remote)[0] - counts_old * _filled(old)[0]
            value += _filled(remote)[1] - counts_old * _filled(old)[1]
        filled, value = math.copysign(shares, order.size), math.copysign(value, order.size)
        if shares > abs(order.filled) + 1e-10:
            member = self._trader.members[self._trader.symbols.index(order.symbol)]
            member.unbooked.append([filled - order.filled, (value - order.value) / (filled - order.filled)])
            order.filled, order.value = filled, value
        self._remote[order.id], status = remote, remote.get("status")
        if status == "filled" or _filled(remote)[0] >= float(remote.get("qty") or math.inf):
            self._save(order, "filled")
        elif status in _ENDED:
            self.end(order, status, f"{shares:g} had filled")
        else:
            self._save(order, "open")

    def end(self, order: Order, status: str, why: str) -> None:
        """Give up on an order, and on the second half of its reversal. The next bar plans afresh."""
        trader, order.note = self._trader, why
        self._save(order, status)
        sequel = "UPDATE orders SET status = 'dropped' WHERE status = 'intended' AND id = ?"
        trader.journal.change(sequel, f"{order.id.rpartition('-')[0]}-{REVERSING_LEG}")
        i = trader.symbols.index(order.symbol)
        trader.rebalancer.replan(i)
        when = trader.members[i].show_time(order.time)
        trader.report(f"{order.symbol}: the order of {when} for {order.size:g} was {status}: {why}.")

    def _save(self, order: Order, status: str) -> None:
        order.status = status
        statement = "UPDATE orders SET status = ?, filled = ?, value = ?, note = ? WHERE id = ?"
        self._trader.journal.change(statement, status, order.filled, order.value, order.note, order.id)


def _filled(remote: Any) -> tuple[float, float]:
    """Return the shares that an order has filled, and their value."""
    shares = float(remote.get("filled_qty") or 0)
    return shares, shares * float(remote.get("filled_avg_price") or 0)
