"""Targets that need more than a symbol's own returns: those made across symbols, and functions of the user's own.

Each gives every bar a label, and the number of that symbol's bars until the label ends. A model sees it only then.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ModelError, Option
from walkfold.features.functions import agrees, failure_of, is_too_young, name_of, standard_cuts
from walkfold.features.ranks import percentiles
from walkfold.feeds import MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.times import LAPSE, show_time
from walkfold.utils.arrays import Floats

Columns = dict[str, Floats]

_MOST_CUTS_AT_ENDS = 12


def less_the_mean(returns: Floats) -> Floats:
    table = pd.DataFrame(returns)
    return np.asarray(table.sub(table.mean(axis=1), axis=0))


ACROSS_SYMBOLS: dict[str, Callable[[Floats], Floats]] = {"relative": less_the_mean, "rank": percentiles}
"""Each turns forward returns of the shape (n_times, n_symbols) into labels, date by date."""


def labels_across(market: MarketData, target: str, ahead: int, members: Floats | None) -> list[Columns]:
    """Compare each symbol's forward return with those of its date. The labels end when the last of them does."""
    log_closes = (np.log(bars.close) for bars in market.members)
    returns = market.align(_ahead(logs, ahead) - logs for logs in log_closes)
    own_ends = market.align(_ahead(rows.astype(np.float64), ahead) for rows in market.rows)
    takes_part = np.isfinite(market.column("close"))
    if members is not None:
        takes_part &= members > 0
    # An end is a row of the market. It is infinite if the symbol's bars run out first, and NaN if it takes no part.
    own_ends = np.where(takes_part, np.nan_to_num(own_ends, nan=np.inf), np.nan)
    ends = _shared_ends(market, own_ends)
    labels = ACROSS_SYMBOLS[target](np.where(own_ends <= ends[:, None], returns, np.nan))
    if len({listing.closing_hour for listing in market.listings} - {None}) > 1:
        # A market that closes early learns of the others' closes only on its next bar.
        ends = ends + 1
    columns = []
    for symbol, rows in enumerate(market.rows):
        end_bars = rows.searchsorted(ends[rows])
        lengths = np.where(end_bars < len(rows), end_bars - np.arange(len(rows)), np.nan)
        columns.append(_columns(labels[rows, symbol], lengths))
    return columns


def _ahead(values: Floats, bars: int) -> Floats:
    """Return the value so many bars later, or NaN past the end."""
    return np.concatenate([values[bars:], np.full(bars, np.nan)])[: len(values)]


def _shared_ends(market: MarketData, own_ends: Floats) -> Floats:
    """Return the row at which each date's labels end, or infinity.

    A symbol that is suspended or has ended would hold them up for ever. So they wait no longer than a symbol takes to
    lapse, counted from the first of them to end.
    """
    instants = market.times.as_unit("ns").asi8
    first = np.fmin.reduce(own_ends, axis=1)
    has_end = np.isfinite(first)
    deadlines = np.full(len(market), np.inf)
    deadlines[has_end] = instants.searchsorted(instants[first[has_end].astype(np.int64)] + LAPSE, "right")
    deadlines[deadlines == len(market)] = np.inf
    return np.asarray(np.fmin(np.fmax.reduce(own_ends, axis=1), deadlines))


def _columns(labels: Floats, lengths: Floats) -> Columns:
    """A label counts only together with its end."""
    is_whole = np.isfinite(labels) & np.isfinite(lengths)
    return {Given.LABEL: np.where(is_whole, labels, np.nan), Given.LABEL_BARS: np.where(is_whole, lengths, np.nan)}


def labels_of(function: Callable[[pd.DataFrame], Any], frames: Sequence[pd.DataFrame], ahead: int) -> list[Columns]:
    """Call a target function on each symbol's bars. A young symbol with too few for the function gets no labels."""
    longest = max(frames, key=len)
    by_symbol = []
    for frame in frames:
        try:
            columns = _call(function, frame, ahead)
        except ModelError:
            if not is_too_young(partial(_call, function, ahead=ahead), frame, longest, len(frame)):
                raise
            columns = {}
        else:
            _refuse_look_ahead(function, frame, ahead, columns)
        by_symbol.append(columns)
    names = dict.fromkeys(name for columns in by_symbol for name in columns)
    return [
        {name: columns.get(name, np.full(len(frame), np.nan)) for name in names}
        for columns, frame in zip(by_symbol, frames, strict=True)
    ]


def _refuse_look_ahead(
    function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, ahead: int, whole: Columns
) -> None:
    """Call a target function on the bars cut short, and refuse it if a label depends on a bar after its end."""
    ends = np.arange(len(frame)) + whole[Given.LABEL_BARS]
    distinct_ends = np.unique(ends[np.isfinite(ends)]).astype(np.int64)
    # A cut just after a label's end leaves it no room to peek.
    tight_cuts = distinct_ends[:: len(distinct_ends) // _MOST_CUTS_AT_ENDS + 1] + 1
    usual_cuts = standard_cuts(len(frame))
    for cut in [*usual_cuts, *tight_cuts[tight_cuts < len(frame)].tolist()]:
        try:
            truncated = _call(function, frame[:cut], ahead)
        except ModelError:
            # A function may rightly refuse a few bars.
            continue
        has_ended = (ends[:cut] < cut) | np.isfinite(truncated[Given.LABEL])
        _require_same(function, frame, cut, "label", whole[Given.LABEL], truncated[Given.LABEL], has_ended)
        if Given.SIDE in whole:
            _require_same(function, frame, cut, "side", whole[Given.SIDE], truncated[Given.SIDE], True)


def _require_same(
    function: Any, frame: pd.DataFrame, cut: int, what: str, whole: Floats, truncated: Floats, is_known: Any
) -> None:
    """Raise if a label or a side that `is_known` by a cut differs from the one that all of the bars gave."""
    differs = ~agrees(truncated, whole[:cut]) & is_known
    if not differs.any():
        return
    row = int(np.argmax(differs))
    fault = "looks ahead, past the end of a label"
    remedy = (
        f"Give each label the last time that it uses, in a label_end column or by {Option('ahead')}. "
        "Leave it NaN until that bar has come."
    )
    if what == "side":
        fault = "looks ahead"
        remedy = "A side may use only the bars up to its own."
    raise ModelError(
        f"The target {name_of(function)} {fault}: the {what} of {show_time(frame.index[row])} is "
        f"{whole[row]:.6g}, but {truncated[row]:.6g} when the data ends on {show_time(frame.index[cut - 1])}.\n{remedy}"
    )


def _call(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, ahead: int) -> Columns:
    name = name_of(function)
    try:
        output = function(frame.copy())
    except Exception as error:
        raise failure_of(f"The target {name}", error, frame) from error
    try:
        table = _as_table(output, frame.index)
        labels = table["label"].to_numpy(np.float64, na_value=np.nan)
        lengths = _lengths(table, ahead)
        sides = {Given.SIDE: np.sign(table["side"].to_numpy(np.float64, na_value=np.nan))} if "side" in table else {}
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The target {name} must return labels on the index of its bars, as a Series or as a DataFrame with the "
            f"columns label and perhaps label_end and side: {error}."
        ) from error
    return _columns(labels, lengths) | sides


def _as_table(output: Any, times: pd.DatetimeIndex) -> pd.DataFrame:
    if isinstance(output, np.ndarray):
        output = pd.Series(output, times)
    if isinstance(output, pd.Series):
        output = output.to_frame("label")
    if not isinstance(output, pd.DataFrame | dict):
        raise TypeError(f"it returned a {type(output).__name__}")
    table = pd.DataFrame(output)
    others = table.columns.difference(["label_end", "side"])
    if "label" not in table and len(others) != 1:
        raise ValueError(f"its columns are {', '.join(map(str, table.columns))}")
    if not table.index.isin(times).all():
        raise ValueError("its index has other times")
    if "label" not in table:
        table = table.rename(columns={others[0]: "label"})
    return table.reindex(times)


def _lengths(table: pd.DataFrame, ahead: int) -> Floats:
    """Count the bars from each row to the first at or after its ``label_end``. It is NaN until that bar has come."""
    numbers = np.arange(len(table))
    end_bars = numbers + ahead
    if "label_end" in table:
        if table["label_end"].dtype.kind in "fiu" and table["label_end"].notna().any():
            raise TypeError("label_end must hold times")
        ends = pd.DatetimeIndex(table["label_end"])
        end_bars = np.full(len(table), len(table))
        if ends.notna().any():
            end_bars[ends.notna()] = table.index.searchsorted(ends.dropna())
        if np.any(end_bars < numbers):
            raise ValueError("a label_end is before its own row")
    return np.where(end_bars < len(table), np.maximum(end_bars - numbers, 1), np.nan)
