"""The outcome of a backtest."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from walkfold.report import (
    Record,
    equity_chart,
    new_folder,
    read_folder,
    render_fragment,
    render_text,
    write_folder,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Record):
    """The figures and tables of one run. Printed, or shown in a notebook, it is one screen of results.

    Attributes
    ----------
    summary : Summary
        The figures, such as ``summary.performance.sharpe`` and ``summary.pnl.net``.
    equity : pandas.DataFrame
        Cash, equity and the benchmark at each close, from the first decision on.
    fills, trades : pandas.DataFrame
        Each execution, stamped with the bar that filled it, and each round trip.
    forecasts : pandas.DataFrame
        The forecast and actual log return of the next bar, and the weight, stamped with the decision bar.
    refits, curves, coefficients : pandas.DataFrame
        Each refit's window and choice, every candidate's score, and the fitted numbers.
    """

    def __repr__(self) -> str:
        return render_text(self.summary)

    def _repr_html_(self) -> str:
        return render_fragment(self.summary)

    def plot(self) -> "Figure":
        """Return a matplotlib figure of equity and drawdown, beside holding."""
        return equity_chart(self)

    def save(self, folder: str | PathLike[str] | None = None, *, report: bool = True) -> Path:
        """Write the run's files, replacing those of an earlier run in `folder`, and return the folder.

        Parameters
        ----------
        folder : path, optional
            By default, a new folder under ``results``.
        report : bool
            Whether to write report.html and equity.png too.
        """
        path = new_folder(self.summary) if folder is None else Path(folder).expanduser()
        write_folder(self, path, report)
        return path

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Open a folder that `save` or the command line wrote."""
        return cls(**read_folder(Path(folder).expanduser()))
