"""Forecasts that were made all at once: kept, stored for many runs, and played back bar by bar."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.utils.arrays import Floats
from walkfold.validators.forecaster import Forecast, Forecaster, PriceState
from walkfold.validators.log import RefitLog
from walkfold.validators.warmup import Warmup

COLUMNS = (*Forecast._fields, "volatility")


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
    refits : RefitLog
        The record of every refit, oldest first. It is empty after `unpack`.
    refit : int, str or None
        The schedule that the bars settled on, where the options left that open.
    pool : Forecasts or None
        For a pooled model, the walk that has the warm-up and the refits, and no lines.
    """

    lines: Floats
    first_bar: int
    warmup: Warmup | None = None
    refits: RefitLog = field(default_factory=RefitLog.of)
    refit: int | str | None = None
    pool: "Forecasts | None" = None

    def column(self, name: str) -> Floats:
        """Return one column of `lines`, for every bar: NaN during the warm-up.

        Parameters
        ----------
        name : str
            A field of `Forecast`, or ``"volatility"``.
        """
        return np.concatenate([np.full(self.first_bar, np.nan), self.lines[:, COLUMNS.index(name)]])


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
        self.warmup, self.pool = forecasts.warmup, Playback(options, forecasts.pool) if forecasts.pool else None
        self.refit = forecasts.refit or options.refit
        self._forecasts, self._volatility = forecasts, 0.0

    @property
    def volatility(self) -> float:
        return self._volatility

    def log(self) -> RefitLog:
        return self._forecasts.refits

    def step(self, time: int, open_: float, close: float, others: Sequence[float] = ()) -> Forecast | None:
        latest = self.latest
        line = latest.bars - self._forecasts.first_bar
        latest.bars, latest.time, latest.close = latest.bars + 1, time, close
        if line < 0:
            return None
        *forecast, self._volatility = self._forecasts.lines[line].tolist()
        return Forecast(*forecast)
