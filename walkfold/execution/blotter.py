"""Bookkeeping from fills alone: positions, round trips and each cost.

Gross figures use each fill's price before slippage, so that every cost is counted once, by name.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.portfolio.exits import REASONS, SIGNAL, STOP_LOSS, TRAILING_STOP
from walkfold.utils.arrays import Floats, Rows

# Fractional sizes that should cancel can leave this share of themselves behind.
_REMAINDER = 1e-9
STOP_ENTRY = "stop-entry"
STOPS = (REASONS[STOP_LOSS], REASONS[TRAILING_STOP], STOP_ENTRY)
"""The reasons of fills that a stop order made."""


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
        The symbol's previous close or, for a stop, its level.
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


ENTRY = (*Fill._fields, "held", "borrow")
"""What is logged of a fill: also the position before it, and what that cost to borrow since the fill before."""


class Blotter:
    """Fills and round trips for several symbols in one account.

    Attributes
    ----------
    borrow : list of float
        For each symbol, the cost of borrowing since its latest fill.
    """

    def __init__(self, symbols: list[str]) -> None:
        self._symbols = symbols
        self._entries = Rows(*ENTRY)
        self._held: dict[int, tuple[float, float]] = {}
        self.borrow = [0.0] * len(symbols)

    def record(self, fill: Fill) -> None:
        """Log a fill."""
        held, _ = self._held.pop(fill.symbol, (0.0, 0.0))
        self._entries.add(*fill, held, self.borrow[fill.symbol])
        self.borrow[fill.symbol] = 0.0
        if abs(held + fill.size) > _REMAINDER * abs(fill.size):
            self._held[fill.symbol] = (held + fill.size, fill.multiplier)

    def charge_borrow(self, symbol: int, amount: float) -> None:
        """Charge the position that was held into this bar. Call it before recording the bar's fills.

        Parameters
        ----------
        symbol : int
            Its position among the symbols. Nothing is charged if it is not held.
        """
        if symbol in self._held:
            self.borrow[symbol] += amount

    def positions(self) -> list[tuple[int, float]]:
        """List each symbol that is held, with its signed size times its multiplier."""
        return [(symbol, size * multiplier) for symbol, (size, multiplier) in self._held.items()]

    def books(
        self, times: pd.DatetimeIndex, closes: Sequence[float], planned: bool
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the fills and the round trips so far."""
        return books(self._symbols, self._entries.table(), times, closes, self.borrow, planned)


def books(
    symbols: list[str],
    entries: Floats,
    times: pd.DatetimeIndex,
    closes: Sequence[float],
    borrow: Sequence[float],
    planned: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of fills.csv and trades.csv.

    Parameters
    ----------
    entries : numpy.ndarray
        A row of `ENTRY` for each fill, oldest first.
    times : pandas.DatetimeIndex
        The time of each bar. Those that share a time count as one, and an open round trip counts up to the last.
    closes, borrow : sequence of float
        For each symbol: its last close, and the cost of borrowing since its latest fill.
    planned : bool
        Whether a bar's orders were planned together, so that their sequence means nothing. Sales are then listed
        first, covers next and purchases last, whichever engine filled them.
    """
    log = dict(zip(ENTRY, entries.T, strict=True))
    if planned and len(symbols) > 1 and len(entries):
        order = _usual_order(log)
        log = {name: column[order] for name, column in log.items()}
    names, size = pd.Index(symbols), log["size"]
    trades = _round_trips(log, names, times, np.array(closes), np.array(borrow))
    fills = {
        "time": times[log["bar"].astype(np.int64)],
        "symbol": names.take(log["symbol"].astype(np.int64)),
        "size": size.copy(),
        "price": log["price"].copy(),
        "commission": log["commission"].copy(),
        "slippage": size * (log["price"] - log["quote"]) * log["multiplier"] + 0.0,
        "delay": np.nan_to_num(size * (log["quote"] - log["decided"]) * log["multiplier"]) + 0.0,
        "value": np.abs(size) * log["price"] * log["multiplier"],
        "reason": _reasons(log),
    }
    return pd.DataFrame(fills, copy=False), trades


def _reasons(log: dict[str, Any]) -> pd.Index:
    """Name why each order was sent. A stop that adds to a position, or opens one, limits no loss."""
    codes = log["reason"].astype(np.int64)
    is_entry = np.isin(codes, [STOP_LOSS, TRAILING_STOP]) & (log["held"] * log["size"] >= 0)
    return pd.Index([*REASONS, STOP_ENTRY]).take(np.where(is_entry, len(REASONS), codes))


def _usual_order(log: dict[str, Any]) -> Any:
    bar, symbol, size, held = (log[name] for name in ("bar", "symbol", "size", "held"))
    by_symbol = np.lexsort((symbol, bar))
    is_first = np.r_[True, (np.diff(bar[by_symbol]) != 0) | (np.diff(symbol[by_symbol]) != 0)]
    numbers, turns = np.arange(len(bar)), np.empty(len(bar), np.int64)
    turns[by_symbol] = numbers - np.maximum.accumulate(numbers * is_first)
    return np.lexsort((symbol, np.where(size > 0, 1 + (held + size > 0), 0), turns, bar))


def _legs(log: dict[str, Any]) -> dict[str, Any]:
    """Split each reversal into the part that closes and the part that opens, and sort the parts by symbol."""
    size, held = log["size"], log["held"]
    closes = (held * size < 0) & (np.abs(size) >= np.abs(held) * (1 - _REMAINDER))
    reverses = closes & (np.abs(held + size) > _REMAINDER * np.abs(size))
    by_symbol = np.argsort(log["symbol"], kind="stable")
    fill = by_symbol.repeat(1 + reverses[by_symbol])
    is_rest = np.diff(fill, prepend=-1) == 0
    ends = closes[fill] & ~is_rest
    before = np.where(is_rest, 0.0, held[fill])
    part = np.where(ends, -before, size[fill] + held[fill] * is_rest)
    return {"fill": fill, "size": part, "after": before + part, "opens": before == 0, "ends": ends, "is_rest": is_rest}


def _round_trips(
    log: dict[str, Any], names: pd.Index, times: pd.DatetimeIndex, closes: Floats, borrow: Floats
) -> pd.DataFrame:
    """A round trip goes from flat, or a reversal, to flat or the next reversal. Those still open come last."""
    legs = _legs(log)
    fill, size, firsts = legs["fill"], legs["size"], np.flatnonzero(legs["opens"])
    trip, lasts = legs["opens"].cumsum() - 1, np.append(firsts[1:], len(size))[: len(firsts)] - 1
    price, quote, opening, closing = log["price"][fill], log["quote"][fill], fill[firsts], fill[lasts]
    symbol, multiplier, side = (
        log["symbol"][opening].astype(np.int64),
        log["multiplier"][opening],
        np.sign(size[firsts]),
    )
    is_closed, entered = legs["ends"][lasts], np.maximum(size * side[trip], 0.0)
    exited = np.abs(size) - entered

    def total(values: Floats) -> Floats:
        return np.bincount(trip, values, len(firsts)).astype(np.float64)

    realised, unrealised = -total(size * quote) * multiplier, np.zeros(len(firsts))
    for row in np.flatnonzero(~is_closed).tolist():
        part = slice(firsts[row], lasts[row] + 1)
        gain, average = _at_average_cost(size[part].tolist(), quote[part].tolist())
        realised[row] = gain * multiplier[row]
        unrealised[row] = legs["after"][lasts[row]] * (closes[symbol[row]] - average) * multiplier[row]
    costs = {
        "commission": total(log["commission"][fill] * size / log["size"][fill]),
        "slippage": total(size * (price - quote)) * multiplier,
        "borrow": total(log["borrow"][fill] * ~legs["is_rest"]) + borrow[symbol] * ~is_closed,
    }
    left, largest = total(exited), np.maximum.reduceat(np.abs(legs["after"]), firsts)
    entry_price, exit_price = (
        total(entered * price) / total(entered),
        total(exited * price) / np.where(left > 0, left, np.nan),
    )
    # These are twice as long as the table, which can have their memory.
    del legs, fill, size, price, quote, entered, exited
    entry, exit_ = log["bar"][opening].astype(np.int64), np.where(is_closed, log["bar"][closing], -1).astype(np.int64)
    numbers = np.cumsum(np.diff(times.asi8, prepend=0) != 0)
    table: dict[str, Any] = {
        "symbol": names.take(symbol),
        "side": pd.Index(["short", "long"]).take((side > 0).astype(np.int64)),
        "entry_time": times[entry],
        "exit_time": times[exit_].where(is_closed),
        "bars": numbers[exit_] - numbers[entry],
        "size": largest,
        "entry_price": entry_price,
        "exit_price": exit_price,
        "realised": realised + 0.0,
        "unrealised": unrealised,
        **costs,
        "net": realised + unrealised - costs["commission"] - costs["slippage"] - costs["borrow"],
        "exit_reason": pd.Index([*REASONS, ""]).take(np.where(is_closed, log["reason"][closing], -1).astype(np.int64)),
    }
    order = np.argsort(np.where(is_closed, closing, len(log["size"]) + opening), kind="stable")
    return pd.DataFrame({name: table.pop(name)[order] for name in list(table)}, copy=False)


def _at_average_cost(sizes: list[float], quotes: list[float]) -> tuple[float, float]:
    """Return what the fills of an open round trip have realised for each unit of multiplier, and its average cost."""
    position = average = realised = 0.0
    for size, quote in zip(sizes, quotes, strict=True):
        if size * sizes[0] > 0:
            average += (quote - average) * size / (position + size)
        else:
            realised -= size * (quote - average)
        position += size
    return realised, average
