"""Bookkeeping from fills alone: positions, round trips and each cost.

Gross figures use each fill's price before slippage, so that every cost is counted once, by name.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.portfolio.exits import REASONS, SIGNAL, STOP_LOSS, TRAILING_STOP
from walkfold.utils.arrays import Bools, Floats, Ints, Rows

# Fractional sizes that should cancel can leave this share of themselves behind.
_REMAINDER = 1e-9
STOP_ENTRY = "stop-entry"
STOPS = (REASONS[STOP_LOSS], REASONS[TRAILING_STOP], STOP_ENTRY)
"""The reasons of fills that a stop order made."""
# The order in which a bar's planned fills are listed.
_SALE, _COVER, _PURCHASE = range(3)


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
"""The columns of the log: a fill, the position before it, and that position's borrow cost since the previous fill."""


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
        # The size and the multiplier of each open position, by symbol.
        self._held: dict[int, tuple[float, float]] = {}
        self.borrow = [0.0] * len(symbols)

    def record(self, fill: Fill) -> None:
        """Log a fill."""
        held, _ = self._held.pop(fill.symbol, (0.0, 0.0))
        self._entries.add(*fill, held, self.borrow[fill.symbol])
        self.borrow[fill.symbol] = 0.0
        position = held + fill.size
        if abs(position) > _REMAINDER * abs(fill.size):
            self._held[fill.symbol] = (position, fill.multiplier)

    def charge_borrow(self, symbol: int, amount: float) -> None:
        """Charge the position that was held into this bar, if any. Call it before recording the bar's fills."""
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
        order = _planned_order(log)
        log = {name: column[order] for name, column in log.items()}
    names = pd.Index(symbols)
    trades = _round_trips(log, names, times, np.array(closes), np.array(borrow))
    size = log["size"]
    # Adding 0.0 turns -0.0 into 0.0.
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
    labels = pd.Index([*REASONS, STOP_ENTRY])
    return labels.take(np.where(is_entry, labels.get_loc(STOP_ENTRY), codes))


def _planned_order(log: dict[str, Any]) -> Any:
    """Return the order that lists each bar's sales, then its covers, then its purchases, each by symbol.

    A symbol's own fills must stay in sequence. So the first fill of every symbol on a bar comes before any second one.
    """
    bar = log["bar"]
    symbol = log["symbol"]
    by_symbol = np.lexsort((symbol, bar))
    is_first = np.r_[True, (np.diff(bar[by_symbol]) != 0) | (np.diff(symbol[by_symbol]) != 0)]
    rows = np.arange(len(bar))
    # How many fills of the same symbol came before each on its bar.
    turn = np.empty(len(bar), np.int64)
    turn[by_symbol] = rows - np.maximum.accumulate(np.where(is_first, rows, 0))
    is_buy = log["size"] > 0
    ends_long = log["held"] + log["size"] > 0
    kind = np.select([~is_buy, ends_long], [_SALE, _PURCHASE], default=_COVER)
    return np.lexsort((symbol, kind, turn, bar))


class _Legs(NamedTuple):
    """Fills, cut so that each leg belongs to one round trip. They are sorted by symbol, and then by time.

    Attributes
    ----------
    fill : numpy.ndarray
        The row in the log that each leg comes from.
    opens, closes : numpy.ndarray
        Whether it starts from flat, and whether it ends flat.
    is_second : numpy.ndarray
        Whether it is the opening half of a reversal.
    """

    fill: Ints
    size: Floats
    position_after: Floats
    opens: Bools
    closes: Bools
    is_second: Bools


def _legs(log: dict[str, Any]) -> _Legs:
    """Split each reversal into the leg that closes and the leg that opens. Any other fill is one leg."""
    size = log["size"]
    held = log["held"]
    reaches_flat = (held * size < 0) & (np.abs(size) >= np.abs(held) * (1 - _REMAINDER))
    reverses = reaches_flat & (np.abs(held + size) > _REMAINDER * np.abs(size))
    by_symbol = np.argsort(log["symbol"], kind="stable")
    fill = by_symbol.repeat(np.where(reverses[by_symbol], 2, 1))
    is_second = np.diff(fill, prepend=-1) == 0
    closes = reaches_flat[fill] & ~is_second
    before = np.where(is_second, 0.0, held[fill])
    # A reversal's second leg is what is left of the fill once it has closed the position.
    leg_size = size[fill] + np.where(is_second, held[fill], 0.0)
    leg_size = np.where(closes, -before, leg_size)
    return _Legs(
        fill, leg_size, position_after=before + leg_size, opens=before == 0, closes=closes, is_second=is_second
    )


class _Trips(NamedTuple):
    """Round trips, sorted by symbol and then by time.

    Attributes
    ----------
    first_fill, last_fill : numpy.ndarray
        Rows in the log.
    amounts : dict
        The columns of trades.csv from ``size`` to ``net``.
    """

    first_fill: Ints
    last_fill: Ints
    symbol: Ints
    is_long: Bools
    is_closed: Bools
    amounts: dict[str, Floats]


def _sum_legs(log: dict[str, Any], closes: Floats, borrow: Floats) -> _Trips:
    """Add up the legs of each round trip.

    A closed trip has realised the sum of its cash flows. An open one is split into realised and unrealised profit at
    its average cost, which takes a loop, but each symbol has at most one.
    """
    legs = _legs(log)
    first_leg = np.flatnonzero(legs.opens)
    n_trips = len(first_leg)
    last_leg = np.append(first_leg, len(legs.size))[1:] - 1
    trip_of_leg = legs.opens.cumsum() - 1

    def total(values: Floats) -> Floats:
        return np.bincount(trip_of_leg, values, n_trips).astype(np.float64)

    first_fill = legs.fill[first_leg]
    symbol = log["symbol"][first_fill].astype(np.int64)
    multiplier = log["multiplier"][first_fill]
    side = np.sign(legs.size[first_leg])
    is_closed = legs.closes[last_leg]
    price = log["price"][legs.fill]
    quote = log["quote"][legs.fill]

    realised = -total(legs.size * quote) * multiplier
    unrealised = np.zeros(n_trips)
    for trip in np.flatnonzero(~is_closed).tolist():
        part = slice(first_leg[trip], last_leg[trip] + 1)
        gain, average = _at_average_cost(legs.size[part].tolist(), quote[part].tolist())
        realised[trip] = gain * multiplier[trip]
        position = legs.position_after[last_leg[trip]]
        unrealised[trip] = position * (closes[symbol[trip]] - average) * multiplier[trip]

    # A reversal's commission is shared by size. Its borrow cost all belongs to the trip that it closes.
    commission = total(log["commission"][legs.fill] * legs.size / log["size"][legs.fill])
    slippage = total(legs.size * (price - quote)) * multiplier
    borrow_cost = total(np.where(legs.is_second, 0.0, log["borrow"][legs.fill]))
    borrow_cost += np.where(is_closed, 0.0, borrow[symbol])

    entered = np.maximum(legs.size * side[trip_of_leg], 0.0)
    exited = np.abs(legs.size) - entered
    total_exited = total(exited)
    amounts = {
        "size": np.maximum.reduceat(np.abs(legs.position_after), first_leg),
        "entry_price": total(entered * price) / total(entered),
        "exit_price": total(exited * price) / np.where(total_exited > 0, total_exited, np.nan),
        "realised": realised + 0.0,
        "unrealised": unrealised,
        "commission": commission,
        "slippage": slippage,
        "borrow": borrow_cost,
        "net": realised + unrealised - commission - slippage - borrow_cost,
    }
    return _Trips(first_fill, legs.fill[last_leg], symbol, side > 0, is_closed, amounts)


def _round_trips(
    log: dict[str, Any], names: pd.Index, times: pd.DatetimeIndex, closes: Floats, borrow: Floats
) -> pd.DataFrame:
    """Return the table of round trips, in the order in which they closed. Those still open come last.

    A round trip goes from flat, or a reversal, to flat or the next reversal.
    """
    trips = _sum_legs(log, closes, borrow)
    entry_bar = log["bar"][trips.first_fill].astype(np.int64)
    # For an open trip, -1 picks the last bar, and the empty reason.
    exit_bar = np.where(trips.is_closed, log["bar"][trips.last_fill], -1).astype(np.int64)
    exit_reason = np.where(trips.is_closed, log["reason"][trips.last_fill], -1).astype(np.int64)
    # Bars that share a time count as one.
    bar_count = np.cumsum(np.diff(times.asi8, prepend=0) != 0)
    table: dict[str, Any] = {
        "symbol": names.take(trips.symbol),
        "side": pd.Index(["short", "long"]).take(trips.is_long.astype(np.int64)),
        "entry_time": times[entry_bar],
        "exit_time": times[exit_bar].where(trips.is_closed),
        "bars": bar_count[exit_bar] - bar_count[entry_bar],
        **trips.amounts,
        "exit_reason": pd.Index([*REASONS, ""]).take(exit_reason),
    }
    n_fills = len(log["size"])
    order = np.argsort(np.where(trips.is_closed, trips.last_fill, n_fills + trips.first_fill), kind="stable")
    # Each column is freed as soon as it has been sorted, to spare memory.
    del trips
    return pd.DataFrame({name: table.pop(name)[order] for name in list(table)}, copy=False)


def _at_average_cost(sizes: list[float], quotes: list[float]) -> tuple[float, float]:
    """Return what the fills of an open round trip have realised for each unit of multiplier, and its average cost."""
    position = average = realised = 0.0
    for size, quote in zip(sizes, quotes, strict=True):
        adds_to_position = size * sizes[0] > 0
        if adds_to_position:
            average += (quote - average) * size / (position + size)
        else:
            realised -= size * (quote - average)
        position += size
    return realised, average
