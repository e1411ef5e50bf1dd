"""Trade cells on forecasts that are made already, and keep of each what the table and the tests of luck need."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.feeds import MarketData
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import bars_per_year, wall_times, years_between
from walkfold.metrics import Performance
from walkfold.metrics.luck import BLOCKS
from walkfold.metrics.performance import MOMENTS, performance_figures
from walkfold.portfolio import TradingParams
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.weights import Parts
from walkfold.strategies.cerebro import Track, first_traded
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
_FEES = ["fee_per_unit", "min_fee", "impact"]


class Scores(NamedTuple):
    """What is kept of each cell's run, a row to a cell.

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
        """Return scores to fill in: NaN figures, and sums of zero."""
        blocks = (np.zeros((count, width), dtype=np.float32) for width in (BLOCKS, GROUPS))
        return cls(np.full((count, len(FIGURES)), np.nan), *blocks)

    def take(self, cells: Any) -> "Scores":
        """Return some of the rows."""
        return Scores(*(table[cells] for table in self))

    @property
    def group_sums(self) -> Any:
        return self.sums.reshape(len(self.sums), GROUPS, -1).sum(axis=2)


def axis_column(name: str) -> str:
    """Return the heading of an axis in the table of cells.

    Parameters
    ----------
    name : str
        The option's. One that a figure has too, as ``volatility`` does, gets a prefix.
    """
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
    def of(cls, config: Config, market: MarketData, closes: int, scored: pd.DatetimeIndex) -> "_Span":
        times = market.times[-closes:]
        edges = np.r_[1, times.searchsorted(scored[block_edges(len(scored))[1:-1]]), len(times)]
        per_year = config.bars_per_year or bars_per_year(wall_times(market.times), len(market) - len(times))
        rates = load_rate(config.risk_free, config).at(times.as_unit("ns").asi8) / per_year
        return cls(np.maximum(edges, 1), years_between(times[0].value, times[-1].value), per_year, rates)

    def score(self, count: int, step: int, trade: Callable[[slice], tuple[Floats, Floats]]) -> Scores:
        """Score cells, `step` at a time. For a slice of them, `trade` returns the curves and counts of fills."""
        from walkfold.sweep.kernels import measure

        scores, moments = Scores.blank(count), np.zeros(count, MOMENTS)
        fills, openings, finals = np.empty((3, count))
        for first in range(0, count, step):
            part = slice(first, first + step)
            curves, fills[part] = trade(part)
            measure(curves, self.risk_free, self.edges, moments[part], scores.sums[part], scores.squares[part])
            openings[part], finals[part] = curves[:, 0], curves[:, -1]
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
        closes = len(inputs.status)
        times, members = market.times[-closes:], [(bars, config.fill) for bars in market.members]
        cash_rates = load_rate(config.rate_on_cash, config).at(times.as_unit("ns").asi8)
        prices = Prices.of(members, times, cash_rates, impact, config.trades_spread)
        return cls(inputs, prices, _Span.of(config, market, closes, scored))

    def replay(self, parts: Parts, settings: Records) -> Scores:
        """Score cells that share built-in parts, in the compiled ledger. Each has a record of `SETTINGS`."""
        from walkfold.execution.replay import replay
        from walkfold.portfolio.batch import Targets, target_weights

        status = self.inputs.status
        curves, starts = np.empty((max(_CURVE_CELLS // status.size, 1), len(status))), np.array([0, len(status)])
        # Cells with the same weights are put side by side.
        keys = _weight_keys(settings)
        order = np.lexsort(keys)
        settings, shape = settings[order], status.shape[1:]
        differs = np.count_nonzero(np.diff(keys[:, order], prepend=0), axis=0) > 0

        def trade(part: slice) -> tuple[Floats, Floats]:
            is_new = differs[part].copy()
            is_new[0] = True
            weights = target_weights(self.inputs, self.prices.bars, parts, _widened(settings[part][is_new], shape))
            targets = Targets(weights, is_new.cumsum() - 1, status, self.inputs.due)
            accounts = _widened(settings[part], shape)[:, None]
            return curves[: len(is_new)], replay(targets, self.prices, accounts, starts, curves)

        return self._span.score(len(settings), len(curves), trade).take(np.argsort(order))


def _weight_keys(settings: Records) -> Floats:
    """Return a column for each cell, of all the numbers that its weights depend on."""
    has_fees = settings["adds_fees"] * sum(settings[name] for name in _FEES) > 0
    columns = [settings[name] for name in _WEIGHT_PARAMS] + [settings[name] * has_fees for name in (*_FEES, "cash")]
    return np.hstack(columns).T


def _widened(settings: Records, shape: tuple[int, ...]) -> Records:
    """Give each symbol a column, where they all share one."""
    return np.array(np.broadcast_to(settings, (len(settings), *shape)), order="C")


def score_track(track: Track, config: Config, market: MarketData, scored: pd.DatetimeIndex) -> Scores:
    """Score one cell that only backtrader can run."""
    start = scored[0] if config.strategy else first_traded(config, market)[0]
    growth = track.growth[max(market.times.searchsorted(start) - 1, 0) :]
    traded = np.array([growth]), np.array([track.orders])
    scores = _Span.of(config, market, len(growth), scored).score(1, 1, lambda _: traded)
    scores.figures[0, FIGURES.index("final_equity")] = track.equity[-1]
    return scores
