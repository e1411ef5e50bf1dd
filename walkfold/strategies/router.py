"""Send a strategy's orders to its broker, and follow what becomes of them and of those that its subclass sends."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from walkfold.errors import ConfigError
from walkfold.feeds import Bar
from walkfold.feeds.times import show_time
from walkfold.portfolio import BPS, STALE, Rebalancer
from walkfold.portfolio.exits import REASONS, SIGNAL, note_close
from walkfold.portfolio.lots import order_size
from walkfold.portfolio.prices import DELISTED_AFTER
from walkfold.portfolio.rebalancer import Positions
from walkfold.strategies.broker import Broker, Settlement
from walkfold.strategies.cash import CashPlanner
from walkfold.strategies.exits import ExitOrders
from walkfold.strategies.feed import factor_of
from walkfold.strategies.guard import has_bars_to_come, is_open_ended
from walkfold.strategies.internals import (
    has_traded,
    is_backfilling,
    order_group,
    position_feed,
    settle,
    skip_idle_bars,
    withdraw,
)
from walkfold.strategies.reader import FeedReader

logger = logging.getLogger("walkfold")
# Stands for the symbol of an order in a feed that the router does not trade.
_UNTRADED = -1


class OrderRouter:
    """Sends one order at a time for each feed, sized from the broker's real position, and none on a stale bar.

    At each close the strategy calls `observe`, then `trade` if it wants to, and last `finish`.

    Attributes
    ----------
    settlements : list of Settlement
        The positions that were closed because their feed ended.
    positions, prices : list of float
        As of each feed's latest bar: the size that is held, and the close times the multiplier.
    cash : CashPlanner
        Knows what each position ties up.
    """

    def __init__(self, strategy: Any, readers: Sequence[FeedReader], rebalancer: Rebalancer) -> None:
        self._strategy = strategy
        self._readers = readers
        self._rebalancer = rebalancer
        self._feeds = [reader.data for reader in readers]
        self._symbols = {id(feed): symbol for symbol, feed in enumerate(self._feeds)}
        self._may_backfill = bool(strategy.cerebro.p.live) or any(feed.islive() for feed in strategy.datas)

        # The router's own orders, by symbol: the sizes that are still to be sent, and the orders that have been.
        self._planned: dict[int, float] = {}
        self._sent: dict[int, list[Any]] = {}
        self._is_sending = False
        # A subclass's orders: those of the current close, and the open ones of earlier closes.
        self._new_user_orders: list[Any] = []
        self._user_orders: list[Any] = []
        # For a position that stopped short of its target: its side, and the size of the open orders that held it back.
        self._held_back: dict[int, tuple[float, float]] = {}

        # As of each feed's latest bar. To avoid look-ahead, a settled position still counts for as long as its symbol
        # might be merely suspended.
        self.positions = [0.0] * len(readers)
        self.prices = [0.0] * len(readers)
        self._closes = [0.0] * len(readers)
        self._idle = [False] * len(readers)
        # Each position once the orders that have been sent are filled.
        self._expected = [0.0] * len(readers)

        self.settlements: list[Settlement] = []
        # The last stamp of each feed that has ended, until its position is written off.
        self._ended: dict[int, float] = {}
        # On paper, the feeds that have been settled.
        self._delisted: set[int] = set()
        # For each feed, its number of bars if it ends before the others, and else 0. It is empty if that is unknown.
        self._early_ends: list[int] = []
        # For each bar of a pair's legs, whether both have that leg's next bar. An order waits until they do.
        self._next_bar_is_shared: list[Any] = []
        # On paper the next bar is unknown, so a pair's orders are sent at once and wait at the broker instead.
        self._waits_at_broker = False
        # The leg of a pair whose other leg has just been settled.
        self._unhedged_leg: int | None = None
        if len(readers) > 1 and is_open_ended(self._feeds[0]):
            self._waits_at_broker = rebalancer.limits.linked
            strategy.broker.watchers.append(self._settle_delisted)
        elif len(readers) > 1:
            self._read_calendars()
        for i, reader in enumerate(readers):
            if self._waits_at_broker or any(leg.may_be_idle for leg in self._legs(i)):
                skip_idle_bars(strategy.broker, reader.data, partial(self._cannot_fill, i))

    def _read_calendars(self) -> None:
        """Find the feeds that end early and the bars that a pair shares, if every feed's stamps are known."""
        calendars = [stamps for stamps in map(FeedReader.all_stamps, self._readers) if stamps is not None]
        if len(calendars) < len(self._readers):
            return
        last_of_all = max(stamps[-1] for stamps in calendars)
        for feed, stamps in zip(self._feeds, calendars, strict=True):
            # Stamps count days, and a feed has ended once it is a day behind.
            ends_early = stamps[-1] + 1 <= last_of_all and not has_bars_to_come(feed)
            self._early_ends.append(len(stamps) if ends_early else 0)
        if self._rebalancer.limits.linked:
            for i, stamps in enumerate(calendars):
                is_shared = np.isin(stamps, calendars[_other_leg(i)])
                self._next_bar_is_shared.append(np.r_[is_shared[1:], True])

    def _legs(self, i: int) -> Sequence[FeedReader]:
        """Return the feeds that must all trade for a symbol's order to fill."""
        if self._rebalancer.limits.linked:
            return self._readers
        return [self._readers[i]]

    def _cannot_fill(self, i: int) -> bool:
        """Tell whether a symbol's order must wait, since it or its pair's other leg did not trade on this bar."""
        if self._waits_at_broker and self._feeds[0].datetime[0] != self._feeds[1].datetime[0]:
            return True
        return any(leg.activity.update() for leg in self._legs(i))

    def read_schemes(self) -> None:
        """Take each symbol's multiplier, margin and lot size from the broker. Call it before the first bar."""
        broker = self._strategy.broker
        self.cash = CashPlanner(broker, self._feeds, self._rebalancer)
        self._exits = ExitOrders(broker, self._readers, self._rebalancer, self._order, self._cancel)
        self._has_volume_cap = [
            isinstance(broker, Broker) and broker.terms_of(feed).instrument.max_volume > 0 for feed in self._feeds
        ]

    def cost(self, symbol: int, equity: float, close: float) -> float:
        """Return the commission and slippage that the broker would take from a fill, as a fraction of its value.

        The fill is taken to be worth the whole equity or, with `walkfold.Broker`, an equal share of the opening cash.
        """
        broker = self._strategy.broker
        feed = self._feeds[symbol]
        scheme = broker.getcommissioninfo(feed)
        if isinstance(broker, Broker) and scheme is broker.terms_of(feed).scheme:
            cost = broker.threshold(feed, broker.startingcash / len(self._feeds))
        else:
            size = equity / (close * scheme.p.mult)
            commission = scheme.getcommission(size, close) / equity
            slippage = 0.0
            if getattr(broker.p, "slip_open", True):
                slippage = getattr(broker.p, "slip_perc", 0.0) or getattr(broker.p, "slip_fixed", 0.0) / close
            cost = float(commission + slippage)
        # Rounding drops the floating-point noise, so that the cost equals the same `threshold_bps` given outright.
        return round(cost / BPS, 10) * BPS

    def note(self, order: Any) -> None:
        """Record a new order of the strategy's. If a subclass sent it, cancel the router's own in that symbol.

        The subclass sized its order from the position as it is, without what the router's would change.
        """
        if self._is_sending:
            return
        self._new_user_orders.append(order)
        self._cancel(self._symbol_of(order))

    def _cancel(self, i: int) -> None:
        for order in self._sent.get(i, ()):
            if order.alive():
                withdraw(self._strategy.broker, order)

    def observe(self, bars: Sequence[Bar | None]) -> None:
        """Read the positions and prices of one close. A position that is not as planned will be planned again."""
        self._exits.observe()
        for i, bar in enumerate(bars):
            if not bar:
                if i in self._ended:
                    self._write_off(i)
                continue
            time, _, close = bar
            self._read_position(i, close)
            if self._has_volume_cap[i] or self._idle[i]:
                # What the bar could not fill is planned afresh, since the signal may have changed.
                self._cancel(i)
            if i in self._sent and not self._is_done(i, time):
                continue
            if not math.isclose(self.positions[i], self._expected[i]):
                self._refuse_other_strategies(i)
                self._rebalancer.replan(i)
                self._planned.pop(i, None)
            self._expected[i] = self.positions[i]

    def _read_position(self, i: int, close: float) -> None:
        """Bring a symbol's position, prices and idleness up to its new bar."""
        feed = self._feeds[i]
        position = self._strategy.broker.getposition(feed)
        instrument = self._rebalancer.instruments[i]
        self.positions[i] = position.size
        self._closes[i] = close
        self.prices[i] = close * instrument.multiplier
        note_close(self._rebalancer.holdings, instrument, i, position.size, position.price, close)
        if self.cash.counts_traded_shares[i]:
            self.cash.factors[i] = factor_of(feed)
        self._idle[i] = any(leg.activity.is_idle for leg in self._legs(i))

    def _write_off(self, i: int) -> None:
        """Stop counting a settled position, once its feed has had no bar for too long to be merely suspended."""
        if self._strategy.datetime[0] - self._ended[i] > DELISTED_AFTER:
            self.positions[i] = self._expected[i] = 0.0
            del self._ended[i]

    def _refuse_other_strategies(self, i: int) -> None:
        for other in self._strategy.cerebro.runningstrats:
            if other is not self._strategy and has_traded(other, self._feeds[i]):
                raise shared_feed(self._strategy, other, self._readers[i].symbol)

    def _is_done(self, i: int, time: int) -> bool:
        """Tell whether all of a symbol's sent orders have finished. If so, forget them and log any refusal.

        It asks the orders themselves, so that a subclass is free to replace `notify_order`.
        """
        if any(order.alive() for order in self._sent[i]):
            return False
        for order in self._sent.pop(i):
            if order.status not in (order.Completed, order.Canceled):
                logger.warning(
                    "%s, %s: the broker refused an order for %g (%s). It will be planned again.",
                    self._readers[i].symbol,
                    show_time(time),
                    order.created.size,
                    order.getstatusname(),
                )
        return True

    def trade(self, status: Sequence[int], weights: Sequence[float], equity: float) -> None:
        """Plan the orders of one close."""
        busy = self._busy()
        if busy:
            # A busy symbol keeps its share of the account, but is not fresh and so gets no order.
            status = list(status)
            for i in busy:
                status[i] = min(status[i], STALE)
        for i, (side, resting) in list(self._held_back.items()):
            if self._resting_size(i, side) < resting:
                self._rebalancer.replan(i)
                del self._held_back[i]
        unfilled = [expected - held for expected, held in zip(self._expected, self.positions, strict=True)]
        positions = Positions(self.positions, unfilled, self._closes, None, self._idle, self.cash.factors)
        sizes = self._rebalancer.plan(status, weights, positions, equity)
        for i, size in enumerate(sizes):
            if size:
                self._planned[i] = self._leaving_room(i, size) if self._user_orders else size

    def _busy(self) -> set[int]:
        """List the symbols that get no order now: those with one on its way, and those whose feed is backfilling."""
        busy = set(self._sent)
        if self._new_user_orders or self._user_orders:
            market_orders = [order for order in self._user_orders if order.exectype in (order.Market, order.Close)]
            busy.update(self._symbol_of(order) for order in (*self._new_user_orders, *market_orders) if order.alive())
            busy.discard(_UNTRADED)
        if self._may_backfill:
            busy.update(i for i, feed in enumerate(self._feeds) if is_backfilling(feed))
        if busy and self._rebalancer.limits.linked:
            # The two legs of a pair trade together or not at all.
            return {0, 1}
        return busy

    def _symbol_of(self, order: Any) -> int:
        return self._symbols.get(id(position_feed(order.data)), _UNTRADED)

    def _resting_size(self, i: int, side: float) -> float:
        """Return how far the subclass's open stops and limits could move a position toward one side.

        Only one order of an OCO group can fill, so each group counts with its largest.
        """
        largest_by_group: dict[int, float] = {}
        for order in self._user_orders:
            if self._symbol_of(order) != i or not order.alive():
                continue
            if order.parent and order.parent.alive():
                # A bracket's exits can only undo its entry, until that has filled.
                continue
            group = order_group(self._strategy.broker, order)
            largest_by_group[group] = max(largest_by_group.get(group, 0.0), side * order.executed.remsize)
        return sum(largest_by_group.values())

    def _leaving_room(self, i: int, size: float) -> float:
        """Cut an order, so that the position stays within its target even if the subclass's open orders fill too."""
        side = math.copysign(1.0, size)
        held = self.positions[i]
        # These are measured toward the order's side.
        target = side * (held + size)
        resting = self._resting_size(i, side)
        if target <= 0 or not resting:
            return size
        self._held_back[i] = (side, resting)
        reduced_target = max(target - resting, side * held, 0.0)
        return order_size(side * reduced_target, held)

    def finish(self, bars: Sequence[Bar | None], may_order: bool) -> None:
        """End a close: settle the feeds that end with it and, if the strategy asked to trade, send what is planned."""
        for i, end in enumerate(self._early_ends):
            if bars[i] and end == len(self._readers[i]):
                self._settle(i)
        if self._unhedged_leg is not None:
            self._close_unhedged(self._unhedged_leg)
        if self._new_user_orders or self._user_orders:
            self._user_orders = [order for order in (*self._user_orders, *self._new_user_orders) if order.alive()]
        if may_order and self._planned:
            self._send()
        self._exits.rest(self._expected)
        self._new_user_orders.clear()

    def _settle_delisted(self, orders_have_filled: bool) -> None:
        """On paper, settle each feed that has gone without a bar for too long to be merely suspended.

        The broker calls this before it values the bar, so the proceeds earn interest from the close at which a
        backtest stops withholding it.
        """
        if not orders_have_filled:
            return
        now = max((feed.datetime[0] for feed in self._feeds if len(feed)), default=0.0)
        for i, feed in enumerate(self._feeds):
            is_silent = len(feed) == len(feed.bars) and now - feed.datetime[0] > DELISTED_AFTER
            if is_silent and i not in self._delisted:
                self._delisted.add(i)
                self._cancel(i)
                if self._rebalancer.limits.linked:
                    self._cancel(_other_leg(i))
                self._settle(i)

    def _settle(self, i: int) -> None:
        """Turn the position in a feed that has had its last bar into cash."""
        broker = self._strategy.broker
        feed = self._feeds[i]
        self._expected[i] += self._planned.pop(i, 0.0)
        self._ended[i] = feed.datetime[0]
        if size := settle(broker, feed):
            self.settlements.append(Settlement(feed, size, feed.close[0]))
            if isinstance(broker, Broker):
                broker.withhold(feed, size)
        if self._rebalancer.limits.linked:
            self._unhedged_leg = _other_leg(i)

    def _close_unhedged(self, leg: int) -> None:
        """Plan to close what is left of a pair. That order no longer waits for a bar that both legs have."""
        self._unhedged_leg = None
        self._next_bar_is_shared = []
        self._waits_at_broker = False
        self._planned = {}
        if self.positions[leg]:
            self._planned[leg] = -self.positions[leg]

    def _send(self) -> None:
        """Send the planned orders that are due, except in symbols that a subclass has ordered at this close."""
        ordered_by_user = {self._symbol_of(order) for order in self._new_user_orders if order.alive()}
        due = [i for i in self._planned if self._is_due(i) and i not in ordered_by_user]
        sizes = {i: self._planned.pop(i) for i in due}
        for i, size in self.cash.arrange(sizes, self.positions):
            if order := self._order(i, size):
                self._sent.setdefault(i, []).append(order)
                reason = int(self._rebalancer.holdings.reasons[i])
                if reason != SIGNAL:
                    order.addinfo(exit_reason=REASONS[reason])
            self._expected[i] += size

    def _is_due(self, i: int) -> bool:
        """Tell whether a symbol's order may be sent now. That of a pair's leg must fill on a bar that both have."""
        if not self._next_bar_is_shared:
            return True
        latest_bar = len(self._readers[i]) - 1
        return bool(self._next_bar_is_shared[i][latest_bar])

    def _order(self, i: int, size: float, **keywords: Any) -> Any:
        """Send an order through the strategy, marked so that `note` does not take it for a subclass's."""
        send = self._strategy.buy if size > 0 else self._strategy.sell
        self._is_sending = True
        order = send(self._feeds[i], size=abs(size), **keywords)
        self._is_sending = False
        return order


def _other_leg(leg: int) -> int:
    return 1 - leg


def shared_feed(strategy: Any, other: Any, symbol: str) -> ConfigError:
    """Return the error for two strategies that trade one feed."""
    return ConfigError(
        f"{type(other).__name__} and {type(strategy).__name__} both trade {symbol}, in which the broker keeps one "
        "position.\nGive each a feed of its own and name it in symbols, or run them in separate Cerebros."
    )
