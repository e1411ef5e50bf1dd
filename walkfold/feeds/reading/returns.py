"""Compound a series of simple returns into prices."""

from dataclasses import replace

import numpy as np

from walkfold.errors import DataError, Option
from walkfold.feeds.reading.delisting import WORTHLESS
from walkfold.feeds.reading.quotes import Quotes
from walkfold.feeds.times import show_time

_BASE = 100.0
# Even a stock's yearly returns have a smaller median size than this.
_LARGEST_TYPICAL = 0.35


def compounded(quotes: Quotes) -> Quotes:
    """Replace the returns in the close column by an index that starts from 100, which counts as adjusted.

    The `values` option gives their unit. Quotes that hold prices are returned as they are.
    """
    if not quotes.options.holds_returns or "close" not in quotes.rows:
        return quotes
    rows = quotes.rows.sort_values("time", kind="stable").drop_duplicates(["time", "close"])
    returns = rows["close"]
    if quotes.options.values == "percent":
        returns = returns / 100
    typical = returns.abs().median()
    if typical > _LARGEST_TYPICAL:
        message = f"{quotes.symbol}: as returns, its numbers would be typical moves of {typical:.0%}.\n"
        if quotes.options.values == "returns":
            message += f"If they are percent, pass {Option('values', 'percent')}. "
        raise DataError(f"{message}If they are prices, pass {Option('values', 'prices')}.")
    impossible = rows[returns < -1]
    if not impossible.empty:
        row = impossible.iloc[0]
        raise DataError(
            f"{quotes.where(row)}: the return on {show_time(row['time'])} is {row['close']:g}, a loss of more than "
            "everything.\n"
            f"Correct it or, if the numbers are percent, pass {Option('values', 'percent')}."
        )
    closes = _BASE * np.maximum(1 + returns, WORTHLESS).cumprod()
    return replace(quotes, rows=rows.assign(close=closes, adj_close=closes), adjusted=True)
