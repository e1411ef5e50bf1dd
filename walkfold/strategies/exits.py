"""A strategy's stop-loss, take-profit and trailing stop, as orders in a Cerebro."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from walkfold.portfolio import Rebalancer
from walkfold.portfolio.checks import require_ranges
from walkfold.portfolio.exits import REASONS, SIGNAL, TAKE_PROFIT, exit_within, has_levels, levels_of, note_exit
from walkfold.portfolio.prices import BarPrices
from walkfold.strategies.broker import Broker
from walkfold.strategies.internals import bt, withdraw
from walkfold.strategies.reader import FeedReader

_Exit = tuple[float, int, float]
"""The signed size, the reason and the price level of an exit order."""


class ExitOrders:
    """Closes positions at their stop and profit levels.

    `walkfold.Broker` calls back on each bar as it is traded, so a level is live from the entry on, and its order is
    sent once it is reached. With any other broker, a stop and a limit order rest from the close after the entry.

    Parameters
    ----------
    send : callable
        Makes an order from a symbol's number, a signed size, and backtrader's keywords.
    cancel : callable
        Cancels any order that waits to change a symbol's position.
    """

    def __init__(
        self,
        broker: Any,
        readers: Sequence[FeedReader],
        rebalancer: Rebalancer,
        send: Callable[..., Any],
        cancel: Callable[[int], None],
    ) -> None:
        self._account = broker
        self._readers = readers
        self._rebalancer = rebalancer
        self._send = send
        self._cancel = cancel
        # Only the symbols that have a level are followed.
        self._symbols = [i for i, instrument in enumerate(rebalancer.instruments) if has_levels(instrument)]
        self._unchecked = set(self._symbols)
        self._bars_seen = dict.fromkeys(self._symbols, 0)
        self._closes = dict.fromkeys(self._symbols, math.nan)
        # By symbol: the exits that were wanted, and the orders that rest for them.
        self._resting: dict[int, tuple[list[_Exit], list[Any]]] = {}
        self._uses_resting_orders = not isinstance(broker, Broker)
        if self._symbols and not self._uses_resting_orders:
            broker.watchers.append(self._watch)

    def _levels(self, i: int, side: float) -> tuple[float, int, float]:
        """Return a position's `levels_of`. On first use, check that its feed has the highs and lows they need."""
        reader = self._readers[i]
        feed = reader.data
        instrument = self._rebalancer.instruments[i]
        if i in self._unchecked:
            self._unchecked.remove(i)
            require_ranges(instrument, reader.symbol, np.array(feed.high.array), np.array(feed.low.array))
        entry = self._account.getposition(feed).price
        return levels_of(instrument, self._rebalancer.holdings, i, side, entry)

    def _order(self, i: int, size: float, reason: int, level: float, **keywords: Any) -> Any:
        kind = bt.Order.Limit if reason == TAKE_PROFIT else bt.Order.Stop
        if order := self._send(i, size, exectype=kind, price=level, **keywords):
            order.addinfo(exit_reason=REASONS[reason])
        return order

    def _watch(self, orders_have_filled: bool) -> None:
        """Look at each new bar: after its market orders have filled or, if they fill at its close, before."""
        for i in self._symbols:
            reader = self._readers[i]
            feed = reader.data
            if len(feed) > self._bars_seen[i] and (orders_have_filled or reader.fills_at_close()):
                previous_close = self._closes[i]
                self._closes[i] = feed.close[0]
                self._bars_seen[i] = len(feed)
                held = self._account.getposition(feed).size
                if held and not reader.activity.update():
                    self._exit_if_reached(i, held, _current_prices(reader), previous_close)

    def _exit_if_reached(self, i: int, held: float, bar: BarPrices, previous_close: float) -> None:
        """Close a position at once if the bar reaches one of its levels."""
        side = math.copysign(1.0, held)
        levels = self._levels(i, side)
        reason, quote = exit_within(levels, side, bar, previous_close)
        if reason == SIGNAL:
            return
        note_exit(self._rebalancer.holdings, i, side, reason)
        self._cancel(i)
        stop_level, _, profit_level = levels
        level = profit_level if reason == TAKE_PROFIT else stop_level
        if order := self._order(i, -held, reason, level):
            order.addinfo(quote=quote)
            self._account.fill_at(order, quote, slips=reason != TAKE_PROFIT)

    def observe(self) -> None:
        """Take note of resting orders that have filled."""
        for i, (_, orders) in list(self._resting.items()):
            for order in orders:
                if order.executed.size:
                    side = -1.0 if order.isbuy() else 1.0
                    note_exit(self._rebalancer.holdings, i, side, REASONS.index(order.info["exit_reason"]))
                    self._withdraw(i)

    def rest(self, expected: Sequence[float]) -> None:
        """Bring the resting orders up to date, if the broker needs any. Call it once a close's orders are sent.

        `expected` is each symbol's position once those have filled. Only what is held both now and then is covered.
        """
        if not self._uses_resting_orders:
            return
        for i in self._symbols:
            held = self._account.getposition(self._readers[i].data).size
            if held * expected[i] <= 0:
                self._withdraw(i)
                continue
            size = -min(held, expected[i], key=abs)
            stop_level, stop_reason, profit_level = self._levels(i, math.copysign(1.0, held))
            wanted = []
            if stop_level > 0:
                wanted.append((size, stop_reason, stop_level))
            if profit_level > 0:
                wanted.append((size, TAKE_PROFIT, profit_level))
            placed, orders = self._resting.get(i, ([], []))
            if wanted != placed or not all(order.alive() for order in orders):
                self._withdraw(i)
                self._resting[i] = (wanted, self._send_oco(i, wanted))

    def _send_oco(self, i: int, exits: list[_Exit]) -> list[Any]:
        """Send a symbol's exits as one OCO group, so that a fill of one cancels the other."""
        keywords = {}
        if isinstance(self._account, bt.brokers.BackBroker):
            # A simulated broker would check the cash as if both were to fill.
            keywords["_checksubmit"] = False
        orders: list[Any] = []
        for size, reason, level in exits:
            first = orders[0] if orders else None
            if order := self._order(i, size, reason, level, oco=first, **keywords):
                orders.append(order)
        return orders

    def _withdraw(self, i: int) -> None:
        _, orders = self._resting.pop(i, ([], []))
        for order in orders:
            if order.alive():
                withdraw(self._account, order)


def _current_prices(reader: FeedReader) -> BarPrices:
    """Return a feed's current bar, with only the prices that an exit depends on."""
    feed = reader.data
    return BarPrices(
        quote=math.nan,
        open=reader.given_open(),
        high=feed.high[0],
        low=feed.low[0],
        close=feed.close[0],
        volume=math.nan,
        factor=math.nan,
        illiquidity=math.nan,
        days=math.nan,
        idle=math.nan,
    )
