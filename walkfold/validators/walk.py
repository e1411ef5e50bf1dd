"""Make a whole run's forecasts at once, by the fastest way that its model allows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import CrossReturns, Scorer
from walkfold.features.cross import delay_between
from walkfold.feeds import Listing, MarketData
from walkfold.utils.arrays import Floats, Rows
from walkfold.utils.parallel import Progress, available_cores, map_threads, run_tasks
from walkfold.validators.forecaster import Forecaster, make_forecasters
from walkfold.validators.forecasts import COLUMNS, Forecasts
from walkfold.validators.pool import Pool

# Progress is reported once in this many bars.
_STRIDE = 1024


def forecast_all(
    options: ForecastOptions,
    market: MarketData,
    scorer: Scorer,
    progress: Progress | None = None,
    compiled: bool = False,
    volatility: bool = True,
) -> list[Forecasts]:
    """Walk every symbol forward, on all cores where that pays.

    Parameters
    ----------
    options : ForecastOptions
        The model and its refits.
    market : MarketData
        All of the bars, with the opens at which orders fill.
    scorer : callable
        For a model that is selected by its profit.
    progress : callable, optional
        Called with the amount of work done and the amount in all.
    compiled : bool
        Whether the job is worth loading Numba for, so that a linear model's refits are batched.
    volatility : bool
        Whether each decision's volatility is needed. If not, it may be left NaN.
    """
    options = ForecastOptions.parse(options.pick(ForecastOptions))
    if options.pool:
        return _pooled(options, market, progress)
    count, jobs = 1 if options.trades_spread else len(market.members), options.jobs or available_cores()
    cross, made = _cross(options, market), dict[int, Forecasts]()

    def note(symbol: int, forecasts: Forecasts) -> None:
        made[symbol] = forecasts
        if progress:
            progress(len(made) * len(market) // count, len(market))

    if compiled:
        _batch(options, market, cross, jobs, {} if volatility else None, note)
    left = [symbol for symbol in range(count) if symbol not in made]
    inner = progress if count == 1 else None
    tasks = ((symbol, partial(_walk, options, market, scorer, cross, symbol, progress=inner)) for symbol in left)
    # Objects of the caller's may not survive the trip to another process.
    code = [*(options.features or ()), options.model, options.cv, options.refit]
    code += [member["model"] for member in options.members or ()]
    portable = all(isinstance(value, str | int | None) for value in code)
    on_one_core = options.model_copy(update={"jobs": 1})
    for symbol, forecasts in run_tasks(
        tasks, len(left), jobs if portable else 1, lambda work: partial(_walk, on_one_core, *work.args[1:])
    ):
        note(symbol, forecasts)
    return [made[symbol] for symbol in range(count)]


def _cross(options: ForecastOptions, market: MarketData) -> CrossReturns | None:
    if options.trades_spread:
        # The legs of a spread join on the date, whenever their markets close.
        return CrossReturns(list(map(Listing, market.symbols)), None)
    if options.crossed and len(market.members) > 1:
        return CrossReturns(market.listings, delay_between(options, market.listings))
    return None


def _others(cross: CrossReturns | None, market: MarketData, symbol: int) -> Floats:
    return cross.all_moves(market, symbol) if cross else np.zeros((len(market.members[symbol]), 0))


def _batch(
    options: ForecastOptions, market: MarketData, cross: CrossReturns | None, jobs: int, counts: Any, note: Any
) -> None:
    from walkfold.validators.batch import BatchForecaster

    if options.trades_spread:
        return
    waiting: list[Any] = make_forecasters(options, market.listings, kind=BatchForecaster)

    def walk(symbol: int) -> None:
        # Each forecaster holds its whole series, so it is let go once it is done.
        forecaster, waiting[symbol], bars = waiting[symbol], None, market.members[symbol]
        if forecaster.can_batch(bars):
            note(symbol, forecaster.walk(bars, _others(cross, market, symbol), jobs // min(jobs, len(waiting)), counts))

    map_threads(walk, range(len(waiting)), jobs)


def _walk(
    options: ForecastOptions,
    market: MarketData,
    scorer: Scorer,
    cross: CrossReturns | None,
    symbol: int,
    progress: Progress | None = None,
) -> Forecasts:
    [forecaster], bars = make_forecasters(options, market.listings, [symbol]), market.members[symbol]
    forecaster.scorer, log = scorer, Rows(*COLUMNS)
    others: Iterator[Sequence[float]] = map(np.ndarray.tolist, _others(cross, market, symbol)) if cross else repeat(())
    for number, (bar, moves) in enumerate(zip(bars.each(), others, strict=False)):
        if forecast := forecaster.step(*bar, moves):
            log.add(*forecast, forecaster.volatility)
        if progress and (forecaster.has_just_refitted or not number % _STRIDE):
            progress(number, len(bars))
    return _recorded(forecaster, log)


def _recorded(forecaster: Forecaster, log: Rows, pool: Forecasts | None = None) -> Forecasts:
    first = forecaster.latest.bars - len(log)
    return Forecasts(log.table(), first, forecaster.warmup, forecaster.log(), forecaster.default_refit, pool)


def _pooled(options: ForecastOptions, market: MarketData, progress: Progress | None) -> list[Forecasts]:
    pool, logs = Pool(options, market.listings), [Rows(*COLUMNS) for _ in market.members]
    for done, bars in enumerate(market.closings(), 1):
        pool.take(bars)
        for member, bar, log in zip(pool.members, bars, logs, strict=True):
            if bar and (forecast := member.step(*bar)):
                log.add(*forecast, member.volatility)
        if progress:
            progress(done, len(market))
    shared = _recorded(pool, Rows(*COLUMNS))
    return [_recorded(member, log, shared) for member, log in zip(pool.members, logs, strict=True)]
