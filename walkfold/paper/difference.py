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
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.feeds.rates import Rate
from walkfold.paper.trader import Trader
from walkfold.portfolio.costs import commission_of, fill_price
from walkfold.portfolio.exits import REASONS, TAKE_PROFIT
from walkfold.portfolio.prices import Prices
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text
from walkfold.report.summary_tables import name_of


@dataclass(frozen=True, repr=False)
class Difference:
    """``backtest + data_revisions + slippage + late_stops + missed_orders = paper``, all in final equity.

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
    late_stops : float
        What it gained by leaving at the next open, with an outside broker, and not at a stop's level.
    missed_orders : float
        The rest: what came of holding other positions, through orders that were late, cut or never filled.
    paper : float
        The account's equity at its latest close.
    """

    title: str
    backtest: float
    data_revisions: float
    slippage: float
    late_stops: float
    missed_orders: float
    paper: float

    @classmethod
    def of(cls, trader: Trader, source: MarketData) -> "Difference":
        """Backtest an account's options on its journalled bars and on today's, and compare.

        Parameters
        ----------
        trader : Trader
            The account, which must have traded at least one bar.
        """
        seen, config = trader.seen(), trader.config.as_backtest()
        if not trader.journal.rows("SELECT 1 FROM marks LIMIT 1 OFFSET 1"):
            raise DataError("The account has not traded a bar yet, so there is nothing to compare. Try after the next.")
        current = {bars.symbol: bars for bars in with_features(config, source).members}
        revised = MarketData(tuple(_revised(bars, current.get(bars.symbol), seen.times[-1]) for bars in seen.members))
        today, then = _final_equity(config, revised), _final_equity(_with_rates_as_seen(config, trader), seen)
        slippage, late_stops = _execution_gains(trader, seen)
        return cls(
            title=name_of(trader.symbols),
            backtest=today,
            data_revisions=then - today,
            slippage=slippage,
            late_stops=late_stops,
            missed_orders=trader.equity - then - slippage - late_stops,
            paper=trader.equity,
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        parts = {"Data revisions": self.data_revisions, "Slippage": self.slippage}
        parts |= {"Late stops": self.late_stops} if self.late_stops else {}
        parts["Missed orders"] = self.missed_orders
        lines = {"Backtest, on today's data": self.backtest, **parts, "Paper account": self.paper}
        rows: list[Row] = [(name, show(amount, ",.2f")) for name, amount in lines.items()]
        largest, gap = max(parts, key=lambda name: abs(parts[name])), self.paper - self.backtest
        verdict = (
            f"The account is {abs(gap):,.2f} {'ahead' if gap > 0 else 'behind'}. The largest cause: {largest.lower()}."
        )
        verdict = verdict if abs(parts[largest]) >= 0.005 else "The account matches its backtest to the cent."
        opening = Opening(f"{self.title}: paper against backtest", [], [verdict], [])
        return render_text(opening, [Section(("Equity", ""), rows)])


def _with_rates_as_seen(config: Config, trader: Trader) -> Config:
    """Each close journals the rate that cash had earned since the one before."""
    if isinstance(config.rate_on_cash, float):
        return config
    marks = trader.journal.table("SELECT time, cash_rate FROM marks ORDER BY time")
    rate = Rate("as journalled", marks["time"].to_numpy()[:-1], marks["cash_rate"].to_numpy()[1:])
    return config.model_copy(update={"cash_rate": rate})


def _execution_gains(trader: Trader, seen: MarketData) -> tuple[float, float]:
    """Set each fill against what a backtest charges for it, and each stop's against the level that it answered."""
    bars = Prices.of([(own, None) for own in seen.members], seen.times, 0.0, bool(trader.config.impact)).bars
    instants, slippage, late = seen.times.as_unit("ns").asi8, 0.0, 0.0
    for time, symbol, size, price, quote, commission, _, reason, level in trader.journal.rows("SELECT * FROM fills"):
        i = trader.symbols.index(symbol)
        instrument, bar = trader.rebalancer.instruments[i], bars[instants.searchsorted(time), i]
        expected = (
            quote
            if level and reason == REASONS[TAKE_PROFIT]
            else fill_price(instrument, size, quote, bar["illiquidity"])
        )
        slippage += size * (expected - price) * instrument.multiplier
        slippage += commission_of(instrument, size, expected, bar["factor"]) - commission
        late += size * (level - quote) if level else 0.0
    return float(slippage), late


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
    prices: dict[str, Any] = {name: getattr(new, name) * scale for name in ("open", "high", "low", "close")}
    prices |= {"raw_close": new.raw_close, "volume": adjusted_volume(new) * new.factor}
    features = None
    if old.features and new.features:
        features = replace(old.features, values=np.concatenate([old.features.values, new.features.values]))
    joined: dict[str, Any] = {name: np.r_[getattr(old, name), values] for name, values in prices.items()}
    return replace(seen, times=times, features=features, **joined)
