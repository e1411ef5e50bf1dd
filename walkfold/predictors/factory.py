"""From the `model` option to a predictor."""

import copy
from collections.abc import Callable
from typing import Any

from walkfold.config import ForecastOptions, member_options
from walkfold.config.parts import ESTIMATORS, MEMBER_OPTIONS
from walkfold.config.references import instantiate, load
from walkfold.errors import ConfigError, ModelError, Option, describe
from walkfold.features.table import origin_of
from walkfold.predictors.arima import ARIMA
from walkfold.predictors.base import Candidate, Predictor
from walkfold.predictors.baselines import Mean, Naive, Trend
from walkfold.predictors.ensemble import Chooser, Ensemble, Member
from walkfold.predictors.pairs.hedges import Hedges
from walkfold.predictors.regression import AR, Polynomial
from walkfold.predictors.regressor import Regressor, RidgeRegressor
from walkfold.utils.parallel import available_cores

_REGRESSOR_LAGS = (5,)
_BUILT_IN: dict[str, Callable[[Any], Predictor]] = {
    "ar": lambda options: AR(options.lags, options.on == "price", options.cross_lags or ()),
    "poly": lambda options: Polynomial(options.lags, options.degree, options.on == "price", options.cross_lags or ()),
    "arima": lambda options: ARIMA(
        options.order,
        stepwise=options.search == "stepwise",
        jobs=options.jobs or available_cores(),
        seasonal=options.seasonal,
        span=1 if options.on == "price" else options.bars_ahead,
    ),
    "trend": lambda options: Trend(options.degree),
    "naive": lambda options: Naive(options.on == "price"),
    "mean": lambda options: Mean(),
    "pairs": Hedges,
}


def make_predictor(
    options: ForecastOptions, chooser_for: Callable[[ForecastOptions, Predictor], Chooser] | None = None
) -> Predictor:
    """Build a predictor of this run's own, which shares nothing with any other run.

    Parameters
    ----------
    chooser_for : callable, optional
        Takes the options and the predictor of an ensemble's member, and returns what chooses its candidate. Without
        it, an ensemble is refused.
    """
    model = options.model
    if options.members:
        if chooser_for is None:
            raise ConfigError(f"{model} cannot be used here, since it is made of other models.")
        return _ensemble(options, chooser_for)
    grid = options.params or {}
    if isinstance(model, str):
        if model in _BUILT_IN:
            return _BUILT_IN[model](options)
        if model in ESTIMATORS:
            from walkfold.predictors.named import NAMED

            model, default_grid = NAMED[model]
            grid = default_grid | grid
        else:
            model = load(model)
    if isinstance(model, Predictor) or (isinstance(model, type) and issubclass(model, Predictor)):
        return _user_predictor(model, options)
    if hasattr(model, "fit") and hasattr(model, "predict"):
        lags = options.lags or _REGRESSOR_LAGS
        kind = RidgeRegressor if options.model == "ridge" else Regressor
        estimator = kind(instantiate(model, "model"), lags, grid, options.cross_lags or ())
        if estimator.classifies and options.on == "price":
            raise ConfigError(
                f"A classifier learns the sign of a return, so it cannot take {Option('on', 'price')}. Leave that out."
            )
        return estimator
    raise ConfigError(
        f"{Option('model', options.model)} is neither a walkfold.Predictor nor a scikit-learn estimator.\n"
        "Derive it from walkfold.Predictor, or give it fit(X, y) and predict(X)."
    )


def _ensemble(options: ForecastOptions, chooser_for: Callable[[ForecastOptions, Predictor], Chooser]) -> Ensemble:
    """Build each member from the run's options and its own, with a chooser for its candidates."""
    shared = options.pick(ForecastOptions) | {"members": None, "weighting": None}
    specs = options.members or ()
    not_per_member = {name for spec in specs for name in spec} - set(MEMBER_OPTIONS)
    if not_per_member:
        raise ConfigError(
            f"{Option('members')}: {min(not_per_member)} must be the same for all. Give it as an option of its own."
        )
    members = {}
    for name, values in member_options(specs, shared, ForecastOptions).items():
        member = ForecastOptions.parse(values)
        if member.trades_spread:
            raise ConfigError(f"{name} cannot be used here, since it trades two symbols. Try run, sweep or diagnose.")
        predictor = make_predictor(member)
        features = member.all_features
        # The columns of the default features have an empty origin.
        origins = ("",) if features is None else tuple(map(origin_of, features))
        members[name] = Member(predictor, chooser_for(member, predictor), origins)
    return Ensemble(members, options.weighting == "error")


def _user_predictor(model: Predictor | type[Predictor], options: ForecastOptions) -> Predictor:
    """Return a private copy of a user's predictor, after refusing options that it would ignore."""
    if options.lags:
        raise ConfigError(
            f"{Option('lags')} does not apply to your own predictor. Pass its arguments with {Option('params')}."
        )
    if options.cross_lags:
        raise ConfigError(f"{Option('cross_lags')} applies to ar, poly and scikit-learn regressors. Leave it out.")
    if options.params and not isinstance(model, type):
        raise ConfigError(f"{Option('params')} needs the predictor's class, and {Option('model')} names an instance.")
    predictor: Predictor = copy.deepcopy(instantiate(model, "model", **(options.params or {})))
    name = type(predictor).__name__
    try:
        candidates = list(predictor.candidates())
    except Exception as error:
        raise ModelError(f"{name}.candidates() failed with {describe(error)}.") from error
    if not candidates or not all(isinstance(candidate, Candidate) for candidate in candidates):
        raise ModelError(f"{name}.candidates() must return a list of walkfold.Candidate, simplest first.")
    return predictor
