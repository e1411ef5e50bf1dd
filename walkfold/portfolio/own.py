"""The allocations of a user's own: weights that are given, and a function of what is known on each rebalance date."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import StrategyOptions
from walkfold.errors import ConfigError, ModelError, Option, WalkfoldError, describe, some_of
from walkfold.features.functions import name_of
from walkfold.features.given import loaded
from walkfold.features.recent import recent_returns
from walkfold.feeds.bars import Given
from walkfold.feeds.panels import symbol_key
from walkfold.feeds.times import show_time
from walkfold.portfolio.allocation import Allocation, AllocationRule, Views, hold
from walkfold.portfolio.signals import Rules
from walkfold.portfolio.status import FRESH, OUT
from walkfold.validators import SymbolForecasts
from walkfold.validators.warmup import DEFAULT_WINDOW


@dataclass(frozen=True, eq=False)
class View:
    """What an allocation function knows at the close of a rebalance date. Nothing in it is from a later time.

    Its symbols are those that can be held now: listed, past their warm-up, and members of any universe.

    Attributes
    ----------
    time : pandas.Timestamp
        The close at hand, in the market's local time and without a time zone.
    forecasts : pandas.Series
        Each symbol's expected log return over the bars ahead, or NaN where it has none.
    weights : pandas.Series
        Each symbol's current target weight: position value over equity, negative when short.
    returns : pandas.DataFrame
        The simple returns of the window, times by symbols. They are NaN before a listing, and 0 over a holiday.
    columns : pandas.DataFrame
        Symbols by the data's columns and the inputs, as of each one's latest bar. Text, such as a sector, is included.
    """

    time: pd.Timestamp
    forecasts: pd.Series
    weights: pd.Series
    _past: "_Past"

    @cached_property
    def returns(self) -> pd.DataFrame:
        """The simple returns of the window, times by symbols."""
        return self._past.returns()

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The latest value of each column and input, with a row for each symbol."""
        return self._past.columns()


@dataclass(frozen=True)
class _Past:
    """Each symbol's given columns, and how many of its bars have closed. Tables are built only if a function asks."""

    given: Mapping[str, Mapping[str, Any]]
    bars: Mapping[str, int]
    window: int

    def returns(self) -> pd.DataFrame:
        series = {}
        for symbol, given in self.given.items():
            recent = slice(max(self.bars[symbol] - self.window - 1, 0), self.bars[symbol])
            series[symbol] = (given[Given.TIME][recent], np.exp(given[Given.RETURN][recent].cumsum()))
        moments = np.unique(np.concatenate([times for times, _ in series.values()]))
        moments = moments[-self.window - 1 :]
        return recent_returns(series, moments).set_axis(pd.to_datetime(moments[1:].astype(np.int64), unit="us"))

    def columns(self) -> pd.DataFrame:
        table: dict[str, list[Any]] = {}
        for name in next(iter(self.given.values())):
            values = [given[name][self.bars[symbol] - 1] for symbol, given in self.given.items()]
            if name.startswith(Given.COLUMN):
                table[name.removeprefix(Given.COLUMN)] = values
            elif name.startswith(Given.TEXT):
                heading, texts = json.loads(name.removeprefix(Given.TEXT))
                table[heading] = [None if math.isnan(code) else texts[int(code)] for code in values]
        return pd.DataFrame(table, list(self.given))


class OwnAllocation:
    """Lets a user's function stand where a built-in allocation would.

    Parameters
    ----------
    latest : callable
        Returns the time of the close at hand, and each symbol's forecasts and its count of bars so far.
    """

    def __init__(
        self,
        options: StrategyOptions,
        symbols: Sequence[str],
        latest: Callable[[], tuple[int, Sequence[SymbolForecasts], Sequence[int]]],
    ) -> None:
        self._function = loaded(options.allocation)
        if not callable(self._function):
            raise ConfigError(f"{Option('allocation')} must be a function of a view, which returns weights by symbol.")
        self._options = options
        self._symbols = symbols
        self._by_key = {symbol_key(symbol): symbol for symbol in symbols}
        self._latest = latest

    def __call__(self, rule: AllocationRule, rules: Rules, views: Views, allocation: Allocation) -> None:
        if FRESH not in views.status:
            return
        view = self._view(views, allocation)
        try:
            weights = self._checked(self._function(view))
        except Exception as error:
            cause = error.message if isinstance(error, WalkfoldError) else describe(error)
            name = name_of(self._function)
            raise ModelError(f"The allocation {name} failed on {show_time(view.time)}: {cause}") from error
        for i, symbol in enumerate(self._symbols):
            if views.status[i] == FRESH:
                hold(allocation, rules, i, weights.get(symbol, 0.0))

    def _view(self, views: Views, allocation: Allocation) -> View:
        time, sources, bars = self._latest()
        trading = {symbol: i for i, symbol in enumerate(self._symbols) if views.status[i] != OUT}
        window = sources[0].window or DEFAULT_WINDOW
        past = _Past(
            given={symbol: sources[i].given for symbol, i in trading.items()},
            bars={symbol: bars[i] for symbol, i in trading.items()},
            window=sum(bars) if self._options.expanding else window,
        )
        return View(
            time=pd.Timestamp(time),
            forecasts=pd.Series({symbol: views.forecasts[i] for symbol, i in trading.items()}),
            weights=pd.Series({symbol: allocation.weights[i] for symbol, i in trading.items()}),
            _past=past,
        )

    def _checked(self, output: Any) -> dict[str, float]:
        """Return a function's weights by the data's symbols. As in a table, case and type need not match."""
        if not isinstance(output, pd.Series | Mapping):
            raise ModelError(f"it returned a {type(output).__name__}. Return a Series or a dict of weights by symbol.")
        weights = {self._symbol_for(name): 0.0 if pd.isna(weight) else float(weight) for name, weight in output.items()}
        if unknown := [symbol for symbol in weights if symbol not in self._symbols]:
            raise ModelError(f"it gave weights to {some_of(unknown)}, and the data has {some_of(self._symbols)}.")
        if any(map(math.isinf, weights.values())):
            raise ModelError("it gave an infinite weight. Look for a division by zero.")
        return weights

    def _symbol_for(self, name: Any) -> str:
        return name if name in self._symbols else self._by_key.get(symbol_key(name), str(name))
