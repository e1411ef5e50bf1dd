"""Work out an adjusted close where a source gives returns, factors, splits or dividends instead."""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.quotes import Quotes, written_times
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats, Ints

_ROLES = {"total_return", "factor", "multiplier", "split", "dividend"}
# A return and a change in price that differ by less are the same, but for rounding.
_ROUNDING = 1e-4
# CRSP's return spans ten trading days without a price, beside which there may be holidays.
_LONGEST_GAP = 13
# No split leaves a holder more than this share of what the price alone says, and less than all of it.
_LEAST_REVERSE_SPLIT = 0.8
# The log odds at which the prices overrule what a column says: about a million to one.
_DECISIVE = 14
# And those at which the user is asked: twenty to one.
_DOUBTFUL = 3
_FACTORS = "cumulative factors"
_IF_PAID = f"If each is paid on its row's date, pass {Option('columns', 'dividend=NAME')}."


def with_adjusted_close(quotes: Quotes) -> tuple[Quotes, list[Finding]]:
    """Add the adjusted close, which equals the close on the last bar, and say where it came from.

    Each source gives steps: by how much a holder's wealth grows beyond the price, from one bar to the next. A total
    return overrules the others, since it holds them all.
    """
    rows = quotes.rows
    if quotes.has_adjusted_close or "close" not in rows or not _ROLES & set(rows):
        return quotes, []
    bars = rows[rows["close"] > 0].drop_duplicates("time").sort_values("time")
    if len(bars) < 2:
        return quotes, []
    moves = np.diff(np.log(bars["close"].to_numpy()))
    source, stated = _stated_steps(quotes, bars, moves)
    is_adjusted = stated is None
    by_split = np.full(len(moves), np.nan) if stated is None else stated
    by_return, findings = _steps_by_return(quotes, bars, by_split)
    is_covered = np.isfinite(by_split) | np.isfinite(by_return)
    steps = np.nan_to_num(by_split, nan=1.0)
    sources = [source] if np.isfinite(by_split).any() else []
    paid = _per_step(rows, bars, "dividend", "sum")
    if np.isfinite(by_return).any():
        sources = ["returns"]
    elif len(paid) > 4 and np.mean(paid > 0) > 0.5 and not _is_named(quotes):
        message = f"Most rows have a dividend, so it is taken for a yearly rate, and is not paid. {_IF_PAID}"
        findings.append(Finding("dividend_rate", 1, message, quotes.symbol, affects_run=True))
    elif paid.any() and _allows_for(bars, paid):
        is_adjusted = True
    elif paid.any() and "multiplier" not in bars:
        steps *= _steps_by_dividend(quotes, bars, paid, moves + np.log(steps))
        sources.append("dividends")
    steps = np.where(np.isfinite(by_return), by_return, steps)
    quotes = replace(quotes, adjusted=quotes.adjusted or is_adjusted)
    if is_adjusted:
        message = "The closes allow already for the splits or dividends beside them, so those are not applied again."
        findings.append(Finding("adjusted_already", 1, message, quotes.symbol, affects_run=True))
    if not sources:
        return quotes, findings
    scale = pd.Series(1 / np.append(np.cumprod(steps[::-1])[::-1], 1.0), bars["time"])
    message = f"The prices are adjusted by the {' and the '.join(sources)}."
    if sources == [_FACTORS] and "factor" in bars:
        message += " They allow for splits but not for dividends."
    findings.append(Finding("adjusted_by", len(bars), message, quotes.symbol, affects_run="dividends" in sources))
    rows = rows.assign(adj_close=rows["close"] * rows["time"].map(scale))
    return replace(quotes, rows=rows, covered_days=_days(bars)[1:][is_covered]), findings


def _days(rows: pd.DataFrame) -> Ints:
    return written_times(rows) // DAY


def _per_step(rows: pd.DataFrame, bars: pd.DataFrame, role: str, combine: str) -> Floats:
    """Return each step's events, or 0. One on a row without a price belongs to the next bar."""
    if role not in rows:
        return np.zeros(len(bars) - 1)
    events = rows[rows[role] > 0].drop_duplicates(["time", role])
    by_bar = events[role].groupby(bars["time"].searchsorted(events["time"])).agg(combine)
    return np.asarray(by_bar.reindex(range(1, len(bars)), fill_value=0.0), dtype=np.float64)


def _stated_steps(quotes: Quotes, bars: pd.DataFrame, moves: Floats) -> tuple[str, Floats | None]:
    """Name what states the splits, and return its steps. Cumulative factors come before a column of splits."""
    factors = bars["factor"] if "factor" in bars else 1 / bars.get("multiplier", pd.Series([np.nan]))
    factors = factors.where((factors > 0) & np.isfinite(factors))
    if factors.notna().any():
        return _FACTORS, _steps_by_factor(bars, factors, moves)
    return "splits", _steps_by_split(quotes, bars, moves)


def _steps_by_factor(bars: pd.DataFrame, factors: pd.Series, moves: Floats) -> Floats | None:
    """Return the steps, NaN where none is known, or None if the closes allow for them already."""
    standing = factors.ffill().to_numpy()
    steps = np.where(factors.notna().to_numpy()[1:], standing[:-1] / standing[1:], np.nan)
    # The prices beside a multiplier may have been multiplied already.
    if "factor" not in bars and _evidence(moves, np.log(steps)) < -_DECISIVE:
        return None
    return steps


def _steps_by_split(quotes: Quotes, bars: pd.DataFrame, moves: Floats) -> Floats | None:
    """Return the steps, NaN where none is known, or None if the closes allow for them already."""
    ratios = _per_step(quotes.rows, bars, "split", "prod")
    # A column of ones or zeros may be filler, so it vouches for no day.
    ratios = np.where(np.isin(ratios, (0, 1)), np.nan, ratios)
    if np.isnan(ratios).all():
        return ratios
    as_stated = _evidence(moves, np.log(ratios))
    # Some vendors write old shares over new, and some list the splits beside prices that they have adjusted.
    if _evidence(moves, -np.log(ratios)) > _DECISIVE > as_stated:
        return 1 / ratios
    if quotes.options.adjusted or as_stated < -_DECISIVE:
        return None
    return ratios


def _steps_by_dividend(quotes: Quotes, bars: pd.DataFrame, paid: Floats, moves: Floats) -> Floats:
    """Reinvest each dividend at the close of its ex-date. Ask if the moves, net of splits, show no sign of them."""
    close = bars["close"].to_numpy()
    steps = np.asarray(1 + paid / close[1:])
    if not _is_named(quotes) and _evidence(moves, np.where(paid > 0, np.log(steps), np.nan)) < -_DOUBTFUL:
        raise DataError(
            f"{quotes.symbol}: the prices do not fall by the dividends, so they may allow for them already.\n"
            f"{_IF_PAID} To use the prices as they are, pass {Option('columns', 'close=NAME')}."
        )
    return steps


def _allows_for(bars: pd.DataFrame, paid: Floats) -> bool:
    """Tell from an unadjusted close beside them whether the closes have been adjusted on most ex-dates."""
    if "unadjusted" not in bars:
        return False
    unadjusted = bars["unadjusted"].to_numpy()
    rescaled = np.diff(np.log(bars["close"].to_numpy() / np.where(unadjusted > 0, unadjusted, np.nan)))
    return bool(np.mean((rescaled > 0.5 * paid / unadjusted[1:])[paid > 0]) > 0.5)


def _is_named(quotes: Quotes) -> bool:
    return "dividend" in (quotes.options.columns or {})


def _evidence(moves: Floats, falls: Floats) -> float:
    """Return the log odds that log prices fall by these amounts rather than by nothing, for normal returns.

    `falls` is NaN where there is no event. A move counts for no more than three standard deviations beyond either
    reading, so that one wild day decides nothing.
    """
    deviation = max(1.4826 * float(np.median(np.abs(moves))), 0.002)
    moves, falls = moves[np.isfinite(falls)], falls[np.isfinite(falls)]
    moves = np.clip(moves, np.minimum(-falls, 0) - 3 * deviation, np.maximum(-falls, 0) + 3 * deviation)
    return float(np.sum(moves**2 - (moves + falls) ** 2) / (2 * deviation**2))


def _steps_by_return(quotes: Quotes, bars: pd.DataFrame, by_split: Floats) -> tuple[Floats, list[Finding]]:
    """Return the steps, NaN where none is known. A return of -1 or less is a code for a missing one."""
    unknown = np.full(len(bars) - 1, np.nan)
    if "total_return" not in bars:
        return unknown, []
    close, returns = bars["close"].to_numpy(), bars["total_return"].to_numpy()[1:]
    steps = np.where(returns > -1, (1 + returns) * close[:-1] / close[1:], np.nan)
    steps[np.abs(steps - 1) < _ROUNDING] = 1.0
    days = _days(bars).astype("M8[D]")
    gaps = np.busday_count(days[:-1], days[1:])
    # A weekday without a bar may be a holiday.
    follows_gap = gaps > max(1.5 * np.median(gaps), 2)
    # Where rows were filtered out, a return covers only the end of the gap, and so disagrees with the closes.
    was_thinned = np.any(follows_gap & (steps > _LEAST_REVERSE_SPLIT) & (steps < 1))
    has_stated_split = np.nan_to_num(by_split, nan=1.0) != 1
    steps[follows_gap & (was_thinned | has_stated_split | (gaps > _LONGEST_GAP))] = np.nan
    # But for a rare reverse split, what a holder gets beyond the price is never negative.
    if np.mean(steps < 1) > 0.1:
        message = "The returns do not agree with the closes, so they are not used to adjust them."
        return unknown, [Finding("odd_returns", 1, message, quotes.symbol, affects_run=True)]
    return steps, []
