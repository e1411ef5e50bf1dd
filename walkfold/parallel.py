"""Threads for compiled kernels, which run without the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Task = TypeVar("_Task")
_Outcome = TypeVar("_Outcome")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(work: Callable[[_Task], _Outcome], tasks: Sequence[_Task], jobs: int) -> list[_Outcome]:
    """Return the outcomes in the order of the tasks, however many threads work on them."""
    if min(jobs, len(tasks)) < 2:
        return [work(task) for task in tasks]
    # A pool that outlived the call would hang in a process forked later, as optstrategy's workers are.
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(work, tasks))
