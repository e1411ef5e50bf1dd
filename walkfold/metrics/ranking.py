"""How well the forecasts of one date put its symbols in order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from walkfold.metrics.significance import cosine_t_value
from walkfold.utils.arrays import Floats, Ints

_GROUPS = 5


@dataclass(frozen=True, eq=False)
class Ranking:
    """Forecasts against outcomes, date by date.

    Attributes
    ----------
    correlations : numpy.ndarray
        Each date's Spearman correlation. It is NaN where the forecasts, or the outcomes, are all the same.
    quintiles : list of float or None
        The mean simple return of each fifth of the forecasts, lowest first: within a date, and then over the dates on
        which all five have a symbol. Equal forecasts stay together.
    forecast_ranks : numpy.ndarray
        Each forecast's rank, less the middle one of its date.
    """

    correlations: Floats
    quintiles: list[float] | None
    forecast_ranks: Floats

    @classmethod
    def of(cls, forecast: Floats, actual: Floats, dates: Ints) -> "Ranking":
        """Rank the forecasts and the outcomes of each date.

        Parameters
        ----------
        dates : numpy.ndarray
            Each row's date, numbered from 0 in ascending order.
        """
        counts = np.bincount(dates)
        forecast_ranks = _centred_ranks(forecast, dates, counts)
        actual_ranks = _centred_ranks(actual, dates, counts)
        norms = np.sqrt(np.bincount(dates, forecast_ranks**2) * np.bincount(dates, actual_ranks**2))
        correlations = np.bincount(dates, forecast_ranks * actual_ranks) / np.where(norms > 0, norms, np.nan)
        return cls(correlations, _quintile_returns(forecast_ranks, actual, dates, counts), forecast_ranks)

    @property
    def _finite_correlations(self) -> Floats:
        return self.correlations[np.isfinite(self.correlations)]

    @property
    def mean(self) -> float | None:
        correlations = self._finite_correlations
        return float(correlations.mean()) if len(correlations) else None

    def t_value(self, series: Iterable[Ints], ahead: int) -> float | None:
        """Return the t-value of the `mean`. Dates with shared outcomes or much the same ranks count as one.

        Parameters
        ----------
        series : iterable of numpy.ndarray
            The row numbers of each symbol.
        """
        ranks = self.forecast_ranks
        squared_changes = sum(float(np.sum(np.diff(ranks[rows]) ** 2)) for rows in series)
        # This is 1 / (1 - autocorrelation): about how many dates a ranking lasts.
        lifetime = 2 * float(np.sum(ranks**2)) / squared_changes if squared_changes else math.inf
        return cosine_t_value(self._finite_correlations, max(ahead, lifetime))


def _quintile_returns(forecast_ranks: Floats, actual: Floats, dates: Ints, counts: Ints) -> list[float] | None:
    """Return the mean simple return of each fifth of the forecasts, over the dates on which no fifth is empty."""
    # Each row's place in a flattened table of shape (n_dates, 5).
    cells = dates * _GROUPS + ((forecast_ranks / counts[dates] + 0.5) * _GROUPS).astype(np.int64)
    n_cells = len(counts) * _GROUPS
    # A mean of log returns would favour the calm symbols, though holding them earns no more.
    sums = np.bincount(cells, np.expm1(actual), n_cells).reshape(-1, _GROUPS)
    sizes = np.bincount(cells, minlength=n_cells).reshape(-1, _GROUPS)
    is_complete = sizes.all(axis=1)
    if not is_complete.any():
        return None
    means: list[float] = (sums[is_complete] / sizes[is_complete]).mean(axis=0).tolist()
    return means


def _centred_ranks(values: Floats, dates: Ints, counts: Ints) -> Floats:
    """Return each value's rank within its date, less the middle rank of that date."""
    return np.asarray(_ranks(values, dates, counts) - (counts[dates] - 1) / 2)


def _ranks(values: Floats, dates: Ints, counts: Ints) -> Floats:
    """Rank values within their dates, from 0. Ties share the mean of their ranks.

    The values are laid out with a row for each date, padded with infinity, so that one call sorts every date.
    """
    first_rows = counts.cumsum() - counts
    places = np.arange(len(values)) - first_rows[dates]
    table = np.full((len(counts), counts.max(initial=0)), np.inf)
    table[dates, places] = values
    order = table.argsort(axis=1)[dates, places] + first_rows[dates]
    # In that order, a run of ties begins wherever the value or the date changes.
    tie_starts = np.flatnonzero((np.diff(values[order], prepend=np.nan) != 0) | (places == 0))
    tie_lengths = np.diff(tie_starts, append=len(values))
    ranks = np.empty(len(values))
    ranks[order] = (places[tie_starts] + (tie_lengths - 1) / 2).repeat(tie_lengths)
    return ranks
