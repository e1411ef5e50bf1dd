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
    not_applying,
)
from walkfold.config.paper import PaperOptions, PollOptions, StateOption
from walkfold.config.research import AuditOptions, CompareOptions, CurveOptions, DiagnoseOptions
from walkfold.config.sweep import SweepOptions
from walkfold.config.toml import collect, gather, holds_object, read_toml, recorded, refuse_objects, to_record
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
    "PaperOptions",
    "PollOptions",
    "ShiftOptions",
    "SignalOptions",
    "Span",
    "StateOption",
    "StrategyOptions",
    "SweepOptions",
    "collect",
    "flag",
    "gather",
    "holds_object",
    "member_options",
    "not_applying",
    "read_toml",
    "recorded",
    "refuse_objects",
    "to_record",
]
