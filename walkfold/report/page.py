"""A report as HTML: report.html, and the fragment that a notebook shows."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from walkfold.report.assets import script
from walkfold.report.charts.style import to_png
from walkfold.report.glossary import definitions_for
from walkfold.report.sections import Chart, Opening, Part, Section
from walkfold.report.sortable import SortableTable

_HYPHENATED = re.compile(r"(\d{4}-\d\d-\d\d|[\d.]+e-\d+|--[a-z-]{1,24}|\bp [=<] [\d.]+)")


def render_page(opening: Opening, parts: Sequence[Part], meanings: Mapping[str, str]) -> str:
    """Return report.html, with every chart drawn and embedded, and with the terms that it uses defined at its end.

    Parameters
    ----------
    meanings : mapping
        Definitions that take the place of the glossary's on this page.
    """
    definitions = definitions_for("\n".join(_words(opening, parts)), meanings)
    if definitions:
        parts = [*parts, Part("Definitions", [Section(("Term", "Meaning"), list(definitions.items()), "prose")])]

    scripts = [script("page.js")]
    for part in parts:
        for block in part.blocks:
            if not isinstance(block, Section | Chart):
                scripts += [text for text in block.scripts() if text not in scripts]
    # The page's content security policy lets the browser run only the scripts with these hashes.
    hashes = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts]
    return _render("page.html", opening=opening, parts=parts, picture=_picture, scripts=scripts, hashes=hashes)


def render_fragment(opening: Opening, tables: Sequence[Section]) -> str:
    """Return the verdict and some tables, in the style of whatever shows them."""
    return _render("fragment.html", opening=opening, tables=tables)


def _words(opening: Opening, parts: Sequence[Part]) -> Iterator[str]:
    """Yield what a page says, apart from its figures and its list of settings."""
    yield from (opening.title, *opening.preamble, *opening.verdict, *opening.shown_findings)
    yield from (*opening.setup, *opening.setup.values())
    yield from (figure.label for figure in opening.figures)
    for part in parts:
        yield from (part.title, part.text)
        for block in part.blocks:
            if isinstance(block, Section) and block.style != "prose":
                yield from (*block.header, *(row[0] for row in block.rows))
            elif isinstance(block, Chart) and block.is_on_page:
                yield block.caption
            elif isinstance(block, SortableTable):
                yield from (column.label for column in block.columns)


def _picture(chart: Chart) -> str:
    return "data:image/png;base64," + base64.b64encode(to_png(chart.draw())).decode("ascii")


def _unbroken(text: str) -> str:
    """Escape a sentence, and keep a line from breaking at a hyphen within one of its dates, numbers or flags."""
    from markupsafe import Markup

    pieces = _HYPHENATED.split(text)
    pieces[1::2] = [Markup('<span class="unbroken">{}</span>').format(piece) for piece in pieces[1::2]]
    return Markup().join(pieces)


def _render(template: str, **values: Any) -> str:
    """Fill in an HTML template, escaping any text among the values."""
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("walkfold", "report"), autoescape=True, trim_blocks=True)
    environment.filters["unbroken"] = _unbroken
    return environment.get_template(template).render(**values)
