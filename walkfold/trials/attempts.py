"""What is kept of each trial, and how the trials of many runs and sweeps add up."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions, Config, OwnStrategyOption, StrategyOptions, to_record
from walkfold.config.references import is_file_reference
from walkfold.feeds import MarketData
from walkfold.feeds.times import wall_times
from walkfold.metrics.luck import independent_trials
from walkfold.portfolio.params import PLAIN_NUMBERS
from walkfold.trials.gains import Gains, are_alike, lined_up
from walkfold.trials.prices import PriceSample
from walkfold.trials.store import short_keys
from walkfold.utils.arrays import Records
from walkfold.validators.warmup import default_refit

# These stay out of the digest that an attempt's trials share. The plain numbers are digested for each trial, and the
# start and the window are no part of a setting.
_NOT_SHARED = {*PLAIN_NUMBERS, "start", "window"}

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
    settings : numpy.ndarray
        Their records of `SETTINGS`, shape (n_trials, n_symbols). The first symbol's stand for all.
    """
    options = config.pick(StrategyOptions) | config.pick(AccountOptions) | config.pick(OwnStrategyOption)
    options["refit"] = config.refit or default_refit(wall_times(market.times))
    record = to_record({name: value for name, value in options.items() if name not in _NOT_SHARED})
    if config.cost_names:
        record["cost_names"] = sorted(config.cost_names)
    symbols = sorted(market.symbols) if len(market.members) > 1 else []
    description = json.dumps([record, symbols, _code_digests(record)], sort_keys=True)
    shared_digest = hashlib.sha256(description.encode()).digest()
    trials = np.zeros(len(settings), TRIAL)
    trials["setting"] = _with_numbers(shared_digest, settings[:, 0])
    trials["outcome"] = np.nan
    return trials


def _with_numbers(shared: bytes, settings: Records) -> Any:
    """Return a key for each record: the sum, wrapping around, of a digest of each of its numbers by name.

    A number that is unset adds nothing, so an option that a later release brings changes no stored setting.
    """
    keys = short_keys([shared]).repeat(len(settings))
    for name in PLAIN_NUMBERS:
        values, positions = np.unique(settings[name], return_inverse=True)
        digests = short_keys([hashlib.sha256(f"{name}={value!r}".encode()).digest() for value in values.tolist()])
        keys += (digests * (values != 0))[positions]
    return keys


def _code_digests(record: dict[str, Any]) -> list[str]:
    """Digest the files of the user's code, so that an edit makes a new setting."""
    digests = []
    for _, value in sorted(record.items()):
        if isinstance(value, str) and is_file_reference(value):
            file, _, _ = value.rpartition(":")
            with suppress(OSError):
                digests.append(hashlib.sha256(Path(file).read_bytes()).hexdigest())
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
    gains : Gains or None
        Those of a single run. A sweep has none.
    """

    version: str
    trials: Records
    samples: tuple[PriceSample, ...]
    gains: Gains | None = None

    @property
    def last_instant(self) -> int:
        """The time of the last bar that it saw, in nanoseconds."""
        return max(int(sample.instants[-1]) for sample in self.samples)

    @property
    def key(self) -> str:
        """The same for an exact repeat."""
        return hashlib.sha256(self.version.encode() + self.trials.tobytes()).hexdigest()


def version_of(markets: Sequence[MarketData]) -> str:
    """Return the digest of the prices that an attempt uses. For one market it is that market's fingerprint."""
    digests = sorted({market.fingerprint for market in markets})
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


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
        """Count the distinct trials of some attempts on the same prices.

        A version is one exact set of those prices; another bar or another adjustment makes a new one. On one version,
        a setting counts once for each outcome that it has had, since something outside the options must have changed:
        the start, a column of the data, or the user's code. Outcomes cannot be compared across versions, so a setting
        gets its highest count on any one of them. Single runs also keep their gains, which can be compared: runs of
        one setting that traded differently are always separate trials.
        """
        table = pd.DataFrame(np.concatenate([attempt.trials for attempt in attempts]))
        sizes = [len(attempt.trials) for attempt in attempts]
        version_codes, _ = pd.factorize(np.array([attempt.version for attempt in attempts]))
        table["version"] = version_codes.repeat(sizes)
        table["variant"] = 0
        runs = [attempt.gains for attempt in attempts if attempt.gains is not None]
        if runs:
            is_run = np.repeat([attempt.gains is not None for attempt in attempts], sizes)
            gains = lined_up(runs)
            table.loc[is_run, "variant"] = _variants(table["setting"][is_run].tolist(), gains)
            # The single runs share their effective trials as a sweep's cells do.
            distinct_runs, _ = _distinct(table[is_run])
            share = independent_trials(np.nan_to_num(gains)) / distinct_runs
            table.loc[is_run, "share"] = np.float32(share)
        trials, effective = _distinct(table)
        return cls(trials, max(round(effective), 1))


def _variants(settings: list[int], gains: Any) -> list[int]:
    """Number, within each setting, the ways in which its runs have traded.

    The first run of each variant stands for it. A run joins the first variant that it is like, or starts a new one.
    """
    examples_by_setting: dict[int, list[Any]] = {}
    variants = []
    for setting, run in zip(settings, gains, strict=True):
        examples = examples_by_setting.setdefault(setting, [])
        for variant, example in enumerate(examples):
            if are_alike(example, run):
                variants.append(variant)
                break
        else:
            variants.append(len(examples))
            examples.append(run)
    return variants


def _distinct(table: pd.DataFrame) -> tuple[int, float]:
    """Return the number of distinct trials, and the sum of their shares, by the rule that `Tally.of` describes."""

    same_options = ["version", "setting", "window"]
    # A failure that was mended later is no trial of its own.
    was_mended = table["outcome"].isna() & (table.groupby(same_options)["outcome"].transform("count") > 0)
    by_trial = table[~was_mended].groupby([*same_options, "outcome"], dropna=False, as_index=False)
    distinct = by_trial[["asked_window", "variant", "share"]].min()
    across_versions = ["setting", "asked_window", "variant"]
    by_version = distinct.groupby([*across_versions, "version"])["share"].agg(["size", "sum"])
    trials, effective = by_version.groupby(across_versions).max().sum()
    return int(trials), float(effective)
