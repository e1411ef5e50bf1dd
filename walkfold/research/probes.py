"""The altered runs of an audit: other futures for the same past, and a record of what each run did."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.backtest import build_cerebro, tradable
from walkfold.bars import Bars
from walkfold.config import Config
from walkfold.engine import bt
from walkfold.feeds import load_bars
from walkfold.panel import Panel
from walkfold.result import Result

_MIRRORED_BARS = 63


def mirrored(panel: Panel, until: pd.Timestamp) -> Panel:
    """Turn every move after a time the other way, so that even a peek at the next bar's sign shows."""
    return Panel(
        tuple(
            _mirrored(bars, bars.times.searchsorted(until, "right") - 1)
            for bars in panel.members
            if bars.times[0] <= until
        )
    )


def _mirrored(bars: Bars, last: int) -> Bars:
    bars = bars.take(slice(last + 1 + _MIRRORED_BARS))
    future, square = np.arange(len(bars)) > last, bars.close[last] ** 2

    def other(own: Floats, source: Floats) -> Floats:
        # The nudge changes a future that stands still.
        return np.where(future, 1.0001 * square / source, own)

    prices: dict[str, Any] = {
        name: other(getattr(bars, name), getattr(bars, source)) for name, source in _OPPOSITES.items()
    }
    volume = np.where(future, 2 * bars.volume + 1, bars.volume)
    return replace(bars, raw_close=np.where(future, prices["close"], bars.raw_close), volume=volume, **prices)


_OPPOSITES = {"open": "open", "high": "low", "low": "high", "close": "close"}


@dataclass(frozen=True, eq=False)
class Trace:
    """A run's result, and everything that it knew or did by each close, indexed by time.

    `positions` has each symbol's value over equity, and `returns` what such a position makes from its fill to the next.
    """

    result: Result
    table: pd.DataFrame
    positions: pd.DataFrame
    returns: pd.DataFrame


class _Orders(bt.Analyzer):
    """Records positions, and orders when they are sent. A leak at the last shared bar reaches no fill."""

    def start(self) -> None:
        self.wanted: list[list[float]] = []
        self.held: list[list[float]] = []

    def next(self) -> None:
        pending = self.strategy.broker.pending
        self.held.append([self.strategy.getposition(data).size for data in self.datas])
        self.wanted.append([sum(one.executed.remsize for one in pending if one.data is data) for data in self.datas])


def trace(panel: Panel, config: Config, strategy: Any, prepare: Any) -> Trace:
    if prepare is not None:
        members = []
        for bars in panel.members:
            prepared = prepare(bars.to_frame().dropna(axis=1, how="all"))
            options = dict(prepared) if isinstance(prepared, Mapping) else {"data": prepared}
            members.append(load_bars({bars.symbol: options.pop("data")}, adjusted=True) if "data" in options else bars)
            config = config.changed(**options)
        panel = Panel(tuple(members))
    panel = tradable(config, panel)
    cerebro = build_cerebro(config, panel, strategy)
    cerebro.addanalyzer(_Orders)
    pnl, orders = cerebro.run()[0].analyzers
    result: Result = pnl.result
    tables = {}
    for bars, rows, wanted in zip(panel.members, panel.rows, np.array(orders.wanted).T, strict=True):
        table = pd.DataFrame({"close": bars.close, "open": bars.open}, panel.times[rows])
        if len(result.forecasts):
            own = result.forecasts[result.forecasts["symbol"] == bars.symbol].set_index("time")
            table = table.join(own[["forecast", "traded_forecast", "std", "weight"]])
        # No order follows the last bar of a series that ends before the others, which a cut can make of a gap.
        ended = (rows == rows[-1]) & (rows[-1] < len(panel) - 1)
        tables[bars.symbol] = table.assign(order=np.where(ended, np.inf, wanted[rows]))
    equity = {"": result.equity.set_index("time")[["equity"]]}
    closes = pd.DataFrame(panel.column("close"), panel.times, panel.symbols)
    solvent = equity[""]["equity"].where(lambda amount: amount > 0)
    positions = (closes * np.array(orders.held)).div(solvent, axis=0).reindex(solvent.index)
    quotes = np.log(pd.DataFrame(panel.column("open"), panel.times, panel.symbols).fillna(closes))
    returns = quotes.apply(lambda own: own.dropna().diff().shift(-1)).reindex(panel.times)
    return Trace(result, pd.concat(tables | equity, axis=1, sort=True), positions, returns)


def first_difference(one: pd.DataFrame, other: pd.DataFrame, until: pd.Timestamp) -> tuple[pd.Timestamp, str] | None:
    """Return the first bar up to `until` at which two traces differ, and in what."""
    one, other = one[:until], other[:until]
    one, other = (part[one.columns.union(other.columns, sort=False)] for part in one.align(other))
    # Sums may be taken in another order on another run; a leak changes far more than their last digits.
    differs = ~np.isclose(one.to_numpy(dtype=float), other.to_numpy(dtype=float), rtol=1e-9, atol=1e-13, equal_nan=True)
    differs &= ~(np.isinf(one) | np.isinf(other)).to_numpy()
    if not differs.any():
        return None
    row, column = np.argwhere(differs)[0]
    symbol, what = one.columns[column]
    name = f"{symbol}'s {what}" if symbol and len(one.columns.unique(0)) > 2 else what
    return one.index[row], f"{name} is {one.iat[row, column]:.8g} against {other.iat[row, column]:.8g}"
