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
        Tells a strategy that it need not log what the findings will say.
    """

    params: Any = (("risk_free", None), ("symbols", None), ("benchmark", None), ("rate_units", None))

    keeps_books = True
    _result: Result | None = None
    _length = 0

    def __init__(self, **leftovers: Any) -> None:
        for name in leftovers:
            raise ConfigError(f"PnLAnalyzer has no param {name}.{suggestion(name, params_of(type(self)))}")

    def start(self) -> None:
        strategy = self.strategy
        options = AccountOptions.parse({"risk_free": self.p.risk_free, "rate_units": self.p.rate_units})
        if self.p.risk_free is None and isinstance(strategy.broker, Broker):
            options = strategy.broker.options
        self._risk_free, self._earned = load_rate(options.risk_free, options), 0.0
        self._benchmark = load_benchmark(self.p.benchmark, closes_after=closes_after(self.datas[0]))
        self._symbols = [symbol_of(data, position) for position, data in enumerate(self.datas)]
        self._positions = {id(data): position for position, data in enumerate(self.datas)}
        self._logs = [FeedLog(data) for data in self.datas]
        self._blotter = Blotter(self._symbols)
        self._valuations = Rows(*VALUATIONS)
        self._is_walkfolds = isinstance(strategy, WalkForwardStrategy)
        self._settlements = getattr(strategy._router if self._is_walkfolds else strategy.broker, "settlements", [])
        self._held = self._benchmark_feeds()
        self._ordered: set[int] = set()
        self._settled: list[int] = []
        self._arrived: list[Fill] = []
        self._filled = 0
        self._refusals: Counter[str] = Counter()
        self._interest = [0.0] * len(self.datas)
        self._hidden = [0.0] * len(self.datas)
        self._flows = _Flows()
        self._measuring = False
        self._opening = strategy.broker.getvalue()
        self._deposits = Deposits(strategy.broker)

    def _benchmark_feeds(self) -> list[int]:
        """List the feeds that the benchmark holds, if that is known before any order."""
        if not self.p.symbols:
            return [self._positions[id(feed)] for feed in self.strategy.traded_feeds] if self._is_walkfolds else []
        names = [self.p.symbols] if self.p.symbols in self._symbols else self.p.symbols
        names = parse_symbols(names) if isinstance(names, str) else names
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
        self._ordered.add(self._positions[id(order.data)])
        if order.status in (order.Partial, order.Completed):
            self._arrived += [self._fill(order, part) for part in order.executed.iterpending()]
        self._filled += has_filled(order)
        if cause := _refusal(order):
            self._refusals[cause] += 1

    def _fill(self, order: Any, part: Any) -> Fill:
        broker, feed = self.strategy.broker, position_feed(order.data)
        symbol = self._positions[id(feed)]
        if not math.isfinite(part.price):
            raise DataError(
                f"{self._symbols[symbol]}: an order has filled at {part.price}, which spoils the cash.\n"
                "The feed lacks an open. Use walkfold.BarsFeed, which fills at the close instead."
            )
        interest = _hidden_interest(order, part, broker)
        self._hidden[symbol] += interest
        quote, multiplier = _quote_before_slippage(order, part.price, broker), broker.getcommissioninfo(feed).p.mult
        decided = self._logs[self._positions[id(order.data)]].close
        if "exit_reason" in order.info and order.exectype != order.Market:
            decided = order.created.price
        return Fill(0, symbol, part.size, part.price, quote, part.comm - interest, multiplier, decided, _reason(order))

    def prenext(self) -> None:
        self._mark(reached_next=False)

    def next(self) -> None:
        self._mark(reached_next=True)

    def _is_warming_up(self, reached_next: bool) -> bool:
        if self._is_walkfolds:
            return bool(self.strategy._warming_up)
        return not reached_next or all(map(is_backfilling, self.datas))

    def _mark(self, reached_next: bool) -> None:
        broker, clock = self.strategy.broker, self.strategy.lines.datetime
        replayed, self._length = len(clock) == self._length, len(clock)
        for data, size, price in self._settlements[len(self._settled) :]:
            self._settled.append(symbol := self._positions[id(data)])
            self._arrived.append(
                Fill(0, symbol, -size, price, price, 0.0, broker.getcommissioninfo(data).p.mult, price, DELISTING)
            )
        restart = not self._measuring and not self._arrived
        if (replayed or restart) and len(self._valuations):
            self._valuations.drop_last()
        if not replayed:
            self._flows = _Flows()
        self._collect_flows(broker)
        equity, deposit = self._deposits.update()
        self._flows.deposit += deposit
        number = len(self._valuations)
        if restart:
            self._opening, self._flows = equity, _Flows()
        for fill in self._arrived:
            self._blotter.record(fill._replace(bar=number))
        self._measuring = not restart or not self._is_warming_up(reached_next)
        self._arrived.clear()
        for log in self._logs:
            log.update(number)
        values = [size * self._logs[symbol].close for symbol, size in self._blotter.positions()]
        flows = self._flows
        cash = broker.cash_in_books() if isinstance(broker, Broker) else broker.getcash()
        self._valuations.add(
            cash, equity, sum(map(abs, values)), sum(values), flows.borrow, flows.deposit, flows.interest
        )
        self._result = None

    def _collect_flows(self, broker: Any) -> None:
        for data, accrued in getattr(broker, "d_credit", {}).items():
            self._charge(self._positions[id(data)], accrued)
        for fill in self._arrived:
            self._charge(fill.symbol, getattr(broker, "d_credit", {}).get(self.datas[fill.symbol], 0.0))
        if isinstance(broker, Broker):
            self._flows.interest += broker.interest - self._earned
            self._earned = broker.interest

    def _charge(self, symbol: int, accrued: float) -> None:
        """Book the interest that has arisen since the last call, whether still accrued or already paid."""
        total = accrued + self._hidden[symbol]
        if total != self._interest[symbol]:
            self._blotter.charge_borrow(symbol, total - self._interest[symbol])
            self._flows.borrow += total - self._interest[symbol]
            self._interest[symbol] = total

    @property
    def result(self) -> Result:
        """The figures and tables up to the latest close. Once the run has stopped, they survive ``optstrategy``."""
        if self._result is None:
            self._result = self._measure()
        return self._result

    def _measure(self) -> Result:
        decisions = self.strategy._decisions() if self._is_walkfolds else None
        return Result.of(self._account(), decisions)

    def _account(self) -> Account:
        count = len(self._valuations)
        held = self._held or self._default_benchmark()
        traded = [self._logs[position] for position in dict.fromkeys([*held, *sorted(self._ordered)])]
        if not any(traded):
            raise DataError("The feed delivered no bars, so there is nothing to measure. Check its dates.")
        times = valuation_times(list(filter(None, traded)), count)
        priced = [position for position in held if self._logs[position].holds_prices]
        closes = latest_closes([self._logs[position] for position in priced], times) if priced else np.ones((count, 1))
        rates, broker = self._risk_free.at(times.as_unit("ns").asi8), self.strategy.broker
        fills, trades = self._blotter.books(times, [log.close for log in self._logs], self._is_walkfolds)
        return Account(
            symbols=[self._symbols[position] for position in held],
            opening=self._opening,
            valuations=pd.DataFrame({"time": times, **self._valuations.columns(), "risk_free": rates}, copy=False),
            closes=closes,
            fills=fills,
            trades=trades,
            orders=self._orders_by_fate(),
            settled=tuple(self._symbols[position] for position in self._settled),
            futures=tuple(not broker.getcommissioninfo(self.datas[position]).stocklike for position in priced),
            priced=() if self._is_walkfolds else tuple(self._symbols[position] for position in priced),
            benchmark=self._benchmark,
        ).by_date()

    def _default_benchmark(self) -> list[int]:
        """List the feeds in which the strategy has ordered or, if it has not, the first that holds prices."""
        ordered = sorted({self._positions[id(position_feed(self.datas[position]))] for position in self._ordered})
        return ordered or [next((position for position, log in enumerate(self._logs) if log.holds_prices), 0)]

    def _orders_by_fate(self) -> Orders:
        broker = self.strategy.broker
        refusals = self._refusals.copy()
        pending = 0
        for order in [*getattr(broker, "pending", ()), *getattr(broker, "submitted", ())]:
            is_resting_exit = order.exectype != order.Market and "exit_reason" in order.info
            if order.owner is not self.strategy or is_resting_exit:
                continue
            if isinstance(broker, Broker) and broker.has_ended(order.data):
                refusals[Refusal.ENDED.value] += 1
            else:
                pending += 1
        return Orders(self._filled, refusals.total(), pending, dict(refusals))

    def stop(self) -> None:
        # The strategy's own `stop` may have sent orders since it asked for the result.
        if self._result is None or self._result.summary.orders != self._orders_by_fate():
            self._result = self._measure()
        # Only the result should travel back from an optstrategy worker.
        del self._blotter, self._valuations, self._logs, self._settlements, self._benchmark, self._deposits

    def get_analysis(self) -> dict[str, Any]:
        """Return the figures so far as nested dictionaries, laid out as summary.json. In the warm-up there are none."""
        if self._result is None and not (self._length and (not self._is_walkfolds or self.strategy._policy.started)):
            return {}
        return self.result.summary.to_dict()


def has_filled(order: Any) -> bool:
    """Tell whether a notification brings an order's first fill, so that it is to be counted."""
    return order.status in (order.Partial, order.Completed) and not order.executed.p1


def _refusal(order: Any) -> str | None:
    """Return why an order was refused, if it was."""
    if order.alive():
        return None
    by_status = {order.Margin: Refusal.CASH.value, order.Rejected: Refusal.OTHER.value}
    cause: str | None = order.info.get("refusal") or by_status.get(order.status)
    return cause


def _reason(order: Any) -> int:
    """Return why an order was sent. That of a user's own order shows in its type."""
    if order.info.get("exit_reason") in REASONS:
        return REASONS.index(order.info["exit_reason"])
    if order.exectype in (order.Stop, order.StopLimit):
        return STOP_LOSS
    if order.exectype in (order.StopTrail, order.StopTrailLimit):
        return TRAILING_STOP
    return TAKE_PROFIT if order.exectype == order.Limit and order.parent is not None else SIGNAL


def _quote_before_slippage(order: Any, price: float, broker: Any) -> float:
    """Return the price at which a simulated broker would have filled the order without slippage."""
    settings = broker.p
    slippage = getattr(settings, "slip_perc", 0) or getattr(settings, "slip_fixed", 0)
    if not (slippage or isinstance(broker, Broker)):
        return price
    if "exit_reason" in order.info and "quote" in order.info:
        return float(order.info["quote"])
    open_ = open_in_use(broker, order)
    better, worse = (min, max) if order.isbuy() else (max, min)
    if order.exectype == order.Market:
        return float(order.created.pclose) if settings.coc and order.info.get("coc", True) else open_
    if order.exectype == order.Limit:
        return better(open_, price)
    if order.exectype in (order.Stop, order.StopTrail):
        return worse(open_, float(order.created.price))
    return price


def _hidden_interest(order: Any, part: Any, broker: Any) -> float:
    """Return the borrow interest that the broker has added to a closing commission."""
    scheme = broker.getcommissioninfo(order.data)
    if not (part.closed and scheme.p.interest and getattr(broker.p, "int2pnl", False)):
        return 0.0
    return float(part.closedcomm - scheme.getcommission(part.closed, part.price))
