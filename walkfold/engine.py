"""Run a backtest in the ledger, compiled or not. Its tables and figures are those that backtrader would give."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.config import Config, StrategyOptions
from walkfold.execution.blotter import books
from walkfold.execution.loop import TradeLog, trade_in_python
from walkfold.features.cross import outside_findings
from walkfold.feeds import MarketData
from walkfold.feeds.rates import load_rate
from walkfold.metrics import Account, Decisions, Orders
from walkfold.portfolio import FRESH, Policy, make_forecasts, make_rebalancer
from walkfold.portfolio.exits import DELISTING, REASONS
from walkfold.portfolio.params import as_records
from walkfold.portfolio.policy import opening_row, weight_tables
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.weights import Parts, Targets
from walkfold.result import Result
from walkfold.utils.arrays import Floats, Records
from walkfold.utils.memory import release_memory
from walkfold.utils.parallel import Progress, share_of
from walkfold.validators import ForecastTables, SymbolForecasts
from walkfold.validators.forecasts import COLUMNS
from walkfold.validators.log import Columns


def run_ledger(config: Config, market: MarketData, progress: Progress | None, compiled: bool) -> Result:
    """Make all forecasts at once, and trade them. Numba is loaded only if that is `compiled`."""
    with _announcing_compiler() if compiled else nullcontext():
        account, decisions = _trade(config, market, share_of(progress, 0, 2), compiled)
        if compiled:
            release_memory()
        result = Result.of(account, decisions)
    if progress:
        progress(2 * len(market), 2 * len(market))
    return replace(result, summary=replace(result.summary, engine="ledger"))


def _announcing_compiler() -> AbstractContextManager[None]:
    from walkfold.utils.compiled import announcing

    return announcing("the ledger")


def _trade(config: Config, market: MarketData, progress: Progress | None, compiled: bool) -> tuple[Account, Decisions]:
    """Go from the bars to the account. Each big table is let go once it has served, which sets the peak of memory."""
    forecasts = make_forecasts(config, market, progress, compiled)
    refits = forecasts.refits
    options = config.pick(StrategyOptions) | forecasts.settled
    settings = as_records(config, market.symbols)
    opening = opening_row(market, forecasts.by_symbol)
    times = market.times[opening:]
    cash_rates = load_rate(config.rate_on_cash, config).at(times.asi8)
    members = [(bars, config.fill) for bars in market.members]
    prices = Prices.of(members, times, cash_rates, bool(config.impact), config.trades_spread)

    replay = trade_in_python
    parts = None
    if compiled:
        from walkfold.execution.replay import replay_one as replay
        from walkfold.portfolio.batch import compiled_parts

        parts = compiled_parts(config)
    if parts is None:
        targets, decisions = _decide_in_python(config, market, forecasts.by_symbol, opening)
    else:
        targets, decisions = _decide_compiled(config, market, forecasts.by_symbol, parts, prices, settings)
    given = [symbol.given for symbol in forecasts.by_symbol]
    del forecasts

    equity, log = replay(targets, prices, settings, np.maximum(market.ends - opening, 0))
    del prices, targets
    rebalancer = make_rebalancer(config, market.symbols)
    rebalancer.standing = log.standing
    if rebalancer.halted:
        # Nothing is held after a halt, whatever the signal goes on saying.
        halt = opening + log.halted_at[0]
        for columns, rows in zip(decisions, market.rows, strict=True):
            columns["weight"][rows[columns["bar"].astype(np.int64)] >= halt] = 0.0

    own_times = {bars.symbol: bars.times for bars in market.members}
    tables = ForecastTables.of(config, dict(zip(market.symbols, decisions, strict=True)), refits, own_times, given)
    del decisions, refits
    account = _account(config, market.symbols, times, market.latest_closes()[opening:], equity, log, settings)
    findings = outside_findings(config, market.listings)
    features = [bars.features for bars in market.members]
    return account, Decisions(options, tables, rebalancer, list(own_times.values()), findings, given, features)


def _decide_in_python(
    config: Config, market: MarketData, forecasts: Sequence[SymbolForecasts], opening: int
) -> tuple[Targets, list[Columns]]:
    """Return the targets at each close from the opening on, and each symbol's decisions."""
    policy = Policy(config, market.symbols, forecasts)
    tables = np.ascontiguousarray(weight_tables(policy, config, market)[:, opening:])
    return Targets.for_one(*tables), [log.columns() for log in policy.decisions]


def _decide_compiled(
    config: Config,
    market: MarketData,
    forecasts: Sequence[SymbolForecasts],
    parts: Parts,
    prices: Prices,
    settings: Records,
) -> tuple[Targets, list[Columns]]:
    """Return what `_decide_in_python` does, for a built-in signal and allocation, which can be compiled."""
    from walkfold.portfolio.batch import SignalInputs, target_weights

    inputs = SignalInputs.of(config, market, forecasts)
    [weights] = target_weights(inputs, prices.bars, parts, settings[None])
    decisions: list[Columns] = []
    for i, symbol in enumerate(forecasts):
        rows = np.flatnonzero(inputs.status[:, i] == FRESH)
        n_bars = len(market.members[i])
        close = prices.bars["close"][rows, i]
        quote = prices.bars["quote"][rows, i]
        columns = {
            "bar": np.arange(n_bars - len(rows), n_bars),
            "close": close,
            "weight": weights[rows, i],
            "quote": np.where(quote > 0, quote, close),
        }
        decisions.append(columns | _copied_columns(symbol.table[len(symbol.table) - len(rows) :]))
    return Targets.for_one(weights, inputs.status, inputs.due), decisions


def _copied_columns(table: Floats) -> dict[str, Floats]:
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
    log: TradeLog,
    settings: Records,
) -> Account:
    """Turn the ledger's log into the books that a run reports."""
    valuations = {
        "time": times,
        "equity": equity,
        **log.valuations._asdict(),
        "deposit": np.zeros(len(times)),
        "risk_free": load_rate(config.risk_free, config).at(times.asi8),
    }
    fills, trades = books(symbols, log.entries, times, closes[-1].tolist(), log.borrow.tolist(), planned=True)
    settled = trades[trades["exit_reason"] == REASONS[DELISTING]]["symbol"]
    pending = {symbol: size for symbol, size in zip(symbols, log.orders.tolist(), strict=True) if size}
    return Account(
        symbols=symbols,
        opening=config.cash,
        valuations=pd.DataFrame(valuations, copy=False),
        closes=closes,
        fills=fills,
        trades=trades,
        orders=Orders(len(fills) - len(settled), 0, len(pending), sizes=pending),
        settled=tuple(sorted(settled, key=lambda symbol: (log.ends[symbols.index(symbol)], symbols.index(symbol)))),
        futures=tuple((settings["is_future"] > 0).tolist()),
        benchmark=config.benchmark,
    )
