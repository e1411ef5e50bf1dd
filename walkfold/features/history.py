"""One symbol's bars so far, from which every sample is cut. Nothing else is ever shown to a model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from walkfold.errors import ModelError
from walkfold.features.columns import Exogenous, PeerReturns
from walkfold.features.dataset import Dataset, Sample
from walkfold.features.targets import Target, labels_within
from walkfold.feeds import BarFrequency, FeatureTable, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.times import DAY, bars_per_year, wall_times
from walkfold.utils.arrays import Bools, Floats, GrowingArray, Ints, read_only

BARS_WITHOUT_OPEN = 20
"""After this many bars in a row without a real open, orders are expected to fill at the close."""

# The frequency is judged at least this often, from at most so many of the latest bars: 16 days of minutes.
_JUDGED_EVERY = 1024
_JUDGED_BARS = 16 * 1440
# Daily and longer bars are counted over the latest few, like the volatility that their count scales.
_COUNTED_EVERY = 64
_COUNTED_BARS = 256


class NewBars(NamedTuple):
    """One symbol's part of a block of closes. A backtest's block has every close, and a live feed's the newest.

    Attributes
    ----------
    rows : numpy.ndarray
        The closes of the block at which it has a bar, rising from 0.
    times : numpy.ndarray
        Those bars' local wall-clock times, in nanoseconds.
    opens, closes : numpy.ndarray
        An open is the price at which the bar fills an order, or NaN for its close.
    features : FeatureTable or None
        A row for each bar.
    """

    rows: Ints
    times: Ints
    opens: Floats
    closes: Floats
    features: FeatureTable | None = None

    @classmethod
    def of(cls, market: MarketData, symbol: int) -> "NewBars":
        bars = market.members[symbol]
        return cls(market.rows[symbol], wall_times(bars.times), bars.open, bars.close, bars.features)

    @classmethod
    def from_tuples(cls, rows: Any, bars: list[Any], features: FeatureTable | None = None) -> "NewBars":
        """Gather bars that each start with a time, an open and a close."""
        times = np.array([bar[0] for bar in bars], np.int64)
        opens = np.array([bar[1] for bar in bars], np.float64)
        closes = np.array([bar[2] for bar in bars], np.float64)
        return cls(np.array(rows, np.int64), times, opens, closes, features)

    def take(self, part: Any) -> "NewBars":
        features = self.features
        if features:
            features = replace(features, values=features.values[part])
        return NewBars(self.rows[part], self.times[part], self.opens[part], self.closes[part], features)


class History:
    """The bars of one symbol, numbered from 0, and the series that is modelled from them.

    On returns the first bar yields no value, so after bar ``b`` there are ``b`` values. On price there is one more.

    Parameters
    ----------
    peers : tuple of str
        The other symbols whose returns it is told.
    differences : bool
        Whether plain changes stand in for log returns, for a series that is not a price.
    """

    def __init__(self, symbol: str, on_price: bool, peers: tuple[str, ...] = (), differences: bool = False) -> None:
        self.symbol = symbol
        self.on_price = on_price
        self.differences = differences
        # How many bars at the start yield no value.
        self.skipped = 0 if on_price else 1
        self.rows = GrowingArray(np.int64)
        self.times = GrowingArray(np.int64)
        self.closes = GrowingArray()
        self.changes = GrowingArray()
        self._days = GrowingArray()
        self._bars_since_open = GrowingArray(np.int64)
        self.given: dict[str, GrowingArray] = {}
        self.peers = peers
        self._peer_returns = GrowingArray()
        self._exogenous = GrowingArray()
        self._feature_labels: tuple[tuple[str, ...], tuple[str, ...]] | None = None
        self._cross_products: dict[Any, Any] = {}
        self._frequencies: dict[tuple[int, int], BarFrequency] = {}

    def __len__(self) -> int:
        return len(self.times)

    def count_at(self, bar: Any) -> Any:
        """Return how many values of the series are known at a bar's close."""
        return bar + 1 - self.skipped

    def extend(self, bars: NewBars, peer_returns: Floats | None = None) -> None:
        """Append bars. `peer_returns` has shape (n_bars, n_peers), and their `rows` count from the first close ever."""
        if not len(bars.times):
            return
        # The very first bar stands in for the one before it, which gives it a change of 0.
        previous_close = self.closes[-1:] if len(self) else bars.closes[:1]
        closes = np.concatenate([previous_close, bars.closes])
        if self.differences:
            self.changes.extend(np.diff(closes))
        else:
            self.changes.extend(np.log(closes[1:] / closes[:-1]))
        self._bars_since_open.extend(self._count_since_open(bars))
        if bars.features:
            self._add_given(bars.features.given)
            if features := bars.features.for_model():
                self._add_features(features)
        if peer_returns is not None:
            self._peer_returns.extend(peer_returns)
        self.rows.extend(bars.rows)
        self.closes.extend(bars.closes)
        self._days.extend(bars.times / DAY)
        self.times.extend(bars.times)

    def _count_since_open(self, bars: NewBars) -> Ints:
        """Return, for each new bar, how many bars ago the last real open was: 0 if it has one itself."""
        # An open that only copies the bar's close is no open.
        is_real = (bars.opens > 0) & (bars.opens != bars.closes)
        count_so_far = self._bars_since_open[-1] if len(self) else BARS_WITHOUT_OPEN
        # Positions count from the first new bar, so that of an earlier open is negative.
        positions = np.arange(len(is_real))
        earlier_open = -1 - count_so_far
        latest_open = np.maximum.accumulate(np.where(is_real, positions, earlier_open))
        return np.asarray(positions - latest_open)

    def _add_given(self, columns: Mapping[str, Floats]) -> None:
        for name, column in columns.items():
            self.given.setdefault(name, GrowingArray()).extend(column)

    def _add_features(self, features: FeatureTable) -> None:
        if self._feature_labels is None:
            self._feature_labels = features.names, features.origins
            if self.on_price:
                # Nothing was known before the first price.
                self._exogenous.extend(np.full((1, len(features.names)), np.nan))
        names, _ = self._feature_labels
        if features.names != names:
            raise ModelError(
                f"The features were {', '.join(names)}, and are now {', '.join(features.names)}. "
                "Have each feature function return the same columns on every bar."
            )
        self._exogenous.extend(features.values)

    def has_opens(self, bars: Any) -> Bools:
        """Tell whether an order that is sent at the close of some bars is expected to fill at an open."""
        return np.asarray(self._bars_since_open[bars] < BARS_WITHOUT_OPEN)

    def losing_opens(self, first: int) -> Ints:
        """Return the bars, from one on, at which the opens have just ceased."""
        return first + np.flatnonzero(self._bars_since_open[first:] == BARS_WITHOUT_OPEN)

    @property
    def values(self) -> Floats:
        """The series so far, read-only."""
        values: Floats = self.closes[:] if self.on_price else self.changes[1:]
        return read_only(values)

    @property
    def features(self) -> FeatureTable | None:
        """The model's features so far. On price they begin with a row of NaN."""
        if self._feature_labels is None:
            return None
        return FeatureTable(*self._feature_labels, self._exogenous[:])

    def dataset(self) -> Dataset:
        """Return all that is known, in which the row that is forecast at a bar's close is its `count_at`."""
        values = self.values
        return Dataset(
            values,
            self._days[self.skipped :],
            range(len(values)),
            peer_returns=self._peer_returns_within(0, len(values), np.asarray),
            exogenous=self._exogenous_within(0, len(values), np.asarray),
        )

    def sample(
        self, bar: int, rows: int, reach: int, target: Target, daily: bool, copied: bool, **fields: Any
    ) -> Sample:
        """Return the rows whose labels end in the latest so many bars, with up to `reach` earlier values.

        Unless `copied`, its arrays are views, through whose bases later bars could be reached.
        """
        as_array = np.array if copied else np.asarray
        stop = self.count_at(bar)
        start = max(stop - rows - reach, 0)
        values = read_only(as_array(self.values[start:stop]))
        days = self._days[start + self.skipped : stop + self.skipped]
        days = np.floor(days) if daily else as_array(days)
        given = self._given_within(start, stop)
        labels = labels_within(target, values, given)
        # A row is decided this many values before its label ends.
        overlap = labels.horizon - 1
        first_label_end = max(len(values) - rows, 0)
        return Sample(
            values,
            read_only(days),
            range(first_label_end - overlap, len(values) - overlap),
            labels=labels,
            weights=given.get(Given.SAMPLE_WEIGHT),
            offset=start,
            memo=self._cross_products,
            symbol=self.symbol,
            peer_returns=self._peer_returns_within(start, stop, as_array),
            exogenous=self._exogenous_within(start, stop, as_array),
            **fields,
        )

    def _given_within(self, start: int, stop: int) -> dict[str, Floats]:
        """Copy what bears on learning, as of the decisions of some rows. On price, the first has no decision."""
        names = self.given.keys() & {Given.MEMBER, Given.LABEL, Given.LABEL_BARS, Given.SIDE, Given.SAMPLE_WEIGHT}
        if not names:
            return {}
        bars = np.arange(start, stop) + self.skipped - 1
        return {name: np.where(bars >= 0, self.given[name][bars], np.nan) for name in names}

    def _peer_returns_within(self, start: int, stop: int, as_array: Callable[[Floats], Floats]) -> PeerReturns | None:
        if not self.peers:
            return None
        returns = self._peer_returns[start + self.skipped : stop + self.skipped]
        return PeerReturns(self.peers, read_only(as_array(returns)))

    def _exogenous_within(self, start: int, stop: int, as_array: Callable[[Floats], Floats]) -> Exogenous | None:
        if not self._feature_labels:
            return None
        return Exogenous(*self._feature_labels, read_only(as_array(self._exogenous[start : stop + 1])))

    def mean_return(self, bar: Any, rows: Any) -> Any:
        """Return the mean log return over the latest rows at one bar's close or at many. Differences have none."""
        if self.differences:
            return math.nan
        n_returns = rows - 1 if self.on_price else rows
        return np.log(self.closes[bar] / self.closes[bar - n_returns]) / n_returns

    def frequency(self, bar: int, first_fit: int | None) -> BarFrequency:
        """Return what the bars until one say about later ones. It is judged afresh at the `first_fit`."""
        reviews = latest_reviews(bar, first_fit)
        if reviews not in self._frequencies:
            # Bars are asked about in order, so only the latest answer is kept.
            self._frequencies = {reviews: frequency_of(self.times[self.skipped :], reviews, self.skipped)}
        return self._frequencies[reviews]

    def frequencies(self, bars: range, first_fit: int | None) -> list[tuple[range, BarFrequency]]:
        """Divide some bars into the stretches over which the `frequency` stands."""
        stretches = []
        start = bars.start
        while start < bars.stop:
            frequency = self.frequency(start, first_fit)
            stop = min(_next_review(start, first_fit, frequency), bars.stop)
            stretches.append((range(start, stop), frequency))
            start = stop
        return stretches

    def expected_days(self, bars: range, first_fit: int | None, steps: int) -> Floats:
        """Return when each of the next few bars is expected at some closes, in days: shape (n_bars, steps)."""
        expected = []
        for stretch, frequency in self.frequencies(bars, first_fit):
            for time in self.times[stretch.start : stretch.stop].tolist():
                for _ in range(steps):
                    time = frequency.next_time(time)
                    expected.append(time / DAY)
        return np.reshape(expected, (len(bars), steps))


def latest_reviews(bar: int, first_fit: int | None = None) -> tuple[int, int]:
    """Return how many bars there were when the frequency was last judged, and when the bars per year were counted.

    It is judged whenever the number of bars doubles, every 1,024 bars, and at the first fit. These points depend only
    on the bar's number, so that the frequency costs little and never looks ahead.
    """
    bars = bar + 1
    last_power_of_two = 1 << (bars.bit_length() - 1)
    judged = max(last_power_of_two, bars - bars % _JUDGED_EVERY)
    if first_fit is not None and first_fit <= bar:
        judged = max(judged, first_fit + 1)
    counted = max(judged, bars - bars % _COUNTED_EVERY)
    return judged, counted


def _next_review(bar: int, first_fit: int | None, frequency: BarFrequency) -> int:
    """Return the first bar after this one at which its frequency may change."""
    every = _COUNTED_EVERY if frequency.daily else _JUDGED_EVERY
    bars = bar + 1
    next_power_of_two = 1 << bars.bit_length()
    next_multiple = bars - bars % every + every
    review = min(next_power_of_two, next_multiple) - 1
    if first_fit is not None and bar < first_fit:
        return min(review, first_fit)
    return review


def frequency_of(times: Ints, reviews: tuple[int, int], skipped: int = 0) -> BarFrequency:
    """Return the frequency of bars at these times, which lack the first `skipped`, as of some `latest_reviews`."""
    judged, counted = (bars - skipped for bars in reviews)
    if not judged:
        return BarFrequency()
    judged_times = times[max(judged - _JUDGED_BARS, 0) : judged]
    frequency = _cached_frequency(judged_times.tobytes())
    if not frequency.daily:
        return frequency
    counted_times = times[max(counted - _COUNTED_BARS, 0) : counted]
    return replace(frequency, bars_per_year=_cached_bars_per_year(counted_times.tobytes()))


# The symbols of a portfolio mostly share their times, which are passed as bytes so that they can key a cache.
@lru_cache(maxsize=32)
def _cached_frequency(packed_times: bytes) -> BarFrequency:
    times = np.frombuffer(packed_times, np.int64)
    frequency = BarFrequency.of(times)
    if frequency.daily:
        return frequency
    return replace(frequency, bars_per_year=bars_per_year(times))


@lru_cache(maxsize=1024)
def _cached_bars_per_year(packed_times: bytes) -> float:
    return bars_per_year(np.frombuffer(packed_times, np.int64))
