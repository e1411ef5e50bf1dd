"""Validated prices of one symbol."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.opens import idle_bars, opens_to_fill_at
from walkfold.feeds.times import show_time, wall_times
from walkfold.utils.arrays import Bools, Floats, read_only

_COLUMNS = ("open", "high", "low", "close", "volume", "raw_close")

Bar = tuple[int, float, float]
"""A bar as the policy takes it: local wall-clock nanoseconds since 1970, the open and the close."""


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """What a model may know of one symbol at each of its closes, beside the closes themselves.

    Attributes
    ----------
    names : tuple of str
        Those of the columns.
    origins : tuple of str
        For each column, the entry of the `features` option that made it, or nothing for a default.
    values : numpy.ndarray
        A row for each bar, with NaN where a feature is missing.
    notes : tuple of str
        When each input counts as known, and where one is missing.
    """

    names: tuple[str, ...]
    origins: tuple[str, ...]
    values: Floats
    notes: tuple[str, ...] = ()

    def row(self, bar: int) -> Sequence[float]:
        """Return what is known at one close."""
        return tuple(self.values[bar].tolist())


@dataclass(frozen=True, eq=False)
class Bars:
    """One symbol's bars, oldest first.

    Attributes
    ----------
    symbol : str
        What results and messages call it.
    times : pandas.DatetimeIndex
        Strictly increasing. Daily bars carry their local date; intraday bars may carry a time zone.
    open, high, low, close : numpy.ndarray
        Adjusted prices. Every close is positive; the others are positive or NaN where unknown.
    volume : numpy.ndarray
        As the source gave it, NaN where unknown.
    raw_close : numpy.ndarray
        The close as it was quoted on the day.
    findings : tuple of str
        What was odd in the source and could affect a result.
    utc_offset : float or None
        The market's hours east of UTC, where the source gave them. They say whose daily bar closes first.
    written : pandas.DatetimeIndex or None
        The clock times that the source wrote, where its UTC offsets change and so are not all those of `times`.
    extra : mapping
        The source's other numeric columns, by name.
    has_raw_prices : bool
        Whether `raw_close` is known to be as traded. Where it is not, its level may reflect later splits.
    features : FeatureTable or None
        Those of a run, once they have been worked out.
    closes_after : int or None
        For merged intraday bars, the nanoseconds from a bar's time to its close. Others are stamped with their start.
    """

    symbol: str
    times: pd.DatetimeIndex
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    raw_close: Floats
    findings: tuple[str, ...] = ()
    utc_offset: float | None = None
    written: pd.DatetimeIndex | None = None
    extra: Mapping[str, Floats] = field(default_factory=dict)
    has_raw_prices: bool = True
    features: FeatureTable | None = None
    closes_after: int | None = None

    def __post_init__(self) -> None:
        for name in _COLUMNS:
            column = np.asarray(getattr(self, name), dtype=np.float64)
            if column.flags.writeable or column.base is not None:
                # Whoever gave the array could still change it.
                column = read_only(column.copy())
            if column.shape != (len(self.times),):
                raise DataError(f"{self.symbol}: {name} needs one value for each of {len(self.times)} times.")
            object.__setattr__(self, name, column)
        if not (self.times.is_monotonic_increasing and self.times.is_unique) or self.times.hasnans:
            raise DataError(f"{self.symbol}: the times must rise from bar to bar. Sort them, oldest first.")
        for name in ("close", "raw_close", "open", "high", "low"):
            self._check_prices(name)

    def _check_prices(self, name: str) -> None:
        prices = getattr(self, name)
        usable = np.isfinite(prices) & (prices > 0)
        if not name.endswith("close"):
            usable |= np.isnan(prices)
        if not usable.all():
            bar = int(np.argmin(usable))
            raise DataError(
                f"{self.symbol}: the {name} on {show_time(self.times[bar])} is {prices[bar]:g}, "
                "and returns need positive prices."
            )

    def __len__(self) -> int:
        return len(self.times)

    def take(self, part: slice | np.ndarray) -> "Bars":
        """Return some of the bars.

        Parameters
        ----------
        part : slice or numpy.ndarray
            A slice, a mask or rising positions.
        """
        return replace(
            self,
            times=self.times[part],
            written=None if self.written is None else self.written[part],
            extra={name: column[part] for name, column in self.extra.items()},
            features=self.features and replace(self.features, values=self.features.values[part]),
            **{name: getattr(self, name)[part] for name in _COLUMNS},
        )

    @property
    def local_times(self) -> pd.DatetimeIndex:
        """The times on the source's own clock."""
        return self.times if self.written is None else self.written

    def each(self) -> Iterator[Bar]:
        return zip(wall_times(self.times).tolist(), self.open.tolist(), self.close.tolist(), strict=True)

    @property
    def factor(self) -> Floats:
        """The adjustment applied to each bar: adjusted over raw close."""
        return self.close / self.raw_close

    @property
    def idle(self) -> Bools:
        """Marks the bars in which nothing traded, and so nothing fills."""
        return idle_bars(self.close, self.volume)

    def fill_opens(self, fill: str | None) -> Floats:
        """Return the open that each bar gives an order sent at the close before, or NaN where it gives its close.

        Parameters
        ----------
        fill : str or None
            The option of that name. None takes the opens that are real.
        """
        return opens_to_fill_at(fill, wall_times(self.times), self.open, self.close, self.factor, self.idle)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the times and prices. The symbol's name plays no part."""
        digest = hashlib.sha256(self.times.as_unit("ns").asi8.tobytes())
        for name in _COLUMNS:
            # NaN has many bit patterns.
            digest.update(np.nan_to_num(getattr(self, name), nan=-1.0).tobytes())
        return digest.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """Return the adjusted bars, indexed by time, as ``bt.feeds.PandasData`` expects them."""
        return pd.DataFrame({name: getattr(self, name) for name in _COLUMNS[:5]}, index=self.times)
