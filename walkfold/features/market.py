"""Give each symbol its table: the model's features, and the columns that a run's other options bring."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions, ForecastOptions
from walkfold.errors import ConfigError, DataError, ModelError, Option
from walkfold.features.costs import cost_columns
from walkfold.features.functions import columns_of, name_of
from walkfold.features.given import GivenTables, Tables, fits_weights, loaded
from walkfold.features.labels import ACROSS_SYMBOLS, Columns, labels_across, labels_of
from walkfold.features.lines import strategy_columns
from walkfold.features.table import feature_tables, symbol_frames
from walkfold.feeds import FeatureTable, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.inputs import Input, fields_of, load_inputs, load_texts
from walkfold.feeds.panels import symbol_key
from walkfold.feeds.times import show_time, wall_times
from walkfold.utils.arrays import Floats

_VARIANCE_SPAN = 60
# A variance from fewer returns may be tiny by chance, and its row would then outweigh all the others.
_FEWEST_RETURNS = 20


def with_features(options: ForecastOptions, market: MarketData) -> MarketData:
    """Give each symbol the features and the given columns that the options ask for, unless it has them already."""
    if market.members[0].features or (options.all_features == () and not options.brings_columns):
        return market
    tables = market_tables(options, options.all_features, market)
    members = (replace(bars, features=table) for bars, table in zip(market.members, tables, strict=True))
    return replace(market, members=tuple(members))


def market_tables(options: ForecastOptions, features: Sequence[Any] | None, market: MarketData) -> list[FeatureTable]:
    """Return each symbol's table, with some of the entries of `features`, or with the default ones for None."""
    _refuse_unused_schedule(options)
    columns = _GivenColumns(options, market, [*fields_of(market.longer), *load_inputs(options.inputs, options)])
    tables = [FeatureTable((), (), np.empty((len(bars), 0))) for bars in market.members]
    inputs = [series for series in columns.inputs if not series.is_bar]
    if features is None and _has_strategy(options):
        # It reads the inputs itself.
        inputs = []
    elif features is None:
        # An input that is there as a cost is no feature, unless it is named as one.
        cost_keys = set(map(symbol_key, getattr(options, "cost_names", ())))
        inputs = [series for series in inputs if symbol_key(series.column) not in cost_keys]
    takes_default_features = features is None and (bool(inputs) or not options.brings_columns)
    if features or takes_default_features:
        tables = feature_tables(options, features, inputs, market.members, universe=columns.members)
    given = columns.by_symbol()
    return [table.with_given(its_given, columns.notes) for table, its_given in zip(tables, given, strict=True)]


def _has_strategy(options: ForecastOptions) -> bool:
    return getattr(options, "strategy", None) is not None


def _refuse_unused_schedule(options: ForecastOptions) -> None:
    """Only an estimator is fitted. A function that allocates is shown a window, but never refitted."""
    if options.has_model or fits_weights(options):
        return
    unused = ["refit", "refit_shift"]
    if not options.has_own_allocation:
        unused += ["window", "expanding"]
    for name in unused:
        if getattr(options, name):
            raise ConfigError(f"{Option(name)} has no effect, since nothing is fitted. Leave it out.")
    [source] = map(loaded, options.sources.values())
    if options.params and not callable(source) and not callable(loaded(options.universe)):
        raise ConfigError(f"{Option('params')} has no effect, since a table takes none. Leave it out.")


class _GivenColumns:
    """Works out every `Given` column of one market."""

    def __init__(self, options: ForecastOptions, market: MarketData, inputs: list[Input]) -> None:
        self._options = options
        self._market = market
        self.inputs = inputs
        self._frames: list[pd.DataFrame] = []
        self._tables = GivenTables(options, market, self._all_bars)
        self.notes = self._tables.notes
        self.members = None if options.universe is None else self._tables.universe()

    @property
    def frames(self) -> list[pd.DataFrame]:
        """Each symbol's bars and inputs, as a user's function sees them."""
        if not self._frames:
            self._frames, notes = symbol_frames(self._options, self.inputs, self._market.members)
            self.notes += notes
        return self._frames

    def _all_bars(self) -> pd.DataFrame:
        """Return all symbols' frames as one, whose columns are (field, symbol)."""
        market = self._market
        fields = {
            field: pd.DataFrame(market.align(frame[field] for frame in self.frames), market.times, market.symbols)
            for field in self.frames[0].columns
        }
        return pd.concat(fields, axis=1, names=["field", "symbol"])

    def by_symbol(self) -> list[Columns]:
        """Return each symbol's columns: its rows of the market's tables, and then those made from its own bars."""
        options = self._options
        tables: Tables = {}
        if self.members is not None:
            tables[Given.MEMBER] = self.members
        if "weights" in options.sources:
            tables |= self._tables.weights()
        if "forecasts" in options.sources:
            tables |= self._tables.forecasts()
        if options.has_own_allocation:
            tables |= self._texts()
        columns = [
            {name: table[rows, symbol] for name, table in tables.items()}
            for symbol, rows in enumerate(self._market.rows)
        ]
        for make in (self._labels, self._sample_weights, self._for_allocation, self._costs, self._for_strategy):
            # Each gives an empty list unless its option is set.
            for symbol, new_columns in enumerate(make()):
                columns[symbol] |= new_columns
        return columns

    def _labels(self) -> list[Columns]:
        options = self._options
        if not options.has_other_target:
            return []
        if options.target in list(ACROSS_SYMBOLS):
            if len(self._market.members) < 2:
                raise ConfigError(
                    f"{Option('target', options.target)} compares symbols, and the data has one. Give more."
                )
            return labels_across(self._market, options.target, options.bars_ahead, self.members)
        function = self._function("target")
        labels = labels_of(function, self.frames, options.bars_ahead)
        if all(np.isnan(columns[Given.LABEL]).all() for columns in labels):
            raise DataError(
                f"The target {name_of(function)} gives no label that ends within the data.\n"
                f"Check that its labels are not all NaN, and that {Option('ahead')} or label_end is not too far off."
            )
        return labels

    def _sample_weights(self) -> list[Columns]:
        if self._options.sample_weight is None:
            return []
        if self._options.sample_weight == "inverse-variance":
            return [{Given.SAMPLE_WEIGHT: _inverse_variance(bars.close)} for bars in self._market.members]
        function = self._function("sample_weight")
        longest = max(self.frames, key=len)
        return [{Given.SAMPLE_WEIGHT: _weights_by(function, frame, longest)} for frame in self.frames]

    def _function(self, option: str) -> Any:
        function = loaded(getattr(self._options, option))
        if not callable(function):
            raise ConfigError(f"{Option(option)} must be a function of one symbol's bars, or a built-in name.")
        return function

    def _costs(self) -> list[Columns]:
        options = self._options
        if not (isinstance(options, AccountOptions) and options.cost_names):
            return []
        fill = getattr(options, "fill", None)
        pairs = zip(self._market.symbols, self.frames, strict=True)
        return [cost_columns(options, symbol, frame, fill) for symbol, frame in pairs]

    def _for_allocation(self) -> list[Columns]:
        if not self._options.has_own_allocation:
            return []
        return [_seen_by_allocation(frame) for frame in self.frames]

    def _for_strategy(self) -> list[Columns]:
        if not _has_strategy(self._options):
            return []
        columns, notes = strategy_columns(self._options, self.inputs, self._market)
        self.notes += notes
        return columns

    def _texts(self) -> Tables:
        """Return each column of text as codes. Its name lists the texts, so that a journal of numbers can keep it."""
        market = self._market
        keys = list(map(symbol_key, market.symbols))
        tables = {}
        sources = (getattr(self._options, "data", None), self._options.inputs)
        for heading, texts in chain.from_iterable(load_texts(source).items() for source in sources):
            by_symbol = texts.unstack().rename(columns=symbol_key).ffill().reindex(columns=keys)
            latest = by_symbol.reindex(market.times.tz_localize(None), method="ffill")
            codes, distinct = pd.factorize(latest.to_numpy(object).ravel(), sort=True)
            name = Given.TEXT + json.dumps([heading, list(distinct)])
            tables[name] = np.where(codes < 0, np.nan, codes).reshape(len(market), -1)
        return tables


def _seen_by_allocation(frame: pd.DataFrame) -> Columns:
    log_closes = np.log(frame["close"].to_numpy())
    columns: Columns = {
        # A float holds microseconds exactly.
        Given.TIME: (wall_times(frame.index) // 1000).astype(np.float64),
        # Unlike its closes, a journal's returns stay right when the vendor adjusts the history.
        Given.RETURN: np.diff(log_closes, prepend=log_closes[:1]),
    }
    return columns | {f"{Given.COLUMN}{name}": frame[name].to_numpy() for name in frame}


def _inverse_variance(closes: Floats) -> Floats:
    squares = pd.Series(np.log(closes)).diff() ** 2
    variance = squares.ewm(span=_VARIANCE_SPAN, min_periods=_FEWEST_RETURNS).mean()
    return np.asarray(1 / variance.where(variance > 0))


def _weights_by(function: Any, frame: pd.DataFrame, longest: pd.DataFrame) -> Floats:
    table = columns_of(function, name_of(function), frame, longest, check=True)
    if not len(table.columns):
        return np.full(len(frame), np.nan)
    if len(table.columns) > 1:
        raise ModelError(f"{Option('sample_weight')} needs one column, and {name_of(function)} gives several.")
    weights: Floats = table.iloc[:, 0].to_numpy()
    if np.any(weights < 0):
        when = show_time(frame.index[np.argmax(weights < 0)])
        raise ModelError(f"{Option('sample_weight')}: {name_of(function)} is negative on {when}. Give 0 or more.")
    return weights
