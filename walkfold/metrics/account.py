"""What is recorded of an account, and the summary that follows from it."""

import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import distributions
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import to_record
from walkfold.config.parts import RANGES, SIGNALS
from walkfold.errors import some_of
from walkfold.feeds.bars import FeatureTable, Given
from walkfold.feeds.benchmark import Benchmark
from walkfold.feeds.market import all_times
from walkfold.feeds.opens import JUDGED_BARS, ROUNDING, market_shuts
from walkfold.feeds.times import (
    LAPSE,
    are_dates,
    bars_per_year,
    iso_times,
    show_time,
    wall_times,
    years_between,
    zone_name,
)
from walkfold.metrics.evidence import Confidence, Skill
from walkfold.metrics.forecasts import Accuracy, coverage, forecast_intervals
from walkfold.metrics.performance import Concentration, Performance, buy_and_hold, growth_of
from walkfold.metrics.positions import units_held
from walkfold.metrics.relative import ExcessReturns, Relative
from walkfold.metrics.robustness import Robustness
from walkfold.metrics.spread import spread_trades
from walkfold.metrics.summary import Attribution, Orders, Period, Profit, Record, Refits, Refusal, Summary, Trading
from walkfold.portfolio import Rebalancer
from walkfold.portfolio.exits import MAX_HOLD, REASONS, STOP_LOSS
from walkfold.portfolio.lots import lot_of
from walkfold.portfolio.params import patience_of
from walkfold.utils.arrays import Floats
from walkfold.validators import ForecastTables

VALUATIONS = ("cash", "equity", "invested", "net", "borrow", "deposit", "interest")

# Fewer fills than this may all have met an open that happened to equal the previous close.
_FEWEST_FILLS = 5
# A window of fills is "at the close" if over the first share of them are, and a run if over the second of its windows.
_AT_CLOSE_SHARE_OF_FILLS = 0.8
_AT_CLOSE_SHARE_OF_WINDOWS = 0.25
# More settlements than this are reported in one finding, instead of one each.
_MOST_SETTLEMENTS = 3
# The share of the signal's bars that exits may keep the account out of before a finding says so.
_MOST_MISSED = 0.2
_REFUSALS: dict[str, str] = {
    Refusal.CASH: "Too little cash: {}. Order less, or allow a loan: --max-exposure, or walkfold.Broker in a Cerebro.",
    Refusal.BEFORE_START: "Sent before --start: {}. For the strategy to begin there, cut the data with --since.",
    Refusal.ENDED: "In a symbol that had ended: {}. Order only in feeds whose date is the strategy's.",
    Refusal.RUIN: "Sent after ruin: {}. Hold smaller positions.",
    Refusal.UNTRADED: "In an input or a feed of longer bars: {}. Order only in the symbols, which come first in datas.",
}


@dataclass(frozen=True, eq=False)
class Account:
    """What an account did, from the first decision on.

    Attributes
    ----------
    symbols : list of str
        In the order of the columns of `closes`.
    opening : float
        The equity before the first fill.
    valuations : pandas.DataFrame
        The ``time`` of each close, with the `VALUATIONS` and the yearly ``risk_free`` rate from then on.
    closes : numpy.ndarray
        Each symbol's latest close at each of those times, or NaN before it has listed and after it has ended.
    fills, trades : pandas.DataFrame
        As `books` gives them.
    orders : Orders
        How many were filled, refused and left pending.
    settled : tuple of str
        The symbols that ended while they were held.
    bars_per_year : float or None
        For a strategy that is not one of walkfold's. By default they are counted.
    futures : tuple of bool
        For each column of `closes`: whether it takes no cash to hold, so that the benchmark earns interest beside it.
    priced : tuple of str
        The symbol of each column of `closes`, unless the run's forecasts show those prices.
    benchmark : Benchmark or None
        What it is compared with, if not with holding its symbols.
    cheats_on_close : bool
        Whether its broker was told to fill market orders at the close that decided them.
    has_books : bool
        False where only its returns are known. It then has no fills, and `closes` are the benchmark's.
    """

    symbols: list[str]
    opening: float
    valuations: pd.DataFrame
    closes: Floats
    fills: pd.DataFrame
    trades: pd.DataFrame
    orders: Orders
    settled: tuple[str, ...] = ()
    bars_per_year: float | None = None
    futures: tuple[bool, ...] = ()
    priced: tuple[str, ...] = ()
    benchmark: Benchmark | None = None
    cheats_on_close: bool = False
    has_books: bool = True

    @property
    def all_survive(self) -> bool:
        """Whether no symbol has ended. One that lacks only the last few days has not."""
        instants = pd.DatetimeIndex(self.valuations["time"]).as_unit("ns").asi8
        last_days = self.closes[instants.searchsorted(instants[-1] - LAPSE) :]
        return bool(np.isfinite(last_days).any(axis=0).all())

    def by_date(self) -> "Account":
        """Merge the rows that share a time, so that each date counts as one bar."""
        times = self.valuations["time"]
        if len(self.symbols) == 1 and pd.Index(times).is_unique:
            return self
        is_last = ~times.duplicated(keep="last").to_numpy()
        flows = self.valuations.groupby("time")[["borrow", "deposit", "interest"]].transform("sum")
        valuations = self.valuations.assign(**flows)[is_last].reset_index(drop=True)
        return replace(self, valuations=valuations, closes=self.closes[is_last])


@dataclass(frozen=True, eq=False)
class Decisions:
    """What one of walkfold's strategies did.

    Attributes
    ----------
    settings : dict
        The options that repeat the run.
    tables : ForecastTables
        Its forecasts and refits.
    rebalancer : Rebalancer
        As it was at the end, which tells of a halt and of orders that were cut or too small.
    times : list of pandas.DatetimeIndex
        Each symbol's bar times, the warm-up included.
    findings : tuple of str
        Further warnings for the report.
    given : sequence of mapping
        Each symbol's `Given` columns.
    features : sequence
        Each symbol's features, or None where it has none.
    """

    settings: dict[str, Any]
    tables: ForecastTables
    rebalancer: Rebalancer
    times: list[pd.DatetimeIndex]
    findings: tuple[str, ...] = ()
    given: Sequence[Mapping[str, Any]] = ()
    features: Sequence[FeatureTable | None] = ()

    @property
    def has_forecasts(self) -> bool:
        return self.settings.get("weights") is None

    def feature_stds(self) -> dict[str, float]:
        """Return the standard deviation of each of the model's features. With several symbols it is their median."""
        stds = defaultdict(list)
        for table in self.features:
            if table and (features := table.for_model()):
                for name, column in zip(features.names, features.values.T, strict=True):
                    known = column[np.isfinite(column)]
                    if len(known):
                        stds[name].append(known.std())
        return {name: float(np.median(by_symbol)) for name, by_symbol in stds.items()}

    def members_at(self, times: pd.DatetimeIndex) -> Floats | None:
        """Return 1 where a symbol belongs to the universe at a close, or None if there is no universe."""
        if not self.given or Given.MEMBER not in self.given[0]:
            return None
        instants = times.as_unit("ns").asi8
        columns = []
        for own_times, given in zip(self.times, self.given, strict=True):
            bars_so_far = own_times.as_unit("ns").asi8.searchsorted(instants, "right")
            columns.append(np.r_[0.0, given[Given.MEMBER][:]][bars_so_far])
        return np.column_stack(columns)


def summarise(account: Account, decisions: Decisions | None) -> Record:
    """Work out every figure and table of a run. `decisions` is None for a strategy that is not one of walkfold's."""
    valuations = account.valuations
    times = pd.DatetimeIndex(valuations["time"])
    years = years_between(times[0].value, times[-1].value)
    period = _period(account, decisions)
    per_year = period.bars_per_year
    settings = decisions.settings if decisions else {}
    ahead = settings.get("ahead") or 1

    equity = _equity_table(account, per_year, decisions.members_at(times) if decisions else None)
    final_equity = float(equity["equity"].iloc[-1])
    change_in_equity = final_equity - account.opening - float(valuations["deposit"].sum())
    pnl = Profit.of(account.trades, account.fills, float(valuations["interest"].sum()), change_in_equity)
    if not account.has_books:
        pnl = pnl.without_books()
    ruin = _time_of_ruin(valuations)

    growth = growth_of(valuations, account.opening)
    benchmark = equity["benchmark"].to_numpy()
    risk_free = valuations["risk_free"].to_numpy()[:-1]
    hurdle_rates = _hurdle_rates(account, growth, risk_free, per_year)
    # A fill on the first bar gives the account one return more than the benchmark.
    extra_rates = valuations["risk_free"].iloc[: len(growth) - len(benchmark)]
    performance = Performance.of(growth, final_equity, years, per_year, np.r_[extra_rates, hurdle_rates])
    excess = ExcessReturns.of(growth, benchmark, hurdle_rates / per_year, per_year, ahead)
    cash_return = float(np.prod(1 + hurdle_rates / per_year)) - 1

    findings = list(_account_findings(ruin, account.orders, pnl, final_equity))
    if len(times) > 1 and times[-1] - times[0] < pd.Timedelta(days=1):
        findings.append("The run spans less than a day, so its bars a year, and every yearly figure, are guesses.")
    findings += _settlement_findings(account)
    if decisions:
        findings += _strategy_findings(account, decisions, is_ruined=ruin is not None)
    findings += _interest_findings(equity)
    if decisions:
        findings += _volatility_findings(decisions, performance)

    config = {}
    tables = ForecastTables()
    accuracy = skill = refits = None
    if decisions:
        config = to_record(settings)
        tables = decisions.tables
    if decisions and decisions.has_forecasts:
        tables, accuracy, skill = _score_forecasts(tables, ahead, account.all_survive)
    if len(tables.refits.columns):
        refits = Refits(total=len(tables.refits), failed=int((tables.refits["error"] != "").sum()))
    at_deciding_close = _fills_at_deciding_close(account, config.get("fill"))
    round_trips = account.trades
    if "hedge" in tables.forecasts:
        round_trips = spread_trades(account.trades, account.symbols)

    summary = Summary(
        config=config,
        period=period,
        performance=performance,
        benchmark=Performance.of(benchmark, float(benchmark[-1]), years, per_year, risk_free),
        pnl=pnl,
        trading=Trading.of(round_trips, account.fills, equity, years, at_deciding_close),
        symbols=Attribution.of(account.symbols, account.trades),
        orders=account.orders,
        forecast=accuracy,
        skill=skill,
        confidence=Confidence.of(excess),
        refits=refits,
        ruin=ruin,
        findings=findings,
        versions=dict(_versions()),
        relative=Relative.of(excess, equity, cash_return),
        concentration=Concentration.of(growth, times),
        benchmark_name=account.benchmark.name if account.benchmark else None,
        robustness=Robustness.of(account, excess),
        feature_stds=decisions.feature_stds() if decisions else {},
    )
    return Record(summary, equity, account.fills, account.trades, **vars(tables), closes=_closes_table(account))


def _time_of_ruin(valuations: pd.DataFrame) -> str | None:
    """Return the first close at which equity was zero or less, as ISO text."""
    times = pd.DatetimeIndex(valuations["time"])
    insolvent = times[valuations["equity"].to_numpy() <= 0]
    if insolvent.empty:
        return None
    return iso_times(insolvent[:1], are_dates(times))[0]


def _hurdle_rates(account: Account, growth: Floats, risk_free: Floats, bars_per_year: float) -> Floats:
    """Return the yearly rate that each bar's excess return is measured against, which is usually the risk-free rate.

    An account that never traded took no risk, so it is measured against its own returns. Against the risk-free rate,
    its excess returns would only show how unevenly the days of interest fall on bars.
    """
    if not account.fills.empty or not account.has_books:
        return risk_free
    returns = growth[1:] / growth[:-1] - 1
    return np.asarray(returns[: len(risk_free)] * bars_per_year)


def _closes_table(account: Account) -> pd.DataFrame:
    if not account.priced:
        return pd.DataFrame()
    rows, columns = np.nonzero(np.isfinite(account.closes[:, : len(account.priced)]))
    times = pd.DatetimeIndex(account.valuations["time"])
    symbols = pd.Index(account.priced, dtype=str)
    return pd.DataFrame({"time": times[rows], "symbol": symbols[columns], "close": account.closes[rows, columns]})


def _score_forecasts(tables: ForecastTables, ahead: int, all_survive: bool) -> tuple[ForecastTables, Accuracy, Skill]:
    """Score the forecasts, and add their intervals. A pair's are of the hedged return, in its first symbol's rows."""
    scored = tables.scored()
    accuracy = Accuracy.of(scored)
    skill = Skill.of(scored, ahead, all_survive)
    # The intervals come last, so that they and the tests do not take memory together.
    bounds = forecast_intervals(scored, ahead)
    forecasts = pd.DataFrame({**tables.forecasts, **bounds}, copy=False)
    skill = replace(skill, coverage=coverage(scored["actual"], bounds))
    return replace(tables, forecasts=forecasts), accuracy, skill


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("walkfold", "backtrader", "numpy", "pandas", "numba", "scikit-learn", "statsmodels"):
        versions[name] = next((package.version for package in distributions(name=name)), "unknown")
    return versions


def _period(account: Account, decisions: Decisions | None) -> Period:
    """Describe the measured bars. Unless `bars_per_year` was set, it is inferred from their times and the warm-up's."""
    times = pd.DatetimeIndex(account.valuations["time"])
    start, end = iso_times(times[[0, -1]], are_dates(times))
    wall = wall_times(times)
    per_year = account.bars_per_year
    if decisions:
        per_year = decisions.settings.get("bars_per_year")
        history = wall_times(all_times(decisions.times))
        wall = np.r_[history[history < wall[0]], wall]
    warm_up_bars = len(wall) - len(times)
    per_year = per_year or bars_per_year(wall, warm_up_bars)
    return Period(account.symbols, start, end, len(times) - 1, per_year, account.opening, zone_name(times.tz))


def _fills_at_deciding_close(account: Account, fill: str | None) -> bool:
    """Tell whether orders filled at the close that decided them.

    The `fill` option says so, where there is one. A user's own strategy has none, but gets such fills from opens that
    repeat the previous close. Their sign is a stretch of fills at exactly the
    previous close, in a market that shuts between bars. In one that never shuts, such opens are real.
    """
    fills = account.fills
    if account.cheats_on_close and not fills.empty:
        return True
    if fill is not None or fills.empty:
        return fill == "close"
    times = pd.DatetimeIndex(account.valuations["time"])
    # It takes some bars to tell whether a market shuts, so earlier fills get the first answer that there is.
    first_judged = min(JUDGED_BARS, len(times) - 1)
    fill_rows = times.searchsorted(fills["time"]).clip(first_judged)
    shuts = market_shuts(wall_times(times))[fill_rows]
    is_at_close = (fills["delay"].abs() <= ROUNDING * fills["value"]) & shuts
    share_by_window = is_at_close.rolling(min(JUDGED_BARS, len(fills))).mean().dropna()
    share_of_windows = (share_by_window > _AT_CLOSE_SHARE_OF_FILLS).mean()
    return bool(len(fills) >= _FEWEST_FILLS and share_of_windows > _AT_CLOSE_SHARE_OF_WINDOWS)


def _equity_table(account: Account, bars_per_year: float, members: Floats | None) -> pd.DataFrame:
    """Build equity.csv. Exposure and position are shares of equity, so they are NaN where none is left."""
    valuations = account.valuations
    solvent_equity = valuations["equity"].where(valuations["equity"] > 0)
    if account.benchmark:
        members = None
    table = {
        "time": valuations["time"],
        "cash": valuations["cash"],
        "equity": valuations["equity"],
        "exposure": valuations["invested"] / solvent_equity,
        "position": valuations["net"] / solvent_equity,
        "borrow": valuations["borrow"],
        "benchmark": buy_and_hold(_benchmark_closes(account, bars_per_year), account.opening, members),
        "interest": valuations["interest"],
        "risk_free": valuations["risk_free"],
    }
    if valuations["deposit"].any():
        table["deposit"] = valuations["deposit"]
    return pd.DataFrame(table, copy=False)


def _benchmark_closes(account: Account, bars_per_year: float) -> Floats:
    """Return the prices that the benchmark holds, shape (n_times, n_symbols)."""
    valuations = account.valuations
    if account.benchmark:
        return account.benchmark.closes_at(pd.DatetimeIndex(valuations["time"]))
    if not any(account.futures):
        return account.closes
    # A future takes no cash to hold, so its holder earns the risk-free rate as well.
    cash_growth = np.cumprod(1 + valuations["risk_free"].shift(fill_value=0.0).to_numpy() / bars_per_year)
    return np.asarray(account.closes * np.where(account.futures, cash_growth[:, None], 1.0))


def _account_findings(ruin: str | None, orders: Orders, pnl: Profit, equity: float) -> Iterator[str]:
    """Report ruin, refused orders, and books that do not balance."""
    if ruin:
        yield f"Ruin: equity fell to zero or below on {ruin}."
    if orders.refused:
        sentences = [f"The broker refused {orders.refused:,} of {orders.sent:,} orders."]
        for cause, count in orders.refusals.items():
            if cause in _REFUSALS:
                sentences.append(_REFUSALS[cause].format(f"{count:,}"))
        yield " ".join(sentences)
    # Half a cent, or the rounding of a very large account.
    tolerance = max(0.005, 1e-12 * abs(equity))
    books_balance = abs(pnl.unexplained) < tolerance
    if not books_balance:
        yield (
            f"The broker's equity differs from this strategy's fills by {pnl.unexplained:,.2f}. "
            "Another strategy may share the account."
        )


def _interest_findings(equity: pd.DataFrame) -> Iterator[str]:
    """Say when cash earned nothing, though the account was under 90% long on over a tenth of the bars."""
    is_idle = (equity["position"] < 0.9) & (equity["risk_free"] > 0)
    if is_idle[1:-1].mean() > 0.1 and not (equity["interest"] > 0).any():
        yield "Cash earned nothing, so the risk-free rate counts against every bar that was not fully long."


def _volatility_findings(decisions: Decisions, performance: Performance) -> Iterator[str]:
    """Say when a cap held the volatility below its target, or when it was missed by more than a fifth."""
    settings = decisions.settings
    rebalancer = decisions.rebalancer
    limits = rebalancer.limits
    realised = performance.volatility
    if not SIGNALS.part(settings.get("signal")).targets_volatility or realised is None:
        return
    target = settings["target_vol"]
    sizes = decisions.tables.forecasts.pivot(index="time", columns="symbol", values="weight").abs()
    gross = sizes.ffill(limit_area="inside").sum(axis=1)
    is_capped = (gross >= limits.gross * (1 - 1e-9)) | (sizes.max(axis=1) >= limits.weight)
    capped_share = is_capped.mean()
    if abs(realised - target) <= target / 5 and capped_share < 0.1:
        return

    sentences = [f"Volatility was {realised:.1%}, against a target of {target:.1%}."]
    # A smaller share would be shown as 0%.
    if capped_share >= 0.005:
        cap = "--max-exposure" if limits.weight == np.inf else "--max-exposure or --max-weight"
        sentences.append(f"The cap of {cap} bound on {capped_share:.0%} of bars.")
    if rebalancer.squeezed:
        sentences.append("Margin, or a symbol that could not be sold, held positions back.")
    if any(instrument.needing(RANGES) or instrument.max_hold for instrument in rebalancer.instruments):
        sentences.append("The target does not allow for positions that exits keep closed.")
    flat_share = (gross == 0).mean()
    if flat_share >= 0.05:
        sentences.append(f"The signal was flat on {flat_share:.0%} of bars.")
    if settings.get("target_vol_of") == "symbol" and sizes.shape[1] > 1:
        sentences.append("That target is each symbol's, and not the portfolio's.")
    yield " ".join(sentences)


def _strategy_findings(account: Account, decisions: Decisions, is_ruined: bool) -> Iterator[str]:
    """Report whatever kept one of walkfold's strategies from trading as its options say."""
    if is_ruined:
        yield "The strategy ordered its position closed at that point, and traded no more."
    elif decisions.rebalancer.halted:
        yield _halt_finding(account, decisions.rebalancer.limits.drawdown)
    yield from _warm_up_findings(account, decisions.tables)
    yield from decisions.findings
    yield from _cooldown_findings(account, decisions.tables)
    yield from _failed_refit_findings(decisions.tables.refits)
    if decisions.has_forecasts:
        yield from _missing_forecast_findings(decisions)
    yield from _sizing_findings(account, decisions)


def _halt_finding(account: Account, limit: float) -> str:
    valuations = account.valuations
    curve = growth_of(valuations, account.opening)[-len(valuations) :]
    breaches = valuations["time"][curve <= np.maximum.accumulate(curve) * (1 - limit)]
    when = f" on {show_time(breaches.iloc[0])}" if len(breaches) else ""
    return f"The drawdown stop of {limit:.4g} was reached{when}, so everything was closed and trading halted."


def _failed_refit_findings(refits: pd.DataFrame) -> Iterator[str]:
    failed = refits[refits["error"] != ""] if len(refits) else refits
    if len(failed):
        first = failed.iloc[0]
        yield (
            f"{len(failed):,} of {len(refits):,} refits failed, so the previous model stayed, or no "
            f"position was taken. The first, on {show_time(first['time'])}: {first['error']}"
        )


def _missing_forecast_findings(decisions: Decisions) -> Iterator[str]:
    """Count the bars without a forecast, and say if a gap outlasted `patience` and so closed a position."""
    forecasts = decisions.tables.forecasts
    if "member" in forecasts:
        forecasts = forecasts[forecasts["member"]]
    # Given forecasts over several bars stand between their rows.
    is_missing = forecasts["forecast"].isna() & forecasts["traded_forecast"].isna()
    missing = int(is_missing.sum())
    if not missing:
        return
    patience = patience_of(decisions.settings.get("patience"))
    symbols = forecasts["symbol"]
    # A symbol's count of forecasts stands still during a gap, so it numbers the gaps.
    gaps = (~is_missing).groupby(symbols).cumsum()
    bars_without_forecast = is_missing.groupby([symbols, gaps]).cumsum()
    had_position = forecasts["weight"].groupby(symbols).shift().fillna(0) != 0
    was_closed = (bars_without_forecast > patience) & had_position
    until = f", until it was closed after {patience:,.0f} in a row" if was_closed.any() else ""
    yield f"{missing:,} of {len(forecasts):,} bars have no forecast, so the earlier weight was kept{until}."


def _sizing_findings(account: Account, decisions: Decisions) -> Iterator[str]:
    """Say why positions were smaller than their targets, or why there were none."""
    rebalancer = decisions.rebalancer
    if rebalancer.cut:
        yield (
            f"{rebalancer.cut:,} purchases were cut well short of their target, since the broker lends nothing. "
            "For leverage, use walkfold.Broker."
        )
    if rebalancer.squeezed:
        yield (
            f"On {rebalancer.squeezed:,} bars positions were smaller than their weights, since margin or a symbol "
            "that could not be sold tied up the account."
        )
    if rebalancer.too_small:
        lots = {lot_of(instrument) or 1 for instrument in rebalancer.instruments}
        lot = f"the lot size of {lots.pop():g}" if len(lots) == 1 else "one lot"
        if any(account.futures):
            advice = "A weight is of a contract's whole value, and not of its margin, so raise --cash."
        else:
            advice = "Lower --lot, or raise --cash or --max-order."
        yield f"{rebalancer.too_small:,} new targets were less than {lot}, so nothing was held for them. {advice}"
    elif account.fills.empty and not decisions.tables.forecasts["weight"].any():
        cause = "no forecast called for a position" if decisions.has_forecasts else "every weight was zero"
        yield f"Nothing was traded, because {cause}."


def _cooldown_findings(account: Account, tables: ForecastTables) -> Iterator[str]:
    """Say when exits kept the account out of many of the positions that its signal called for."""
    if not account.trades["exit_reason"].isin(REASONS[STOP_LOSS : MAX_HOLD + 1]).any():
        return
    fill_rows = account.fills.groupby("symbol").indices
    wanted = missed = 0
    for symbol, forecasts in tables.forecasts.groupby("symbol"):
        fills = account.fills.iloc[fill_rows.get(symbol, [])]
        # An order shows in the position from the next close on.
        is_wanted = forecasts["weight"].to_numpy()[:-1] != 0
        next_units = units_held(fills, pd.DatetimeIndex(forecasts["time"][1:]))
        wanted += is_wanted.sum()
        missed += (is_wanted & (next_units == 0)).sum()
    if missed > _MOST_MISSED * wanted:
        yield (
            f"On {missed / wanted:.0%} of the bars for which the signal called for a position, none was held to the "
            "close. After an exit, --cooldown and the next rebalance date say when that side is entered again."
        )


def _settlement_findings(account: Account) -> Iterator[str]:
    if len(account.settled) > _MOST_SETTLEMENTS:
        yield (
            f"{len(account.settled):,} symbols ended while they were held: {some_of(account.settled)}. Each was "
            "settled at its last close, free of costs. A real delisting may pay less."
        )
        return
    for symbol in account.settled:
        fill = account.fills[account.fills["symbol"] == symbol].iloc[-1]
        yield (
            f"{symbol} ended on {show_time(fill['time'])}. Its position of {-fill['size']:,g} was settled at its last "
            f"close, {fill['price']:g}, free of costs. A real delisting may pay less."
        )


def _warm_up_findings(account: Account, tables: ForecastTables) -> Iterator[str]:
    warmed_up = set(tables.forecasts["symbol"].unique())
    idle = [symbol for symbol in account.symbols if symbol not in warmed_up]
    if idle:
        yield f"Never traded, with less history than one window: {some_of(idle)}. A smaller --window may help."
