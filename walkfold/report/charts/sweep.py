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
_RING: dict[str, Any] = {"marker": "o", "markersize": 11, "mfc": "none", "mec": INK, "mew": 1.5, "linestyle": ""}


def _steps(column: pd.Series, most: int = _MOST_STEPS) -> tuple[Any, list[str]]:
    """Return each cell's position on an option's axis, and the labels. Over `most` values share positions."""
    is_numeric = column.dtype.kind in "if"
    codes, values = pd.factorize(column, sort=is_numeric)
    values_a_step = math.ceil(len(values) / most)
    labels = [style.plain(_label(value)) for value in values[::values_a_step]]
    return codes // values_a_step, labels


def _label(value: Any) -> str:
    """Write an option's value briefly. Of a reference such as ``file.py:Name``, that is the end of the name."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value).split(":")[-1][-18:]


def heatmap(cells: pd.DataFrame, across: str, up: str, winner: int) -> "Figure":
    """Draw the median Sharpe ratio over the values of two options."""
    most = _MOST_STEPS
    if cells[across].nunique() * cells[up].nunique() > len(cells):
        # A sample of the grid fills only a coarse map.
        most = int(len(cells) ** 0.4) + 2
    x, x_labels = _steps(cells[across], most)
    y, y_labels = _steps(cells[up], most)
    table = cells["sharpe"].groupby([y, x]).median().unstack()
    figure, [axes] = style.panels("Sharpe ratio", height=3.8)
    limit = max(np.nan_to_num(table.abs().max().max()), 1e-9)
    image = axes.imshow(table, cmap="RdBu", vmin=-1.2 * limit, vmax=1.2 * limit, aspect="auto", origin="lower")
    figure.colorbar(image).ax.tick_params(labelsize=9)
    axes.plot(x[winner], y[winner], clip_on=False, **_RING)
    axes.set_facecolor("#d8dadd")
    axes.grid(visible=False)
    style.label_steps(axes.xaxis, across, x_labels)
    style.label_steps(axes.yaxis, up, y_labels)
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
