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


class OrderRouter:
    """One order at a time for each feed, from the broker's real position, and none on a stale bar.

    Attributes
    ----------
    settlements : list of Settlement
        The positions that were closed because their feed ended.
    positions, prices : list of float
        As of each feed's latest bar: what is held, and what one unit is worth.
    cash : CashPlanner
        Knows what each position ties up.
    """

    def __init__(self, strategy: Any, readers: Sequence[FeedReader], rebalancer: Rebalancer) -> None:
        self._strategy, self._readers, self._rebalancer = strategy, readers, rebalancer
        self._feeds = [reader.data for reader in readers]
        self._symbols = {id(feed): symbol for symbol, feed in enumerate(self._feeds)}
        self._may_backfill = bool(strategy.cerebro.p.live) or any(feed.islive() for feed in strategy.datas)
        self._sent: dict[int, list[Any]] = {}
        self._is_sending = False
        self._waiting: dict[int, float] = {}
        self._new: list[Any] = []
        self._theirs: list[Any] = []
        # For a position that stopped short of its target: its side, and the size of the open orders that held it back.
        self._held_back: dict[int, tuple[float, float]] = {}
        # As of each feed's latest bar. A settled position counts on for as long as its symbol might be merely
        # suspended, so that foreseeing the end changes no order.
        self.positions, self.prices = [0.0] * len(readers), [0.0] * len(readers)
        self._closes, self._expected = [0.0] * len(readers), [0.0] * len(readers)
        self._idle = [False] * len(readers)
        self._ended: dict[int, float] = {}
        self.settlements: list[Settlement] = []
        self._ends: list[int] = []
        self._may_send: list[Any] = []
        known = [stamps for reader in readers if len(readers) > 1 and (stamps := reader.all_stamps()) is not None]
        if len(known) == len(readers):
            last = max(stamps[-1] for stamps in known)
            self._ends = [len(stamps) if stamps[-1] + 1 <= last else 0 for stamps in known]
            if rebalancer.limits.linked:
                # A pair's order waits until its feed's next bar is one that both legs have.
                self._may_send = [np.r_[np.isin(stamps, known[1 - i])[1:], True] for i, stamps in enumerate(known)]
        for i, reader in enumerate(readers):
            if any(leg.may_be_idle for leg in self._legs(i)):
                skip_idle_bars(strategy.broker, reader.data, partial(self._is_idle, i))

    def _legs(self, i: int) -> Sequence[FeedReader]:
        """Return the feeds that must all trade for a symbol's order to fill."""
        return self._readers if self._rebalancer.limits.linked else self._readers[i : i + 1]

    def _is_idle(self, i: int) -> bool:
        return any(leg.activity.update() for leg in self._legs(i))

    def read_schemes(self) -> None:
        """Take each symbol's multiplier, margin and lot size from the broker. Call it before the first bar."""
        self.cash = CashPlanner(self._strategy.broker, self._feeds, self._rebalancer)
        broker = self._strategy.broker
        self._exits = ExitOrders(broker, self._readers, self._rebalancer, self._order, self._cancel)
        self._is_capped = [
            isinstance(broker, Broker) and broker.terms_of(feed).instrument.max_volume > 0 for feed in self._feeds
        ]

    def cost(self, symbol: int, equity: float, close: float) -> float:
        """Return the fraction that the broker would take from a fill.

        Parameters
        ----------
        equity, close : float
            The account's value, and the symbol's price. The fill is worth the former or, with our own broker, an equal
            share of the opening cash.
        """
        broker, feed = self._strategy.broker, self._feeds[symbol]
        scheme = broker.getcommissioninfo(feed)
        if isinstance(broker, Broker) and scheme is broker.terms_of(feed).scheme:
            return round(broker.threshold(feed, broker.startingcash / len(self._feeds)) / BPS, 10) * BPS
        commission = scheme.getcommission(equity / (close * scheme.p.mult), close) / equity
        slippage = getattr(broker.p, "slip_perc", 0.0) or getattr(broker.p, "slip_fixed", 0.0) / close
        return round(float(commission + slippage * getattr(broker.p, "slip_open", True)) / BPS, 10) * BPS

    def note(self, order: Any) -> None:
        """Take note of an order that the strategy has made. One of a subclass's takes the place of any of ours.

        Parameters
        ----------
        order : backtrader.Order
            A new one. Its size was worked out from the position as it is, without what ours would change.
        """
        if self._is_sending:
            return
        self._new.append(order)
        self._cancel(self._symbol_of(order))

    def _cancel(self, i: int) -> None:
        for order in self._sent.get(i, ()):
            if order.alive():
                withdraw(self._strategy.broker, order)

    def observe(self, bars: Sequence[Bar | None]) -> None:
        """Take in the positions and prices of one close. A position that is not as planned will be planned again."""
        self._exits.observe()
        for i, bar in enumerate(bars):
            if not bar:
                if i in self._ended:
                    self._write_off(i)
                continue
            held, instrument = self._strategy.broker.getposition(self._feeds[i]), self._rebalancer.instruments[i]
            self.positions[i] = position = held.size
            self._closes[i], self.prices[i] = bar[2], bar[2] * instrument.multiplier
            note_close(self._rebalancer.holdings, instrument, i, position, held.price, bar[2])
            if self.cash.counts_traded_shares[i]:
                self.cash.factors[i] = factor_of(self._feeds[i])
            self._idle[i] = any(leg.activity.is_idle for leg in self._legs(i))
            if self._is_capped[i] or self._idle[i]:
                # What the bar could not fill is planned afresh, since the signal may have changed.
                self._cancel(i)
            if i in self._sent and not self._is_done(i, bar[0]):
                continue
            if not math.isclose(position, self._expected[i]):
                self._refuse_rivals(i)
                self._rebalancer.replan(i)
                self._waiting.pop(i, None)
            self._expected[i] = position

    def _write_off(self, i: int) -> None:
        if self._strategy.datetime[0] - self._ended[i] > DELISTED_AFTER:
            self.positions[i] = self._expected[i] = 0.0
            del self._ended[i]

    def _refuse_rivals(self, i: int) -> None:
        for other in self._strategy.cerebro.runningstrats:
            if other is not self._strategy and has_traded(other, self._feeds[i]):
                raise shared_feed(self._strategy, other, self._readers[i].symbol)

    def _is_done(self, i: int, time: int) -> bool:
        """Ask the order itself, so that a subclass is free to replace `notify_order`."""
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
        ready = [min(state, STALE) if i in busy else state for i, state in enumerate(status)] if busy else status
        for i, (side, resting) in list(self._held_back.items()):
            if self._resting(i, side) < resting:
                self._rebalancer.replan(i)
                del self._held_back[i]
        coming = [expected - held for expected, held in zip(self._expected, self.positions, strict=True)]
        positions = Positions(self.positions, coming, self._closes, None, self._idle, self.cash.factors)
        sizes = self._rebalancer.plan(ready, weights, positions, equity)
        for i, size in enumerate(sizes):
            if size:
                self._waiting[i] = self._leaving_room(i, size) if self._theirs else size

    def _busy(self) -> set[int]:
        """List the symbols that get no order now: those with one on its way, or on a bar that is long past."""
        busy = set(self._sent)
        if self._new or self._theirs:
            certain = [order for order in self._theirs if order.exectype in (order.Market, order.Close)]
            busy.update(self._symbol_of(order) for order in (*self._new, *certain) if order.alive())
            busy.discard(-1)
        if self._may_backfill:
            busy.update(i for i, feed in enumerate(self._feeds) if is_backfilling(feed))
        return {0, 1} if busy and self._rebalancer.limits.linked else busy

    def _symbol_of(self, order: Any) -> int:
        return self._symbols.get(id(position_feed(order.data)), -1)

    def _resting(self, i: int, side: float) -> float:
        """Return how far the subclass's open stops and limits could move a position toward one side."""
        groups: dict[int, float] = {}
        for order in self._theirs:
            # A bracket's exits can only undo its entry, until that has filled.
            if self._symbol_of(order) == i and order.alive() and not (order.parent and order.parent.alive()):
                group = order_group(self._strategy.broker, order)
                groups[group] = max(groups.get(group, 0.0), side * order.executed.remsize)
        return sum(groups.values())

    def _leaving_room(self, i: int, size: float) -> float:
        """Open only so much that the position would be within its target if those orders filled too."""
        side, held = math.copysign(1.0, size), self.positions[i]
        target, resting = side * (held + size), self._resting(i, side)
        if target <= 0 or not resting:
            return size
        self._held_back[i] = (side, resting)
        return order_size(side * max(target - resting, side * held, 0.0), held)

    def finish(self, bars: Sequence[Bar | None], may_order: bool) -> None:
        """End a close: settle the feeds that end with it, and send what has been planned.

        Parameters
        ----------
        may_order : bool
            Whether the strategy asked to trade at this close.
        """
        for i, end in enumerate(self._ends):
            if bars[i] and end == len(self._readers[i]):
                self._settle(i)
        if self._new or self._theirs:
            self._theirs = [order for order in (*self._theirs, *self._new) if order.alive()]
        if may_order and self._waiting:
            self._send()
        self._exits.rest(self._expected)
        self._new.clear()

    def _settle(self, i: int) -> None:
        broker, feed = self._strategy.broker, self._feeds[i]
        self._expected[i] += self._waiting.pop(i, 0.0)
        self._ended[i] = feed.datetime[0]
        if size := settle(broker, feed):
            self.settlements.append(Settlement(feed, size, feed.close[0]))
            if isinstance(broker, Broker):
                broker.withhold(feed, size)
        if self._may_send:
            # The other leg must not stay unhedged.
            self._may_send, self._waiting = [], {1 - i: -self.positions[1 - i]} if self.positions[1 - i] else {}

    def _send(self) -> None:
        theirs = {self._symbol_of(order) for order in self._new if order.alive()}
        due = [i for i in self._waiting if not self._may_send or self._may_send[i][len(self._readers[i]) - 1]]
        sizes = {i: self._waiting.pop(i) for i in due if i not in theirs}
        for i, size in self.cash.arrange(sizes, self.positions):
            if order := self._order(i, size):
                self._sent.setdefault(i, []).append(order)
                if (reason := int(self._rebalancer.holdings.reasons[i])) != SIGNAL:
                    order.addinfo(exit_reason=REASONS[reason])
            self._expected[i] += size

    def _order(self, i: int, size: float, **keywords: Any) -> Any:
        self._is_sending = True
        order = (self._strategy.buy if size > 0 else self._strategy.sell)(self._feeds[i], size=abs(size), **keywords)
        self._is_sending = False
        return order


def shared_feed(strategy: Any, other: Any, symbol: str) -> ConfigError:
    """Return the error for two strategies that trade one feed."""
    return ConfigError(
        f"{type(other).__name__} and {type(strategy).__name__} both trade {symbol}, in which the broker keeps one "
        "position.\nGive each a feed of its own and name it in symbols, or run them in separate Cerebros."
    )
