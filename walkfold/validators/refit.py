"""One refit: choose a candidate inside the window, and fit it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, FitError, ModelError, describe
from walkfold.features import Exogenous, Sample, take
from walkfold.predictors import Candidate, Model, Predictor, State, make_predictor
from walkfold.predictors.least_squares import solve
from walkfold.utils.arrays import Floats
from walkfold.validators.selection import Curve, Selector

IMPORTANCE = "importance of "
"""Starts the name of a term that is a permutation importance, and not a coefficient."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, with what it takes to rebuild it.

    Attributes
    ----------
    model : Model
        What the predictor's `fit` returned.
    sample : Sample
        The whole window, with any rows that lack the candidate's lags.
    position : int
        The candidate's place among those of the predictor, once settled on that window.
    lookback : int
        How many values before a row that candidate needs.
    calibration : tuple of float
        The intercept and the slope that put a prediction of its label into a return.
    held : tuple of Fit
        Second fits of the same candidate, for orders that fill at the next close. The first is to the label one bar
        later, which is what such a position holds. On price another is to that next close, its entry price.
    """

    model: Model
    sample: Sample
    position: int
    lookback: int
    calibration: tuple[float, float]
    held: tuple["Fit", ...] = ()

    def calibrated(self, predictions: Floats) -> Floats:
        intercept, slope = self.calibration
        return intercept + slope * predictions

    @property
    def state(self) -> State:
        """The model's state at the end of its window."""
        return self.model.state_after(self.sample, self.lookback)


@dataclass(frozen=True, slots=True, eq=False)
class Refit:
    """The record of one refit.

    Attributes
    ----------
    reason : str
        What the schedule gave as its reason, or ``"start"`` for the first.
    first, last : int
        The window's first and last target, counted from the start of the series.
    curve : Curve or None
        Every candidate's score. None if the refit failed before they were scored.
    choice : Candidate or None
        The one that was fitted. None if the refit failed.
    score : float
        The choice's score on the curve, or NaN if it has none.
    coefficients : mapping
        The fitted numbers, by name.
    error : str
        Why it failed; empty if it did not.
    """

    reason: str
    first: int
    last: int
    curve: Curve | None = None
    choice: Candidate | None = None
    score: float = math.nan
    coefficients: Mapping[str, float] = field(default_factory=dict)
    error: str = ""


class Refitter:
    """Selection and fitting. A refit depends only on the sample that it is given."""

    def __init__(self, options: ForecastOptions) -> None:
        self.predictor = make_predictor(options, Selector)
        self.lookback = self.predictor.lookback
        self._on_price = options.on == "price"
        # Whether its models can be fed their own forecasts, to look past the next bar.
        forecasts_next_value = options.bars_ahead == 1 and not (options.has_other_target or self.predictor.classifies)
        self.iterates = forecasts_next_value and options.all_features == ()
        # A label of the user's own belongs to its row, and cannot be moved to the one before.
        self.has_second_fit = not (self.iterates or options.has_own_target)
        self.selector = Selector(options, self.predictor)

    def check(self, rows: int) -> None:
        """Refuse options that cannot work on windows of some size."""
        self.selector.check(self.predictor, rows)

    def refit(self, sample: Sample, reason: str, held: bool = False) -> tuple[Refit, Fit | None]:
        """Select and fit. A failure is returned in the record, unless the options themselves are at fault.

        Parameters
        ----------
        held : bool
            Whether orders fill at the next close, so that a model that cannot be iterated needs a second fit.
        """
        first = sample.offset + int(sample.window_rows[0])
        last = sample.offset + int(sample.window_rows[-1])
        curve = None
        try:
            usable = sample.complete()
            _require_rows(sample, usable)
            predictor = self.predictor.settle(usable)
            curve = self.selector.score(predictor, usable)
            position = self.selector.choose(curve)
            if position is None:
                first_failure = next(iter(curve.failures.values()), "overflow")
                raise FitError(f"no candidate could be scored: {first_failure}")
            choice = curve.candidates[position]
            fit = self._fit_with_held(predictor, sample, position, held and self.has_second_fit)
            _require_finite_forecast(fit, usable)
            coefficients = self._logged_terms(fit.model, predictor, usable, choice)
        except (ConfigError, ModelError, MemoryError):
            raise
        except Exception as error:
            return Refit(reason, first, last, curve, error=describe(error)), None
        score = float(curve.scores[position])
        return Refit(reason, first, last, curve, choice, score, coefficients), fit

    def rebuild(self, sample: Sample, position: int, held: bool) -> Fit:
        """Fit an earlier choice again, with no selection."""
        predictor = self.predictor.settle(sample.complete())
        return self._fit_with_held(predictor, sample, position, held)

    def _logged_terms(
        self, model: Model, predictor: Predictor, sample: Sample, choice: Candidate
    ) -> Mapping[str, float]:
        """Return a model's coefficients and, unless every feature has one, its terms' permutation importances."""
        coefficients = model.coefficients()
        if set(sample.exogenous_names) <= set(coefficients):
            return coefficients
        importances = self.selector.importances(predictor, sample, choice)
        return {**coefficients, **{IMPORTANCE + name: value for name, value in importances.items()}}

    def _fit_with_held(self, predictor: Predictor, sample: Sample, position: int, held: bool) -> Fit:
        fit = _fit(predictor, sample, position)
        if not held:
            return fit
        return replace(fit, held=tuple(_fit(predictor, other, position) for other in self.held_samples(sample)))

    def held_samples(self, sample: Sample) -> list[Sample]:
        """Return what each of a `Fit`'s second fits learns from."""
        if self._on_price:
            return [sample.delayed(), sample.one_bar_ahead()]
        return [sample.delayed()]


def _sparsest_feature(sample: Sample) -> str:
    """Name the feature that the most rows lack, to end a sentence."""
    rows = np.asarray(sample.rows)
    table = cast(Exogenous, sample.exogenous).table[rows[rows >= 0]]
    missing = np.isnan(table).sum(axis=0)
    if not missing.any():
        return ""
    return f": {sample.exogenous_names[missing.argmax()]} is missing on {missing.max():,} of {len(table):,}"


def _require_rows(sample: Sample, usable: Sample) -> None:
    if usable.exogenous and len(usable) < 2 * (len(usable.exogenous_names) + 1):
        raise FitError(f"only {len(usable):,} rows of the window have every feature{_sparsest_feature(sample)}")
    if len(usable) < 2:
        raise FitError("the window has too few rows with a label and a weight")


def _require_finite_forecast(fit: Fit, usable: Sample) -> None:
    """Try one forecast at the end of the window, with the last features that are complete."""
    state = fit.state + usable.exogenous_at(int(usable.rows[-1]))
    if not np.isfinite(fit.model.forecast(state, float(fit.sample.days[-1]))):
        raise FitError("the fitted model's forecast is not a number")


def _fit(predictor: Predictor, sample: Sample, position: int) -> Fit:
    candidate = predictor.candidates()[position]
    training = sample.complete().with_lags(candidate.lookback)
    model = predictor.fit(training, candidate)
    if not isinstance(model, Model):
        raise ModelError(f"{type(predictor).__name__}.fit must return a walkfold.Model, not {model!r}.")
    return Fit(model, sample, position, candidate.lookback, _calibration(training))


def _calibration(training: Sample) -> tuple[float, float]:
    """Regress the rows' returns on their labels, unless the labels are returns or prices already."""
    if training.labels.returns is None:
        return 0.0, 1.0
    returns = take(training.labels.returns, training.rows)
    has_return = np.isfinite(returns)
    weights = training.weights_of(np.asarray(training.rows)[has_return])
    intercept, slope = solve(training.y[has_return, None], returns[has_return], weights).beta
    return intercept, slope
