"""The options of a whole run. The command line and the strategies' params are made from these."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from walkfold.config.base import Options, flag, option
from walkfold.config.choices import (
    MODEL_OPTIONS,
    NOT_FOR_PAIRS,
    refuse_stray,
)
from walkfold.config.data import DataOptions
from walkfold.config.forecast import ForecastOptions
from walkfold.config.trading import AccountOptions, SignalOptions


class JsonOption(Options):
    """Output"""

    # pydantic keeps the name `json` for a method of its own.
    json_: bool = option(False, "", "Print the figures alone on stdout, as JSON.", alias="json")


class OutputOptions(JsonOption):
    """Output"""

    out: Path | None = option(None, "DIR", "The result folder. Default: a new one under results/.")
    no_report: bool = option(False, "", "Skip report.html and the chart.")


class ShiftOptions(Options):
    """Model and validation"""

    shifts: int | None = option(
        None, "N", "Also run with this many different refit days, to show how much of the result is luck.", ge=2, le=100
    )


class StrategyOptions(SignalOptions, ForecastOptions):
    """What a strategy decides by. Cash and costs belong to the broker."""

    @property
    def cost_bps(self) -> float:
        """What a fill is known to cost before there is a broker to ask."""
        return 0.0

    @model_validator(mode="after")
    def _check_pair_signal(self) -> Self:
        if self.model == "pairs":
            names = NOT_FOR_PAIRS
            changed = {name: True for name in names if getattr(self, name) != SignalOptions.model_fields[name].default}
            refuse_stray(changed, names, (), "--model pairs")
        return self


class Config(OutputOptions, ShiftOptions, AccountOptions, StrategyOptions, DataOptions):
    """Every option of a backtest."""

    @property
    def cost_bps(self) -> float:
        return self.commission_bps + self.slippage_bps

    def changed(self, **options: Any) -> Self:
        """Return a validated copy with other values for some options."""
        current = {field.alias or name: getattr(self, name) for name, field in type(self).model_fields.items()}
        stale = (MODEL_OPTIONS if "model" in options else ()) + (
            ("full_weight_bps", "target_vol") if "signal" in options else ()
        )
        return self.parse({name: value for name, value in current.items() if name not in stale} | options)

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        for early, late in (("since", "until"), ("start", "until")):
            first, last = getattr(self, early), getattr(self, late)
            if first and last and first[:10][: len(last)] > last[:10]:
                raise ValueError(f"{flag(early)} {first} is after {flag(late)} {last}. Swap or change them.")
        return self
