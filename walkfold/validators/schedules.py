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
# The numbers of recent errors that `Drift` tests.
_SPANS = np.array([20, 30, 45, 70, 100, 160])
# These keep false alarms on stationary noise to about one in fifty years of daily bars.
_ERROR_LIMIT = 3.7
_VOLATILITY_BARS = 21
_VOLATILITY_RATIO = 2.2
# The most rows of the window whose volatility the recent bars are compared with.
_MOST_VOLATILITY_ROWS = 5000
# What it means when the errors are related to a constant, to the forecasts, or to the previous move.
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
        """The forecast error for each of `values`, actual less forecast; NaN where none was made."""


class Schedule(ABC):
    """Decides when a model is refitted, and on how many rows. Pass a subclass as `refit`.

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
        first = (self._shift - bars_since_start) % self._bars
        if first == 0:
            # Position 0 has had its turn.
            first = self._bars
        return np.arange(first, len(times), self._bars)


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
    if isinstance(refit, int):
        return refit
    return None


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
        if isinstance(refit, int):
            return _EveryBars(refit, shift)
        return _ByCalendar(refit, shift % cycle)
    if refit == "never":
        return _Never()
    class_or_instance = load(refit) if isinstance(refit, str) else refit
    schedule = instantiate(class_or_instance, "refit")
    if not isinstance(schedule, Schedule):
        raise ConfigError(f"{Option('refit', refit)} is not a schedule. Derive it from walkfold.Schedule.")
    return copy.deepcopy(schedule)


def _quarter_of(day: date) -> tuple[int, int]:
    return day.year, (day.month - 1) // 3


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
        self._rows_at_break = 0

    def due(self, status: Status) -> str | None:
        if self._since_break is not None:
            self._since_break += 1
        # One more value than the longest span gives its first previous move, and another the difference of prices.
        moves = self._moves(status.values[-_SPANS[-1] - 2 :])
        if reason := self._error_break(status, moves):
            return reason
        if reason := self._volatility_break(status, moves):
            return reason
        if self._has_regrown(status):
            return "the window has grown by half since the last refit"
        if _quarter_of(status.today) > _quarter_of(status.last_refit):
            return "quarterly"
        return None

    def rows(self, status: Status) -> int | None:
        if self._since_break is None:
            return None
        return self._rows_at_break + self._since_break

    def _moves(self, values: Floats) -> Floats:
        return np.diff(values) if self._levels else values

    def _error_break(self, status: Status, moves: Floats) -> str | None:
        """Test the recent errors for a structural break. If there is one, restart the window and return the reason.

        Under a sound model, an error times anything known beforehand has mean zero. Three such products are summed over
        each of several spans, and the largest t-value counts. Errors from before an earlier break are left out.
        """
        longest = _SPANS[-1] if self._since_break is None else self._since_break
        count = min(len(moves) - 1, longest)
        errors = status.errors[len(status.errors) - count :]
        spans = _SPANS[np.count_nonzero(np.isfinite(errors)) >= _SPANS]
        if not len(spans):
            return None
        forecasts = moves[-count:] - errors
        previous_moves = moves[-count - 1 : -1]
        instruments = np.array([np.ones(count), forecasts, previous_moves])
        # Newest first, so that a cumulative sum covers the latest span.
        products = (instruments * errors)[:, ::-1]
        products[np.isnan(products)] = 0.0
        sums = products.cumsum(axis=1)[:, spans - 1]
        # Each sum is scaled by its own terms, so that a volatile spell alone sets nothing off. A short window's
        # errors of estimation add to its variance.
        training_rows = min(self.rows(status) or len(status.values), len(status.values))
        variances = (products**2).cumsum(axis=1)[:, spans - 1] * (1 + spans / training_rows)
        t_values = np.abs(sums) / np.sqrt(np.where(variances > 0, variances, np.inf))
        symptom, span = np.unravel_index(t_values.argmax(), t_values.shape)
        t_value = t_values[symptom, span]
        if t_value < _ERROR_LIMIT:
            return None
        self._since_break = 0
        self._rows_at_break = int(spans[span])
        return f"drift: the last {spans[span]} errors {_SYMPTOMS[symptom]} (t = {t_value:.1f})"

    def _volatility_break(self, status: Status, moves: Floats) -> str | None:
        """Return the reason to refit if the latest bars' volatility is far from that of the training rows."""
        if status.bars_since_refit < _VOLATILITY_BARS:
            return None
        rows = min(self.rows(status) or len(status.values), _MOST_VOLATILITY_ROWS)
        training_moves = self._moves(status.values[-rows : -status.bars_since_refit])
        if len(training_moves) < _VOLATILITY_BARS or not training_moves.std():
            return None
        ratio = float(moves[-_VOLATILITY_BARS:].std() / training_moves.std())
        if 1 / _VOLATILITY_RATIO < ratio < _VOLATILITY_RATIO:
            return None
        return f"drift: volatility is {ratio:.2f} times the window's"

    def _has_regrown(self, status: Status) -> bool:
        """Tell whether a shortened window has grown by half, so that a third of its rows are new since the refit."""
        rows = self.rows(status)
        return rows is not None and rows <= len(status.values) and 3 * status.bars_since_refit >= rows

    def to_state(self) -> Any:
        return [self._since_break, self._rows_at_break]

    def restore(self, state: Any) -> None:
        self._since_break, self._rows_at_break = state
