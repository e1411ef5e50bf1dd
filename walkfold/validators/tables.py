"""A policy's logs as tables, stamped with the bars' own times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import ForecastOptions
from walkfold.feeds.bars import Given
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
        given: Sequence[Mapping[str, Any]],
    ) -> "ForecastTables":
        """Build the tables, in the first symbol's time zone. `given` has each symbol's `Given` columns."""
        instants = {symbol: index.as_unit("ns").asi8 for symbol, index in times.items()}
        zone = next(iter(times.values())).tz
        has_probability = any(np.isfinite(log["probability"]).any() for log in decisions.values())
        by_symbol = {
            symbol: _forecast_columns(log, instants[symbol], options, has_probability) | _given_columns(log, its_given)
            for (symbol, log), its_given in zip(decisions.items(), given, strict=True)
        }
        forecasts = _merge(by_symbol, zone)
        if not logs:
            return cls(forecasts)

        is_pooled = any(name not in times for name in logs)
        if is_pooled:
            instants[POOLED] = all_times(list(times.values())).as_unit("ns").asi8
        # The logs count values of the series, and on returns the first bar has none.
        value_times = {name: instants[name][bars_without_row(options) :] for name in logs}
        refits = {name: _stamped(log.refits, value_times[name]) for name, log in logs.items()}
        curves = {name: _stamped(log.curves, value_times[name]) for name, log in logs.items()}
        coefficients = {name: _stamped(log.coefficients, value_times[name]) for name, log in logs.items()}
        return cls(forecasts, _merge(refits, zone, _arrange_refits), _merge(curves, zone), _merge(coefficients, zone))

    def scored(self) -> pd.DataFrame:
        """Return the forecasts that are judged: each symbol's or, for a pair, those of the hedged return.

        Where the fill prices are known, ``traded_actual`` is the log return from the fill of a decision to the next.
        """
        table = self.forecasts
        if "fill_price" in table:
            prices = table["fill_price"].groupby(table["symbol"], sort=False)
            # A decision is filled on the next bar, and held until the fill on the bar after that.
            traded_actual = np.log(prices.shift(-2) / prices.shift(-1))
            # Under pandas 2, `assign` would copy the whole table.
            table = pd.DataFrame({**table, "traded_actual": traded_actual}, copy=False)
        if "hedge" not in table:
            return table
        # The rows of a pair's two legs alternate.
        first = table[0::2]
        second = table[1::2]
        outcomes = table.columns.intersection(["actual", "traded_actual"])
        hedged = {name: first[name] - first["hedge"] * second[name].to_numpy() for name in outcomes}
        return first.assign(**hedged).drop(columns="price_forecast", errors="ignore")


def _merge(by_symbol: Mapping[str, Columns], zone: tzinfo | None, arrange: Any = dict) -> pd.DataFrame:
    """Join the symbols' tables in order of time. `arrange` turns the joined columns into the final ones."""
    # Symbols are numbers until the rows are sorted, since that is much cheaper than moving strings.
    parts = [
        {"time": part["time"], "symbol": np.broadcast_to(number, len(part["time"])), **part}
        for number, part in enumerate(by_symbol.values())
    ]
    table = arrange(merged(parts, "time"))
    table["symbol"] = pd.Index(list(by_symbol)).take(table["symbol"])
    for name in table.keys() & {"time", "train_start", "train_end"}:
        times = pd.DatetimeIndex(table[name].view("M8[ns]"))
        if zone:
            times = times.tz_localize("UTC").tz_convert(zone)
        table[name] = times
    return pd.DataFrame(table, copy=False)


def _forecast_columns(log: Columns, instants: Ints, options: ForecastOptions, has_probability: bool) -> dict[str, Any]:
    """Turn one symbol's `DECISIONS` into its rows of the table, each with the log return that followed."""
    close = log["close"]
    ahead = options.bars_ahead
    outcomes = np.log(close[ahead:] / close[:-ahead])
    # The last labels have not ended.
    actual = np.append(outcomes, np.full(ahead, np.nan))[: len(close)]
    table = {
        "time": instants[log["bar"].astype(np.int64)],
        "forecast": log["change"],
        "actual": actual,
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
    # Users may write to the table, so a read-only column is copied.
    return {name: np.require(column, requirements="W") for name, column in table.items()}


def _given_columns(log: Columns, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what another target and a universe add to one symbol's forecasts."""
    bars = log["bar"].astype(np.int64)
    columns: dict[str, Any] = {}
    if Given.LABEL in given:
        columns |= {"prediction": np.array(log["level"]), "label": given[Given.LABEL][bars]}
    if Given.MEMBER in given:
        columns["member"] = given[Given.MEMBER][bars] == 1
    return columns


def _stamped(log: Columns, instants: Ints) -> Columns:
    """Put times in place of positions in the series. Refits that were made in advance wait for their bars."""
    if len(log["last"]) and log["last"][-1] >= len(instants):
        log = {name: column[log["last"] < len(instants)] for name, column in log.items()}
    table = {"time": instants[log["last"]]} | {name: log[name] for name in log if name not in ("first", "last")}
    if "first" in log:
        table |= {"train_start": instants[log["first"]], "rows": log["last"] - log["first"] + 1}
    return table


def _arrange_refits(log: Columns) -> dict[str, Any]:
    """Order the columns of the refits, and spread the chosen candidates' parameters over columns of their own."""
    table = {
        "time": log["time"],
        "symbol": log["symbol"],
        "train_start": log["train_start"],
        "train_end": log["time"],
        "reason": log["reason"],
        "rows": log["rows"],
    }
    outcome = {name: log[name] for name in ("score", "error", "note")}
    # Many refits choose the same few objects, so each parameter is read once for each of those.
    codes, _ = pd.factorize(np.fromiter(map(id, log["choice"]), np.int64, len(log["choice"])))
    _, first_uses = np.unique(codes, return_index=True)
    choices: list[Any] = [choice.params if choice else {} for choice in log["choice"][first_uses]]
    parameters = ["lags", "degree", "order", *(name for params in choices for name in params)]
    for name in dict.fromkeys(parameters):
        is_taken = name in table or name in outcome
        column = f"param_{name}" if is_taken else name
        table[column] = _typed_column([params.get(name) for params in choices])[codes]
    return table | outcome


def _typed_column(values: list[Any]) -> Any:
    """Return a parameter's values as integers, floats or text, whichever is the first to hold them all."""
    if all(value is None or type(value) is int for value in values):
        return pd.array(values, dtype="Int64")
    if all(value is None or type(value) in (int, float) for value in values):
        return np.array(values, dtype=np.float64)
    return objects([_text(value) for value in values])


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value)
