"""The P&L analyzer: books kept from fills and checked against the broker's equity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions
from walkfold.errors import DataError
from walkfold.execution import Blotter, Fill
from walkfold.features.cross import delay_findings
from walkfold.feeds.market import shared_stamps
from walkfold.feeds.times import DAY, wall_times
from walkfold.metrics import VALUATIONS, Account, Decisions, Orders
from walkfold.result import Result
from walkfold.strategies.feed import to_wall_time
from walkfold.strategies.internals import bt, open_in_use, symbol_of
from walkfold.strategies.reader import times_of, zone_of
from walkfold.strategies.strategy import WalkForwardStrategy
from walkfold.utils.arrays import Floats, Rows


@dataclass(slots=True)
class _Flows:
    """Money that moved on the current bar without a fill."""

    borrow: float = 0.0
    deposit: float = 0.0


class PnLAnalyzer(bt.Analyzer):
    """Profit, costs, round trips and performance of any backtrader strategy.

    The warm-up is left out: measuring starts at the strategy's first ``next``, or at the close before
    its first fill if that comes earlier. Cash added to the broker is not counted as profit.

    Parameters
    ----------
    risk_free : float
        The yearly rate for Sharpe and Sortino.

    Attributes
    ----------
    result : Result
        Set when the run stops. It survives ``optstrategy``.
    """

    params = (("risk_free", 0.0),)

    result: Result

    def start(self) -> None:
        self._risk_free = AccountOptions.parse({"risk_free": self.p.risk_free}).risk_free
        self._symbols = [symbol_of(data, position) for position, data in enumerate(self.datas)]
        self._positions = {id(data): position for position, data in enumerate(self.datas)}
        self._lines = [data.lines.close for data in self.datas]
        self._closes = [np.nan] * len(self.datas)
        self._blotter = Blotter(self._symbols)
        self._valuations = Rows("stamp", *VALUATIONS, *map(str, range(len(self.datas))))
        self._settlements = self.strategy.router.settlements if isinstance(self.strategy, WalkForwardStrategy) else []
        self._settled: list[int] = []
        self._dates = _DailyFeeds(self.datas) if len(self.datas) > 1 else None
        self._arrived: list[Fill] = []
        self._filled = self._refused = self._length = 0
        self._interest = [0.0] * len(self.datas)
        self._hidden = [0.0] * len(self.datas)
        self._flows = _Flows()
        self._measuring = False
        broker = self.strategy.broker
        self._opening, self._fund = broker.getvalue(), (broker.fundshares, broker.fundvalue)

    def notify_order(self, order: Any) -> None:
        """Take note of an order's new fills, which are booked at the close.

        Parameters
        ----------
        order : backtrader.Order
            One whose status has changed.
        """
        broker, symbol = self.strategy.broker, self._positions[id(order.data)]
        if order.status in (order.Partial, order.Completed):
            multiplier = broker.getcommissioninfo(order.data).p.mult
            for part in order.executed.iterpending():
                if not math.isfinite(part.price):
                    raise DataError(
                        f"{self._symbols[symbol]}: an order has filled at {part.price}, which spoils the cash.\n"
                        "The feed lacks an open. Use walkfold.BarsFeed, which fills at the close instead."
                    )
                interest = _hidden_interest(order, part, broker)
                self._hidden[symbol] += interest
                quote = _quote_before_slippage(order, part.price, broker)
                self._arrived.append(
                    Fill(
                        0, symbol, part.size, part.price, quote, part.comm - interest, multiplier, self._closes[symbol]
                    )
                )
        self._filled += order.status == order.Completed
        self._refused += order.status in (order.Margin, order.Rejected)

    def prenext(self) -> None:
        self._mark(warming_up=True)

    def next(self) -> None:
        self._mark(warming_up=False)

    def _mark(self, warming_up: bool) -> None:
        strategy = self.strategy
        broker = strategy.broker
        clock = strategy.lines.datetime
        replayed, self._length = len(clock) == self._length, len(clock)
        for data, size, price in self._settlements[len(self._settled) :]:
            self._settled.append(symbol := self._positions[id(data)])
            self._arrived.append(
                Fill(0, symbol, -size, price, price, 0.0, broker.getcommissioninfo(data).p.mult, price)
            )
        restart = not self._measuring and not self._arrived
        if len(self._valuations) and (replayed or restart):
            self._valuations.drop_last()
        if not replayed:
            self._flows = _Flows()
        self._collect_flows(broker)
        equity = broker.getvalue()
        if restart:
            self._opening, self._flows = equity, _Flows()
        for fill in self._arrived:
            self._blotter.record(fill._replace(bar=len(self._valuations)))
        self._measuring = not restart or not getattr(strategy, "warming_up", warming_up)
        self._arrived.clear()
        self._closes = closes = [line[0] if len(line) else np.nan for line in self._lines]
        values = [size * closes[symbol] for symbol, size in self._blotter.positions()]
        if self._dates:
            self._dates.watch(clock[0])
        flows = self._flows
        self._valuations.add(
            clock[0],
            broker.getcash(),
            equity,
            sum(map(abs, values)),
            sum(values),
            flows.borrow,
            flows.deposit,
            *closes,
        )

    def _collect_flows(self, broker: Any) -> None:
        for data, accrued in getattr(broker, "d_credit", {}).items():
            self._charge(self._positions[id(data)], accrued)
        for fill in self._arrived:
            self._charge(fill.symbol, getattr(broker, "d_credit", {}).get(self.datas[fill.symbol], 0.0))
        shares, value = self._fund
        self._flows.deposit += (broker.fundshares - shares) * value
        self._fund = (broker.fundshares, broker.fundvalue)

    def _charge(self, symbol: int, accrued: float) -> None:
        """Book the interest that has arisen since the last call, whether still accrued or already paid."""
        total = accrued + self._hidden[symbol]
        if total != self._interest[symbol]:
            self._blotter.charge_borrow(symbol, total - self._interest[symbol])
            self._flows.borrow += total - self._interest[symbol]
            self._interest[symbol] = total

    def stop(self) -> None:
        valuations = self._valuations.columns()
        if not len(self._valuations):
            raise DataError("The feed delivered no bars, so there is nothing to measure. Check its dates.")
        strategy, decisions, traded = self.strategy, None, list(range(len(self.datas)))
        if isinstance(strategy, WalkForwardStrategy):
            notes = tuple(delay_findings(strategy.options, [reader.listing for reader in strategy.readers]))
            decisions = Decisions(
                strategy.settings(), strategy.tables(), strategy.rebalancer, strategy.bar_times(), notes
            )
            traded = [self._positions[id(reader.data)] for reader in strategy.readers]
        stamps = valuations.pop("stamp")
        own_stamps = decisions is not None and decisions.settings["stamps"] == "own"
        times = self._dates.of(stamps, own_stamps) if self._dates else None
        times = times_of(self.datas[traded[0]], stamps) if times is None else times
        account = Account(
            symbols=[self._symbols[position] for position in traded],
            opening=self._opening,
            valuations=pd.DataFrame({"time": times, **{name: valuations[name] for name in VALUATIONS}}, copy=False),
            closes=np.column_stack([valuations.pop(str(position)) for position in traded]),
            fills=self._blotter.fills(times),
            trades=self._blotter.trades(times, self._closes),
            orders=Orders(self._filled, self._refused, self._pending()),
            settled=tuple(self._symbols[position] for position in self._settled),
        )
        # Only the result should travel back from an optstrategy worker.
        del self._blotter, self._valuations, self._lines, self._settlements, self._dates
        self.result = Result.of(account.by_date(), decisions, self._risk_free)

    def _pending(self) -> int:
        broker = self.strategy.broker
        waiting = [*getattr(broker, "pending", ()), *getattr(broker, "submitted", ())]
        return sum(order.owner is self.strategy for order in waiting)

    def get_analysis(self) -> dict[str, Any]:
        """Return the figures as nested dictionaries, laid out as summary.json."""
        return self.result.summary.to_dict() if hasattr(self, "result") else {}


class _DailyFeeds:
    """Remembers the local date behind each of the strategy's stamps, until some feed has two bars on one date."""

    def __init__(self, feeds: Sequence[Any]) -> None:
        self._feeds = [(feed.lines.datetime, zone_of(feed)) for feed in feeds]
        self._days: list[list[int]] = [[] for _ in feeds]
        # For each stamp, how many bars each feed had delivered.
        self._counts: dict[float, list[int]] | None = {}

    def watch(self, stamp: float) -> None:
        if self._counts is None:
            return
        for days, (line, zone) in zip(self._days, self._feeds, strict=True):
            if len(line) > len(days):
                day = to_wall_time(line[0], zone) // DAY
                if days and day <= days[-1]:
                    self._counts = None
                    return
                days += [day] * (len(line) - len(days))
        self._counts[stamp] = list(map(len, self._days))

    def of(self, stamps: Floats, own_stamps: bool) -> pd.DatetimeIndex | None:
        """Return the date of each stamp, or None if the feeds are not all daily or slower."""
        if self._counts is None:
            return None
        counts = np.array([self._counts[stamp] for stamp in stamps.tolist()])
        dates = [pd.to_datetime(np.array(days, dtype=np.int64) * DAY) for days in self._days]
        if not own_stamps:
            dates = shared_stamps(dates)
        # Before its first bar, a feed has no date.
        latest = [np.r_[-(2**62), wall_times(days)][count] for days, count in zip(dates, counts.T, strict=True)]
        return pd.DatetimeIndex(np.max(latest, axis=0).view("M8[ns]"), name="time")


def _quote_before_slippage(order: Any, price: float, broker: Any) -> float:
    """Return the price at which a simulated broker would have filled the order without slippage."""
    settings = broker.p
    if not (getattr(settings, "slip_perc", 0) or getattr(settings, "slip_fixed", 0)):
        return price
    open_ = open_in_use(order.data)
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
