"""Threads for compiled kernels, which run without the interpreter's lock, and processes for the rest."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import Any, TypeVar

from walkfold.errors import WalkfoldError

# Starting processes costs a second or two, so they take only work of more seconds than this.
WORTH_PROCESSES = 5.0

_Labelled = tuple[Any, Callable[[], Any]]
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


def stream_threads(tasks: Iterable[_Labelled], jobs: int) -> Iterator[tuple[Any, Any]]:
    """Yield each task's label and outcome, with only a few tasks started ahead of the reader."""
    with ThreadPoolExecutor(jobs) as pool:
        yield from _stream(pool, tasks, jobs)


def spread(
    tasks: Iterable[_Labelled], count: int, jobs: int, pack: Callable[[Any], Any] | None
) -> Iterator[tuple[Any, Any]]:
    """Run `count` tasks here until their pace shows that processes would pay, and the rest in those.

    `pack` makes a task fit to travel. Tasks stay here if it is None or fails. Outcomes come as they are ready.
    """
    tasks, began = iter(tasks), time.perf_counter()
    for done, (label, work) in enumerate(tasks, 1):
        yield label, work()
        left = count - done
        if pack and min(jobs, left) > 1 and (time.perf_counter() - began) / done * left > WORTH_PROCESSES:
            break
    staying: list[_Labelled] = []

    def travelling() -> Iterator[_Labelled]:
        for label, work in tasks:
            try:
                packed = pack and pack(work)
            except Exception:
                packed = None
            yield from [(label, packed)] if packed else ()
            staying.extend([] if packed else [(label, work)])

    if first := next(rest := travelling(), None):
        yield from _stream_processes(chain([first], rest), jobs)
    yield from ((label, work()) for label, work in staying)


def _stream_processes(tasks: Iterable[_Labelled], jobs: int) -> Iterator[tuple[Any, Any]]:
    """loky starts its workers afresh, so scripts need no main guard."""
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pool = ProcessPoolExecutor(jobs, initializer=_follow_parent, initargs=(os.getpid(),), env=one_thread)
    try:
        yield from _stream(pool, tasks, jobs)
    except BrokenProcessPool:
        raise WalkfoldError(
            "A worker process died, perhaps for want of memory. Run the command again, or with --jobs 1."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent:
        threading.Thread(target=watch, daemon=True).start()


def _stream(pool: Any, tasks: Iterable[_Labelled], jobs: int) -> Iterator[tuple[Any, Any]]:
    tasks = iter(tasks)
    running: dict[Any, Any] = {}
    while True:
        running.update({pool.submit(work): label for label, work in islice(tasks, 2 * jobs - len(running))})
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()
