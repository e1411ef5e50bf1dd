"""Record what a user's strategy does at each close, so that a paper account can do the same."""

import io
from collections import defaultdict
from contextlib import redirect_stdout
from typing import Any

from walkfold.config import Config
from walkfold.errors import ConfigError, Option
from walkfold.execution import Execution
from walkfold.execution.actions import ORDER_TYPES, Action, Interventions, StrategyClose
from walkfold.feeds import MarketData
from walkfold.strategies import custom
from walkfold.strategies.analyzer import decision_price, quote_before_slippage, reason_of, refusal_of
from walkfold.strategies.budget import is_prompt
from walkfold.strategies.cerebro import AtCloses, Preparing, run_with
from walkfold.strategies.funds import Deposits
from walkfold.strategies.guard import OPEN_ENDED
from walkfold.strategies.internals import symbol_of


def record_strategy(
    config: Config, market: MarketData, interventions: Interventions, first_new_row: int
) -> list[StrategyClose]:
    """Run a strategy on a market that is still growing, and return each close from the one before its `start`.

    What it prints is passed on only from the bar of `first_new_row` to the last, since the rest has been seen.
    """
    bars_to_come = dict.fromkeys(market.symbols, OPEN_ENDED)
    printed = io.StringIO()
    with redirect_stdout(printed):
        recorder = run_with(
            _Recorder, config, market, bars_to_come=bars_to_come, interventions=interventions, printed=printed
        )
    ends = recorder.ends_of_print
    print(printed.getvalue()[ends[min(first_new_row, len(ends) - 1)] : ends[-1]], end="")
    closes: list[StrategyClose] = recorder.recorded
    return closes


class _Recorder(Preparing, AtCloses):
    """Turns the broker's doings into a `StrategyClose` for each close, and carries out an operator's commands."""

    params = (("interventions", None), ("printed", None))
    keeps_books = True

    def start(self) -> None:
        super().start()
        self.recorded: list[StrategyClose] = []
        # How much had been printed before each row, and after the last.
        self.ends_of_print = [0]
        self._account = broker = self.strategy.broker
        self._symbols = {id(feed): symbol_of(feed, position) for position, feed in enumerate(self.datas)}
        self._feed_by_symbol = dict(zip(self.p.market.symbols, self.datas, strict=False))
        self._first_row = custom.start_row(self.p.config, self.p.market) or 0
        self._deposits = Deposits(broker)
        self._interest = 0.0
        self._borrow: dict[str, float] = defaultdict(float)
        self._last_prices: dict[str, float] = {}
        self._current = StrategyClose()
        self._open_orders: list[Any] = []
        self._foreseen: set[int] = set()
        broker.on_submit = self._note_order

    def _note_order(self, order: Any) -> None:
        if self._account.has_started:
            self._open_orders.append(order)
            self._current.actions.append(self._as_action(order))

    def _as_action(self, order: Any) -> Action:
        level = None if is_prompt(order) else float(order.created.price)
        return Action(ORDER_TYPES[order.exectype], self._symbols[id(order.data)], float(order.executed.remsize), level)

    def notify_order(self, order: Any) -> None:
        if order.status not in (order.Partial, order.Completed):
            return
        symbol = self._symbols[id(order.data)]
        kind = "fill" if order.ref in self._foreseen else "unforeseen fill"
        for execution in order.executed.iterpending():
            quote = quote_before_slippage(order, execution.price, self._account)
            decided = decision_price(order, self._last_prices.get(symbol, quote))
            fill = Execution(*map(float, (execution.size, execution.price, quote, execution.comm, decided)))
            self._current.fills[symbol].append((fill, reason_of(order)))
            self._current.actions.append(Action(kind, symbol, fill.size, fill.quote))

    def at_close(self) -> None:
        """Complete the record of this close, and then carry out the operator's commands that followed it."""
        row = self.closes - 1
        self.ends_of_print.append(self.p.printed.tell())
        close = self._current
        close.equity, deposit = self._deposits.update()
        if row < self._first_row:
            return
        self._current = StrategyClose()
        close.cheats_on_close = bool(self._account.p.coc)
        close.deposit += round(deposit, 6)
        if row == self._first_row:
            # The account has been valued at this close already, so the next one books the deposit.
            self._current.deposit = close.deposit
            close.equity -= close.deposit
            close.deposit = 0.0
            self._check_opening_cash(close)
        self._note_flows(close)
        self._note_ended_orders(close)
        close.waiting = list(map(self._as_action, self._open_orders))
        self.recorded.append(close)
        self._last_prices = {symbol: feed.close[0] for symbol, feed in self._feed_by_symbol.items() if len(feed)}

        if amount := self.p.interventions.deposits.get(row):
            self._account.add_cash(amount)
        for symbols in self.p.interventions.closed.get(row, ()):
            self._account.keep_flat(
                [self._feed_by_symbol[symbol] for symbol in symbols if symbol in self._feed_by_symbol]
            )
        self._foreseen = {order.ref for order in self._open_orders if is_prompt(order) and order.active()}
        if row == len(self.p.market) - 1:
            close.targets = self._targets()

    def _check_opening_cash(self, close: StrategyClose) -> None:
        if abs(close.equity - self.p.config.cash) > 0.005:
            raise ConfigError(
                f"The strategy or its {Option('setup')} sets the broker's cash to {close.equity:,.2f}, where the "
                f"account has {self.p.config.cash:,.2f}. Take that line out, and give the amount as {Option('cash')}."
            )

    def _note_flows(self, close: StrategyClose) -> None:
        """The broker keeps running totals of both."""
        close.interest = self._account.interest - self._interest
        self._interest = self._account.interest
        for feed, total in self._account.d_credit.items():
            symbol = self._symbols[id(feed)]
            close.borrow[symbol] = total - self._borrow[symbol]
            self._borrow[symbol] = total

    def _note_ended_orders(self, close: StrategyClose) -> None:
        for order in self._open_orders:
            if not order.alive() and order.status != order.Completed:
                kind = "refused" if refusal_of(order) else "cancelled"
                close.actions.append(self._as_action(order)._replace(kind=kind))
        self._open_orders = [order for order in self._open_orders if order.alive()]

    def _targets(self) -> dict[str, float]:
        """Return the positions that the next fills lead to. No bar follows, so the check of cash can be made now."""
        if self._account.submitted:
            self._account.check_submitted()
        targets = {symbol: float(self._account.getposition(feed).size) for symbol, feed in self._feed_by_symbol.items()}
        for order in self._open_orders:
            if order.ref in self._foreseen and order.alive():
                targets[self._symbols[id(order.data)]] += order.executed.remsize
        return targets
