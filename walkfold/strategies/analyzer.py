"""The P&L analyzer: books kept from fills and checked against the broker's equity."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions
from walkfold.config.values import parse_symbols
from walkfold.errors import ConfigError, DataError, suggestion
from walkfold.execution import Blotter, Fill
from walkfold.feeds.benchmark import load_benchmark
from walkfold.feeds.rates import load_rate
from walkfold.metrics import VALUATIONS, Account, Orders, Refusal
from walkfold.portfolio.exits import DELISTING, REASONS, SIGNAL, STOP_LOSS, TAKE_PROFIT, TRAILING_STOP
from walkfold.result import Result
from walkfold.strategies.broker import Broker
from walkfold.strategies.feed import closes_after
from walkfold.strategies.funds import Deposits
from walkfold.strategies.internals import bt, is_backfilling, open_in_use, params_of, position_feed, symbol_of
from walkfold.strategies.strategy import WalkForwardStrategy
from walkfold.strategies.timeline import FeedLog, latest_closes, valuation_times
from walkfold.utils.arrays import Rows

# Stands for a fill's bar until the fill is booked, at the close.
_NOT_BOOKED = 0


@dataclass(slots=True)
class _Flows:
    """Money that moved on the current bar without a fill."""

    borrow: float = 0.0
    deposit: float = 0.0
    interest: float = 0.0


class PnLAnalyzer(bt.Analyzer):
    """Profit, costs, round trips and performance of any backtrader strategy.

    The warm-up is left out: measuring starts at the strategy's first ``next`` on a bar that is not a live feed's
    backfill, or at the close before its first fill if that comes earlier. Cash added to the broker is not counted as
    profit. Only the bars of traded feeds count.

    Parameters
    ----------
    risk_free : float or source of data, optional
        The yearly rate for Sharpe and Sortino, as for the option. By default, that of a `walkfold.Broker`, or else 0.
    symbols : str or list, optional
        The names of the feeds that the benchmark holds. By default, those that the strategy trades.
    benchmark : source of data, optional
        Prices to compare with instead.
    rate_units : str, optional
        What a series given as `risk_free` holds, as for the option.
    **leftovers
        Anything else is refused.

    Attributes
    ----------
    params
        Those above, as ``p.risk_free`` and so on.
    keeps_books : bool
        Tells a strategy not to log warnings that the result's findings will repeat.
    """

    params: Any = (("risk_free", None), ("symbols", None), ("benchmark", None), ("rate_units", None))

    keeps_books = True
    _result: Result | None = None
    _bars_seen = 0

    def __init__(self, **leftovers: Any) -> None:
        for name in leftovers:
            raise ConfigError(f"PnLAnalyzer has no param {name}.{suggestion(name, params_of(type(self)))}")

    def start(self) -> None:
        strategy = self.strategy
        broker = strategy.broker
        options = AccountOptions.parse({"risk_free": self.p.risk_free, "rate_units": self.p.rate_units})
        if self.p.risk_free is None and isinstance(broker, Broker):
            options = broker.options
        self._risk_free = load_rate(options.risk_free, options)
        self._benchmark = load_benchmark(self.p.benchmark, closes_after=closes_after(self.datas[0]))
        self._is_walk_forward = isinstance(strategy, WalkForwardStrategy)

        # A feed goes by its number, which is its position in `datas`.
        self._symbols = [symbol_of(feed, number) for number, feed in enumerate(self.datas)]
        self._feed_numbers = {id(feed): number for number, feed in enumerate(self.datas)}
        self._logs = [FeedLog(feed) for feed in self.datas]
        self._benchmark_members = self._stated_benchmark()
        self._ordered: set[int] = set()
        self._settled: list[int] = []

        # This list is shared with its owner, who appends to it as feeds end.
        settler = strategy._router if self._is_walk_forward else broker
        self._settlements = getattr(settler, "settlements", [])
        self._new_fills: list[Fill] = []
        self._filled_orders = 0
        self._refusals: Counter[str] = Counter()

        self._blotter = Blotter(self._symbols)
        self._valuations = Rows(*VALUATIONS)
        self._interest_booked = 0.0
        self._borrow_booked = [0.0] * len(self.datas)
        self._borrow_in_commission = [0.0] * len(self.datas)
        self._flows = _Flows()
        self._measuring = False
        self._opening = broker.getvalue()
        self._deposits = Deposits(broker)

    def _stated_benchmark(self) -> list[int]:
        """List the feeds that the benchmark holds, or none if that depends on what the strategy will order."""
        names = self.p.symbols
        if not names:
            if self._is_walk_forward:
                return [self._feed_numbers[id(feed)] for feed in self.strategy.traded_feeds]
            return []
        if names in self._symbols:
            # A feed's own name is taken whole, even if it could be read as a list.
            names = [names]
        elif isinstance(names, str):
            names = parse_symbols(names)
        for name in names:
            if name not in self._symbols:
                raise ConfigError(f"No feed is named {name}.{suggestion(name, self._symbols)} Name it in adddata.")
        return [self._symbols.index(name) for name in names]

    def notify_order(self, order: Any) -> None:
        """Take note of an order's new fills, which are booked at the close.

        Parameters
        ----------
        order : backtrader.Order
            One whose status has changed.
        """
        self._ordered.add(self._feed_numbers[id(order.data)])
        if order.status in (order.Partial, order.Completed):
            self._new_fills += [self._fill(order, execution) for execution in order.executed.iterpending()]
        if has_filled(order):
            self._filled_orders += 1
        if cause := refusal_of(order):
            self._refusals[cause] += 1

    def _fill(self, order: Any, execution: Any) -> Fill:
        """Describe one execution of an order, with its commission net of any borrow interest."""
        broker = self.strategy.broker
        feed = position_feed(order.data)
        symbol = self._feed_numbers[id(feed)]
        if not math.isfinite(execution.price):
            raise DataError(
                f"{self._symbols[symbol]}: an order has filled at {execution.price}, which spoils the cash.\n"
                "The feed lacks an open. Use walkfold.BarsFeed, which fills at the close instead."
            )
        borrow = _borrow_in_closing_commission(order, execution, broker)
        self._borrow_in_commission[symbol] += borrow
        return Fill(
            bar=_NOT_BOOKED,
            symbol=symbol,
            size=execution.size,
            price=execution.price,
            quote=quote_before_slippage(order, execution.price, broker),
            commission=execution.comm - borrow,
            multiplier=broker.getcommissioninfo(feed).p.mult,
            decided=decision_price(order, self._logs[self._feed_numbers[id(order.data)]].close),
            reason=reason_of(order),
        )

    def prenext(self) -> None:
        self._mark_to_market(reached_next=False)

    def next(self) -> None:
        self._mark_to_market(reached_next=True)

    def _is_warming_up(self, reached_next: bool) -> bool:
        if self._is_walk_forward:
            return bool(self.strategy._warming_up)
        return not reached_next or all(map(is_backfilling, self.datas))

    def _mark_to_market(self, reached_next: bool) -> None:
        """Book the current bar's fills and cash flows, and value the account at its close.

        Until measuring starts, each close overwrites the one before, so that the last of them is the opening
        valuation. A replayed bar likewise overwrites its earlier valuation, but keeps adding to its flows.
        """
        broker = self.strategy.broker
        bars = len(self.strategy.lines.datetime)
        is_replayed = bars == self._bars_seen
        self._bars_seen = bars
        self._collect_settlements(broker)
        is_opening = not self._measuring and not self._new_fills
        if (is_replayed or is_opening) and len(self._valuations):
            self._valuations.drop_last()

        if not is_replayed:
            self._flows = _Flows()
        self._collect_flows(broker)
        equity, deposit = self._deposits.update()
        self._flows.deposit += deposit
        if is_opening:
            self._opening = equity
            self._flows = _Flows()

        valuation = len(self._valuations)
        for fill in self._new_fills:
            self._blotter.record(fill._replace(bar=valuation))
        self._new_fills.clear()
        self._measuring = not is_opening or not self._is_warming_up(reached_next)
        for log in self._logs:
            log.update(valuation)
        self._add_valuation(broker, equity)
        self._result = None

    def _add_valuation(self, broker: Any, equity: float) -> None:
        cash = broker.cash_in_books() if isinstance(broker, Broker) else broker.getcash()
        position_values = [size * self._logs[symbol].close for symbol, size in self._blotter.positions()]
        gross = sum(map(abs, position_values))
        net = sum(position_values)
        flows = self._flows
        self._valuations.add(cash, equity, gross, net, flows.borrow, flows.deposit, flows.interest)

    def _collect_settlements(self, broker: Any) -> None:
        """Turn each new settlement of a delisted position into a fill without costs."""
        for feed, size, price in self._settlements[len(self._settled) :]:
            symbol = self._feed_numbers[id(feed)]
            self._settled.append(symbol)
            fill = Fill(
                bar=_NOT_BOOKED,
                symbol=symbol,
                size=-size,
                price=price,
                quote=price,
                commission=0.0,
                multiplier=broker.getcommissioninfo(feed).p.mult,
                decided=price,
                reason=DELISTING,
            )
            self._new_fills.append(fill)

    def _collect_flows(self, broker: Any) -> None:
        """Book the borrow costs and the interest on cash that have arisen since the last call."""
        accrued_by_feed = getattr(broker, "d_credit", {})
        for feed, accrued in accrued_by_feed.items():
            self._book_borrow(self._feed_numbers[id(feed)], accrued)
        # A closing fill takes its feed's accrued interest into its commission, and the broker drops the entry.
        for fill in self._new_fills:
            self._book_borrow(fill.symbol, accrued_by_feed.get(self.datas[fill.symbol], 0.0))
        if isinstance(broker, Broker):
            self._flows.interest += broker.interest - self._interest_booked
            self._interest_booked = broker.interest

    def _book_borrow(self, symbol: int, accrued: float) -> None:
        """Book a symbol's borrow interest since the last call, whether still accrued or already paid."""
        total = accrued + self._borrow_in_commission[symbol]
        if total != self._borrow_booked[symbol]:
            charge = total - self._borrow_booked[symbol]
            self._blotter.charge_borrow(symbol, charge)
            self._flows.borrow += charge
            self._borrow_booked[symbol] = total

    @property
    def result(self) -> Result:
        """The figures and tables up to the latest close. Once the run has stopped, they survive ``optstrategy``."""
        if self._result is None:
            self._result = self._measure()
        return self._result

    def _measure(self) -> Result:
        decisions = self.strategy._decisions() if self._is_walk_forward else None
        return Result.of(self._account(), decisions)

    def _account(self) -> Account:
        """Assemble the books so far, on the clock of the feeds that were traded or that the benchmark holds."""
        broker = self.strategy.broker
        n_valuations = len(self._valuations)
        members = self._benchmark_members or self._default_benchmark()
        traded = dict.fromkeys([*members, *sorted(self._ordered)])
        logs_with_bars = [self._logs[number] for number in traded if len(self._logs[number])]
        if not logs_with_bars:
            raise DataError("The feed delivered no bars, so there is nothing to measure. Check its dates.")
        times = valuation_times(logs_with_bars, n_valuations)

        priced = [number for number in members if self._logs[number].holds_prices]
        if priced:
            closes = latest_closes([self._logs[number] for number in priced], times)
        else:
            # With no prices to hold, the benchmark is flat.
            closes = np.ones((n_valuations, 1))
        priced_symbols = tuple(self._symbols[number] for number in priced)

        rates = self._risk_free.at(times.as_unit("ns").asi8)
        fills, trades = self._blotter.books(times, [log.close for log in self._logs], self._is_walk_forward)
        return Account(
            symbols=[self._symbols[number] for number in members],
            opening=self._opening,
            valuations=pd.DataFrame({"time": times, **self._valuations.columns(), "risk_free": rates}, copy=False),
            closes=closes,
            fills=fills,
            trades=trades,
            orders=self._order_counts(),
            settled=tuple(self._symbols[number] for number in self._settled),
            futures=tuple(not broker.getcommissioninfo(self.datas[number]).stocklike for number in priced),
            priced=() if self._is_walk_forward else priced_symbols,
            benchmark=self._benchmark,
            cheats_on_close=bool(getattr(broker.p, "coc", False)),
        ).by_date()

    def _default_benchmark(self) -> list[int]:
        """List the feeds in which the strategy has ordered or, if it has not, the first that holds prices."""
        if self._ordered:
            feeds = [position_feed(self.datas[number]) for number in self._ordered]
            return sorted({self._feed_numbers[id(feed)] for feed in feeds})
        for number, log in enumerate(self._logs):
            if log.holds_prices:
                return [number]
        return [0]

    def _order_counts(self) -> Orders:
        """Count the orders that were filled, refused or are pending. One in a feed that has ended counts as refused."""
        broker = self.strategy.broker
        refusals = self._refusals.copy()
        pending = 0
        sizes: dict[str, float] = {}
        for order in [*getattr(broker, "pending", ()), *getattr(broker, "submitted", ())]:
            if order.owner is not self.strategy or _is_level_exit(order):
                continue
            if isinstance(broker, Broker) and broker.has_ended(order.data):
                refusals[Refusal.ENDED.value] += 1
                continue
            pending += 1
            if order.exectype == order.Market:
                symbol = self._symbols[self._feed_numbers[id(order.data)]]
                sizes[symbol] = sizes.get(symbol, 0.0) + float(order.executed.remsize)
        return Orders(self._filled_orders, refusals.total(), pending, dict(refusals), sizes)

    def stop(self) -> None:
        # The strategy's own `stop` may have sent orders since it asked for the result.
        if self._result is None or self._result.summary.orders != self._order_counts():
            self._result = self._measure()
        # Only the result should travel back from an optstrategy worker.
        del self._blotter, self._valuations, self._logs, self._settlements, self._benchmark, self._deposits

    def get_analysis(self) -> dict[str, Any]:
        """Return the figures so far as nested dictionaries, laid out as summary.json. In the warm-up there are none."""
        if self._result is None and not self._has_figures():
            return {}
        return self.result.summary.to_dict()

    def _has_figures(self) -> bool:
        if not self._bars_seen:
            return False
        return bool(not self._is_walk_forward or self.strategy._policy.started)


def has_filled(order: Any) -> bool:
    """Tell whether a notification brings an order's first fill, so that it is to be counted."""
    # `p1` is the number of the order's executions that earlier notifications brought.
    return order.status in (order.Partial, order.Completed) and not order.executed.p1


def _is_level_exit(order: Any) -> bool:
    """Tell whether an order is one of walkfold's stop-loss, take-profit or trailing-stop orders."""
    return order.exectype != order.Market and "exit_reason" in order.info


def decision_price(order: Any, previous_close: float) -> float:
    """Return the price at which an order's fill was decided: the level of one of our exits, or else the close."""
    return float(order.created.price) if _is_level_exit(order) else previous_close


def refusal_of(order: Any) -> str | None:
    """Return why an order was refused, if it was."""
    if order.alive():
        return None
    by_status = {order.Margin: Refusal.CASH.value, order.Rejected: Refusal.OTHER.value}
    cause: str | None = order.info.get("refusal") or by_status.get(order.status)
    return cause


def reason_of(order: Any) -> int:
    """Return why an order was sent, as an index into `REASONS`. For a user's own order, its type tells."""
    if order.info.get("exit_reason") in REASONS:
        return REASONS.index(order.info["exit_reason"])
    if order.exectype in (order.Stop, order.StopLimit):
        return STOP_LOSS
    if order.exectype in (order.StopTrail, order.StopTrailLimit):
        return TRAILING_STOP
    if order.exectype == order.Limit and order.parent is not None:
        return TAKE_PROFIT
    return SIGNAL


def quote_before_slippage(order: Any, price: float, broker: Any) -> float:
    """Return the price at which a simulated broker would have filled the order without slippage.

    backtrader does not record that price, so this repeats its rule for each type of order.
    """
    settings = broker.p
    slippage = getattr(settings, "slip_perc", 0) or getattr(settings, "slip_fixed", 0)
    if not (slippage or isinstance(broker, Broker)):
        return price
    if "exit_reason" in order.info and "quote" in order.info:
        return float(order.info["quote"])
    open_ = open_in_use(broker, order)
    if order.exectype == order.Market:
        cheats_on_close = settings.coc and order.info.get("coc", True)
        return float(order.created.pclose) if cheats_on_close else open_
    better, worse = (min, max) if order.isbuy() else (max, min)
    if order.exectype == order.Limit:
        return better(open_, price)
    if order.exectype in (order.Stop, order.StopTrail):
        return worse(open_, float(order.created.price))
    return price


def _borrow_in_closing_commission(order: Any, execution: Any, broker: Any) -> float:
    """Return the borrow interest that the broker has added to a closing commission."""
    scheme = broker.getcommissioninfo(order.data)
    if not (execution.closed and scheme.p.interest and getattr(broker.p, "int2pnl", False)):
        return 0.0
    return float(execution.closedcomm - scheme.getcommission(execution.closed, execution.price))
