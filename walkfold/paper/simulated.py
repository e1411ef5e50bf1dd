"""The built-in broker, which is the ledger of a sweep."""

import math

from walkfold.paper.broker import PaperBroker
from walkfold.paper.trader import Quote, Trader
from walkfold.signals import Terms, borrow_cost, costs_of, execute, fill_terms
from walkfold.timing import DAY


class SimulatedBroker(PaperBroker):
    """Fills as a backtest does, on every bar, however late the bar is handled."""

    def __init__(self, trader: Trader) -> None:
        super().__init__(trader)
        self._costs = costs_of(Terms.of(trader.config))

    def _fill(self, i: int, time: int, quote: Quote) -> float:
        trader, held, one = self.trader, self.trader.held, self.trader.instruments[i]
        days, opening = (time - (one.last or time)) / DAY, quote.close if math.isnan(quote.open) else quote.open
        if size := held.orders[i]:
            price, commission = fill_terms(size, opening, self._costs)
            trader.journal.add("fills", time, one.symbol, size, price, opening, commission, held.closes[i])
            trader.journal.change(
                "UPDATE orders SET status = 'filled', filled = size, value = size * ? "
                "WHERE status IN ('intended', 'open') AND symbol = ?",
                *(price, one.symbol),
            )
        borrow = borrow_cost(held.positions[i], held.closes[i], self._costs.borrow, days)
        trader.cash -= execute(self._costs, held, i, opening, quote.close, days)
        return borrow

    def _plan(self, time: int, weights: list[float], equity: float, newest: bool) -> None:
        trader, held = self.trader, self.trader.held
        for i, size in enumerate(
            trader.planner.plan(trader.stepper.status, weights, held.positions, held.closes, equity)
        ):
            if size:
                held.orders[i] = size
                self._record_order(time, i, size, 0, "open")
