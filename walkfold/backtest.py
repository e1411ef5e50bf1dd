"""A whole backtest in one call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from walkfold.config import (
    AccountOptions,
    BenchmarkOption,
    Config,
    DataOptions,
    EngineOption,
    ForecastOptions,
    OutputOptions,
    OwnStrategyOption,
    ShiftOptions,
    SignalOptions,
    StoreOption,
    StrategyOptions,
    collect,
    holds_object,
    recorded,
    takes,
)
from walkfold.errors import ConfigError, Option
from walkfold.features.table import with_features
from walkfold.feeds import MarketData, load_market
from walkfold.feeds.benchmark import load_benchmark
from walkfold.feeds.times import LAPSE, iso_time
from walkfold.metrics import Shift
from walkfold.portfolio import make_forecaster, make_forecasts
from walkfold.portfolio.checks import check_account
from walkfold.result import Result
from walkfold.strategies import first_traded, run_cerebro
from walkfold.trials import Location, count_runs
from walkfold.utils.memory import require_memory
from walkfold.utils.parallel import Progress, share_of
from walkfold.validators import refit_cycle

if TYPE_CHECKING:
    from walkfold.config import keywords

# What a report says of a model.
_SHOWN = ("on", "window", "expanding", "refit", "select", "entry", "exit", "stop")
_BIG_JOB = 30_000
# A run takes at least this much for each symbol at each time, and more for each bar that it has.
_BYTES_A_CELL, _BYTES_A_BAR = 120, 250
_UNIVERSE = 5


@takes(
    DataOptions,
    OwnStrategyOption,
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
    config: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack["keywords.Backtest"],
) -> Result:
    """Run a walk-forward backtest, as ``walkfold run`` does. Files are written only if `out` or `store` is set.

    The run counts as a trial, and its conclusion allows for the others on the same prices: those of this process and,
    with `out`, those in results/sweep.sqlite.

    Parameters
    ----------
    data : DataFrame, Series, Bars or path, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    config : path, optional
        A TOML file of options. Those given as arguments override it.
    progress : callable, optional
        Called with the amount of work done and the amount in all: first of the forecasts, then of the trading.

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
    market = load_market(settings)
    result = run(settings, progress, market)
    tally = count_runs([(settings, result)], traded_bars(settings, market), location)
    return replace(result, summary=result.summary.among(*tally)).saved_as(settings)


def run(config: Config, progress: Progress | None = None, market: MarketData | None = None) -> Result:
    """Run a backtest without writing anything, or counting it as a trial.

    Parameters
    ----------
    market : MarketData, optional
        Stands in for loading the data.
    """
    market = tradable(config, load_market(config) if market is None else market)
    cells, bars = len(market) * len(market.members), sum(map(len, market.members))
    require_memory(
        _BYTES_A_CELL * cells + _BYTES_A_BAR * bars,
        f"Trading {len(market.members):,} symbols at {len(market):,} different times",
        f"Use fewer {Option('symbols')} or bars ({Option('since')}), or bring the times together with "
        f"{Option('resample')}.",
    )
    about_account = [*check_account(config, market), *_survivorship(config, market)]
    if config.shifts:
        config = config.changed(refit=make_forecaster(config, market.listings).settled["refit"])
    shifts = [config.refit_shift, *_other_shifts(config)]
    benchmark = load_benchmark(config.benchmark, config, market.members[0].closes_after)
    compared = config.model_copy(update={"benchmark": benchmark})
    result = _once(compared, market, share_of(progress, 0, len(shifts)))
    if config.shifts and _refits_on_every_bar(result):
        raise ConfigError(
            f"{Option('shifts')} has no day to move: {Option('refit', config.refit)} is every bar here. Lengthen it."
        )
    summary = result.summary
    outcomes = {config.refit_shift: summary.performance} if config.shifts else {}
    for number, shift in enumerate(shifts[1:], 1):
        step = share_of(progress, number, len(shifts))
        outcomes[shift] = _once(config.changed(refit_shift=shift, benchmark=None), market, step).summary.performance
    # The strategy cannot know where the data came from, or the account's options.
    summary = replace(
        summary,
        config=_settings(config, summary.config),
        findings=[*summary.findings, *about_account, *market.findings],
        fingerprint=market.fingerprint,
        shifts=[Shift(shift, outcomes[shift].total_return, outcomes[shift].sharpe) for shift in sorted(outcomes)],
    )
    return replace(result, summary=summary)


def _survivorship(config: Config, market: MarketData) -> Iterator[str]:
    count = len(market.members)
    compares = config.pool or any(part.compares_symbols for part in config.parts.values())
    ends = np.array([bars.times[-1].value for bars in market.members])
    if count >= (2 if compares else _UNIVERSE) and np.ptp(ends) <= LAPSE:
        yield (
            f"All {count:,} symbols survive to the last date. If they were picked from those that still trade, the "
            "failures are missing, which flatters both the strategy and the benchmark."
        )


def _settings(config: Config, of_model: dict[str, Any]) -> dict[str, Any]:
    """Return the options that repeat a run, with what its model settled on."""
    if config.strategy is None:
        return recorded(config) | {name: of_model[name] for name in ("window", "refit")}
    # A strategy has defaults of its own, for which walkfold's must not be written.
    unset = StrategyOptions.declared().keys() - {*config.given_for_model, "params"}
    shown = {name: value for name, value in of_model.items() if name in _SHOWN and not holds_object(value)}
    return {name: value for name, value in recorded(config).items() if name not in unset} | shown


def tradable(config: Config, market: MarketData) -> MarketData:
    """Return the bars that are traded, with their features."""
    return with_features(config, traded_bars(config, market))


def traded_bars(config: Config, market: MarketData) -> MarketData:
    """Stamp shared periods alike. A pair trades only on bars that both legs have, so that neither is held alone."""
    market = market.on_shared_periods()
    return market.common() if config.trades_spread and len(market.members) == 2 else market


def on_the_same_bars(configs: Sequence[Config], market: MarketData) -> list[Config]:
    """Give runs one first decision, the latest that any of them needs, and one window where they set none."""
    window = min((first_traded(config, market)[1] or 0 for config in configs if not config.window), default=None)
    configs = [config if config.window else config.changed(window=window) for config in configs]
    last = max(first_traded(config, market)[0] for config in configs)
    start = iso_time(last, market.daily)
    return [config.changed(start=config.start or start) for config in configs]


def is_big(market: MarketData) -> bool:
    """Tell whether compiled code saves more time on some bars than it takes to load."""
    return sum(map(len, market.members)) >= _BIG_JOB


def _once(config: Config, market: MarketData, progress: Progress | None) -> Result:
    if config.engine == "ledger" or (config.engine != "backtrader" and config.strategy is None and is_big(market)):
        from walkfold.engine import run_ledger

        return run_ledger(config, market, progress)
    forecasts = None
    if config.strategy is None:
        forecasts = make_forecasts(config, market, share_of(progress, 0, 2), is_big(market))
        progress = share_of(progress, 1, 2)
    if progress is None:
        return run_cerebro(config, market, forecasts)
    return run_cerebro(config, market, forecasts, watcher=lambda strategy: progress(len(strategy), len(market)))


def _other_shifts(config: Config) -> list[int]:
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
    return (
        len(result.refits) == len(result.forecasts)
        or len(result.refits) == result.forecasts["time"].nunique() * result.refits["symbol"].nunique()
    )
