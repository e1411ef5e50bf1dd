"""The options of the model and its validation."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import PlainValidator, model_validator

from walkfold.config.base import Options, option
from walkfold.config.choices import (
    MODEL_DEFAULTS,
    MODEL_OPTIONS,
    SPLITTER_OPTIONS,
    options_of_model,
    refuse_stray,
)
from walkfold.config.data import Moment
from walkfold.config.values import (
    Order,
    name_or_own,
    parse_delay,
    parse_hedges,
    parse_models,
    parse_order,
    parse_params,
    parse_range,
    parse_refit,
)

Lags = Annotated[tuple[int, ...] | None, PlainValidator(partial(parse_range, lowest=1, highest=500))]
Degrees = Annotated[tuple[int, ...] | None, PlainValidator(partial(parse_range, lowest=1, highest=10))]
_SPLITTERS = ("forward", "kfold", "purged", "combinatorial", "loo", "holdout", "random")


class ForecastOptions(Options):
    """Model and validation"""

    model: Annotated[Any, PlainValidator(name_or_own(*MODEL_DEFAULTS))] = option(
        "ar",
        "NAME",
        "ar, arima, poly, trend, naive, mean, ensemble, pairs, or a predictor or scikit-learn regressor "
        "as module:Name or path.py:Name.",
    )
    on: Literal["returns", "price"] = option("returns", "SERIES", "What models see: log returns or price.")
    lags: Lags = option(
        None, "N", "A value fixes it; a range lists candidates. Default: ar 1-10; poly and regressors 5."
    )
    cross_lags: Annotated[tuple[int, ...] | None, PlainValidator(partial(parse_range, lowest=0, highest=20))] = option(
        None, "N", "Lags of the other symbols' returns for ar, poly and regressors; 0-1 lets selection decide."
    )
    delay: Annotated[int | dict[str, int] | None, PlainValidator(parse_delay)] = option(
        None,
        "[NAME=]PERIODS",
        "How many of its own bars late another symbol's return is seen; 0 says that the markets close together. "
        "Default: 1 with plain dates, else as the times say. Repeatable.",
    )
    degree: Degrees = option(None, "N", "Degree of poly or trend: a value or a range. Default: 1-3.")
    order: Annotated[Order | None, PlainValidator(parse_order)] = option(
        None, "P,D,Q", "ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."
    )
    search: Literal["grid", "stepwise"] | None = option(
        None, "NAME", "How ARIMA orders are searched: grid (default) or stepwise."
    )
    params: Annotated[dict[str, Any] | None, PlainValidator(parse_params)] = option(
        None, "NAME=A,B", "A regressor's grid, simplest first, or your predictor's arguments. Repeatable."
    )
    members: Annotated[tuple[dict[str, Any], ...] | None, PlainValidator(parse_models)] = option(
        None, "LIST", 'An ensemble\'s models, as in "ar lags=1-4; mean". Default: ar,poly,mean. Repeatable.'
    )
    weighting: Literal["equal", "error"] | None = option(
        None, "RULE", "An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."
    )
    hedge: Annotated[tuple[str, ...] | None, PlainValidator(parse_hedges)] = option(
        None, "LIST", "The hedges that pairs chooses from. Default: static,rolling,random-walk."
    )
    entry: float | None = option(
        None, "Z", "The spread, in standard deviations, at which pairs enters. Default: 2.", gt=0
    )
    exit: float | None = option(None, "Z", "The spread at which it takes its profit. Default: 0.5.")
    stop: float | None = option(None, "Z", "The spread at which it gives up. Default: 4.", gt=0)
    select: Literal["cv", "cv-1se", "aic", "bic"] = option(
        "cv", "RULE", "How a candidate is chosen: cv, cv-1se, aic or bic."
    )
    cv: Annotated[Any, PlainValidator(name_or_own(*_SPLITTERS))] = option(
        "forward", "NAME", "forward, kfold, purged, combinatorial, loo, holdout, random, or a splitter's import path."
    )
    folds: int = option(5, "N", "Number of folds, or of random halves.", ge=2, le=1000)
    embargo: int | None = option(
        None, "ROWS", "Extra rows that purged folds drop after a test block. Default: 1% of the rows.", ge=0
    )
    held_out: int | None = option(
        None, "N", "How many of the --folds each combinatorial split tests on. Default: 2.", ge=1
    )
    window: int | None = option(
        None, "ROWS", "Training rows. Default: 1000, or fewer: those before --start, or without it half.", ge=2
    )
    expanding: bool = option(False, "", "Train on all rows so far; --window then only sets the warm-up.")
    refit: Annotated[Any, PlainValidator(parse_refit)] = option(
        None,
        "WHEN",
        "A number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule's import path. "
        "Default: 21, or monthly on bars longer than a day.",
    )
    refit_shift: int = option(0, "N", "Move the refits after the first by this many bars, or calendar days.", ge=0)
    start: Moment = option(None, "DATE", "The first bar to be forecast and traded.")
    bars_per_year: float | None = option(
        None, "N", "What volatility and the Sharpe ratio are scaled by. Default: as many as the data has.", gt=0
    )
    seed: int = option(0, "N", "Seeds random splits and randomised models.", ge=0, lt=2**31)
    jobs: int | None = option(None, "N", "Cores to use; results never depend on it. Default: all.", ge=1, le=1024)

    @property
    def crossed(self) -> bool:
        """Whether the model, or a member of it, sees other symbols' returns."""
        return bool(self.cross_lags) or any("cross_lags" in member for member in self.members or ())

    @model_validator(mode="before")
    @classmethod
    def _fill_model_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        model = values.get("model", "ar")
        defaults = MODEL_DEFAULTS.get(model) if isinstance(model, str) else None
        if defaults is None and isinstance(model, str) and ":" not in model:
            return values
        if values.get("search") == "grid" and model != "arima":
            # Every other model searches its whole grid anyway.
            values = {name: value for name, value in values.items() if name != "search"}
        refuse_stray(values, MODEL_OPTIONS, options_of_model(model), f"--model {model}")
        cv = values.get("cv", "forward")
        refuse_stray(values, ("embargo", "held_out"), SPLITTER_OPTIONS.get(str(cv), ()), f"--cv {cv}")
        d = "auto" if values.get("on") == "price" else "0"
        return {name: text.format(d=d) for name, text in (defaults or {}).items()} | values

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.model == "pairs":
            if not -(self.entry or 0) < (self.exit or 0) < (self.entry or 0) < (self.stop or 0):
                raise ValueError("A pair needs --exit below --entry, and --entry below --stop. Change one of them.")
            if not self.select.startswith("cv"):
                raise ValueError("A hedge is chosen by its net P&L, not by a likelihood. Use --select cv.")
        return self
