"""Charts of a model's refits and errors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from walkfold.metrics import Record
from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, GREY, INK, RED
from walkfold.validators import ForecastTables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MARKERS = 2000
_MOST_CURVES = 40


def rolling_error(record: Record) -> "Figure":
    """Draw how far the model's RMSE is above that of no change, over a moving span."""
    table = ForecastTables(record.forecasts).scored().dropna(subset=["forecast", "actual"])
    squares = table.assign(model=(table["actual"] - table["forecast"]) ** 2, naive=table["actual"] ** 2)
    by_time = squares.groupby("time")[["model", "naive"]].sum()
    span = max(min(round(record.summary.period.bars_per_year), len(by_time) // 4), 10)
    figure, [axes] = style.panels(f"RMSE against no change, last {span:,} bars")
    if len(by_time) <= span:
        return style.empty(figure, "Too few forecasts")
    sums = by_time.rolling(span).sum().iloc[span - 1 :].clip(lower=0)
    style.over_time(axes, sums.index, np.sqrt(sums["model"] / sums["naive"].where(sums["naive"] > 0)) - 1, color=BLUE)
    axes.axhline(0, color=INK, linewidth=0.7)
    style.percent_axis(axes)
    return figure


def refits(record: Record) -> "Figure":
    """Draw the candidate chosen at each refit, and the refits that failed.

    Parameters
    ----------
    record : Record
        If it refitted one symbol on a varying number of rows, that number is drawn too.
    """
    table, names = record.refits, list(record.curves["candidate"].unique())
    varies = table["rows"].nunique() > 1 and table["symbol"].nunique() == 1
    figure, stack = style.panels("Refits", (2.5, 1) if varies else (1,))
    chosen = record.curves[record.curves["status"] == "chosen"]
    chosen = chosen[:: len(chosen) // _MOST_MARKERS + 1]
    levels = chosen["candidate"].map({name: level for level, name in enumerate(names)})
    stack[0].plot(style.wall_clock(chosen["time"]), levels, "o", color=BLUE, markersize=3, alpha=0.7)
    if len(failed := table[table["error"] != ""][:_MOST_MARKERS]):
        stack[0].plot(style.wall_clock(failed["time"]), np.full(len(failed), -1), "x", color=RED, label="Failed")
        style.legend(stack[0])
    label_candidates(stack[0].yaxis, names)
    stack[0].set_ylim(-1.5 if len(failed) else -0.5, max(len(names), 1) - 0.5)
    stack[0].update_datalim(
        [(stack[0].convert_xunits(time), 0) for time in style.wall_clock(record.equity["time"].iloc[[0, -1]])]
    )
    if varies:
        style.over_time(stack[1], table["time"], table["rows"], color=GREY, drawstyle="steps-post")
        stack[1].set_ylabel("Rows")
    style.date_axis(stack[-1])
    return figure


def curves(record: Record) -> "Figure":
    """Draw each candidate's score above the best of its refit, for some refits and as the median of all.

    Parameters
    ----------
    record : Record
        Its `curves` table must hold at least one score.
    """
    names, rule = list(record.curves["candidate"].unique()), record.summary.config["select"]
    scores = record.curves.pivot(index=["time", "symbol"], columns="candidate", values="score")[names]
    scores = scores[np.isfinite(scores.min(axis=1))]
    best = scores.min(axis=1)
    relative = rule.startswith("cv") and "hedge" not in record.forecasts
    excess = scores.div(best.where(best > 0), axis=0) - 1 if relative else scores.sub(best, axis=0)
    figure, [axes] = style.panels("Cross-validation curves" if rule.startswith("cv") else f"{rule.upper()} curves")
    axes.plot(excess[:: len(excess) // _MOST_CURVES + 1].to_numpy().T, color=GREY, linewidth=0.6, alpha=0.5)
    axes.plot(excess.median().to_numpy(), "o-", color=BLUE, markersize=4, label="Median of the refits")
    label_candidates(axes.xaxis, names)
    if relative:
        style.percent_axis(axes)
    if (top := 4 * excess.median().max()) > 0 and excess.max().max() > top:
        axes.set_ylim(-top / 20, top)
    style.legend(axes)
    return figure


def label_candidates(axis: Any, names: list[str]) -> None:
    """Label an axis with what sets the candidates apart, and name those parameters once.

    Parameters
    ----------
    axis : matplotlib.axis.Axis
        The x or y axis on which the candidates stand at 0, 1, 2 and so on.
    names : list of str
        In that order, each as words such as ``lags=2 degree=3``.
    """
    parts = [dict(word.partition("=")[::2] for word in name.replace(", ", ",").split()) for name in names]
    keys = [
        key
        for key in dict.fromkeys(key for part in parts for key in part)
        if len({part.get(key) for part in parts}) > 1
    ]
    keys = keys or list(parts[0] if parts else ())
    labels = [style.plain(", ".join(part[key].strip("()") for key in keys if key in part)) for part in parts]
    style.label_steps(axis, style.plain(", ".join(keys)), labels, most=13, room=48, slant=45)
