"""What a report is made of, and how the terminal and the page lay that out."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import fill
from typing import TYPE_CHECKING, Any

from walkfold.report.charts.style import to_png
from walkfold.report.explorer import Explorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = tuple[str, ...]
_WIDTH = 80
# Two tables abreast may run a little over the width of the text.
_MOST_WIDTH_ABREAST = _WIDTH + 8
_GAP = " " * 5
_MOST_FINDINGS = 24


@dataclass(frozen=True)
class Section:
    """A small table.

    Attributes
    ----------
    header : tuple of str
        The table's title, then the headings of the other columns.
    rows : list of tuple of str
        Each has its label, then its formatted cells.
    style : str
        How a page sets it: ``prose`` for running text, or ``paired`` where every second row is the benchmark's.
    """

    header: Row
    rows: list[Row]
    style: str = ""


@dataclass(frozen=True)
class Chart:
    """A figure, drawn on demand.

    Attributes
    ----------
    name : str
        What `Report.plot` knows it by, and its anchor on the page.
    draw : callable
        Takes no arguments, and returns a new matplotlib figure.
    caption : str
        How to read it.
    is_on_page : bool
        False where the page shows the same in another way.
    """

    name: str
    draw: Callable[[], "Figure"]
    caption: str
    is_on_page: bool = True


class TradeTable:
    """The place of the sortable table of trades, which the page's `Explorer` fills."""


Block = Section | Chart | Explorer | TradeTable


@dataclass(frozen=True)
class Part:
    """A stretch of the page under one heading.

    Attributes
    ----------
    title : str
        The heading, as plain text.
    blocks : sequence of Section or Chart
        In the order in which they are shown.
    text : str
        A paragraph before them, or empty for none.
    """

    title: str
    blocks: Sequence[Block]
    text: str = ""


@dataclass(frozen=True)
class Opening:
    """What every report starts with: what was run, what to make of it, and what to beware of.

    Attributes
    ----------
    title : str
        One line that names the run.
    preamble : list of str
        The lines under the title, without full stops.
    verdict : list of str
        Whole sentences on what to make of it.
    findings : list of str
        Warnings, each shown by itself.
    conclusion : str or None
        The word that the verdict's first sentence gives, where there is one. That sentence then stands out.
    """

    title: str
    preamble: list[str]
    verdict: list[str]
    findings: list[str]
    conclusion: str | None = None

    @property
    def shown_findings(self) -> list[str]:
        """As many of the findings as can be read, where hundreds of symbols each have their own."""
        hidden = len(self.findings) - _MOST_FINDINGS
        # A note in place of one finding would save nothing.
        if hidden <= 1:
            return self.findings
        return [*self.findings[:_MOST_FINDINGS], f"{hidden:,} more are in summary.json."]


def show(value: float | None, form: str) -> str:
    """Format a figure, never as a negative zero.

    Parameters
    ----------
    value : float or None
        None and NaN are shown as ``n/a``.
    form : str
        A format specification, such as ``,.2f``.
    """
    if value is None or value != value:
        return "n/a"
    # Integers have no negative zero, and refuse the "z" option.
    if "d" in form:
        return format(value, form)
    return format(value, "z" + form)


def show_p(p: float | None) -> str:
    """Format a p-value to three decimals, or as ``<0.001``. None and NaN are shown as ``n/a``."""
    if p is not None and p < 0.001:
        return "<0.001"
    return show(p, ".3f")


def render_text(opening: Opening, tables: Sequence[Section]) -> str:
    """Lay tables out two abreast if they all fit, and end with the verdict, where the eye comes to rest.

    Parameters
    ----------
    tables : sequence of Section
        In reading order: left, right, then the next pair.
    """
    paragraphs = [[opening.title, *opening.preamble], *_table_blocks(tables)]
    sentences = opening.verdict
    if opening.conclusion and len(sentences) > 1:
        conclusion, *sentences = sentences
        paragraphs.append([_wrap(conclusion, "")])
    notes = [_wrap(finding, "! ") for finding in opening.shown_findings]
    paragraphs.append([_wrap(" ".join(sentences), ""), *notes])
    return "\n\n".join("\n".join(line.rstrip() for line in lines) for lines in paragraphs)


def _table_blocks(tables: Sequence[Section]) -> list[list[str]]:
    """Return the lines of each pair of tables side by side, or of each single table if pairs would be too wide."""
    left = _stack(tables[0::2])
    right = _stack(tables[1::2])
    if not right or _width(left) + len(_GAP) + _width(right) > _MOST_WIDTH_ABREAST:
        return [lines for table in tables for lines in _stack([table])]
    left_width = _width(left)
    blocks = []
    for left_lines, right_lines in zip_longest(left, right, fillvalue=()):
        pairs = zip_longest(left_lines, right_lines, fillvalue="")
        blocks.append([left_line.ljust(left_width) + _GAP + right_line for left_line, right_line in pairs])
    return blocks


def _width(stack: list[list[str]]) -> int:
    """Return the width of tables from `_stack`, whose lines are all equally long."""
    return len(stack[0][0])


def _wrap(text: str, lead: str) -> str:
    hanging = " " * len(lead)
    return fill(
        text, _WIDTH, initial_indent=lead, subsequent_indent=hanging, break_on_hyphens=False, break_long_words=False
    )


def _stack(tables: Sequence[Section]) -> list[list[str]]:
    """Return the lines of each of some tables that stand one above the other, with their columns aligned."""
    rows = [row for table in tables for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    total_width = sum(widths) + 2 * (len(widths) - 1)

    def line(row: Row) -> str:
        label = row[0].ljust(widths[0])
        cells = [cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=False)]
        return "  ".join([label, *cells]).ljust(total_width)

    return [[line(table.header), "-" * total_width, *map(line, table.rows)] for table in tables]


def render_page(opening: Opening, parts: Sequence[Part]) -> str:
    """Return report.html, with every chart drawn and embedded."""
    interactive = [block for part in parts for block in part.blocks if isinstance(block, Explorer)]
    scripts = list(dict.fromkeys(script for block in interactive for script in block.scripts()))
    # The page's content security policy lets the browser run only the scripts with these hashes.
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    values = {"scripts": scripts, "hashes": hashes}
    return render_template("page.html", opening=opening, parts=parts, picture=_picture, **values)


def _picture(chart: Chart) -> str:
    return "data:image/png;base64," + base64.b64encode(to_png(chart.draw())).decode("ascii")


def render_template(template: str, **values: Any) -> str:
    """Fill in an HTML template, escaping any text among the values."""

    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("walkfold", "report"), autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(**values)
