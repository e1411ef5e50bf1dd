"""What all sources by ticker share: their errors, and a cache of frames in the user's cache folder."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pandas as pd
from platformdirs import user_cache_path

from walkfold.errors import DataError, describe
from walkfold.feeds.reading.table import NoTable

logger = logging.getLogger("walkfold")

_CACHE_FORMAT = 2
_NEW_TICKERS: ContextVar[Mapping[str, str]] = ContextVar("new_tickers")


class UnknownTicker(NoTable):
    """The source has no prices under that name, or no longer has.

    Attributes
    ----------
    symbol : str
        What its bars would have been called.
    """

    symbol = ""


class NotListed(UnknownTicker):
    """The source itself says that it lists no such ticker, and has not merely sent no prices."""


class RateLimited(DataError):
    """The source has refused for now, after too many requests.

    Attributes
    ----------
    wait : float
        The seconds to let pass before the next request.
    """

    wait = 900.0


class NoNetwork(DataError):
    """The source could not be reached."""


@contextmanager
def renamed(new_tickers: Mapping[str, str]) -> Iterator[None]:
    """Download some stocks by their new tickers within the block. Their bars keep the names that were asked for.

    Parameters
    ----------
    new_tickers : mapping
        Each new ticker by the old one, with a class of shares written as in ``BRK.B``.
    """
    token = _NEW_TICKERS.set(new_tickers)
    try:
        yield
    finally:
        _NEW_TICKERS.reset(token)


def new_ticker(ticker: str) -> str | None:
    """Return the ticker that has replaced another within `renamed`, if any has."""
    return _NEW_TICKERS.get({}).get(ticker)


def cache_file(vendor: str, name: str) -> Path:
    """Return where a download is kept."""
    folder = Path(os.environ.get("WALKFOLD_CACHE") or user_cache_path("walkfold"))
    return folder / vendor / f"{quote(name, safe='@')}.parquet"


def read_cache(file: Path) -> pd.DataFrame | None:
    """Return a cached frame with its ``attrs``, or None if it is missing, damaged or of another format."""
    try:
        frame = pd.read_parquet(file)
    except (OSError, ValueError):
        return None
    return frame if frame.attrs.get("format") == _CACHE_FORMAT else None


def write_cache(frame: pd.DataFrame, file: Path) -> None:
    """Replace a cached frame and its ``attrs`` atomically. A failure is only logged."""
    frame.attrs["format"] = _CACHE_FORMAT
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=file.parent) as scratch:
            frame.to_parquet(Path(scratch, "new"))
            Path(scratch, "new").replace(file)
    except OSError as error:
        logger.warning("The download could not be cached in %s: %s", file.parent, describe(error))
