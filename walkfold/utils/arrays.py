"""Array types and containers shared by every layer."""

from array import array
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from packaging.version import Version

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_Array = TypeVar("_Array", bound=NDArray[Any])


def read_only(values: _Array) -> _Array:
    """Forbid writes through this array or view, and return it."""
    values.flags.writeable = False
    return values


# Before 3.1, pandas can misread a float's last digit unless asked not to. Since then, asking is deprecated.
EXACT_FLOATS = {"float_precision": "round_trip"} if Version(pd.__version__) < Version("3.1") else {}


class Rows:
    """A growing table of floats at eight bytes a cell, for logs with a row per bar or fill."""

    def __init__(self, *names: str) -> None:
        self._names = names
        self._cells = array("d")

    def __len__(self) -> int:
        return len(self._cells) // len(self._names)

    def add(self, *row: float) -> None:
        self._cells.extend(row)

    def drop_last(self) -> None:
        del self._cells[-len(self._names) :]

    def drain(self) -> list[list[float]]:
        """Remove and return every row."""
        cells, self._cells, width = self._cells.tolist(), array("d"), len(self._names)
        return [cells[at : at + width] for at in range(0, len(cells), width)]

    def columns(self) -> dict[str, Floats]:
        """Return a copy of each column, by name."""
        table = np.frombuffer(self._cells).reshape(-1, len(self._names))
        return {name: table[:, i].copy() for i, name in enumerate(self._names)}
