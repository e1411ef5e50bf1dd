"""The options that only research, sweeps or paper trading have."""

import math
import re
from collections.abc import Iterable, Mapping, Sized
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import PlainValidator

from walkfold.config.base import Options, option
from walkfold.config.options import Config, OutputOptions
from walkfold.config.values import name_or_own, parse_models
from walkfold.errors import ConfigError, Option, suggestion

_DIAGNOSE_DEFAULTS: dict[int, dict[str, Any]] = {
    1: {"on": "returns", "decomposition": "multiplicative", "period": None, "max_lag": 30},
    2: {"on": "price", "bin": 1, "alpha_step": 0.02, "beta_step": 0.02, "max_noise": 20.0, "seed": 0},
}
MAX_CELLS = 200_000
PARAM = "params."
"""An axis whose name starts so varies one entry of `params`."""

_NUMBER = r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
_SAME_BARS = ("start", "until", "resample", "interval", "tz", "bars_per_year", "benchmark")


class DiagnoseOptions(Options):
    """Diagnostics"""

    on: Literal["returns", "price", "log-price"] | None = option(
        None, "SERIES", "What to study: returns (default) or price; for a pair, price (default), log-price or returns."
    )
    decomposition: Literal["additive", "multiplicative"] | None = option(
        None, "KIND", "How trend, season and remainder combine: additive or multiplicative (default)."
    )
    period: int | None = option(
        None, "BARS", "The length of a season. Default: a day of intraday bars, else a year, else a week.", ge=2
    )
    max_lag: int | None = option(None, "N", "The longest lag of the autocorrelations. Default: 30.", ge=1, le=1000)
    bin: int | None = option(None, "BARS", "A pair's coefficients are shared by this many bars. Default: 1.", ge=1)
    alpha_step: float | None = option(None, "X", "The prior mean of alpha's step size. Default: 0.02.", gt=0)
    beta_step: float | None = option(None, "X", "The prior mean of beta's step size. Default: 0.02.", gt=0)
    max_noise: float | None = option(None, "X", "The top of the noise's uniform prior. Default: 20.", gt=0)
    seed: int | None = option(None, "N", "Seeds a pair's sampled paths. Default: 0.", ge=0)

    def for_symbols(self, count: int) -> Self:
        """Fill in the defaults for one symbol or for a pair, and refuse what is for the other."""
        defaults = _DIAGNOSE_DEFAULTS[count]
        given = {name: value for name, value in self.pick(DiagnoseOptions).items() if value is not None}
        stray = sorted(set(given) - {*defaults, "seed"})
        if count == 1 and self.on == "log-price":
            stray.append("on")
        if stray:
            other = "two symbols" if count == 1 else "one symbol"
            raise ConfigError(f"{Option(stray[0], given[stray[0]])} applies only to {other}. Leave it out.")
        return self.model_copy(update=defaults | given)


class CurveOptions(Options):
    """Cross-validation curve"""

    returns: Literal["log", "percent"] = option("log", "UNITS", "log returns, or percent: 100 x the simple return.")


class CompareOptions(Options):
    """Comparison"""

    models: Annotated[tuple[dict[str, Any], ...] | None, PlainValidator(parse_models)] = option(
        None,
        "LIST",
        'Names with commas, or with options of their own: "ar lags=1-4; arima order=3,1,1". '
        "Default: ar, arima, poly, trend and, on returns, mean. naive is always added.",
        repeatable=True,
    )
    horizon: int | None = option(
        None, "BARS", "Also forecast this far ahead from the first decision alone, with intervals.", ge=1, le=10_000
    )


class AuditOptions(Options):
    """Audit"""

    cuts: int = option(4, "N", "How many bars to cut and perturb the future at.", ge=1, le=1000)
    prepare: Annotated[Any, PlainValidator(name_or_own())] = option(
        None, "NAME", "Audit a function of your own that turns a DataFrame of bars into the one to trade."
    )


def parse_grid(value: Any) -> dict[str, list[Any]]:
    """Read a mapping, or ``OPTION=VALUES`` texts, as the values that each option takes.

    Parameters
    ----------
    value : str, list of str or mapping
        Values are written ``a,b,c``, ``a;b`` or ``from:to:step``. In a mapping they may also be objects.
    """
    if not isinstance(value, Iterable):
        raise ValueError("give an option and its values, as in lags=1,2,5")
    texts = [value] if isinstance(value, str) else value
    pairs = value.items() if isinstance(value, Mapping) else [str(text).partition("=")[::2] for text in texts]
    if isinstance(value, Mapping) and isinstance(value.get("params"), Mapping):
        # TOML reads a dotted key as a table.
        pairs = [pair for pair in pairs if pair[0] != "params"]
        pairs += [(f"{PARAM}{name}", values) for name, values in value["params"].items()]
    grid: dict[str, list[Any]] = {}
    for key, values in pairs:
        name = str(key).strip().lstrip("-").replace("-", "_")
        if name not in Config.declared() and not (name.startswith(PARAM) and name.removeprefix(PARAM).isidentifier()):
            hint = f" For a param of your strategy or model, write {PARAM}{name}."
            raise ValueError(f"run has no option {name}.{suggestion(name, Config.declared())}{hint}")
        if name in (*_SAME_BARS, "jobs", "shifts", "engine", *OutputOptions.declared()):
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
    return [value.item() if isinstance(value, np.generic) else value for value in islice(values, MAX_CELLS + 1)]


class SweepOptions(Options):
    """Sweep"""

    grid: Annotated[dict[str, list[Any]] | None, PlainValidator(parse_grid)] = option(
        None,
        "OPTION=VALUES",
        "Vary an option, or params.NAME, over a,b,c or from:to:step. Use ; between values that hold commas, and "
        "default for an option left unset.",
        repeatable=True,
    )
    samples: int | None = option(
        None, "N", "Run this many cells, drawn from the grid by --seed, instead of all.", ge=1, le=MAX_CELLS
    )
    scheduler: Any = option(None, "ADDRESS", "A Dask scheduler, as tcp://host:8786. In Python, also a Client.")


class StateOption(Options):
    """Paper trading"""

    state: Path | None = option(None, "DIR", "The folder that holds the account.")


class PaperOptions(Options):
    """Paper trading"""

    broker: Literal["simulated", "alpaca"] = option("simulated", "NAME", "simulated, or Alpaca's paper API: alpaca.")
    calendar: str | None = option(
        None,
        "NAME",
        "The exchange, such as XNYS, XLON or 24/7. Default: XNYS for Alpaca and US tickers, 24/7 for ccxt.",
    )
    max_stale: int = option(0, "BARS", "How many bars may be overdue before Alpaca is sent no orders.", ge=0, le=1000)
    accept_changes: bool = option(False, "", "Carry on with changed options or code. Recorded decisions stand.")


class PollOptions(Options):
    """Paper trading"""

    poll: float = option(
        60.0,
        "SECONDS",
        "The pause between looks at the data while a bar is due. Downloads back off from it.",
        ge=0.01,
        le=86_400,
    )
    replay: float | None = option(
        None, "BARS", "Feed the data at this many bars a second, from --start or for its last 250, and stop.", gt=0
    )
