"""Array types and containers shared by every layer."""

import math
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]

_Array = TypeVar("_Array", bound=NDArray[Any])
_Value = TypeVar("_Value")


def read_only(values: _Array) -> _Array:
    """Forbid writes through this array or view, and return it without a copy. The base of a view stays writable."""
    values.flags.writeable = False
    return values


_PANDAS_VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
# Before 3.1, pandas can misread a float's last digit unless asked not to. Since then, asking is deprecated.
EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def to_json(numbers: Sequence[float]) -> list[float | None]:
    """Write each NaN as None, which JSON has a word for."""
    return [None if math.isnan(number) else number for number in numbers]


def from_json(numbers: Sequence[float | None]) -> list[float]:
    """Undo `to_json`."""
    return [math.nan if number is None else number for number in numbers]


def grouped(pairs: Iterable[tuple[Any, _Value]]) -> dict[Any, list[_Value]]:
    """Collect the values that share a key, keeping the order of both."""
    groups: dict[Any, list[_Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


class GrowingArray:
    """An array that rows are appended to, and that is indexed like any other.

    The first block is kept as it is, without a copy. Views of earlier rows stay valid as it grows.
    """

    def __init__(self, dtype: Any = np.float64, width: int | None = None) -> None:
        shape = (0,) if width is None else (0, width)
        self._buffer = self._rows = np.empty(shape, dtype)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __setitem__(self, index: Any, values: Any) -> None:
        self._rows[index] = values

    def extend(self, rows: NDArray[Any]) -> None:
        """Append rows. A full buffer is replaced by one of twice the size needed, so the amortised cost is constant."""
        used = len(self._rows)
        if not used:
            self._buffer = self._rows = rows
            return
        if not len(rows):
            return
        needed = used + len(rows)
        if needed > len(self._buffer):
            self._buffer = np.empty((2 * needed, *rows.shape[1:]), self._rows.dtype)
            self._buffer[:used] = self._rows
        self._buffer[used:needed] = rows
        self._rows = self._buffer[:needed]


class Rows:
    """A growing table of floats at eight bytes a cell, for logs with a row per bar or fill."""

    def __init__(self, *names: str) -> None:
        self._names = names
        self._cells = array("d")

    def __len__(self) -> int:
        return len(self._cells) // len(self._names)

    def add(self, *row: float) -> None:
        """Append a row: one value for each column, in order. The count is not checked."""
        self._cells.extend(row)

    def change_last(self, name: str, value: float) -> None:
        """Change one cell of the last row."""
        self._cells[self._names.index(name) - len(self._names)] = value

    def drop_last(self) -> None:
        del self._cells[-len(self._names) :]

    def drain(self) -> list[list[float]]:
        """Remove and return every row."""
        rows: list[list[float]] = self.table().tolist()
        self._cells = array("d")
        return rows

    def table(self) -> Floats:
        """Return a view of the rows. None can be added while it lasts."""
        return np.frombuffer(self._cells).reshape(-1, len(self._names))

    def columns(self) -> dict[str, Floats]:
        """Return a copy of each column, by name."""
        return {name: column.copy() for name, column in zip(self._names, self.table().T, strict=True)}


def objects(items: Sequence[Any]) -> NDArray[np.object_]:
    """Return an array that holds each item as it is."""
    return np.fromiter(items, dtype=object, count=len(items))
