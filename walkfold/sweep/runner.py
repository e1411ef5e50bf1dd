"""Compute what the store lacks: first each model's tape, then the cells on it."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from walkfold.portfolio.signals import BUILT_IN
from walkfold.sweep.plan import Batch, Plan
from walkfold.sweep.scores import Scores, Stage
from walkfold.sweep.store import Store
from walkfold.sweep.tape import Tape
from walkfold.sweep.workers import Cores, Failure, Task
from walkfold.utils.parallel import Progress

# About how many bars of ledger go into one task and one commit.
_TASK_BARS = 4_000_000


class Runner:
    """Cells that failed before are tried again, since the cause may have been mended.

    Attributes
    ----------
    errors : dict
        Why a cell failed, by its key.
    stored : int
        How many cells were finished already.
    """

    def __init__(self, plan: Plan, store: Store, workers: Cores, progress: Progress | None) -> None:
        self._plan, self._store, self._workers, self._progress = plan, store, workers, progress
        self.errors: dict[bytes, str] = {}
        taken = store.finished()
        self.stored = sum(key in taken for batch in plan.batches for key in batch.keys) if taken else 0
        self._done = len(plan.grid)
        self._todo: dict[Batch, list[int]] = {}
        for batch in plan.batches:
            lines = {key: line for line, key in enumerate(batch.keys) if key not in taken}
            taken.update(lines)
            self._done -= len(lines)
            self._todo |= {batch: list(lines.values())} if lines else {}

    def run(self) -> None:
        failed = self._record_tapes()
        for batch in [batch for batch in self._todo if batch.model in failed]:
            self._finish(batch, self._todo.pop(batch), failed[batch.model])
        for compiled in (True, False):
            batches = [batch for batch in self._todo if _is_built_in(batch) == compiled]
            tasks = (task for batch in batches for task in self._tasks(batch))
            count = sum(len(self._todo[batch]) for batch in batches)
            for (batch, lines), outcome in self._workers.run(tasks, count, compiled):
                self._finish(batch, lines, outcome)

    def _record_tapes(self) -> dict[str, Failure]:
        # Walk-forward optimisation needs the tapes of finished cells too.
        models = {batch.model: batch for batch in self._plan.batches}
        models = {model: batch for model, batch in models.items() if not self._store.has_tape(model)}
        own_cores = {"jobs": 1} if len(models) > 1 else {}
        tasks = (
            (model, partial(Tape.record, batch.config.model_copy(update=own_cores), batch.market))
            for model, batch in models.items()
        )
        failed = {}
        for count, (model, outcome) in enumerate(self._workers.run(tasks, len(models)), 1):
            if isinstance(outcome, Failure):
                failed[model] = outcome
            else:
                self._store.add_tape(model, outcome)
            if self._progress:
                self._progress(count, len(models))
        return failed

    def _tasks(self, batch: Batch) -> Iterator[Task]:
        stage = Stage.of(self._store.tape(batch.model), batch.market, self._plan.times, batch.config)
        todo = self._todo[batch]
        size = min(max(_TASK_BARS // stage.tape.status.size, 1), 2000) if _is_built_in(batch) else 1
        for at in range(0, len(todo), size):
            lines = todo[at : at + size]
            if _is_built_in(batch):
                yield (batch, lines), partial(stage.replay, batch.config.signal, batch.terms[lines])
            else:
                config = self._plan.code.resolved(self._plan.config_of(batch.cells[lines[0]]))
                yield (batch, lines), partial(stage.through_cerebro, config, batch.market)

    def _finish(self, batch: Batch, lines: list[int], outcome: object) -> None:
        keys = [batch.keys[line] for line in lines]
        if isinstance(outcome, Failure):
            self._store.add_failures(batch.market.fingerprint, keys, outcome.message)
            self.errors |= dict.fromkeys(keys, outcome.message)
        else:
            self._store.add_cells(batch.market.fingerprint, keys, cast(Scores, outcome))
        self._done += len(lines)
        if self._progress:
            self._progress(self._done, len(self._plan.grid))


def _is_built_in(batch: Batch) -> bool:
    return isinstance(batch.config.signal, str) and batch.config.signal in BUILT_IN
