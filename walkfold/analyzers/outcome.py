"""From the analyzer's raw records to a Result."""

import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from typing import Any

import numpy as np
import pandas as pd

from walkfold.analyzers.findings import account_findings, strategy_findings
from walkfold.arrays import Floats
from walkfold.config import to_record
from walkfold.forecasting import ForecastTables
from walkfold.result import Result
from walkfold.stats import Accuracy, Confidence, Orders, Performance, Period, Profit, Refits, Skill, Summary, Trading
from walkfold.strategies import WalkForwardStrategy
from walkfold.timing import Rhythm, are_dates, iso_times, wall_times


@dataclass(frozen=True, eq=False)
class Account:
    """What happened in an account. `marks` has a row for each close from the first decision on."""

    symbols: list[str]
    opening: float
    marks: pd.DataFrame
    fills: pd.DataFrame
    trades: pd.DataFrame
    orders: Orders


def build_result(account: Account, strategy: Any, risk_free: float) -> Result:
    marks = account.marks
    equity = _equity_table(account)
    times = pd.DatetimeIndex(marks["time"])
    final, held = float(equity["equity"].iloc[-1]), equity["benchmark"].to_numpy()
    period = _period(account, strategy)
    per_year = period.bars_per_year
    ruin = next(iter(iso_times(times[marks["equity"].to_numpy() <= 0][:1], are_dates(times))), None)
    pnl = Profit.of(account.trades, account.fills, final - account.opening - float(marks["deposit"].sum()))
    findings = list(account_findings(ruin, account.orders, pnl, final))
    tables, config, forecast, skill, refits = ForecastTables(), {}, None, None, None
    if isinstance(strategy, WalkForwardStrategy):
        tables = strategy.tables()
        config = to_record(strategy.settings())
        forecast, skill = Accuracy.of(tables.forecasts), Skill.of(tables.forecasts)
        refits = Refits(len(tables.refits), int((tables.refits["error"] != "").sum()))
        findings += strategy_findings(tables, strategy.planner, ruin is not None, len(account.fills))
    growth = _growth(account)
    summary = Summary(
        config=config,
        period=period,
        performance=Performance.of(growth, final, per_year, risk_free),
        benchmark=Performance.of(held, float(held[-1]), per_year, risk_free),
        pnl=pnl,
        trading=Trading.of(account.trades, account.fills, equity, period.bars / per_year),
        orders=account.orders,
        forecast=forecast,
        skill=skill,
        confidence=Confidence.of(growth, held, per_year, risk_free),
        refits=refits,
        ruin=ruin,
        findings=findings,
        versions=dict(_versions()),
    )
    return Result(summary, equity, account.fills, account.trades, **vars(tables))


@cache
def _versions() -> dict[str, str]:
    packages = ("walkfold", "backtrader", "numpy", "pandas", "numba", "scikit-learn", "statsmodels")
    found = {name: next((one.version for one in distributions(name=name)), "unknown") for name in packages}
    return {"python": platform.python_version(), **found}


def _period(account: Account, strategy: Any) -> Period:
    times = pd.DatetimeIndex(account.marks["time"])
    # The warm-up counts toward the rhythm where it is known, so that a short run is judged as a long one is.
    wall = wall_times(strategy.bar_times() if isinstance(strategy, WalkForwardStrategy) else times)
    start, end = iso_times(times[[0, -1]], are_dates(times))
    zone = times.tz and str(getattr(times.tz, "_filename", times.tz)).rpartition("zoneinfo/")[2]
    per_year = Rhythm.of(wall).bars_per_year
    return Period(account.symbols, start, end, len(times) - 1, per_year, account.opening, zone)


def _equity_table(account: Account) -> pd.DataFrame:
    marks = account.marks
    # Before the first symbol's first bar, or on a bar without a close, holding it changes nothing.
    close = marks["close"].ffill().bfill().fillna(1.0)
    table = marks[["time", "cash", "equity"]].assign(
        exposure=marks["invested"] / marks["equity"].where(marks["equity"] > 0),
        position=marks["net"] / marks["equity"].where(marks["equity"] > 0),
        borrow=marks["borrow"],
        benchmark=account.opening * (close / close.iloc[0]),
    )
    return table.assign(deposit=marks["deposit"]) if marks["deposit"].any() else table


def _growth(account: Account) -> Floats:
    """Return equity as it would have grown from the opening without deposits or withdrawals."""
    equity, deposit = (account.marks[name].to_numpy() for name in ("equity", "deposit"))
    if deposit.any():
        equity = equity[0] * np.cumprod(np.r_[1.0, (equity[1:] - deposit[1:]) / equity[:-1]])
    return np.asarray(equity if equity[0] == account.opening else np.r_[account.opening, equity])
