"""A user's own strategy class in a Cerebro of walkfold's: its params, its first bar, and its errors."""

import copy
import dis
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from walkfold.config import Config
from walkfold.config.parts import FOR_ANY_STRATEGY
from walkfold.config.references import load
from walkfold.errors import (
    ConfigError,
    DataError,
    LookAheadError,
    ModelError,
    Option,
    WalkfoldError,
    describe,
    suggestion,
)
from walkfold.feeds import MarketData
from walkfold.feeds.times import count_before, iso_time, show_time
from walkfold.strategies.feed import BarsFeed, to_stamps
from walkfold.strategies.internals import bt, minimum_periods, params_of, replace_opens, symbol_of
from walkfold.strategies.reader import FeedReader
from walkfold.strategies.strategy import WalkForwardStrategy
from walkfold.utils.arrays import Floats

# An error lists a strategy's params only if there are fewer than this.
_TOO_MANY_TO_LIST = 20
_MOST_LOST = 0.1
_AT_THE_OPEN = ("prenext_open", "nextstart_open", "next_open")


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
    return [name for name in config.given_for_model if name not in (*FOR_ANY_STRATEGY, "inputs", "delay")]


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


def configure(cerebro: Any, config: Config, cls: Any, market: MarketData) -> None:
    """Give a Cerebro what a strategy expects of its own script: a sizer, cheat-on-open, observers and any `setup`."""
    if config.sizer is not None:
        cerebro.addsizer(_sizer_maker(config.sizer))
    if any(getattr(cls, name) is not getattr(bt.Strategy, name) for name in _AT_THE_OPEN):
        cerebro.p.cheat_on_open = True
    # Observers take a third of a run, so only a strategy that can read them gets them.
    names = names_in_code(cls)
    if names & {"stats", "observers", "getobservers"}:
        cerebro.p.stdstats = True
        if "drawdown" in names:
            cerebro.addobserver(bt.observers.DrawDown)
    if config.setup is not None:
        _call_setup(config.setup, cerebro)
    if cerebro.p.cheat_on_open and not any(np.isfinite(bars.open).any() for bars in market.members):
        raise DataError(f"{cls.__name__} trades at the open, and the data has no opens. Give data that has them.")


def _sizer_maker(option: Any) -> Callable[[], Any]:
    kind, _, amount = str(option).partition(":")
    if isinstance(option, str) and kind == "fixed":
        stake = float(amount)
        return partial(bt.sizers.FixedSize, stake=int(stake) if stake.is_integer() else stake)
    if isinstance(option, str) and kind == "percent":
        return partial(bt.sizers.PercentSizer, percents=float(amount))
    sizer = load(option) if isinstance(option, str) else option
    if isinstance(sizer, bt.Sizer):
        # One instance must not serve several runs.
        return partial(copy.deepcopy, sizer)
    if not (isinstance(sizer, type) and issubclass(sizer, bt.Sizer)):
        raise ConfigError(
            f"{Option('sizer', getattr(sizer, '__name__', sizer))} is not a subclass of backtrader's Sizer."
        )
    return sizer


def _call_setup(option: Any, cerebro: Any) -> None:
    setup = load(option) if isinstance(option, str) else option
    broker = cerebro.broker
    try:
        setup(cerebro)
    except WalkfoldError:
        raise
    except Exception as error:
        raise ModelError(
            f"{Option('setup')} failed with {describe(error)}.\nMend that function, whose one argument is the Cerebro."
        ) from error
    if cerebro.broker is not broker or len(cerebro.strats) > 1:
        raise ConfigError(f"{Option('setup')} may not replace the broker or add a strategy. Leave those to the run.")


def names_in_code(cls: type) -> set[str]:
    """Return the names that a strategy's own methods use, and ``set`` if they build one."""
    own_classes = [base for base in cls.__mro__ if not base.__module__.startswith(("backtrader.", "walkfold."))]
    codes = [value.__code__ for base in own_classes for value in vars(base).values() if inspect.isfunction(value)]
    names: set[str] = set()
    while codes:
        code = codes.pop()
        codes += filter(inspect.iscode, code.co_consts)
        names.update(code.co_names)
        if any(instruction.opname == "BUILD_SET" for instruction in dis.get_instructions(code)):
            names.add("set")
    return names


def start_row(config: Config, market: MarketData) -> int | None:
    """Return the market's row of the close before `start`, or None if no start is set."""
    if config.start is None:
        return None
    earlier = count_before(market.times, config.start, market.daily)
    if earlier == len(market) and not config.growing:
        raise DataError(
            f"{Option('start', config.start)} is after the last bar, {show_time(market.times[-1])}. "
            "Choose an earlier start."
        )
    # An order needs a close before it.
    return max(earlier - 1, 0)


def ready_rows(strategy: Any, market: MarketData) -> dict[str, int]:
    """Return, by name, the market's row of the close from which backtrader no longer waits for each feed.

    It first calls ``next`` at the latest of those. The strategy's analyzers must be starting. A feed that never has
    enough bars gets the number of rows. One whose bars are not known in advance, as after resampling, gets the first.
    """
    stamps = to_stamps(market.times)
    rows = {}
    for position, (feed, period) in enumerate(zip(strategy.datas, minimum_periods(strategy), strict=True)):
        own_stamps = _known_stamps(feed)
        row = 0
        if own_stamps is not None:
            row = int(stamps.searchsorted(own_stamps[period - 1])) if period < len(own_stamps) else len(market)
        rows[symbol_of(feed, position)] = row
    return rows


def _known_stamps(feed: Any) -> Floats | None:
    if isinstance(feed, BarsFeed):
        return feed.stamps
    return np.array(feed.datetime.array) if feed.buflen() else None


def ready_row(strategy: Any, market: MarketData) -> int:
    """Return the market's row at which backtrader first calls ``next``, or raise if that leaves no bar to trade on."""
    rows = ready_rows(strategy, market)
    for (name, row), feed, period in zip(rows.items(), strategy.datas, minimum_periods(strategy), strict=False):
        stamps = _known_stamps(feed)
        if stamps is not None and row >= len(market) - 1:
            raise DataError(
                f"Too little history: {type(strategy).__name__} waits for {period:,} bars of {name} before it "
                f"can trade, and there are {len(stamps):,}.\n"
                f"Give more bars, or shorter periods in {Option('params')}."
            )
    return max(rows.values())


def late_listing_findings(strategy: Any, market: MarketData, first_row: int, rows: dict[str, int]) -> list[str]:
    """Say when waiting for one feed has cost the others over a tenth of their bars.

    `first_row` opened the account, and `rows` are the `ready_rows`.
    """
    latest = max(rows, key=rows.__getitem__)
    earliest = min(rows[symbol] for symbol in market.symbols)
    lost = rows[latest] - earliest
    if not waits_for_next(strategy) or first_row > rows[latest] or lost <= _MOST_LOST * (len(market) - earliest):
        return []
    return [
        f"backtrader calls next only once every feed is ready, and {latest} is not until "
        f"{show_time(market.times[rows[latest]])}. So {lost:,} of {len(market) - earliest:,} bars were not traded. "
        "To trade the others meanwhile, have prenext call self.next(), and skip feeds whose len() is too short."
    ]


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
    traded = strategy.datas[: len(market.members)]
    ends = zip(traded, market.ends, strict=True)
    strategy.broker.ending = [feed for feed, end in ends if end < len(market)]
    for position, feed in enumerate(traded):
        reader = FeedReader(feed, position, config.fill)
        if reader.changes_opens:
            replace_opens(strategy.broker, feed, reader.open)


def _delay_until(strategy: Any, row: int, market: MarketData) -> None:
    """Before the close of a market's row, have backtrader call ``prenext`` and the broker refuse orders."""
    strategy.broker.first_close = float(to_stamps(market.times)[row])
    bars_by_then = [int(rows.searchsorted(row, "right")) for rows in market.rows]
    periods = minimum_periods(strategy)
    periods[: len(bars_by_then)] = map(max, periods, bars_by_then)


@contextmanager
def naming_errors(cerebro: Any, cls: type, market: MarketData) -> Iterator[None]:
    """Turn an exception in a strategy into one that names its bar and its line."""
    try:
        yield
    except LookAheadError as error:
        raise LookAheadError(f"{cls.__name__} looks ahead{_failed_bar(cerebro, market)}: {error.message}") from None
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
    is_running = any(map(len, getattr(cerebro, "runningstrats", ())))
    row = row_reached(cerebro.datas, market)
    return f" on {show_time(market.times[row])}" if is_running and row >= 0 else ""


def row_reached(feeds: Sequence[Any], market: MarketData) -> int:
    """Return the market's row of the latest bar that any of its symbols' feeds is on, or -1 before the first."""
    return max(int(rows[len(feed) - 1]) if len(feed) else -1 for feed, rows in zip(feeds, market.rows, strict=False))
