"""The schedule that picks its own window and interval."""

import copy
from itertools import product
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from walkfold.utils.arrays import from_json, to_json
from walkfold.validators.schedules import RefitStatus, Schedule, Status
from walkfold.validators.tracker import Tracker

if TYPE_CHECKING:
    from walkfold.validators.walk import SymbolWalk

# Each is a multiple of the shortest, so that one fit serves them all. The first is the default.
_INTERVALS = (63, 21, 252)
_REVIEW_INTERVAL = min(_INTERVALS)
_WINDOW_DIVISORS = (2, 4, 8)
_FEWEST_ROWS = 40
# Past gains have a half-life of 63 labels.
_DECAY = 0.5 ** (1 / 63)
_LEAST_T_VALUE = 2.0


class Auto(Schedule):
    """Run a shadow model for every candidate schedule, and follow the one that has lately forecast best.

    The candidates are the whole window, and a half, a quarter and an eighth of it, each refitted every 21, 63
    or 252 bars. The whole window every 63 bars stands until another's gain over it is two standard errors.
    """

    def __init__(self, walk: "SymbolWalk") -> None:
        self._walk = walk
        self._ahead = walk.options.bars_ahead
        # Each is a number of rows, or None for the whole window, and the bars between refits.
        self._candidates: list[tuple[int | None, int]] = []
        self._shadows: list[Tracker | None] = []
        # Each shadow's forecast of the label that has yet to end.
        self._pending: list[float] = []
        # For each candidate, the discounted sums of its gain in squared error over the default, and of its square.
        self._gains = np.zeros((2, 0))
        self._chosen = 0

    def rows(self, status: Status) -> int | None:
        if not self._candidates:
            self._start(cast(RefitStatus, status))
        rows, _ = self._candidates[self._chosen]
        return rows

    def _start(self, status: RefitStatus) -> None:
        """List the candidates, which depend on the size of the first window, and fit their shadows."""
        fractions = [len(status.values) // divisor for divisor in _WINDOW_DIVISORS]
        windows = [None, *(rows for rows in fractions if rows >= _FEWEST_ROWS)]
        self._candidates = list(product(windows, _INTERVALS))
        self._shadows = [None] * len(self._candidates)
        self._gains = np.zeros((2, len(self._candidates)))
        self._refit_shadows(status)

    def due(self, status: Status) -> str | None:
        rows_before, _ = self._candidates[self._chosen]
        if status.bars_since_start % _REVIEW_INTERVAL == 0:
            self._score_shadows(cast(RefitStatus, status))
            self._refit_shadows(cast(RefitStatus, status))
            self._chosen = self._best()
        rows, interval = self._candidates[self._chosen]
        if rows == rows_before and status.bars_since_refit < interval:
            return None
        window = "the whole window" if rows is None else f"{rows} rows"
        return f"auto: {window} every {interval} bars"

    def _score_shadows(self, status: RefitStatus) -> None:
        """Score the labels that have ended since the last review. Of forecasts that overlap, only one counts."""
        closes = range(status.close - _REVIEW_INTERVAL, status.close)
        forecasts = np.full((len(closes), len(self._shadows)), np.nan)
        for position, shadow in enumerate(self._shadows):
            if shadow:
                forecasts[:, position] = self._walk.levels(shadow, closes)
        start = status.close - status.bars_since_start
        for close, at_close in zip(closes, forecasts, strict=True):
            if (close - start) % self._ahead == 0:
                self._pending = at_close.tolist()
            if (close + 1 - start) % self._ahead == 0:
                losses = (self._walk.label_at(close + 1) - np.array(self._pending)) ** 2
                default_loss = losses[0]
                gains = np.nan_to_num(default_loss - losses)
                sums, squares = self._gains
                self._gains = np.array([sums * _DECAY + gains, squares * _DECAY**2 + gains**2])

    def _refit_shadows(self, status: RefitStatus) -> None:
        """Refit the shadows that are due. Those with the same window share a fit, and one that fails keeps its last."""
        by_window: dict[int | None, Tracker | None] = {}
        for position, (rows, interval) in enumerate(self._candidates):
            if status.bars_since_start % interval != 0:
                continue
            if rows not in by_window:
                _, by_window[rows] = self._walk.fit_at(status.close, rows or len(status.values))
            if by_window[rows]:
                # Each shadow carries its own state forward.
                self._shadows[position] = copy.copy(by_window[rows])

    def _best(self) -> int:
        """Return the candidate to follow. The one in use need only beat the default; another must significantly."""
        gains, squares = self._gains
        eligible = gains > _LEAST_T_VALUE * np.sqrt(squares)
        eligible[self._chosen] = gains[self._chosen] > 0
        return int(np.where(eligible, gains, 0).argmax())

    def to_state(self) -> Any:
        return {
            "candidates": self._candidates,
            "shadows": [shadow.to_state() if shadow else None for shadow in self._shadows],
            "gains": self._gains.tolist(),
            "chosen": self._chosen,
            "expected": to_json(self._pending),
        }

    def restore(self, state: Any) -> None:
        self._candidates = [(rows, interval) for rows, interval in state["candidates"]]
        self._shadows = list(map(self._walk.rebuild, state["shadows"]))
        self._gains = np.array(state["gains"])
        self._chosen = state["chosen"]
        self._pending = from_json(state["expected"])
