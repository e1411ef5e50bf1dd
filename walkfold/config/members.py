"""Lists of models, each with options of its own, as `compare` and ensembles take them."""

from collections.abc import Mapping, Sequence
from typing import Any

from walkfold.config.base import Options
from walkfold.config.parts import MODELS
from walkfold.config.references import is_reference, load
from walkfold.config.toml import to_record
from walkfold.errors import ConfigError, Option


def member_options(
    specs: Sequence[Mapping[str, Any]], shared: Mapping[str, Any], group: type[Options]
) -> dict[str, dict[str, Any]]:
    """Return each model's options under a name of its own.

    Parameters
    ----------
    specs : sequence of mapping
        For each model, ``model`` and the options that it alone has. These win over the shared ones.
    shared : mapping
        Options for all. One such as `lags` goes to the models that take it, and must suit at least one.
    """
    given = {name for name in MODELS.options if shared.get(name) is not None}
    members: dict[str, dict[str, Any]] = {}
    for spec in specs:
        stray = set(MODELS.options) - _shared_with(spec["model"])
        given &= stray
        options = {name: value for name, value in shared.items() if name not in stray} | dict(spec)
        group.parse(options)
        [plain] = to_record({"models": [spec]})["models"]
        plain |= plain.pop("params", {})
        name = " ".join(
            _short(spec[key]) if key == "model" else f"{key}={_text(value)}" for key, value in plain.items()
        )
        members[f"{name} #{len(members) + 1}" if name in members else name] = options
    if given:
        raise ConfigError(f"{Option(min(given))} applies to none of {', '.join(members)}. Leave it out.")
    return members


def _shared_with(model: Any) -> set[str]:
    """A predictor of the user's own lists its candidates itself, so the others' lags are not for it."""
    thing = load(model) if isinstance(model, str) and is_reference(model) else model
    return {"params", "features"} if hasattr(thing, "candidates") else set(MODELS.part(model).takes)


def _short(model: Any) -> str:
    return model.rpartition(":")[2] if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) and value and isinstance(value[0], str) else str(value)
