"""The options that only research, sweeps or paper trading have."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sized
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, PlainValidator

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
        None, "KIND", "The seasonal decomposition: additive or multiplicative (default)."
    )
    period: int | None = option(
        None, "BARS", "The length of a season. Default: a day of intraday bars, else a year, else a week.", ge=2
    )
    max_lag: int | None = option(None, "N", "The longest lag of the autocorrelations. Default: 30.", ge=1, le=1000)
    bin: int | None = option(
        None, "BARS", "The number of bars over which a pair's coefficients are constant. Default: 1.", ge=1
    )
    alpha_step: float | None = option(None, "X", "The prior mean of alpha's step size. Default: 0.02.", gt=0)
    beta_step: float | None = option(None, "X", "The prior mean of beta's step size. Default: 0.02.", gt=0)
    max_noise: float | None = option(None, "X", "The upper bound of the uniform prior on the noise. Default: 20.", gt=0)
    seed: int | None = option(None, "N", "The random seed for a pair's posterior draws. Default: 0.", ge=0)

    def for_symbols(self, count: int) -> Self:
        """Fill in the defaults for one symbol or for a pair, and refuse what is for the other."""
        defaults = _DIAGNOSE_DEFAULTS[count]
        values = {name: value for name, value in self.pick(DiagnoseOptions).items() if value is not None}
        inapplicable = sorted(set(values) - {*defaults, "seed"})
        if count == 1 and self.on == "log-price":
            inapplicable.append("on")
        if inapplicable:
            name = inapplicable[0]
            other_case = "two symbols" if count == 1 else "one symbol"
            raise ConfigError(f"{Option(name, values[name])} applies only to {other_case}. Leave it out.")
        return self.model_copy(update=defaults | values)


class CurveOptions(Options):
    """Cross-validation curve"""

    returns: Literal["log", "percent"] = option(
        "log", "UNITS", "The units of returns: log, or percent (100 x the simple return)."
    )


class CompareOptions(Options):
    """Comparison"""

    models: Annotated[tuple[dict[str, Any], ...] | None, PlainValidator(parse_models)] = option(
        None,
        "LIST",
        'The models to compare: names with commas, or with options, as in "ar lags=1-4; arima order=3,1,1". Default: '
        "ar, arima, poly, trend and, on returns, mean. naive is always added.",
        repeatable=True,
    )
    horizon: int | None = option(
        None,
        "BARS",
        "Also make one forecast of this many bars from the first decision, with intervals.",
        ge=1,
        le=10_000,
    )


class AuditOptions(Options):
    """Audit"""

    cuts: int = option(4, "N", "The number of dates at which the future is cut off and altered.", ge=1, le=1000)
    prepare: Annotated[Any, PlainValidator(name_or_own())] = option(
        None,
        "NAME",
        "Also audit this preprocessing function, which takes and returns a DataFrame of bars, as path.py:name.",
    )


def parse_grid(value: Any) -> dict[str, list[Any]]:
    """Read a mapping, or ``OPTION=VALUES`` texts, as the values that each option takes.

    Values are written ``a,b,c``, ``a;b`` or ``from:to:step``. In a mapping they may also be objects.
    """
    if not isinstance(value, Iterable):
        raise ValueError("give an option and its values, as in lags=1,2,5")
    grid: dict[str, list[Any]] = {}
    for key, values in _axes(value):
        name = str(key).strip().lstrip("-").replace("-", "_")
        _check_axis(name)
        if name in grid:
            raise ValueError(f"{name} is given twice; list all its values in one place")
        grid[name] = _from_text(values) if isinstance(values, str) else _from_objects(values)
        if not 0 < len(grid[name]) <= MAX_CELLS:
            raise ValueError(f"give {name} from 1 to {MAX_CELLS:,} values, as in {name}=a,b,c or {name}=from:to:step")
    return grid


def _axes(grid: Any) -> list[tuple[Any, Any]]:
    """List the name and the values of each axis, as they were written."""
    if not isinstance(grid, Mapping):
        texts = [grid] if isinstance(grid, str) else grid
        partitioned = (str(text).partition("=") for text in texts)
        return [(key, values) for key, _, values in partitioned]
    if not isinstance(grid.get("params"), Mapping):
        return list(grid.items())
    # TOML reads a dotted key as a table.
    options = [(key, values) for key, values in grid.items() if key != "params"]
    params = [(f"{PARAM}{name}", values) for name, values in grid["params"].items()]
    return options + params


def _check_axis(name: str) -> None:
    """Refuse a name that is no option, or one that a sweep cannot vary."""
    is_param = name.startswith(PARAM) and name.removeprefix(PARAM).isidentifier()
    if name not in Config.declared() and not is_param:
        hint = f" For a param of your strategy or model, write {PARAM}{name}."
        raise ValueError(f"run has no option {name}.{suggestion(name, Config.declared())}{hint}")
    if name in _SAME_BARS:
        raise ValueError(f"{name} cannot vary, since all cells are scored on the same bars")
    if name in ("jobs", "shifts", "engine", *OutputOptions.declared()):
        raise ValueError(f"{name} cannot vary, since it changes no cell")


def _from_text(text: str) -> list[Any]:
    """Read ``from:to:step``, or a list of words. A range that is too long gives no values."""
    if match := re.fullmatch(f"{_NUMBER}:{_NUMBER}:{_NUMBER}", text):
        # In binary floats, 0:0.3:0.1 would miss its end.
        first, last, step = map(Decimal, match.groups())
        if step == 0:
            return []
        count = math.floor((last - first) / step) + 1
        if count > MAX_CELLS:
            return []
        numbers = (first + step * i for i in range(count))
        return [int(number) if number == int(number) else float(number) for number in numbers]
    separator = ";" if ";" in text else ","
    words = (word.strip() for word in text.split(separator))
    return [word for word in words if word]


def _from_objects(values: Any) -> list[Any]:
    """List the values of an iterable, or a single value. A collection that is too long gives no values."""
    if not isinstance(values, Iterable):
        return [] if isinstance(values, Sized) else [values]
    if isinstance(values, Sized) and len(values) > MAX_CELLS:
        return []
    # An iterator may be endless, and one value past the limit is enough to have it refused.
    bounded = islice(values, MAX_CELLS + 1)
    return [value.item() if isinstance(value, np.generic) else value for value in bounded]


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
        None, "N", "Random search: run this many cells, drawn from the grid by --seed.", ge=1, le=MAX_CELLS
    )
    scheduler: Any = option(None, "ADDRESS", "A Dask scheduler, as tcp://host:8786. In Python, also a Client.")


class StateOption(Options):
    """Paper trading"""

    state: Path | None = option(None, "DIR", "The folder that holds the account.")


class AccountsArgument(Options):
    """Paper trading"""

    accounts: list[Path] | None = option(None, "DIR", "The folders of accounts. Several get one row each.")


class SymbolArgument(Options):
    """Paper trading"""

    symbol: str | None = option(None, "SYMBOL", "The symbol to close. Default: all of them.")


class AmountArgument(Options):
    """Paper trading"""

    amount: float | None = option(None, "AMOUNT", "The cash to add, or with a minus sign to withdraw.")


POSITIONAL = {"data": "*", "accounts": "*", "symbol": "?", "amount": "?"}
"""The options that the command line takes without a flag, and how many words each takes, as argparse counts them."""


def _check_command(command: str | None) -> str | None:
    if command is not None and not shlex.split(command):
        raise ValueError("name a program, and any arguments for it")
    return command


class PaperOptions(Options):
    """Paper trading"""

    broker: Literal["simulated", "alpaca"] = option(
        "simulated", "NAME", "Who fills the orders: simulated, or alpaca for Alpaca's paper API."
    )
    calendar: str | None = option(
        None,
        "NAME",
        "The exchange calendar, such as XNYS, XLON or 24/7. Default: XNYS for Alpaca and US tickers, 24/7 for ccxt.",
    )
    max_stale: int = option(
        0, "BARS", "Send no orders to Alpaca while more than this many bars are overdue.", ge=0, le=1000
    )
    accept_changes: bool = option(
        False, "", "Continue the account with changed options, code or symbols. Past decisions are kept."
    )
    on_event: Annotated[str | None, AfterValidator(_check_command)] = option(
        None,
        "COMMAND",
        "Run this, without a shell, after a step that had orders, fills or trouble. It gets the events as JSON on its "
        "standard input. The account remembers it.",
    )


class PollOptions(Options):
    """Paper trading"""

    poll: float = option(
        60.0,
        "SECONDS",
        "The polling interval while a bar is due. Downloads back off from it.",
        ge=0.01,
        le=86_400,
    )
    replay: float | None = option(
        None, "BARS", "Replay the data at this many bars a second, from --start or for its last 250 bars.", gt=0
    )
