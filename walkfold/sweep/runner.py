"""Compute what the store lacks: first each model setting's forecasts, then the cells on them."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from walkfold.backtest import is_big
from walkfold.config import Config
from walkfold.execution.actions import Track
from walkfold.feeds import MarketData
from walkfold.portfolio import make_forecasts
from walkfold.portfolio.weights import Parts
from walkfold.sweep.checkpoint import Checkpoint
from walkfold.sweep.plan import Batch, Plan
from walkfold.sweep.scores import Scores, Stage, score_track
from walkfold.sweep.store import Store
from walkfold.sweep.workers import Cores, Failure
from walkfold.utils.parallel import Progress, Task
from walkfold.validators.forecasts import pack

# About how many bars of ledger go into one task and one commit.
_TASK_BARS = 4_000_000
_MOST_TASK_CELLS = 2000


class Runner:
    """Fills a store. Cells that failed before are tried again, since the cause may have been mended.

    Parameters
    ----------
    progress : callable or None
        Called with the number done and the number in all: first of model settings, then of cells.

    Attributes
    ----------
    checkpoint : Checkpoint
        Says which entry of the store holds each finished cell.
    errors : dict
        Why a cell failed, by its key.
    stored : int
        How many cells were finished already.
    """

    def __init__(self, plan: Plan, store: Store, workers: Cores, progress: Progress | None) -> None:
        self._plan = plan
        self._store = store
        self._workers = workers
        self._progress = progress
        self.errors: dict[bytes, str] = {}
        self.checkpoint = Checkpoint(plan, store)
        self.stored = 0
        # The positions in each batch of the cells to compute. Identical cells share a key, and are computed once.
        self._todo: dict[Batch, list[int]] = {}
        queued: set[bytes] = set()
        for batch in plan.batches:
            entries = self.checkpoint.entries(batch)
            self.stored += len(entries) - entries.count(None)
            missing = {key: row for row, key in enumerate(batch.keys) if not entries[row] and key not in queued}
            queued.update(missing)
            if missing:
                self._todo[batch] = list(missing.values())
        self._done = len(plan.grid) - len(queued)

    def run(self) -> None:
        """Make the missing forecasts, then score the cells: those of the compiled ledger first, then backtrader's."""
        failed = self._make_forecasts()
        for batch in [batch for batch in self._todo if batch.model in failed]:
            self._finish(batch, self._todo.pop(batch), failed[batch.model])
        for compiled in (True, False):
            batches = [batch for batch in self._todo if bool(_compiled_parts(batch)) == compiled]
            tasks = (task for batch in batches for task in self._tasks(batch))
            count = sum(len(self._todo[batch]) for batch in batches)
            for (batch, rows), outcome in self._workers.run(tasks, count, compiled):
                self._finish(batch, rows, outcome)

    def _make_forecasts(self) -> dict[str, Failure]:
        """Store the forecasts of each model setting that lacks them, and return the failures by the model's key."""
        # Walk-forward optimisation needs the forecasts of finished cells too.
        models = {batch.model: batch for batch in self._plan.batches if not batch.config.strategy}
        missing = {model: batch for model, batch in models.items() if not self.checkpoint.has_forecasts(batch)}
        # Several models take a core each. A lone one may spread its own work over them all.
        jobs = self._workers.jobs if len(missing) == 1 else 1
        tasks = (
            (model, partial(_packed_forecasts, batch.config.model_copy(update={"jobs": jobs}), batch.market))
            for model, batch in missing.items()
        )
        failed = {}
        for count, (model, outcome) in enumerate(self._workers.run(tasks, len(missing)), 1):
            if isinstance(outcome, Failure):
                failed[model] = outcome
            else:
                self.checkpoint.add_forecasts(missing[model], outcome)
            if self._progress:
                self._progress(count, len(missing))
        return failed

    def _tasks(self, batch: Batch) -> Iterator[Task]:
        """Cut a batch into tasks: of one cell for backtrader, or of many for the compiled ledger."""
        from walkfold.strategies.cerebro import track

        todo = self._todo[batch]
        forecasts = None if batch.config.strategy else self._store.forecasts[batch.model]
        parts = _compiled_parts(batch)
        if forecasts is None or parts is None:
            for row in todo:
                config = self._plan.code.resolved(self._plan.config_of(batch.cells[row]))
                yield (batch, [row]), partial(track, config, batch.market, forecasts)
            return
        has_impact = bool(batch.settings["impact"].any())
        stage = Stage.of(batch.config, batch.market, forecasts, self._plan.times, has_impact)
        bars_per_cell = stage.inputs.status.size
        cells_per_task = min(max(_TASK_BARS // bars_per_cell, 1), _MOST_TASK_CELLS)
        for first in range(0, len(todo), cells_per_task):
            rows = todo[first : first + cells_per_task]
            yield (batch, rows), partial(stage.replay, parts, batch.settings[rows])

    def _finish(self, batch: Batch, rows: list[int], outcome: object) -> None:
        """Commit a task's outcome, which is `Scores`, a `Track` that is yet to be scored, or a `Failure`."""
        keys = [batch.keys[row] for row in rows]
        if isinstance(outcome, Track):
            outcome = score_track(outcome, batch.config, batch.market, self._plan.times)
        if isinstance(outcome, Failure):
            self._store.add_failures(batch.market.fingerprint, keys, outcome.message)
            self.errors |= dict.fromkeys(keys, outcome.message)
        else:
            self.checkpoint.add_cells(batch, keys, cast(Scores, outcome))
        self._done += len(rows)
        if self._progress:
            self._progress(self._done, len(self._plan.grid))


def _packed_forecasts(config: Config, market: MarketData) -> bytes:
    return pack(make_forecasts(config, market, compiled=is_big(market)))


def _compiled_parts(batch: Batch) -> Parts | None:
    from walkfold.portfolio.batch import compiled_parts

    if batch.config.strategy:
        return None
    return compiled_parts(batch.config)
