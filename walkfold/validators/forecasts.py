"""Forecasts made ahead of the trading, in other processes or once for many runs, and played back bar by bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import CrossReturns
from walkfold.feeds import MarketData
from walkfold.utils.arrays import Floats, Rows
from walkfold.utils.parallel import Progress, available_cores, spread
from walkfold.validators.forecaster import Forecast, Forecaster, PriceState, make_forecasters
from walkfold.validators.refit import Refit
from walkfold.validators.warmup import Warmup


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One symbol's walk: a line for each decision, of the `Forecast` and the volatility, and its refits.

    `refit` is the schedule that the bars settled on, where the options left that open.
    """

    lines: Floats
    first_bar: int
    refits: list[Refit]
    warmup: Warmup | None
    refit: int | str | None = None


class Playback(Forecaster):
    """Hands out a recording one bar at a time, as the forecaster that made it did."""

    def __init__(self, options: ForecastOptions, recording: Forecasts) -> None:
        self.options, self.latest, self.peers = options, PriceState(), ()
        self.refits, self.warmup = recording.refits, recording.warmup
        self.refit = recording.refit or options.refit
        self._recording, self._volatility = recording, 0.0

    @property
    def volatility(self) -> float:
        return self._volatility

    def step(self, time: int, open_: float, close: float, others: Sequence[float] = ()) -> Forecast | None:
        latest = self.latest
        line = latest.bars - self._recording.first_bar
        latest.bars, latest.time, latest.close = latest.bars + 1, time, close
        if line < 0:
            return None
        *forecast, self._volatility = self._recording.lines[line].tolist()
        return Forecast(*forecast)


def record(options: ForecastOptions, market: MarketData, symbol: int) -> Forecasts:
    """Walk one symbol of a panel forward."""
    forecaster = make_forecasters(options, market.listings, [symbol])[0]
    cross = CrossReturns(market.listings, options.delay) if forecaster.peers else None
    log = Rows(*Forecast._fields, "volatility")
    alone = ([bar] for bar in market.members[symbol].each())
    for bars in market.closings() if cross else alone:
        if cross:
            cross.post(bars)
        bar = bars[symbol if cross else 0]
        if bar and (forecast := forecaster.step(*bar, cross.moves(symbol) if cross else ())):
            log.add(*forecast, forecaster.volatility)
    lines = np.column_stack(list(log.columns().values()))
    refit = forecaster.refit if options.refit is None else None
    return Forecasts(lines, forecaster.latest.bars - len(lines), forecaster.refits, forecaster.warmup, refit)


def forecast_all(options: ForecastOptions, market: MarketData, progress: Progress | None = None) -> list[Forecasts]:
    """Walk every symbol forward, on all cores once the first has shown that to be worth it."""
    count, recordings = len(market.members), {}
    alone = ForecastOptions.parse(options.pick(ForecastOptions))
    tasks = ((symbol, partial(record, alone, market, symbol)) for symbol in range(count))
    # Objects of the caller's may not survive the trip to another process.
    portable = all(isinstance(value, str | int | None) for value in (options.model, options.cv, options.refit))
    pack = (lambda work: partial(record, alone.model_copy(update={"jobs": 1}), *work.args[1:])) if portable else None
    for symbol, recording in spread(tasks, count, options.jobs or available_cores(), pack):
        recordings[symbol] = recording
        if progress:
            progress(len(recordings) * len(market) // count, len(market))
    return [recordings[symbol] for symbol in range(count)]
