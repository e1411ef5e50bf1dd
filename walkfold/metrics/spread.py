"""A pair's trades, with the two legs of each counted as one."""

import numpy as np
import pandas as pd

_AMOUNTS = ("realised", "unrealised", "commission", "slippage", "borrow", "net")


def spread_trades(trades: pd.DataFrame, symbols: list[str]) -> pd.DataFrame:
    """Merge the round trips of a pair's legs into those of its spread, laid out as trades.csv.

    A trade of the spread is a round trip of the first symbol, whose side, size and prices it keeps. It gains the money
    of every round trip of the second symbol whose midpoint comes before its next one. The midpoint decides, since
    the legs may fill some bars apart, and a hedge that changes its sign splits the second leg. It is open while either
    leg is.
    """
    first, second = symbols
    leading = trades[trades["symbol"] == first].reset_index(drop=True)
    hedging = trades[trades["symbol"] == second]
    if leading.empty:
        return trades
    midpoints = hedging["entry_time"] + (hedging["exit_time"] - hedging["entry_time"]) / 2
    last = len(leading) - 1
    owners = np.full(len(hedging), last)
    is_closed = midpoints.notna().to_numpy()
    owners[is_closed] = leading["entry_time"].searchsorted(midpoints[is_closed], side="right") - 1

    legs = pd.concat([leading, hedging.set_axis(owners.clip(min=0))])
    by_trade = legs.groupby(level=0)
    is_open = legs["exit_time"].isna().groupby(level=0).any()
    return leading.assign(
        symbol=f"{first}/{second}",
        entry_time=by_trade["entry_time"].min(),
        exit_time=by_trade["exit_time"].max().mask(is_open),
        **by_trade[list(_AMOUNTS)].sum(),
    )
