"""Any scikit-learn regressor, trained on standardised lags."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from walkfold.errors import ConfigError, describe, suggestion
from walkfold.features import RowSet, Sample
from walkfold.predictors.base import Candidate, Model, State
from walkfold.predictors.peers import CrossPredictor, Peers
from walkfold.utils.arrays import Floats

MAX_CANDIDATES = 10_000


@dataclass(frozen=True, eq=False)
class RegressorModel(Model):
    """A fitted estimator that sees the series as ``(value - centre) / scale``."""

    estimator: Any
    centre: float
    scale: float
    has_std: bool
    lags: int
    peers: Peers
    peer_scale: float

    def features(self, sample: Sample, rows: RowSet) -> Floats:
        return np.hstack([Sample(sample.values, sample.days, rows).lagged(self.lags), self.peers.table(sample, rows).T])

    def inputs(self, features: Any) -> Floats:
        table = np.asarray(features)
        own, theirs = table[:, : self.lags], table[:, table.shape[1] - self.peers.width :]
        return np.hstack([(own - self.centre) / self.scale, theirs / self.peer_scale])

    def state_after(self, sample: Sample, lookback: int) -> State:
        return super().state_after(sample, lookback) + self.peers.latest(sample)

    def advance(self, state: State, value: float, others: Sequence[float]) -> State:
        return self.peers.advance(state, value, others)

    def _outputs(self, lags: Any) -> Floats:
        return np.asarray(self.centre + self.scale * np.ravel(self.estimator.predict(self.inputs(lags))))

    def forecast(self, state: State, day: float) -> float:
        return float(self._outputs([state])[0])

    def predict(self, sample: Sample, rows: RowSet, lookback: int) -> Floats:
        return self._outputs(self.features(sample, rows))

    def std(self, state: State) -> float | None:
        if not self.has_std:
            return None
        return self.scale * float(self.estimator.predict(self.inputs([state]), return_std=True)[1][0])

    def coefficients(self) -> Mapping[str, float]:
        """Return a linear estimator's coefficients in the units of the series."""
        if not hasattr(self.estimator, "coef_"):
            return {}
        slopes, theirs = np.split(np.ravel(self.estimator.coef_), [self.lags])
        intercept = float(np.ravel(getattr(self.estimator, "intercept_", 0.0))[0])
        named = {f"lag{lag}": float(slope) for lag, slope in enumerate(slopes, 1)}
        named |= dict(zip(self.peers.terms, (theirs * self.scale / self.peer_scale).tolist(), strict=False))
        return {"intercept": self.centre * (1 - float(slopes.sum())) + self.scale * intercept, **named}


class Regressor(CrossPredictor):
    """Try an estimator with each number of `lags` and each combination in `grid`.

    Lags and target are standardised by the mean and standard deviation of the training targets, so a
    penalty means the same on any series. Values listed earlier count as simpler.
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

    def fit(self, sample: Sample, candidate: Candidate) -> RegressorModel:
        estimator = self._new_estimator(candidate, sample.seed)
        target = sample.target
        centre = float(target.mean())
        scale = float(target.std()) if np.ptp(target) else 0.0
        unit = scale or abs(centre) or 1.0
        has_std, peers = "return_std" in inspect.signature(estimator.predict).parameters, self._peers_of(candidate)
        peer_scale = float(peers.table(sample, sample.rows).std()) if peers.width else 1.0
        model = RegressorModel(estimator, centre, unit, has_std, candidate.params["lags"], peers, peer_scale or 1.0)
        try:
            estimator.fit(model.inputs(model.features(sample, sample.rows)), (target - centre) / unit)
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
