"""Finished bars of US stocks from Alpaca's market data API."""

import re
from collections.abc import Sequence

import pandas as pd

from walkfold.errors import ConfigError, DataError
from walkfold.feeds.alpaca_client import DATA, Client
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, moment_span
from walkfold.utils import clock
from walkfold.utils.arrays import grouped

CALENDAR = "XNYS"
# The free plan refuses the latest 15 minutes.
DELAY = 16 * 60 * 10**9
_MINUTES = {"1m": 1, "2m": 2, "5m": 5, "15m": 15, "30m": 30, "60m": 60, "1h": 60, "1d": 1440}
_FIRST_DAY, _INTRADAY_DAYS = "2016-01-01", 60
_COLUMNS = {"o": "Open", "h": "High", "l": "Low", "c": "Close", "v": "Volume"}
_ZONE = "America/New_York"


def fetch(tickers: Sequence[str], interval: str, since: str | None, until: str | None) -> dict[str, pd.DataFrame]:
    """Return each ticker's raw bars of regular hours, with a close adjusted for splits and dividends.

    Parameters
    ----------
    tickers : sequence of str
        US stocks, in capitals.
    interval : str
        The length of a bar, from ``1m`` to ``1d``.
    since : str or None
        An ISO date or time. None starts daily bars in 2016, and intraday ones 60 days before the end.
    until : str or None
        An ISO date or time, or None for the latest bars. Those of the day after may come too.
    """
    if interval not in _MINUTES:
        raise ConfigError(f"alpaca: serves --interval {', '.join(_MINUTES)}. For longer bars, add --resample.")
    for ticker in tickers:
        if not re.fullmatch(r"[A-Z][A-Z0-9.]{0,14}", ticker):
            raise ConfigError(f"alpaca:{ticker} is not a US stock's ticker. Write it as alpaca:SPY or alpaca:BRK.B.")
    minutes, latest = _MINUTES[interval], clock.current().now().value - DELAY
    end = min(latest, moment_span(until, None, True)[1] + DAY) if until else latest
    usual = pd.Timestamp(_FIRST_DAY).value if interval == "1d" else (end // DAY - _INTRADAY_DAYS) * DAY
    start = min(moment_span(since, None, True)[0] if since else usual, end)
    params = {
        "symbols": ",".join(tickers),
        "timeframe": {1440: "1Day", 60: "1Hour"}.get(minutes, f"{minutes}Min"),
        "start": _stamp(start),
        "end": _stamp(end),
        "limit": 10_000,
    }
    with Client(DATA) as client:
        raw, adjusted = (_download(client, params | {"adjustment": kind}, tickers) for kind in ("raw", "all"))
    sessions = Sessions.around(CALENDAR, end if interval == "1d" else start, end)
    frames = {ticker: raw[ticker].assign(**{"Adj Close": adjusted[ticker]["Close"]}) for ticker in tickers}
    return {ticker: _finished(frame, sessions, minutes * 60 * 10**9, latest) for ticker, frame in frames.items()}


def _stamp(instant: int) -> str:
    return str(pd.Timestamp(instant).strftime("%Y-%m-%dT%H:%M:%SZ"))


def _download(client: Client, params: dict[str, object], tickers: Sequence[str]) -> dict[str, pd.DataFrame]:
    received = (pair for page in client.pages("/v2/stocks/bars", params) for pair in (page.get("bars") or {}).items())
    pieces = grouped((ticker, pd.DataFrame(bars, columns=["t", *_COLUMNS])) for ticker, bars in received if bars)
    frames = {}
    for ticker in tickers:
        if ticker not in pieces:
            raise DataError(f"alpaca:{ticker}: Alpaca has no bars for those dates. Check the ticker and --since.")
        frame = pd.concat(pieces[ticker]).drop_duplicates("t", keep="last").rename(columns=_COLUMNS)
        times = pd.DatetimeIndex(pd.to_datetime(frame.pop("t"), utc=True, format="ISO8601"), name="Date")
        frames[ticker] = frame.set_axis(times.tz_convert(_ZONE))
    return frames


def _finished(frame: pd.DataFrame, sessions: Sessions, step: int, latest: int) -> pd.DataFrame:
    done = sessions.ends(frame.index, step) <= latest
    return frame[done if step == DAY else done & sessions.overlap(frame.index, step)]
