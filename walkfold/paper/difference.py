"""Why an account's equity is not its backtest's."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.errors import DataError, NeverFitted
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.feeds.rates import Rate
from walkfold.paper.causes import gains_by_cause
from walkfold.paper.features import with_features_of_open_account
from walkfold.paper.record import backtest_of
from walkfold.paper.strategy import HALF_A_CENT
from walkfold.paper.trader import Trader
from walkfold.portfolio.costs import commission_of, fill_price
from walkfold.portfolio.exits import REASONS, TAKE_PROFIT
from walkfold.portfolio.prices import Prices
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text
from walkfold.report.summary_tables import name_of
from walkfold.utils.arrays import Floats, Ints

# The other causes are shown only where they have had an effect.
_ALWAYS_SHOWN = ("data_revisions", "slippage", "missed_orders")


@dataclass(frozen=True, repr=False)
class Difference:
    """The backtest's final equity, and what each cause adds to it to give the account's.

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
    borrow : float
        The backtest's cost of borrowing shares, which an outside broker did not charge.
    changed_options, changed_symbols : float
        What came of having had others than the present ones, which the backtest has throughout.
    resumes : float
        What came of trading on after a halt, and of taking on an outside broker's positions.
    closes : float
        What came of being kept out by `close`.
    deposits : float
        The cash that was paid in or out, and what it has made since.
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
    borrow: float
    changed_options: float
    changed_symbols: float
    resumes: float
    closes: float
    deposits: float
    missed_orders: float
    paper: float

    @classmethod
    def of(cls, trader: Trader, source: MarketData) -> "Difference":
        """Backtest an account's options on its journalled bars and on today's, and compare both with its equity."""
        journalled = trader.journalled_market()
        config = trader.config.as_backtest()
        if not trader.journal.rows("SELECT 1 FROM marks LIMIT 1 OFFSET 1"):
            raise DataError("The account has not traded a bar yet, so there is nothing to compare. Try after the next.")
        source = with_features_of_open_account(trader.journal, config, source)
        current = {bars.symbol: bars for bars in source.members}
        until = journalled.times[-1]
        revised = MarketData(tuple(_revised(bars, current.get(bars.symbol), until) for bars in journalled.members))
        marks = trader.journal.table("SELECT time, equity, deposit, is_off_plan FROM marks ORDER BY time")
        times = marks["time"].to_numpy()
        on_revised_data = float(_valuations(trader, config, revised, times)["equity"].iloc[-1])
        backtest = _valuations(trader, _with_journalled_rates(config, trader), journalled, times)
        on_journalled_data = float(backtest["equity"].iloc[-1])

        slippage, late_stops = _execution_gains(trader, journalled, times)
        borrow = np.zeros(len(times))
        if trader.config.broker != "simulated":
            borrow = backtest["borrow"].to_numpy()
        gains = gains_by_cause(marks, backtest, slippage + late_stops + borrow, trader.commands())
        gains |= {"slippage": float(slippage.sum()), "late_stops": float(late_stops.sum())}
        gains["borrow"] = float(borrow.sum())
        return cls(
            title=name_of([member.symbol for member in trader.members if not member.is_dropped]),
            backtest=on_revised_data,
            data_revisions=on_journalled_data - on_revised_data,
            missed_orders=trader.equity - on_journalled_data - sum(gains.values()),
            paper=trader.equity,
            **gains,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what ``walkfold paper diff --json`` prints."""
        return asdict(self)

    def __repr__(self) -> str:
        causes = {
            name.replace("_", " ").capitalize(): amount
            for name, amount in asdict(self).items()
            if name not in ("title", "backtest", "paper") and (name in _ALWAYS_SHOWN or abs(amount) >= HALF_A_CENT)
        }
        amounts = {"Backtest, on today's data": self.backtest, **causes, "Paper account": self.paper}
        rows: list[Row] = [(name, show(amount, ",.2f")) for name, amount in amounts.items()]
        opening = Opening(f"{self.title}: paper against backtest", [], [self._verdict(causes)], [])
        return render_text(opening, [Section(("Equity", ""), rows)])

    def _verdict(self, causes: dict[str, float]) -> str:
        largest = max(causes, key=lambda name: abs(causes[name]))
        if abs(causes[largest]) >= HALF_A_CENT:
            gap = self.paper - self.backtest
            direction = "ahead" if gap > 0 else "behind"
            return f"The account is {abs(gap):,.2f} {direction}. The largest cause: {largest.lower()}."
        return "The account matches its backtest to the cent."


def _with_journalled_rates(config: Config, trader: Trader) -> Config:
    """Replace a series of cash rates, which may have been revised, with the rates that the account earned."""
    if isinstance(config.rate_on_cash, float):
        return config
    marks = trader.journal.table("SELECT time, cash_rate FROM marks ORDER BY time")
    # Each close journals the rate that held from the close before it.
    rate = Rate("as journalled", marks["time"].to_numpy()[:-1], marks["cash_rate"].to_numpy()[1:])
    return config.model_copy(update={"cash_rate": rate})


def _execution_gains(trader: Trader, market: MarketData, times: Ints) -> tuple[Floats, Floats]:
    """Return what the account gained over a backtest at each time through slippage, and through late stops.

    Each fill is set against the price and commission that a backtest gives the same order. A stop's fill also has
    the level at which a backtest would have left, and the move from there to its quote is the gain from being late.
    """
    slippage = np.zeros(len(times))
    late_stops = np.zeros(len(times))
    if trader.config.broker == "simulated":
        # It fills as a backtest does, under the costs that were in force at the time.
        return slippage, late_stops
    bars = Prices.of([(member, None) for member in market.members], market.times, 0.0, bool(trader.config.impact)).bars
    instants = market.times.as_unit("ns").asi8
    for time, symbol, size, price, quote, commission, _, reason, level in trader.journal.rows("SELECT * FROM fills"):
        i = trader.symbols.index(symbol)
        row = times.searchsorted(time)
        instrument = trader.rebalancer.instruments[i]
        bar = bars[instants.searchsorted(time), i]
        if np.isnan(bar["close"]):
            # The symbol had ended or been dropped, so a backtest has no price for this fill.
            continue
        # In a backtest, a profit target is a limit order, which has no slippage.
        is_limit_order = bool(level) and reason == REASONS[TAKE_PROFIT]
        expected = (
            quote if is_limit_order else fill_price(instrument, size, quote, bar["illiquidity"], bar["slippage_bps"])
        )
        slippage[row] += size * (expected - price) * instrument.multiplier
        slippage[row] += commission_of(instrument, size, expected, bar["factor"]) - commission
        if level:
            late_stops[row] += size * (level - quote)
    return slippage, late_stops + _gains_from_following(trader, market, times)


def _gains_from_following(trader: Trader, market: MarketData, times: Ints) -> Floats:
    """Return what came at each time of following a strategy's stops and limits only at their symbol's next open."""
    gains = np.zeros(len(times))
    by_symbol = {bars.symbol: bars for bars in market.members}
    query = "SELECT time, symbol, size, price FROM actions WHERE kind = 'unforeseen fill'"
    for time, symbol, size, price in trader.journal.rows(query):
        bars = by_symbol[symbol]
        instants = bars.times.asi8
        bar = int(instants.searchsorted(time))
        gains[times.searchsorted(time)] += size * (price - bars.close[bar])
        if bar + 1 < len(bars):
            next_open = bars.open[bar + 1] if bars.open[bar + 1] > 0 else bars.close[bar + 1]
            gains[times.searchsorted(instants[bar + 1])] += size * (bars.close[bar] - next_open)
    return gains


def _valuations(trader: Trader, config: Config, market: MarketData, times: Ints) -> pd.DataFrame:
    """Return a backtest's equity, exposure, borrow and deposits at the account's times. It begins in cash."""
    flat = {"equity": config.cash, "exposure": 0.0, "borrow": 0.0, "deposit": 0.0}
    try:
        table = backtest_of(trader, config, market).equity
    except NeverFitted:
        return pd.DataFrame(flat, index=times)
    table = table.set_index(pd.DatetimeIndex(table["time"]).as_unit("ns").asi8)
    valuations = table[["equity", "exposure"]].reindex(times, method="ffill")
    return valuations.assign(borrow=table["borrow"], deposit=table.get("deposit", 0.0)).fillna(flat)


def _revised(journalled: Bars, current: Bars | None, until: pd.Timestamp) -> Bars:
    """Return the source's bars on the account's scale, and the journal's from before the source begins.

    The scale is the median ratio of the closes that both have, which a few revised bars do not move.
    """
    if current is None or not journalled.times.isin(current.times).any():
        return journalled
    journalled_closes = journalled.close[journalled.times.isin(current.times)]
    current_closes = current.close[current.times.isin(journalled.times)]
    scale = np.median(journalled_closes / current_closes)

    old = journalled.take(journalled.times < current.times[0])
    new = current.take(current.times <= until)
    zone = journalled.times.tz
    new_times = new.times.tz_convert(zone) if zone else new.times
    columns: dict[str, Any] = {name: getattr(new, name) * scale for name in ("open", "high", "low", "close")}
    columns["raw_close"] = new.raw_close
    columns["volume"] = adjusted_volume(new) * new.factor
    features = None
    if old.features and new.features:
        features = replace(old.features, values=np.concatenate([old.features.values, new.features.values]))
    joined: dict[str, Any] = {name: np.r_[getattr(old, name), values] for name, values in columns.items()}
    return replace(journalled, times=old.times.append(new_times), features=features, **joined)
