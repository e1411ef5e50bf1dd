"""A user's own strategy class in a Cerebro of walkfold's: its params, its first bar, and its errors."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from walkfold.config import Config
from walkfold.config.parts import FOR_ANY_STRATEGY
from walkfold.config.references import load
from walkfold.errors import ConfigError, DataError, ModelError, Option, WalkfoldError, describe, suggestion
from walkfold.feeds import MarketData
from walkfold.feeds.times import iso_time, moment_span, show_time, wall_times
from walkfold.strategies.internals import bt, minimum_periods, params_of, replace_opens
from walkfold.strategies.reader import FeedReader
from walkfold.strategies.strategy import WalkForwardStrategy


def strategy_class(config: Config) -> Any:
    """Return the class that the `strategy` option names."""
    cls = load(config.strategy) if isinstance(config.strategy, str) else config.strategy
    if not (isinstance(cls, type) and issubclass(cls, bt.Strategy)):
        raise ConfigError(
            f"{Option('strategy', getattr(cls, '__name__', cls))} is not a subclass of backtrader's Strategy."
        )
    return cls


def unused_options(config: Config, cls: type) -> list[str]:
    """Name the options that were given, and that a strategy has no use for.

    Parameters
    ----------
    cls : type
        A subclass of one of walkfold's strategies takes them all.
    """
    if issubclass(cls, WalkForwardStrategy):
        return []
    return [name for name in config.given_for_model if name not in FOR_ANY_STRATEGY]


def strategy_params(config: Config, cls: Any) -> dict[str, Any]:
    """Return the arguments for ``addstrategy``."""
    known, params = params_of(cls), dict(config.params or {})
    for name in unused_options(config, cls):
        advice = f"For its own param, write {Option('params', f'{name}=VALUE')}." if name in known else "Leave it out."
        raise ConfigError(f"{Option(name)} does not apply to {Option('strategy', cls.__name__)}. {advice}")
    is_walkfolds = issubclass(cls, WalkForwardStrategy)
    arguments = inspect.getfullargspec(cls.__init__)
    names = [*known, *arguments.args[1:], *arguments.kwonlyargs]
    for name in params:
        if name not in names and (is_walkfolds or not arguments.varkw):
            listing = f" Its params are {', '.join(names)}." if 0 < len(names) < 20 else ""
            raise ConfigError(f"{cls.__name__} has no param {name}.{suggestion(name, names) or listing}")
    # Options hold several values as a list.
    params |= {
        name: tuple(params[name]) for name in known if type(known[name]) is tuple and type(params.get(name)) is list
    }
    return config.given_for_model | params if is_walkfolds else params


def start_row(config: Config, market: MarketData) -> int | None:
    """Return the position among a market's times of the close before `start`, or None if no start is set."""
    if config.start is None:
        return None
    start = moment_span(config.start, market.times.tz, market.daily)[0]
    later = wall_times(market.times) >= start
    if not later.any():
        raise DataError(
            f"{Option('start', config.start)} is after the last bar, {show_time(market.times[-1])}. "
            "Choose an earlier start."
        )
    # An order needs a close before it.
    return max(int(later.argmax()) - 1, 0)


def ready_row(strategy: Any, market: MarketData) -> int:
    """Return the position among a market's times of the close at which backtrader first calls ``next``.

    Parameters
    ----------
    strategy : backtrader.Strategy
        One whose analyzers are starting.
    market : MarketData
        Its symbols are the strategy's feeds. If they end too soon for a trade, that is an error.
    """
    periods = minimum_periods(strategy)
    for period, bars in zip(periods, market.members, strict=True):
        if period >= len(bars):
            raise DataError(
                f"Too little history: {type(strategy).__name__} waits for {period:,} bars of {bars.symbol} before it "
                f"can trade, and there are {len(bars):,}.\n"
                f"Give more bars, or shorter periods in {Option('params')}."
            )
    return max(int(rows[period - 1]) for period, rows in zip(periods, market.rows, strict=True))


def waits_for_next(strategy: Any) -> bool:
    """Tell whether a strategy does nothing before backtrader calls its ``next``.

    Parameters
    ----------
    strategy : backtrader.Strategy
        One whose analyzers are starting.
    """
    if isinstance(strategy, WalkForwardStrategy):
        return strategy._waits_for_next and type(strategy).prenext is WalkForwardStrategy.prenext
    return type(strategy).prenext is bt.Strategy.prenext


def prepare(strategy: Any, config: Config, market: MarketData) -> None:
    """Give a strategy the `start`, the `fill` and the endings of a run.

    Parameters
    ----------
    strategy : backtrader.Strategy
        One whose analyzers are starting. Until the close before the start, backtrader will call its ``prenext``.
    """
    first = start_row(config, market)
    ready = ready_row(strategy, market) if waits_for_next(strategy) else 0
    if first is not None and ready > first:
        earliest = iso_time(market.times[ready + 1], market.daily)
        raise DataError(
            f"Too little history: {type(strategy).__name__} cannot trade before {earliest}.\n"
            f"Choose a later {Option('start')}, or data that begins earlier."
        )
    if first is not None:
        strategy.broker.first_close = first + 1
        periods = minimum_periods(strategy)
        periods[:] = map(max, periods, (int(rows.searchsorted(first, "right")) for rows in market.rows))
    if not isinstance(strategy, WalkForwardStrategy):
        strategy.broker.ending = [
            feed for feed, end in zip(strategy.datas, market.ends, strict=True) if end < len(market)
        ]
        for position, feed in enumerate(strategy.datas):
            reader = FeedReader(feed, position, config.fill)
            if reader.changes_opens:
                replace_opens(strategy.broker, feed, reader.open)


@contextmanager
def naming_errors(cerebro: Any, cls: type, market: MarketData) -> Iterator[None]:
    """Turn an exception in a strategy into one that names its bar and its line."""
    try:
        yield
    except (WalkfoldError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        where = f" at {Path(file).name}, line {lines[-1]}" if file and lines else ""
        bars = max(map(len, getattr(cerebro, "runningstrats", ())), default=0)
        when = f" on {show_time(market.times[bars - 1])}" if 0 < bars <= len(market) and len(cerebro.datas[0]) else ""
        raise ModelError(f"{cls.__name__} failed{when}{where}: {describe(error)}") from error
