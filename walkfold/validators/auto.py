"""What a schedule is shown at each close, and the schedule that picks its own window and interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from typing import Any, cast

import numpy as np

from walkfold.features import History, Sample
from walkfold.feeds import BarFrequency
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats, from_json, to_json
from walkfold.validators.refit import Refitter, Tracker
from walkfold.validators.schedules import Schedule, Status

# Each is a multiple of the shortest, so that one fit serves them all. The first is the default.
_INTERVALS = (63, 21, 252)
_SHARES = (2, 4, 8)
_FEWEST_ROWS = 40
_DECAY = 0.5 ** (1 / 63)
_CONVINCING = 2.0


@dataclass(slots=True)
class RefitStatus:
    """A `walkfold.validators.Status` that works out only what the schedule asks for.

    Attributes
    ----------
    bars_since_refit, bars_since_start : int
        Bars since the last refit was tried, and since the first decision.
    sample : callable
        Returns that many of the latest rows, or the whole window for None, as a refit would get them.
    """

    bars_since_refit: int
    bars_since_start: int
    sample: Callable[[int | None], Sample]
    _time: int
    _refit_time: int
    _frequency: BarFrequency
    _history: History
    _rows: int

    @property
    def today(self) -> date:
        return date(1970, 1, 1) + timedelta(self._time // DAY)

    @property
    def last_refit(self) -> date:
        return date(1970, 1, 1) + timedelta(self._refit_time // DAY)

    def day_after(self, bars: int) -> float:
        """Return when a later bar is expected, in days since 1970.

        Parameters
        ----------
        bars : int
            1 for the next.
        """
        time = self._time
        for _ in range(bars):
            time = self._frequency.next_time(time)
        return time / DAY

    @property
    def values(self) -> Floats:
        return self._history.values(self._rows)

    @property
    def errors(self) -> Floats:
        return self._history.errors(self._rows)

    @property
    def others(self) -> list[float]:
        return self._history.latest_others()

    @property
    def known(self) -> tuple[float, ...]:
        return self._history.latest_known()


class Auto(Schedule):
    """Run every candidate schedule in the shadows, and follow the one that has lately forecast best.

    The candidates are the whole window, and a half, a quarter and an eighth of it, each refitted every 21, 63
    or 252 bars. The whole window every 63 bars stands until another's gain over it is two standard errors.

    Parameters
    ----------
    refitter : Refitter
        Selects and fits the shadows' models, as it does the one in use.
    ahead : int
        The bars in a label. Only forecasts that do not overlap are scored.
    levels : bool
        Whether the series is of prices, so that a label is its last value and not a sum.
    """

    def __init__(self, refitter: Refitter, ahead: int = 1, levels: bool = False) -> None:
        self._refitter, self._ahead, self._span = refitter, ahead, 1 if levels else ahead
        self._expected: list[float] = []
        self._candidates: list[tuple[int | None, int]] = []
        self._shadows: list[Tracker | None] = []
        # For each candidate, the discounted sums of its gain in squared error over the default, and of its square.
        self._gains = np.zeros((2, 0))
        self._chosen = 0

    def rows(self, status: Status) -> int | None:
        if not self._candidates:
            shorter = [len(status.values) // share for share in _SHARES]
            self._candidates = list(product([None, *(rows for rows in shorter if rows >= _FEWEST_ROWS)], _INTERVALS))
            self._shadows, self._gains = [None] * len(self._candidates), np.zeros((2, len(self._candidates)))
            self._advance(cast(RefitStatus, status))
        return self._candidates[self._chosen][0]

    def due(self, status: Status) -> str | None:
        self._score(cast(RefitStatus, status))
        self._advance(cast(RefitStatus, status))
        before = self._chosen
        if status.bars_since_start % min(_INTERVALS) == 0:
            self._chosen = self._best()
        rows, interval = self._candidates[self._chosen]
        if rows == self._candidates[before][0] and status.bars_since_refit < interval:
            return None
        return f"auto: {'the whole window' if rows is None else f'{rows} rows'} every {interval} bars"

    def _score(self, status: RefitStatus) -> None:
        if status.bars_since_start % self._ahead == 0:
            losses = (float(status.values[-self._span :].sum()) - np.array(self._expected)) ** 2
            gains = np.nan_to_num(losses[0] - losses)
            self._gains = self._gains * [[_DECAY], [_DECAY**2]] + [gains, gains**2]
        value, others, known = float(status.values[-1]), status.others, status.known
        for shadow in filter(None, self._shadows):
            shadow.observe(value, others, known)

    def _advance(self, status: RefitStatus) -> None:
        fits = {}
        for position, (rows, interval) in enumerate(self._candidates):
            if status.bars_since_start % interval == 0:
                if rows not in fits:
                    fits[rows] = self._refitter.refit(status.sample(rows), "")[1]
                if fit := fits[rows]:
                    self._shadows[position] = fit.track()
        if status.bars_since_start % self._ahead == 0:
            day = status.day_after(self._ahead)
            self._expected = [shadow.expect(day) if shadow else math.nan for shadow in self._shadows]

    def _best(self) -> int:
        """The one in use keeps its place while it is ahead at all; another must be convincingly so."""
        gains, squares = self._gains
        eligible = gains > _CONVINCING * np.sqrt(squares)
        eligible[self._chosen] = gains[self._chosen] > 0
        return int(np.where(eligible, gains, 0).argmax())

    def to_state(self) -> Any:
        shadows = [shadow and shadow.to_state() for shadow in self._shadows]
        return {
            "candidates": self._candidates,
            "shadows": shadows,
            "gains": self._gains.tolist(),
            "chosen": self._chosen,
            "expected": to_json(self._expected),
        }

    def restore(self, state: Any) -> None:
        self._candidates = [(rows, interval) for rows, interval in state["candidates"]]
        self._shadows = [shadow and Tracker.from_state(shadow, self._refitter) for shadow in state["shadows"]]
        self._gains, self._chosen = np.array(state["gains"]), state["chosen"]
        self._expected = from_json(state["expected"])
