"""Validated prices of one symbol."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.opens import idle_bars, opens_to_fill_at
from walkfold.feeds.times import show_time, wall_times
from walkfold.utils.arrays import Bools, Floats, read_only

_OHLCV = ("open", "high", "low", "close", "volume")
_COLUMNS = (*_OHLCV, "raw_close")

Bar = tuple[int, float, float]
"""A bar as the policy takes it: local wall-clock nanoseconds since 1970, the open and the close."""


class Given(StrEnum):
    """The names of the columns that options bring. They travel with a symbol's features, but are no part of `X`."""

    WEIGHT = "--weights"
    ROW = "--weights row"
    FORECAST = "--forecasts"
    STANDING_FORECAST = "--forecasts standing"
    MEMBER = "--universe"
    LABEL = "--target"
    LABEL_BARS = "--target bars"
    SIDE = "--target side"
    SAMPLE_WEIGHT = "--sample-weight"
    SLIPPAGE = "--slippage-bps"
    BORROW = "--borrow-bps"
    TIME = "--allocation time"
    RETURN = "--allocation return"
    # These two begin the names of the columns that an allocation function sees.
    COLUMN = "--allocation column "
    TEXT = "--allocation text "
    # These two begin the names of a strategy's further lines, and of the lines of the feeds that it only reads.
    LINE = "--strategy line "
    FEED = "--strategy feed "


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """One symbol's point-in-time features: what a model may see at each close, besides the closes themselves.

    Attributes
    ----------
    origins : tuple of str
        For each column, the entry of the `features` option that made it. It is empty for a default feature.
    values : numpy.ndarray
        Shape (n_bars, n_features), with NaN where a feature is missing.
    notes : tuple of str
        Messages that say when each input counts as known, and where one is missing.
    """

    names: tuple[str, ...]
    origins: tuple[str, ...]
    values: Floats
    notes: tuple[str, ...] = ()

    def row(self, bar: int) -> Sequence[float]:
        """Return what is known at one close."""
        return tuple(self.values[bar].tolist())

    @property
    def given(self) -> dict[str, Floats]:
        """Its `Given` columns, by name."""
        return {name: self.values[:, column] for column, name in enumerate(self.names) if name.startswith("--")}

    def for_model(self) -> "FeatureTable | None":
        """Return the other columns, or None if there are none."""
        kept = [column for column, name in enumerate(self.names) if not name.startswith("--")]
        if len(kept) == len(self.names):
            return self if kept else None
        names = tuple(self.names[column] for column in kept)
        origins = tuple(self.origins[column] for column in kept)
        return FeatureTable(names, origins, self.values[:, kept], self.notes).for_model()

    def with_given(self, columns: Mapping[str, Floats], notes: Sequence[str]) -> "FeatureTable":
        """Add some `Given` columns, and the findings on them."""
        names = tuple(map(str, columns))
        values = np.column_stack([self.values, *columns.values()]) if columns else self.values
        return FeatureTable(self.names + names, self.origins + names, values, (*self.notes, *notes))


@dataclass(frozen=True, eq=False)
class Bars:
    """One symbol's validated OHLCV bars, oldest first, as `load_bars` returns them.

    The arrays of prices and volume have shape (n_bars,), and are read-only.

    Attributes
    ----------
    symbol : str
        Its name in results and messages.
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
        The local times as the source wrote them, if its UTC offset changes and so differs from that of `times`.
    extra : mapping
        The source's other numeric columns, by name.
    has_raw_prices : bool
        Whether `raw_close` is known to be as traded. Where it is not, its level may reflect later splits.
    features : FeatureTable or None
        A run's point-in-time features, once they have been computed.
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
        written = None if self.written is None else self.written[part]
        features = self.features
        if features is not None:
            features = replace(features, values=features.values[part])
        return replace(
            self,
            times=self.times[part],
            written=written,
            extra={name: column[part] for name, column in self.extra.items()},
            features=features,
            **{name: getattr(self, name)[part] for name in _COLUMNS},
        )

    @property
    def given(self) -> dict[str, Floats]:
        """The columns that a run's options have brought, by name."""
        return self.features.given if self.features else {}

    @property
    def local_times(self) -> pd.DatetimeIndex:
        """The times on the source's own clock."""
        return self.times if self.written is None else self.written

    def each(self) -> Iterator[Bar]:
        """Iterate over the bars in the form that the policy takes."""
        return zip(wall_times(self.times).tolist(), self.open.tolist(), self.close.tolist(), strict=True)

    @property
    def factor(self) -> Floats:
        """Each bar's adjustment factor for splits and dividends: adjusted over raw close."""
        return self.close / self.raw_close

    @property
    def idle(self) -> Bools:
        """Marks the bars in which nothing traded, and so nothing fills."""
        return idle_bars(self.close, self.volume)

    def fill_opens(self, fill: str | None) -> Floats:
        """Return each bar's fill price for an order sent at the previous close, or NaN where it fills at the close.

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
            column = getattr(self, name)
            digest.update(column if np.isfinite(column).all() else np.nan_to_num(column, nan=-1.0))
        return digest.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """Return the adjusted bars, indexed by time, as ``bt.feeds.PandasData`` expects them."""
        return pd.DataFrame({name: getattr(self, name) for name in _OHLCV}, index=self.times)
