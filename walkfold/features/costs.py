"""Costs that change with time, from a column of the data or from an input."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from walkfold.config import AccountOptions, Config
from walkfold.config.options import HALF_SPREAD, MOST_BPS
from walkfold.config.values import is_name
from walkfold.errors import ConfigError, DataError, Option, some_of
from walkfold.feeds import MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.panels import symbol_key
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats

_Config = TypeVar("_Config", bound=Config)
_GIVEN_AS = {"slippage_bps": Given.SLIPPAGE, "borrow_bps": Given.BORROW}


def quoted_costs(market: MarketData) -> dict[str, Any]:
    """Return the options that bids and asks imply: half their spread as the slippage of each symbol that has them."""
    quoted = [bars.symbol for bars in market.members if HALF_SPREAD in bars.extra]
    if not quoted:
        return {}
    if len(quoted) == len(market.members):
        return {"slippage_bps": HALF_SPREAD}
    return {"slippage_bps": dict.fromkeys(quoted, HALF_SPREAD)}


def with_quoted_costs(config: _Config, market: MarketData) -> _Config:
    """Take on the `quoted_costs`, unless a slippage was given."""
    if "slippage_bps" in config.model_fields_set or not (quoted := quoted_costs(market)):
        return config
    return config.changed(**quoted)


def cost_columns(options: AccountOptions, symbol: str, frame: pd.DataFrame, fill: str | None) -> dict[str, Floats]:
    """Return what each of a symbol's bars costs beyond its fixed costs, in basis points, for each option with a name.

    A fill pays the slippage of the bar whose price it gets.
    """
    columns: dict[str, Floats] = {}
    for option, given_as in _GIVEN_AS.items():
        if not _has_name(getattr(options, option)):
            continue
        name = options.for_symbol(option, symbol)
        costs = _named_costs(option, name, symbol, frame) if is_name(name) else np.zeros(len(frame))
        if option == "slippage_bps" and fill == "close":
            costs = np.concatenate([costs[:1], costs[:-1]])
        columns[given_as] = costs
    return columns


def _has_name(value: Any) -> bool:
    return any(map(is_name, value.values() if isinstance(value, Mapping) else [value]))


def _named_costs(option: str, name: str, symbol: str, frame: pd.DataFrame) -> Floats:
    """Read a cost from a symbol's columns and inputs. Gaps repeat the latest value, or the default before the first."""
    matches = [column for column in frame if symbol_key(column) == symbol_key(name)]
    if not matches:
        raise ConfigError(
            f"{Option(option, name)} is not a number, and {symbol} has no column or input of that name. "
            f"Give basis points, or one of {some_of(list(frame))}."
        )
    costs = frame[matches[0]]
    if costs.isna().all():
        raise DataError(
            f"{Option(option, name)} has no value for {symbol}. Give it one, or a fixed cost as in {symbol}=5."
        )
    is_absurd = (costs < 0) | (costs > MOST_BPS[option])
    if is_absurd.any():
        when = is_absurd.idxmax()
        raise DataError(
            f"{Option(option, name)} is {costs[when]:,g} for {symbol} on {show_time(when)}. "
            f"Give basis points from 0 to {MOST_BPS[option]:,}."
        )
    return np.asarray(costs.ffill().fillna(AccountOptions.declared()[option].default))
