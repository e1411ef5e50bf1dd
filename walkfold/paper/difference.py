"""Why an account's equity is not its backtest's."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.backtest import run
from walkfold.config import Config
from walkfold.errors import DataError, NeverFitted
from walkfold.features.table import with_features
from walkfold.feeds import Bars, MarketData
from walkfold.paper.trader import Trader
from walkfold.portfolio import TradingParams
from walkfold.portfolio.costs import commission_of, fill_price
from walkfold.portfolio.params import costs_of
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text
from walkfold.report.summary_tables import name_of


@dataclass(frozen=True, repr=False)
class Difference:
    """``backtest + data_revisions + slippage + missed_orders = paper``, all in final equity.

    Attributes
    ----------
    title : str
        The name of the symbols traded.
    backtest : float
        On the data as the source has it now.
    data_revisions : float
        What running on the bars as they were first seen adds to that.
    slippage : float
        What the real fills gained over the prices and commission that a backtest gives the same orders.
    missed_orders : float
        The rest: what came of holding other positions, through orders that were late, cut or never filled.
    paper : float
        The account's equity at its latest close.
    """

    title: str
    backtest: float
    data_revisions: float
    slippage: float
    missed_orders: float
    paper: float

    @classmethod
    def of(cls, trader: Trader, source: MarketData) -> "Difference":
        """Backtest an account's options on its journalled bars and on today's, and compare.

        Parameters
        ----------
        trader : Trader
            The account, which must have traded at least one bar.
        source : MarketData
            The bars as the source has them now.
        """
        seen, config = trader.seen(), trader.config.as_backtest()
        if not trader.journal.rows("SELECT 1 FROM marks LIMIT 1 OFFSET 1"):
            raise DataError("The account has not traded a bar yet, so there is nothing to compare. Try after the next.")
        current = {bars.symbol: bars for bars in with_features(config, source).members}
        revised = MarketData(tuple(_revised(bars, current.get(bars.symbol), seen.times[-1]) for bars in seen.members))
        today, then = (_final_equity(config, market) for market in (revised, seen))
        costs, slippage = costs_of(TradingParams.of(config)), 0.0
        for size, price, quote, commission in trader.journal.rows("SELECT size, price, quote, commission FROM fills"):
            expected = fill_price(costs, size, quote)
            slippage += size * (expected - price) + commission_of(costs, size, expected) - commission
        return cls(
            title=name_of(trader.symbols),
            backtest=today,
            data_revisions=then - today,
            slippage=slippage,
            missed_orders=trader.equity - then - slippage,
            paper=trader.equity,
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        parts = {"Data revisions": self.data_revisions, "Slippage": self.slippage, "Missed orders": self.missed_orders}
        lines = {"Backtest, on today's data": self.backtest, **parts, "Paper account": self.paper}
        rows: list[Row] = [(name, show(amount, ",.2f")) for name, amount in lines.items()]
        largest, gap = max(parts, key=lambda name: abs(parts[name])), self.paper - self.backtest
        verdict = (
            f"The account is {abs(gap):,.2f} {'ahead' if gap > 0 else 'behind'}. The largest cause: {largest.lower()}."
        )
        verdict = verdict if abs(parts[largest]) >= 0.005 else "The account matches its backtest to the cent."
        opening = Opening(f"{self.title}: paper against backtest", [], [verdict], [])
        return render_text(opening, [Section(("Equity", ""), rows)])


def _final_equity(config: Config, market: MarketData) -> float:
    try:
        return run(config, market=market).summary.performance.final_equity
    except NeverFitted:
        return config.cash


def _revised(seen: Bars, current: Bars | None, until: pd.Timestamp) -> Bars:
    """Return the source's bars on the account's scale, and the journal's from before the source begins."""
    if current is None or not seen.times.isin(current.times).any():
        return seen
    scale = np.median(seen.close[seen.times.isin(current.times)] / current.close[current.times.isin(seen.times)])
    old, new = seen.take(seen.times < current.times[0]), current.take(current.times <= until)
    times = old.times.append(new.times.tz_convert(seen.times.tz) if seen.times.tz else new.times)
    opens, closes = np.r_[old.open, new.open * scale], np.r_[old.close, new.close * scale]
    unknown, features = np.full(len(times), np.nan), None
    if old.features and new.features:
        features = replace(old.features, values=np.concatenate([old.features.values, new.features.values]))
    return replace(
        seen,
        times=times,
        open=opens,
        close=closes,
        raw_close=closes,
        high=unknown,
        low=unknown,
        volume=unknown,
        features=features,
    )
