"""What the research commands' outcomes share."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from walkfold.feeds import Bars, MarketData
from walkfold.feeds.times import show_time
from walkfold.metrics import RESULT_FORMAT
from walkfold.report import Opening, Part, Report
from walkfold.report.heading import setup_of
from walkfold.report.summary_tables import listing, name_of

FEWEST_BARS = 30
# A unit-root test's search over lags grows faster than the series, and gains nothing from more than this.
TESTED_BARS = 20_000
DIAGNOSE_FILES = (
    "stationarity.csv",
    "autocorrelation.csv",
    "decomposition.csv",
    "coefficients.csv",
    "rolling.csv",
    "config.toml",
)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Report):
    """The outcome of a research command.

    Attributes
    ----------
    market : MarketData
        The bars that were studied.
    config : dict
        The options that repeat it.
    """

    market: MarketData
    config: dict[str, Any]

    @property
    def bars(self) -> Bars:
        """The first symbol's bars."""
        return self.market.members[0]

    @abstractmethod
    def _figures(self) -> dict[str, Any]:
        """Return what summary.json holds besides the format, the config and the verdict."""

    def to_dict(self) -> dict[str, Any]:
        head = {"format": RESULT_FORMAT, "kind": self.kind, "config": self.config}
        figures: dict[str, Any] = _finite(self._figures())
        return head | figures | {"verdict": self.verdict, "findings": self._opening().findings}

    def _name(self) -> str:
        return f"{name_of(self.market.symbols)[:40]}-{self.kind}"

    def _open_with(self, what: str, times: pd.DatetimeIndex, verdict: list[str], *more: str) -> Opening:
        """Open a report with the symbols and `what` was done, the span of `times`, and `more` lines under that."""
        span = f"{show_period(times)}: {len(times):,} bars"
        title = f"{name_of(self.market.symbols)}: {what}"
        return Opening(title, [span, *more], verdict, self.market.findings, setup=setup_of(self.config))

    def _settings(self) -> Part:
        return Part("Settings", [listing("Option", self.config)])


def show_period(times: pd.DatetimeIndex) -> str:
    """Write the first and the last of some times."""
    return f"{show_time(times[0])} to {show_time(times[-1])}"


def _finite(value: Any) -> Any:
    """Replace what JSON has no number for by null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
