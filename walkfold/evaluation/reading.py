"""From the data of an evaluation to track records."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import DataOptions, flag
from walkfold.config.references import split_source
from walkfold.errors import ConfigError, DataError, Option, some_of, suggestion
from walkfold.evaluation import runs
from walkfold.evaluation.options import EvaluationOptions, is_always_prices, is_name
from walkfold.evaluation.track import FEWEST_RETURNS, Track
from walkfold.feeds import load_market
from walkfold.feeds.checking.clean import rows_wanted
from walkfold.feeds.inputs import as_input
from walkfold.feeds.load import only_symbols, read_sheets
from walkfold.feeds.reading.merge import merge
from walkfold.feeds.reading.quotes import Quotes, Sheet
from walkfold.feeds.reading.returns import compounded
from walkfold.feeds.sources import advising_alone
from walkfold.feeds.times import show_time
from walkfold.metrics.summary import CASH

_UNNAMED = "returns"
_FORMATS = ("date_format", "decimal", "encoding")


def read_tracks(options: EvaluationOptions) -> tuple[list[Track], list[str]]:
    """Read every series to evaluate. Return those with enough returns, and what was odd in the data as a whole."""
    tracks, findings = _read(DataOptions.parse(options.pick(DataOptions)))
    if is_name(options.benchmark) and options.benchmark != CASH and len(tracks) > 1:
        tracks = [track for track in tracks if track.name.lower() != options.benchmark.lower()]
    usable = [track for track in tracks if len(track.times) >= FEWEST_RETURNS]
    too_short = some_of([track.name for track in tracks if track not in usable])
    if not usable:
        way_out = "Give a longer record."
        if options.since or options.until:
            way_out = f"Widen {Option('since')} and {Option('until')}."
        raise DataError(f"It takes {FEWEST_RETURNS} returns to evaluate a series, and the data has fewer. {way_out}")
    if too_short:
        findings.append(f"Left out, for having fewer than {FEWEST_RETURNS} returns: {too_short}.")
    return [track.until_ruin() for track in usable], findings


def read_benchmark(options: EvaluationOptions) -> Track | None:
    """Read the `benchmark` option as the data is read, but whole. Cash, or no benchmark, gives None."""
    source = options.benchmark
    if source is None or (isinstance(source, str) and source == CASH):
        return None
    try:
        if is_name(source):
            whole = {"since": None, "until": None, "resample": None, "symbols": [source]}
            tracks = _read_column(DataOptions.parse(options.pick(DataOptions) | whole), source)
        else:
            tracks = _read_own_source(options)
    except DataError as error:
        raise DataError(f"The benchmark cannot be used: {error.message}") from error
    if len(tracks) != 1:
        names = some_of([track.name for track in tracks]) or "none"
        raise DataError(
            f"A benchmark is one series, and its source holds {names}.\n"
            f'Give one column, or pick it after the name, within quotes: "FILE {flag("symbols")} NAME".'
        )
    [track] = tracks
    if len(track.times) < FEWEST_RETURNS:
        raise DataError(f"The benchmark has fewer than {FEWEST_RETURNS} returns. Give one that covers the data.")
    name = "the benchmark" if track.name == _UNNAMED else track.name
    return replace(track, name=name).until_ruin()


def benchmark_findings(benchmark: Track | None) -> Iterator[str]:
    """Warn of Kenneth French's market factor, against which the risk-free rate in a total return passes for alpha."""
    if benchmark and re.fullmatch(r"mkt.?rf", benchmark.name, re.IGNORECASE):
        yield (
            f"{benchmark.name} is the market less the risk-free rate, so it suits only returns that are net of that "
            "rate too, with no --risk-free. For total returns, the benchmark is its sum with RF."
        )


def _read_column(options: DataOptions, name: str) -> list[Track]:
    try:
        tracks, _ = _read(options)
    except DataError as error:
        if Option("symbols") not in error.options:
            raise
        _, _, holdings = error.message.partition(f"has no {name}.")
        raise DataError(f"{name} is neither a file, nor a column of the data, nor cash.{holdings}") from error
    return tracks


def _read_own_source(options: EvaluationOptions) -> list[Track]:
    """Read a benchmark that has its own source. If that fails, try again with the data's formats."""
    inherited = {"data": options.benchmark, "values": options.values, "tz": options.tz}
    plain = DataOptions.parse(inherited).at_interval_of(options)
    formats = {name: getattr(options, name) for name in _FORMATS if getattr(options, name)}
    source, _ = split_source(options.benchmark)
    with advising_alone(source):
        try:
            tracks, _ = _read(plain)
        except DataError:
            if not formats:
                raise
            tracks, _ = _read(plain.model_copy(update=formats))
    return tracks


def _read(options: DataOptions) -> tuple[list[Track], list[str]]:
    """Read each source by itself, so that columns of one name in two files stay two series."""
    sources = list(_sources(options))
    is_several = len(sources) > 1
    tracks = []
    labels = []
    findings = []
    for label, source, source_options in sources:
        if is_several and source_options.symbols == options.symbols:
            source_options = source_options.model_copy(update={"symbols": None})
        with advising_alone(source) if is_several else nullcontext():
            source_tracks, source_findings = _read_source(label, source, source_options)
        if isinstance(options.data, Mapping) and len(source_tracks) == 1:
            source_tracks = [replace(source_tracks[0], name=label)]
        tracks += source_tracks
        labels += [label] * len(source_tracks)
        findings += source_findings
    tracks = _told_apart(tracks, labels)
    if is_several and options.symbols:
        tracks = _chosen(tracks, options.symbols)
    return tracks, findings


def _sources(options: DataOptions) -> Iterator[tuple[str, Any, DataOptions]]:
    """Yield each source with its label and its options. A folder of result folders yields each of those."""
    keys: list[str] = []
    if isinstance(options.data, Mapping):
        keys = list(map(str, options.data))
        options = options.model_copy(update={"data": list(options.data.values())})
    sources = options.each_source()
    for number, (source, source_options) in enumerate(sources):
        label = f"{_UNNAMED}{number + 1}" if len(sources) > 1 else _UNNAMED
        if isinstance(source, str | PathLike):
            label = Path(source).stem
        if keys:
            label = keys[number]
        folders = runs.result_folders(source)
        if not folders:
            yield label, source, source_options
        for folder in folders:
            yield label if keys and len(folders) == 1 else folder.resolve().name, folder, source_options


def _read_source(label: str, source: Any, options: DataOptions) -> tuple[list[Track], list[str]]:
    findings: list[str] = []
    if run := runs.as_run(source):
        tracks = [runs.track_of(label, run, options)]
    elif options.values == "prices" or is_always_prices(source):
        return _read_prices(_as_data(label, source), options)
    else:
        tracks, findings = _read_returns(_as_data(label, source), options)
    if options.resample:
        tracks = [track.resampled(options.resample) if len(track.times) > 1 else track for track in tracks]
    return tracks, findings


def _as_data(label: str, source: Any) -> Any:
    """Give pandas objects headings that the readers take for names, whatever their columns are labelled with."""
    if isinstance(source, pd.Series):
        return {label: source.to_frame("return" if source.name is None else _heading(source.name))}
    if isinstance(source, pd.DataFrame):
        return {label: source.set_axis([_heading(name) for name in source.columns], axis=1)}
    if isinstance(source, np.ndarray):
        raise ConfigError("An array has no dates. Give a Series or a DataFrame whose index has them.")
    return source


def _heading(label: Any) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return " ".join(map(str, parts))


def _read_prices(data: Any, options: DataOptions) -> tuple[list[Track], list[str]]:
    """Read and check prices as a run does."""
    if isinstance(data, dict):
        # Only returns are called so.
        data = {label: frame.rename(columns={"return": "close"}) for label, frame in data.items()}
    try:
        market = load_market(options.model_copy(update={"data": data, "values": None}))
    except DataError as error:
        if "positive prices" not in error.message:
            raise
        # Cutting the data there, as a run is advised to, would hide a ruin.
        raise DataError(f"{error.message}\nIf everything was lost, give returns instead, which may be -1.") from error
    tracks = [Track.of_prices(bars.symbol, bars.times, bars.close) for bars in market.members]
    # Opens matter only to orders.
    return tracks, [finding for finding in market.findings if not re.search(r"\bopens\b", finding)]


def _read_returns(data: Any, options: DataOptions) -> tuple[list[Track], list[str]]:
    """Read returns as they were written. As prices they would lose the first, and a total loss."""
    if options.splits:
        raise ConfigError(f"{Option('splits')} is for prices. Leave it out, or pass {Option('values', 'prices')}.")
    sheets, findings = read_sheets(options.model_copy(update={"data": data}))
    sheets = only_symbols(sheets, options.symbols)
    merged, merge_findings = merge([quotes for sheet in sheets for quotes in sheet.quotes], ())
    tracks = [_track_of(quotes) for quotes in merged.values()]
    messages = [finding.message for finding in (*findings, *merge_findings) if finding.affects_run]
    messages += _unread_columns(sheets)
    empty = [name for name, track in zip(merged, tracks, strict=True) if track is None]
    if empty:
        messages.append(f"Left out, for having no returns: {some_of(empty)}.")
    return [track for track in tracks if track], messages


def _unread_columns(sheets: list[Sheet]) -> Iterator[str]:
    """Name the columns that were passed over, since a series that is not read is not counted as a trial either."""
    for sheet in sheets:
        unread = [sheet.facts[kind] for kind in ("features", "not used") if kind in sheet.facts]
        if unread:
            yield (
                f"{sheet.facts['name']} has columns that were not read: {', '.join(unread)}. Where some are called "
                "returns, only those are read, and each needs a name of its own."
            )


def _track_of(quotes: Quotes) -> Track | None:
    """Check one series of returns, and compound it. One without any gives None."""
    rows = rows_wanted(quotes)
    infinite = rows[np.isinf(rows["close"])]
    if len(infinite):
        row = infinite.iloc[0]
        raise DataError(f"{quotes.where(row)}: the return on {show_time(row['time'])} is infinite. Correct it.")
    series = as_input(quotes)
    if series is None:
        return None
    # This refuses numbers that cannot be returns in the stated unit.
    compounded(replace(quotes, rows=rows))
    returns = series.values / 100 if quotes.options.values == "percent" else series.values
    return Track.of_returns(quotes.symbol, series.times, returns)


def _told_apart(tracks: list[Track], labels: list[str]) -> list[Track]:
    """Put its source's label before a name that several series have, and number any that are still alike."""
    counts = Counter(track.name for track in tracks)
    seen: Counter[str] = Counter()
    named = []
    for track, label in zip(tracks, labels, strict=True):
        name = track.name
        if counts[name] > 1 and label != name:
            name = f"{label} {name}"
        seen[name] += 1
        if seen[name] > 1:
            name += f" #{seen[name]}"
        named.append(replace(track, name=name))
    return named


def _chosen(tracks: list[Track], symbols: tuple[str, ...]) -> list[Track]:
    by_name = {track.name.lower(): track for track in tracks}
    for symbol in symbols:
        if symbol.lower() not in by_name:
            names = [track.name for track in tracks]
            hint = suggestion(symbol, names)
            raise DataError(f"{Option('symbols')}: the data has no {symbol}.{hint} It holds {some_of(names)}.")
    return [by_name[symbol.lower()] for symbol in symbols]
