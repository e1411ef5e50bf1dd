"""Options to and from TOML, where a relative path counts from the file's own folder."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from walkfold.config.base import Options, is_default
from walkfold.config.commands import PARAM, PaperOptions, PollOptions, StateOption, parse_grid
from walkfold.config.options import VENDORS, Config, OutputOptions
from walkfold.config.parts import replaced_by_source
from walkfold.config.references import function_named, is_file_reference, is_reference, split_source
from walkfold.config.values import Order, Span, is_mix, parse_features, parse_models, parse_params, show_range
from walkfold.errors import ConfigError, Option, suggestion

ConfigSource = str | PathLike[str] | Mapping[str, Any] | None
"""The path of a TOML file of options, or the options themselves, as a result's ``summary.config`` holds them."""

_Group = TypeVar("_Group", bound=Options)
_CODE_OPTIONS = (
    "model",
    "cv",
    "refit",
    "signal",
    "strategy",
    "sizer",
    "setup",
    "prepare",
    "allocation",
    "target",
    "sample_weight",
)
_PAPER = (*StateOption.declared(), *PaperOptions.declared(), *PollOptions.declared())
_SOURCES = ("data", "inputs", "risk_free", "cash_rate", "benchmark", "weights", "forecasts", "universe")
# Any command passes over those of these that it does not take.
_SHARED = {*Config.declared(), *_PAPER, "store"}
_OBJECT = "<Python object>"
_OUTPUTS = ("out", "store", "state")
_MAX_DEPTH = 20


def read_toml(path: Path, wanted: Collection[str] = tuple(Config.declared())) -> dict[str, Any]:
    """Read options from a file. Keys may be written with dashes or underscores.

    Parameters
    ----------
    wanted : collection of str
        The options to return. Others of a run or a paper account are passed over, and the rest refused.
    """
    table = _parse(path)
    accepted = {*_SHARED, *wanted}
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in accepted:
            raise ConfigError(f"{path}: there is no option {key!r}.{suggestion(name, accepted)}")
        if name in values:
            raise ConfigError(f"{path}: {name} is set twice. Remove one.")
        if name in (*_SOURCES, *_OUTPUTS):
            _check_paths(path, key, value)
        values[name] = _resolve_paths(name, value, path.parent)
    return {name: value for name, value in values.items() if name in wanted}


def _parse(path: Path) -> dict[str, Any]:
    """Return a file's table, and turn every way in which reading it can fail into a `ConfigError`."""
    too_deep = ConfigError(
        f"{path} has lists or tables nested more than {_MAX_DEPTH} deep, which no option takes.\n"
        "Write each option as a value or a plain list, as in lags = [1, 2]."
    )
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Check the path given to {Option('config')}.") from None
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}.\n"
            "Save it as UTF-8 and put text in quotes, as in lags = \"1-10\" or data = 'C:\\prices.csv'."
        ) from None
    # Dotted keys parse at any depth, and would overflow the stack of whatever walks them later.
    if _is_deeper(table, _MAX_DEPTH):
        raise too_deep
    return table


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels < 0 or any(_is_deeper(item, levels - 1) for item in items)


def _check_paths(file: Path, key: str, value: Any) -> None:
    """Refuse a path with a control character in it, or with a home folder that does not exist."""
    texts = value if isinstance(value, list) else [value]
    for text in texts:
        if not isinstance(text, str):
            continue
        if re.search(r"[\x00-\x1f]", text):
            raise ConfigError(
                f"{file}: {key} is {text!r}, which holds a control character.\n"
                "A backslash in double quotes makes one, so use single quotes, as in data = 'C:\\new\\prices.csv'."
            )
        try:
            Path(text).expanduser()
        except RuntimeError:
            raise ConfigError(
                f"{file}: {key} is {text!r}, and there is no such home folder. Write the path in full."
            ) from None


def to_record(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return options as plain TOML and JSON values that mean the same from any folder.

    `jobs` and the options that are None or mean nothing are left out, and Python objects become placeholders.
    """
    record = {}
    left_out = {"jobs", *replaced_by_source(values)}
    for name, value in values.items():
        # For a param, None is a value like any other.
        is_set = value is not None or name.startswith(PARAM)
        if is_set and name not in left_out:
            record[name] = _resolve_paths(name, _plain(name, value), Path.cwd())
    return record


def collect(groups: Sequence[type[Options]], file: ConfigSource, options: Mapping[str, Any]) -> dict[str, Any]:
    """Lay options over those of a TOML file, or of a result's config. Other commands take what they know of a run's.

    In `options`, None leaves the file's value, and the word ``default`` undoes it.
    """
    values = {}
    wanted = {name for group in groups for name in group.declared()}
    if isinstance(file, Mapping):
        values = {name: value for name, value in file.items() if name in wanted or name not in _SHARED}
    elif file is not None and not isinstance(file, str | PathLike):
        raise ConfigError(
            f"config cannot be a {type(file).__name__}. Give the path of a TOML file, or a result's summary.config."
        )
    elif file:
        values = read_toml(Path(os.path.expanduser(file)), wanted)  # noqa: PTH111 - Path raises for an unknown user
    values |= {name: value for name, value in options.items() if value is not None}
    values = {name: None if is_default(value) else value for name, value in values.items()}
    refuse_objects(values)
    for group in groups:
        group.refuse_tables(values)
    return values


def gather(group: type[_Group], file: ConfigSource, options: Mapping[str, Any]) -> _Group:
    """Collect options, and validate them."""
    return group.parse(collect([group], file, options))


def recorded(options: Options) -> dict[str, Any]:
    """Return the options that repeat a run: all but those for its output."""
    return to_record({name: value for name, value in options if name not in OutputOptions.model_fields})


def holds_object(value: Any) -> bool:
    """Tell whether a recorded value stands for a Python object, which it could not keep."""
    if isinstance(value, dict):
        return any(map(holds_object, value.values()))
    if isinstance(value, list):
        return any(map(holds_object, value))
    return isinstance(value, str) and value.startswith(_OBJECT)


def refuse_objects(values: Mapping[str, Any]) -> None:
    """Refuse the placeholder that a record holds where a run was given a Python object."""
    for name, value in values.items():
        if holds_object(value):
            raise ConfigError(
                f"That {name} was a Python object, which a file cannot hold. Give {name} again, or do this from Python."
            )


def _resolve_paths(name: str, value: Any, folder: Path) -> Any:
    """Make the relative paths in an option's value count from a folder.

    Grids, features and lists of models hold further values, and are parsed to reach them. A grid or a list of models
    that does not parse is left for validation to explain.
    """
    if name == "grid":
        with suppress(ValueError, TypeError):
            grid = parse_grid(value)
            return {
                axis: [_resolve_paths(axis, choice, folder) for choice in choices] for axis, choices in grid.items()
            }
    if name == "features" and not is_default(value):
        features = [
            str(folder / Path(feature).expanduser()) if function_named(feature) else feature
            for feature in parse_features(value)
        ]
        return features or ["none"]
    if name in _SOURCES and isinstance(value, list):
        return [_resolve_paths(name, source, folder) for source in value]
    if name in ("models", "members"):
        with suppress(ValueError):
            specs = parse_models(value)
            return [{key: _resolve_paths(key, setting, folder) for key, setting in spec.items()} for spec in specs]
    if not isinstance(value, str) or value.startswith(_OBJECT) or is_default(value):
        return value
    source, flags = split_source(value)
    if flags and name in _SOURCES:
        return f"{_resolve_paths(name, source, folder)} {flags}"
    if _is_path(name, value):
        return str(folder / Path(value).expanduser())
    return value


def _is_path(name: str, text: str) -> bool:
    """Tell whether an option's text is a path, or a reference that starts with one."""
    if name in _OUTPUTS or (name == "strategy" and text.endswith(".py")):
        return True
    if name in (*_CODE_OPTIONS, *_SOURCES) and is_file_reference(text):
        return True
    if name not in _SOURCES or (name == "weights" and is_mix(text)):
        return False
    is_demo_or_rate = re.fullmatch(r"demo|[-+\d.,%e]+", text) is not None
    return not (is_demo_or_rate or text.startswith(VENDORS) or is_reference(text))


def _plain(name: str, value: Any) -> Any:
    """Return an option's value in types that TOML and JSON have, written so that the option's parser reads it back.

    What has no such form, such as a DataFrame or a class, becomes a placeholder that `holds_object` recognises.
    """
    if name in ("models", "members"):
        return [{key: _plain(key, setting) for key, setting in spec.items()} for spec in parse_models(value)]
    if name in (*_SOURCES, "features") and isinstance(value, list | tuple):
        return [_plain(name, source) for source in value]
    if name == "params":
        return {key: _plain_param(values) for key, values in parse_params(value).items()}
    if name.startswith(PARAM):
        return _plain_param(value)
    if isinstance(value, list | range) or (name in ("order", "seasonal", "hedge") and isinstance(value, tuple)):
        return ",".join(map(str, value))
    if isinstance(value, Order | Span | Path):
        return str(value)
    if isinstance(value, tuple) and name in ("lags", "cross_lags", "degree"):
        return show_range(value) if len(value) > 1 else value[0]
    if isinstance(value, tuple):
        return list(value)
    is_plain_mapping = isinstance(value, dict) and (name == "weights" or name not in _SOURCES)
    if isinstance(value, str | int | float) or is_plain_mapping:
        return value
    return f"{_OBJECT} {getattr(value, '__qualname__', type(value).__qualname__)}"


def _plain_param(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain_param(item) for item in value]
    if isinstance(value, str | int | float):
        return value
    text = getattr(value, "__qualname__", None) or repr(value)
    # A Python literal is read back as its value, and any other text as itself.
    [read_back] = parse_params({"param": text}).values()
    if read_back == text:
        return f"{_OBJECT} {text}"
    return text
