"""A summary as one screen of plain text."""

from itertools import zip_longest
from textwrap import fill

from walkfold.report.sections import Section, conclusion, preamble, sections, title
from walkfold.stats import Summary

_WIDTH = 80
_GAP = " " * 5


def render_text(summary: Summary) -> str:
    tables = list(sections(summary))
    left, right = _stack(tables[0::2]), _stack(tables[1::2])
    blank = " " * len(left[0][0])
    blocks = [
        "\n".join(((a or blank) + _GAP + (b or "")).rstrip() for a, b in zip_longest(one, other))
        for one, other in zip(left, [*right, []], strict=False)
    ]
    notes = [fill(finding, _WIDTH, initial_indent="! ", subsequent_indent="  ") for finding in summary.findings]
    closing = "\n".join([fill(conclusion(summary), _WIDTH), *notes])
    return "\n\n".join(["\n".join([title(summary), *preamble(summary)]), *blocks, closing])


def _stack(tables: list[Section]) -> list[list[str]]:
    """Lay out tables that stand one above the other, with their columns aligned."""
    rows = [row for table in tables for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]

    def line(row: tuple[str, ...]) -> str:
        cells = [cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=False)]
        return "  ".join([row[0].ljust(widths[0]), *cells]).ljust(sum(widths) + 2 * len(widths[1:]))

    return [[line(t.header), "-" * len(line(t.header)), *map(line, t.rows)] for t in tables]
