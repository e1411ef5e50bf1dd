"""Take an account through a close, whichever broker fills its orders."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from walkfold.execution import execute
from walkfold.feeds.times import DAY
from walkfold.paper.trader import Quote, Trader
from walkfold.portfolio import TradingParams
from walkfold.portfolio.params import costs_of


class PaperBroker(ABC):
    """What fills an account's orders.

    Parameters
    ----------
    trader : Trader
        The account, whose ledger and journal it changes.
    """

    def __init__(self, trader: Trader) -> None:
        self.trader = trader

    def prepare(self, moving_on: bool) -> None:  # noqa: B027
        """Learn what has become of earlier orders.

        Parameters
        ----------
        moving_on : bool
            Whether newer bars have overtaken them.
        """

    def send(self) -> None:  # noqa: B027
        """Act on the orders that have been committed."""

    def advance(self, time: int, quotes: Sequence[Quote | None], newest: bool) -> None:
        """Fill what waited for these bars, then decide and plan at their close.

        Parameters
        ----------
        time : int
            The bars' time, in nanoseconds as the journal keeps it.
        quotes : sequence of Quote or None
            Each instrument's bar, or None if it has none at that time.
        newest : bool
            Whether this is the step's last close. An outside broker gets orders only for that.
        """
        trader, borrowed = self.trader, 0.0
        for i, quote in enumerate(quotes):
            if quote:
                instrument, borrow = trader.instruments[i], self._fill(i, time, quote)
                trader.journal.add(
                    "bars", instrument.symbol, time, quote.given_open, quote.close, trader.ledger.closes[i], borrow
                )
                instrument.last, instrument.ratio = time, quote.close / quote.raw_close
                borrowed += borrow
        equity = trader.equity
        weights = trader.policy.step([quote and quote[:3] for quote in quotes], trader.rebalancer.watch(equity))
        if trader.policy.started:
            values = [size * close for size, close in zip(trader.ledger.positions, trader.ledger.closes, strict=True)]
            trader.journal.add("marks", time, trader.cash, equity, sum(map(abs, values)), sum(values), borrowed)
            self._plan(time, weights, equity, newest)

    @abstractmethod
    def _fill(self, i: int, time: int, quote: Quote) -> float:
        """Book one symbol's fills, move it to its new close, and return the cost of having held it."""

    @abstractmethod
    def _plan(self, time: int, weights: list[float], equity: float, newest: bool) -> None:
        """Record the orders that follow from the weights."""

    def _record_order(self, time: int, i: int, size: float, leg: int, status: str) -> None:
        """Journal an order under an id that follows from the account, the bar, the symbol and the leg."""
        symbol = self.trader.instruments[i].symbol
        name = f"wf-{self.trader.facts['id']}-{hashlib.sha256(f'{time} {symbol}'.encode()).hexdigest()[:20]}-{leg}"
        self.trader.journal.add("orders", name, time, symbol, size, status, 0.0, 0.0, "")


class SimulatedBroker(PaperBroker):
    """Fills as a backtest does, on every bar, however late the bar is handled."""

    def __init__(self, trader: Trader) -> None:
        super().__init__(trader)
        self._costs = costs_of(TradingParams.of(trader.config))

    def _fill(self, i: int, time: int, quote: Quote) -> float:
        trader, ledger, instrument = self.trader, self.trader.ledger, self.trader.instruments[i]
        size, decided, days = ledger.orders[i], ledger.closes[i], (time - (instrument.last or time)) / DAY
        opening = quote.close if math.isnan(quote.open) else quote.open
        price, commission, borrow = execute(ledger, self._costs, i, opening, quote.close, days)
        if size:
            trader.journal.add("fills", time, instrument.symbol, size, price, opening, commission, decided)
            trader.journal.change(
                "UPDATE orders SET status = 'filled', filled = size, value = size * ? "
                "WHERE status IN ('intended', 'open') AND symbol = ?",
                *(price, instrument.symbol),
            )
        return borrow

    def _plan(self, time: int, weights: list[float], equity: float, newest: bool) -> None:
        trader, ledger = self.trader, self.trader.ledger
        for i, size in enumerate(
            trader.rebalancer.plan(trader.policy.status, weights, ledger.positions, ledger.closes, equity)
        ):
            if size:
                ledger.orders[i] = size
                self._record_order(time, i, size, 0, "open")
