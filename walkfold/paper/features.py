"""Journal each feature as it was first seen, so that a revised input changes nothing that has been decided."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from walkfold.feeds import Bars, FeatureTable, MarketData
from walkfold.paper.trader import Quote, Trader
from walkfold.utils.arrays import Ints

logger = logging.getLogger("walkfold")


def journal_features(
    trader: Trader, source: MarketData, closings: Sequence[tuple[int, Sequence[Quote | None]]]
) -> dict[str, FeatureTable]:
    """Record the features of the new bars, and return them by symbol."""
    tables = {}
    _note_names(trader, source)
    for bars in source.members:
        if bars.features:
            symbol = trader.symbols.index(bars.symbol)
            times = np.array([time for time, quotes in closings if quotes[symbol]], dtype=np.int64)
            tables[bars.symbol] = _record(trader, bars, bars.features, times)
            for note in bars.features.notes:
                if trader.journal.note(note):
                    logger.info(note)
    return tables


def backfill_features(trader: Trader, source: MarketData) -> None:
    """After a change of options or symbols, record for the bars already journalled the features that they lack.

    Parameters
    ----------
    source : MarketData
        The data as it now stands, with its features.
    """
    if trader.facts["code"] != trader.config.record()["code"] or _changed_inputs(trader):
        # The same names now stand for other values.
        trader.journal.change("DELETE FROM features")
    _note_names(trader, source)
    for bars in source.members:
        if bars.features:
            journalled = trader.journalled(trader.members[trader.symbols.index(bars.symbol)]).times
            _record(trader, bars, bars.features, journalled.asi8[journalled.isin(bars.times)])


def _changed_inputs(trader: Trader) -> bool:
    before, now = trader.facts["options"], trader.config.record()["options"]
    return any(before.get(name) != now.get(name) for name in ("inputs", "delay"))


def _note_names(trader: Trader, source: MarketData) -> None:
    table = source.members[0].features
    trader.facts["features"] = table and [table.names, table.origins]


def _record(trader: Trader, bars: Bars, table: FeatureTable, times: Ints) -> FeatureTable:
    values = table.values[bars.times.as_unit("ns").asi8.searchsorted(times)]
    for time, row in zip(times.tolist(), values.tolist(), strict=True):
        for name, value in zip(table.names, row, strict=True):
            cells = (bars.symbol, name, time, None if math.isnan(value) else value)
            trader.journal.change("INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?)", *cells)
    return replace(table, values=values)
