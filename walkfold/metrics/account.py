"""What is recorded of an account, and the summary that follows from it."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import distributions
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import to_record
from walkfold.feeds.market import all_times
from walkfold.feeds.opens import JUDGED_BARS, ROUNDING, market_shuts
from walkfold.feeds.times import are_dates, bars_per_year, iso_times, show_time, wall_times, years_between, zone_name
from walkfold.metrics.evidence import Confidence, Skill
from walkfold.metrics.forecasts import Accuracy, forecast_intervals
from walkfold.metrics.performance import Concentration, Performance, Relative, buy_and_hold, is_market_neutral
from walkfold.metrics.summary import Attribution, Orders, Period, Profit, Record, Refits, Summary, Trading
from walkfold.portfolio import Rebalancer
from walkfold.portfolio.params import PATIENCE
from walkfold.utils.arrays import Floats
from walkfold.validators import ForecastTables

VALUATIONS = ("cash", "equity", "invested", "net", "borrow", "deposit")

# Fewer may all have met an open that happened to be the previous close.
_FEWEST_FILLS = 5


@dataclass(frozen=True, eq=False)
class Account:
    """What an account did, from the first decision on.

    Attributes
    ----------
    symbols : list of str
        In the order of the columns of `closes`.
    opening : float
        The equity before the first fill.
    valuations : pandas.DataFrame
        The ``time`` of each close, with the `VALUATIONS`.
    closes : numpy.ndarray
        A row for each of those, and a column for each symbol.
    fills, trades : pandas.DataFrame
        As the `Blotter` lists them.
    orders : Orders
        How many were filled, refused and left pending.
    settled : tuple of str
        The symbols that ended while they were held.
    bars_per_year : float or None
        For a strategy that is not one of walkfold's. By default they are counted.
    """

    symbols: list[str]
    opening: float
    valuations: pd.DataFrame
    closes: Floats
    fills: pd.DataFrame
    trades: pd.DataFrame
    orders: Orders
    settled: tuple[str, ...] = ()
    bars_per_year: float | None = None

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
    """What one of walkfold's strategies did.

    Attributes
    ----------
    settings : dict
        The options that repeat the run.
    tables : ForecastTables
        Its forecasts and refits.
    rebalancer : Rebalancer
        As it was at the end, which tells of a halt and of orders that were cut or too small.
    times : list of pandas.DatetimeIndex
        Each symbol's bar times, the warm-up included.
    findings : tuple of str
        Further warnings for the report.
    """

    settings: dict[str, Any]
    tables: ForecastTables
    rebalancer: Rebalancer
    times: list[pd.DatetimeIndex]
    findings: tuple[str, ...] = ()


def summarise(account: Account, decisions: Decisions | None, risk_free: float) -> Record:
    """Work out every figure and table of a run.

    Parameters
    ----------
    account : Account
        Its valuations and fills, from the first decision on.
    decisions : Decisions or None
        None for a strategy that is not one of walkfold's.
    risk_free : float
        A yearly rate, as a fraction.
    """
    valuations = account.valuations
    equity = _equity_table(account)
    times = pd.DatetimeIndex(valuations["time"])
    final, held = float(equity["equity"].iloc[-1]), equity["benchmark"].to_numpy()
    period = _period(account, decisions)
    per_year, years = period.bars_per_year, years_between(times[0].value, times[-1].value)
    ruin = next(iter(iso_times(times[valuations["equity"].to_numpy() <= 0][:1], are_dates(times))), None)
    pnl = Profit.of(account.trades, account.fills, final - account.opening - float(valuations["deposit"].sum()))
    findings = list(_account_findings(ruin, account.orders, pnl, final))
    if times[-1] - times[0] < pd.Timedelta(days=1) and len(times) > 1:
        findings.append("The run spans less than a day, so its bars a year, and every yearly figure, are guesses.")
    tables, config = ForecastTables(), {}
    forecast = skill = refits = None
    ahead = (decisions and decisions.settings.get("ahead")) or 1
    if decisions:
        tables, config = _with_intervals(decisions.tables, ahead), to_record(decisions.settings)
        scored = tables.scored()
        forecast, skill = Accuracy.of(scored), Skill.of(scored, ahead)
        refits = Refits(len(tables.refits), int((tables.refits["error"] != "").sum()))
        findings += _strategy_findings(account, decisions, ruin is not None)
    growth = _growth(account)
    neutral = is_market_neutral(equity) or bool(decisions and decisions.rebalancer.limits.linked)
    summary = Summary(
        config=config,
        period=period,
        performance=Performance.of(growth, final, years, per_year, risk_free),
        benchmark=Performance.of(held, float(held[-1]), years, per_year, risk_free),
        pnl=pnl,
        trading=Trading.of(
            account.trades, account.fills, equity, years, _at_deciding_close(account, config.get("fill"))
        ),
        symbols=Attribution.of(account.symbols, account.trades),
        orders=account.orders,
        forecast=forecast,
        skill=skill,
        confidence=Confidence.of(growth, held, per_year, risk_free, ahead),
        refits=refits,
        ruin=ruin,
        findings=findings,
        versions=dict(_versions()),
        relative=Relative.of(growth, held, per_year, risk_free, neutral, ahead),
        concentration=Concentration.of(growth, times),
    )
    return Record(summary, equity, account.fills, account.trades, **vars(tables))


def _with_intervals(tables: ForecastTables, ahead: int) -> ForecastTables:
    """Add the forecast intervals. A pair's are of the hedged return, and stand in its first symbol's rows."""
    by_symbol = tables.scored().groupby("symbol", sort=False)[["forecast", "actual", "std"]]
    bounds = pd.concat([forecast_intervals(rows, ahead) for _, rows in by_symbol])
    return replace(tables, forecasts=tables.forecasts.join(bounds))


@cache
def _versions() -> dict[str, str]:
    packages = ("walkfold", "backtrader", "numpy", "pandas", "numba", "scikit-learn", "statsmodels")
    found = {name: next((package.version for package in distributions(name=name)), "unknown") for name in packages}
    return {"python": platform.python_version(), **found}


def _period(account: Account, decisions: Decisions | None) -> Period:
    times = pd.DatetimeIndex(account.valuations["time"])
    start, end = iso_times(times[[0, -1]], are_dates(times))
    wall, given = wall_times(times), account.bars_per_year
    if decisions:
        known, given = wall_times(all_times(decisions.times)), decisions.settings.get("bars_per_year")
        wall = np.r_[known[known < wall[0]], wall]
    per_year = given or bars_per_year(wall, len(wall) - len(times))
    return Period(account.symbols, start, end, len(times) - 1, per_year, account.opening, zone_name(times.tz))


def _at_deciding_close(account: Account, fill: str | None) -> bool:
    """Unless the `fill` option says, look for stretches of fills at the previous close in a market that shuts.

    That is what a strategy of the user's own gets from opens that repeat the close, or from a broker's cheat-on-close.
    """
    if fill is not None or account.fills.empty:
        return fill == "close"
    times, fills = pd.DatetimeIndex(account.valuations["time"]), account.fills
    shuts = market_shuts(wall_times(times))[times.searchsorted(fills["time"]).clip(min(JUDGED_BARS, len(times) - 1))]
    at_close = (fills["delay"].abs() <= ROUNDING * fills["value"]) & shuts
    in_a_stretch = at_close.rolling(min(JUDGED_BARS, len(fills))).mean().dropna() > 0.8
    return bool(len(fills) >= _FEWEST_FILLS and in_a_stretch.mean() > 0.25)


def _equity_table(account: Account) -> pd.DataFrame:
    valuations = account.valuations
    table = valuations[["time", "cash", "equity"]].assign(
        exposure=valuations["invested"] / valuations["equity"].where(valuations["equity"] > 0),
        position=valuations["net"] / valuations["equity"].where(valuations["equity"] > 0),
        borrow=valuations["borrow"],
        benchmark=buy_and_hold(account.closes, account.opening),
    )
    return table.assign(deposit=valuations["deposit"]) if valuations["deposit"].any() else table


def without_deposits(equity: Floats, deposits: Floats) -> Floats:
    """Return equity as it would have grown without deposits or withdrawals.

    Parameters
    ----------
    equity, deposits : numpy.ndarray
        The account's value at each close, and the cash that had been added since the one before.
    """
    if not deposits.any():
        return equity
    return np.asarray(equity[0] * np.cumprod(np.r_[1.0, (equity[1:] - deposits[1:]) / equity[:-1]]))


def _growth(account: Account) -> Floats:
    equity = without_deposits(*(account.valuations[name].to_numpy() for name in ("equity", "deposit")))
    return np.asarray(equity if equity[0] == account.opening else np.r_[account.opening, equity])


def _account_findings(ruin: str | None, orders: Orders, pnl: Profit, equity: float) -> Iterator[str]:
    if ruin:
        yield f"Ruin: equity fell to zero or below on {ruin}."
    if orders.refused:
        yield f"The broker refused {orders.refused:,} of {orders.filled + orders.refused:,} orders."
    if not abs(pnl.unexplained) < max(0.005, 1e-12 * abs(equity)):
        yield (
            f"The broker's equity differs from this strategy's fills by {pnl.unexplained:,.2f}. "
            "Another strategy may share the account."
        )


def _strategy_findings(account: Account, decisions: Decisions, ruined: bool) -> Iterator[str]:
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
        patience = PATIENCE if decisions.settings.get("patience") is None else decisions.settings["patience"]
        is_missing, symbols = tables.forecasts["forecast"].isna(), tables.forecasts["symbol"]
        silences = is_missing.groupby([symbols, (~is_missing).groupby(symbols).cumsum()]).cumsum()
        closed = (silences > patience) & (tables.forecasts["weight"].groupby(symbols).shift().fillna(0) != 0)
        until = f", until it was closed after {patience:,} in a row" if closed.any() else ""
        yield f"{missing:,} of {len(tables.forecasts):,} bars have no forecast; the weight stood on them{until}."
    if rebalancer.cut:
        yield (
            f"{rebalancer.cut:,} purchases were cut well short of their target, since the broker lends nothing. "
            "For leverage, use walkfold.Broker."
        )
    if rebalancer.too_small:
        yield (
            f"On {rebalancer.too_small:,} bars the target was less than the lot size of "
            f"{rebalancer.limits.lot or 1:g}, so nothing was held. Lower --lot, or raise --cash or --max-order."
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
