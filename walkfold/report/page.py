"""A run as HTML: a self-contained page, or a fragment for a notebook."""

import base64
from typing import Any

from walkfold.report.sections import conclusion, preamble, sections, title
from walkfold.stats import Summary


def render_fragment(summary: Summary) -> str:
    return _render("summary.html", summary)


def render_page(summary: Summary, chart: bytes) -> str:
    return _render("page.html", summary, chart=base64.b64encode(chart).decode("ascii"))


def _render(template: str, summary: Summary, **extra: Any) -> str:
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader("walkfold", "report"), autoescape=True, trim_blocks=True)
    return environment.get_template(template).render(
        summary=summary,
        title=title(summary),
        preamble=preamble(summary),
        conclusion=conclusion(summary),
        sections=list(sections(summary)),
        **extra,
    )
