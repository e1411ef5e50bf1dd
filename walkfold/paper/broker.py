"""Take an account through a close, whichever broker fills its orders."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence

from walkfold.execution import Execution, Ledger, execute, value_of
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import DAY
from walkfold.paper.journal import WAITING
from walkfold.paper.trader import Quote, Trader
from walkfold.portfolio import FRESH, OUT
from walkfold.portfolio.costs import interest_on, threshold_of
from walkfold.portfolio.exits import REASONS
from walkfold.portfolio.prices import DELISTED_AFTER, BarPrices, Liquidity
from walkfold.portfolio.rebalancer import note_rebalance_dates

# An order's id ends in its leg. A reversal has two. A stop, or the closing of what must not stay, may follow them.
FIRST_LEG, REVERSING_LEG, STOP_LEG, UNWINDING_LEG = range(4)


class PaperBroker(ABC):
    """What fills an account's orders."""

    def __init__(self, trader: Trader) -> None:
        self.trader = trader
        # The time of each symbol's latest bar that is known, whether or not it has been handled yet.
        self._latest: list[int | None] = []

    def prepare(self, moving_on: bool) -> None:  # noqa: B027
        """Learn what has become of earlier orders.

        Parameters
        ----------
        moving_on : bool
            Whether newer bars have overtaken them.
        """

    def keep_position(self, i: int) -> None:  # noqa: B027
        """Withdraw the orders that were sent because a symbol had ended."""

    def send(self) -> None:  # noqa: B027
        """Act on the orders that have been committed."""

    def advance(self, closings: Sequence[tuple[int, Sequence[Quote | None]]]) -> None:
        """At each of some closes, fill what waited for its bars, then decide and plan.

        Parameters
        ----------
        closings : sequence
            Each time, in nanoseconds as the journal keeps it, with every symbol's bar or None. An outside broker gets
            orders only for the last.
        """
        if not closings:
            return
        trader, config = self.trader, self.trader.config
        self._latest = [member.last for member in trader.members]
        for time, quotes in closings:
            self._latest = [time if quote else last for quote, last in zip(quotes, self._latest, strict=True)]
        cash_rate, risk_free = load_rate(config.rate_on_cash, config), load_rate(config.risk_free, config)
        for time, quotes in closings:
            interest, rate, before = 0.0, 0.0, trader.frontier
            if trader.policy.started and before is not None:
                balance = value_of(self._active(before), trader.rebalancer.instruments)[1]
                rate = float(cash_rate.at(before))
                interest = interest_on(balance, rate, config.loan_bps, (time - before) / DAY)
                trader.ledger.cash[0] += interest
            if trader.rebalancer.limits.linked and any(quote and quote.idle for quote in quotes):
                # Neither leg of a pair fills without the other.
                quotes = [quote and quote._replace(idle=True) for quote in quotes]
            borrowed = sum(self._take(i, time, quote) for i, quote in enumerate(quotes) if quote)
            self._book_ended(time)
            equity = trader.equity
            weights = trader.policy.step([quote and quote[:3] for quote in quotes], trader.rebalancer.watch(equity))
            if trader.policy.started:
                held = zip(trader.ledger.positions.sizes, trader.ledger.positions.closes, strict=True)
                values = [
                    size * close * instrument.multiplier
                    for (size, close), instrument in zip(held, trader.rebalancer.instruments, strict=True)
                ]
                flows = (borrowed, interest, float(risk_free.at(time)), rate)
                trader.journal.add("marks", time, trader.cash, equity, sum(map(abs, values)), sum(values), *flows)
                note_rebalance_dates(trader.rebalancer.holdings, trader.policy.due)
                status = list(trader.policy.status)
                if trader.rebalancer.limits.linked and any(member.has_ended for member in trader.members):
                    # The other leg must not stay unhedged.
                    status, weights = [FRESH if quote else OUT for quote in quotes], [0.0, 0.0]
                self._plan(time, status, weights, equity, time == closings[-1][0])

    def _book_ended(self, time: int) -> None:  # noqa: B027
        """Book the fills of symbols that will have no further bar."""

    def _active(self, time: int) -> Ledger:
        """Return the ledger at a close, with any position in a symbol that seems to have been delisted as cash."""
        silent = (i for i, last in enumerate(self._latest) if last is not None and (time - last) / DAY > DELISTED_AFTER)
        return self.trader.ledger_without(silent)

    def _take(self, i: int, time: int, quote: Quote) -> float:
        trader, member = self.trader, self.trader.members[i]
        prices = (quote.open, quote.given_open, quote.high, quote.low, quote.close, quote.volume / quote.factor)
        illiquidity, days = Liquidity(*member.liquidity).illiquidity, (time - (member.last or time)) / DAY
        borrow = self._fill(i, time, BarPrices(*prices, quote.factor, illiquidity, days, float(quote.idle)))
        trader.add_bar(member, time, quote, trader.ledger.positions.closes[i], borrow)
        instrument, share = trader.rebalancer.instruments[i], trader.config.cash / len(trader.members)
        trader.policy.thresholds[i] = threshold_of(instrument, share, quote.close, quote.factor, illiquidity)
        member.threshold = trader.policy.thresholds[i]
        trader.policy.idle[i] = bool(quote.idle)
        return borrow

    @abstractmethod
    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        """Book one symbol's fills, move it to its new close, and return the cost of having held it."""

    @abstractmethod
    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, newest: bool) -> None:
        """Record the orders that follow from the weights."""

    def _record_fill(self, time: int, i: int, fill: Execution, reason: float, level: float | None) -> None:
        """Journal a fill. That of a stop has the `level` at which a backtest fills it."""
        self.trader.journal.add("fills", time, self.trader.members[i].symbol, *fill, REASONS[int(reason)], level)

    def _record_order(self, time: int, i: int, size: float, leg: int, status: str) -> None:
        self.trader.journal.add(
            "orders", self._order_id(time, i, leg), time, self.trader.symbols[i], size, status, 0.0, 0.0, ""
        )

    def _order_id(self, time: int, i: int, leg: int) -> str:
        """An id follows from the account, the bar, the symbol and the leg."""
        digest = hashlib.sha256(f"{time} {self.trader.symbols[i]}".encode()).hexdigest()[:20]
        return f"wf-{self.trader.facts['id']}-{digest}-{leg}"


class SimulatedBroker(PaperBroker):
    """Fills as a backtest does, on every bar, however late the bar is handled."""

    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        trader, positions, holdings = self.trader, self.trader.ledger.positions, self.trader.rebalancer.holdings
        waited, reason = positions.orders[i], holdings.reasons[i]
        borrow, order, stop = execute(trader.ledger, holdings, trader.rebalancer.instruments[i], i, bar)
        if waited:
            self._end_order(i, order)
        if order.size:
            self._record_fill(time, i, order, reason, None)
        if stop.size:
            self._record_order(time, i, stop.size, STOP_LEG, "open")
            self._end_order(i, stop)
            self._record_fill(time, i, stop, holdings.reasons[i], stop.quote)
        return borrow

    def _end_order(self, i: int, fill: Execution) -> None:
        self.trader.journal.change(
            f"UPDATE orders SET status = ?, filled = ?, value = ? WHERE {WAITING} AND symbol = ?",
            *("filled" if fill.size else "withdrawn", fill.size, fill.size * fill.price, self.trader.members[i].symbol),
        )

    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, newest: bool) -> None:
        trader = self.trader
        for i, size in enumerate(trader.rebalancer.plan(status, weights, self._active(time).positions, equity)):
            if size:
                trader.ledger.positions.orders[i] = size
                self._record_order(time, i, size, FIRST_LEG, "open")
