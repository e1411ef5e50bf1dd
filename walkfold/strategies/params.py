"""Options as the params of a strategy or an indicator."""

from collections.abc import Mapping
from typing import Any, TypeVar

from walkfold.config import Options, not_applying
from walkfold.config.parts import inapplicable_options
from walkfold.errors import ConfigError
from walkfold.strategies.broker import COST_OPTIONS
from walkfold.strategies.internals import declared_params

_Group = TypeVar("_Group", bound=Options)


def as_params(group: type[Options]) -> tuple[tuple[str, Any], ...]:
    """Return options in the form of a class's ``params``."""
    return tuple((name, field.default) for name, field in group.declared().items())


def from_params(group: type[_Group], owner: Any, base: type, leftovers: Mapping[str, Any]) -> _Group:
    """Validate the params of a strategy or an indicator.

    Parameters
    ----------
    owner : strategy or indicator
        If its class declares a param that its model or signal has no use for, that is the user's and not an option.
    base : type
        The walkfold class that the owner's class derives from.
    leftovers : mapping
        The arguments that backtrader did not know. They are refused.
    """
    for name in leftovers:
        if name in COST_OPTIONS:
            raise ConfigError(
                f"{name} belongs to the broker, which walkfold leaves as it is. Set it there, or use "
                f"cerebro.broker = walkfold.Broker({name}=...)."
            )
    values = {name: getattr(owner.p, name) for name in group.declared()}
    declared = declared_params(type(owner), base)
    user_params = not_applying(values) & declared
    if inapplicable_options(values).get("signal") == "allocation":
        # A class that declares both a signal and an allocation means both as options, and must get the error.
        user_params.discard("signal")
    options = {name: value for name, value in values.items() if name not in user_params}
    try:
        return group.parse(options | dict(leftovers))
    except ConfigError as error:
        at_fault = {option.name for option in error.options}
        clashes = sorted(declared & set(values) & at_fault)
        if clashes:
            raise ConfigError(
                f"{error.message}\nIf {clashes[0]} is a param of {type(owner).__name__}'s own, give it another name."
            ) from None
        raise
