"""Cross-sectional ranks of a feature, from what is known at each symbol's close."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import some_of
from walkfold.feeds import MarketData
from walkfold.feeds.times import has_lapsed
from walkfold.utils.arrays import Floats


def is_ranked(feature: Any) -> bool:
    """Tell whether a feature is ranked among the symbols."""
    if not isinstance(feature, str) or ":" not in feature:
        return False
    _, _, last_part = feature.rpartition(":")
    return last_part.strip().lower() == "rank"


def ranks_of(market: MarketData, columns: Sequence[Floats]) -> list[Floats]:
    """Rank each value from 0 to 1 among those of its date. One that is alone stands in the middle.

    A market that is known to close later in the day is seen as of its bar before.
    """
    hours = np.array([listing.closing_hour for listing in market.listings], dtype=np.float64)
    today = market.align(columns)
    ranks = percentiles(today)
    closing_hours = np.unique(hours[np.isfinite(hours)])
    if len(closing_hours) > 1:
        previous = _previous_values(market, columns)
        # The markets that close last see all of the day's values, and keep the ranks that they have.
        for hour in closing_hours[:-1]:
            visible = np.where(hours > hour, previous, today)
            ranks = np.where(hours == hour, percentiles(visible), ranks)
    return [ranks[rows, symbol] for symbol, rows in enumerate(market.rows)]


def percentiles(values: Floats) -> Floats:
    """Rank the values of each row from 0 to 1. NaN stays NaN, and a lone value gets 0.5."""
    table = pd.DataFrame(values)
    n_others = table.count(axis=1) - 1
    ranks = (table.rank(axis=1) - 1).div(n_others.where(n_others > 0), axis=0)
    return np.asarray(ranks.fillna(0.5).where(table.notna()))


def _previous_values(market: MarketData, columns: Sequence[Floats]) -> Floats:
    """Return, at each time, the value of each symbol's latest earlier bar, unless the symbol has lapsed since."""
    instants = market.times.as_unit("ns").asi8
    table = np.full((len(market), len(columns)), np.nan)
    for symbol, (listing, rows) in enumerate(zip(market.listings, market.rows, strict=True)):
        previous_bars = rows.searchsorted(np.arange(len(market))) - 1
        ages = instants - instants[rows[previous_bars]]
        is_valid = (previous_bars >= 0) & ~has_lapsed(ages, listing.step)
        table[is_valid, symbol] = columns[symbol][previous_bars[is_valid]]
    return table


def timing_notes(market: MarketData) -> Iterator[str]:
    """Say where ranks can only join on the date."""
    untimed = [listing.symbol for listing in market.listings if listing.closing_hour is None]
    if untimed:
        dates = "The dates"
        if len(untimed) < len(market.members):
            dates = f"The dates of {some_of(untimed)}"
        yield (
            f"{dates} do not say when the market closes, so ranks compare the closes of one date. If the markets close "
            "together, that is right: pass --delay 0 to say so. If some close later, it is look-ahead: write the dates "
            "with their UTC offsets."
        )
