"""Any scikit-learn regressor or classifier, trained on standardised lags and features."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from walkfold.errors import ConfigError, Option, describe, suggestion
from walkfold.features import Features, RowSet, Sample, take
from walkfold.predictors.base import Candidate, FeatureModel, FeaturePredictor, Model, Scores, State, States, as_matrix
from walkfold.predictors.folds import Folds
from walkfold.utils.arrays import Bools, Floats

MAX_CANDIDATES = 10_000
# Probabilities are kept this far from 0 and 1, so that the log loss is finite.
_LEAST_PROBABILITY = 1e-15
# Some classifiers need more rows of each class than there are columns, or one for each of their own five folds.
_FEW_OF_A_CLASS = 5
# This bounds the size of a temporary array.
_MOST_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class _EstimatorModel(FeatureModel):
    """A fitted estimator that sees each column of `X` as ``(value - centre) / scale``."""

    estimator: Any
    features: Features
    centres: Floats
    scales: Floats

    def standardised(self, X: Any) -> Floats:
        """Scale the rows of `X`, or of states, which may hold more lags than the features do."""
        X = np.asarray(X)
        lags = X[:, : self.features.lags]
        outside = X[:, X.shape[1] - self.features.outside_count :]
        return np.asarray((np.hstack([lags, outside]) - self.centres) / self.scales)

    @abstractmethod
    def _forecasts(self, X: Any) -> Floats:
        """Return the forecast for each row of `X`, which is not yet standardised."""

    def forecast(self, state: State, day: float) -> float:
        return float(self._forecasts([state])[0])

    def predict(self, states: States, days: Floats) -> Floats:
        return self._forecasts(as_matrix(states))

    def _linear_terms(self, centre: float, scale: float) -> Mapping[str, float]:
        """Return a linear estimator's coefficients in the original units, or nothing for any other estimator.

        `centre` and `scale` are those by which its target was standardised.
        """
        weights = np.ravel(getattr(self.estimator, "coef_", ()))
        if len(weights) != len(self.scales):
            return {}
        slopes = weights * scale / self.scales
        intercept = centre + scale * float(np.ravel(getattr(self.estimator, "intercept_", 0.0))[0])
        named = dict(zip(self.features.names, slopes.tolist(), strict=True))
        return {"intercept": intercept - float(slopes @ self.centres), **named}


@dataclass(frozen=True, eq=False)
class _RegressorModel(_EstimatorModel):
    """Its target was ``(label - centre) / scale``."""

    centre: float
    scale: float

    def _forecasts(self, X: Any) -> Floats:
        return np.asarray(self.centre + self.scale * np.ravel(self.estimator.predict(self.standardised(X))))

    @cached_property
    def _has_std(self) -> bool:
        return "return_std" in inspect.signature(self.estimator.predict).parameters

    def std(self, state: State) -> float | None:
        if not self._has_std:
            return None
        return float(self.stds(np.array([state]))[0])

    def stds(self, states: States) -> Floats:
        if not self._has_std:
            return np.full(len(states), np.nan)
        _, stds = self.estimator.predict(self.standardised(as_matrix(states)), return_std=True)
        return np.asarray(self.scale * np.ravel(stds))

    def coefficients(self) -> Mapping[str, float]:
        """Return a linear estimator's coefficients in the units of the series."""
        return self._linear_terms(self.centre, self.scale)


@dataclass(frozen=True, eq=False)
class _ClassifierModel(_EstimatorModel):
    """It has learnt whether a label is of the upper class. The two classes stand for `centre` less and plus `size`."""

    centre: float
    size: float

    def probabilities(self, X: Any) -> Floats:
        """Return the chance that each row's label is of the upper class, from the best that the estimator offers."""
        estimator = self.estimator
        X = self.standardised(X)
        if hasattr(estimator, "predict_proba"):
            is_up_class = np.asarray(estimator.classes_) == 1
            return np.asarray(estimator.predict_proba(X) @ is_up_class)
        if hasattr(estimator, "decision_function"):
            log_odds = np.ravel(estimator.decision_function(X))
            # The logistic function, in a form that cannot overflow.
            return np.asarray(0.5 + np.tanh(log_odds / 2) / 2)
        return np.asarray(estimator.predict(X), dtype=np.float64)

    def _forecasts(self, X: Any) -> Floats:
        return self.centre + (2 * self.probabilities(X) - 1) * self.size

    def probability(self, forecast: float) -> float:
        if not self.size:
            return 0.5
        return 0.5 + (forecast - self.centre) / self.size / 2

    def coefficients(self) -> Mapping[str, float]:
        """Return a linear estimator's coefficients, which are of log odds."""
        return self._linear_terms(0.0, 1.0)


class Regressor(FeaturePredictor):
    """Try an estimator with each number of lags and each combination of its parameters.

    Lags, features and target are standardised on the training rows, so a penalty means the same on any series.

    Parameters
    ----------
    estimator : scikit-learn regressor
        Cloned for every fit, and seeded wherever its ``random_state`` is None.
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
        from sklearn.base import is_classifier

        self.classifies = is_classifier(estimator)
        self._estimator = estimator
        combinations = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
        candidates = [
            Candidate({"lags": p, **params}, terms=p + 1, lookback=p) for p in sorted(lags) for params in combinations
        ]
        super().__init__(candidates, cross_lags)

    def fit(self, sample: Sample, candidate: Candidate) -> _EstimatorModel:
        """Fit a fresh clone to standardised columns: a classifier to the labels' classes, a regressor to the labels."""
        estimator = self._new_estimator(candidate, sample.seed)
        features = self.features_of(candidate)
        sample = replace(sample, features=features)
        X, y = sample.X, sample.y
        if not X.shape[1]:
            raise ConfigError(
                f"With {Option('lags', 0)} the model has nothing to learn from. "
                f"Give it {Option('features')} or {Option('inputs')}."
            )
        centres, scales = _column_centres_and_scales(sample, X)
        centre, scale = _centre_and_scale(y)
        weights = sample.weights_of(sample.rows)
        if self.classifies:
            classifier = _ClassifierModel(estimator, features, centres, scales, *_class_values(sample))
            fitted = _fit_classes(estimator, classifier.standardised(X), sample.labels.is_up(y), weights)
            return replace(classifier, estimator=fitted)
        model = _RegressorModel(estimator, features, centres, scales, centre, scale)
        _fit(estimator, model.standardised(X), (y - centre) / scale, weights)
        return model

    def loss(self, model: Model, sample: Sample, rows: RowSet, lookback: int) -> float:
        if not isinstance(model, _ClassifierModel):
            return super().loss(model, sample, rows, lookback)
        # A classifier is judged by its log loss.
        chance_up = model.probabilities(model.features.matrix(sample, rows))
        chance_up = chance_up.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        is_up = sample.labels.is_up(take(sample.labels.y, rows))
        chance_of_outcome = np.where(is_up, chance_up, 1 - chance_up)
        return float(-np.average(np.log(chance_of_outcome), weights=sample.weights_of(rows)))

    def _new_estimator(self, candidate: Candidate, seed: int) -> Any:
        """Return an unfitted clone with the candidate's parameters, seeded wherever the user left no seed."""
        from sklearn.base import clone

        params = {name: value for name, value in candidate.params.items() if name not in ("lags", "cross_lags")}
        estimator = clone(self._estimator).set_params(**clone(params, safe=False))
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unseeded, seed))


class RidgeRegressor(Regressor):
    """scikit-learn's ridge regression, with a shortcut through the cross-validation of its penalty."""

    def cross_validate(self, sample: Sample, candidates: Sequence[Candidate], folds: Folds) -> Scores:
        """Solve the normal equations of all candidates on a fold at once, unless they differ from plain ridge."""
        is_plain = all(candidate.params.keys() <= {"lags", "alpha"} for candidate in candidates)
        if not is_plain or not all(_is_penalty(candidate.params["alpha"]) for candidate in candidates):
            return super().cross_validate(sample, candidates, folds)
        largest = self.features_of(max(candidates, key=lambda candidate: candidate.terms))
        if candidates[0].terms == 1 or len(candidates) * len(largest.names) ** 2 > _MOST_CELLS:
            return super().cross_validate(sample, candidates, folds)
        sample = replace(sample, features=largest)
        penalties = np.array([candidate.params["alpha"] for candidate in candidates], np.float64)
        lags = np.array([candidate.params["lags"] for candidate in candidates])
        columns = np.arange(len(largest.names))
        is_used = (columns < lags[:, None]) | (columns >= largest.lags)
        errors = [_ridge_errors(sample, train, test, is_used, penalties) for train, test in folds]
        return Scores(np.transpose(errors), {})


def _is_penalty(alpha: Any) -> bool:
    return isinstance(alpha, int | float) and 1e-6 <= alpha < math.inf


def _ridge_errors(sample: Sample, train: RowSet, test: RowSet, is_used: Bools, penalties: Floats) -> Floats:
    """Return each candidate's mean squared test error. `is_used` has shape (n_candidates, n_features)."""
    training = sample.subset(train)
    X, y, weights = training.X, training.y, training.weight
    _, scales = _column_centres_and_scales(training, X)
    x_mean = weights @ X / len(y)
    y_mean = weights @ y / len(y)
    standardised = (X - x_mean) / scales
    weighted = standardised.T * weights
    # A column that a candidate does not use is zeroed, and its penalty then gives it a slope of zero.
    products = (weighted @ standardised) * is_used[:, None] * is_used[:, :, None]
    products += penalties[:, None, None] * np.eye(X.shape[1])
    moments = (weighted @ (y - y_mean)) * is_used
    slopes = np.linalg.solve(products, moments[:, :, None])[:, :, 0] / scales

    rows = sample.pick(test)
    errors = y_mean + slopes @ (sample.features.matrix(sample, rows) - x_mean).T - take(sample.labels.y, rows)
    return np.asarray(np.average(errors**2, axis=1, weights=sample.weights_of(rows)))


def _class_values(sample: Sample) -> tuple[float, float]:
    """Return the middle of the two classes, and how far each is from it. Returns lie their mean size about zero."""
    y = sample.y
    if sample.labels.up_above is None:
        return 0.0, float(np.abs(y).mean())
    is_up = sample.labels.is_up(y)
    if is_up.all() or not is_up.any():
        return float(y.mean()), 0.0
    low, high = y[~is_up].mean(), y[is_up].mean()
    return float(high + low) / 2, float(high - low) / 2


def _weight_argument(estimator: Any) -> str:
    """Name the argument of an estimator's fit that takes the rows' weights. A pipeline passes it to its last step."""
    if steps := getattr(estimator, "steps", None):
        name, last = steps[-1]
        return f"{name}__{_weight_argument(last)}"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" not in parameters and not any(one.kind == one.VAR_KEYWORD for one in parameters.values()):
        raise ConfigError(f"{type(estimator).__name__} cannot weight its rows. Leave out {Option('sample_weight')}.")
    return "sample_weight"


def _fit(estimator: Any, X: Floats, target: Any, weights: Floats | None) -> Any:
    """Fit an estimator. An invalid parameter is the fault of the options, and not of this window."""
    arguments = {} if weights is None else {_weight_argument(estimator): weights}
    try:
        estimator.fit(X, target, **arguments)
    except ValueError as error:
        if type(error).__name__ == "InvalidParameterError":
            raise ConfigError(f"{Option('params')}: {error}") from None
        raise
    return estimator


def _fit_classes(estimator: Any, X: Floats, is_up: Bools, weights: Floats | None) -> Any:
    """Fit a classifier or, where one class is too rare to learn from, the base rate.

    Over a long horizon a whole fold may go one way. Its base rate is Laplace's, with one more row of each class, so
    that the log loss stays finite.
    """
    from sklearn.dummy import DummyClassifier

    classes = is_up.astype(np.int64)
    rarer_class_rows = min(is_up.sum(), (~is_up).sum())
    if rarer_class_rows:
        try:
            return _fit(estimator, X, classes, weights)
        except ValueError:
            if rarer_class_rows > max(X.shape[1], _FEW_OF_A_CLASS):
                raise
    return DummyClassifier(strategy="prior").fit(np.zeros((len(classes) + 2, 1)), np.r_[classes, 0, 1])


def _column_centres_and_scales(sample: Sample, X: Floats) -> tuple[Floats, Floats]:
    """Return how to standardise each column of the sample's `X`.

    All lags share the centre and scale of the series, and all cross lags share one scale, so that a penalty treats
    them evenly. Each exogenous feature has its own.
    """
    features = sample.features
    first_exogenous = X.shape[1] - len(features.exogenous)
    cross_lags = X[:, features.lags : first_exogenous]
    exogenous = X[:, first_exogenous:]
    series = take(sample.values, sample.end_rows)
    pairs = [_centre_and_scale(series)] * features.lags
    if cross_lags.size:
        cross_scale = float(cross_lags.std()) or 1.0
        pairs += [(0.0, cross_scale)] * cross_lags.shape[1]
    pairs += [_centre_and_scale(column) for column in exogenous.T]
    centres, scales = np.array(pairs).T
    return centres, scales


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """Return the mean and the standard deviation. A constant is scaled by its size, or by 1 if it is zero."""
    centre = float(values.mean())
    if np.ptp(values):
        return centre, float(values.std())
    return centre, abs(centre) or 1.0


def _check_grid(estimator: Any, choices: Mapping[str, list[Any]], n_lag_choices: int) -> None:
    """Refuse an estimator that cannot be cloned, a parameter that it lacks, and a grid that is empty or too large."""
    from sklearn.base import clone

    name = type(estimator).__name__
    try:
        parameters = clone(estimator).get_params()
    except Exception as error:
        raise ConfigError(
            f"{Option('model')}: scikit-learn cannot copy {name} ({describe(error)}).\n"
            "Derive it from sklearn.base.BaseEstimator, or from walkfold.Predictor."
        ) from error
    # LightGBM and XGBoost hand any further keyword on to their library.
    arguments = inspect.signature(type(estimator)).parameters.values()
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    for key in choices:
        if key not in parameters and not takes_any:
            raise ConfigError(f"{Option('params')}: {name} has no parameter {key!r}.{suggestion(key, parameters)}")
    size = n_lag_choices * math.prod(map(len, choices.values()))
    if not 0 < size <= MAX_CANDIDATES:
        raise ConfigError(f"{Option('params')} gives {size:,} candidates. List from 1 to {MAX_CANDIDATES:,}.")
