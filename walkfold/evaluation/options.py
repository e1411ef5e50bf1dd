"""The options of an evaluation."""

import os
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from walkfold.config import ConfigSource, DataOptions, Options, OutputOptions, collect, recorded
from walkfold.config.base import option
from walkfold.config.options import VENDORS, AccountOptions, Rate
from walkfold.config.references import is_reference, split_source
from walkfold.errors import ConfigError
from walkfold.feeds import Bars
from walkfold.metrics.summary import CASH

_RATE_UNITS = AccountOptions.model_fields["rate_units"]


class ReturnsOptions(DataOptions):
    """Data"""

    data: Any = option(
        None, "DATA", "Files or folders of simple returns, or result folders. For percent or prices, pass --values."
    )
    values: Literal["prices", "returns", "percent"] | None = option(
        "returns", "KIND", "What the numbers are: simple returns as fractions (returns) or in percent, or prices."
    )


class YardstickOptions(Options):
    """Evaluation"""

    benchmark: Any = option(
        None,
        "DATA",
        "What to compare with: a source that is read as the data is, a column of the data, or cash. Without one, "
        "nothing is called an edge. Default: a result folder's own.",
    )
    risk_free: Rate = option(
        None,
        "RATE",
        "What Sharpe ratios and alpha are net of: a yearly fraction such as 0.02, or a file such as FRED's or Kenneth "
        "French's. Default: 0, or a result folder's own.",
    )
    rate_units: Annotated[Any, *_RATE_UNITS.metadata] = option(
        None, "[NAME=]UNITS", _RATE_UNITS.description or "", repeatable=True
    )
    bars_per_year: float | None = option(
        None, "N", "What volatility, alpha and their ratios are scaled by. Default: as many as the data has.", gt=0
    )


class EvaluationOptions(OutputOptions, YardstickOptions, ReturnsOptions):
    """Everything that `evaluate` takes."""

    @classmethod
    def gather(cls, file: ConfigSource, options: dict[str, Any]) -> "EvaluationOptions":
        """Lay options over those of a TOML file, and validate them."""
        values = collect([cls], file, options)
        if values.get("data") is None:
            raise ConfigError("There is nothing to evaluate. Name the returns, as in walkfold evaluate returns.csv.")
        if isinstance(file, str | PathLike) and options.get("benchmark") is None and is_name(values.get("benchmark")):
            # A word in a file is taken for a path from that file's folder, which cash or a column is not.
            values["benchmark"] = values["benchmark"].removeprefix(str(Path(file).parent / "_")[:-1])
        return cls.parse(values)

    def record(self) -> dict[str, Any]:
        """Return the options that repeat the evaluation."""
        record = recorded(self)
        if is_name(self.benchmark):
            record["benchmark"] = self.benchmark
        return record


def is_name(benchmark: Any) -> bool:
    """Tell whether the `benchmark` option is cash or a column of the data, since it is no source of its own."""
    if not isinstance(benchmark, str):
        return False
    source, flags = split_source(benchmark)
    if flags or is_always_prices(source) or is_reference(source):
        return False
    return benchmark == CASH or not os.path.exists(os.path.expanduser(source))  # noqa: PTH110, PTH111, since Path raises


def is_always_prices(source: Any) -> bool:
    """Tell whether a source is the demo, a ticker or loaded bars, which cannot hold returns."""
    if isinstance(source, str):
        return source == "demo" or source.startswith(VENDORS)
    return isinstance(source, Bars)
