"""The bars of all symbols on one clock. This is the one place that aligns symbols in time."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option, some_of
from walkfold.feeds.bars import Bar, Bars
from walkfold.feeds.times import DAY, USUAL_CLOSE_HOUR, BarFrequency, are_dates, wall_times
from walkfold.utils.arrays import Floats, Ints, grouped

# For each calendar period, where its stamp usually lies: a range of days after its start, and one before its end.
# A Sunday may stamp the week that ends or the one that begins, so only Mondays and Fridays identify a week.
_STAMP_DAYS = {"W": ((0, 0), (2, 2)), "M": ((0, 4), (0, 4)), "Q": ((0, 4), (0, 4)), "Y": ((0, 4), (0, 4))}
_FIRST_BARS = 10
# A bar counts as longer than another above this ratio, since months differ in length.
_LONGER = 1.2


@dataclass(frozen=True, eq=False)
class Listing:
    """What may be known of a symbol before its bars arrive.

    Attributes
    ----------
    times : pandas.DatetimeIndex or None
        The times of its bars, where they are known.
    utc_offset : float or None
        Its market's hours east of UTC, where they are known.
    stated_step : int
        The length of a bar according to its feed, in nanoseconds. It is used where the times are unknown.
    features : FeatureTable or None
        Anything with the same `names`, `origins`, `notes` and `row` will do.
    """

    symbol: str
    times: pd.DatetimeIndex | None = None
    utc_offset: float | None = None
    stated_step: int = 0
    features: Any = None

    @property
    def step(self) -> int:
        """The length of its daily or longer bars in nanoseconds, or 0 for intraday ones."""
        if self.times is None:
            return self.stated_step
        if not are_dates(self.times):
            return 0
        return BarFrequency.of(wall_times(self.times[:_FIRST_BARS])).step

    @property
    def closing_hour(self) -> float | None:
        """About when a bar closes, in UTC hours after its stamp, or None if nothing says. Intraday bars all have 0."""
        if self.step < DAY:
            return 0.0
        if self.times is None or self.utc_offset is None:
            return None
        weekdays = BarFrequency.of(wall_times(self.times[:_FIRST_BARS])).weekdays
        local_hour = 24 if len(weekdays) == 7 else USUAL_CLOSE_HOUR
        return local_hour - self.utc_offset


def check_alike(listings: Sequence[Listing]) -> None:
    """Refuse symbols whose bars cannot be ordered by their closes. Those with fewer than three times are not judged."""
    judged = [
        (listing.symbol, listing.times) for listing in listings if listing.times is not None and len(listing.times) > 2
    ]
    length_pairs = pairwise(_bar_length(times) for _, times in judged)
    for pair, lengths in zip(pairwise(judged), length_pairs, strict=True):
        (first, _), (second, _) = pair
        if max(lengths) > _LONGER * min(lengths):
            raise DataError(
                f"{first} and {second} have bars of different lengths, so the longer could be seen before it has "
                "closed, which is look-ahead.\n"
                f"Bring them to one length with {Option('resample')}, or pick some with {Option('symbols')}."
            )
    _check_zones(listings)


def _check_zones(listings: Sequence[Listing]) -> None:
    """Refuse a mix of times with and without a zone."""
    known = [(listing.symbol, listing.times) for listing in listings if listing.times is not None]
    zoned = [symbol for symbol, times in known if len(times) and times.tz]
    for symbol, times in known:
        if zoned and len(times) and not times.tz:
            if are_dates(times):
                advice = f"Every bar of {symbol} is at midnight, so they count as dates. Leave it out."
            else:
                advice = f"Give the other's with {Option('tz')}."
            raise DataError(
                f"Only one of {zoned[0]} and {symbol} has a time zone, so their bars cannot be put in order.\n{advice}"
            )


def by_bar_length(members: Sequence[Bars]) -> tuple[tuple[Bars, ...], tuple[Bars, ...]]:
    """Return the series that have the shortest bars, and the others."""
    lengths = {bars: _bar_length(bars.times) for bars in members if len(bars) > 2}
    limit = _LONGER * min(lengths.values(), default=0.0)
    longer = tuple(bars for bars, length in lengths.items() if length > limit)
    return tuple(bars for bars in members if bars not in longer), longer


def all_times(times: Sequence[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    """Return the union of several symbols' times, in the first one's zone."""
    union = times[0]
    zone = union.tz
    for index in times:
        if len(index):
            union = union.union(index.tz_convert(zone) if zone else index)
    return union


def common_times(times: Sequence[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    """Return the times of the first symbol that every other has too."""
    common = times[0]
    for index in times[1:]:
        common = common[common.isin(index)]
    return common


def ends_early(last_bar: Any, last_of_all: Any) -> Any:
    """Tell whether a series has ended while others go on, which takes a day or more without a bar.

    Parameters
    ----------
    last_bar, last_of_all : int or numpy.ndarray
        The time of its last bar, and that of the last bar of any symbol, in nanoseconds.
    """
    return last_bar + DAY <= last_of_all


def _bar_length(times: pd.DatetimeIndex) -> float:
    """Estimate the length of a bar as the 10th percentile of the first gaps, which missing bars do not lengthen."""
    gaps = np.sort(np.diff(times[:2000].as_unit("ns").asi8))
    return float(gaps[(len(gaps) - 1) // 10])


@dataclass(frozen=True, eq=False)
class MarketData:
    """Several symbols' bars. Their calendars may differ, but not the length of their bars.

    Attributes
    ----------
    members : tuple of Bars
        One for each symbol, in the order of the columns of every table.
    notes : tuple of str
        Findings about the data as a whole, such as files and bars that were left out.
    longer : tuple of Bars
        Series with longer bars, which a strategy of the user's own may read beside the others, but not trade.
    """

    members: tuple[Bars, ...]
    notes: tuple[str, ...] = ()
    longer: tuple[Bars, ...] = ()

    def __post_init__(self) -> None:
        check_alike(self.listings)

    @classmethod
    def of(cls, bars: Bars | Mapping[str, Bars]) -> "MarketData":
        """Wrap bars that are loaded already. A mapping's keys are ignored, since each `Bars` has its symbol."""
        if isinstance(bars, Bars):
            return cls((bars,))
        return cls(tuple(bars.values()))

    def __len__(self) -> int:
        return len(self.times)

    @property
    def symbols(self) -> list[str]:
        return [bars.symbol for bars in self.members]

    @property
    def listings(self) -> list[Listing]:
        return [Listing(bars.symbol, bars.times, bars.utc_offset, features=bars.features) for bars in self.members]

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        """Every time at which some symbol has a bar, in the first symbol's zone."""
        return all_times([bars.times for bars in self.members])

    @cached_property
    def rows(self) -> list[Ints]:
        """For each symbol, the positions of its bars in `times`."""
        instants = self.times.as_unit("ns").asi8
        every_row = np.arange(len(self))
        rows = []
        for bars in self.members:
            if len(bars) == len(every_row):
                rows.append(every_row)
            else:
                rows.append(instants.searchsorted(bars.times.as_unit("ns").asi8))
        return rows

    @cached_property
    def ends(self) -> Ints:
        """For each symbol that ends before the others, the row of its last bar. For the rest, the number of rows."""
        last_rows = np.array([rows[-1] for rows in self.rows])
        instants = self.times.as_unit("ns").asi8
        return np.where(ends_early(instants[last_rows], instants[-1]), last_rows, len(self))

    @cached_property
    def daily(self) -> bool:
        return are_dates(self.times)

    @cached_property
    def fingerprint(self) -> str:
        digests = [bars.fingerprint for bars in self.members]
        if len(digests) == 1:
            return digests[0]
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    @property
    def findings(self) -> list[str]:
        """The notes, then each finding once, prefixed with its symbols unless it applies to all."""
        symbols_by_finding = grouped((finding, bars.symbol) for bars in self.members for finding in bars.findings)
        findings = list(self.notes)
        for text, symbols in symbols_by_finding.items():
            if len(symbols) == len(self.members):
                findings.append(text)
            else:
                findings.append(f"{some_of(symbols)}: {text}")
        return findings

    def align(self, columns: Iterable[Floats]) -> Floats:
        """Stack one column per symbol into shape (n_times, n_symbols), with NaN where a symbol has no bar."""
        table = np.full((len(self), len(self.members)), np.nan)
        for position, (column, rows) in enumerate(zip(columns, self.rows, strict=True)):
            table[rows, position] = column
        return table

    def log_returns(self) -> Floats:
        """Align each bar's log return. It is NaN at a symbol's first bar too."""
        return self.align(np.diff(np.log(bars.close), prepend=np.nan) for bars in self.members)

    def column(self, name: str) -> Floats:
        """Align one field of every symbol's bars."""
        return self.align(getattr(bars, name) for bars in self.members)

    @property
    def given(self) -> list[dict[str, Floats]]:
        """Each symbol's `Given` columns, by name."""
        return [bars.given for bars in self.members]

    def latest_closes(self) -> Floats:
        """Return each symbol's latest close at each time, or NaN before it has listed and after it has ended."""
        closes = pd.DataFrame(self.column("close"), copy=False).ffill().to_numpy()
        return np.where(np.arange(len(self))[:, None] > self.ends, np.nan, closes)

    def closings(self) -> Iterator[list[Bar | None]]:
        """Yield, for each time, every symbol's bar or None."""
        streams = [bars.each() for bars in self.members]
        for present in np.isfinite(self.column("close")).tolist():
            yield [next(stream) if has_bar else None for stream, has_bar in zip(streams, present, strict=True)]

    def until(self, time: pd.Timestamp) -> "MarketData":
        """End the data at a time, less any symbol that has not listed by then."""
        members = (bars.take(slice(bars.times.searchsorted(time, "right"))) for bars in self.members)
        return MarketData(tuple(bars for bars in members if len(bars)), self.notes)

    def on_shared_periods(self) -> "MarketData":
        """Stamp the same week, month or quarter alike for every symbol."""
        return self.stamped(shared_stamps([bars.times for bars in self.members]))

    def stamped(self, times: Sequence[pd.DatetimeIndex]) -> "MarketData":
        """Replace the times of each symbol's bars."""
        members = []
        for bars, stamps in zip(self.members, times, strict=True):
            if not stamps.equals(bars.times):
                bars = replace(bars, times=stamps, written=None)
            members.append(bars)
        return self._with_members(tuple(members))

    def filling_at(self, fill: str | None) -> "MarketData":
        """Return the bars as a policy sees them, with each open replaced by `Bars.fill_opens`."""
        members = []
        for bars in self.members:
            opens = bars.fill_opens(fill)
            if not np.array_equal(opens, bars.open, equal_nan=True):
                bars = replace(bars, open=opens)
            members.append(bars)
        return self._with_members(tuple(members))

    def _with_members(self, members: tuple[Bars, ...]) -> "MarketData":
        if members == self.members:
            # The same object keeps its cached properties.
            return self
        return replace(self, members=members)

    def common(self) -> "MarketData":
        """Keep the times at which every symbol has a bar."""
        shared = self.times.isin(common_times([bars.times for bars in self.members]))
        if shared.all():
            return self
        if not shared.any():
            raise DataError(f"{' and '.join(self.symbols)} have no bar at the same time. Check their dates and zones.")
        members = tuple(bars.take(shared[rows]) for bars, rows in zip(self.members, self.rows, strict=True))
        note = f"{np.sum(~shared):,} bars that only one of {' and '.join(self.symbols)} has are left out."
        return MarketData(members, (*self.notes, note))


def period_unit(times: pd.DatetimeIndex) -> str | None:
    """Return the pandas unit of bars that are each one calendar period, stamped at its start or its end.

    Only three or more dates, a week or more apart, can have one. It is the shortest unit in which the bars fall into
    distinct and mostly consecutive periods.
    """
    if len(times) < 3 or not are_dates(times) or np.median(np.diff(wall_times(times))) < 7 * DAY:
        return None
    for unit, (after_start, before_end) in _STAMP_DAYS.items():
        periods = times.to_period(unit)
        if periods.is_unique and np.median(np.diff(periods.asi8)) == 1:
            at_start = _median_within((times - periods.start_time).days, *after_start)
            at_end = _median_within((periods.end_time - times).days, *before_end)
            return unit if at_start or at_end else None
    return None


def _median_within(days: pd.Index, low: int, high: int) -> bool:
    return bool(low <= np.median(days) <= high)


def shared_stamps(times: Sequence[pd.DatetimeIndex]) -> list[pd.DatetimeIndex]:
    """Give all symbols' bars of one calendar period the same stamp: the latest that any of them has for it.

    `times` has an index for each symbol. Unless they share one `period_unit`, they come back as they are.
    """
    if len(times) < 2:
        return list(times)
    units = {period_unit(index) for index in times if len(index) > 2}
    unit = units.pop() if len(units) == 1 else None
    if unit is None or not all(are_dates(index) and index.to_period(unit).is_unique for index in times):
        return list(times)
    all_stamps = times[0].append(list(times[1:])).sort_values()
    return [restamped(index, all_stamps, unit) for index in times]


def restamped(times: pd.DatetimeIndex, stamps: pd.DatetimeIndex, unit: str) -> pd.DatetimeIndex:
    """Move each time to the last stamp in its period, where there is one."""
    latest = pd.Series(stamps, stamps.to_period(unit)).groupby(level=0).last()
    moved = pd.DatetimeIndex(latest.reindex(times.to_period(unit)), name=times.name)
    return moved.where(moved.notna(), times)
