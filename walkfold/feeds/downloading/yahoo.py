"""Bars from Yahoo Finance, through yfinance, with a local cache."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ConfigError, DataError, Option, describe
from walkfold.feeds.downloading.downloads import (
    NoNetwork,
    NotListed,
    RateLimited,
    UnknownTicker,
    cache_file,
    new_ticker,
    read_cache,
    write_cache,
)
from walkfold.feeds.times import moment_span
from walkfold.utils import clock

logger = logging.getLogger("walkfold")

# How many days back Yahoo keeps each intraday interval, less one, since it refuses a request on the edge.
_DAYS_KEPT = {"1m": 29, "2m": 59, "5m": 59, "15m": 59, "30m": 59, "90m": 59, "60m": 729, "1h": 729}
_DAYS_A_REQUEST = {"1m": 7}
# The intervals of a day or more, as arguments of `pandas.DateOffset`.
_CALENDAR = {"1d": {"days": 1}, "5d": {"weeks": 1}, "1wk": {"weeks": 1}, "1mo": {"months": 1}, "3mo": {"months": 3}}
# Quotes from many exchanges arrive this late.
DELAY = pd.Timedelta(minutes=20)
_FRESH = pd.Timedelta(hours=1)
_COMPARED_BARS = 3
_DELISTED = "symbol may be delisted"
_SETTINGS = {"auto_adjust": False, "actions": False, "timeout": 30}


def fetch(ticker: str, interval: str, until: str | None, afresh: bool = False) -> pd.DataFrame:
    """Return all the finished bars that Yahoo has, from the cache if that is fresh or reaches far enough.

    Parameters
    ----------
    until : str or None
        An ISO date or time. A cached copy that goes past it serves however old it is. No bars are cut.
    afresh : bool
        Whether to ask if there is anything new, however fresh the cache is.
    """
    if successor := new_ticker(ticker):
        # Yahoo writes a class of shares as BRK-B.
        ticker = successor.replace(".", "-")
    if not re.fullmatch(r"\^?[A-Za-z0-9][\w.=&-]{0,30}", ticker, re.ASCII):
        raise ConfigError(f"yahoo:{ticker} is not a ticker. Write it as yahoo:SPY or yahoo:^GSPC.")
    if interval not in _CALENDAR | _DAYS_KEPT:
        raise ConfigError(
            f"yahoo: has no bars of {interval}. Fetch shorter ones, and add {Option('resample', interval)}."
        )
    now = clock.current().now()
    file = cache_file("yahoo", f"{ticker.upper()}@{interval}")
    cached = read_cache(file)
    if cached is not None and afresh:
        if _is_up_to_date(cached, ticker, interval, now):
            return cached
        cached = None
    if cached is not None and _is_usable(cached, interval, until, now):
        return cached
    logger.info("Fetching %s from Yahoo Finance.", ticker)
    try:
        frame = _download(ticker, interval, now)
    except (NoNetwork, RateLimited) as error:
        if cached is None:
            raise
        last = (cached.index[-1] - pd.Timedelta(days=1)).date()
        raise type(error)(
            f"{error.message} To use the cached copy, pass {Option('until', last)} or earlier."
        ) from error
    if frame.empty:
        raise DataError(f"yahoo:{ticker} has no finished {interval} bars yet. Try a shorter {Option('interval')}.")
    # Each dividend rescales all history, so new bars cannot be appended.
    frame.attrs = {"fetched": now.isoformat()}
    write_cache(frame, file)
    return frame


def _is_up_to_date(cached: pd.DataFrame, ticker: str, interval: str, now: pd.Timestamp) -> bool:
    """Ask for the last few bars alone, which show any new bar, revision or adjustment."""
    if now - pd.Timestamp(cached.attrs["fetched"]) > pd.Timedelta(days=5):
        return False
    start = cached.index[-_COMPARED_BARS:][0].normalize()
    latest = _download(ticker, interval, now, start)
    overlap = cached[start:]
    return latest.index.equals(overlap.index) and np.allclose(latest, overlap, rtol=1e-5, atol=0, equal_nan=True)


def _is_usable(cached: pd.DataFrame, interval: str, until: str | None, now: pd.Timestamp) -> bool:
    """Tell whether a cached copy reaches past `until`, or was fetched within the last hour and the last bar."""
    if until:
        last_bar = cached.index[-1]
        _, last_wanted = moment_span(until, last_bar.tz, daily=False)
        if last_wanted < last_bar.tz_localize(None).value:
            return True
    lifetime = _FRESH
    if interval not in _CALENDAR:
        lifetime = min(_length(interval), _FRESH)
    age = now - pd.Timestamp(cached.attrs["fetched"])
    return bool(pd.Timedelta(0) <= age < lifetime)


def _length(interval: str) -> Any:
    if interval in _CALENDAR:
        return pd.DateOffset(**_CALENDAR[interval])
    if interval == "1h":
        return pd.Timedelta(minutes=60)
    return pd.Timedelta(minutes=int(interval.removesuffix("m")))


def _download(name: str, interval: str, now: pd.Timestamp, since: pd.Timestamp | None = None) -> pd.DataFrame:
    """Download a ticker's finished bars with an adjusted close, and translate any failure into one of our errors."""
    try:
        import yfinance
    except ImportError:
        raise ConfigError('yahoo: needs yfinance. In the walkfold folder, run: pip install ".[yahoo]"') from None

    # By default yfinance turns every failure into an empty frame.
    hid_exceptions = yfinance.config.debug.hide_exceptions
    yfinance.config.debug.hide_exceptions = False
    try:
        ticker = yfinance.Ticker(name)
        frame = _history(ticker, interval, now, since)
        frame = frame[~frame.index.duplicated(keep="last")]
        frame = frame[_finished(frame.index, interval, ticker.get_history_metadata(), now)]
        if interval in _DAYS_KEPT and len(frame):
            frame = frame.assign(**{"Adj Close": frame["Close"] * _dividend_factors(ticker, frame.index, now)})
    except Exception as error:
        raise _explain(error, name, interval) from error
    finally:
        yfinance.config.debug.hide_exceptions = hid_exceptions
    return frame[["Open", "High", "Low", "Close", "Adj Close", "Volume"]]


def _history(ticker: Any, interval: str, now: pd.Timestamp, since: pd.Timestamp | None) -> pd.DataFrame:
    from yfinance.exceptions import YFTzMissingError

    try:
        return pd.concat(_pieces(ticker, interval, now, since))
    except Exception as error:
        if isinstance(error, YFTzMissingError) or _status_of(error) in (401, 404):
            # yfinance first looks up the time zone, and drops Yahoo's reason if that fails. This request needs no
            # zone, so it raises the reason.
            ticker.history(period="5d", **_SETTINGS)
        raise


def _dividend_factors(ticker: Any, times: pd.DatetimeIndex, now: pd.Timestamp) -> Any:
    """Return the adjustment factor of each intraday bar, from the daily bar of its day. Only those have one."""
    daily = ticker.history(start=times[0].normalize() - pd.Timedelta(days=7), end=now, interval="1d", **_SETTINGS)
    factors = (daily["Adj Close"] / daily["Close"]).dropna()
    days = factors.index.searchsorted(times.normalize())
    # Bars after the last daily one need no adjustment.
    return np.append(factors, 1.0)[days]


def _pieces(ticker: Any, interval: str, now: pd.Timestamp, since: pd.Timestamp | None) -> Iterator[pd.DataFrame]:
    """Yield the bars from `since` if one request can hold them, and otherwise all that Yahoo keeps.

    Daily and longer bars come in one request. Intraday bars come in as many as Yahoo's limit on their span needs.
    """
    from yfinance.exceptions import YFPricesMissingError

    settings = _SETTINGS | {"interval": interval}
    days_a_request = _DAYS_A_REQUEST.get(interval) or _DAYS_KEPT.get(interval, 999)
    if since is not None and now - since < pd.Timedelta(days=days_a_request):
        yield ticker.history(start=since, end=now, **settings)
        return
    if interval in _CALENDAR:
        yield ticker.history(period="max", **settings)
        return
    has_bars = False
    for days_back in range(_DAYS_KEPT[interval], 0, -days_a_request):
        start = now - pd.Timedelta(days=days_back)
        end = now - pd.Timedelta(days=max(days_back - days_a_request, 0))
        try:
            yield ticker.history(start=start, end=end, **settings)
            has_bars = True
        except YFPricesMissingError as error:
            # A stretch can hold no trading day. A failure that Yahoo names would leave a hole, though.
            is_failure = getattr(error, "yahoo_reason", None) or "status_code" in str(error)
            is_last_request = days_back <= days_a_request
            if is_failure or (is_last_request and not has_bars):
                raise


def _finished(starts: pd.DatetimeIndex, interval: str, metadata: Mapping[str, Any], now: pd.Timestamp) -> Any:
    """Mark the bars whose span is over, or past which there have been trades, or whose session has closed."""
    over_by = now - DELAY
    last_trade = metadata.get("regularMarketTime")
    if isinstance(last_trade, pd.Timestamp):
        over_by = max(over_by, min(last_trade, now))
    if interval in _CALENDAR:
        # Days, weeks and months end by the exchange's wall clock.
        ends = starts.tz_localize(None) + _length(interval)
        finished = ends <= over_by.tz_convert(starts.tz).tz_localize(None)
    else:
        finished = starts + _length(interval) <= over_by
    session_end = metadata.get("currentTradingPeriod", {}).get("regular", {}).get("end")
    has_closed = isinstance(session_end, pd.Timestamp) and now >= session_end + DELAY
    ends_with_session = interval == "1d" or interval in _DAYS_KEPT
    if has_closed and ends_with_session:
        finished |= starts < session_end
    return finished


def _status_of(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _explain(error: Exception, name: str, interval: str) -> DataError:
    """Translate a failed download into one of our errors. Only Yahoo's own word makes a ticker `NotListed`."""
    from yfinance.exceptions import YFPricesMissingError, YFRateLimitError

    status = _status_of(error)
    if isinstance(error, YFRateLimitError) or status == 429:
        return RateLimited(f"yahoo:{name}: Yahoo's rate limit was reached. Wait some minutes and try again.")
    # yfinance raises this for any error in a reply, a server's included.
    if isinstance(error, YFPricesMissingError):
        reason = getattr(error, "yahoo_reason", None) or ""
        if _DELISTED in reason:
            return NotListed(
                f"yahoo:{name}: Yahoo lists no such ticker. Check its spelling and exchange suffix, as in BMW.DE."
            )
        if not reason and "status_code" not in str(error):
            return UnknownTicker(f"yahoo:{name}: Yahoo has no {interval} prices ({describe(error)}). Check the ticker.")
    if isinstance(error, OSError) and not status and not isinstance(error, ValueError):
        return NoNetwork(f"yahoo:{name}: Yahoo cannot be reached ({describe(error)}). Check the network.")
    return DataError(f"yahoo:{name}: the download failed ({describe(error)}). Try later, or upgrade yfinance.")
