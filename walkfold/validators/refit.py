"""One refit: choose a candidate inside the window, fit it, and keep the model up to date bar by bar."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, FitError, ModelError, NeverFitted, describe
from walkfold.features import Others, Sample
from walkfold.predictors import Candidate, Model, Predictor, State, make_predictor
from walkfold.utils.arrays import read_only
from walkfold.validators.selection import Curve, Selector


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
    """

    model: Model
    sample: Sample
    position: int
    lookback: int

    def track(self) -> "Tracker":
        """Return a new tracker, in the model's state at the end of its window."""
        return Tracker(self, self.model.state_after(self.sample, self.lookback))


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
        self._predictor, self._symbol = make_predictor(options, Selector), symbol
        self.lookback = self._predictor.lookback
        self._selector = Selector(options, self._predictor)

    def check(self, rows: int) -> None:
        """Refuse options that cannot work on windows of some size.

        Parameters
        ----------
        rows : int
            How many rows of the first window every candidate can form.
        """
        self._selector.check(self._predictor, rows)

    def refit(self, sample: Sample, reason: str) -> tuple[Refit, Fit | None]:
        """Select and fit. A failure is returned in the record, unless the options themselves are at fault.

        Parameters
        ----------
        sample : Sample
            The window, after as many of its lags as there are.
        reason : str
            Why the refit is made. It only goes into the record.
        """
        first, last = sample.offset + int(sample.rows[0]), sample.offset + int(sample.rows[-1])
        curve = None
        try:
            predictor = self._predictor.settle(sample)
            curve = self._selector.score(predictor, sample)
            position = self._selector.choose(curve)
            if position is None:
                raise FitError("no candidate could be scored: " + next(iter(curve.failures.values()), "overflow"))
            fit = _fit(predictor, sample, position)
            if not np.isfinite(fit.model.forecast(fit.track().state, float(sample.days[-1]))):
                raise FitError("the fitted model's forecast is not a number")
            coefficients = fit.model.coefficients()
        except (ConfigError, ModelError, MemoryError):
            raise
        except Exception as error:
            return Refit(reason, first, last, curve, error=describe(error)), None
        choice, score = curve.candidates[position], float(curve.scores[position])
        return Refit(reason, first, last, curve, choice, score, coefficients), fit

    def rebuild(self, sample: Sample, position: int) -> Fit:
        """Fit an earlier choice again, with no selection.

        Parameters
        ----------
        sample : Sample
            Its recorded window.
        position : int
            Its place among the candidates.
        """
        sample = replace(sample, symbol=self._symbol)
        return _fit(self._predictor.settle(sample), sample, position)


def require_fitted(refits: Sequence[Refit]) -> None:
    """Raise if there were refits, and all of them failed.

    Parameters
    ----------
    refits : sequence of Refit
        The message quotes the error of the first.
    """
    if refits and all(refit.error for refit in refits):
        raise NeverFitted(f"Every refit failed. The first: {refits[0].error}\nMend the model, or choose another.")


def _fit(predictor: Predictor, sample: Sample, position: int) -> Fit:
    candidate = predictor.candidates()[position]
    model = predictor.fit(sample.with_lags(candidate.lookback), candidate)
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
    """

    fit: Fit
    state: State
    expected: float = math.nan

    def observe(self, value: float, others: Sequence[float]) -> None:
        """Move the state on by one bar.

        Parameters
        ----------
        value : float
            The series' value on the bar that has just closed.
        others : sequence of float
            The other symbols' log returns that became known over it.
        """
        self.state = self.fit.model.advance(self.state, value, others)

    def expect(self, day: float) -> float:
        """Forecast the next value, and remember it. Anything but a finite number becomes NaN.

        Parameters
        ----------
        day : float
            When it is due, in calendar days since 1970.
        """
        level = float(self.fit.model.forecast(self.state, day))
        self.expected = level if math.isfinite(level) else math.nan
        return self.expected

    def to_state(self) -> dict[str, Any]:
        sample = self.fit.sample
        return {
            "state": list(self.state),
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
        sample = Sample(values, days, rows, state["seed"], state["offset"], others=others)
        expected = math.nan if state["expected"] is None else state["expected"]
        return cls(refitter.rebuild(sample, state["position"]), tuple(state["state"]), expected)
