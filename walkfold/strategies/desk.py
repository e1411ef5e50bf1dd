"""Send a strategy's orders to its broker, and follow what becomes of them."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from walkfold.bars import Bar
from walkfold.engine import FeedReader, Settlement, settle
from walkfold.signals import BPS, STALE, Planner
from walkfold.timing import show_time

logger = logging.getLogger("walkfold")


class Desk:
    """One order at a time for each feed, and none on a stale bar.

    Attributes
    ----------
    settlements : list of Settlement
        The positions that were closed because their feed ended.
    """

    def __init__(self, strategy: Any, readers: Sequence[FeedReader], planner: Planner) -> None:
        self._strategy, self._readers, self._planner = strategy, readers, planner
        self._multipliers = [strategy.broker.getcommissioninfo(one.data).p.mult for one in readers]
        self._orders: dict[int, Any] = {}
        self._waiting: dict[int, float] = {}
        # As of each feed's latest bar. A settled position counts on, so that foreseeing the end changes no order.
        self._positions, self._prices = [0.0] * len(readers), [0.0] * len(readers)
        self.settlements: list[Settlement] = []
        known = [stamps for one in readers if (stamps := one.all_stamps()) is not None] if len(readers) > 1 else []
        last = max((stamps[-1] for stamps in known), default=0.0)
        self._ends = [len(one) if one[-1] + 1 <= last else 0 for one in known] if len(known) == len(readers) else []
        # A pair's order waits until its feed's next bar is one that both legs have.
        linked = planner.limits.linked and self._ends
        self._may_send = [np.r_[np.isin(one, known[1 - i])[1:], True] for i, one in enumerate(known)] if linked else []

    def cost_bps(self, symbol: int, equity: float, close: float) -> float:
        """Return what the broker would take from a fill worth the whole account."""
        broker, size = self._strategy.broker, equity / (close * self._multipliers[symbol])
        commission = broker.getcommissioninfo(self._readers[symbol].data).getcommission(size, close) / equity
        slippage = getattr(broker.p, "slip_perc", 0.0) or getattr(broker.p, "slip_fixed", 0.0) / close
        return round(float(commission + slippage * getattr(broker.p, "slip_open", True)) / BPS, 10)

    def trade(self, bars: Sequence[Bar | None], status: Sequence[int], weights: Sequence[float], equity: float) -> None:
        ready = list(status)
        for i, bar in enumerate(bars):
            if bar:
                self._positions[i] = self._strategy.broker.getposition(self._readers[i].data).size
                self._prices[i] = bar[2] * self._multipliers[i]
                if i in self._orders and not self._is_done(i, bar[0]):
                    ready[i] = min(ready[i], STALE)
        for i, size in enumerate(self._planner.plan(ready, weights, self._positions, self._prices, equity)):
            if size:
                self._waiting[i] = size
        for i, end in enumerate(self._ends):
            if bars[i] and end == len(self._readers[i]):
                self._settle(i)
        if self._waiting:
            self._send()

    def _settle(self, i: int) -> None:
        self._waiting.pop(i, None)
        self.settlements += filter(None, [settle(self._strategy.broker, self._readers[i].data)])
        if self._may_send:
            # The other leg must not stay unhedged.
            self._may_send, self._waiting = [], {1 - i: -self._positions[1 - i]} if self._positions[1 - i] else {}

    def _send(self) -> None:
        """Sales go first and then covers, since a broker that lends nothing needs their cash for the rest."""
        waiting = self._waiting
        for i in sorted(waiting, key=lambda i: (waiting[i] > 0, self._positions[i] * waiting[i] >= 0)):
            if not self._may_send or self._may_send[i][len(self._readers[i]) - 1]:
                size, strategy = waiting.pop(i), self._strategy
                self._orders[i] = (strategy.buy if size > 0 else strategy.sell)(self._readers[i].data, size=abs(size))

    def _is_done(self, i: int, time: int) -> bool:
        """Ask the order itself, so that a subclass is free to replace `notify_order`."""
        order = self._orders[i]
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
            self._planner.refused(i)
        del self._orders[i]
        return True
