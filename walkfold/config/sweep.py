"""The options that only a sweep has, and the grid's values."""

import math
import re
from collections.abc import Iterable, Mapping, Sized
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from walkfold.config.base import Options, option
from walkfold.config.options import Config, OutputOptions
from walkfold.errors import suggestion

MAX_CELLS = 200_000
_NUMBER = r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
_SAME_BARS = ("start", "until", "resample", "interval", "tz", "bars_per_year", "stamps")


def parse_grid(value: Any) -> dict[str, list[Any]]:
    """Read a mapping, or ``OPTION=VALUES`` texts, as the values that each option takes."""
    texts = [value] if isinstance(value, str) else value
    pairs = value.items() if isinstance(value, Mapping) else [str(text).partition("=")[::2] for text in texts]
    grid: dict[str, list[Any]] = {}
    for key, values in pairs:
        name = str(key).strip().lstrip("-").replace("-", "_")
        if name not in Config.declared():
            own = f' For an argument of your model, write "params={name}=1;{name}=2".'
            raise ValueError(f"run has no option {name}.{suggestion(name, Config.declared()) or own}")
        if name in (*_SAME_BARS, "jobs", "shifts", *OutputOptions.declared()):
            why = "since all cells are scored on the same bars" if name in _SAME_BARS else "since it changes no cell"
            raise ValueError(f"{name} cannot vary, {why}")
        if name in grid:
            raise ValueError(f"{name} is given twice; list all its values in one place")
        grid[name] = _from_text(values) if isinstance(values, str) else _from_objects(values)
        if not 0 < len(grid[name]) <= MAX_CELLS:
            raise ValueError(f"give {name} from 1 to {MAX_CELLS:,} values, as in {name}=a,b,c or {name}=from:to:step")
    return grid


def _from_text(text: str) -> list[Any]:
    if match := re.fullmatch(":".join([_NUMBER] * 3), text):
        first, last, step = map(Decimal, match.groups())
        count = math.floor((last - first) / step) + 1 if step else 0
        numbers = (first + step * i for i in range(count if count <= MAX_CELLS else 0))
        return [int(number) if number == int(number) else float(number) for number in numbers]
    words = (word.strip() for word in text.split(";" if ";" in text else ","))
    return [word for word in words if word]


def _from_objects(values: Any) -> list[Any]:
    if not isinstance(values, Iterable) or (isinstance(values, Sized) and len(values) > MAX_CELLS):
        return [] if isinstance(values, Sized) else [values]
    return [one.item() if isinstance(one, np.generic) else one for one in islice(values, MAX_CELLS + 1)]


class SweepOptions(Options):
    """Sweep"""

    grid: Annotated[dict[str, list[Any]] | None, PlainValidator(parse_grid)] = option(
        None,
        "OPTION=VALUES",
        "Vary an option over a,b,c or from:to:step. Use ; between values that hold commas, and default for "
        "an option left unset. Repeatable.",
    )
    samples: int | None = option(
        None, "N", "Run this many cells, drawn from the grid by --seed, instead of all.", ge=1, le=MAX_CELLS
    )
    store: Path | None = option(
        None, "FILE", "A store of finished cells, whose trials count by themselves. Default: results/sweep.sqlite."
    )
    scheduler: Any = option(None, "ADDRESS", "A Dask scheduler, as tcp://host:8786. In Python, also a Client.")
