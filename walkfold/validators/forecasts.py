"""Forecasts made all at once, in other processes or for many runs, and played back bar by bar."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features import CrossReturns, Scorer
from walkfold.features.cross import delay_between
from walkfold.feeds import Bar, Listing, MarketData
from walkfold.utils.arrays import Floats, Rows
from walkfold.utils.parallel import Progress, available_cores, run_tasks
from walkfold.validators.forecaster import Forecast, Forecaster, PriceState, make_forecasters
from walkfold.validators.refit import Refit
from walkfold.validators.warmup import Warmup

_COLUMNS = (*Forecast._fields, "volatility")


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One symbol's walk forward.

    Attributes
    ----------
    lines : numpy.ndarray
        For each decision, the fields of its `Forecast` and then the volatility.
    first_bar : int
        The bar of the first decision.
    warmup : Warmup or None
        The window and first decision that were settled on. None if the start was never reached, or after `unpack`.
    refits : list of Refit
        The record of every refit, oldest first. It is empty after `unpack`.
    refit : int, str or None
        The schedule that the bars settled on, where the options left that open.
    """

    lines: Floats
    first_bar: int
    warmup: Warmup | None = None
    refits: list[Refit] = field(default_factory=list)
    refit: int | str | None = None

    def column(self, name: str) -> Floats:
        """Return one column of `lines`, for every bar: NaN during the warm-up.

        Parameters
        ----------
        name : str
            A field of `Forecast`, or ``"volatility"``.
        """
        return np.concatenate([np.full(self.first_bar, np.nan), self.lines[:, _COLUMNS.index(name)]])


def pack(forecasts: Sequence[Forecasts]) -> bytes:
    """Write as much of some forecasts as trading needs, in NumPy's npz format.

    Parameters
    ----------
    forecasts : sequence of Forecasts
        One for each symbol. Only `lines` and `first_bar` are kept.
    """
    buffer = io.BytesIO()
    np.savez(buffer, [made.first_bar for made in forecasts], *(made.lines for made in forecasts))
    return buffer.getvalue()


def unpack(packed: bytes) -> list[Forecasts]:
    """Read each symbol's forecasts back, without their refits.

    Parameters
    ----------
    packed : bytes
        What `pack` returned.
    """
    first_bars, *tables = np.load(io.BytesIO(packed), allow_pickle=False).values()
    return [Forecasts(lines, first_bar) for lines, first_bar in zip(tables, first_bars.tolist(), strict=True)]


class Playback(Forecaster):
    """Hands out forecasts one bar at a time, as the forecaster that made them did.

    Parameters
    ----------
    options : ForecastOptions
        Those under which the forecasts were made.
    forecasts : Forecasts
        One symbol's. `step` must be given the same bars again, from the first.
    """

    def __init__(self, options: ForecastOptions, forecasts: Forecasts) -> None:
        self.options, self.latest, self.peers = options, PriceState(), ()
        self.refits, self.warmup = forecasts.refits, forecasts.warmup
        self.refit = forecasts.refit or options.refit
        self._forecasts, self._volatility = forecasts, 0.0

    @property
    def volatility(self) -> float:
        return self._volatility

    def step(self, time: int, open_: float, close: float, others: Sequence[float] = ()) -> Forecast | None:
        latest = self.latest
        line = latest.bars - self._forecasts.first_bar
        latest.bars, latest.time, latest.close = latest.bars + 1, time, close
        if line < 0:
            return None
        *forecast, self._volatility = self._forecasts.lines[line].tolist()
        return Forecast(*forecast)


def forecast_all(
    options: ForecastOptions, market: MarketData, scorer: Scorer, progress: Progress | None = None
) -> list[Forecasts]:
    """Walk every symbol forward, on all cores once the first has shown that to be worth it.

    Parameters
    ----------
    options : ForecastOptions
        The model, how it is selected and refitted, and in `jobs` the most processes to use.
    market : MarketData
        For a spread, on the bars that both symbols have.
    scorer : callable
        For a model that is selected by its profit.
    progress : callable, optional
        Called as each symbol ends, with the share of the bars that is done, as a count, and their total.
    """
    count = 1 if options.trades_spread else len(market.members)
    options = ForecastOptions.parse(options.pick(ForecastOptions))
    tasks = ((symbol, partial(_walk, options, market, scorer, symbol)) for symbol in range(count))
    # Objects of the caller's may not survive the trip to another process.
    code = [
        *(options.features or ()),
        options.model,
        options.cv,
        options.refit,
        *(member["model"] for member in options.members or ()),
    ]
    portable = all(isinstance(value, str | int | None) for value in code)
    jobs = options.jobs or available_cores()
    on_one_core = options.model_copy(update={"jobs": 1})
    made = {}
    for symbol, forecasts in run_tasks(
        tasks, count, jobs if portable else 1, lambda work: partial(_walk, on_one_core, *work.args[1:])
    ):
        made[symbol] = forecasts
        if progress:
            progress(len(made) * len(market) // count, len(market))
    return [made[symbol] for symbol in range(count)]


def _walk(options: ForecastOptions, market: MarketData, scorer: Scorer, symbol: int) -> Forecasts:
    [forecaster] = make_forecasters(options, market.listings, [symbol])
    forecaster.scorer, log = scorer, Rows(*_COLUMNS)
    for bar, others in _bars_and_others(options, market, symbol, bool(forecaster.peers)):
        if forecast := forecaster.step(*bar, others):
            log.add(*forecast, forecaster.volatility)
    refit = forecaster.refit if options.refit is None else None
    return Forecasts(log.table(), forecaster.latest.bars - len(log), forecaster.warmup, forecaster.refits, refit)


def _bars_and_others(
    options: ForecastOptions, market: MarketData, symbol: int, crossed: bool
) -> Iterator[tuple[Bar, Sequence[float]]]:
    if not crossed:
        yield from ((bar, ()) for bar in market.members[symbol].each())
        return
    # The legs of a spread join on the date, whenever their markets close.
    listings = list(map(Listing, market.symbols)) if options.trades_spread else market.listings
    cross = CrossReturns(listings, None if options.trades_spread else delay_between(options, listings))
    for bars in market.closings():
        cross.post(bars)
        if bar := bars[symbol]:
            yield bar, cross.moves(symbol)
