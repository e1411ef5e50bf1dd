"""Check a configuration for look-ahead and for non-determinism."""

import io
import math
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.config import (
    AccountOptions,
    AuditOptions,
    Config,
    ConfigSource,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    OwnStrategyOption,
    SignalOptions,
    SourceOptions,
    gather,
    recorded,
    takes,
)
from walkfold.config.parts import SOURCES
from walkfold.config.references import load
from walkfold.config.usercode import Code
from walkfold.errors import ConfigError, DataError, LookAheadError, ModelError, WalkfoldError, describe
from walkfold.features.costs import with_quoted_costs
from walkfold.features.given import GivenTables
from walkfold.feeds import MarketData, load_market
from walkfold.feeds.inputs import Input, fields_of, load_inputs, load_texts
from walkfold.feeds.texts import Texts
from walkfold.feeds.times import show_time
from walkfold.report import Opening, Part, Row, Section
from walkfold.research import probes
from walkfold.research.study import Study
from walkfold.utils.parallel import Progress

if TYPE_CHECKING:
    from walkfold.config import keywords


_REPEAT = "Run again"
_IN_NEW_PROCESS = f"{_REPEAT} in a new process"


class _AuditConfig(AuditOptions, Config):
    pass


@dataclass(frozen=True)
class Check:
    """One altered run.

    Attributes
    ----------
    name : str
        How it was altered.
    passed : bool
        Whether it showed no look-ahead or non-determinism.
    time : str or None
        The first bar at fault, if it failed.
    detail : str
        How it failed, or empty.
    """

    name: str
    passed: bool
    time: str | None = None
    detail: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Study):
    """The outcome of `audit`: whether any decision changes when later data does.

    Attributes
    ----------
    checks : list of Check
        One for each altered run. The first is a plain repeat, and if that fails there are no others.
    """

    checks: list[Check]

    kind = "audit"
    files = ("config.toml",)

    @property
    def passed(self) -> bool:
        """Whether every check passed, so that no look-ahead was found."""
        return all(check.passed for check in self.checks)

    @property
    def first_failure(self) -> Check | None:
        """The failed check whose decisions differ earliest, or None if all passed."""
        failures = [check for check in self.checks if not check.passed]
        return min(failures, key=lambda check: check.time or "", default=None)

    def _figures(self) -> dict[str, Any]:
        first = self.first_failure
        first_bar = first.time if first else None
        return {"passed": self.passed, "first_bar": first_bar, "checks": list(map(asdict, self.checks))}

    def _opening(self) -> Opening:
        """Tell apart a pass, a plain repeat that differs, and look-ahead."""
        first = self.first_failure
        if first is None:
            verdict = [
                "Passed: no look-ahead or non-determinism was found.",
                "It cannot see a leak that is already in the data, such as a figure that was revised later.",
            ]
        elif first.time is None:
            verdict = [f"Failed: {first.detail}"]
        elif first.name.startswith(_REPEAT):
            verdict = [
                f"Failed: two identical runs first differ on {first.time}, where {first.detail}.",
                "Seed all randomness, as with sample.seed, sort any set, and keep nothing between runs; then "
                "look-ahead can be checked.",
            ]
        else:
            verdict = [
                f"Failed: it looks ahead. {first.name}, the first bar at fault is {first.time}, where {first.detail}."
            ]
        return self._open_with("audit", self.market.times, verdict)

    def _sections(self) -> Sequence[Section]:
        rows: list[Row] = []
        for check in self.checks:
            failure = f"failed on {check.time}" if check.time else "failed"
            rows.append((check.name, "passed" if check.passed else failure))
        return [Section(("Check", ""), rows)]

    def _parts(self) -> Sequence[Part]:
        return [Part("Checks", self._sections()), self._settings()]


@takes(
    DataOptions,
    AuditOptions,
    OwnStrategyOption,
    SourceOptions,
    ForecastOptions,
    SignalOptions,
    AccountOptions,
    OutputOptions,
)
def audit(
    data: Any = None,
    *,
    config: ConfigSource = None,
    progress: Progress | None = None,
    **options: Unpack["keywords.Audit"],
) -> Audit:
    """Rerun a backtest on the same past with other futures, and report the first bar that differs.

    Takes the options of ``walkfold audit``. `prepare` is called on each run's bars, and returns the DataFrame
    to trade or a dict of options. Files are written only if `out` is set.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all.
    """
    settings = gather(_AuditConfig, config, {"data": data, **options})
    Audit.check_out(settings, settings.data)
    market = load_market(settings).on_shared_periods()
    settings = with_quoted_costs(settings, market)
    # A repeat, two checks at each cut, and the decoys. Symbols that close early add more.
    expected = 2 * settings.cuts + 2
    checks = []
    for check in _checks(market, settings):
        checks.append(check)
        if progress:
            progress(len(checks), max(len(checks), expected))
    return Audit(market, recorded(settings), checks).saved_as(settings)


def _run(
    config: _AuditConfig,
    market: MarketData,
    inputs: list[Input] | None = None,
    tables: probes.Tables | None = None,
    lengths: Mapping[str, int] | None = None,
) -> probes.Trace:
    """Trace one run, with the user's code loaded afresh as in a new process.

    `inputs` and `tables` stand in for the real ones. A table keeps only the symbols that this market has.
    `lengths` are the numbers of bars that a strategy is told, so that it does not take a cut for the end.
    """
    from walkfold.strategies.custom import strategy_class, unused_options

    if tables:
        config = config.changed(**{option: table[market.symbols] for option, table in tables.items()})
    if inputs:
        texts = [Texts(load_texts(config.inputs), has_numbers=False)] if config.has_own_allocation else []
        config = config.changed(inputs=[*inputs, *texts])
    if config.strategy:
        cls = strategy_class(config)
        # An audit takes a run's TOML file as it is, so options that the strategy has no use for are dropped.
        config = config.changed(strategy=cls, **dict.fromkeys(unused_options(config, cls)))
    prepare = load(config.prepare) if isinstance(config.prepare, str) else config.prepare
    bars_to_come = {bars.symbol: (lengths or {}).get(bars.symbol, len(bars)) - len(bars) for bars in market.members}
    return probes.trace(market, config, prepare, bars_to_come)


def _checks(market: MarketData, config: _AuditConfig) -> Iterator[Check]:
    """Run the baseline, and yield each check as it finishes.

    A plain repeat comes first, since no other difference means anything if that differs. Runs with the future cut off
    or changed then catch look-ahead within the data. Runs on decoys catch code that reads the real prices elsewhere.
    """
    from walkfold.strategies.custom import names_in_code, strategy_class

    try:
        baseline = _run(config, market)
    except LookAheadError as error:
        yield Check("As it runs", False, detail=describe(error))
        return
    except WalkfoldError:
        raise
    except Exception as error:
        raise ModelError(f"The run to be audited fails by itself, with {describe(error)}. Mend that first.") from error
    # The default window depends on how much data there is, which the altered runs change.
    run = partial(_run, config.changed(window=baseline.result.summary.config.get("window")))

    inputs = [*fields_of(market.longer), *load_inputs(config.inputs, config)]
    market = replace(market, longer=())
    tables = GivenTables(config, market).as_read()
    lengths = {bars.symbol: len(bars) for bars in market.members}
    reruns = _Reruns(partial(run, lengths=lengths), market, inputs, tables, baseline.table)
    repeat = _same_past(_REPEAT, baseline.table, partial(run, market, inputs), market.times[-1])
    yield repeat
    if not repeat.passed:
        return
    if config.strategy and names_in_code(strategy_class(config)) & {"set", "frozenset", "hash"}:
        # The order of a set of names is the same throughout one process.
        elsewhere = partial(_in_new_process, partial(run, market, inputs), config.strategy)
        repeat = _same_past(_IN_NEW_PROCESS, baseline.table, elsewhere, market.times[-1])
        yield repeat
        if not repeat.passed:
            return
    # Only forecasts are made at a symbol's own close, and those of a pair join on the date.
    has_own_forecasts = len(baseline.result.forecasts) and "spread" not in baseline.result.forecasts
    early_closes = probes.early_closes(market, inputs) if has_own_forecasts else {}
    for last in _cut_bars(market, baseline, config.cuts):
        yield from reruns.cut_after(last, early_closes)
    decoys = probes.decoy_inputs(inputs, config.seed)
    leak = probes.find_leak(market, baseline, run, config.seed, decoys, bool(tables.keys() & SOURCES))
    if leak is None:
        yield Check("On decoy prices", True)
    else:
        yield Check("On decoy prices", False, show_time(leak.time), leak.detail)


def _in_new_process(run: Callable[[], probes.Trace], strategy: Any) -> probes.Trace:
    """Trace a run in a process that hashes texts by another seed."""
    from joblib.externals.loky import ProcessPoolExecutor

    from walkfold.strategies.internals import class_body

    code = Code(class_body)
    code.digest(strategy)
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    with ProcessPoolExecutor(1, env={"PYTHONHASHSEED": seed}) as pool:
        trace: probes.Trace = pool.submit(_unpack_and_run, code.pack(run)).result()
    return trace


def _unpack_and_run(packed: bytes) -> Any:
    with redirect_stdout(io.StringIO()):
        return pickle.loads(packed)()


def _same_past(
    name: str, past: pd.DataFrame, run: Callable[[], probes.Trace], until: pd.Timestamp, excused: Any = ()
) -> Check:
    """Compare an altered run with the baseline's table. An error fails the check, unless its type is `excused`."""
    try:
        difference = probes.first_difference(past, run().table, until)
    except excused:
        raise
    except Exception as error:
        return Check(name, False, show_time(until), f"the run fails with {describe(error).rstrip('.')}")
    if difference is None:
        return Check(name, True)
    time, detail = difference
    return Check(name, False, show_time(time), detail)


@dataclass(frozen=True)
class _Reruns:
    """Runs on the same past as the baseline, whose `table` they must repeat, with another future or none."""

    run: probes.Run
    market: MarketData
    inputs: list[Input]
    tables: probes.Tables
    table: pd.DataFrame

    def cut_after(self, last: int, early_closes: dict[float, list[str]]) -> list[Check]:
        """Check the past up to bar `last`: with the data cut there, with a mirrored future, and at each early close.

        If walkfold refuses to run on so little data, the cut moves halfway to the end, for as long as it can.
        """
        time = self.market.times[last]
        later = (last + len(self.market) - 1) // 2
        refusals = (ConfigError, DataError) if later > last else ()
        when = show_time(time)
        cut_inputs = probes.inputs_after(self.inputs, time, cut=True)
        cut_tables = {option: table[:time] for option, table in self.tables.items()}
        cut = partial(self.run, self.market.until(time), cut_inputs, cut_tables)
        try:
            checks = [
                _same_past(f"With the data cut after {when}", self.table, cut, time, refusals),
                _same_past(f"With another future after {when}", self.table, self._mirrored(time), time, refusals),
            ]
            for hour, symbols in early_closes.items():
                name = f"With another future after {symbols[0]} closes on {when}"
                past = probes.known_at_close(self.table, time, symbols)
                checks.append(_same_past(name, past, self._mirrored(time, hour), time, refusals))
        except refusals:
            # Too little is left to run on, as before a late symbol has listed. That is no look-ahead.
            return self.cut_after(later, early_closes)
        return checks

    def _mirrored(self, time: pd.Timestamp, hour: float = math.inf) -> Callable[[], probes.Trace]:
        inputs = probes.inputs_after(self.inputs, time, cut=False, hour=hour)
        return partial(
            self.run, probes.mirrored(self.market, time, hour), inputs, probes.tables_after(self.tables, time)
        )


def _cut_bars(market: MarketData, baseline: probes.Trace, count: int) -> list[int]:
    """Spread cuts over the run, moving every other one to a refit, where a fit could overreach its window."""
    result = baseline.result
    first = int(market.times.searchsorted(result.equity["time"].iloc[0])) + 1
    last = max(len(market) - 2, first)
    # The two ends are not cuts themselves.
    cuts = np.linspace(first, last, count + 2)[1:-1].astype(int)
    if len(result.refits) > 1:
        refits = market.times.searchsorted(result.refits["time"][1:])
        cuts[1::2] = [refits[np.abs(refits - cut).argmin()] for cut in cuts[1::2]]
    return sorted(set(cuts.tolist()))
