"""Tell what columns hold from their values, where no heading that walkfold knows says so."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.feeds.reading.dates import DateProblem, parse_times
from walkfold.feeds.reading.numbers import bare, parse_numbers, proven_mark
from walkfold.feeds.reading.table import Table
from walkfold.utils.arrays import Floats

Roles = dict[str, int]
Numbers = dict[int, Floats]
"""Some columns' values by position, oldest first."""

# A table with more prices than this at one level is one of many symbols.
_MOST_PRICES = 10
_FEWEST_ROWS = 5
# One reading of the open and the close is clearly right if it leaves at most this share of another's overnight moves.
_CLEARLY = 0.7
# Of a day's move, most markets make about 0.6 overnight.
_OVERNIGHT_SHARE = 0.9


class Guess(NamedTuple):
    """The roles that values suggest.

    Attributes
    ----------
    roles : dict
        The position of each role.
    doubtful : list of int
        The columns that could each be the open or the close, if the values do not settle it.
    """

    roles: Roles
    doubtful: list[int]


def numbers_of(table: Table, positions: Iterable[int], date: int, time: int | None, symbol: int | None) -> Numbers:
    """Return the columns of a table's sample that hold numbers, in the rows of its first symbol."""
    rows = [row for row in table.sample if symbol is None or row[symbol] == table.sample[0][symbol]]

    def column(position: int) -> pd.Series:
        return pd.Series([row[position] for row in rows], dtype=str)

    order = -1 if _is_newest_first(column(date), None if time is None else column(time)) else 1
    cells = {i: column(i) for i in positions}
    mark = proven_mark(map(bare, cells.values())) or "."
    parsed = {i: parse_numbers(texts, mark)[0][::order] for i, texts in cells.items()}
    return {i: values for i, values in parsed.items() if np.isfinite(values).any()}


def _is_newest_first(dates: pd.Series, clocks: pd.Series | None) -> bool:
    for form in (None, "day-first"):
        with suppress(DateProblem):
            (times, _), _ = parse_times(dates, clocks, form)
            return bool(times[0] > times[-1])
    return False


def why_no_price(values: Floats) -> str | None:
    """Say what shows that a column is no price, if anything does."""
    values = values[np.isfinite(values)]
    if len(values) < 3:
        return None
    steps = np.diff(values)
    if not steps.any():
        return "it never changes"
    if np.any(values % 1):
        return None
    if np.all(np.abs(steps) == 1) and not np.ptp(steps) and (values.min() < 2 or len(values) >= 10):
        return "it numbers the rows"
    if len(values) >= 10 and np.count_nonzero(steps) <= max(1, len(steps) / 50):
        return "it holds whole numbers that hardly ever change"
    return "it jumps about as a volume does" if is_volume(values) else None


def is_volume(values: Floats) -> bool:
    """Tell whether a column jumps about as no price does."""
    values = values[np.isfinite(values)]
    return bool(len(values) >= _FEWEST_ROWS and values.min() >= 0 and _typical_move(values) > 0.15)


def _typical_move(values: Floats) -> float:
    with np.errstate(all="ignore"):
        moves = np.abs(np.diff(np.log(np.maximum(values, 1e-300))))
    return float(np.median(moves[np.isfinite(moves)])) if np.isfinite(moves).any() else 0.0


def without_header(columns: Numbers) -> Roles:
    """Assign the columns of a table without a header: closes alone, or a whole bar and what stands beside it."""
    order = list(columns)
    if len(order) == 2 and _is_jumpier(columns[order[1]], columns[order[0]]):
        return {"close": order[0], "volume": order[1]}
    for start in range(min(len(order) - 3, 3)):
        if roles := _four_prices(columns, order[start : start + 4]):
            others = [i for i in order[:start] + order[start + 4 :] if i > order[start] or is_volume(columns[i])]
            return roles | _beside(columns, others[:2], roles, first_is_volume=True)
    prices = [i for i in order if not why_no_price(columns[i])] if len(order) > 1 else order
    return {"close": prices[0]} | _beside(columns, order, {"close": prices[0]}) if len(prices) == 1 else {}


def _is_jumpier(values: Floats, close: Floats) -> bool:
    """Tell a volume from a second price: it is whole, and far jumpier."""
    is_whole = np.all(np.nan_to_num(values) % 1 == 0)
    return bool(len(values) > 2 and is_whole and _typical_move(1 + values) >= 5 * _typical_move(1 + close))


def _four_prices(columns: Numbers, four: list[int]) -> Roles:
    """Find the high and low as the columns that bound the others; the open is nearer the previous close."""
    prices = np.array([columns[i] for i in four])
    prices = prices[:, np.all(prices > 0, axis=0)]
    if not prices.size or np.median(prices.max(axis=0) / prices.min(axis=0)) > 2:
        return {}
    is_high, is_low = (np.mean(prices == bound, axis=1) for bound in (prices.max(axis=0), prices.min(axis=0)))
    # The usual order comes first, so that it wins where flat bars leave a tie.
    orders = [(0, 1, 2, 3), *(order for order in permutations(range(4)) if order[0] < order[3])]
    first, high, low, last = max(orders, key=lambda order: is_high[order[1]] + is_low[order[2]])
    if min(is_high[high], is_low[low]) < 0.9:
        return {}
    gap, reverse = (_overnight(prices[a], prices[b]) for a, b in ((first, last), (last, first)))
    if prices.shape[1] >= 10 and reverse < _CLEARLY * gap:
        first, last = last, first
    return {"open": four[first], "high": four[high], "low": four[low], "close": four[last]}


def _overnight(open_: Floats, close: Floats) -> float:
    """Return the mean move from a close to the next open, but for the largest few, which may be splits."""
    moves = np.sort(np.abs(np.log(open_[1:] / close[:-1])))
    return float(moves[: len(moves) - len(moves) // 20].mean()) if len(moves) else 0.0


def hidden_bar(columns: Numbers) -> Guess | None:
    """Find one symbol's bar among headed columns in any order, or None if they look like separate series."""
    prices: Numbers = {}
    for position, values in columns.items():
        is_copy = any(np.array_equal(values, other, equal_nan=True) for other in prices.values())
        if np.mean(values > 0) > 0.5 and not (is_copy or is_volume(values) or why_no_price(values)):
            prices[position] = np.where(values > 0, values, np.nan)
    if len(prices) > _MOST_PRICES:
        return None
    ranges = [(high, low, _within(prices, high, low)) for high, low in permutations(prices, 2)]
    found = [(high, low, inside) for high, low, inside in ranges if len(inside) >= 2]
    if not found:
        return None
    high, low, inside = max(found, key=lambda bounds: len(bounds[2]))
    whole = np.isfinite([prices[i] for i in inside]).all(axis=0)
    gaps = {(a, b): _overnight(prices[a][whole], prices[b][whole]) for a, b in permutations(inside, 2)}
    first, last = min(gaps, key=gaps.__getitem__)
    rivals = {column for pair, gap in gaps.items() if _CLEARLY * gap <= gaps[first, last] for column in pair}
    if repeats_previous(prices[first], prices[last]) and len(inside) > 2:
        # That is the previous close. It may be the open only if it stays in range, and no other column is like one.
        strays = np.any((prices[first] < prices[low]) | (prices[first] > prices[high]))
        next_best = min(gaps[other, last] for other in inside if other not in (first, last))
        if strays or next_best < 0.5 * _overnight(prices[last][whole], prices[last][whole]):
            return hidden_bar({i: values for i, values in columns.items() if i != first})
        rivals = set(inside)
    is_usual_order = first < min(high, low) and max(high, low) < last
    is_clear = rivals == {first, last} and (is_usual_order or _CLEARLY * gaps[last, first] > gaps[first, last])
    roles = {"open": first, "high": high, "low": low, "close": last}
    others = [i for i in columns if i not in (high, low, *inside)]
    return Guess(roles | _beside(columns, others, roles), [] if is_clear else sorted(rivals))


def repeats_previous(values: Floats, close: Floats) -> bool:
    """Tell whether a column is another one a row later, as a previous close is."""
    return bool(len(values) >= _FEWEST_ROWS and np.mean(values[1:] == close[:-1]) > 0.9 > np.mean(values == close))


def _within(prices: Numbers, high: int, low: int) -> list[int]:
    """List the columns that move about between two others, as an open and a close do between the high and the low.

    Symbols at different levels have a highest and a lowest too, but each keeps its place between them for a while.
    """
    inside = []
    for position in prices.keys() - {high, low}:
        rows = np.array([prices[i] for i in (low, position, high)])
        bottom, values, top = rows[:, np.isfinite(rows).all(axis=0)]
        if len(values) < _FEWEST_ROWS or np.mean((bottom <= values) & (values <= top)) < 0.9:
            continue
        if np.median(top - bottom) <= 5 * np.abs(np.diff(values)).mean():
            inside.append(position)
    rows = np.array([prices[i] for i in inside])
    turns = (
        np.mean(np.diff(a > b)) for a, b in permutations(rows[:, np.isfinite(rows).all(axis=0)] if inside else (), 2)
    )
    return sorted(inside) if max(turns, default=0.0) >= 0.25 else []


def _beside(columns: Numbers, positions: Iterable[int], roles: Roles, first_is_volume: bool = False) -> Roles:
    """Find an adjusted close, which follows the close, and the volume. A turnover is that times the price."""
    close, counts = columns[roles["close"]], []
    found: Roles = {}
    for position in (i for i in positions if i not in roles.values()):
        with np.errstate(all="ignore"):
            steps = np.abs(np.diff(np.log(columns[position] / close)))
            moves = np.abs(np.diff(np.log(close)))
        if np.isfinite(steps).sum() > 2 and np.nanmedian(steps) <= 0.05 * np.nanmean(moves):
            # Only an adjusted close ends near the close. A market value follows it too.
            if first_is_volume or 0.2 < np.nanmedian(columns[position] / close) <= 1.0001:
                found.setdefault("adj_close", position)
        elif is_volume(columns[position]) or (first_is_volume and not _is_near(columns[position], close)):
            counts.append(position)
    with np.errstate(all="ignore"):
        traded = [a for a, b in permutations(counts, 2) if _is_near(columns[b] / columns[a], close, any_unit=True)]
    if traded or len(counts) == 1 or (counts and first_is_volume):
        found["volume"] = (traded or counts)[0]
    return found


def _is_near(values: Floats, close: Floats, any_unit: bool = False) -> bool:
    """Tell whether values stay within a tenth of the close or, in `any_unit`, of a power of ten times it."""
    with np.errstate(all="ignore"):
        powers = np.log10(values / close)
    powers = powers[np.isfinite(powers)]
    return bool(len(powers) and np.mean(np.abs(powers - any_unit * np.round(np.median(powers))) < 0.04) > 0.9)


def lone_close(columns: Numbers) -> Roles:
    """Return the roles of a close beside its open, its volume or both, or none if the columns are anything else."""
    volumes = [i for i, values in columns.items() if is_volume(values)]
    prices = [i for i, values in columns.items() if _typical_move(values) < 0.05 and not why_no_price(values)]
    if len(volumes) > 1 or len(prices) + len(volumes) < len(columns):
        return {}
    volume = {"volume": volumes[0]} if volumes else {}
    if len(prices) == 1 and volume:
        return {"close": prices[0]} | volume
    for first, last in permutations(prices, 2) if len(prices) == 2 else ():
        if _lies_between_closes(columns[first], columns[last]):
            return {"open": first, "close": last} | volume
    return {}


def _lies_between_closes(open_: Floats, close: Floats) -> bool:
    """An open is nearer the previous close than its own close is. Another class of the same share is not."""
    both = (open_ > 0) & (close > 0)
    open_, close = open_[both], close[both]
    if len(close) < 2 * _FEWEST_ROWS:
        return False
    return _overnight(open_, close) < _OVERNIGHT_SHARE * _overnight(close, close)
