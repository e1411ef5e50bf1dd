"""Sort a grid's cells by the forecasts that they share, and put them all on the same bars."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import tradable
from walkfold.config import EVERY_SERIES, Config, DataOptions, ForecastOptions
from walkfold.config.parts import RULES, inapplicable_options
from walkfold.config.usercode import Code
from walkfold.config.values import UNSET
from walkfold.errors import WalkfoldError, describe
from walkfold.feeds import MarketData, load_market
from walkfold.feeds.benchmark import Benchmark, load_benchmark
from walkfold.feeds.market import all_times
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import iso_time
from walkfold.portfolio import Instrument
from walkfold.portfolio.checks import check_account, check_symbols
from walkfold.portfolio.instrument import PER_SYMBOL
from walkfold.portfolio.params import PLAIN_NUMBERS, as_number, as_records
from walkfold.strategies import first_traded
from walkfold.strategies.internals import class_body
from walkfold.sweep.grid import Grid
from walkfold.trials import trials_of
from walkfold.utils.arrays import Ints, Records
from walkfold.utils.checksums import own_digest

_FORECASTING_CODE = ("model", "cv", "refit")


@dataclass(frozen=True, eq=False)
class Batch:
    """Cells with the same forecasts and signal.

    Attributes
    ----------
    config : Config
        The options that make those forecasts, with the user's code loaded.
    market : MarketData
        The prices that the cells trade.
    model : str
        The digest under which the store keeps the forecasts.
    cells : numpy.ndarray
        The cells' numbers in the grid.
    settings : numpy.ndarray
        A record of `TradingParams` for each cell.
    keys : list of bytes
        The digest under which the store keeps each cell's outcome. Identical cells share one.
    """

    config: Config
    market: MarketData
    model: str
    cells: Ints
    settings: Records
    keys: list[bytes]

    @property
    def forecasts_with_user_code(self) -> bool:
        settings = [dict(self.config), *(self.config.members or ())]
        return any(_is_user_code(setting.get(name)) for setting in settings for name in _FORECASTING_CODE)

    @property
    def runs_user_code(self) -> bool:
        """Features do not count, since the keys hold their values."""
        trades_with_it = _is_user_code(self.config.strategy) or _is_user_code(self.config.signal)
        return trades_with_it or self.forecasts_with_user_code


def _is_user_code(choice: Any) -> bool:
    """Once references are loaded, only a built-in choice is a name or a number."""
    return choice is not None and not isinstance(choice, str | int)


class _Run(NamedTuple):
    config: Config
    market: MarketData
    first: pd.Timestamp
    window: int | None


@dataclass(eq=False)
class Plan:
    """What a sweep will run.

    Attributes
    ----------
    grid : Grid
        The cells that were asked for.
    code : Code
        Loads the user's code that the options name, and packs it for workers.
    times : pandas.DatetimeIndex
        The bars that are scored, those of every symbol together.
    shared : dict
        The options that put every cell on those bars.
    batches : list of Batch
        The cells that can run, by the forecasts and signal that they share.
    errors : dict
        Why a cell cannot run, by its number.
    benchmark : Benchmark or None
        What every cell is compared with, if not with holding its symbols.
    """

    grid: Grid
    code: Code = field(default_factory=lambda: Code(class_body))
    times: pd.DatetimeIndex = field(default_factory=lambda: pd.DatetimeIndex([]))
    shared: dict[str, Any] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    benchmark: Benchmark | None = None
    _markets: dict[str, MarketData] = field(default_factory=dict)

    @classmethod
    def of(cls, grid: Grid) -> "Plan":
        """Load the data, put the cells on the same bars, and sort them into batches.

        Parameters
        ----------
        grid : Grid
            A cell that cannot run goes into `errors`, unless none can.
        """
        plan, groups = cls(grid), _groups(grid)
        grid.refuse_useless(np.array([cells[0] for cells in groups]))
        for cells in plan._align(groups):
            with plan._recording(cells):
                plan.batches += plan._batches(cells)
        plan.refuse_if_all_failed()
        config = plan.batches[0].config
        if benchmark := load_benchmark(config.benchmark, config, plan.batches[0].market.members[0].closes_after):
            # One that does not fit is refused before the work.
            benchmark.closes_at(plan.times)
            plan.benchmark = benchmark
        return plan

    @property
    def bars_key(self) -> str:
        return hashlib.sha256(self.times.as_unit("ns").asi8.tobytes()).hexdigest()

    @cached_property
    def key(self) -> str:
        """The digest by which the same sweep is known when it is run again."""
        cells = b"".join(key for batch in self.batches for key in batch.keys)
        return hashlib.sha256(self.bars_key.encode() + cells).hexdigest()

    @property
    def data_keys(self) -> set[str]:
        return {batch.market.fingerprint for batch in self.batches}

    def config_of(self, cell: int) -> Config:
        """Return the options that repeat one cell as a backtest."""
        options = self.grid.options(cell)
        window = options.get("window") or (None if options.get("strategy") else self.shared.get("window"))
        return Config.parse(options | self.shared | {"window": window})

    def market_of(self, config: Config) -> MarketData:
        """Return the prices that a cell trades, loading them once for all cells that read them alike."""
        reading = config.pick(DataOptions)
        data = reading.pop("data")
        if config.all_features != ():
            reading["features"] = list(map(self.code.digest, (config.all_features, config.inputs, config.delay)))
        key = repr([data if isinstance(data, str) else id(data), reading, config.trades_spread])
        if key not in self._markets:
            self._markets[key] = tradable(config, load_market(config))
        return self._markets[key]

    def trials_of(self, batch: Batch) -> Records:
        """Return a record of `TRIAL` for each cell of a batch, as a single run with its options would have."""
        config = self.config_of(batch.cells[0])
        trials = trials_of(config, batch.market, batch.settings)
        trials["asked_window"] = self.grid.options(batch.cells[0]).get("window") or 0
        trials["window"] = config.window or 0
        return trials

    def refuse_if_all_failed(self) -> None:
        if len(self.errors) == len(self.grid):
            raise WalkfoldError(f"Every cell failed. The first: {self.errors[0]}")

    @contextmanager
    def _recording(self, cells: Ints) -> Iterator[None]:
        try:
            yield
        except WalkfoldError as error:
            if len(cells) == len(self.grid):
                raise
            self.errors |= dict.fromkeys(cells.tolist(), describe(error))

    def _align(self, groups: list[Ints]) -> list[Ints]:
        """Settle one end, one window for cells that set none, and one start, in that order."""
        # A strategy has no window, so it need not be created again unless its bars have changed.
        of_strategies: dict[tuple[int, MarketData], _Run] = {}
        for step in (self._share_end, self._share_window, self._share_start):
            found = []
            for cells in groups:
                with self._recording(cells):
                    config = self.config_of(cells[0])
                    market = self.market_of(config)
                    key = (int(cells[0]), market)
                    run = of_strategies.get(key) or _Run(
                        config, market, *first_traded(self.code.resolved(config), market)
                    )
                    if config.strategy:
                        of_strategies[key] = run
                    found.append(run)
            groups = [cells for cells in groups if cells[0] not in self.errors]
            self.refuse_if_all_failed()
            step(found)
        return groups

    def _share_end(self, runs: list[_Run]) -> None:
        ends = {run.market.times[-1] for run in runs}
        if len(ends) > 1:
            self.shared["until"] = iso_time(min(ends), runs[0].market.daily)

    def _share_window(self, runs: list[_Run]) -> None:
        self.shared["window"] = min((run.window for run in runs if run.window and not run.config.window), default=None)

    def _share_start(self, runs: list[_Run]) -> None:
        given = runs[0].config.start
        start = (min if given else max)(run.first for run in runs)
        self.shared["start"] = given or iso_time(start, runs[0].market.daily)
        times = all_times([market.times for market in dict.fromkeys(run.market for run in runs)])
        self.times = times[times >= start]

    def _batches(self, cells: Ints) -> Iterator[Batch]:
        original = self.config_of(cells[0])
        market = self.market_of(original)
        settings = self._settings(original, market.symbols, cells)
        most = np.array([settings[name].max(axis=0) for name in Instrument._fields]).T
        demands = [Instrument(*line) for line in np.broadcast_to(most, (len(market.members), most.shape[1])).tolist()]
        check_account(original.model_copy(update={"cash": settings["cash"].min()}), market, demands)
        config = self.code.resolved(original)
        options = [self.code.digest(value) for name, value in config.pick(ForecastOptions).items() if name != "jobs"]
        listings = [(listing.symbol, listing.utc_offset) for listing in market.listings]
        about: list[Any] = [own_digest(), market.fingerprint, config.fill, listings, *options]
        about += [
            hashlib.sha256(bars.features.values.tobytes()).hexdigest() for bars in market.members if bars.features
        ]
        if config.strategy:
            about += [self.code.digest(config.strategy), sorted(config.given_for_model)]
        # A hedge is chosen after costs, so each cost has forecasts of its own.
        costs = settings["threshold_bps"].mean(axis=1) * config.trades_spread
        rates = (load_rate(source, config) for source in (config.risk_free, config.rate_on_cash))
        interest = hashlib.sha256(b"".join(rate.instants.tobytes() + rate.values.tobytes() for rate in rates))
        for cost in np.unique(costs).tolist():
            model = hashlib.sha256(repr([about, cost]).encode()).hexdigest()
            salt = f"{model} {self.code.digest(config.signal)} {config.rebalance} {interest.hexdigest()}".encode()
            chosen = settings[costs == cost]
            packed, size = chosen.tobytes(), chosen[0].nbytes
            keys = [hashlib.sha256(salt + packed[at : at + size]).digest()[:16] for at in range(0, len(packed), size)]
            yield Batch(
                config.model_copy(update={"threshold_bps": cost}), market, model, cells[costs == cost], chosen, keys
            )

    def _settings(self, config: Config, symbols: list[str], cells: Ints) -> Records:
        """Return the cells' records of `SETTINGS`, where the first cell has this config."""
        grid = self.grid
        unused = inapplicable_options(grid.fixed | grid.chosen(cells[0]))
        axes = {name: axis for axis, name in enumerate(grid.axes) if name in PLAIN_NUMBERS and name not in unused}
        by_symbol = [(name, value) for name in axes for value in grid.axes[name] if isinstance(value, dict)]
        if not config.symbols:
            for name, value in by_symbol:
                check_symbols(config.model_copy(update={name: value}), symbols)
        if not by_symbol and not any(isinstance(getattr(config, name), dict) for name in PER_SYMBOL):
            # One column then serves every symbol.
            symbols = symbols[:1]

        table = as_records(config, symbols)[None].repeat(len(cells), axis=0)
        follows_costs = np.array([config.for_symbol("threshold_bps", symbol) is None for symbol in symbols])
        for name, axis in axes.items():
            defaults = as_records(config.changed(**{name: None}), symbols)
            values = np.array([_by_symbol(name, value, symbols) for value in grid.axes[name]])
            numbers = values[grid.positions[cells, axis]]
            table[name] = np.where(np.isnan(numbers), defaults[name], numbers)
            if name == "threshold_bps":
                follows_costs = np.isnan(numbers)
                table["adds_fees"] = defaults["adds_fees"]
        costs = table["commission_bps"] + table["slippage_bps"]
        table["threshold_bps"] = np.where(follows_costs, costs, table["threshold_bps"])
        table["adds_fees"] *= follows_costs
        return table


def _by_symbol(name: str, value: Any, symbols: list[str]) -> list[float]:
    """Return what one value of an axis sets for each symbol, or NaN where it leaves the default."""
    if not isinstance(value, dict):
        value = {} if value is None else {EVERY_SERIES: as_number(value)}
    numbers = (value.get(symbol, value.get(EVERY_SERIES, math.nan)) for symbol in symbols)
    return [(math.nan if name == "threshold_bps" else 0.0) if number == UNSET else number for number in numbers]


def _groups(grid: Grid) -> list[Ints]:
    """List the cells that differ only in plain numbers of the trading, and have the same options in force."""
    given = {*grid.fixed, *grid.axes}
    labels = np.zeros(len(grid), dtype=np.int64)
    for axis, (name, values) in enumerate(grid.axes.items()):
        kinds = grid.positions[:, axis]
        if name in RULES and RULES[name].takes.keys() & given:
            kinds = np.array([value is not None for value in values])[kinds]
        elif name in PLAIN_NUMBERS:
            continue
        labels = np.unique(labels * (len(values) + 1) + kinds, return_inverse=True)[1]
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
