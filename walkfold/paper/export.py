"""An account's journal as the Result of a run."""

from dataclasses import replace
from typing import Any

import numpy as np

from walkfold.config import Config, to_record
from walkfold.execution import Blotter, Fill
from walkfold.feeds.benchmark import load_benchmark
from walkfold.feeds.market import ends_early
from walkfold.metrics import Account, Decisions, Orders
from walkfold.paper.logs import load_decisions, load_refits, model_of
from walkfold.paper.trader import Trader
from walkfold.portfolio.exits import DELISTING, REASONS
from walkfold.result import Result
from walkfold.validators.log import RefitLog

_MOST_EVENTS = 20


def to_result(trader: Trader, benchmark: Any = None) -> Result:
    """Return an account's history as a `Result`, with its latest events among the findings.

    Parameters
    ----------
    trader : Trader
        A newly restored account. Its policy's logs are filled from the journal.
    """
    journal, seen = trader.journal, trader.seen()
    load_decisions(trader.policy, journal)
    models = dict.fromkeys(model_of(trader.config, trader.symbols, symbol) for symbol in trader.symbols)
    refits = {model: RefitLog.of(load_refits(trader.config, journal, model)) for model in models}
    config = {name: value for name, value in trader.facts["options"].items() if name in Config.declared()}
    config |= to_record({"benchmark": benchmark})
    held = load_benchmark(benchmark, trader.config, trader.facts.get("closes_after"))
    times = [bars.times for bars in seen.members]
    decisions = Decisions(config, trader.policy.tables(times, refits), trader.rebalancer, times)
    result = Result.of(replace(_account(trader), benchmark=held), decisions)
    events = [text for [text] in journal.rows("SELECT message FROM events ORDER BY rowid")]
    if len(events) > _MOST_EVENTS:
        events = [f"{len(events) - _MOST_EVENTS:,} earlier events are in the journal.", *events[-_MOST_EVENTS:]]
    findings = [*result.summary.findings, *events]
    return replace(result, summary=replace(result.summary, config=config, findings=findings, engine="ledger"))


def _account(trader: Trader) -> Account:
    journal, symbols = trader.journal, trader.symbols
    valuations, bars = journal.table("SELECT * FROM marks ORDER BY time"), journal.table("SELECT * FROM bars")
    closes = (
        bars.pivot(index="time", columns="symbol", values="mark")
        .reindex(columns=symbols)
        .ffill()
        .loc[valuations["time"]]
    )
    for i, member in enumerate(trader.members):
        if _shows_as_settled(trader, i):
            closes.loc[closes.index > member.last, member.symbol] = np.nan
    settlements = _settlements(trader)
    instruments = trader.rebalancer.instruments
    for time, symbol, size, price, *_ in settlements:
        later, instrument = valuations["time"] >= time, instruments[symbols.index(symbol)]
        change = np.array([-size * (1 - instrument.is_future), -abs(size), size]) * price * instrument.multiplier
        valuations.loc[later, ["cash", "invested", "net"]] += change
    blotter = _blotter(trader, valuations["time"].tolist(), settlements)
    times = trader.members[0].times(valuations["time"])
    fills, trades = blotter.books(times, trader.ledger.positions.closes, planned=True)
    counts = dict(journal.rows("SELECT status, count(*) FROM orders GROUP BY status"))
    counts.pop("withdrawn", None)
    filled, pending = counts.pop("filled", 0), counts.pop("open", 0) + counts.pop("intended", 0)
    pending -= sum(size != 0 and _shows_as_settled(trader, i) for i, size in enumerate(trader.ledger.positions.orders))
    return Account(
        symbols=symbols,
        opening=trader.config.cash,
        valuations=valuations.assign(time=times, deposit=0.0),
        closes=closes.to_numpy(dtype=np.float64),
        fills=fills,
        trades=trades,
        orders=Orders(filled, sum(counts.values()), pending),
        settled=tuple(row[1] for row in settlements),
        futures=tuple(instrument.is_future > 0 for instrument in instruments),
        # Alpaca's shares are valued as quoted, where the forecasts' closes have dividends added back.
        priced=tuple(symbols) if trader.config.broker == "alpaca" else (),
    )


def _blotter(trader: Trader, times: list[int], settlements: list[Any]) -> Blotter:
    symbols, journal = trader.symbols, trader.journal
    blotter, rows = Blotter(symbols), {time: row for row, time in enumerate(times)}
    # The sort is stable, so borrow is charged on what was held before the same bar's fills.
    entries = [
        *journal.rows("SELECT time, symbol, borrow FROM bars WHERE borrow != 0"),
        *journal.rows("SELECT * FROM fills"),
    ]
    for time, symbol, *amounts in sorted([*entries, *settlements], key=lambda entry: entry[0]):
        if len(amounts) == 1:
            blotter.charge_borrow(symbols.index(symbol), amounts[0])
        else:
            (size, price, quote, commission, decided, reason, _), i = amounts, symbols.index(symbol)
            multiplier = trader.rebalancer.instruments[i].multiplier
            blotter.record(
                Fill(rows[time], i, size, price, quote, commission, multiplier, decided, REASONS.index(reason))
            )
    return blotter


def _settlements(trader: Trader) -> list[tuple[Any, ...]]:
    """Show a position in a series that has fallen silent as a backtest on the same bars would. Equity is unchanged."""
    positions = trader.ledger.positions
    return [
        (member.last, member.symbol, -size, close, close, 0.0, close, REASONS[DELISTING], None)
        for i, (member, size, close) in enumerate(zip(trader.members, positions.sizes, positions.closes, strict=True))
        if size and _shows_as_settled(trader, i)
    ]


def _shows_as_settled(trader: Trader, i: int) -> bool:
    last = trader.members[i].last
    is_silent = trader.config.broker == "simulated" and last is not None and ends_early(last, trader.frontier)
    return is_silent or trader.members[i].has_ended
