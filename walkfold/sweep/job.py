"""A whole sweep in one call."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.backtest import run
from walkfold.config import (
    AccountOptions,
    BenchmarkOption,
    Config,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    OwnStrategyOption,
    SignalOptions,
    StoreOption,
    SweepOptions,
    collect,
    holds_object,
    takes,
    to_record,
)
from walkfold.errors import ModelError, WalkfoldError
from walkfold.feeds.rates import load_rate
from walkfold.metrics.conclusion import standing
from walkfold.metrics.luck import BLOCKS, independent_trials
from walkfold.metrics.performance import buy_and_hold
from walkfold.result import Result
from walkfold.sweep.forward import choose, walk_forward
from walkfold.sweep.grid import Grid
from walkfold.sweep.luck import FEWEST_BARS, beyond_market, judge, rival
from walkfold.sweep.outcome import Sweep
from walkfold.sweep.plan import Plan
from walkfold.sweep.runner import Runner
from walkfold.sweep.scores import FIGURES, Scores, axis_column, block_edges
from walkfold.sweep.store import Store, open_store
from walkfold.sweep.workers import workers_for
from walkfold.trials import Location
from walkfold.trials.store import short_keys
from walkfold.utils.arrays import Ints, Records
from walkfold.utils.parallel import Progress, available_cores

if TYPE_CHECKING:
    from walkfold.config import keywords

logger = logging.getLogger("walkfold")


class _JobOptions(OutputOptions, StoreOption, SweepOptions):
    pass


@takes(
    DataOptions,
    SweepOptions,
    OwnStrategyOption,
    ForecastOptions,
    SignalOptions,
    AccountOptions,
    BenchmarkOption,
    OutputOptions,
    StoreOption,
)
def sweep(
    data: Any = None,
    *,
    config: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack["keywords.Sweep"],
) -> Sweep:
    """Backtest every cell of a `grid` on the same bars, and test whether the best is luck.

    Takes the options of ``walkfold sweep``, with `grid` as a dict of each option's values. Its cells count as
    trials within this process. They are kept only if `store` is set or, in results/sweep.sqlite, if `out` is.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    config : path, optional
        A TOML file of options. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all.

    Examples
    --------
    >>> len(sweep("demo", grid={"lags": [1, 2], "threshold_bps": range(5)}).cells)
    10
    """
    values = collect([Config, StoreOption, SweepOptions], config, {"data": data, **options})
    job = _JobOptions.parse({name: values.pop(name, None) for name in _JobOptions.declared()})
    Sweep.check_out(job, values.get("data"))
    plan = Plan.of(Grid.of(values, job.grid, job.samples))
    with open_store(Location.of(job.store, job.out), plan.bars_key, plan.data_keys) as store:
        cells = compute(plan, store, job.scheduler, progress)
        record = to_record({"data": "demo"} | plan.grid.fixed | {"samples": job.samples})
        record["grid"] = _plain_axes(plan.grid)
        with _ending_on_error(plan, store):
            outcome = conclude(plan, store, cells, record)
        saved = outcome.saved_as(job)
        store.forget_progress(plan.key)
        return saved


@contextmanager
def _ending_on_error(plan: Plan, store: Store) -> Iterator[None]:
    """An error in the cells is no interruption: the user will mend something, so the next run must start afresh."""
    try:
        yield
    except WalkfoldError:
        store.forget_progress(plan.key)
        raise


@dataclass(frozen=True, eq=False)
class Cells:
    """A grid's cells, read back from the store.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each cell: its value on each axis, its figures and any error.
    rows : numpy.ndarray
        Each cell's row in `scores`, or -1 if it failed.
    scores : Scores
        Every finished cell in the store on these prices and bars, with those of earlier sweeps.
    trials : numpy.ndarray
        A record of `TRIAL` for each distinct cell, without its share.
    """

    table: pd.DataFrame
    lines: Ints
    scores: Scores
    trials: Records


def compute(plan: Plan, store: Store, scheduler: Any = None, progress: Progress | None = None) -> Cells:
    """Run the cells that the store lacks, and read them all back.

    Parameters
    ----------
    plan : Plan
        What to run. Its `errors` gain the cells that fail.
    scheduler : str or distributed.Client, optional
        A Dask scheduler's address, or a client. By default, this machine's cores do the work.
    progress : callable, optional
        Called with the number done and the number in all: first of model settings, then of cells.
    """
    from walkfold.utils.compiled import announcing

    grid = plan.grid
    with (
        workers_for(scheduler, plan.code, grid.fixed.get("jobs") or available_cores()) as workers,
        announcing("the ledger"),
    ):
        runner = Runner(plan, store, workers, progress)
        if runner.stored:
            logger.info("%s of %s cells are in the store already.", f"{runner.stored:,}", f"{len(grid):,}")
        runner.run()
    where, scores = store.trials()
    lines = np.full(len(grid), -1)
    for batch in plan.batches:
        lines[batch.cells] = [where[entry] if entry else -1 for entry in runner.checkpoint.entries(batch)]
        for line in np.flatnonzero(lines[batch.cells] < 0):
            plan.errors[int(batch.cells[line])] = runner.errors[batch.keys[line]]
    with _ending_on_error(plan, store):
        plan.refuse_if_all_failed()
    table = _table(plan, lines, scores)
    return Cells(table, lines, scores, _trials(plan, runner, table))


def _trials(plan: Plan, runner: Runner, table: pd.DataFrame) -> Records:
    final_equity, parts = table["final_equity"].to_numpy(), []
    for batch in plan.batches:
        trials = plan.trials_of(batch)
        trials["outcome"] = final_equity[batch.cells]
        entries = zip(runner.checkpoint.entries(batch), batch.keys, strict=True)
        trials["cell"] = short_keys([entry or key for entry, key in entries])
        parts.append(trials)
    trials = np.concatenate(parts)
    # Identical cells share a key.
    return trials[np.unique(trials["cell"], return_index=True)[1]]


def conclude(plan: Plan, store: Store, cells: Cells, record: dict[str, Any]) -> Sweep:
    """Backtest the best cell, test it for luck, and trade the cells that were best so far."""
    sharpes = cells.table["sharpe"]
    winner = int(sharpes.idxmax() if sharpes.notna().any() else np.argmax(cells.lines >= 0))
    best = _rerun(plan, winner, cells.table["final_equity"][winner])
    # The first of each set of identical cells stands for them all.
    distinct = np.sort(np.unique(cells.lines, return_index=True)[1])
    distinct = distinct[cells.lines[distinct] >= 0]
    scores, bars = cells.scores.take(cells.lines[distinct]), len(plan.times)
    held = _benchmarks(plan, best.summary.period.bars_per_year)[distinct]
    trials = cells.trials.copy()
    gains = beyond_market(scores, held, bars)
    trials["share"] = independent_trials(gains) / len(trials)
    tally = store.count_trials(trials, [batch.market for batch in plan.batches], plan.times[0])
    best = replace(best, summary=best.summary.among(*tally))
    leader, leading = winner, best.summary
    if (line := rival(gains, best.summary)) is not None and (cell := int(distinct[line])) != winner:
        summary = _rerun(plan, cell, cells.table["final_equity"][cell]).summary.among(*tally)
        if standing(summary) > standing(leading) and summary.conclusion != leading.conclusion:
            leader, leading = cell, summary
    tested = best if sharpes.notna().any() else None
    luck, ranks = judge(tested, scores, held, gains, tally, max(tally.trials - len(trials), 0), bars)
    luck = replace(luck, found=leading.conclusion == "edge")
    forward = pd.DataFrame()
    if tested and bars >= FEWEST_BARS:
        choices = {time: int(distinct[line]) for time, line in choose(scores, plan.times).items()}
        forward = walk_forward(plan, store, choices)
        later = best.equity.set_index("time")[["equity", "benchmark"]].reindex(forward["time"], method="ffill")
        later = (later / later.iloc[0].where(later.iloc[0] > 0) * forward["equity"][0]).to_numpy()
        forward = forward.assign(hindsight=later[:, 0], holding=later[:, 1])
    market = plan.market_of(plan.config_of(winner))
    return Sweep(
        market,
        record,
        plan.times,
        cells.table,
        plan.grid.positions,
        winner,
        best,
        luck,
        forward,
        ranks,
        scores,
        leader,
        leading,
    )


def _rerun(plan: Plan, cell: int, expected: float) -> Result:
    config = plan.config_of(cell)
    with redirect_stdout(io.StringIO()):
        result = run(config, market=plan.market_of(config))
    found = result.summary.performance.final_equity
    if not abs(found - expected) < max(0.005, 1e-11 * abs(expected)):
        raise ModelError(
            f"The best cell ended with {expected:,.2f}, but run again as a backtest it ends with {found:,.2f}.\n"
            "Its code may read a file that changed since the sweep began, or be random. Run the sweep again, which "
            "computes that code's cells afresh, and if this recurs try walkfold audit."
        )
    return result


def _benchmarks(plan: Plan, bars_per_year: float) -> Any:
    """Return what the benchmark, or holding each cell's symbols, made in each block, less the cell's risk-free rate."""
    edges, made = block_edges(len(plan.times)), np.zeros((len(plan.grid), BLOCKS), dtype=np.float32)
    by_market = {}
    for batch in plan.batches:
        market, config = batch.market, batch.config
        first = market.times.searchsorted(plan.times[0]) - 1
        if market not in by_market:
            closes = market.latest_closes()[first:]
            curve = buy_and_hold(plan.benchmark.closes_at(market.times[first:]) if plan.benchmark else closes, 1.0)
            by_market[market] = curve[1:] / curve[:-1] - 1
        rates = load_rate(config.risk_free, config).at(market.times[first:].as_unit("ns").asi8[:-1]) / bars_per_year
        # A future's return is already beyond that of cash.
        excess = by_market[market] - rates * (1 if plan.benchmark else 1 - batch.settings["is_future"].mean())
        running = pd.Series(excess, market.times[first + 1 :]).reindex(plan.times, fill_value=0.0).cumsum()
        made[batch.cells] = np.diff(np.r_[0.0, running][edges])
    return made


def _plain_axes(grid: Grid) -> dict[str, list[Any]]:
    return {
        name: [to_record({name: value}).get(name, "default") for value in values] for name, values in grid.axes.items()
    }


def _table(plan: Plan, lines: Ints, scores: Scores) -> pd.DataFrame:
    table = {}
    for (name, values), positions in zip(_plain_axes(plan.grid).items(), plan.grid.positions.T, strict=True):
        numeric = all(isinstance(value, int | float) for value in values)
        labels = list(map(_label, values))
        # Objects of one class have nothing but their place to tell them apart.
        labels = [f"{text} #{n}" if holds_object(text) else text for n, text in enumerate(labels, 1)]
        table[axis_column(name)] = pd.Series(values if numeric else labels).to_numpy()[positions]
    figures = pd.DataFrame(np.where(lines[:, None] < 0, np.nan, scores.figures[lines]), columns=FIGURES)
    figures = figures.astype(dict.fromkeys(("max_drawdown_bars", "fills"), "Int64"))
    errors = pd.Series(plan.errors, dtype=object).reindex(range(len(lines)), fill_value="")
    return pd.concat([pd.DataFrame(table), figures], axis=1).assign(error=errors)


def _label(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={_label(part)}" for name, part in value.items())
    return ",".join(map(_label, value)) if isinstance(value, list) else str(value)
