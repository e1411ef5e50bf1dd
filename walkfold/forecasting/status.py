"""What a schedule is shown at each close."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from walkfold.arrays import Floats
from walkfold.forecasting.history import History
from walkfold.predictors import Sample
from walkfold.timing import DAY, Rhythm


@dataclass(slots=True)
class RefitStatus:
    """A `walkfold.validators.Status` that works out only what the schedule asks for.

    `sample` returns the latest rows, or the whole window for None, as a refit would get them.
    """

    bars_since_refit: int
    bars_since_start: int
    sample: Callable[[int | None], Sample]
    _time: int
    _refit_time: int
    _rhythm: Rhythm
    _history: History
    _rows: int

    @property
    def today(self) -> date:
        return date(1970, 1, 1) + timedelta(self._time // DAY)

    @property
    def last_refit(self) -> date:
        return date(1970, 1, 1) + timedelta(self._refit_time // DAY)

    @property
    def next_day(self) -> float:
        return self._rhythm.next_time(self._time) / DAY

    @property
    def values(self) -> Floats:
        return self._history.values(self._rows)

    @property
    def errors(self) -> Floats:
        return self._history.errors(self._rows)

    @property
    def others(self) -> list[float]:
        return self._history.latest_others()
