"""Refuse work that cannot fit in memory, before it begins, and hand back what a stage has freed."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from walkfold.errors import ConfigError


@cache
def total_memory() -> float:
    """Return the bytes that the machine has, or that its container may use. It is infinite where neither says."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def require_memory(size: float, work: str, advice: str) -> None:
    """Raise if some work needs more memory than there is.

    Parameters
    ----------
    size : float
        The least that it needs, in bytes.
    work, advice : str
        What it is, to begin a sentence, and how to make it smaller.
    """
    if size > total_memory():
        raise ConfigError(
            f"{work} needs over {size / 1e9:,.1f} GB of memory, and there are {total_memory() / 1e9:,.1f}.\n{advice}"
        )


def require_room(size: int) -> None:
    """Raise `MemoryError` unless so many more bytes could be had. None of them is touched, so it costs nothing."""
    np.empty(size, np.uint8)


def release_memory() -> None:
    """Return freed memory to the system, so that the next stage of a long run does not add to it."""
    import pyarrow as pa

    # Whichever pool is asked, pyarrow releases the default one.
    default_pool = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    pa.system_memory_pool().release_unused()
    pa.set_memory_pool(default_pool)
