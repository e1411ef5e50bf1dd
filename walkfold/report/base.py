"""What the outcome of every command can do: print itself, draw its figures and write its folder."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd
import tomli_w

from walkfold.config import OutputOptions
from walkfold.report.folder import Contents, Layout, check_folder, new_folder, replacing
from walkfold.report.page import render_fragment, render_page
from walkfold.report.sections import Chart, Opening, Part, Section, render_text
from walkfold.report.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(ABC):
    """An outcome that reads well in a terminal or a notebook, and saves as a folder with a page.

    Attributes
    ----------
    kind : str
        The command that makes it. A folder holds outcomes of one kind.
    files : tuple of str
        Every file that it may write, besides summary.json and report.html.
    subfolders : mapping
        The outcomes that `_write` puts in folders within its own, by the name of the folder.
    """

    kind: ClassVar[str]
    files: ClassVar[tuple[str, ...]]
    subfolders: ClassVar[Mapping[str, type["Report"]]] = {}

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return what summary.json holds."""

    @abstractmethod
    def _opening(self) -> Opening: ...

    @abstractmethod
    def _sections(self) -> Sequence[Section]:
        """Return the tables that the terminal shows."""

    @abstractmethod
    def _parts(self) -> Sequence[Part]:
        """Return the body of the page."""

    @abstractmethod
    def _name(self) -> str:
        """Return the name of a new folder."""

    def _meanings(self) -> Mapping[str, str]:
        """Define the terms that mean something else on this page than in the glossary."""
        return {}

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        names = (name.removesuffix(".csv") for name in self.files if name.endswith(".csv"))
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def __repr__(self) -> str:
        return render_text(self._opening(), self._sections())

    def _repr_html_(self) -> str:
        return render_fragment(self._opening(), self._sections())

    @property
    def verdict(self) -> list[str]:
        """The plain sentences with which the report opens."""
        return self._opening().verdict

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def figures(self) -> dict[str, "Figure"]:
        """Draw every chart of the report, as matplotlib figures by name."""
        return {name: chart.draw() for name, chart in self._charts().items()}

    def plot(self, name: str | None = None) -> "Figure":
        """Draw one of the report's charts.

        Parameters
        ----------
        name : str, optional
            A key of `figures`. By default, the first.
        """
        charts = self._charts()
        if name is None:
            name = next(iter(charts))
        if name not in charts:
            raise KeyError(f"There is no chart {name!r}. Choose from {', '.join(charts)}.")
        return charts[name].draw()

    def _charts(self) -> dict[str, Chart]:
        return {block.name: block for part in self._parts() for block in part.blocks if isinstance(block, Chart)}

    def save(self, folder: str | PathLike[str] | None = None, *, report: bool = True) -> Path:
        """Write the files, replacing those of an earlier outcome in `folder`, and return the folder.

        Parameters
        ----------
        folder : path, optional
            By default, a new folder under ``results``.
        report : bool
            Whether to write report.html too.
        """
        path = new_folder(self._name()) if folder is None else Path(folder).expanduser()
        data = self.to_dict()["config"].get("data")
        with replacing(path, self._layout(), data) as scratch:
            self._write(scratch, report)
        return path

    @classmethod
    def check_out(cls, output: OutputOptions, data: Any) -> None:
        """Refuse an unusable folder before the work is done, rather than after.

        Parameters
        ----------
        output : OutputOptions
            Its `out` is the folder. Without one, there is nothing to check.
        data : object
            The `data` option. Saving must not harm a path that it names.
        """
        if output.out:
            check_folder(output.out.expanduser(), cls._layout(), data)

    @classmethod
    def _layout(cls) -> Layout:
        layout = {name: Contents(report.kind, report.files) for name, report in cls.subfolders.items()}
        layout[""] = Contents(cls.kind, cls.files)
        return layout

    def saved_as(self, output: OutputOptions) -> Self:
        """Save if the options name a folder, and return this outcome.

        Parameters
        ----------
        output : OutputOptions
            Its `out` is the folder, and `no_report` leaves out the page.
        """
        if output.out:
            self.save(output.out, report=not output.no_report)
        return self

    def _write(self, folder: Path, report: bool) -> None:
        for name, table in self._tables().items():
            if len(table.columns):
                write_table(table, folder / f"{name}.csv")
        write_text(self.to_json() + "\n", folder / "summary.json")
        if "config.toml" in self.files:
            config = self.to_dict()["config"]
            if config:
                write_text(tomli_w.dumps(config), folder / "config.toml")
        if report:
            write_text(render_page(self._opening(), self._parts(), self._meanings()), folder / "report.html")


def write_text(text: str, path: Path) -> None:
    """Write a file in UTF-8. A path in the text may have bytes that are not valid Unicode, which become ``?``."""

    path.write_text(text, encoding="utf-8", errors="replace")
