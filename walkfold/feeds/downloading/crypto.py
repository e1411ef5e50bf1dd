"""Public candles of a crypto exchange, through ccxt, with a cache that grows. Times are UTC milliseconds."""

import logging
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.errors import ConfigError, DataError, Option, describe, suggestion
from walkfold.feeds.downloading.downloads import (
    NoNetwork,
    NotListed,
    RateLimited,
    cache_file,
    read_cache,
    write_cache,
)
from walkfold.feeds.downloading.paging import DAY_MS, TIME, Pager, RefusedRequest, show_ms
from walkfold.feeds.findings import show_duration
from walkfold.feeds.times import moment_span
from walkfold.utils import clock
from walkfold.utils.arrays import Bools, Floats

logger = logging.getLogger("walkfold")

CALENDAR = "24/7"
DELAY = 10 * 10**9
"""A candle counts as finished this many nanoseconds after its end, since clocks differ."""


class _Timeframe(NamedTuple):
    """ccxt's name for an interval, and the shortest that such a candle can be."""

    name: str
    step: int


_MINUTE = 60_000
_TIMEFRAMES = {
    "1m": _Timeframe("1m", _MINUTE),
    "5m": _Timeframe("5m", 5 * _MINUTE),
    "15m": _Timeframe("15m", 15 * _MINUTE),
    "30m": _Timeframe("30m", 30 * _MINUTE),
    "60m": _Timeframe("1h", 60 * _MINUTE),
    "1h": _Timeframe("1h", 60 * _MINUTE),
    "4h": _Timeframe("4h", 240 * _MINUTE),
    "1d": _Timeframe("1d", DAY_MS),
    "1wk": _Timeframe("1w", 7 * DAY_MS),
    "1mo": _Timeframe("1M", 28 * DAY_MS),
}
_BEFORE_ANY_EXCHANGE = 1_262_304_000_000  # 2010-01-01
_COLUMNS = ["Open", "High", "Low", "Close", "Volume"]
_PAGE_WIDTH = 1 + len(_COLUMNS)
_ATTEMPTS = 5
_LONGEST_WAIT_SECONDS = 120

_Span = tuple[int, int]


class Exchange:
    """One exchange, which is given no keys."""

    def __init__(self, name: str) -> None:
        try:
            import ccxt
        except ImportError:
            raise ConfigError('ccxt: needs ccxt. In the walkfold folder, run: pip install ".[ccxt]"') from None
        self.name = name.strip().lower()
        if self.name not in ccxt.exchanges:
            near = suggestion(self.name, ccxt.exchanges)
            raise ConfigError(f"ccxt has no exchange {name}.{near} Write it as ccxt:binance:BTC/USDT.")
        self._client = getattr(ccxt, self.name)({"enableRateLimit": True, "timeout": 30_000})
        features = self._client.features or {}
        spot_features = features.get("spot") or {}
        candle_features = spot_features.get("fetchOHLCV") or {}
        self._limit = int(candle_features.get("limit") or 100)

    def fetch(self, pair: str, interval: str, since: str | None, until: str | None) -> pd.DataFrame:
        """Return a pair's finished candles, asking only for those that the cache lacks.

        Parameters
        ----------
        since, until : str or None
            ISO dates or times, beyond which little is fetched. No bars are cut.
        """
        timeframe, step = self._timeframe(pair, interval)
        now = (clock.current().now().value - DELAY) // 10**6
        start = _BEFORE_ANY_EXCHANGE
        stop = now - step + 1
        # A day more on each side allows for any time zone.
        if since:
            first, _ = moment_span(since, None, daily=True)
            start = first // 10**6 - DAY_MS
        if until:
            _, last = moment_span(until, None, daily=True)
            stop = min(last // 10**6 + DAY_MS, stop)
        # Some file systems would not tell 1M, a month, from 1m.
        file = cache_file("ccxt", f"{self.name}@{pair}@{timeframe.replace('M', 'mo')}")
        history = _History(file, timeframe, step, now)
        if missing := history.missing(start, stop):
            logger.info("Fetching %s from %s.", pair, self.name)
            history.extend(self._pager(pair, interval, now), missing)
        candles = history.candles
        if candles.empty:
            raise DataError(f"ccxt:{self.name}:{pair} has no finished {interval} candles for those dates.")
        if missing:
            _report_shortfall(f"ccxt:{self.name}:{pair}", candles["time"].to_numpy(), start, stop, step)
        times = pd.DatetimeIndex(pd.to_datetime(candles["time"].astype(np.int64), unit="ms", utc=True), name="Date")
        return candles[_COLUMNS].set_axis(times)

    def _timeframe(self, pair: str, interval: str) -> _Timeframe:
        """Look an interval up, after checking that the pair is well formed and that the exchange serves it."""
        if not re.fullmatch(r"[^\s/]{1,40}/[^\s/]{1,40}", pair):
            raise ConfigError(f"ccxt:{self.name}:{pair} names no pair. Write it as ccxt:binance:BTC/USDT.")
        if not self._client.has.get("fetchOHLCV"):
            raise ConfigError(f"ccxt:{self.name} serves no candles. Choose another exchange.")
        offered = self._client.timeframes or ()
        served = [name for name, timeframe in _TIMEFRAMES.items() if timeframe.name in offered]
        if interval not in served:
            raise ConfigError(
                f"ccxt:{self.name} serves {Option('interval', ', '.join(served))}. "
                f"For others, add {Option('resample')}."
            )
        return _TIMEFRAMES[interval]

    def _pager(self, pair: str, interval: str, now: int) -> Pager:
        step = _TIMEFRAMES[interval].step
        pager = Pager(f"ccxt:{self.name}:{pair}", partial(self._page, pair, interval), step, self._limit, now)
        if step < DAY_MS and "1d" in self._client.timeframes:
            pager.daily = self._pager(pair, "1d", now)
        return pager

    def _page(self, pair: str, interval: str, since: int, limit: int) -> Floats:
        """Request one page of candles from `since` on.

        A network error or a rate limit is retried after the wait that the exchange asks for, unless that is long,
        or else with exponential backoff.
        """
        import ccxt
        from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

        def seconds_to_wait(state: RetryCallState) -> float:
            return self._retry_after() or 2.0 ** (state.attempt_number - 1)

        def is_worth_retrying(error: BaseException) -> bool:
            return isinstance(error, ccxt.NetworkError) and self._retry_after() <= _LONGEST_WAIT_SECONDS

        retrying = Retrying(
            sleep=clock.current().sleep,
            stop=stop_after_attempt(_ATTEMPTS),
            wait=seconds_to_wait,
            retry=retry_if_exception(is_worth_retrying),
            reraise=True,
        )
        try:
            candles: Any = retrying(self._client.fetch_ohlcv, pair, _TIMEFRAMES[interval].name, since, limit)
        except ccxt.BaseError as error:
            raise self._explain(error, pair) from error
        page = np.array([candle[:_PAGE_WIDTH] for candle in candles], dtype=np.float64).reshape(-1, _PAGE_WIDTH)
        self._check_length(pair, interval, page[:, TIME])
        return page[page[:, TIME] >= since]

    def _check_length(self, pair: str, interval: str, times: Floats) -> None:
        """Refuse candles that are shorter than was asked for. One alone may be, after a pause for maintenance."""
        if len(times) < 3:
            return
        spacing = np.median(np.diff(times))
        step = _TIMEFRAMES[interval].step
        if spacing < 0.9 * step:
            shorter = "1d" if step > DAY_MS else "1m"
            raise ConfigError(
                f"ccxt:{self.name}:{pair}: the exchange's {interval} candles are "
                f"{show_duration(int(spacing) * 10**6)} apart. "
                f"Use {Option('interval', shorter)} {Option('resample', interval)}."
            )

    def _retry_after(self) -> int:
        """Return the seconds that the last response asked to wait, or 0."""
        headers = self._client.last_response_headers or {}
        seconds = str(headers.get("Retry-After", ""))
        return int(seconds) if seconds.isdecimal() else 0

    def _explain(self, error: Exception, pair: str) -> DataError:
        """Translate one of ccxt's errors into ours, with its cause and a way out."""
        import ccxt

        source = f"ccxt:{self.name}:{pair}"
        if isinstance(error, ccxt.BadSymbol):
            near = suggestion(pair, self._client.symbols or ())
            return NotListed(f"{source}: the exchange lists no such pair.{near or ' Check its spelling.'}")
        if isinstance(error, ccxt.DDoSProtection | ccxt.RateLimitExceeded):
            wait = self._retry_after() or RateLimited.wait
            limited = RateLimited(f"{source}: the exchange's rate limit was reached. Try again in {wait:,.0f} seconds.")
            limited.wait = wait
            return limited
        cause = describe(error)[:300]
        if isinstance(error, ccxt.NetworkError):
            return NoNetwork(f"{source}: the exchange cannot be reached ({cause}). Some are closed to some countries.")
        if isinstance(error, ccxt.BadRequest):
            return RefusedRequest(
                f"{source}: the exchange refuses the request ({cause}). Try another {Option('interval')}."
            )
        return DataError(
            f"{source}: the download failed ({cause}). If it keeps little history, give a later {Option('since')}."
        )


def _report_shortfall(source: str, times: Floats, start: int, stop: int, step: int) -> None:
    """Warn of candles that are missing at either end of a span. Those within it show as gaps between bars."""
    times = times[(times >= start) & (times < stop)]
    if not len(times):
        return
    # The span has a day to spare at each end, and the next candle may be most of a step away.
    slack = DAY_MS + 2 * step
    if start != _BEFORE_ANY_EXCHANGE and times[0] > start + slack:
        logger.warning("%s: the candles begin on %s, later than was asked for.", source, show_ms(times[0]))
    if times[-1] < stop - slack:
        logger.warning("%s: the candles end on %s, earlier than was asked for.", source, show_ms(times[-1]))


class _History:
    """One pair's finished candles in the cache, with the spans that the exchange has been asked for.

    A span includes its start and not its stop. Within one, a missing candle is one that the exchange does not have.
    """

    def __init__(self, file: Path, timeframe: str, step: int, now: int) -> None:
        self._file = file
        self._timeframe = timeframe
        self._step = step
        self._now = now
        cached = read_cache(file)
        self.candles = self._join([]) if cached is None else cached
        # An older cache has no spans and may have holes. Its candles are kept, since some exchanges forget theirs.
        self._asked: list[_Span] = [(start, stop) for start, stop in self.candles.attrs.get("asked", ())]

    def missing(self, start: int, stop: int) -> list[_Span]:
        """List the parts of a span that have not been asked for, and could hold a candle that is not cached."""
        parts = []
        # The empty span at the end closes the last part.
        for asked_start, asked_stop in [*self._asked, (stop, stop)]:
            part_stop = min(asked_start, stop)
            holds_only_candle = part_stop - start <= self._step and (self.candles["time"] == start).any()
            if start < part_stop and not holds_only_candle:
                parts.append((start, part_stop))
            start = max(start, asked_stop)
        return parts

    def extend(self, pager: Pager, spans: list[_Span]) -> None:
        """Fetch some spans, and cache what has come even if that is cut short."""
        pages = [self.candles.to_numpy()]
        asked_before = self._asked
        try:
            for start, stop in spans:
                for page in pager.pages(start, stop):
                    pages.append(page)
                    finished = page[self._have_finished(page[:, TIME])]
                    if len(finished):
                        # The last candle stays outside the span, to be asked for again in case it was not final.
                        self._note_asked(start, int(finished[-1, TIME]))
                # A recent candle that has not come may only be late.
                if stop + self._step + DAY_MS < self._now:
                    self._note_asked(start, stop)
        finally:
            self.candles = self._join(pages)
            has_changed = len(pages) > 1 or self._asked != asked_before
            if has_changed and len(self.candles):
                self.candles.attrs = {"asked": self._asked}
                write_cache(self.candles, self._file)

    def _note_asked(self, start: int, stop: int) -> None:
        """Add a span to those that have been asked for, merging any that touch or overlap."""
        first, *rest = sorted([*self._asked, (start, stop)])
        merged = [first]
        for span_start, span_stop in rest:
            last_start, last_stop = merged[-1]
            if span_start <= last_stop:
                merged[-1] = (last_start, max(last_stop, span_stop))
            else:
                merged.append((span_start, span_stop))
        self._asked = merged

    def _join(self, pages: list[Floats]) -> pd.DataFrame:
        """Join pages, of which a later one corrects an earlier, and leave out the candle that is still open."""
        no_candles = np.zeros((0, _PAGE_WIDTH))
        candles = pd.DataFrame(np.concatenate([no_candles, *pages]), columns=["time", *_COLUMNS])
        candles = candles.drop_duplicates("time", keep="last").sort_values("time", ignore_index=True)
        return candles[self._have_finished(candles["time"].to_numpy())]

    def _have_finished(self, times: Floats) -> Bools:
        lengths = self._step
        if self._timeframe == "1M":
            # On an exchange's own clock, a month may begin on the day before.
            lengths = DAY_MS * pd.to_datetime(times + DAY_MS, unit="ms").days_in_month.to_numpy(np.int64)
        return times + lengths <= self._now
