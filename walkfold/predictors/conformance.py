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
# In days since 1970. Any would do.
_FIRST_DAY = 18_000


@takes(ForecastOptions)
def check_predictor(model: Any, **options: Unpack["keywords.CheckPredictor"]) -> None:
    """Test a predictor of your own on generated data, and raise if a backtest could not rely on it.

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
    for name in ("features", "inputs", "ahead", "target", "sample_weight", "universe"):
        if getattr(parsed, name) is not None:
            raise ConfigError(f"{Option(name)} does not apply to a check, which uses a series' own past. Leave it out.")
    predictor = make_predictor(parsed)
    levels = parsed.on == "price"
    sample = _generate(predictor.lookback, levels, seed=1)
    other = _generate(predictor.lookback, levels, seed=2)
    predictor = predictor.settle(sample)
    name = type(predictor).__name__
    terms = [candidate.terms for candidate in predictor.candidates()]
    if terms != sorted(terms):
        raise ModelError(f"{name}: candidates must be listed simplest first, but their terms run {terms}.")
    for candidate in predictor.candidates():
        try:
            lags = candidate.lookback
            _check_candidate(predictor, candidate, sample.with_lags(lags), other.with_lags(lags))
        except Exception as error:
            raise ModelError(f"{name} ({candidate}): {describe(error)}") from error


def _generate(lookback: int, levels: bool, seed: int) -> Sample:
    """Return MA(1) returns, or the prices that they make, one a day."""
    size = lookback + _TRAINING_ROWS + _TEST_ROWS
    shocks = np.random.default_rng(seed).normal(0, 0.01, size + 1)
    returns = np.convolve(shocks, [1, 0.4], "valid")
    values = 100 * np.exp(returns.cumsum()) if levels else returns
    days = np.arange(_FIRST_DAY, _FIRST_DAY + size, dtype=np.float64)
    return Sample(read_only(values), read_only(days), range(lookback, size))


def _check_candidate(predictor: Predictor, candidate: Candidate, sample: Sample, other: Sample) -> None:
    """Fit once, and require the same forecasts again after each thing that should not change them.

    `other` is an unrelated series. A fit to it exposes anything that the predictor shares between its models.
    """
    training = range(_TRAINING_ROWS)
    model = predictor.fit(sample.subset(training), candidate)
    _require(isinstance(model, Model), "fit must return a walkfold.Model.")
    forecasts = _forecast_bar_by_bar(model, sample, candidate)

    repeated = _forecast_bar_by_bar(model, sample, candidate)
    _require(np.array_equal(forecasts, repeated), "forecasting changes the model.")

    predictor.fit(other.subset(training), candidate)
    after_other_fit = _forecast_bar_by_bar(model, sample, candidate)
    _require(
        np.array_equal(forecasts, after_other_fit),
        "a later fit changes an earlier model. Return a new model from each fit.",
    )

    refitted = predictor.fit(sample.subset(training), candidate)
    _require(
        _are_close(forecasts, _forecast_bar_by_bar(refitted, sample, candidate)),
        "two fits on the same rows differ. Seed randomness with sample.seed, and keep nothing between fits.",
    )

    in_bulk = model.backcast(sample, sample.rows[_TRAINING_ROWS:], candidate.lookback)
    _require(
        _are_close(forecasts, in_bulk),
        "predict differs from forecasting bar by bar, so it may look across the rows that it is given.",
    )
    _require(all(math.isfinite(value) for value in model.coefficients().values()), "coefficients must be finite.")
    _check_rows_respected(predictor, candidate, sample, other)


def _check_rows_respected(predictor: Predictor, candidate: Candidate, sample: Sample, other: Sample) -> None:
    """Fit on the later rows only, and require that replacing the values before their lags changes nothing."""
    later = range(_TRAINING_ROWS // 3, _TRAINING_ROWS)
    first_used = sample.rows[later.start] - candidate.lookback
    values = np.r_[other.values[:first_used], sample.values[first_used:]]
    changed = replace(sample, values=values, labels=Labels(values))
    original = predictor.fit(sample.subset(later), candidate)
    altered = predictor.fit(changed.subset(later), candidate)
    _require(
        _are_close(_forecast_bar_by_bar(original, sample, candidate), _forecast_bar_by_bar(altered, sample, candidate)),
        "fit uses values outside its rows and their lags, which spoils cross-validation. "
        "Use sample.target and sample.lagged().",
    )


def _forecast_bar_by_bar(model: Model, sample: Sample, candidate: Candidate) -> Floats:
    """Forecast the test rows bar by bar, passing the state through JSON as a restart would."""
    rows = sample.rows[_TRAINING_ROWS:]
    past = replace(sample.subset(range(_TRAINING_ROWS)), values=sample.values[: rows[0]], days=sample.days[: rows[0]])
    state = model.state_after(past, candidate.lookback)
    forecasts = []
    for row in rows:
        is_plain = isinstance(state, tuple) and all(isinstance(value, float | int) for value in state)
        _require(is_plain, "the state must be a tuple of floats.")
        state = tuple(json.loads(json.dumps(state)))
        forecasts.append(float(model.forecast(state, float(sample.days[row]))))
        std = model.std(state)
        _require(math.isfinite(forecasts[-1]), f"it forecast {forecasts[-1]}.")
        _require(std is None or 0 <= std < math.inf, f"its standard deviation is {std}.")
        state = model.advance(state, float(sample.values[row]), ())
    return np.array(forecasts)


def _are_close(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12))


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise ModelError(rule)
