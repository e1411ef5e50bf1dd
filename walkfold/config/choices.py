"""The built-in models, signals and splitters, and which options each of them takes."""

from collections.abc import Mapping
from typing import Any

from walkfold.config.base import flag

ESTIMATORS = ("ridge", "logistic", "forest", "boosting")
"""The models of scikit-learn's that have a short name."""

# The options that each built-in model takes, with their defaults.
MODEL_DEFAULTS: dict[str, dict[str, str]] = {
    "ar": {"lags": "1-10"},
    "arima": {"order": "0-2,{d},0-2", "search": "grid"},
    "poly": {"lags": "5", "degree": "1-3"},
    "trend": {"degree": "1-3"},
    "naive": {},
    "mean": {},
    **{name: {"lags": "5"} for name in ESTIMATORS},
    "ensemble": {"members": "ar,poly,mean", "weighting": "equal"},
    "pairs": {"hedge": "static,rolling,random-walk", "entry": "2", "exit": "0.5", "stop": "4"},
}
_ESTIMATOR_OPTIONS = ("lags", "cross_lags", "features", "params")
_ENSEMBLE_OPTIONS = (*_ESTIMATOR_OPTIONS, "degree", "order", "seasonal", "search", "members", "weighting")
_ALSO_TAKEN = {"ar": ("cross_lags", "features"), "poly": ("cross_lags", "features"), "arima": ("seasonal", "features")}
MODEL_OPTIONS = (*_ENSEMBLE_OPTIONS, *MODEL_DEFAULTS["pairs"])
MEMBER_OPTIONS = ("model", *MODEL_OPTIONS, "select", "cv", "folds", "embargo", "held_out", "seed", "jobs")
"""What one member of an ensemble may have of its own. They all share the rows and the schedule."""
SIGNAL_DEFAULTS: dict[str, dict[str, Any]] = {
    "sign": {},
    "proportional": {"full_weight_bps": 20.0},
    "vol-target": {"target_vol": 0.1, "target_vol_of": "portfolio"},
}
SIGNAL_OPTIONS = tuple(name for defaults in SIGNAL_DEFAULTS.values() for name in defaults)
SPLITTER_OPTIONS = {"purged": ("embargo",), "combinatorial": ("embargo", "held_out")}
FOR_ANY_STRATEGY = ("start", "fill", "stamps", "bars_per_year", "seed", "max_exposure")
"""The options of a model or a signal that hold for a plain backtrader strategy too."""

EXIT_LEVELS = ("stop_loss", "take_profit", "trailing_stop")
"""The options that close a position within a bar."""
_OFF = {"patience": "never", "target_vol_of": "symbol", "no_trade_band": "none"}
"""These values switch a rule off, and so are true even where it does not apply."""
NOT_FOR_PAIRS = (
    "signal",
    "long_only",
    "allocation",
    "max_weight",
    "rebalance",
    "no_trade_band",
    "patience",
    "volatility",
    *EXIT_LEVELS,
)


def options_of_model(model: Any) -> tuple[str, ...]:
    """Name the options in `MODEL_OPTIONS` that a model takes. An ensemble hands the others to its members.

    Parameters
    ----------
    model : str or object
        A built-in name. Anything else counts as the user's own predictor or regressor.
    """
    if not isinstance(model, str) or model not in MODEL_DEFAULTS or model in ESTIMATORS:
        return _ESTIMATOR_OPTIONS
    if model == "ensemble":
        return _ENSEMBLE_OPTIONS
    return (*MODEL_DEFAULTS[model], *_ALSO_TAKEN.get(model, ()))


def trades_spread(model: Any) -> bool:
    """Tell whether a model holds one symbol against another, and so needs two, on the bars that both have.

    Parameters
    ----------
    model : str or object
        The value of the `model` option.
    """
    return "hedge" in options_of_model(model)


def uses_volatility(signal: Any, allocation: Any) -> bool:
    """Tell whether the size of a position may depend on its symbol's volatility.

    Parameters
    ----------
    signal, allocation
        The options of those names.
    """
    return signal not in ("sign", "proportional") or allocation == "inverse-vol"


def not_applying(values: Mapping[str, Any]) -> set[str]:
    """Name the options that the chosen model, splitter, signal and allocation have no use for.

    Parameters
    ----------
    values : mapping
        Options by name. A choice that is missing or None counts as its default. A `strategy` judges its options itself.
    """
    if values.get("strategy"):
        return set()
    # An ensemble of scikit-learn's has a length only once it is fitted, so it has no truth value.
    model = "ar" if values.get("model") is None else values["model"]
    signal = values.get("signal") or "sign"
    names = set(MODEL_OPTIONS) - set(options_of_model(model))
    if isinstance(signal, str) and signal in SIGNAL_DEFAULTS:
        names |= set(SIGNAL_OPTIONS) - set(SIGNAL_DEFAULTS[signal])
    names |= {"embargo", "held_out"} - set(SPLITTER_OPTIONS.get(str(values.get("cv")), ()))
    names.add("patience" if values.get("allocation") == "rank" else "top")
    if not uses_volatility(signal, values.get("allocation")):
        names.add("volatility")
    if trades_spread(model):
        names.update(NOT_FOR_PAIRS)
    return {name for name in names if not _is_off(values, name)}


def _is_off(values: Mapping[str, Any], name: str) -> bool:
    return name in _OFF and values.get(name) == _OFF[name]


def refuse_stray(values: Mapping[str, Any], names: tuple[str, ...], allowed: Any, owner: str) -> None:
    """Raise ValueError for an option that was given but does not apply.

    Parameters
    ----------
    values : mapping
        The options that were given.
    names : tuple of str
        The options to check.
    allowed : collection of str
        Those of them that apply.
    owner : str
        The choice that rules the others out, as the message shows it: ``--model ar``.
    """
    for name in names:
        if name in values and name not in allowed and not _is_off(values, name):
            raise ValueError(
                f"{flag(name)} does not apply to {owner}. Leave it out, or undo a file's with {flag(name)} default."
            )
