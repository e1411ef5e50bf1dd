"""Walk a linear model over a whole series at once, to the forecasts that `Forecaster.step` would make bar by bar."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from walkfold.features import History, Known
from walkfold.feeds import Bars
from walkfold.feeds.times import wall_times
from walkfold.predictors.base import FeatureModel, FeaturePredictor
from walkfold.utils.arrays import Bools, Floats, Ints, grouped, objects
from walkfold.validators.forecaster import BARS_WITHOUT_OPEN, ROUNDING_NOISE, VOLATILITY_SPAN, Forecaster
from walkfold.validators.forecasts import COLUMNS, Forecasts
from walkfold.validators.linear import MOST_TERMS, Design, Selection, Term, log_of, select
from walkfold.validators.log import RefitLog
from walkfold.validators.refit import Refit
from walkfold.validators.schedules import RegularSchedule

_Betas = dict[Term, Floats]


class BatchForecaster(Forecaster):
    """A forecaster that can be handed all of its bars together. Each value still depends on the past alone."""

    def can_batch(self, bars: Bars) -> bool:
        """Tell whether the model is linear, and its refits can be placed in advance.

        Parameters
        ----------
        bars : Bars
            The symbol's, with the opens at which orders fill.
        """
        if not (self.warmup and self.warmup.rows < len(bars) and isinstance(self._schedule, RegularSchedule)):
            return False
        # A model that cannot be iterated is refitted out of turn when the opens cease.
        ceases = np.any(np.diff(_has_opens(bars)[self.warmup.rows :].astype(np.int8)) < 0)
        return self._refitter.predictor.is_linear and not self._garch and (self._refitter.iterates or not ceases)

    def walk(self, bars: Bars, others: Floats, jobs: int, counts: dict[Any, Floats] | None) -> Forecasts:
        """Make every forecast.

        Parameters
        ----------
        bars : Bars
            Those for which `can_batch` holds.
        others : numpy.ndarray
            For each of them, the other symbols' returns that became known over it.
        jobs : int
            The cores to use.
        counts : dict or None
            Keeps the bars per year of each calendar for other symbols. With None, the volatility is left NaN.
        """
        times, closes, values = wall_times(bars.times), bars.close, np.log(bars.close[1:] / bars.close[:-1])
        known = Known(bars.features.names, bars.features.origins, bars.features.values) if bars.features else None
        self._history = History.whole(self.symbol, self.peers, times[1:], values, closes[1:], others[1:], known)
        self._known = known.table if known else np.zeros((len(bars), 0))
        self._design = Design(values, self._ahead, self._known, others[1:], self._reach, jobs)
        first = self.warmup.rows if self.warmup else 0
        reason, later = cast(RegularSchedule, self._schedule).refits_after(times[first:])
        self._stops, has_opens = first + np.r_[0, later], _has_opens(bars)
        self._reasons = objects(["start", reason])[np.minimum(np.arange(len(self._stops)), 1)]
        self._starts = np.maximum(self._stops - (len(bars) if self.options.expanding else self._window()), 0)
        self._needs_held = ~has_opens[self._stops] & (not self._refitter.iterates)
        # By refit: the coefficients of the fit and of the second fit, and the standard error.
        self._betas: tuple[_Betas, _Betas] = ({}, {})
        self._stds, self._is_fitted = np.full(len(self._stops), np.nan), np.zeros(len(self._stops), dtype=bool)
        logs = [log for refits in self._alike(others[1:]) for log in self._refit_together(refits)]
        logs.append(RefitLog.of([self._refit_alone(refit) for refit in np.flatnonzero(~self._is_fitted).tolist()]))
        lines = self._lines(closes, values, has_opens[first:])
        if counts is not None:
            variances = pd.Series(values**2).ewm(span=VOLATILITY_SPAN).mean().to_numpy()[first - 1 :]
            lines[:, -1] = np.sqrt(variances * (self.options.bars_per_year or self._bars_per_year(times, counts)))
        return Forecasts(lines, first, self.warmup, RefitLog.joined(logs), self.default_refit)

    def _first_complete(self, overlap: int) -> Ints:
        """Return each window's first row that has its features, or its end if a later one lacks them."""
        starts = np.maximum(self._starts, overlap)
        lacking = np.flatnonzero(~np.isfinite(self._known).all(axis=1)) + overlap
        if not len(lacking):
            return np.asarray(starts)
        before, within = lacking.searchsorted(starts), lacking.searchsorted(self._stops)
        after_last = np.where(within > before, lacking[within - 1] + 1, starts)
        return np.asarray(np.where(after_last - starts == within - before, after_last, self._stops))

    def _alike(self, others: Floats) -> list[Ints]:
        """Group the refits whose windows are unbroken by which of the other symbols moved in them."""
        starts = self._first_complete(self._ahead - 1)
        usable = np.flatnonzero(starts < self._stops)
        if not self.peers:
            return [usable] if len(usable) else []
        moves = np.pad((others != 0).cumsum(axis=0), ((1, 0), (0, 0)))
        moved = moves[self._stops[usable]] > moves[starts[usable]]
        return list(map(np.array, grouped(zip(map(bytes, moved), usable.tolist(), strict=True)).values()))

    def _seek(self, refit: int) -> Any:
        self._history.seek(int(self._stops[refit]))
        return self._sample(None)

    def _refit_together(self, refits: Ints) -> list[RefitLog]:
        predictor, overlap = self._refitter.predictor.settle(self._seek(int(refits[0])).complete()), self._ahead - 1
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
        record, fit = self._refitter.refit(self._seek(refit), self._reasons[refit], bool(self._needs_held[refit]))
        if fit is not None:
            for betas, model in zip(self._betas, (part.model for part in (fit, *fit.held)), strict=False):
                terms, named = self._design.terms(cast(FeatureModel, model).features), model.coefficients()
                self._keep(betas, refit, terms, [named[term.name] for term in terms])
            std = fit.model.std(())
            self._stds[refit], self._is_fitted[refit] = math.nan if std is None else std, True
        return record

    def _lines(self, closes: Floats, values: Floats, has_opens: Bools) -> Floats:
        """Forecast at every close, each with the latest refit that gave a model."""
        first, fitted = int(self._stops[0]), np.flatnonzero(self._is_fitted)
        lines = np.full((len(COLUMNS), len(closes) - first), np.nan)
        if not len(fitted):
            return lines.T
        begin = int(self._stops[fitted[0]])
        lasts, made = (
            np.diff(self._stops[fitted], append=len(closes)),
            dict(zip(COLUMNS, lines[:, begin - first :], strict=True)),
        )

        def forecast(betas: _Betas, following: Floats | None = None) -> Floats:
            total = np.zeros(len(closes) - begin)
            for term, beta in betas.items():
                total += beta[fitted].repeat(lasts) * self._design.at_closes(term, begin, following)
            return total

        made["level"][:] = made["change"][:] = made["traded"][:] = level = forecast(self._betas[0])
        if (at_close := ~has_opens[begin - first :]).any():
            held = forecast(self._betas[0], level) if self._refitter.iterates else forecast(self._betas[1])
            made["traded"][at_close] = held[at_close]
        for name in ("change", "traded"):
            made[name][np.abs(made[name]) < ROUNDING_NOISE] = 0.0
        starts, stops = self._starts[fitted], self._stops[fitted]
        means = self._ahead * ((np.log(closes[stops] / closes[starts + 1]) + values[starts]) / (stops - starts))
        made["std"][:], made["window_mean"][:] = self._stds[fitted].repeat(lasts), means.repeat(lasts)
        lines[:-1, begin - first :][:, ~np.isfinite(level)] = np.nan
        return lines.T

    def _bars_per_year(self, times: Ints, counts: dict[Any, Floats]) -> Floats:
        """Return the count at each decision, judged on the same bars as it is one bar at a time."""
        first = int(self._stops[0])
        key = (hash(times.tobytes()), first)
        if key not in counts:
            reviews = sorted({*self._reviews(len(times)), first + 1})
            found = []
            for bars in reviews:
                self._history.seek(bars - 1)
                self._review_frequency(bars, afresh=bars == first + 1)
                found.append(self.frequency.bars_per_year)
            counts[key] = np.array(found)[np.searchsorted(reviews, np.arange(first, len(times)) + 1, "right") - 1]
        return counts[key]


def _has_opens(bars: Bars) -> Bools:
    """Mark the closes at which `PriceState.has_opens` holds."""
    numbers = np.arange(len(bars))
    latest = np.maximum.accumulate(np.where((bars.open > 0) & (bars.open != bars.close), numbers, -BARS_WITHOUT_OPEN))
    return np.asarray(numbers - latest < BARS_WITHOUT_OPEN)
