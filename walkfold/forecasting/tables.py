"""A stepper's logs as tables, stamped with the bars' own times."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from walkfold.forecasting.forecaster import Forecaster
from walkfold.forecasting.refit import Refit
from walkfold.forecasting.stepper import Stepper
from walkfold.predictors import Candidate
from walkfold.validators import Curve


@dataclass(frozen=True, eq=False)
class ForecastTables:
    """What was forecast, and every refit with its selection curve and coefficients."""

    forecasts: pd.DataFrame = field(default_factory=pd.DataFrame)
    refits: pd.DataFrame = field(default_factory=pd.DataFrame)
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(cls, stepper: Stepper, times: Mapping[str, pd.DatetimeIndex]) -> "ForecastTables":
        """Build the tables. `times` holds each symbol's bar times, from its first bar on."""
        makers = (_refits, _curves, _coefficients)
        parts = [
            [_forecasts(stepper, symbol, times[symbol]), *(make(one, times[symbol]) for make in makers)]
            for symbol, one in stepper.forecasters.items()
        ]
        for symbol, tables in zip(stepper.forecasters, parts, strict=True):
            for table in tables:
                table.insert(1, "symbol", symbol)
        return cls(*(_merge(list(tables)) for tables in zip(*parts, strict=True)))


def _merge(tables: list[pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    return pd.concat(tables).sort_values("time", kind="stable", ignore_index=True)


def _forecasts(stepper: Stepper, symbol: str, times: pd.DatetimeIndex) -> pd.DataFrame:
    log = stepper.decisions[symbol].columns()
    close = log["close"]
    table = {
        "time": times[log["bar"].astype(np.int64)],
        "forecast": log["change"],
        "actual": np.append(np.log(close[1:] / close[:-1]), np.nan)[: len(close)],
        "weight": log["weight"],
        "traded_forecast": log["traded"],
        "std": log["std"],
        "window_mean": log["window_mean"],
        "close": close,
    }
    if stepper.forecasters[symbol].options.on == "price":
        table["price_forecast"] = log["level"]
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
    marks = dict.fromkeys(curve.left_out, "left out") | dict.fromkeys(curve.failures, "failed")
    return [
        "chosen" if candidate is choice else marks.get(i, "scored" if score == score else "not tried")
        for i, (candidate, score) in enumerate(zip(curve.candidates, curve.scores.tolist(), strict=True))
    ]


def _coefficients(forecaster: Forecaster, times: pd.DatetimeIndex) -> pd.DataFrame:
    fitted = [refit.coefficients for refit in forecaster.refits]
    return pd.DataFrame(
        {
            "time": _refit_times(forecaster, times).repeat([len(one) for one in fitted]),
            "term": [name for one in fitted for name in one],
            "value": np.array([value for one in fitted for value in one.values()], dtype=np.float64),
        }
    )
