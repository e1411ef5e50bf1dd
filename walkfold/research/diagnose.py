"""Look at a series before modelling it: its season, its unit root and its autocorrelation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from walkfold.config import ConfigSource, DataOptions, DiagnoseOptions, OutputOptions, gather, recorded, takes
from walkfold.errors import DataError, Option
from walkfold.feeds import BarFrequency, Bars, MarketData, load_market
from walkfold.feeds.times import wall_times
from walkfold.metrics import LEVEL
from walkfold.predictors.arima import differences_needed, unit_root_tests
from walkfold.report import Chart, Opening, Part, Row, Section, show, show_p
from walkfold.report.answer import p_is
from walkfold.report.charts import research as charts
from walkfold.research.relation import Relation, relate
from walkfold.research.study import DIAGNOSE_FILES, FEWEST_BARS, TESTED_BARS, Study
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from walkfold.config import keywords


_HIGHEST_ORDER = 20


class _DiagnoseConfig(OutputOptions, DiagnoseOptions, DataOptions):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Study):
    """The outcome of `diagnose` for one symbol: tests of stationarity and autocorrelation.

    Attributes
    ----------
    stationarity : pandas.DataFrame
        ADF and KPSS p-values of the price, its differences and the log returns.
    order : tuple
        The suggested p, d and q for the series that `on` names.
    d : int
        The differences that the price needs.
    autocorrelation : pandas.DataFrame
        By lag: ACF, PACF, and Ljung-Box p-values up to that lag for the series and for its squares.
    decomposition : pandas.DataFrame
        The price's trend, season and remainder. It uses the whole sample, so it is no forecast.
    """

    stationarity: pd.DataFrame
    order: tuple[int, int, int]
    d: int
    autocorrelation: pd.DataFrame
    decomposition: pd.DataFrame

    kind = "diagnose"
    files = DIAGNOSE_FILES

    def _figures(self) -> dict[str, Any]:
        return {
            "stationarity": self.stationarity.set_index("series").to_dict("index"),
            "d": self.d,
            "order": self.order,
            "autocorrelation": self.autocorrelation.to_dict("list"),
        }

    def _opening(self) -> Opening:
        """Say whether the series is autocorrelated, what differencing the price needs, and which model to try."""
        # The verdict quotes the second test, which is up to lag 10, or up to the longest lag if that is shorter.
        tests = self._ljung_box()
        test = tests.iloc[min(1, len(tests) - 1)]
        is_autocorrelated = test["ljung_box"] < LEVEL
        shows = "show" if is_autocorrelated else "show no"
        needs = ("looks stationary as it is", "needs differencing once", "needs differencing twice")[self.d]
        verdict = [
            f"{self._series_name()} {shows} autocorrelation up to lag {test['lag']:.0f} "
            f"(Ljung-Box {p_is(test['ljung_box'])}).",
            f"The price {needs}, so d = {self.d}.",
            self._suggestion(is_autocorrelated),
            *self._about_later_lags(),
        ]
        if test["ljung_box_squares"] < LEVEL:
            verdict.append(
                "Volatility clusters, which makes these tests find autocorrelation more often than they should."
            )
        notes = []
        if len(self.bars) > TESTED_BARS:
            notes.append(f"Unit roots are tested on the last {TESTED_BARS:,}")
        return self._open_with("diagnostics", self.bars.times, verdict, *notes)

    def _series_name(self) -> str:
        if self.config["on"] == "returns":
            return "The log returns"
        _, d, _ = self.order
        return "The differences" if d else "The prices"

    def _suggestion(self, is_autocorrelated: bool) -> str:
        p, d, q = self.order
        if p or q:
            return (
                f"The PACF leaves its band at {_first_lags(p)}, and the ACF at {_first_lags(q)}: "
                f"try --model arima --on {self.config['on']} --order {_orders_up_to(p)},{d},{_orders_up_to(q)}."
            )
        outlook = "they suggest no order" if is_autocorrelated else "expect no model to beat a random walk"
        return f"Neither the ACF nor the PACF leaves its band at lag 1, so {outlook}."

    def _about_later_lags(self) -> list[str]:
        """Say how many lags beyond the suggested order leave the band. Only where none does is there a cut-off."""
        p, _, q = self.order
        band = _band(len(self.bars) - 1)
        later_pacf = self.autocorrelation["pacf"].iloc[max(p, 1) :].abs() > band
        later_acf = self.autocorrelation["acf"].iloc[max(q, 1) :].abs() > band
        if not later_pacf.any() and not later_acf.any():
            return ["No later lag leaves the band."] if len(later_acf) else []
        return [
            f"Of the later lags, {later_pacf.sum()} of {len(later_pacf)} leave the band in the PACF and "
            f"{later_acf.sum()} of {len(later_acf)} in the ACF, where chance accounts for one in twenty."
        ]

    def _ljung_box(self) -> pd.DataFrame:
        """Return the rows that the report shows: those of a few usual lags, and of the longest."""
        table = self.autocorrelation
        return table[table["lag"].isin([5, 10, 20, len(table)])]

    def _sections(self) -> Sequence[Section]:
        roots: list[Row] = [(name, show_p(adf), _show_kpss(kpss)) for name, adf, kpss in self.stationarity.to_numpy()]
        lags = self._ljung_box()[["lag", "ljung_box", "ljung_box_squares"]].to_numpy()
        boxes: list[Row] = [(f"Up to lag {lag:.0f}", show_p(plain), show_p(squares)) for lag, plain, squares in lags]
        return [Section(("Unit root", "ADF p", "KPSS p"), roots), Section(("Ljung-Box p", "Series", "Squares"), boxes)]

    def _parts(self) -> Sequence[Part]:
        caption = f"{self._series_name()}. A lag outside the band is significant at 5%, as one in twenty is by chance."
        by_lag = self.autocorrelation.set_index("lag")
        band = _band(len(self.bars) - 1)
        correlograms = [
            Chart(name, partial(charts.correlogram, title, by_lag[name], band), caption)
            for name, title in (("acf", "Autocorrelation (ACF)"), ("pacf", "Partial autocorrelation (PACF)"))
        ]
        text = "A low ADF p-value speaks for stationarity, and a low KPSS p-value against it."
        return [
            Part("The series", self._series_charts()),
            Part("Stationarity and autocorrelation", [*self._sections(), *correlograms], text),
            self._settings(),
        ]

    def _series_charts(self) -> list[Chart]:
        """Chart the price, its returns, their distribution and the decomposition."""
        bars = self.bars
        returns = pd.DataFrame({"Log return": np.diff(np.log(bars.close))}, bars.times[1:])
        levels = pd.DataFrame({"Price": bars.close, "Volume": bars.volume}, bars.times).dropna(axis=1, how="all")
        pieces = self.decomposition.set_index("time").rename(columns=str.capitalize)
        season = f"{self.config['decomposition'].capitalize()} season of {self.config['period']:,} bars"
        return [
            Chart(
                "price",
                partial(charts.stacked, " and ".join(levels).capitalize(), levels),
                "The closes that a backtest would use, after any adjustment.",
            ),
            Chart(
                "returns",
                partial(charts.stacked, "Returns", returns),
                "Where the width changes, volatility clusters.",
            ),
            Chart(
                "distribution",
                partial(charts.distribution, returns.to_numpy()[:, 0]),
                "Counts are on a log scale. What lies outside the curve, a normal distribution would not expect.",
            ),
            Chart(
                "decomposition",
                partial(charts.stacked, season, pieces, height=4.2),
                "Uses the whole sample. Any series yields some season, so compare its size with the remainder's.",
            ),
        ]


@takes(DataOptions, DiagnoseOptions, OutputOptions)
def diagnose(
    data: Any = None, *, config: ConfigSource = None, **options: Unpack["keywords.Diagnose"]
) -> Diagnosis | Relation:
    """Decompose one price series and test it for a unit root and autocorrelation, or regress one on a second.

    Takes the options of ``walkfold diagnose``. Files are written only if `out` is set.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.
    """
    settings = gather(_DiagnoseConfig, config, {"data": data, **options})
    Diagnosis.check_out(settings, settings.data)
    market = load_market(settings)
    if len(market.members) > 2:
        raise DataError(
            f"The data holds {len(market.members)} symbols. Pick one, or a pair, with {Option('symbols', 'Y,X')}."
        )
    settings = settings.for_symbols(len(market.members))
    # Its matrices are too thin to gain from threads, which crawl when they have to share the cores.
    with threadpool_limits(1):
        study = relate(market, settings) if len(market.members) == 2 else _diagnose(market, settings)
    return study.saved_as(settings)


def _diagnose(market: MarketData, config: _DiagnoseConfig) -> Diagnosis:
    """Identify an ARIMA order as Box and Jenkins do: d from unit-root tests, p from the PACF, and q from the ACF."""
    [bars] = market.members
    if len(bars) < FEWEST_BARS or np.ptp(np.diff(bars.close)) <= 1e-12 * bars.close.max():
        raise DataError(f"{bars.symbol}: diagnostics need at least {FEWEST_BARS} bars, at prices that vary. Give more.")
    recent = bars.close[-TESTED_BARS:]
    returns = np.diff(np.log(bars.close))
    tested = {"price": recent, "differences": np.diff(recent), "log returns": returns[-TESTED_BARS:]}
    unit_roots = [(name, *unit_root_tests(values)) for name, values in tested.items()]
    price_d = differences_needed(recent)
    if config.on == "price":
        d = price_d
        stationary = np.diff(bars.close, d)
    else:
        d = 0
        stationary = returns
    autocorrelation = _autocorrelation(stationary, config.max_lag or 0)
    band = _band(len(bars) - 1)
    p = _cut_off(autocorrelation["pacf"], band)
    q = _cut_off(autocorrelation["acf"], band)
    period = config.period or _default_period(bars)
    return Diagnosis(
        market=market,
        config=recorded(config) | {"period": period},
        stationarity=pd.DataFrame(unit_roots, columns=["series", "adf_pvalue", "kpss_pvalue"]),
        order=(p, d, q),
        d=price_d,
        autocorrelation=autocorrelation,
        decomposition=_decomposition(bars, config.decomposition or "", period),
    )


def _cut_off(correlations: pd.Series, band: float) -> int:
    """Count the lags, from the first, until one falls inside the band."""
    significant = list(takewhile(lambda value: abs(value) > band, correlations))
    return min(len(significant), _HIGHEST_ORDER)


def _first_lags(count: int) -> str:
    return "lag 1" if count == 1 else f"lags 1 to {count}"


def _orders_up_to(highest: int) -> str:
    return f"0-{highest}" if highest else "0"


def _band(size: int) -> float:
    """Return the bound within which 95% of the sample autocorrelations of white noise stay."""
    return 1.96 / math.sqrt(size)


def _show_kpss(p: float) -> str:
    """KPSS p-values come from a table that runs only from 0.01 to 0.1."""
    if p <= 0.01:
        return "<0.01"
    if p >= 0.1:
        return ">0.1"
    return show(p, ".3f")


def _autocorrelation(values: Floats, longest: int) -> pd.DataFrame:
    """Build `Diagnosis.autocorrelation`. The PACF comes from the ACF, by the Levinson-Durbin recursion."""
    from statsmodels.tsa.stattools import acf, levinson_durbin

    lags = min(longest, len(values) // 2 - 1)
    correlate = partial(acf, nlags=lags, qstat=True, result_object=True)
    correlogram = correlate(values)
    _, _, pacf, *_ = levinson_durbin(correlogram.acf, lags, isacov=True)
    squares = (values - values.mean()) ** 2
    columns = {
        "lag": np.arange(1, lags + 1),
        "acf": correlogram.acf[1:],
        "pacf": pacf[1:],
        "ljung_box": correlogram.pvalues,
        "ljung_box_squares": correlate(squares).pvalues if np.ptp(squares) else np.nan,
    }
    return pd.DataFrame(columns)


def _default_period(bars: Bars) -> int:
    """Take a season of a year, or of a day for intraday bars. Unless two fit, try a week's days, and then 2 bars."""
    frequency = BarFrequency.of(wall_times(bars.times))
    days_per_week = len(frequency.weekdays)
    season = frequency.bars_per_year
    if not frequency.daily:
        days_per_year = 365 if days_per_week == 7 else 252
        season = frequency.bars_per_year / days_per_year
    return next(period for period in (round(season), days_per_week, 2) if 2 <= period <= len(bars) // 2)


def _decomposition(bars: Bars, kind: str, period: int) -> pd.DataFrame:
    from statsmodels.tsa.seasonal import seasonal_decompose

    if len(bars) < 2 * period:
        raise DataError(
            f"{Option('period', period)} needs two whole seasons, and there are {len(bars):,} bars. Shorten it."
        )
    parts = seasonal_decompose(bars.close, kind, period=period)
    return pd.DataFrame({"time": bars.times, "trend": parts.trend, "season": parts.seasonal, "remainder": parts.resid})
