"""What an evaluation found: its verdict, its tables and its page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from walkfold.metrics import Conclusion, Judgement, Summary
from walkfold.report import Chart, Opening, Part, Report, Row, Section, show, summary_tables
from walkfold.report.answer import advice, answer, overfitting
from walkfold.report.charts import style
from walkfold.report.charts import sweep as sweep_charts
from walkfold.report.charts.style import to_png
from walkfold.report.run_page import run_parts
from walkfold.report.verdict import facts, holding
from walkfold.result import Result
from walkfold.sweep.luck import Luck
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_IN_TERMINAL = 15
_ROWS_ON_PAGE = 200
_LONGEST_NAME = 24
_MEANINGS = {
    "Benchmark, buy and hold": "What the returns are measured against. Cash earns the risk-free rate.",
    "Trial": "A series that was compared. The more trials, the better luck alone looks.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Report):
    """The outcome of `evaluate`: figures and a verdict for each series of returns.

    Attributes
    ----------
    results : dict
        A `Result` for each series, by its name. It has no fills, trades or forecasts.
    winner : str
        The series with the highest Sharpe ratio.
    leader : str
        The series that the `conclusion` and `summary` are about: the winner, unless another earns a better conclusion.
    luck : Luck or None
        The tests of whether the best won by chance, as a sweep has them. None for a single series.
    """

    results: dict[str, Result]
    winner: str
    leader: str
    luck: Luck | None
    _ranks: Floats

    kind = "evaluate"
    files = ("equity.csv", "series.csv", "config.toml", "equity.png")

    @property
    def summary(self) -> Summary:
        """The leader's figures, such as ``summary.performance.sharpe`` and ``summary.relative.alpha``."""
        return self.results[self.leader].summary

    @property
    def conclusion(self) -> Conclusion:
        """The leader's conclusion, which counts every series as a trial."""
        return self.summary.conclusion

    @property
    def equity(self) -> pd.DataFrame:
        """The growth of 100 in the leader and in its benchmark, and the risk-free rate, from the opening on."""
        return self.results[self.leader].equity

    @property
    def returns(self) -> pd.Series:
        """The leader's simple returns, by their time."""
        return self.results[self.leader].returns

    @property
    def benchmark_returns(self) -> pd.Series:
        """The benchmark's simple returns over the same bars."""
        return self.results[self.leader].benchmark_returns

    @cached_property
    def series(self) -> pd.DataFrame:
        """A row for each series, by its name, with its dates, figures and conclusion."""
        rows = [_row(result) for result in self.results.values()]
        table = pd.DataFrame(rows, pd.Index(list(self.results), name="series"))
        # A figure that no series has would be a column of objects.
        figures = table.columns[table.isna().all()]
        return table.astype(dict.fromkeys(figures, float))

    def to_dict(self) -> dict[str, Any]:
        luck = asdict(self.luck) if self.luck else None
        extra = {"kind": self.kind, "winner": self.winner, "leader": self.leader, "luck": luck}
        series = {name: _row(result) for name, result in self.results.items()}
        return self.summary.to_dict() | extra | {"series": series, "verdict": self.verdict}

    def _name(self) -> str:
        return f"{self._subject[:40]}-{self.kind}"

    @property
    def _subject(self) -> str:
        return f"{len(self.results):,} series" if self.luck else self.leader

    def _meanings(self) -> Mapping[str, str]:
        return _MEANINGS

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        return {"equity": self.equity, "series": self.series.reset_index()}

    def _write(self, folder: Path, report: bool) -> None:
        super()._write(folder, report)
        if report:
            (folder / "equity.png").write_bytes(to_png(self.plot("equity")))

    def _opening(self) -> Opening:
        opening = summary_tables.opening(self.summary)
        if self.luck is None:
            return opening
        preamble = [f"{self.leader}, {line}" for line in opening.preamble]
        verdict = self._sentences(self.luck)
        return replace(opening, title=f"{self._subject}: evaluation", preamble=preamble, verdict=verdict)

    def _sentences(self, luck: Luck) -> list[str]:
        """Write the verdict on several series: the conclusion, the one that it is about, the signs of luck, advice."""
        summary = self.summary
        conclusion, *reasons = answer(summary, "the best one")
        sentences = [conclusion]
        if self.leader == self.winner:
            sentences.append(f"The best one is {self.leader}.")
        else:
            sentences.append(
                f"The best one is {self.leader}, which has the strongest case for an edge, though {self.winner} "
                "has the highest Sharpe ratio."
            )
        sentences += [*reasons, *facts(summary)]
        if luck.earlier_trials:
            sentences.append(f"{luck.earlier_trials:,} of the {luck.trials:,} trials were counted by the runs.")
        if luck.pbo is not None:
            sentences.append(overfitting(luck.pbo, "series"))
        return [*sentences, advice(summary, "evaluation", "The best one")]

    def _sections(self) -> Sequence[Section]:
        if self.luck is None:
            return summary_tables.of_returns(self.summary)
        return [self._side_by_side(_ROWS_IN_TERMINAL), self._luck_table(self.luck)]

    def _ranked(self) -> pd.DataFrame:
        """Return the rows of `series`: the leader's first, and then by Sharpe ratio."""
        others = self.series.drop(self.leader).sort_values("sharpe", ascending=False, kind="stable")
        return self.series.loc[[self.leader, *others.index]]

    def _side_by_side(self, most: int) -> Section:
        ranked = self._ranked()
        rows: list[Row] = [
            (
                _brief(str(name)),
                show(row["bars"], ",d"),
                show(row["cagr"], ",.1%"),
                show(row["sharpe"], ",.2f"),
                show(row["max_drawdown"], ".1%"),
                show(row["alpha"], ",.1%"),
                row["conclusion"],
            )
            for name, row in ranked[:most].to_dict("index").items()
        ]
        alpha = "Over cash" if self.summary.is_against_cash else "Alpha"
        header = ("Series", "Bars", "CAGR", "Sharpe", "Drawdown", alpha, "Conclusion")
        if len(ranked) > most:
            rows.append((f"{len(ranked) - most:,} more in series.csv", *[""] * (len(header) - 1)))
        return Section(header, rows)

    def _luck_table(self, luck: Luck) -> Section:
        benchmark = None if self.summary.is_against_cash else holding(self.summary)
        return Section(("Luck", ""), luck.rows(self.summary, benchmark))

    def _parts(self) -> Sequence[Part]:
        """Lay out the page: any comparison and its tests of luck, and then the leader's own report."""
        parts = run_parts(self.results[self.leader])
        if self.luck is None:
            return parts
        caption = "The growth of 100 in the series at the top of the table, each from its own start."
        side_by_side: list[Section | Chart] = [self._side_by_side(_ROWS_ON_PAGE), Chart("series", self._draw, caption)]
        tests: list[Section | Chart] = [self._luck_table(self.luck)]
        if len(self._ranks):
            caption = "Over every way to split sixteen stretches of bars in two. Left of the line is overfitting."
            tests.append(Chart("overfitting", partial(sweep_charts.winners_ranks, self._ranks), caption))
        text = (
            "The p-value of alpha and the deflated Sharpe ratio allow for every series. Hansen's SPA test asks whether "
            "any of them beats a yardstick."
        )
        *of_leader, settings = parts
        of_leader = [replace(part, title=f"{self.leader}: {part.title.lower()}") for part in of_leader]
        return [Part("Side by side", side_by_side), Part("Is it luck", tests, text), *of_leader, settings]

    def _draw(self) -> "Figure":
        """Draw as many of the best series as there are colours."""
        figure, [axes] = style.panels("Growth of 100", height=3.6)
        for name, colour in zip(self._ranked().index, style.PALETTE, strict=False):
            equity = self.results[name].equity
            style.over_time(axes, equity["time"], equity["equity"], color=colour, label=style.plain(_brief(name)))
        style.amount_axis(axes.yaxis)
        style.legend(axes)
        return figure


def _brief(name: str) -> str:
    """Shorten a name in the middle, since those of result folders differ at their ends."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 11]}...{name[-8:]}"


def _row(result: Result) -> dict[str, Any]:
    summary = result.summary
    performance = asdict(summary.performance)
    del performance["final_equity"]
    relative = {name: getattr(summary.relative, name, None) for name in ("alpha", "beta", "appraisal_ratio")}
    return {
        "start": summary.period.start,
        "end": summary.period.end,
        "bars": summary.period.bars,
        **performance,
        **relative,
        "pvalue": Judgement(summary).pvalue,
        "conclusion": summary.conclusion,
    }
