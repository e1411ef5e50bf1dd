"""The returns of walkfold's own runs, from a `Result` or its folder."""

import json
from dataclasses import replace
from os import PathLike
from os.path import expanduser, isdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import DataOptions
from walkfold.errors import DataError, Option
from walkfold.evaluation.track import Track
from walkfold.feeds.rates import Rate, load_rate
from walkfold.feeds.times import are_dates, moment_span, wall_times
from walkfold.result import Result
from walkfold.sweep.outcome import Sweep
from walkfold.utils.checksums import SUMMARY


def result_folders(source: Any) -> list[Path]:
    """Return the result folder that a source names or, if it holds such folders, those of runs and sweeps."""
    if not isinstance(source, str | PathLike) or not isdir(expanduser(source)):  # noqa: PTH111, PTH112, since Path raises
        return []
    folder = Path(source).expanduser()
    if _kind(folder):
        return [folder]
    return [inner for inner in sorted(folder.iterdir()) if _kind(inner) in ("run", "sweep")]


def _kind(folder: Path) -> str | None:
    try:
        return str(json.loads((folder / SUMMARY).read_bytes())["kind"])
    except (OSError, ValueError, TypeError, KeyError):
        return None


def as_run(source: Any) -> Result | None:
    """Return the run that a source is or holds, which for a sweep is its best cell. Other sources give None."""
    if isinstance(source, Result):
        return source
    if isinstance(source, Sweep):
        return source.best
    if not isinstance(source, Path) or not _kind(source):
        return None
    return Result.load(source / "best" if _kind(source) == "sweep" else source)


def track_of(name: str, run: Result, options: DataOptions) -> Track:
    """Take a run's net returns, between the dates that `options` give."""
    times = pd.DatetimeIndex(run.equity["time"])
    # A fill on the first bar puts the opening equity in front. What it cost then counts in the first return.
    curve = np.r_[run.growth[0], run.growth[len(run.growth) - len(times) + 1 :]]
    wall = wall_times(times)
    first = 0
    stop = len(times)
    if options.since:
        since, _ = moment_span(options.since, times.tz, are_dates(times))
        first = max(int(np.sum(wall < since)) - 1, 0)
    if options.until:
        _, until = moment_span(options.until, times.tz, are_dates(times))
        stop = int(np.sum(wall <= until))
    if first >= stop or curve[first] <= 0:
        raise DataError(f"{name} has no returns between {Option('since')} and {Option('until')}. Widen those dates.")
    track = Track.of_prices(name, times[first:stop], curve[first:stop])
    return replace(track, run=run)


def benchmark_of(run: Result) -> Track | None:
    """Return what a run was compared with. Cash gives None."""
    summary = run.summary
    if summary.is_against_cash:
        return None
    name = summary.benchmark_name or "buy and hold"
    return Track.of_prices(name, pd.DatetimeIndex(run.equity["time"]), run.equity["benchmark"].to_numpy())


def rate_of(run: Result) -> Rate:
    """Return the risk-free rate that a run had. A folder of the first release has only a fixed one."""
    if "risk_free" not in run.equity:
        return load_rate(float(run.summary.config.get("risk_free", 0.0)))
    instants = pd.DatetimeIndex(run.equity["time"]).as_unit("ns").asi8
    return Rate("of the run", instants, run.equity["risk_free"].to_numpy())
