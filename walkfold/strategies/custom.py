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

# An error lists a strategy's params only if there are fewer than this.
_TOO_MANY_TO_LIST = 20


def strategy_class(config: Config) -> Any:
    """Return the class that the `strategy` option names."""
    cls = load(config.strategy) if isinstance(config.strategy, str) else config.strategy
    if not (isinstance(cls, type) and issubclass(cls, bt.Strategy)):
        name = getattr(cls, "__name__", cls)
        raise ConfigError(f"{Option('strategy', name)} is not a subclass of backtrader's Strategy.")
    return cls


def unused_options(config: Config, cls: type) -> list[str]:
    """Name the options that were given, and that a strategy has no use for. A `WalkForwardStrategy` takes them all."""
    if issubclass(cls, WalkForwardStrategy):
        return []
    return [name for name in config.given_for_model if name not in FOR_ANY_STRATEGY]


def strategy_params(config: Config, cls: Any) -> dict[str, Any]:
    """Return the arguments for ``addstrategy``."""
    defaults = params_of(cls)
    params = dict(config.params or {})
    _refuse_unused_options(config, cls, defaults)
    _refuse_unknown_params(params, cls, defaults)
    for name, default in defaults.items():
        # Options hold several values as a list, where the strategy may expect a tuple.
        if type(default) is tuple and type(params.get(name)) is list:
            params[name] = tuple(params[name])
    if issubclass(cls, WalkForwardStrategy):
        return config.given_for_model | params
    return params


def _refuse_unused_options(config: Config, cls: Any, defaults: dict[str, Any]) -> None:
    for name in unused_options(config, cls):
        advice = "Leave it out."
        if name in defaults:
            advice = f"For its own param, write {Option('params', f'{name}=VALUE')}."
        raise ConfigError(f"{Option(name)} does not apply to {Option('strategy', cls.__name__)}. {advice}")


def _refuse_unknown_params(params: dict[str, Any], cls: Any, defaults: dict[str, Any]) -> None:
    """Raise for a name that is neither one of the class's params nor an argument of its ``__init__``."""
    signature = inspect.getfullargspec(cls.__init__)
    # A `WalkForwardStrategy` has ``**leftovers`` only in order to refuse them.
    if signature.varkw and not issubclass(cls, WalkForwardStrategy):
        return
    names = [*defaults, *signature.args[1:], *signature.kwonlyargs]
    for name in params:
        if name not in names:
            hint = suggestion(name, names)
            if not hint and 0 < len(names) < _TOO_MANY_TO_LIST:
                hint = f" Its params are {', '.join(names)}."
            raise ConfigError(f"{cls.__name__} has no param {name}.{hint}")


def start_row(config: Config, market: MarketData) -> int | None:
    """Return the market's row of the close before `start`, or None if no start is set."""
    if config.start is None:
        return None
    start, _ = moment_span(config.start, market.times.tz, market.daily)
    later = wall_times(market.times) >= start
    if not later.any():
        raise DataError(
            f"{Option('start', config.start)} is after the last bar, {show_time(market.times[-1])}. "
            "Choose an earlier start."
        )
    # An order needs a close before it.
    return max(int(later.argmax()) - 1, 0)


def ready_row(strategy: Any, market: MarketData) -> int:
    """Return the market's row of the close at which backtrader first calls ``next``.

    The strategy's analyzers must be starting, and its feeds must be the market's symbols. It is an error if one of
    them ends too soon for a trade.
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
    """Tell whether a strategy, whose analyzers are starting, does nothing before backtrader calls its ``next``."""
    if isinstance(strategy, WalkForwardStrategy):
        return strategy._waits_for_next and type(strategy).prenext is WalkForwardStrategy.prenext
    return type(strategy).prenext is bt.Strategy.prenext


def prepare(strategy: Any, config: Config, market: MarketData) -> None:
    """Apply a run's `start`, `fill` and delistings to a strategy whose analyzers are starting."""
    start = start_row(config, market)
    ready = ready_row(strategy, market) if waits_for_next(strategy) else 0
    if start is not None:
        if ready > start:
            earliest = iso_time(market.times[ready + 1], market.daily)
            raise DataError(
                f"Too little history: {type(strategy).__name__} cannot trade before {earliest}.\n"
                f"Choose a later {Option('start')}, or data that begins earlier."
            )
        _delay_until(strategy, start, market)
    if isinstance(strategy, WalkForwardStrategy):
        # It handles delistings and `fill` itself.
        return
    ends = zip(strategy.datas, market.ends, strict=True)
    strategy.broker.ending = [feed for feed, end in ends if end < len(market)]
    for position, feed in enumerate(strategy.datas):
        reader = FeedReader(feed, position, config.fill)
        if reader.changes_opens:
            replace_opens(strategy.broker, feed, reader.open)


def _delay_until(strategy: Any, row: int, market: MarketData) -> None:
    """Before the close of a market's row, have backtrader call ``prenext`` and the broker refuse orders."""
    strategy.broker.first_close = row + 1
    bars_by_then = [int(rows.searchsorted(row, "right")) for rows in market.rows]
    periods = minimum_periods(strategy)
    periods[:] = map(max, periods, bars_by_then)


@contextmanager
def naming_errors(cerebro: Any, cls: type, market: MarketData) -> Iterator[None]:
    """Turn an exception in a strategy into one that names its bar and its line."""
    try:
        yield
    except (WalkfoldError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        where = _failed_line(error, cls)
        when = _failed_bar(cerebro, market)
        raise ModelError(f"{cls.__name__} failed{when}{where}: {describe(error)}") from error


def _failed_line(error: Exception, cls: type) -> str:
    """Name the innermost line of a traceback that is in the strategy's own file, if there is one."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    if file and lines:
        return f" at {Path(file).name}, line {lines[-1]}"
    return ""


def _failed_bar(cerebro: Any, market: MarketData) -> str:
    """Name the bar that a run had reached, if it had reached any."""
    bars = max(map(len, getattr(cerebro, "runningstrats", ())), default=0)
    if 0 < bars <= len(market) and len(cerebro.datas[0]):
        return f" on {show_time(market.times[bars - 1])}"
    return ""
