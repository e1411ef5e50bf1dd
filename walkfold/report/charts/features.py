"""Charts of what a model made of its features, and of a classifier's probabilities."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from walkfold.metrics import Record
from walkfold.report.charts import style
from walkfold.report.charts.style import BLUE, GREY, INK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 4
_MOST_FEATURES = 20
_GROUPS = 10
# The terms of a model itself, such as its intercept and lags, as against those of the user's features.
_MODEL_TERM = re.compile(r"intercept|mean|drift|variance|(s?ar|s?ma|lag|.* lag)\d+([*^].*)?|weight of .*")


def coefficient_names(record: Record) -> list[str]:
    """Name the features that have coefficients, up to twenty."""
    if not {"features", "inputs"} & set(record.summary.config):
        return []
    terms = record.coefficients["term"].unique()
    return [term for term in terms if not _MODEL_TERM.fullmatch(term)][:_MOST_FEATURES]


def coefficients(record: Record, names: list[str]) -> "Figure":
    """Draw some features' coefficients at each refit, one above the other. With several symbols it is their median."""
    table = record.coefficients.pivot_table(values="value", index="time", columns="term", aggfunc="median")
    figure, stack = style.panels("Coefficients of the features", (1,) * len(names), 0.9 + 1.25 * len(names))
    # The last refit's values hold until the last forecast.
    times = pd.DatetimeIndex([*table.index, record.forecasts["time"].iloc[-1]])
    for axes, name in zip(stack, names, strict=True):
        values = [*table[name], table[name].iloc[-1]]
        style.over_time(axes, times, values, color=BLUE, drawstyle="steps-post", label=style.plain(name))
        axes.axhline(0, color=INK, linewidth=0.7)
        axes.yaxis.set_major_formatter("{x:z.3g}")
        style.legend(axes)
    return figure


def importance(rises: pd.DataFrame) -> "Figure":
    """Draw each term's permutation importance. `rises` has shape (n_fits, n_terms)."""
    return _ranked("Rise in loss when a term is shuffled", rises)


def shares(table: pd.DataFrame) -> "Figure":
    """Draw each term's share of the forecast. `table` has shape (n_fits, n_terms)."""
    return _ranked("Each term's share of the forecast", table)


def _ranked(title: str, fractions: pd.DataFrame) -> "Figure":
    """Draw the mean of each column and its middle half, the twenty largest first."""
    means = fractions.mean().nlargest(_MOST_FEATURES)[::-1]
    places = range(len(means))
    figure, [axes] = style.panels(title, height=1.2 + 0.3 * len(means))
    axes.barh(places, means, color=BLUE, height=0.6)
    lower_quartiles, upper_quartiles = fractions[means.index].quantile([0.25, 0.75]).to_numpy()
    axes.hlines(places, lower_quartiles, upper_quartiles, color=INK)
    axes.set_yticks(places, [style.plain(name[:28]) for name in means.index])
    axes.axvline(0, color=INK, linewidth=0.7)
    axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:z.3g}%")
    axes.locator_params(axis="x", nbins=5)
    return figure


def calibration(record: Record) -> "Figure":
    """Draw how often the return was at least zero, against the probability that was forecast."""
    table = record.forecasts.dropna(subset=["probability", "actual"]).sort_values("probability")
    figure, [axes] = style.panels("Calibration", height=4)
    if len(table) < 2 * _GROUPS:
        return style.empty(figure, "Too few forecasts")
    deciles = np.arange(len(table)) * _GROUPS // len(table)
    groups = table.assign(up=table["actual"] >= 0).groupby(deciles)
    predicted = groups["probability"].mean()
    observed = groups["up"].mean()
    ends = [min(predicted.min(), observed.min()) - 0.01, max(predicted.max(), observed.max()) + 0.01]
    axes.plot(ends, ends, color=GREY, linewidth=0.9, label="Perfect")
    axes.axhline(observed.mean(), color=INK, linewidth=0.7, linestyle="--", label="Share of all that rose")
    axes.plot(predicted, observed, "o-", color=BLUE, markersize=4, label="The model")
    axes.set(xlabel="Forecast probability of a rise", ylabel="Share that rose")
    style.percent_axis(axes)
    axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
    style.legend(axes)
    return figure
