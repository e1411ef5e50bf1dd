"""Options, declared once for the command line, TOML files and Python."""

from walkfold.config.base import Options, flag
from walkfold.config.options import (
    AccountOptions,
    Config,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    SignalOptions,
    StrategyOptions,
)
from walkfold.config.toml import read_toml, refuse_objects, to_record
from walkfold.config.values import Order

__all__ = [
    "AccountOptions",
    "Config",
    "DataOptions",
    "ForecastOptions",
    "Options",
    "Order",
    "OutputOptions",
    "SignalOptions",
    "StrategyOptions",
    "flag",
    "read_toml",
    "refuse_objects",
    "to_record",
]
