"""Take an account through a close, whichever broker fills its orders."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence

from walkfold.execution import Execution, Ledger, book_fill, execute, value_of
from walkfold.execution.ledger import pay_interest
from walkfold.feeds.rates import Rate, load_rate
from walkfold.feeds.times import DAY
from walkfold.paper.events import announce_fill, announce_order
from walkfold.paper.journal import WAITING
from walkfold.paper.trader import Closings, Quote, Trader
from walkfold.portfolio import FRESH, OUT
from walkfold.portfolio.costs import commission_of, fill_price, threshold_of
from walkfold.portfolio.exits import MANUAL, REASONS
from walkfold.portfolio.prices import DELISTED_AFTER, BarPrices, Liquidity
from walkfold.portfolio.rebalancer import note_rebalance_dates

# An order's id ends in its leg, which tells apart the orders of one symbol and bar. A reversal closes with the first
# and opens with the second. The third is a stop, or another order that is filled as it is made. The fourth closes a
# delisted symbol, an unhedged pair, or a position that the operator wants closed.
FIRST_LEG, REVERSING_LEG, STOP_LEG, UNWINDING_LEG = range(4)


class PaperBroker(ABC):
    """What fills an account's orders."""

    def __init__(self, trader: Trader) -> None:
        self.trader = trader
        # The time of each symbol's latest bar, counting the new bars that have yet to be handled.
        self._latest_times: list[int | None] = []
        # The history that an account opens on is no news.
        self._is_quiet = False

    def prepare(self, withdraw_waiting: bool) -> None:  # noqa: B027
        """Learn what has become of earlier orders. Those that still wait are withdrawn once they are out of date."""

    def keep_position(self, i: int) -> None:  # noqa: B027
        """Withdraw the orders that were sent because a symbol had ended."""

    def close_position(self, i: int) -> None:
        """Have a position closed at the next fill, in place of any order that waits. The operator has asked for it."""
        self.trader.rebalancer.holdings.reasons[i] = MANUAL
        self.trader.rebalancer.replan(i)

    def send(self) -> None:  # noqa: B027
        """Act on the orders that have been committed."""

    def advance(self, closings: Closings) -> None:
        """At each new close, fill the orders that waited for its bars, value the account, and plan new orders."""
        if not closings:
            return
        trader = self.trader
        self._latest_times = [member.last for member in trader.members]
        for time, quotes in closings:
            for i, quote in enumerate(quotes):
                if quote:
                    self._latest_times[i] = time
        newest_time, _ = closings[-1]
        cash_rate = load_rate(trader.config.rate_on_cash, trader.config)
        risk_free = load_rate(trader.config.risk_free, trader.config)
        self._is_quiet = trader.journal.is_empty
        for time, quotes in closings:
            is_paused = self._is_paused()
            rate, interest = self._pay_interest(time, cash_rate)
            borrow = self._take_bars(time, quotes)
            deposit = self._book_deposit(time)
            equity = trader.equity
            halted = trader.rebalancer.watch(equity)
            if halted:
                trader.facts.setdefault("halted_at", time)
            bars = [quote.bar if quote else None for quote in quotes]
            weights = trader.policy.step(bars, halted)
            if trader.policy.started:
                flows = (borrow, interest, float(risk_free.at(time)), rate, deposit)
                self._record_mark(time, equity, flows, is_paused)
                if time == newest_time:
                    self._is_quiet = False
                self._decide(time, quotes, weights, equity, is_newest=time == newest_time)

    def _is_paused(self) -> bool:
        """Tell whether a halt or the operator keeps the whole account flat."""
        trader = self.trader
        is_out = trader.rebalancer.halted or all(map(trader.is_closed, range(len(trader.members))))
        return is_out and self._is_flat()

    def _is_flat(self) -> bool:
        held = zip(self.trader.members, self.trader.ledger.positions.sizes, strict=True)
        return not any(size for member, size in held if not member.has_ended)

    def _book_deposit(self, time: int) -> float:
        """Add the cash that has been paid in since the last close, have every position sized again, and return it.

        Coming after the bar's fills and interest, it takes no part in that bar's return.
        """
        trader = self.trader
        amount = float(trader.facts.pop("pending_deposit", 0.0))
        if amount:
            trader.ledger.cash[0] += amount
            if trader.equity > 0:
                trader.rebalancer.note_deposit(amount, trader.equity)
            for i in range(len(trader.members)):
                trader.rebalancer.replan(i)
        return amount

    def _pay_interest(self, time: int, cash_rate: Rate) -> tuple[float, float]:
        """Pay interest since the previous close, and return its yearly rate and its amount."""
        trader = self.trader
        previous = trader.frontier
        if previous is None or not trader.policy.started:
            return 0.0, 0.0
        _, balance = value_of(self._active_ledger(previous), trader.rebalancer.instruments)
        rate = float(cash_rate.at(previous))
        days = (time - previous) / DAY
        return rate, pay_interest(trader.ledger, balance, rate, trader.config.loan_bps, days)

    def _take_bars(self, time: int, quotes: Sequence[Quote | None]) -> float:
        """Take each symbol through its bar, and return the cost of having held them."""
        if self.trader.rebalancer.limits.linked and any(quote and quote.idle for quote in quotes):
            # Neither leg of a pair fills without the other.
            quotes = [quote._replace(idle=True) if quote else None for quote in quotes]
        borrow = sum(self._take_bar(i, time, quote) for i, quote in enumerate(quotes) if quote)
        self._book_ended(time)
        return borrow

    def _record_mark(self, time: int, equity: float, flows: tuple[float, ...], is_paused: bool) -> None:
        """Journal the account's valuation at a close, with its gross and net exposure.

        `flows` are the bar's borrow, interest, risk-free rate, rate on cash and deposit.
        """
        trader = self.trader
        positions = trader.ledger.positions
        held = zip(positions.sizes, positions.closes, trader.rebalancer.instruments, strict=True)
        values = [size * close * instrument.multiplier for size, close, instrument in held]
        gross = sum(map(abs, values))
        net = sum(values)
        trader.journal.add("marks", time, trader.cash, equity, gross, net, *flows, is_paused, self._is_off_plan())

    def _is_off_plan(self) -> bool:
        """Tell whether the positions differ from those that a backtest's broker would have made of the last close."""
        return False

    def _decide(
        self, time: int, quotes: Sequence[Quote | None], weights: list[float], equity: float, is_newest: bool
    ) -> None:
        trader = self.trader
        note_rebalance_dates(trader.rebalancer.holdings, trader.policy.due)
        status = list(trader.policy.status)
        if trader.rebalancer.limits.linked and any(member.has_ended for member in trader.members):
            # The other leg must not stay unhedged.
            status = [FRESH if quote else OUT for quote in quotes]
            weights = [0.0, 0.0]
        closed = [i for i in range(len(weights)) if trader.is_closed(i)]
        weights = list(weights)
        for i in closed:
            weights[i] = 0.0
        self._plan(time, status, weights, equity, is_newest)
        for i in closed:
            trader.rebalancer.holdings.reasons[i] = MANUAL

    def _book_ended(self, time: int) -> None:  # noqa: B027
        """Book the fills of symbols that will have no further bar."""

    def _active_ledger(self, time: int) -> Ledger:
        """Return the ledger at a close, with any position in a symbol that is dropped or seems delisted as cash."""
        delisted = [
            i for i, last in enumerate(self._latest_times) if last is not None and (time - last) / DAY > DELISTED_AFTER
        ]
        dropped = [i for i, member in enumerate(self.trader.members) if member.is_dropped]
        return self.trader.ledger_without({*delisted, *dropped})

    def _take_bar(self, i: int, time: int, quote: Quote) -> float:
        """Fill one symbol's orders on its bar, journal the bar, and return the cost of having held the position."""
        trader = self.trader
        member = trader.members[i]
        illiquidity = Liquidity(*member.liquidity).illiquidity
        previous = member.last or time
        bar = BarPrices(
            quote=quote.open,
            open=quote.given_open,
            high=quote.high,
            low=quote.low,
            close=quote.close,
            volume=quote.volume / quote.factor,
            factor=quote.factor,
            illiquidity=illiquidity,
            days=(time - previous) / DAY,
            idle=float(quote.idle),
            slippage_bps=quote.slippage_bps,
            borrow_bps=quote.borrow_bps,
        )
        borrow = self._fill(i, time, bar)
        trader.add_bar(member, time, quote, trader.ledger.positions.closes[i], borrow)

        # The default threshold is what a fill costs, which moves with the price and the liquidity.
        instrument = trader.rebalancer.instruments[i]
        cash_per_symbol = trader.config.cash / len(trader.members)
        trader.policy.thresholds[i] = threshold_of(
            instrument, cash_per_symbol, quote.close, quote.factor, illiquidity, quote.slippage_bps
        )
        member.threshold = trader.policy.thresholds[i]
        trader.policy.idle[i] = bool(quote.idle)
        return borrow

    @abstractmethod
    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        """Book one symbol's fills, move it to its new close, and return the cost of having held it."""

    @abstractmethod
    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, is_newest: bool) -> None:
        """Record the orders that follow from the weights."""

    def _record_fill(self, time: int, i: int, fill: Execution, reason: float, level: float | None) -> None:
        """Journal a fill. That of a stop has the `level` at which a backtest fills it."""
        self.trader.journal.add("fills", time, self.trader.members[i].symbol, *fill, REASONS[int(reason)], level)

    def _record_order(self, time: int, i: int, size: float, leg: int, status: str) -> None:
        """Journal a new order, of which nothing has filled."""
        order_id = self._order_id(time, i, leg)
        self.trader.journal.add("orders", order_id, time, self.trader.symbols[i], size, status, 0.0, 0.0, "")
        if leg != STOP_LEG and not self._is_quiet:
            announce_order(self.trader, i, time, self.trader.in_shares(i, size))

    def _order_id(self, time: int, i: int, leg: int) -> str:
        """Derive an id from the account, the bar, the symbol and the leg, so that a retry cannot double an order."""
        key = f"{time} {self.trader.symbols[i]}"
        if commands := self.trader.facts.get("commands"):
            # Each command may call for another order within the same bar.
            key += f" {commands}"
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return f"wf-{self.trader.facts['id']}-{digest}-{leg}"


class SimulatedBroker(PaperBroker):
    """Fills as a backtest does, on every bar, however late the bar is handled."""

    def close_position(self, i: int) -> None:
        super().close_position(i)
        trader = self.trader
        positions = trader.ledger.positions
        self._withdraw_order(i)
        if positions.sizes[i] and not trader.members[i].has_ended:
            positions.orders[i] = -positions.sizes[i]
            self._record_order(trader.frontier or 0, i, positions.orders[i], UNWINDING_LEG, "open")

    def _withdraw_order(self, i: int) -> None:
        self.trader.ledger.positions.orders[i] = 0.0
        self._end_order(i, Execution(size=0.0, price=0.0, quote=0.0, commission=0.0, decided=0.0))

    def _book_ended(self, time: int) -> None:
        """Sell what is held of a dropped symbol at its last close, which is the last price known, at the usual cost."""
        trader = self.trader
        positions = trader.ledger.positions
        for i, member in enumerate(trader.members):
            if not member.is_dropped or not positions.sizes[i]:
                continue
            instrument = trader.rebalancer.instruments[i]
            size = -positions.sizes[i]
            close = positions.closes[i]
            price = fill_price(instrument, size, close, Liquidity(*member.liquidity).illiquidity, 0.0)
            fill = Execution(size, price, close, commission_of(instrument, size, price, member.ratio), close)
            self._record_order(time, i, size, STOP_LEG, "open")
            self._end_order(i, fill)
            self._record_fill(time, i, fill, MANUAL, None)
            book_fill(trader.ledger, instrument, i, fill)

    def _record_fill(self, time: int, i: int, fill: Execution, reason: float, level: float | None) -> None:
        super()._record_fill(time, i, fill, reason, level)
        if self._is_quiet:
            return
        trader = self.trader
        shares_per_unit = trader.shares_per_unit(i)
        detail = f"on {trader.members[i].show_time(time)} ({REASONS[int(reason)]})"
        announce_fill(trader, i, fill.size * shares_per_unit, fill.price / shares_per_unit, detail)

    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        trader = self.trader
        holdings = trader.rebalancer.holdings
        # Executing the bar overwrites both of these.
        ordered_size = trader.ledger.positions.orders[i]
        reason = holdings.reasons[i]
        borrow, order, stop = execute(trader.ledger, holdings, trader.rebalancer.instruments[i], i, bar)
        if ordered_size:
            self._end_order(i, order)
        if order.size:
            self._record_fill(time, i, order, reason, None)
        if stop.size:
            self._record_order(time, i, stop.size, STOP_LEG, "open")
            self._end_order(i, stop)
            self._record_fill(time, i, stop, holdings.reasons[i], stop.quote)
        return borrow

    def _end_order(self, i: int, fill: Execution) -> None:
        status = "filled" if fill.size else "withdrawn"
        value = fill.size * fill.price
        statement = f"UPDATE orders SET status = ?, filled = ?, value = ? WHERE {WAITING} AND symbol = ?"
        self.trader.journal.change(statement, status, fill.size, value, self.trader.members[i].symbol)

    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, is_newest: bool) -> None:
        trader = self.trader
        sizes = trader.rebalancer.plan(status, weights, self._active_ledger(time).positions, equity)
        for i, size in enumerate(sizes):
            if size:
                trader.ledger.positions.orders[i] = size
                self._record_order(time, i, size, FIRST_LEG, "open")
