"""Tell price columns apart by their values, where no known name does."""

from itertools import permutations

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.errors import DataError
from walkfold.feeds.dates import parse_times
from walkfold.feeds.days import DateProblem
from walkfold.feeds.numbers import bare, parse_numbers, proven_mark
from walkfold.feeds.table import Table


def guess_roles(table: Table, positions: list[int], date: int, time: int | None) -> dict[str, int]:
    """Assign the columns of a table without a header: closes alone, or a whole bar and what follows it."""
    columns = {i: values for i, values in _numbers(table, positions).items() if np.isfinite(values).any()}
    order = [i for i, values in columns.items() if i > date or not np.all(np.abs(np.diff(values)) == 1)]
    if len(order) == 1:
        return {"close": order[0]}
    if len(order) == 2 and _is_volume(columns[order[1]], columns[order[0]]):
        return {"close": order[0], "volume": order[1]}
    for start in range(min(len(order) - 3, 3)):
        if roles := _bar(columns, order[start : start + 4], _newest_first(table, date, time)):
            return roles | _extras(columns, (order[:start] + order[start + 4 :])[:2], columns[roles["close"]])
    raise DataError(
        f"{table.name} has no header, and its values do not show which column is the close.\n"
        "Number it with --columns, as in --columns close=5, or add a header line."
    )


def refuse_hidden_bars(table: Table, positions: list[int], names: str) -> None:
    """Refuse to take an open, high, low and close with unknown names for four symbols."""
    columns = _numbers(table, positions[:8])
    for start in range(len(columns) - 3):
        if len(table.sample) >= 5 and _bar(columns, positions[start : start + 4], False, touching=True):
            raise DataError(
                f"{table.name}: the columns {names} look like one symbol's open, high, low and close, under "
                "names that walkfold does not know.\nName them, as in --columns open=NAME,close=NAME."
            )


def _numbers(table: Table, positions: list[int]) -> dict[int, Floats]:
    cells = {i: pd.Series(table.column(i), dtype=str) for i in positions}
    mark = proven_mark(map(bare, cells.values())) or "."
    return {i: parse_numbers(column, mark)[0] for i, column in cells.items()}


def _newest_first(table: Table, date: int, time: int | None) -> bool:
    dates = pd.Series(table.column(date), dtype=str)
    clocks = None if time is None else pd.Series(table.column(time), dtype=str)
    for form in (None, "day-first"):
        try:
            (times, _), _ = parse_times(dates, clocks, form)
        except DateProblem:
            continue
        return bool(times[0] > times[-1])
    return False


def _bar(columns: dict[int, Floats], four: list[int], newest_first: bool, touching: bool = False) -> dict[str, int]:
    """Find the high and low as the columns that bound the others; the open is nearer the previous close."""
    prices = np.array([columns[i] for i in four])[:, :: -1 if newest_first else 1]
    prices = prices[:, np.all(prices > 0, axis=0)]
    if not prices.size or np.median(prices.max(axis=0) / prices.min(axis=0)) > 2:
        return {}
    is_high, is_low = (np.mean(prices == bound, axis=1) for bound in (prices.max(axis=0), prices.min(axis=0)))
    # The usual order comes first, so that it wins where flat bars leave a tie.
    orders = [(0, 1, 2, 3), *(order for order in permutations(range(4)) if order[0] < order[3])]
    first, high, low, last = max(orders, key=lambda order: is_high[order[1]] + is_low[order[2]])
    if min(is_high[high], is_low[low]) < 0.9:
        return {}
    if touching and not 0.1 < np.mean(prices[first] > prices[last]) < 0.9:
        # Four symbols at different levels also have a highest and a lowest, but those do not keep crossing.
        return {}
    if touching and np.median(prices[high] - prices[low]) > 10 * np.median(np.abs(np.diff(prices[last]))):
        return {}
    gap, reverse = (np.abs(prices[a, 1:] - prices[b, :-1]).sum() for a, b in ((first, last), (last, first)))
    if prices.shape[1] >= 10 and reverse < 0.7 * gap:
        first, last = last, first
    return {"open": four[first], "high": four[high], "low": four[low], "close": four[last]}


def _extras(columns: dict[int, Floats], positions: list[int], close: Floats) -> dict[str, int]:
    roles: dict[str, int] = {}
    for position in positions:
        with np.errstate(all="ignore"):
            steps = np.abs(np.diff(np.log(columns[position] / close)))
            moves = np.abs(np.diff(np.log(close)))
        follows = np.isfinite(steps).sum() > 2 and np.nanmedian(steps) <= 0.05 * np.nanmean(moves)
        roles.setdefault("adj_close" if follows else "volume", position)
    return roles


def _is_volume(values: Floats, close: Floats) -> bool:
    """Tell a volume from a second price: it is whole, and far jumpier."""
    with np.errstate(all="ignore"):
        jumps = [np.nanmedian(np.abs(np.diff(np.log1p(column)))) for column in (values, close)]
    return bool(len(values) > 2 and np.all(np.nan_to_num(values) % 1 == 0) and jumps[0] >= 5 * jumps[1])
