"""Read a source into Bars."""

from dataclasses import dataclass, replace
from typing import Any

from walkfold.bars import Bars
from walkfold.config import DataOptions
from walkfold.errors import ConfigError, DataError, suggestion
from walkfold.feeds import describe
from walkfold.feeds.clean import clean
from walkfold.feeds.findings import Finding
from walkfold.feeds.merge import merge
from walkfold.feeds.oddities import oddities
from walkfold.feeds.quotes import Quotes, Sheet, read_sheet
from walkfold.feeds.resample import check_sessions, resample
from walkfold.feeds.sources import open_source
from walkfold.feeds.splits import SUSPECTED_SPLIT, apply_splits, declared_for, suspected_splits
from walkfold.feeds.table import NoTable
from walkfold.panel import Panel
from walkfold.timing import show_time

_MANY_BARS = 200_000
_READING_OPTIONS = [name for name in DataOptions.model_fields if name != "data"]


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """A source as it was understood.

    Attributes
    ----------
    bars : dict
        Each symbol's bars.
    tables : list of dict
        For each file or sheet: its encoding, separator, header, columns, date format and decimal mark.
    findings : list of Finding
        Everything odd, whether or not it would affect a backtest.
    """

    bars: dict[str, Bars]
    tables: list[dict[str, str]]
    findings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        """Return what ``walkfold inspect --json`` prints."""
        return describe.as_dict(self.bars, self.tables, self.findings)

    def __repr__(self) -> str:
        return describe.as_text(self.to_dict())


def inspect(data: Any = None, **options: Any) -> Reading:
    """Read every symbol in a source, and report how it was understood. Takes what `load_bars` does."""
    return read(DataOptions.parse({"data": data, **options}))


def load_bars(data: Any = None, **options: Any) -> Bars:
    """Load one symbol's bars, oldest first and adjusted where the source has an adjusted close.

    Parameters
    ----------
    data : DataFrame, Series, path or str, optional
        By default, the demo series.
    **options
        Any data option, such as `since`, `symbols` or `date_format`.

    Raises
    ------
    DataError
        If the source is unreadable or ambiguous, naming the line and the way out.
    """
    return load_one(DataOptions.parse({"data": data, **options}))


def load_one(options: DataOptions) -> Bars:
    bars = _trusted(options).bars
    if len(bars) > 1:
        raise DataError(f"The data holds {len(bars)} symbols: {_listing(bars)}. Pick one with --symbols.")
    return next(iter(bars.values()))


def load_panel(options: DataOptions) -> Panel:
    """Load every symbol that the options ask for, and say which files and symbols were passed over."""
    reading = _trusted(options)
    skipped = [one for one in reading.findings if one.kind in ("skipped_file", "no_bars")]
    notes = tuple(f"{one.symbol}: {one.message}" if one.symbol else one.message for one in skipped)
    return Panel(tuple(reading.bars.values()), notes)


def _trusted(options: DataOptions) -> Reading:
    """Read the data, and stop at a jump that may be a split."""
    if isinstance(options.data, Bars) and not any(getattr(options, name) for name in _READING_OPTIONS):
        return Reading({options.data.symbol: options.data}, [], [])
    reading = read(options)
    if sum(map(len, reading.bars.values())) > _MANY_BARS:
        _release_memory()
    if suspects := [finding for finding in reading.findings if finding.kind == SUSPECTED_SPLIT]:
        more = f"\nwalkfold inspect lists {len(suspects) - 1} more such jumps." if len(suspects) > 1 else ""
        raise DataError(f"{suspects[0].symbol}: {suspects[0].message}{more}")
    return reading


def _release_memory() -> None:
    """Hand back what parsing has freed, several times the size of the bars, before a long run adds to it."""
    import pyarrow as pa

    # Whichever pool is asked, pyarrow releases the default one.
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    pa.system_memory_pool().release_unused()
    pa.set_memory_pool(usual)


def read(options: DataOptions) -> Reading:
    """Read every symbol that the options ask for."""
    if options.interval and not options.tickers:
        raise ConfigError("--interval applies only to data fetched by ticker. For a file, use --resample.")
    sheets, findings = _read_sheets(options)
    merged = merge([quotes for sheet in sheets for quotes in sheet.quotes])
    chosen = _choose(merged, options.symbols)
    _check_splits(options, merged, len(chosen) > 1)
    bars = {}
    for quotes in chosen:
        one, found = clean(quotes, options)
        if one is not None:
            one, more = _finish(one, quotes, options, len(chosen) > 1)
            found += more
            bars[one.symbol] = replace(one, findings=tuple(f.message for f in found if f.affects_run))
            findings += found
        elif options.symbols or len(chosen) == 1:
            raise _no_bars(quotes, options)
        else:
            findings.append(Finding("no_bars", 0, "There are no prices, so the symbol is left out.", quotes.symbol))
    if not bars:
        raise _no_bars(chosen[0], options)
    return Reading(bars, [sheet.facts for sheet in sheets], findings)


def _check_splits(options: DataOptions, symbols: dict[str, Quotes], several: bool) -> None:
    for key in options.splits or ():
        owner = key.rpartition("@")[0]
        if (owner or several) and owner.lower() not in map(str.lower, symbols):
            raise ConfigError(f"--splits {key}: write SYMBOL@DATE=RATIO, with one of {_listing(symbols)}.")


def _finish(bars: Bars, quotes: Quotes, options: DataOptions, several: bool) -> tuple[Bars, list[Finding]]:
    """Settle splits, then resample, and note what is odd in the bars that a backtest would get."""
    declared = declared_for(bars.symbol, options.splits or {})
    findings: list[Finding] = []
    if "adj_close" not in quotes.rows or quotes.rows["adj_close"].isna().all():
        bars = apply_splits(bars, declared) if declared else bars
        findings += () if options.adjusted else suspected_splits(bars, declared, several)
    elif any(ratio != 1 for ratio in declared.values()):
        raise ConfigError(
            f"--splits: {bars.symbol} has an adjusted close, which allows for splits already.\n"
            "Leave --splits out, or use the raw prices with --columns close=NAME."
        )
    if options.resample:
        if not options.tz:
            check_sessions(bars, options.resample)
        bars = resample(bars, options.resample)
    return bars, [*findings, *oddities(bars)]


def _read_sheets(options: DataOptions) -> tuple[list[Sheet], list[Finding]]:
    sheets, reasons = [], []
    for table in open_source(options.data, options):
        try:
            if isinstance(table, NoTable):
                raise table
            sheets.append(read_sheet(table, options))
        except NoTable as reason:
            reasons.append(reason)
    if not sheets:
        raise reasons[0] if reasons else DataError("The data holds no tables.")
    skipped = [Finding("skipped_file", 1, "Skipped: " + str(reason).splitlines()[0]) for reason in reasons]
    return sheets, [*skipped, *(finding for sheet in sheets for finding in sheet.findings)]


def _choose(found: dict[str, Quotes], symbols: tuple[str, ...] | None) -> list[Quotes]:
    if symbols is None:
        return list(found.values())
    known = {name.lower(): quotes for name, quotes in found.items()} | found
    for symbol in symbols:
        if symbol not in known and symbol.lower() not in known:
            raise DataError(
                f"--symbols: the data has no {symbol}.{suggestion(symbol, found)} It holds {_listing(found)}."
            )
    return [known.get(symbol) or known[symbol.lower()] for symbol in symbols]


def _listing(symbols: dict[str, Any]) -> str:
    return ", ".join(list(symbols)[:20]) + (", ..." if len(symbols) > 20 else "")


def _no_bars(quotes: Quotes, options: DataOptions) -> DataError:
    if not (options.since or options.until):
        return DataError(f"{quotes.symbol} has no prices. Check the export, or pick another symbol.")
    times = quotes.rows["time"]
    return DataError(
        f"{quotes.symbol} has no prices between --since and --until; its rows run from "
        f"{show_time(times.min())} to {show_time(times.max())}.\nWiden those dates."
    )
