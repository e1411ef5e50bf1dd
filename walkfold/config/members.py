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
    unused = {name for name in MODELS.options if shared.get(name) is not None}
    members: dict[str, dict[str, Any]] = {}
    for spec in specs:
        inapplicable = set(MODELS.options) - _shared_options_taken(spec["model"])
        unused &= inapplicable
        options = {name: value for name, value in shared.items() if name not in inapplicable}
        options.update(spec)
        group.parse(options)
        label = _label(spec)
        if label in members:
            label = f"{label} #{len(members) + 1}"
        members[label] = options
    if unused:
        raise ConfigError(f"{Option(min(unused))} applies to none of {', '.join(members)}. Leave it out.")
    return members


def _shared_options_taken(model: Any) -> set[str]:
    """Name the shared options that a model takes."""
    is_named = isinstance(model, str) and is_reference(model)
    loaded = load(model) if is_named else model
    if hasattr(loaded, "candidates"):
        # A predictor of the user's own lists its candidates itself, so the others' lags are not for it.
        return {"params", "features"}
    return set(MODELS.part(model).takes)


def _label(spec: Mapping[str, Any]) -> str:
    """Name a model by its options, as in ``ar lags=1-4``."""
    [record] = to_record({"models": [spec]})["models"]
    record |= record.pop("params", {})
    words = []
    for key, value in record.items():
        if key == "model":
            words.append(_model_name(spec["model"]))
        else:
            words.append(f"{key}={_show_value(value)}")
    return " ".join(words)


def _model_name(model: Any) -> str:
    if isinstance(model, str):
        _, _, name = model.rpartition(":")
        return name
    return getattr(model, "__name__", type(model).__name__)


def _show_value(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], str):
        return ",".join(map(str, value))
    return str(value)
