"""The simulated broker of a walkfold backtest."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from walkfold.config import AccountOptions, takes
from walkfold.errors import ConfigError
from walkfold.feeds.rates import load_rate
from walkfold.portfolio import BPS, Instrument
from walkfold.portfolio.checks import check_symbols, require_margin
from walkfold.portfolio.costs import borrow_cost, has_fees, interest_on
from walkfold.portfolio.prices import DELISTED_AFTER
from walkfold.strategies.budget import is_prompt
from walkfold.strategies.feed import to_wall_time
from walkfold.strategies.internals import FunctionCommission, LendingBroker, is_past_warm_up, symbol_of, withdraw
from walkfold.strategies.terms import FeedTerms

COST_OPTIONS = tuple(AccountOptions.declared())
# An order repeats another if their sizes are this close, since a sizer's size drifts with the equity.
_REPEAT_WITHIN = 0.1
# backtrader's params that the broker refuses, each with what to use instead.
_REPLACED = {"commission": "commission_bps", "slip_perc": "slippage_bps", "slip_fixed": "set_slippage_fixed()"}


class Settlement(NamedTuple):
    """A position that was turned into cash without an order, at the last close of a feed that ended."""

    feed: Any
    size: float
    price: float


@takes(AccountOptions)
class Broker(LendingBroker):
    """backtrader's broker, set up so that costs are exact and no gap can refuse an order.

    Cash goes negative when a fill needs more than there is. Interest runs from a strategy's first close after its
    warm-up. An option that differs by symbol is a dict, by the names of the feeds.

    Parameters
    ----------
    **leftovers
        Anything that is neither an option nor a param of backtrader's broker is refused.

    Attributes
    ----------
    options : AccountOptions
        Its params, validated.
    interest : float
        What cash has earned so far, less what loans have cost.
    watchers : list of callable
        Each is called twice on a bar: with False before its orders are filled, and with True after.
    settlements : list of Settlement
        The positions that it has itself settled, since their feeds ended. Only the broker of a run does that.
    """

    params = (
        *((name, field.default) for name, field in AccountOptions.declared().items()),
        ("risk_free", None),
        ("checksubmit", False),
        ("int2pnl", False),
    )

    _margin_is_cash = False

    def __init__(self, **leftovers: Any) -> None:
        for name, instead in _REPLACED.items():
            if self.p.notdefault(name):
                raise ConfigError(f"walkfold.Broker does not take backtrader's {name}. Use {instead}.")
        super().__init__()
        params = {name: getattr(self.p, name) for name in COST_OPTIONS}
        options = AccountOptions.parse(params | leftovers)
        self.options = options
        self._rate = load_rate(options.rate_on_cash, options)
        default_costs = Instrument.of(options, "")
        self.set_cash(options.cash)
        super().set_slippage_perc(default_costs.slippage_bps * BPS, slip_open=True, slip_out=True)
        self._slippage_was_set = False
        # A placeholder, which `getcommissioninfo` swaps for each feed's own scheme unless the user has set another.
        self._default_scheme = FunctionCommission(commission=default_costs.commission_bps * BPS)
        self.addcommissioninfo(self._default_scheme)
        if options.max_volume:
            self.set_filler(self._filled_size)

    def init(self) -> None:
        super().init()
        self.interest = 0.0
        self.settlements: list[Settlement] = []
        self.watchers: list[Callable[[bool], None]] = []
        self._terms: dict[int, FeedTerms] = {}
        # The feed, size, close and stamp of each short position at the latest close.
        self._shorts: list[tuple[Any, float, float, float]] = []
        # The stamp and proceeds of each settlement that earns no interest yet.
        self._withheld: list[tuple[float, float]] = []
        # The latest close's stamp and cash balance, or None if no interest accrues on it.
        self._accrual: tuple[float, float] | None = None
        self._is_open = False
        self._bars = 0
        # By the ids of strategy and feed: the market orders that may still be open, each with the bar it was sent on.
        self._market_orders: dict[tuple[int, int], list[tuple[int, Any]]] = {}

    def start(self) -> None:
        super().start()
        feeds = self.cerebro.datas
        check_symbols(self.options, [symbol_of(feed, position) for position, feed in enumerate(feeds)])
        all_terms = [self.terms_of(feed) for feed in feeds]
        self._has_futures = any(terms.instrument.is_future for terms in all_terms)

    def terms_of(self, feed: Any) -> FeedTerms:
        """Return the costs and contract terms that the options give one feed.

        Parameters
        ----------
        feed : backtrader feed
            One of the Cerebro's.
        """
        terms = self._terms.get(id(feed))
        if terms is None:
            feeds = self.cerebro.datas if hasattr(self, "cerebro") else ()
            position = next((i for i, other in enumerate(feeds) if other is feed), 0)
            symbol = symbol_of(feed, position)
            terms = FeedTerms(feed, symbol, self.options, self._margin_is_cash)
            require_margin(terms.instrument, symbol, self.startingcash)
            self._terms[id(feed)] = terms
        return terms

    def getcommissioninfo(self, data: Any) -> Any:
        """Return a feed's commission scheme.

        Parameters
        ----------
        data : backtrader feed
            It gets the one that the options describe, unless the user has set another.
        """
        scheme = super().getcommissioninfo(data)
        terms = self.terms_of(data)
        if scheme is self._default_scheme:
            return terms.scheme
        if terms.instrument.is_future or has_fees(terms.instrument):
            raise ConfigError(
                f"{terms.symbol} has a commission scheme of your own, which would drop the broker's multiplier, margin "
                "and fees.\nGive its costs in one place only."
            )
        return scheme

    def set_slippage_perc(self, *args: Any, **kwargs: Any) -> None:
        """Set a fraction that takes the place of `slippage_bps` in every feed. Impact is added to it.

        Parameters
        ----------
        *args, **kwargs
            As for backtrader's broker.
        """
        super().set_slippage_perc(*args, **kwargs)
        self._slippage_was_set = True

    def set_slippage_fixed(self, *args: Any, **kwargs: Any) -> None:
        """Set an amount that takes the place of `slippage_bps` in every feed. Impact is added to it.

        Parameters
        ----------
        *args, **kwargs
            As for backtrader's broker.
        """
        super().set_slippage_fixed(*args, **kwargs)
        self._slippage_was_set = True

    def threshold(self, feed: Any, value: float) -> float:
        """Return what a fill at a feed's current close costs, as a fraction, by the options' own commission scheme.

        Parameters
        ----------
        feed : backtrader feed
            One of the Cerebro's.
        value : float
            The fill's value, in the account's currency.
        """
        terms = self.terms_of(feed)
        if not self._slippage_was_set:
            return terms.threshold(value)
        slippage = self.p.slip_perc or self.p.slip_fixed / feed.close[0]
        return float(terms.threshold(value) + slippage - terms.slippage)

    def _filled_size(self, order: Any, *_: Any) -> float:
        return abs(self.terms_of(order.data).fillable(order.executed.remsize))

    def _attempt_fill(self, order: Any, fill: Callable[[], None]) -> None:
        """Try to fill an order with its own feed's slippage and market impact.

        backtrader has one slippage setting for all feeds, so that is changed for the length of the call.
        """
        terms = self.terms_of(order.data)
        # backtrader would fill a stop or a limit on an old bar, which may be the one that it was sent at.
        # Under cheat-on-open it would fill a market order there too.
        if terms.activity.is_idle or not (terms.is_fresh or (is_prompt(order) and not self.p.coo)):
            return
        slip_perc = self.p.slip_perc
        slip_fixed = self.p.slip_fixed
        terms.filling = terms.fillable(order.executed.remsize)
        impact = terms.impact(terms.filling)
        # backtrader takes a fraction or an amount, never both.
        if slip_fixed:
            self.p.slip_fixed = slip_fixed + impact * order.created.pclose
        elif self._slippage_was_set:
            self.p.slip_perc = slip_perc + impact
        else:
            self.p.slip_perc = terms.slippage + impact
        try:
            fill()
        finally:
            terms.filling = 0.0
            self.p.slip_perc = slip_perc
            self.p.slip_fixed = slip_fixed

    def submit(self, order: Any, check: bool = True) -> Any:
        """Take an order. A market order replaces one that it repeats, and that has waited since an earlier close.

        A strategy cannot see a waiting order in its position, and would otherwise send it again on every bar of a
        suspension.

        Parameters
        ----------
        order, check
            As for backtrader's broker.
        """
        if order.exectype == order.Market and order.parent is None:
            for earlier in self._overdue(order.owner, order.data):
                if not earlier.executed.size and math.isclose(earlier.size, order.size, rel_tol=_REPEAT_WITHIN):
                    withdraw(self, earlier)
                    break
            sent = self._market_orders.setdefault((id(order.owner), id(order.data)), [])
            sent.append((self._bars, order))
        return super().submit(order, check)

    def _overdue(self, strategy: Any, feed: Any) -> list[Any]:
        """Return a strategy's market orders of earlier closes that a new one may replace."""
        sent = self._market_orders.get((id(strategy), id(feed)))
        if not sent:
            return []
        sent[:] = [(bar, order) for bar, order in sent if order.alive()]
        overdue = [order for bar, order in sent if bar < self._bars]
        if overdue and self._replaces_waiting(feed):
            return overdue
        return []

    def _watch_targets(self, strategy: Any) -> None:
        """Wrap a strategy's target methods, so that a new target cancels its overdue orders.

        `submit` cannot do that, since a target that the position already meets sends no order.
        """
        for name in ("order_target_size", "order_target_value", "close"):
            setattr(strategy, name, partial(self._set_target, strategy, getattr(strategy, name)))

    def _set_target(self, strategy: Any, send: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        feed = args[0] if args else kwargs.get("data")
        if isinstance(feed, str):
            feed = strategy.getdatabyname(feed)
        # A stop or a limit guards the position, and a close of a given size names no target.
        if not kwargs.get("exectype") and "size" not in kwargs:
            if feed is None:
                feed = strategy.data
            for order in self._overdue(strategy, feed):
                withdraw(self, order)
        return send(*args, **kwargs)

    def _replaces_waiting(self, feed: Any) -> bool:
        """Tell whether a new order or target may replace a feed's overdue orders."""
        return self.terms_of(feed).activity.is_idle

    def has_ended(self, feed: Any) -> bool:
        """Tell whether the broker treats a feed as ended, so that no order in it will fill.

        Parameters
        ----------
        feed : backtrader feed
            One of the Cerebro's.
        """
        return False

    def cash_in_books(self) -> float:
        """Return the cash, including the proceeds of `settlements` that the strategy cannot spend yet."""
        return float(self.getcash())

    def withhold(self, feed: Any, size: float) -> None:
        """Pay no interest on what a settled position brought, for as long as its symbol may be merely suspended.

        Parameters
        ----------
        feed : backtrader feed
            The one that has just ended.
        size : float
            The position.
        """
        if size > 0 and self.getcommissioninfo(feed).stocklike:
            self._withheld.append((self.terms_of(feed).stamp(), size * feed.close[0]))

    def next(self) -> None:
        if not self._bars:
            for strategy in self.cerebro.runningstrats:
                self._watch_targets(strategy)
        self._bars += 1
        self._charge_for_holding()
        for terms in self._terms.values():
            terms.advance()
        for watcher in self.watchers:
            watcher(False)
        # A future is marked to market on every bar, and a user's scheme may charge interest on any.
        has_default_scheme = len(self.comminfo) == 1 and self.comminfo[None] is self._default_scheme
        may_skip_bar = has_default_scheme and not self._has_futures
        if not (may_skip_bar and self.revalue_if_idle()):
            super().next()
        for watcher in self.watchers:
            watcher(True)
        self._note_holdings()

    def _now(self) -> float:
        """Return the stamp of the latest bar of any feed, or 0 before the first."""
        stamps = (terms.stamp() for terms in self._terms.values() if len(terms.feed))
        return float(max(stamps, default=0.0))

    def _has_opened(self) -> bool:
        """Tell whether the warm-up is over, so that interest runs."""
        return any(self.positions.values()) or any(map(is_past_warm_up, self.cerebro.runningstrats))

    def _charge_for_holding(self) -> None:
        """Charge borrow costs, and pay or charge interest, on what `_note_holdings` recorded at the last close."""
        for feed, size, close, stamp in self._shorts:
            terms = self.terms_of(feed)
            cost = borrow_cost(terms.instrument, size, close, terms.stamp() - stamp, terms.borrow_bps.value)
            self.cash -= cost
            self.d_credit[feed] += cost
        if self._accrual is None:
            return
        if not self._is_open:
            self._is_open = self._has_opened()
        if self._is_open:
            stamp, balance = self._accrual
            interest = interest_on(balance, self._rate_at(stamp), self.options.loan_bps, self._now() - stamp)
            self.cash += interest
            self.interest += interest

    def _rate_at(self, stamp: float) -> float:
        """Return the yearly rate on cash. Only a series has a name, and a constant needs no look-up."""
        if self._rate.name:
            return float(self._rate.at(to_wall_time(stamp, None)))
        return float(self._rate.values[0])

    def _note_holdings(self) -> None:
        """Record the shorts and the cash balance at this close, for `_charge_for_holding` on the next bar.

        The balance is the equity less the long stock positions, so the proceeds of short sales earn nothing.
        """
        balance = self.getvalue()
        self._shorts = []
        for feed, position in self.positions.items():
            if position.size > 0 and self.getcommissioninfo(feed).stocklike:
                balance -= position.size * feed.close[0]
            elif position.size < 0 and self.options.borrow_bps:
                self._shorts.append((feed, position.size, feed.close[0], self.terms_of(feed).stamp()))
        if self._withheld:
            now = self._now()
            self._withheld = [(stamp, amount) for stamp, amount in self._withheld if now - stamp <= DELISTED_AFTER]
            balance -= sum(amount for _, amount in self._withheld)
        self._accrual = None
        has_rate = bool(self._rate.name or self._rate.values[0])
        if (has_rate or balance < 0) and self.getvalue() > 0:
            now = self._now()
            if now:
                self._accrual = (now, balance)
