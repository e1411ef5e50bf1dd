"""Journal each feature as it was first seen, so that a revised input changes nothing that has been decided."""

import logging
import math
from dataclasses import replace

import numpy as np

from walkfold.config import Config
from walkfold.features.given import loaded
from walkfold.features.market import with_features
from walkfold.feeds import Bars, FeatureTable, MarketData
from walkfold.feeds.bars import Given
from walkfold.paper.journal import Journal
from walkfold.paper.trader import Closings, Trader
from walkfold.utils.arrays import Ints

logger = logging.getLogger("walkfold")

# With another value of one of these, a column's name stands for other values.
_DEFINING = ("inputs", "delay", "weights", "forecasts", "universe", "target", "sample_weight")
_ALSO_DEFINING = ("params", "ahead", "slippage_bps", "borrow_bps")


def with_features_of_open_account(journal: Journal, config: Config, market: MarketData) -> MarketData:
    """Give the source's bars their features.

    A table of weights or forecasts may name a symbol that the source has lost or that was dropped. Its journalled bars
    then stand in while the table is read, so that the others trade on.
    """
    if not config.sources or any(callable(loaded(given)) for given in config.sources.values()):
        return with_features(config, market)
    books = Trader.without_models(journal, journal.state() or {})
    present = set(market.symbols)
    stand_ins = [books.journalled_bars(member) for member in books.members if member.symbol not in present]
    whole = with_features(config, MarketData((*market.members, *filter(len, stand_ins)), market.notes))
    return MarketData(whole.members[: len(market.members)], whole.notes)


def journal_features(trader: Trader, source: MarketData, closings: Closings) -> dict[str, FeatureTable]:
    """Record the features of the new bars, and return them by symbol."""
    tables = {}
    _note_names(trader, source)
    for bars in source.members:
        if bars.features:
            i = trader.symbols.index(bars.symbol)
            times = np.array([time for time, quotes in closings if quotes[i]], dtype=np.int64)
            tables[bars.symbol] = _record(trader, bars, bars.features, times)
            _record_ended_labels(trader, bars, bars.features, times)
            for note in bars.features.notes:
                if trader.journal.note(note):
                    logger.info(note)
    return tables


def backfill_features(trader: Trader, source: MarketData, has_other_symbols: bool) -> None:
    """After a change of options or symbols, record from the source the features that the journalled bars lack.

    With other symbols, the source's values replace the journal's, since a rank or a weight depends on all of them.
    """
    if trader.facts["code"] != trader.config.record()["code"] or _changed_inputs(trader):
        # The same names now stand for other values.
        trader.journal.change("DELETE FROM features")
    _note_names(trader, source)
    for bars in source.members:
        if bars.features:
            times = trader.journalled_bars(trader.member(bars.symbol)).times
            in_source = times.isin(bars.times)
            _record(trader, bars, bars.features, times.asi8[in_source], overwrite=has_other_symbols)


def _changed_inputs(trader: Trader) -> bool:
    old = trader.facts["options"]
    new = trader.config.record()["options"]
    defining = (*_DEFINING, *_ALSO_DEFINING) if trader.config.brings_columns else _DEFINING
    return any(old.get(name) != new.get(name) for name in defining)


def _note_names(trader: Trader, source: MarketData) -> None:
    table = source.members[0].features
    trader.facts["features"] = [table.names, table.origins] if table else None


def _record(trader: Trader, bars: Bars, table: FeatureTable, times: Ints, overwrite: bool = False) -> FeatureTable:
    """Journal a symbol's features at some of its bars' times, and return those rows.

    Earlier values are kept or, with `overwrite`, only where the new one is missing.
    """
    on_conflict = "UPDATE SET value = coalesce(excluded.value, value)" if overwrite else "NOTHING"
    statement = f"INSERT INTO features VALUES (?, ?, ?, ?) ON CONFLICT (symbol, name, time) DO {on_conflict}"
    rows = bars.times.as_unit("ns").asi8.searchsorted(times)
    values = table.values[rows]
    for time, row in zip(times.tolist(), values.tolist(), strict=True):
        for name, value in zip(table.names, row, strict=True):
            stored = None if math.isnan(value) else value
            trader.journal.change(statement, bars.symbol, name, time, stored)
    return replace(table, values=values)


def _record_ended_labels(trader: Trader, bars: Bars, table: FeatureTable, new_times: Ints) -> None:
    """Fill in the labels of earlier bars that have ended since the last step, and were journalled as missing."""
    given = table.given
    if Given.LABEL not in given or not len(new_times):
        return
    instants = bars.times.as_unit("ns").asi8
    first_new = int(instants.searchsorted(new_times[0]))
    ends = np.arange(first_new) + given[Given.LABEL_BARS][:first_new]
    query = "UPDATE features SET value = ? WHERE symbol = ? AND name = ? AND time = ? AND value IS NULL"
    for row in np.flatnonzero(ends >= first_new).tolist():
        for name in (Given.LABEL, Given.LABEL_BARS):
            trader.journal.change(query, float(given[name][row]), bars.symbol, str(name), int(instants[row]))
