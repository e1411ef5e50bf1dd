"""Trade cells on forecasts that are made already, and keep of each what the table and the tests of luck need."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions, Config
from walkfold.feeds import MarketData
from walkfold.feeds.market import Prices
from walkfold.feeds.times import bars_per_year, wall_times, years_between
from walkfold.metrics import Performance
from walkfold.metrics.performance import MOMENTS, performance_figures
from walkfold.portfolio import TradingParams
from walkfold.portfolio.params import as_records
from walkfold.strategies import run_cerebro
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.validators import Forecasts

if TYPE_CHECKING:
    from walkfold.portfolio.batch import SignalInputs

FIGURES = (*(field.name for field in fields(Performance)), "fills")
BLOCKS, GROUPS = 256, 16
# Curves are made a few at a time, so that they stay in the processor's cache.
_CURVE_CELLS = 120_000
_WEIGHT_PARAMS = [name for name in TradingParams._fields if name not in (*AccountOptions.model_fields, "lot")]


class Scores(NamedTuple):
    """What is kept of each cell's run, a line to a cell.

    Attributes
    ----------
    figures : numpy.ndarray
        A column for each of `FIGURES`.
    sums : numpy.ndarray
        The excess returns, summed over each of `BLOCKS` stretches of bars.
    squares : numpy.ndarray
        Their squares, summed over each of `GROUPS` longer stretches.
    """

    figures: Floats
    sums: Any
    squares: Any

    @classmethod
    def blank(cls, count: int) -> "Scores":
        """Return scores to fill in: NaN figures, and sums of zero.

        Parameters
        ----------
        count : int
            The number of lines.
        """
        blocks = (np.zeros((count, width), dtype=np.float32) for width in (BLOCKS, GROUPS))
        return cls(np.full((count, len(FIGURES)), np.nan), *blocks)

    def take(self, cells: Any) -> "Scores":
        """Return some of the lines.

        Parameters
        ----------
        cells : numpy.ndarray
            Their numbers, in the order wanted.
        """
        return Scores(*(table[cells] for table in self))

    @property
    def group_sums(self) -> Any:
        return self.sums.reshape(len(self.sums), GROUPS, -1).sum(axis=2)


def block_edges(bars: int) -> Ints:
    """Return where each block starts among the scored bars, and their end. With few bars, some blocks are empty.

    Parameters
    ----------
    bars : int
        How many bars are scored.
    """
    return np.arange(BLOCKS + 1) * bars // BLOCKS


@dataclass(frozen=True, eq=False)
class Stage:
    """One model setting's forecasts, with all that scoring a cell on them needs.

    Attributes
    ----------
    inputs : SignalInputs
        What the built-in signals read at each close, from the first decision on.
    prices : Prices
        The prices on those bars.
    edges : numpy.ndarray
        Where each block of the scored bars starts among those.
    years : float
        The time from the first of those bars to the last.
    bars_per_year : float
        Turns figures per bar into yearly ones.
    """

    inputs: "SignalInputs"
    prices: Prices
    edges: Ints
    years: float
    bars_per_year: float

    @classmethod
    def of(cls, config: Config, market: MarketData, forecasts: list[Forecasts], scored: pd.DatetimeIndex) -> "Stage":
        """Line up forecasts with the bars that are scored.

        Parameters
        ----------
        config : Config
            The options that made the forecasts.
        market : MarketData
            The prices that they were made from, warm-up included.
        forecasts : list of Forecasts
            As `make_forecasts` returns them.
        scored : pandas.DatetimeIndex
            The bars on which every cell of the sweep is scored.
        """
        from walkfold.portfolio.batch import SignalInputs

        inputs = SignalInputs.of(config, market, forecasts)
        times = market.times[-len(inputs.status) :]
        edges = np.r_[1, times.searchsorted(scored[block_edges(len(scored))[1:-1]]), len(times)]
        years = years_between(times[0].value, times[-1].value)
        per_year = config.bars_per_year or bars_per_year(wall_times(market.times), len(market) - len(times))
        return cls(inputs, market.prices(times), np.maximum(edges, 1), years, per_year)

    def replay(self, signal: int, settings: Records) -> Scores:
        """Score cells that share a built-in signal, in the compiled ledger.

        Parameters
        ----------
        signal : int
            Its position in `BUILT_IN`.
        settings : numpy.ndarray
            A record of `TradingParams` for each cell.
        """
        from walkfold.execution.replay import replay
        from walkfold.portfolio.batch import Targets, target_weights

        status = self.inputs.status
        curves, starts = np.empty((max(_CURVE_CELLS // status.size, 1), len(status))), np.array([0, len(status)])
        # Cells with the same weights are put side by side.
        keys = np.array([settings[name] for name in _WEIGHT_PARAMS])
        order = np.lexsort(keys)
        settings = settings[order]
        differs = np.count_nonzero(np.diff(keys[:, order], prepend=0), axis=0) > 0

        def trade(part: slice) -> tuple[Floats, Floats]:
            is_new = differs[part].copy()
            is_new[0] = True
            targets = Targets(target_weights(self.inputs, signal, settings[part][is_new]), is_new.cumsum() - 1, status)
            return curves[: len(is_new)], replay(targets, self.prices, settings[part].reshape(-1, 1), starts, curves)

        return self._score(settings, len(curves), trade).take(np.argsort(order))

    def through_cerebro(self, config: Config, market: MarketData, forecasts: list[Forecasts]) -> Scores:
        """Score one cell whose signal only Python can run.

        Parameters
        ----------
        config : Config
            The cell's options, with the user's code loaded.
        market : MarketData
            The prices that this stage was made from.
        forecasts : list of Forecasts
            The forecasts that this stage was made from.
        """
        result = run_cerebro(config, market, forecasts)
        traded = np.array([result.equity["equity"]]), np.array([result.summary.orders.filled])
        return self._score(as_records([TradingParams.of(config)]), 1, lambda _: traded)

    def _score(self, settings: Records, step: int, trade: Callable[[slice], tuple[Floats, Floats]]) -> Scores:
        from walkfold.sweep.kernels import measure

        scores, moments = Scores.blank(len(settings)), np.zeros(len(settings), MOMENTS)
        fills, finals = np.empty((2, len(settings)))
        rates = settings["risk_free"] / self.bars_per_year
        for first in range(0, len(settings), step):
            part = slice(first, first + step)
            curves, fills[part] = trade(part)
            measure(curves, rates[part], self.edges, moments[part], scores.sums[part], scores.squares[part])
            finals[part] = curves[:, -1]
        figures = performance_figures(moments, finals / settings["cash"], self.years, self.bars_per_year)
        return scores._replace(figures=np.column_stack([finals, *figures.values(), fills]))
