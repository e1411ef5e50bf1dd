"""How one symbol moves with another: static, rolling and random-walk regression, and a test of cointegration."""

import warnings
from collections.abc import Mapping, Sequence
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
from walkfold.report import Chart, Opening, Part, Row, Section, show
from walkfold.report.answer import p_is
from walkfold.report.charts import research as charts
from walkfold.research.study import DIAGNOSE_FILES, FEWEST_BARS, TESTED_BARS, Study
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from walkfold.predictors.pairs.posterior import Posterior

_SIGMAS = ("sigma_alpha", "sigma_beta", "sigma_noise")
_ROLLING = 120
_STATIC_DRAWS = 50
_SHOWN_PATHS = 5
_MEANINGS = {
    "Alpha": "The intercept of the regression of the first symbol on the second.",
    "Beta": "The slope of that regression: how far the first symbol moves when the second moves by 1.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Relation(Study):
    """The outcome of `diagnose` for two symbols: how one moves with the other.

    The smoothed estimates use the whole sample, so none is a forecast.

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
        """Say whether the pair is cointegrated, what the static fit is, and whether beta moves beyond its band."""
        y, x = self.series.columns
        alpha, beta = self.static[0]
        table = self.coefficients
        are = "are" if self.cointegration < LEVEL else "cannot be shown to be"
        beta_moves = table["beta_low"].max() > table["beta_high"].min()
        meaning = "so no fixed hedge describes them" if beta_moves else "which is within its uncertainty"
        verdict = [
            f"{y} and {x} {are} cointegrated at a fixed ratio (Engle-Granger {p_is(self.cointegration)}).",
            f"The static fit is {y} = {alpha:.5g} + {beta:.5g} × {x}.".replace("+ -", "- "),  # noqa: RUF001
            f"Left free to move, beta runs from {table['beta'].min():.3g} to {table['beta'].max():.3g}, {meaning}.",
            "These estimates use the whole sample, so they could not have been traded. Try run --model pairs.",
            *self._prior_warnings(),
        ]
        bins = f"{len(table):,} pairs of coefficients, on {self.config['on'].replace('-', ' ')}"
        return self._open_with("regression", pd.DatetimeIndex(self.series.index), verdict, bins)

    def _meanings(self) -> Mapping[str, str]:
        return _MEANINGS

    def _prior_warnings(self) -> list[str]:
        """Warn of a step that is far out in the tail of its prior, or of noise that is close to its cap."""
        limits = {
            "--alpha-step": 5 * self.config["alpha_step"],
            "--beta-step": 5 * self.config["beta_step"],
            "--max-noise": 0.9 * self.config["max_noise"],
        }
        return [
            f"The data pushes far against the prior that {flag} sets; raise it to check the fit."
            for sigma, (flag, limit) in zip(self.posterior.sigmas, limits.items(), strict=True)
            if sigma > limit
        ]

    def _sections(self) -> Sequence[Section]:
        labels = ("Alpha's steps", "Beta's steps", "Noise")
        figures: list[tuple[Any, ...]] = list(
            zip(labels, self.posterior.sigmas, self.posterior.sigma_stds, strict=True)
        )
        for name in ("alpha", "beta"):
            means = self.coefficients[name]
            stds = self.coefficients[f"{name}_std"]
            figures.append((f"First {name}", means.iloc[0], stds.iloc[0]))
            figures.append((f"Last {name}", means.iloc[-1], stds.iloc[-1]))
        rows: list[Row] = [(label, show(mean, ".5g"), show(std, ".2g")) for label, mean, std in figures]
        return [Section(("Posterior", "Mean", "Std"), rows)]

    def _parts(self) -> Sequence[Part]:
        """Lay out the page: the static and the moving fit as scatter plots, then each coefficient over time."""
        table = self.coefficients
        rolling = self.rolling.set_index("time")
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
        least_squares = self.static[0]
        for column, name in enumerate(("alpha", "beta")):
            paths = self.posterior.paths[:_SHOWN_PATHS, :, column]
            draw = partial(charts.coefficient, name, table, paths, least_squares[column], rolling[name])
            blocks.append(Chart(name, draw, "Only the rolling estimate was known at the time."))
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
    log_closes = np.log(closes)
    choices = {"price": closes, "log-price": log_closes, "returns": log_closes.diff()[1:]}
    series = choices[config.on or "price"]
    y, x = series.to_numpy().T
    per_bin = config.bin or 1
    if len(y) < max(FEWEST_BARS, per_bin + 1) or _is_degenerate(y, x):
        raise DataError(
            f"{' and '.join(market.symbols)}: a regression needs {FEWEST_BARS} shared bars and two bins, at prices "
            f"that vary and are not exactly in line. Give more bars, a smaller {Option('bin')} or another pair."
        )
    priors = Priors(config.alpha_step or 0, config.beta_step or 0, config.max_noise or 0)
    seed = config.seed or 0
    fitted = posterior(Regression.of(y, x, per_bin), priors, seed)
    levels = closes if config.on == "price" else log_closes
    return Relation(
        market=market,
        config=recorded(config),
        series=series,
        static=_static(y, x, seed),
        rolling=_rolling(series),
        coefficients=_coefficients(fitted, series.index[::per_bin]),
        posterior=fitted,
        cointegration=_engle_granger(levels),
    )


def _is_degenerate(y: Floats, x: Floats) -> bool:
    """Tell whether either series is constant, or the two lie exactly on a line."""
    if np.ptp(y) == 0 or np.ptp(x) == 0:
        return True
    return bool(abs(np.corrcoef(y, x)[0, 1]) > 1 - 1e-12)


def _coefficients(fitted: "Posterior", bin_starts: pd.Index) -> pd.DataFrame:
    table: dict[str, Any] = {"time": bin_starts}
    for column, name in enumerate(("alpha", "beta")):
        paths = fitted.paths[:, :, column]
        low, high = np.quantile(paths, [LEVEL / 2, 1 - LEVEL / 2], axis=0)
        table[name] = fitted.mean[:, column]
        table[f"{name}_std"] = paths.std(axis=0)
        table[f"{name}_low"] = low
        table[f"{name}_high"] = high
    return pd.DataFrame(table)


def _static(y: Floats, x: Floats, seed: int) -> Floats:
    """Return alpha and beta by least squares, then draws from their posterior under a flat prior, shape (n_rows, 2).

    The noise variance is drawn from its scaled inverse chi-squared posterior. Given that, the slope and the line's
    height at the mean of x are independent normals.
    """
    random = np.random.default_rng(seed)
    centred = x - x.mean()
    beta = centred @ y / (centred @ centred)
    squared_residuals = np.sum((y - y.mean() - beta * centred) ** 2)
    drawn_sigmas = np.sqrt(squared_residuals / random.chisquare(len(y) - 2, _STATIC_DRAWS))
    # With no noise, the first row is the least-squares fit itself.
    sigmas = np.r_[0, drawn_sigmas]
    betas = beta + sigmas * random.standard_normal(len(sigmas)) / np.sqrt(centred @ centred)
    heights = y.mean() + sigmas * random.standard_normal(len(sigmas)) / np.sqrt(len(y))
    return np.column_stack([heights - betas * x.mean(), betas])


def _rolling(series: pd.DataFrame) -> pd.DataFrame:
    """Fit least squares on a trailing window, leaving out windows in which x stands still."""
    y, x = (series[name] for name in series)
    window = min(_ROLLING, len(series) // 4)
    variance = x.rolling(window).var()
    beta = y.rolling(window).cov(x) / variance.where(variance > 0)
    alpha = y.rolling(window).mean() - beta * x.rolling(window).mean()
    return pd.DataFrame({"alpha": alpha, "beta": beta}).dropna().rename_axis("time").reset_index()


def _engle_granger(levels: pd.DataFrame) -> float:
    """Return the p-value of the Engle-Granger test, at the lags that `adf_lags` chooses for the residuals."""
    from statsmodels.tsa.stattools import coint

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        y, x = levels[-TESTED_BARS:].to_numpy().T
        intercept, slope = solve(x[:, None], y).beta
        lags = adf_lags(y - intercept - slope * x, constant=False)
        _, pvalue, _ = coint(y, x, maxlag=lags, autolag=None)
        return float(pvalue)
