"""Measure one track record as a run's account is measured."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.evaluation import runs
from walkfold.evaluation.options import EvaluationOptions
from walkfold.evaluation.track import OPENING, Track
from walkfold.evaluation.yardsticks import benchmark_curve, cash_curve, yearly_rates
from walkfold.execution.blotter import ENTRY, books
from walkfold.feeds.rates import Rate, load_rate
from walkfold.feeds.times import show_time
from walkfold.metrics import VALUATIONS, Account, Judgement, Orders, summarise
from walkfold.metrics.summary import CASH, NO_ENGINE, TABLES, Trading
from walkfold.result import Result
from walkfold.utils.arrays import Floats

_EQUITY_COLUMNS = ["time", "equity", "benchmark", "risk_free"]
_UNKNOWN_TRADING = Trading(0, 0, None, None, None, None, None)


def measure(
    track: Track, benchmark: Track | None, rate: Rate | None, options: EvaluationOptions, config: dict[str, Any]
) -> Result:
    """Return the figures of one series, over its own dates.

    Parameters
    ----------
    benchmark, rate
        Those that the options give. Where they give none, a run keeps its own.
    config : dict
        The options that repeat the evaluation.
    """
    run = track.run
    benchmark_name = None if options.benchmark is None else CASH
    bars_per_year = options.bars_per_year
    is_runs_rate = run is not None and rate is None
    if run:
        rate = rate or runs.rate_of(run)
        if not options.resample:
            bars_per_year = bars_per_year or run.summary.config.get("bars_per_year")
        if options.benchmark is None:
            benchmark = runs.benchmark_of(run)
            benchmark_name = run.summary.benchmark_name
    bars_per_year = bars_per_year or track.bars_per_year
    rates = yearly_rates(track, rate or load_rate(0.0), is_runs_rate)
    yardstick = cash_curve(rates, bars_per_year)
    if benchmark:
        yardstick = benchmark_curve(track, benchmark)
        benchmark_name = benchmark.name

    record = summarise(_account(track, yardstick, rates, bars_per_year), None)
    robustness = record.summary.robustness
    if run:
        # Its books say more than its returns can. A strategy may well have autocorrelated returns from traded prices.
        robustness = replace(robustness, autocorrelation=None, run_causes=list(map(str, Judgement(run.summary).causes)))
    summary = replace(
        record.summary,
        config=config,
        engine=NO_ENGINE,
        trading=_UNKNOWN_TRADING,
        symbols=[],
        benchmark_name=benchmark_name,
        robustness=robustness,
        findings=[*record.summary.findings, *track.findings, *_gap_findings(track)],
    )
    tables = {name: pd.DataFrame() for name in TABLES} | {"equity": record.equity[_EQUITY_COLUMNS]}
    return Result(summary, **tables)


def _account(track: Track, yardstick: Floats, rates: Floats, bars_per_year: float) -> Account:
    """Describe an account of which nothing is known but its equity."""
    times = track.all_times
    columns: dict[str, Any] = dict.fromkeys(VALUATIONS, 0.0)
    columns |= {"time": times, "equity": track.curve, "risk_free": rates, "invested": np.nan, "net": np.nan}
    fills, trades = books([track.name], np.empty((0, len(ENTRY))), times, [np.nan], [0.0], planned=False)
    return Account(
        symbols=[track.name],
        opening=OPENING,
        valuations=pd.DataFrame(columns),
        closes=yardstick[:, None],
        fills=fills,
        trades=trades,
        orders=Orders(0, 0, 0),
        bars_per_year=bars_per_year,
        has_books=False,
    )


def _gap_findings(track: Track) -> Iterator[str]:
    resumptions = track.times[track.follows_gap]
    if len(resumptions):
        others = f", and in {len(resumptions) - 1:,} more places" if len(resumptions) > 1 else ""
        yield (
            f"Returns are missing before {show_time(resumptions[0])}{others}. The benchmark's are left out there too, "
            "and the CAGR counts that time as flat."
        )
