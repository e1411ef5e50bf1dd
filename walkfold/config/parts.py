"""The parts of a run, such as its model, signal, allocation, exits and costs. They say which options apply."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from walkfold.errors import ConfigError, Option


@dataclass(frozen=True)
class Part:
    """What one part declares of itself.

    Attributes
    ----------
    takes : mapping
        Its options, each with a default, a function of the other options that gives one, or None. An option that any
        part takes applies only while such a part is in use.
    replaces : tuple of str
        The options that have no effect beside it.
    needs : str
        What it needs of the bars beyond their closes: `RANGES` or `VOLUME`.
    trades_spread : bool
        It holds one symbol against another, and so needs two, on the bars that both have.
    compares_symbols : bool
        It needs two symbols or more.
    holds_sides : bool
        It stays long or short against a forecast within the threshold, until `patience` runs out.
    sets_size : bool
        Its whole point is the size of a position, which a sizer would overrule.
    targets_volatility : bool
        It aims at `target_vol`.
    """

    takes: Mapping[str, Any] = field(default_factory=dict)
    replaces: tuple[str, ...] = ()
    needs: str = ""
    trades_spread: bool = False
    compares_symbols: bool = False
    holds_sides: bool = False
    sets_size: bool = False
    targets_volatility: bool = False


@dataclass(frozen=True)
class Slot:
    """An option whose value chooses a part: one that is `built_in`, by its name, or else the user's `own`."""

    default: str
    built_in: Mapping[str, Part]
    own: Part = field(default_factory=Part)

    def part(self, choice: Any) -> Part:
        if choice is None:
            return self.built_in[self.default]
        if isinstance(choice, str) and choice in self.built_in:
            return self.built_in[choice]
        return self.own

    def is_misspelt(self, choice: Any) -> bool:
        return isinstance(choice, str) and choice not in self.built_in and ":" not in choice

    @property
    def options(self) -> tuple[str, ...]:
        """The options that any of its parts takes, without repeats."""
        parts = (*self.built_in.values(), self.own)
        return tuple(dict.fromkeys(name for part in parts for name in part.takes))


RANGES = "highs and lows"
VOLUME = "volume"

_COOLDOWN = {"cooldown": None}
RULES = {
    "stop_loss": Part(_COOLDOWN, needs=RANGES),
    "take_profit": Part(_COOLDOWN, needs=RANGES),
    "trailing_stop": Part(_COOLDOWN, needs=RANGES),
    "max_hold": Part(_COOLDOWN),
    "impact": Part(needs=VOLUME),
    "max_volume": Part(needs=VOLUME),
}
"""Exits and costs add up, so they have no slot: each is in use while the option of its name is set."""
EXIT_LEVELS = tuple(name for name, part in RULES.items() if part.needs == RANGES)
"""The options that close a position within a bar."""
ESTIMATORS = ("ridge", "logistic", "forest", "boosting")
"""The models of scikit-learn's that have a short name."""


def _arima_orders(values: Mapping[str, Any]) -> str:
    return "0-2,auto,0-2" if values.get("on") == "price" else "0-2,0,0-2"


_LEARNING = dict.fromkeys(("target", "sample_weight"))
_REGRESSORS = dict.fromkeys(("lags", "cross_lags", "features")) | _LEARNING
_ESTIMATOR = _REGRESSORS | {"params": None}
# An ensemble hands these to its members.
_FOR_MEMBERS = _ESTIMATOR | dict.fromkeys(("degree", "order", "seasonal", "search"))
_SIZING = ("signal", "long_only", "allocation", "max_weight", "rebalance", "no_trade_band", "patience", "volatility")
_SIGNALLING = ("signal", "patience", "threshold_bps")
_FITTING = ("model", "on", "pool", "select", "cv", "folds", "volatility")

SOURCES = {
    "weights": Part(
        {"params": None, "max_exposure": 100.0, "no_trade_band": 0.0},
        replaces=(*_FITTING, "forecasts", "ahead", "allocation", *_SIGNALLING),
        sets_size=True,
    ),
    "forecasts": Part({"params": None}, replaces=_FITTING),
}
"""What a user may bring in place of a model. Each is in use while the option of its name is set."""

MODELS = Slot(
    "ar",
    {
        "ar": Part(_REGRESSORS | {"lags": "1-10"}),
        "arima": Part({"order": _arima_orders, "search": "grid", "seasonal": None, "features": None}),
        "poly": Part(_REGRESSORS | {"lags": "5", "degree": "1-3"}),
        "trend": Part({"degree": "1-3"}),
        "naive": Part(),
        "mean": Part(_LEARNING),
        **{name: Part(_ESTIMATOR | {"lags": "5"}) for name in ESTIMATORS},
        "ensemble": Part(_FOR_MEMBERS | {"members": "ar,poly,mean", "weighting": "equal"}),
        "pairs": Part(
            {"hedge": "static,rolling,random-walk", "entry": "2", "exit": "0.5", "stop": "4"},
            replaces=(*_SIZING, *EXIT_LEVELS, "universe"),
            trades_spread=True,
            sets_size=True,
        ),
    },
    own=Part(_ESTIMATOR),
)
SPLITTERS = Slot(
    "forward",
    {
        "forward": Part(),
        "kfold": Part(),
        "purged": Part({"embargo": None}),
        "combinatorial": Part({"embargo": None, "held_out": None}),
        "loo": Part(),
        "holdout": Part(),
        "random": Part(),
    },
)
SIGNALS = Slot(
    "sign",
    {
        "sign": Part(holds_sides=True),
        "proportional": Part({"full_weight_bps": 20.0}, sets_size=True),
        "vol-target": Part(
            {"target_vol": 0.1, "target_vol_of": "portfolio", "volatility": None},
            holds_sides=True,
            sets_size=True,
            targets_volatility=True,
        ),
    },
    own=Part(dict.fromkeys(("full_weight_bps", "target_vol", "volatility"))),
)
ALLOCATIONS = Slot(
    "equal",
    {
        "equal": Part(),
        "inverse-vol": Part({"volatility": None}, sets_size=True),
        "rank": Part({"top": None}, replaces=("signal", "patience"), compares_symbols=True),
    },
    own=Part(replaces=_SIGNALLING, sets_size=True),
)
SLOTS = {"model": MODELS, "cv": SPLITTERS, "allocation": ALLOCATIONS, "signal": SIGNALS}
"""A part may replace a later slot, but not an earlier one."""

_SELECTING = ("select", "cv", "folds", *SPLITTERS.options, "seed", "jobs")
MEMBER_OPTIONS = ("model", *(option for option in MODELS.options if option not in _LEARNING), *_SELECTING)
"""What one member of an ensemble may have of its own. They all share the rows and the schedule."""
FOR_ANY_STRATEGY = ("start", "fill", "bars_per_year", "seed", "max_exposure")
"""The options of a model or a signal that hold for a plain backtrader strategy too."""

# These values switch a rule off or name its default, so they are accepted where their option does not apply.
_NEUTRAL: dict[str, tuple[str | int, ...]] = {
    "model": (MODELS.default,),
    "on": ("returns",),
    "select": ("cv",),
    "cv": (SPLITTERS.default,),
    "folds": (5, "5"),
    "volatility": ("ewma",),
    "target": ("return",),
    "search": ("grid",),
    "signal": (SIGNALS.default,),
    "allocation": (ALLOCATIONS.default,),
    "long_only": (False, "false", "False"),
    "patience": ("never",),
    "target_vol_of": ("symbol",),
    "no_trade_band": ("none",),
    "cooldown": ("signal",),
}


def parts_in_use(values: Mapping[str, Any], slots: Collection[str] = tuple(SLOTS)) -> dict[str, Part]:
    """Return any source, and the part that some options choose for each slot that no other part replaces."""
    parts = {name: part for name, part in SOURCES.items() if values.get(name) is not None}
    for name, slot in SLOTS.items():
        is_replaced = any(name in part.replaces for part in parts.values())
        if name in slots and not is_replaced:
            parts[name] = slot.part(values.get(name))
    return parts


def inapplicable_options(values: Mapping[str, Any], slots: Collection[str] = tuple(SLOTS)) -> dict[str, str]:
    """Map each option that the parts in use have no use for to the slot whose choice is the reason.

    An option does not apply if a part in use replaces it, or if only parts that are not in use take it. An option of
    the `RULES` has no slot, and maps to an empty name. The options of a slot outside `slots` count as taken.
    """
    if values.get("strategy"):
        return {}
    parts = parts_in_use(values, slots)
    replaced = {option: name for name, part in parts.items() for option in part.replaces}

    reasons = {option: "" for part in RULES.values() for option in part.takes}
    for name, slot in SLOTS.items():
        # If the slot itself is replaced, the reason is the slot that replaces it.
        reasons |= dict.fromkeys(slot.options, replaced.get(name, name))

    rules = [part for name, part in RULES.items() if values.get(name) is not None]
    taken = {option for part in (*parts.values(), *rules) for option in part.takes}
    for name, slot in SLOTS.items():
        if name not in slots:
            taken.update(slot.options)

    unused = {option: name for option, name in reasons.items() if option not in taken and option not in replaced}
    return replaced | unused


def replaced_by_source(values: Mapping[str, Any]) -> set[str]:
    """Name the options that mean nothing beside given weights or forecasts, even at their defaults."""
    return {option for part in parts_in_use(values, slots=()).values() for option in part.replaces}


def asks_for_something(values: Mapping[str, Any], option: str) -> bool:
    """Tell whether an option is given, with a value that should have an effect."""
    value = values.get(option)
    if option in _NEUTRAL and isinstance(value, str | int):
        return value not in _NEUTRAL[option]
    return value is not None


def not_applying(values: Mapping[str, Any]) -> set[str]:
    """Name the options that are given, and that the parts in use would refuse."""
    return {option for option in inapplicable_options(values) if asks_for_something(values, option)}


def with_defaults(values: dict[str, Any], slots: Collection[str]) -> dict[str, Any]:
    """Add the defaults of the parts in some slots, and raise an error for an option that would have no effect."""
    if values.get("strategy") or any(SLOTS[name].is_misspelt(values.get(name)) for name in slots):
        # The slot's own check of its value suggests a name.
        return values
    for option, slot in inapplicable_options(values, slots).items():
        if asks_for_something(values, option):
            raise ConfigError(
                f"{Option(option)} {_why_unused(option, slot, values)}. "
                f"Leave it out, or undo a file's with {Option(option, 'default')}."
            )
    defaults = {}
    for part in parts_in_use(values, slots).values():
        for option, default in part.takes.items():
            if default is not None:
                defaults[option] = default(values) if callable(default) else default
    if values.get("search") == "grid" and "search" not in defaults:
        # Every other model searches its whole grid anyway, so that is not recorded.
        values = {option: value for option, value in values.items() if option != "search"}
    return defaults | values


def _why_unused(option: str, slot: str, values: Mapping[str, Any]) -> str:
    if slot in SOURCES:
        return f"does not apply to {Option(slot)}"
    if slot:
        choice = values.get(slot, SLOTS[slot].default)
        return f"does not apply to {Option(slot, getattr(choice, '__name__', choice))}"
    *others, last = (str(Option(name)) for name, part in RULES.items() if option in part.takes)
    return f"has no effect without {', '.join(others)} or {last}"
