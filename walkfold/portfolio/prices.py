"""What an account needs to know of each bar, beyond the close that a policy sees."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.feeds import Bars
from walkfold.feeds.bars import Given
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.validators.volatility import VOLATILITY_DECAY

DELISTED_AFTER = 90.00001
"""The days of silence after which a symbol that has ended no longer ties up the account. Until then it may be merely
suspended, for all that anyone knew. The odd second keeps a count of whole days from hanging on its rounding."""


class BarPrices(NamedTuple):
    """One bar of one symbol. What is unknown is NaN. Compiled code reads a record with these names in its place.

    Attributes
    ----------
    quote : float
        The price at which it fills an order that waits, before slippage, or NaN for its close.
    open, high, low, close : float
        Adjusted prices.
    volume : float
        In shares at those prices.
    factor : float
        The split adjustment factor: the adjusted over the raw close.
    illiquidity : float
        That of the bars before it; see `Liquidity`.
    days : float
        Calendar days since the bar before it.
    idle : float
        1 if nothing traded in it, so that nothing fills.
    slippage_bps, borrow_bps : float
        Its own costs, where those change with time, and otherwise 0.
    """

    quote: float
    open: float
    high: float
    low: float
    close: float
    volume: float
    factor: float
    illiquidity: float
    days: float
    idle: float
    slippage_bps: float = 0.0
    borrow_bps: float = 0.0


THRESHOLD_FIELDS = ["close", "factor", "illiquidity", "slippage_bps"]
"""What the cost of a fill on a bar depends on, in the order of `threshold_of`."""


@dataclass(slots=True)
class Liquidity:
    """Running sums over past bars, weighted as volatility is.

    Attributes
    ----------
    squares, volume : float
        Of squared log returns, and of volume.
    close : float
        The latest, or 0 before the first.
    """

    squares: float = 0.0
    volume: float = 0.0
    close: float = 0.0

    @property
    def illiquidity(self) -> float:
        """Volatility over the square root of mean volume, which is the same for bars of any length."""
        return math.sqrt(self.squares / self.volume) if self.volume > 0 else 0.0

    def observe(self, close: float, volume: float) -> None:
        """Take in a bar that has closed.

        Parameters
        ----------
        close, volume : float
            A bar without volume adds to neither sum.
        """
        if self.close and volume > 0:
            self.squares = VOLATILITY_DECAY * self.squares + math.log(close / self.close) ** 2
            self.volume = VOLATILITY_DECAY * self.volume + volume
        self.close = close


class Prices(NamedTuple):
    """What the ledger trades on.

    Attributes
    ----------
    bars : numpy.ndarray
        Records of `BarPrices`, with shape (n_times, n_symbols). They are NaN without a bar.
    days, cash_rates : numpy.ndarray
        For each time: the calendar days until the next, and the yearly rate that cash earns over them.
    delistings : numpy.ndarray
        For each symbol, the row at which its position counts as cash, or the number of rows.
    """

    bars: Records
    days: Floats
    cash_rates: Floats
    delistings: Ints

    @classmethod
    def of(
        cls,
        members: Sequence[tuple[Bars, str | None]],
        times: pd.DatetimeIndex,
        cash_rates: Any,
        impact: bool,
        linked: bool = False,
    ) -> "Prices":
        """Line up symbols' bars.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            The rows wanted. They include every bar between their first and their last.
        impact : bool
            Whether the illiquidity is needed. It is 0 otherwise.
        linked : bool
            Whether they are the legs of a pair, of which neither fills unless both traded.
        """
        record = np.dtype([(name, np.float64) for name in BarPrices._fields])
        table = np.empty((len(times), len(members)), record)
        whole = np.dtype((np.void, record.itemsize))
        instants = times.as_unit("ns").asi8
        delisted_at = np.empty(len(members), np.int64)
        for column, (bars, fill) in enumerate(members):
            bar_instants = bars.times.as_unit("ns").asi8
            within = slice(bar_instants.searchsorted(instants[0]), bar_instants.searchsorted(instants[-1], "right"))
            rows: Any = slice(None)
            # Writing a symbol's fields straight into a wide table would miss the processor's cache at every cell.
            own = table[:, 0] if len(members) == 1 else np.empty(len(times), record)
            if within.stop - within.start < len(times):
                rows = instants.searchsorted(bar_instants[within])
                own[:] = np.nan
            for name, values in zip(BarPrices._fields, _columns(bars, fill, impact), strict=True):
                own[name][rows] = values[within]
            table.view(whole)[:, column] = own.view(whole)
            delisted_at[column] = bar_instants[-1] + int(DELISTED_AFTER * DAY)
        if linked:
            table["idle"] = table["idle"].max(axis=1, keepdims=True)
        days = np.diff(instants, append=instants[-1:]) / DAY
        return cls(table, days, np.zeros(len(times)) + cash_rates, instants.searchsorted(delisted_at))


def _columns(bars: Bars, fill: str | None, impact: bool) -> Iterator[Floats]:
    """Yield the fields of `BarPrices` one by one, so that a long series never holds them all twice."""
    yield bars.fill_opens(fill)
    yield from (bars.open, bars.high, bars.low, bars.close)
    yield adjusted_volume(bars)
    yield bars.factor
    yield _illiquidity(bars) if impact else np.zeros(len(bars))
    instants = bars.times.as_unit("ns").asi8
    yield np.diff(instants, prepend=instants[:1]) / DAY
    yield bars.idle.astype(np.float64)
    yield from own_costs(bars)


def own_costs(bars: Bars) -> tuple[Floats, Floats]:
    """Return each bar's own slippage, and the rate for a short that was known at the close before it."""
    given = bars.given
    none = np.broadcast_to(0.0, len(bars))
    borrow = given.get(Given.BORROW)
    return given.get(Given.SLIPPAGE, none), none if borrow is None else np.concatenate([borrow[:1], borrow[:-1]])


def _illiquidity(bars: Bars) -> Floats:
    liquidity = Liquidity()
    values = []
    for close, volume in zip(bars.close.tolist(), adjusted_volume(bars).tolist(), strict=True):
        values.append(liquidity.illiquidity)
        liquidity.observe(close, volume)
    return np.array(values)
