"""Work out an adjusted close where a source gives total returns or cumulative factors instead, as CRSP does."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.quotes import Quotes
from walkfold.utils.arrays import Floats

# A return and a change in price that differ by less are the same, but for rounding.
_ROUNDING = 1e-4


def with_adjusted_close(quotes: Quotes) -> tuple[Quotes, list[Finding]]:
    """Add the adjusted close, which equals the close on the last bar, and say where it came from.

    Parameters
    ----------
    quotes : Quotes
        Returned as they are if they have an adjusted close, or neither a ``total_return`` nor a ``factor``.
    """
    rows = quotes.rows
    if quotes.has_adjusted_close or not {"total_return", "factor"} & set(rows):
        return quotes, []
    bars = rows[rows["close"] > 0].drop_duplicates("time").sort_values("time")
    if len(bars) < 2:
        return quotes, []
    # By how much a holder's wealth grows beyond the price, from each bar to the next.
    steps, sources, findings = np.ones(len(bars) - 1), [], []
    if "factor" in bars and (bars["factor"] > 0).any():
        factors = bars["factor"].where(bars["factor"] > 0).ffill().bfill().to_numpy()
        steps, sources = (
            factors[:-1] / factors[1:],
            ["cumulative factors, which allow for splits but not for dividends"],
        )
    if "total_return" in bars and np.isfinite(by_return := _steps_by_return(bars)).any():
        # But for a rare reverse split, what a holder gets beyond the price is never negative.
        if np.mean(by_return < 1) <= 0.1:
            steps, sources = np.where(np.isfinite(by_return), by_return, steps), ["returns"]
        else:
            message = "The returns do not agree with the closes, so they are not used to adjust them."
            findings.append(Finding("odd_returns", 1, message, quotes.symbol, affects_run=True))
    if not sources:
        return quotes, findings
    scale = pd.Series(1 / np.append(np.cumprod(steps[::-1])[::-1], 1.0), bars["time"])
    findings.append(Finding("adjusted_by", len(bars), f"The prices are adjusted by the {sources[0]}.", quotes.symbol))
    return replace(quotes, rows=rows.assign(adj_close=rows["close"] * rows["time"].map(scale))), findings


def _steps_by_return(bars: pd.DataFrame) -> Floats:
    """A return of -1 or less is a code for a missing one. After a gap, a return may cover only its end."""
    close, returns = bars["close"].to_numpy(), bars["total_return"].to_numpy()[1:]
    days = pd.DatetimeIndex(bars["time"]).tz_localize(None).to_numpy().astype("M8[D]")
    gaps = np.busday_count(days[:-1], days[1:])
    # A weekday without a bar may be a holiday.
    is_usable = (returns > -1) & (gaps <= max(1.5 * np.median(gaps), 2))
    steps = np.where(is_usable, (1 + returns) * close[:-1] / close[1:], np.nan)
    return np.where(np.abs(steps - 1) < _ROUNDING, 1.0, steps)
