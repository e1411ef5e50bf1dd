"""What an account held, worked out from its fills."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from walkfold.utils.arrays import Floats

# Sizes that should cancel can leave this share of the largest behind.
_REMAINDER = 1e-12


def units_held(fills: pd.DataFrame, times: pd.DatetimeIndex) -> Floats:
    """Return one symbol's position at each time, in money for each point of its price.

    Parameters
    ----------
    fills : pandas.DataFrame
        The symbol's rows of fills.csv. A fill's value over its price is its size times its multiplier.
    """
    if fills.empty:
        return np.zeros(len(times))
    units = (np.sign(fills["size"]) * fills["value"] / fills["price"]).to_numpy()
    held = _running_total(units)
    fills_so_far = pd.DatetimeIndex(fills["time"]).searchsorted(times, "right")
    return np.asarray(np.r_[0.0, held][fills_so_far])


def fill_effects(fills: pd.DataFrame) -> pd.DataFrame:
    """Return what each fill did to its symbol's position.

    Its ``effect`` is ``opens``, ``adds``, ``reduces``, ``closes`` or ``reverses``. ``is_open`` marks the fill that
    began a position which is still held.
    """
    sizes = fills["size"].to_numpy(float)
    sides_before = np.zeros(len(fills))
    sides_after = np.zeros(len(fills))
    is_open = np.zeros(len(fills), bool)
    for rows in fills.groupby("symbol").indices.values():
        sides = np.sign(_running_total(sizes[rows]))
        sides_after[rows] = sides
        sides_before[rows[1:]] = sides[:-1]
        if sides[-1]:
            changes = np.flatnonzero(np.diff(sides, prepend=0))
            is_open[rows[changes[-1]]] = True
    conditions = {
        "opens": sides_before == 0,
        "closes": sides_after == 0,
        "reverses": sides_before != sides_after,
        "adds": np.sign(sizes) == sides_after,
    }
    codes = np.select(list(conditions.values()), range(len(conditions)), default=len(conditions))
    effects = pd.Categorical.from_codes(codes, pd.Index([*conditions, "reduces"]))
    return pd.DataFrame({"effect": effects, "is_open": is_open}, fills.index)


def _running_total(changes: Floats) -> Floats:
    total = changes.cumsum()
    total[np.abs(total) <= _REMAINDER * np.maximum.accumulate(np.abs(changes))] = 0.0
    return total


def weights_held(
    fills: pd.DataFrame, prices: pd.DataFrame, equity: pd.DataFrame, symbols: Sequence[str]
) -> pd.DataFrame:
    """Return each position's value over equity at each close, with a column for each symbol.

    Parameters
    ----------
    prices : pandas.DataFrame
        Has the ``time``, ``symbol`` and ``close`` of each bar. A position without any is NaN.
    """
    times = pd.DatetimeIndex(equity["time"])
    closes = _closes_by_symbol(prices, times, symbols).ffill()
    fill_rows = fills.groupby("symbol").indices
    units = np.column_stack([units_held(fills.iloc[fill_rows.get(symbol, [])], times) for symbol in symbols])
    values = (closes * units).where(units != 0, 0.0)
    solvent_equity = equity["equity"].where(equity["equity"] > 0)
    return values.div(solvent_equity.to_numpy(), axis=0)


def _closes_by_symbol(prices: pd.DataFrame, times: pd.DatetimeIndex, symbols: Sequence[str]) -> pd.DataFrame:
    """Spread a long table of closes over times and symbols, several times as fast as ``pivot`` would."""
    names = pd.Index(symbols, name="symbol")
    closes = np.full((len(times), len(names)), np.nan)
    if len(prices):
        price_times = pd.DatetimeIndex(prices["time"])
        rows = times.searchsorted(price_times).clip(max=len(times) - 1)
        codes, distinct = prices["symbol"].factorize()
        columns = names.get_indexer(distinct)[codes]
        is_wanted = (times[rows] == price_times) & (columns >= 0)
        closes[rows[is_wanted], columns[is_wanted]] = prices["close"].to_numpy()[is_wanted]
    return pd.DataFrame(closes, times, names)
