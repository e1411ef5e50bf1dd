"""Call a user's feature function, and test it for look-ahead by truncating the data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ModelError, describe
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Bools, Floats

# Shares of the bars at which the data is cut. They are uneven, so that they fall on different days of a week or month.
_CUTS = (0.97, 0.853, 0.741, 0.619, 0.487, 0.331)
_MOST_EXTRA_CUTS = 30
# Rolling sums may differ in their last digits.
_TOLERANCE = 1e-9


def columns_of(
    function: Callable[[pd.DataFrame], Any], name: str, frame: pd.DataFrame, longest: pd.DataFrame, check: bool
) -> pd.DataFrame:
    """Call a function, and refuse it if any value that it gives depends on a later bar.

    Parameters
    ----------
    function : callable
        Takes the frame, and returns a Series, a DataFrame or a dict of columns on its index.
    longest : pandas.DataFrame
        The frame of the symbol with the most bars. A younger symbol with too few for the function gets no columns.
    check : bool
        Whether to call it again on the frame cut at several bars, some of them chosen by its values.
    """
    call = partial(_call, function, name)
    may_fail = partial(is_too_young, call, frame, longest)
    try:
        whole = call(frame)
    except ModelError:
        if may_fail(len(frame)):
            return frame[[]]
        raise
    if check:
        refuse_look_ahead(lambda cut: call(frame[:cut]), whole, name, may_fail=may_fail)
    return whole


def is_too_young(call: Callable[[pd.DataFrame], Any], frame: pd.DataFrame, longest: pd.DataFrame, n_bars: int) -> bool:
    """Tell whether a failure on a young symbol's first bars is for want of more: the `longest` fails on as few."""
    if len(frame) >= len(longest):
        return False
    try:
        call(longest[:n_bars])
    except ModelError:
        return True
    return False


def name_of(function: Any) -> str:
    """Name a function for a message. A lambda is called <lambda>."""
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def failure_of(function: str, error: Exception, bars: pd.DataFrame) -> ModelError:
    """Return the error for a function that has raised. One that may have misspelt a column is told which there are."""
    message = f"{function} failed with {describe(error)}."
    if isinstance(error, KeyError | AttributeError):
        message += f" Its columns are {', '.join(bars.columns.unique(0))}."
    return ModelError(message)


def standard_cuts(bars: int) -> list[int]:
    """Return the lengths to which data is cut to test a function, the longest first."""
    cuts = {max(round(share * bars), 1) for share in _CUTS}
    return sorted({*cuts, max(bars - 1, 1)}, reverse=True)


def refuse_look_ahead(
    on_first: Callable[[int], pd.DataFrame],
    whole: pd.DataFrame,
    name: str,
    kind: str = "The feature",
    may_fail: Callable[[int], bool] = lambda _: False,
) -> None:
    """Call a function on the first so many bars, for several cuts, and compare with what it gave on the `whole`.

    A function that uses only the past gives the same values either way. It may fail on the fewest bars, and on as few
    as `may_fail` allows.
    """
    usual_cuts = standard_cuts(len(whole))
    for cut in [*usual_cuts, *_cuts_at_extremes(whole)]:
        try:
            truncated = on_first(cut).reindex(columns=whole.columns).to_numpy()
        except ModelError as error:
            if cut not in usual_cuts or may_fail(cut):
                continue
            raise ModelError(
                f"{error.message}\nIt works on all of the data, but not on the first {cut:,} bars, on which it is "
                "called again to test it for look-ahead. Have it return NaN where it has too few bars."
            ) from error.__cause__
        expected = whole.to_numpy()[:cut]
        differs = ~agrees(truncated, expected)
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise ModelError(
                f"{kind} {whole.columns[column]} looks ahead: {name} gives {expected[row, column]:.6g} for "
                f"{show_time(whole.index[row])}, but {truncated[row, column]:.6g} when the data ends on "
                f"{show_time(whole.index[cut - 1])}.\nUse only rows up to each bar: no shift(-1), centred window or "
                "statistic of the whole column. Seed anything random."
            )


def agrees(actual: Floats, expected: Floats) -> Bools:
    """Mark the cells that are both missing, or equal to within rounding on the scale of the cell and its column."""
    column_scale = np.abs(np.nan_to_num(expected)).mean(axis=0)
    tolerance = _TOLERANCE * column_scale + _TOLERANCE * np.abs(expected)
    both_missing = np.isnan(actual) & np.isnan(expected)
    return np.asarray((np.abs(actual - expected) <= tolerance) | both_missing)


def _cuts_at_extremes(whole: pd.DataFrame) -> list[int]:
    """Return the cuts that end the data on each column's first value, and on its first and last maximum and minimum.

    A flag that peeks is usually 0 anyway, so an arbitrary cut would miss it. Columns with the fewest distinct values
    therefore come first.
    """
    rows = []
    for name in whole.nunique().sort_values(kind="stable").index:
        values = whole[name].reset_index(drop=True).dropna()
        if values.empty:
            continue
        backwards = values[::-1]
        rows += [values.index[0], values.idxmax(), values.idxmin(), backwards.idxmax(), backwards.idxmin()]
    distinct_cuts = dict.fromkeys(int(row) + 1 for row in rows)
    return [cut for cut in distinct_cuts if cut < len(whole)][:_MOST_EXTRA_CUTS]


def _call(function: Callable[[pd.DataFrame], Any], name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Call the function on a copy of the frame, and return uniquely named columns of floats, finite or NaN."""
    try:
        output = function(frame.copy())
    except Exception as error:
        raise failure_of(f"The feature function {name}", error, frame) from error
    if output is None:
        raise ModelError(f"The feature function {name} returned None. Have it return a Series or a DataFrame.")
    try:
        table = _as_table(output, name, frame)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The feature function {name} must return columns of numbers on the index that it is given: {error}."
        ) from error
    table.columns = pd.Index(_number_duplicates(list(table.columns)))
    return table.where(np.isfinite(table))


def _as_table(output: Any, name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Convert an array, a Series, a dict or a DataFrame to floats on the frame's index."""
    if not isinstance(output, pd.DataFrame | pd.Series | dict):
        output = pd.Series(np.asarray(output, dtype=np.float64).reshape(len(frame)), frame.index)
    if isinstance(output, pd.Series):
        # A Series that was computed from a column still has that column's name.
        is_unnamed = output.name is None or output.name in frame
        table = output.to_frame(name if is_unnamed else output.name)
    elif isinstance(output, dict):
        table = pd.DataFrame(output, frame.index)
    else:
        table = output
    if not table.index.isin(frame.index).all() or not len(table.columns):
        raise ValueError("its index or its columns are not those of a table of features")
    return table.reindex(frame.index).astype(np.float64).rename(columns=str)


def _number_duplicates(labels: list[str]) -> list[str]:
    """Append its position, from 1, to each label that is not unique."""
    numbered = []
    for position, label in enumerate(labels, 1):
        if labels.count(label) > 1:
            label = f"{label} {position}"
        numbered.append(label)
    return numbered
