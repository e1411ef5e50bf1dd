"""Charts of one symbol's regression on another."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, GREY, INK, PALETTE, RED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 4000


def scatter(
    title: str, data: pd.DataFrame, static: Floats | None = None, moving: pd.DataFrame | None = None
) -> "Figure":
    """Draw the first column against the second, coloured by date, with lines given as alpha and beta."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

    shown = data[:: len(data) // _MOST_POINTS + 1]
    figure, [axes] = style.panels(title, height=4.2)
    days = date2num(style.wall_clock(shown.index))
    points = axes.scatter(shown.iloc[:, 1], shown.iloc[:, 0], c=days, s=6, cmap="viridis", linewidths=0, zorder=2)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), xlabel=style.plain(data.columns[1]))
    axes.set_ylabel(style.plain(data.columns[0]))
    ends = np.array(axes.get_xlim())
    for number, (alpha, beta) in enumerate(() if static is None else static):
        line = {"color": RED, "label": "Static fit", "zorder": 3} if number == 0 else {"color": GREY, "alpha": 0.25}
        axes.plot(ends, alpha + beta * ends, linewidth=0.6 if number else 1.5, **line)
    for row in () if moving is None else moving[:: len(moving) // 30 + 1].itertuples():
        colour = points.to_rgba(date2num(style.wall_clock([row.time]))[0])
        axes.plot(ends, row.alpha + row.beta * ends, color=colour, linewidth=0.7, zorder=1)
    bar = figure.colorbar(
        points, ticks=(locator := AutoDateLocator(minticks=3, maxticks=8)), format=ConciseDateFormatter(locator)
    )
    bar.ax.tick_params(labelsize=9)
    style.legend(axes)
    return figure


def coefficient(name: str, table: pd.DataFrame, paths: Floats, static: float, rolling: Any) -> "Figure":
    figure, [axes] = style.panels(f"{name.capitalize()}, smoothed over the whole sample")
    shown = table[:: len(table) // _MOST_POINTS + 1]
    band = (style.wall_clock(shown["time"]), shown[f"{name}_low"], shown[f"{name}_high"])
    axes.fill_between(*band, color=BLUE, alpha=0.18, linewidth=0, label="95% credible band")
    for number, path in enumerate(paths):
        style.over_time(axes, table["time"], path, color=GREY, linewidth=0.4, label=None if number else "Sampled paths")
    style.over_time(axes, table["time"], table[name], color=BLUE, linewidth=1.5, label="Posterior mean")
    axes.axhline(static, color=INK, linestyle="--", linewidth=0.9, label="Static")
    if rolling is not None:
        style.over_time(axes, rolling.index, rolling, color=PALETTE[1], linewidth=0.8, label="Rolling")
    figure.legend(loc="outside lower center", frameon=False, fontsize=8.5, ncols=3)
    return figure
