"""What a report is made of, and how the terminal lays that out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from textwrap import fill
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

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


class Interactive(Protocol):
    """A block that scripts bring to life. Its `template` gets it as ``block``."""

    template: ClassVar[str]

    def scripts(self) -> list[str]: ...


Block = Section | Chart | Interactive


@dataclass(frozen=True)
class Part:
    """A stretch of the page under one heading.

    Attributes
    ----------
    title : str
        The heading, as plain text.
    blocks : sequence of Block
        In the order in which they are shown.
    text : str
        A paragraph before them, or empty for none.
    """

    title: str
    blocks: Sequence[Block]
    text: str = ""


class KeyFigure(NamedTuple):
    """A figure that a page sets large, with what it should be compared with under it."""

    label: str
    value: str
    yardstick: str


class Link(NamedTuple):
    """A link to another page of the same folder."""

    text: str
    target: str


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
    figures, setup, link
        Only on a page: the few figures that decide the verdict, what was run by label, and where to read on.
    """

    title: str
    preamble: list[str]
    verdict: list[str]
    findings: list[str]
    conclusion: str | None = None
    figures: Sequence[KeyFigure] = ()
    setup: Mapping[str, str] = field(default_factory=dict)
    link: Link | None = None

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
