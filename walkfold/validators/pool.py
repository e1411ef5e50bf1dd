"""One model for all symbols, fitted to their stacked rows. Its closes are the market's, so its window counts dates."""

from collections.abc import Sequence

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError, Option
from walkfold.features import Sample
from walkfold.features.stacked import StackedSample
from walkfold.utils.arrays import GrowingArray, Ints
from walkfold.validators.forecasts import POOLED
from walkfold.validators.walk import Member, Walk


class MarketWalk(Walk):
    """A walk of all symbols together, whose closes are the market's.

    Parameters
    ----------
    clock : GrowingArray
        The local time of each of those so far.
    """

    def __init__(self, options: ForecastOptions, members: Sequence[Member], clock: GrowingArray) -> None:
        super().__init__(options, POOLED, members)
        self._clock = clock

    @property
    def times(self) -> Ints:
        times: Ints = self._clock[:]
        return times

    def _bars_before(self, member: Member, close: int) -> int:
        return int(member.history.rows[:].searchsorted(close))

    def _close_of(self, member: Member, bar: int) -> int:
        return int(member.history.rows[bar])


class PooledWalk(MarketWalk):
    """A symbol is forecast as soon as the pool has begun and it has its lags.

    Parameters
    ----------
    closing_hours : sequence
        When each member's market closes, or None where nothing says.
    """

    def __init__(
        self,
        options: ForecastOptions,
        members: Sequence[Member],
        clock: GrowingArray,
        closing_hours: Sequence[float | None],
    ) -> None:
        super().__init__(options, members, clock)
        if not self.refitter.predictor.stacks:
            raise ConfigError(
                f"{Option('pool')} needs a model of separate rows: ar, poly, mean, naive or any of scikit-learn's. "
                "Choose one."
            )
        self._closing_hours = dict(zip(members, closing_hours, strict=True))

    def _has_bar_at(self, member: Member, close: int) -> bool:
        return self._bars_before(member, close + 1) > self._bars_before(member, close)

    def _first_forecast(self, member: Member) -> int:
        return max(self._bars_before(member, self.first_fit or 0), self.refitter.lookback, 1)

    def _labelled_bars(self, member: Member, close: int, rows: int) -> range:
        """Return a member's bars that end a label within the window's dates. Its first bar has no return."""
        start = max(self._bars_before(member, close + 1 - rows), 1)
        return range(start, self._bars_before(member, close + 1))

    def sample(self, close: int, rows: int) -> Sample | None:
        samples = []
        dates = []
        still_open = self._closing_late(close)
        for member in self.members:
            bars = self._labelled_bars(member, close, rows)
            if member in still_open:
                bars = bars[:-1]
            if bars:
                samples.append(self._sample_of(member.history, bars[-1], len(bars)))
                dates.append(member.history.rows[bars.start : bars.stop])
        if not samples:
            return None
        return StackedSample.of(samples, dates)

    def _closing_late(self, close: int) -> set[Member]:
        """Return the members whose bar of a date is not known yet when the first of its markets closes."""
        hours = {}
        for member, hour in self._closing_hours.items():
            if hour is not None and self._has_bar_at(member, close):
                hours[member] = hour
        earliest = min(hours.values(), default=0.0)
        return {member for member, hour in hours.items() if hour > earliest}

    def _refit_volatility(self, close: int) -> dict[str, float]:
        """Each member has a GARCH of its own, fitted to its own rows of the window."""
        with_garch = [
            (member, member.volatility) for member in self.members if member.volatility and member.volatility.garch
        ]
        if with_garch:
            self.fill_volatility(close)
        for member, volatility in with_garch:
            if bars := self._labelled_bars(member, close, self.rows_at(close)):
                volatility.refit(bars[-1], len(bars))
        return {}
