"""Load users' own code from a ``path.py:Name`` or ``module:Name`` reference."""

import ast
import hashlib
import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from walkfold.config.scripts import line_that_runs_a_cerebro
from walkfold.errors import ConfigError, Option, describe, some_of, suggestion

_REFERENCE = re.compile(r"(?P<home>.+\.py|[A-Za-z_][\w.]*):(?P<name>[A-Za-z_]\w*)")
_WITH_OPTIONS = re.compile(r"(?P<name>.+?) +(?P<options>--[a-z].*)")


class _RunsBacktest(Exception):
    """A file is a script. The argument is the line at which it would run its Cerebro."""


def is_reference(text: str) -> bool:
    """Tell whether a text has the form ``path.py:Name`` or ``module:Name``."""
    return _REFERENCE.fullmatch(text) is not None


def is_file_reference(text: str) -> bool:
    """Tell whether a text has the form ``path.py:Name``."""
    home, _, _ = text.rpartition(":")
    return is_reference(text) and home.endswith(".py")


def function_named(feature: Any) -> str | None:
    """Return the ``path.py:name`` of a feature that is a function in a file, without any ``:rank`` after it."""
    if not isinstance(feature, str):
        return None
    return next(filter(is_file_reference, (feature, feature.removesuffix(":rank"))), None)


def split_source(source: Any) -> tuple[Any, str]:
    """Separate a source of data from the options that follow its name, as in ``macro.csv --columns close=Rate``.

    Anything but a text has no options, and nor has the name of a file that exists.
    """
    match = _WITH_OPTIONS.fullmatch(source) if isinstance(source, str) else None
    if match is None or os.path.exists(source):  # noqa: PTH110, since Path.exists raises for too long a name
        return source, ""
    return match["name"], match["options"]


def load(reference: str) -> Any:
    """Return the object that a reference names. A file is read afresh on every call."""
    home, _, name = reference.rpartition(":")
    module = _import(home, reference)
    if not hasattr(module, name):
        raise ConfigError(f"{reference}: {home} defines no {name}.{suggestion(name, dir(module))}")
    return getattr(module, name)


def only_strategy(file: str) -> str:
    """Return the reference to the one backtrader strategy that a file defines. Its base classes do not count."""
    module = _import(file, file)
    defined = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
        if any(base.__module__ == "backtrader.strategy" for base in value.__mro__)
    }
    bases = {base for cls in defined.values() for base in cls.__mro__[1:]}
    names = [name for name, cls in defined.items() if cls not in bases]
    if len(names) != 1:
        found = f"it defines {some_of(names)}" if names else "it defines no subclass of backtrader's Strategy"
        raise ConfigError(f"{found}. Name one, as in {file}:{names[0] if names else 'Name'}.")
    return f"{file}:{names[0]}"


def _import(home: str, reference: str) -> ModuleType:
    is_file = home.endswith(".py")
    if is_file and not Path(home).is_file():
        raise ConfigError(f"{reference}: there is no file {home}. Check the path.")
    try:
        return _run_file(Path(home)) if is_file else importlib.import_module(home)
    except _RunsBacktest as error:
        raise ConfigError(
            f"{home}, line {error}, runs a backtest of its own whenever the file is imported.\n"
            'Indent that part of the script under if __name__ == "__main__":'
        ) from None
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"{reference}: importing {home} failed with {describe(error)}.\n"
            "Mend that code, or name a file as path.py:Name."
        ) from error


def instantiate(thing: Any, option: str, **arguments: Any) -> Any:
    """Return a new instance of a class, or the thing itself if it is an instance already.

    Parameters
    ----------
    option : str
        The flag that an error message blames, such as ``--model``.
    **arguments
        For the constructor. An instance ignores them.
    """
    if not isinstance(thing, type):
        return thing
    try:
        return thing(**arguments)
    except Exception as error:
        advice = f"Check {Option('params')}." if arguments else "Name a ready-made instance instead, as path.py:name."
        raise ConfigError(
            f"{Option(option)}: creating {thing.__name__} failed with {describe(error)}.\n{advice}"
        ) from error


def _run_file(path: Path) -> ModuleType:
    """Run a file as a new module, which is named by a digest of its path and its source.

    It is compiled here, since Python's bytecode cache misses an edit that keeps the size within one second.
    """
    source = path.read_bytes()
    path = path.resolve()
    name = "walkfold_user_" + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    tree = ast.parse(source, path)
    if line := line_that_runs_a_cerebro(tree):
        raise _RunsBacktest(line)
    module = ModuleType(name)
    module.__file__ = str(path)
    if levels := [node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level]:
        module.__package__ = _package_around(path, max(levels))
    # The file may import its neighbours, as it could if it were run.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Dataclasses look their module up by name.
    sys.modules[name] = module
    exec(compile(tree, module.__file__, "exec"), module.__dict__)
    return module


def _package_around(path: Path, levels: int) -> str:
    """Import the folder that a file's relative imports reach up to as a package, and name the file's own within it."""
    root = path.parents[levels - 1]
    name = "walkfold_user_" + hashlib.sha256(bytes(root)).hexdigest()[:16]
    if name not in sys.modules:
        package = ModuleType(name)
        package.__path__ = [str(root)]
        package.__package__ = name
        sys.modules[name] = package
        if (init := root / "__init__.py").is_file():
            package.__file__ = str(init)
            exec(compile(init.read_bytes(), init, "exec"), package.__dict__)
    return ".".join([name, *path.parent.relative_to(root).parts])
