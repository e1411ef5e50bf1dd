"""A report as HTML: a self-contained page, or a fragment for a notebook."""

import base64
from collections.abc import Sequence
from typing import Any

from walkfold.report.charts.style import to_png
from walkfold.report.sections import Chart, Opening, Part, Section


def render_fragment(opening: Opening, tables: Sequence[Section]) -> str:
    return _render("fragment.html", opening=opening, tables=tables)


def render_page(opening: Opening, parts: Sequence[Part]) -> str:
    return _render("page.html", opening=opening, parts=parts, picture=_picture)


def _picture(chart: Chart) -> str:
    return "data:image/png;base64," + base64.b64encode(to_png(chart.draw())).decode("ascii")


def _render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("walkfold", "report"), autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(**values)
