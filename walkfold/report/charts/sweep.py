"""Charts of a sweep's cells."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, GREY, INK, RED
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_STEPS = 100
_MOST_COLUMNS = 10
_MOST_ROWS = 21
_RING: dict[str, Any] = {"marker": "o", "markersize": 11, "mfc": "none", "mec": INK, "mew": 1.5, "linestyle": ""}


def _steps(column: pd.Series, most: int = _MOST_STEPS) -> tuple[Any, list[str]]:
    """Return each cell's position on an option's axis, and the labels. Over `most` values share positions."""
    is_numeric = column.dtype.kind in "if"
    codes, values = pd.factorize(column, sort=is_numeric)
    values_a_step = math.ceil(len(values) / most)
    labels = []
    for start in range(0, len(values), values_a_step):
        first, *others = values[start : start + values_a_step]
        label = f"{_label(first)} to {_label(others[-1])}" if others else _label(first)
        labels.append(style.plain(label))
    return codes // values_a_step, labels


def _label(value: Any) -> str:
    """Write an option's value briefly. Of a reference such as ``file.py:Name``, that is the end of the name."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value).split(":")[-1][-18:]


def heatmap(cells: pd.DataFrame, one: str, other: str, winner: int) -> "Figure":
    """Draw the median Sharpe ratio over the values of two options, in boxes few enough to hold their values."""
    from matplotlib.patches import Rectangle

    across, up = sorted((one, other), key=lambda name: cells[name].nunique())
    most = _MOST_ROWS
    if cells[across].nunique() * cells[up].nunique() > len(cells):
        # A sample of the grid fills only a coarse map.
        most = int(len(cells) ** 0.4) + 2
    x, x_labels = _steps(cells[across], min(most, _MOST_COLUMNS))
    y, y_labels = _steps(cells[up], min(most, _MOST_ROWS))
    table = cells["sharpe"].groupby([y, x]).median().unstack()

    figure, [axes] = style.panels("Sharpe ratio", height=max(3.0, 1.4 + 0.22 * len(table)))
    style.shaded_grid(axes, table.to_numpy(), limit=float(np.nan_to_num(table.abs().max().max())), decimals=2)
    axes.invert_yaxis()
    axes.add_patch(Rectangle((x[winner] - 0.5, y[winner] - 0.5), 1, 1, fill=False, linewidth=2, clip_on=False))
    style.label_steps(axes.xaxis, style.plain(across), x_labels, most=_MOST_COLUMNS + 1)
    style.label_steps(axes.yaxis, style.plain(up), y_labels, most=_MOST_ROWS + 1)
    return figure


def stability(cells: pd.DataFrame, name: str, axes_names: list[str], winner: int) -> "Figure":
    """Draw the Sharpe ratio against one option, with the others as in the best cell."""
    steps, labels = _steps(cells[name])
    sharpe = cells["sharpe"]
    others = cells[[other for other in axes_names if other != name]]
    is_like_best = (others == others.iloc[winner]).all(axis=1).to_numpy()
    figure, [axes] = style.panels(f"Sharpe ratio by {name}")
    if not is_like_best.all():
        low = sharpe.groupby(steps).quantile(0.1)
        high = sharpe.groupby(steps).quantile(0.9)
        axes.fill_between(low.index, low, high, color=GREY, alpha=0.25, linewidth=0, label="80% of all cells")
    axes.plot(
        sharpe[is_like_best].groupby(steps[is_like_best]).median(), ".-", color=BLUE, label="Otherwise as the best"
    )
    axes.plot(steps[winner], sharpe[winner], label="Best", **_RING)
    axes.axhline(0, color=INK, linewidth=0.7)
    style.label_steps(axes.xaxis, name, labels)
    style.legend(axes)
    return figure


def ranks(first: Floats, second: Floats) -> "Figure":
    """Draw each cell's rank on the second half of the bars against that on the first."""
    table = pd.DataFrame({"first": first, "second": second}).rank(pct=True)
    figure, [axes] = style.panels("Rank in and out of sample", height=3.6)
    shown = table.sample(min(len(table), 3000), random_state=0)
    marker_size = 2 if len(table) > 200 else 4
    axes.plot(shown["first"], shown["second"], "o", color=BLUE, markersize=marker_size, alpha=0.5)
    best = table.iloc[table["first"].argmax()]
    axes.plot(best["first"], best["second"], label="Best of the first half", **_RING)
    axes.set(xlabel="First half of the bars; 1 is best", ylabel="Second half", xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    style.legend(axes)
    return figure


def winners_ranks(split_ranks: Floats) -> "Figure":
    """Draw a histogram of where the best cell of one half of the bars ranks on the other.

    Parameters
    ----------
    split_ranks : numpy.ndarray
        A rank for each way to split the bars, from 0 for the worst to 1 for the best.
    """
    figure, [axes] = style.panels("The best of one half, ranked on the other")
    counts, edges = np.histogram(split_ranks, 20, (0, 1))
    axes.bar(edges[:-1], counts / len(split_ranks), 0.046, align="edge", color=[RED] * 10 + [BLUE] * 10)
    axes.axvline(0.5, color=INK, linewidth=0.7)
    axes.set_xlabel("Rank; 1 is best")
    style.percent_axis(axes)
    return figure
