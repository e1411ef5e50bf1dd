"""Alpaca's paper API as the broker. An order is committed as intended, and only then sent."""

import logging
import math
from functools import cache
from typing import Any

from walkfold.errors import ConfigError, WalkfoldError
from walkfold.execution import Execution, book_fill
from walkfold.execution.ledger import note_bar
from walkfold.feeds.downloading.alpaca_client import Client, Refused
from walkfold.feeds.times import DAY
from walkfold.paper.broker import REVERSING_LEG, UNWINDING_LEG, PaperBroker
from walkfold.paper.closing import now
from walkfold.paper.orders import Order, OrderTracker
from walkfold.paper.status import overdue_bars
from walkfold.paper.trader import Trader
from walkfold.portfolio import OUT, STALE
from walkfold.portfolio.exits import DELISTING, SIGNAL, exit_within, is_barred, levels_of, note_close, note_exit
from walkfold.portfolio.prices import BarPrices

logger = logging.getLogger("walkfold")

_DUST = 1e-7


class Stopped(WalkfoldError):
    """No orders are sent, because the broker's positions are not the account's. The command line exits 1."""


class AlpacaBroker(PaperBroker):
    """Positions are valued at the quoted close, and fills are Alpaca's own, which pay no commission."""

    def __init__(self, trader: Trader, client: Client) -> None:
        super().__init__(trader)
        self._client, self._orders = client, OrderTracker(trader, client)
        self._find_asset = cache(client.find_asset)

    def prepare(self, moving_on: bool) -> None:
        self._identify()
        for order in self._orders.waiting():
            self._orders.look(order)
        for order in self._orders.waiting() if moving_on else ():
            self._orders.withdraw(order, "a newer bar came before it could be sent")

    def _identify(self) -> None:
        """Note the ids of new symbols, and refuse those that the account cannot trade."""
        owners: dict[str, str] = {}
        for i, member in enumerate(self.trader.members):
            if self.trader.journal.is_empty and self._asset(i).get("class") != "us_equity":
                raise ConfigError(
                    f"Alpaca has no US stock named {member.symbol}. Check it, or use the simulated broker."
                )
            member.asset_id = member.asset_id or self._asset(i).get("id")
            if member.asset_id in owners:
                raise ConfigError(
                    f"{owners[member.asset_id]} and {member.symbol} are one stock at Alpaca, {member.alpaca_ticker}.\n"
                    "Keep it in the data only once, under the name that the account opened with."
                )
            if member.asset_id:
                owners[member.asset_id] = member.symbol

    def _asset(self, i: int) -> dict[str, Any]:
        member = self.trader.members[i]
        return self._find_asset(member.asset_id or member.alpaca_ticker) or {}

    def keep_position(self, i: int) -> None:
        orders = self._orders.waiting(self.trader.symbols[i])
        if self.trader.rebalancer.limits.linked:
            # Once one leg is closed, the other must follow.
            orders = self._orders.waiting() if all(self.shares()) else []
        for order in orders:
            self._orders.withdraw(order, f"{self.trader.symbols[i]} has bars again")

    def _is_tradable(self, i: int) -> bool:
        asset = self._asset(i)
        return asset.get("class") == "us_equity" and asset.get("status") == "active" and bool(asset.get("tradable"))

    def _is_shortable(self, i: int) -> bool:
        asset = self._asset(i)
        borrowing = asset.get("borrow_status") or ("easy_to_borrow" if asset.get("easy_to_borrow") else "")
        return bool(asset.get("shortable")) and borrowing == "easy_to_borrow"

    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        trader, positions, member = self.trader, self.trader.ledger.positions, self.trader.members[i]
        instrument, holdings = trader.rebalancer.instruments[i], trader.rebalancer.holdings
        before, previous = positions.sizes[i], positions.closes[i]
        dividend = self._adjust(i, bar) if before else 0.0
        # The broker's prices are those that were really quoted.
        bar = BarPrices._make([*(price / bar.factor * member.split for price in bar[:5]), *bar[5:]])
        opening = bar.close if math.isnan(bar.quote) else bar.quote
        self._book(i, time, opening)
        note_bar(positions, i, bar)
        held = positions.sizes[i]
        if not is_barred(holdings, i, held):
            member.level = None
        if held and not bar.idle:
            # On the bar of an entry, its high and low may have come first.
            since_entry = bar._replace(open=positions.entries[i], high=bar.close, low=bar.close)
            self._check_exits(i, bar if held * before > 0 else since_entry, previous)
        note_close(holdings, instrument, i, held, positions.entries[i], bar.close)
        return -dividend

    def _book(self, i: int, time: int, quote: float) -> None:
        """Book the fills that have waited for a bar, beside the price that a backtest would have had."""
        trader, positions, member = self.trader, self.trader.ledger.positions, self.trader.members[i]
        for shares, paid in member.unbooked:
            decided = member.level or positions.closes[i]
            fill = Execution(shares / member.split, paid * member.split or quote, quote, 0.0, decided)
            reason = DELISTING if member.has_ended else trader.rebalancer.holdings.reasons[i]
            self._record_fill(time, i, fill, reason, member.level)
            book_fill(trader.ledger, trader.rebalancer.instruments[i], i, fill)
            if abs(positions.sizes[i]) < _DUST:
                positions.sizes[i] = 0.0
        member.unbooked = []

    def _book_ended(self, time: int) -> None:
        for i, member in enumerate(self.trader.members):
            if member.has_ended:
                self._book(i, time, self.trader.ledger.positions.closes[i])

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
        split = (self._positions()[i] - sum(fill[0] for fill in member.unbooked)) / shares
        if abs(split - jump) > abs(1 - jump) / 3:
            split = 1.0
        member.split *= split
        dividend = shares * bar.close / bar.factor * (jump - split)
        self.trader.ledger.cash[0] += dividend
        return float(dividend)

    def _positions(self) -> list[float]:
        """Return the shares that Alpaca holds of each symbol."""
        by_id = {
            position["asset_id"]: abs(float(position["qty"])) * (-1 if position["side"] == "short" else 1)
            for position in self._client.request("GET", "/v2/positions")
        }
        return [by_id.get(member.asset_id, 0.0) for member in self.trader.members]

    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, newest: bool) -> None:
        """Only the newest bar's target is ordered, so that downtime leaves no backlog."""
        trader, busy = self.trader, {order.symbol for order in self._orders.waiting()} if newest else set()
        if not newest or (busy and trader.rebalancer.limits.linked):
            return
        status = [
            min(state, STALE) if member.symbol in busy else state
            for state, member in zip(status, trader.members, strict=True)
        ]
        closes = [
            close / member.split for close, member in zip(trader.ledger.positions.closes, trader.members, strict=True)
        ]
        shares = self.shares()
        active = self._active(time).positions.sizes
        counted = [
            0.0 if state == OUT and not size else held for state, size, held in zip(status, active, shares, strict=True)
        ]
        at_alpaca = trader.ledger.positions._replace(
            sizes=counted, orders=[0.0] * len(shares), closes=closes, factors=[1.0] * len(shares)
        )
        sizes = trader.rebalancer.plan(status, weights, at_alpaca, equity)
        wanted = [round(held + size, 9) for held, size in zip(shares, sizes, strict=True)]
        targets = [
            math.trunc(target) if size and target < 0 else target for target, size in zip(wanted, sizes, strict=True)
        ]
        trader.facts["targets"] = targets = self._allowed(shares, targets)
        for i, (held, target) in enumerate(zip(shares, targets, strict=True)):
            for leg, size in enumerate((-held, target) if held * target < 0 else (target - held,)):
                if abs(size) > _DUST:
                    self._record_order(time, i, round(size, 9), leg, "intended")

    def _allowed(self, shares: list[float], targets: list[float]) -> list[float]:
        """Open nothing that Alpaca would refuse, nor one leg of a pair without the other."""
        trader, allowed = self.trader, list(targets)
        for i, (held, target) in enumerate(zip(shares, targets, strict=True)):
            kept = held if held * target > 0 else 0.0
            if abs(target) > abs(kept) and not (self._is_tradable(i) and (target > 0 or self._is_shortable(i))):
                what = "sold short" if self._is_tradable(i) else "traded"
                trader.report(f"{trader.symbols[i]} cannot be {what} at Alpaca. It is tried again at each bar.")
                allowed[i] = kept
        if trader.rebalancer.limits.linked and any(targets) and not all(targets):
            trader.report("The pair is left flat while one of its legs would hold no shares.")
        if trader.rebalancer.limits.linked and (allowed != targets or not all(allowed)):
            allowed = list(shares) if all(allowed) and all(shares) else [0.0, 0.0]
        for i, (target, wanted) in enumerate(zip(allowed, targets, strict=True)):
            if target != wanted:
                trader.rebalancer.replan(i)
        return allowed

    def shares(self) -> list[float]:
        """Return what the account should hold at the broker."""
        return [self._shares(i) for i in range(len(self.trader.members))]

    def _shares(self, i: int) -> float:
        member, size = self.trader.members[i], self.trader.ledger.positions.sizes[i]
        return float(round(size * member.split + sum(fill[0] for fill in member.unbooked), 9))

    def differences(self) -> dict[int, float]:
        """Return the broker's position in each symbol where it is not the account's, nor on the way to an order's."""
        held, found = self._positions(), {}
        for i, (symbol, expected) in enumerate(zip(self.trader.symbols, self.shares(), strict=True)):
            coming = sum(order.size - order.filled for order in self._orders.waiting(symbol) if order.status == "open")
            at_broker = held[i]
            if min(expected, expected + coming) - _DUST <= at_broker <= max(expected, expected + coming) + _DUST:
                continue
            if not at_broker and self._asset(i).get("status") != "active":
                self.trader.end(i, "Alpaca no longer lists it")
                # A price of 0 stands for its last close.
                self.trader.members[i].unbooked.append([-expected, 0.0])
            else:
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
        trader.facts.pop("stopped", None)
        trader.commit()
        self._send_intended()
        if unwanted := self._unwanted():
            for i in unwanted:
                self._unwind(i)
            trader.commit()
            self._send_intended()

    def _reduces(self, order: Order) -> bool:
        return order.leg != REVERSING_LEG and order.size * self._shares(self.trader.symbols.index(order.symbol)) < 0

    def _send_intended(self) -> None:
        """Send what reduces a position first, since that frees buying power, and then short sales, which may fail."""
        orders, linked = self._orders, self.trader.rebalancer.limits.linked
        for order in filter(self._reduces, orders.waiting()):
            self._place(order, may_wait=False)
        if all(order.status == "open" or self._reduces(order) for order in orders.waiting()):
            return
        for order in filter(self._reduces, orders.waiting()):
            orders.await_fill(order)
        is_reducing = any(map(self._reduces, orders.waiting()))
        for order in sorted(orders.waiting(), key=lambda order: order.size > 0):
            if self._reduces(order) or (linked and (is_reducing or self._is_unhedged())):
                continue
            self._place(order, may_wait=is_reducing)

    def _place(self, order: Order, may_wait: bool) -> None:
        """A symbol has one open order at a time. One that lacks buying power may wait for the sales that bring it."""
        is_next = self._orders.waiting(order.symbol)[:1] == [order]
        if order.status != "intended" or not is_next or not self._is_fresh(order):
            return
        try:
            self._orders.place(order)
        except Refused as error:
            if may_wait and error.status == 403:
                logger.info("%s: the order waits for others to fill and free buying power.", order.symbol)
            else:
                self._orders.end(order, "rejected", str(error))
        self.trader.commit()

    def _is_fresh(self, order: Order) -> bool:
        limit = self.trader.config.max_stale
        has_ended = self.trader.members[self.trader.symbols.index(order.symbol)].has_ended
        if order.leg == UNWINDING_LEG or (has_ended and self._reduces(order)):
            return True
        if (overdue_bars(self.trader, order.symbol, limit + 1) or 0) <= limit:
            return True
        logger.warning("%s: no order is sent, since the data is stale. See --max-stale.", order.symbol)
        return False

    def _is_unhedged(self) -> bool:
        """Tell whether a pair's legs would be far out of proportion once every waiting order had filled."""
        coming = [sum(one.size - one.filled for one in self._orders.waiting(symbol)) for symbol in self.trader.symbols]
        y, x = (round(self._shares(i) + coming[i], 7) for i in (0, 1))
        targets = self.trader.facts.get("targets", (0, 0))
        if not (y and x and all(targets)):
            return bool(y) != bool(x)
        return not 0.5 <= (y / targets[0]) / (x / targets[1]) <= 2

    def _unwanted(self) -> list[int]:
        """List the symbols that must be closed now: those without further bars, and a pair that is no hedge."""
        ended = [i for i, member in enumerate(self.trader.members) if member.has_ended]
        if self.trader.rebalancer.limits.linked and (ended or self._is_unhedged()):
            return [0, 1]
        return ended

    def _unwind(self, i: int) -> None:
        """Withdraw a symbol's opening orders, and order it closed. That is tried once a bar, or else once a day."""
        trader, symbol = self.trader, self.trader.symbols[i]
        why = "it has no further bars" if trader.members[i].has_ended else "the pair's legs did not both fill"
        for order in self._orders.waiting(symbol):
            if not self._reduces(order):
                self._orders.withdraw(order, why)
        trader.rebalancer.replan(i)
        time = max(trader.frontier or 0, now() // DAY * DAY)
        was_tried = trader.journal.rows("SELECT 1 FROM orders WHERE id = ?", self._order_id(time, i, UNWINDING_LEG))
        if self._shares(i) and not (was_tried or self._orders.waiting(symbol)):
            trader.report(f"{symbol} is being closed on {trader.members[i].show_time(time)}, since {why}.")
            self._record_order(time, i, -self._shares(i), UNWINDING_LEG, "intended")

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
