"""Sort a grid's cells by the forecasts that they share, and put them all on the same bars."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import tradable
from walkfold.config import EVERY_SERIES, Config, DataOptions, ForecastOptions, OwnStrategyOption
from walkfold.config.parts import RULES, SOURCES, inapplicable_options
from walkfold.config.usercode import Code
from walkfold.config.values import UNSET
from walkfold.errors import WalkfoldError, describe
from walkfold.features.costs import quoted_costs
from walkfold.features.given import fits_weights
from walkfold.feeds import MarketData, load_market
from walkfold.feeds.benchmark import Benchmark, load_benchmark
from walkfold.feeds.market import all_times
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import iso_time
from walkfold.portfolio import Instrument
from walkfold.portfolio.checks import check_account, check_symbols
from walkfold.portfolio.instrument import PER_SYMBOL
from walkfold.portfolio.params import as_number, as_records
from walkfold.sweep.grid import Grid
from walkfold.trials import trials_of
from walkfold.trials.store import KEY_BYTES
from walkfold.utils.arrays import Ints, Records
from walkfold.utils.checksums import own_digest

_FORECASTING_CODE = ("model", "cv", "refit")
# What the `Given` columns of a market depend on.
_GIVEN_OPTIONS = (
    *SOURCES,
    "universe",
    "target",
    "sample_weight",
    "allocation",
    "params",
    "ahead",
    "fill",
    "inputs",
    "delay",
)


def _user_code() -> Code:
    # Every command loads this module, and importing backtrader takes a fifth of a small run.
    from walkfold.strategies.internals import class_body

    return Code(class_body)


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
        Records of `SETTINGS`, shape (n_cells, n_symbols), or (n_cells, 1) if the symbols are alike.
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
        choices = (setting.get(name) for setting in settings for name in _FORECASTING_CODE)
        return any(map(_is_user_code, choices)) or fits_weights(self.config)

    @property
    def runs_user_code(self) -> bool:
        """Whether the cells call code of the user's. Feature functions do not count: the keys cover their values."""
        trades_with_it = any(map(_is_user_code, (self.config.strategy, self.config.signal, self.config.allocation)))
        return trades_with_it or self.forecasts_with_user_code


def _is_user_code(choice: Any) -> bool:
    """Once references are loaded, only a built-in choice is a name or a number."""
    return choice is not None and not isinstance(choice, str | int)


class _Run(NamedTuple):
    """Where a group of cells would start to trade by itself, and the window that its model settles on."""

    config: Config
    market: MarketData
    first_traded: pd.Timestamp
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
    code: Code = field(default_factory=_user_code)
    times: pd.DatetimeIndex = field(default_factory=lambda: pd.DatetimeIndex([]))
    shared: dict[str, Any] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    benchmark: Benchmark | None = None
    _prices: dict[str, MarketData] = field(default_factory=dict)
    _markets: dict[str, MarketData] = field(default_factory=dict)

    @classmethod
    def of(cls, grid: Grid) -> "Plan":
        """Load the data, put the cells on the same bars, and sort them into batches.

        A cell that cannot run goes into `errors`. If none can, the error is raised.
        """
        plan = cls(grid)
        groups = _groups(grid)
        if grid.fixed.get("slippage_bps") is None and "slippage_bps" not in grid.axes:
            # Where the first cell's data cannot be read, that is found again and recorded below.
            with suppress(WalkfoldError):
                plan.shared |= quoted_costs(plan.prices_of(plan.config_of(0)))
        grid.refuse_useless(np.array([cells[0] for cells in groups]))
        for cells in plan._align(groups):
            with plan._recording_errors(cells):
                plan.batches += plan._batches(cells)
        plan.refuse_if_all_failed()
        batch = plan.batches[0]
        benchmark = load_benchmark(batch.config.benchmark, batch.config, batch.market.members[0].closes_after)
        if benchmark:
            # This raises if the benchmark does not cover the bars, which is better known before the work.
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
        shared_window = None if options.get("strategy") else self.shared.get("window")
        window = options.get("window") or shared_window
        return Config.parse(options | self.shared | {"window": window})

    def prices_of(self, config: Config) -> MarketData:
        """Return a cell's data, loading it once for all cells that read it alike."""
        options = config.pick(DataOptions)
        data = options.pop("data")
        key = repr([data if isinstance(data, str) else id(data), options, config.strategy is None])
        if key not in self._prices:
            self._prices[key] = load_market(config)
        return self._prices[key]

    def market_of(self, config: Config) -> MarketData:
        """Return the prices that a cell trades with its features, working those out once for all cells alike."""
        prices = self.prices_of(config)
        options: dict[str, Any] = {}
        if config.all_features != ():
            options["features"] = list(map(self.code.digest, (config.all_features, config.inputs, config.delay)))
        if config.brings_columns:
            # A strategy's params change none of its columns.
            names = [name for name in _GIVEN_OPTIONS if not (config.strategy and name == "params")]
            options["given"] = [self.code.digest(getattr(config, name)) for name in names]
        if config.cost_names:
            options["costs"] = [config.slippage_bps, config.borrow_bps]
        key = repr([id(prices), options, config.trades_spread])
        if key not in self._markets:
            self._markets[key] = tradable(config, prices)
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
    def _recording_errors(self, cells: Ints) -> Iterator[None]:
        """Record an error against these cells and go on, unless they are the whole grid."""
        try:
            yield
        except WalkfoldError as error:
            if len(cells) == len(self.grid):
                raise
            self.errors |= dict.fromkeys(cells.tolist(), describe(error))

    def _align(self, groups: list[Ints]) -> list[Ints]:
        """Put every group of cells on the same bars, and return the groups that can still run.

        It settles one end, one window for cells that set none, and one start, in that order. Each depends on those
        before it, so the groups are looked at afresh for each.
        """
        # A strategy has no window, so it need not be created again unless its bars have changed.
        strategy_runs: dict[tuple[int, MarketData], _Run] = {}
        for share in (self._share_end, self._share_window, self._share_start):
            runs = []
            for cells in groups:
                with self._recording_errors(cells):
                    runs.append(self._run_of(int(cells[0]), strategy_runs))
            groups = [cells for cells in groups if cells[0] not in self.errors]
            self.refuse_if_all_failed()
            share(runs)
        return groups

    def _run_of(self, cell: int, strategy_runs: dict[tuple[int, MarketData], _Run]) -> _Run:
        from walkfold.strategies import first_traded

        config = self.config_of(cell)
        market = self.market_of(config)
        if (cell, market) in strategy_runs:
            return strategy_runs[cell, market]
        first, window = first_traded(self.code.resolved(config), market)
        run = _Run(config, market, first, window)
        if config.strategy:
            strategy_runs[cell, market] = run
        return run

    def _share_end(self, runs: list[_Run]) -> None:
        ends = {run.market.times[-1] for run in runs}
        if len(ends) > 1:
            self.shared["until"] = iso_time(min(ends), runs[0].market.daily)

    def _share_window(self, runs: list[_Run]) -> None:
        default_windows = [run.window for run in runs if run.window and not run.config.window]
        self.shared["window"] = min(default_windows, default=None)

    def _share_start(self, runs: list[_Run]) -> None:
        """Start where the user asked, or else when the last of the cells is ready to trade."""
        asked_start = runs[0].config.start
        if asked_start:
            start = min(run.first_traded for run in runs)
            self.shared["start"] = asked_start
        else:
            start = max(run.first_traded for run in runs)
            self.shared["start"] = iso_time(start, runs[0].market.daily)
        markets = dict.fromkeys(run.market for run in runs)
        times = all_times([market.times for market in markets])
        self.times = times[times >= start]

    def _batches(self, cells: Ints) -> Iterator[Batch]:
        """Turn a group of cells into one batch or, for a pair, into one for each cost.

        The key of a batch's forecasts is a digest of all that they depend on. A cell's key adds all that its trading
        depends on, so a stored outcome is reused only by an identical cell.
        """
        unresolved = self.config_of(cells[0])
        market = self.market_of(unresolved)
        settings = self._settings(unresolved, market.symbols, cells)
        _check_worst_case(unresolved, market, settings)
        config = self.code.resolved(unresolved)
        dependencies = self._forecast_dependencies(config, market)
        interest = _rates_digest(config)
        # A hedge is chosen after costs, so each cost has forecasts of its own.
        costs = settings["threshold_bps"].mean(axis=1) if config.trades_spread else np.zeros(len(cells))
        for cost in np.unique(costs).tolist():
            model = hashlib.sha256(repr([dependencies, cost]).encode()).hexdigest()
            parts = " ".join(map(self.code.digest, (config.signal, config.allocation)))
            salt = f"{model} {parts} {config.rebalance} {interest}".encode()
            has_cost = costs == cost
            batch_settings = settings[has_cost]
            batch_config = config.model_copy(update={"threshold_bps": cost})
            yield Batch(batch_config, market, model, cells[has_cost], batch_settings, _cell_keys(salt, batch_settings))

    def _forecast_dependencies(self, config: Config, market: MarketData) -> list[Any]:
        """List what forecasts depend on: walkfold's version, the prices, the options, the features and any strategy."""
        options = [self.code.digest(value) for name, value in config.pick(ForecastOptions).items() if name != "jobs"]
        listings = [(listing.symbol, listing.utc_offset) for listing in market.listings]
        dependencies: list[Any] = [own_digest(), market.fingerprint, config.fill, listings, *options]
        for bars in market.members:
            if bars.features:
                dependencies.append(hashlib.sha256(bars.features.values.tobytes()).hexdigest())
        if fits_weights(config):
            dependencies.append(self.code.digest(config.weights))
        if config.strategy:
            dependencies += map(self.code.digest, config.pick(OwnStrategyOption).values())
            dependencies.append(sorted(config.given_for_model))
        return dependencies

    def _settings(self, config: Config, symbols: list[str], cells: Ints) -> Records:
        """Return a group's records of `SETTINGS`, shape (n_cells, n_symbols), or (n_cells, 1) if symbols are alike.

        Parsing a config for each cell would be too slow. So the record of `config`, which is the first cell's, is
        repeated, and each numeric axis is written over its field.
        """
        grid = self.grid
        unused = inapplicable_options(grid.fixed | grid.chosen(cells[0]))
        axes = {name: axis for axis, name in enumerate(grid.axes) if grid.is_plain(name) and name not in unused}
        per_symbol_values = [(name, value) for name in axes for value in grid.axes[name] if isinstance(value, dict)]
        if not config.symbols:
            for name, value in per_symbol_values:
                check_symbols(config.model_copy(update={name: value}), symbols)
        if not per_symbol_values and not any(isinstance(getattr(config, name), dict) for name in PER_SYMBOL):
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
        # A threshold that is not set is the cell's own cost of trading. One that is set has no fees added.
        costs = table["commission_bps"] + table["slippage_bps"]
        table["threshold_bps"] = np.where(follows_costs, costs, table["threshold_bps"])
        table["adds_fees"] = np.where(follows_costs, table["adds_fees"], 0)
        return table


def _check_worst_case(config: Config, market: MarketData, settings: Records) -> None:
    """Check a group's account once, with the least cash and the largest of each instrument's numbers in any cell."""
    largest = np.array([settings[name].max(axis=0) for name in Instrument._fields]).T
    by_symbol = np.broadcast_to(largest, (len(market.members), len(Instrument._fields)))
    instruments = [Instrument(*row) for row in by_symbol.tolist()]
    check_account(config.model_copy(update={"cash": settings["cash"].min()}), market, instruments)


def _rates_digest(config: Config) -> str:
    digest = hashlib.sha256()
    for source in (config.risk_free, config.rate_on_cash):
        rate = load_rate(source, config)
        digest.update(rate.instants.tobytes() + rate.values.tobytes())
    return digest.hexdigest()


def _cell_keys(salt: bytes, settings: Records) -> list[bytes]:
    """Digest each cell's settings, after a salt that stands for all that the cells share."""
    packed = settings.tobytes()
    size = settings[0].nbytes
    starts = range(0, len(packed), size)
    return [hashlib.sha256(salt + packed[start : start + size]).digest()[:KEY_BYTES] for start in starts]


def _by_symbol(name: str, value: Any, symbols: list[str]) -> list[float]:
    """Return what one value of an axis sets for each symbol, or NaN where it leaves the default."""
    if value is None:
        value = {}
    elif not isinstance(value, dict):
        value = {EVERY_SERIES: as_number(value)}
    # An unset threshold goes back to following the costs. Anything else that is unset is switched off.
    if_unset = math.nan if name == "threshold_bps" else 0.0
    for_the_rest = value.get(EVERY_SERIES, math.nan)
    numbers = (value.get(symbol, for_the_rest) for symbol in symbols)
    return [if_unset if number == UNSET else number for number in numbers]


def _groups(grid: Grid) -> list[Ints]:
    """Group the cells that differ only in plain numbers of the trading, and have the same options in force.

    Each axis that matters splits the groups further. They are renumbered each time, so that labels cannot overflow.
    """
    given = {*grid.fixed, *grid.axes}
    labels = np.zeros(len(grid), dtype=np.int64)
    for axis, (name, values) in enumerate(grid.axes.items()):
        kinds = grid.positions[:, axis]
        if name in RULES and RULES[name].takes.keys() & given:
            # Such a rule brings other options into force, so all that matters is whether it is on.
            is_on = np.array([value is not None for value in values])
            kinds = is_on[kinds]
        elif grid.is_plain(name):
            continue
        _, labels = np.unique(labels * (len(values) + 1) + kinds, return_inverse=True)
    order = np.argsort(labels, kind="stable")
    group_starts = np.flatnonzero(np.diff(labels[order])) + 1
    return np.split(order, group_starts)
