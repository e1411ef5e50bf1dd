"""Bookkeeping from fills alone: positions, round trips and each cost.

Gross figures use each fill's price before slippage, so that every cost is counted once, by name.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.portfolio.exits import REASONS, SIGNAL
from walkfold.utils.arrays import Rows

# Fractional sizes that should cancel can leave this share of themselves behind.
_REMAINDER = 1e-9


class Fill(NamedTuple):
    """One execution.

    Attributes
    ----------
    bar, symbol : int
        Positions among the account's closes, and among its symbols.
    size : float
        Negative for a sale.
    price, quote : float
        The price after slippage, and before it.
    commission : float
        For the whole fill, in the account's currency.
    multiplier : float
        What one unit gains when the price rises by 1. It is 1 for shares.
    decided : float
        The symbol's previous close.
    reason : int
        The position in `REASONS` of why it was ordered.
    """

    bar: int
    symbol: int
    size: float
    price: float
    quote: float
    commission: float
    multiplier: float
    decided: float
    reason: int = SIGNAL


@dataclass(slots=True)
class _Trip:
    """A round trip: from flat, or a reversal, to flat or the next reversal."""

    symbol: int
    entry_bar: int
    multiplier: float
    side: float
    exit_bar: int = -1
    reason: int = -1
    position: float = 0.0
    average_quote: float = 0.0
    size: float = 0.0
    entered: float = 0.0
    entry_value: float = 0.0
    exited: float = 0.0
    exit_value: float = 0.0
    realised: float = 0.0
    unrealised: float = 0.0
    commission: float = 0.0
    slippage: float = 0.0
    borrow: float = 0.0

    def trade(self, size: float, fill: Fill) -> None:
        """Apply `size`, which is all or part of the fill and does not reverse the position."""
        self.commission += fill.commission * size / fill.size
        self.slippage += size * (fill.price - fill.quote) * self.multiplier
        if size * self.side > 0:
            self.average_quote += (fill.quote - self.average_quote) * size / (self.position + size)
            self.entered += abs(size)
            self.entry_value += abs(size) * fill.price
        else:
            self.realised -= size * (fill.quote - self.average_quote) * self.multiplier
            self.exited += abs(size)
            self.exit_value += abs(size) * fill.price
        self.position += size
        self.size = max(self.size, abs(self.position))

    def row(self) -> list[float]:
        return [getattr(self, name) for name in _TRIP_FIELDS]


_TRIP_FIELDS = tuple(field.name for field in fields(_Trip))


class Blotter:
    """Fills and round trips for several symbols in one account.

    Parameters
    ----------
    symbols : list of str
        The names, to which a fill refers by position.
    """

    def __init__(self, symbols: list[str]) -> None:
        self._symbols = np.array(symbols, dtype=object)
        self._fills = Rows(*Fill._fields)
        self._closed = Rows(*_TRIP_FIELDS)
        self._open: dict[int, _Trip] = {}

    def record(self, fill: Fill) -> None:
        """Log a fill, and open, change, close or reverse its symbol's round trip.

        Parameters
        ----------
        fill : Fill
            The next in time. A reversal shares its costs between the two round trips by size.
        """
        self._fills.add(*fill)
        left = fill.size
        trip = self._open.get(fill.symbol)
        if trip is not None and trip.side * left < 0 and abs(left) >= abs(trip.position) * (1 - _REMAINDER):
            left += trip.position
            trip.trade(-trip.position, fill)
            trip.exit_bar, trip.reason = fill.bar, fill.reason
            self._closed.add(*self._open.pop(fill.symbol).row())
            if abs(left) <= _REMAINDER * abs(fill.size):
                return
        if fill.symbol not in self._open:
            self._open[fill.symbol] = _Trip(fill.symbol, fill.bar, fill.multiplier, 1.0 if left > 0 else -1.0)
        self._open[fill.symbol].trade(left, fill)

    def charge_borrow(self, symbol: int, amount: float) -> None:
        """Charge the position that was held into this bar. Call it before recording the bar's fills.

        Parameters
        ----------
        symbol : int
            Its position among the symbols. Nothing is charged if it is not held.
        amount : float
            The cost, in the account's currency.
        """
        if symbol in self._open:
            self._open[symbol].borrow += amount

    def positions(self) -> list[tuple[int, float]]:
        """List each symbol that is held, with its signed size times its multiplier."""
        return [(symbol, trip.position * trip.multiplier) for symbol, trip in self._open.items()]

    def fills(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        """Return the fills, laid out as fills.csv.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            The time of each bar to which a fill may refer.
        """
        log = self._fills.columns()
        return pd.DataFrame(
            {
                "time": times[log["bar"].astype(np.int64)],
                "symbol": self._symbols[log["symbol"].astype(np.int64)],
                "size": log["size"],
                "price": log["price"],
                "commission": log["commission"],
                "slippage": log["size"] * (log["price"] - log["quote"]) * log["multiplier"] + 0.0,
                "delay": np.nan_to_num(log["size"] * (log["quote"] - log["decided"]) * log["multiplier"]) + 0.0,
                "value": np.abs(log["size"]) * log["price"] * log["multiplier"],
            },
            copy=False,
        )

    def trades(self, times: pd.DatetimeIndex, closes: list[float]) -> pd.DataFrame:
        """Return the round trips, then those still open, valued at each symbol's last close.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            The time of each bar. Those that share a time count as one, and an open round trip counts up to the last.
        closes : list of float
            The last close of each symbol.
        """
        still_open = Rows(*_TRIP_FIELDS)
        for symbol, trip in self._open.items():
            unrealised = trip.position * (closes[symbol] - trip.average_quote) * trip.multiplier
            still_open.add(*replace(trip, unrealised=unrealised).row())
        closed, held = self._closed.columns(), still_open.columns()
        log = {name: np.concatenate([closed[name], held[name]]) for name in _TRIP_FIELDS}
        entry, exit_ = log["entry_bar"].astype(np.int64), log["exit_bar"].astype(np.int64)
        gross = log["realised"] + log["unrealised"]
        numbers = times.factorize()[0]
        return pd.DataFrame(
            {
                "symbol": self._symbols[log["symbol"].astype(np.int64)],
                "side": np.array(["short", "long"], dtype=object)[(log["side"] > 0).astype(np.int64)],
                "entry_time": times[entry],
                "exit_time": times[exit_].where(exit_ >= 0),
                "bars": numbers[exit_] - numbers[entry],
                "size": log["size"],
                "entry_price": log["entry_value"] / log["entered"],
                "exit_price": log["exit_value"] / np.where(log["exited"] > 0, log["exited"], np.nan),
                **{name: log[name] for name in ("realised", "unrealised", "commission", "slippage", "borrow")},
                "net": gross - log["commission"] - log["slippage"] - log["borrow"],
                "exit_reason": np.array([*REASONS, ""], dtype=object)[log["reason"].astype(np.int64)],
            },
            copy=False,
        )
