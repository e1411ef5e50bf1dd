"""A policy's logs as tables, stamped with the bars' own times."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import ForecastOptions
from walkfold.feeds.market import all_times
from walkfold.utils.arrays import Ints, objects
from walkfold.validators.forecasts import POOLED
from walkfold.validators.log import Columns, RefitLog, merged
from walkfold.validators.warmup import bars_without_row

DECISIONS = (
    "bar",
    "close",
    "weight",
    "change",
    "traded",
    "std",
    "level",
    "window_mean",
    "spread",
    "hedge",
    "quote",
    "probability",
)
"""What is logged of a decision. Its ``quote`` is the price at which its bar filled the orders of the one before."""


@dataclass(frozen=True, eq=False)
class ForecastTables:
    """What was forecast, and every refit with its selection curve and coefficients.

    Attributes
    ----------
    forecasts : pandas.DataFrame
        A row for each symbol and decision, with the log return that was forecast and the one that followed.
    refits : pandas.DataFrame
        A row for each refit: its window, its reason, and what it chose or why it failed.
    curves : pandas.DataFrame
        A row for each candidate of each refit, with its score and status.
    coefficients : pandas.DataFrame
        A row for each fitted number of each refit.
    """

    forecasts: pd.DataFrame = field(default_factory=pd.DataFrame)
    refits: pd.DataFrame = field(default_factory=pd.DataFrame)
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(
        cls,
        options: ForecastOptions,
        decisions: Mapping[str, Columns],
        logs: Mapping[str, RefitLog],
        times: Mapping[str, pd.DatetimeIndex],
    ) -> "ForecastTables":
        """Build the tables, in the first symbol's time zone."""
        instants = {symbol: index.as_unit("ns").asi8 for symbol, index in times.items()}
        zone = next(iter(times.values())).tz
        has_probability = any(np.isfinite(log["probability"]).any() for log in decisions.values())
        forecasts = {
            symbol: _forecasts(log, instants[symbol], options, has_probability) for symbol, log in decisions.items()
        }
        tables = [_merge(forecasts, zone)]
        if set(logs) - set(times):
            instants[POOLED] = all_times(list(times.values())).as_unit("ns").asi8
        skipped = bars_without_row(options)
        for name in ("refits", "curves", "coefficients") if logs else ():
            parts = {symbol: _stamped(getattr(log, name), instants[symbol][skipped:]) for symbol, log in logs.items()}
            tables.append(_merge(parts, zone, _refits if name == "refits" else dict))
        return cls(*tables)

    def scored(self) -> pd.DataFrame:
        """Return the forecasts that are judged: each symbol's or, for a pair, those of the hedged return.

        Where the fill prices are known, ``traded_actual`` is the log return from the fill of a decision to the next.
        """
        table = self.forecasts
        if "fill_price" in table:
            prices = table["fill_price"].groupby(table["symbol"], sort=False)
            # Under pandas 2, `assign` would copy the whole table.
            table = pd.DataFrame({**table, "traded_actual": np.log(prices.shift(-2) / prices.shift(-1))}, copy=False)
        if "hedge" not in table:
            return table
        first, second = table[0::2], table[1::2]
        outcomes = table.columns.intersection(["actual", "traded_actual"])
        hedged = {name: first[name] - first["hedge"] * second[name].to_numpy() for name in outcomes}
        return first.assign(**hedged).drop(columns="price_forecast", errors="ignore")


def _merge(by_symbol: Mapping[str, Columns], zone: tzinfo | None, arrange: Any = dict) -> pd.DataFrame:
    parts = [
        {"time": part["time"], "symbol": np.broadcast_to(number, len(part["time"])), **part}
        for number, part in enumerate(by_symbol.values())
    ]
    table = arrange(merged(parts, "time"))
    table["symbol"] = pd.Index(list(by_symbol)).take(table["symbol"])
    for name in table.keys() & {"time", "train_start", "train_end"}:
        times = pd.DatetimeIndex(table[name].view("M8[ns]"))
        table[name] = times.tz_localize("UTC").tz_convert(zone) if zone else times
    return pd.DataFrame(table, copy=False)


def _forecasts(log: Columns, instants: Ints, options: ForecastOptions, has_probability: bool) -> Columns:
    close, ahead = log["close"], options.bars_ahead
    table = {
        "time": instants[log["bar"].astype(np.int64)],
        "forecast": log["change"],
        "actual": np.append(np.log(close[ahead:] / close[:-ahead]), np.full(ahead, np.nan))[: len(close)],
        "weight": log["weight"],
        "traded_forecast": log["traded"],
        "std": log["std"],
        "window_mean": log["window_mean"],
        "close": close,
        "fill_price": log["quote"],
    }
    if has_probability:
        table["probability"] = log["probability"]
    if options.on == "price":
        table["price_forecast"] = log["level"]
    if options.trades_spread:
        table |= {"spread": log["spread"], "hedge": log["hedge"]}
    return {name: np.require(column, requirements="W") for name, column in table.items()}


def _stamped(log: Columns, instants: Ints) -> Columns:
    """Put times in place of positions in the series. Refits that were made in advance wait for their bars."""
    if len(log["last"]) and log["last"][-1] >= len(instants):
        log = {name: column[log["last"] < len(instants)] for name, column in log.items()}
    table = {"time": instants[log["last"]]} | {name: log[name] for name in log if name not in ("first", "last")}
    if "first" in log:
        table |= {"train_start": instants[log["first"]], "rows": log["last"] - log["first"] + 1}
    return table


def _refits(log: Columns) -> dict[str, Any]:
    table = {name: log[name] for name in ("time", "symbol", "train_start")}
    table |= {"train_end": log["time"], "reason": log["reason"], "rows": log["rows"]}
    outcome = {name: log[name] for name in ("score", "error", "note")}
    codes, _ = pd.factorize(np.fromiter(map(id, log["choice"]), np.int64, len(log["choice"])))
    choices: list[Any] = [
        choice.params if choice else {} for choice in log["choice"][np.unique(codes, return_index=True)[1]]
    ]
    for name in dict.fromkeys(["lags", "degree", "order", *(name for params in choices for name in params)]):
        column = f"param_{name}" if name in (*table, *outcome) else name
        table[column] = _column([params.get(name) for params in choices])[codes]
    return table | outcome


def _column(values: list[Any]) -> Any:
    if all(value is None or type(value) is int for value in values):
        return pd.array(values, dtype="Int64")
    if all(value is None or type(value) in (int, float) for value in values):
        return np.array(values, dtype=np.float64)
    return objects(["" if value is None else _text(value) for value in values])


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
