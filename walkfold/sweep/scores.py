"""Run cells on a tape, and keep of each what the table and the tests of luck need."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import build_cerebro
from walkfold.config import Config
from walkfold.feeds import MarketData
from walkfold.feeds.times import bars_per_year, wall_times, years_between
from walkfold.metrics import Performance
from walkfold.portfolio import TradingParams
from walkfold.portfolio.signals import BUILT_IN
from walkfold.sweep.tape import Prices, Tape
from walkfold.utils.arrays import Floats, Ints

FIGURES = (*(field.name for field in fields(Performance)), "fills")
BLOCKS, GROUPS = 256, 16
# Curves are made a few at a time, so that they stay in the processor's cache.
_CURVE_CELLS = 120_000


class Scores(NamedTuple):
    """A line for each cell: its `FIGURES`, its excess returns summed by block, and their squares summed by group."""

    figures: Floats
    sums: Any
    squares: Any

    @classmethod
    def blank(cls, count: int) -> "Scores":
        blocks = (np.zeros((count, width), dtype=np.float32) for width in (BLOCKS, GROUPS))
        return cls(np.full((count, len(FIGURES)), np.nan), *blocks)

    def take(self, cells: Any) -> "Scores":
        return Scores(*(table[cells] for table in self))

    def figure(self, name: str) -> Floats:
        return self.figures[:, FIGURES.index(name)]

    @property
    def group_sums(self) -> Any:
        return self.sums.reshape(len(self.sums), GROUPS, -1).sum(axis=2)


def block_edges(bars: int) -> Ints:
    """Return where each block starts among the scored bars, and their end. With few bars, some blocks are empty."""
    return np.arange(BLOCKS + 1) * bars // BLOCKS


@dataclass(frozen=True, eq=False)
class Stage:
    """A tape with all that scoring a cell on it needs."""

    tape: Tape
    prices: Prices
    edges: Ints
    years: float
    bars_per_year: float

    @classmethod
    def of(cls, tape: Tape, market: MarketData, scored: pd.DatetimeIndex, config: Config) -> "Stage":
        times = market.times[-len(tape.status) :]
        edges = np.r_[1, times.searchsorted(scored[block_edges(len(scored))[1:-1]]), len(times)]
        years = years_between(times[0].value, times[-1].value)
        per_year = config.bars_per_year or bars_per_year(wall_times(market.times), len(market) - len(times))
        return cls(tape, Prices.of(market).last(len(times)), np.maximum(edges, 1), years, per_year)

    def replay(self, signal: str, terms: Floats) -> Scores:
        """Score cells in the compiled ledger."""
        from walkfold.sweep import kernels

        replay = kernels.replay_one if kernels.is_plain(terms, self.tape.status.shape[1]) else kernels.replay
        scores, step = Scores.blank(len(terms)), max(_CURVE_CELLS // len(self.tape.status), 1)
        curves, (fills, finals) = np.empty((step, len(self.tape.status))), np.empty((2, len(terms)))
        moments, rates = np.empty((len(terms), 6)), self._rates(terms)
        for at in range(0, len(terms), step):
            part, some = slice(at, at + step), curves[: len(terms) - at]
            replay(self.tape, self.prices, list(BUILT_IN).index(signal), terms[part], some, fills[part])
            kernels.measure(some, rates[part], self.edges, moments[part], scores.sums[part], scores.squares[part])
            finals[part] = some[:, -1]
        return scores._replace(figures=self._figures(terms, finals, moments, fills))

    def through_cerebro(self, config: Config, market: MarketData) -> Scores:
        """Score one cell whose signal only Python can run."""
        from walkfold.sweep import kernels

        result = (
            build_cerebro(config, market, recordings=self.tape.recordings(config, market)).run()[0].analyzers[0].result
        )
        curves, terms = np.array([result.equity["equity"]]), np.array([TradingParams.of(config)])
        scores, moments = Scores.blank(1), np.empty((1, 6))
        kernels.measure(curves, self._rates(terms), self.edges, moments, scores.sums, scores.squares)
        fills = np.array([result.summary.orders.filled])
        return scores._replace(figures=self._figures(terms, curves[:, -1], moments, fills))

    def _rates(self, terms: Floats) -> Floats:
        return terms[:, TradingParams._fields.index("risk_free")] / self.bars_per_year

    def _figures(self, terms: Floats, finals: Floats, moments: Floats, fills: Floats) -> Floats:
        """Work out what `Performance.of` does, for many cells at once, with NaN for its None."""
        n, total, squares, losses, depth, length = moments.T
        growth, root = finals / terms[:, TradingParams._fields.index("cash")], np.sqrt(self.bars_per_year)
        with np.errstate(all="ignore"):
            variance = (squares - total**2 / n) / (n - 1)
            spread = np.sqrt(np.where(variance < 1e-9 * squares / n, 0, variance))
            mean = np.where(spread > 1e-14, total / n * root, np.nan)
            cagr = np.expm1(np.log(np.where(growth > 0, growth, np.nan)) / self.years)
            ratios = (mean / spread, mean / np.sqrt(losses / n), cagr / -depth)
            table = np.column_stack([finals, growth - 1, cagr, spread * root, *ratios, depth, length, fills])
        return np.where(np.isfinite(table), table, np.nan)
