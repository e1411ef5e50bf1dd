"""What a schedule is shown at each close."""

from dataclasses import dataclass
from datetime import date, timedelta

from walkfold.arrays import Floats
from walkfold.forecasting.history import History
from walkfold.timing import DAY


@dataclass(slots=True)
class RefitStatus:
    """A `walkfold.validators.Status` that works out only what the schedule asks for."""

    bars_since_refit: int
    _time: int
    _refit_time: int
    _history: History
    _rows: int

    @property
    def today(self) -> date:
        return date(1970, 1, 1) + timedelta(self._time // DAY)

    @property
    def last_refit(self) -> date:
        return date(1970, 1, 1) + timedelta(self._refit_time // DAY)

    @property
    def values(self) -> Floats:
        return self._history.values(self._rows)

    @property
    def errors(self) -> Floats:
        return self._history.errors(self._rows)
