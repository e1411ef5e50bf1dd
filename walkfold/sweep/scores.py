"""Trade cells on forecasts that are made already, and keep of each what the table and the tests of luck need."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.execution.actions import Track
from walkfold.feeds import MarketData
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import bars_per_year, wall_times, years_between
from walkfold.metrics import Performance
from walkfold.metrics.luck import BLOCKS
from walkfold.metrics.performance import MOMENTS, performance_figures
from walkfold.portfolio import TradingParams
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.weights import Parts, Targets
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.validators import Forecasts

if TYPE_CHECKING:
    from walkfold.portfolio.batch import SignalInputs

FIGURES = (*(field.name for field in fields(Performance)), "fills")
GROUPS = 16
# Curves are made a few at a time, so that they stay in the processor's cache.
_CURVE_CELLS = 120_000
_ACCOUNT_PARAMS = ("cash", "loan_bps", "no_trade_band", "cooldown")
_WEIGHT_PARAMS = [name for name in (*TradingParams._fields, "threshold_bps") if name not in _ACCOUNT_PARAMS]
_FEES = ["fee_per_unit", "min_fee", "impact", "slippage_varies"]


class Scores(NamedTuple):
    """What is kept of each cell's run.

    Attributes
    ----------
    figures : numpy.ndarray
        Shape (n_cells, len(FIGURES)).
    sums : numpy.ndarray
        The excess returns, summed over each block of bars, shape (n_cells, BLOCKS).
    squares : numpy.ndarray
        Their squares, summed over each group of blocks, shape (n_cells, GROUPS).
    """

    figures: Floats
    sums: Any
    squares: Any

    @classmethod
    def blank(cls, count: int) -> "Scores":
        """Return scores to fill in: NaN figures, and sums of zero."""
        return cls(
            figures=np.full((count, len(FIGURES)), np.nan),
            sums=np.zeros((count, BLOCKS), dtype=np.float32),
            squares=np.zeros((count, GROUPS), dtype=np.float32),
        )

    def take(self, cells: Any) -> "Scores":
        """Return some of the rows."""
        return Scores(*(table[cells] for table in self))

    @property
    def group_sums(self) -> Any:
        return self.sums.reshape(len(self.sums), GROUPS, -1).sum(axis=2)


def axis_column(name: str) -> str:
    """Return an option's heading in the table of cells. One named like a figure, as ``volatility``, gets a prefix."""
    return f"grid_{name}" if name in FIGURES else name


def block_edges(bars: int) -> Ints:
    """Return where each block starts among the scored bars, and their end. With few bars, some blocks are empty."""
    return np.arange(BLOCKS + 1) * bars // BLOCKS


class _Span(NamedTuple):
    """The closes from a cell's first decision on, and where each block of the scored bars starts among them."""

    edges: Ints
    years: float
    bars_per_year: float
    risk_free: Floats

    @classmethod
    def of(cls, config: Config, market: MarketData, n_closes: int, scored: pd.DatetimeIndex) -> "_Span":
        times = market.times[-n_closes:]
        block_starts = scored[block_edges(len(scored))[1:-1]]
        # The first return is the one into bar 1, so no block starts before that.
        edges = np.maximum(np.r_[1, times.searchsorted(block_starts), len(times)], 1)
        per_year = config.bars_per_year or bars_per_year(wall_times(market.times), len(market) - len(times))
        rates = load_rate(config.risk_free, config).at(times.as_unit("ns").asi8) / per_year
        return cls(edges, years_between(times[0].value, times[-1].value), per_year, rates)

    def score(self, count: int, step: int, trade: Callable[[slice], tuple[Floats, Floats]]) -> Scores:
        """Score cells, `step` at a time. For a slice of them, `trade` returns the curves and counts of fills."""
        from walkfold.sweep.kernels import measure

        scores = Scores.blank(count)
        moments = np.zeros(count, MOMENTS)
        fills, openings, finals = np.empty((3, count))
        for first in range(0, count, step):
            part = slice(first, first + step)
            curves, fills[part] = trade(part)
            measure(curves, self.risk_free, self.edges, moments[part], scores.sums[part], scores.squares[part])
            openings[part] = curves[:, 0]
            finals[part] = curves[:, -1]
        # As in a run, an account that never traded has no return beyond that of cash.
        for table in (moments["total"], moments["squares"], moments["squared_losses"], scores.sums, scores.squares):
            table[fills == 0] = 0
        figures = performance_figures(moments, finals / openings, self.years, self.bars_per_year)
        return scores._replace(figures=np.column_stack([finals, *figures.values(), fills]))


@dataclass(frozen=True, eq=False)
class Stage:
    """One model setting's forecasts, with all that scoring a cell on them needs.

    Attributes
    ----------
    inputs : SignalInputs
        What the built-in signals read at each close, from the first decision on.
    prices : Prices
        The prices on those bars.
    """

    inputs: "SignalInputs"
    prices: Prices
    _span: _Span

    @classmethod
    def of(
        cls, config: Config, market: MarketData, forecasts: Forecasts, scored: pd.DatetimeIndex, impact: bool
    ) -> "Stage":
        """Line up forecasts with the bars that are scored."""
        from walkfold.portfolio.batch import SignalInputs

        inputs = SignalInputs.of(config, market, forecasts.by_symbol)
        n_closes = len(inputs.status)
        times = market.times[-n_closes:]
        members = [(bars, config.fill) for bars in market.members]
        cash_rates = load_rate(config.rate_on_cash, config).at(times.as_unit("ns").asi8)
        prices = Prices.of(members, times, cash_rates, impact, config.trades_spread)
        return cls(inputs, prices, _Span.of(config, market, n_closes, scored))

    def replay(self, parts: Parts, settings: Records) -> Scores:
        """Score cells that share built-in parts, in the compiled ledger. Each has a record of `SETTINGS`.

        Many cells differ only in ways that leave their target weights alone. They are sorted to lie side by side, so
        that those weights are worked out once for all of them that are traded together.
        """
        from walkfold.execution.replay import replay
        from walkfold.portfolio.batch import target_weights

        status = self.inputs.status
        n_closes = len(status)
        symbol_shape = status.shape[1:]
        cells_at_once = max(_CURVE_CELLS // status.size, 1)
        curves = np.empty((cells_at_once, n_closes))
        # A cell keeps its settings from the first close to the last.
        stretch_edges = np.array([0, n_closes])

        keys = _weight_keys(settings)
        order = np.lexsort(keys)
        settings = settings[order]
        differs_from_previous = np.count_nonzero(np.diff(keys[:, order], prepend=0), axis=0) > 0

        def trade(part: slice) -> tuple[Floats, Floats]:
            is_new = differs_from_previous[part].copy()
            is_new[0] = True
            distinct = _widened(settings[part][is_new], symbol_shape)
            weights = target_weights(self.inputs, self.prices.bars, parts, distinct)
            weights_of_cell = is_new.cumsum() - 1
            targets = Targets(weights, weights_of_cell, status, self.inputs.due)
            accounts = _widened(settings[part], symbol_shape)[:, None]
            fills = replay(targets, self.prices, accounts, stretch_edges, curves)
            return curves[: len(is_new)], fills

        sorted_scores = self._span.score(len(settings), cells_at_once, trade)
        return sorted_scores.take(np.argsort(order))


def _weight_keys(settings: Records) -> Floats:
    """Return all the numbers that each cell's weights depend on, shape (n_numbers, n_cells)."""
    columns = [settings[name] for name in _WEIGHT_PARAMS]
    # Fees, and the cash that they are a share of, reach the weights only where they are added to the threshold.
    adds_fees = (settings["adds_fees"] > 0) & (sum(settings[name] for name in _FEES) > 0)
    columns += [np.where(adds_fees, settings[name], 0.0) for name in (*_FEES, "cash")]
    return np.hstack(columns).T


def _widened(settings: Records, shape: tuple[int, ...]) -> Records:
    """Give each symbol a column, where they all share one."""
    return np.array(np.broadcast_to(settings, (len(settings), *shape)), order="C")


def score_track(track: Track, config: Config, market: MarketData, scored: pd.DatetimeIndex) -> Scores:
    """Score one cell that only backtrader can run."""
    from walkfold.strategies import first_traded

    if config.strategy:
        start = scored[0]
    else:
        start, _ = first_traded(config, market)
    first_decision = max(market.times.searchsorted(start) - 1, 0)
    growth = track.growth[first_decision:]
    span = _Span.of(config, market, len(growth), scored)
    scores = span.score(count=1, step=1, trade=lambda _: (np.array([growth]), np.array([track.orders])))
    # Returns are measured without deposits, but the final equity includes them.
    scores.figures[0, FIGURES.index("final_equity")] = track.equity[-1]
    return scores
