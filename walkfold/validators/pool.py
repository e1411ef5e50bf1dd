"""One model for all symbols, fitted to their stacked rows. The window and the schedule count dates."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError
from walkfold.features import Sample
from walkfold.features.stacked import StackedSample
from walkfold.feeds import Bar, Listing
from walkfold.feeds.market import all_times
from walkfold.utils.arrays import Ints
from walkfold.validators.forecaster import Forecast, Forecaster, make_forecasters
from walkfold.validators.refit import Fit, Refit, Tracker
from walkfold.validators.warmup import Warmup

POOLED = "pooled"
"""Stands for the symbol in the logs of refits."""


class Pool(Forecaster):
    """Keeps the warm-up and the schedule on the dates that any symbol has, and fits the model that they all use.

    Parameters
    ----------
    options : ForecastOptions
        The model, and how it is selected and refitted.
    listings : sequence of Listing
        The symbols.

    Attributes
    ----------
    members : list of Forecaster
        One for each symbol. Each gives its forecast once `take` has been given the bars of that close.
    fit : Fit or None
        The model in use.
    """

    def __init__(self, options: ForecastOptions, listings: Sequence[Listing]) -> None:
        known = [listing.times for listing in listings if listing.times is not None]
        clock = Listing(POOLED, all_times(known) if len(known) == len(listings) else None)
        super().__init__(options.model_copy(update={"volatility": None}), clock)
        if not self._refitter.predictor.stacks:
            raise ConfigError(
                "--pool needs a model of separate rows: ar, poly, mean, naive or any of scikit-learn's. Choose one."
            )
        self.fit: Fit | None = None
        self.members = [_Member(options, listing, self) for listing in listings]

    def take(self, bars: Sequence[Bar | None]) -> None:
        """Take in the bars of one close, and refit if that is due.

        Parameters
        ----------
        bars : sequence of Bar or None
            Each symbol's new bar, if it has one.
        """
        for member, bar in zip(self.members, bars, strict=True):
            if bar:
                member.take_in(bar, self.latest.bars)
        self.step(next(filter(None, bars))[0], math.nan, 1.0)

    def _lacks_second_fit(self) -> str | None:
        if self._refitter.iterates or self.fit is None or self.fit.held:
            return None
        return "orders now fill at the close" if any(member.opens_have_ceased for member in self.members) else None

    def _closing_late(self) -> set["_Member"]:
        """Return the members whose bar of this date is not known yet when the first of its markets closes."""
        hours = {
            member: member.closing_hour
            for member in self.members
            if member.closing_hour is not None and member.latest.time == self.latest.time
        }
        first = min(hours.values(), default=0.0)
        return {member for member, hour in hours.items() if hour > first}

    def _refit(self, reason: str) -> None:
        last, rows = len(self._history) - 1, min(self._window(), len(self._history))
        late = self._closing_late()
        windows = [
            window for member in self.members if (window := member.window_after(last + 1 - rows, member in late))
        ]
        record, fit = Refit(reason, 0, 0, error="no symbol has a row in the window"), None
        if windows:
            sample = StackedSample.of(*zip(*windows, strict=True))
            held = any(member.latest.bars and not member.latest.has_opens for member in self.members)
            record, fit = self._refitter.refit(sample, reason, held)
        self.refits.append(replace(record, first=last + 1 - rows, last=last))
        self._last_refit = (self.latest.bars, self.latest.time)
        if fit is not None:
            self.fit = fit
            self._window_mean = self._ahead * float(fit.sample.values[fit.sample.rows].mean())

    def to_state(self) -> dict[str, Any]:
        fit, sample = self.fit, self.fit and self.fit.sample
        stored = (
            [sample.to_state(), fit.position, bool(fit.held)] if fit and isinstance(sample, StackedSample) else None
        )
        return super().to_state() | {"fit": stored}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if stored := state["fit"]:
            self.fit = self._refitter.rebuild(StackedSample.from_state(stored[0]), *stored[1:])


class _Member(Forecaster):
    """One symbol of a pool. It forecasts as soon as the pool has begun and it has its lags."""

    pool: Pool

    def __init__(self, options: ForecastOptions, listing: Listing, pool: Pool) -> None:
        super().__init__(options, listing)
        self.pool = pool
        self.closing_hour = listing.closing_hour
        # The number of the pool's close that gave each value.
        self._dates = array("q")

    def _plan(self, calendar: Ints | None) -> Warmup | None:
        return None

    def _window(self) -> int:
        return self.pool._window()

    @property
    def opens_have_ceased(self) -> bool:
        return self.latest.has_just_lost_opens and self.latest.time == self.pool.latest.time

    def take_in(self, bar: Bar, date: int) -> None:
        self._observe(*bar, ())
        if self.latest.bars > 1:
            self._dates.append(date)

    def window_after(self, date: int, without_newest: bool) -> tuple[Sample, Ints] | None:
        """Return its rows whose labels end after a date, with their dates. Its own volatility is refitted on them."""
        dates = np.array(self._dates[-self._window() :])
        dates = dates[dates.searchsorted(date, "right") :]
        if not len(dates):
            return None
        sample = self._sample_of(len(dates))
        if self._garch:
            self._garch.fit(sample.values[-len(dates) :])
        if not without_newest:
            return sample, dates
        return (sample.subset(range(len(dates) - 1)), dates[:-1]) if len(dates) > 1 else None

    def step(self, time: int, open_: float, close: float, others: Sequence[float] = ()) -> Forecast | None:
        pool, fit = self.pool, self.pool.fit
        if pool._last_refit is None or len(self._history) < max(self._refitter.lookback, 1):
            return None
        if fit is None:
            return Forecast()
        if self.tracker is None or self.tracker.fit is not fit:
            self.tracker, self._window_mean = self._track(fit), pool._window_mean
        return self._forecast(self.tracker)

    def _track(self, fit: Fit) -> Tracker:
        state = fit.model.start(self._history.values(fit.lookback), fit.lookback)
        return Tracker(fit, state, self._history.latest_known(), list(map(self._track, fit.held)))

    def to_state(self) -> dict[str, Any]:
        # The next step builds it again from the pool's fit.
        self.tracker = None
        self._history.keep = self.pool._history.keep
        return super().to_state() | {
            "dates": self._dates[-self._window() :].tolist(),
            "closing_hour": self.closing_hour,
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._dates = array("q", state["dates"])
        self.closing_hour = state["closing_hour"]


def forecasters_for(options: ForecastOptions, listings: Sequence[Listing]) -> Sequence[Forecaster]:
    """Build the forecasters that a policy steps: those of a pool, or each symbol's own.

    Parameters
    ----------
    options : ForecastOptions
        Their `pool` decides.
    listings : sequence of Listing
        The symbols.
    """
    return Pool(options, listings).members if options.pool else make_forecasters(options, listings)
