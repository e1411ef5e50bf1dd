"""The outcome of a backtest."""

import json
import platform
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import distributions
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from walkfold.config import to_record
from walkfold.errors import DataError, describe
from walkfold.feeds.market import all_times
from walkfold.feeds.opens import JUDGED_BARS, ROUNDING, market_shuts
from walkfold.feeds.times import are_dates, bars_per_year, iso_times, wall_times, years_between, zone_name
from walkfold.metrics import (
    RESULT_FORMAT,
    Account,
    Accuracy,
    Concentration,
    Confidence,
    Decisions,
    Performance,
    Relative,
    Skill,
    Summary,
)
from walkfold.metrics.account import account_findings, strategy_findings
from walkfold.metrics.forecasts import forecast_intervals
from walkfold.metrics.performance import buy_and_hold, is_market_neutral
from walkfold.metrics.summary import Attribution, Period, Profit, Refits, Trading
from walkfold.report import Opening, Part, Record, Report, Section, summary_tables
from walkfold.report.charts.style import to_png
from walkfold.report.folder import settled
from walkfold.report.record import TABLES
from walkfold.report.run_page import run_parts
from walkfold.report.tables import read_table
from walkfold.utils.arrays import Floats
from walkfold.validators import ForecastTables

# Fewer may all have met an open that happened to be the previous close.
_FEWEST_FILLS = 5


class Result(Record, Report):
    """The figures and tables of one run. Printed, or shown in a notebook, it is one screen of results.

    Attributes
    ----------
    summary : Summary
        The figures, such as ``summary.performance.sharpe`` and ``summary.pnl.net``.
    equity : pandas.DataFrame
        Cash, equity and the benchmark at each close, from the first decision on.
    fills, trades : pandas.DataFrame
        Each execution, stamped with the bar that filled it, and each round trip.
    forecasts : pandas.DataFrame
        The forecast and actual log return of the next bar, and the weight, stamped with the decision bar.
    refits, curves, coefficients : pandas.DataFrame
        Each refit's window and choice, every candidate's score, and the fitted numbers.
    """

    kind = "run"
    files = (*(f"{name}.csv" for name in TABLES), "config.toml", "equity.png")

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Open a folder that `save` or the command line wrote."""
        path = Path(folder).expanduser()
        try:
            with settled(path):
                stored = json.loads((path / "summary.json").read_bytes())
                if stored["format"] > RESULT_FORMAT:
                    raise DataError(f"it has format {stored['format']}, which needs a newer walkfold")
                if stored["kind"] != cls.kind:
                    raise DataError(f"it is from walkfold {stored['kind']}")
                summary = TypeAdapter(Summary).validate_python(stored)
                wanted = TABLES if summary.refits else TABLES[:3]
                tables = {name: read_table(path / f"{name}.csv", summary.period.zone) for name in wanted}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"{folder} cannot be opened as the results of a run: {describe(error)}.") from error
        return cls(summary, **{name: tables.get(name, pd.DataFrame()) for name in TABLES})

    def to_dict(self) -> dict[str, Any]:
        return self.summary.to_dict()

    def _name(self) -> str:
        symbols = summary_tables.name_of(self.summary.period.symbols)
        return f"{symbols[:40]}-{summary_tables.model_name(self.summary.config)}"

    def _opening(self) -> Opening:
        return summary_tables.opening(self.summary)

    def _sections(self) -> Sequence[Section]:
        summary, tables = self.summary, summary_tables
        errors = [tables.accuracy(summary.forecast, summary.skill)] if summary.forecast else []
        return [tables.performance(summary), tables.profit(summary), *errors, tables.trading(summary)]

    def _parts(self) -> Sequence[Part]:
        return run_parts(self)

    def _write(self, folder: Path, report: bool) -> None:
        super()._write(folder, report)
        if report:
            (folder / "equity.png").write_bytes(to_png(self.plot("equity")))


def build_result(account: Account, decisions: Decisions | None, risk_free: float) -> Result:
    valuations = account.valuations
    equity = _equity_table(account)
    times = pd.DatetimeIndex(valuations["time"])
    final, held = float(equity["equity"].iloc[-1]), equity["benchmark"].to_numpy()
    period = _period(account, decisions)
    per_year, years = period.bars_per_year, years_between(times[0].value, times[-1].value)
    ruin = next(iter(iso_times(times[valuations["equity"].to_numpy() <= 0][:1], are_dates(times))), None)
    pnl = Profit.of(account.trades, account.fills, final - account.opening - float(valuations["deposit"].sum()))
    findings = list(account_findings(ruin, account.orders, pnl, final))
    if times[-1] - times[0] < pd.Timedelta(days=1) and len(times) > 1:
        findings.append("The run spans less than a day, so its bars a year, and every yearly figure, are guesses.")
    tables, config, forecast, skill, refits = ForecastTables(), {}, None, None, None
    if decisions:
        tables, config = _with_intervals(decisions.tables), to_record(decisions.settings)
        scored = tables.scored()
        forecast, skill = Accuracy.of(scored), Skill.of(scored)
        refits = Refits(len(tables.refits), int((tables.refits["error"] != "").sum()))
        findings += strategy_findings(account, decisions, ruin is not None)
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
        confidence=Confidence.of(growth, held, per_year, risk_free),
        refits=refits,
        ruin=ruin,
        findings=findings,
        versions=dict(_versions()),
        relative=Relative.of(growth, held, per_year, risk_free, neutral),
        concentration=Concentration.of(growth, times),
    )
    return Result(summary, equity, account.fills, account.trades, **vars(tables))


def _with_intervals(tables: ForecastTables) -> ForecastTables:
    """Add the forecast intervals. A pair's are of the hedged return, and stand in its first symbol's rows."""
    by_symbol = tables.scored().groupby("symbol", sort=False)[["forecast", "actual", "std"]]
    bounds = pd.concat([forecast_intervals(rows) for _, rows in by_symbol])
    return replace(tables, forecasts=tables.forecasts.join(bounds))


@cache
def _versions() -> dict[str, str]:
    packages = ("walkfold", "backtrader", "numpy", "pandas", "numba", "scikit-learn", "statsmodels")
    found = {name: next((one.version for one in distributions(name=name)), "unknown") for name in packages}
    return {"python": platform.python_version(), **found}


def _period(account: Account, decisions: Decisions | None) -> Period:
    times = pd.DatetimeIndex(account.valuations["time"])
    start, end = iso_times(times[[0, -1]], are_dates(times))
    wall, given = wall_times(times), None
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


def _growth(account: Account) -> Floats:
    """Return equity as it would have grown from the opening without deposits or withdrawals."""
    equity, deposit = (account.valuations[name].to_numpy() for name in ("equity", "deposit"))
    if deposit.any():
        equity = equity[0] * np.cumprod(np.r_[1.0, (equity[1:] - deposit[1:]) / equity[:-1]])
    return np.asarray(equity if equity[0] == account.opening else np.r_[account.opening, equity])
