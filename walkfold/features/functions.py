"""A user's feature function, which is trusted only once it gives the same past when the future is cut off."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ModelError, describe
from walkfold.feeds.times import show_time

# Shares of the bars at which the data is cut. They are uneven, so that they fall on different days of a week or month.
_CUTS = (0.97, 0.853, 0.741, 0.619, 0.487, 0.331)
_MOST_TELLING_CUTS = 30


def columns_of(
    function: Callable[[pd.DataFrame], Any], name: str, frame: pd.DataFrame, longest: pd.DataFrame, check: bool
) -> pd.DataFrame:
    """Call a function, and refuse it if any value that it gives depends on a later bar.

    Parameters
    ----------
    function : callable
        Takes the frame, and returns a Series, a DataFrame or a dict of columns on its index.
    longest : pandas.DataFrame
        Those of the symbol with the most bars. A younger symbol with too few for the function gets no columns.
    check : bool
        Whether to call it again on the frame cut at several bars, some of them chosen by its values.
    """

    def is_too_young(bars: int) -> bool:
        return len(frame) < len(longest) and _fails(function, longest[:bars])

    try:
        whole = _call(function, name, frame)
    except ModelError:
        if is_too_young(len(frame)):
            return frame[[]]
        raise
    if check:
        _refuse_look_ahead(function, name, frame, whole, is_too_young)
    return whole


def _fails(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> bool:
    try:
        _call(function, "", frame)
    except ModelError:
        return True
    return False


def _refuse_look_ahead(
    function: Callable[[pd.DataFrame], Any],
    name: str,
    frame: pd.DataFrame,
    whole: pd.DataFrame,
    is_too_young: Callable[[int], bool],
) -> None:
    """Call the function on the frame cut at several bars, and compare with what it gave on the `whole`."""
    usual = {max(round(share * len(frame)), 1) for share in _CUTS} | {max(len(frame) - 1, 1)}
    for cut in [*sorted(usual, reverse=True), *_telling_cuts(whole)]:
        try:
            part = _call(function, name, frame[:cut]).reindex(columns=whole.columns).to_numpy()
        except ModelError:
            if cut in usual and not is_too_young(cut):
                raise
            # A function may rightly refuse a few bars.
            continue
        known = whole.to_numpy()[:cut]
        # Rolling sums may differ in their last digits.
        noise = 1e-9 * np.abs(np.nan_to_num(known)).mean(axis=0)
        differs = ~((np.abs(part - known) <= noise + 1e-9 * np.abs(known)) | (np.isnan(part) & np.isnan(known)))
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise ModelError(
                f"The feature {whole.columns[column]} looks ahead: {name} gives {known[row, column]:.6g} for "
                f"{show_time(frame.index[row])}, but {part[row, column]:.6g} when the data ends on "
                f"{show_time(frame.index[cut - 1])}.\nUse only rows up to each bar: no shift(-1), centred window or "
                "statistic of the whole column. Seed anything random."
            )


def _telling_cuts(whole: pd.DataFrame) -> list[int]:
    """End the data on each column's first value and on its extremes, since a flag that peeks is usually 0 anyway."""
    cuts: dict[int, None] = {}
    for name in whole.nunique().sort_values(kind="stable").index:
        if (values := whole[name].reset_index(drop=True).dropna()).size:
            rows = (values.index[0], values.idxmax(), values.idxmin(), values[::-1].idxmax(), values[::-1].idxmin())
            cuts |= dict.fromkeys(int(row) + 1 for row in rows)
    return [cut for cut in cuts if cut < len(whole)][:_MOST_TELLING_CUTS]


def _call(function: Callable[[pd.DataFrame], Any], name: str, frame: pd.DataFrame) -> pd.DataFrame:
    try:
        made = function(frame.copy())
    except Exception as error:
        missing = (
            f" Its columns are {', '.join(frame.columns)}." if isinstance(error, KeyError | AttributeError) else ""
        )
        raise ModelError(f"The feature function {name} failed with {describe(error)}.{missing}") from error
    if made is None:
        raise ModelError(f"The feature function {name} returned None. Have it return a Series or a DataFrame.")
    try:
        if not isinstance(made, pd.DataFrame | pd.Series | dict):
            made = pd.Series(np.asarray(made, dtype=np.float64).reshape(len(frame)), frame.index)
        if isinstance(made, pd.Series):
            made = made.to_frame(name if made.name is None or made.name in frame else made.name)
        table = pd.DataFrame(made, frame.index) if isinstance(made, dict) else made
        if not table.index.isin(frame.index).all() or not len(table.columns):
            raise ValueError("its index or its columns are not those of a table of features")
        table = table.reindex(frame.index).astype(np.float64).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"The feature function {name} must return columns of numbers on the index that it is given: {error}."
        ) from error
    labels = list(table.columns)
    table.columns = pd.Index(f"{label} {n}" if labels.count(label) > 1 else label for n, label in enumerate(labels, 1))
    return table.where(np.isfinite(table))
