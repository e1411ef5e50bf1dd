"""A whole backtest in one call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from walkfold.config import (
    AccountOptions,
    BenchmarkOption,
    Config,
    ConfigSource,
    DataOptions,
    EngineOption,
    ForecastOptions,
    OutputOptions,
    OwnStrategyOption,
    ShiftOptions,
    SignalOptions,
    SourceOptions,
    StoreOption,
    StrategyOptions,
    collect,
    holds_object,
    recorded,
    takes,
)
from walkfold.engine import run_ledger
from walkfold.errors import ConfigError, Option
from walkfold.features.costs import with_quoted_costs
from walkfold.features.market import with_features
from walkfold.feeds import MarketData, load_market
from walkfold.feeds.benchmark import load_benchmark
from walkfold.feeds.times import LAPSE, iso_time
from walkfold.metrics import Shift
from walkfold.portfolio import make_forecaster, make_forecasts
from walkfold.portfolio.checks import check_account
from walkfold.result import Result
from walkfold.trials import Location, count_runs
from walkfold.utils.memory import require_memory
from walkfold.utils.parallel import Progress, share_of
from walkfold.validators import refit_cycle

if TYPE_CHECKING:
    from walkfold.config import keywords

# The options of a strategy's model that a report shows.
_SHOWN = ("on", "window", "expanding", "refit", "select", "entry", "exit", "stop")
# From this many bars, compiled code repays the time that it takes to load.
_BIG_JOB = 30_000
# A run takes at least this much for each symbol at each time, and more for each bar that it has.
_BYTES_PER_CELL = 120
_BYTES_PER_BAR = 250
# This many symbols look like a universe that was picked, which may suffer from survivorship bias.
_UNIVERSE = 5


@takes(
    DataOptions,
    OwnStrategyOption,
    SourceOptions,
    ForecastOptions,
    SignalOptions,
    AccountOptions,
    ShiftOptions,
    EngineOption,
    BenchmarkOption,
    OutputOptions,
    StoreOption,
)
def backtest(
    data: Any = None,
    *,
    config: ConfigSource = None,
    progress: Progress | None = None,
    **options: Unpack["keywords.Backtest"],
) -> Result:
    """Backtest a model, weights, forecasts or a backtrader strategy, as ``walkfold run`` does.

    Files are written only if `out` or `store` is set. The run counts as a trial, and its conclusion is corrected for
    multiple testing over the others on the same prices: those of this process and, with `out`, those in
    results/sweep.sqlite.

    Parameters
    ----------
    data : DataFrame, Series, Bars or path, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all: first of the forecasts, then of the trading.

    Returns
    -------
    Result
        The summary with its verdict, and the tables of equity, fills, trades, forecasts and refits.

    Raises
    ------
    WalkfoldError
        For a bad option, bad prices or too little history, naming the cause and the way out.

    Examples
    --------
    >>> result = backtest("demo", model="ar", lags="1-5", refit="monthly")
    >>> result.summary.period.bars_per_year
    252.0
    """
    values = collect([Config, StoreOption], config, {"data": data, **options})
    store = StoreOption.parse({"store": values.pop("store", None)}).store
    settings = Config.parse(values)
    Result.check_out(settings, settings.data)
    location = Location.of(store, settings.out)
    market = traded_bars(settings, load_market(settings))
    settings = with_quoted_costs(settings, market)
    market = with_features(settings, market)
    result = _run_tradable(settings, market, progress)
    tally = count_runs([(settings, result)], market, location)
    return replace(result, summary=result.summary.among(*tally)).saved_as(settings)


def run(config: Config, progress: Progress | None = None, market: MarketData | None = None) -> Result:
    """Run a backtest without writing anything, or counting it as a trial. `market` stands in for loading the data."""
    if market is None:
        market = load_market(config)
    market = tradable(config, market)
    return _run_tradable(config, market, progress)


def _run_tradable(config: Config, market: MarketData, progress: Progress | None) -> Result:
    """Run a backtest on bars that are ready to trade, and once more for each of the `shifts` of its refit day."""
    _check_memory(market)
    account_findings = [*check_account(config, market), *_survivorship(config, market)]
    if config.shifts:
        # Shifts are spread over the refit cycle, so a default schedule must be settled first.
        config = config.changed(refit=make_forecaster(config, market.listings).settled["refit"])
    other_shifts = _other_shifts(config)
    n_runs = 1 + len(other_shifts)
    benchmark = load_benchmark(config.benchmark, config, market.members[0].closes_after)
    result = _run_once(config.model_copy(update={"benchmark": benchmark}), market, share_of(progress, 0, n_runs))

    by_shift = {}
    if config.shifts:
        if _refits_on_every_bar(result):
            raise ConfigError(
                f"{Option('shifts')} moves the day of the refit, but {Option('refit', config.refit)} refits on every "
                f"bar of this data. Choose a longer {Option('refit')}."
            )
        by_shift[config.refit_shift] = result.summary.performance
    for number, shift in enumerate(other_shifts, 1):
        shifted = config.changed(refit_shift=shift, benchmark=None)
        by_shift[shift] = _run_once(shifted, market, share_of(progress, number, n_runs)).summary.performance

    # The strategy cannot know where the data came from, or the account's options.
    summary = replace(
        result.summary,
        config=_settings(config, result.summary.config),
        findings=[*result.summary.findings, *account_findings, *market.findings],
        fingerprint=market.fingerprint,
        shifts=[Shift(shift, by_shift[shift].total_return, by_shift[shift].sharpe) for shift in sorted(by_shift)],
    )
    return replace(result, summary=summary)


def _check_memory(market: MarketData) -> None:
    n_cells = len(market) * len(market.members)
    n_bars = sum(map(len, market.members))
    require_memory(
        _BYTES_PER_CELL * n_cells + _BYTES_PER_BAR * n_bars,
        f"Trading {len(market.members):,} symbols at {len(market):,} different times",
        f"Use fewer {Option('symbols')} or bars ({Option('since')}), or bring the times together with "
        f"{Option('resample')}.",
    )


def _survivorship(config: Config, market: MarketData) -> Iterator[str]:
    """Warn of survivorship bias if no symbol of a universe ends early. Two are a universe where they are compared."""
    count = len(market.members)
    compares_symbols = config.pool or any(part.compares_symbols for part in config.parts.values())
    smallest_universe = 2 if compares_symbols else _UNIVERSE
    ends = np.array([bars.times[-1].value for bars in market.members])
    if count >= smallest_universe and np.ptp(ends) <= LAPSE:
        yield (
            f"All {count:,} symbols survive to the last date. If they were picked from those that still trade, the "
            "failures are missing, and survivorship bias flatters both the strategy and the benchmark."
        )


def _settings(config: Config, settled: dict[str, Any]) -> dict[str, Any]:
    """Return the options that repeat a run, with what its model settled on."""
    if config.strategy is None:
        return recorded(config) | {name: settled[name] for name in ("window", "refit") if name in settled}
    shown = {name: value for name, value in settled.items() if name in _SHOWN and not holds_object(value)}
    return repeating_options(config) | shown


def repeating_options(config: Config) -> dict[str, Any]:
    """Return the options that repeat a run. A strategy has defaults of its own, for which walkfold's are left out."""
    if config.strategy is None:
        return recorded(config)
    unset = StrategyOptions.declared().keys() - {*config.given_for_model, "params"}
    return {name: value for name, value in recorded(config).items() if name not in unset}


def tradable(config: Config, market: MarketData) -> MarketData:
    """Return the bars that are traded, with their features."""
    return with_features(config, traded_bars(config, market))


def traded_bars(config: Config, market: MarketData) -> MarketData:
    """Stamp shared periods alike. A pair trades only on bars that both legs have, so that neither is held alone."""
    market = market.on_shared_periods()
    if config.trades_spread and len(market.members) == 2:
        return market.common()
    return market


def on_the_same_bars(configs: Sequence[Config], market: MarketData) -> list[Config]:
    """Give runs one first decision, the latest that any of them needs, and one window where they set none."""
    from walkfold.strategies import first_traded

    unsettled = (first_traded(config, market) for config in configs if not config.window)
    shared_window = min((window or 0 for _, window in unsettled), default=None)
    configs = [config if config.window else config.changed(window=shared_window) for config in configs]
    beginnings = (first_traded(config, market) for config in configs)
    start = iso_time(max(first for first, _ in beginnings), market.daily)
    return [config.changed(start=config.start or start) for config in configs]


def is_big(market: MarketData) -> bool:
    """Tell whether compiled code saves more time on some bars than it takes to load."""
    return sum(map(len, market.members)) >= _BIG_JOB


def _run_once(config: Config, market: MarketData, progress: Progress | None) -> Result:
    """Trade in the ledger, or else in backtrader. A strategy of the user's makes its own forecasts."""
    if config.strategy is None and config.engine != "backtrader":
        return run_ledger(config, market, progress, compiled=config.engine == "ledger" or is_big(market))
    # Importing backtrader takes a fifth of a small run.
    from walkfold.strategies import run_cerebro

    forecasts = None
    if config.strategy is None:
        forecasts = make_forecasts(config, market, share_of(progress, 0, 2), is_big(market))
        progress = share_of(progress, 1, 2)
    if progress is None:
        return run_cerebro(config, market, forecasts)
    return run_cerebro(
        config, market, forecasts, watcher=lambda strategy: progress(min(len(strategy), len(market)), len(market))
    )


def _other_shifts(config: Config) -> list[int]:
    """Spread `shifts` refit days evenly over the refit cycle, and return all but the run's own."""
    if not config.shifts:
        return []
    cycle = refit_cycle(config.refit)
    if not cycle or cycle < 2:
        raise ConfigError(
            f"{Option('shifts')} needs a {Option('refit')} of two or more bars, or by the calendar. "
            "Choose one of those."
        )
    count = min(config.shifts, cycle)
    return [(config.refit_shift + step * cycle // count) % cycle for step in range(1, count)]


def _refits_on_every_bar(result: Result) -> bool:
    """Tell whether there is a refit for every forecast or, where symbols share a model, for each model at each time."""
    n_refits = len(result.refits)
    if n_refits == len(result.forecasts):
        return True
    return bool(n_refits == result.forecasts["time"].nunique() * result.refits["symbol"].nunique())
