"""The forecasts of a whole market, from blocks of its closes. A backtest is one block, and a live feed many of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, DataError, Option
from walkfold.features import CrossReturns, History, NewBars, Scorer
from walkfold.features.cross import delay_between
from walkfold.features.given import fits_weights
from walkfold.feeds import FeatureTable, Listing, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.market import all_times, check_alike, common_times
from walkfold.feeds.times import wall_times
from walkfold.utils.arrays import Floats, GrowingArray, Ints
from walkfold.utils.parallel import Progress, available_cores, map_threads, run_tasks
from walkfold.validators.forecasts import Forecasts, SymbolForecasts
from walkfold.validators.given import EstimatorWalk, GivenWalk
from walkfold.validators.log import RefitLog, require_fitted
from walkfold.validators.pair import PairWalk, shared_by_both
from walkfold.validators.pool import PooledWalk
from walkfold.validators.schedules import RegularSchedule
from walkfold.validators.walk import Member, SymbolWalk, Walk
from walkfold.validators.warmup import Calendar, Warmup, plan_as_bars_arrive, plan_opening, plan_warmup, too_few_bars


class Forecaster:
    """Walks every model of a run forward: one for each symbol, one for a pair's spread, or one for a pool.

    Parameters
    ----------
    listings : sequence of Listing
        What is known of each symbol in advance. With all their times, the warm-up is settled at once.
    scorer : callable, optional
        Selects a pair's hedge by its profit.
    volatility : bool
        Whether anything is sized by volatility, which is otherwise not worked out.
    differences : bool
        Whether plain changes stand in for log returns, for a series that is not a price.
    opens_at_end : bool
        Whether the first decision is at the listings' last bar, unless `start` says earlier.

    Attributes
    ----------
    walks : list of Walk
        One for each model.
    by_symbol : list of SymbolForecasts
        They grow with each `advance`.
    fits : bool
        Whether anything is fitted: a model, or an estimator of weights.
    warmup : Warmup or None
        None while `start` is still ahead of bars that are not known in advance.
    """

    def __init__(
        self,
        options: ForecastOptions,
        listings: Sequence[Listing],
        scorer: Scorer | None = None,
        *,
        volatility: bool = True,
        differences: bool = False,
        opens_at_end: bool = False,
    ) -> None:
        _check_symbols(options, listings)
        self._options = options
        self._listings = listings
        self._cross = _cross_returns(options, listings)
        self._clock = GrowingArray(np.int64)
        self._members = [
            Member.of(options, History(listing.symbol, options.on == "price", peers, differences), volatility)
            for listing, peers in zip(listings, _peers(options, listings), strict=True)
        ]
        self.by_symbol = [member.forecasts for member in self._members]
        self.walks: list[Walk]
        self.fits = options.has_model or fits_weights(options)
        if not options.has_model:
            self.walks = [(EstimatorWalk if self.fits else GivenWalk)(options, self._members, self._clock)]
        elif options.pool:
            closing_hours = [listing.closing_hour for listing in listings]
            self.walks = [PooledWalk(options, self._members, self._clock, closing_hours)]
        elif options.trades_spread:
            self.walks = [PairWalk(options, self._members, scorer)]
        else:
            self.walks = [SymbolWalk(options, member) for member in self._members]
        self.warmup: Warmup | None = None
        self._known_calendars = _calendars(options, listings)
        if not self.fits:
            [calendar] = self._known_calendars
            first_given = 0 if options.start or opens_at_end else _first_given_row(listings)
            self._begin(plan_opening(options, calendar, first_given, opens_at_end))
        elif self._known_calendars:
            self._begin(plan_warmup(options, self.walks[0].reach, self._known_calendars, opens_at_end))
        else:
            self._plan_from_bars_so_far()

    def _begin(self, warmup: Warmup) -> None:
        self.warmup = warmup
        for walk, first_fit, first_decision in zip(self.walks, warmup.first_fits, warmup.first_decisions, strict=True):
            walk.begin_at(first_fit, warmup.window, warmup.refit)
            if isinstance(walk, SymbolWalk):
                walk.member.forecasts.first_decision = first_decision

    def _plan_from_bars_so_far(self) -> None:
        if self._options.walks_together:
            calendars = [Calendar(np.arange(len(self._clock)), self._clock[:])]
        else:
            calendars = [Calendar(walk.members[0].history.rows[:], walk.times) for walk in self.walks]
        if warmup := plan_as_bars_arrive(self._options, self.walks[0].reach, calendars):
            self._begin(warmup)

    def set_scorer(self, scorer: Scorer | None) -> None:
        """Select by another scorer from now on, as where the costs were not known at first."""
        if not scorer:
            return
        for walk in self.walks:
            cast(SymbolWalk, walk).scorer = scorer

    def advance(self, block: Sequence[NewBars]) -> None:
        """Forecast at a block of new closes, which has the bars of each symbol."""
        self._take_in(block)
        for walk in self.walks:
            walk.advance()

    def _take_in(self, block: Sequence[NewBars]) -> None:
        """Add a block to the clock and to each symbol's history, without forecasting."""
        block = self._add_to_clock(block)
        for position, member in enumerate(self._members):
            member.history.extend(block[position], self._peer_returns(position, len(block[position].rows)))
        if self.warmup is None:
            self._plan_from_bars_so_far()

    def _add_to_clock(self, block: Sequence[NewBars]) -> Sequence[NewBars]:
        """Add a block's closes to the clock, and return it with its rows counted from the first close ever."""
        if self._options.trades_spread:
            block = shared_by_both(block)
        placed = list(block)
        if earlier_closes := len(self._clock):
            placed = [bars._replace(rows=bars.rows + earlier_closes) for bars in block]
        self._clock.extend(_times_of_closes([(bars.rows, bars.times) for bars in block]))
        if self._cross:
            self._cross.extend(placed)
        return placed

    def _peer_returns(self, position: int, bars: int) -> Floats | None:
        return self._cross.latest(position, bars) if self._cross else None

    @property
    def opening(self) -> int | None:
        """The market's row of the first decision, where the bars are known in advance."""
        if not (self._known_calendars and self.warmup):
            return None
        firsts = zip(self._known_calendars, self.warmup.first_decisions, strict=True)
        return min(int(calendar.rows[first]) for calendar, first in firsts if first < len(calendar.rows))

    @property
    def settled(self) -> dict[str, Any]:
        """The `window` and `refit` in force, whose defaults depend on the data."""
        refit = next((walk.refit for walk in self.walks if walk.refit is not None), None)
        window = self.warmup.window if self.warmup else self._options.window
        return {"window": window or None, "refit": refit}

    def forecasts(self) -> Forecasts:
        """Return the forecasts and the refits so far."""
        logs = {walk.name: walk.log() for walk in self.walks if self.fits}
        return Forecasts(self.by_symbol, logs, self.settled)

    def feature_tables(self) -> list[FeatureTable | None]:
        """Return the features that each symbol's model has been shown."""
        return [member.history.features for member in self._members]

    def require_forecasts(self) -> None:
        """Raise if the data has ended before the first decision, or no model could ever be fitted."""
        if any(walk.has_begun for walk in self.walks):
            require_fitted([walk.log() for walk in self.walks])
        elif self._options.trades_spread and not len(self._clock):
            symbols = " and ".join(listing.symbol for listing in self._listings)
            raise DataError(f"{symbols} have no bar at the same time. Feed both through BarsFeed.")
        elif self.warmup is None:
            raise DataError(f"{Option('start', self._options.start)} is after the last bar. Choose an earlier start.")
        else:
            most_bars = max(len(walk.times) for walk in self.walks)
            raise too_few_bars(most_bars, self.warmup.window, self.walks[0].reach, self._options)

    def to_state(self) -> list[dict[str, Any]]:
        """Return, as JSON values, what `resume` needs beside the bars. Its size does not grow with them."""
        return [walk.to_state() for walk in self.walks]

    def resume(self, block: Sequence[NewBars], state: list[dict[str, Any]]) -> None:
        """Take in the bars that an earlier forecaster had, and fit its models again, without forecasting them anew."""
        self._take_in(block)
        for walk, walk_state in zip(self.walks, state, strict=True):
            walk.restore(walk_state)

    def forecast_all(self, market: MarketData, progress: Progress | None, compiled: bool) -> Forecasts:
        """Make all of a market's forecasts, as `advance` would. Each symbol's walk may go to another core.

        Nothing is left to carry on from, since each walk's memory is let go once it is done.
        """
        block = [NewBars.of(market, position) for position in range(len(market.members))]
        is_batched = compiled and self._can_batch
        if len(self.walks) > 1 or is_batched:
            return self._forecast_in_parallel(market, block, progress, is_batched)
        if progress:
            self.walks[0].progress = lambda close: progress(close, len(market))
        self.advance(block)
        return self.forecasts()

    def _forecast_in_parallel(
        self, market: MarketData, block: Sequence[NewBars], progress: Progress | None, is_batched: bool
    ) -> Forecasts:
        """Run each symbol's walk as a task of its own: in a thread if its refits are batched, or else in a process."""
        placed = self._add_to_clock(block)
        symbols = range(len(block))
        jobs = self._options.jobs or available_cores()
        outcomes: dict[int, tuple[SymbolForecasts, RefitLog]] = {}

        def finish(symbol: int, outcome: tuple[SymbolForecasts, RefitLog]) -> None:
            outcomes[symbol] = outcome
            if progress:
                progress(len(outcomes) * len(market) // len(block), len(market))

        def run_batched(symbol: int) -> None:
            threads_per_symbol = jobs // min(jobs, len(block))
            task = self._whole_walk(placed, symbol, threads_per_symbol)
            finish(symbol, task())

        if is_batched:
            # Kernels release the interpreter's lock, so threads will do.
            map_threads(run_batched, symbols, jobs)
        else:
            tasks = ((symbol, self._whole_walk(placed, symbol)) for symbol in symbols)
            processes = jobs if _is_portable(self._options) else 1
            for symbol, outcome in run_tasks(tasks, len(block), processes, _on_one_core):
                finish(symbol, outcome)
        by_symbol, logs = zip(*(outcomes[symbol] for symbol in symbols), strict=True)
        return Forecasts(by_symbol, dict(zip(market.symbols, logs, strict=True)), self.settled)

    @property
    def _can_batch(self) -> bool:
        walk = self.walks[0]
        is_regular = isinstance(walk, SymbolWalk) and isinstance(walk.schedule, RegularSchedule)
        # The kernels know neither other labels nor weights, nor rows that are left out.
        return is_regular and walk.refitter.predictor.is_linear and not self._options.brings_columns

    def _whole_walk(self, block: Sequence[NewBars], symbol: int, threads: int = 0) -> "_WholeWalk":
        assert self.warmup is not None
        member = self._members[symbol]
        return _WholeWalk(
            options=self._options,
            empty_history=member.history,
            bars=block[symbol],
            peer_returns=self._peer_returns(symbol, len(block[symbol].rows)),
            warmup=self.warmup,
            symbol=symbol,
            wants_volatility=bool(member.volatility),
            threads=threads,
        )


@dataclass(frozen=True)
class _WholeWalk:
    """One symbol's walk through all of its bars, as a task that another process can run.

    With `threads`, a linear model's refits are made together.
    """

    options: ForecastOptions
    empty_history: History
    bars: NewBars
    peer_returns: Floats | None
    warmup: Warmup
    symbol: int
    wants_volatility: bool
    threads: int

    def __call__(self) -> tuple[SymbolForecasts, RefitLog]:
        # The forecaster keeps its own history, so filling that one would hold every symbol's bars to the end.
        history = History(self.empty_history.symbol, self.empty_history.on_price, self.empty_history.peers)
        history.extend(self.bars, self.peer_returns)
        walk = SymbolWalk(self.options, Member.of(self.options, history, self.wants_volatility))
        walk.begin_at(self.warmup.first_fits[self.symbol], self.warmup.window, self.warmup.refit)
        walk.member.forecasts.first_decision = self.warmup.first_decisions[self.symbol]
        if self.threads:
            from walkfold.validators.batch import LinearWalk

            if LinearWalk.suits(walk):
                return walk.member.forecasts, LinearWalk(walk, self.threads).run()
        walk.advance()
        return walk.member.forecasts, walk.log()


def _on_one_core(task: Any) -> _WholeWalk:
    walk: _WholeWalk = task
    return replace(walk, options=walk.options.model_copy(update={"jobs": 1}))


def _is_portable(options: ForecastOptions) -> bool:
    """Tell whether the options name all of their code. A caller's objects may not survive the trip to a process."""
    code = [*(options.features or ()), options.model, options.cv, options.refit]
    code += [options.target, options.sample_weight, options.universe]
    code += [member["model"] for member in options.members or ()]
    return all(isinstance(value, str | int | None) for value in code)


def _check_symbols(options: ForecastOptions, listings: Sequence[Listing]) -> None:
    check_alike(listings)
    if options.trades_spread and len(listings) != 2:
        raise ConfigError(
            f"{Option('model', options.model)} trades two symbols, and the data has {len(listings)}.\n"
            f"Give two files, or pick two with {Option('symbols', 'Y,X')}."
        )


def _peers(options: ForecastOptions, listings: Sequence[Listing]) -> list[tuple[str, ...]]:
    if not (options.crossed or options.trades_spread):
        return [()] * len(listings)
    return [tuple(other.symbol for other in listings if other is not listing) for listing in listings]


def _cross_returns(options: ForecastOptions, listings: Sequence[Listing]) -> CrossReturns | None:
    if options.trades_spread:
        # The legs of a spread join on the date, whenever their markets close.
        return CrossReturns([Listing(listing.symbol) for listing in listings], None)
    if options.crossed and len(listings) > 1:
        return CrossReturns(listings, delay_between(options, listings))
    return None


def _times_of_closes(bars: Sequence[tuple[Ints, Ints]]) -> Ints:
    """Return the local time of each close, from each symbol's rows and times: that of the first symbol with a bar."""
    n_closes = max((int(rows[-1]) + 1 for rows, _ in bars if len(rows)), default=0)
    first_rows, first_times = bars[0]
    if len(first_rows) == n_closes:
        return first_times
    times = np.empty(n_closes, np.int64)
    # Earlier symbols overwrite later ones.
    for rows, symbol_times in reversed(bars):
        times[rows] = symbol_times
    return times


def _first_given_row(listings: Sequence[Listing]) -> int:
    """Return the market's first row at which some symbol is given a weight or a forecast."""
    clock = all_times([listing.times for listing in listings])
    first_rows = [len(clock)]
    for listing in listings:
        given = listing.features.given
        bars = np.flatnonzero(np.isfinite(given.get(Given.WEIGHT, given.get(Given.FORECAST))))
        if len(bars) and listing.times is not None:
            first_rows.append(int(clock.searchsorted(listing.times[bars[0]])))
    return min(first_rows)


def _calendars(options: ForecastOptions, listings: Sequence[Listing]) -> list[Calendar]:
    """Return each model's calendar, or none where some symbol's times are not known in advance."""
    indexes = [listing.times for listing in listings if listing.times is not None]
    if len(indexes) < len(listings):
        return []
    if options.walks_together:
        indexes = [all_times(indexes)]
    elif options.trades_spread:
        indexes = [common_times(indexes)]
    clock = all_times(indexes).as_unit("ns").asi8
    every_row = np.arange(len(clock))
    calendars = []
    for times in indexes:
        rows = every_row
        if len(times) != len(clock):
            rows = clock.searchsorted(times.as_unit("ns").asi8)
        calendars.append(Calendar(rows, wall_times(times), times.tz))
    return calendars
