"""Options, declared once for the command line, TOML files and Python."""

from walkfold.config.base import Options, flag
from walkfold.config.commands import (
    AuditOptions,
    CompareOptions,
    CurveOptions,
    DiagnoseOptions,
    PaperOptions,
    PollOptions,
    StateOption,
    SweepOptions,
)
from walkfold.config.members import member_options
from walkfold.config.options import (
    AccountOptions,
    BenchmarkOption,
    Config,
    DataOptions,
    EngineOption,
    ForecastOptions,
    JsonOption,
    OutputOptions,
    OwnStrategyOption,
    ShiftOptions,
    SignalOptions,
    SourceOptions,
    StoreOption,
    StrategyOptions,
)
from walkfold.config.parts import not_applying
from walkfold.config.signatures import takes
from walkfold.config.toml import (
    ConfigSource,
    collect,
    gather,
    holds_object,
    read_toml,
    recorded,
    refuse_objects,
    to_record,
)
from walkfold.config.values import EVERY_SERIES, Order, Span

__all__ = [
    "EVERY_SERIES",
    "AccountOptions",
    "AuditOptions",
    "BenchmarkOption",
    "CompareOptions",
    "Config",
    "ConfigSource",
    "CurveOptions",
    "DataOptions",
    "DiagnoseOptions",
    "EngineOption",
    "ForecastOptions",
    "JsonOption",
    "Options",
    "Order",
    "OutputOptions",
    "OwnStrategyOption",
    "PaperOptions",
    "PollOptions",
    "ShiftOptions",
    "SignalOptions",
    "SourceOptions",
    "Span",
    "StateOption",
    "StoreOption",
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
    "takes",
    "to_record",
]
