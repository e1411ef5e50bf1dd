"""When to refit, and on how many rows."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Protocol

import numpy as np

from walkfold.config.references import instantiate, load
from walkfold.errors import ConfigError, Option
from walkfold.feeds.times import DAY, calendar_period
from walkfold.utils.arrays import Floats, Ints, read_only

_CYCLE_DAYS = {"weekly": 7, "monthly": 30, "quarterly": 91}
_SPANS = np.array([20, 30, 45, 70, 100, 160])
# These keep false alarms on stationary noise to about one in fifty years of daily bars.
_ERROR_LIMIT = 3.7
_VOLATILITY_BARS = 21
_VOLATILITY_RATIO = 2.2
_SYMPTOMS = ("have been biased", "have run against the forecasts", "have followed the previous move")


class Status(Protocol):
    """What a schedule may look at, at the close of a bar. It holds nothing of the future.

    The bar that has just closed is the last of `values`. Read a status during the call that it is given to: one
    that is kept does not stay as it was.
    """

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
    """Decides the refits after the first.

    `due` is asked once at every close after the first decision, and `rows` at every refit, the first included.
    Subclasses write `due`. One that remembers anything between bars also writes `to_state` and `restore`.
    Each symbol gets its own copy.
    """

    @abstractmethod
    def due(self, status: Status) -> str | None:
        """Return the reason to refit at this bar's close, which goes into the refit log, or None to keep the model.

        Parameters
        ----------
        status : Status
            What is known once the bar has closed, before the next is forecast.
        """

    def rows(self, status: Status) -> int | None:
        """Return how many of the latest rows a refit should use, or None for the whole window.

        A number is raised to 2 if it is lower, and cut to the window if it is higher.

        Parameters
        ----------
        status : Status
            What is known just before the refit, so its last refit is the one before. At the first, both counts are
            0.
        """
        return None

    def to_state(self) -> Any:
        """Return what the schedule remembers between bars, as JSON values, so that a restart changes nothing."""
        return None

    def restore(self, state: Any) -> None:  # noqa: B027
        """Carry on after a restart.

        Parameters
        ----------
        state : JSON value
            What `to_state` returned. It may have been through JSON, which turns tuples into lists.
        """


@dataclass(frozen=True, slots=True)
class RefitStatus:
    """The `Status` at one close, with that close's number, and its time and the last refit's in local nanoseconds."""

    close: int
    bars_since_refit: int
    bars_since_start: int
    time: int
    refit_time: int
    window: Floats
    window_errors: Floats
    is_trusted: bool

    @property
    def values(self) -> Floats:
        return self._shown(self.window)

    @property
    def errors(self) -> Floats:
        return self._shown(self.window_errors)

    def _shown(self, view: Floats) -> Floats:
        """A view's base holds later bars too, so a schedule of the user's gets a copy."""
        return read_only(view if self.is_trusted else view.copy())

    @property
    def today(self) -> date:
        return _date_of(self.time)

    @property
    def last_refit(self) -> date:
        return _date_of(self.refit_time)


def _date_of(time: int) -> date:
    return date(1970, 1, 1) + timedelta(time // DAY)


class RegularSchedule(ABC):
    """A schedule that goes by the bars' times alone, and takes the whole window, so that it can be laid out at once."""

    reason = "scheduled"

    @abstractmethod
    def due_among(self, times: Ints, bars_since_start: int) -> Ints:
        """Return the positions, after the first, at which it refits. The first is so many bars after the start."""


class _EveryBars(RegularSchedule):
    def __init__(self, bars: int, shift: int) -> None:
        self._bars = bars
        self._shift = shift

    def due_among(self, times: Ints, bars_since_start: int) -> Ints:
        return np.arange((self._shift - bars_since_start) % self._bars or self._bars, len(times), self._bars)


class _ByCalendar(RegularSchedule):
    """Refit on the first bar of each week, month or quarter: the last is known only afterwards."""

    def __init__(self, period: str, shift: int = 0) -> None:
        self.reason = period
        self._shift = shift

    def due_among(self, times: Ints, bars_since_start: int) -> Ints:
        periods = calendar_period(self.reason, times // DAY - self._shift)
        return 1 + np.flatnonzero(np.diff(periods) > 0)


class _Never(RegularSchedule):
    def due_among(self, times: Ints, bars_since_start: int) -> Ints:
        return np.zeros(0, dtype=np.int64)


def refit_cycle(refit: Any) -> int | None:
    """Return how many different shifts a regular schedule has, or None for any other schedule.

    Parameters
    ----------
    refit : int, str or Schedule
        The option of that name. A number of bars has that many shifts, and a calendar period one for each day.
    """
    if isinstance(refit, str):
        return _CYCLE_DAYS.get(refit)
    return refit if isinstance(refit, int) else None


def make_schedule(refit: Any, shift: int) -> Schedule | RegularSchedule:
    """Build a regular schedule, or the user's own.

    Parameters
    ----------
    refit : int, str or Schedule
        A number of bars, a calendar period, ``"never"``, or the user's schedule: an instance, its class or its
        name.
    shift : int
        How far a regular schedule's refits are moved: in bars, or in days for a calendar period.
    """
    if cycle := refit_cycle(refit):
        return _EveryBars(refit, shift) if isinstance(refit, int) else _ByCalendar(refit, shift % cycle)
    if refit == "never":
        return _Never()
    schedule = instantiate(load(refit) if isinstance(refit, str) else refit, "refit")
    if not isinstance(schedule, Schedule):
        raise ConfigError(f"{Option('refit', refit)} is not a schedule. Derive it from walkfold.Schedule.")
    return copy.deepcopy(schedule)


def _is_new_quarter(status: Status) -> bool:
    today, before = status.today, status.last_refit
    return (today.year, (today.month - 1) // 3) > (before.year, (before.month - 1) // 3)


class Drift(Schedule):
    """Refit quarterly, and early when recent errors or volatility break from the window's.

    A sound model's errors are unrelated to anything known beforehand. When they are not, the old rows
    describe another regime, so the window restarts where the trouble began and grows back from there.
    A change in volatility says nothing of the coefficients, and leaves the window whole.

    Parameters
    ----------
    levels : bool
        Whether the series is a price, whose moves are then its differences.
    """

    def __init__(self, levels: bool) -> None:
        self._levels = levels
        # Bars since the errors last broke, and the rows that the window kept then.
        self._since_break: int | None = None
        self._kept = 0

    def due(self, status: Status) -> str | None:
        if self._since_break is not None:
            self._since_break += 1
        recent = status.values[-_SPANS[-1] - 2 :]
        moves = np.diff(recent) if self._levels else recent
        return (
            self._errors_broke(status, moves)
            or self._volatility_broke(status, moves)
            or self._has_regrown(status)
            or ("quarterly" if _is_new_quarter(status) else None)
        )

    def rows(self, status: Status) -> int | None:
        return None if self._since_break is None else self._kept + self._since_break

    def _errors_broke(self, status: Status, moves: Floats) -> str | None:
        """Test, over several recent spans, three sums that have mean zero under a sound model."""
        count = min(len(moves) - 1, _SPANS[-1] if self._since_break is None else self._since_break)
        errors = status.errors[len(status.errors) - count :]
        spans = _SPANS[np.count_nonzero(np.isfinite(errors)) >= _SPANS]
        if not len(spans):
            return None
        known = np.array([np.ones(count), moves[-count:] - errors, moves[-count - 1 : -1]])
        terms = np.nan_to_num(known * errors)[:, ::-1]
        # Each sum is scaled by its own terms, so that a stormy spell alone sets nothing off. A short window's
        # errors of estimation add to its variance.
        fitted = min(self.rows(status) or len(status.values), len(status.values))
        variances = (terms**2).cumsum(axis=1)[:, spans - 1] * (1 + spans / fitted)
        sizes = np.abs(terms.cumsum(axis=1)[:, spans - 1]) / np.sqrt(np.where(variances > 0, variances, np.inf))
        symptom, span = np.unravel_index(sizes.argmax(), sizes.shape)
        if sizes[symptom, span] < _ERROR_LIMIT:
            return None
        self._since_break, self._kept = 0, int(spans[span])
        return f"drift: the last {spans[span]} errors {_SYMPTOMS[symptom]} (t = {sizes[symptom, span]:.1f})"

    def _volatility_broke(self, status: Status, moves: Floats) -> str | None:
        if status.bars_since_refit < _VOLATILITY_BARS:
            return None
        rows = min(self.rows(status) or len(status.values), 5000)
        trained = status.values[-rows : -status.bars_since_refit]
        trained = np.diff(trained) if self._levels else trained
        if len(trained) < _VOLATILITY_BARS or not trained.std():
            return None
        ratio = float(moves[-_VOLATILITY_BARS:].std() / trained.std())
        if 1 / _VOLATILITY_RATIO < ratio < _VOLATILITY_RATIO:
            return None
        return f"drift: volatility is {ratio:.2f} times the window's"

    def _has_regrown(self, status: Status) -> str | None:
        rows = self.rows(status)
        if rows is not None and rows <= len(status.values) and 3 * status.bars_since_refit >= rows:
            return "the window has grown by half since the last refit"
        return None

    def to_state(self) -> Any:
        return [self._since_break, self._kept]

    def restore(self, state: Any) -> None:
        self._since_break, self._kept = state
