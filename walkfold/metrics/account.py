"""What is recorded of an account, and the summary that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from walkfold.feeds.times import show_time
from walkfold.metrics.summary import Orders, Profit
from walkfold.portfolio import Rebalancer
from walkfold.utils.arrays import Floats
from walkfold.validators import ForecastTables

VALUATIONS = ("cash", "equity", "invested", "net", "borrow", "deposit")


@dataclass(frozen=True, eq=False)
class Account:
    """What an account did, from the first decision on.

    Attributes
    ----------
    symbols : list of str
    opening : float
        The equity before the first fill.
    valuations : pandas.DataFrame
        The ``time`` of each close, with the `VALUATIONS`.
    closes : numpy.ndarray
        A row for each of those, and a column for each symbol.
    fills, trades : pandas.DataFrame
        As the `Blotter` lists them.
    orders : Orders
    settled : tuple of str
        The symbols that ended while they were held.
    """

    symbols: list[str]
    opening: float
    valuations: pd.DataFrame
    closes: Floats
    fills: pd.DataFrame
    trades: pd.DataFrame
    orders: Orders
    settled: tuple[str, ...] = ()

    def by_date(self) -> "Account":
        """Merge the rows that share a time, so that each date counts as one bar."""
        if len(self.symbols) == 1 and pd.Index(self.valuations["time"]).is_unique:
            return self
        last = ~self.valuations["time"].duplicated(keep="last").to_numpy()
        flows = self.valuations.groupby("time")[["borrow", "deposit"]].transform("sum")
        return replace(
            self, valuations=self.valuations.assign(**flows)[last].reset_index(drop=True), closes=self.closes[last]
        )


@dataclass(frozen=True, eq=False)
class Decisions:
    """What one of walkfold's strategies did. `times` holds each symbol's bar times, the warm-up included."""

    settings: dict[str, Any]
    tables: ForecastTables
    rebalancer: Rebalancer
    times: list[pd.DatetimeIndex]
    findings: tuple[str, ...] = ()


def account_findings(ruin: str | None, orders: Orders, pnl: Profit, equity: float) -> Iterator[str]:
    if ruin:
        yield f"Ruin: equity fell to zero or below on {ruin}."
    if orders.refused:
        yield f"The broker refused {orders.refused:,} of {orders.filled + orders.refused:,} orders."
    if not abs(pnl.unexplained) < max(0.005, 1e-12 * abs(equity)):
        yield (
            f"The broker's equity differs from this strategy's fills by {pnl.unexplained:,.2f}. "
            "Another strategy may share the account."
        )


def strategy_findings(account: Account, decisions: Decisions, ruined: bool) -> Iterator[str]:
    tables, rebalancer = decisions.tables, decisions.rebalancer
    if ruined:
        yield "The strategy ordered its position closed at that point, and traded no more."
    elif rebalancer.halted:
        equity, limit = account.valuations["equity"], rebalancer.limits.drawdown
        fallen = account.valuations["time"][equity <= equity.cummax() * (1 - limit)]
        when = f" on {show_time(fallen.iloc[0])}" if len(fallen) else ""
        yield f"The drawdown stop of {limit:.4g} was reached{when}, so everything was closed and trading halted."
    yield from _symbol_findings(account, tables)
    yield from decisions.findings
    failed = tables.refits[tables.refits["error"] != ""]
    if len(failed):
        first = failed.iloc[0]
        yield (
            f"{len(failed):,} of {len(tables.refits):,} refits failed, so the previous model stayed, or no "
            f"position was taken. The first, on {show_time(first['time'])}: {first['error']}"
        )
    if missing := int(tables.forecasts["forecast"].isna().sum()):
        yield f"{missing:,} of {len(tables.forecasts):,} bars have no forecast; the weight stood on them."
    if rebalancer.cut:
        yield (
            f"{rebalancer.cut:,} purchases were cut well short of their target, since the broker lends nothing. "
            "For leverage, use walkfold.Broker."
        )
    if rebalancer.too_small:
        yield (
            f"On {rebalancer.too_small:,} bars the target was less than the lot size of {rebalancer.limits.lot or 1:g}, "
            "so nothing was held. Lower --lot, or raise --cash or --max-order."
        )
    elif account.fills.empty and not tables.forecasts["weight"].any():
        yield "Nothing was traded, because no forecast called for a position."


def _symbol_findings(account: Account, tables: ForecastTables) -> Iterator[str]:
    for symbol in account.settled:
        fill = account.fills[account.fills["symbol"] == symbol].iloc[-1]
        yield (
            f"{symbol} ended on {show_time(fill['time'])}. Its position of {-fill['size']:,g} was settled at its last "
            f"close, {fill['price']:g}, free of costs. A real delisting may pay less."
        )
    deciding = set(tables.forecasts["symbol"].unique())
    if idle := [symbol for symbol in account.symbols if symbol not in deciding]:
        yield f"Never traded, for want of a full window of history: {', '.join(idle)}. A smaller --window may help."
