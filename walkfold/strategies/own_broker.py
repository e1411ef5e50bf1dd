"""The brokers for a user's strategy, which sends its own orders and cannot be relied on to keep a run's limits."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from walkfold.feeds.times import has_lapsed
from walkfold.metrics import Refusal
from walkfold.portfolio.exits import HALT, MANUAL, REASONS
from walkfold.portfolio.prices import DELISTED_AFTER
from walkfold.strategies.broker import Broker, Settlement
from walkfold.strategies.budget import Budget, is_prompt
from walkfold.strategies.feed import to_wall_time
from walkfold.strategies.funds import released
from walkfold.strategies.guard import has_bars_to_come
from walkfold.strategies.internals import settle, withdraw


class GatedBroker(Broker):
    """Refuses what is ordered before the run's start, and what would open a position after ruin.

    Attributes
    ----------
    first_close : float
        Orders are rejected until the close with this stamp.
    untraded : set of int
        The ids of the feeds in which orders are always rejected.
    on_submit : callable or None
        Called with each new order.
    """

    first_close = 0.0
    untraded: Collection[int] = ()
    on_submit: Callable[[Any], None] | None = None
    _latest_close = 0.0
    _is_ruined = False
    _kept_flat: Collection[int] = ()

    @property
    def has_started(self) -> bool:
        return self._latest_close >= self.first_close

    def add_cash(self, cash: float) -> None:
        """Take a strategy's deposit, unless it comes on a bar before the start, when there is no account yet."""
        if self.has_started or not self._bars:
            super().add_cash(cash)

    def keep_flat(self, feeds: Sequence[Any]) -> None:
        """Close the positions in some feeds, and refuse orders in them until this is called without them."""
        newly_closed = [feed for feed in feeds if id(feed) not in self._kept_flat]
        self._kept_flat = ()
        self._close_out(newly_closed, MANUAL)
        self._kept_flat = set(map(id, feeds))

    def _close_out(self, feeds: Sequence[Any], reason: int) -> None:
        """Replace the open orders in some feeds with orders that close their positions."""
        feed_ids = set(map(id, feeds))
        for order in self._waiting():
            if id(order.data) in feed_ids and order.alive():
                withdraw(self, order)
        for feed in feeds:
            size = self.getposition(feed).size
            if size and self._may_trade_again(feed):
                send = self.sell if size > 0 else self.buy
                send(self.cerebro.runningstrats[0], feed, abs(size), exit_reason=REASONS[reason])

    def _may_trade_again(self, feed: Any) -> bool:
        return True

    def _waiting(self) -> list[Any]:
        return [order for order in (*self.pending, *self.submitted) if order.alive()]

    def _has_opened(self) -> bool:
        if self.first_close:
            return self.has_started
        return super()._has_opened()

    def submit(self, order: Any, check: bool = True) -> Any:
        """Take an order, unless the account cannot trade."""
        if self.on_submit:
            self.on_submit(order)
        cause = self._cause_to_refuse(order)
        if cause is None:
            return super().submit(order, check)
        order.addinfo(refusal=cause.value)
        order.status = order.Rejected
        self.notify(order)
        return order

    def _cause_to_refuse(self, order: Any) -> Refusal | None:
        if id(order.data) in self.untraded:
            return Refusal.UNTRADED
        if not self.has_started:
            return Refusal.BEFORE_START
        if id(order.data) in self._kept_flat:
            return Refusal.OTHER
        if self._is_ruined and not self._may_follow_ruin(order):
            return Refusal.RUIN
        return None

    def _may_follow_ruin(self, order: Any) -> bool:
        """Allow only an order that reduces or closes a position."""
        held = self.getposition(order.data).size
        return bool(order.size * held < 0 and abs(order.size) <= abs(held))

    def next(self) -> None:
        super().next()
        if not self.has_started:
            self._latest_close = self._now()
        if self.getvalue() <= 0 and not self._is_ruined:
            self._liquidate()
            self._is_ruined = True

    def _liquidate(self) -> None:
        """Close every position after ruin. Here there is nothing to do, since a `WalkForwardStrategy` does that."""


class MarginBroker(GatedBroker):
    """The broker for a plain backtrader strategy.

    It refuses a purchase for which there is no cash, when it is sent and again when a stop or a limit is reached. It
    does lend for the commission, and for the gap before a market order's fill. As in a model's account, ruin closes
    every position, and one in a symbol that has ended is settled.

    Parameters
    ----------
    max_exposure : float
        The most that the cash and a loan may buy together, as a multiple of equity.

    Attributes
    ----------
    ending : list of backtrader feeds
        The feeds that will end before the others. Set it before the first bar. Each is removed as it ends.
    """

    params = (("max_exposure", 1.0), ("checksubmit", True))

    _margin_is_cash = True

    def init(self) -> None:
        super().init()
        self.ending: list[Any] = []
        # Feeds that have ended, oldest first, but that might be merely suspended for all that the strategy can know.
        # The books settle such a position at its last close. The strategy goes on seeing it, to avoid look-ahead.
        self._suspended: list[Any] = []
        self._delisted: set[int] = set()
        self._held_for_cash: set[int] = set()

    def get_value(self, datas: Any = None, mkt: bool = False, lever: bool = False) -> float:
        """Return the equity, or the value of some feeds' positions. That of a single short future is negative.

        backtrader gives its margin, which is positive, so ``order_target_percent`` would sell more on every bar.
        """
        value: float = super().get_value(datas, mkt, lever)
        if datas is not None and len(datas) == 1 and self.getposition(datas[0]).size < 0:
            return -abs(value)
        return value

    getvalue = get_value

    def _cause_to_refuse(self, order: Any) -> Refusal | None:
        cause = super()._cause_to_refuse(order)
        if cause is None and id(order.data) in self._delisted:
            return Refusal.ENDED
        return cause

    def _may_follow_ruin(self, order: Any) -> bool:
        return False

    def _replaces_waiting(self, feed: Any) -> bool:
        return True

    def _liquidate(self) -> None:
        self._close_out(self.cerebro.datas, HALT)

    def next(self) -> None:
        super().next()
        just_ended = [feed for feed in self.ending if len(feed) == len(feed.bars)]
        for feed in just_ended:
            self._suspended.append(feed)
            if size := self.getposition(feed).size:
                self.settlements.append(Settlement(feed, size, feed.close[0]))
        self.ending = [feed for feed in self.ending if len(feed) < len(feed.bars)]
        if self._suspended:
            self._delist_overdue()

    def _delist_overdue(self) -> None:
        """Turn into cash the positions in feeds that have had no bar for too long, and cancel their orders."""
        now = self._now()
        while self._suspended and now - self._suspended[0].datetime[0] > DELISTED_AFTER:
            feed = self._suspended.pop(0)
            self._delisted.add(id(feed))
            settle(self, feed)
            for order in self._waiting():
                if order.data is feed and order.alive():
                    order.addinfo(refusal=Refusal.ENDED.value)
                    withdraw(self, order)

    def has_ended(self, feed: Any) -> bool:
        return id(feed) in self._delisted or any(feed is suspended for suspended in self._suspended)

    def _may_trade_again(self, feed: Any) -> bool:
        """Where the data is still growing, a feed that has fallen silent may be merely suspended."""
        if has_bars_to_come(feed):
            return id(feed) not in self._delisted
        return not self.has_ended(feed)

    def cash_in_books(self) -> float:
        unpaid = (released(self, feed, self.getposition(feed).size) for feed in self._suspended)
        return float(self.getcash() + sum(unpaid))

    def _spare_cash(self) -> float:
        """Return what purchases may spend: the cash, the loan that is allowed, and enough for their commission."""
        equity = self.getvalue()
        max_exposure = self.p.max_exposure
        highest_commission = 0.0
        for terms in self._terms.values():
            if not len(terms.feed):
                continue
            close = terms.feed.close[0]
            if close > 0:
                largest_size = max_exposure * abs(equity) / (close * terms.instrument.multiplier)
                highest_commission = max(highest_commission, terms.scheme.getcommission(largest_size, close))
        loan = (max_exposure - 1) * equity
        # A switch pays commission twice, on the sale and on the purchase.
        return float(self.getcash() + self.cash_to_come() + loan + 2 * highest_commission)

    def _loan_for(self, order: Any, price: float) -> float:
        if is_prompt(order):
            return super()._loan_for(order, price)
        # A stop or a limit may find that its cash has gone to another order, so it sees only what is spare now.
        # That is never below zero, since a debt must not block a sale.
        return float(max(self._spare_cash(), 0.0) - self.getcash())

    def check_submitted(self) -> None:
        self.orders.clear()
        if self.submitted:
            self._check_cash([*self.submitted])
            self._held_for_cash = {order.ref for order in self.submitted}
        if not all(map(is_prompt, self.pending)):
            self._put_sales_first()

    def _check_cash(self, orders: Sequence[Any]) -> None:
        """Accept each order that is paid for, hold one whose cash is on its way, and refuse the rest."""
        self.submitted.clear()
        now = self._now()
        accepted = [order for order in self.pending if is_prompt(order) and order.active()]
        budget = Budget(self, accepted, orders, self._spare_cash(), lambda order: self._fills_now(order, now))
        for order in orders:
            parent = order.parent
            if parent is not None and parent in self.submitted:
                # A bracket's exits are held with its entry.
                self.submitted.append(order)
            elif (parent is None or parent.alive()) and budget.spend(order):
                self.submit_accept(order)
            elif parent is None and budget.spend_later(order):
                self.submitted.append(order)
            else:
                order.addinfo(refusal=Refusal.CASH.value)
                self.refuse_for_margin(order)

    def _fills_now(self, order: Any, now: float) -> float | None:
        """Return the share of a market order that this bar fills, or None if its symbol has lapsed."""
        terms = self.terms_of(order.data)
        if not terms.is_fresh:
            silence = to_wall_time(now, None) - to_wall_time(terms.stamp(), None)
            return None if has_lapsed(silence, order.data.step) else 0.0
        if terms.activity.is_idle:
            return 0.0
        if order.exectype == order.Close and order.data.datetime[0] < order.dteos:
            return 0.0
        return float(terms.fillable(order.executed.remsize) / order.executed.remsize)

    def _put_sales_first(self) -> None:
        """Move the orders of feeds with no purchase to the front, so their cash is there when a stop or limit fills."""
        buying = {id(order.data) for order in self.pending if order.isbuy() and order.active()}
        orders = sorted(self.pending, key=lambda order: id(order.data) in buying)
        self.pending.clear()
        self.pending.extend(orders)

    def cancel(self, order: Any, bracket: bool = False) -> bool:
        """Cancel an order, even one that is held for its cash."""
        # backtrader looks for the order, and for those that are tied to it, among the pending ones alone.
        held = [waiting for waiting in self.submitted if waiting.ref in self._held_for_cash]
        for waiting in held:
            self.submitted.remove(waiting)
        self.pending.extend(held)
        is_cancelled = bool(super().cancel(order, bracket))
        for waiting in reversed(held):
            if waiting.alive():
                self.pending.remove(waiting)
                self.submitted.appendleft(waiting)
        return is_cancelled
