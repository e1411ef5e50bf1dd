"""What a sweep found: its verdict, its tables and its page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from walkfold.feeds.times import years_between
from walkfold.metrics import Conclusion, Performance, Summary
from walkfold.metrics.luck import ranking
from walkfold.report import Chart, Opening, Part, Row, Section, show
from walkfold.report.answer import advice, answer, overfitting
from walkfold.report.base import write_text
from walkfold.report.charts import research as line_charts
from walkfold.report.charts import sweep as charts
from walkfold.report.heading import key_figures, setup
from walkfold.report.sections import Link
from walkfold.report.sortable import MOST_ROWS, Column, SortableTable
from walkfold.report.verdict import holding, profit_is_the_markets
from walkfold.research.study import Study, show_period
from walkfold.result import Result
from walkfold.sweep.luck import Luck
from walkfold.sweep.scores import Scores, axis_column
from walkfold.utils.arrays import Floats, Ints

_MOST_CHARTS = 6
_MOST_HEATMAP_AXES = 4
_TOP_CELLS = 5
_SAMPLED_NEIGHBOURS = 10
_WALK_FORWARD_CURVES = ("equity", "hindsight", "holding")
_CELL_FIGURES = (
    Column("sharpe", "Sharpe", "ratio"),
    Column("total_return", "Total return", "percent"),
    Column("cagr", "CAGR", "percent"),
    Column("volatility", "Volatility", "percent"),
    Column("max_drawdown", "Max drawdown", "percent"),
    Column("fills", "Fills", "count"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Study):
    """The outcome of `sweep`: every cell's figures, and whether the best is luck.

    Attributes
    ----------
    times : pandas.DatetimeIndex
        The bars on which every cell was scored.
    cells : pandas.DataFrame
        A row for each cell: its value of each grid option, its performance, its fills and any error.
    winner : int
        The row with the highest Sharpe ratio.
    best : Result
        That cell, run again as a backtest.
    luck : Luck
        The tests of whether it won by chance.
    walk_forward : pandas.DataFrame
        The ``equity`` from trading the ``cell`` that was best until then, beside the ``hindsight`` winner.
    leader : int
        The row that the `conclusion` is about: the winner, unless another cell's alpha earns a better one.
    """

    times: pd.DatetimeIndex
    cells: pd.DataFrame
    _positions: Ints
    winner: int
    best: Result
    luck: Luck
    walk_forward: pd.DataFrame
    _ranks: Floats
    _scores: Scores
    leader: int
    _leading: Summary

    kind = "sweep"
    files = ("cells.csv", "walk_forward.csv", "best.toml", "config.toml")
    subfolders = MappingProxyType({"best": Result})

    @property
    def conclusion(self) -> Conclusion:
        """That of the `leader`, which allows for every trial."""
        return self._leading.conclusion

    @property
    def _axes(self) -> list[str]:
        return list(map(axis_column, self.config["grid"]))

    @property
    def _benchmark(self) -> str:
        return holding(self.best.summary)

    @property
    def _walk_forward_period(self) -> str:
        """Its first bars only choose a cell, so it is shorter than the period on which the cells are scored."""
        return show_period(pd.DatetimeIndex(self.walk_forward["time"]))

    def _walk_forward_performance(self) -> dict[str, Performance]:
        """Measure the curves of `walk_forward`, leaving out one that was ruined before it began."""
        if self.walk_forward.empty:
            return {}
        times = self.walk_forward["time"]
        years = years_between(times.iloc[0].value, times.iloc[-1].value)
        per_year = self.best.summary.period.bars_per_year
        risk_free = self.best.equity.set_index("time")["risk_free"]
        rates = risk_free.reindex(times, method="ffill").bfill().to_numpy()[:-1]
        performance = {}
        for name, column in self.walk_forward[list(_WALK_FORWARD_CURVES)].dropna(axis=1).items():
            curve = column.to_numpy()
            performance[name] = Performance.of(curve, float(curve[-1]), years, per_year, rates)
        return performance

    def _neighbours(self) -> pd.Series:
        """Return the Sharpe ratios of the cells one step from the winner or, in a sample, of the nearest ten."""
        steps = np.abs(self._positions - self._positions[self.winner]).sum(axis=1)
        if "samples" in self.config:
            # The nearest of all is the winner itself.
            near = np.argsort(steps, kind="stable")[1 : 1 + _SAMPLED_NEIGHBOURS]
        else:
            near = np.flatnonzero(steps == 1)
        return self.cells["sharpe"].iloc[near].dropna()

    def _figures(self) -> dict[str, Any]:
        axes = zip(self.config["grid"].items(), self._positions[self.winner], strict=True)
        options = {name: values[position] for (name, values), position in axes}
        return {
            "conclusion": self.conclusion,
            "leader": self.leader,
            "cells": len(self.cells),
            "failed": int((self.cells["error"] != "").sum()),
            "best": {"cell": self.winner, "options": options, "performance": asdict(self.best.summary.performance)},
            "luck": asdict(self.luck),
            "walk_forward": {name: asdict(figures) for name, figures in self._walk_forward_performance().items()},
        }

    def _opening(self) -> Opening:
        opening = self._open_with(f"sweep of {len(self.cells):,} cells", self.times, self._sentences())
        errors = self.cells["error"][self.cells["error"] != ""]
        if len(errors):
            opening.findings.append(f"{len(errors):,} of {len(self.cells):,} cells failed. The first: {errors.iloc[0]}")
        reported = set(opening.findings)
        opening.findings.extend(f"The best cell: {text}" for text in self.best.summary.findings if text not in reported)
        return replace(
            opening,
            conclusion=self.conclusion,
            figures=key_figures(self._leading),
            setup=self._setup(),
            link=Link("Open the full report of the best cell", "best/report.html"),
        )

    def _setup(self) -> dict[str, str]:
        """Name the options that vary, and then those of the cell that the conclusion is about."""
        cell = "Best cell" if self.leader == self.winner else "Leading cell"
        return {"Grid": ", ".join(self._axes), cell: self._choice(self.leader), **setup(self._leading)}

    def _sentences(self) -> list[str]:
        """Write the verdict: the conclusion, the cells that it is about, the signs of luck, and advice."""
        sharpe = self.best.summary.performance.sharpe
        if sharpe is None:
            return ["Inconclusive: no cell traded, so none is best."]
        about_best = self._about_best(sharpe)
        if self.leader == self.winner:
            sentences = answer(self.best.summary, "the best cell")
            subject = "It"
        else:
            sentences = answer(self._leading, "the leading cell")
            sentences.append(f"That cell, which has the clearest alpha, has {self._choice(self.leader)}.")
            about_best = about_best.replace("The best cell", "The best cell by Sharpe ratio, which best.toml repeats,")
            subject = "The leading cell"
        return [*sentences, about_best, *self._about_luck(), advice(self._leading, "sweep", subject)]

    def _about_best(self, sharpe: float) -> str:
        summary = self.best.summary
        text = f"The best cell has {self._choice(self.winner)}, and a Sharpe ratio of {sharpe:z.2f}"
        if profit_is_the_markets(summary):
            text += ", most of which is the market's"
        if summary.trading.at_deciding_close:
            text += ", with fills at the very close that decided them"
        return f"{text}."

    def _about_luck(self) -> list[str]:
        """Say how many trials there were, and how the best cell of some bars did on the others."""
        luck = self.luck
        sentences = []
        if luck.trials == 1:
            sentences.append("It is the only trial: list several values, as in lags=1,2,3.")
        if luck.earlier_trials:
            sentences.append(f"{luck.earlier_trials:,} of the {luck.trials:,} trials came before this sweep.")
        if luck.pbo is not None:
            sentences.append(overfitting(luck.pbo, "cell"))
        performance = self._walk_forward_performance()
        if len(performance) == len(_WALK_FORWARD_CURVES):
            forward = show(performance["equity"].total_return, ",.1%")
            hindsight = show(performance["hindsight"].total_return, ",.1%")
            sentences.append(
                f"From {self._walk_forward_period}, trading the cell that was best until then made {forward}. "
                f"Over those same bars, the best cell in hindsight made {hindsight}."
            )
        return sentences

    def _choice(self, cell: int) -> str:
        return ", ".join(f"{name} {self.cells[name][cell]}" for name in self._axes)

    def _sections(self) -> Sequence[Section]:
        return [self._top_cells(), self._luck_table()]

    def _top_cells(self) -> Section:
        top = self.cells.nlargest(_TOP_CELLS, "sharpe").dropna(subset="sharpe")
        rows: list[Row] = [
            (
                *(str(cell[name]) for name in self._axes),
                show(cell["sharpe"], ".2f"),
                show(cell["total_return"], ",.1%"),
                show(cell["max_drawdown"], ".1%"),
                show(cell["fills"], ",d"),
            )
            for cell in top.to_dict("records")
        ]
        return Section((*self._axes, "Sharpe", "Return", "Drawdown", "Fills"), rows)

    def _all_cells(self) -> SortableTable:
        cells = self.cells.sort_values("sharpe", ascending=False, kind="stable")
        columns = [Column(axis, axis, "price" if cells[axis].dtype.kind in "if" else "text") for axis in self._axes]
        columns += _CELL_FIGURES
        if (cells["error"] != "").any():
            columns.append(Column("error", "Error", "text"))
        note = ""
        if len(cells) > MOST_ROWS:
            note = f"These have the highest Sharpe ratios. cells.csv has all {len(cells):,}."
        return SortableTable("cells-table", cells[:MOST_ROWS], columns, note)

    def _luck_table(self) -> Section:
        rows = self.luck.rows(self._leading, self._benchmark)
        rows.append(("Neighbours' median Sharpe", show(self._neighbours().median(), ".2f")))
        return Section(("Luck", ""), rows)

    def _parts(self) -> Sequence[Part]:
        """Lay out the page: the cells, their stability along each axis that varies, the tests of luck, the settings."""
        axes = self._axes_by_effect()
        text = (
            f"Every cell is scored from {show_period(self.times)}. Click a heading to sort them. "
            "best.toml repeats the one with the highest Sharpe ratio."
        )
        parts = [Part("The cells", [*self._heatmaps(axes), self._all_cells()], text)]
        if axes:
            parts.append(Part("Stability around the best", self._stability_charts(axes)))
        text = (
            "The conclusion rests on the best cell's alpha, which is what remains of its return after its beta times "
            "that of the benchmark. Its p-value and the deflated Sharpe ratio allow for every trial on these prices. "
            "Hansen's SPA test asks whether any cell of this sweep beats a yardstick."
        )
        parts.append(Part("Is it luck", [self._luck_table(), *self._luck_charts()], text))
        return [*parts, self._settings()]

    def _axes_by_effect(self) -> list[str]:
        """List the axes that vary, starting with the one that moves the median Sharpe ratio most."""

        def effect(axis: str) -> float:
            return float(np.nan_to_num(self.cells.groupby(axis)["sharpe"].median().std()))

        varied = [axis for axis in self._axes if self.cells[axis].nunique() > 1]
        return sorted(varied, key=effect, reverse=True)

    def _heatmaps(self, axes: list[str]) -> list[Chart]:
        caption = "Where a box holds several cells, it shows their median. The box with the best cell is outlined."
        return [
            Chart(f"heatmap {a} {b}", partial(charts.heatmap, self.cells, a, b, self.winner), caption)
            for a, b in combinations(axes[:_MOST_HEATMAP_AXES], 2)
        ]

    def _stability_charts(self, axes: list[str]) -> list[Chart]:
        caption = "A real edge is a plateau. A lone peak is luck."
        return [
            Chart(f"stability {axis}", partial(charts.stability, self.cells, axis, self._axes, self.winner), caption)
            for axis in axes[:_MOST_CHARTS]
        ]

    def _luck_charts(self) -> list[Chart]:
        """Chart the walk-forward curves and the cells' ranks out of sample, where there were enough bars and cells."""
        blocks = []
        if len(self.walk_forward):
            names = {"equity": "chosen on the past", "hindsight": "best in hindsight", "holding": self._benchmark}
            curves = self.walk_forward.set_index("time")[list(names)].rename(columns=names)
            draw = partial(line_charts.lines, "Walk-forward optimisation", curves, self._benchmark)
            caption = (
                f"Equity from {self._walk_forward_period}, since earlier bars only serve to choose. "
                "Only the walk-forward choice on the past could have been traded, and it pays for each switch."
            )
            blocks.append(Chart("walk_forward", draw, caption))
        if len(self._ranks):
            half_sums = np.split(self._scores.group_sums, 2, axis=1)
            half_squares = np.split(self._scores.squares, 2, axis=1)
            first_half, second_half = (
                ranking(sums.sum(axis=1), squares.sum(axis=1))
                for sums, squares in zip(half_sums, half_squares, strict=True)
            )
            caption = "Where tuning finds something that lasts, the cells lie along the diagonal."
            blocks.append(Chart("ranks", partial(charts.ranks, first_half, second_half), caption))
            caption = "Over every way to split sixteen stretches of bars in two. Left of the line is overfitting."
            blocks.append(Chart("overfitting", partial(charts.winners_ranks, self._ranks), caption))
        return blocks

    def _write(self, folder: Path, report: bool) -> None:
        super()._write(folder, report)
        self.best._write(folder / "best", report)
        write_text(tomli_w.dumps(self.best.summary.config), folder / "best.toml")
