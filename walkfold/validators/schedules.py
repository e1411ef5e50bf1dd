"""When to refit, and on how many rows."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import date
from typing import Any, Protocol

from walkfold.arrays import Floats
from walkfold.errors import ConfigError
from walkfold.references import instantiate, load


class Status(Protocol):
    """What a schedule may look at, at the close of a bar. It holds nothing of the future."""

    @property
    def bars_since_refit(self) -> int:
        """Bars since the last refit was tried: 1 on the bar after it."""

    @property
    def today(self) -> date:
        """The local date of this bar."""

    @property
    def last_refit(self) -> date:
        """The local date of the last refit."""

    @property
    def values(self) -> Floats:
        """The modelled series over the longest window allowed, oldest first, read-only."""

    @property
    def errors(self) -> Floats:
        """For each of `values`, itself less its forecast; NaN where none was made."""


class Schedule(ABC):
    """Decides the refits after the first. It keeps no state, so a restart cannot change its answers."""

    @abstractmethod
    def due(self, status: Status) -> str | None:
        """Return the reason to refit at this bar's close, or None to keep the model."""

    def rows(self, status: Status) -> int | None:
        """Return how many of the latest rows a refit should use, or None for the whole window."""
        return None


@dataclass(frozen=True)
class EveryBars(Schedule):
    bars: int

    def due(self, status: Status) -> str | None:
        return "scheduled" if status.bars_since_refit >= self.bars else None


@dataclass(frozen=True)
class ByCalendar(Schedule):
    """Refit on the first bar of each week, month or quarter: the last is known only afterwards."""

    period: str

    def due(self, status: Status) -> str | None:
        return self.period if self._period_of(status.today) > self._period_of(status.last_refit) else None

    def _period_of(self, day: date) -> tuple[int, int]:
        if self.period == "weekly":
            return day.isocalendar()[:2]
        return day.year, (day.month - 1) // (3 if self.period == "quarterly" else 1)


@dataclass(frozen=True)
class Never(Schedule):
    def due(self, status: Status) -> None:
        return None


def make_schedule(refit: Any) -> Schedule:
    """Build the schedule that the `refit` option names."""
    if isinstance(refit, int):
        return EveryBars(refit)
    if refit == "never":
        return Never()
    if refit in ("weekly", "monthly", "quarterly"):
        return ByCalendar(refit)
    schedule = instantiate(load(refit) if isinstance(refit, str) else refit, "--refit")
    if not isinstance(schedule, Schedule):
        raise ConfigError(f"--refit {refit} is not a schedule. Derive it from walkfold.Schedule.")
    return copy.deepcopy(schedule)
