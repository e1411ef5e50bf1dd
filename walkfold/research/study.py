"""What the research commands' outcomes share."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from walkfold.bars import Bars
from walkfold.report import Opening, Part, Report
from walkfold.report.summary_tables import listing
from walkfold.stats import RESULT_FORMAT
from walkfold.timing import show_time


@dataclass(frozen=True, eq=False, repr=False)
class Study(Report):
    """An outcome on some `bars`, with the `config` that repeats it."""

    bars: Bars
    config: dict[str, Any]

    @abstractmethod
    def _figures(self) -> dict[str, Any]:
        """Return what summary.json holds besides the format, the config and the verdict."""

    def to_dict(self) -> dict[str, Any]:
        head = {"format": RESULT_FORMAT, "kind": self.kind, "config": self.config}
        figures: dict[str, Any] = _finite(self._figures())
        return head | figures | {"verdict": self.verdict, "findings": list(self.bars.findings)}

    def _name(self) -> str:
        return f"{self.bars.symbol[:40]}-{self.kind}"

    def _open_with(self, what: str, times: pd.DatetimeIndex, verdict: list[str], *more: str) -> Opening:
        span = f"{show_time(times[0])} to {show_time(times[-1])}: {len(times):,} bars"
        return Opening(f"{self.bars.symbol}: {what}", [span, *more], verdict, list(self.bars.findings))

    def _settings(self) -> Part:
        return Part("Settings", [listing("Option", self.config)])


def _finite(value: Any) -> Any:
    """Replace what JSON has no number for by null."""
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
