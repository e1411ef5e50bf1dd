"""Compound a series of simple returns into prices."""

from dataclasses import replace

import numpy as np

from walkfold.errors import DataError, Option
from walkfold.feeds.reading.delisting import WORTHLESS
from walkfold.feeds.reading.quotes import Quotes
from walkfold.feeds.times import show_time

_BASE = 100.0
# Yearly returns of a stock are typically smaller than this, and so are all others.
_LARGEST_TYPICAL = 0.35


def compounded(quotes: Quotes) -> Quotes:
    """Return what 100 grows to by each row's close, as a close that is adjusted already.

    Parameters
    ----------
    quotes : Quotes
        Their close holds the returns, in the units that their `values` option names. Prices are returned as they are.
    """
    if not quotes.options.holds_returns or "close" not in quotes.rows:
        return quotes
    rows = quotes.rows.sort_values("time", kind="stable").drop_duplicates(["time", "close"])
    returns = rows["close"] / (100 if quotes.options.values == "percent" else 1)
    if returns.abs().median() > _LARGEST_TYPICAL:
        other = (
            f"If they are percent, pass {Option('values', 'percent')}. " if quotes.options.values == "returns" else ""
        )
        raise DataError(
            f"{quotes.symbol}: as returns, its numbers would be typical moves of {returns.abs().median():.0%}.\n"
            f"{other}If they are prices, pass {Option('values', 'prices')}."
        )
    if (impossible := rows[returns < -1]).size:
        row = impossible.iloc[0]
        raise DataError(
            f"{quotes.where(row)}: the return on {show_time(row['time'])} is {row['close']:g}, a loss of more than "
            "everything.\n"
            f"Correct it or, if the numbers are percent, pass {Option('values', 'percent')}."
        )
    closes = _BASE * np.maximum(1 + returns, WORTHLESS).cumprod()
    return replace(quotes, rows=rows.assign(close=closes, adj_close=closes), adjusted=True)
