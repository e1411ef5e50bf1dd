"""Numba kernels: how they are declared, and telling the user of the one wait for their compilation."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event

logger = logging.getLogger("walkfold")

# Numba compiles a helper anew for each literal passed to it. These constants have ordinary types.
ZERO = cast(int, np.int64(0))
YES, NO = cast(bool, np.True_), cast(bool, np.False_)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls. It is cached on disk, and runs without the interpreter's lock."""
    return cast(_Function, njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))


def helper(function: _Function, fastmath: Any = False) -> _Function:
    """Compile a function that only kernels call. Leaving out its Python wrapper saves compile time."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "fastmath": fastmath}
    return cast(_Function, njit(error_model="numpy", **options)(function))


def vector_helper(function: _Function) -> _Function:
    """Compile a helper whose sums may be regrouped into vector and fused multiply-add instructions."""
    return helper(function, {"reassoc", "contract", "nsz"})


def fused_helper(function: _Function) -> _Function:
    """Compile a helper that may fuse a multiply with an add, but keeps the order of its operations."""
    return helper(function, {"contract"})


def inlined(function: _Function) -> _Function:
    """Compile a helper as part of its only caller. Each level of calls is otherwise optimised over again."""
    return cast(_Function, njit(error_model="numpy", inline="always")(function))


class _Announcer(event.Listener):
    def __init__(self, what: str) -> None:
        self._what: str | None = what

    def on_start(self, _: Any) -> None:
        if self._what:
            logger.info("Compiling %s. This takes a few seconds, once; later runs load it from a cache.", self._what)
        self._what = None

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announcing(what: str) -> Iterator[None]:
    """Log one message if anything in the block has to be compiled rather than loaded."""
    with event.install_listener("numba:compile", _Announcer(what)):
        yield
