"""Sentences for whatever a reader must know to trust a run's figures."""

from collections.abc import Iterator

from walkfold.forecasting import ForecastTables
from walkfold.signals import Planner
from walkfold.stats import Orders, Profit
from walkfold.timing import show_time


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


def strategy_findings(tables: ForecastTables, planner: Planner, ruined: bool, fills: int) -> Iterator[str]:
    if ruined:
        yield "The strategy ordered its position closed at that point, and traded no more."
    failed = tables.refits[tables.refits["error"] != ""]
    if len(failed):
        first = failed.iloc[0]
        yield (
            f"{len(failed):,} of {len(tables.refits):,} refits failed, so the previous model stayed, or no "
            f"position was taken. The first, on {show_time(first['time'])}: {first['error']}"
        )
    if missing := int(tables.forecasts["forecast"].isna().sum()):
        yield f"{missing:,} of {len(tables.forecasts):,} bars have no forecast; the weight stood on them."
    if planner.too_small:
        yield (
            f"On {planner.too_small:,} bars the target was less than the lot size of {planner.lot or 1:g}, so "
            "nothing was held. Lower --lot or raise --cash."
        )
    elif not fills and not tables.forecasts["weight"].any():
        yield "Nothing was traded, because no forecast called for a position."
