"""Options to and from TOML, where a relative path counts from the file's own folder."""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from walkfold.config.base import Options, is_default
from walkfold.config.commands import PARAM, PaperOptions, PollOptions, StateOption, parse_grid
from walkfold.config.options import VENDORS, Config, OutputOptions
from walkfold.config.references import is_file_reference, is_reference, split_source
from walkfold.config.values import Order, Span, parse_features, parse_models, parse_params, show_range
from walkfold.errors import ConfigError, Option, suggestion

_Group = TypeVar("_Group", bound=Options)
_CODE_OPTIONS = ("data", "inputs", "model", "cv", "refit", "signal", "strategy", "prepare")
_PAPER = (*StateOption.declared(), *PaperOptions.declared(), *PollOptions.declared())
_SOURCES = ("data", "inputs", "risk_free", "cash_rate", "benchmark")
_OBJECT = "<Python object>"
_OUTPUTS = ("out", "store", "state")
_DEEPEST = 20


def read_toml(path: Path, wanted: Collection[str] = tuple(Config.declared())) -> dict[str, Any]:
    """Read options from a file. Keys may be written with dashes or underscores.

    Parameters
    ----------
    wanted : collection of str
        The options to return. Others of a run or a paper account are passed over, and the rest refused.
    """
    table = _parse(path)
    known, values = {*Config.declared(), *_PAPER, "store", *wanted}, {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in known:
            raise ConfigError(f"{path}: there is no option {key!r}.{suggestion(name, known)}")
        if name in values:
            raise ConfigError(f"{path}: {name} is set twice. Remove one.")
        if name in (*_SOURCES, *_OUTPUTS):
            _check_paths(path, key, value)
        values[name] = _anchor(name, value, path.parent)
    return {name: value for name, value in values.items() if name in wanted}


def _parse(path: Path) -> dict[str, Any]:
    too_deep = ConfigError(
        f"{path} has lists or tables nested more than {_DEEPEST} deep, which no option takes.\n"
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
    if _is_deeper(table, _DEEPEST):
        raise too_deep
    return table


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels < 0 or any(_is_deeper(item, levels - 1) for item in items)


def _check_paths(file: Path, key: str, value: Any) -> None:
    for text in value if isinstance(value, list) else [value]:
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

    Parameters
    ----------
    values : mapping
        Options by name. `jobs` and those that are None are left out, and objects become placeholders.
    """
    return {
        name: _anchor(name, _plain(name, value), Path.cwd())
        for name, value in values.items()
        if (value is not None or name.startswith(PARAM)) and name != "jobs"
    }


def collect(
    groups: Iterable[type[Options]], file: str | PathLike[str] | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Lay options over those of a TOML file. Of a file written for `run`, other commands take what they know.

    Parameters
    ----------
    options : mapping
        Given directly. None leaves the file's value, and the word ``default`` undoes it.
    """
    stored = read_toml(Path(file), {name for group in groups for name in group.declared()}) if file else {}
    values = stored | {name: value for name, value in options.items() if value is not None}
    values = {name: None if is_default(value) else value for name, value in values.items()}
    refuse_objects(values)
    return values


def gather(group: type[_Group], file: str | PathLike[str] | None, options: Mapping[str, Any]) -> _Group:
    """Collect options, and validate them."""
    return group.parse(collect([group], file, options))


def recorded(options: Options) -> dict[str, Any]:
    """Return the options that repeat a run: all but those for its output."""
    return to_record({name: value for name, value in options if name not in OutputOptions.model_fields})


def holds_object(value: Any) -> bool:
    """Tell whether a recorded value stands for a Python object, which it could not keep."""
    if isinstance(value, list | dict):
        return any(map(holds_object, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.startswith(_OBJECT)


def refuse_objects(values: Mapping[str, Any]) -> None:
    """Refuse the placeholder that a record holds where a run was given a Python object."""
    for name, value in values.items():
        if holds_object(value):
            raise ConfigError(
                f"That {name} was a Python object, which a file cannot hold. Give {name} again, or do this from Python."
            )


def _anchor(name: str, value: Any, folder: Path) -> Any:
    if name == "grid":
        with suppress(ValueError, TypeError):
            return {
                key: [_anchor(key, choice, folder) for choice in values] for key, values in parse_grid(value).items()
            }
    if name == "features" and not is_default(value):
        return [_anchor("model", feature, folder) for feature in parse_features(value)] or ["none"]
    if name in _SOURCES and isinstance(value, list):
        return [_anchor(name, source, folder) for source in value]
    if name in ("models", "members"):
        with suppress(ValueError):
            return [
                {key: _anchor(key, setting, folder) for key, setting in spec.items()} for spec in parse_models(value)
            ]
    if not isinstance(value, str) or value.startswith(_OBJECT) or is_default(value):
        return value
    source, options = split_source(value)
    if options and name in _SOURCES:
        return f"{_anchor(name, source, folder)} {options}"
    is_file = name in _OUTPUTS or (
        name in _SOURCES
        and not (re.fullmatch(r"demo|[-+\d.,%e]+", value) or value.startswith(VENDORS) or is_reference(value))
    )
    if is_file or (name in _CODE_OPTIONS and is_file_reference(value)):
        return str(folder / Path(value).expanduser())
    return value


def _plain(name: str, value: Any) -> Any:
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
    if isinstance(value, tuple):
        if name not in ("lags", "cross_lags", "degree"):
            return list(value)
        return show_range(value) if len(value) > 1 else value[0]
    if isinstance(value, str | int | float) or (isinstance(value, dict) and name not in _SOURCES):
        return value
    return f"{_OBJECT} {getattr(value, '__qualname__', type(value).__qualname__)}"


def _plain_param(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain_param(item) for item in value]
    if isinstance(value, str | int | float):
        return value
    # Text that is a Python literal is read back as its value.
    text = getattr(value, "__qualname__", None) or repr(value)
    return text if parse_params({"": text})[""] != text else f"{_OBJECT} {text}"
