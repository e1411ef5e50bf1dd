"""The time, from a clock that a test or a simulation can replace."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import pandas as pd


class Clock:
    """The real clock. Subclass it to run a paper account in a time of your own."""

    def now(self) -> pd.Timestamp:
        """Return the time in UTC."""
        return pd.Timestamp.now("UTC")

    def sleep(self, seconds: float, unless: threading.Event | None = None) -> None:
        """Wait for a while.

        Parameters
        ----------
        seconds : float
            The longest wait.
        unless : threading.Event, optional
            Ends the wait as soon as it is set.
        """
        event = unless or threading.Event()
        wall_start = time.time()
        monotonic_start = time.monotonic()
        # One long wait would miss Ctrl-C on Windows, and would not count the time that a laptop is suspended.
        elapsed = 0.0
        while elapsed < seconds:
            if event.wait(min(seconds - elapsed, 1)):
                return
            elapsed = max(time.time() - wall_start, time.monotonic() - monotonic_start)


_CURRENT: ContextVar[Clock | None] = ContextVar("clock", default=None)


def current() -> Clock:
    return _CURRENT.get() or Clock()


@contextmanager
def using(clock: Clock | None) -> Iterator[None]:
    """Make a clock the current one within the block."""
    token = _CURRENT.set(clock)
    try:
        yield
    finally:
        _CURRENT.reset(token)
