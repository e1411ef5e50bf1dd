"""The altered runs of an audit: other futures for the same past, and a record of what each run did."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.backtest import build_cerebro
from walkfold.bars import Bars
from walkfold.config import Config
from walkfold.engine import bt
from walkfold.feeds import load_bars
from walkfold.result import Result

_MIRRORED_BARS = 63


def cut(bars: Bars, last: int) -> Bars:
    """End the data at bar `last`."""
    return bars.take(slice(last + 1))


def mirrored(bars: Bars, last: int) -> Bars:
    """Turn every move after bar `last` the other way, so that even a peek at the next bar's sign shows."""
    bars = cut(bars, last + _MIRRORED_BARS)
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


def decoy(bars: Bars, seed: int) -> Bars:
    """Give the same times a random walk that owes nothing to the real prices but their volatility."""
    returns = np.random.default_rng([seed, 1]).normal(0, np.diff(np.log(bars.close)).std() or 0.01, len(bars))
    close = bars.close[0] * np.exp(returns.cumsum())
    open_ = np.where(np.isnan(bars.open), np.nan, close * np.exp(-0.8 * returns))
    prices = {"open": open_, "high": np.fmax(open_, close), "low": np.fmin(open_, close), "close": close}
    return replace(bars, raw_close=close, volume=np.full(len(bars), np.nanmax(bars.volume, initial=0)), **prices)


@dataclass(frozen=True, eq=False)
class Trace:
    """A run's result, and everything that it knew or did by each close, indexed by time."""

    result: Result
    table: pd.DataFrame


class _Orders(bt.Analyzer):
    """Records orders when they are sent. A leak at the last shared bar reaches no fill."""

    def start(self) -> None:
        self.wanted: list[float] = []

    def next(self) -> None:
        self.wanted.append(sum(order.executed.remsize for order in self.strategy.broker.pending))


def trace(bars: Bars, config: Config, strategy: Any, prepare: Any) -> Trace:
    if prepare is not None:
        prepared = prepare(bars.to_frame().dropna(axis=1, how="all"))
        options = dict(prepared) if isinstance(prepared, Mapping) else {"data": prepared}
        if "data" in options:
            bars = load_bars({bars.symbol: options.pop("data")}, adjusted=True)
        config = config.changed(**options)
    cerebro = build_cerebro(config, bars, strategy)
    cerebro.addanalyzer(_Orders)
    pnl, orders = cerebro.run()[0].analyzers
    result: Result = pnl.result
    table = pd.DataFrame({"close": bars.close, "open": bars.open, "order": orders.wanted}, bars.times)
    if len(result.forecasts):
        decided = result.forecasts.set_index("time")[["forecast", "traded_forecast", "std", "weight"]]
        table = table[["close", "open"]].join(decided).assign(order=table["order"])
    return Trace(result, table.join(result.equity.set_index("time")["equity"]))


def first_difference(one: pd.DataFrame, other: pd.DataFrame, until: pd.Timestamp) -> tuple[pd.Timestamp, str] | None:
    """Return the first bar up to `until` at which two traces differ, and in what."""
    one, other = one[:until].align(other[:until])
    # Sums may be taken in another order on another run; a leak changes far more than their last digits.
    differs = ~np.isclose(one.to_numpy(dtype=float), other.to_numpy(dtype=float), rtol=1e-9, atol=1e-13, equal_nan=True)
    if not differs.any():
        return None
    row, column = np.argwhere(differs)[0]
    return one.index[row], f"{one.columns[column]} is {one.iat[row, column]:.8g} against {other.iat[row, column]:.8g}"
