"""A faster way through a linear model's walk: all of its refits in one kernel, and all its forecasts in one sum."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from walkfold.features import Sample
from walkfold.predictors.base import FeatureModel, FeaturePredictor, Model
from walkfold.utils.arrays import Bools, Floats, Ints, grouped
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.linear import MOST_TERMS, Design, Term, log_of, select
from walkfold.validators.log import RefitLog
from walkfold.validators.refit import Refit
from walkfold.validators.tracker import ROUNDING_NOISE
from walkfold.validators.walk import SymbolWalk

_Betas = dict[Term, Floats]
"""Each term's coefficient at every refit, with 0 where the chosen model lacks the term."""


class LinearWalk:
    """Finishes the walk of a model of returns that has all of its bars, and a regular schedule.

    On returns, the number of a close is also the number of values known at it, and so the end of its window.
    Refits are numbered from 0. One that the kernels cannot be trusted with goes to the ordinary `Refitter`.
    """

    def __init__(self, walk: SymbolWalk, jobs: int) -> None:
        history = walk.history
        data = history.dataset()
        self._walk = walk
        self._refitter = walk.refitter
        self._ahead = walk.options.bars_ahead
        self._exogenous = np.zeros((len(history), 0))
        if data.exogenous:
            self._exogenous = data.exogenous.table
        self._peer_returns = np.zeros((len(data), 0))
        if data.peer_returns:
            self._peer_returns = data.peer_returns.returns
        labels = walk.target.labels(data.values)
        self._design = Design(data.values, labels, self._exogenous, self._peer_returns, walk.reach, jobs)
        self._stops, self._reasons = walk.planned_refits(len(history))
        window = len(history) if walk.options.expanding else walk.window
        self._starts = np.maximum(self._stops - window, 0)
        self._needs_held = ~history.has_opens(self._stops) & (not self._refitter.iterates)
        self._betas: _Betas = {}
        # Those of the second fit, on the return that a position holds if it is filled at the next close.
        self._held_betas: _Betas = {}
        self._stds = np.full(len(self._stops), np.nan)
        self._is_fitted = np.zeros(len(self._stops), dtype=bool)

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
        logs = []
        for refits in self._batches():
            logs += self._refit_together(refits)
        remaining = np.flatnonzero(~self._is_fitted).tolist()
        logs.append(RefitLog.of([self._refit_alone(refit) for refit in remaining]))
        if self._is_fitted.any():
            self._forecast()
        self._walk.fill_volatility(len(self._walk.history))
        return RefitLog.joined(logs)

    def _first_complete(self, overlap: int) -> Ints:
        """Return each window's first row that has all of its features.

        The kernels need unbroken rows, so only rows at the front may be dropped. A window with a gap further on is
        given its own end, which leaves it empty.
        """
        starts = np.maximum(self._starts, overlap)
        incomplete = np.flatnonzero(~np.isfinite(self._exogenous).all(axis=1)) + overlap
        if not len(incomplete):
            return np.asarray(starts)
        count_to_stop = incomplete.searchsorted(self._stops)
        count_within = count_to_stop - incomplete.searchsorted(starts)
        after_last = np.where(count_within > 0, incomplete[count_to_stop - 1] + 1, starts)
        are_all_in_front = after_last - starts == count_within
        return np.asarray(np.where(are_all_in_front, after_last, self._stops))

    def _first_rows(self, refits: Ints, lookback: int, overlap: int) -> Ints:
        """Return the first row of some windows that has both its features and its lags."""
        return np.asarray(np.maximum(self._first_complete(overlap)[refits], lookback + overlap))

    def _batches(self) -> list[Ints]:
        """Group the refits that have unbroken windows by which peers moved in them, and so by their candidates."""
        starts = self._first_complete(self._ahead - 1)
        usable = np.flatnonzero(starts < self._stops)
        if not len(usable):
            return []
        if not self._peer_returns.shape[1]:
            return [usable]
        moves_before = np.pad((self._peer_returns != 0).cumsum(axis=0), ((1, 0), (0, 0)))
        has_moved = moves_before[self._stops[usable]] > moves_before[starts[usable]]
        by_peers = grouped(zip(map(bytes, has_moved), usable.tolist(), strict=True))
        return [np.array(refits) for refits in by_peers.values()]

    def _sample(self, refit: int) -> Sample:
        stop = int(self._stops[refit])
        return self._walk.sample(stop, rows=stop - int(self._starts[refit]))

    def _refit_together(self, refits: Ints) -> list[RefitLog]:
        """Select on a batch of windows, and then fit each candidate to all of those that chose it.

        Returns a log for each such candidate. Windows with no choice, or an unsound fit, stay unfitted.
        """
        predictor = self._refitter.predictor.settle(self._sample(int(refits[0])).complete())
        candidates = predictor.candidates()
        if max(candidate.terms for candidate in candidates) > MOST_TERMS:
            return []
        features = [cast(FeaturePredictor, predictor).features_of(candidate) for candidate in candidates]
        models = [self._design.terms(columns) for columns in features]
        overlap = self._ahead - 1
        starts = self._first_rows(refits, predictor.lookback, overlap)
        selection = select(self._design, self._refitter.selector, models, overlap, starts, self._stops[refits])

        logs = []
        for choice in np.unique(selection.choices[selection.choices >= 0]).tolist():
            choosing = np.flatnonzero(selection.choices == choice)
            fits, is_sound = self._fit_together(refits[choosing], models[choice], candidates[choice].lookback)
            choosing = choosing[is_sound]
            if not len(choosing):
                continue
            fitted = refits[choosing]
            windows = {"last": self._stops[fitted] - 1, "first": self._starts[fitted], "reason": self._reasons[fitted]}
            # The kernels put the outside features before the lags, and the log puts them after.
            names = ["intercept", *features[choice].names]
            kernel_names = [term.name for term in models[choice]]
            betas = fits[is_sound][:, [kernel_names.index(name) for name in names]]
            logs.append(log_of(windows, candidates, selection.take(choosing), names, betas))
        return logs

    def _fit_together(self, refits: Ints, terms: list[Term], lookback: int) -> tuple[Floats, Bools]:
        """Fit one candidate to some windows, and store the fits that are sound.

        Returns all the fits, as `Design.fit` gives them, and which are sound.
        """
        overlap = self._ahead - 1
        starts = self._first_rows(refits, lookback, overlap)
        stops = self._stops[refits]
        fits = self._design.fit(terms, overlap, starts, stops)
        squared_errors = fits[:, -1]
        is_sound = np.isfinite(squared_errors)
        if self._needs_held[refits].any():
            # The second fit has the same labels, with its terms read one bar earlier.
            held_starts = self._first_rows(refits, lookback, overlap + 1)
            held_fits = self._design.fit(terms, overlap + 1, held_starts, stops)
            is_sound &= np.isfinite(held_fits[:, -1])
            self._store(self._held_betas, refits[is_sound], terms, held_fits[is_sound, :-1].T)
        sound_refits = refits[is_sound]
        self._store(self._betas, sound_refits, terms, fits[is_sound, :-1].T)
        degrees_of_freedom = stops - starts - len(terms)
        self._stds[sound_refits] = np.sqrt(squared_errors / degrees_of_freedom)[is_sound]
        self._is_fitted[sound_refits] = True
        return fits, is_sound

    def _store(self, betas: _Betas, refits: Any, terms: Sequence[Term], values: Any) -> None:
        for term, value in zip(terms, values, strict=True):
            if term not in betas:
                betas[term] = np.zeros(len(self._stops))
            betas[term][refits] = value

    def _refit_alone(self, refit: int) -> Refit:
        """Make one refit the ordinary way, and store its coefficients with the others."""
        record, fit = self._refitter.refit(self._sample(refit), self._reasons[refit], bool(self._needs_held[refit]))
        if fit is None:
            return record
        self._store_model(self._betas, refit, fit.model)
        if fit.held:
            self._store_model(self._held_betas, refit, fit.held[0].model)
        std = fit.model.std(())
        self._stds[refit] = math.nan if std is None else std
        self._is_fitted[refit] = True
        return record

    def _store_model(self, betas: _Betas, refit: int, model: Model) -> None:
        terms = self._design.terms(cast(FeatureModel, model).features)
        coefficients = model.coefficients()
        self._store(betas, refit, terms, [coefficients[term.name] for term in terms])

    def _forecast(self) -> None:
        """Forecast at every close, each with the latest refit that gave a model."""
        history = self._walk.history
        fitted = np.flatnonzero(self._is_fitted)
        starts = self._starts[fitted]
        stops = self._stops[fitted]
        closes = range(int(stops[0]), len(history))
        closes_per_refit = np.diff(stops, append=len(history))
        table = self._walk.member.forecasts.rows(closes)
        columns = dict(zip(COLUMNS, table.T, strict=True))

        def forecast(betas: _Betas, next_values: Floats | None = None) -> Floats:
            total = np.zeros(len(closes))
            for term, beta in betas.items():
                total += beta[fitted].repeat(closes_per_refit) * self._design.at_closes(term, closes.start, next_values)
            return total

        levels = forecast(self._betas)
        for name in ("level", "change", "traded"):
            columns[name][:] = levels
        fills_at_close = ~history.has_opens(slice(closes.start, None))
        if fills_at_close.any():
            held = forecast(self._betas, next_values=levels) if self._refitter.iterates else forecast(self._held_betas)
            columns["traded"][fills_at_close] = held[fills_at_close]
        for name in ("change", "traded"):
            columns[name][np.abs(columns[name]) < ROUNDING_NOISE] = 0.0
        mean_returns = np.log(history.closes[stops] / history.closes[starts]) / (stops - starts)
        columns["window_mean"][:] = (self._ahead * mean_returns).repeat(closes_per_refit)
        columns["std"][:] = self._stds[fitted].repeat(closes_per_refit)
        table[~np.isfinite(levels)] = np.nan
