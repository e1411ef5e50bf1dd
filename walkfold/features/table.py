"""From the `features` and `inputs` options to what each symbol's model may know at each close."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from walkfold.config import EVERY_SERIES, ForecastOptions
from walkfold.config.references import is_file_reference, load
from walkfold.errors import ConfigError, DataError, Option, some_of, suggestion
from walkfold.features.functions import columns_of
from walkfold.features.ranks import is_ranked, ranks_of, timing_notes
from walkfold.features.timing import Timing, timing
from walkfold.features.transforms import Feature, Series, own_series
from walkfold.feeds import Bars, FeatureTable, MarketData
from walkfold.feeds.inputs import Input, load_inputs
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats

MOST_FEATURES = 500
# An input that is first known within a few bars has not begun late.
_SLACK = 5
_BAR = ("open", "high", "low", "close", "volume")


def origin_of(feature: Any) -> str:
    """Return the text by which a column remembers the entry of `features` that made it."""
    return feature if isinstance(feature, str) else getattr(feature, "__name__", type(feature).__name__)


def with_features(options: ForecastOptions, market: MarketData) -> MarketData:
    """Give each symbol the features that the options ask for, unless it has them already.

    Parameters
    ----------
    market : MarketData
        The bars with their own opens, and not those at which orders fill.
    """
    if options.all_features == () or market.members[0].features:
        return market
    tables = feature_tables(options, options.all_features, load_inputs(options.inputs, options), market.members)
    members = (replace(bars, features=table) for bars, table in zip(market.members, tables, strict=True))
    return MarketData(tuple(members), market.notes)


def feature_tables(
    options: ForecastOptions,
    features: Sequence[Any] | None,
    inputs: Sequence[Input],
    members: Sequence[Bars],
    whole: bool = True,
    check: bool = True,
) -> list[FeatureTable]:
    """Work out the features of some symbols.

    Parameters
    ----------
    features : sequence or None
        Texts and functions. None stands for each input's change.
    whole : bool
        Whether these are all of the bars, so that a feature that is never there can be refused.
    """
    shared, own = _shared_and_own(inputs, members)
    inputs = [*shared, *(series for each in own.values() for series in each)]
    delays = dict(zip(inputs, _delays(options.delay, inputs, members), strict=True))
    sources = [_Sources(bars, [*shared, *own[bars.symbol]], delays, whole) for bars in members]
    by_column = {series.name: series for each in own.values() for series in each}
    columns: list[dict[str, Floats]] = [{} for _ in members]
    origins: dict[str, str] = {}
    for entry in [*shared, *by_column.values()] if features is None else features:
        for named, made in zip(columns, _columns(entry, sources, check), strict=True):
            if clash := set(made) & set(named):
                raise ConfigError(f"{Option('features')}: two are called {min(clash)}. Give each its own name.")
            named |= made
            origins |= dict.fromkeys(made, "" if features is None else origin_of(entry))
    if not 0 < len(origins) <= MOST_FEATURES:
        raise ConfigError(f"There are {len(origins):,} features, and a model takes from 1 to {MOST_FEATURES}.")
    tables = [
        pd.DataFrame(named, range(len(bars))).reindex(columns=list(origins)).to_numpy(dtype=np.float64)
        for bars, named in zip(members, columns, strict=True)
    ]
    shared_notes = list(_waiting_notes(sources, inputs, list(origins), tables)) if whole else []
    if options.delay != 0 and any(map(is_ranked, features or ())):
        shared_notes += timing_notes(MarketData(tuple(members)))
    return [
        FeatureTable(tuple(origins), tuple(origins.values()), values, (*source.notes(), *shared_notes))
        for source, values in zip(sources, tables, strict=True)
    ]


def _shared_and_own(inputs: Sequence[Input], members: Sequence[Bars]) -> tuple[list[Input], dict[str, list[Input]]]:
    """Divide the inputs into those that every symbol sees, and each symbol's own, which go by their column's name.

    A column is of the second kind if its table has it for any of the traded symbols.
    """
    symbols = {_key(bars.symbol): bars.symbol for bars in members}
    columns = {series.field.column for series in inputs if series.field and _key(series.field.symbol) in symbols}
    shared = []
    own: dict[str, list[Input]] = {bars.symbol: [] for bars in members}
    for series in inputs:
        if series.field is None or series.field.column not in columns:
            shared.append(series)
        elif symbol := symbols.get(_key(series.field.symbol)):
            own[symbol].append(replace(series, name=series.field.column))
    return shared, own


def _waiting_notes(
    sources: Sequence["_Sources"], inputs: Sequence[Input], names: list[str], tables: Sequence[Floats]
) -> Iterator[str]:
    """Name the symbols that wait for a feature's first value. Refuse an input or a feature that none ever has."""
    longest = _longest(sources).bars
    span = f"{longest.symbol} runs from {show_time(longest.times[0])} to {show_time(longest.times[-1])}"
    for series in inputs:
        if all(source.never_knows(series) for source in sources):
            first, last = (show_time(time) for time in series.times[[0, -1]])
            raise DataError(
                f"The input {series.name} runs from {first} to {last}, and {span}, so it is never known.\n"
                "Give an input that covers those dates."
            )
    is_empty = np.array([np.isnan(values).all(axis=0) for values in tables])
    for name, lacks_it in zip(names, is_empty.T, strict=True):
        if lacks_it.all():
            raise DataError(f"The feature {name} has no value on any bar, though {span}. Shorten it, or leave it out.")
        if lacks_it.any():
            waiting = [sources[symbol].bars.symbol for symbol in np.flatnonzero(lacks_it).tolist()]
            yield f"The feature {name} has no value for {some_of(waiting)}. A symbol is not traded until it has one."


def _longest(sources: Sequence["_Sources"]) -> "_Sources":
    return max(sources, key=lambda source: len(source.bars))


def _key(name: str) -> str:
    """Neither letter case counts in a name, nor the ``^`` of an index."""
    return name.casefold().lstrip("^")


def _delays(
    delay: int | Mapping[str, int] | None, inputs: Sequence[Input], members: Sequence[Bars]
) -> list[int | None]:
    if not isinstance(delay, Mapping):
        return [delay] * len(inputs)
    names = [*(series.name for series in inputs), *(bars.symbol for bars in members)]
    for name in delay:
        if name != EVERY_SERIES and _key(name) not in map(_key, names):
            raise ConfigError(f"{Option('delay')}: there is no input or symbol {name}.{suggestion(name, names)}")
    by_name = {_key(name): periods for name, periods in delay.items()}
    return [by_name.get(_key(series.name), delay.get(EVERY_SERIES)) for series in inputs]


def _columns(entry: Any, sources: Sequence["_Sources"], check: bool) -> list[dict[str, Floats]]:
    """Return, for each symbol, the columns that one entry makes."""
    if isinstance(entry, Input):
        # An adjusted price has no change in its own units that does not give away later splits.
        feature = Feature(entry.name, "return" if entry.factor is None else "change")
        return [{f"{entry.name}:{feature.transform}": source.of_input(feature)} for source in sources]
    if isinstance(entry, str) and not is_file_reference(entry):
        feature = Feature.parse(entry)
        if not any(source.has(feature.name) for source in sources):
            sources[0].refuse_missing(feature.name)
        made = [source.named(feature) for source in sources]
        return [{entry: column} for column in (_ranked(entry, made, sources) if feature.ranked else made)]
    function = load(entry) if isinstance(entry, str) else entry
    if not callable(function):
        raise ConfigError(
            f"{Option('features')} cannot hold a {type(function).__name__}. Give names, or a function of a DataFrame."
        )
    name = origin_of(entry).rpartition(":")[2].strip("<>")
    # A young symbol may not have shown every column yet.
    names = list(dict.fromkeys(column for source in sources for column in source.column_names()))
    longest = _longest(sources).frame(names)
    frames = (longest if len(sources) == 1 else source.frame(names) for source in sources)
    tables = (columns_of(function, name, frame, longest, check) for frame in frames)
    return [{column: table[column].to_numpy() for column in table} for table in tables]


def _ranked(entry: str, columns: Sequence[Floats], sources: Sequence["_Sources"]) -> list[Floats]:
    if len(sources) < 2:
        raise ConfigError(
            f"{Option('features', entry)} ranks symbols, and there is one. Give more, or leave out :rank."
        )
    return ranks_of(MarketData(tuple(source.bars for source in sources)), columns)


class _Sources:
    """All that one symbol's features can be made of."""

    def __init__(self, bars: Bars, inputs: Sequence[Input], delays: Mapping[Input, int | None], whole: bool) -> None:
        self.bars, self.whole = bars, whole
        self._own = own_series(bars)
        self._delays = {series: delays[series] for series in inputs}
        self._timings: dict[Input, Timing] = {}

    def _latest(self, series: Input, values: Floats) -> Floats:
        if series not in self._timings:
            self._timings[series] = timing(series, self.bars, self._delays[series])
        return np.asarray(np.r_[values, np.nan][self._timings[series].latest])

    def of_input(self, feature: Feature) -> Floats:
        outside = self._inputs_named(feature.name)
        if not outside:
            return np.full(len(self.bars), np.nan)
        series = next((series for series in outside if series.name == feature.name), outside[0])
        return self._latest(series, feature.of(Series(series.values, series.factor), series.times))

    def _own_named(self, name: str) -> list[str]:
        return [own for own in self._own if own.casefold() == name.casefold()]

    def _inputs_named(self, name: str) -> list[Input]:
        return [series for series in self._delays if _key(series.name) == _key(name)]

    def has(self, name: str) -> bool:
        may_come = not self.whole and name.casefold() in _BAR
        return bool(self._own_named(name) or self._inputs_named(name) or may_come)

    def refuse_missing(self, name: str) -> NoReturn:
        names = [*self._own, *(series.name for series in self._delays)]
        near = suggestion(name.casefold(), map(str.casefold, names))
        raise ConfigError(
            f"{Option('features')}: {self.bars.symbol} has no {name}.{near} It has {', '.join(names[:40])}."
        )

    def named(self, feature: Feature) -> Floats:
        own = self._own_named(feature.name)
        outside = self._inputs_named(feature.name)
        if own and outside:
            raise ConfigError(
                f"{Option('features')}: {feature.name} is both an input and a column of {self.bars.symbol}. Rename one."
            )
        if own:
            return feature.of(self._own[feature.name if feature.name in own else own[-1]], self.bars.times)
        return self.of_input(feature)

    def column_names(self) -> list[str]:
        own = [name for name in self._own if name in (*_BAR, *self.bars.extra)]
        return [*own, *(series.name for series in self._delays)]

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return some of its own columns, and the inputs, as they were known at each close."""
        columns = {name: self._own[name].from_first() if name in self._own else np.nan for name in names}
        for series in self._delays:
            if series.name not in self._own:
                columns[series.name] = self._latest(series, Series(series.values, series.factor).from_first())
        return pd.DataFrame(columns, self.bars.times)

    def never_knows(self, series: Input) -> bool:
        return series in self._timings and not np.any(self._timings[series].latest >= 0)

    def notes(self) -> Iterator[str]:
        """Say when each input in use counts as known, and where it does not reach."""
        times = self.bars.times
        if self._delays and not self._timings:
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
