"""A check that a predictor keeps the promises on which a backtest rests."""

import json
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from walkfold.config import ForecastOptions, takes
from walkfold.errors import ConfigError, ModelError, Option, describe
from walkfold.features import Labels, Sample
from walkfold.predictors.base import Candidate, Model, Predictor
from walkfold.predictors.factory import make_predictor
from walkfold.utils.arrays import Floats, read_only

if TYPE_CHECKING:
    from walkfold.config import keywords

_TRAINING_ROWS = 300
_TEST_ROWS = 12


@takes(ForecastOptions)
def check_predictor(model: Any, **options: Unpack["keywords.CheckPredictor"]) -> None:
    """Try a predictor on generated data, and raise if it breaks a rule.

    The candidates must be listed simplest first, by their `terms`. Every candidate must fit; give finite forecasts
    and coefficients, and a standard deviation that is not negative; keep a state of plain floats; give the same
    answers when fitted again, whatever was fitted in between; learn from its training rows alone; and forecast in
    bulk what it forecasts bar by bar.

    Each is fitted on 300 rows of one seeded series, of returns or of prices as `on` says, and forecasts the next 12.

    Parameters
    ----------
    model : Predictor, regressor, type or str
        What the `model` option takes: an instance, its class, or a name. Ensembles and models of several symbols
        cannot be checked.

    Raises
    ------
    ModelError
        Naming the candidate and the rule.
    """
    parsed = ForecastOptions.parse({"model": model, **options})
    for name in ("features", "inputs", "ahead"):
        if getattr(parsed, name) is not None:
            raise ConfigError(f"{Option(name)} does not apply to a check, which uses a series' own past. Leave it out.")
    predictor = make_predictor(parsed)
    sample, other = (_generate(predictor.lookback, parsed.on == "price", seed) for seed in (1, 2))
    predictor = predictor.settle(sample)
    name = type(predictor).__name__
    terms = [candidate.terms for candidate in predictor.candidates()]
    if terms != sorted(terms):
        raise ModelError(f"{name}: candidates must be listed simplest first, but their terms run {terms}.")
    for candidate in predictor.candidates():
        try:
            _check_candidate(predictor, candidate, *(data.with_lags(candidate.lookback) for data in (sample, other)))
        except Exception as error:
            raise ModelError(f"{name} ({candidate}): {describe(error)}") from error


def _generate(lookback: int, levels: bool, seed: int) -> Sample:
    size = lookback + _TRAINING_ROWS + _TEST_ROWS
    returns = np.convolve(np.random.default_rng(seed).normal(0, 0.01, size + 1), [1, 0.4], "valid")
    values = 100 * np.exp(returns.cumsum()) if levels else returns
    return Sample(
        read_only(values), read_only(np.arange(18_000, 18_000 + size, dtype=np.float64)), range(lookback, size)
    )


def _check_candidate(predictor: Predictor, candidate: Candidate, sample: Sample, other: Sample) -> None:
    training = range(_TRAINING_ROWS)
    model = predictor.fit(sample.subset(training), candidate)
    _require(isinstance(model, Model), "fit must return a walkfold.Model.")
    forecasts = _walk(model, sample, candidate)
    _require(np.array_equal(forecasts, _walk(model, sample, candidate)), "forecasting changes the model.")
    predictor.fit(other.subset(training), candidate)
    _require(
        np.array_equal(forecasts, _walk(model, sample, candidate)),
        "a later fit changes an earlier model. Return a new model from each fit.",
    )
    _require(
        _close(forecasts, _walk(predictor.fit(sample.subset(training), candidate), sample, candidate)),
        "two fits on the same rows differ. Seed randomness with sample.seed, and keep nothing between fits.",
    )
    _require(
        _close(forecasts, model.backcast(sample, sample.rows[_TRAINING_ROWS:], candidate.lookback)),
        "predict differs from forecasting bar by bar, so it may look across the rows that it is given.",
    )
    _require(all(math.isfinite(value) for value in model.coefficients().values()), "coefficients must be finite.")
    _check_rows_respected(predictor, candidate, sample, other)


def _check_rows_respected(predictor: Predictor, candidate: Candidate, sample: Sample, other: Sample) -> None:
    later = range(_TRAINING_ROWS // 3, _TRAINING_ROWS)
    unused = sample.rows[later.start] - candidate.lookback
    values = np.r_[other.values[:unused], sample.values[unused:]]
    changed = replace(sample, values=values, labels=Labels(values))
    original, altered = (predictor.fit(source.subset(later), candidate) for source in (sample, changed))
    _require(
        _close(_walk(original, sample, candidate), _walk(altered, sample, candidate)),
        "fit uses values outside its rows and their lags, which spoils cross-validation. "
        "Use sample.target and sample.lagged().",
    )


def _walk(model: Model, sample: Sample, candidate: Candidate) -> Floats:
    """Forecast the test rows bar by bar, passing the state through JSON as a restart would."""
    rows = sample.rows[_TRAINING_ROWS:]
    past = replace(sample.subset(range(_TRAINING_ROWS)), values=sample.values[: rows[0]], days=sample.days[: rows[0]])
    state = model.state_after(past, candidate.lookback)
    forecasts = []
    for row in rows:
        plain = isinstance(state, tuple) and all(isinstance(value, float | int) for value in state)
        _require(plain, "the state must be a tuple of floats.")
        state = tuple(json.loads(json.dumps(state)))
        forecasts.append(float(model.forecast(state, float(sample.days[row]))))
        std = model.std(state)
        _require(math.isfinite(forecasts[-1]), f"it forecast {forecasts[-1]}.")
        _require(std is None or 0 <= std < math.inf, f"its standard deviation is {std}.")
        state = model.advance(state, float(sample.values[row]), ())
    return np.array(forecasts)


def _close(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12))


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise ModelError(rule)
