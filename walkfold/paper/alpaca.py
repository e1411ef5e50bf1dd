"""Alpaca's paper API as the broker. An order is committed as intended, and only then sent."""

import logging
import math
from functools import cache
from http import HTTPStatus
from typing import Any

from walkfold.errors import ConfigError, WalkfoldError
from walkfold.execution import Execution, book_fill
from walkfold.execution.ledger import note_bar
from walkfold.feeds.downloading.alpaca_client import Client, Refused
from walkfold.feeds.times import DAY
from walkfold.paper.broker import FIRST_LEG, REVERSING_LEG, UNWINDING_LEG, PaperBroker
from walkfold.paper.closing import now
from walkfold.paper.orders import Order, OrderTracker
from walkfold.paper.status import overdue_bars
from walkfold.paper.trader import CommandKind, Trader
from walkfold.portfolio import OUT, STALE
from walkfold.portfolio.exits import DELISTING, MANUAL, SIGNAL, exit_within, is_barred, levels_of, note_close, note_exit
from walkfold.portfolio.prices import BarPrices
from walkfold.portfolio.rebalancer import Positions

logger = logging.getLogger("walkfold")

# Fewer shares than this are a rounding error.
_DUST = 1e-7
# Alpaca takes quantities to this many decimals.
_SHARE_DECIMALS = 9


class Stopped(WalkfoldError):
    """No orders are sent, because the broker's positions are not the account's. The command line exits 1."""


class AlpacaBroker(PaperBroker):
    """Positions are valued at the quoted close, and fills are Alpaca's own, which pay no commission."""

    def __init__(self, trader: Trader, client: Client) -> None:
        super().__init__(trader)
        self._client = client
        self._orders = OrderTracker(trader, client)
        self._find_asset = cache(client.find_asset)

    def prepare(self, withdraw_waiting: bool) -> None:
        self._identify_assets()
        for order in self._orders.waiting():
            self._orders.refresh(order)
        if withdraw_waiting:
            for order in self._orders.waiting():
                self._orders.withdraw(order, "a newer bar came before it could be sent")

    def _identify_assets(self) -> None:
        """Note the ids of new symbols, and refuse those that the account cannot trade."""
        symbol_by_id: dict[str, str] = {}
        for i, member in enumerate(self.trader.members):
            if self.trader.journal.is_empty and self._asset(i).get("class") != "us_equity":
                raise ConfigError(
                    f"Alpaca has no US stock named {member.symbol}. Check it, or use the simulated broker."
                )
            member.asset_id = member.asset_id or self._asset(i).get("id")
            if member.asset_id in symbol_by_id:
                other = symbol_by_id[member.asset_id]
                raise ConfigError(
                    f"{other} and {member.symbol} are one stock at Alpaca, {member.alpaca_ticker}.\n"
                    "Keep it in the data only once, under the name that the account opened with."
                )
            if member.asset_id:
                symbol_by_id[member.asset_id] = member.symbol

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
        if not asset.get("shortable"):
            return False
        if asset.get("borrow_status"):
            return bool(asset["borrow_status"] == "easy_to_borrow")
        return bool(asset.get("easy_to_borrow"))

    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        """Book the fills that Alpaca has made since the last bar, and check the exits against this one.

        Alpaca charges no borrow, so the cost that is returned is only any dividend, as a negative amount.
        """
        trader = self.trader
        member = trader.members[i]
        positions = trader.ledger.positions
        holdings = trader.rebalancer.holdings
        held_before = positions.sizes[i]
        previous_close = positions.closes[i]

        dividend = self._apply_corporate_action(i, bar) if held_before else 0.0
        bar = _as_quoted(bar, member.split)
        backtest_price = bar.close if math.isnan(bar.quote) else bar.quote
        self._book(i, time, backtest_price)
        note_bar(positions, i, bar)

        held = positions.sizes[i]
        if not is_barred(holdings, i, held):
            member.level = None
        if held and not bar.idle:
            if held * held_before > 0:
                self._check_exits(i, bar, previous_close)
            else:
                # On the bar of an entry, its high and low may have come first.
                since_entry = bar._replace(open=positions.entries[i], high=bar.close, low=bar.close)
                self._check_exits(i, since_entry, previous_close)
        note_close(holdings, trader.rebalancer.instruments[i], i, held, positions.entries[i], bar.close)
        return -dividend

    def _book(self, i: int, time: int, quote: float) -> None:
        """Book the fills that have waited for a bar, beside the price that a backtest would have had."""
        trader = self.trader
        member = trader.members[i]
        positions = trader.ledger.positions
        for shares, paid in member.unbooked:
            # A position that was taken on or settled has no price of its own.
            price = paid * member.split if paid else quote
            decided = member.level or positions.closes[i]
            fill = Execution(size=shares / member.split, price=price, quote=quote, commission=0.0, decided=decided)
            self._record_fill(time, i, fill, self._reason(i, shares), member.level)
            book_fill(trader.ledger, trader.rebalancer.instruments[i], i, fill)
            if abs(positions.sizes[i]) < _DUST:
                positions.sizes[i] = 0.0
        member.unbooked = []

    def _reason(self, i: int, shares: float) -> float:
        """Return why some shares were traded, before they are booked."""
        trader = self.trader
        member = trader.members[i]
        if member.has_ended and not member.is_dropped:
            return DELISTING
        reason: float = trader.rebalancer.holdings.reasons[i]
        if reason == MANUAL and shares * trader.ledger.positions.sizes[i] >= 0:
            # This had filled before the operator asked for the close.
            return SIGNAL
        return reason

    def _is_off_plan(self) -> bool:
        trader = self.trader
        planned = trader.facts.get("planned_sizes", {})
        if planned is None:
            return True
        for i, (member, size) in enumerate(zip(trader.members, trader.ledger.positions.sizes, strict=True)):
            wanted = planned.get(member.symbol, size)
            if trader.is_closed(i) or member.is_dropped:
                wanted = 0.0
            if abs(size - wanted) > _DUST:
                return True
        return False

    def _book_ended(self, time: int) -> None:
        for i, member in enumerate(self.trader.members):
            if member.has_ended:
                self._book(i, time, self.trader.ledger.positions.closes[i])

    def _check_exits(self, i: int, bar: BarPrices, previous_close: float) -> None:
        """If the bar reached a stop or a profit target, have the position closed by the orders of this close."""
        rebalancer = self.trader.rebalancer
        positions = self.trader.ledger.positions
        side = math.copysign(1.0, positions.sizes[i])
        levels = levels_of(rebalancer.instruments[i], rebalancer.holdings, i, side, positions.entries[i])
        reason, exit_price = exit_within(levels, side, bar, previous_close)
        if reason != SIGNAL:
            note_exit(rebalancer.holdings, i, side, reason)
            self.trader.members[i].level = exit_price

    def _apply_corporate_action(self, i: int, bar: BarPrices) -> float:
        """Keep a position's value through a split or a dividend, and return the cash that this credits.

        Either one shows as a jump in the adjustment factor. It is a split if Alpaca's share count has changed by
        about the same ratio. What a split does not explain is paid in cash, since paper accounts get no dividends.
        """
        member = self.trader.members[i]
        jump = bar.factor / member.ratio
        if abs(jump - 1) < 1e-9:
            return 0.0
        shares = self.trader.ledger.positions.sizes[i] * member.split
        split = (self._positions()[i] - member.unbooked_shares) / shares
        tolerance = abs(1 - jump) / 3
        # A reverse split may leave no whole share. The account then stops, since the positions differ.
        if split <= 0 or abs(split - jump) > tolerance:
            split = 1.0
        member.split *= split
        dividend = shares * bar.close / bar.factor * (jump - split)
        self.trader.ledger.cash[0] += dividend
        return float(dividend)

    def _positions(self) -> list[float]:
        """Return the shares that Alpaca holds of each symbol."""
        by_id = {}
        for position in self._client.request("GET", "/v2/positions"):
            shares = abs(float(position["qty"]))
            by_id[position["asset_id"]] = -shares if position["side"] == "short" else shares
        return [by_id.get(member.asset_id, 0.0) for member in self.trader.members]

    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, is_newest: bool) -> None:
        """Record the orders that reach the targets. Only the newest bar has any, so downtime leaves no backlog."""
        trader = self.trader
        # None says that this close went without a plan.
        trader.facts["planned_sizes"] = None
        if not is_newest:
            return
        with_orders = {order.symbol for order in self._orders.waiting()}
        if with_orders and trader.rebalancer.limits.linked:
            return
        # A symbol whose earlier order may still fill gets no new one, as if it had no bar.
        status = list(status)
        for i, symbol in enumerate(trader.symbols):
            if symbol in with_orders:
                status[i] = min(status[i], STALE)

        shares = self.shares()
        wanted = self._wanted_shares(time, status, weights, equity)
        trader.facts["planned_sizes"] = {
            member.symbol: size / member.split for member, size in zip(trader.members, wanted, strict=True)
        }
        targets = self._allowed_targets(shares, wanted)
        trader.facts["targets"] = targets
        for i, (held, target) in enumerate(zip(shares, targets, strict=True)):
            for leg, size in _legs(held, target).items():
                if abs(size) > _DUST:
                    self._record_order(time, i, round(size, _SHARE_DECIMALS), leg, "intended")

    def _wanted_shares(self, time: int, status: list[int], weights: list[float], equity: float) -> list[float]:
        """Return the position that a close calls for in each symbol."""
        shares = self.shares()
        sizes = self.trader.rebalancer.plan(status, weights, self._positions_to_plan_from(time, status, shares), equity)
        return [_target_shares(held, size) for held, size in zip(shares, sizes, strict=True)]

    def _positions_to_plan_from(self, time: int, status: list[int], shares: list[float]) -> Positions:
        """Return the positions in Alpaca's shares and prices, without those of symbols that seem delisted."""
        trader = self.trader
        positions = trader.ledger.positions
        closes = [close / member.split for close, member in zip(positions.closes, trader.members, strict=True)]
        sizes = list(shares)
        for i, active_size in enumerate(self._active_ledger(time).positions.sizes):
            if status[i] == OUT and not active_size:
                sizes[i] = 0.0
        return positions._replace(sizes=sizes, orders=[0.0] * len(sizes), closes=closes, factors=[1.0] * len(sizes))

    def _allowed_targets(self, shares: list[float], targets: list[float]) -> list[float]:
        """Cut back the targets that Alpaca would refuse, and those that would hold one leg of a pair alone.

        A position may always shrink. A target that is cut back is planned again at the next bar.
        """
        trader = self.trader
        trader.facts["refused"] = {}
        allowed = list(targets)
        for i, (held, target) in enumerate(zip(shares, targets, strict=True)):
            held_on_that_side = held if held * target > 0 else 0.0
            is_growing = abs(target) > abs(held_on_that_side)
            if is_growing and not self._can_open(i, target):
                action = "sold short" if self._is_tradable(i) else "traded"
                message = f"{trader.symbols[i]} cannot be {action} at Alpaca. It is tried again at each bar."
                trader.report(message, "unfilled", trader.symbols[i])
                trader.facts["refused"][trader.symbols[i]] = f"it cannot be {action} at Alpaca"
                allowed[i] = held_on_that_side
        if trader.rebalancer.limits.linked:
            if any(targets) and not all(targets):
                trader.report("The pair is left flat while one of its legs would hold no shares.")
            if allowed != targets or not all(allowed):
                can_stay = all(allowed) and all(shares)
                allowed = list(shares) if can_stay else [0.0, 0.0]
        for i, (permitted, target) in enumerate(zip(allowed, targets, strict=True)):
            if permitted != target:
                trader.rebalancer.replan(i)
        return allowed

    def _can_open(self, i: int, target: float) -> bool:
        return self._is_tradable(i) and (target > 0 or self._is_shortable(i))

    def shares(self) -> list[float]:
        """Return what the account should hold at the broker."""
        return [self._shares(i) for i in range(len(self.trader.members))]

    def _shares(self, i: int) -> float:
        member = self.trader.members[i]
        booked = self.trader.ledger.positions.sizes[i] * member.split
        return float(round(booked + member.unbooked_shares, _SHARE_DECIMALS))

    def reconcile(self) -> dict[int, float]:
        """Return Alpaca's position in each symbol where it differs from the account's.

        Open orders may have filled in part, so any position on the way to theirs agrees. A stock that Alpaca has
        delisted and paid out is no difference either: it is settled here.
        """
        at_alpaca = self._positions()
        differences = {}
        for i, (symbol, expected) in enumerate(zip(self.trader.symbols, self.shares(), strict=True)):
            if self.trader.members[i].is_dropped and not expected and not self._orders.waiting(symbol):
                # It is no longer the account's.
                continue
            unfilled = sum(order.unfilled for order in self._orders.waiting(symbol) if order.status == "open")
            low, high = sorted((expected, expected + unfilled))
            if low - _DUST <= at_alpaca[i] <= high + _DUST:
                continue
            if not at_alpaca[i] and self._asset(i).get("status") != "active":
                self.trader.end(i, "Alpaca no longer lists it")
                # A price of 0 stands for its last close.
                self.trader.members[i].unbooked.append([-expected, 0.0])
            else:
                differences[i] = at_alpaca[i]
        return differences

    def send(self) -> None:
        """Send the intended orders and close what must not stay, or raise `Stopped` if Alpaca's positions differ."""
        trader = self.trader
        if differences := self.reconcile():
            expected = self.shares()
            parts = (
                f"{at_broker:.12g} {trader.symbols[i]} where the account has {expected[i]:.12g}"
                for i, at_broker in differences.items()
            )
            trader.facts["stopped"] = (
                f"Trading has stopped: Alpaca holds {', and '.join(parts)}. After a split, it goes on once that day's "
                "bar has come.\nOtherwise correct the positions at Alpaca, or adopt them with walkfold paper resume."
            )
            trader.commit()
            raise Stopped(trader.facts["stopped"])
        trader.facts.pop("stopped", None)
        for i in self._symbols_to_close():
            self._withdraw_all_but_closing(i)
        trader.commit()
        self._send_intended()
        if unwanted := self._symbols_to_unwind():
            for i in unwanted:
                self._unwind(i)
            trader.commit()
            self._send_intended()

    def _reduces(self, order: Order) -> bool:
        """Tell whether an order shrinks a position. The second leg of a reversal opens a new one."""
        i = self.trader.symbols.index(order.symbol)
        return order.leg != REVERSING_LEG and order.size * self._shares(i) < 0

    def _send_intended(self) -> None:
        """Send the intended orders: those that reduce a position, then short sales, then purchases.

        Reducing comes first since it frees buying power. Short sales come next since they may be refused, and a pair's
        long leg must then stay unsent.
        """
        orders = self._orders
        for order in filter(self._reduces, orders.waiting()):
            self._place(order, may_wait=False)
        if all(order.status == "open" or self._reduces(order) for order in orders.waiting()):
            return
        for order in filter(self._reduces, orders.waiting()):
            orders.await_fill(order)
        is_reducing = any(map(self._reduces, orders.waiting()))
        is_pair = self.trader.rebalancer.limits.linked
        sales_first = sorted(orders.waiting(), key=lambda order: order.size > 0)
        for order in sales_first:
            if self._reduces(order):
                continue
            if is_pair and (is_reducing or self._is_unhedged()):
                continue
            self._place(order, may_wait=is_reducing)

    def _place(self, order: Order, may_wait: bool) -> None:
        """Send an intended order if it is its symbol's oldest, since a symbol has one open order at a time.

        With `may_wait`, one that lacks buying power stays intended until the sales that bring it have filled.
        """
        is_next = self._orders.waiting(order.symbol)[:1] == [order]
        if order.status != "intended" or not is_next or not self._is_fresh(order):
            return
        try:
            self._orders.place(order)
        except Refused as error:
            if may_wait and error.status == HTTPStatus.FORBIDDEN:
                logger.info("%s: the order waits for others to fill and free buying power.", order.symbol)
            else:
                self._orders.end(order, "rejected", str(error))
        self.trader.commit()

    def _is_fresh(self, order: Order) -> bool:
        """Tell whether the data is recent enough to send an order. One that unwinds a position always goes."""
        limit = self.trader.config.max_stale
        i = self.trader.symbols.index(order.symbol)
        must_go = self.trader.members[i].has_ended or self.trader.is_closed(i)
        if order.leg == UNWINDING_LEG or (must_go and self._reduces(order)):
            return True
        overdue = overdue_bars(self.trader, order.symbol, limit + 1) or 0
        if overdue <= limit:
            return True
        logger.warning("%s: no order is sent, since the data is stale. See --max-stale.", order.symbol)
        return False

    def _is_unhedged(self) -> bool:
        """Tell whether a pair's hedge ratio would be off by over a factor of two once all waiting orders had filled."""
        y_shares = self._shares_once_filled(0)
        x_shares = self._shares_once_filled(1)
        targets = self.trader.facts.get("targets", (0, 0))
        if not (y_shares and x_shares and all(targets)):
            # There is no ratio to judge, so only a leg that is held alone counts.
            return bool(y_shares) != bool(x_shares)
        y_target, x_target = targets
        imbalance = (y_shares / y_target) / (x_shares / x_target)
        return not 0.5 <= imbalance <= 2

    def _shares_once_filled(self, i: int) -> float:
        unfilled = sum(order.unfilled for order in self._orders.waiting(self.trader.symbols[i]))
        # Rounding clears dust, so that a closed position is exactly zero.
        return round(self._shares(i) + unfilled, 7)

    def _symbols_to_close(self) -> list[int]:
        """List the symbols that the operator has closed or dropped."""
        return [i for i, member in enumerate(self.trader.members) if member.is_dropped or self.trader.is_closed(i)]

    def _withdraw_all_but_closing(self, i: int) -> None:
        """Withdraw a symbol's orders, except one that closes its whole position."""
        for order in reversed(self._orders.waiting(self.trader.symbols[i])):
            if not self._reduces(order) or abs(self._shares(i) + order.unfilled) > _DUST:
                self._orders.withdraw(order, "the position is being closed")

    def _symbols_to_unwind(self) -> list[int]:
        """List the symbols that must be closed now: the ended ones, the operator's, and a pair that is no hedge."""
        ended = [i for i, member in enumerate(self.trader.members) if member.has_ended]
        if self.trader.rebalancer.limits.linked and (ended or self._is_unhedged()):
            return [0, 1]
        return sorted({*ended, *self._symbols_to_close()})

    def _unwind(self, i: int) -> None:
        """Withdraw a symbol's opening orders, and order it closed. That is tried once a bar, or else once a day."""
        trader = self.trader
        symbol = trader.symbols[i]
        why = "the pair's legs did not both fill"
        if trader.members[i].is_dropped:
            why = "it was dropped"
        elif trader.is_closed(i):
            why = "walkfold paper close was run"
        elif trader.members[i].has_ended:
            why = "it has no further bars"
        for order in self._orders.waiting(symbol):
            if not self._reduces(order):
                self._orders.withdraw(order, why)
        trader.rebalancer.replan(i)
        today = now() // DAY * DAY
        time = max(trader.frontier or 0, today)
        was_tried = trader.journal.rows("SELECT 1 FROM orders WHERE id = ?", self._order_id(time, i, UNWINDING_LEG))
        if self._shares(i) and not (was_tried or self._orders.waiting(symbol)):
            trader.report(f"{symbol} is being closed on {trader.members[i].show_time(time)}, since {why}.")
            self._record_order(time, i, -self._shares(i), UNWINDING_LEG, "intended")

    def adopt(self) -> None:
        """Take on the broker's positions, as fills at the next open, and give up the orders not yet sent."""
        trader = self.trader
        self.prepare(withdraw_waiting=True)
        expected = self.shares()
        for i, at_broker in self.reconcile().items():
            member = trader.members[i]
            member.unbooked.append([at_broker - expected[i], 0.0])
            trader.rebalancer.replan(i)
            trader.add_command(CommandKind.ADOPT, member.symbol)
            trader.journal.note(
                f"{member.symbol}: took on Alpaca's position of {at_broker:.12g}, in place of {expected[i]:.12g}."
            )
        trader.facts.pop("stopped", None)


def _as_quoted(bar: BarPrices, split: float) -> BarPrices:
    """Undo a bar's adjustment, since Alpaca trades at quoted prices. They are for a share from before any `split`."""
    prices = {name: getattr(bar, name) / bar.factor * split for name in ("quote", "open", "high", "low", "close")}
    return bar._replace(**prices)


def _target_shares(held: float, size: float) -> float:
    """Return the position after an order. Alpaca shorts only whole shares."""
    target = round(held + size, _SHARE_DECIMALS)
    if size and target < 0:
        return math.trunc(target)
    return target


def _legs(held: float, target: float) -> dict[int, float]:
    """Return the size of each order on the way to a target. Alpaca takes none that crosses zero."""
    if held * target < 0:
        return {FIRST_LEG: -held, REVERSING_LEG: target}
    return {FIRST_LEG: target - held}
