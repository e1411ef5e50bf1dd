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
from walkfold.config.parts import RANGES, SIGNALS
from walkfold.errors import some_of
from walkfold.feeds.benchmark import Benchmark
from walkfold.feeds.market import all_times
from walkfold.feeds.opens import JUDGED_BARS, ROUNDING, market_shuts
from walkfold.feeds.times import (
    LAPSE,
    are_dates,
    bars_per_year,
    iso_times,
    show_time,
    wall_times,
    years_between,
    zone_name,
)
from walkfold.metrics.evidence import Confidence, Skill
from walkfold.metrics.forecasts import Accuracy, coverage, forecast_intervals
from walkfold.metrics.performance import Concentration, Performance, buy_and_hold, growth_of
from walkfold.metrics.positions import units_held
from walkfold.metrics.relative import ExcessReturns, Relative
from walkfold.metrics.robustness import Robustness
from walkfold.metrics.summary import Attribution, Orders, Period, Profit, Record, Refits, Refusal, Summary, Trading
from walkfold.portfolio import Rebalancer
from walkfold.portfolio.exits import MAX_HOLD, REASONS, STOP_LOSS
from walkfold.portfolio.lots import lot_of
from walkfold.portfolio.params import patience_of
from walkfold.utils.arrays import Floats
from walkfold.validators import ForecastTables

VALUATIONS = ("cash", "equity", "invested", "net", "borrow", "deposit", "interest")

# Fewer may all have met an open that happened to be the previous close.
_FEWEST_FILLS = 5
_MOST_SETTLEMENTS = 3
_MOST_MISSED = 0.2
_REFUSALS: dict[str, str] = {
    Refusal.CASH: "Too little cash: {}. Order less, or allow a loan: --max-exposure, or walkfold.Broker in a Cerebro.",
    Refusal.BEFORE_START: "Sent before --start: {}. For the strategy to begin there, cut the data with --since.",
    Refusal.ENDED: "In a symbol that had ended: {}. Order only in feeds whose date is the strategy's.",
    Refusal.RUIN: "Sent after ruin: {}. Hold smaller positions.",
}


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
        The ``time`` of each close, with the `VALUATIONS` and the yearly ``risk_free`` rate from then on.
    closes : numpy.ndarray
        Each symbol's latest close at each of those times, or NaN before it has listed and after it has ended.
    fills, trades : pandas.DataFrame
        As `books` gives them.
    orders : Orders
        How many were filled, refused and left pending.
    settled : tuple of str
        The symbols that ended while they were held.
    bars_per_year : float or None
        For a strategy that is not one of walkfold's. By default they are counted.
    futures : tuple of bool
        For each column of `closes`: whether it takes no cash to hold, so that the benchmark earns interest beside it.
    priced : tuple of str
        The symbol of each column of `closes`, unless the run's forecasts show those prices.
    benchmark : Benchmark or None
        What it is compared with, if not with holding its symbols.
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
    futures: tuple[bool, ...] = ()
    priced: tuple[str, ...] = ()
    benchmark: Benchmark | None = None

    @property
    def all_survive(self) -> bool:
        """Whether no symbol has ended. One that lacks only the last few days has not."""
        instants = pd.DatetimeIndex(self.valuations["time"]).as_unit("ns").asi8
        last_days = self.closes[instants.searchsorted(instants[-1] - LAPSE) :]
        return bool(np.isfinite(last_days).any(axis=0).all())

    def by_date(self) -> "Account":
        """Merge the rows that share a time, so that each date counts as one bar."""
        if len(self.symbols) == 1 and pd.Index(self.valuations["time"]).is_unique:
            return self
        last = ~self.valuations["time"].duplicated(keep="last").to_numpy()
        flows = self.valuations.groupby("time")[["borrow", "deposit", "interest"]].transform("sum")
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


def summarise(account: Account, decisions: Decisions | None) -> Record:
    """Work out every figure and table of a run.

    Parameters
    ----------
    decisions : Decisions or None
        None for a strategy that is not one of walkfold's.
    """
    valuations = account.valuations
    period = _period(account, decisions)
    equity = _equity_table(account, period.bars_per_year)
    times = pd.DatetimeIndex(valuations["time"])
    final, held = float(equity["equity"].iloc[-1]), equity["benchmark"].to_numpy()
    per_year, years = period.bars_per_year, years_between(times[0].value, times[-1].value)
    ruin = next(iter(iso_times(times[valuations["equity"].to_numpy() <= 0][:1], are_dates(times))), None)
    change = final - account.opening - float(valuations["deposit"].sum())
    pnl = Profit.of(account.trades, account.fills, float(valuations["interest"].sum()), change)
    findings = list(_account_findings(ruin, account.orders, pnl, final))
    if times[-1] - times[0] < pd.Timedelta(days=1) and len(times) > 1:
        findings.append("The run spans less than a day, so its bars a year, and every yearly figure, are guesses.")
    tables, config = ForecastTables(), {}
    forecast = skill = refits = None
    ahead = (decisions and decisions.settings.get("ahead")) or 1
    growth, risk_free = growth_of(valuations, account.opening), valuations["risk_free"].to_numpy()[:-1]
    # An account that never traded took no risk. Its interest would only show how unevenly the days fall on bars.
    rates = (growth[1:] / growth[:-1] - 1)[: len(risk_free)] * per_year if account.fills.empty else risk_free
    # A fill on the first bar gives the account one return more than the benchmark.
    own_rates = np.r_[valuations["risk_free"].iloc[: len(growth) - len(held)], rates]
    performance = Performance.of(growth, final, years, per_year, own_rates)
    excess = ExcessReturns.of(growth, held, rates / per_year, per_year, ahead)
    findings += _settlement_findings(account)
    if decisions:
        findings += _strategy_findings(account, decisions, ruin is not None)
        tables, forecast, skill = _judge(decisions.tables, ahead, account.all_survive)
        config = to_record(decisions.settings)
        refits = Refits(len(tables.refits), int((tables.refits["error"] != "").sum()))
    findings += [*_interest_findings(equity), *(_volatility_findings(decisions, performance) if decisions else ())]
    summary = Summary(
        config=config,
        period=period,
        performance=performance,
        benchmark=Performance.of(held, float(held[-1]), years, per_year, risk_free),
        pnl=pnl,
        trading=Trading.of(
            account.trades, account.fills, equity, years, _at_deciding_close(account, config.get("fill"))
        ),
        symbols=Attribution.of(account.symbols, account.trades),
        orders=account.orders,
        forecast=forecast,
        skill=skill,
        confidence=Confidence.of(excess),
        refits=refits,
        ruin=ruin,
        findings=findings,
        versions=dict(_versions()),
        relative=Relative.of(excess, equity, cash_return=float(np.prod(1 + rates / per_year)) - 1),
        concentration=Concentration.of(growth, times),
        benchmark_name=account.benchmark.name if account.benchmark else None,
        robustness=Robustness.of(account, excess),
    )
    closes = _closes_table(account)
    return Record(summary, equity, account.fills, account.trades, **vars(tables), closes=closes)


def _closes_table(account: Account) -> pd.DataFrame:
    if not account.priced:
        return pd.DataFrame()
    rows, columns = np.nonzero(np.isfinite(account.closes[:, : len(account.priced)]))
    times, symbols = pd.DatetimeIndex(account.valuations["time"]), pd.Index(account.priced, dtype=str)
    return pd.DataFrame({"time": times[rows], "symbol": symbols[columns], "close": account.closes[rows, columns]})


def _judge(tables: ForecastTables, ahead: int, all_survive: bool) -> tuple[ForecastTables, Accuracy, Skill]:
    """Score the forecasts, and add their intervals. A pair's are of the hedged return, in its first symbol's rows."""
    scored = tables.scored()
    accuracy, skill = Accuracy.of(scored), Skill.of(scored, ahead, all_survive)
    # The intervals come last, so that they and the tests do not take memory together.
    bounds = forecast_intervals(scored, ahead)
    forecasts = pd.DataFrame({**tables.forecasts, **bounds}, copy=False)
    return replace(tables, forecasts=forecasts), accuracy, replace(skill, coverage=coverage(scored["actual"], bounds))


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


def _equity_table(account: Account, per_year: float) -> pd.DataFrame:
    valuations, closes = account.valuations, account.closes
    if account.benchmark:
        closes = account.benchmark.closes_at(pd.DatetimeIndex(valuations["time"]))
    elif any(account.futures):
        cash = np.cumprod(1 + valuations["risk_free"].shift(fill_value=0.0).to_numpy() / per_year)
        closes = closes * np.where(account.futures, cash[:, None], 1.0)
    solvent = valuations["equity"].where(valuations["equity"] > 0)
    table = {name: valuations[name] for name in ("time", "cash", "equity")} | {
        "exposure": valuations["invested"] / solvent,
        "position": valuations["net"] / solvent,
        "borrow": valuations["borrow"],
        "benchmark": buy_and_hold(closes, account.opening),
        "interest": valuations["interest"],
        "risk_free": valuations["risk_free"],
    }
    if valuations["deposit"].any():
        table["deposit"] = valuations["deposit"]
    return pd.DataFrame(table, copy=False)


def _account_findings(ruin: str | None, orders: Orders, pnl: Profit, equity: float) -> Iterator[str]:
    if ruin:
        yield f"Ruin: equity fell to zero or below on {ruin}."
    if orders.refused:
        causes = (
            _REFUSALS[cause].format(f"{count:,}") for cause, count in orders.refusals.items() if cause in _REFUSALS
        )
        yield " ".join([f"The broker refused {orders.refused:,} of {orders.sent:,} orders.", *causes])
    if not abs(pnl.unexplained) < max(0.005, 1e-12 * abs(equity)):
        yield (
            f"The broker's equity differs from this strategy's fills by {pnl.unexplained:,.2f}. "
            "Another strategy may share the account."
        )


def _interest_findings(equity: pd.DataFrame) -> Iterator[str]:
    is_idle = (equity["position"] < 0.9) & (equity["risk_free"] > 0)
    if is_idle[1:-1].mean() > 0.1 and not (equity["interest"] > 0).any():
        yield "Cash earned nothing, so the risk-free rate counts against every bar that was not fully long."


def _volatility_findings(decisions: Decisions, performance: Performance) -> Iterator[str]:
    """Say when a cap held the volatility below its target, or when it was missed by more than a fifth."""
    settings, limits, realised = decisions.settings, decisions.rebalancer.limits, performance.volatility
    if not SIGNALS.part(settings["signal"]).targets_volatility or realised is None:
        return
    sizes = decisions.tables.forecasts.pivot(index="time", columns="symbol", values="weight").abs()
    gross, target = sizes.ffill(limit_area="inside").sum(axis=1), settings["target_vol"]
    capped = ((gross >= limits.gross * (1 - 1e-9)) | (sizes.max(axis=1) >= limits.weight)).mean()
    if abs(realised - target) <= target / 5 and capped < 0.1:
        return
    causes = []
    if capped >= 0.005:
        cap = "--max-exposure" if limits.weight == np.inf else "--max-exposure or --max-weight"
        causes.append(f"The cap of {cap} bound on {capped:.0%} of bars.")
    if decisions.rebalancer.squeezed:
        causes.append("Margin, or a symbol that could not be sold, held positions back.")
    if any(instrument.needing(RANGES) or instrument.max_hold for instrument in decisions.rebalancer.instruments):
        causes.append("The target does not allow for positions that exits keep closed.")
    if (flat := (gross == 0).mean()) >= 0.05:
        causes.append(f"The signal was flat on {flat:.0%} of bars.")
    if settings.get("target_vol_of") == "symbol" and sizes.shape[1] > 1:
        causes.append("That target is each symbol's, and not the portfolio's.")
    yield " ".join([f"Volatility was {realised:.1%}, against a target of {target:.1%}.", *causes])


def _strategy_findings(account: Account, decisions: Decisions, ruined: bool) -> Iterator[str]:
    tables, rebalancer = decisions.tables, decisions.rebalancer
    if ruined:
        yield "The strategy ordered its position closed at that point, and traded no more."
    elif rebalancer.halted:
        curve = growth_of(account.valuations, account.opening)[-len(account.valuations) :]
        limit = rebalancer.limits.drawdown
        fallen = account.valuations["time"][curve <= np.maximum.accumulate(curve) * (1 - limit)]
        when = f" on {show_time(fallen.iloc[0])}" if len(fallen) else ""
        yield f"The drawdown stop of {limit:.4g} was reached{when}, so everything was closed and trading halted."
    yield from _warm_up_findings(account, tables)
    yield from decisions.findings
    yield from _cooldown_findings(account, tables)
    failed = tables.refits[tables.refits["error"] != ""]
    if len(failed):
        first = failed.iloc[0]
        yield (
            f"{len(failed):,} of {len(tables.refits):,} refits failed, so the previous model stayed, or no "
            f"position was taken. The first, on {show_time(first['time'])}: {first['error']}"
        )
    if missing := int(tables.forecasts["forecast"].isna().sum()):
        patience = patience_of(decisions.settings.get("patience"))
        is_missing, symbols = tables.forecasts["forecast"].isna(), tables.forecasts["symbol"]
        bars_without_forecast = is_missing.groupby([symbols, (~is_missing).groupby(symbols).cumsum()]).cumsum()
        closed = (bars_without_forecast > patience) & (
            tables.forecasts["weight"].groupby(symbols).shift().fillna(0) != 0
        )
        until = f", until it was closed after {patience:,.0f} in a row" if closed.any() else ""
        yield f"{missing:,} of {len(tables.forecasts):,} bars have no forecast; the weight stood on them{until}."
    if rebalancer.cut:
        yield (
            f"{rebalancer.cut:,} purchases were cut well short of their target, since the broker lends nothing. "
            "For leverage, use walkfold.Broker."
        )
    if rebalancer.squeezed:
        yield (
            f"On {rebalancer.squeezed:,} bars positions were smaller than their weights, since margin or a symbol "
            "that could not be sold tied up the account."
        )
    if rebalancer.too_small:
        lots = {lot_of(instrument) or 1 for instrument in rebalancer.instruments}
        lot = f"the lot size of {lots.pop():g}" if len(lots) == 1 else "one lot"
        advice = "Lower --lot, or raise --cash or --max-order."
        if any(account.futures):
            advice = "A weight is of a contract's whole value, and not of its margin, so raise --cash."
        yield f"{rebalancer.too_small:,} new targets were less than {lot}, so nothing was held for them. {advice}"
    elif account.fills.empty and not tables.forecasts["weight"].any():
        yield "Nothing was traded, because no forecast called for a position."


def _cooldown_findings(account: Account, tables: ForecastTables) -> Iterator[str]:
    """Say when exits kept the account out of many of the positions that its signal called for."""
    if not account.trades["exit_reason"].isin(REASONS[STOP_LOSS : MAX_HOLD + 1]).any():
        return
    fill_rows = account.fills.groupby("symbol").indices
    wanted = missed = 0
    for symbol, decided in tables.forecasts.groupby("symbol"):
        # An order shows in the position from the next close on.
        is_wanted = decided["weight"].to_numpy()[:-1] != 0
        held = units_held(account.fills.iloc[fill_rows.get(symbol, [])], pd.DatetimeIndex(decided["time"][1:]))
        wanted += is_wanted.sum()
        missed += (is_wanted & (held == 0)).sum()
    if missed > _MOST_MISSED * wanted:
        yield (
            f"On {missed / wanted:.0%} of the bars for which the signal called for a position, none was held to the "
            "close. After an exit, --cooldown and the next rebalance date say when that side is entered again."
        )


def _settlement_findings(account: Account) -> Iterator[str]:
    if len(account.settled) > _MOST_SETTLEMENTS:
        yield (
            f"{len(account.settled):,} symbols ended while they were held: {some_of(account.settled)}. Each was "
            "settled at its last close, free of costs. A real delisting may pay less."
        )
    for symbol in account.settled if len(account.settled) <= _MOST_SETTLEMENTS else ():
        fill = account.fills[account.fills["symbol"] == symbol].iloc[-1]
        yield (
            f"{symbol} ended on {show_time(fill['time'])}. Its position of {-fill['size']:,g} was settled at its last "
            f"close, {fill['price']:g}, free of costs. A real delisting may pay less."
        )


def _warm_up_findings(account: Account, tables: ForecastTables) -> Iterator[str]:
    deciding = set(tables.forecasts["symbol"].unique())
    if idle := [symbol for symbol in account.symbols if symbol not in deciding]:
        yield f"Never traded, for want of a full window of history: {some_of(idle)}. A smaller --window may help."
