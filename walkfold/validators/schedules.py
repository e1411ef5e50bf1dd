"""When to refit, and on how many rows."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Protocol

from walkfold.arrays import Floats
from walkfold.errors import ConfigError
from walkfold.references import instantiate, load

_CYCLE_DAYS = {"weekly": 7, "monthly": 30, "quarterly": 91}


class Status(Protocol):
    """What a schedule may look at, at the close of a bar. It holds nothing of the future."""

    @property
    def bars_since_refit(self) -> int:
        """Bars since the last refit was tried: 1 on the bar after it."""

    @property
    def bars_since_start(self) -> int:
        """Bars since the first decision."""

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
    """Decides the refits after the first. `due` is asked once at every close, and `rows` at every refit."""

    @abstractmethod
    def due(self, status: Status) -> str | None:
        """Return the reason to refit at this bar's close, or None to keep the model."""

    def rows(self, status: Status) -> int | None:
        """Return how many of the latest rows a refit should use, or None for the whole window."""
        return None

    def to_state(self) -> Any:
        """Return what the schedule remembers between bars, as JSON values, so that a restart changes nothing."""
        return None

    def restore(self, state: Any) -> None:  # noqa: B027
        """Take back what `to_state` returned."""


@dataclass(frozen=True)
class EveryBars(Schedule):
    bars: int
    shift: int = 0

    def due(self, status: Status) -> str | None:
        return "scheduled" if (status.bars_since_start - self.shift) % self.bars == 0 else None


@dataclass(frozen=True)
class ByCalendar(Schedule):
    """Refit on the first bar of each week, month or quarter: the last is known only afterwards."""

    period: str
    shift: int = 0

    def due(self, status: Status) -> str | None:
        return self.period if self._period_of(status.today) > self._period_of(status.last_refit) else None

    def _period_of(self, day: date) -> tuple[int, int]:
        day -= timedelta(self.shift)
        if self.period == "weekly":
            return day.isocalendar()[:2]
        return day.year, (day.month - 1) // (3 if self.period == "quarterly" else 1)


@dataclass(frozen=True)
class Never(Schedule):
    def due(self, status: Status) -> None:
        return None


def refit_cycle(refit: Any) -> int | None:
    """Return how many different shifts a regular schedule has, or None for any other schedule."""
    return refit if isinstance(refit, int) else _CYCLE_DAYS.get(refit) if isinstance(refit, str) else None


def make_schedule(refit: Any, shift: int) -> Schedule:
    """Build a regular schedule, or the user's own."""
    if cycle := refit_cycle(refit):
        return EveryBars(refit, shift) if isinstance(refit, int) else ByCalendar(refit, shift % cycle)
    if refit == "never":
        return Never()
    schedule = instantiate(load(refit) if isinstance(refit, str) else refit, "--refit")
    if not isinstance(schedule, Schedule):
        raise ConfigError(f"--refit {refit} is not a schedule. Derive it from walkfold.Schedule.")
    return copy.deepcopy(schedule)
