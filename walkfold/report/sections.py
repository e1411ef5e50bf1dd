"""What a report is made of: tables of formatted text and charts, which the terminal and the page lay out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = tuple[str, ...]


@dataclass(frozen=True)
class Section:
    """A small table. The first cell of the header is its title, and of each row its label."""

    header: Row
    rows: list[Row]
    prose: bool = False


@dataclass(frozen=True)
class Chart:
    """A figure, drawn on demand. `caption` says how to read it."""

    name: str
    draw: Callable[[], "Figure"]
    caption: str


@dataclass(frozen=True)
class Part:
    title: str
    blocks: Sequence[Section | Chart]
    text: str = ""


@dataclass(frozen=True)
class Opening:
    """What every report starts with: what was run, what to make of it, and what to beware of."""

    title: str
    preamble: list[str]
    verdict: list[str]
    findings: list[str]


def show(value: float | None, form: str) -> str:
    if value is None or value != value:
        return "n/a"
    return format(value, form if "d" in form else "z" + form)


def show_p(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else show(p, ".3f")
