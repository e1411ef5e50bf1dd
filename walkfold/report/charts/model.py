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
    rmse_ratio = np.sqrt(sums["model"] / sums["naive"].where(sums["naive"] > 0))
    style.over_time(axes, sums.index, rmse_ratio - 1, color=BLUE)
    axes.axhline(0, color=INK, linewidth=0.7)
    style.percent_axis(axes)
    return figure


def refits(record: Record) -> "Figure":
    """Draw the candidate chosen at each refit, and the refits that failed.

    If one symbol was refitted on a varying number of rows, a second panel shows that number.
    """
    table = record.refits
    names = list(record.curves["candidate"].unique())
    rows_vary = table["rows"].nunique() > 1 and table["symbol"].nunique() == 1
    heights = (2.5, 1) if rows_vary else (1,)
    figure, stack = style.panels("Refits", heights)
    top = stack[0]
    bottom = stack[-1]

    chosen = style.at_most(record.curves[record.curves["status"] == "chosen"], _MOST_MARKERS)
    levels = chosen["candidate"].map({name: level for level, name in enumerate(names)})
    top.plot(style.wall_clock(chosen["time"]), levels, "o", color=BLUE, markersize=3, alpha=0.7)
    lowest_level = 0
    failed = table[table["error"] != ""][:_MOST_MARKERS]
    if len(failed):
        lowest_level = -1
        top.plot(style.wall_clock(failed["time"]), np.full(len(failed), lowest_level), "x", color=RED, label="Failed")
        style.legend(top)
    label_candidates(top.yaxis, names)
    top.set_ylim(lowest_level - 0.5, max(len(names), 1) - 0.5)
    # The time axis spans the whole run, however few the refits.
    run_ends = style.wall_clock(record.equity["time"].iloc[[0, -1]])
    top.update_datalim([(top.convert_xunits(time), 0) for time in run_ends])

    if rows_vary:
        style.over_time(bottom, table["time"], table["rows"], color=GREY, drawstyle="steps-post")
        bottom.set_ylabel("Rows")
    style.date_axis(bottom)
    return figure


def curves(record: Record) -> "Figure":
    """Draw each candidate's score above the best of its refit, for some refits and as the median of all.

    The run's `curves` table must hold at least one score.
    """
    names = list(record.curves["candidate"].unique())
    rule = record.summary.config["select"]
    scores = record.curves.pivot(index=["time", "symbol"], columns="candidate", values="score")[names]
    scores = scores[np.isfinite(scores.min(axis=1))]
    best = scores.min(axis=1)
    is_cross_validated = rule.startswith("cv")
    # Errors compare as ratios. Information criteria, and a pair's scores, compare as differences.
    is_relative = is_cross_validated and "hedge" not in record.forecasts
    excess = scores.sub(best, axis=0)
    if is_relative:
        excess = scores.div(best.where(best > 0), axis=0) - 1

    median = excess.median()

    title = "Cross-validation curves" if is_cross_validated else f"{rule.upper()} curves"
    figure, [axes] = style.panels(title)
    axes.plot(style.at_most(excess, _MOST_CURVES).to_numpy().T, color=GREY, linewidth=0.6, alpha=0.5)
    axes.plot(median.to_numpy(), "o-", color=BLUE, markersize=4, label="Median of the refits")
    label_candidates(axes.xaxis, names)
    if is_relative:
        style.percent_axis(axes)
    # A few wild refits must not flatten the median.
    ceiling = 4 * median.max()
    if 0 < ceiling < excess.max().max():
        axes.set_ylim(-ceiling / 20, ceiling)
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
    candidates = [_parameters(name) for name in names]
    all_keys = dict.fromkeys(key for candidate in candidates for key in candidate)
    keys = [key for key in all_keys if len({candidate.get(key) for candidate in candidates}) > 1]
    if not keys:
        keys = list(all_keys)
    labels = []
    for candidate in candidates:
        values = [candidate[key].strip("()") for key in keys if key in candidate]
        labels.append(style.plain(", ".join(values)))
    style.label_steps(axis, style.plain(", ".join(keys)), labels, most=13, room=48, slant=45)


def _parameters(name: str) -> dict[str, str]:
    """Split a candidate's name, such as ``lags=2 order=(1, 0, 1)``, into its parameters and their values."""
    parameters = {}
    for word in name.replace(", ", ",").split():
        key, _, value = word.partition("=")
        parameters[key] = value
    return parameters
