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
            The number of each one's date, from 0 and never falling.
        """
        counts = np.bincount(dates)
        f, y = (_ranks(values, dates, counts) - (counts[dates] - 1) / 2 for values in (forecast, actual))
        spreads = np.sqrt(np.bincount(dates, f * f) * np.bincount(dates, y * y))
        cells = dates * _GROUPS + ((f / counts[dates] + 0.5) * _GROUPS).astype(np.int64)
        # A mean of log returns would favour the calm symbols, though holding them earns no more.
        sums = np.bincount(cells, np.expm1(actual), len(counts) * _GROUPS).reshape(-1, _GROUPS)
        sizes = np.bincount(cells, minlength=len(counts) * _GROUPS).reshape(-1, _GROUPS)
        whole = sizes.all(axis=1)
        quintiles = (sums[whole] / sizes[whole]).mean(axis=0).tolist() if whole.any() else None
        return cls(np.bincount(dates, f * y) / np.where(spreads > 0, spreads, np.nan), quintiles, f)

    @property
    def _defined(self) -> Floats:
        return self.correlations[np.isfinite(self.correlations)]

    @property
    def mean(self) -> float | None:
        return float(self._defined.mean()) if len(self._defined) else None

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
        return cosine_t_value(self._defined, max(ahead, lifetime))


def _ranks(values: Floats, dates: Ints, counts: Ints) -> Floats:
    """Rank values within their dates, from 0. Equal ones share the mean of their ranks."""
    firsts = counts.cumsum() - counts
    places = np.arange(len(values)) - firsts[dates]
    table = np.full((len(counts), counts.max(initial=0)), np.inf)
    table[dates, places] = values
    order = table.argsort(axis=1)[dates, places] + firsts[dates]
    starts = np.flatnonzero((np.diff(values[order], prepend=np.nan) != 0) | (places == 0))
    lengths, ranks = np.diff(starts, append=len(values)), np.empty(len(values))
    ranks[order] = (places[starts] + (lengths - 1) / 2).repeat(lengths)
    return ranks
