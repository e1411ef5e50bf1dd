"""Decide which columns of a table are inputs."""

from dataclasses import replace

from walkfold.feeds.reading.columns import Columns, numeric_columns
from walkfold.feeds.reading.names import PRICE_ROLES, is_code, is_derived, role_of, split_symbol
from walkfold.feeds.reading.table import Table


def as_inputs(table: Table, columns: Columns, is_named: bool) -> Columns:
    """Make a series of each numeric column, except those that belong to a bar of prices, which gives its close.

    With `is_named`, the user has named the close, and so gets that column alone.
    """
    if not table.header or is_named:
        return columns
    numeric = numeric_columns(table, columns)
    in_use = {position for roles in columns.series.values() for position in roles.values()}
    others = {name: position for name, position in numeric.items() if position not in in_use}
    bar_roles = set(PRICE_ROLES) - {"close"}
    has_bars = any(roles.keys() & bar_roles for roles in columns.series.values())
    if columns.symbol is not None:
        filled = {name: i for name, i in numeric.items() if any(table.column(i)) and not is_code(name)}
        has_other_series = any(name in others for name in filled)
        is_price_file = table.symbol in columns.series and (has_bars or not has_other_series)
        if is_price_file or not filled:
            return columns
        return replace(columns, series=_as_series(filled))
    if not others:
        return columns
    if len(columns.series) == 1 and not has_bars:
        # A heading such as "rate" or "value" passes for a close, but beside other numbers it makes no table of prices.
        renamed = {table.symbol if name.lower() == "close" else name: position for name, position in numeric.items()}
        return replace(columns, series=_as_series(renamed))
    # A bar that has a volume, and no symbol in its headings, is a vendor's export of prices. The columns after its
    # start describe it, as a turnover does, and are no inputs.
    is_export = "volume" in columns.series.get(table.symbol, ())
    end = min(in_use) if is_export else table.width
    inputs = {name: position for name, position in others.items() if position < end and _is_series(name)}
    return replace(columns, series=_as_series(inputs) | columns.series)


def _as_series(positions: dict[str, int]) -> dict[str, dict[str, int]]:
    return {name: {"close": position} for name, position in positions.items()}


def _is_series(name: str) -> bool:
    return not (is_code(name) or role_of(name) or split_symbol(name) or is_derived(name.replace("%", "")))
