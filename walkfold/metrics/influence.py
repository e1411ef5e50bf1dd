"""How much each term of a model matters, on one scale."""

import re

import numpy as np
import pandas as pd

from walkfold.features.shuffling import OWN_LAGS
from walkfold.metrics.summary import Record
from walkfold.validators.refit import IMPORTANCE

# One factor of a term such as lag1^2*lag2. ARIMA's past errors are about as large as the past returns.
_OWN_LAG = re.compile(r"(?:lag|ar|ma)(\d+)(?:\^(\d+))?")
_PEER_LAG = re.compile(r"(.+) lag\d+")


def importances(record: Record) -> pd.DataFrame:
    """Return the permutation importances, shape (n_fits, n_terms). It is empty where none was measured."""
    is_importance = [term for term in record.coefficients["term"].unique() if term.startswith(IMPORTANCE)]
    table = _by_fit(record, is_importance).rename(columns=lambda term: term.removeprefix(IMPORTANCE))
    if _is_on_price(record):
        return table.drop(columns=OWN_LAGS, errors="ignore")
    return table


def shares(record: Record) -> pd.DataFrame:
    """Return each term's share of a linear model's forecast, shape (n_fits, n_terms).

    A term's effect is the size of its coefficient times its standard deviation, so that units do not matter. The
    table is empty for a model of its own lags alone, and for a result that does not know its features' deviations.
    """
    config = record.summary.config
    has_features = "features" in config or "inputs" in config
    if not (record.summary.feature_stds if has_features else config.get("cross_lags")):
        return pd.DataFrame()
    stds = _term_stds(record)
    # A lag that a refit did not choose has no effect there.
    effects = _by_fit(record, list(stds)).fillna(0).abs() * pd.Series(stds)
    return effects.div(effects.sum(axis=1), axis=0).dropna()


def _by_fit(record: Record, terms: list[str]) -> pd.DataFrame:
    rows = record.coefficients[record.coefficients["term"].isin(terms)]
    return rows.pivot_table(values="value", index=["time", "symbol"], columns="term")


def _is_on_price(record: Record) -> bool:
    """On price the own lags set the level of the forecast, and would dwarf every other term."""
    return record.summary.config.get("on") == "price"


def _term_stds(record: Record) -> dict[str, float]:
    """Return the standard deviation of each term that varies: features, other symbols' lags and own lags."""
    feature_stds = record.summary.feature_stds
    symbols = record.forecasts["symbol"]
    returns = np.log(record.forecasts["close"]).groupby(symbols).diff()
    return_stds = returns.groupby(symbols).std()
    stds = {}
    for term in record.coefficients["term"].unique():
        peer_lag = _PEER_LAG.fullmatch(term)
        factors = [_OWN_LAG.fullmatch(factor) for factor in term.split("*")]
        if term in feature_stds:
            stds[term] = feature_stds[term]
        elif peer_lag and peer_lag[1] in return_stds:
            stds[term] = return_stds[peer_lag[1]]
        elif all(factors) and not _is_on_price(record):
            product = 1.0
            for lag, power in (factor.groups("1") for factor in factors if factor):
                product *= returns.groupby(symbols).shift(int(lag)) ** int(power)
            stds[term] = pd.Series(product).groupby(symbols).std().median()
    return {term: std for term, std in stds.items() if np.isfinite(std)}
