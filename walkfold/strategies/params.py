"""Options as backtrader params."""

from collections.abc import Mapping
from typing import Any, TypeVar

from walkfold.config import Options
from walkfold.engine import COST_OPTIONS
from walkfold.errors import ConfigError

_Group = TypeVar("_Group", bound=Options)


def as_params(group: type[Options]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, field.default) for name, field in group.declared().items())


def from_params(group: type[_Group], params: Any, leftovers: Mapping[str, Any]) -> _Group:
    """Validate an object's params. `leftovers` are the arguments that backtrader did not know."""
    for name in leftovers:
        if name in COST_OPTIONS:
            raise ConfigError(
                f"{name} belongs to the broker, which walkfold leaves as it is. Set it there, or use "
                f"cerebro.broker = walkfold.Broker({name}=...)."
            )
    return group.parse({name: getattr(params, name) for name in group.declared()} | dict(leftovers))
