"""Walk through an exchange's candles, without trusting what it says of its limits. Times are UTC milliseconds."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from walkfold.errors import DataError
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats

logger = logging.getLogger("walkfold")

DAY_MS = 86_400_000
TIME = 0
"""The column of a page that holds each candle's start."""
# Exchanges cap a request by candles or by days, often below the limit that ccxt advertises. All serve this much.
_SAFE_CANDLES = 100
_SAFE_SPAN = 90 * DAY_MS
_PAGES_A_REPORT = 100


class RefusedRequest(DataError):
    """The exchange will not serve a request as it stands: it may span too much, or lie too far back."""


@dataclass
class Pager:
    """Fetches one pair's candles of one length, by three rules that stand in for each exchange's own.

    - A page that is empty or begins late is asked for again in a safe window, one that every exchange serves whole.
    - A gap is crossed in safe windows, so that nothing is skipped unseen.
    - A request that is refused is cut to a safe window. If it is still refused, it is taken to lie too far back.

    Attributes
    ----------
    source : str
        What messages call the pair.
    ask : callable
        Takes a time and a count, and returns a page of the candles from that time on: shape (n_candles, 6), oldest
        first. It may raise `RefusedRequest`.
    step : int
        The shortest that a candle can be.
    limit : int
        The candles to ask for at once. It falls if the exchange refuses so many.
    daily : Pager or None
        For intraday candles, the same pair's daily ones. They show in a few requests where a long gap ends.
    """

    source: str
    ask: Callable[[int, int], Floats]
    step: int
    limit: int
    now: int
    daily: "Pager | None" = None

    @property
    def _safe_limit(self) -> int:
        return min(self.limit, _SAFE_CANDLES, _SAFE_SPAN // self.step)

    def pages(self, start: int, stop: int) -> Iterator[Floats]:
        """Yield the candles that begin from `start` to before `stop`, and perhaps some later ones.

        Once a page has come, no candle that the exchange serves is missing before that page's last.
        """
        since = start
        is_in_gap = False
        trading_days = None
        n_pages = 0
        while since < stop:
            limit = self._safe_limit if is_in_gap else self.limit
            since, page = self._first_served(since, limit)
            if not is_in_gap and self._begins_late(page, since):
                page = self._confirmed(page, since)
            is_in_gap = not len(page)
            if not is_in_gap:
                yield page
                since = int(page[-1, TIME]) + self.step
                n_pages += 1
                if n_pages % _PAGES_A_REPORT == 0:
                    logger.info("%s has come as far as %s.", self.source, show_ms(since))
                continue
            # One candle less, since exchanges differ on whether a window includes its end.
            since += (self._safe_limit - 1) * self.step
            if self.daily and since < stop:
                if trading_days is None:
                    trading_days = self.daily.times(since - DAY_MS, stop)
                ahead = trading_days[trading_days + DAY_MS > since]
                # The latest days may have no daily candle yet.
                since = max(since, int(min(ahead, default=stop - 2 * DAY_MS)))

    def times(self, start: int, stop: int) -> Floats:
        """Return the times of the candles that `pages` yields."""
        return np.concatenate([[], *(page[:, TIME] for page in self.pages(start, stop))])

    def _first_served(self, since: int, limit: int) -> tuple[int, Floats]:
        """Return the earliest time from `since` on that the exchange answers for, and its page."""
        with suppress(RefusedRequest):
            return since, self.ask(since, limit)
        with suppress(RefusedRequest):
            page = self.ask(since, self._safe_limit)
            self.limit = self._safe_limit
            return since, page
        # Bisect for the oldest candle that is served. If not even the latest is, the refusal has another cause.
        refused = since // self.step
        served = max(self.now // self.step - 1, refused + 1)
        page = self.ask(served * self.step, self._safe_limit)
        while served - refused > 1:
            middle = (refused + served) // 2
            try:
                page = self.ask(middle * self.step, self._safe_limit)
                served = middle
            except RefusedRequest:
                refused = middle
        logger.warning("%s: the exchange refuses candles before %s.", self.source, show_ms(served * self.step))
        return served * self.step, page

    def _begins_late(self, page: Floats, since: int) -> bool:
        return not len(page) or page[0, TIME] >= since + self.step

    def _confirmed(self, page: Floats, since: int) -> Floats:
        """Check a page that begins late against a safe window. Keep it only if that window begins no earlier."""
        safe_page = self.ask(since, self._safe_limit)
        if not len(page) or not len(safe_page) or safe_page[0, TIME] < page[0, TIME]:
            return safe_page
        reaches_now = page[-1, TIME] + self.step > self.now
        if len(page) == self.limit and reaches_now:
            logger.warning("%s: the exchange serves only its last %d candles.", self.source, self.limit)
        return page


def show_ms(time: float) -> str:
    """Write a time for people."""
    return show_time(int(time) * 10**6)
