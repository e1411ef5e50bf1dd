"""Users' own code: a digest that changes whenever it does, and a form in which it can travel to a worker."""

import ast
import hashlib
import importlib
import inspect
import io
import logging
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from walkfold.config.options import Config
from walkfold.config.references import is_reference, load
from walkfold.utils.checksums import PACKAGE, names_in

_INSTALLED = (*(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")), PACKAGE)
# Libraries may also come from pip install --user, or from the system beneath a virtual environment.
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_CODE_OPTIONS = {"strategy", "sizer", "setup", "model", "cv", "refit", "signal", "allocation", "weights"}

ClassBody = Callable[[type], tuple[dict[str, Any], dict[str, Any]] | None]


class Code:
    """Loads each reference once for a sweep, and remembers which of the user's modules it has met.

    Parameters
    ----------
    class_body : callable, optional
        For a class whose metaclass rewrites it, returns what it declared and its other members. For others, None.
    """

    def __init__(self, class_body: ClassBody = lambda _: None) -> None:
        self._class_body = class_body
        self._loaded: dict[str, Any] = {}
        self._digests: dict[int, tuple[Any, str]] = {}
        self._modules: set[ModuleType] = set()

    def resolved(self, config: Config) -> Config:
        """Put the objects in the place of references, and leave out the data, which travels as bars."""
        names = config.model_fields_set & _CODE_OPTIONS
        changes = {name: self._object(getattr(config, name)) for name in names}
        if config.members:
            changes["members"] = tuple(map(self._resolved_member, config.members))
        return config.model_copy(update=changes | {"data": "demo"})

    def _resolved_member(self, member: dict[str, Any]) -> dict[str, Any]:
        loaded = {name: self._object(value) for name, value in member.items() if name in _CODE_OPTIONS}
        return member | loaded

    def _object(self, value: Any) -> Any:
        if not (isinstance(value, str) and is_reference(value)):
            return value
        if value not in self._loaded:
            self._loaded[value] = load(value)
        return self._loaded[value]

    def digest(self, thing: Any) -> str:
        """Digest a value with all that it leads to: the user's own code in full, and libraries by their version.

        The digest is cached by identity, so later changes to the value go unseen.
        """
        if thing is None or isinstance(thing, str | int | float):
            return repr(thing)
        if id(thing) not in self._digests:
            description = repr(self._walk(thing, {}))
            # Keeping the object alive stops another from taking its id.
            self._digests[id(thing)] = (thing, hashlib.sha256(description.encode()).hexdigest())
        _, digest = self._digests[id(thing)]
        return digest

    def sources(self, thing: Any) -> str:
        """Digest only the files of the user's code that a value leads to, and nothing that changes as it runs.

        The files of the modules that earlier calls have met count too.
        """
        self.digest(thing)
        files = {Path(module.__file__) for module in self._modules if module.__file__}
        contents = sorted(file.read_bytes() for file in files if file.is_file())
        return hashlib.sha256(b"".join(contents)).hexdigest()

    def pack(self, thing: Any) -> bytes:
        """Serialise for a worker that has none of the user's files. The bytes are sent, never stored.

        The user's modules that `digest` has met are pickled by value, so their code travels too.
        """
        import cloudpickle

        registered = cloudpickle.list_registry_pickle_by_value()
        imported = [module for module in self._modules if sys.modules.get(module.__name__) is module]
        added = [module for module in imported if module.__name__ not in registered]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            packed = io.BytesIO()
            pickler = _pickler_class()(packed, self._reduce_class)
            pickler.dump(thing)
            return packed.getvalue()
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)

    def _reduce_class(self, thing: Any) -> tuple[Any, ...] | None:
        """Return pickle's recipe for a class of the user's that its metaclass rewrites, and None for anything else.

        The worker calls the metaclass on what the class first declared, so that it is rewritten only once.
        """
        if not isinstance(thing, type) or _is_installed(_module_of(thing)):
            return None
        body = self._class_body(thing)
        if body is None:
            return None
        declared, members = body
        declared = declared | {"__module__": thing.__module__}
        key = f"{self.digest(thing)} {id(thing)}"
        arguments = (key, type(thing), thing.__name__, thing.__bases__, declared)
        members = {name: member for name, member in members.items() if name not in ("__dict__", "__weakref__")}
        # The members are set as the class's state, after it exists, since its methods may refer to it.
        return _rebuilt, arguments, members, None, None, _set_members

    def _walk(self, thing: Any, seen: dict[int, Any]) -> Any:
        """Describe a value as nested lists of text, whose repr is the same in every process.

        The walk is depth-first. `seen` ends cycles, and keeps each object alive so that its id is not reused.
        """
        if thing is None or isinstance(thing, str | bytes | int | float | logging.Logger | Path | np.generic):
            return repr(thing)
        if id(thing) in seen:
            return "again"
        seen[id(thing)] = thing
        if isinstance(thing, np.ndarray | pd.DataFrame | pd.Series | pd.Index | ExtensionArray):
            from joblib import hash as content_hash

            return content_hash(thing)
        parts = [self._walk(part, seen) for part in self._parts(thing)]
        if isinstance(thing, set | frozenset):
            # The order of a set differs between processes.
            return sorted(map(repr, parts))
        return parts

    def _parts(self, thing: Any) -> list[Any]:
        """List the values that determine what an object does."""
        if isinstance(thing, ModuleType | type | FunctionType):
            return self._code_parts(thing)
        if isinstance(thing, Mapping):
            return [type(thing), *(part for pair in thing.items() for part in pair)]
        if isinstance(thing, list | tuple | set | frozenset):
            return [type(thing), *thing]
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_names, thing.co_consts]
        if isinstance(thing, partial | MethodType | property | staticmethod | classmethod):
            return [getattr(thing, name, None) for name in ("func", "args", "keywords", "__func__", "__self__", "fget")]
        if hasattr(thing, "py_func"):
            # A function that Numba has compiled.
            return [thing.py_func]
        slots = [getattr(thing, name, None) for name in getattr(type(thing), "__slots__", ())]
        return [type(thing), getattr(thing, "__dict__", None) or slots or _hidden_state(thing)]

    def _code_parts(self, thing: Any) -> list[Any]:
        """List what identifies a module, class or function: a library's name and version, or the user's own code."""
        module = _module_of(thing)
        name = getattr(thing, "__qualname__", "")
        if _is_installed(module):
            package, _, _ = module.__name__.partition(".")
            version = getattr(sys.modules[package], "__version__", "")
            return [module.__name__, name, str(version)]
        if module is not None and module.__name__ != "__main__":
            self._modules.add(module)
        if isinstance(thing, FunctionType):
            return _function_parts(thing)
        body = self._class_body(thing) if isinstance(thing, type) else None
        declared, members = body or ({}, vars(thing))
        members = {
            key: value for key, value in members.items() if not key.startswith(("__", "_abc_")) or callable(value)
        }
        return [name, declared | members, getattr(thing, "__bases__", ())]


def _hidden_state(thing: Any) -> list[Any]:
    """Return what a compiled type shows of an object that has no attributes, such as a random generator."""
    text, _, _address = repr(thing).partition(" at 0x")
    # NumPy's functions are bound to a generator that starts anew in every process.
    if callable(thing) or thing is getattr(np.random.random, "__self__", None):
        return [text]
    with suppress(Exception):
        # After the constructor, pickle's recipe has its arguments and the object's state.
        arguments_and_state = thing.__reduce_ex__(2)[1:3]
        return [text, *arguments_and_state]
    return [text]


def _module_of(thing: Any) -> Any:
    return thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)


def _is_installed(module: ModuleType | None) -> bool:
    """Tell whether a module is Python's, a library's or walkfold's, and so not the user's own."""
    if module is None:
        return False
    # A namespace package has folders but no file, and a built-in module has neither.
    location: str | None = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if location:
        return _is_library_path(location)
    return module.__name__ != "__main__"


@cache
def _is_library_path(location: str) -> bool:
    path = Path(location)
    return not _LIBRARY_FOLDERS.isdisjoint(path.parts) or any(map(path.is_relative_to, _INSTALLED))


@cache
def _pickler_class() -> Any:
    """Return a pickler that tries a reducer of its own first. It is defined here so that cloudpickle loads late."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def __init__(self, file: io.BytesIO, reduce: Callable[[Any], Any]) -> None:
            super().__init__(file)
            self._reduce = reduce

        def reducer_override(self, thing: Any) -> Any:
            return self._reduce(thing) or super().reducer_override(thing)

    return Pickler


_REBUILT: dict[str, type] = {}


def _rebuilt(key: str, metaclass: Any, name: str, bases: tuple[type, ...], declared: dict[str, Any]) -> type:
    """Make each class once in a worker, since a metaclass may keep all that it makes."""
    if key not in _REBUILT:
        # backtrader looks up the module of each class that it creates an object of.
        sys.modules.setdefault(declared["__module__"], ModuleType(declared["__module__"]))
        _REBUILT[key] = metaclass(name, bases, declared)
    return _REBUILT[key]


def _set_members(cls: type, members: dict[str, Any]) -> None:
    for name, member in members.items():
        setattr(cls, name, member)


def _function_parts(function: FunctionType) -> list[Any]:
    """List a function's bytecode and all that it reads: its defaults, closure, globals and imports.

    Its file would not do, since a function in a notebook has none, and a global may have changed since the import.
    """
    global_names = sorted(names_in(function.__code__) & function.__globals__.keys())
    used_globals = {name: function.__globals__[name] for name in global_names}
    closure = inspect.getclosurevars(function).nonlocals
    imports = list(_imports(function))
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used_globals, imports]


def _imports(function: FunctionType) -> Iterator[ModuleType]:
    """Yield the modules that a function's source imports as it runs, which are not among its globals."""
    with suppress(OSError, SyntaxError):
        source = textwrap.dedent(inspect.getsource(function.__code__))
        for node in ast.walk(ast.parse(source)):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            names = [alias.name for alias in node.names]
            with suppress(Exception):
                if isinstance(node, ast.ImportFrom):
                    yield __import__(node.module or "", function.__globals__, None, names, node.level)
                else:
                    yield from map(importlib.import_module, names)
