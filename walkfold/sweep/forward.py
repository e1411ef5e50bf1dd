"""Walk-forward optimisation: trade whichever cell had been best so far, paying for every switch."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.rates import load_rate
from walkfold.metrics.luck import BLOCKS, ranking
from walkfold.portfolio import FRESH, OUT, STALE, Instrument, Policy
from walkfold.portfolio.costs import threshold_of
from walkfold.portfolio.params import as_records
from walkfold.portfolio.policy import weight_tables
from walkfold.portfolio.prices import THRESHOLD_FIELDS, Prices
from walkfold.portfolio.weights import Targets
from walkfold.sweep.plan import Plan
from walkfold.sweep.scores import GROUPS, Scores, block_edges
from walkfold.sweep.store import Store
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.validators import Forecasts

# The first quarter of the bars only serves to choose.
_FIRST_GROUP = GROUPS // 4


def choose(scores: Scores, times: pd.DatetimeIndex) -> dict[pd.Timestamp, int]:
    """At the close that ends each sixteenth of the bars, pick the row of `scores` with the best Sharpe ratio so far."""
    ranking_so_far = ranking(scores.group_sums.cumsum(axis=1), scores.squares.cumsum(axis=1))
    group_starts = block_edges(len(times))[:: BLOCKS // GROUPS]
    choices = {}
    for group in range(_FIRST_GROUP, GROUPS):
        close_before = times[group_starts[group] - 1]
        choices[close_before] = int(ranking_so_far[:, group - 1].argmax())
    return choices


def walk_forward(plan: Plan, store: Store, choices: dict[pd.Timestamp, int]) -> pd.DataFrame:
    """Run one account that takes on the weights, limits and costs of each chosen cell in turn.

    `choices` gives the number of the cell to trade from each time on.
    """
    chosen = {number: _load_cell(plan, store, number) for number in dict.fromkeys(choices.values())}
    times = plan.times[plan.times >= min(choices)]
    in_use = pd.Series(choices).reindex(times, method="ffill").to_numpy()
    if any(cell.config.strategy for cell in chosen.values()):
        equity = _splice_returns(chosen, times, in_use)
    else:
        equity = _replay_weights(chosen, choices, times, in_use)
    return pd.DataFrame({"time": times, "cell": in_use, "equity": equity})


class _Cell(NamedTuple):
    config: Config
    market: MarketData
    forecasts: Forecasts | None


def _load_cell(plan: Plan, store: Store, number: int) -> _Cell:
    batch = next(batch for batch in plan.batches if number in batch.cells)
    forecasts = None if batch.config.strategy else store.forecasts[batch.model]
    return _Cell(plan.code.resolved(plan.config_of(number)), batch.market, forecasts)


def _replay_weights(
    chosen: dict[int, _Cell], choices: dict[pd.Timestamp, int], times: pd.DatetimeIndex, in_use: Ints
) -> Floats:
    """Trade the chosen cells' target weights in the ledger, and return the equity.

    The account has a column for every instrument that any of the cells trades. Each row of its targets is that of
    the cell `in_use` at that time, so a switch is an ordinary rebalance, which pays the ordinary costs.
    """
    from walkfold.execution.replay import replay

    members = {}
    for cell in chosen.values():
        for key, bars in _instruments(cell).items():
            members[key] = (bars, cell.config.fill)

    weights, status, due = np.zeros((3, len(times), len(members)))
    cash_rates = np.zeros(len(times))
    for number, cell in chosen.items():
        rows = np.flatnonzero(in_use == number)
        columns = [list(members).index(key) for key in _instruments(cell)]
        for table, decisions in zip((weights, status, due), _decisions(cell), strict=True):
            table[rows[:, None], columns] = decisions.reindex(times[rows], method="ffill").fillna(0)
        cash_rates[rows] = load_rate(cell.config.rate_on_cash, cell.config).at(times[rows].as_unit("ns").asi8)

    symbols = [bars.symbol for bars, _ in members.values()]
    settings = np.array([[as_records(chosen[number].config, symbols) for number in choices.values()]])
    has_impact = bool(settings["impact"].any())
    is_one_pair = len(members) == 2 and all(cell.config.trades_spread for cell in chosen.values())
    prices = Prices.of(list(members.values()), times, cash_rates, has_impact, is_one_pair)

    # A symbol that the chosen cell does not trade is sold on its next bar.
    has_bar = prices.bars["close"] > 0
    status = np.select([has_bar, status == OUT], [FRESH, OUT], default=STALE).astype(np.float64)
    stretch_edges = np.r_[times.searchsorted(list(choices)), len(times)]
    curves = np.empty((1, len(times)))
    replay(Targets.for_one(weights, status, due), prices, settings, stretch_edges, curves)
    return np.asarray(curves[0])


def _instruments(cell: _Cell) -> dict[tuple[str, str, bool, bytes], Bars]:
    """Key a cell's bars by instrument. One symbol is another at other fill prices or costs, or as a future."""
    at_fill_prices = cell.market.filling_at(cell.config.fill)
    instruments = {}
    for bars, filled in zip(cell.market.members, at_fill_prices.members, strict=True):
        is_future = Instrument.of(cell.config, bars.symbol).is_future > 0
        costs = b"".join(bars.given[name].tobytes() for name in (Given.SLIPPAGE, Given.BORROW) if name in bars.given)
        instruments[bars.symbol, filled.fingerprint, is_future, costs] = bars
    return instruments


def _decisions(cell: _Cell) -> list[pd.DataFrame]:
    """Return a cell's weights, its symbols' status and their rebalance dates, at each of its closes."""
    from walkfold.portfolio.batch import SignalInputs, compiled_parts, target_weights

    config, market, forecasts = cell
    by_symbol = forecasts.by_symbol if forecasts else ()
    parts = compiled_parts(config)
    if parts is None:
        policy = Policy(config, market.symbols, by_symbol)
        return [pd.DataFrame(table, market.times) for table in weight_tables(policy, config, market)]
    inputs = SignalInputs.of(config, market, by_symbol)
    times = market.times[-len(inputs.status) :]
    members = [(bars, config.fill) for bars in market.members]
    prices = Prices.of(members, times, 0.0, bool(config.impact), config.trades_spread)
    [weights] = target_weights(inputs, prices.bars, parts, as_records(config, market.symbols)[None])
    return [pd.DataFrame(table, times) for table in (weights, inputs.status, inputs.due)]


class _CellRun(NamedTuple):
    """A cell's own run, indexed by time. The tables have a column for each symbol.

    Attributes
    ----------
    growth : pandas.Series
        Equity, without any deposits.
    gaps : pandas.DataFrame
        The return from each close to the next fill.
    costs : pandas.DataFrame
        The cost of trading, as a fraction of the value traded.
    """

    growth: pd.Series
    weights: pd.DataFrame
    gaps: pd.DataFrame
    costs: pd.DataFrame

    def at(self, times: pd.DatetimeIndex) -> "_CellRun":
        return _CellRun(*(table.reindex(times, method="ffill") for table in self))


def _splice_returns(chosen: dict[int, _Cell], times: pd.DatetimeIndex, in_use: Ints) -> Floats:
    """Compound the returns of the chosen cells' own runs, whose stops and limits no ledger of weights could follow.

    At a switch, the difference between the two cells' positions is traded on the next bar. It pays the new cell's
    costs, and misses the move from the close to the fill.
    """
    runs = {number: _run_cell(cell).at(times) for number, cell in chosen.items()}
    # The cell that is chosen at one close earns the return to the next.
    earning = in_use[:-1]
    returns = np.zeros(len(times))
    for number, run in runs.items():
        previous = run.growth.shift()
        cell_returns = (run.growth / previous.where(previous > 0) - 1).fillna(0).to_numpy()
        rows = np.flatnonzero(earning == number) + 1
        returns[rows] = cell_returns[rows]

    switches = np.flatnonzero(np.diff(earning, prepend=-1))
    for row in switches:
        new = runs[in_use[row]]
        change = new.weights.iloc[row]
        gap = new.gaps.iloc[row]
        cost = new.costs.iloc[row]
        # The first cell takes over from cash.
        if row > 0:
            old = runs[in_use[row - 1]]
            change = change.sub(old.weights.iloc[row], fill_value=0)
            gap = gap.combine_first(old.gaps.iloc[row])
            cost = cost.combine_first(old.costs.iloc[row])
        returns[row + 1] -= (change * gap + change.abs() * (1 + gap) * cost).sum()
    opening_cash = chosen[in_use[0]].config.cash
    return np.asarray(opening_cash * np.cumprod(np.maximum(1 + returns, 0)))


def _run_cell(cell: _Cell) -> _CellRun:
    """Run a cell in backtrader, and work out its weights from its fills."""
    from walkfold.strategies.cerebro import track

    config, market, forecasts = cell
    run = track(config, market, forecasts)
    symbols = [bars.symbol for bars in market.members]

    rows, columns, sizes = run.fills.T
    traded = np.zeros((len(market), len(symbols)))
    np.add.at(traded, (rows.astype(np.int64), columns.astype(np.int64)), sizes)
    values = pd.DataFrame(market.latest_closes() * traded.cumsum(axis=0), market.times, symbols)
    weights = values.div(np.where(run.equity > 0, run.equity, np.nan), axis=0)

    members = [(bars, config.fill) for bars in market.members]
    prices = Prices.of(members, market.times, 0.0, bool(config.impact)).bars
    closes = pd.DataFrame(prices["close"], market.times, symbols)
    quotes = pd.DataFrame(prices["quote"], market.times, symbols).fillna(closes)
    gaps = quotes.bfill().shift(-1) / closes.ffill() - 1

    costs = pd.DataFrame(_trading_costs(config, symbols, prices), market.times)
    return _CellRun(pd.Series(run.growth, market.times), weights.fillna(0), gaps.fillna(0), costs.ffill().fillna(0))


def _trading_costs(config: Config, symbols: list[str], prices: Records) -> dict[str, list[float]]:
    """Return what trading an equal share of the opening cash costs on each bar, as a fraction of its value."""
    # The default threshold is just that cost.
    at_cost = config.model_copy(update={"threshold_bps": None})
    order_value = config.cash / len(symbols)
    costs = {}
    for symbol, bars in zip(symbols, prices[THRESHOLD_FIELDS].T.tolist(), strict=True):
        instrument = Instrument.of(at_cost, symbol)
        costs[symbol] = [threshold_of(instrument, order_value, *bar) for bar in bars]
    return costs
