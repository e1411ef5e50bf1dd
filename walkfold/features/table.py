"""Build each symbol's table of point-in-time features from the `features` and `inputs` options."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from walkfold.config import EVERY_SERIES, ForecastOptions
from walkfold.config.references import function_named, load
from walkfold.errors import ConfigError, DataError, Option, some_of, suggestion
from walkfold.features.functions import columns_of
from walkfold.features.ranks import is_ranked, ranks_of, timing_notes
from walkfold.features.timing import Timing, timing
from walkfold.features.transforms import Feature, Series, own_series
from walkfold.feeds import Bars, FeatureTable, MarketData
from walkfold.feeds.inputs import Input
from walkfold.feeds.panels import symbol_key
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats

MOST_FEATURES = 500
# An input that is first known within a few bars has not begun late.
_SLACK = 5
_OHLCV = ("open", "high", "low", "close", "volume")


def origin_of(feature: Any) -> str:
    """Return the text by which a column remembers the entry of `features` that made it."""
    if isinstance(feature, str):
        return feature
    return getattr(feature, "__name__", type(feature).__name__)


def feature_tables(
    options: ForecastOptions,
    features: Sequence[Any] | None,
    inputs: Sequence[Input],
    members: Sequence[Bars],
    whole: bool = True,
    check: bool = True,
    universe: Floats | None = None,
) -> list[FeatureTable]:
    """Compute the features of some symbols. Every table has the same columns, with NaN where a symbol lacks one.

    Parameters
    ----------
    features : sequence or None
        Texts and functions. None stands for each input's change.
    whole : bool
        Whether these are all of the bars, so that a feature that never has a value can be refused.
    check : bool
        Whether to test the user's functions for look-ahead.
    """
    shared, by_symbol = split_inputs(inputs, members)
    symbol_inputs = list(chain.from_iterable(by_symbol.values()))
    sources = _sources_of(options, shared, by_symbol, members, whole)
    inputs = [*shared, *symbol_inputs]
    if universe is not None:
        for source, flags, rows in zip(sources, universe.T, MarketData(tuple(members)).rows, strict=True):
            source.is_member = flags[rows] > 0
    if features is None:
        one_for_each_name = {series.name: series for series in symbol_inputs}
        origins, tables = _stack([*shared, *one_for_each_name.values()], sources, check)
        # Default features come from no entry of the option.
        origins = dict.fromkeys(origins, "")
    else:
        origins, tables = _stack(features, sources, check)
    shared_notes: list[str] = []
    if whole:
        _check_inputs_overlap(sources, inputs)
        shared_notes += _empty_feature_notes(sources, list(origins), tables)
    if options.delay != 0 and any(map(is_ranked, features or ())):
        shared_notes += timing_notes(MarketData(tuple(members)))
    return [
        FeatureTable(tuple(origins), tuple(origins.values()), values, (*source.notes(), *shared_notes))
        for source, values in zip(sources, tables, strict=True)
    ]


def symbol_frames(
    options: ForecastOptions, inputs: Sequence[Input], members: Sequence[Bars]
) -> tuple[list[pd.DataFrame], list[str]]:
    """Return each symbol's columns and inputs as a user's function sees them, and the findings on the inputs."""
    sources = _sources_of(options, *split_inputs(inputs, members), members, whole=True)
    names = _all_column_names(sources)
    frames = [source.frame(names) for source in sources]
    return frames, list(dict.fromkeys(note for source in sources for note in source.notes()))


def _sources_of(
    options: ForecastOptions,
    shared: list[Input],
    by_symbol: Mapping[str, list[Input]],
    members: Sequence[Bars],
    whole: bool,
) -> list["_Sources"]:
    inputs = [*shared, *chain.from_iterable(by_symbol.values())]
    delays = dict(zip(inputs, delays_of(options.delay, inputs, members), strict=True))
    return [_Sources(bars, [*shared, *by_symbol[bars.symbol]], delays, whole) for bars in members]


def _all_column_names(sources: Sequence["_Sources"]) -> list[str]:
    """A young symbol may not have shown every column yet."""
    return list(dict.fromkeys(column for source in sources for column in source.column_names()))


def _stack(entries: Sequence[Any], sources: Sequence["_Sources"], check: bool) -> tuple[dict[str, str], list[Floats]]:
    """Evaluate every entry for every symbol.

    Return the origin of each column by its name, and for each symbol an array of shape (n_bars, n_features).
    """
    columns_by_symbol: list[dict[str, Floats]] = [{} for _ in sources]
    origins: dict[str, str] = {}
    for entry in entries:
        for columns, new_columns in zip(columns_by_symbol, _columns(entry, sources, check), strict=True):
            if clash := set(new_columns) & set(columns):
                raise ConfigError(f"{Option('features')}: two are called {min(clash)}. Give each its own name.")
            columns |= new_columns
            origins |= dict.fromkeys(new_columns, origin_of(entry))
    if not 0 < len(origins) <= MOST_FEATURES:
        raise ConfigError(
            f"There are {len(origins):,} features, and a model takes from 1 to {MOST_FEATURES}. "
            f"Name those to use with {Option('features')}."
        )
    tables = []
    for source, columns in zip(sources, columns_by_symbol, strict=True):
        frame = pd.DataFrame(columns, range(len(source.bars)))
        tables.append(frame.reindex(columns=list(origins)).to_numpy(dtype=np.float64))
    return origins, tables


def split_inputs(inputs: Sequence[Input], members: Sequence[Bars]) -> tuple[list[Input], dict[str, list[Input]]]:
    """Divide the inputs into those that every symbol sees, and those of each symbol, such as its fundamentals.

    A column is of the second kind if its table has it for any of the traded symbols. It then goes by the column's
    name, and its series for symbols that are not traded are dropped.
    """
    symbols = {symbol_key(bars.symbol): bars.symbol for bars in members}
    columns = {series.field.column for series in inputs if series.field and symbol_key(series.field.symbol) in symbols}
    shared = []
    by_symbol: dict[str, list[Input]] = {bars.symbol: [] for bars in members}
    for series in inputs:
        if series.field is None or series.field.column not in columns:
            shared.append(series)
        elif symbol := symbols.get(symbol_key(series.field.symbol)):
            by_symbol[symbol].append(replace(series, name=series.field.column))
    return shared, by_symbol


def _check_inputs_overlap(sources: Sequence["_Sources"], inputs: Sequence[Input]) -> None:
    """Refuse an input that is in use, but that is not known at any bar of any symbol."""
    for series in inputs:
        if all(source.never_knows(series) for source in sources):
            first, last = (show_time(time) for time in series.times[[0, -1]])
            span = _describe_span(sources)
            raise DataError(
                f"The input {series.name} runs from {first} to {last}, and {span}, so it is never known.\n"
                "Give an input that covers those dates."
            )


def _empty_feature_notes(sources: Sequence["_Sources"], names: list[str], tables: Sequence[Floats]) -> Iterator[str]:
    """Name the symbols for which a feature has no value at all. Refuse a feature that has none for any."""
    is_empty = np.array([np.isnan(values).all(axis=0) for values in tables])
    for name, lacks_it in zip(names, is_empty.T, strict=True):
        if lacks_it.all():
            span = _describe_span(sources)
            raise DataError(
                f"The feature {name} has no value on any bar, though {span}. Shorten its window, or leave it out."
            )
        if lacks_it.any():
            waiting = [sources[symbol].bars.symbol for symbol in np.flatnonzero(lacks_it).tolist()]
            yield f"The feature {name} has no value for {some_of(waiting)}. A symbol is not traded until it has one."


def _describe_span(sources: Sequence["_Sources"]) -> str:
    bars = _longest(sources).bars
    return f"{bars.symbol} runs from {show_time(bars.times[0])} to {show_time(bars.times[-1])}"


def _longest(sources: Sequence["_Sources"]) -> "_Sources":
    return max(sources, key=lambda source: len(source.bars))


def delays_of(
    delay: int | Mapping[str, int] | None, inputs: Sequence[Input], members: Sequence[Bars]
) -> list[int | None]:
    """Return each input's delay from the `delay` option, which is one for all or a mapping by name."""
    if not isinstance(delay, Mapping):
        return [delay] * len(inputs)
    names = [*(series.name for series in inputs), *(bars.symbol for bars in members)]
    for name in delay:
        if name != EVERY_SERIES and symbol_key(name) not in map(symbol_key, names):
            raise ConfigError(f"{Option('delay')}: there is no input or symbol {name}.{suggestion(name, names)}")
    by_name = {symbol_key(name): periods for name, periods in delay.items()}
    return [by_name.get(symbol_key(series.name), delay.get(EVERY_SERIES)) for series in inputs]


def _columns(entry: Any, sources: Sequence["_Sources"], check: bool) -> list[dict[str, Floats]]:
    """Return, for each symbol, the columns of one entry: an input's default, a named feature or a function."""
    if isinstance(entry, Input):
        # An adjusted price has no change in its own units that does not give away later splits.
        transform = "return" if entry.factor is None else "change"
        feature = Feature(entry.name, transform)
        return [{f"{entry.name}:{transform}": source.compute_from_input(feature)} for source in sources]
    if isinstance(entry, str) and not function_named(entry):
        return [{entry: column} for column in _named_feature(entry, sources)]
    return _function_columns(entry, sources, check)


def _named_feature(entry: str, sources: Sequence["_Sources"]) -> list[Floats]:
    feature = Feature.parse(entry)
    if not any(source.has(feature.name) for source in sources):
        sources[0].refuse_missing(feature.name)
    columns = [source.compute(feature) for source in sources]
    if feature.ranked:
        return _ranked(entry, columns, sources)
    return columns


def _function_columns(entry: Any, sources: Sequence["_Sources"], check: bool) -> list[dict[str, Floats]]:
    """Call a user's function, or the one that a reference names, on each symbol's frame.

    Its columns are ranked among the symbols if the reference ends in ``:rank``, and so is any whose own name does.
    """
    reference = function_named(entry)
    function = load(reference) if reference else entry
    if not callable(function):
        raise ConfigError(
            f"{Option('features')} cannot hold a {type(function).__name__}. Give names, or a function of a DataFrame."
        )
    _, _, name = origin_of(reference or entry).rpartition(":")
    # A lambda is called <lambda>.
    name = name.strip("<>")
    names = _all_column_names(sources)
    longest = _longest(sources).frame(names)
    columns_by_symbol = []
    for source in sources:
        frame = longest if len(sources) == 1 else source.frame(names)
        table = columns_of(function, name, frame, longest, check)
        columns_by_symbol.append({column: table[column].to_numpy() for column in table})
    suffix = entry.removeprefix(reference) if reference else ""
    if suffix:
        columns_by_symbol = [{name + suffix: values for name, values in own.items()} for own in columns_by_symbol]
    for column in dict.fromkeys(filter(is_ranked, chain.from_iterable(columns_by_symbol))):
        pairs = list(zip(columns_by_symbol, sources, strict=True))
        values = [own.get(column, np.full(len(source.bars), np.nan)) for own, source in pairs]
        for own, ranks in zip(columns_by_symbol, _ranked(column, values, sources), strict=True):
            own[column] = ranks
    return columns_by_symbol


def _ranked(entry: str, columns: Sequence[Floats], sources: Sequence["_Sources"]) -> list[Floats]:
    if len(sources) < 2:
        raise ConfigError(
            f"{Option('features', entry)} ranks symbols, and there is one. Give more, or leave out :rank."
        )
    of_members = [np.where(source.is_member, column, np.nan) for source, column in zip(sources, columns, strict=True)]
    return ranks_of(MarketData(tuple(source.bars for source in sources)), of_members)


class _Sources:
    """The series that one symbol's features can be computed from: its own, and the inputs that it sees."""

    def __init__(self, bars: Bars, inputs: Sequence[Input], delays: Mapping[Input, int | None], whole: bool) -> None:
        self.bars = bars
        self.whole = whole
        self.is_member = np.ones(len(bars), dtype=bool)
        self._own = own_series(bars)
        self._inputs = inputs
        self._delays = delays
        # Filled on first use, so it also tells which inputs are used.
        self._timings: dict[Input, Timing] = {}

    def _as_of_closes(self, series: Input, values: Floats) -> Floats:
        """Join values at an input's times to the symbol's closes, taking the latest that is known at each."""
        if series not in self._timings:
            self._timings[series] = timing(series, self.bars, self._delays[series])
        # Where none is known the position is -1, which picks the NaN.
        padded = np.r_[values, np.nan]
        return np.asarray(padded[self._timings[series].latest])

    def compute_from_input(self, feature: Feature) -> Floats:
        """Compute a feature on an input's own bars, and then join it to the symbol's. It is NaN without the input."""
        matches = self._inputs_named(feature.name)
        if not matches:
            return np.full(len(self.bars), np.nan)
        exact_matches = [series for series in matches if series.name == feature.name]
        series = (exact_matches or matches)[0]
        values = feature.of(Series(series.values, series.factor), series.times)
        return self._as_of_closes(series, values)

    def _own_named(self, name: str) -> list[str]:
        return [column for column in self._own if column.casefold() == name.casefold()]

    def _inputs_named(self, name: str) -> list[Input]:
        return [series for series in self._inputs if symbol_key(series.name) == symbol_key(name)]

    def has(self, name: str) -> bool:
        may_come = not self.whole and name.casefold() in _OHLCV
        return bool(self._own_named(name) or self._inputs_named(name) or may_come)

    def refuse_missing(self, name: str) -> NoReturn:
        names = [*self._own, *(series.name for series in self._inputs)]
        near = suggestion(name.casefold(), map(str.casefold, names))
        raise ConfigError(
            f"{Option('features')}: {self.bars.symbol} has no {name}.{near} It has {', '.join(names[:40])}."
        )

    def compute(self, feature: Feature) -> Floats:
        """Compute a feature from the column or the input that it names, matched exactly or else in any case."""
        columns = self._own_named(feature.name)
        if not columns:
            return self.compute_from_input(feature)
        if self._inputs_named(feature.name):
            raise ConfigError(
                f"{Option('features')}: {feature.name} is both an input and a column of {self.bars.symbol}. Rename one."
            )
        column = feature.name if feature.name in columns else columns[-1]
        return feature.of(self._own[column], self.bars.times)

    def column_names(self) -> list[str]:
        """Return the names that a user's function sees: the source's columns and the inputs, but no derived series."""
        columns = [name for name in self._own if name in (*_OHLCV, *self.bars.extra)]
        return [*columns, *(series.name for series in self._inputs)]

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return some of its own columns, and the inputs, as they were known at each close."""
        columns: dict[str, Floats | float] = dict.fromkeys(names, np.nan)
        for name in names:
            if name in self._own:
                columns[name] = self._own[name].from_first()
        for series in self._inputs:
            if series.name not in self._own:
                values = Series(series.values, series.factor).from_first()
                columns[series.name] = self._as_of_closes(series, values)
        return pd.DataFrame(columns, self.bars.times)

    def never_knows(self, series: Input) -> bool:
        return series in self._timings and not np.any(self._timings[series].latest >= 0)

    def notes(self) -> Iterator[str]:
        """Say when each input in use counts as known, and where it does not reach."""
        times = self.bars.times
        if self._inputs and not self._timings:
            yield "No feature uses --inputs, so the model never sees them. Name them in --features."
        for series, (latest, note) in self._timings.items():
            yield note
            present = np.flatnonzero(latest >= 0)
            if not (self.whole and len(present)):
                continue
            first, last = (show_time(time) for time in series.times[[0, -1]])
            if present[0] > len(times) // 20 + _SLACK:
                yield f"{series.name} begins on {first}, so earlier bars give no forecast. Cut them off with --since."
            if present[-1] < len(times) - 1:
                yield f"{series.name} ends on {last}, so there is no forecast after {show_time(times[present[-1]])}."
