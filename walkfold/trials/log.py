"""Record attempts, in this process and in a store, and count those on the same prices."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.feeds import MarketData
from walkfold.metrics import Record
from walkfold.metrics.luck import independent_trials
from walkfold.portfolio.params import as_records
from walkfold.trials.attempts import TRIAL, Attempt, Tally, trials_of, version_of
from walkfold.trials.gains import Gains
from walkfold.trials.prices import PriceHistory, PriceSample
from walkfold.trials.store import (
    STORE,
    Location,
    cell_keys,
    cell_sums,
    checksum,
    drop_damaged_cells,
    open_file,
)
from walkfold.utils.arrays import Records

# Each run is compared with all that the process remembers, so a long simulation must forget the oldest.
_MOST_REMEMBERED = 1000
_LOCK = threading.Lock()


@cache
def _memory() -> sqlite3.Connection:
    """Return this process's log, which has the tables of a store."""
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.executescript(STORE.schema)
    return connection


def forget_trials() -> None:
    """Start this process's count of trials afresh. Stores on disk stay as they are.

    Every `backtest`, `compare` and `sweep` counts the settings that came before it on the same prices, and its
    conclusion allows for them. Call this between studies that have nothing to do with each other.
    """
    with _LOCK:
        _memory.cache_clear()


def count_runs(runs: Sequence[tuple[Config, Record]], market: MarketData, location: Location) -> Tally:
    """Record single runs as trials, and count all those on their prices."""
    attempts = []
    for config, record in runs:
        settings = as_records(config, market.symbols[:1])
        trials = trials_of(config, market, settings[np.newaxis])
        trials["asked_window"] = config.window or 0
        trials["window"] = config.window or record.summary.config.get("window") or 0
        trials["outcome"] = record.summary.performance.final_equity
        attempts.append((trials, Gains.of(record)))
    first_scored = min(_first_scored(record) for _, record in runs)
    if not location.path:
        return count_trials(attempts, [market], first_scored, location, store=None)
    with open_file(location) as store:
        return count_trials(attempts, [market], first_scored, location, store)


def _first_scored(record: Record) -> pd.Timestamp:
    """Return the time of a run's second close, at which its first return ends, or of its only one."""
    times = record.equity["time"]
    return times.iloc[min(1, len(times) - 1)]


def count_trials(
    outcomes: Sequence[tuple[Records, Gains | None]],
    markets: Sequence[MarketData],
    first_scored: pd.Timestamp,
    location: Location,
    store: sqlite3.Connection | None,
) -> Tally:
    """Record new attempts, and count them with all earlier ones on the same prices.

    Parameters
    ----------
    first_scored : pandas.Timestamp
        The first bar whose return counts. Attempts whose data ended before it never saw what is tested now.
    location : Location
        Says whether this process's earlier attempts count too.
    """
    distinct_markets = {market.fingerprint: market for market in markets}
    histories = [PriceHistory(market) for market in distinct_markets.values()]
    samples = tuple(history.sample for history in histories)
    attempts = [Attempt(version_of(markets), trials, samples, gains) for trials, gains in outcomes]
    with _LOCK:
        _add(_memory(), attempts)
        _forget_oldest(_memory())
        if not location.stands_alone:
            attempts = _on_the_same_prices(_memory(), histories)
    if store and location.path:
        _add(store, attempts)
        attempts = _on_the_same_prices(store, histories)
        attempts += _unlisted_cells(store, attempts)
    return Tally.of([attempt for attempt in attempts if attempt.last_instant >= first_scored.value])


def _add(log: sqlite3.Connection, attempts: Sequence[Attempt]) -> None:
    """Write attempts and their price samples. An exact repeat replaces its row, which mends it if it was damaged."""
    samples = {(attempt.version, sample.digest): sample for attempt in attempts for sample in attempt.samples}
    with log:
        for (version, digest), sample in samples.items():
            instants = sample.instants.astype("<i8").tobytes()
            returns = sample.returns.astype("<f4").tobytes()
            prices = [version, digest, sample.moves, instants, returns]
            log.execute("REPLACE INTO prices VALUES (?, ?, ?, ?, ?, ?)", [*prices, checksum(*prices)])
        for attempt in attempts:
            gains = attempt.gains.to_bytes() if attempt.gains else b""
            row = [attempt.key, attempt.version, attempt.trials.tobytes(), gains]
            log.execute("REPLACE INTO attempts VALUES (?, ?, ?, ?, ?)", [*row, checksum(*row)])


def _forget_oldest(log: sqlite3.Connection) -> None:
    with log:
        oldest = "SELECT rowid FROM prices ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        deleted = log.execute(f"DELETE FROM prices WHERE rowid IN ({oldest})", [_MOST_REMEMBERED]).rowcount
        if deleted:
            log.execute("DELETE FROM attempts WHERE version NOT IN (SELECT version FROM prices)")


def _intact_rows(log: sqlite3.Connection, query: str, *values: str) -> Iterator[list[Any]]:
    """Return a query's rows, less their checksums, leaving out those that fail them."""
    return (row for *row, expected in log.execute(query, values).fetchall() if checksum(*row) == expected)


def _on_the_same_prices(log: sqlite3.Connection, histories: Sequence[PriceHistory]) -> list[Attempt]:
    """Read the attempts on every version of the prices that has a sample that matches one of these histories."""
    samples_by_version: dict[str, list[PriceSample]] = {}
    for version, digest, moves, stored_instants, stored_returns in _intact_rows(log, "SELECT * FROM prices"):
        instants = np.frombuffer(stored_instants, "<i8")
        returns = np.frombuffer(stored_returns, "<f4").reshape(len(instants), -1)
        samples_by_version.setdefault(version, []).append(PriceSample(digest, moves, instants, returns))
    attempts = []
    for version, samples in samples_by_version.items():
        if not any(history.matches(sample) for sample in samples for history in histories):
            continue
        for _, _, trials, stored_gains in _intact_rows(log, "SELECT * FROM attempts WHERE version = ?", version):
            gains = Gains.from_bytes(stored_gains) if stored_gains else None
            attempts.append(Attempt(version, np.frombuffer(trials, TRIAL), tuple(samples), gains))
    return attempts


def _unlisted_cells(store: sqlite3.Connection, attempts: Sequence[Attempt]) -> list[Attempt]:
    """Count the cells of sweeps that were interrupted, were stored in an earlier format, or lost their row to damage.

    Their options are unknown, so they are told apart by their keys, and belong to these prices by their digest.
    """
    listed = np.concatenate([attempt.trials["cell"] for attempt in attempts])
    samples = {sample.digest: sample for attempt in attempts for sample in attempt.samples}
    drop_damaged_cells(store, samples)
    recovered = []
    for digest, sample in samples.items():
        unlisted = np.setdiff1d(cell_keys(store, digest), listed)
        if not len(unlisted):
            continue
        # They share the effective trials that they add to those of the listed cells.
        added = 0
        for keys, sums in cell_sums(store, digest):
            added += independent_trials(sums) - independent_trials(sums[np.isin(keys, listed)])
        trials = np.zeros(len(unlisted), TRIAL)
        trials["setting"] = unlisted
        trials["share"] = max(added, 0) / len(unlisted)
        recovered.append(Attempt(digest, trials, (sample,)))
    return recovered
