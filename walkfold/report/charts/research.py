"""Charts of the research commands."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.report.charts import style
from walkfold.report.charts.model import label_candidates
from walkfold.report.charts.style import BLUE, GREY, INK, PALETTE, RED
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SPLITS = 30
_MOST_MOVING_LINES = 30
_MOST_POINTS = 4000

LOG_LOSS = "log loss"
"""Stands for the units of a classifier's errors."""


def stacked(title: str, table: pd.DataFrame, height: float = 3.2) -> "Figure":
    """Draw each column of a table on axes of its own, one above the other."""
    figure, stack = style.panels(title, [1] * table.shape[1], height)
    for axes, (name, column) in zip(stack, table.items(), strict=True):
        style.over_time(axes, table.index, column, color=BLUE, linewidth=0.8)
        axes.set_ylabel(name, fontsize=9)
    return figure


def distribution(returns: Floats) -> "Figure":
    """Draw a histogram on a log scale, with the normal curve of the same mean and variance."""
    figure, [axes] = style.panels("Distribution of log returns")
    counts, edges = np.histogram(returns, 80)
    axes.stairs(counts, edges, fill=True, color=BLUE, label="Returns")
    mean = returns.mean()
    std = returns.std()
    if std:
        centres = (edges[1:] + edges[:-1]) / 2
        bin_width = edges[1] - edges[0]
        z = (centres - mean) / std
        normal_counts = len(returns) * bin_width * np.exp(-z * z / 2) / (std * np.sqrt(2 * np.pi))
        axes.plot(mean + std * z, normal_counts, color=RED, label="Normal")
    axes.set(yscale="log", ylim=(0.5, 3 * counts.max()), ylabel="Bars")
    axes.locator_params(axis="x", nbins=6)
    style.legend(axes)
    return figure


def correlogram(title: str, values: pd.Series, band: float) -> "Figure":
    """Draw a bar for the correlation at each lag.

    Parameters
    ----------
    band : float
        Half the width of the shaded band around zero. Bars that leave it are blue.
    """
    figure, [axes] = style.panels(title)
    axes.axhspan(-band, band, color=GREY, alpha=0.2, linewidth=0)
    colours = [BLUE if abs(value) > band else GREY for value in values]
    axes.bar(values.index, values, width=0.6, color=colours)
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.set_xlabel("Lag")
    axes.locator_params(axis="x", integer=True)
    return figure


def error_curve(table: pd.DataFrame, splits: Floats, zero: float, units: str, with_splits: bool) -> "Figure":
    """Draw test error against flexibility, with a curve for each split or only their mean.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for each ``candidate``, simplest first, with ``mse``, ``train_mse`` and ``chosen``.
    splits : numpy.ndarray
        Test errors, with shape (n_candidates, n_splits).
    zero : float
        The test error of a forecast of no change.
    with_splits : bool
        Whether to draw up to 30 single splits, in place of the training error.
    """
    if units == LOG_LOSS:
        baseline_label = "Base rate"
        error_label = "Log loss"
    else:
        baseline_label = "No change"
        error_label = f"MSE, {units}"
    title = "Error of each split" if with_splits else "Error against flexibility"
    figure, [axes] = style.panels(title)
    if with_splits:
        shown = style.at_most(splits.T, _MOST_SPLITS).T
        first_line, *_ = axes.plot(shown, ".-", color=GREY, linewidth=0.7, markersize=3)
        first_line.set_label("One split")
    else:
        axes.plot(table["train_mse"].to_numpy(), "s-", color=GREY, markersize=3, label="Training error")
    axes.plot(table["mse"].to_numpy(), "o-", color=BLUE, markersize=4, label="Mean test error")
    axes.axhline(zero, color=INK, linestyle="--", linewidth=0.9, label=baseline_label)
    chosen = np.flatnonzero(table["chosen"])
    axes.plot(chosen, table["mse"].iloc[chosen], "o", markersize=11, mfc="none", mec=RED, mew=1.5, label="Chosen")
    if 0 < 50 * table["mse"].min() < table["mse"].max():
        axes.set_yscale("log")
    label_candidates(axes.xaxis, list(table["candidate"]))
    axes.set_ylabel(error_label, fontsize=9)
    style.legend(axes)
    return figure


def lines(title: str, table: pd.DataFrame, reference: str | None = None, **line: Any) -> "Figure":
    """Draw each column of a table as a line, on the same axes."""
    figure, [axes] = style.panels(title, height=3.6)
    for number, (name, column) in enumerate(table.items()):
        colour = INK if name == reference else PALETTE[number % len(PALETTE)]
        style.over_time(axes, table.index, column, color=colour, label=style.plain(name), **line)
    if table.abs().max().max() >= 1000:
        style.amount_axis(axes.yaxis)
    longest_name = max(map(len, table.columns))
    legend_columns = 2 if longest_name > 14 else 3
    figure.legend(loc="outside lower center", frameon=False, fontsize=8.5, ncols=legend_columns)
    return figure


def fan(name: str, ahead: pd.DataFrame, closes: pd.Series) -> "Figure":
    """Draw a static forecast with its intervals, over the closes around its origin.

    Parameters
    ----------
    ahead : pandas.DataFrame
        Its rows of ahead.csv. The intervals are left out if they are all NaN.
    """
    figure, [axes] = style.panels(f"{name}, from one origin")
    times = style.wall_clock(ahead["time"])
    if ahead["low_95"].notna().any():
        for level, alpha in ((95, 0.15), (80, 0.25)):
            bounds = ahead[f"low_{level}"], ahead[f"high_{level}"]
            axes.fill_between(times, *bounds, color=BLUE, alpha=alpha, linewidth=0, label=f"{level}% interval")
    style.over_time(axes, closes.index, closes, color=INK, label="Actual")
    style.over_time(axes, times, ahead["forecast"], color=BLUE, label="Forecast")
    style.legend(axes)
    return figure


def scatter(
    title: str, data: pd.DataFrame, static: Floats | None = None, moving: pd.DataFrame | None = None
) -> "Figure":
    """Draw one series against another, coloured by date, with fitted lines.

    Parameters
    ----------
    data : pandas.DataFrame
        Indexed by time. The first column is y, and the second x.
    static : numpy.ndarray, optional
        Rows of alpha and beta. The first is the fit, in red, and the rest are drawn faintly.
    moving : pandas.DataFrame, optional
        Rows of ``time``, ``alpha`` and ``beta``, of which up to 30 are drawn in the colour of their date.
    """
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

    shown = style.at_most(data, _MOST_POINTS)
    figure, [axes] = style.panels(title, height=4.2)
    days = date2num(style.wall_clock(shown.index))
    points = axes.scatter(shown.iloc[:, 1], shown.iloc[:, 0], c=days, s=6, cmap="viridis", linewidths=0, zorder=2)
    # With the limits fixed, the fitted lines cannot widen the view.
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), xlabel=style.plain(data.columns[1]))
    axes.set_ylabel(style.plain(data.columns[0]))
    ends = np.array(axes.get_xlim())
    if static is not None:
        for alpha, beta in static[:1]:
            axes.plot(ends, alpha + beta * ends, linewidth=1.5, color=RED, label="Static fit", zorder=3)
        for alpha, beta in static[1:]:
            axes.plot(ends, alpha + beta * ends, linewidth=0.6, color=GREY, alpha=0.25)
    if moving is not None:
        for row in style.at_most(moving, _MOST_MOVING_LINES).itertuples():
            [day] = date2num(style.wall_clock([row.time]))
            axes.plot(ends, row.alpha + row.beta * ends, color=points.to_rgba(day), linewidth=0.7, zorder=1)
    locator = AutoDateLocator(minticks=3, maxticks=8)
    figure.colorbar(points, ticks=locator, format=ConciseDateFormatter(locator)).ax.tick_params(labelsize=9)
    style.legend(axes)
    return figure


def coefficient(name: str, table: pd.DataFrame, paths: Floats, static: float, rolling: Any) -> "Figure":
    """Draw a coefficient that moves over time, beside its static and rolling estimates.

    Parameters
    ----------
    table : pandas.DataFrame
        Has ``time``, the posterior mean under `name`, and its band under that with ``_low`` and ``_high``.
    paths : numpy.ndarray
        Draws from the posterior, with shape (n_draws, n_rows).
    """
    figure, [axes] = style.panels(f"{name.capitalize()}, smoothed over the whole sample")
    shown = style.at_most(table, _MOST_POINTS)
    band = (style.wall_clock(shown["time"]), shown[f"{name}_low"], shown[f"{name}_high"])
    axes.fill_between(*band, color=BLUE, alpha=0.18, linewidth=0, label="95% credible band")
    for number, path in enumerate(paths):
        label = "Sampled paths" if number == 0 else None
        style.over_time(axes, table["time"], path, color=GREY, linewidth=0.4, label=label)

    style.over_time(axes, table["time"], table[name], color=BLUE, linewidth=1.5, label="Posterior mean")
    axes.axhline(static, color=INK, linestyle="--", linewidth=0.9, label="Static")
    style.over_time(axes, rolling.index, rolling, color=PALETTE[1], linewidth=0.8, label="Rolling")
    figure.legend(loc="outside lower center", frameon=False, fontsize=8.5, ncols=3)
    return figure
