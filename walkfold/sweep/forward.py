"""Walk-forward optimisation: trade whichever cell had been best so far, paying for every switch."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.rates import load_rate
from walkfold.metrics.luck import BLOCKS, ranking
from walkfold.portfolio import FRESH, OUT, STALE, Instrument, Policy
from walkfold.portfolio.costs import threshold_of
from walkfold.portfolio.params import as_records
from walkfold.portfolio.policy import weight_tables
from walkfold.portfolio.prices import Prices
from walkfold.strategies.cerebro import track
from walkfold.sweep.plan import Plan
from walkfold.sweep.scores import GROUPS, Scores, block_edges
from walkfold.sweep.store import Store
from walkfold.utils.arrays import Floats
from walkfold.validators import Forecasts

# The first quarter of the bars only serves to choose.
_FIRST_GROUP = GROUPS // 4


def choose(scores: Scores, times: pd.DatetimeIndex) -> dict[pd.Timestamp, int]:
    """At the close that ends each sixteenth of the bars, pick the cell with the best Sharpe ratio until then.

    Parameters
    ----------
    scores : Scores
        A row for each cell to choose from. The choices are numbers of these rows.
    """
    past = ranking(scores.group_sums.cumsum(axis=1), scores.squares.cumsum(axis=1))
    ends = block_edges(len(times))[:: BLOCKS // GROUPS]
    return {times[ends[g] - 1]: int(past[:, g - 1].argmax()) for g in range(_FIRST_GROUP, GROUPS)}


def walk_forward(plan: Plan, store: Store, choices: dict[pd.Timestamp, int]) -> pd.DataFrame:
    """Run one account that takes on the weights, limits and costs of each chosen cell in turn.

    Parameters
    ----------
    choices : dict
        The cell to trade from each time on.
    """
    batches = {cell: next(batch for batch in plan.batches if cell in batch.cells) for cell in choices.values()}
    chosen = {}
    for cell, batch in batches.items():
        forecasts = None if batch.config.strategy else store.forecasts[batch.model]
        chosen[cell] = _Cell(plan.code.resolved(plan.config_of(cell)), batch.market, forecasts)
    times = plan.times[plan.times >= min(choices)]
    in_use = pd.Series(choices).reindex(times, method="ffill")
    trade = _spliced if any(cell.config.strategy for cell in chosen.values()) else _replayed
    return pd.DataFrame({"time": times, "cell": in_use.to_numpy(), "equity": trade(chosen, choices, in_use)})


class _Cell(NamedTuple):
    config: Config
    market: MarketData
    forecasts: Forecasts | None


def _replayed(chosen: dict[int, _Cell], choices: dict[pd.Timestamp, int], in_use: pd.Series) -> Floats:
    """Trade the chosen cells' target weights in the ledger."""
    from walkfold.execution.replay import replay
    from walkfold.portfolio.batch import Targets

    times, cells = pd.DatetimeIndex(in_use.index), in_use.to_numpy()
    members = {key: (bars, cell.config.fill) for cell in chosen.values() for key, bars in _keyed(cell).items()}
    weights, status, due = np.zeros((3, len(times), len(members)))
    cash_rates = np.zeros(len(times))
    for number, cell in chosen.items():
        rows, columns = np.flatnonzero(cells == number), [list(members).index(key) for key in _keyed(cell)]
        for table, followed in zip((weights, status, due), _decisions(cell), strict=True):
            table[rows[:, None], columns] = followed.reindex(times[rows], method="ffill").fillna(0)
        cash_rates[rows] = load_rate(cell.config.rate_on_cash, cell.config).at(times[rows].as_unit("ns").asi8)
    symbols = [bars.symbol for bars, _ in members.values()]
    settings = np.array([[as_records(chosen[cell].config, symbols) for cell in choices.values()]])
    is_one_pair = len(members) == 2 and all(cell.config.trades_spread for cell in chosen.values())
    prices = Prices.of(list(members.values()), times, cash_rates, bool(settings["impact"].any()), is_one_pair)
    # A symbol that the chosen cell does not trade is sold on its next bar.
    status = np.where(prices.bars["close"] > 0, FRESH, np.where(status == OUT, OUT, STALE)).astype(np.float64)
    targets = Targets.for_one(weights, status, due)
    curves = np.empty((1, len(times)))
    replay(targets, prices, settings, np.r_[times.searchsorted(list(choices)), len(times)], curves)
    return np.asarray(curves[0])


def _keyed(cell: _Cell) -> dict[tuple[str, str, bool], Bars]:
    """Tell apart the things that cells trade. Bars that fill at other prices, or as a future, are another thing."""
    filled = cell.market.filling_at(cell.config.fill).members
    return {
        (bars.symbol, seen.fingerprint, Instrument.of(cell.config, bars.symbol).is_future > 0): bars
        for bars, seen in zip(cell.market.members, filled, strict=True)
    }


def _decisions(cell: _Cell) -> list[pd.DataFrame]:
    """Return a cell's weights, its symbols' status and their rebalance dates, at each of its closes."""
    config, market, forecasts = cell
    policy = Policy(config, market.symbols, forecasts.by_symbol if forecasts else ())
    return [pd.DataFrame(table, market.times) for table in weight_tables(policy, config, market)]


def _spliced(chosen: dict[int, _Cell], choices: dict[pd.Timestamp, int], in_use: pd.Series) -> Floats:
    """Join the returns of the chosen cells' own runs, whose stops and limits no ledger of weights could follow.

    At a switch, the difference between the two cells' positions is traded on the next bar. It pays the new cell's
    costs, and misses the move from the close to the fill.
    """
    times, cells = pd.DatetimeIndex(in_use.index), in_use.to_numpy()
    returns, weights, gaps, costs = np.zeros(len(times)), {}, {}, {}
    for number, cell in chosen.items():
        tables = (table.reindex(times, method="ffill") for table in _followed(cell))
        growth, weights[number], gaps[number], costs[number] = tables
        made = (growth / growth.shift().where(lambda before: before > 0) - 1).fillna(0).to_numpy()
        returns[1:][cells[:-1] == number] = made[1:][cells[:-1] == number]
    for row in np.flatnonzero(np.diff(cells[:-1], prepend=-1)):
        new, old = cells[row], cells[max(row - 1, 0)]
        change = weights[new].iloc[row].sub(weights[old].iloc[row] * (row > 0), fill_value=0)
        gap = gaps[new].iloc[row].combine_first(gaps[old].iloc[row])
        cost = costs[new].iloc[row].combine_first(costs[old].iloc[row])
        returns[row + 1] -= (change * gap + change.abs() * (1 + gap) * cost).sum()
    return np.asarray(chosen[cells[0]].config.cash * np.cumprod(np.maximum(1 + returns, 0)))


def _followed(cell: _Cell) -> tuple[pd.Series, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Run a cell. Return its growth and, by symbol, its weights, the return to the next fill, and what that costs."""
    config, market, forecasts = cell
    run, names = track(config, market, forecasts), [bars.symbol for bars in market.members]
    sizes = np.zeros((len(market), len(names)))
    np.add.at(sizes, tuple(run.fills[:, :2].T.astype(np.int64)), run.fills[:, 2])
    prices = Prices.of([(bars, config.fill) for bars in market.members], market.times, 0.0, bool(config.impact)).bars
    closes, quotes = (pd.DataFrame(prices[name], market.times, names) for name in ("close", "quote"))
    quotes, costs = quotes.fillna(closes), {}
    for name, bars in zip(names, prices[["close", "factor", "illiquidity"]].T.tolist(), strict=True):
        instrument = Instrument.of(config.model_copy(update={"threshold_bps": None}), name)
        costs[name] = [threshold_of(instrument, config.cash / len(names), *bar) for bar in bars]
    values = pd.DataFrame(market.latest_closes() * sizes.cumsum(axis=0), market.times, names)
    weights = values.div(np.where(run.equity > 0, run.equity, np.nan), axis=0)
    return (
        pd.Series(run.growth, market.times),
        weights.fillna(0),
        (quotes.bfill().shift(-1) / closes.ffill() - 1).fillna(0),
        pd.DataFrame(costs, market.times).ffill().fillna(0),
    )
