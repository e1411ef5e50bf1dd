"""A faster way through a linear model's walk: all of its refits in one kernel, and all its forecasts in one sum."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from walkfold.features import Sample
from walkfold.predictors.base import FeatureModel, FeaturePredictor
from walkfold.utils.arrays import Bools, Floats, Ints, grouped
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.linear import MOST_TERMS, Design, Selection, Term, log_of, select
from walkfold.validators.log import RefitLog
from walkfold.validators.refit import Refit
from walkfold.validators.tracker import ROUNDING_NOISE
from walkfold.validators.walk import SymbolWalk

_Betas = dict[Term, Floats]


class LinearWalk:
    """Finishes the walk of a model of returns that has all of its bars, and a regular schedule.

    On returns, the number of a close is also the number of values known at it, and so the end of its window.
    """

    def __init__(self, walk: SymbolWalk, jobs: int) -> None:
        history = walk.history
        data = history.dataset()
        self._walk = walk
        self._refitter = walk.refitter
        self._ahead = walk.options.bars_ahead
        self._exogenous = data.exogenous.table if data.exogenous else np.zeros((len(history), 0))
        self._peer_returns = data.peer_returns.returns if data.peer_returns else np.zeros((len(data), 0))
        labels = walk.target.labels(data.values)
        self._design = Design(data.values, labels, self._exogenous, self._peer_returns, walk.reach, jobs)
        self._stops, self._reasons = walk.planned_refits(len(history))
        self._starts = np.maximum(self._stops - (len(history) if walk.options.expanding else walk.window), 0)
        self._needs_held = ~history.has_opens(self._stops) & (not self._refitter.iterates)
        # By refit: the coefficients of the fit and of the second fit, and the standard error.
        self._betas: tuple[_Betas, _Betas] = ({}, {})
        self._stds = np.full(len(self._stops), np.nan)
        self._is_fitted = np.zeros(len(self._stops), dtype=bool)

    @staticmethod
    def suits(walk: SymbolWalk) -> bool:
        """Tell whether all of a walk's refits can be placed in advance, and nothing but the model is refitted."""
        volatility = walk.member.volatility
        if walk.first_fit is None or walk.first_fit >= len(walk.history) or (volatility and volatility.garch):
            return False
        # A model that cannot be iterated is refitted out of turn when the opens cease.
        return walk.refitter.iterates or not len(walk.history.losing_opens(walk.first_fit + 1))

    def run(self) -> RefitLog:
        """Fill in the walk's forecasts, and return the record of its refits."""
        self._walk.prepare()
        logs = [log for refits in self._alike(self._peer_returns) for log in self._refit_together(refits)]
        logs.append(RefitLog.of([self._refit_alone(refit) for refit in np.flatnonzero(~self._is_fitted).tolist()]))
        if self._is_fitted.any():
            self._forecast()
        self._walk.fill_volatility(len(self._walk.history))
        return RefitLog.joined(logs)

    def _first_complete(self, overlap: int) -> Ints:
        """Return each window's first row that has its features, or its end if a later one lacks them."""
        starts = np.maximum(self._starts, overlap)
        lacking = np.flatnonzero(~np.isfinite(self._exogenous).all(axis=1)) + overlap
        if not len(lacking):
            return np.asarray(starts)
        before, within = lacking.searchsorted(starts), lacking.searchsorted(self._stops)
        after_last = np.where(within > before, lacking[within - 1] + 1, starts)
        return np.asarray(np.where(after_last - starts == within - before, after_last, self._stops))

    def _alike(self, peer_returns: Floats) -> list[Ints]:
        """Group the refits whose windows are unbroken by which of the other symbols moved in them."""
        starts = self._first_complete(self._ahead - 1)
        usable = np.flatnonzero(starts < self._stops)
        if not peer_returns.shape[1]:
            return [usable] if len(usable) else []
        moves = np.pad((peer_returns != 0).cumsum(axis=0), ((1, 0), (0, 0)))
        moved = moves[self._stops[usable]] > moves[starts[usable]]
        return list(map(np.array, grouped(zip(map(bytes, moved), usable.tolist(), strict=True)).values()))

    def _sample(self, refit: int) -> Sample:
        return self._walk.sample(int(self._stops[refit]), int(self._stops[refit] - self._starts[refit]))

    def _refit_together(self, refits: Ints) -> list[RefitLog]:
        predictor, overlap = self._refitter.predictor.settle(self._sample(int(refits[0])).complete()), self._ahead - 1
        candidates = predictor.candidates()
        if max(candidate.terms for candidate in candidates) > MOST_TERMS:
            return []
        features = [cast(FeaturePredictor, predictor).features_of(candidate) for candidate in candidates]
        models, complete = list(map(self._design.terms, features)), self._first_complete(overlap)
        starts = np.maximum(complete[refits], predictor.lookback + overlap)
        found = select(self._design, self._refitter.selector, models, overlap, starts, self._stops[refits])
        logs = []
        for choice in np.unique(found.choices[found.choices >= 0]).tolist():
            lines, terms = np.flatnonzero(found.choices == choice), models[choice]
            fits, is_sound = self._fit_together(refits[lines], terms, candidates[choice].lookback)
            if (lines := lines[is_sound]).size:
                done, names = refits[lines], ["intercept", *features[choice].names]
                windows = {"last": self._stops[done] - 1, "first": self._starts[done], "reason": self._reasons[done]}
                order = [[term.name for term in terms].index(name) for name in names]
                curves = Selection._make(table[lines] for table in found)
                logs.append(log_of(windows, candidates, curves, names, fits[is_sound][:, order]))
        return logs

    def _fit_together(self, refits: Ints, terms: list[Term], lookback: int) -> tuple[Floats, Bools]:
        """Fit one candidate to some windows, and keep those fits that are sound."""
        stops, overlap = self._stops[refits], self._ahead - 1
        starts = np.maximum(self._first_complete(overlap)[refits], lookback + overlap)
        fits = [self._design.fit(terms, overlap, starts, stops)]
        is_sound = np.isfinite(fits[0][:, -1])
        if self._needs_held[refits].any():
            later = np.maximum(self._first_complete(overlap + 1)[refits], lookback + overlap + 1)
            fits.append(self._design.fit(terms, overlap + 1, later, stops))
            is_sound &= np.isfinite(fits[1][:, -1])
        for betas, fit in zip(self._betas, fits, strict=False):
            self._keep(betas, refits[is_sound], terms, fit[is_sound, :-1].T)
        self._stds[refits[is_sound]] = np.sqrt(fits[0][:, -1] / (stops - starts - len(terms)))[is_sound]
        self._is_fitted[refits[is_sound]] = True
        return fits[0], is_sound

    def _keep(self, betas: _Betas, refits: Any, terms: Sequence[Term], values: Any) -> None:
        for term, value in zip(terms, values, strict=True):
            if term not in betas:
                betas[term] = np.zeros(len(self._stops))
            betas[term][refits] = value

    def _refit_alone(self, refit: int) -> Refit:
        record, fit = self._refitter.refit(self._sample(refit), self._reasons[refit], bool(self._needs_held[refit]))
        if fit is not None:
            for betas, model in zip(self._betas, (part.model for part in (fit, *fit.held)), strict=False):
                terms, named = self._design.terms(cast(FeatureModel, model).features), model.coefficients()
                self._keep(betas, refit, terms, [named[term.name] for term in terms])
            std = fit.model.std(())
            self._stds[refit], self._is_fitted[refit] = math.nan if std is None else std, True
        return record

    def _forecast(self) -> None:
        """Forecast at every close, each with the latest refit that gave a model."""
        history = self._walk.history
        fitted = np.flatnonzero(self._is_fitted)
        starts, stops = self._starts[fitted], self._stops[fitted]
        closes = range(int(stops[0]), len(history))
        lengths = np.diff(stops, append=len(history))
        table = self._walk.member.forecasts.rows(closes)
        columns = dict(zip(COLUMNS, table.T, strict=True))

        def forecast(betas: _Betas, following: Floats | None = None) -> Floats:
            total = np.zeros(len(closes))
            for term, beta in betas.items():
                total += beta[fitted].repeat(lengths) * self._design.at_closes(term, closes.start, following)
            return total

        levels = forecast(self._betas[0])
        columns["level"][:] = columns["change"][:] = columns["traded"][:] = levels
        fills_at_close = ~history.has_opens(slice(closes.start, None))
        if fills_at_close.any():
            held = forecast(self._betas[0], levels) if self._refitter.iterates else forecast(self._betas[1])
            columns["traded"][fills_at_close] = held[fills_at_close]
        for name in ("change", "traded"):
            columns[name][np.abs(columns[name]) < ROUNDING_NOISE] = 0.0
        means = np.log(history.closes[stops] / history.closes[starts]) / (stops - starts)
        columns["window_mean"][:] = (self._ahead * means).repeat(lengths)
        columns["std"][:] = self._stds[fitted].repeat(lengths)
        table[~np.isfinite(levels)] = np.nan
