"""An account's journal as the Result of a run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import Config, to_record
from walkfold.execution import Blotter, Fill
from walkfold.execution.actions import Action
from walkfold.feeds.benchmark import load_benchmark
from walkfold.feeds.market import ends_early
from walkfold.feeds.times import bars_per_year, wall_times
from walkfold.metrics import Account, Decisions, Orders
from walkfold.paper.journal import WAITING
from walkfold.paper.logs import load_decisions, load_refits, model_of
from walkfold.paper.record import Replayed
from walkfold.paper.trader import Trader
from walkfold.portfolio.exits import DELISTING, REASONS
from walkfold.result import Result
from walkfold.utils.arrays import Floats
from walkfold.validators import SymbolForecasts
from walkfold.validators.log import RefitLog

_MAX_EVENTS = 20


class _FillRow(NamedTuple):
    """A row of the journal's fills."""

    time: int
    symbol: str
    size: float
    price: float
    quote: float
    commission: float
    decided: float
    reason: str
    level: float | None


class _BorrowCharge(NamedTuple):
    time: int
    symbol: str
    amount: float


def to_result(trader: Trader, benchmark: Any = None) -> Result:
    """Return an account's history as a `Result`, with its latest events among the findings.

    The trader must be newly restored, since its policy's logs are filled from the journal.
    """
    journal = trader.journal
    config = {name: value for name, value in trader.facts["options"].items() if name in Config.declared()}
    config |= to_record({"benchmark": benchmark})
    benchmark_prices = load_benchmark(benchmark, trader.config, trader.facts.get("closes_after"))
    decisions = None if trader.has_strategy else _decisions(trader, config)
    result = Result.of(replace(_account(trader), benchmark=benchmark_prices), decisions)

    events = [text for [text] in journal.rows("SELECT message FROM events ORDER BY rowid")]
    if len(events) > _MAX_EVENTS:
        events = [f"{len(events) - _MAX_EVENTS:,} earlier events are in the journal.", *events[-_MAX_EVENTS:]]
    findings = [*result.summary.findings, *_replay_finding(trader), *events]
    engine = "backtrader" if trader.has_strategy else "ledger"
    summary = replace(result.summary, config=config, findings=findings, engine=engine)
    return replace(result, summary=summary)


def _decisions(trader: Trader, config: dict[str, Any]) -> Decisions:
    market = trader.journalled_market()
    load_decisions(trader.policy, trader.journal)
    models = dict.fromkeys(model_of(trader.config, trader.symbols, symbol) for symbol in trader.symbols)
    refits = {}
    if "refit" in trader.facts["options"]:
        refits = {model: RefitLog.of(load_refits(trader.config, trader.journal, model)) for model in models}
    trader.policy.sources = [SymbolForecasts(given=given) for given in market.given]
    times = [bars.times for bars in market.members]
    tables = trader.policy.tables(times, refits)
    features = [bars.features for bars in market.members]
    return Decisions(config, tables, trader.rebalancer, times, given=market.given, features=features)


def _replay_finding(trader: Trader) -> list[str]:
    replayed = Replayed.of(trader)
    return [f"{replayed.describe()} The figures and the verdict include them."] if replayed else []


def _account(trader: Trader) -> Account:
    """Build the books that a backtest keeps from the journal's valuations, fills and orders.

    The journal keeps the position of a symbol that has ended, since its bars may return. Here it shows as settled.
    """
    settlements = _settlements(trader)
    valuations = _valuations(trader, settlements)
    blotter = _blotter(trader, valuations["time"].tolist(), settlements)
    times = trader.members[0].times(valuations["time"])
    fills, trades = blotter.books(times, trader.ledger.positions.closes, planned=not trader.has_strategy)
    account = Account(
        symbols=trader.symbols,
        opening=trader.config.cash,
        valuations=valuations.assign(time=times),
        closes=_marked_prices(trader, valuations["time"]),
        fills=fills,
        trades=trades,
        orders=_count_orders(trader),
        settled=tuple(settlement.symbol for settlement in settlements),
        futures=tuple(instrument.is_future > 0 for instrument in trader.rebalancer.instruments),
        # Alpaca's shares are valued as quoted, where the forecasts' closes have dividends added back.
        priced=tuple(trader.symbols) if trader.config.broker == "alpaca" or trader.has_strategy else (),
    )
    if not trader.has_strategy:
        return account
    # A model's decisions would tell both.
    closes = trader.members[0].times(
        [time for [time] in trader.journal.rows("SELECT DISTINCT time FROM bars ORDER BY 1")]
    )
    frequency = trader.config.bars_per_year or bars_per_year(wall_times(closes), len(closes) - len(times))
    cheats_on_close = trader.config.fill == "close" or trader.facts.get("cheats_on_close", False)
    return replace(account, bars_per_year=frequency, cheats_on_close=cheats_on_close)


def _valuations(trader: Trader, settlements: list[_FillRow]) -> pd.DataFrame:
    """Return the valuation at each close, with each settled position turned into cash from its last bar on."""
    valuations = trader.journal.table("SELECT * FROM marks ORDER BY time")
    valuations = valuations.drop(columns=["is_paused", "is_off_plan"])
    for fill in settlements:
        instrument = trader.rebalancer.instruments[trader.symbols.index(fill.symbol)]
        # A future's gains are in the cash already.
        sold_for_cash = 0.0 if instrument.is_future else -fill.size
        change = np.array([sold_for_cash, -abs(fill.size), fill.size]) * fill.price * instrument.multiplier
        valuations.loc[valuations["time"] >= fill.time, ["cash", "invested", "net"]] += change
    return valuations


def _marked_prices(trader: Trader, times: pd.Series) -> Floats:
    """Return the prices that positions were valued at, shape (n_times, n_symbols), and NaN once a symbol has ended."""
    bars = trader.journal.table("SELECT * FROM bars")
    marks = bars.pivot(index="time", columns="symbol", values="mark").reindex(columns=trader.symbols)
    marks = marks.ffill().loc[times]
    for i, member in enumerate(trader.members):
        if _shows_as_settled(trader, i):
            marks.loc[marks.index > member.last, member.symbol] = np.nan
    prices: Floats = marks.to_numpy(dtype=np.float64)
    return prices


def _count_orders(trader: Trader) -> Orders:
    """Count the orders that have filled, been refused, or still wait. Those that were withdrawn do not count."""
    counts = dict(trader.journal.rows("SELECT status, count(*) FROM orders GROUP BY status"))
    counts.pop("withdrawn", None)
    filled = counts.pop("filled", 0)
    pending = counts.pop("open", 0) + counts.pop("intended", 0)
    if trader.config.broker == "simulated":
        pending += sum(not Action(*order).is_prompt for order in (trader.stint or {}).get("waiting", ()))
    refused = sum(counts.values())
    for i, size in enumerate(trader.ledger.positions.orders):
        if size != 0 and _shows_as_settled(trader, i):
            pending -= 1
    waiting = trader.journal.rows(f"SELECT symbol, sum(size - filled) FROM orders WHERE {WAITING} GROUP BY symbol")
    sizes = {symbol: size for symbol, size in waiting if not _shows_as_settled(trader, trader.symbols.index(symbol))}
    return Orders(filled, refused, pending, sizes=sizes)


def _blotter(trader: Trader, times: list[int], settlements: list[_FillRow]) -> Blotter:
    """Replay the borrow charges and the fills in time order, so that the blotter can pair them into trades."""
    symbols = trader.symbols
    charges = map(_BorrowCharge._make, trader.journal.rows("SELECT time, symbol, borrow FROM bars WHERE borrow != 0"))
    fills = map(_FillRow._make, trader.journal.rows("SELECT * FROM fills"))
    entries: list[_BorrowCharge | _FillRow] = [*charges, *fills, *settlements]
    # The sort is stable, so borrow is charged on what was held before the same bar's fills.
    entries.sort(key=lambda entry: entry.time)

    bar_at = {time: bar for bar, time in enumerate(times)}
    blotter = Blotter(symbols)
    for entry in entries:
        i = symbols.index(entry.symbol)
        if isinstance(entry, _BorrowCharge):
            blotter.charge_borrow(i, entry.amount)
            continue
        fill = Fill(
            bar=bar_at[entry.time],
            symbol=i,
            size=entry.size,
            price=entry.price,
            quote=entry.quote,
            commission=entry.commission,
            multiplier=trader.rebalancer.instruments[i].multiplier,
            decided=entry.decided,
            reason=REASONS.index(entry.reason),
        )
        blotter.record(fill)
    return blotter


def _settlements(trader: Trader) -> list[_FillRow]:
    """Return a fill for each position in a symbol that has ended, as a backtest on the same bars would make.

    It is at the last close and free of costs, so equity is unchanged.
    """
    positions = trader.ledger.positions
    settlements = []
    for i, (member, size, close) in enumerate(zip(trader.members, positions.sizes, positions.closes, strict=True)):
        if size and member.last is not None and _shows_as_settled(trader, i):
            fill = _FillRow(
                time=member.last,
                symbol=member.symbol,
                size=-size,
                price=close,
                quote=close,
                commission=0.0,
                decided=close,
                reason=REASONS[DELISTING],
                level=None,
            )
            settlements.append(fill)
    return settlements


def _shows_as_settled(trader: Trader, i: int) -> bool:
    """Tell whether a symbol has ended or, with the simulated broker, whether a backtest would take it to have."""
    last = trader.members[i].last
    is_silent = trader.config.broker == "simulated" and last is not None and ends_early(last, trader.frontier)
    return is_silent or trader.members[i].has_ended
