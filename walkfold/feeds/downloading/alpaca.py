"""Finished bars of US stocks from Alpaca's market data API."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from walkfold.errors import ConfigError, Option
from walkfold.feeds.downloading.alpaca_client import DATA, Client
from walkfold.feeds.downloading.downloads import UnknownTicker, new_ticker
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, moment_span
from walkfold.utils import clock

CALENDAR = "XNYS"
# The free plan refuses the latest 15 minutes.
DELAY = 16 * 60 * 10**9
_MINUTES = {"1m": 1, "2m": 2, "5m": 5, "15m": 15, "30m": 30, "60m": 60, "1h": 60, "1d": 1440}
_FIRST_DAY = "2016-01-01"
_INTRADAY_DAYS = 60
_COLUMNS = {"o": "Open", "h": "High", "l": "Low", "c": "Close", "v": "Volume"}
_ZONE = "America/New_York"


def alpaca_name(symbol: str) -> str:
    """Return Alpaca's name for a stock, which writes a class of shares as BRK.B where Yahoo has BRK-B."""
    name = re.sub(r"[-/ ](?=[A-Z]$)", ".", symbol.upper())
    if not re.fullmatch(r"[A-Z][A-Z0-9.]{0,14}", name):
        raise ConfigError(
            f"{symbol} is not a US stock's ticker, such as SPY or BRK.B, and only those work with Alpaca.\n"
            "For crypto, use ccxt:EXCHANGE:BTC/USDT and the simulated broker."
        )
    return name


def fetch(tickers: Sequence[str], interval: str, since: str | None, until: str | None) -> Callable[[str], pd.DataFrame]:
    """Download all tickers, and return a function that gives each one's raw bars of regular hours and adjusted close.

    Parameters
    ----------
    interval : str
        The length of a bar, from ``1m`` to ``1d``.
    since : str or None
        An ISO date or time. None starts daily bars in 2016, and intraday ones 60 days before the end.
    until : str or None
        An ISO date or time, or None for the latest bars. Those of the day after may come too.
    """
    if interval not in _MINUTES:
        raise ConfigError(
            f"alpaca: serves {Option('interval', ', '.join(_MINUTES))}. For longer bars, add {Option('resample')}."
        )
    names = {ticker: new_ticker(ticker) or alpaca_name(ticker) for ticker in tickers}
    minutes = _MINUTES[interval]
    daily = interval == "1d"
    latest = clock.current().now().value - DELAY
    start, end = _request_span(since, until, daily, latest)
    # Alpaca's hourly bars begin on the hour, so the first would hold trades from before the open.
    timeframe = "1Day" if daily else f"{min(minutes, 30)}Min"
    params = {
        "symbols": ",".join(names.values()),
        "timeframe": timeframe,
        "start": _stamp(start),
        "end": _stamp(end),
        "limit": 10_000,
    }
    with Client(DATA) as client:
        raw = _download(client, params | {"adjustment": "raw"})
        adjusted = _download(client, params | {"adjustment": "all"})
    # Daily bars need the calendar only to tell whether the latest has finished.
    calendar_start = end if daily else start
    sessions = Sessions.around(CALENDAR, calendar_start, end)
    step = minutes * 60 * 10**9

    def bars_of(ticker: str) -> pd.DataFrame:
        name = names[ticker]
        if name not in raw or name not in adjusted:
            raise UnknownTicker(
                f"alpaca:{ticker}: Alpaca has no bars for those dates. Check the ticker and {Option('since')}."
            )
        frame = raw[name].assign(**{"Adj Close": adjusted[name]["Close"]})
        if step < DAY:
            frame = _in_sessions(frame, sessions, step)
        return frame[sessions.ends(frame.index, step) <= latest]

    return bars_of


def _request_span(since: str | None, until: str | None, daily: bool, latest: int) -> tuple[int, int]:
    """Return the first and last instant to ask for, in nanoseconds."""
    end = latest
    if until:
        _, last = moment_span(until, None, daily=True)
        # A day more allows for any time zone.
        end = min(latest, last + DAY)
    if since:
        start, _ = moment_span(since, None, daily=True)
    elif daily:
        start = pd.Timestamp(_FIRST_DAY).value
    else:
        start = (end // DAY - _INTRADAY_DAYS) * DAY
    return min(start, end), end


def _stamp(instant: int) -> str:
    return str(pd.Timestamp(instant).strftime("%Y-%m-%dT%H:%M:%SZ"))


def _download(client: Client, params: dict[str, object]) -> dict[str, pd.DataFrame]:
    """Return each ticker's bars in New York time, joined from the pages of one request."""
    pieces: dict[str, list[pd.DataFrame]] = {}
    for page in client.pages("/v2/stocks/bars", params):
        bars_by_ticker = page.get("bars") or {}
        for ticker, bars in bars_by_ticker.items():
            if bars:
                pieces.setdefault(ticker, []).append(pd.DataFrame(bars, columns=["t", *_COLUMNS]))
    frames = {}
    for ticker in pieces:
        frame = pd.concat(pieces[ticker]).drop_duplicates("t", keep="last").rename(columns=_COLUMNS)
        times = pd.DatetimeIndex(pd.to_datetime(frame.pop("t"), utc=True, format="ISO8601"), name="Date")
        frames[ticker] = frame.set_axis(times.tz_convert(_ZONE))
    return frames


def _in_sessions(frame: pd.DataFrame, sessions: Sessions, step: int) -> pd.DataFrame:
    """Keep the regular hours, and merge them into bars that count from the open."""
    starts = frame.index.as_unit("ns").asi8
    opens = sessions.opens_around(starts)
    inside = opens >= 0
    merged_starts = starts - (starts - opens) % step
    stamps = pd.to_datetime(merged_starts[inside], utc=True).tz_convert(_ZONE)
    rules = {"Open": "first", "High": "max", "Low": "min", "Close": "last", "Adj Close": "last", "Volume": "sum"}
    return frame[inside].groupby(stamps.rename("Date")).agg(rules)
