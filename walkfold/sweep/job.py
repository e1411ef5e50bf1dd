"""A whole sweep in one call."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.backtest import run
from walkfold.config import (
    AccountOptions,
    BenchmarkOption,
    Config,
    ConfigSource,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    OwnStrategyOption,
    SignalOptions,
    SourceOptions,
    StoreOption,
    SweepOptions,
    collect,
    holds_object,
    takes,
    to_record,
)
from walkfold.errors import ModelError, WalkfoldError
from walkfold.feeds.bars import Given
from walkfold.feeds.rates import load_rate
from walkfold.metrics import Summary
from walkfold.metrics.conclusion import standing
from walkfold.metrics.luck import BLOCKS, independent_trials
from walkfold.metrics.performance import buy_and_hold
from walkfold.result import Result
from walkfold.sweep.forward import choose, walk_forward
from walkfold.sweep.grid import Grid
from walkfold.sweep.luck import FEWEST_BARS, alphas_by_block, judge, rival
from walkfold.sweep.outcome import Sweep
from walkfold.sweep.plan import Plan
from walkfold.sweep.runner import Runner
from walkfold.sweep.scores import FIGURES, Scores, axis_column, block_edges
from walkfold.sweep.store import Store, open_store
from walkfold.sweep.workers import workers_for
from walkfold.trials import Location, Tally
from walkfold.trials.store import short_keys
from walkfold.utils.arrays import Floats, Ints, Records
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
    SourceOptions,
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
    config: ConfigSource = None,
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
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all.

    Returns
    -------
    Sweep
        Its ``cells`` is a table with a row for each setting, ``best`` the `Result` of the one with the highest Sharpe
        ratio, and ``luck`` the tests for overfitting.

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
    """Forget the sweep's progress after an error. The user will mend something, so the next run must not resume."""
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
        A record of `TRIAL` for each distinct cell. Its ``share`` of the effective trials is not yet filled in.
    """

    table: pd.DataFrame
    rows: Ints
    scores: Scores
    trials: Records

    def distinct(self) -> Ints:
        """Return the numbers of the finished cells, with only the first of each set of identical ones."""
        _, firsts = np.unique(self.rows, return_index=True)
        firsts = np.sort(firsts)
        return np.asarray(firsts[self.rows[firsts] >= 0])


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
    jobs = grid.fixed.get("jobs") or available_cores()
    with workers_for(scheduler, plan.code, jobs) as workers, announcing("the ledger"):
        runner = Runner(plan, store, workers, progress)
        if runner.stored:
            logger.info("%s of %s cells are in the store already.", f"{runner.stored:,}", f"{len(grid):,}")
        runner.run()
    row_of_entry, scores = store.trials()
    rows = np.full(len(grid), -1)
    for batch in plan.batches:
        rows[batch.cells] = [row_of_entry[entry] if entry else -1 for entry in runner.checkpoint.entries(batch)]
        for failed in np.flatnonzero(rows[batch.cells] < 0):
            plan.errors[int(batch.cells[failed])] = runner.errors[batch.keys[failed]]
    with _ending_on_error(plan, store):
        plan.refuse_if_all_failed()
    table = _cell_table(plan, rows, scores)
    return Cells(table, rows, scores, _trials(plan, runner, table))


def _trials(plan: Plan, runner: Runner, table: pd.DataFrame) -> Records:
    """Return a record of `TRIAL` for each distinct cell. One that failed has no entry, and goes by its own key."""
    final_equity = table["final_equity"].to_numpy()
    parts = []
    for batch in plan.batches:
        trials = plan.trials_of(batch)
        trials["outcome"] = final_equity[batch.cells]
        entries = runner.checkpoint.entries(batch)
        trials["cell"] = short_keys([entry or key for entry, key in zip(entries, batch.keys, strict=True)])
        parts.append(trials)
    trials = np.concatenate(parts)
    # Identical cells share a key.
    _, firsts = np.unique(trials["cell"], return_index=True)
    return trials[firsts]


def conclude(plan: Plan, store: Store, cells: Cells, record: dict[str, Any]) -> Sweep:
    """Backtest the best cell, test it for luck, and trade the cells that were best so far."""
    sharpes = cells.table["sharpe"]
    any_traded = sharpes.notna().any()
    first_finished = np.argmax(cells.rows >= 0)
    winner = int(sharpes.idxmax() if any_traded else first_finished)
    best = _rerun(plan, cells, winner)

    n_bars = len(plan.times)
    distinct = cells.distinct()
    scores = cells.scores.take(cells.rows[distinct])
    benchmark_sums = _benchmark_sums(plan, best.summary.period.bars_per_year)[distinct]
    alphas = alphas_by_block(scores, benchmark_sums, n_bars)

    trials = cells.trials.copy()
    trials["share"] = independent_trials(alphas) / len(trials)
    tally = store.count_trials(trials, [batch.market for batch in plan.batches], plan.times[0])
    earlier_trials = max(tally.trials - len(trials), 0)
    best = replace(best, summary=best.summary.among(*tally))

    leader, leading = _leader(plan, cells, winner, best.summary, alphas, tally)
    tested = best if any_traded else None
    luck, ranks = judge(tested, scores, benchmark_sums, alphas, tally, earlier_trials, n_bars)

    forward = pd.DataFrame()
    if any_traded and n_bars >= FEWEST_BARS:
        choices = {time: int(distinct[row]) for time, row in choose(scores, plan.times).items()}
        forward = _beside_hindsight(walk_forward(plan, store, choices), best)
    return Sweep(
        market=plan.market_of(plan.config_of(winner)),
        config=record,
        times=plan.times,
        cells=cells.table,
        _positions=plan.grid.positions,
        winner=winner,
        best=best,
        luck=replace(luck, found=leading.conclusion == "edge"),
        walk_forward=forward,
        _ranks=ranks,
        _scores=scores,
        leader=leader,
        _leading=leading,
    )


def _leader(plan: Plan, cells: Cells, winner: int, best: Summary, alphas: Floats, tally: Tally) -> tuple[int, Summary]:
    """Return the cell that the conclusion is about, and its summary.

    That is the winner, unless the cell with the most significant alpha earns a better conclusion in its own backtest.
    `alphas` has a row for each distinct cell.
    """
    row = rival(alphas, best)
    if row is None:
        return winner, best
    cell = int(cells.distinct()[row])
    if cell != winner:
        summary = _rerun(plan, cells, cell).summary.among(*tally)
        if standing(summary) > standing(best) and summary.conclusion != best.conclusion:
            return cell, summary
    return winner, best


def _beside_hindsight(forward: pd.DataFrame, best: Result) -> pd.DataFrame:
    """Add the best cell's equity and its benchmark's, rebased to start where the walk-forward equity does."""
    curves = best.equity.set_index("time")[["equity", "benchmark"]].reindex(forward["time"], method="ffill")
    opening = curves.iloc[0]
    rebased = curves / opening.where(opening > 0) * forward["equity"][0]
    hindsight, holding = rebased.to_numpy().T
    return forward.assign(hindsight=hindsight, holding=holding)


def _rerun(plan: Plan, cells: Cells, cell: int) -> Result:
    """Run a cell as a whole backtest, and refuse it unless it ends as in the sweep, to half a cent or to rounding."""
    config = plan.config_of(cell)
    with redirect_stdout(io.StringIO()):
        result = run(config, market=plan.market_of(config))
    expected = cells.table["final_equity"][cell]
    actual = result.summary.performance.final_equity
    tolerance = max(0.005, 1e-11 * abs(expected))
    if not abs(actual - expected) < tolerance:
        raise ModelError(
            f"The best cell ended with {expected:,.2f}, but run again as a backtest it ends with {actual:,.2f}.\n"
            "Its code may read a file that changed since the sweep began, or be random. Run the sweep again, which "
            "computes that code's cells afresh, and if this recurs try walkfold audit."
        )
    return result


def _benchmark_sums(plan: Plan, bars_per_year: float) -> Any:
    """Sum the excess returns of each cell's benchmark by block, shape (n_cells, BLOCKS).

    Unless the sweep names a benchmark, it is buy and hold of the cell's symbols. The risk-free rate is the cell's own.
    """
    edges = block_edges(len(plan.times))
    sums = np.zeros((len(plan.grid), BLOCKS), dtype=np.float32)
    returns_by_market = {}
    for batch in plan.batches:
        market = batch.market
        first_decision = market.times.searchsorted(plan.times[0]) - 1
        times = market.times[first_decision:]
        if market not in returns_by_market:
            closes = market.latest_closes()[first_decision:]
            members = None
            if plan.benchmark:
                closes = plan.benchmark.closes_at(times)
            elif Given.MEMBER in market.given[0]:
                flags = market.align(given[Given.MEMBER] for given in market.given)
                members = pd.DataFrame(flags).ffill().to_numpy()[first_decision:]
            curve = buy_and_hold(closes, 1.0, members)
            returns_by_market[market] = curve[1:] / curve[:-1] - 1
        rates = load_rate(batch.config.risk_free, batch.config).at(times.as_unit("ns").asi8[:-1]) / bars_per_year
        # A future's return is already an excess return.
        funded_share = 1 if plan.benchmark else 1 - batch.settings["is_future"].mean()
        excess = pd.Series(returns_by_market[market] - rates * funded_share, times[1:])
        cumulative = excess.reindex(plan.times, fill_value=0.0).cumsum()
        sums[batch.cells] = np.diff(np.r_[0.0, cumulative][edges])
    return sums


def _plain_axes(grid: Grid) -> dict[str, list[Any]]:
    """Return the values of each axis as config.toml records them."""
    return {
        name: [to_record({name: value}).get(name, "default") for value in values] for name, values in grid.axes.items()
    }


def _cell_table(plan: Plan, rows: Ints, scores: Scores) -> pd.DataFrame:
    """Return a row for each cell: its value on each axis, its figures and any error."""
    options = {}
    for (name, values), positions in zip(_plain_axes(plan.grid).items(), plan.grid.positions.T, strict=True):
        options[axis_column(name)] = pd.Series(_axis_labels(values)).to_numpy()[positions]
    has_failed = rows < 0
    figures = pd.DataFrame(np.where(has_failed[:, None], np.nan, scores.figures[rows]), columns=FIGURES)
    figures = figures.astype({"max_drawdown_bars": "Int64", "fills": "Int64"})
    errors = pd.Series(plan.errors, dtype=object).reindex(range(len(rows)), fill_value="")
    return pd.concat([pd.DataFrame(options), figures], axis=1).assign(error=errors)


def _axis_labels(values: list[Any]) -> list[Any]:
    """Leave an axis of numbers as it is, and turn any other into text."""
    if all(isinstance(value, int | float) for value in values):
        return values
    labels = []
    for number, value in enumerate(values, 1):
        label = _label(value)
        if holds_object(label):
            # Objects of one class have nothing but their place to tell them apart.
            label += f" #{number}"
        labels.append(label)
    return labels


def _label(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={_label(part)}" for name, part in value.items())
    if isinstance(value, list):
        return ",".join(map(_label, value))
    return str(value)
