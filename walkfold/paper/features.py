"""Journal each feature as it was first seen, so that a revised input changes nothing that has been decided."""

import logging
import math
from dataclasses import replace

import numpy as np

from walkfold.feeds import Bars, FeatureTable, MarketData
from walkfold.paper.trader import Closings, Trader
from walkfold.utils.arrays import Ints

logger = logging.getLogger("walkfold")


def journal_features(trader: Trader, source: MarketData, closings: Closings) -> dict[str, FeatureTable]:
    """Record the features of the new bars, and return them by symbol."""
    tables = {}
    _note_names(trader, source)
    for bars in source.members:
        if bars.features:
            i = trader.symbols.index(bars.symbol)
            times = np.array([time for time, quotes in closings if quotes[i]], dtype=np.int64)
            tables[bars.symbol] = _record(trader, bars, bars.features, times)
            for note in bars.features.notes:
                if trader.journal.note(note):
                    logger.info(note)
    return tables


def backfill_features(trader: Trader, source: MarketData) -> None:
    """After a change of options or symbols, record from the source the features that the journalled bars lack."""
    if trader.facts["code"] != trader.config.record()["code"] or _changed_inputs(trader):
        # The same names now stand for other values.
        trader.journal.change("DELETE FROM features")
    _note_names(trader, source)
    for bars in source.members:
        if bars.features:
            times = trader.journalled_bars(trader.member(bars.symbol)).times
            in_source = times.isin(bars.times)
            _record(trader, bars, bars.features, times.asi8[in_source])


def _changed_inputs(trader: Trader) -> bool:
    old = trader.facts["options"]
    new = trader.config.record()["options"]
    return any(old.get(name) != new.get(name) for name in ("inputs", "delay"))


def _note_names(trader: Trader, source: MarketData) -> None:
    table = source.members[0].features
    trader.facts["features"] = [table.names, table.origins] if table else None


def _record(trader: Trader, bars: Bars, table: FeatureTable, times: Ints) -> FeatureTable:
    """Journal a symbol's features at some of its bars' times, and return those rows. Earlier values are kept."""
    rows = bars.times.as_unit("ns").asi8.searchsorted(times)
    values = table.values[rows]
    for time, row in zip(times.tolist(), values.tolist(), strict=True):
        for name, value in zip(table.names, row, strict=True):
            stored = None if math.isnan(value) else value
            trader.journal.change("INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?)", bars.symbol, name, time, stored)
    return replace(table, values=values)
