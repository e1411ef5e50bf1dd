"""Alpaca's paper API as the broker. An order is committed as intended, and only then sent."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from walkfold.errors import WalkfoldError
from walkfold.execution import Execution, book_fill
from walkfold.feeds.alpaca_client import Client, Refused
from walkfold.paper.broker import PaperBroker
from walkfold.paper.status import overdue_bars
from walkfold.paper.trader import Trader
from walkfold.portfolio import OUT, STALE
from walkfold.portfolio.exits import SIGNAL, exit_within, levels_of, note_close, note_exit
from walkfold.portfolio.prices import BarPrices
from walkfold.portfolio.rebalancer import Positions
from walkfold.utils import clock

logger = logging.getLogger("walkfold")

# Any other status, known or not, may still fill.
_ENDED = ("filled", "canceled", "expired", "rejected", "replaced")
_LOOKS = 4
_DUST = 1e-7


class Stopped(WalkfoldError):
    """No orders are sent, because the broker's positions are not the account's. The command line exits 1."""


@dataclass
class _Order:
    id: str
    time: int
    symbol: str
    size: float
    status: str
    filled: float
    value: float
    note: str
    remote: Any = None


class AlpacaBroker(PaperBroker):
    """Positions are valued at the quoted close, and fills are Alpaca's own, which pay no commission.

    Parameters
    ----------
    trader : Trader
        The account whose orders it sends.
    client : Client
        An open client of the paper API, which the caller closes.
    """

    def __init__(self, trader: Trader, client: Client) -> None:
        super().__init__(trader)
        self._client = client

    def _waiting(self) -> list[_Order]:
        query = "SELECT * FROM orders WHERE status IN ('intended', 'open') ORDER BY time, rowid"
        return [_Order(*row) for row in self.trader.journal.rows(query)]

    def prepare(self, moving_on: bool) -> None:
        for order in self._waiting():
            self._look(order)
            if moving_on and order.status == "open":
                self._cancel(order)
            elif moving_on and order.status == "intended":
                self._end(order, "dropped", "a newer bar came before it could be sent")

    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        trader, positions, member = self.trader, self.trader.ledger.positions, self.trader.members[i]
        instrument, holdings = trader.rebalancer.instruments[i], trader.rebalancer.holdings
        before, previous = positions.sizes[i], positions.closes[i]
        dividend = self._adjust(i, bar) if before else 0.0
        # The broker's prices are those that were really quoted.
        bar = BarPrices._make([*(price / bar.factor * member.split for price in bar[:5]), *bar[5:]])
        opening = bar.close if math.isnan(bar.quote) else bar.quote
        for shares, paid in member.unbooked:
            fill = Execution(
                shares / member.split, paid * member.split or opening, opening, 0.0, member.level or previous
            )
            self._record_fill(time, i, fill, holdings.reasons[i], member.level)
            book_fill(trader.ledger, instrument, i, fill)
            if abs(positions.sizes[i]) < _DUST:
                positions.sizes[i] = 0.0
        member.unbooked, positions.closes[i], held = [], bar.close, positions.sizes[i]
        if not held * holdings.barred[i] > 0:
            member.level = None
        if held:
            # On the bar of an entry, its high and low may have come first.
            since_entry = bar._replace(open=positions.entries[i], high=bar.close, low=bar.close)
            self._check_exits(i, bar if held * before > 0 else since_entry, previous)
        note_close(holdings, instrument, i, held, positions.entries[i], bar.close)
        return -dividend

    def _check_exits(self, i: int, bar: BarPrices, previous: float) -> None:
        """If the bar reached a level, have the position closed by the orders of this close."""
        rebalancer, positions = self.trader.rebalancer, self.trader.ledger.positions
        side = math.copysign(1.0, positions.sizes[i])
        levels = levels_of(rebalancer.instruments[i], rebalancer.holdings, i, side, positions.entries[i])
        reason, quote = exit_within(levels, side, bar, previous)
        if reason != SIGNAL:
            note_exit(rebalancer.holdings, i, side, reason)
            self.trader.members[i].level = quote

    def _adjust(self, i: int, bar: BarPrices) -> float:
        """Keep a position's value through an adjustment: in Alpaca's shares if they have split, and else in cash."""
        member = self.trader.members[i]
        jump, shares = (
            bar.factor / member.ratio,
            self.trader.ledger.positions.sizes[i] * member.split,
        )
        if abs(jump - 1) < 1e-9:
            return 0.0
        split = (self._positions().get(member.symbol.upper(), 0.0) - sum(fill[0] for fill in member.unbooked)) / shares
        if abs(split - jump) > abs(1 - jump) / 3:
            split = 1.0
        member.split *= split
        dividend = shares * bar.close / bar.factor * (jump - split)
        self.trader.ledger.cash[0] += dividend
        return float(dividend)

    def _positions(self) -> dict[str, float]:
        return {
            position["symbol"]: abs(float(position["qty"])) * (-1 if position["side"] == "short" else 1)
            for position in self._client.request("GET", "/v2/positions")
        }

    def _plan(self, time: int, weights: list[float], equity: float, newest: bool) -> None:
        """Only the newest bar's target is ordered, so that downtime leaves no backlog."""
        if not newest:
            return
        trader, busy = self.trader, {order.symbol for order in self._waiting()}
        status = [
            min(state, STALE) if member.symbol in busy else state
            for state, member in zip(trader.policy.status, trader.members, strict=True)
        ]
        closes = [
            close / member.split for close, member in zip(trader.ledger.positions.closes, trader.members, strict=True)
        ]
        shares = self.shares()
        active = self._active(time).positions.sizes
        counted = [
            0.0 if state == OUT and not size else held for state, size, held in zip(status, active, shares, strict=True)
        ]
        sizes = trader.rebalancer.plan(status, weights, Positions(counted, [0.0] * len(shares), closes, None), equity)
        # What reduces a position goes first, since it frees buying power.
        for i in sorted(range(len(sizes)), key=lambda i: sizes[i] * shares[i] >= 0):
            target = round(shares[i] + sizes[i], 9)
            target = math.trunc(target) if target < 0 else target
            legs = (-shares[i], target) if shares[i] * target < 0 else (target - shares[i],)
            for leg, size in enumerate(legs):
                if sizes[i] and abs(size) > _DUST:
                    self._record_order(time, i, round(size, 9), leg, "intended")

    def shares(self) -> list[float]:
        """Return what the account should hold at the broker."""
        pairs = zip(self.trader.ledger.positions.sizes, self.trader.members, strict=True)
        return [round(size * member.split + sum(fill[0] for fill in member.unbooked), 9) for size, member in pairs]

    def differences(self) -> dict[int, float]:
        """Return the broker's position in each symbol where it is not the account's, nor on the way to an order's."""
        held, found, waiting = self._positions(), {}, self._waiting()
        for i, (symbol, expected) in enumerate(zip(self.trader.symbols, self.shares(), strict=True)):
            coming = sum(
                order.size - order.filled for order in waiting if order.symbol == symbol and order.status == "open"
            )
            at_broker = held.get(symbol.upper(), 0.0)
            if not min(expected, expected + coming) - _DUST <= at_broker <= max(expected, expected + coming) + _DUST:
                found[i] = at_broker
        return found

    def send(self) -> None:
        trader = self.trader
        if differences := self.differences():
            expected = self.shares()
            parts = (
                f"{at_broker:g} {trader.symbols[i]} where the account has {expected[i]:g}"
                for i, at_broker in differences.items()
            )
            trader.facts["stopped"] = (
                f"Trading has stopped: Alpaca holds {', and '.join(parts)}. After a split, it goes on once that day's "
                "bar has come.\nOtherwise mend it at Alpaca, or take on its positions with walkfold paper resume."
            )
            trader.commit()
            raise Stopped(trader.facts["stopped"])
        if trader.facts.pop("stopped", None):
            trader.commit()
        for order in self._waiting():
            ahead = [other for other in self._waiting() if other.symbol == order.symbol]
            if order.status == "intended" and ahead and ahead[0].id == order.id and self._is_fresh(order):
                self._place(order, has_sequel=len(ahead) > 1)
                trader.commit()

    def _is_fresh(self, order: _Order) -> bool:
        limit = self.trader.config.max_stale
        if (overdue_bars(self.trader, order.symbol, limit + 1) or 0) <= limit:
            return True
        logger.warning("%s: no order is sent, since the data is stale. See --max-stale.", order.symbol)
        return False

    def _place(self, order: _Order, has_sequel: bool) -> None:
        side, quantity = "buy" if order.size > 0 else "sell", f"{abs(order.size):.9f}".rstrip("0").rstrip(".")
        body = {"symbol": order.symbol.upper(), "qty": quantity, "side": side, "type": "market", "time_in_force": "day"}
        try:
            self._update(order, self._client.place_order(body | {"client_order_id": order.id}))
        except Refused as error:
            self._end(order, "rejected", str(error))
        # The second half of a reversal can follow at once if the market is open.
        if has_sequel and order.status == "open" and order.remote.get("status") != "accepted":
            self._await(order)

    def _cancel(self, order: _Order) -> None:
        try:
            self._client.request("DELETE", f"/v2/orders/{order.remote['id']}")
        except Refused:
            logger.info("%s: an order could not be cancelled, perhaps because it has just filled.", order.symbol)
        self._await(order)

    def _await(self, order: _Order) -> None:
        for look in range(_LOOKS):
            clock.current().sleep(look)
            self._look(order)
            if order.status != "open":
                return

    def _look(self, order: _Order) -> None:
        if remote := self._client.find_order(order.id):
            self._update(order, remote)
        elif order.status == "open":
            self._end(order, "dropped", "Alpaca no longer knows it, as after a reset of the account")

    def _update(self, order: _Order, remote: Any) -> None:
        """Take in whatever more has filled since the last look."""
        filled = math.copysign(float(remote.get("filled_qty") or 0), order.size)
        if abs(filled) > abs(order.filled) + 1e-10:
            value = filled * float(remote["filled_avg_price"])
            self.trader.members[self.trader.symbols.index(order.symbol)].unbooked.append(
                [filled - order.filled, (value - order.value) / (filled - order.filled)]
            )
            order.filled, order.value = filled, value
        order.remote, status = remote, remote.get("status")
        if status in _ENDED and status != "filled":
            self._end(order, status, f"{abs(order.filled):g} had filled")
        else:
            self._save(order, "filled" if status == "filled" else "open")

    def _end(self, order: _Order, status: str, why: str) -> None:
        """Give up on an order, and on the second half of its reversal. The next bar plans afresh."""
        trader, order.note = self.trader, why
        self._save(order, status)
        sequel = "UPDATE orders SET status = 'dropped' WHERE status IN ('intended', 'open') AND id = ?"
        trader.journal.change(sequel, order.id[:-1] + "1")
        i = trader.symbols.index(order.symbol)
        trader.rebalancer.replan(i)
        when = trader.members[i].show_time(order.time)
        message = f"{order.symbol}: the order of {when} for {order.size:g} was {status}: {why}."
        trader.journal.note(message)
        logger.warning(message)

    def _save(self, order: _Order, status: str) -> None:
        order.status = status
        statement = "UPDATE orders SET status = ?, filled = ?, value = ?, note = ? WHERE id = ?"
        self.trader.journal.change(statement, status, order.filled, order.value, order.note, order.id)

    def adopt(self) -> None:
        """Take on the broker's positions, as fills at the next open, and give up the orders not yet sent."""
        trader = self.trader
        self.prepare(moving_on=True)
        expected = self.shares()
        for i, at_broker in self.differences().items():
            member = trader.members[i]
            member.unbooked.append([at_broker - expected[i], 0.0])
            trader.rebalancer.replan(i)
            trader.journal.note(
                f"{member.symbol}: took on Alpaca's position of {at_broker:g}, in place of {expected[i]:g}."
            )
        trader.facts.pop("stopped", None)
