"""Compute what the store lacks: first each model setting's forecasts, then the cells on them."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from walkfold.backtest import is_big
from walkfold.config import Config
from walkfold.feeds import MarketData
from walkfold.portfolio import make_forecasts
from walkfold.portfolio.weights import Parts
from walkfold.strategies.cerebro import Track, track
from walkfold.sweep.checkpoint import Checkpoint
from walkfold.sweep.plan import Batch, Plan
from walkfold.sweep.scores import Scores, Stage, score_track
from walkfold.sweep.store import Store
from walkfold.sweep.workers import Cores, Failure
from walkfold.utils.parallel import Progress, Task
from walkfold.validators.forecasts import pack

# About how many bars of ledger go into one task and one commit.
_TASK_BARS = 4_000_000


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
        self._plan, self._store, self._workers, self._progress = plan, store, workers, progress
        self.errors: dict[bytes, str] = {}
        self.checkpoint = Checkpoint(plan, store)
        self.stored = 0
        taken: set[bytes] = set()
        self._done = len(plan.grid)
        self._todo: dict[Batch, list[int]] = {}
        for batch in plan.batches:
            entries = self.checkpoint.entries(batch)
            self.stored += len(entries) - entries.count(None)
            lines = {key: line for line, key in enumerate(batch.keys) if not entries[line] and key not in taken}
            taken.update(lines)
            self._done -= len(lines)
            if lines:
                self._todo[batch] = list(lines.values())

    def run(self) -> None:
        failed = self._make_forecasts()
        for batch in [batch for batch in self._todo if batch.model in failed]:
            self._finish(batch, self._todo.pop(batch), failed[batch.model])
        for compiled in (True, False):
            batches = [batch for batch in self._todo if bool(_compiled_parts(batch)) == compiled]
            tasks = (task for batch in batches for task in self._tasks(batch))
            count = sum(len(self._todo[batch]) for batch in batches)
            for (batch, lines), outcome in self._workers.run(tasks, count, compiled):
                self._finish(batch, lines, outcome)

    def _make_forecasts(self) -> dict[str, Failure]:
        # Walk-forward optimisation needs the forecasts of finished cells too.
        models = {batch.model: batch for batch in self._plan.batches if not batch.config.strategy}
        models = {model: batch for model, batch in models.items() if not self.checkpoint.has_forecasts(batch)}
        cores = {"jobs": self._workers.jobs if len(models) == 1 else 1}
        tasks = (
            (model, partial(_packed_forecasts, batch.config.model_copy(update=cores), batch.market))
            for model, batch in models.items()
        )
        failed = {}
        for count, (model, outcome) in enumerate(self._workers.run(tasks, len(models)), 1):
            if isinstance(outcome, Failure):
                failed[model] = outcome
            else:
                self.checkpoint.add_forecasts(models[model], outcome)
            if self._progress:
                self._progress(count, len(models))
        return failed

    def _tasks(self, batch: Batch) -> Iterator[Task]:
        forecasts, todo = None if batch.config.strategy else self._store.forecasts[batch.model], self._todo[batch]
        parts = _compiled_parts(batch)
        if forecasts is None or parts is None:
            for line in todo:
                config = self._plan.code.resolved(self._plan.config_of(batch.cells[line]))
                yield (batch, [line]), partial(track, config, batch.market, forecasts)
            return
        stage = Stage.of(batch.config, batch.market, forecasts, self._plan.times, bool(batch.settings["impact"].any()))
        size = min(max(_TASK_BARS // stage.inputs.status.size, 1), 2000)
        for first in range(0, len(todo), size):
            lines = todo[first : first + size]
            yield (batch, lines), partial(stage.replay, parts, batch.settings[lines])

    def _finish(self, batch: Batch, lines: list[int], outcome: object) -> None:
        keys = [batch.keys[line] for line in lines]
        if isinstance(outcome, Track):
            outcome = score_track(outcome, batch.config, batch.market, self._plan.times)
        if isinstance(outcome, Failure):
            self._store.add_failures(batch.market.fingerprint, keys, outcome.message)
            self.errors |= dict.fromkeys(keys, outcome.message)
        else:
            self.checkpoint.add_cells(batch, keys, cast(Scores, outcome))
        self._done += len(lines)
        if self._progress:
            self._progress(self._done, len(self._plan.grid))


def _packed_forecasts(config: Config, market: MarketData) -> bytes:
    return pack(make_forecasts(config, market, compiled=is_big(market)))


def _compiled_parts(batch: Batch) -> Parts | None:
    from walkfold.portfolio.batch import compiled_parts

    return None if batch.config.strategy else compiled_parts(batch.config)
