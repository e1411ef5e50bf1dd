"""Threads for compiled kernels, which run without the interpreter's lock, and processes for the rest."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from walkfold.errors import Option, WalkfoldError

# Starting processes costs a second or two, so they take only work of more seconds than this.
WORTH_PROCESSES = 3.0
# A loop over fewer elements than this runs in Python in less time than Numba takes to load.
_WORTH_COMPILING = 200_000

_Task = TypeVar("_Task")
_Outcome = TypeVar("_Outcome")

Task = tuple[Any, Callable[[], Any]]
"""A label, which stays in this process, and the work."""
Progress = Callable[[int, int], object]
"""Called with the amount of work done and the amount in all."""


def share_of(progress: Progress | None, number: int, count: int) -> Progress | None:
    """Return a callback that reports job `number`, from 0, of `count` equal jobs as a share of them all."""
    if progress is None:
        return None
    return lambda done, total: progress(number * total + done, count * total)


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_threads(work: Callable[[_Task], _Outcome], tasks: Sequence[_Task], jobs: int) -> list[_Outcome]:
    """Return the outcome of each task, in the order of the tasks.

    Parameters
    ----------
    work : callable
        Takes one task. Threads help only if it releases the interpreter's lock.
    jobs : int
        The most threads to use. With one, or one task, the work is done in this thread.
    """
    if min(jobs, len(tasks)) < 2:
        return [work(task) for task in tasks]
    # joblib polls for outcomes, which would take longer than a whole ARIMA refit.
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(work, tasks))


def run_tasks(
    tasks: Iterable[Task], count: int, jobs: int, pack: Callable[[Any], Callable[[], Any] | None]
) -> Iterator[tuple[Any, Any]]:
    """Yield each task's label and outcome as it is ready.

    Tasks run in this process until their pace shows that worker processes would pay, and the rest run in those.

    Parameters
    ----------
    count : int
        How many tasks there are.
    pack : callable
        Prepares work for another process, or returns None for work that must stay in this one.
    """
    tasks = iter(tasks)
    began = time.perf_counter()
    for done, (label, work) in enumerate(tasks, 1):
        yield label, work()
        remaining = count - done
        seconds_a_task = (time.perf_counter() - began) / done
        if min(jobs, remaining) > 1 and seconds_a_task * remaining > WORTH_PROCESSES:
            yield from _run_in_processes(tasks, jobs, pack)
            return


def _run_in_processes(
    tasks: Iterable[Task], jobs: int, pack: Callable[[Any], Callable[[], Any] | None]
) -> Iterator[tuple[Any, Any]]:
    """Run the tasks that can be packed in worker processes, and then the others here."""
    local_tasks: list[Task] = []

    def packed_tasks() -> Iterator[Task]:
        for label, work in tasks:
            if packed := pack(work):
                yield label, packed
            else:
                local_tasks.append((label, work))

    # The workers exit soon after this process does, however it ends, and scripts need no main guard.
    settings = {
        "idle_worker_timeout": 5,
        "inner_max_num_threads": 1,
        "initializer": os.chdir,
        "initargs": (Path.cwd(),),
    }
    # A worker that times out while others are busy is replaced, and no work is lost, so joblib's alarm is a false one.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)
    yield from stream(packed_tasks(), jobs, "loky", **settings)
    for label, work in local_tasks:
        yield label, work()


def stream(tasks: Iterable[Task], jobs: int, backend: str, **settings: Any) -> Iterator[tuple[Any, Any]]:
    """Run tasks on a joblib backend, and yield each one's label and outcome as it is ready.

    `tasks` is read only a few ahead, and perhaps from another thread.
    """
    from joblib import Parallel, delayed, parallel_config

    labels = []

    def numbered() -> Iterator[Any]:
        for number, (label, work) in enumerate(tasks):
            labels.append(label)
            yield delayed(_numbered)(number, work)

    with parallel_config(backend, **settings):
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    try:
        for number, outcome in pool(numbered()):
            yield labels[number], outcome
    except BrokenExecutor:
        raise WalkfoldError(
            f"A worker process died, perhaps for want of memory. Run the command again, or with {Option('jobs', 1)}."
        ) from None


def _numbered(number: int, work: Callable[[], Any]) -> tuple[int, Any]:
    return number, work()


def run_loop(loop: Callable[..., _Outcome], *arguments: Any) -> _Outcome:
    """Call a plain loop over arrays: compiled if it is long enough to pay for loading Numba, or else on lists.

    Parameters
    ----------
    loop : callable
        One that Numba can compile. It must not write to its arguments.
    *arguments
        The length of the first, an array, decides.
    """
    # Once Numba is loaded, another kernel costs little.
    fewest = _WORTH_COMPILING // 20 if "numba" in sys.modules else _WORTH_COMPILING
    if len(arguments[0]) >= fewest:
        from walkfold.utils.compiled import kernel_of

        return kernel_of(loop)(*arguments)
    # Python indexes lists faster than arrays.
    as_lists = [argument.tolist() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    return loop(*as_lists)
