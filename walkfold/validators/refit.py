"""One refit: choose a candidate inside the window, fit it, and keep the model up to date bar by bar."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, FitError, ModelError, describe
from walkfold.features import Others, Sample
from walkfold.features.history import known_from_state, known_to_state
from walkfold.predictors import Candidate, Model, Predictor, State, make_predictor
from walkfold.utils.arrays import from_json, read_only, to_json
from walkfold.validators.selection import Curve, Selector

IMPORTANCE = "importance of "
"""Starts the name of a term that is a feature's permutation importance, and no coefficient."""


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
    held : tuple of Fit
        The same candidate, fitted to what a position holds if it is filled at the next close: the label one bar
        later and, on price, that next close.
    """

    model: Model
    sample: Sample
    position: int
    lookback: int
    held: tuple["Fit", ...] = ()

    def track(self) -> "Tracker":
        """Return a new tracker, in the model's state at the end of its window."""
        sample = self.sample
        known = sample.known_for(len(sample.values) + sample.overlap)
        return Tracker(self, self.model.state_after(sample, self.lookback), known, [fit.track() for fit in self.held])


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
    """Selection and fitting. A refit depends only on the sample that it is given.

    Parameters
    ----------
    options : ForecastOptions
        The model, and the rule and folds that choose among its candidates.
    symbol : str
        The name that `rebuild` gives a recorded window, which is saved without one.
    """

    def __init__(self, options: ForecastOptions, symbol: str = "") -> None:
        self.predictor, self._symbol = make_predictor(options, Selector), symbol
        self.lookback = self.predictor.lookback
        self._on_price = options.on == "price"
        # Whether its models can be fed their own forecasts, to look past the next bar.
        self.iterates = options.bars_ahead == 1 and options.all_features == () and not self.predictor.classifies
        self.selector = Selector(options, self.predictor)

    def check(self, rows: int) -> None:
        """Refuse options that cannot work on windows of some size.

        Parameters
        ----------
        rows : int
            How many rows of the first window every candidate can form.
        """
        self.selector.check(self.predictor, rows)

    def refit(self, sample: Sample, reason: str, held: bool = False) -> tuple[Refit, Fit | None]:
        """Select and fit. A failure is returned in the record, unless the options themselves are at fault.

        Parameters
        ----------
        sample : Sample
            The window, after as many of its lags as there are.
        held : bool
            Whether orders fill at the next close, so that a model that cannot be iterated needs a second fit.
        reason : str
            Why the refit is made. It only goes into the record.
        """
        first, last = sample.offset + int(sample.rows[0]), sample.offset + int(sample.rows[-1])
        curve = None
        try:
            usable = sample.complete()
            if sample.known is not None and len(usable) < 2 * (len(sample.known.names) + 1):
                raise FitError(f"only {len(usable):,} rows of the window have every feature")
            predictor = self.predictor.settle(usable)
            curve = self.selector.score(predictor, usable)
            position = self.selector.choose(curve)
            if position is None:
                raise FitError("no candidate could be scored: " + next(iter(curve.failures.values()), "overflow"))
            fit = self._fit(predictor, sample, position, held and not self.iterates)
            state = fit.track().state + usable.known_for(int(usable.rows[-1]))
            if not np.isfinite(fit.model.forecast(state, float(sample.days[-1]))):
                raise FitError("the fitted model's forecast is not a number")
            coefficients = fit.model.coefficients()
            if sample.known is not None and not set(sample.known.names) <= set(coefficients):
                rises = self.selector.importances(predictor, usable, curve.candidates[position])
                coefficients = {**coefficients, **{IMPORTANCE + name: rise for name, rise in rises.items()}}
        except (ConfigError, ModelError, MemoryError):
            raise
        except Exception as error:
            return Refit(reason, first, last, curve, error=describe(error)), None
        choice, score = curve.candidates[position], float(curve.scores[position])
        return Refit(reason, first, last, curve, choice, score, coefficients), fit

    def rebuild(self, sample: Sample, position: int, held: bool) -> Fit:
        """Fit an earlier choice again, with no selection.

        Parameters
        ----------
        sample : Sample
            Its recorded window.
        position : int
            Its place among the candidates.
        held : bool
            Whether it had a second fit.
        """
        sample = replace(sample, symbol=self._symbol)
        return self._fit(self.predictor.settle(sample.complete()), sample, position, held)

    def _fit(self, predictor: Predictor, sample: Sample, position: int, held: bool) -> Fit:
        fit = _fit(predictor, sample, position)
        if not held:
            return fit
        overlaps = [sample.overlap + 1, 0] if self._on_price else [sample.overlap + 1]
        return replace(fit, held=tuple(_fit(predictor, replace(sample, overlap=more), position) for more in overlaps))


def _fit(predictor: Predictor, sample: Sample, position: int) -> Fit:
    candidate = predictor.candidates()[position]
    model = predictor.fit(sample.complete().with_lags(candidate.lookback), candidate)
    if not isinstance(model, Model):
        raise ModelError(f"{type(predictor).__name__}.fit must return a walkfold.Model, not {model!r}.")
    return Fit(model, sample, position, candidate.lookback)


@dataclass(slots=True)
class Tracker:
    """A fit that is kept up to date bar by bar.

    Attributes
    ----------
    fit : Fit
        Never changes, so several trackers may share it.
    state : tuple of float
        The model's state after the latest value.
    expected : float
        What `expect` last forecast, or NaN before that.
    known : tuple of float
        The features at the latest close.
    held : list of Tracker
        One for each of the fit's `held` fits.
    """

    fit: Fit
    state: State
    known: State = ()
    held: list["Tracker"] = field(default_factory=list)
    expected: float = math.nan

    def observe(self, value: float, others: Sequence[float], known: State) -> None:
        """Move the state on by one bar.

        Parameters
        ----------
        value : float
            The series' value on the bar that has just closed.
        others : sequence of float
            The other symbols' log returns that became known over it.
        known : tuple of float
            The features at its close.
        """
        self.state, self.known = self.fit.model.advance(self.state, value, others, self.known), known
        for tracker in self.held:
            tracker.observe(value, others, known)

    def expect(self, day: float) -> float:
        """Forecast the next value, and remember it. Anything but a finite number becomes NaN.

        Parameters
        ----------
        day : float
            When it is due, in calendar days since 1970.
        """
        is_missing = self.known and any(map(math.isnan, self.known))
        level = math.nan if is_missing else float(self.fit.model.forecast(self.state + self.known, day))
        self.expected = level if math.isfinite(level) else math.nan
        return self.expected

    def to_state(self) -> dict[str, Any]:
        sample = self.fit.sample
        return {
            "state": list(self.state),
            "held": [list(tracker.state) for tracker in self.held],
            "latest": to_json(self.known),
            "known": known_to_state(sample.known),
            "label": [sample.overlap, sample.span],
            "expected": None if math.isnan(self.expected) else self.expected,
            "values": sample.values.tolist(),
            "days": sample.days.tolist(),
            "others": sample.others and [sample.others.names, sample.others.returns.tolist()],
            "first_row": int(sample.rows[0]),
            "seed": sample.seed,
            "offset": sample.offset,
            "position": self.fit.position,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], refitter: Refitter) -> "Tracker":
        """Rebuild the model by a seeded fit on its recorded window.

        Parameters
        ----------
        state : dict
            What `to_state` returned.
        refitter : Refitter
            Built from the options under which the state was saved.
        """
        values, days = read_only(np.array(state["values"])), read_only(np.array(state["days"]))
        others = state["others"] and Others(tuple(state["others"][0]), read_only(np.array(state["others"][1])))
        rows = range(state["first_row"], len(values))
        (overlap, span), known = state["label"], known_from_state(state["known"])
        sample = Sample(
            values, days, rows, state["seed"], state["offset"], others=others, overlap=overlap, span=span, known=known
        )
        seconds, latest = state["held"], tuple(from_json(state["latest"]))
        fit = refitter.rebuild(sample, state["position"], bool(seconds))
        held = [Tracker(second, tuple(kept), latest) for second, kept in zip(fit.held, seconds, strict=True)]
        return cls(fit, tuple(state["state"]), latest, held, *from_json([state["expected"]]))
