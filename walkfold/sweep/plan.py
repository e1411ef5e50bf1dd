"""Sort a grid's cells by the forecasts that they share, and put them all on the same bars."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.backtest import tradable
from walkfold.config import Config, DataOptions, ForecastOptions, not_applying
from walkfold.config.usercode import Code
from walkfold.errors import WalkfoldError, describe
from walkfold.feeds import MarketData, load_market
from walkfold.feeds.market import all_times
from walkfold.feeds.times import iso_time
from walkfold.portfolio import TradingParams
from walkfold.portfolio.params import as_records
from walkfold.strategies import first_traded
from walkfold.strategies.internals import class_body
from walkfold.sweep.grid import Grid
from walkfold.utils.arrays import Ints, Records
from walkfold.utils.checksums import own_digest

# Cells that differ only in these are made together, as lines of one table.
_NUMBERS = set(TradingParams._fields) - {"long_only", "allocation"}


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
    """

    grid: Grid
    code: Code = field(default_factory=lambda: Code(class_body))
    times: pd.DatetimeIndex = field(default_factory=lambda: pd.DatetimeIndex([]))
    shared: dict[str, Any] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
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
        return plan

    @property
    def bars_key(self) -> str:
        return hashlib.sha256(self.times.as_unit("ns").asi8.tobytes()).hexdigest()

    @property
    def data_keys(self) -> set[str]:
        return {batch.market.fingerprint for batch in self.batches}

    def config_of(self, cell: int) -> Config:
        """Return the options that repeat one cell as a backtest.

        Parameters
        ----------
        cell : int
            Its number in the grid.
        """
        options = self.grid.options(cell)
        window = options.get("window") or (None if options.get("strategy") else self.shared.get("window"))
        return Config.parse(options | self.shared | {"window": window})

    def market_of(self, config: Config) -> MarketData:
        """Return the prices that a cell trades, loading them once for all cells that read them alike.

        Parameters
        ----------
        config : Config
            The cell's options, from `config_of`.
        """
        reading = config.pick(DataOptions)
        data = reading.pop("data")
        if config.all_features != ():
            reading["features"] = list(map(self.code.digest, (config.all_features, config.inputs, config.delay)))
        key = repr(
            [
                data if isinstance(data, str) else id(data),
                reading,
                config.trades_spread,
                config.fill,
                not config.strategy,
            ]
        )
        if key not in self._markets:
            self._markets[key] = tradable(config, load_market(config))
        return self._markets[key]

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
        market, settings = self.market_of(original), self._settings(original, cells)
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
        costs = settings["threshold_bps"] * config.trades_spread
        for cost in np.unique(costs).tolist():
            model = hashlib.sha256(repr([about, cost]).encode()).hexdigest()
            salt = f"{model} {self.code.digest(config.signal)} {config.rebalance}".encode()
            chosen = settings[costs == cost]
            packed, size = chosen.tobytes(), chosen.itemsize
            keys = [hashlib.sha256(salt + packed[at : at + size]).digest()[:16] for at in range(0, len(packed), size)]
            yield Batch(
                config.model_copy(update={"threshold_bps": cost}), market, model, cells[costs == cost], chosen, keys
            )

    def _settings(self, config: Config, cells: Ints) -> Records:
        """Return each cell's `TradingParams`, where the first cell has this config."""
        grid, table = self.grid, as_records([TradingParams.of(config)]).repeat(len(cells))
        table["threshold_bps"] = np.nan if config.threshold_bps is None else config.threshold_bps
        unused = not_applying(grid.fixed | grid.chosen(cells[0]))
        for axis, (name, values) in enumerate(grid.axes.items()):
            if name in _NUMBERS and name not in unused:
                unset = np.nan
                if name != "threshold_bps":
                    unset = getattr(TradingParams.of(config.changed(**{name: None})), name)
                numbers = np.array([unset if value is None else value for value in values], dtype=np.float64)
                table[name] = numbers[grid.positions[cells, axis]]
        by_cost = np.isnan(table["threshold_bps"])
        table["threshold_bps"][by_cost] = (table["commission_bps"] + table["slippage_bps"])[by_cost]
        return table


def _groups(grid: Grid) -> list[Ints]:
    """List the cells that differ only in plain numbers of the trading."""
    labels = np.zeros(len(grid), dtype=np.int64)
    for axis, (name, values) in enumerate(grid.axes.items()):
        if name not in _NUMBERS:
            labels = np.unique(labels * len(values) + grid.positions[:, axis], return_inverse=True)[1]
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
