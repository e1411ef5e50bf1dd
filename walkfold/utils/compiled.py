"""Numba kernels: how they are declared, and telling the user of the one wait for their compilation."""

# ruff: noqa: E402

import hashlib
import inspect
import logging
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from walkfold.utils.checksums import names_in
from walkfold.utils.memory import require_room

# LLVM reports no lack of memory: it fails to load, or aborts the process. So room is asked for first.
_COMPILER_BYTES = 300_000_000
require_room(_COMPILER_BYTES)

from numba import njit
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload, register_jitable

logger = logging.getLogger("walkfold")

# Numba compiles a helper anew for each literal passed to it. These constants have ordinary types.
ZERO = cast(int, np.int64(0))
YES, NO = cast(bool, np.True_), cast(bool, np.False_)

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The functions among which each `choose_by_position` stands for one.
_choices: dict[Any, list[Any]] = {}


class _Cache(FunctionCache):
    """Numba's cache on disk, which by itself notices a change only in the kernel's own file, and not in a helper's."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Not before now, since a helper may be defined after its kernel. Numba always tries to load before it saves.
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, _digest_of(self._py_func))
        # Numba would first import all that it can compile, SciPy included. Compiled code needs only its runtime.
        rtsys.initialize(context)
        try:
            compiled = self._load_overload(signature, context)
        except (OSError, EOFError, UnpicklingError):
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            require_room(_COMPILER_BYTES)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # The index is written first, and would lead to what an earlier version left under the same name.
            with suppress(OSError):
                self.flush()
            _warn_uncached()


def _digest_of(function: FunctionType) -> str:
    """Digest what is compiled into a kernel: the modules of the code that it reaches, and its constants."""
    files: set[Path] = set()
    constants: set[str] = set()
    seen: set[FunctionType] = set()
    waiting: list[tuple[str, Any]] = [("", function)]
    while waiting:
        name, thing = waiting.pop()
        thing = getattr(thing, "py_func", thing)
        if isinstance(thing, int | float | str | tuple | np.generic | np.dtype):
            constants.add(f"{name} = {thing!r}")
        elif isinstance(thing, np.ndarray):
            constants.add(f"{name} = {thing.tobytes()!r}")
        elif _is_ours(thing):
            files.add(Path(inspect.getfile(thing)))
            if isinstance(thing, FunctionType) and thing not in seen:
                seen.add(thing)
                waiting += _globals_used(thing)
                waiting += [(name, choice) for choice in _choices.get(thing, ())]
    sources = [file.read_bytes().replace(b"\r", b"") for file in sorted({*files, Path(__file__)})]
    return hashlib.sha256(b"".join(sources) + repr(sorted(constants)).encode()).hexdigest()


def _is_ours(thing: Any) -> bool:
    home = inspect.getmodule(thing) if isinstance(thing, FunctionType | type | ModuleType) else None
    return home is not None and home.__name__.startswith("walkfold.")


def _globals_used(function: FunctionType) -> list[tuple[str, Any]]:
    """List the globals that a function names, and what it takes from any of our modules among them."""
    names = names_in(function.__code__)
    used = [(name, function.__globals__[name]) for name in names & function.__globals__.keys()]
    used.append((function.__qualname__, function.__defaults__))
    modules = [vars(thing) for _, thing in used if isinstance(thing, ModuleType) and _is_ours(thing)]
    return used + [(name, members[name]) for members in modules for name in names & members.keys()]


@cache
def _warn_uncached() -> None:
    logger.warning("Compiled code cannot be kept, so every run compiles it. Name a writable folder in NUMBA_CACHE_DIR.")


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It is cached on disk, and runs without the interpreter's lock.

    Parameters
    ----------
    function : callable
        In Numba's subset of Python. Division by zero gives inf or NaN, as in NumPy.
    """
    compiled = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        _warn_uncached()
    return cast(_Function, compiled)


_kernels: dict[Any, Any] = {}


def kernel_of(function: _Function) -> _Function:
    """Return the one `kernel` of a function that Python also calls as it is."""
    if function not in _kernels:
        _kernels[function] = kernel(function)
    return cast(_Function, _kernels[function])


def helper(function: _Function, fastmath: Any = False) -> _Function:
    """Compile a function that only kernels call. Leaving out its Python wrapper saves compile time.

    Parameters
    ----------
    fastmath : bool or set of str
        The LLVM fast-math flags to allow, as ``njit`` takes them.
    """
    compiler = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath=fastmath)
    return cast(_Function, compiler(function))


def vector_helper(function: _Function) -> _Function:
    """Compile a helper whose sums may be regrouped into vector and fused multiply-add instructions.

    Parameters
    ----------
    function : callable
        In Numba's subset of Python. Its last digits may differ from one processor to another.
    """
    return helper(function, {"reassoc", "contract", "nsz"})


def fused_helper(function: _Function) -> _Function:
    """Compile a helper that may fuse a multiply with an add, but keeps the order of its operations."""
    return helper(function, {"contract"})


def inlined(function: _Function) -> _Function:
    """Compile a helper as part of its only caller. Each level of calls is otherwise optimised over again."""
    return cast(_Function, njit(error_model="numpy", inline="always")(function))


def allow_in_kernels(
    *sources: ModuleType | Callable[..., Any], allocating: Collection[Callable[..., Any]] = ()
) -> None:
    """Let kernels call plain functions, which Python goes on calling as they are.

    Parameters
    ----------
    *sources : module or function
        Of a module, every function that it defines.
    allocating : collection of function
        Those that make arrays. The others are inlined, and count no references, which would cost more than they do.
    """
    for source in sources:
        members = vars(source).values() if isinstance(source, ModuleType) else [source]
        for function in members:
            is_defined_there = isinstance(function, FunctionType) and source in (function, inspect.getmodule(function))
            if is_defined_there and function not in _choices:
                is_light = function not in allocating
                register_jitable(error_model="numpy", forceinline=is_light, _nrt=not is_light)(function)


def choose_by_position(caller: Callable[..., Any], functions: Iterable[Callable[..., Any]]) -> None:
    """Let kernels pass `caller` the `choice` of one of some functions, where Python passes it the function itself.

    `caller` calls its first argument with the rest. A cached kernel cannot be passed a function.
    """
    _choices[caller] = list(functions)

    def implementation(chosen: Any, *_: Any) -> Callable[..., Any]:
        function = _choices[caller][len(chosen) - 1]
        return lambda chosen, *arguments: function(*arguments)

    overload(caller, jit_options={"forceinline": True, "_nrt": False}, strict=False)(implementation)


def choice(position: int) -> tuple[int, ...]:
    """Return a value whose type tells a position, so that a kernel is compiled with the chosen function alone."""
    return (0,) * (position + 1)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def zeros_on_stack(_: Any, size: Any) -> Any:
    """In a kernel, return a pointer to a constant number of zeros, which last until it returns.

    Parameters
    ----------
    size : int
        How many float64 zeros. It must be known at compile time.
    """

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        double = context.get_data_type(types.float64)
        pointer = cgutils.alloca_once(builder, double, size=size.literal_value)
        cgutils.memset(builder, pointer, context.get_constant(types.intp, 8 * size.literal_value), 0)
        return pointer

    return cast(Any, types).CPointer(types.float64)(size), generate


class _Announcer(event.Listener):
    def __init__(self, what: str) -> None:
        self._what: str | None = what

    def on_start(self, _: Any) -> None:
        if self._what:
            logger.info(
                "Compiling %s. This takes up to half a minute, once; later runs load it from a cache.", self._what
            )
        self._what = None

    def on_end(self, _: Any) -> None:
        pass


def announcing(what: str) -> AbstractContextManager[None]:
    """Log one message if anything in the block has to be compiled rather than loaded.

    Parameters
    ----------
    what : str
        Completes "Compiling ...", as "the ledger" does.
    """
    return cast(AbstractContextManager[None], event.install_listener("numba:compile", _Announcer(what)))
