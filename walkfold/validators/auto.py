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
_SHORTEST = min(_INTERVALS)
_SHARES = (2, 4, 8)
_FEWEST_ROWS = 40
_DECAY = 0.5 ** (1 / 63)
_CONVINCING = 2.0


class Auto(Schedule):
    """Run every candidate schedule in the shadows, and follow the one that has lately forecast best.

    The candidates are the whole window, and a half, a quarter and an eighth of it, each refitted every 21, 63
    or 252 bars. The whole window every 63 bars stands until another's gain over it is two standard errors.
    """

    def __init__(self, walk: "SymbolWalk") -> None:
        self._walk = walk
        self._ahead = walk.options.bars_ahead
        self._candidates: list[tuple[int | None, int]] = []
        self._shadows: list[Tracker | None] = []
        # Each shadow's forecast of the label that has yet to end.
        self._expected: list[float] = []
        # For each candidate, the discounted sums of its gain in squared error over the default, and of its square.
        self._gains = np.zeros((2, 0))
        self._chosen = 0

    def rows(self, status: Status) -> int | None:
        if not self._candidates:
            shorter = [len(status.values) // share for share in _SHARES]
            self._candidates = list(product([None, *(rows for rows in shorter if rows >= _FEWEST_ROWS)], _INTERVALS))
            self._shadows = [None] * len(self._candidates)
            self._gains = np.zeros((2, len(self._candidates)))
            self._refit_shadows(cast(RefitStatus, status))
        return self._candidates[self._chosen][0]

    def due(self, status: Status) -> str | None:
        rows_before = self._candidates[self._chosen][0]
        if status.bars_since_start % _SHORTEST == 0:
            self._score_shadows(cast(RefitStatus, status))
            self._refit_shadows(cast(RefitStatus, status))
            self._chosen = self._best()
        rows, interval = self._candidates[self._chosen]
        if rows == rows_before and status.bars_since_refit < interval:
            return None
        return f"auto: {'the whole window' if rows is None else f'{rows} rows'} every {interval} bars"

    def _score_shadows(self, status: RefitStatus) -> None:
        """Score the labels that have ended since the last review. Of forecasts that overlap, only one counts."""
        closes = range(status.close - _SHORTEST, status.close)
        unknown = np.full(len(closes), np.nan)
        levels = np.array([self._walk.levels(shadow, closes) if shadow else unknown for shadow in self._shadows])
        start = status.close - status.bars_since_start
        for close, forecasts in zip(closes, levels.T, strict=True):
            if (close - start) % self._ahead == 0:
                self._expected = forecasts.tolist()
            if (close + 1 - start) % self._ahead == 0:
                losses = (self._walk.label_at(close + 1) - np.array(self._expected)) ** 2
                gains = np.nan_to_num(losses[0] - losses)
                self._gains = self._gains * [[_DECAY], [_DECAY**2]] + [gains, gains**2]

    def _refit_shadows(self, status: RefitStatus) -> None:
        fitted: dict[int | None, Tracker | None] = {}
        for position, (rows, interval) in enumerate(self._candidates):
            if status.bars_since_start % interval == 0:
                if rows not in fitted:
                    _, fitted[rows] = self._walk.fit_at(status.close, rows or len(status.values))
                self._shadows[position] = copy.copy(fitted[rows]) or self._shadows[position]

    def _best(self) -> int:
        """The one in use keeps its place while it is ahead at all; another must be convincingly so."""
        gains, squares = self._gains
        eligible = gains > _CONVINCING * np.sqrt(squares)
        eligible[self._chosen] = gains[self._chosen] > 0
        return int(np.where(eligible, gains, 0).argmax())

    def to_state(self) -> Any:
        return {
            "candidates": self._candidates,
            "shadows": [shadow and shadow.to_state() for shadow in self._shadows],
            "gains": self._gains.tolist(),
            "chosen": self._chosen,
            "expected": to_json(self._expected),
        }

    def restore(self, state: Any) -> None:
        self._candidates = [(rows, interval) for rows, interval in state["candidates"]]
        self._shadows = list(map(self._walk.rebuild, state["shadows"]))
        self._gains = np.array(state["gains"])
        self._chosen = state["chosen"]
        self._expected = from_json(state["expected"])
