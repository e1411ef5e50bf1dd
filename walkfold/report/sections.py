"""What a report is made of, and how the terminal and the page lay that out."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import zip_longest
from textwrap import fill
from typing import TYPE_CHECKING, Any

from walkfold.report.charts.style import to_png
from walkfold.report.explorer import Explorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = tuple[str, ...]
_WIDTH = 80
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
        if len(self.findings) <= _MOST_FINDINGS + 1:
            return self.findings
        return [*self.findings[:_MOST_FINDINGS], f"{len(self.findings) - _MOST_FINDINGS:,} more are in summary.json."]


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
    return format(value, form if "d" in form else "z" + form)


def show_p(p: float | None) -> str:
    """Format a p-value to three decimals, or as ``<0.001``.

    Parameters
    ----------
    p : float or None
        None and NaN are shown as ``n/a``.
    """
    return "<0.001" if p is not None and p < 0.001 else show(p, ".3f")


def render_text(opening: Opening, tables: Sequence[Section]) -> str:
    """Lay tables out two abreast if they all fit, and end with the verdict, where the eye comes to rest.

    Parameters
    ----------
    tables : sequence of Section
        In reading order: left, right, then the next pair.
    """
    left, right = _stack(tables[0::2]), _stack(tables[1::2])
    if right and len(left[0][0] + _GAP + right[0][0]) <= _WIDTH + 8:
        blank = " " * len(left[0][0])
        pairs = zip(left, [*right, []], strict=False)
        blocks = [[(a or blank) + _GAP + (b or "") for a, b in zip_longest(first, second)] for first, second in pairs]
    else:
        blocks = [_stack([table])[0] for table in tables]
    notes = [_wrap(finding, "! ") for finding in opening.shown_findings]
    sentences = opening.verdict
    if opening.conclusion and len(sentences) > 1:
        blocks.append([_wrap(sentences[0], "")])
        sentences = sentences[1:]
    closing = [_wrap(" ".join(sentences), ""), *notes]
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


def render_page(opening: Opening, parts: Sequence[Part]) -> str:
    """Return report.html, with every chart drawn and embedded."""
    explorer = next((block for part in parts for block in part.blocks if isinstance(block, Explorer)), None)
    scripts = (
        [explorer.library(), files("walkfold.report").joinpath("explorer.js").read_text("utf-8")] if explorer else []
    )
    # The browser runs no script but these.
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    values = {"explorer": explorer, "scripts": scripts, "hashes": hashes}
    return render_template("page.html", opening=opening, parts=parts, picture=_picture, **values)


def _picture(chart: Chart) -> str:
    return "data:image/png;base64," + base64.b64encode(to_png(chart.draw())).decode("ascii")


def render_template(template: str, **values: Any) -> str:
    """Fill in an HTML template.

    Parameters
    ----------
    **values
        The template's variables. Text in them is escaped.
    """
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("walkfold", "report"), autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(**values)
