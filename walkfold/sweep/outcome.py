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
from walkfold.metrics import Conclusion, Judgement, Performance, Summary
from walkfold.metrics.luck import ranking
from walkfold.report import Chart, Opening, Part, Row, Section, show, show_p
from walkfold.report.answer import advice, answer
from walkfold.report.base import write_text
from walkfold.report.charts import research as line_charts
from walkfold.report.charts import sweep as charts
from walkfold.report.verdict import holding, profit_is_the_markets
from walkfold.research.study import Study
from walkfold.result import Result
from walkfold.sweep.luck import Luck
from walkfold.sweep.scores import Scores, axis_column
from walkfold.utils.arrays import Floats, Ints

_MOST_CHARTS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Study):
    """What `sweep` found.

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
        return holding(self.best.summary) if self.best.summary.benchmark_name else "buy and hold"

    def _later(self) -> dict[str, Performance]:
        if self.walk_forward.empty:
            return {}
        years = years_between(*(time.value for time in self.walk_forward["time"].iloc[[0, -1]]))
        per_year, rates = self.best.summary.period.bars_per_year, self.best.equity.set_index("time")["risk_free"]
        rate = rates.reindex(self.walk_forward["time"], method="ffill").bfill().to_numpy()[:-1]
        curves = {name: column.to_numpy() for name, column in self.walk_forward.iloc[:, 2:].dropna(axis=1).items()}
        return {name: Performance.of(curve, float(curve[-1]), years, per_year, rate) for name, curve in curves.items()}

    def _neighbours(self) -> pd.Series:
        """Return the Sharpe ratios of the cells one step from the winner or, in a sample, of the nearest ten."""
        steps = np.abs(self._positions - self._positions[self.winner]).sum(axis=1)
        near = np.flatnonzero(steps == 1) if "samples" not in self.config else np.argsort(steps, kind="stable")[1:11]
        return self.cells["sharpe"].iloc[near].dropna()

    def _figures(self) -> dict[str, Any]:
        places = zip(self.config["grid"].items(), self._positions[self.winner], strict=True)
        options = {name: values[place] for (name, values), place in places}
        best = {"cell": self.winner, "options": options, "performance": asdict(self.best.summary.performance)}
        later = {name: asdict(figures) for name, figures in self._later().items()}
        counts = {"cells": len(self.cells), "failed": int((self.cells["error"] != "").sum())}
        return {
            "conclusion": self.conclusion,
            "leader": self.leader,
            **counts,
            "best": best,
            "luck": asdict(self.luck),
            "walk_forward": later,
        }

    def _opening(self) -> Opening:
        opening = self._open_with(f"sweep of {len(self.cells):,} cells", self.times, self._sentences())
        errors = self.cells["error"][self.cells["error"] != ""]
        if len(errors):
            opening.findings.append(f"{len(errors):,} of {len(self.cells):,} cells failed. The first: {errors.iloc[0]}")
        said = set(opening.findings)
        opening.findings.extend(f"The best cell: {text}" for text in self.best.summary.findings if text not in said)
        return replace(opening, conclusion=self.conclusion)

    def _sentences(self) -> list[str]:
        luck, summary = self.luck, self.best.summary
        sharpe = summary.performance.sharpe
        if sharpe is None:
            return ["Inconclusive: no cell traded, so none is best."]
        best = f"The best cell has {self._choice(self.winner)}, and a Sharpe ratio of {sharpe:z.2f}"
        if profit_is_the_markets(summary):
            best += ", most of which is the market's"
        if summary.trading.at_deciding_close:
            best += ", with fills at the very close that decided them"
        sentences = answer(summary, "the best cell")
        if self.leader != self.winner:
            sentences = answer(self._leading, "the leading cell")
            sentences.append(f"That cell, which has the clearest alpha, has {self._choice(self.leader)}.")
            best = best.replace("The best cell", "The best cell by Sharpe ratio, which best.toml repeats,")
        sentences.append(f"{best}.")
        if luck.trials == 1:
            sentences.append("It is the only trial: list several values, as in lags=1,2,3.")
        if luck.earlier_trials:
            sentences.append(f"{luck.earlier_trials:,} of the {luck.trials:,} trials came before this sweep.")
        if luck.pbo is not None:
            sentences.append(f"The best on half of the bars is below average on the rest {luck.pbo:.0%} of the time.")
        later = self._later()
        if len(later) == 3:
            forward, hindsight = (show(later[name].total_return, ",.1%") for name in ("equity", "hindsight"))
            sentences.append(f"Choosing on the past alone made {forward}, where hindsight made {hindsight}.")
        return [*sentences, advice(self._leading, "sweep", "It" if self.leader == self.winner else "The leading cell")]

    def _choice(self, cell: int) -> str:
        return ", ".join(f"{name} {self.cells[name][cell]}" for name in self._axes)

    def _sections(self) -> Sequence[Section]:
        luck, top = self.luck, self.cells.nlargest(5, "sharpe").dropna(subset="sharpe")
        cells: list[Row] = [
            (
                *(str(cell[name]) for name in self._axes),
                *(show(cell[name], form) for name, form in (("sharpe", ".2f"), ("total_return", ",.1%"))),
                show(cell["max_drawdown"], ".1%"),
                show(cell["fills"], ",d"),
            )
            for cell in top.to_dict("records")
        ]
        tests: list[Row] = [
            ("Trials, effective", f"{luck.trials:,}, {luck.effective_trials:,}"),
            ("p of alpha, among them", show_p(Judgement(self._leading).pvalue)),
            ("Sharpe of the luckiest", show(luck.sharpe_by_luck, ".2f")),
            ("Deflated Sharpe", show(luck.deflated_sharpe, ".1%")),
            ("SPA p, for alpha", show_p(luck.spa_pvalue)),
            ("SPA p, against cash", show_p(luck.spa_pvalue_cash)),
            (f"SPA p, against {self._benchmark}", show_p(luck.spa_pvalue_holding)),
            ("Probability of overfitting", show(luck.pbo, ".1%")),
            ("Minimum track record, years", show(luck.years_needed, ",.1f")),
            ("Neighbours' median Sharpe", show(self._neighbours().median(), ".2f")),
        ]
        return [Section((*self._axes, "Sharpe", "Return", "Drawdown", "Fills"), cells), Section(("Luck", ""), tests)]

    def _parts(self) -> Sequence[Part]:
        (top, tests), cells, winner = self._sections(), self.cells, self.winner
        varied = [name for name in self._axes if cells[name].nunique() > 1]
        varied.sort(key=lambda name: -np.nan_to_num(cells.groupby(name)["sharpe"].median().std()))
        caption = "Median over any other options. The ring marks the best cell."
        maps = [
            Chart(f"heatmap {a} {b}", partial(charts.heatmap, cells, a, b, winner), caption)
            for a, b in combinations(varied[:4], 2)
        ]
        caption = "A real edge is a plateau. A lone peak is luck."
        lines = [
            Chart(f"stability {name}", partial(charts.stability, cells, name, self._axes, winner), caption)
            for name in varied[:_MOST_CHARTS]
        ]
        text = "best.toml repeats the best cell, and best/report.html is its full report."
        parts = [Part("The cells", [top, *maps], text), Part("Stability around the best", lines)]
        text = (
            "The conclusion rests on the best cell's alpha, which is what remains of its return after its beta times "
            "that of the benchmark. Its p-value and the deflated Sharpe ratio allow for every trial on these prices. "
            "Hansen's SPA test asks whether any cell of this sweep beats a yardstick."
        )
        return [
            *(part for part in parts if part.blocks),
            Part("Is it luck", [tests, *self._luck()], text),
            self._settings(),
        ]

    def _luck(self) -> list[Chart]:
        found = []
        if len(self.walk_forward):
            names = {"equity": "chosen on the past", "hindsight": "best in hindsight", "holding": self._benchmark}
            curves = self.walk_forward.set_index("time")[list(names)].rename(columns=names)
            draw = partial(line_charts.lines, "Walk-forward optimisation", curves, self._benchmark)
            found.append(
                Chart(
                    "walk_forward", draw, "Only the first could have been traded, and it bears the cost of each switch."
                )
            )
        if len(self._ranks):
            sums, squares = (np.split(table, 2, axis=1) for table in (self._scores.group_sums, self._scores.squares))
            halves = [
                ranking(total.sum(axis=1), square.sum(axis=1)) for total, square in zip(sums, squares, strict=True)
            ]
            caption = "Where tuning finds something that lasts, the cells lie along the diagonal."
            found.append(Chart("ranks", partial(charts.ranks, *halves), caption))
            caption = "Over every way to split sixteen stretches of bars in two. Left of the line is overfitting."
            found.append(Chart("overfitting", partial(charts.winners_ranks, self._ranks), caption))
        return found

    def _write(self, folder: Path, report: bool) -> None:
        super()._write(folder, report)
        self.best._write(folder / "best", report)
        write_text(tomli_w.dumps(self.best.summary.config), folder / "best.toml")
