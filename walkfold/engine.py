"""Run a backtest in the compiled ledger. Its tables and figures are those that backtrader would give."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.config import Config, StrategyOptions
from walkfold.execution.blotter import books
from walkfold.execution.replay import Diary, replay_one
from walkfold.features.cross import outside_findings
from walkfold.feeds import MarketData
from walkfold.feeds.rates import load_rate
from walkfold.metrics import Account, Decisions, Orders
from walkfold.portfolio import FRESH, Instrument, Rebalancer, TradingParams, make_forecasts, make_policy
from walkfold.portfolio.batch import SignalInputs, Targets, opening_row, target_weights
from walkfold.portfolio.exits import DELISTING, REASONS
from walkfold.portfolio.params import as_records, limits_of
from walkfold.portfolio.policy import weight_tables
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.signals import BUILT_IN
from walkfold.result import Result
from walkfold.utils.arrays import Floats, Records
from walkfold.utils.compiled import announcing
from walkfold.utils.memory import release_memory
from walkfold.utils.parallel import Progress
from walkfold.validators import ForecastTables, SymbolForecasts
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.log import Columns


def run_ledger(config: Config, market: MarketData, progress: Progress | None = None) -> Result:
    """Make all forecasts at once, and trade them."""
    with announcing("the ledger"):
        account, decisions = _trade(config, market, progress)
        release_memory()
        result = Result.of(account, decisions)
    return replace(result, summary=replace(result.summary, engine="ledger"))


def _trade(config: Config, market: MarketData, progress: Progress | None) -> tuple[Account, Decisions]:
    forecasts = make_forecasts(config, market, progress, compiled=True)
    settings = as_records(config, market.symbols)
    first = opening_row(market, forecasts.by_symbol)
    times, members = market.times[first:], [(bars, config.fill) for bars in market.members]
    cash_rates = load_rate(config.rate_on_cash, config).at(times.asi8)
    prices = Prices.of(members, times, cash_rates, bool(config.impact), config.trades_spread)
    targets, decisions = _decide(config, market, forecasts.by_symbol, prices, settings)
    logs = forecasts.refits
    options, notes = config.pick(StrategyOptions) | forecasts.settled, outside_findings(config, market.listings)
    del forecasts
    ends = np.maximum(market.ends - first, 0)
    equity, diary = replay_one(targets, prices, settings, ends)
    closes = market.latest_closes()[first:]
    del prices, targets
    instruments = [Instrument.of(config, symbol) for symbol in market.symbols]
    rebalancer = Rebalancer(limits_of(TradingParams.of(config)), instruments)
    _, rebalancer.too_small, rebalancer.squeezed, halt = diary.counts.tolist()
    rebalancer.halted = halt >= 0
    for log, rows in zip(decisions, market.rows, strict=True) if rebalancer.halted else ():
        log["weight"][rows[log["bar"].astype(np.int64)] >= first + halt] = 0.0
    own_times = {bars.symbol: bars.times for bars in market.members}
    tables = ForecastTables.of(config, dict(zip(market.symbols, decisions, strict=True)), logs, own_times)
    del decisions, logs
    account = _account(config, market.symbols, times, closes, equity, diary, settings)
    return account, Decisions(options, tables, rebalancer, list(own_times.values()), notes)


def _decide(
    config: Config,
    market: MarketData,
    forecasts: Sequence[SymbolForecasts],
    prices: Prices,
    settings: Records,
) -> tuple[Targets, list[Columns]]:
    """Return the targets at each close, and each symbol's decisions."""
    first = len(market) - len(prices.bars)
    if config.trades_spread or not (isinstance(config.signal, str) and config.signal in BUILT_IN):
        policy = make_policy(config, market.symbols, forecasts)
        tables = np.ascontiguousarray(weight_tables(policy, config, market)[:, first:])
        return Targets.for_one(*tables), [log.columns() for log in policy.decisions]
    inputs = SignalInputs.of(config, market, forecasts)
    [weights] = target_weights(inputs, prices.bars, list(BUILT_IN).index(config.signal), settings[None])
    decisions: list[Columns] = []
    for column, made in enumerate(forecasts):
        lines = np.flatnonzero(inputs.status[:, column] == FRESH)
        close, quote = (prices.bars[name][lines, column] for name in ("close", "quote"))
        bars = len(market.members[column])
        log = {"bar": np.arange(bars - len(lines), bars), "close": close, "weight": weights[lines, column]}
        decisions.append(
            log
            | {"quote": np.where(quote > 0, quote, close)}
            | _own_columns(made.table[len(made.table) - len(lines) :])
        )
    return Targets.for_one(weights, inputs.status, inputs.due), decisions


def _own_columns(table: Floats) -> dict[str, Floats]:
    """Copy what the tables keep, so that the rest can be freed. A column of NaN takes no memory."""
    columns = zip(COLUMNS, table.T, strict=True)
    return {
        name: np.broadcast_to(np.nan, len(column)) if np.isnan(column).all() else column.copy()
        for name, column in columns
    }


def _account(
    config: Config,
    symbols: list[str],
    times: pd.DatetimeIndex,
    closes: Floats,
    equity: Floats,
    diary: Diary,
    settings: Records,
) -> Account:
    cash, invested, net, borrow, interest = diary.valuations
    valuations = {"time": times, "cash": cash, "equity": equity, "invested": invested, "net": net, "borrow": borrow}
    valuations |= {"deposit": np.zeros(len(times)), "interest": interest}
    valuations["risk_free"] = load_rate(config.risk_free, config).at(times.asi8)
    fills, trades = books(symbols, diary.entries, times, closes[-1].tolist(), diary.borrow.tolist(), planned=True)
    settled = trades[trades["exit_reason"] == REASONS[DELISTING]]["symbol"]
    return Account(
        symbols=symbols,
        opening=config.cash,
        valuations=pd.DataFrame(valuations, copy=False),
        closes=closes,
        fills=fills,
        trades=trades,
        orders=Orders(len(fills) - len(settled), 0, int(np.count_nonzero(diary.orders))),
        settled=tuple(sorted(settled, key=lambda symbol: (diary.ends[symbols.index(symbol)], symbols.index(symbol)))),
        futures=tuple((settings["is_future"] > 0).tolist()),
        benchmark=config.benchmark,
    )
