"""Walk-forward optimisation: trade whichever cell had been best so far, paying for every switch."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import Config
from walkfold.feeds import MarketData
from walkfold.metrics.luck import ranking
from walkfold.portfolio import BPS, FRESH, STALE, TradingParams, make_policy
from walkfold.portfolio.params import as_records
from walkfold.strategies.cerebro import track
from walkfold.sweep.plan import Plan
from walkfold.sweep.scores import BLOCKS, GROUPS, Scores, block_edges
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
        A line for each cell to choose from. The choices are numbers of these lines.
    times : pandas.DatetimeIndex
        The bars that were scored.
    """
    past = ranking(scores.group_sums.cumsum(axis=1), scores.squares.cumsum(axis=1))
    ends = block_edges(len(times))[:: BLOCKS // GROUPS]
    return {times[ends[g] - 1]: int(past[:, g - 1].argmax()) for g in range(_FIRST_GROUP, GROUPS)}


def walk_forward(plan: Plan, store: Store, choices: dict[pd.Timestamp, int]) -> pd.DataFrame:
    """Run one account that takes on the weights, limits and costs of each chosen cell in turn.

    Parameters
    ----------
    plan : Plan
        Gives each cell's options and prices.
    store : Store
        Holds the forecasts of the chosen cells.
    choices : dict
        The cell to trade from each time on.
    """
    batches = {cell: next(batch for batch in plan.batches if cell in batch.cells) for cell in choices.values()}
    chosen = {}
    for cell, batch in batches.items():
        forecasts = [] if batch.config.strategy else store.forecasts[batch.model]
        chosen[cell] = _Cell(plan.code.resolved(plan.config_of(cell)), batch.market, forecasts)
    times = plan.times[plan.times >= min(choices)]
    in_use = pd.Series(choices).reindex(times, method="ffill")
    trade = _spliced if any(cell.config.strategy for cell in chosen.values()) else _replayed
    return pd.DataFrame({"time": times, "cell": in_use.to_numpy(), "equity": trade(chosen, choices, in_use)})


class _Cell(NamedTuple):
    config: Config
    market: MarketData
    forecasts: list[Forecasts]


def _replayed(chosen: dict[int, _Cell], choices: dict[pd.Timestamp, int], in_use: pd.Series) -> Floats:
    """Trade the chosen cells' target weights in the ledger."""
    from walkfold.execution.replay import replay
    from walkfold.portfolio.batch import Targets

    times, cells = pd.DatetimeIndex(in_use.index), in_use.to_numpy()
    members = {bars.fingerprint: bars for cell in chosen.values() for bars in cell.market.members}
    weights = np.zeros((len(times), len(members)))
    for number, (config, market, forecasts) in chosen.items():
        policy = make_policy(config, market.listings, forecasts)
        wanted = pd.DataFrame(map(policy.step, market.closings()), market.times)
        wanted = wanted.reindex(times[cells == number], method="ffill").fillna(0)
        for column, bars in enumerate(market.members):
            weights[cells == number, list(members).index(bars.fingerprint)] += wanted[column].to_numpy()
    prices = MarketData(tuple(replace(bars, symbol=name) for name, bars in members.items())).prices(times)
    targets = Targets(weights[None], np.zeros(1, dtype=np.int64), np.where(prices.closes > 0, float(FRESH), STALE))
    settings = as_records([TradingParams.of(chosen[cell].config) for cell in choices.values()]).reshape(1, -1)
    curves = np.empty((1, len(times)))
    replay(targets, prices, settings, np.r_[times.searchsorted(list(choices)), len(times)], curves)
    return np.asarray(curves[0])


def _spliced(chosen: dict[int, _Cell], choices: dict[pd.Timestamp, int], in_use: pd.Series) -> Floats:
    """Join the returns of the chosen cells' own runs, whose stops and limits no ledger of weights could follow.

    At a switch, the difference between the two cells' positions is traded on the next bar. It pays the new cell's
    costs, and misses the move from the close to the fill.
    """
    times, cells = pd.DatetimeIndex(in_use.index), in_use.to_numpy()
    returns, weights, gaps = np.zeros(len(times)), {}, {}
    for number, cell in chosen.items():
        growth, weights[number], gaps[number] = (table.reindex(times, method="ffill") for table in _followed(cell))
        made = (growth / growth.shift().where(lambda before: before > 0) - 1).fillna(0).to_numpy()
        returns[1:][cells[:-1] == number] = made[1:][cells[:-1] == number]
    for row in np.flatnonzero(np.diff(cells[:-1], prepend=-1)):
        new, old = cells[row], cells[max(row - 1, 0)]
        change = weights[new].iloc[row].sub(weights[old].iloc[row] * (row > 0), fill_value=0)
        gap = gaps[new].iloc[row].combine_first(gaps[old].iloc[row])
        returns[row + 1] -= (change * gap + change.abs() * (1 + gap) * chosen[new].config.cost_bps * BPS).sum()
    return np.asarray(chosen[cells[0]].config.cash * np.cumprod(np.maximum(1 + returns, 0)))


def _followed(cell: _Cell) -> tuple[pd.Series, pd.DataFrame, pd.DataFrame]:
    """Run a cell. Return its growth and, by symbol, its weights and the return from each close to the next fill."""
    config, market, forecasts = cell
    run, names = track(config, market, forecasts), [bars.symbol for bars in market.members]
    sizes = np.zeros((len(market), len(names)))
    np.add.at(sizes, tuple(run.fills[:, :2].T.astype(np.int64)), run.fills[:, 2])
    prices = (market.filling_at(config.fill) if config.strategy else market).prices(market.times)
    closes, quotes = (pd.DataFrame(table, market.times, names) for table in (prices.closes, prices.quotes))
    weights = (closes.ffill() * sizes.cumsum(axis=0)).div(np.where(run.equity > 0, run.equity, np.nan), axis=0)
    return (
        pd.Series(run.growth, market.times),
        weights.fillna(0),
        (quotes.bfill().shift(-1) / closes.ffill() - 1).fillna(0),
    )
