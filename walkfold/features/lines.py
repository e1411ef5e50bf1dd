"""What a strategy of the user's own reads beside its symbols' bars, as point-in-time columns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.features.table import delays_of, split_inputs
from walkfold.features.timing import timing
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.inputs import Input
from walkfold.feeds.times import wall_times
from walkfold.utils.arrays import Floats

STAMP = "datetime"
"""Stands for a line among those of a feed's columns. Its value changes whenever the feed has a new bar."""


def strategy_columns(
    options: ForecastOptions, inputs: Sequence[Input], market: MarketData
) -> tuple[list[dict[str, Floats]], list[str]]:
    """Return each symbol's columns, and say when each input counts as known.

    A symbol's other columns and its own inputs become lines of its feed. Every other input is a feed of its own, and
    so is each series of longer bars.
    """
    shared, by_symbol = split_inputs([series for series in inputs if not series.is_bar], market.members)
    feeds = [*(series for series in inputs if series.is_bar), *shared]
    ordinary = [*shared, *(series for own in by_symbol.values() for series in own)]
    delays = dict(zip(ordinary, delays_of(options.delay, ordinary, market.members), strict=True))
    notes = []

    def as_of(series: Input, bars: Bars) -> tuple[Floats, Floats]:
        latest, note = timing(series, bars, delays.get(series, 0))
        if not series.is_bar:
            notes.append(note)
        stamps = wall_times(series.times) // 1000
        return np.r_[series.values, np.nan][latest], np.r_[stamps, np.nan][latest]

    on_clock = {}
    clock = _clock_of(market)
    for series in feeds:
        feed, line = series.field if series.is_bar and series.field else (series.name, "close")
        values, stamps = as_of(series, clock)
        on_clock[Given.FEED + json.dumps([feed, line])] = values
        if line == "close":
            on_clock[Given.FEED + json.dumps([feed, STAMP])] = stamps

    lines = []
    for bars in market.members:
        own_inputs = {series.name: as_of(series, bars)[0] for series in by_symbol[bars.symbol]}
        lines.append({**own_inputs, **bars.extra})
    names = list(dict.fromkeys(name for own in lines for name in own))
    columns = []
    for own, rows in zip(lines, market.rows, strict=True):
        missing = np.full(len(rows), np.nan)
        its_lines = {Given.LINE + name: own.get(name, missing) for name in names}
        columns.append(its_lines | {name: values[rows] for name, values in on_clock.items()})
    return columns, list(dict.fromkeys(notes))


def _clock_of(market: MarketData) -> Bars:
    """Return bars that stand for the market's closes. Only their times mean anything."""
    first = market.members[0]
    if len(first) == len(market):
        return first
    ones: Any = dict.fromkeys(("open", "high", "low", "close", "volume", "raw_close"), np.ones(len(market)))
    return replace(first, times=market.times, written=None, extra={}, **ones)
