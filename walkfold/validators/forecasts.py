"""Forecasts made ahead of the trading, in other processes or once for many runs, and played back bar by bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import Board
from walkfold.feeds import Panel
from walkfold.utils.arrays import Floats, Rows
from walkfold.utils.parallel import Progress, available_cores, spread
from walkfold.validators.forecaster import Forecast, Forecaster, Market, make_forecasters
from walkfold.validators.refit import Refit
from walkfold.validators.warmup import Outset


@dataclass(frozen=True, eq=False)
class Recording:
    """One symbol's walk: a line for each decision, of the `Forecast` and the volatility, and its refits.

    `refit` is the schedule that the bars settled on, where the options left that open.
    """

    lines: Floats
    first_bar: int
    refits: list[Refit]
    outset: Outset | None
    refit: int | str | None = None


class Playback(Forecaster):
    """Hands out a recording one bar at a time, as the forecaster that made it did."""

    def __init__(self, options: ForecastOptions, recording: Recording) -> None:
        self.options, self.market, self.peers = options, Market(), ()
        self.refits, self.outset = recording.refits, recording.outset
        self.refit = recording.refit or options.refit
        self._recording, self._volatility = recording, 0.0

    @property
    def volatility(self) -> float:
        return self._volatility

    def step(self, time: int, open_: float, close: float, others: Sequence[float] = ()) -> Forecast | None:
        market = self.market
        line = market.bars - self._recording.first_bar
        market.bars, market.time, market.close = market.bars + 1, time, close
        if line < 0:
            return None
        *forecast, self._volatility = self._recording.lines[line].tolist()
        return Forecast(*forecast)


def record(options: ForecastOptions, panel: Panel, symbol: int) -> Recording:
    """Walk one symbol of a panel forward."""
    forecaster = make_forecasters(options, panel.listings, [symbol])[0]
    board = Board(panel.listings, options.delay) if forecaster.peers else None
    log = Rows(*Forecast._fields, "volatility")
    alone = ([bar] for bar in panel.members[symbol].each())
    for bars in panel.closings() if board else alone:
        if board:
            board.post(bars)
        bar = bars[symbol if board else 0]
        if bar and (forecast := forecaster.step(*bar, board.moves(symbol) if board else ())):
            log.add(*forecast, forecaster.volatility)
    lines = np.column_stack(list(log.columns().values()))
    refit = forecaster.refit if options.refit is None else None
    return Recording(lines, forecaster.market.bars - len(lines), forecaster.refits, forecaster.outset, refit)


def record_all(options: ForecastOptions, panel: Panel, progress: Progress | None = None) -> list[Recording]:
    """Walk every symbol forward, on all cores once the first has shown that to be worth it."""
    count, recordings = len(panel.members), {}
    alone = ForecastOptions.parse(options.pick(ForecastOptions))
    tasks = ((symbol, partial(record, alone, panel, symbol)) for symbol in range(count))
    # Objects of the caller's may not survive the trip to another process.
    portable = all(isinstance(value, str | int | None) for value in (options.model, options.cv, options.refit))
    pack = (lambda work: partial(record, alone.model_copy(update={"jobs": 1}), *work.args[1:])) if portable else None
    for symbol, recording in spread(tasks, count, options.jobs or available_cores(), pack):
        recordings[symbol] = recording
        if progress:
            progress(len(recordings) * len(panel) // count, len(panel))
    return [recordings[symbol] for symbol in range(count)]
