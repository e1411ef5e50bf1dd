"""The options that only the research commands have."""

from typing import Annotated, Any, Literal, Self

from pydantic import PlainValidator

from walkfold.config.base import Options, flag, option
from walkfold.config.values import name_or_own, parse_models
from walkfold.errors import ConfigError

_DIAGNOSE_DEFAULTS: dict[int, dict[str, Any]] = {
    1: {"on": "returns", "decomposition": "multiplicative", "period": None, "max_lag": 30},
    2: {"on": "price", "bin": 1, "alpha_step": 0.02, "beta_step": 0.02, "max_noise": 20.0, "seed": 0},
}


class DiagnoseOptions(Options):
    """Diagnostics"""

    on: Literal["returns", "price", "log-price"] | None = option(
        None, "SERIES", "What to study: returns (default) or price; for a pair, price (default), log-price or returns."
    )
    decomposition: Literal["additive", "multiplicative"] | None = option(
        None, "KIND", "How trend, season and remainder combine: additive or multiplicative (default)."
    )
    period: int | None = option(
        None, "BARS", "The length of a season. Default: a day of intraday bars, else a year, else a week.", ge=2
    )
    max_lag: int | None = option(None, "N", "The longest lag of the autocorrelations. Default: 30.", ge=1, le=1000)
    bin: int | None = option(None, "BARS", "A pair's coefficients are shared by this many bars. Default: 1.", ge=1)
    alpha_step: float | None = option(None, "X", "The prior mean of alpha's step size. Default: 0.02.", gt=0)
    beta_step: float | None = option(None, "X", "The prior mean of beta's step size. Default: 0.02.", gt=0)
    max_noise: float | None = option(None, "X", "The top of the noise's uniform prior. Default: 20.", gt=0)
    seed: int | None = option(None, "N", "Seeds a pair's sampled paths. Default: 0.", ge=0)

    def for_symbols(self, count: int) -> Self:
        """Fill in the defaults for one symbol or for a pair, and refuse what is for the other."""
        defaults = _DIAGNOSE_DEFAULTS[count]
        given = {name: value for name, value in self.pick(DiagnoseOptions).items() if value is not None}
        stray = sorted(set(given) - {*defaults, "seed"}) or ["on"] * (count == 1 and self.on == "log-price")
        if stray:
            other = "two symbols" if count == 1 else "one symbol"
            raise ConfigError(f"{flag(stray[0])} {given[stray[0]]} applies only to {other}. Leave it out.")
        return self.model_copy(update=defaults | given)


class CurveOptions(Options):
    """Cross-validation curve"""

    returns: Literal["log", "percent"] = option("log", "UNITS", "log returns, or percent: 100 x the simple return.")


class CompareOptions(Options):
    """Comparison"""

    models: Annotated[tuple[dict[str, Any], ...] | None, PlainValidator(parse_models)] = option(
        None,
        "LIST",
        'Names with commas, or with options of their own: "ar lags=1-4; arima order=3,1,1". '
        "Default: ar, arima, poly, trend and, on returns, mean. naive is always added. Repeatable.",
    )
    horizon: int | None = option(
        None, "BARS", "Also forecast this far ahead from the first decision alone, with intervals.", ge=1, le=10_000
    )


class AuditOptions(Options):
    """Audit"""

    cuts: int = option(4, "N", "How many bars to cut and perturb the future at.", ge=1, le=1000)
    strategy: Annotated[Any, PlainValidator(name_or_own())] = option(
        None, "NAME", "Audit a backtrader strategy of your own, as path.py:Name, instead of the model options."
    )
    prepare: Annotated[Any, PlainValidator(name_or_own())] = option(
        None, "NAME", "Audit a function of your own that turns a DataFrame of bars into the one to trade."
    )
