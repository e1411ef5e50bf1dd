"""Charts of a sweep's cells."""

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
    """Number a column's values, neighbours together where there are too many, and label each number."""
    codes, values = pd.factorize(column, sort=column.dtype.kind in "if")
    size = -(-len(values) // most)
    labels = [
        f"{value:.6g}" if isinstance(value, float) else str(value).rpartition(":")[2][-18:] for value in values[::size]
    ]
    return codes // size, list(map(style.plain, labels))


def heatmap(cells: pd.DataFrame, across: str, up: str, winner: int) -> "Figure":
    """Draw the median Sharpe ratio over the values of two options."""
    # A sample fills only a coarse map.
    most = _MOST_STEPS if cells[across].nunique() * cells[up].nunique() <= len(cells) else int(len(cells) ** 0.4) + 2
    (x, x_labels), (y, y_labels) = _steps(cells[across], most), _steps(cells[up], most)
    table = cells["sharpe"].groupby([y, x]).median().unstack()
    figure, [axes] = style.panels("Sharpe ratio", height=3.8)
    reach = max(np.nan_to_num(table.abs().max().max()), 1e-9)
    image = axes.imshow(table, cmap="RdBu", vmin=-1.2 * reach, vmax=1.2 * reach, aspect="auto", origin="lower")
    figure.colorbar(image).ax.tick_params(labelsize=9)
    axes.plot(x[winner], y[winner], clip_on=False, **_RING)
    axes.set_facecolor("#d8dadd")
    axes.grid(visible=False)
    style.label_steps(axes.xaxis, across, x_labels)
    style.label_steps(axes.yaxis, up, y_labels)
    return figure


def stability(cells: pd.DataFrame, name: str, axes_names: list[str], winner: int) -> "Figure":
    """Draw the Sharpe ratio against one option, with the others as in the best cell."""
    (steps, labels), sharpe = _steps(cells[name]), cells["sharpe"]
    others = cells[[other for other in axes_names if other != name]]
    alike = (others == others.iloc[winner]).all(axis=1).to_numpy()
    figure, [axes] = style.panels(f"Sharpe ratio by {name}")
    if not alike.all():
        low, high = (sharpe.groupby(steps).quantile(share) for share in (0.1, 0.9))
        axes.fill_between(low.index, low, high, color=GREY, alpha=0.25, linewidth=0, label="80% of all cells")
    axes.plot(sharpe[alike].groupby(steps[alike]).median(), ".-", color=BLUE, label="Otherwise as the best")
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
    axes.plot(shown["first"], shown["second"], "o", color=BLUE, markersize=2 if len(table) > 200 else 4, alpha=0.5)
    axes.plot(*table.iloc[table["first"].argmax()], label="Best of the first half", **_RING)
    axes.set(xlabel="First half of the bars; 1 is best", ylabel="Second half", xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    style.legend(axes)
    return figure


def winners_ranks(found: Floats) -> "Figure":
    """Draw a histogram of where the best cell of one half of the bars ranks on the other.

    Parameters
    ----------
    found : numpy.ndarray
        A rank for each way to split the bars, from 0 for the worst to 1 for the best.
    """
    figure, [axes] = style.panels("The best of one half, ranked on the other")
    counts, edges = np.histogram(found, 20, (0, 1))
    axes.bar(edges[:-1], counts / len(found), 0.046, align="edge", color=[RED] * 10 + [BLUE] * 10)
    axes.axvline(0.5, color=INK, linewidth=0.7)
    axes.set_xlabel("Rank; 1 is best")
    style.percent_axis(axes)
    return figure
