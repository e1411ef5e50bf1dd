"""The cells of a grid, as positions along its axes, and the options that each stands for."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from walkfold.config import Config, not_applying
from walkfold.config.base import is_default
from walkfold.config.commands import MAX_CELLS, PARAM
from walkfold.config.options import MOST_BPS
from walkfold.config.parts import asks_for_something, inapplicable_options
from walkfold.config.values import is_name, parse_params
from walkfold.errors import ConfigError, Option
from walkfold.portfolio.params import PLAIN_NUMBERS
from walkfold.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class Grid:
    """The settings that a sweep tries.

    Attributes
    ----------
    fixed : dict
        The options that are the same in every cell.
    axes : dict
        The values of each option that varies.
    positions : numpy.ndarray
        The index of each cell's value on each axis, shape (n_cells, n_axes).
    """

    fixed: dict[str, Any]
    axes: dict[str, list[Any]]
    positions: Ints

    @classmethod
    def of(cls, fixed: Mapping[str, Any], axes: Mapping[str, list[Any]] | None, samples: int | None) -> "Grid":
        """Validate the options, and list the cells.

        Parameters
        ----------
        fixed : mapping
            Options for every cell. An axis of the same name overrides one.
        samples : int or None
            How many cells to draw at random, by the fixed ``seed``. None takes them all.
        """
        if not axes:
            raise ConfigError(
                f"A sweep needs something to vary, as in {Option('grid', 'threshold-bps=0:10:2')} "
                f"{Option('grid', 'lags=1,2,5')}."
            )
        sizes = [len(values) for values in axes.values()]
        total = math.prod(sizes)
        if min(total, samples or total) > MAX_CELLS:
            raise ConfigError(
                f"The grid has {total:,} cells, and the limit is {MAX_CELLS:,}.\n"
                f"Use coarser steps, or draw some of them with {Option('samples', 'N')}."
            )
        valid_axes = {name: _check_axis(name, values) for name, values in axes.items()}
        valid_fixed = {name: Config.check_all(name, [value])[0] for name, value in fixed.items() if name not in axes}
        if samples and samples < total:
            positions = _draw_cells(sizes, samples, valid_fixed.get("seed", 0))
        else:
            positions = np.indices(sizes).reshape(len(sizes), -1).T
        return cls(valid_fixed, valid_axes, positions)

    def __len__(self) -> int:
        return len(self.positions)

    def is_plain(self, axis: str) -> bool:
        """Tell whether an axis reaches the trading only as numbers, which the name of a column of costs does not."""
        settings = (value.values() if isinstance(value, dict) else [value] for value in self.axes[axis])
        names_a_cost = axis in MOST_BPS and any(map(is_name, chain.from_iterable(settings)))
        return axis in PLAIN_NUMBERS and not names_a_cost

    def chosen(self, cell: int) -> dict[str, Any]:
        """Return a cell's value on each axis."""
        return {name: values[i] for (name, values), i in zip(self.axes.items(), self.positions[cell], strict=True)}

    def options(self, cell: int) -> dict[str, Any]:
        """Return a cell's options, less those that its model, signal, splitter or allocation has no use for."""
        values = self.fixed | self.chosen(cell)
        for axis in self.axes:
            if axis.startswith(PARAM):
                value = values.pop(axis)
                values["params"] = _with_param(values.get("params") or {}, axis.removeprefix(PARAM), value)
        unused = not_applying(values)
        return {name: value for name, value in values.items() if name not in unused}

    def refuse_useless(self, cells: Ints) -> None:
        """Refuse an option that none of these cells can use. They must cover every choice that options depend on."""
        varied = {axis.partition(".")[0] for axis in self.axes}
        useless = varied | {option for option in self.fixed if asks_for_something(self.fixed, option)}
        for cell in cells:
            useless &= inapplicable_options(self.fixed | self.chosen(cell)).keys()
        if useless:
            raise ConfigError(f"{Option(min(useless))} applies to no cell of this sweep. Leave it out.")


def _with_param(params: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    """Set one parameter, or leave it out if the value asks for its default. None is a value like any other."""
    others = {key: setting for key, setting in params.items() if key != name}
    if value is not None and is_default(value):
        return others
    return others | {name: value}


def _check_axis(axis: str, values: list[Any]) -> list[Any]:
    if not axis.startswith(PARAM):
        return Config.check_all(axis, values)
    return [parse_params({axis: value})[axis] for value in values]


def _draw_cells(sizes: list[int], count: int, seed: int) -> Ints:
    """Draw distinct cells without listing the grid. With the same seed, a larger sample contains a smaller one."""
    generator = random.Random(seed)
    cells: set[tuple[int, ...]] = set()
    while len(cells) < count:
        cells.add(tuple(generator.randrange(size) for size in sizes))
    return np.array(sorted(cells))
