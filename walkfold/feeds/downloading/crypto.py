"""Public candles of a crypto exchange, through ccxt, with a cache that grows. Times are UTC milliseconds."""

import logging
import re
from functools import partial
from pathlib import Path
from typing import Any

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
from walkfold.feeds.downloading.paging import DAY_MS, Pager, RefusedRequest, show_ms
from walkfold.feeds.findings import show_duration
from walkfold.feeds.times import moment_span
from walkfold.utils import clock
from walkfold.utils.arrays import Bools, Floats

logger = logging.getLogger("walkfold")

CALENDAR = "24/7"
DELAY = 10 * 10**9
"""A candle counts as finished this many nanoseconds after its end, since clocks differ."""

_MINUTE = 60_000
# For each interval, ccxt's name and the shortest that a candle can be.
_TIMEFRAMES = {f"{count}m": (f"{count}m", count * _MINUTE) for count in (1, 5, 15, 30)}
_TIMEFRAMES |= {"60m": ("1h", 60 * _MINUTE), "1h": ("1h", 60 * _MINUTE), "4h": ("4h", 240 * _MINUTE)}
_TIMEFRAMES |= {"1d": ("1d", DAY_MS), "1wk": ("1w", 7 * DAY_MS), "1mo": ("1M", 28 * DAY_MS)}
_BEFORE_ANY_EXCHANGE = 1_262_304_000_000
_COLUMNS = ["Open", "High", "Low", "Close", "Volume"]
_ATTEMPTS, _LONGEST_WAIT = 5, 120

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
        candles = ((self._client.features or {}).get("spot") or {}).get("fetchOHLCV") or {}
        self._limit = int(candles.get("limit") or 100)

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
            start = moment_span(since, None, True)[0] // 10**6 - DAY_MS
        if until:
            stop = min(moment_span(until, None, True)[1] // 10**6 + DAY_MS, stop)
        history = _History(
            cache_file("ccxt", f"{self.name}@{pair}@{timeframe.replace('M', 'mo')}"), timeframe, step, now
        )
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

    def _timeframe(self, pair: str, interval: str) -> tuple[str, int]:
        if not re.fullmatch(r"[^\s/]{1,40}/[^\s/]{1,40}", pair):
            raise ConfigError(f"ccxt:{self.name}:{pair} names no pair. Write it as ccxt:binance:BTC/USDT.")
        if not self._client.has.get("fetchOHLCV"):
            raise ConfigError(f"ccxt:{self.name} serves no candles. Choose another exchange.")
        served = [name for name, (timeframe, _) in _TIMEFRAMES.items() if timeframe in (self._client.timeframes or ())]
        if interval not in served:
            raise ConfigError(
                f"ccxt:{self.name} serves {Option('interval', ', '.join(served))}. "
                f"For others, add {Option('resample')}."
            )
        return _TIMEFRAMES[interval]

    def _pager(self, pair: str, interval: str, now: int) -> Pager:
        step = _TIMEFRAMES[interval][1]
        pager = Pager(f"ccxt:{self.name}:{pair}", partial(self._page, pair, interval), step, self._limit, now)
        if step < DAY_MS and "1d" in self._client.timeframes:
            pager.daily = self._pager(pair, "1d", now)
        return pager

    def _page(self, pair: str, interval: str, since: int, limit: int) -> Floats:
        import ccxt
        from tenacity import Retrying, retry_if_exception, stop_after_attempt

        timeframe = _TIMEFRAMES[interval][0]
        retrying = Retrying(
            sleep=clock.current().sleep,
            stop=stop_after_attempt(_ATTEMPTS),
            wait=lambda state: self._asked_to_wait() or 2 ** (state.attempt_number - 1),
            retry=retry_if_exception(
                lambda e: isinstance(e, ccxt.NetworkError) and self._asked_to_wait() <= _LONGEST_WAIT
            ),
            reraise=True,
        )
        try:
            candles: Any = retrying(self._client.fetch_ohlcv, pair, timeframe, since, limit)
        except ccxt.BaseError as error:
            raise self._explain(error, pair) from error
        page = np.array([candle[:6] for candle in candles], dtype=np.float64).reshape(-1, 6)
        self._check_length(pair, interval, page[:, 0])
        return page[page[:, 0] >= since]

    def _check_length(self, pair: str, interval: str, times: Floats) -> None:
        """Refuse candles that are shorter than was asked for. One alone may be, after a pause for maintenance."""
        if len(times) < 3:
            return
        spacing = np.median(np.diff(times))
        if spacing < 0.9 * _TIMEFRAMES[interval][1]:
            shorter = "1d" if _TIMEFRAMES[interval][1] > DAY_MS else "1m"
            raise ConfigError(
                f"ccxt:{self.name}:{pair}: the exchange's {interval} candles are "
                f"{show_duration(int(spacing) * 10**6)} apart. "
                f"Use {Option('interval', shorter)} {Option('resample', interval)}."
            )

    def _asked_to_wait(self) -> int:
        seconds = str((self._client.last_response_headers or {}).get("Retry-After", ""))
        return int(seconds) if seconds.isdecimal() else 0

    def _explain(self, error: Exception, pair: str) -> DataError:
        import ccxt

        source = f"ccxt:{self.name}:{pair}"
        if isinstance(error, ccxt.BadSymbol):
            near = suggestion(pair, self._client.symbols or ())
            return NotListed(f"{source}: the exchange lists no such pair.{near or ' Check its spelling.'}")
        if isinstance(error, ccxt.DDoSProtection | ccxt.RateLimitExceeded):
            wait = self._asked_to_wait() or RateLimited.wait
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
        self.candles = self._joined([]) if cached is None else cached
        # An older cache has no spans and may have holes. Its candles are kept, since some exchanges forget theirs.
        self._asked: list[_Span] = [(start, stop) for start, stop in self.candles.attrs.get("asked", ())]

    def missing(self, start: int, stop: int) -> list[_Span]:
        """List the parts of a span that have not been asked for, and could hold a candle that is not cached."""
        parts = []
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
                    # The last candle stays outside, to be asked for again in case it was not final.
                    if len(finished := page[self._have_finished(page[:, 0])]):
                        self._note_asked(start, int(finished[-1, 0]))
                # A recent candle that has not come may only be late.
                if stop + self._step + DAY_MS < self._now:
                    self._note_asked(start, stop)
        finally:
            self.candles = self._joined(pages)
            if len(self.candles) and (len(pages) > 1 or self._asked != asked_before):
                self.candles.attrs = {"asked": self._asked}
                write_cache(self.candles, self._file)

    def _note_asked(self, start: int, stop: int) -> None:
        merged: list[_Span] = []
        for span in sorted([*self._asked, (start, stop)]):
            if merged and span[0] <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(merged[-1][1], span[1]))
            else:
                merged.append(span)
        self._asked = merged

    def _joined(self, pages: list[Floats]) -> pd.DataFrame:
        """Join pages, of which a later one corrects an earlier, and leave out the candle that is still open."""
        candles = pd.DataFrame(np.concatenate([np.zeros((0, 6)), *pages]), columns=["time", *_COLUMNS])
        candles = candles.drop_duplicates("time", keep="last").sort_values("time", ignore_index=True)
        return candles[self._have_finished(candles["time"].to_numpy())]

    def _have_finished(self, times: Floats) -> Bools:
        lengths = self._step
        if self._timeframe == "1M":
            # On an exchange's own clock, a month may begin on the day before.
            lengths = DAY_MS * pd.to_datetime(times + DAY_MS, unit="ms").days_in_month.to_numpy(np.int64)
        return times + lengths <= self._now
