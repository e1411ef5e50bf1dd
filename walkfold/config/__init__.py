"""Options, declared once for the command line, TOML files and Python."""

from walkfold.config.base import Options, flag
from walkfold.config.members import member_options
from walkfold.config.options import (
    AccountOptions,
    Config,
    DataOptions,
    ForecastOptions,
    JsonOption,
    OutputOptions,
    ShiftOptions,
    SignalOptions,
    StrategyOptions,
)
from walkfold.config.research import AuditOptions, CompareOptions, CurveOptions, DiagnoseOptions
from walkfold.config.toml import collect, gather, read_toml, recorded, to_record
from walkfold.config.values import Order, Span

__all__ = [
    "AccountOptions",
    "AuditOptions",
    "CompareOptions",
    "Config",
    "CurveOptions",
    "DataOptions",
    "DiagnoseOptions",
    "ForecastOptions",
    "JsonOption",
    "Options",
    "Order",
    "OutputOptions",
    "ShiftOptions",
    "SignalOptions",
    "Span",
    "StrategyOptions",
    "collect",
    "flag",
    "gather",
    "member_options",
    "read_toml",
    "recorded",
    "to_record",
]
