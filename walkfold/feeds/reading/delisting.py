"""What a delisted stock paid out, as CRSP states it, made into a last bar."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.quotes import Quotes
from walkfold.feeds.times import DAY, BarFrequency, show_time, wall_times

WORTHLESS = 1e-6
"""The share of its last price at which a total loss is booked, since returns need positive prices."""


def with_payout(quotes: Quotes) -> tuple[Quotes, list[Finding]]:
    """Add a bar at the last close times one plus the delisting return, so that positions are settled at that price.

    The return stands under DLRET or, in the newer format, as that of a last row without a price.
    """
    if "close" not in quotes.rows or not {"delisting_return", "total_return"} & set(quotes.rows):
        return quotes, []
    rows = quotes.rows.sort_values("time", kind="stable")
    priced = rows[rows["close"] > 0]
    if len(priced) < 2:
        return quotes, []
    last = priced.iloc[-1]
    ending = rows[rows["time"] >= last["time"]]
    returns = ending.reindex(columns=["delisting_return", "total_return"])
    returns["total_return"] = returns["total_return"].where(ending["time"] > last["time"])
    # Codes for a missing return are below -1.
    stated = returns.where(returns >= -1).bfill(axis=1)["delisting_return"].dropna()
    if stated.empty:
        return quotes, []
    payout = ending.loc[stated.index[-1:]].iloc[-1:].copy()
    growth = max(1 + stated.iloc[-1], WORTHLESS)
    if payout["time"].iloc[0] == last["time"]:
        wall = wall_times(pd.DatetimeIndex(priced["time"]))
        payout["time"] += pd.Timedelta(BarFrequency.of(wall).next_time(int(wall[-1])) - int(wall[-1]))
    for role in ("open", "high", "low", "close", "adj_close"):
        if role in payout:
            payout[role] = last["adj_close" if role == "adj_close" else "close"] * growth
    payout[[role for role in ("volume", "total_return", "factor", "split", "dividend") if role in payout]] = np.nan
    message = (
        f"It was delisted after {show_time(last['time'])}, with a return of {stated.iloc[-1]:+.1%} to its holders."
    )
    day = int(wall_times(pd.DatetimeIndex(payout["time"]))[0]) // DAY * DAY
    rows = pd.concat([rows[rows["time"] <= last["time"]], payout], ignore_index=True)
    return replace(quotes, rows=rows, paid_out_on=day), [Finding("delisting_return", 1, message, quotes.symbol)]
