"""A feature's rank among the symbols, from what is known at each one's close."""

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
    return isinstance(feature, str) and feature.rpartition(":")[2].strip().lower() == "rank" and ":" in feature


def ranks_of(market: MarketData, columns: Sequence[Floats]) -> list[Floats]:
    """Rank each value from 0 to 1 among those of its date. One that is alone stands in the middle.

    A market that is known to close later in the day is seen as of its bar before.
    """
    hours = np.array([listing.closing_hour for listing in market.listings], dtype=np.float64)
    today = market.align(columns)
    ranks = _percentiles(today)
    if len(closing_times := np.unique(hours[np.isfinite(hours)])) > 1:
        before = _previous_values(market, columns)
        for hour in closing_times[:-1]:
            known = np.where(hours > hour, before, today)
            ranks = np.where(hours == hour, _percentiles(known), ranks)
    return [ranks[rows, symbol] for symbol, rows in enumerate(market.rows)]


def _percentiles(values: Floats) -> Floats:
    table = pd.DataFrame(values)
    others = table.count(axis=1) - 1
    ranks = (table.rank(axis=1) - 1).div(others.where(others > 0), axis=0)
    return np.asarray(ranks.fillna(0.5).where(table.notna()))


def _previous_values(market: MarketData, columns: Sequence[Floats]) -> Floats:
    """Return, at each time, the value of each symbol's latest earlier bar, unless the symbol has lapsed since."""
    instants = market.times.as_unit("ns").asi8
    table = np.full((len(market), len(columns)), np.nan)
    for symbol, (listing, rows) in enumerate(zip(market.listings, market.rows, strict=True)):
        bars = rows.searchsorted(np.arange(len(market))) - 1
        stands = (bars >= 0) & ~has_lapsed(instants - instants[rows[bars]], listing.step)
        table[stands, symbol] = columns[symbol][bars[stands]]
    return table


def timing_notes(market: MarketData) -> Iterator[str]:
    """Say where ranks can only join on the date."""
    if plain := [listing.symbol for listing in market.listings if listing.closing_hour is None]:
        dates = "The dates" if len(plain) == len(market.members) else f"The dates of {some_of(plain)}"
        yield (
            f"{dates} do not say when the market closes, so ranks join on the date. That shows a market the close of "
            "any that shuts later: give such dates their UTC offsets. If the markets close together, pass --delay 0."
        )
