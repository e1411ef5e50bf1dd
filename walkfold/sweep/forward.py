"""Walk-forward optimisation: trade whichever cell had been best so far, paying for every switch."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.feeds import MarketData
from walkfold.metrics.luck import ranking
from walkfold.portfolio import FRESH, STALE, Rebalancer, TradingParams
from walkfold.portfolio.ledger import Holdings, execute, worth
from walkfold.portfolio.params import costs_of, limits_of
from walkfold.sweep.plan import Plan
from walkfold.sweep.scores import BLOCKS, GROUPS, Scores, block_edges
from walkfold.sweep.store import Store
from walkfold.sweep.tape import Prices
from walkfold.utils.arrays import Floats

# The first quarter of the bars only serves to choose.
_FIRST_GROUP = GROUPS // 4


def choose(scores: Scores, times: pd.DatetimeIndex) -> dict[pd.Timestamp, int]:
    """At the close that ends each sixteenth of the bars, pick the cell with the best Sharpe ratio until then."""
    past = ranking(scores.group_sums.cumsum(axis=1), scores.squares.cumsum(axis=1))
    ends = block_edges(len(times))[:: BLOCKS // GROUPS]
    return {times[ends[g] - 1]: int(past[:, g - 1].argmax()) for g in range(_FIRST_GROUP, GROUPS)}


def walk_forward(plan: Plan, store: Store, choices: dict[pd.Timestamp, int]) -> pd.DataFrame:
    """Run one account that takes on the weights, limits and costs of each chosen cell in turn."""
    batches = {cell: next(one for one in plan.batches if cell in one.cells) for cell in choices.values()}
    members = {bars.fingerprint: bars for batch in batches.values() for bars in batch.market.members}
    market = MarketData(tuple(replace(bars, symbol=name) for name, bars in members.items()))
    times = plan.times[plan.times >= min(choices)]
    cells = pd.Series(choices).reindex(times, method="ffill").to_numpy()
    weights, terms = np.zeros((len(times), len(members))), {}
    for cell, batch in batches.items():
        config = plan.code.resolved(plan.config_of(cell))
        own, terms[cell] = store.tape(batch.model).weights(config, batch.market), TradingParams.of(config)
        table = pd.DataFrame(own, batch.market.times[-len(own) :]).reindex(times, method="ffill").fillna(0).to_numpy()
        for column, bars in enumerate(batch.market.members):
            weights[cells == cell, list(members).index(bars.fingerprint)] += table[cells == cell, column]
    rows = market.times.get_indexer(times)
    prices = Prices(*(np.where(rows[:, None] < 0, np.nan, table[rows]) for table in Prices.of(market)))
    return pd.DataFrame({"time": times, "cell": cells, "equity": _trade(weights, prices, [terms[c] for c in cells])})


def _trade(weights: Floats, prices: Prices, terms: list[TradingParams]) -> list[float]:
    count, cash, curve = weights.shape[1], terms[0].cash, []
    held, rebalancer = Holdings(*([0.0] * count for _ in range(3))), Rebalancer(limits_of(terms[0]), count)
    costs = costs_of(terms[0])
    for wanted, own, *lines in zip(weights.tolist(), terms, *(table.tolist() for table in prices), strict=True):
        bars = list(zip(*lines, strict=True))
        cash -= sum(execute(costs, held, i, *bar) for i, bar in enumerate(bars) if bar[1] > 0)
        curve.append(equity := cash + worth(held))
        rebalancer.limits, costs = limits_of(own), costs_of(own)
        status = [FRESH if bar[1] > 0 else STALE for bar in bars]
        wanted = [0.0] * count if rebalancer.watch(equity) else wanted
        for i, size in enumerate(rebalancer.plan(status, wanted, held.positions, held.closes, equity)):
            held.orders[i] += size
    return curve
