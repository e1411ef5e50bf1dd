"""Options, declared once for the command line, TOML files and Python."""

from walkfold.config.base import Options, flag
from walkfold.config.options import (
    AccountOptions,
    Config,
    DataOptions,
    ForecastOptions,
    JsonOption,
    OutputOptions,
    SignalOptions,
    StrategyOptions,
)
from walkfold.config.toml import gather, read_toml, to_record
from walkfold.config.values import Order, Span

__all__ = [
    "AccountOptions",
    "Config",
    "DataOptions",
    "ForecastOptions",
    "JsonOption",
    "Options",
    "Order",
    "OutputOptions",
    "SignalOptions",
    "Span",
    "StrategyOptions",
    "flag",
    "gather",
    "read_toml",
    "to_record",
]
