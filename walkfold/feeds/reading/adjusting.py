"""Work out an adjusted close where a source gives returns, factors, splits or dividends instead.

Each of those is turned into *steps*, of shape (n_bars - 1,). A step is the gross total return from one bar to the next,
divided by the gross price return: 2 on the day of a 2:1 split, 1 + dividend / close on an ex-date, and otherwise 1.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from walkfold.errors import DataError, Option
from walkfold.feeds.findings import Finding
from walkfold.feeds.reading.quotes import Quotes, written_times
from walkfold.feeds.times import DAY
from walkfold.utils.arrays import Floats, Ints

_ADJUSTING_ROLES = {"total_return", "factor", "multiplier", "split", "dividend"}
# A return and a change in price that differ by less are the same, but for rounding.
_ROUNDING = 1e-4
# CRSP's return spans ten trading days without a price, beside which there may be holidays.
_LONGEST_GAP = 13
# The step of the mildest reverse split. No split gives a step between this and 1.
_LEAST_REVERSE_SPLIT = 0.8
# The log likelihood ratio at which the prices overrule what a column says: about a million to one.
_DECISIVE = 14
# And that at which the user is asked: twenty to one.
_DOUBTFUL = 3
# The standard deviation of a normal distribution over its median absolute deviation.
_SIGMA_PER_MAD = 1.4826
# A floor for the volatility per bar, since prices that mostly stand still have a median move of zero.
_LEAST_VOLATILITY = 0.002
_FACTORS = "cumulative factors"
_IF_PAID = f"If each is paid on its row's date, pass {Option('columns', 'dividend=NAME')}."


def with_adjusted_close(quotes: Quotes) -> tuple[Quotes, list[Finding]]:
    """Add the adjusted close, which equals the close on the last bar, and say where it came from.

    Total returns take precedence wherever they are known, since they include both splits and dividends.
    """
    rows = quotes.rows
    if quotes.has_adjusted_close or "close" not in rows or not _ADJUSTING_ROLES & set(rows):
        return quotes, []
    bars = rows[rows["close"] > 0].drop_duplicates("time").sort_values("time")
    if len(bars) < 2:
        return quotes, []
    log_returns = np.diff(np.log(bars["close"].to_numpy()))
    split_source, by_split = _stated_steps(quotes, bars, log_returns)
    is_adjusted = by_split is None
    if by_split is None:
        by_split = np.full(len(log_returns), np.nan)
    by_return, findings = _steps_by_return(quotes, bars, by_split)
    steps = np.nan_to_num(by_split, nan=1.0)
    sources = [split_source] if np.isfinite(by_split).any() else []

    dividends = _events_per_step(rows, bars, "dividend", "sum")
    if np.isfinite(by_return).any():
        sources = ["returns"]
    elif _is_yearly_rate(dividends) and not _user_named_dividends(quotes):
        message = f"Most rows have a dividend, so it is taken for a yearly rate, and is not paid. {_IF_PAID}"
        findings.append(Finding("dividend_rate", 1, message, quotes.symbol, affects_run=True))
    elif dividends.any() and _closes_include_dividends(bars, dividends):
        is_adjusted = True
    elif dividends.any() and "multiplier" not in bars:
        steps *= _steps_by_dividend(quotes, bars, dividends, log_returns + np.log(steps))
        sources.append("dividends")
    steps = np.where(np.isfinite(by_return), by_return, steps)

    quotes = replace(quotes, adjusted=quotes.adjusted or is_adjusted)
    if is_adjusted:
        message = "The closes are already adjusted for the listed splits or dividends, so those are not applied again."
        findings.append(Finding("adjusted_already", 1, message, quotes.symbol, affects_run=True))
    if not sources:
        return quotes, findings
    findings.append(_adjusted_by(quotes.symbol, bars, sources))
    factors = pd.Series(_adjustment_factors(steps), index=bars["time"])
    rows = rows.assign(adj_close=rows["close"] * rows["time"].map(factors))
    is_covered = np.isfinite(by_split) | np.isfinite(by_return)
    return replace(quotes, rows=rows, covered_days=_days(bars)[1:][is_covered]), findings


def _adjustment_factors(steps: Floats) -> Floats:
    """Return each bar's backward adjustment factor: one over the product of all later steps."""
    later_growth = np.cumprod(steps[::-1])[::-1]
    return np.asarray(1 / np.append(later_growth, 1.0))


def _adjusted_by(symbol: str, bars: pd.DataFrame, sources: list[str]) -> Finding:
    message = f"The prices are adjusted by the {' and the '.join(sources)}."
    if sources == [_FACTORS] and "factor" in bars:
        message += " Those cover splits but not dividends."
    return Finding("adjusted_by", len(bars), message, symbol, affects_run="dividends" in sources)


def _days(rows: pd.DataFrame) -> Ints:
    return written_times(rows) // DAY


def _events_per_step(rows: pd.DataFrame, bars: pd.DataFrame, role: str, combine: str) -> Floats:
    """Combine the splits or dividends of each step, or give it 0. One on a row without a price goes to the next bar."""
    if role not in rows:
        return np.zeros(len(bars) - 1)
    events = rows[rows[role] > 0].drop_duplicates(["time", role])
    next_bars = bars["time"].searchsorted(events["time"])
    by_bar = events[role].groupby(next_bars).agg(combine)
    return np.asarray(by_bar.reindex(range(1, len(bars)), fill_value=0.0), dtype=np.float64)


def _stated_steps(quotes: Quotes, bars: pd.DataFrame, log_returns: Floats) -> tuple[str, Floats | None]:
    """Return the steps that the cumulative factors state, or else the column of splits, and the name of that source.

    A step is NaN where it is not known. The steps are None if the closes are already adjusted for them.
    """
    if "factor" in bars:
        factors = bars["factor"]
    elif "multiplier" in bars:
        factors = 1 / bars["multiplier"]
    else:
        factors = pd.Series([np.nan])
    factors = factors.where((factors > 0) & np.isfinite(factors))
    if factors.notna().any():
        return _FACTORS, _steps_by_factor(bars, factors, log_returns)
    return "splits", _steps_by_split(quotes, bars, log_returns)


def _steps_by_factor(bars: pd.DataFrame, factors: pd.Series, log_returns: Floats) -> Floats | None:
    latest = factors.ffill().to_numpy()
    is_stated = factors.notna().to_numpy()
    steps = np.where(is_stated[1:], latest[:-1] / latest[1:], np.nan)
    # The prices beside a multiplier may have been multiplied already.
    if "factor" not in bars and _log_likelihood_ratio(log_returns, np.log(steps)) < -_DECISIVE:
        return None
    return steps


def _steps_by_split(quotes: Quotes, bars: pd.DataFrame, log_returns: Floats) -> Floats | None:
    """Take the split ratios as new shares over old, unless the prices decisively show otherwise.

    Some vendors write old shares over new, and some list the splits beside prices that they have adjusted.
    """
    ratios = _events_per_step(quotes.rows, bars, "split", "prod")
    # A column of ones or zeros may be filler, so it does not prove that a day had no split.
    ratios = np.where(np.isin(ratios, (0, 1)), np.nan, ratios)
    if np.isnan(ratios).all():
        return ratios
    as_stated = _log_likelihood_ratio(log_returns, np.log(ratios))
    inverted = _log_likelihood_ratio(log_returns, -np.log(ratios))
    if inverted > _DECISIVE and as_stated < _DECISIVE:
        return 1 / ratios
    if quotes.options.adjusted or as_stated < -_DECISIVE:
        return None
    return ratios


def _steps_by_dividend(quotes: Quotes, bars: pd.DataFrame, dividends: Floats, log_returns: Floats) -> Floats:
    """Reinvest each dividend at the close of its ex-date. Ask the user if the prices do not drop on those dates.

    The `log_returns` must be adjusted for splits.
    """
    close = bars["close"].to_numpy()
    steps = np.asarray(1 + dividends / close[1:])
    if _user_named_dividends(quotes):
        return steps
    drops = np.where(dividends > 0, np.log(steps), np.nan)
    if _log_likelihood_ratio(log_returns, drops) < -_DOUBTFUL:
        raise DataError(
            f"{quotes.symbol}: the prices do not fall by the dividends, so they may be adjusted already.\n"
            f"{_IF_PAID} To use the prices as they are, pass {Option('columns', 'close=NAME')}."
        )
    return steps


def _is_yearly_rate(dividends: Floats) -> bool:
    """Tell whether most bars have a dividend, as they do where the column holds a running rate and not payments."""
    return bool(len(dividends) > 4 and np.mean(dividends > 0) > 0.5)


def _closes_include_dividends(bars: pd.DataFrame, dividends: Floats) -> bool:
    """Tell from an unadjusted close beside them whether the closes are adjusted for dividends.

    They are if, on most ex-dates, their ratio to the unadjusted close rises by over half the dividend yield.
    """
    if "unadjusted" not in bars:
        return False
    unadjusted = bars["unadjusted"].to_numpy()
    ratios = bars["close"].to_numpy() / np.where(unadjusted > 0, unadjusted, np.nan)
    shows_dividend = np.diff(np.log(ratios)) > 0.5 * dividends / unadjusted[1:]
    return bool(np.mean(shows_dividend[dividends > 0]) > 0.5)


def _user_named_dividends(quotes: Quotes) -> bool:
    return "dividend" in (quotes.options.columns or {})


def _log_likelihood_ratio(log_returns: Floats, drops: Floats) -> float:
    """Weigh the hypothesis that log prices fall by `drops` against the one that they do not fall at all.

    `drops` is NaN where there is no event. Returns are taken as normal, with a robust estimate of their volatility.
    Each is clipped at three standard deviations beyond either hypothesis, so that one wild day decides nothing.
    """
    volatility = max(_SIGMA_PER_MAD * float(np.median(np.abs(log_returns))), _LEAST_VOLATILITY)
    is_event = np.isfinite(drops)
    expected = -drops[is_event]
    lowest = np.minimum(expected, 0) - 3 * volatility
    highest = np.maximum(expected, 0) + 3 * volatility
    observed = np.clip(log_returns[is_event], lowest, highest)
    return float(np.sum(observed**2 - (observed - expected) ** 2) / (2 * volatility**2))


def _steps_by_return(quotes: Quotes, bars: pd.DataFrame, by_split: Floats) -> tuple[Floats, list[Finding]]:
    """Return the steps that the total returns imply, with NaN where none is known or it cannot be trusted.

    A return after a gap in the rows may cover the whole gap or only its last day. It is not used if the gap is too
    long for CRSP to span, if a split is stated there, or if any such return shows that rows were filtered out.
    """
    unknown = np.full(len(bars) - 1, np.nan)
    if "total_return" not in bars:
        return unknown, []
    close = bars["close"].to_numpy()
    returns = bars["total_return"].to_numpy()[1:]
    # A return of -1 or less is a code for a missing one.
    steps = np.where(returns > -1, (1 + returns) * close[:-1] / close[1:], np.nan)
    steps[np.abs(steps - 1) < _ROUNDING] = 1.0

    days = _days(bars).astype("M8[D]")
    gaps = np.busday_count(days[:-1], days[1:])
    # A weekday without a bar may be a holiday.
    follows_gap = gaps > max(1.5 * np.median(gaps), 2)
    # Where rows were filtered out, a return covers only the end of the gap, and so disagrees with the closes.
    was_filtered = np.any(follows_gap & (steps > _LEAST_REVERSE_SPLIT) & (steps < 1))
    has_stated_split = np.nan_to_num(by_split, nan=1.0) != 1
    steps[follows_gap & (was_filtered | has_stated_split | (gaps > _LONGEST_GAP))] = np.nan

    # Only a reverse split makes the total return lower than the price return, and those are rare.
    if np.mean(steps < 1) > 0.1:
        message = "The returns do not agree with the closes, so they are not used to adjust them."
        return unknown, [Finding("odd_returns", 1, message, quotes.symbol, affects_run=True)]
    return steps, []
