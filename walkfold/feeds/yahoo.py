"""Bars from Yahoo Finance, through yfinance, with a local cache."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import pandas as pd
from platformdirs import user_cache_path

from walkfold.errors import ConfigError, DataError, describe
from walkfold.feeds.times import moment_span
from walkfold.utils.clock import current

logger = logging.getLogger("walkfold")

# How many days back Yahoo keeps each intraday interval, less one, since it refuses a request on the edge.
_DAYS_KEPT = {"1m": 29, "2m": 59, "5m": 59, "15m": 59, "30m": 59, "90m": 59, "60m": 729, "1h": 729}
_DAYS_A_REQUEST = {"1m": 7}
_CALENDAR = {"1d": {"days": 1}, "5d": {"weeks": 1}, "1wk": {"weeks": 1}, "1mo": {"months": 1}, "3mo": {"months": 3}}
# Quotes from many exchanges arrive this late.
_DELAY = pd.Timedelta(minutes=20)
_FRESH = pd.Timedelta(hours=1)


class UnknownTicker(DataError):
    """The source has no prices under that name."""


class RateLimited(DataError):
    """The source has refused for now, after too many requests."""


class NoNetwork(DataError):
    """The source could not be reached."""


def clock() -> pd.Timestamp:
    return current().now()


def fetch(ticker: str, interval: str, until: str | None, afresh: bool = False) -> pd.DataFrame:
    """Return all the finished bars that Yahoo has, from the cache if that is fresh or reaches far enough.

    Parameters
    ----------
    ticker : str
        As Yahoo writes it, such as ``SPY`` or ``^GSPC``.
    interval : str
        The length of a bar, from ``1m`` to ``3mo``.
    until : str or None
        An ISO date or time. A cached copy that goes past it serves however old it is. No bars are cut.
    afresh : bool
        Whether to download even if the cache would serve.
    """
    if not re.fullmatch(r"\^?[A-Za-z0-9][\w.=&-]{0,30}", ticker, re.ASCII):
        raise ConfigError(f"yahoo:{ticker} is not a ticker. Write it as yahoo:SPY or yahoo:^GSPC.")
    now = clock()
    folder = Path(os.environ.get("WALKFOLD_CACHE") or user_cache_path("walkfold"))
    file = folder / "yahoo" / f"{quote(ticker.upper(), safe='')}@{interval}.parquet"
    cached = None if afresh else _read_cache(file)
    if cached is not None and _serves(cached, interval, until, now):
        return cached
    logger.info("Fetching %s from Yahoo Finance.", ticker)
    try:
        frame = _download(ticker, interval, now)
    except (NoNetwork, RateLimited) as error:
        if cached is None:
            raise
        last = (cached.index[-1] - pd.Timedelta(days=1)).date()
        raise type(error)(f"{error.with_flags} To use the cached copy, pass --until {last} or earlier.") from error
    frame.attrs = {"fetched": now.isoformat()}
    _write_cache(frame, file)
    return frame


def _read_cache(file: Path) -> pd.DataFrame | None:
    try:
        frame = pd.read_parquet(file)
    except (OSError, ValueError):
        return None
    return frame if "fetched" in frame.attrs else None


def _serves(cached: pd.DataFrame, interval: str, until: str | None, now: pd.Timestamp) -> bool:
    last = cached.index[-1]
    if until and moment_span(until, last.tz, False)[1] < last.tz_localize(None).value:
        return True
    fresh = _FRESH if interval in _CALENDAR else min(_length(interval), _FRESH)
    return bool(pd.Timedelta(0) <= now - pd.Timestamp(cached.attrs["fetched"]) < fresh)


def _write_cache(frame: pd.DataFrame, file: Path) -> None:
    """Replace the file whole: each dividend rescales all history, so new bars cannot be appended."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=file.parent) as scratch:
            frame.to_parquet(Path(scratch, "new"))
            Path(scratch, "new").replace(file)
    except OSError as error:
        logger.warning("The download could not be cached in %s: %s", file.parent, describe(error))


def _length(interval: str) -> Any:
    if interval in _CALENDAR:
        return pd.DateOffset(**_CALENDAR[interval])
    return pd.Timedelta(minutes=60 if interval == "1h" else int(interval[:-1]))


def _download(name: str, interval: str, now: pd.Timestamp) -> pd.DataFrame:
    try:
        import yfinance
    except ImportError:
        raise ConfigError('yahoo: needs yfinance. In the walkfold folder, run: pip install ".[yahoo]"') from None

    # By default yfinance turns every failure into an empty frame.
    hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
    try:
        ticker = yfinance.Ticker(name)
        frame = pd.concat(_pieces(ticker, interval, now))
        frame = frame[~frame.index.duplicated(keep="last")]
        frame = frame[_finished(frame.index, interval, ticker.get_history_metadata(), now)]
    except Exception as error:
        raise _explain(error, name, interval) from error
    finally:
        yfinance.config.debug.hide_exceptions = hidden
    if frame.empty:
        raise DataError(f"yahoo:{name} has no finished {interval} bars yet. Try a shorter --interval.")
    return frame[["Open", "High", "Low", "Close", "Adj Close", "Volume"]]


def _pieces(ticker: Any, interval: str, now: pd.Timestamp) -> Iterator[pd.DataFrame]:
    from yfinance.exceptions import YFPricesMissingError

    settings = {"interval": interval, "auto_adjust": False, "actions": False, "timeout": 30}
    if interval in _CALENDAR:
        yield ticker.history(period="max", **settings)
        return
    kept = _DAYS_KEPT[interval]
    step, found = _DAYS_A_REQUEST.get(interval, kept), False
    for days in range(kept, 0, -step):
        start, end = (now - pd.Timedelta(days=back) for back in (days, max(days - step, 0)))
        try:
            yield ticker.history(start=start, end=end, **settings)
            found = True
        except YFPricesMissingError as error:
            # A stretch can hold no trading day. A failure that Yahoo names would leave a hole, though.
            if getattr(error, "yahoo_reason", None) or "status_code" in str(error) or not (found or days > step):
                raise


def _finished(starts: pd.DatetimeIndex, interval: str, metadata: Mapping[str, Any], now: pd.Timestamp) -> Any:
    """Mark the bars whose span is over, or past which there have been trades, or whose session has shut."""
    ends = (starts.tz_localize(None) + _length(interval)) if interval in _CALENDAR else starts + _length(interval)

    def comparable(moment: pd.Timestamp) -> pd.Timestamp:
        return moment.tz_convert(starts.tz).tz_localize(None) if interval in _CALENDAR else moment

    finished = ends <= comparable(now - _DELAY)
    if isinstance(traded := metadata.get("regularMarketTime"), pd.Timestamp):
        finished |= ends <= comparable(min(traded, now))
    shut = metadata.get("currentTradingPeriod", {}).get("regular", {}).get("end")
    if isinstance(shut, pd.Timestamp) and now >= shut + _DELAY and (interval == "1d" or interval in _DAYS_KEPT):
        finished |= starts < shut
    return finished


def _explain(error: Exception, name: str, interval: str) -> DataError:
    from yfinance.exceptions import YFPricesMissingError, YFRateLimitError, YFTzMissingError

    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, YFRateLimitError) or status == 429:
        return RateLimited(f"yahoo:{name}: Yahoo's rate limit was reached. Wait some minutes and try again.")
    if isinstance(error, YFTzMissingError) or status == 404:
        return UnknownTicker(
            f"yahoo:{name}: Yahoo knows no such ticker. Check its spelling and exchange suffix, as in BMW.DE."
        )
    if isinstance(error, YFPricesMissingError):
        return UnknownTicker(f"yahoo:{name}: Yahoo has no {interval} prices ({describe(error)}). Check the ticker.")
    if isinstance(error, OSError) and not status and not isinstance(error, ValueError):
        return NoNetwork(f"yahoo:{name}: Yahoo cannot be reached ({describe(error)}). Check the network.")
    return DataError(f"yahoo:{name}: the download failed ({describe(error)}). Try later, or upgrade yfinance.")
