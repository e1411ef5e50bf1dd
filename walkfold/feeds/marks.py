"""Settle a table's decimal mark. Where its numbers cannot tell, stop and ask."""

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds.numbers import bare, parse_numbers, proven_mark
from walkfold.feeds.table import Table


def sample_mark(table: Table, prices: list[int]) -> str | None:
    """Return the mark that the first rows' prices prove, if they do."""
    return proven_mark([bare(pd.Series([row[i] for row in table.sample for i in prices[:50]], dtype=str))])


def settle_mark(table: Table, prices: list[pd.Series], others: list[int]) -> str:
    """Judge by whole price columns and, where those leave doubt, the first rows of the `others` too."""
    texts = [bare(column) for column in prices if column.dtype.kind not in "fiu"]
    rest = [bare(pd.Series(table.column(i), dtype=str)) for i in others] if table.separator else []
    doubtful = [found for column in texts if len(found := column[column.str.fullmatch(r"[-+]?\d+[.,]\d{3}")])]
    if mark := proven_mark([*texts, *rest]) if doubtful else proven_mark(texts) or ".":
        return mark
    # Every number that has a mark is of the kind 1.234, which may be either one or a thousand.
    example = doubtful[0].iloc[0]
    seen, unseen = (".", ",") if "." in example else (",", ".")
    column = next(column for column in texts if (column == example).any())
    if column.str.fullmatch(r"\d+").any():
        return min((seen, unseen), key=lambda mark: _roughness(column, mark))
    ungrouped = any(cells.str.fullmatch(r"[1-9]\d{3,7}").any() for cells in rest)
    if seen == "." and (ungrouped or not (table.quoted or table.separator == ";")):
        return seen
    if seen == "," and ungrouped and table.separator != ",":
        return seen
    raise DataError(
        f"{table.where(doubtful[0].index[0])}: {example} could have a decimal mark or a thousands separator, "
        f"and no other number settles it.\nPass --decimal {seen} if it is about {example.split(seen)[0]}, "
        f"or --decimal {unseen} if it is {example.replace(seen, '')}."
    )


def _roughness(column: pd.Series, mark: str) -> float:
    """Measure jumps between neighbours, which the wrong reading makes a thousandfold where 998 meets 1.002."""
    numbers = parse_numbers(column, mark)[0]
    return float(np.abs(np.diff(np.log(numbers[numbers > 0]))).sum())
