"""Any scikit-learn regressor, trained on standardised lags."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from walkfold.errors import ConfigError, describe, suggestion
from walkfold.features import Features, RowSet, Sample
from walkfold.predictors.base import Candidate, FeatureModel, FeaturePredictor, State
from walkfold.utils.arrays import Floats

MAX_CANDIDATES = 10_000


@dataclass(frozen=True, eq=False)
class _RegressorModel(FeatureModel):
    """A fitted estimator that sees the series as ``(value - centre) / scale``, and the rest over `outside_scale`."""

    estimator: Any
    features: Features
    centre: float
    scale: float
    outside_scale: float
    has_std: bool

    def standardised(self, X: Any) -> Floats:
        """Scale the lines of `X`, or of states, which may hold more lags than the features do."""
        X = np.asarray(X)
        lags, outside = X[:, : self.features.lags], X[:, X.shape[1] - self.features.outside_count :]
        return np.hstack([(lags - self.centre) / self.scale, outside / self.outside_scale])

    def _outputs(self, X: Any) -> Floats:
        return np.asarray(self.centre + self.scale * np.ravel(self.estimator.predict(self.standardised(X))))

    def forecast(self, state: State, day: float) -> float:
        return float(self._outputs([state])[0])

    def predict(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        return self._outputs(self.features.matrix(sample, rows))

    def std(self, state: State) -> float | None:
        if not self.has_std:
            return None
        return self.scale * float(self.estimator.predict(self.standardised([state]), return_std=True)[1][0])

    def coefficients(self) -> Mapping[str, float]:
        """Return a linear estimator's coefficients in the units of the series."""
        if not hasattr(self.estimator, "coef_"):
            return {}
        slopes, outside = np.split(np.ravel(self.estimator.coef_), [self.features.lags])
        intercept = float(np.ravel(getattr(self.estimator, "intercept_", 0.0))[0])
        values = [*slopes.tolist(), *(outside * self.scale / self.outside_scale).tolist()]
        named = dict(zip(self.features.names, values, strict=False))
        return {"intercept": self.centre * (1 - float(slopes.sum())) + self.scale * intercept, **named}


class Regressor(FeaturePredictor):
    """Try an estimator with each number of lags and each combination of its parameters.

    Lags and target are standardised by the mean and standard deviation of the training targets, so a
    penalty means the same on any series.

    Parameters
    ----------
    estimator : scikit-learn regressor
        Cloned for every fit, and seeded wherever its ``random_state`` is None.
    lags : sequence of int
        The numbers of lags of the series to try.
    grid : mapping
        For each parameter, one value or a list of values to try. Values listed earlier count as simpler.
    cross_lags : sequence of int
        Each candidate is tried with each of these numbers of lags of the other symbols.
    """

    def __init__(
        self, estimator: Any, lags: Sequence[int], grid: Mapping[str, Any], cross_lags: Sequence[int] = ()
    ) -> None:
        choices = {name: values if isinstance(values, list) else [values] for name, values in grid.items()}
        _check_grid(estimator, choices, len(lags))
        self._estimator = estimator
        candidates = tuple(
            Candidate({"lags": p, **dict(zip(choices, values, strict=True))}, p + 1, p)
            for p in sorted(lags)
            for values in product(*choices.values())
        )

        super().__init__(candidates, cross_lags)

    def fit(self, sample: Sample, candidate: Candidate) -> _RegressorModel:
        estimator = self._new_estimator(candidate, sample.seed)
        sample = replace(sample, features=self._features_of(candidate))
        centre = float(sample.y.mean())
        constant_scale = abs(centre) or 1.0
        scale = float(sample.y.std()) if np.ptp(sample.y) else constant_scale
        outside = sample.features.outside(sample, sample.rows)
        outside_scale = float(outside.std()) if outside.size else 0.0
        has_std = "return_std" in inspect.signature(estimator.predict).parameters
        model = _RegressorModel(estimator, sample.features, centre, scale, outside_scale or 1.0, has_std)
        try:
            estimator.fit(model.standardised(sample.X), (sample.y - centre) / scale)
        except ValueError as error:
            if type(error).__name__ == "InvalidParameterError":
                raise ConfigError(f"--params: {error}") from None
            raise
        return model

    def _new_estimator(self, candidate: Candidate, seed: int) -> Any:
        from sklearn.base import clone

        params = {name: value for name, value in candidate.params.items() if name not in ("lags", "cross_lags")}
        estimator = clone(self._estimator).set_params(**clone(params, safe=False))
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unseeded, seed))


def _check_grid(estimator: Any, choices: Mapping[str, list[Any]], lags: int) -> None:
    from sklearn.base import clone, is_classifier

    name = type(estimator).__name__
    try:
        known, classifies = clone(estimator).get_params(), is_classifier(estimator)
    except Exception as error:
        raise ConfigError(
            f"--model: scikit-learn cannot copy {name} ({describe(error)}).\n"
            "Derive it from sklearn.base.BaseEstimator, or from walkfold.Predictor."
        ) from error
    if classifies:
        raise ConfigError(f"--model: {name} is a classifier. Use a regressor, which forecasts a number.")
    for key in choices:
        if key not in known:
            raise ConfigError(f"--params: {name} has no parameter {key!r}.{suggestion(key, known)}")
    size = lags * math.prod(map(len, choices.values()))
    if not 0 < size <= MAX_CANDIDATES:
        raise ConfigError(f"--params gives {size:,} candidates. List from 1 to {MAX_CANDIDATES:,}.")
