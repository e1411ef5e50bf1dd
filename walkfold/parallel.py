"""Threads for compiled kernels, which run without the interpreter's lock, and processes for the rest."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Task = TypeVar("_Task")
_Outcome = TypeVar("_Outcome")

Progress = Callable[[int, int], object]
"""Called with the amount of work done and the amount in all."""


def share_of(progress: Progress | None, number: int, count: int) -> Progress | None:
    """Report one of `count` equal jobs as a share of them all."""
    return progress and (lambda done, total: progress(number * total + done, count * total))


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(work: Callable[[_Task], _Outcome], tasks: Sequence[_Task], jobs: int) -> list[_Outcome]:
    """Return the outcomes in the order of the tasks, however many threads work on them."""
    if min(jobs, len(tasks)) < 2:
        return [work(task) for task in tasks]
    # A pool that outlived the call would hang in a process forked later, as optstrategy's workers are.
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(work, tasks))


def map_processes(work: Callable[..., _Outcome], tasks: Iterable[tuple[Any, ...]], jobs: int) -> Iterator[_Outcome]:
    """Yield the outcomes in order, from processes with one BLAS thread each. Scripts need no main guard."""
    from joblib import Parallel, delayed, parallel_config

    with parallel_config("loky", inner_max_num_threads=1):
        yield from Parallel(jobs, return_as="generator", max_nbytes=None)(delayed(work)(*task) for task in tasks)
