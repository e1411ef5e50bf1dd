"""The brokers of an account that has a strategy. Between its stints they are the ordinary ones, and hold nothing."""

import math
from collections.abc import Sequence

from walkfold.errors import ConfigError, Option
from walkfold.execution import book_fill
from walkfold.execution.actions import StrategyClose
from walkfold.execution.ledger import close_bar
from walkfold.feeds.downloading.alpaca_client import Client
from walkfold.feeds.rates import Rate
from walkfold.paper.alpaca import AlpacaBroker
from walkfold.paper.broker import PaperBroker, SimulatedBroker
from walkfold.paper.events import announce_order
from walkfold.paper.journal import WAITING
from walkfold.paper.strategy import HALF_A_CENT, StrategyReplay, describe
from walkfold.paper.trader import Quote, Trader
from walkfold.portfolio import FRESH
from walkfold.portfolio.exits import SIGNAL
from walkfold.portfolio.prices import BarPrices


class _Follower(PaperBroker):
    """Begins a stint whenever it can, and journals what the strategy does in one."""

    replay: StrategyReplay

    def _book_deposit(self, time: int) -> float:
        """The strategy's deposit is the operator's, and any cash that it has added itself."""
        if close := self.replay.at(time):
            self.trader.facts["pending_deposit"] = close.deposit
        return super()._book_deposit(time)

    def _decide(
        self, time: int, quotes: Sequence[Quote | None], weights: list[float], equity: float, is_newest: bool
    ) -> None:
        if self.trader.stint is None and not self._has_left_overs(time) and not self._is_paused():
            self.replay.begin(time)
        if self.replay.at(time):
            self.replay.journal(time)
        super()._decide(time, quotes, weights, equity, is_newest)

    def _has_left_overs(self, time: int) -> bool:
        """Tell whether anything is held, even of a symbol that seems to have ended but has a later bar in this step."""
        held = zip(self.trader.ledger.positions.sizes, self._latest_times, strict=True)
        return not self._is_flat() or any(size and (latest or 0) > time for size, latest in held)


class SimulatedFollower(_Follower, SimulatedBroker):
    """Books the very fills, borrow and interest of the replay."""

    def __init__(self, trader: Trader, replay: StrategyReplay) -> None:
        super().__init__(trader)
        self.replay = replay

    def _pay_interest(self, time: int, cash_rate: Rate) -> tuple[float, float]:
        close = self.replay.at(time)
        if close is None:
            return super()._pay_interest(time, cash_rate)
        self.trader.ledger.cash[0] += close.interest
        return float(cash_rate.at(self.trader.frontier or time)), close.interest

    def _fill(self, i: int, time: int, bar: BarPrices) -> float:
        close = self.replay.at(time)
        if close is None:
            return super()._fill(i, time, bar)
        trader = self.trader
        symbol = trader.members[i].symbol
        instrument = trader.rebalancer.instruments[i]
        borrow = close.borrow.get(symbol, 0.0)
        trader.ledger.cash[0] -= borrow
        trader.ledger.positions.orders[i] = 0.0
        for fill, reason in close.fills.get(symbol, ()):
            book_fill(trader.ledger, instrument, i, fill)
            self._record_fill(time, i, fill, reason, None)
            self._add_order(time, symbol, fill.size, "filled", fill.price)
        close_bar(trader.ledger, instrument, i, bar)
        return borrow

    def _plan(self, time: int, status: list[int], weights: list[float], equity: float, is_newest: bool) -> None:
        close = self.replay.at(time)
        if close is None:
            super()._plan(time, status, weights, equity, is_newest)
            return
        self._check_books(close, equity)
        self.trader.journal.change(f"DELETE FROM orders WHERE {WAITING}")
        for order in close.waiting:
            if order.is_prompt:
                self._add_order(time, order.symbol, order.size, "open")
        for action in close.actions:
            if action.kind == "refused":
                self._add_order(time, action.symbol, action.size, "rejected")
        if not self._is_quiet:
            self._announce(time, close)

    def _check_books(self, close: StrategyClose, equity: float) -> None:
        if abs(close.equity - equity) > HALF_A_CENT:
            raise ConfigError(
                f"The strategy's broker values the account at {close.equity:,.2f}, and its fills come to {equity:,.2f}."
                f"\nGive a contract's size as {Option('multiplier')} and {Option('margin')} and cash as "
                f"{Option('cash')}, and not in the code."
            )

    def _add_order(self, time: int, symbol: str, size: float, status: str, price: float | None = None) -> None:
        """Journal an order for the status and the counts. The strategy's own record is in its actions."""
        facts = self.trader.facts
        facts["orders_numbered"] = facts.get("orders_numbered", 0) + 1
        filled = 0.0 if price is None else size
        value = filled * (price or 0.0)
        self.trader.journal.add("orders", str(facts["orders_numbered"]), time, symbol, size, status, filled, value, "")

    def _announce(self, time: int, close: StrategyClose) -> None:
        trader = self.trader
        for action in close.actions:
            if action.symbol not in trader.symbols:
                continue
            i = trader.symbols.index(action.symbol)
            quoted = trader.as_quoted(action)
            if action.is_order:
                terms = "" if action.is_prompt else f" at a {action.kind} of {quoted.price:,.7g}"
                announce_order(trader, i, time, quoted.size, terms)
            elif action.kind in ("refused", "cancelled"):
                message = f"On {trader.members[i].show_time(time)} there was {describe(quoted)}."
                trader.journal.announce("unfilled" if action.kind == "refused" else "note", message, action.symbol)


class AlpacaFollower(_Follower, AlpacaBroker):
    """At each close, orders the positions that the strategy will have once its market orders have filled.

    Its stops and limits fill in the replay alone, so Alpaca follows those at the next open.
    """

    def __init__(self, trader: Trader, client: Client, replay: StrategyReplay) -> None:
        super().__init__(trader, client)
        self.replay = replay

    def _check_exits(self, i: int, bar: BarPrices, previous_close: float) -> None:
        """The strategy has exits of its own."""

    def _wanted_shares(self, time: int, status: list[int], weights: list[float], equity: float) -> list[float]:
        close = self.replay.at(time)
        if close is None:
            return super()._wanted_shares(time, status, weights, equity)
        wanted = self.shares()
        for i, member in enumerate(self.trader.members):
            if status[i] != FRESH or member.has_ended:
                continue
            # Rounding first keeps a whole number of shares that is a hair too small.
            wanted[i] = math.trunc(round(close.targets.get(member.symbol, 0.0) * member.ratio, 3))
            reasons = [reason for _, reason in close.fills.get(member.symbol, ())]
            self.trader.rebalancer.holdings.reasons[i] = reasons[-1] if reasons else SIGNAL
        return wanted
