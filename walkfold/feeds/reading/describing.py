"""Say what became of each of a table's columns."""

import re
from collections.abc import Iterator, Mapping

from walkfold.errors import some_of
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.columns import Columns
from walkfold.feeds.reading.names import is_from_yfinance
from walkfold.feeds.reading.table import Table

_CHANGES_RETURNS = re.compile(
    r"(?i)divid|\bdiv(amt|s)?\b|split|adj\w*\W?(factor|ratio)|dlret|delist\w* ret|distribution|coupon|cap\w* gain"
)
_RATIOS = re.compile(r"(?i)yield|%|payout|growth")
_MOST_NAMED = 30


def column_facts(table: Table, columns: Columns, extra: Mapping[str, int]) -> dict[str, str]:
    """List the columns that have a role, those that are kept for features, and those that are not used."""

    def heading(position: int) -> str:
        return table.names[position].strip() or str(position + 1)

    first_series = next(iter(columns.series.values()))
    roles: list[tuple[str, int | None]] = [("date", position) for position in columns.date]
    roles += [("time", columns.time), ("symbol", columns.symbol), *first_series.items()]
    if columns.identifier != columns.symbol:
        roles.append(("identifier", columns.identifier))
    described = []
    for role, position in roles:
        if position is None:
            continue
        text = f"{role}={heading(position)}"
        if position in columns.asks:
            text += f" with {heading(columns.asks[position])}"
        described.append(text)
    if len(columns.series) > 1:
        described.append(f"and likewise for {len(columns.series) - 1} more")

    others = _without_role(table, columns)
    features = [heading(i) for i in others if i in extra.values()]
    unused = [heading(i) for i in others if i not in extra.values()]
    lists = {"features": some_of(features, _MOST_NAMED), "not used": some_of(unused, _MOST_NAMED)}
    return {"columns": ", ".join(described)} | {label: text for label, text in lists.items() if text}


def unused_events(table: Table, columns: Columns) -> Iterator[Finding]:
    """Report the columns of dividends, splits and the like for which the prices are not adjusted.

    An adjusted close or a total return accounts for all of them.
    """
    is_adjusted = all(roles.keys() & {"adj_close", "total_return"} for roles in columns.series.values())
    if is_adjusted or is_from_yfinance(table.names):
        return
    headings = (table.names[i].strip() for i in _without_role(table, columns))
    names = [name for name in headings if _CHANGES_RETURNS.search(name.replace("_", " ")) and not _RATIOS.search(name)]
    if names:
        message = (
            f"{table.name}: the prices are not adjusted for {some_of(names)}. For a dividend that is paid on its "
            "row's date, or for a split, pass --columns dividend=NAME or split=NAME."
        )
        yield Finding("unused_events", len(names), message, affects_run=True)


def _without_role(table: Table, columns: Columns) -> list[int]:
    """Return the columns without a role, except empty ones such as that after a trailing comma."""
    used = {*columns.labels, *columns.asks.values()}
    for roles in columns.series.values():
        used.update(roles.values())
    return [i for i in range(table.width) if i not in used and (table.names[i].strip() or any(table.column(i)))]
