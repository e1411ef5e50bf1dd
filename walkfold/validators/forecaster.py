"""Walk one symbol forward: refit when the schedule says so, and forecast at every close."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, DataError, ModelError, WalkfoldError, describe
from walkfold.features import History, Sample
from walkfold.feeds import BarFrequency, Listing
from walkfold.feeds.market import common_times
from walkfold.feeds.times import DAY, bars_per_year, is_daily, moment_span, show_time, wall_times
from walkfold.utils.arrays import Ints, from_json, to_json
from walkfold.validators.auto import Auto, RefitStatus
from walkfold.validators.log import RefitLog
from walkfold.validators.refit import Refit, Refitter, Tracker
from walkfold.validators.schedules import Drift, Never, Schedule, make_schedule, refit_cycle
from walkfold.validators.volatility import Garch
from walkfold.validators.warmup import (
    Warmup,
    bars_without_row,
    default_refit,
    patient_warmup,
    plan_warmup,
    too_few_bars,
    warmup_at,
)

VOLATILITY_SPAN = 60
VOLATILITY_DECAY = 1 - 2 / (VOLATILITY_SPAN + 1)
BARS_WITHOUT_OPEN = 20
_FREQUENCY_EVERY = 1024
_FREQUENCY_BARS = 16 * 1440
# Daily and longer bars are counted over the latest few, like the volatility that their count scales.
_COUNT_EVERY, _COUNT_BARS = 64, 256
# A price forecast at or below zero has no log return, so it counts as a fall to this share of the price.
_PRICE_FLOOR = 0.01
ROUNDING_NOISE = 1e-14


@dataclass(slots=True)
class PriceState:
    """The latest bar, a running variance, and whether the data has opens.

    Attributes
    ----------
    bars : int
        How many have been taken in.
    time : int
        That of the latest bar, in local wall-clock nanoseconds since 1970.
    close : float
        Its closing price.
    squares, mass : float
        The discounted sums of the squared log returns, and of their weights.
    since_open : int
        Bars since the last one whose open was positive and differed from its close.
    """

    bars: int = 0
    time: int = 0
    close: float = 0.0
    squares: float = 0.0
    mass: float = 0.0
    since_open: int = BARS_WITHOUT_OPEN

    def advance(self, time: int, open_: float, close: float, differences: bool = False) -> float:
        """Take in a bar, and return its log return, or 0 for the first.

        Parameters
        ----------
        time : int
            Local wall-clock nanoseconds since 1970.
        open_, close : float
            The bar's prices. An open that is NaN or not positive counts as missing.
        differences : bool
            Whether the plain change stands in for the log return.
        """
        change = 0.0
        if self.bars:
            change = close - self.close if differences else math.log(close / self.close)
            self.squares = VOLATILITY_DECAY * self.squares + change * change
            self.mass = VOLATILITY_DECAY * self.mass + 1
        # An open that only ever copies the bar's close is no open.
        self.since_open = 0 if open_ > 0 and open_ != close else self.since_open + 1
        self.bars += 1
        self.time, self.close = time, close
        return change

    @property
    def has_opens(self) -> bool:
        return self.since_open < BARS_WITHOUT_OPEN

    @property
    def has_just_lost_opens(self) -> bool:
        return self.since_open == BARS_WITHOUT_OPEN

    @property
    def variance(self) -> float:
        """The mean squared log return per bar, exponentially weighted with a span of 60 bars."""
        return self.squares / self.mass if self.mass else 0.0


class Forecast(NamedTuple):
    """What is expected at one close. Everything is NaN while no model has been fitted.

    Attributes
    ----------
    change : float
        The next bar's log return.
    traded : float
        The log return that a new position would hold: `change`, or the one after it if there are no opens.
    std : float
        The standard deviation of `change`, or NaN if the model has none.
    level : float
        The next value of the modelled series.
    window_mean : float
        The mean log return over the window that the model was fitted on: the forecast that skill must beat.
    spread, hedge : float
        For a pair: the spread in standard deviations, and the value of the second symbol that hedges 1 of the first.
    probability : float
        A classifier's chance that the return is at least zero.
    """

    change: float = math.nan
    traded: float = math.nan
    std: float = math.nan
    level: float = math.nan
    window_mean: float = math.nan
    spread: float = math.nan
    hedge: float = math.nan
    probability: float = math.nan


class Forecaster:
    """Forecasts for one symbol, from bars handed over one at a time.

    Parameters
    ----------
    options : ForecastOptions
        The model, and how it is selected and refitted.
    listing : Listing, optional
        The symbol and, where they are known, the times of all its bars. Those only place the first decision.
    warmup : Warmup, optional
        The first decision and window, where the caller has settled them.
    peers : tuple of str
        The other symbols whose returns come with each bar.
    patient : bool
        Whether to wait for a full window, as a late listing does, rather than refuse too little history.

    Attributes
    ----------
    differences : bool
        Whether plain changes stand in for log returns, for a series that is not a price. Set it before the first bar.
    features : FeatureTable or None
        Hands out what else is known at each close.
    scorer : callable or None
        For a model that is selected by its profit.
    refit
        The option of that name, or its default once the bars have settled it.
    pool : Forecaster or None
        The one that refits for it, if the model is pooled.
    """

    pool: "Forecaster | None" = None

    def __init__(
        self,
        options: ForecastOptions,
        listing: Listing = Listing(""),  # noqa: B008
        warmup: Warmup | None = None,
        peers: tuple[str, ...] = (),
        patient: bool = False,
    ):
        self.options, self.symbol = options, listing.symbol
        self.latest = PriceState()
        self.frequency = BarFrequency()
        self.refits: list[Refit] = []
        self.warmup: Warmup | None = None
        self.scorer: Callable[..., float] | None = None
        self.differences = False
        self.features, self._ahead = listing.features, options.bars_ahead
        # The forecast that is being kept for its error. Those of the bars between would overlap it.
        self._kept = math.nan
        self.peers, self._patient = peers, patient
        times = listing.times
        self._zone = None if times is None else times.tz
        self._on_price, self._is_spread = options.on == "price", options.trades_spread
        self._refitter = Refitter(options, listing.symbol)
        # How many values come before the first row that has its lags and its whole label.
        self._reach = self._refitter.lookback + self._ahead - 1
        self._use_schedule(options.refit)
        self._history = History(listing.symbol, peers)
        self.tracker: Tracker | None = None
        self._garch = Garch() if options.for_symbol("volatility", listing.symbol) == "garch" else None
        self._window_mean = 0.0
        self._first_bar = 0
        self._last_refit: tuple[int, int] | None = None
        calendar = None if times is None else wall_times(times)
        self._adopt(warmup or self._plan(calendar))
        if self.refit is None and self.warmup and calendar is not None:
            self._use_schedule(default_refit(calendar[self.bar_of(0) : self.bar_of(self.warmup.rows)]))

    def _use_schedule(self, refit: Any) -> None:
        self.refit = refit
        self._schedule = Never() if refit is None else _schedule_for(refit, self.options, self._refitter)

    def _plan(self, calendar: Ints | None) -> Warmup | None:
        options, lookback = self.options, self._reach
        if not self._patient or (options.start and calendar is None):
            return plan_warmup(options, lookback, calendar, self._zone)
        rows = 0
        if options.start and calendar is not None:
            before = calendar < moment_span(options.start, self._zone, is_daily(calendar))[0]
            # A series that ends before the start never begins.
            rows = int(before.sum() + before.all()) - bars_without_row(options)
        return patient_warmup(options, lookback, rows)

    def _start_here(self) -> None:
        rows, lookback = len(self._history), self._reach
        self._adopt(patient_warmup(self.options, lookback, rows) if self._patient else warmup_at(self.options, rows))

    @property
    def volatility(self) -> float:
        """The volatility that is expected over the next bar, per year."""
        return math.sqrt(
            (self._garch or self.latest).variance * (self.options.bars_per_year or self.frequency.bars_per_year)
        )

    def step(self, time: int, open_: float, close: float, others: Sequence[float] = ()) -> Forecast | None:
        """Take in a bar that has just closed, and forecast the next. Returns None during the warm-up.

        Parameters
        ----------
        time : int
            Local wall-clock nanoseconds since 1970.
        open_, close : float
            The bar's prices. The open only tells whether the data has opens to trade at.
        others : sequence of float
            For each of the `peers`, the log return that has become known since the bar before.
        """
        if self.warmup is None and time >= self._start_time():
            # A holiday hid that the previous bar was the last before the start. The schedule counts from it.
            self._start_here()
            if self._is_first_decision():
                self._begin()
        try:
            self._observe(time, open_, close, others)
            if self._last_refit is None:
                if not self._is_first_decision():
                    return None
                self._begin()
            elif reason := self._schedule.due(self._status()) or self._lacks_second_fit():
                self._refit(str(reason))
            return Forecast() if self.tracker is None else self._forecast(self.tracker)
        except (WalkfoldError, MemoryError):
            raise
        except Exception as error:
            raise ModelError(f"The model or schedule failed on {show_time(time)}: {describe(error)}") from error

    def _lacks_second_fit(self) -> str | None:
        just_ceased = self.latest.has_just_lost_opens and not self._refitter.iterates
        return "orders now fill at the close" if just_ceased and self.tracker and not self.tracker.held else None

    def require_started(self) -> None:
        """Raise if the data has ended before the first decision."""
        if self._last_refit is not None:
            return
        if self.warmup is None:
            raise DataError(f"--start {self.options.start} is after the last bar. Choose an earlier start.")
        raise too_few_bars(self.latest.bars, self.warmup.window, self._reach, self.options)

    def _observe(self, time: int, open_: float, close: float, others: Sequence[float]) -> None:
        change = self.latest.advance(time, open_, close, self.differences)
        if self._garch:
            self._garch.observe(change)
        bars = self.latest.bars
        has_value, value = bars > 1 or self._on_price, close if self._on_price else change
        if has_value:
            self._history.add(time, value, self._error(value), close, others)
        known: tuple[float, ...] = ()
        if self.features:
            known = self.features.row(bars - 1)
            self._history.know(self.features.names, self.features.origins, known)
        if not has_value:
            return
        if self.tracker:
            self.tracker.observe(value, others, known)
        if bars % _COUNT_EVERY == 0 or bars < _COUNT_EVERY:
            self._review_frequency(bars)

    @staticmethod
    def _reviews(bars: int) -> list[int]:
        """List the numbers of bars, up to so many, at which `_review_frequency` may have something to do."""
        return [*range(2, min(_COUNT_EVERY, bars + 1)), *range(_COUNT_EVERY, bars + 1, _COUNT_EVERY)]

    def _review_frequency(self, bars: int, afresh: bool = False) -> None:
        if afresh or bars % _FREQUENCY_EVERY == 0 or bars & (bars - 1) == 0:
            self.frequency = BarFrequency.of(self._history.times(_FREQUENCY_BARS))
        elif bars % _COUNT_EVERY or not self.frequency.daily:
            return
        times = self._history.times(_COUNT_BARS if self.frequency.daily else _FREQUENCY_BARS)
        self.frequency = replace(self.frequency, bars_per_year=bars_per_year(times))

    def _error(self, value: float) -> float:
        """Return the error of the forecast whose label this value ends. Of those that overlap, only one counts."""
        if self._ahead == 1:
            return value - self.tracker.expected if self.tracker else math.nan
        if (self.latest.bars - self._first_bar) % self._ahead:
            return math.nan
        return value + (0.0 if self._on_price else float(self._history.values(self._ahead - 1).sum())) - self._kept

    def _start_time(self) -> int:
        return moment_span(self.options.start or "", self._zone, self.frequency.daily)[0]

    def _is_first_decision(self) -> bool:
        if self.warmup is None and self.frequency.next_time(self.latest.time) >= self._start_time():
            self._start_here()
        return self.warmup is not None and len(self._history) >= self.warmup.rows

    def _adopt(self, warmup: Warmup | None) -> None:
        self.warmup = warmup
        if warmup is not None:
            self._history.keep = (
                None if self.options.expanding else max(warmup.window + self._reach + 1, _FREQUENCY_BARS)
            )
            formed = warmup.rows - self._reach
            self._refitter.check(formed if self.options.expanding else min(warmup.window, formed))

    def _begin(self) -> None:
        self._review_frequency(self.latest.bars, afresh=True)
        if self.refit is None:
            self._use_schedule(default_refit(self._history.times(len(self._history))))
        self._first_bar = self.latest.bars
        self._refit("start")

    def _window(self) -> int:
        return len(self._history) if self.options.expanding or self.warmup is None else self.warmup.window

    def _status(self) -> RefitStatus:
        latest = self.latest
        bars, time = self._last_refit or (latest.bars, latest.time)
        since = (latest.bars - bars, latest.bars - self._first_bar)
        return RefitStatus(*since, self._sample, latest.time, time, self.frequency, self._history, self._window())

    def _sample(self, wanted: int | None) -> Sample:
        rows = self._window() if wanted is None else min(max(int(wanted), 2), self._window())
        return self._sample_of(rows)

    def _sample_of(self, rows: int) -> Sample:
        scorer = self.scorer and partial(self.scorer, delay=int(not self.latest.has_opens))
        # A second fit, on the return held, takes its lags from one bar earlier.
        reach = self._reach + (not self._refitter.iterates)
        sample = self._history.sample(rows, reach, self.frequency.daily, self.options.seed, scorer)
        if self._ahead == 1:
            return sample
        return replace(sample, overlap=self._ahead - 1, span=1 if self._on_price else self._ahead)

    def _refit(self, reason: str) -> None:
        sample = self._sample(self._schedule.rows(self._status()))
        record, fit = self._refitter.refit(sample, reason, held=not self.latest.has_opens)
        if self._garch:
            values = self._history.values(self._window() + self._on_price)
            self._garch.fit(np.diff(np.log(values)) if self._on_price else values)
            record = replace(record, coefficients={**record.coefficients, **self._garch.coefficients})
        self.refits.append(record)
        self._last_refit = (self.latest.bars, self.latest.time)
        if fit is not None:
            self.tracker = fit.track()
            self._window_mean = (
                math.nan if self.differences else self._ahead * self._history.mean_return(len(sample), self._on_price)
            )

    def _forecast(self, tracker: Tracker) -> Forecast:
        close, model, state = self.latest.close, tracker.fit.model, tracker.state
        time = self.frequency.next_time(self.latest.time)
        for _ in range(self._ahead - 1):
            time = self.frequency.next_time(time)
        level = tracker.expect(time / DAY)
        if (self.latest.bars - self._first_bar) % self._ahead == 0:
            self._kept = level
        spread, hedge = state[:2] if self._is_spread else (math.nan, math.nan)
        if math.isnan(level):
            return Forecast(spread=spread, hedge=hedge)
        change = traded = self._as_return(level, close)
        if not self.latest.has_opens:
            traded = self._return_held(tracker, level, time) if level > 0 or not self._on_price else change
        std = model.std(state + tracker.known)
        if std is None:
            std = math.nan
        elif self._on_price and not self.differences:
            std /= close
        chance = model.probability(level)
        return Forecast(
            change, traded, std, level, self._window_mean, spread, hedge, math.nan if chance is None else chance
        )

    def _return_held(self, tracker: Tracker, level: float, time: int) -> float:
        """Forecast the return from the next close on, for an order that fills there."""
        model, later = tracker.fit.model, self.frequency.next_time(time) / DAY
        if self._refitter.iterates:
            return self._as_return(model.forecast(model.advance(tracker.state, level, ()), later), level)
        if not tracker.held:
            # The refit that the end of the opens called for has failed.
            return math.nan
        entry = tracker.held[1].expect(self.frequency.next_time(self.latest.time) / DAY) if self._on_price else level
        return self._as_return(tracker.held[0].expect(later), entry) if entry > 0 or not self._on_price else math.nan

    def _as_return(self, level: float, before: float) -> float:
        change = level
        if self._on_price:
            change = level - before if self.differences else math.log(max(level / before, _PRICE_FLOOR))
        return 0.0 if abs(change) < ROUNDING_NOISE else change

    @property
    def has_just_refitted(self) -> bool:
        return self._last_refit is not None and self._last_refit[0] == self.latest.bars

    @property
    def default_refit(self) -> Any:
        """The schedule that the bars settled on, where the options left that open."""
        return self.refit if self.options.refit is None else None

    def log(self) -> RefitLog:
        """Return the record of its refits."""
        return RefitLog.of(self.refits)

    def next_refit(self) -> str | None:
        """Say when the next refit is due, or return None before the first."""
        refit = self.refit
        if self._last_refit is None:
            return None
        if isinstance(refit, int):
            bars = refit - (self.latest.bars - self._first_bar - self.options.refit_shift) % refit
            return f"in {bars} bars" if bars > 1 else f"in {bars} bar"
        names = {
            "weekly": "next week",
            "monthly": "next month",
            "quarterly": "next quarter",
            "drift": "by next quarter",
            "never": "never",
        }
        return names.get(str(refit), "when the schedule says")

    def bar_of(self, position: int) -> int:
        """Return the number of the bar that gave the series one of its values.

        Parameters
        ----------
        position : int
            The value's place in the series, counted from 0 like the bars.
        """
        return position + bars_without_row(self.options)

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on, as JSON values. Unless expanding, its size is bounded."""
        return {
            "market": asdict(self.latest),
            "rhythm": asdict(self.frequency),
            "outset": self.warmup and asdict(self.warmup),
            "history": self._history.to_state(self._window() + self._reach + 1),
            "first_bar": self._first_bar,
            "kept": to_json([self._kept]),
            "garch": self._garch and asdict(self._garch),
            "last_refit": self._last_refit,
            "window_mean": self._window_mean,
            "tracker": self.tracker and self.tracker.to_state(),
            "default_refit": self.default_refit,
            "schedule": self._schedule.to_state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from a saved state. The model is rebuilt by a seeded fit on its recorded window.

        Parameters
        ----------
        state : dict
            What `to_state` returned, under the same options.
        """
        frequency: dict[str, Any] = {
            name: tuple(part) if isinstance(part, list) else part for name, part in state["rhythm"].items()
        }
        self.latest, self.frequency = PriceState(**state["market"]), BarFrequency(**frequency)
        self._history.restore(state["history"])
        self._adopt(state["outset"] and Warmup(**state["outset"]))
        self._first_bar, self._window_mean = state["first_bar"], state["window_mean"]
        [self._kept] = from_json(state["kept"])
        self._garch = state["garch"] and Garch(**state["garch"])
        self._last_refit = state["last_refit"] and tuple(state["last_refit"])
        self.tracker = state["tracker"] and Tracker.from_state(state["tracker"], self._refitter)
        if self.options.refit is None:
            self._use_schedule(state["default_refit"])
        self._schedule.restore(state["schedule"])


def _schedule_for(refit: Any, options: ForecastOptions, refitter: Refitter) -> Schedule:
    if options.refit_shift and not refit_cycle(refit):
        raise ConfigError("Only a --refit by bars or by the calendar has a day to shift. Choose one of those.")
    if refit == "drift":
        return Drift(levels=options.on == "price")
    return (
        Auto(refitter, options.bars_ahead, options.on == "price")
        if refit == "auto"
        else make_schedule(refit, options.refit_shift)
    )


def make_forecasters(
    options: ForecastOptions, listings: Sequence[Listing], only: Sequence[int] = (), kind: type[Forecaster] = Forecaster
) -> list[Forecaster]:
    """Build a forecaster for each symbol, or one for a spread.

    The symbol with the most history settles the window and the schedule. The others join once they fill that window.

    Parameters
    ----------
    options : ForecastOptions
        Shared by every symbol.
    listings : sequence of Listing
        Every symbol of the run, wanted or not. For a spread, y and then x.
    only : sequence of int
        The positions of the symbols that are wanted. By default, all.
    kind : type
        The class to build for a symbol.
    """
    if options.trades_spread:
        return [_spread_forecaster(options, listings)]

    def make(listing: Listing, settled: ForecastOptions, patient: bool) -> Forecaster:
        peers = [other.symbol for other in listings if other.symbol != listing.symbol] if settled.crossed else []
        return kind(settled, listing, peers=tuple(peers), patient=patient)

    lead = max(listings, key=lambda listing: _seniority(listing, options.start))
    first = make(lead, options, len(listings) > 1 and lead.times is None)
    if first.warmup:
        options = options.model_copy(update={"window": first.warmup.window, "refit": first.refit})
    wanted = [listings[position] for position in only] or listings
    return [first if listing is lead else make(listing, options, True) for listing in wanted]


def _spread_forecaster(options: ForecastOptions, listings: Sequence[Listing]) -> Forecaster:
    if len(listings) != 2:
        raise ConfigError(
            f"--model {options.model} trades two symbols, and the data has {len(listings)}.\n"
            "Give two files, or pick two with --symbols Y,X."
        )
    y, x = listings
    times = None if y.times is None or x.times is None else common_times([y.times, x.times])
    return Forecaster(options, Listing(y.symbol, times), peers=(x.symbol,))


def _seniority(listing: Listing, start: str | None) -> tuple[bool, int]:
    """Return whether a symbol reaches the start, and how many bars it has before then, or in all without a start."""
    if listing.times is None or start is None:
        return True, 0 if listing.times is None else len(listing.times)
    before = wall_times(listing.times) < moment_span(start, listing.times.tz, False)[0]
    return not before.all(), int(before.sum())
