"""Which entries of the store a sweep may use.

The user's code may read files, databases or the network, which no cache key can cover. So its results are reused only
to resume the interrupted sweep that computed them. Its cells stay in the store as trials.
"""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from walkfold.sweep.plan import Batch, Plan
from walkfold.sweep.scores import Scores
from walkfold.sweep.store import Store, pack_scores
from walkfold.trials.store import KEY_BYTES


class Checkpoint:
    """What a sweep has done so far, in this run or in one that was interrupted."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._store = store
        self._sweep_key = plan.key
        self._finished = store.finished()
        self._recorded = store.progress(self._sweep_key)
        self._earlier_rows: dict[bytes, int] = {}
        if any(batch.runs_user_code for batch in plan.batches):
            self._earlier_rows, self._earlier_scores = store.trials()

    def entries(self, batch: Batch) -> list[bytes | None]:
        """Return the key of the entry that holds each cell's outcome, or None where it is yet to be computed."""
        keys: Iterable[bytes | None] = batch.keys
        if batch.runs_user_code:
            keys = map(self._recorded.get, batch.keys)
        return [key if key in self._finished else None for key in keys]

    def has_forecasts(self, batch: Batch) -> bool:
        """Tell whether the store has forecasts that a batch may use."""
        is_trusted = not batch.forecasts_with_user_code or _model_key(batch) in self._recorded
        return is_trusted and batch.model in self._store.forecasts

    def add_forecasts(self, batch: Batch, packed: bytes) -> None:
        """Commit the forecasts of one model setting."""
        self._store.forecasts.add(batch.model, packed)
        if batch.forecasts_with_user_code:
            self._record({_model_key(batch): _model_key(batch)})

    def add_cells(self, batch: Batch, keys: Sequence[bytes], scores: Scores) -> None:
        """Commit finished cells. One that is computed again is a new trial only if its outcome is new."""
        if not batch.runs_user_code:
            self._store.add_cells(batch.market.fingerprint, keys, scores)
            self._finished.update(keys)
            return
        entries = [self._entry_for(key, scores.take([row])) for row, key in enumerate(keys)]
        new_rows = np.flatnonzero([entry not in self._finished for entry in entries])
        if len(new_rows):
            new_entries = [entries[row] for row in new_rows]
            self._store.add_cells(batch.market.fingerprint, new_entries, scores.take(new_rows))
            self._finished.update(new_entries)
        self._record(dict(zip(keys, entries, strict=True)))

    def _entry_for(self, key: bytes, scores: Scores) -> bytes:
        """A cell's first outcome is kept under its own key, and any other under a digest of the key and the outcome."""
        if key not in self._earlier_rows:
            return key
        outcome = pack_scores(scores)
        first_outcome = pack_scores(self._earlier_scores.take([self._earlier_rows[key]]))
        if outcome == first_outcome:
            return key
        return hashlib.sha256(b"".join([key, *outcome])).digest()[:KEY_BYTES]

    def _record(self, entries: dict[bytes, bytes]) -> None:
        self._store.add_progress(self._sweep_key, entries)
        self._recorded |= entries


def _model_key(batch: Batch) -> bytes:
    return bytes.fromhex(batch.model)[:KEY_BYTES]
