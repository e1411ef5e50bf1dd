"""The table of forecasts: what each symbol expected at each of its closes."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from walkfold.features.columns import RowSet, as_index, shifted
from walkfold.utils.arrays import Floats, GrowingArray
from walkfold.validators.log import RefitLog

POOLED = "pooled"
"""Stands for the symbol in the logs of a pooled model's refits."""

# A bar that no data reaches: the `first_bar` of a symbol whose warm-up has not ended.
_NOT_YET = 2**62


class Forecast(NamedTuple):
    """What is expected at one close. All but the volatility is NaN while no model has been fitted.

    Attributes
    ----------
    change : float
        The next bar's log return.
    traded : float
        The log return that a new position would hold: `change`, or the one after it if there are no opens.
    std : float
        The standard deviation of `change`, or NaN if the model has none.
    level : float
        The next value of the modelled series.
    window_mean : float
        The mean log return over the window that the model was fitted on: the forecast that skill must beat.
    spread, hedge : float
        For a pair: the spread in standard deviations, and the value of the second symbol that hedges 1 of the first.
    probability : float
        A classifier's chance that the return is at least zero.
    volatility : float
        That of the symbol over the next bar, per year. NaN where nothing is sized by it.
    """

    change: float = math.nan
    traded: float = math.nan
    std: float = math.nan
    level: float = math.nan
    window_mean: float = math.nan
    spread: float = math.nan
    hedge: float = math.nan
    probability: float = math.nan
    volatility: float = math.nan


COLUMNS = Forecast._fields


@dataclass(eq=False)
class SymbolForecasts:
    """One symbol's forecasts, which grow as its bars arrive.

    Attributes
    ----------
    first_bar : int
        The bar of the table's first row.
    first_decision : int
        No earlier bar decides an order. An earlier forecast only gives the symbol its share of the account.
    table : GrowingArray
        Shape (n_bars, n_columns), with the fields of a `Forecast`.
    given : mapping
        The symbol's `Given` columns, with an entry for each of its bars from the very first.
    window : int
        The window in force, or 0 where nothing is fitted.
    """

    first_bar: int = _NOT_YET
    first_decision: int = 0
    table: GrowingArray = field(default_factory=lambda: GrowingArray(width=len(COLUMNS)))
    given: Mapping[str, Any] = field(default_factory=dict)
    window: int = 0

    def given_at(self, name: str, bar: int, default: float) -> float:
        """Return one `Given` column's value at a bar, or a default if there is no such column or no bar yet."""
        if name not in self.given or bar < 0:
            return default
        return float(self.given[name][bar])

    def at(self, bar: int) -> Forecast | None:
        """Return the forecast at a bar's close, or None in the warm-up."""
        if bar < self.first_bar:
            return None
        return Forecast._make(self.table[bar - self.first_bar].tolist())

    def rows(self, bars: range) -> Floats:
        """Return a view of the rows of some bars, to read or to fill in."""
        rows: Floats = self.table[bars.start - self.first_bar : bars.stop - self.first_bar]
        return rows

    def put(self, bars: RowSet, table: Floats) -> None:
        """Fill in the first columns of the rows of some bars."""
        self.table[:][as_index(shifted(bars, -self.first_bar)), : table.shape[1]] = table

    def grow_to(self, bars: int) -> None:
        """Add empty rows for a symbol that now has so many bars."""
        missing = bars - self.first_bar - len(self.table)
        if missing > 0:
            self.table.extend(np.full((missing, len(COLUMNS)), np.nan, order="F"))

    def column(self, name: str, bars: int) -> Floats:
        """Return one field for each of a symbol's bars, with NaN in the warm-up."""
        warmup = np.full(min(self.first_bar, bars), np.nan)
        return np.concatenate([warmup, self.table[:, COLUMNS.index(name)]])


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The result of a walk forward.

    Attributes
    ----------
    by_symbol : sequence of SymbolForecasts
        In the order of the symbols.
    refits : mapping
        The log of each model, by its symbol or as `POOLED`. It is empty after `unpack`.
    settled : dict
        The `window` and `refit` in force, whose defaults depend on the data.
    """

    by_symbol: Sequence[SymbolForecasts]
    refits: Mapping[str, RefitLog] = field(default_factory=dict)
    settled: dict[str, Any] = field(default_factory=dict)


def pack(forecasts: Forecasts) -> bytes:
    """Write as much of some forecasts as trading needs, in NumPy's npz format."""
    by_symbol = forecasts.by_symbol
    numbers = [(symbol.first_bar, symbol.first_decision, symbol.window) for symbol in by_symbol]
    names = list(dict.fromkeys(name for symbol in by_symbol for name in symbol.given))
    tables = [symbol.table[:] for symbol in by_symbol]
    given = [np.array([symbol.given[name][:] for name in names]) for symbol in by_symbol]
    buffer = io.BytesIO()
    np.savez(buffer, numbers, np.array(names, dtype=str), *tables, *given)
    return buffer.getvalue()


def unpack(packed: bytes) -> Forecasts:
    """Read forecasts back, without their refits."""
    numbers, names, *arrays = np.load(io.BytesIO(packed), allow_pickle=False).values()
    tables = arrays[: len(numbers)]
    given = arrays[len(numbers) :]
    by_symbol = []
    for (first_bar, first_decision, window), table, columns in zip(numbers.tolist(), tables, given, strict=True):
        symbol = SymbolForecasts(first_bar, first_decision, window=window)
        symbol.given = dict(zip(names.tolist(), columns, strict=True))
        symbol.table.extend(table)
        by_symbol.append(symbol)
    return Forecasts(by_symbol)
