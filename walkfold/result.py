"""The outcome of a backtest."""

import json
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import TypeAdapter

from walkfold.errors import DataError, describe
from walkfold.metrics import RESULT_FORMAT, Account, Decisions, Record, Summary, summarise
from walkfold.metrics.indicators import IndicatorLine, lines_from_tables, styles_table, values_table
from walkfold.metrics.summary import TABLES
from walkfold.report import Opening, Part, Report, Section, summary_tables
from walkfold.report.charts.style import to_png
from walkfold.report.folder import settled
from walkfold.report.run_page import run_parts
from walkfold.report.tables import read_table

_ACCOUNT_TABLES = ("equity", "fills", "trades")
_INDICATOR_FILES = ("indicators.csv", "indicator_styles.csv")


class Result(Record, Report):
    """The figures and tables of one run. Printed, or shown in a notebook, it is one screen of results.

    Attributes
    ----------
    summary : Summary
        The figures, such as ``summary.performance.sharpe`` and ``summary.pnl.net``.
    equity : pandas.DataFrame
        Cash, equity and the benchmark at each close, from the first decision on.
    fills, trades : pandas.DataFrame
        Each execution, stamped with the bar that filled it, and each round trip.
    positions : pandas.DataFrame
        The weight really held at each close, times by symbols.
    next_orders : pandas.DataFrame
        What to hold after the last close, and the orders that get there.
    forecasts : pandas.DataFrame
        The forecast and actual log return of the next bar, and the weight, stamped with the decision bar.
    refits, curves, coefficients : pandas.DataFrame
        Each refit's window and choice, every candidate's score, and the fitted numbers.
    indicators, indicator_styles : pandas.DataFrame
        The values of a `strategy`'s own indicators, and how the report draws each line.
    """

    kind = "run"
    files = (*(f"{name}.csv" for name in TABLES), *_INDICATOR_FILES, "config.toml", "equity.png")

    @classmethod
    def of(cls, account: Account, decisions: Decisions | None) -> Self:
        """Measure a run.

        Parameters
        ----------
        account : Account
            Its valuations and fills, from the first decision on.
        decisions : Decisions or None
            None for a strategy that is not one of walkfold's.
        """
        return cls(**vars(summarise(account, decisions)))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Open a folder that `save` or the command line wrote.

        Parameters
        ----------
        folder : path
            It must hold a single run. That of a sweep's best cell is in the sweep's ``best`` folder. The folder
            of an evaluation gives the series that its conclusion is about.
        """
        path = Path(folder).expanduser()
        try:
            with settled(path):
                stored = json.loads((path / "summary.json").read_bytes())
                if stored["format"] > RESULT_FORMAT:
                    raise DataError(f"it has format {stored['format']}, which needs a newer walkfold")
                if stored["kind"] not in (cls.kind, "evaluate"):
                    raise DataError(f"it is from walkfold {stored['kind']}")
                summary = TypeAdapter(Summary).validate_python(stored)
                names = _saved_tables(path, summary)
                tables = {name: read_table(path / f"{name}.csv", summary.period.zone) for name in names}
                indicator_lines = _saved_indicators(path, summary)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"{folder} cannot be opened as the results of a run: {describe(error)}.") from error
        tables = {name: tables.get(name, pd.DataFrame()) for name in TABLES}
        return cls(summary, **tables, indicator_lines=indicator_lines)

    @property
    def indicators(self) -> pd.DataFrame:
        """The ``time``, ``symbol``, ``line`` and ``value`` of each plotted indicator of a `strategy`, at each bar."""
        return values_table(self.indicator_lines)

    @property
    def indicator_styles(self) -> pd.DataFrame:
        """The ``panel``, ``style`` and horizontal ``levels`` of each line in `indicators`."""
        return styles_table(self.indicator_lines)

    def to_dict(self) -> dict[str, Any]:
        return self.summary.to_dict()

    def _name(self) -> str:
        symbols = summary_tables.name_of(self.summary.period.symbols)
        return f"{symbols[:40]}-{summary_tables.model_name(self.summary.config)}"

    def _opening(self) -> Opening:
        opening = summary_tables.opening(self.summary)
        if self.summary.orders.sizes is None:
            return opening
        return replace(opening, preamble=[*opening.preamble, summary_tables.next_orders_line(self.next_orders)])

    def _sections(self) -> Sequence[Section]:
        summary = self.summary
        if not summary.has_books:
            return summary_tables.of_returns(summary)
        sections = [summary_tables.performance(summary), summary_tables.profit(summary)]
        if summary.forecast:
            classifies = "probability" in self.forecasts
            sections.append(summary_tables.accuracy(summary.forecast, summary.skill, classifies))
        sections.append(summary_tables.trading(summary))
        return sections

    def _parts(self) -> Sequence[Part]:
        return run_parts(self)

    def _write(self, folder: Path, report: bool) -> None:
        super()._write(folder, report)
        if report:
            (folder / "equity.png").write_bytes(to_png(self.plot("equity")))


def _saved_tables(folder: Path, summary: Summary) -> list[str]:
    """Name the tables to read from a run's folder. A run without a model has only the account's."""
    if not summary.has_books:
        return ["equity"]
    names = list(_ACCOUNT_TABLES)
    if summary.refits:
        names = [name for name in TABLES if name != "closes"]
    return names + [name for name in ("forecasts", "closes") if name not in names and (folder / f"{name}.csv").exists()]


def _saved_indicators(folder: Path, summary: Summary) -> tuple[IndicatorLine, ...]:
    files = [folder / name for name in _INDICATOR_FILES]
    if not all(file.exists() for file in files):
        return ()
    values, styles = (read_table(file, summary.period.zone) for file in files)
    return lines_from_tables(values, styles)
