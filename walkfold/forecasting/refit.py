"""One refit: choose a candidate inside the window, fit it, and record what happened."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, FitError, ModelError, describe
from walkfold.pairs import Hedges
from walkfold.predictors import Candidate, Model, Predictor, Sample, State
from walkfold.validators import Curve, Selector, make_splitter, predictor_for


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, with the window and the position of the candidate that rebuild it."""

    model: Model
    sample: Sample
    position: int
    lookback: int

    def start(self) -> State:
        """Return the model's state at the end of its window."""
        return self.model.state_after(self.sample, self.lookback)


@dataclass(frozen=True, slots=True, eq=False)
class Refit:
    """The record of one refit.

    Attributes
    ----------
    reason : str
    first, last : int
        The window's first and last target, counted from the start of the series.
    curve : Curve or None
    choice : Candidate or None
        None if the refit failed.
    score : float
    coefficients : mapping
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
    """Selection and fitting for one set of options. A refit depends only on the sample that it is given."""

    def __init__(self, options: ForecastOptions) -> None:
        self._predictor = Hedges(options) if options.model == "pairs" else predictor_for(options)
        self.lookback = self._predictor.lookback
        self._selector = Selector(options.select, make_splitter(options, self.lookback))

    def check(self, rows: int) -> None:
        """Refuse options that cannot work on this many comparable rows."""
        self._selector.check(self._predictor, rows)

    def refit(self, sample: Sample, reason: str) -> tuple[Refit, Fit | None]:
        """Select and fit. A failure is returned in the record, unless the options themselves are at fault."""
        first, last = sample.offset + int(sample.rows[0]), sample.offset + int(sample.rows[-1])
        curve = None
        try:
            predictor = self._predictor.settle(sample)
            curve = self._selector.score(predictor, sample)
            position = self._selector.choose(curve)
            if position is None:
                raise FitError("no candidate could be scored: " + next(iter(curve.failures.values()), "overflow"))
            fit = _fit(predictor, sample, position)
            if not np.isfinite(fit.model.forecast(fit.start(), float(sample.days[-1]))):
                raise FitError("the fitted model's forecast is not a number")
            coefficients = fit.model.coefficients()
        except (ConfigError, ModelError, MemoryError):
            raise
        except Exception as error:
            return Refit(reason, first, last, curve, error=describe(error)), None
        choice, score = curve.candidates[position], float(curve.scores[position])
        return Refit(reason, first, last, curve, choice, score, coefficients), fit

    def rebuild(self, sample: Sample, position: int) -> Fit:
        """Fit an earlier choice again, on its recorded window."""
        return _fit(self._predictor.settle(sample), sample, position)


def _fit(predictor: Predictor, sample: Sample, position: int) -> Fit:
    candidate = predictor.candidates()[position]
    model = predictor.fit(sample.with_lags(candidate.lookback), candidate)
    if not isinstance(model, Model):
        raise ModelError(f"{type(predictor).__name__}.fit must return a walkfold.Model, not {model!r}.")
    return Fit(model, sample, position, candidate.lookback)
