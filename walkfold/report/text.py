"""A report as plain text."""

from collections.abc import Sequence
from itertools import zip_longest
from textwrap import fill

from walkfold.report.sections import Opening, Section

_WIDTH = 80
_GAP = " " * 5


def render_text(opening: Opening, tables: Sequence[Section]) -> str:
    """Lay tables out two abreast if they all fit, and end with the verdict, where the eye comes to rest."""
    left, right = _stack(tables[0::2]), _stack(tables[1::2])
    if right and len(left[0][0] + _GAP + right[0][0]) <= _WIDTH + 8:
        blank = " " * len(left[0][0])
        pairs = zip(left, [*right, []], strict=False)
        blocks = [[(a or blank) + _GAP + (b or "") for a, b in zip_longest(one, other)] for one, other in pairs]
    else:
        blocks = [_stack([table])[0] for table in tables]
    notes = [_wrap(finding, "! ") for finding in opening.findings]
    closing = [_wrap(" ".join(opening.verdict), ""), *notes]
    parts = [[opening.title, *opening.preamble], *blocks, closing]
    return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts)


def _wrap(text: str, lead: str) -> str:
    hanging = " " * len(lead)
    return fill(
        text, _WIDTH, initial_indent=lead, subsequent_indent=hanging, break_on_hyphens=False, break_long_words=False
    )


def _stack(tables: Sequence[Section]) -> list[list[str]]:
    """Lay out tables that stand one above the other, with their columns aligned."""
    rows = [row for table in tables for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]

    def line(row: tuple[str, ...]) -> str:
        cells = [cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=False)]
        return "  ".join([row[0].ljust(widths[0]), *cells]).ljust(sum(widths) + 2 * len(widths[1:]))

    return [[line(t.header), "-" * len(line(t.header)), *map(line, t.rows)] for t in tables]
