"""Tell what columns hold from their values, where no heading that walkfold knows says so."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.feeds.reading.dates import DateProblem, parse_times
from walkfold.feeds.reading.numbers import parse_numbers, proven_mark, stripped
from walkfold.feeds.reading.table import Table
from walkfold.utils.arrays import Floats

Roles = dict[str, int]
"""The position of the column that has each role."""
Numbers = dict[int, Floats]
"""Some columns' values by position, oldest first."""

# A table with more prices than this at one level is one of many symbols.
_MOST_PRICES = 10
_FEWEST_ROWS = 5
# A pattern that chance could produce counts only over this many rows.
_ENOUGH_ROWS = 10
# A rule holds if this share of the rows obey it. The rest may be bad ticks.
_NEARLY_ALL = 0.9
# One reading of the open and the close is clearly right if its overnight moves are at most this share of another's.
_CLEARLY = 0.7
# An overnight move is below this share of the close-to-close move. In most markets it is about 0.6 of it.
_OVERNIGHT_SHARE = 0.9
# Bounds on the median absolute log change from one row to the next.
_LARGEST_PRICE_MOVE = 0.05
_LEAST_VOLUME_MOVE = 0.15


class Guess(NamedTuple):
    """The roles that values suggest.

    Attributes
    ----------
    doubtful : list of int
        The columns that could each be the open or the close, if the values do not settle it.
    """

    roles: Roles
    doubtful: list[int]


def numbers_of(table: Table, positions: Iterable[int], date: int, time: int | None, symbol: int | None) -> Numbers:
    """Return the columns of a table's sample that hold numbers, in the rows of its first symbol."""
    rows = table.sample
    if symbol is not None:
        rows = [row for row in rows if row[symbol] == rows[0][symbol]]

    def column(position: int) -> pd.Series:
        return pd.Series([row[position] for row in rows], dtype=str)

    clocks = None if time is None else column(time)
    is_newest_first = _is_newest_first(column(date), clocks)
    cells = {i: column(i) for i in positions}
    mark = proven_mark(map(stripped, cells.values())) or "."
    numbers = {}
    for position, texts in cells.items():
        values, _ = parse_numbers(texts, mark)
        if np.isfinite(values).any():
            numbers[position] = values[::-1] if is_newest_first else values
    return numbers


def _is_newest_first(dates: pd.Series, clocks: pd.Series | None) -> bool:
    # The sample may be too short to show whether the day or the month comes first.
    for form in (None, "day-first"):
        with suppress(DateProblem):
            stamps, _ = parse_times(dates, clocks, form)
            return bool(stamps.times[0] > stamps.times[-1])
    return False


def why_no_price(values: Floats) -> str | None:
    """Return the reason why a column cannot be a price, or None if it can."""
    values = values[np.isfinite(values)]
    if len(values) < 3:
        return None
    steps = np.diff(values)
    if not steps.any():
        return "it never changes"
    has_fractions = np.any(values % 1)
    if has_fractions:
        return None
    is_long = len(values) >= _ENOUGH_ROWS
    counts_by_one = np.all(steps == 1) or np.all(steps == -1)
    if counts_by_one and (values.min() < 2 or is_long):
        return "it numbers the rows"
    if is_long and np.count_nonzero(steps) <= max(1, len(steps) / 50):
        return "it holds whole numbers that hardly ever change"
    if is_volume(values):
        return "it jumps about as a volume does"
    return None


def is_volume(values: Floats) -> bool:
    """Tell whether a column is never negative, and changes more from row to row than any price does."""
    values = values[np.isfinite(values)]
    return bool(len(values) >= _FEWEST_ROWS and values.min() >= 0 and _typical_move(values) > _LEAST_VOLUME_MOVE)


def _typical_move(values: Floats) -> float:
    """Return the median absolute log change. A step to or from zero counts as a huge one."""
    with np.errstate(all="ignore"):
        moves = np.abs(np.diff(np.log(np.maximum(values, 1e-300))))
    moves = moves[np.isfinite(moves)]
    if not len(moves):
        return 0.0
    return float(np.median(moves))


def roles_without_header(columns: Numbers) -> Roles:
    """Assign the columns of a table without a header, or return no roles if the values leave doubt.

    The layouts tried, in order: a close and a volume; four adjacent prices that start within the first three columns;
    and a single price among columns that cannot be prices.
    """
    positions = list(columns)
    if len(positions) == 2:
        first, second = positions
        if _is_volume_beside(columns[second], columns[first]):
            return {"close": first, "volume": second}
    for start in range(min(len(positions) - 3, 3)):
        if roles := _ohlc_roles(columns, positions[start : start + 4]):
            volumes_before = [i for i in positions[:start] if is_volume(columns[i])]
            others = volumes_before + positions[start + 4 :]
            return roles | _adjusted_close_and_volume(columns, others[:2], roles, trust_order=True)
    prices = positions
    if len(positions) > 1:
        prices = [i for i in positions if not why_no_price(columns[i])]
    if len(prices) != 1:
        return {}
    roles = {"close": prices[0]}
    return roles | _adjusted_close_and_volume(columns, positions, roles)


def _is_volume_beside(values: Floats, close: Floats) -> bool:
    """Tell a volume from a second price: it is a whole number, and far more volatile than the close."""
    is_whole = np.all(np.nan_to_num(values) % 1 == 0)
    return bool(len(values) > 2 and is_whole and _typical_move(1 + values) >= 5 * _typical_move(1 + close))


def _ohlc_roles(columns: Numbers, four: list[int]) -> Roles:
    """Tell which of four columns is the open, high, low and close, or return no roles if they form no bar.

    The high and the low bound the others. Of the other two, the left one is the open, unless the right one is clearly
    nearer the previous close.
    """
    prices = np.array([columns[i] for i in four])
    prices = prices[:, np.all(prices > 0, axis=0)]
    if not prices.size:
        return {}
    highest = prices.max(axis=0)
    lowest = prices.min(axis=0)
    if np.median(highest / lowest) > 2:
        return {}
    share_highest = np.mean(prices == highest, axis=1)
    share_lowest = np.mean(prices == lowest, axis=1)

    def fit(order: tuple[int, ...]) -> float:
        _, high, low, _ = order
        return float(share_highest[high] + share_lowest[low])

    # The usual order comes first, so that it wins where flat bars leave a tie.
    orders = [(open_, high, low, close) for open_, high, low, close in permutations(range(4)) if open_ < close]
    open_, high, low, close = max(orders, key=fit)
    if min(share_highest[high], share_lowest[low]) < _NEARLY_ALL:
        return {}
    gap = _overnight_move(prices[open_], prices[close])
    gap_if_swapped = _overnight_move(prices[close], prices[open_])
    if prices.shape[1] >= _ENOUGH_ROWS and gap_if_swapped < _CLEARLY * gap:
        open_, close = close, open_
    return {"open": four[open_], "high": four[high], "low": four[low], "close": four[close]}


def _overnight_move(open_: Floats, close: Floats) -> float:
    """Return the mean absolute log return from a close to the next open. The top 5%, perhaps splits, are trimmed."""
    moves = np.sort(np.abs(np.log(open_[1:] / close[:-1])))
    if not len(moves):
        return 0.0
    kept = len(moves) - len(moves) // 20
    return float(moves[:kept].mean())


def guess_bar(columns: Numbers) -> Guess | None:
    """Find one symbol's bar among columns in any order, or return None if they look like separate series.

    The high and the low are the pair with the most columns between them. Among those, the open and the close are the
    pair with the smallest overnight move. Pairs that come near it make the guess doubtful.
    """
    prices = _price_columns(columns)
    if len(prices) > _MOST_PRICES:
        return None
    between = {(high, low): _columns_between(prices, high, low) for high, low in permutations(prices, 2)}
    if not any(between.values()):
        return None
    high, low = max(between, key=lambda bounds: len(between[bounds]))
    inside = between[high, low]

    complete = np.isfinite([prices[i] for i in inside]).all(axis=0)
    gaps = {(a, b): _overnight_move(prices[a][complete], prices[b][complete]) for a, b in permutations(inside, 2)}
    open_, close = min(gaps, key=lambda pair: gaps[pair])
    plausible_pairs = [pair for pair, gap in gaps.items() if _CLEARLY * gap <= gaps[open_, close]]
    rivals = set(chain.from_iterable(plausible_pairs))
    if repeats_previous(prices[open_], prices[close]) and len(inside) > 2:
        # That is the previous close. It may be the open only if it stays in range, and no other column is like one.
        leaves_range = np.any((prices[open_] < prices[low]) | (prices[open_] > prices[high]))
        next_best_gap = min(gaps[other, close] for other in inside if other not in (open_, close))
        close_to_close = _overnight_move(prices[close][complete], prices[close][complete])
        if leaves_range or next_best_gap < 0.5 * close_to_close:
            return guess_bar({i: values for i, values in columns.items() if i != open_})
        rivals = set(inside)

    is_usual_order = open_ < min(high, low) and max(high, low) < close
    is_clear = rivals == {open_, close} and (is_usual_order or gaps[open_, close] < _CLEARLY * gaps[close, open_])
    roles = {"open": open_, "high": high, "low": low, "close": close}
    others = [i for i in columns if i not in (high, low, *inside)]
    roles |= _adjusted_close_and_volume(columns, others, roles)
    return Guess(roles, doubtful=[] if is_clear else sorted(rivals))


def _price_columns(columns: Numbers) -> Numbers:
    """Return the columns that could be prices, without duplicates, and with NaN for what is not positive."""
    prices: Numbers = {}
    for position, values in columns.items():
        is_copy = any(np.array_equal(values, other, equal_nan=True) for other in prices.values())
        is_mostly_positive = np.mean(values > 0) > 0.5
        if is_mostly_positive and not (is_copy or is_volume(values) or why_no_price(values)):
            prices[position] = np.where(values > 0, values, np.nan)
    return prices


def repeats_previous(values: Floats, close: Floats) -> bool:
    """Tell whether a column is the close lagged by one row, and not merely a copy of a close that stands still."""
    if len(values) < _FEWEST_ROWS:
        return False
    return bool(np.mean(values[1:] == close[:-1]) > _NEARLY_ALL and np.mean(values == close) < _NEARLY_ALL)


def _complete_rows(prices: Numbers, positions: Iterable[int]) -> Floats:
    """Return shape (n_positions, n_rows), for the rows in which all of these columns have a value."""
    values = np.array([prices[i] for i in positions])
    return values[:, np.isfinite(values).all(axis=0)]


def _columns_between(prices: Numbers, high: int, low: int) -> list[int]:
    """List the columns that lie between two others as an open and a close do: at least two, or else none.

    Separate symbols have a highest and a lowest too. But their range is many times a daily move, and they seldom
    cross one another, whereas an open and a close do so about every other row.
    """
    inside = []
    for position in prices.keys() - {high, low}:
        bottom, values, top = _complete_rows(prices, (low, position, high))
        if len(values) < _FEWEST_ROWS or np.mean((bottom <= values) & (values <= top)) < _NEARLY_ALL:
            continue
        if np.median(top - bottom) <= 5 * np.abs(np.diff(values)).mean():
            inside.append(position)
    if len(inside) < 2:
        return []
    crossing_rate = max(np.mean(np.diff(a > b)) for a, b in permutations(_complete_rows(prices, inside), 2))
    return sorted(inside) if crossing_rate >= 0.25 else []


def _adjusted_close_and_volume(
    columns: Numbers, positions: Iterable[int], roles: Roles, trust_order: bool = False
) -> Roles:
    """Find an adjusted close and a volume among the columns that have no role yet.

    With `trust_order` the columns follow a bar in a file without a header, where less evidence is needed.
    """
    close = columns[roles["close"]]
    new_roles: Roles = {}
    volumes = []
    for position in positions:
        if position in roles.values():
            continue
        values = columns[position]
        if _follows_close(values, close):
            # A market value follows the close too, but only an adjusted close lies at it or somewhat below.
            if trust_order or 0.2 < np.nanmedian(values / close) <= 1.0001:
                new_roles.setdefault("adj_close", position)
        elif is_volume(values) or (trust_order and not _is_near(values, close)):
            volumes.append(position)
    # A turnover looks like a volume, but is the volume times the price.
    with np.errstate(all="ignore"):
        with_turnover = [
            volume
            for volume, turnover in permutations(volumes, 2)
            if _is_near(columns[turnover] / columns[volume], close, any_unit=True)
        ]
    if with_turnover:
        new_roles["volume"] = with_turnover[0]
    elif len(volumes) == 1 or (volumes and trust_order):
        new_roles["volume"] = volumes[0]
    return new_roles


def _follows_close(values: Floats, close: Floats) -> bool:
    """Tell whether a column's ratio to the close is nearly constant, compared with the moves of the close."""
    with np.errstate(all="ignore"):
        ratio_moves = np.abs(np.diff(np.log(values / close)))
        close_moves = np.abs(np.diff(np.log(close)))
    return bool(np.isfinite(ratio_moves).sum() > 2 and np.nanmedian(ratio_moves) <= 0.05 * np.nanmean(close_moves))


def _is_near(values: Floats, close: Floats, any_unit: bool = False) -> bool:
    """Tell whether values stay within about 10% of the close or, with `any_unit`, of a power of ten times it."""
    with np.errstate(all="ignore"):
        powers = np.log10(values / close)
    powers = powers[np.isfinite(powers)]
    if not len(powers):
        return False
    if any_unit:
        powers -= np.round(np.median(powers))
    return bool(np.mean(np.abs(powers) < 0.04) > _NEARLY_ALL)


def guess_partial_bar(columns: Numbers) -> Roles:
    """Return the roles of a close beside its open, its volume or both, or none if the columns are anything else."""
    volumes = [i for i, values in columns.items() if is_volume(values)]
    prices = [
        i for i, values in columns.items() if _typical_move(values) < _LARGEST_PRICE_MOVE and not why_no_price(values)
    ]
    if len(volumes) > 1 or len(prices) + len(volumes) < len(columns):
        return {}
    volume_role = {"volume": volumes[0]} if volumes else {}
    if len(prices) == 1 and volumes:
        return {"close": prices[0]} | volume_role
    if len(prices) == 2:
        for open_, close in permutations(prices):
            if _is_open_of(columns[open_], columns[close]):
                return {"open": open_, "close": close} | volume_role
    return {}


def _is_open_of(open_: Floats, close: Floats) -> bool:
    """Tell an open from another share class: only an open is nearer the previous close than the close itself is."""
    both = (open_ > 0) & (close > 0)
    open_ = open_[both]
    close = close[both]
    if len(close) < _ENOUGH_ROWS:
        return False
    return _overnight_move(open_, close) < _OVERNIGHT_SHARE * _overnight_move(close, close)
