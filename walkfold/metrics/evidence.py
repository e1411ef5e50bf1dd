"""How far a run's figures can be told from luck."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.metrics import significance
from walkfold.metrics.performance import ratio
from walkfold.metrics.ranking import Ranking
from walkfold.metrics.relative import ExcessReturns, regress_on_market
from walkfold.metrics.significance import LEVEL
from walkfold.utils.arrays import Floats, Ints

Interval = tuple[float, float]
# With several symbols, skill can show over time or in the cross-section, so each test gets half of the level.
_LEVEL_OF_TWO = LEVEL / 2


@dataclass(frozen=True)
class CrossSection:
    """Tests of whether the forecasts of a date pick the better symbols. The market's own move plays no part in them.

    They trade a book that holds each symbol by how far its forecast is from the mean of its date.

    Attributes
    ----------
    found : bool
        Whether `pvalue` is below 2.5% and, where every symbol survives to the last date, `timing` below 5%.
    pvalue : float or None
        That the book earns nothing, or nothing beyond its beta: the larger of the two one-sided p-values.
    timing : float or None
        That it gains nothing by changing its weights. Only this test allows for symbols that were picked in hindsight.
    """

    found: bool
    pvalue: float | None
    timing: float | None

    @property
    def earns(self) -> bool:
        """Whether the book earns more than chance would."""
        return self.pvalue is not None and self.pvalue < _LEVEL_OF_TWO


@dataclass(frozen=True)
class Skill:
    """Tests of the forecasts of the next bar's log return, as p-values.

    Attributes
    ----------
    found : bool
        Whether both Clark-West tests and `timing` reject at 5%. With several symbols they must at 2.5%, unless
        `cross_section` is found.
    clark_west : float or None
        Against the window's mean, so that drift is not skill.
    clark_west_naive : float or None
        Against no change. A model that does not nest the mean can beat it merely by being less noisy.
    diebold_mariano : float or None
        Equal accuracy with no change. It is biased against larger models, so it does not judge skill.
    pesaran_timmermann : float or None
        None for a portfolio, whose signs are not independent.
    coverage : dict
        The share of outcomes within the 50%, 80% and 95% forecast intervals.
    timing : float or None
        That the forecasts do not move with the outcomes. A constant near the true drift passes both Clark-West tests.
    r2_oos : float or None
        One less the forecasts' squared error over that of the window's mean. Skill can come with a negative one.
    tradable : bool or None
        Whether skill is `found`, and holds for the traded forecast of the return from one fill to the next.
    tradable_pvalue : float or None
        The largest p-value of the three tests on that return.
    cross_section, traded_cross_section : CrossSection or None
        With several symbols, the tests among them: from close to close, and from fill to fill.
    rank_ic : float or None
        With several symbols, the mean over dates of the Spearman correlation of their forecasts with their outcomes.
    rank_ic_t : float or None
        Its t-value, allowing for ranks that change slowly and outcomes that overlap.
    quintile_returns : list of float or None
        With five symbols or more, the mean simple return of each fifth of a date's forecasts, lowest first.
    """

    found: bool
    clark_west: float | None
    clark_west_naive: float | None
    diebold_mariano: float | None
    pesaran_timmermann: float | None
    coverage: dict[str, float] = field(default_factory=dict)
    timing: float | None = None
    r2_oos: float | None = None
    tradable: bool | None = None
    tradable_pvalue: float | None = None
    rank_ic: float | None = None
    rank_ic_t: float | None = None
    quintile_returns: list[float] | None = None
    cross_section: CrossSection | None = None
    traded_cross_section: CrossSection | None = None

    @property
    def pvalue(self) -> float | None:
        """The largest p-value of the three tests of each symbol's own forecasts."""
        return _largest([self.clark_west, self.clark_west_naive, self.timing])

    @classmethod
    def of(cls, forecasts: pd.DataFrame, ahead: int, all_survive: bool) -> "Skill":
        """Test the forecasts whose outcome is known. `coverage` is left empty.

        Parameters
        ----------
        forecasts : pandas.DataFrame
            Laid out as forecasts.csv, with the return from fill to fill as ``traded_actual``.
        all_survive : bool
            Whether every symbol lasts to the end of the run.
        """
        by_bar = _bar_by_bar(forecasts, ahead)
        traded = _Scored.of(by_bar, "traded_forecast", "traded_actual")
        tradable_pvalue = _largest(traded.pvalues(ahead))
        traded_cross_section = traded.cross_section(ahead, all_survive)
        # In a long run, these arrays take much memory.
        del traded

        scored = _Scored.of(forecasts, "forecast", "actual")
        scored_by_bar = scored if ahead == 1 else _Scored.of(by_bar, "forecast", "actual")
        against_mean, against_zero, timing = scored_by_bar.pvalues(ahead)
        cross_section = scored_by_bar.cross_section(ahead, all_survive)
        has_skill = _shows_skill(_largest([against_mean, against_zero, timing]), cross_section)

        actual, forecast, window_mean, dates, symbol_rows = scored
        rank_ic = rank_ic_t = quintile_returns = None
        if dates is not None:
            ranking = Ranking.of(forecast, actual, dates)
            rank_ic = ranking.mean
            rank_ic_t = ranking.t_value(symbol_rows, ahead)
            quintile_returns = ranking.quintiles
        pesaran_timmermann = None
        if dates is None and ahead == 1:
            # The test assumes independent signs, which neither several symbols nor overlapping outcomes have.
            pesaran_timmermann = significance.pesaran_timmermann(actual, forecast)
        error_ratio = ratio(float(np.sum((actual - forecast) ** 2)), float(np.sum((actual - window_mean) ** 2)))
        return cls(
            found=has_skill,
            clark_west=against_mean,
            clark_west_naive=against_zero,
            diebold_mariano=significance.diebold_mariano(actual, forecast, np.zeros(len(actual)), dates, 2 * ahead),
            pesaran_timmermann=pesaran_timmermann,
            timing=timing,
            r2_oos=None if error_ratio is None else 1 - error_ratio,
            tradable=has_skill and _shows_skill(tradable_pvalue, traded_cross_section),
            tradable_pvalue=tradable_pvalue,
            rank_ic=rank_ic,
            rank_ic_t=rank_ic_t,
            quintile_returns=quintile_returns,
            cross_section=cross_section,
            traded_cross_section=traded_cross_section,
        )


def _shows_skill(pvalue: float | None, cross_section: CrossSection | None) -> bool:
    if cross_section is None:
        return pvalue is not None and pvalue < LEVEL
    return cross_section.found or (pvalue is not None and pvalue < _LEVEL_OF_TWO)


class _Scored(NamedTuple):
    """The forecasts whose outcome is known, as arrays of shape (n_rows,).

    Attributes
    ----------
    dates : numpy.ndarray or None
        Each row's date, numbered from 0. None if no two rows share one, as with a single symbol.
    symbol_rows : list of numpy.ndarray
        The row numbers of each symbol.
    """

    actual: Floats
    forecast: Floats
    window_mean: Floats
    dates: Ints | None
    symbol_rows: list[Ints]

    @classmethod
    def of(cls, table: pd.DataFrame, forecast_column: str, actual_column: str) -> "_Scored":
        actual = table[actual_column].to_numpy()
        forecast = table[forecast_column].to_numpy()
        window_mean = table["window_mean"].to_numpy()
        rows: Any = ~np.isnan(actual + forecast + window_mean)
        count = rows.sum()
        if rows[:count].all():
            # Usually only the last outcomes are missing, and unlike a mask, a slice copies nothing.
            rows = slice(count)
        symbol_codes, _ = pd.factorize(table["symbol"])
        instants = pd.DatetimeIndex(table["time"]).asi8
        dates = None
        if np.any(np.diff(instants) == 0):
            instants = instants[rows]
            dates = np.cumsum(np.diff(instants, prepend=instants[:1]) != 0)
        symbol_rows = _rows_by_code(symbol_codes[rows])
        return cls(actual[rows], forecast[rows], window_mean[rows], dates, symbol_rows)

    def pvalues(self, reach: int) -> list[float | None]:
        """Test against the window's mean, against no change, and for timing."""
        no_change = np.zeros(len(self.actual))
        return [
            significance.clark_west(self.actual, self.forecast, self.window_mean, self.dates, reach),
            significance.clark_west(self.actual, self.forecast, no_change, self.dates, reach),
            significance.timing(self.actual, self.forecast, self.symbol_rows, self.dates, reach),
        ]

    def cross_section(self, reach: int, all_survive: bool) -> CrossSection | None:
        """Test a long-short book whose weights are the forecasts less their date's mean, at a gross exposure of 1.

        The book needs a positive mean return as well as alpha, since a market of few symbols biases betas. Where every
        symbol survives, it needs timing too, since fixed weights may only profit from the choice of survivors.
        """
        dates = self.dates
        if dates is None or not len(dates):
            return None
        counts = np.bincount(dates)
        mean_forecasts = np.bincount(dates, self.forecast) / counts
        views = self.forecast - mean_forecasts[dates]
        gross = np.bincount(dates, np.abs(views))
        # Equal forecasts differ from their mean by rounding alone.
        has_views = gross > 1e-9 * np.bincount(dates, np.abs(self.forecast))
        weights = views / np.where(has_views, gross, np.inf)[dates]

        returns = np.expm1(self.actual)
        market = np.bincount(dates, returns) / counts
        book_returns = np.bincount(dates, weights * returns).astype(np.float64)
        _, alpha_terms = regress_on_market(book_returns, market)
        mean_pvalue = significance.mean_pvalue(book_returns, reach=reach)
        alpha_pvalue = significance.mean_pvalue(alpha_terms, reach=reach)
        timing = significance.timing(returns - market[dates], weights, self.symbol_rows, dates, reach)

        tests = CrossSection(found=False, pvalue=_largest([mean_pvalue, alpha_pvalue]), timing=timing)
        is_timed = timing is not None and timing < LEVEL
        return replace(tests, found=tests.earns and (is_timed or not all_survive))


def _rows_by_code(codes: Ints) -> list[Ints]:
    """Return the row numbers of each distinct code, in ascending order."""
    if not len(codes):
        return []
    # NumPy sorts small integer types by radix, which is much faster.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _bar_by_bar(forecasts: pd.DataFrame, ahead: int) -> pd.DataFrame:
    """Set each bar's return against the mean of the forecasts that cover it, as Hodrick (1992) does.

    The sums that the tests take are the same, but their terms no longer overlap, so their standard errors hold.
    """
    if ahead == 1:
        return forecasts
    by_symbol = forecasts.groupby("symbol", sort=False)
    expected = by_symbol[["forecast", "traded_forecast", "window_mean"]]
    covering = expected.transform(lambda column: column.rolling(ahead, min_periods=1).mean() / ahead)
    next_returns = np.log(by_symbol["close"].shift(-1) / forecasts["close"])
    return forecasts.assign(**covering, actual=next_returns)


def _largest(pvalues: list[float | None]) -> float | None:
    """Return the p-value of a claim that needs every test to reject: the largest, or None if any is undefined."""
    defined = [pvalue for pvalue in pvalues if pvalue is not None]
    return max(defined) if len(defined) == len(pvalues) else None


@dataclass(frozen=True)
class Selection:
    """The trials that a run is one of: the distinct settings that have been tried on its prices.

    Attributes
    ----------
    trials : int
        How many there are, with the run itself.
    found : bool
        Whether the run's conclusion, which allows for them, is ``edge``.
    effective_trials : int or None
        How many independent ones would give luck the same chance. None stands for all of them.
    """

    trials: int
    found: bool
    effective_trials: int | None = None


@dataclass(frozen=True)
class Confidence:
    """The uncertainty of the yearly Sharpe ratio. Only `selection` allows for its having been picked from many.

    Attributes
    ----------
    sharpe_interval, over_holding_interval : tuple or None
        95% bootstrap intervals for the Sharpe ratio, and for it less that of holding.
    probabilistic_sharpe : float or None
        The confidence that the true ratio is above zero, allowing for skew and fat tails.
    selection : Selection or None
        The trials on the same prices. None where none are counted: in your own Cerebro, and on paper.
    """

    sharpe_interval: Interval | None = None
    over_holding_interval: Interval | None = None
    probabilistic_sharpe: float | None = None
    selection: Selection | None = None

    @classmethod
    def of(cls, excess: ExcessReturns) -> "Confidence":
        """Resample a run's returns. Every figure is None if they are too few, or constant."""
        returns = excess.strategy
        if len(returns) < significance.FEWEST or returns.std() < 1e-14:
            return cls()
        draws = significance.bootstrap_sharpes(np.array([returns, excess.benchmark]), reach=excess.ahead)
        strategy, benchmark = draws * math.sqrt(excess.bars_per_year)
        sharpe = float(returns.mean() / returns.std(ddof=1))
        skew, kurtosis = significance.shape(returns)
        return cls(
            sharpe_interval=_percentile_interval(strategy),
            over_holding_interval=_percentile_interval(strategy - benchmark),
            probabilistic_sharpe=significance.probabilistic_sharpe(sharpe, len(returns), skew, kurtosis),
        )


def _percentile_interval(draws: Floats) -> Interval:
    low, high = np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)
