"""Send a strategy's orders to its broker, and follow what becomes of them."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from walkfold.feeds import Bar
from walkfold.feeds.times import show_time
from walkfold.portfolio import BPS, STALE, Rebalancer
from walkfold.portfolio.rebalancer import in_lots
from walkfold.strategies.broker import Broker
from walkfold.strategies.internals import settle
from walkfold.strategies.reader import FeedReader

logger = logging.getLogger("walkfold")


class Settlement(NamedTuple):
    """A position that was turned into cash without an order.

    Attributes
    ----------
    feed : backtrader feed
        The one that ended.
    size, price : float
        The signed position, and the last close.
    """

    feed: Any
    size: float
    price: float


class OrderRouter:
    """One order at a time for each feed, and none on a stale bar.

    Parameters
    ----------
    strategy : backtrader.Strategy
        Owns the orders.
    readers : sequence of FeedReader
        One for each traded feed.
    rebalancer : Rebalancer
        Sizes the orders.

    Attributes
    ----------
    settlements : list of Settlement
        The positions that were closed because their feed ended.
    """

    def __init__(self, strategy: Any, readers: Sequence[FeedReader], rebalancer: Rebalancer) -> None:
        self._strategy, self._readers, self._rebalancer = strategy, readers, rebalancer
        schemes = [strategy.broker.getcommissioninfo(reader.data) for reader in readers]
        self._multipliers = [scheme.p.mult for scheme in schemes]
        lends = isinstance(strategy.broker, Broker)
        self._needs_cash = [not lends and scheme.stocklike and scheme.get_leverage() == 1 for scheme in schemes]
        self._sent: dict[int, Any] = {}
        self._waiting: dict[int, float] = {}
        # As of each feed's latest bar. A settled position counts on, so that foreseeing the end changes no order.
        self._positions, self._prices = [0.0] * len(readers), [0.0] * len(readers)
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

    def cost_bps(self, symbol: int, equity: float, close: float) -> float:
        """Return what the broker would take from a fill worth the whole account.

        Parameters
        ----------
        symbol : int
            A position among the readers.
        equity, close : float
            The account's value, and the symbol's price.
        """
        broker, size = self._strategy.broker, equity / (close * self._multipliers[symbol])
        commission = broker.getcommissioninfo(self._readers[symbol].data).getcommission(size, close) / equity
        slippage = getattr(broker.p, "slip_perc", 0.0) or getattr(broker.p, "slip_fixed", 0.0) / close
        return round(float(commission + slippage * getattr(broker.p, "slip_open", True)) / BPS, 10)

    def trade(self, bars: Sequence[Bar | None], status: Sequence[int], weights: Sequence[float], equity: float) -> None:
        """Send the orders of one close.

        Parameters
        ----------
        bars : sequence of Bar or None
            Each symbol's new bar, if it has one.
        status, weights : sequence
            The policy's, for each symbol.
        equity : float
            The account's value at this close.
        """
        ready = list(status)
        for i, bar in enumerate(bars):
            if bar:
                self._positions[i] = self._strategy.broker.getposition(self._readers[i].data).size
                self._prices[i] = bar[2] * self._multipliers[i]
                if i in self._sent and not self._is_done(i, bar[0]):
                    ready[i] = min(ready[i], STALE)
        for i, size in enumerate(self._rebalancer.plan(ready, weights, self._positions, self._prices, equity)):
            if size:
                self._waiting[i] = size
        for i, end in enumerate(self._ends):
            if bars[i] and end == len(self._readers[i]):
                self._settle(i)
        if self._waiting:
            self._send()

    def _settle(self, i: int) -> None:
        self._waiting.pop(i, None)
        feed = self._readers[i].data
        if size := settle(self._strategy.broker, feed):
            self.settlements.append(Settlement(feed, size, feed.close[0]))
        if self._may_send:
            # The other leg must not stay unhedged.
            self._may_send, self._waiting = [], {1 - i: -self._positions[1 - i]} if self._positions[1 - i] else {}

    def _send(self) -> None:
        """Sales go first and then covers, since a broker that lends nothing needs their cash for the rest."""
        sizes, cash = [], self._strategy.broker.getcash()
        for i in list(self._waiting):
            if not self._may_send or self._may_send[i][len(self._readers[i]) - 1]:
                size, held = self._waiting.pop(i), self._positions[i]
                # Were the two halves of a reversal one order, a refusal would keep the old position.
                parts = (-held, size + held) if self._needs_cash[i] and held < 0 < size + held else (size,)
                sizes += [(part > 0, part > 0 and part > -held * (n == 0), i, part) for n, part in enumerate(parts)]
        for _, opens, i, size in sorted(sizes, key=lambda entry: entry[:2]):
            size = self._affordable(i, size, cash) if opens and self._needs_cash[i] else size
            cash -= size * self._prices[i]
            if size:
                send = self._strategy.buy if size > 0 else self._strategy.sell
                self._sent[i] = send(self._readers[i].data, size=abs(size))

    def _affordable(self, i: int, size: float, cash: float) -> float:
        limits, price, equity = self._rebalancer.limits, self._prices[i], self._strategy.broker.getvalue()
        spare = max(cash - limits.buffer * equity, 0.0)
        if size * price <= spare * (1 + 1e-9):
            return size
        self._rebalancer.cut += size * price > 1.25 * spare
        return in_lots(spare, equity, price, limits.lot)

    def _is_done(self, i: int, time: int) -> bool:
        """Ask the order itself, so that a subclass is free to replace `notify_order`."""
        order = self._sent[i]
        if order.alive():
            return False
        if order.status != order.Completed:
            logger.warning(
                "%s, %s: the broker refused an order for %g (%s). It will be planned again.",
                self._readers[i].symbol,
                show_time(time),
                order.created.size,
                order.getstatusname(),
            )
            self._rebalancer.refused(i)
        del self._sent[i]
        return True
