"""Stop a user's strategy from reading bars that have not come yet, which backtrader would show it."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from walkfold.errors import LookAheadError
from walkfold.strategies.internals import bars_ahead, bt

_BACKTRADER = f"{Path(bt.__file__).parent}{os.sep}"
_WALKFOLD = f"{Path(__file__).parent.parent}{os.sep}"
# Through these files a read only passes on its way to the line.
_LINE_FILES = (__file__, bt.lineroot.__file__, bt.linebuffer.__file__, bt.lineseries.__file__)
_KNOWN_AT_THE_OPEN = ("open", "datetime")
OPEN_ENDED = 1_000_000
"""The number of bars to come on paper, where the last bar never comes."""


class Guard:
    """Watches the lines of one Cerebro.

    A read of a later bar by the user's code is an error. A read from before the first bar, which backtrader wraps
    around to the last, gives NaN. Dates are not guarded, since a calendar is known in advance.

    Parameters
    ----------
    traded : sequence of backtrader feeds
        The symbols. Any other feed is read but never traded.
    bars_to_come : sequence of int
        For each of those, how many more bars its ``buflen`` claims, as where the data is cut short or still growing.

    Attributes
    ----------
    violation : LookAheadError or None
        The first, which is kept in case the strategy catches it.
    """

    def __init__(self, feeds: Sequence[Any], traded: Sequence[Any], bars_to_come: Sequence[int]) -> None:
        self.violation: LookAheadError | None = None
        self._unknown_at_open: list[Any] = []
        to_come = {id(feed): count for feed, count in zip(traded, bars_to_come, strict=True)}
        for feed in feeds:
            is_traded = id(feed) in to_come
            for name in feed.lines.getlinealiases():
                line = getattr(feed.lines, name)
                if name != "datetime":
                    self._watch(line, lead=0)
                    line.bars_to_come = to_come.get(id(feed), 0)
                if is_traded and name not in _KNOWN_AT_THE_OPEN:
                    line.opens = feed.lines.open if name in ("high", "low", "close") else None
                    self._unknown_at_open.append(line)
                elif not is_traded and name != "datetime" and not feed.resampling:
                    line.waits_for_close = True
                    self._unknown_at_open.append(line)

    def watch_indicators(self, strategy: Any) -> None:
        """Guard a strategy's indicators too, once it has made them. One built on later bars shows only its past."""
        leads: dict[int, int] = {}
        for indicator in _indicators(strategy):
            for line in indicator.lines:
                self._watch(line, bars_ahead(line, leads))

    def _watch(self, line: Any, lead: int) -> None:
        if not isinstance(line, _Guarded):
            line.__class__ = _guarded(line.__class__)
        line.guard = self
        line.furthest = -lead

    def await_open(self) -> None:
        """After a close: until `end_open`, only the open of any new bar is known."""
        for line in self._unknown_at_open:
            line.last_closed = line.idx

    def end_open(self) -> None:
        for line in self._unknown_at_open:
            line.last_closed = math.inf

    def check(self) -> None:
        """Raise for a violation that the strategy has caught."""
        if self.violation:
            raise self.violation

    def refuse(self, frame: FrameType, cause: str) -> NoReturn:
        place = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"
        self.violation = self.violation or LookAheadError(f"{place}, {cause}")
        raise self.violation


def has_bars_to_come(feed: Any) -> bool:
    """Tell whether a feed is known to go on beyond the bars that it holds."""
    return isinstance(feed.lines.close, _Guarded) and feed.lines.close.bars_to_come > 0


def is_open_ended(feed: Any) -> bool:
    """Tell whether a feed is a paper account's, of which nobody knows when its next bar will come, if ever."""
    return has_bars_to_come(feed) and feed.lines.close.bars_to_come == OPEN_ENDED


def _indicators(owner: Any) -> Iterator[Any]:
    for indicator in owner.getindicators():
        yield indicator
        yield from _indicators(indicator)


class _Guarded:
    """Takes over the reading of one of backtrader's lines.

    Attributes
    ----------
    furthest : int
        The largest `ago` that shows nothing of a later bar.
    last_closed : float
        The position of the last bar that has closed, while a newer one has only opened.
    opens : line or None
        What stands in for it then, where backtrader itself needs a price to size an order.
    waits_for_close : bool
        Whether its new value then simply has not arrived, as an input's has not.
    """

    guard: Guard
    furthest = 0
    last_closed = math.inf
    opens: Any = None
    waits_for_close = False
    bars_to_come = 0
    array: Any
    idx: int

    def __getitem__(self, ago: int) -> Any:
        position = self.idx + ago
        if ago <= self.furthest and 0 <= position <= self.last_closed:
            return self.array[position]
        reader = _reader()
        if _is_users(reader):
            return self._shown_to_user(reader, ago)
        if position > self.last_closed and self.opens is not None and _acts_for_user(reader):
            return self.opens.array[position]
        return self.array[position]

    def _shown_to_user(self, reader: FrameType, ago: int) -> Any:
        if ago > self.furthest:
            self.guard.refuse(reader, _LATER_BAR if ago > 0 else _BUILT_ON_LATER_BAR)
        if self.idx + ago < 0:
            return math.nan
        if not self.waits_for_close:
            self.guard.refuse(reader, _UNFINISHED_BAR)
        return self.array[int(self.last_closed)] if self.last_closed >= 0 else math.nan

    def get(self, ago: int = 0, size: int = 1) -> Any:
        if ago > self.furthest or self.idx + ago > self.last_closed:
            reader = _reader()
            if _is_users(reader):
                self._shown_to_user(reader, ago)
                ago -= 1
        return super().get(ago, size)  # type: ignore[misc]

    def getzero(self, idx: int = 0, size: int = 1) -> Any:
        self[idx + size - 1 - self.idx]
        return super().getzero(idx, size)  # type: ignore[misc]

    def buflen(self) -> int:
        length: int = super().buflen()  # type: ignore[misc]
        if self.bars_to_come and _is_users(_reader()):
            return length + self.bars_to_come
        return length


_LATER_BAR = (
    "reads a later bar, as close[1] does.\n"
    "In backtrader [0] is this bar and [-1] the one before. To find the last bar, compare len(data) with data.buflen()."
)
_BUILT_ON_LATER_BAR = (
    "reads a line that is built on a later bar, as close(1) is.\nUse a delay of 0 or less, as in close(-1)."
)
_UNFINISHED_BAR = (
    "reads more of a bar than its open before that bar has closed.\n"
    "In next_open, use open[0], and [-1] for everything else."
)


@cache
def _guarded(cls: type) -> type:
    """Return a subclass of one of backtrader's kinds of line, which a line of that kind can be turned into."""
    return type(cls)(f"_Guarded{cls.__name__}", (_Guarded, cls), {})


def _reader() -> FrameType:
    """Return the frame of the code that is reading a line."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename in _LINE_FILES and frame.f_back:
        frame = frame.f_back
    return frame


def _is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith((_BACKTRADER, _WALKFOLD))


def _acts_for_user(frame: FrameType | None) -> bool:
    """Tell whether backtrader's code was called by the user's strategy, and not by the Cerebro's own loop."""
    while frame and frame.f_code.co_filename != bt.cerebro.__file__:
        if _is_users(frame):
            return True
        frame = frame.f_back
    return False
