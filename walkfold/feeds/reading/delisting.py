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
    final_rows = rows[rows["time"] >= last["time"]]
    stated = _delisting_returns(final_rows, last["time"])
    if stated.empty:
        return quotes, []
    delisting_return = stated.iloc[-1]

    payout = final_rows.loc[stated.index[-1:]].iloc[-1:].copy()
    if payout["time"].iloc[0] == last["time"]:
        payout["time"] += _time_to_next_bar(priced["time"])
    growth = max(1 + delisting_return, WORTHLESS)
    for role in ("open", "high", "low", "close"):
        if role in payout:
            payout[role] = last["close"] * growth
    if "adj_close" in payout:
        payout["adj_close"] = last["adj_close"] * growth
    cleared = [role for role in ("volume", "total_return", "factor", "split", "dividend") if role in payout]
    payout[cleared] = np.nan

    message = f"It was delisted after {show_time(last['time'])}, with a delisting return of {delisting_return:+.1%}."
    payout_time = int(wall_times(pd.DatetimeIndex(payout["time"]))[0])
    rows = pd.concat([rows[rows["time"] <= last["time"]], payout], ignore_index=True)
    quotes = replace(quotes, rows=rows, paid_out_on=payout_time // DAY * DAY)
    return quotes, [Finding("delisting_return", 1, message, quotes.symbol)]


def _delisting_returns(final_rows: pd.DataFrame, last_price_time: pd.Timestamp) -> pd.Series:
    """Return each row's delisting return or, after the last price, its total return. Rows with neither are dropped."""
    returns = final_rows.reindex(columns=["delisting_return", "total_return"])
    returns["total_return"] = returns["total_return"].where(final_rows["time"] > last_price_time)
    # Codes for a missing return are below -1.
    returns = returns.where(returns >= -1)
    return returns.bfill(axis=1)["delisting_return"].dropna()


def _time_to_next_bar(times: pd.Series) -> pd.Timedelta:
    wall = wall_times(pd.DatetimeIndex(times))
    last = int(wall[-1])
    return pd.Timedelta(BarFrequency.of(wall).next_time(last) - last)
