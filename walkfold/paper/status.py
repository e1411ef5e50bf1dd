"""Where an account stands: its positions, how late its data is, and its forecast errors beside a backtest's."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from walkfold.errors import WalkfoldError, some_of
from walkfold.execution import Ledger
from walkfold.feeds import MarketData
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, HOUR, moment_span, wall_times
from walkfold.paper.closing import ends_of, now, overdue
from walkfold.paper.journal import WAITING
from walkfold.paper.logs import load_decisions, load_refits, model_of
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import PaperSymbol, Trader
from walkfold.portfolio import BPS, Policy, make_forecasts
from walkfold.portfolio.spread import Bands
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text
from walkfold.report.summary_tables import model_name, name_of
from walkfold.validators import ForecastTables

_MOST_OVERDUE = 100
SPAN = 21
_BACKTEST_BARS = 1000
# Vendors publish a bar up to this long after its close.
_PUBLICATION_GRACE = HOUR // 3


@dataclass(frozen=True)
class Position:
    """Where one symbol stands.

    Attributes
    ----------
    symbol : str
        Its name in the data.
    size : float
        Shares as they are quoted today, negative if short.
    value : float
        What they are worth at the latest close.
    orders : list of float
        The signed shares still to fill, for each order that waits.
    last_bar : str or None
        The time of its latest journalled bar, if it has one.
    hours_old : float
        How long ago that bar closed.
    overdue_bars : int or None
        The later bars that should have come by now, up to 100. None without a calendar.
    model : str or None
        The model in use, with its chosen parameters. None if no recent refit chose one.
    next_refit : str or None
        When the next refit is due, in words. None before the first.
    refit_error : str or None
        Why the last refit failed, if it did.
    error : float or None
        The RMSE of the last 21 forecasts, once there are so many.
    error_range : list of float or None
        Its lowest and highest in a backtest before the start, where there was enough history.
    forecast_bps, threshold_bps : float or None
        The latest forecast of the return that is traded, and what it must exceed to move the position. A pair has
        neither.
    weight : float or None
        The share of equity that its latest decision aimed at.
    """

    symbol: str
    size: float
    value: float
    orders: list[float]
    last_bar: str | None
    hours_old: float
    overdue_bars: int | None
    model: str | None
    next_refit: str | None
    refit_error: str | None
    error: float | None
    error_range: list[float] | None
    forecast_bps: float | None
    threshold_bps: float | None
    weight: float | None

    @property
    def errors_out_of_range(self) -> bool | None:
        if self.error is None or self.error_range is None:
            return None
        return not self.error_range[0] <= self.error <= self.error_range[1]


@dataclass(frozen=True)
class Spread:
    """A pair's latest spread beside its bands, all in standard deviations.

    Attributes
    ----------
    z : float or None
        The spread, if a hedge has been fitted.
    entry, exit : float
        A position opens beyond the one, and closes within the other.
    """

    z: float | None
    entry: float
    exit: float


@dataclass(frozen=True, repr=False)
class AccountStatus:
    """Where an account stands after its latest bar.

    Attributes
    ----------
    title : str
        A heading that names the symbols and the model.
    broker : str
        ``simulated`` or ``alpaca``.
    equity, cash : float
        The account's worth at the latest closes, and the part of it that is cash.
    pnl : float
        Equity less the opening cash.
    drawdown : float
        Equity over its peak, less one.
    halted : bool
        Whether the drawdown stop or ruin has halted trading.
    stopped : str or None
        Why no orders are sent, if the broker's positions are not the account's.
    positions : list of Position
        One for each symbol, held or not.
    events : list of str
        The latest three, oldest first.
    waiting : list of str
        Why the newest bars have not been taken, if they are in doubt.
    spread : Spread or None
        For a pair, what its orders go by.
    """

    title: str
    broker: str
    equity: float
    cash: float
    pnl: float
    drawdown: float
    halted: bool
    stopped: str | None
    positions: list[Position]
    events: list[str]
    waiting: list[str]
    spread: Spread | None

    @classmethod
    def of(cls, trader: Trader) -> "AccountStatus":
        """Read an account's status.

        Parameters
        ----------
        trader : Trader
            The account as committed. Its policy's logs are filled from the journal.
        """
        policy, equity, config = trader.policy, trader.equity, trader.config
        load_decisions(policy, trader.journal, SPAN + 1)
        # Only the order of the bars matters here, so they are numbered rather than read.
        latest = "SELECT max(bar) FROM decisions WHERE symbol = ?"
        count = 1 + max(trader.journal.rows(latest, symbol)[0][0] or 0 for symbol in trader.symbols)
        errors = _rolling_errors(policy.tables([pd.date_range(0, periods=count, freq="s")] * len(trader.symbols), {}))
        ledger = trader.ledger_without(i for i, member in enumerate(trader.members) if member.has_ended)
        positions = [_position(trader, ledger, i, errors.get(symbol)) for i, symbol in enumerate(trader.symbols)]
        events = [text for [text] in trader.journal.rows("SELECT message FROM events ORDER BY rowid DESC LIMIT 3")]
        return cls(
            title=f"{name_of(trader.symbols)}: {model_name(trader.facts['options'])} on paper",
            broker=config.broker,
            equity=equity,
            cash=float(ledger.cash[0]),
            pnl=equity - config.cash,
            drawdown=equity / trader.rebalancer.peak - 1,
            halted=trader.rebalancer.halted,
            stopped=trader.facts.get("stopped"),
            positions=positions,
            events=events[::-1],
            waiting=trader.facts.get("suspect_bars", []),
            spread=Spread(_decided(trader, 0, "spread"), *Bands.of(config)[:2]) if config.trades_spread else None,
        )

    @property
    def has_no_model(self) -> bool:
        """Whether refits have been tried, and none has given a model."""
        return any(position.refit_error for position in self.positions) and not any(
            position.model for position in self.positions
        )

    def to_dict(self) -> dict[str, Any]:
        positions = [
            asdict(position) | {"errors_out_of_range": position.errors_out_of_range} for position in self.positions
        ]
        return asdict(self) | {"positions": positions}

    def __repr__(self) -> str:
        money = f"Equity {self.equity:,.2f}, P&L {self.pnl:+z,.2f}, drawdown {self.drawdown:z.1%}, {self.broker} broker"
        held: list[Row] = [
            (
                position.symbol,
                f"{position.size:z,.6g}",
                show(position.value, ",.2f"),
                ", ".join(f"{size:+,.6g}" for size in position.orders) or "none",
            )
            for position in self.positions
        ]
        models: list[Row] = [
            (
                position.symbol,
                position.model or "none yet",
                position.next_refit or "",
                position.last_bar or "none",
                _age(position),
            )
            for position in self.positions
        ]
        tables = [
            Section(("Position", "Shares", "Value", "Next orders"), held),
            Section(("Model", "In use", "Next refit", "Last bar", "Age"), models),
            self._signals(),
        ]
        return render_text(Opening(self.title, [money], self._verdict(), self.events), tables)

    def _signals(self) -> Section:
        if spread := self.spread:
            row = ("In standard deviations", show(spread.z, ".2f"), f"{spread.entry:.2f}", f"{spread.exit:.2f}")
            return Section(("Spread", "Latest", "Entry", "Exit"), [row])
        rows: list[Row] = [
            (one.symbol, show(one.forecast_bps, ".1f"), show(one.threshold_bps, ".1f"), show(one.weight, ".0%"))
            for one in self.positions
        ]
        return Section(("Signal", "Forecast, bps", "Threshold", "Target"), rows)

    def _verdict(self) -> list[str]:
        sentences = [" ".join(self.stopped.split())] if self.stopped else []
        sentences += self.waiting
        if self.halted:
            sentences.append("Trading is halted by the drawdown stop or by ruin. To go on, run walkfold paper resume.")
        failed = [position for position in self.positions if position.refit_error]
        sentences += [
            f"The last refit of {position.symbol} failed with {position.refit_error}." for position in failed[:3]
        ]
        if quiet := [position.symbol for position in self.positions if _is_within_threshold(position)]:
            sentences.append(f"There is no order for {some_of(quiet)}, whose forecast is within its threshold.")
        if stale := [position.symbol for position in self.positions if position.overdue_bars]:
            sentences.append(f"Bars are overdue for {', '.join(stale)}.")
        judged = [position for position in self.positions if position.errors_out_of_range is not None]
        if out := [position.symbol for position in judged if position.errors_out_of_range]:
            return [*sentences, f"Recent forecast errors have left the backtest's range for {', '.join(out)}."]
        within = "Recent forecast errors are within the backtest's range."
        return [
            *sentences,
            within if judged else "There are too few forecasts yet to compare their errors with a backtest.",
        ]


def _is_within_threshold(position: Position) -> bool:
    if position.orders or position.forecast_bps is None or position.threshold_bps is None:
        return False
    return abs(position.forecast_bps) <= position.threshold_bps


def _decided(trader: Trader, i: int, column: str) -> float | None:
    """Return one cell of a symbol's latest decision, unless it has ended."""
    query = f"SELECT {column} FROM decisions WHERE symbol = ? ORDER BY bar DESC LIMIT 1"
    rows = [] if trader.members[i].has_ended else trader.journal.rows(query, trader.symbols[i])
    return rows[0][0] if rows else None


def _age(position: Position) -> str:
    return f"{position.hours_old:.1f} hours" if position.hours_old < 48 else f"{position.hours_old / 24:,.0f} days"


def _position(trader: Trader, ledger: Ledger, i: int, errors: pd.Series | None) -> Position:
    member, held, journal = trader.members[i], ledger.positions, trader.journal
    outside = trader.config.broker == "alpaca"
    instrument = trader.rebalancer.instruments[i]
    shares = member.split if outside or instrument.is_future else member.ratio
    size = 0.0 if member.has_ended else held.sizes[i] * shares + sum(fill[0] for fill in member.unbooked)
    query = f"SELECT size - filled FROM orders WHERE {WAITING} AND symbol = ? ORDER BY rowid"
    logged_as = model_of(trader.config, trader.symbols, member.symbol)
    refits = load_refits(trader.config, journal, logged_as, latest=1)
    chosen = next((refit.choice for refit in reversed(refits) if refit.choice), None)
    model = f"{model_name(trader.facts['options'])} {chosen if chosen and chosen.params else ''}".strip()
    orders = [] if member.has_ended else journal.rows(query, member.symbol)
    forecast = None if trader.config.trades_spread else _decided(trader, i, "traded")
    threshold = instrument.threshold_bps if member.threshold is None else round(member.threshold / BPS, 10)
    return Position(
        symbol=member.symbol,
        size=size,
        value=size * held.closes[i] * instrument.multiplier / shares,
        orders=[left * (1 if outside else shares) for [left] in orders],
        last_bar=None if member.last is None else member.show_time(member.last),
        hours_old=max(now() - _last_end(trader, member), 0) * 24 / DAY,
        overdue_bars=None if member.has_ended else overdue_bars(trader, member.symbol, _MOST_OVERDUE),
        model=model if chosen else None,
        next_refit=trader.facts.get("next_refits", {}).get(logged_as),
        refit_error=next((refit.error for refit in refits[-1:]), "") or None,
        error=None if errors is None else float(errors.iloc[-1]),
        error_range=trader.facts["error_ranges"].get(member.symbol),
        forecast_bps=None if forecast is None else forecast / BPS,
        threshold_bps=None if trader.config.trades_spread else threshold,
        weight=_decided(trader, i, "weight"),
    )


def _rolling_errors(tables: ForecastTables) -> dict[str, pd.Series]:
    """Return each symbol's root mean squared error over every 21 forecasts in a row."""
    table = tables.scored()
    squares = ((table["actual"] - table["forecast"]) ** 2).groupby(table["symbol"])
    errors = {symbol: series.dropna().rolling(SPAN).mean().dropna().clip(lower=0) ** 0.5 for symbol, series in squares}
    return {symbol: series for symbol, series in errors.items() if len(series)}


def backtest_ranges(config: PaperConfig, history: MarketData) -> dict[str, list[float]]:
    """Return each symbol's lowest and highest RMSE over 21 forecasts in a row, where there are enough of them.

    Parameters
    ----------
    history : MarketData
        The last 1,000 bars before the start are forecast, after a window of earlier ones.
    """
    members = []
    for bars in history.members:
        end = int(wall_times(bars.times).searchsorted(moment_span(config.start or "", bars.times.tz, False)[0]))
        members.append(bars.take(slice(max(end - _BACKTEST_BARS - (config.window or 0), 0), end)))
    market = MarketData(tuple(members))
    # Where the window takes up nearly all of the history, a shorter one has to stand in.
    options = config.changed(start=None, window=min(config.window or 0, max(2 * len(market) // 3, 2)))
    try:
        policy = Policy(options, market.symbols, make_forecasts(options, market).by_symbol)
        for bars_now in market.closings():
            policy.step(bars_now, halted=True)
    except WalkfoldError:
        return {}
    errors = _rolling_errors(policy.tables([bars.times for bars in members], {}))
    return {
        symbol: [float(series.min()), float(series.max())] for symbol, series in errors.items() if len(series) > SPAN
    }


def _last_end(trader: Trader, member: PaperSymbol) -> int:
    return int(
        ends_of(
            member.times([member.last or 0]),
            trader.facts["step"],
            trader.config.exchange,
            member.utc_offset,
        )[0]
    )


def overdue_bars(trader: Trader, symbol: str, most: int) -> int | None:
    """Count a symbol's bars that should have come by now, or return None if there is no calendar to say."""
    exchange, end = trader.config.exchange, _last_end(trader, trader.members[trader.symbols.index(symbol)])
    return overdue(end, trader.facts["step"], exchange, _PUBLICATION_GRACE, most) if exchange else None


def seconds_until_due(trader: Trader) -> float | None:
    """Return how long it is until the next bar can be had, or the market opens for orders that wait.

    Parameters
    ----------
    trader : Trader
        The account, just after a step. If something is due already, or no calendar says when, the answer is None.
    """
    config = trader.config
    if not config.exchange or trader.facts["waiting"] or trader.facts["suspect_bars"] or config.resample:
        return None
    sessions, present = Sessions.around(config.exchange, now()), now()
    last_end = max(_last_end(trader, member) for member in trader.members)
    wake = sessions.next_end(last_end, trader.facts["step"]) + config.publication_delay
    if config.broker == "alpaca" and trader.journal.rows(f"SELECT 1 FROM orders WHERE {WAITING}"):
        wake = min(wake, sessions.next_open(present))
    return (wake - present) / 1e9 + 1 if wake > present else None
