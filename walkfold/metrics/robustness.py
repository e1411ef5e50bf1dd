"""What a run's alpha depends on: costs, the prices of fills, and artefacts in the data."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from walkfold.execution.blotter import STOPS
from walkfold.feeds.times import are_dates
from walkfold.metrics.performance import ratio
from walkfold.metrics.positions import units_held
from walkfold.metrics.relative import ExcessReturns
from walkfold.metrics.significance import FEWEST, LEVEL, mean_pvalue, recursively_demeaned
from walkfold.utils.arrays import Floats

if TYPE_CHECKING:
    from walkfold.metrics.account import Account


@dataclass(frozen=True)
class Robustness:
    """Alpha under other assumptions, as one-sided p-values, and the signs of an artefact.

    All but the first two are measured only for a run whose own alpha is significant at 5%.

    Attributes
    ----------
    before_costs : float or None
        Without commission, slippage and borrow.
    at_deciding_close : float or None
        The same, had each order also filled at the close that decided it.
    stops_at_close : float or None
        Had each stop filled at its bar's close. None without stops.
    without_extra_interest : float or None
        Had cash earned the risk-free rate. None where it earned nothing.
    autocorrelation : float or None
        That of the traded symbols' returns with those one bar earlier, weighted by each one's profit. For
        returns that were made elsewhere it is their own, and is always measured.
    half_spread_bps : float or None
        For intraday bars, Roll's estimate from the same figures. It is 0 where prices show no bounce.
    average_weights_share : float or None
        Where every symbol survives, the share of alpha that holding each at its average weight would have earned.
    weights_timing : float or None
        The p-value that changing those weights gained nothing.
    run_causes : list of str
        For returns that were taken from a run, what its own books gave cause to suspect.
    """

    before_costs: float | None = None
    at_deciding_close: float | None = None
    stops_at_close: float | None = None
    without_extra_interest: float | None = None
    autocorrelation: float | None = None
    half_spread_bps: float | None = None
    average_weights_share: float | None = None
    weights_timing: float | None = None
    run_causes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, account: "Account", excess: ExcessReturns) -> "Robustness":
        """Test a run's alpha again. Positions stay as they were, and only the money that they made changes."""
        fills = account.fills
        if not account.has_books:
            return cls(autocorrelation=_autocorrelation(excess.strategy))
        if fills.empty or len(excess.strategy) < FEWEST:
            return cls()
        checks = _Checks(account, excess)
        costs = checks.by_bar(fills["commission"] + fills["slippage"]) + account.valuations["borrow"].to_numpy()
        before_costs = checks.pvalue_with(costs)
        at_deciding_close = checks.pvalue_with(costs + checks.by_bar(fills["delay"]))

        pvalue = excess.alpha_pvalue()
        if pvalue is None or pvalue >= LEVEL:
            return cls(before_costs, at_deciding_close)

        autocorrelation, half_spread_bps = checks.serial_dependence()
        if are_dates(checks.times):
            half_spread_bps = None
        average_weights_share = weights_timing = None
        if account.all_survive:
            average_weights_share, weights_timing = checks.average_weights()
        return cls(
            before_costs=before_costs,
            at_deciding_close=at_deciding_close,
            stops_at_close=checks.with_stops_at_close(),
            without_extra_interest=checks.without_extra_interest(),
            autocorrelation=autocorrelation,
            half_spread_bps=half_spread_bps,
            average_weights_share=average_weights_share,
            weights_timing=weights_timing,
        )


class _Checks:
    """The checks behind `Robustness`, on one account. Return ``t`` runs from close ``t`` to close ``t + 1``."""

    def __init__(self, account: "Account", excess: ExcessReturns) -> None:
        self._account = account
        self._excess = excess
        self._bars = len(excess.strategy)
        self._equity = account.valuations["equity"].to_numpy()[: self._bars]
        self._symbols = pd.Index(account.priced or account.symbols)[: account.closes.shape[1]]
        self.times = pd.DatetimeIndex(account.valuations["time"])
        self._fill_rows = self.times.searchsorted(account.fills["time"])

    def by_bar(self, amounts: pd.Series) -> Floats:
        """Add up an amount for each fill into one for each close."""
        return np.bincount(self._fill_rows, amounts, len(self.times)).astype(np.float64)

    def pvalue_with(self, gains: Floats) -> float | None:
        """Test alpha, had the account made this much more money by each close."""
        returns = self._excess.strategy + gains[1 : self._bars + 1] / self._equity
        return replace(self._excess, strategy=returns).alpha_pvalue()

    def with_stops_at_close(self) -> float | None:
        """Test alpha, had each stop filled at its bar's close.

        A bar does not show whether its price passed through a stop's level or jumped over it, but its close is real.
        """
        fills = self._account.fills
        columns = self._symbols.get_indexer_for(fills["symbol"])
        is_stop = fills["reason"].isin(STOPS) & (columns >= 0)
        if not is_stop.any():
            return None
        units = np.sign(fills["size"]) * fills["value"] / fills["price"]
        closes = self._account.closes[self._fill_rows, columns]
        gains = units * (fills["price"] - closes) - fills["slippage"]
        return self.pvalue_with(self.by_bar(gains.where(is_stop, 0.0)))

    def without_extra_interest(self) -> float | None:
        """Test alpha, had cash earned the risk-free rate. Anything more is a steady gain, which passes for alpha."""
        valuations = self._account.valuations
        if valuations["interest"].sum() <= 0:
            return None
        due = (valuations["cash"] * valuations["risk_free"]).shift() / self._excess.bars_per_year
        return self.pvalue_with((due - valuations["interest"]).to_numpy())

    def serial_dependence(self) -> tuple[float | None, float | None]:
        """Return the autocorrelation and Roll's half spread, as profit-weighted means over the profitable symbols."""
        profits = self._account.trades.groupby("symbol")["net"].sum().reindex(self._symbols)
        estimates = []
        weights = []
        for closes, profit in zip(self._account.closes.T, profits, strict=True):
            returns = np.diff(np.log(closes[closes > 0]))
            if profit > 0 and len(returns) >= FEWEST and returns.std() > 0:
                estimates.append(_serial_dependence(returns))
                weights.append(profit)
        if not estimates:
            return None, None
        autocorrelation, half_spread_bps = np.average(estimates, axis=0, weights=weights)
        return float(autocorrelation), float(half_spread_bps)

    def average_weights(self) -> tuple[float | None, float | None]:
        """Return the share of alpha that the symbols' average weights earned, and the p-value of changing them.

        The gain from changing a weight is its covariance with the symbol's return beyond the market's. The rest is
        that of the average weight. A plain covariance would not do: a symbol that was picked for ending well must
        recover from every fall, so buying its dips would count as timing.
        """
        account = self._account
        excess = self._excess
        closes = account.closes[: self._bars + 1]
        returns = pd.DataFrame(closes[1:] / closes[:-1] - 1)
        market = returns.mean(axis=1).to_numpy()
        if account.benchmark:
            risk_free = account.valuations["risk_free"].to_numpy()[: self._bars] / excess.bars_per_year
            market = excess.benchmark + risk_free
        fill_rows = account.fills.groupby("symbol").indices
        from_averages = np.zeros(self._bars)
        from_timing = np.zeros(self._bars)
        for column, symbol in enumerate(self._symbols):
            beyond_market = returns[column].to_numpy() - market
            rows = np.flatnonzero(np.isfinite(beyond_market))
            if symbol not in fill_rows or not len(rows):
                continue
            units = units_held(account.fills.iloc[fill_rows[symbol]], self.times[rows])
            weights = units * closes[rows, column] / self._equity[rows]
            outcomes = beyond_market[rows]
            timed = recursively_demeaned(weights) * (outcomes - outcomes.mean())
            from_timing[rows] += timed
            from_averages[rows] += weights * outcomes - timed
        alpha_of_averages = replace(excess, strategy=from_averages).alpha
        return ratio(alpha_of_averages, excess.alpha), mean_pvalue(from_timing, reach=excess.ahead)


def _autocorrelation(returns: Floats) -> float | None:
    """Return the autocorrelation at lag 1, or None if the returns are too few or constant."""
    if len(returns) < FEWEST or returns.std() < 1e-12:
        return None
    autocorrelation, _ = _serial_dependence(returns)
    return autocorrelation


def _serial_dependence(returns: Floats) -> tuple[float, float]:
    """Return the autocorrelation at lag 1, and Roll's (1984) estimate of the half spread in basis points.

    Bid-ask bounce gives returns an autocovariance of minus the half spread squared. The estimate is 0 unless the
    autocorrelation is over two standard errors below zero.
    """
    centred = returns - returns.mean()
    autocovariance = float(np.mean(centred[1:] * centred[:-1]))
    autocorrelation = autocovariance / float(centred.var())
    if autocorrelation < -2 / math.sqrt(len(returns)):
        return autocorrelation, 1e4 * math.sqrt(-autocovariance)
    return autocorrelation, 0.0
