"""How one symbol moves with another: static, rolling and random-walk regression, and a test of cointegration."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from walkfold.config import DiagnoseOptions, recorded
from walkfold.errors import DataError, Option
from walkfold.feeds import MarketData
from walkfold.metrics import LEVEL
from walkfold.predictors.arima import adf_lags
from walkfold.predictors.least_squares import solve
from walkfold.report import Chart, Opening, Part, Row, Section, show, show_p
from walkfold.report.charts import research as charts
from walkfold.research.study import DIAGNOSE_FILES, FEWEST_BARS, TESTED_BARS, Study
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from walkfold.predictors.pairs.posterior import Posterior

_SIGMAS = ("sigma_alpha", "sigma_beta", "sigma_noise")
_ROLLING = 120


@dataclass(frozen=True, eq=False, repr=False)
class Relation(Study):
    """What `diagnose` found for two symbols. The smoothed estimates use the whole sample, so none is a forecast.

    Attributes
    ----------
    series : pandas.DataFrame
        y and x, as `on` names them, on the bars that both have.
    static : numpy.ndarray
        Alpha and beta by least squares, then draws from their posterior under a flat prior.
    rolling : pandas.DataFrame
        Least squares on the latest 120 bars, or a quarter of them all.
    coefficients : pandas.DataFrame
        For each bin, stamped with its first bar: the posterior mean, standard deviation and 95% band.
    posterior : Posterior
        The three standard deviations, and sampled paths.
    cointegration : float
        The Engle-Granger p-value of the prices or, with `on` log-price or returns, their logs.
    """

    series: pd.DataFrame
    static: Floats
    rolling: pd.DataFrame
    coefficients: pd.DataFrame
    posterior: "Posterior"
    cointegration: float

    kind = "diagnose"
    files = DIAGNOSE_FILES

    def _figures(self) -> dict[str, Any]:
        pairs = {
            "static": dict(zip(("alpha", "beta"), self.static[0].tolist(), strict=True)),
            **dict(zip(_SIGMAS, self.posterior.sigmas.tolist(), strict=True)),
            **{name: self.coefficients[name].tolist() for name in ("alpha", "beta")},
            "std": dict(zip(_SIGMAS, self.posterior.sigma_stds.tolist(), strict=True)),
            "cointegration_pvalue": self.cointegration,
        }
        return {"pairs": pairs}

    def _opening(self) -> Opening:
        (y, x), (alpha, beta), table = self.series.columns, self.static[0], self.coefficients
        found = "are" if self.cointegration < LEVEL else "cannot be shown to be"
        moves = table["beta_low"].max() > table["beta_high"].min()
        verdict = [
            f"{y} and {x} {found} cointegrated at a fixed ratio (Engle-Granger p {show_p(self.cointegration)}).",
            f"The static fit is {y} = {alpha:.5g} + {beta:.5g} × {x}.".replace("+ -", "- "),  # noqa: RUF001
            f"Left free to move, beta runs from {table['beta'].min():.3g} to {table['beta'].max():.3g}"
            + (", so no fixed hedge describes them." if moves else ", which is within its uncertainty."),
            "These estimates use the whole sample, so they could not have been traded. Try run --model pairs.",
        ]
        sigmas, config = self.posterior.sigmas, self.config
        limits = (5 * config["alpha_step"], 5 * config["beta_step"], 0.9 * config["max_noise"])
        for sigma, limit, name in zip(sigmas, limits, ("--alpha-step", "--beta-step", "--max-noise"), strict=True):
            if sigma > limit:
                verdict.append(f"The data pushes far against the prior that {name} sets; raise it to check the fit.")
        bins = f"{len(table):,} pairs of coefficients, on {config['on'].replace('-', ' ')}"
        return self._open_with("regression", pd.DatetimeIndex(self.series.index), verdict, bins)

    def _sections(self) -> Sequence[Section]:
        labels = ("Alpha's steps", "Beta's steps", "Noise")
        figures: list[tuple[Any, ...]] = list(
            zip(labels, self.posterior.sigmas, self.posterior.sigma_stds, strict=True)
        )
        for name in ("alpha", "beta"):
            ends = self.coefficients[[name, f"{name}_std"]].iloc[[0, -1]].to_numpy()
            figures += [(f"{end} {name}", *pair) for end, pair in zip(("First", "Last"), ends, strict=True)]
        rows: list[Row] = [(label, show(mean, ".5g"), show(std, ".2g")) for label, mean, std in figures]
        return [Section(("Posterior", "Mean", "Std"), rows)]

    def _parts(self) -> Sequence[Part]:
        table, rolling = self.coefficients, self.rolling.set_index("time")
        blocks: list[Chart | Section] = [
            Chart(
                "static_fit",
                partial(charts.scatter, "One line for all time", self.series, self.static),
                "Least squares, with lines drawn from its posterior. They assume independent errors, so they are "
                "too tight where the colours form streaks.",
            ),
            Chart(
                "moving_fit",
                partial(charts.scatter, "A line that moves", self.series, self.static[:1], table),
                "The random-walk regression's lines, in the colour of their date. They use the whole sample.",
            ),
        ]
        for i, name in enumerate(("alpha", "beta")):
            lines = (self.posterior.paths[:5, :, i], self.static[0, i], rolling[name])
            caption = "Only the rolling estimate was known at the time."
            blocks.append(Chart(name, partial(charts.coefficient, name, table, *lines), caption))
        return [Part("The regression", [*blocks, *self._sections()]), self._settings()]


def relate(market: MarketData, config: DiagnoseOptions) -> Relation:
    """Regress one symbol on another, on the bars that both have.

    Parameters
    ----------
    market : MarketData
        Two symbols: y, then x.
    config : DiagnoseOptions
        With the defaults for a pair filled in by `for_symbols`.
    """
    from walkfold.predictors.pairs.posterior import Priors, Regression, posterior

    market = market.on_shared_periods().common()
    closes = pd.DataFrame(market.column("close"), market.times, market.symbols)
    series = {"price": closes, "log-price": np.log(closes), "returns": np.log(closes).diff()[1:]}[config.on or "price"]
    y, x = series.to_numpy().T
    per_bin = config.bin or 1
    if len(y) < max(FEWEST_BARS, per_bin + 1) or not np.ptp(y) * np.ptp(x) or abs(np.corrcoef(y, x)[0, 1]) > 1 - 1e-12:
        raise DataError(
            f"{' and '.join(market.symbols)}: a regression needs {FEWEST_BARS} shared bars and two bins, at prices "
            f"that vary and are not exactly in line. Give more bars, a smaller {Option('bin')} or another pair."
        )
    priors = Priors(config.alpha_step or 0, config.beta_step or 0, config.max_noise or 0)
    found = posterior(Regression.of(y, x, per_bin), priors, config.seed or 0)
    table: dict[str, Any] = {"time": series.index[::per_bin]}
    for i, name in enumerate(("alpha", "beta")):
        paths = found.paths[:, :, i]
        low, high = np.quantile(paths, [LEVEL / 2, 1 - LEVEL / 2], axis=0)
        table |= {name: found.mean[:, i], f"{name}_std": paths.std(axis=0), f"{name}_low": low, f"{name}_high": high}
    levels = closes if config.on == "price" else np.log(closes)
    return Relation(
        market=market,
        config=recorded(config),
        series=series,
        static=_static(y, x, config.seed or 0),
        rolling=_rolling(series),
        coefficients=pd.DataFrame(table),
        posterior=found,
        cointegration=_engle_granger(levels),
    )


def _static(y: Floats, x: Floats, seed: int) -> Floats:
    centred, random = x - x.mean(), np.random.default_rng(seed)
    beta = centred @ y / (centred @ centred)
    sigma = np.r_[0, np.sqrt(np.sum((y - y.mean() - beta * centred) ** 2) / random.chisquare(len(y) - 2, 50))]
    betas = beta + sigma * random.standard_normal(51) / np.sqrt(centred @ centred)
    return np.column_stack([y.mean() + sigma * random.standard_normal(51) / np.sqrt(len(y)) - betas * x.mean(), betas])


def _rolling(series: pd.DataFrame) -> pd.DataFrame:
    y, x = (series[name].rolling(min(_ROLLING, len(series) // 4)) for name in series)
    beta = y.cov(series.iloc[:, 1]) / x.var().where(x.var() > 0)
    return pd.DataFrame({"alpha": y.mean() - beta * x.mean(), "beta": beta}).dropna().rename_axis("time").reset_index()


def _engle_granger(levels: pd.DataFrame) -> float:
    from statsmodels.tsa.stattools import coint

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        y, x = levels[-TESTED_BARS:].to_numpy().T
        intercept, slope = solve(x[:, None], y).beta
        return float(coint(y, x, maxlag=adf_lags(y - intercept - slope * x, constant=False), autolag=None)[1])
