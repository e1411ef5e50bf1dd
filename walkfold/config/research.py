"""The options that only the research commands have."""

from typing import Annotated, Any, Literal

from pydantic import PlainValidator

from walkfold.config.base import Options, option
from walkfold.config.values import name_or_own, parse_models


class DiagnoseOptions(Options):
    """Diagnostics"""

    on: Literal["returns", "price"] = option(
        "returns", "SERIES", "Whose autocorrelations to show: log returns, or the differenced price."
    )
    decomposition: Literal["additive", "multiplicative"] = option(
        "multiplicative", "KIND", "How trend, season and remainder combine: additive or multiplicative."
    )
    period: int | None = option(
        None, "BARS", "The length of a season. Default: a day of intraday bars, else a year, else a week.", ge=2
    )
    max_lag: int = option(30, "N", "The longest lag of the autocorrelations.", ge=1, le=1000)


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
