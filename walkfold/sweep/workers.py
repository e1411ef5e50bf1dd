"""Where a sweep's tasks run: on this machine's cores, or on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from walkfold.config.usercode import Code
from walkfold.errors import ConfigError, Option, WalkfoldError, describe
from walkfold.utils.checksums import own_digest
from walkfold.utils.parallel import Task, run_tasks, stream


class Failure(NamedTuple):
    """The outcome of a task that raised, or could not run. The table of cells shows its message."""

    message: str


def _attempt(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except (Exception, SystemExit) as error:
        return Failure(describe(error))


def _unpack_and_attempt(packed: bytes) -> Any:
    return _attempt(lambda: pickle.loads(packed)())


class Cores:
    """Compiled work runs in threads. Python work runs here, or in processes if there is enough of it."""

    def __init__(self, code: Code, jobs: int) -> None:
        self._code = code
        self.jobs = jobs

    def run(self, tasks: Iterable[Task], count: int, compiled: bool = False) -> Iterator[tuple[Any, Any]]:
        """Yield each task's label with its outcome or `Failure`.

        Parameters
        ----------
        tasks : iterable of Task
            Pairs of a label and the work to call. Outcomes may come in another order.
        count : int
            How much work there is, to judge whether processes would pay.
        compiled : bool
            Whether the work releases the GIL, so that threads can share it.
        """
        attempts = ((label, partial(_attempt, work)) for label, work in tasks)
        if compiled:
            return stream(attempts, self.jobs, "threading")
        return run_tasks(attempts, count, self.jobs, self._for_process)

    def _for_process(self, work: Callable[[], Any]) -> Callable[[], Any] | None:
        """Pack work for another process. None means that it cannot be pickled, and must run in this one."""
        packed = _attempt(partial(self._code.pack, work))
        if isinstance(packed, Failure):
            return None
        return partial(_unpack_and_attempt, packed)


class _Cluster(Cores):
    """Each task carries all that it needs, so that another worker can run it again if one dies."""

    def __init__(self, code: Code, client: Any) -> None:
        super().__init__(code, 1)
        self._client = client

    def run(self, tasks: Iterable[Task], count: int, compiled: bool = False) -> Iterator[tuple[Any, Any]]:
        """Submit tasks only as others finish, so that at most two for each worker thread are held in memory."""
        from distributed import KilledWorker, as_completed

        labels: dict[str, Any] = {}
        running = as_completed(loop=self._client.loop)
        threads = sum(self._client.nthreads().values())
        most_in_flight = 2 * max(threads, 1)

        def collect() -> tuple[Any, Any]:
            future = next(running)
            try:
                return labels[future.key], future.result()
            except KilledWorker:
                return labels[future.key], Failure("It killed every worker that tried it.")
            finally:
                del labels[future.key]

        for label, work in tasks:
            packed = _attempt(partial(self._code.pack, work))
            if isinstance(packed, Failure):
                yield label, Failure(f"It cannot be sent to a worker: {packed.message}")
                continue
            future = self._client.submit(_unpack_and_attempt, packed, pure=False)
            running.add(future)
            labels[future.key] = label
            if len(labels) >= most_in_flight:
                yield collect()
        while labels:
            yield collect()


@contextmanager
def workers_for(scheduler: Any, code: Code, jobs: int) -> Iterator[Cores]:
    """Yield the workers of a sweep. A Dask client that is opened here is closed afterwards.

    Parameters
    ----------
    scheduler : str, distributed.Client or None
        A Dask scheduler's address, or a client. None means this machine's cores.
    """
    if scheduler is None:
        yield Cores(code, jobs)
        return
    try:
        from distributed import Client
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError
    except ImportError:
        raise ConfigError(
            f'{Option("scheduler")} needs Dask. In the walkfold folder, run: pip install ".[dask]"'
        ) from None
    try:
        client = scheduler
        if not isinstance(scheduler, Client):
            client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(
            f"{Option('scheduler', scheduler)} cannot be reached: {describe(error)}.\nStart one with dask scheduler."
        ) from error
    try:
        _check_workers(client)
        yield _Cluster(code, client)
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise WalkfoldError(
            f"The Dask scheduler was lost ({describe(error)}).\n"
            "Start it again, and repeat the command. Finished cells are in the store, if the sweep has one."
        ) from error
    finally:
        if client is not scheduler:
            client.close()


def _check_workers(client: Any) -> None:
    """Wait for a first worker, and refuse any whose walkfold is missing or differs from this one."""

    def digest() -> str:
        from walkfold.utils.checksums import own_digest

        return own_digest()

    try:
        client.wait_for_workers(1, timeout=30)
    except TimeoutError:
        raise ConfigError(
            "The Dask scheduler has had no workers for 30 seconds. Start some with dask worker."
        ) from None
    for worker, worker_digest in client.run(digest, on_error="return").items():
        is_unreachable = isinstance(worker_digest, OSError)
        if worker_digest != own_digest() and not is_unreachable:
            raise ConfigError(f"The worker {worker} lacks this version of walkfold. Install the same on every machine.")
