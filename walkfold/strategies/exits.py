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


class ExitOrders:
    """Closes positions at their levels.

    `walkfold.Broker` shows it each bar as that is traded, so a level is live from the entry on, and its order is made
    once it is reached. With any other broker, a stop and a limit order rest from the close after the entry.

    Parameters
    ----------
    send : callable
        Makes an order from a symbol's position, a signed size, and backtrader's keywords.
    cancel : callable
        Takes back any order that waits to change a symbol's position.
    """

    def __init__(
        self,
        broker: Any,
        readers: Sequence[FeedReader],
        rebalancer: Rebalancer,
        send: Callable[..., Any],
        cancel: Callable[[int], None],
    ) -> None:
        self._account, self._readers, self._rebalancer = broker, readers, rebalancer
        self._send, self._cancel = send, cancel
        symbols = [i for i, instrument in enumerate(rebalancer.instruments) if has_levels(instrument)]
        self._unchecked, self._shown = set(symbols), dict.fromkeys(symbols, 0)
        self._closes = dict.fromkeys(symbols, math.nan)
        self._resting: dict[int, tuple[Any, list[Any]]] = {}
        self._rests = not isinstance(broker, Broker)
        if symbols and not self._rests:
            broker.watchers.append(self._watch)

    def _levels(self, i: int, side: float) -> tuple[float, int, float]:
        reader, instrument = self._readers[i], self._rebalancer.instruments[i]
        if i in self._unchecked:
            self._unchecked.remove(i)
            require_ranges(instrument, reader.symbol, np.array(reader.data.high.array), np.array(reader.data.low.array))
        return levels_of(instrument, self._rebalancer.holdings, i, side, self._account.getposition(reader.data).price)

    def _order(self, i: int, size: float, reason: int, level: float, **keywords: Any) -> Any:
        kind = bt.Order.Limit if reason == TAKE_PROFIT else bt.Order.Stop
        if order := self._send(i, size, exectype=kind, price=level, **keywords):
            order.addinfo(exit_reason=REASONS[reason])
        return order

    def _watch(self, orders_have_filled: bool) -> None:
        """Look at each new bar: after its market orders have filled or, if they fill at its close, before."""
        for i, shown in self._shown.items():
            reader, feed = self._readers[i], self._readers[i].data
            if len(feed) > shown and (orders_have_filled or reader.fills_at_close()):
                previous, self._closes[i], self._shown[i] = self._closes[i], feed.close[0], len(feed)
                prices = (reader.given_open(), feed.high[0], feed.low[0], feed.close[0])
                held = self._account.getposition(feed).size
                if held and not reader.activity.update():
                    self._stop_out(i, held, BarPrices._make([math.nan, *prices, *[math.nan] * 5]), previous)

    def _stop_out(self, i: int, held: float, bar: BarPrices, previous: float) -> None:
        side = math.copysign(1.0, held)
        levels = self._levels(i, side)
        reason, quote = exit_within(levels, side, bar, previous)
        if reason != SIGNAL:
            note_exit(self._rebalancer.holdings, i, side, reason)
            self._cancel(i)
            if order := self._order(i, -held, reason, levels[2 if reason == TAKE_PROFIT else 0]):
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
        """With a broker that is not ours, bring the resting orders up to date. Call it once a close's are sent.

        Parameters
        ----------
        expected : sequence of float
            Each symbol's position once those have filled. Only what is held both now and then is covered.
        """
        for i in self._shown if self._rests else ():
            held = self._account.getposition(self._readers[i].data).size
            if held * expected[i] <= 0:
                self._withdraw(i)
                continue
            size, (stop, reason, profit) = -min(held, expected[i], key=abs), self._levels(i, math.copysign(1.0, held))
            wanted = [(size, why, level) for why, level in ((reason, stop), (TAKE_PROFIT, profit)) if level > 0]
            known, orders = self._resting.get(i, ([], []))
            if wanted != known or not all(order.alive() for order in orders):
                self._withdraw(i)
                # A simulated broker would check the cash as if both were to fill.
                keywords = {"_checksubmit": False} if isinstance(self._account, bt.brokers.BackBroker) else {}
                orders = []
                for terms in wanted:
                    if order := self._order(i, *terms, oco=orders[0] if orders else None, **keywords):
                        orders.append(order)
                self._resting[i] = (wanted, orders)

    def _withdraw(self, i: int) -> None:
        for order in self._resting.pop(i, ([], []))[1]:
            if order.alive():
                withdraw(self._account, order)
