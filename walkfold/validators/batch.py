"""A faster way through the walk of a regression on lags: many refits in one kernel, and their forecasts in one call."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from walkfold.features import Dataset, Features, RowSet, Sample
from walkfold.predictors import Candidate, Model, State, States
from walkfold.predictors.basis import LagBasis
from walkfold.predictors.least_squares import Solution
from walkfold.predictors.regression import LagModel, LagRegression
from walkfold.utils.arrays import Bools, Floats, Ints, grouped
from walkfold.utils.parallel import map_threads
from walkfold.validators.linear import Design, Windows, log_of, select
from walkfold.validators.log import RefitLog
from walkfold.validators.refit import Fit
from walkfold.validators.tracker import Tracker
from walkfold.validators.walk import SymbolWalk

# Past this many terms LAPACK is faster than the kernels.
_MOST_TERMS = 80
# A batch spans about this many closes, so that its tables stay in the processor's cache.
_CLOSES_PER_BATCH = 20_000
# This bounds the memory of a batch's table of terms.
_MOST_CELLS = 30_000_000


@dataclass(frozen=True, eq=False)
class _ManyModels(Model):
    """One candidate as many refits have fitted it. A state ends in the number of the fit that is in use at its row.

    Attributes
    ----------
    betas : numpy.ndarray
        Shape (n_terms, n_fits), in the terms of the `basis`.
    residual_stds, stops : numpy.ndarray
        For each fit: its standard error, and the first row that it forecasts.
    """

    basis: LagBasis
    betas: Floats
    residual_stds: Floats
    stops: Ints
    reads_day = False

    @property
    def _any_fit(self) -> LagModel:
        return LagModel(Solution((), 0.0, 0), self.basis, self.basis.features)

    def states(self, data: Dataset, rows: RowSet, lookback: int, first: State) -> States:
        features: Features = self.basis.features._replace(lags=lookback)
        # NumPy reads a range one number at a time.
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        in_use = self.stops.searchsorted(numbers, "right") - 1
        # Each column is kept in one piece, since that is how they are read.
        return np.vstack([*features.series_lags(data, rows), features.outside(data, rows), in_use]).T

    def fed(self, states: States, values: Floats) -> States:
        return np.column_stack([self._any_fit.fed(states[:, :-1], values), states[:, -1]])

    def predict(self, states: States, days: Floats) -> Floats:
        betas: Any = self.betas.take(states[:, -1].astype(np.int64), axis=1)
        return np.asarray(self.basis.evaluate(betas, tuple(states.T[:-1])))

    def forecast(self, state: State, day: float) -> float:
        return float(self.predict(np.array([state]), np.array([day]))[0])

    def stds(self, states: States) -> Floats:
        return self.residual_stds[states[:, -1].astype(np.int64)]


class _Fitted(NamedTuple):
    """Some refits, by their numbers, with one fit that stands for them all and with their record."""

    refits: Ints
    fit: Fit | None
    log: RefitLog


class LinearWalk:
    """Finishes the walk of a regression on lags that has all of its bars, and a regular schedule.

    Refits are numbered from 0. One that the kernels cannot be trusted with goes to the ordinary `Refitter`.
    """

    def __init__(self, walk: SymbolWalk, jobs: int) -> None:
        history = walk.history
        self._walk = walk
        self._jobs = jobs
        self._refitter = walk.refitter
        self._data = history.dataset()
        self._closes, self._reasons = walk.planned_refits(len(history))
        stops = history.count_at(self._closes)
        longest = len(history) if walk.options.expanding else walk.window
        self._windows = Windows(np.maximum(stops - longest, 0), stops)
        self._needs_held = ~history.has_opens(self._closes) & self._refitter.has_second_fit
        self._incomplete_rows = np.zeros(0, np.int64)
        if self._data.exogenous:
            self._incomplete_rows = np.flatnonzero(~np.isfinite(self._data.exogenous.table).all(axis=1))

    @staticmethod
    def suits(walk: SymbolWalk) -> bool:
        """Tell whether all of a walk's refits can be placed in advance, and nothing but the model is refitted."""
        if walk.first_fit is None or walk.first_fit >= len(walk.history):
            return False
        volatility = walk.member.volatility
        if volatility and volatility.garch:
            return False
        # A model that cannot be iterated is refitted out of turn when the opens cease.
        return walk.refitter.iterates or not len(walk.history.losing_opens(walk.first_fit + 1))

    def run(self) -> RefitLog:
        """Fill in the walk's forecasts, and return the record of its refits."""
        self._walk.prepare()
        outcomes = [
            fitted for batch in map_threads(self._refit_together, self._batches(), self._jobs) for fitted in batch
        ]
        is_left = np.ones(len(self._closes), dtype=bool)
        for fitted in outcomes:
            is_left[fitted.refits] = False
        outcomes += map(self._refit_alone, np.flatnonzero(is_left).tolist())

        with_model = [fitted for fitted in outcomes if fitted.fit]
        if with_model:
            # A model is in use until the next refit that gives one.
            successes = np.sort(np.concatenate([fitted.refits for fitted in with_model]))
            ends = np.zeros_like(self._closes)
            ends[successes] = np.r_[self._closes[successes[1:]], len(self._walk.history)]
            map_threads(partial(self._forecast, ends), with_model, self._jobs)
        self._walk.fill_volatility(len(self._walk.history))
        return RefitLog.joined([fitted.log for fitted in outcomes])

    def _usable(self, refits: Ints, lookback: int, overlap: int) -> Windows:
        """Return some windows from their first row that has its lags and all of its features.

        The kernels need unbroken rows, so only rows at the front may be dropped. A window with a gap further on is
        left empty.
        """
        starts, stops = self._windows.take(refits)
        starts = np.maximum(starts, overlap)
        incomplete = self._incomplete_rows + overlap
        if len(incomplete):
            count_to_stop = incomplete.searchsorted(stops)
            count_within = count_to_stop - incomplete.searchsorted(starts)
            after_last = np.where(count_within > 0, incomplete[count_to_stop - 1] + 1, starts)
            starts = np.where(after_last - starts == count_within, after_last, stops)
        return Windows(np.minimum(np.maximum(starts, lookback + overlap), stops), stops)

    def _batches(self) -> list[Ints]:
        """Group the refits that have unbroken windows and the same candidates into runs of a handy length."""
        every_refit = np.arange(len(self._closes))
        starts, stops = self._usable(every_refit, 0, self._walk.options.bars_ahead - 1)
        groups = [every_refit[starts < stops]]
        if self._data.peer_returns:
            # The candidates depend on which peers moved.
            moves_before = np.pad((self._data.peer_returns.returns != 0).cumsum(axis=0), ((1, 0), (0, 0)))
            has_moved = moves_before[stops[groups[0]]] > moves_before[starts[groups[0]]]
            by_peers = grouped(zip(map(bytes, has_moved), groups[0].tolist(), strict=True))
            groups = [np.array(refits) for refits in by_peers.values()]
        batches = []
        for refits in groups:
            while len(refits):
                # Spanning a whole window or more, a batch builds no row's terms more than twice.
                span = max(_CLOSES_PER_BATCH, stops[refits[0]] - starts[refits[0]])
                count = stops[refits].searchsorted(stops[refits[0]] + span)
                batches.append(refits[:count])
                refits = refits[count:]
        return batches

    def _sample(self, refits: Ints) -> Sample:
        """Return the rows of all of some windows."""
        starts, stops = self._windows.take(refits)
        return self._walk.sample(int(self._closes[refits[-1]]), rows=int(stops[-1] - starts[0]))

    def _refit_together(self, refits: Ints) -> list[_Fitted]:
        """Select on a batch of windows, and then fit each candidate to all of those that chose it.

        Windows with no choice, or an unsound fit, are left out.
        """
        predictor = cast(LagRegression, self._refitter.predictor.settle(self._sample(refits[:1]).complete()))
        candidates = predictor.candidates()
        sample = self._sample(refits)
        most_terms = max(candidate.terms for candidate in candidates)
        if most_terms > _MOST_TERMS or most_terms * len(sample) > _MOST_CELLS:
            return []
        windows = self._usable(refits, predictor.lookback, sample.overlap)
        selection = select(predictor, self._refitter.selector, sample, windows)

        outcomes = []
        for choice in np.unique(selection.choices[selection.choices >= 0]).tolist():
            choosing = np.flatnonzero(selection.choices == choice)
            fit, is_sound = self._fit_together(predictor, sample, refits[choosing], choice)
            choosing = choosing[is_sound]
            if not len(choosing):
                continue
            fitted = refits[choosing]
            starts, stops = self._windows.take(fitted)
            model = cast(_ManyModels, fit.model)
            coefficients: Any = model.basis.raw_coefficients(cast(Any, model.betas))
            bounds = {"last": stops - 1, "first": starts, "reason": self._reasons[fitted]}
            outcomes.append(_Fitted(fitted, fit, log_of(bounds, candidates, selection.take(choosing), coefficients)))
        return outcomes

    def _fit_together(self, predictor: LagRegression, sample: Sample, refits: Ints, choice: int) -> tuple[Fit, Bools]:
        """Fit one candidate to some windows, with any second fits. Return those that are sound, and which they are."""
        candidate = predictor.candidates()[choice]
        samples = [sample]
        if self._needs_held[refits].any():
            samples += self._refitter.held_samples(sample)
        models = [self._fit_windows(predictor, relabelled, refits, candidate) for relabelled in samples]
        is_sound = np.isfinite(np.sum([model.residual_stds for model in models], axis=0))
        fits = []
        for model in models:
            sound = _ManyModels(
                model.basis, model.betas[:, is_sound], model.residual_stds[is_sound], model.stops[is_sound]
            )
            fits.append(Fit(sound, sample, choice, candidate.lookback, calibration=(0.0, 1.0)))
        return replace(fits[0], held=tuple(fits[1:])), is_sound

    def _fit_windows(self, predictor: LagRegression, sample: Sample, refits: Ints, candidate: Candidate) -> _ManyModels:
        sample = sample.with_lags(candidate.lookback)
        windows = self._usable(refits, candidate.lookback, sample.overlap)
        basis = predictor.basis(sample, candidate)
        *betas, squared_errors = Design(basis, sample, windows).fit(windows).T
        degrees_of_freedom = np.maximum(windows.sizes - candidate.terms, 1)
        return _ManyModels(basis, np.array(betas), np.sqrt(squared_errors / degrees_of_freedom), windows.stops)

    def _refit_alone(self, refit: int) -> _Fitted:
        refits = np.array([refit])
        record, fit = self._refitter.refit(self._sample(refits), self._reasons[refit], bool(self._needs_held[refit]))
        return _Fitted(refits, fit, RefitLog.of([record]))

    def _forecast(self, ends: Ints, fitted: _Fitted) -> None:
        """Forecast from the close of each of some refits until its end, which `ends` has for every refit."""
        walk = self._walk
        firsts = self._closes[fitted.refits]
        counts = ends[fitted.refits] - firsts
        closes: RowSet = range(firsts[0], firsts[-1] + counts[-1])
        if len(closes) != counts.sum():
            closes = np.arange(counts.sum()) + np.repeat(firsts - (counts.cumsum() - counts), counts)
        mean_returns = walk.history.mean_return(firsts, self._windows.take(fitted.refits).sizes)
        window_means = np.repeat(walk.options.bars_ahead * mean_returns, counts)

        tracker = Tracker(walk.options, cast(Fit, fitted.fit), close=0, rows=0, window_mean=window_means)
        stretch = tracker.stretch(walk.history, closes, walk.first_fit)
        table = tracker.forecasts(stretch, self._refitter.iterates, walk.history.differences)
        walk.member.forecasts.put(closes, table)
