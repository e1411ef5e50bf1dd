"""The walk forward of one model: refit when the schedule says so, and forecast every close until the next refit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, ModelError, Option, WalkfoldError, describe
from walkfold.features import History, Sample, Scorer, make_target
from walkfold.feeds.bars import Given
from walkfold.feeds.times import show_time
from walkfold.predictors.base import FeaturePredictor
from walkfold.utils.arrays import Floats, GrowingArray, Ints, from_json, objects, to_json
from walkfold.validators.auto import Auto
from walkfold.validators.forecasts import COLUMNS, SymbolForecasts
from walkfold.validators.log import RefitLog
from walkfold.validators.refit import Fit, Refit, Refitter
from walkfold.validators.schedules import (
    Drift,
    RefitStatus,
    RegularSchedule,
    Schedule,
    make_schedule,
    refit_cycle,
)
from walkfold.validators.tracker import Stretch, Tracker
from walkfold.validators.volatility import Volatility
from walkfold.validators.warmup import bars_without_row, default_refit

_OPENS_CEASED = "orders now fill at the close"
# An adaptive schedule may refit at any close, and the forecasts made beyond that one are then dropped.
_LOOK_AHEAD = 32
# These bound the memory of one call to a model.
_MOST_ROWS = 250_000
_MOST_STATES = 2000
_LEVEL = COLUMNS.index("level")
_RETURNS = [COLUMNS.index("change"), COLUMNS.index("traded")]
# It is the last column, and the only one that the model does not fill.
_VOLATILITY = COLUMNS.index("volatility")


@dataclass(eq=False)
class Member:
    """A symbol that a walk forecasts.

    Attributes
    ----------
    history : History
        Its bars so far.
    volatility : Volatility or None
        None where nothing is sized by it.
    forecasts : SymbolForecasts
        Its forecast at each of those bars.
    """

    history: History
    volatility: Volatility | None
    forecasts: SymbolForecasts

    @classmethod
    def of(cls, options: ForecastOptions, history: History, wants_volatility: bool) -> "Member":
        by_garch = options.for_symbol("volatility", history.symbol) == "garch"
        volatility = None
        if by_garch or wants_volatility:
            volatility = Volatility(history, by_garch, options.bars_per_year)
        return cls(history, volatility, SymbolForecasts(given=history.given))

    def apply_given(self, bars: range) -> None:
        """Sign the forecasts at some bars by a meta-label's side, and drop those of bars outside the universe."""
        given = self.history.given
        rows = self.forecasts.rows(bars)
        span = slice(bars.start, bars.stop)
        if Given.SIDE in given:
            rows[:, _RETURNS] *= given[Given.SIDE][span][:, None]
        if Given.MEMBER in given:
            rows[given[Given.MEMBER][span] != 1, :_VOLATILITY] = np.nan


class Walk(ABC):
    """One model's refits and forecasts, over a clock of closes that are numbered from 0.

    It is handed the closes in blocks of any size, and gives the same forecasts however they are divided. A refit
    depends only on its window and the seed.

    Once a symbol has no real opens, its orders fill a close later, and so hold a later return. A model that cannot be
    fed its own forecast then gets a second fit, on that return. The word `held` refers to it.

    Attributes
    ----------
    members : sequence of Member
        The symbols that the model forecasts. Extend their histories, and then `advance`.
    refits : list of Refit
        The record of each refit, until someone takes them away.
    tracker : Tracker or None
        The model in use.
    first_fit : int or None
        The close of the first refit, once it is known.
    progress : callable or None
        Called at each refit with its close.
    """

    def __init__(self, options: ForecastOptions, name: str, members: Sequence[Member]) -> None:
        self.options = options
        self.name = name
        self.members = members
        self.target = make_target(options)
        self.refits: list[Refit] = []
        self.tracker: Tracker | None = None
        self.first_fit: int | None = None
        self.window = 0
        self.refit = options.refit
        self.progress: Callable[[int], object] | None = None
        self.schedule = None if self.refit is None else self._make_schedule()
        self._last_refit: int | None = None
        # The closes before `_walked` have had their turn to refit, and those before `_predicted` have forecasts.
        self._walked = self._predicted = 0

    @cached_property
    def refitter(self) -> Refitter:
        return Refitter(self.options)

    @property
    def reach(self) -> int:
        """How many values come before the first row that has its lags and its whole label."""
        return self.refitter.lookback + self.options.bars_ahead - 1

    @property
    def has_begun(self) -> bool:
        return self._last_refit is not None

    @property
    @abstractmethod
    def times(self) -> Ints:
        """The local time of each close so far."""

    def sample(self, close: int, rows: int) -> Sample | None:
        """Return the window at a close, or None if it has no row."""
        return None

    @abstractmethod
    def _bars_before(self, member: Member, close: int) -> int:
        """Return how many bars a member has before a close."""

    @abstractmethod
    def _first_forecast(self, member: Member) -> int:
        """Return the bar at which a member gets its first forecast, once the walk has reached its first fit."""

    def _window_mean(self, fit: Fit, close: int, rows: int) -> float:
        """Return the mean log return of one bar over a window."""
        return float(fit.sample.values[fit.sample.window_rows].mean())

    def _refit_volatility(self, close: int) -> dict[str, float]:
        """Fit any GARCH afresh, and return the coefficients that belong in the log."""
        return {}

    def _frequency_review(self) -> int | None:
        """Return the bar at which the members' frequency is judged out of turn."""
        return None

    def begin_at(self, first_fit: int, window: int, refit: Any) -> None:
        """Settle the warm-up, which may end at a close that is yet to come. Refuse a window that cannot work."""
        self.first_fit = self._walked = self._predicted = first_fit
        self.window = window
        self._check_window()
        for member in self.members:
            member.forecasts.window = window
        if self.refit is None and refit is not None:
            self.refit = refit
            self.schedule = self._make_schedule()

    def _check_window(self) -> None:
        usable_rows = self.count_at(self.first_fit or 0) - self.reach
        if not self.options.expanding:
            usable_rows = min(self.window, usable_rows)
        self.refitter.check(usable_rows)

    def _make_schedule(self) -> Schedule | RegularSchedule:
        if self.options.refit_shift and not refit_cycle(self.refit):
            raise ConfigError(
                f"Only a {Option('refit')} by bars or by the calendar has a day to shift. Choose one of those."
            )
        return make_schedule(self.refit, self.options.refit_shift)

    def count_at(self, close: int) -> int:
        """Return how many values, or for a pool how many dates, a window could have at a close."""
        return close + 1 - bars_without_row(self.options)

    def rows_at(self, close: int) -> int:
        """Return the size of the whole window at a close."""
        if self.options.expanding:
            return self.count_at(close)
        return min(self.window, self.count_at(close))

    def advance(self) -> None:
        """Walk through the closes that have come since the last call."""
        end = len(self.times)
        if self.first_fit is None or end <= self._walked:
            return
        self.prepare()
        self._walk(end)
        self._walked = end
        self.fill_volatility(end)

    def prepare(self) -> None:
        """Settle what had to wait for the first fit, and make room for the new forecasts."""
        self._settle_schedule()
        for member in self.members:
            if not self.has_begun:
                member.forecasts.first_bar = self._first_forecast(member)
            member.forecasts.grow_to(len(member.history))

    def _settle_schedule(self) -> None:
        if self.schedule is None:
            self.refit = default_refit(self.times[bars_without_row(self.options) : self._walked + 1])
            self.schedule = self._make_schedule()

    def _walk(self, end: int) -> None:
        """Take a regular schedule from refit to refit. It also refits when the opens cease, if it has no second fit."""
        closes, reasons = self.planned_refits(end)
        planned = dict(zip(closes.tolist(), reasons.tolist(), strict=True))
        for close in sorted({*planned, *self._losing_opens()}):
            if close in planned or self._lacks_second_fit():
                self._predict(close)
                self._refit(close, planned.get(close, _OPENS_CEASED), self.rows_at(close))
        self._predict(end)

    def planned_refits(self, end: int) -> tuple[Ints, Any]:
        """Return the closes still to come at which a regular schedule refits, and the reason for each."""
        assert isinstance(self.schedule, RegularSchedule)
        assert self.first_fit is not None
        previous = max(self._walked - 1, self.first_fit)
        closes = previous + self.schedule.due_among(self.times[previous:end], previous - self.first_fit)
        reasons = objects([self.schedule.reason]).repeat(len(closes))
        if self.has_begun:
            return closes, reasons
        return np.r_[self.first_fit, closes], np.r_[objects(["start"]), reasons]

    def _losing_opens(self) -> set[int]:
        """Return the closes still to come at which some member's opens have just ceased."""
        if not self.refitter.has_second_fit:
            return set()
        closes: set[int] = set()
        for member in self.members:
            bars = member.history.losing_opens(self._bars_before(member, self._walked))
            closes.update(self._close_of(member, bar) for bar in bars.tolist())
        return closes

    def _close_of(self, member: Member, bar: int) -> int:
        return bar

    def _lacks_second_fit(self) -> bool:
        return self.tracker is not None and not self.tracker.fit.held

    def needs_second_fit(self, close: int) -> bool:
        """Tell whether some member's orders are expected to fill at the close."""
        for member in self.members:
            latest_bar = self._bars_before(member, close + 1) - 1
            if latest_bar >= 0 and not member.history.has_opens(latest_bar):
                return True
        return False

    def _refit(self, close: int, reason: str, rows: int) -> None:
        with self._dating_errors(close):
            record, tracker = self.fit_at(close, rows, reason, self.needs_second_fit(close))
            if coefficients := self._refit_volatility(close):
                record = replace(record, coefficients={**record.coefficients, **coefficients})
        self.refits.append(record)
        self._last_refit = close
        if tracker:
            self.tracker = tracker
            self._predicted = close
        if self.progress:
            self.progress(close)

    def fit_at(self, close: int, rows: int, reason: str = "", held: bool = False) -> tuple[Refit, Tracker | None]:
        """Select and fit on the latest rows at a close. Returns the record, and the model unless that failed."""
        last = self.count_at(close) - 1
        first = last + 1 - rows
        sample = self.sample(close, rows)
        if sample is None:
            return Refit(reason, first, last, error="no symbol has a row in the window"), None
        record, fit = self.refitter.refit(sample, reason, held)
        tracker = self._tracker_of(fit, close, rows) if fit else None
        return replace(record, first=first, last=last), tracker

    def _tracker_of(self, fit: Fit, close: int, rows: int) -> Tracker:
        mean_label = self.options.bars_ahead * self._window_mean(fit, close, rows)
        return Tracker(self.options, fit, close, rows, mean_label)

    def _predict(self, end: int) -> None:
        """Forecast, with the model in use, the closes before `end` that lack a forecast."""
        if self.tracker:
            most_closes = max(_MOST_ROWS // len(self.members), 1)
            if self.tracker.fit.model.keeps_state:
                most_closes = _MOST_STATES
            for first in range(self._predicted, end, most_closes):
                self._predict_stretch(self.tracker, range(first, min(first + most_closes, end)))
        self._predicted = max(self._predicted, end)

    def _predict_stretch(self, tracker: Tracker, closes: range) -> None:
        """Forecast every member at some closes. Their rows are stacked, so that the model is called once."""
        due = {}
        for member in self.members:
            if bars := self._bars_within(member, closes):
                due[member] = bars
        if not due:
            return
        with self._dating_errors(closes.start):
            review = self._frequency_review()
            stretch = Stretch.stacked([tracker.stretch(member.history, bars, review) for member, bars in due.items()])
        differences = self.members[0].history.differences
        forecast = partial(tracker.forecasts, iterates=self.refitter.iterates, differences=differences)
        try:
            with self._dating_errors(closes.start):
                table = forecast(stretch)
        except ModelError:
            # Go through the rows one by one, so that the error names the close at which it fails.
            row_closes = (self._close_of(member, bar) for member, bars in due.items() for bar in bars)
            for row, close in enumerate(row_closes):
                with self._dating_errors(close):
                    forecast(stretch.take(slice(row, row + 1)))
            raise
        first = 0
        for member, bars in due.items():
            member.forecasts.put(bars, table[first : first + len(bars)])
            member.apply_given(bars)
            first += len(bars)

    def _bars_within(self, member: Member, closes: range) -> range:
        first = max(self._bars_before(member, closes.start), member.forecasts.first_bar)
        return range(first, self._bars_before(member, closes.stop))

    def fill_volatility(self, end: int) -> None:
        """Give the forecasts before a close their volatility."""
        for member in self.members:
            if not member.volatility:
                continue
            first = max(member.volatility.bars, member.forecasts.first_bar)
            if bars := range(first, self._bars_before(member, end)):
                member.forecasts.rows(bars)[:, _VOLATILITY] = member.volatility.over(bars, self._frequency_review())

    @contextmanager
    def _dating_errors(self, close: int) -> Iterator[None]:
        """Turn an error from a user's model or schedule into a `ModelError` that gives the time of the close."""
        try:
            yield
        except (WalkfoldError, MemoryError):
            raise
        except Exception as error:
            when = show_time(int(self.times[close]))
            raise ModelError(f"The model or schedule failed on {when}: {describe(error)}") from error

    def log(self) -> RefitLog:
        return RefitLog.of(self.refits)

    def next_refit(self) -> str | None:
        """Say when the next refit is due, or return None before the first."""
        if self.first_fit is None or not self.has_begun:
            return None
        if isinstance(self.refit, int):
            bars_since_start = len(self.times) - 1 - self.first_fit
            bars = self.refit - (bars_since_start - self.options.refit_shift) % self.refit
            return f"in {bars} bars" if bars > 1 else f"in {bars} bar"
        names = {
            "weekly": "next week",
            "monthly": "next month",
            "quarterly": "next quarter",
            "drift": "by next quarter",
            "never": "never",
        }
        return names.get(str(self.refit), "when the schedule says")

    def to_state(self) -> dict[str, Any]:
        """Return, as JSON values, the little that cannot be worked out again from the bars."""
        return {
            "last_refit": self._last_refit,
            "tracker": self.tracker.to_state() if self.tracker else None,
            "garch": [member.volatility.to_state() if member.volatility else None for member in self.members],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from a state, once the members have the bars that they had then. Their forecasts start afresh."""
        for member, garch in zip(self.members, state["garch"], strict=True):
            if member.volatility:
                member.volatility.restore(garch)
        if state["last_refit"] is None:
            return
        for member in self.members:
            member.forecasts.first_bar = max(self._first_forecast(member), len(member.history))
        self._last_refit = state["last_refit"]
        self._walked = self._predicted = len(self.times)
        self.tracker = self.rebuild(state["tracker"])

    def rebuild(self, state: dict[str, Any] | None) -> Tracker | None:
        """Fit a tracker's model again, with no selection."""
        if not state:
            return None
        sample = self.sample(state["close"], state["rows"])
        if not sample:
            return None
        fit = self.refitter.rebuild(sample, state["position"], state["held"])
        tracker = self._tracker_of(fit, state["close"], state["rows"])
        tracker.restore(state)
        return tracker

    def _sample_of(self, history: History, bar: int, rows: int, **fields: Any) -> Sample:
        """Cut one symbol's window at a bar. `fields` are passed on to the `Sample`."""
        reach = self.reach
        if not self.refitter.iterates:
            # A second fit, on the return held, takes its lags from one bar earlier.
            reach += 1
        daily = history.frequency(bar, self._frequency_review()).daily
        # Views spare copying a long window at every refit. An estimator is shown only standardised copies of them.
        copied = not isinstance(self.refitter.predictor, FeaturePredictor)
        return history.sample(bar, rows, reach, self.target, daily, copied, seed=self.options.seed, **fields)


class SymbolWalk(Walk):
    """The walk of one symbol's own model, whose closes are that symbol's bars. It alone can have an adaptive schedule.

    Attributes
    ----------
    scorer : callable or None
        For a model that is selected by its profit.
    """

    def __init__(self, options: ForecastOptions, member: Member, scorer: Scorer | None = None) -> None:
        self.member = member
        self.history = member.history
        self.scorer = scorer
        # Each label less its forecast, at the value with which it ends. Of forecasts that overlap, only one counts.
        self._errors = GrowingArray()
        # The one that counts, until its label ends.
        self._pending_forecast = math.nan
        super().__init__(options, member.history.symbol, [member])

    @property
    def times(self) -> Ints:
        times: Ints = self.history.times[:]
        return times

    def sample(self, close: int, rows: int) -> Sample:
        scorer = None
        if self.scorer:
            # Without opens, an order fills one close later.
            delay = 0 if self.history.has_opens(close) else 1
            scorer = partial(self.scorer, delay=delay)
        return self._sample_of(self.history, close, rows, scorer=scorer)

    def _bars_before(self, member: Member, close: int) -> int:
        return close

    def _first_forecast(self, member: Member) -> int:
        return self.first_fit or 0

    def _window_mean(self, fit: Fit, close: int, rows: int) -> float:
        return float(self.history.mean_return(close, rows))

    def _frequency_review(self) -> int | None:
        return self.first_fit

    def _refit_volatility(self, close: int) -> dict[str, float]:
        volatility = self.member.volatility
        if not (volatility and volatility.garch):
            return {}
        self.fill_volatility(close)
        volatility.refit(close, self.rows_at(close))
        return volatility.garch.coefficients

    def _make_schedule(self) -> Schedule | RegularSchedule:
        if self.refit == "drift" and not self.options.refit_shift:
            return Drift(levels=self.history.on_price)
        if self.refit == "auto" and not self.options.refit_shift:
            return Auto(self)
        return super()._make_schedule()

    def _walk(self, end: int) -> None:
        """Take an adaptive schedule close by close, since it may look at each forecast's error."""
        if not isinstance(self.schedule, Schedule):
            super()._walk(end)
            return
        self._errors.extend(np.full(len(self.history.values) - len(self._errors), np.nan))
        losing_opens = self._losing_opens()
        for close in range(self._walked, end):
            self._adapt(self.schedule, close, close in losing_opens)
            if self._predicted <= close:
                self._predict(min(close + _LOOK_AHEAD, end))
            if self._ends_a_label(close):
                self._pending_forecast = float(self.member.forecasts.rows(range(close, close + 1))[0, _LEVEL])

    def _adapt(self, schedule: Schedule, close: int, has_lost_opens: bool) -> None:
        """Show the schedule one more close, and refit if it says so."""
        if self._ends_a_label(close):
            self._errors[self.count_at(close) - 1] = self.label_at(close) - self._pending_forecast
        with self._dating_errors(close):
            status = self._status(close)
            reason = schedule.due(status) if self.has_begun else "start"
            if not reason and has_lost_opens and self._lacks_second_fit():
                reason = _OPENS_CEASED
            if not reason:
                return
            rows = self.rows_at(close)
            wanted_rows = schedule.rows(status)
            if wanted_rows is not None:
                rows = min(max(int(wanted_rows), 2), rows)
        self._refit(close, str(reason), rows)

    def _ends_a_label(self, close: int) -> bool:
        return (close - (self.first_fit or 0)) % self.options.bars_ahead == 0

    def label_at(self, close: int) -> float:
        """Return the label that ends at a close."""
        count = self.count_at(close)
        values = self.history.values[count - self.options.bars_ahead : count]
        return float(self.target.labels(values).y[0])

    def levels(self, tracker: Tracker, closes: range) -> Floats:
        """Return what another fit would have forecast at some closes."""
        return tracker.levels(tracker.stretch(self.history, closes, self.first_fit))

    def _status(self, close: int) -> RefitStatus:
        last_refit = close if self._last_refit is None else self._last_refit
        window = slice(self.count_at(close) - self.rows_at(close), self.count_at(close))
        return RefitStatus(
            close=close,
            bars_since_refit=close - last_refit,
            bars_since_start=close - (self.first_fit or 0),
            time=int(self.history.times[close]),
            refit_time=int(self.history.times[last_refit]),
            window=self.history.values[window],
            window_errors=self._errors[window],
            is_trusted=isinstance(self.schedule, Drift | Auto),
        )

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        if isinstance(self.schedule, Schedule) and self.has_begun:
            errors = self._errors[-self.rows_at(len(self.times) - 1) :].tolist()
            state |= {"schedule": self.schedule.to_state(), "errors": to_json([*errors, self._pending_forecast])}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if isinstance(self.schedule, Schedule) and self.has_begun:
            *errors, self._pending_forecast = from_json(state["errors"])
            # Only the errors of the latest window were saved.
            older = np.full(len(self.history.values) - len(errors), np.nan)
            self._errors.extend(np.r_[older, errors])
            self.schedule.restore(state["schedule"])
