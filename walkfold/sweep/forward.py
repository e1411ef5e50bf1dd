"""Walk-forward optimisation: trade whichever cell had been best so far, paying for every switch."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.feeds import MarketData
from walkfold.metrics.luck import ranking
from walkfold.portfolio import FRESH, STALE, TradingParams, make_policy
from walkfold.portfolio.params import as_records
from walkfold.sweep.plan import Plan
from walkfold.sweep.scores import BLOCKS, GROUPS, Scores, block_edges
from walkfold.sweep.store import Store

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
    from walkfold.execution.replay import replay
    from walkfold.portfolio.batch import Targets

    batches = {cell: next(batch for batch in plan.batches if cell in batch.cells) for cell in choices.values()}
    configs = {cell: plan.code.resolved(plan.config_of(cell)) for cell in batches}
    members = {bars.fingerprint: bars for batch in batches.values() for bars in batch.market.members}
    times = plan.times[plan.times >= min(choices)]
    cells = pd.Series(choices).reindex(times, method="ffill").to_numpy()
    weights = np.zeros((len(times), len(members)))
    for cell, batch in batches.items():
        policy = make_policy(configs[cell], batch.market.listings, store.forecasts[batch.model])
        wanted = pd.DataFrame(map(policy.step, batch.market.closings()), batch.market.times)
        wanted = wanted.reindex(times[cells == cell], method="ffill").fillna(0)
        for column, bars in enumerate(batch.market.members):
            weights[cells == cell, list(members).index(bars.fingerprint)] += wanted[column].to_numpy()
    prices = MarketData(tuple(replace(bars, symbol=name) for name, bars in members.items())).prices(times)
    targets = Targets(weights[None], np.zeros(1, dtype=np.int64), np.where(prices.closes > 0, float(FRESH), STALE))
    settings = as_records([TradingParams.of(configs[cell]) for cell in choices.values()]).reshape(1, -1)
    curves = np.empty((1, len(times)))
    replay(targets, prices, settings, np.r_[times.searchsorted(list(choices)), len(times)], curves)
    return pd.DataFrame({"time": times, "cell": cells, "equity": curves[0]})
