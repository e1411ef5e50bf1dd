"""A policy's logs as tables, stamped with the bars' own times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import ForecastOptions
from walkfold.predictors import Candidate
from walkfold.utils.arrays import Rows
from walkfold.validators.forecaster import Forecaster
from walkfold.validators.refit import Refit
from walkfold.validators.selection import Curve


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
        symbols: Sequence[str],
        decisions: Sequence[Rows],
        forecasters: Mapping[str, Forecaster],
        times: Sequence[pd.DatetimeIndex],
    ) -> "ForecastTables":
        """Build the tables, in the first symbol's time zone.

        Parameters
        ----------
        symbols : sequence of str
            The names, in the order of `decisions` and `times`.
        decisions : sequence of Rows
            Each symbol's log, with a row for each close at which it decided.
        forecasters : mapping
            By symbol, what holds its refits. A pair has only one.
        times : sequence of pandas.DatetimeIndex
            Each symbol's bar times, from its first bar on.
        """
        zone, options = times[0].tz, next(iter(forecasters.values())).options
        clocks = {
            symbol: index.tz_convert(zone) if zone else index for symbol, index in zip(symbols, times, strict=True)
        }
        forecasts = {
            symbol: _forecasts(log, clocks[symbol], options) for symbol, log in zip(symbols, decisions, strict=True)
        }
        logs = (
            {symbol: make(forecaster, clocks[symbol]) for symbol, forecaster in forecasters.items()}
            for make in (_refits, _curves, _coefficients)
        )
        return cls(_merge(forecasts), *map(_merge, logs))

    def scored(self) -> pd.DataFrame:
        """Return the forecasts that are judged: each symbol's or, for a pair, those of the hedged return.

        Where the fill prices are known, ``traded_actual`` is the log return from the fill of a decision to the next.
        """
        table = self.forecasts
        if "fill_price" in table:
            prices = table["fill_price"].groupby(table["symbol"], sort=False)
            table = table.assign(traded_actual=np.log(prices.shift(-2) / prices.shift(-1)))
        if "hedge" not in table:
            return table
        first, second = table[0::2], table[1::2]
        outcomes = table.columns.intersection(["actual", "traded_actual"])
        hedged = {name: first[name] - first["hedge"] * second[name].to_numpy() for name in outcomes}
        return first.assign(**hedged).drop(columns="price_forecast", errors="ignore")


def _merge(by_symbol: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    for symbol, table in by_symbol.items():
        table.insert(1, "symbol", symbol)
    tables = [table for table in by_symbol.values() if len(table)] or list(by_symbol.values())[:1]
    return tables[0] if len(tables) == 1 else pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)


def _forecasts(decisions: Rows, times: pd.DatetimeIndex, options: ForecastOptions) -> pd.DataFrame:
    log = decisions.columns()
    close, ahead = log["close"], options.bars_ahead
    table = {
        "time": times[log["bar"].astype(np.int64)],
        "forecast": log["change"],
        "actual": np.append(np.log(close[ahead:] / close[:-ahead]), np.full(ahead, np.nan))[: len(close)],
        "weight": log["weight"],
        "traded_forecast": log["traded"],
        "std": log["std"],
        "window_mean": log["window_mean"],
        "close": close,
        "fill_price": log["quote"],
    }
    if np.isfinite(log["probability"]).any():
        table["probability"] = log["probability"]
    if options.on == "price":
        table["price_forecast"] = log["level"]
    if options.trades_spread:
        table |= {"spread": log["spread"], "hedge": log["hedge"]}
    return pd.DataFrame(table, copy=False)


def _refit_times(forecaster: Forecaster, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return times[[forecaster.bar_of(refit.last) for refit in forecaster.refits]]


def _refits(forecaster: Forecaster, times: pd.DatetimeIndex) -> pd.DataFrame:
    refits = forecaster.refits
    ends = _refit_times(forecaster, times)
    table: dict[str, Any] = {
        "time": ends,
        "train_start": times[[forecaster.bar_of(refit.first) for refit in refits]],
        "train_end": ends,
        "reason": [refit.reason for refit in refits],
        "rows": [refit.last - refit.first + 1 for refit in refits],
    }
    choices = [refit.choice.params if refit.choice else {} for refit in refits]
    outcome = {
        "score": [refit.score for refit in refits],
        "error": [refit.error for refit in refits],
        "note": [_note(refit) for refit in refits],
    }
    for name in dict.fromkeys(["lags", "degree", "order", *(name for params in choices for name in params)]):
        column = f"param_{name}" if name in (*table, *outcome, "symbol") else name
        table[column] = _column([params.get(name) for params in choices])
    return pd.DataFrame(table | outcome)


def _column(values: list[Any]) -> Any:
    if all(value is None or type(value) is int for value in values):
        return pd.array(values, dtype="Int64")
    if all(value is None or type(value) in (int, float) for value in values):
        return np.array(values, dtype=np.float64)
    return ["" if value is None else _text(value) for value in values]


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _note(refit: Refit) -> str:
    curve = refit.curve
    if curve is None:
        return ""
    notes = [f"{curve.candidates[i]} failed: {why}" for i, why in curve.failures.items()]
    if curve.left_out:
        names = ", ".join(str(curve.candidates[i]) for i in curve.left_out)
        notes.insert(0, f"left out, with more terms than half the training rows: {names}")
    return "; ".join(notes)


def _curves(forecaster: Forecaster, times: pd.DatetimeIndex) -> pd.DataFrame:
    scored = [(refit.curve, refit.choice) for refit in forecaster.refits if refit.curve]
    sizes = [len(refit.curve.candidates) if refit.curve else 0 for refit in forecaster.refits]
    distinct = {id(candidate): candidate for curve, _ in scored for candidate in curve.candidates}
    names = {key: str(candidate) for key, candidate in distinct.items()}
    return pd.DataFrame(
        {
            "time": _refit_times(forecaster, times).repeat(sizes),
            "candidate": [names[id(candidate)] for curve, _ in scored for candidate in curve.candidates],
            "score": np.concatenate([[], *(curve.scores for curve, _ in scored)]),
            "std_error": np.concatenate([[], *(curve.errors for curve, _ in scored)]),
            "status": [status for curve, choice in scored for status in _statuses(curve, choice)],
        }
    )


def _statuses(curve: Curve, choice: Candidate | None) -> list[str]:
    outcomes = ["not tried" if missing else "scored" for missing in np.isnan(curve.scores).tolist()]
    setbacks = dict.fromkeys(curve.left_out, "left out") | dict.fromkeys(curve.failures, "failed")
    return [
        "chosen" if candidate is choice else setbacks.get(i, outcome)
        for i, (candidate, outcome) in enumerate(zip(curve.candidates, outcomes, strict=True))
    ]


def _coefficients(forecaster: Forecaster, times: pd.DatetimeIndex) -> pd.DataFrame:
    fitted = [refit.coefficients for refit in forecaster.refits]
    return pd.DataFrame(
        {
            "time": _refit_times(forecaster, times).repeat([len(named) for named in fitted]),
            "term": [name for named in fitted for name in named],
            "value": np.array([value for named in fitted for value in named.values()], dtype=np.float64),
        }
    )
