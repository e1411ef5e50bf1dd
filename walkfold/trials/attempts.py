"""What is kept of each trial, and how the trials of many runs and sweeps add up."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions, Config, StrategyOptions, to_record
from walkfold.config.references import is_file_reference
from walkfold.feeds import MarketData
from walkfold.feeds.times import wall_times
from walkfold.metrics.luck import independent_trials
from walkfold.portfolio.params import PLAIN_NUMBERS
from walkfold.trials.prices import PriceSample
from walkfold.trials.store import short_keys
from walkfold.utils.arrays import Records, grouped
from walkfold.validators.warmup import default_refit

_KEPT_APART = {*PLAIN_NUMBERS, "start", "window"}

TRIAL = np.dtype(
    [
        ("setting", "<u8"),
        ("asked_window", "<i4"),
        ("window", "<i4"),
        ("outcome", "<f4"),
        ("share", "<f4"),
        ("cell", "<u8"),
    ]
)
"""One trial.

``setting`` is a digest of its options, less those that choose the data and the dates, and less the window. The default
window grows with the data, so both are kept: the one that was asked for, or 0, and the one that was used. ``outcome``
is the final equity, in single precision so that the engines agree on it, or NaN for a failure. ``share`` is its part of
its sweep's effective trials, and ``cell`` the start of its key among the store's cells.
"""


def trials_of(config: Config, market: MarketData, settings: Records) -> Records:
    """Return a record of `TRIAL` for each of some trials, with its setting filled in and no outcome.

    Parameters
    ----------
    config : Config
        The options that they share, as the user gave them.
    market : MarketData
        What they trade.
    settings : numpy.ndarray
        Their records of `SETTINGS`, shape (n_trials, n_symbols). The first symbol's stand for all.
    """
    options = config.pick(StrategyOptions) | config.pick(AccountOptions) | {"strategy": config.strategy}
    options["refit"] = config.refit or default_refit(wall_times(market.times))
    record = to_record({name: value for name, value in options.items() if name not in _KEPT_APART})
    symbols = sorted(market.symbols) if len(market.members) > 1 else []
    shared = hashlib.sha256(json.dumps([record, symbols, _code_files(record)], sort_keys=True).encode()).digest()
    numbers = settings[:, 0].tobytes()
    size = settings.dtype.itemsize
    keys = (hashlib.sha256(shared + numbers[at : at + size]).digest() for at in range(0, len(numbers), size))
    trials = np.zeros(len(settings), TRIAL)
    trials["setting"] = short_keys(list(keys))
    trials["outcome"] = np.nan
    return trials


def _code_files(record: dict[str, Any]) -> list[str]:
    """Digest the files of the user's code, so that an edit makes a new setting."""
    digests = []
    for _, value in sorted(record.items()):
        if isinstance(value, str) and is_file_reference(value):
            with suppress(OSError):
                digests.append(hashlib.sha256(Path(value.rpartition(":")[0]).read_bytes()).hexdigest())
    return digests


@dataclass(frozen=True, eq=False)
class Attempt:
    """One run or one sweep.

    Attributes
    ----------
    version : str
        The digest of exactly the prices that it used.
    trials : numpy.ndarray
        Records of `TRIAL`.
    samples : tuple of PriceSample
        One for each market that it traded.
    gains : numpy.ndarray
        For a single run, its returns beyond the market, summed over `BLOCKS` stretches of the data. Empty for a sweep.
    """

    version: str
    trials: Records
    samples: tuple[PriceSample, ...]
    gains: Any = field(default_factory=lambda: np.zeros(0, np.float32))

    @property
    def last_instant(self) -> int:
        """The time of the last bar that it saw, in nanoseconds."""
        return max(int(sample.instants[-1]) for sample in self.samples)

    @property
    def key(self) -> str:
        """The same for an exact repeat."""
        return hashlib.sha256(self.version.encode() + self.trials.tobytes()).hexdigest()


def version_of(markets: Sequence[MarketData]) -> str:
    """Return the digest of the prices that an attempt uses. For one market it is that market's fingerprint.

    Parameters
    ----------
    markets : sequence of MarketData
        Those that it trades.
    """
    digests = sorted({market.fingerprint for market in markets})
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


class Tally(NamedTuple):
    """A count of trials.

    Attributes
    ----------
    trials : int
        The distinct ones.
    effective : int
        How many independent ones would give luck the same chance.
    """

    trials: int
    effective: int

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> "Tally":
        """Count the distinct trials on the same prices.

        On one version of the prices, a setting counts once for each outcome that it has had, since what the options do
        not show must have changed: the start, a column of the data, or the user's code. Another version has other
        outcomes anyway, so each setting counts as often as it does on the version where it counts most.

        Parameters
        ----------
        attempts : sequence of Attempt
            At least one, oldest first.
        """
        table = pd.DataFrame(np.concatenate([attempt.trials for attempt in attempts]))
        sizes = [len(attempt.trials) for attempt in attempts]
        table["version"] = pd.factorize(np.array([attempt.version for attempt in attempts]))[0].repeat(sizes)
        table["share"] = np.concatenate(_shares(attempts))
        same_options = ["version", "setting", "window"]
        # A failure that was mended later is no trial of its own.
        was_mended = table["outcome"].isna() & (table.groupby(same_options)["outcome"].transform("count") > 0)
        by_trial = table[~was_mended].groupby([*same_options, "outcome"], dropna=False, as_index=False)
        distinct = by_trial.agg({"asked_window": "min", "share": "min"})
        by_version = distinct.groupby(["setting", "asked_window", "version"])["share"].agg(["size", "sum"])
        trials, effective = by_version.groupby(["setting", "asked_window"]).max().sum()
        return cls(int(trials), max(round(effective), 1))


def _shares(attempts: Sequence[Attempt]) -> list[Any]:
    """Return each trial's share of the effective ones. The single runs on one version share as a sweep's cells do."""
    shares = {attempt: attempt.trials["share"] for attempt in attempts}
    for runs in grouped((attempt.version, attempt) for attempt in attempts if len(attempt.gains)).values():
        # A run that was repeated from its config.toml is here twice.
        distinct = {run.trials[["setting", "window", "outcome"]].item(): run.gains for run in runs}
        share = independent_trials(np.array(list(distinct.values()))) / len(distinct)
        shares |= dict.fromkeys(runs, np.array([share]))
    return list(shares.values())
