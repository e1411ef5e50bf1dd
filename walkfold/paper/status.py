"""Where an account stands: its positions, how late its data is, and its forecast errors beside a backtest's."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from walkfold.errors import WalkfoldError
from walkfold.feeds import MarketData
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, HOUR, moment_span, show_time, wall_times
from walkfold.paper.closing import ends_of, now, overdue
from walkfold.paper.journal import load_logs
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import Instrument, Trader
from walkfold.portfolio import make_policy
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text
from walkfold.report.summary_tables import model_name, name_of
from walkfold.validators import ForecastTables

_MOST_OVERDUE = 100
SPAN = 21
_BACKTEST_BARS = 1000
# Vendors publish a bar up to this long after its close.
_PATIENCE = HOUR // 3


@dataclass(frozen=True)
class Position:
    """One symbol. Sizes are shares as they are quoted today, and `orders` those still to fill.

    `error` is the RMSE of the last 21 forecasts, and `error_range` its range in a backtest before the start.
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

    @property
    def errors_out_of_range(self) -> bool | None:
        if self.error is None or self.error_range is None:
            return None
        return not self.error_range[0] <= self.error <= self.error_range[1]


@dataclass(frozen=True, repr=False)
class AccountStatus:
    """`halted` and `stopped` say why no orders are sent, if that is so.

    `events` holds the latest few. `waiting` says why the newest bars have not been taken, if they are in doubt.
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

    @classmethod
    def of(cls, trader: Trader) -> "AccountStatus":
        policy, equity, config = trader.policy, trader.equity, trader.config
        load_logs(policy, trader.journal, SPAN + 1)
        # Only the order of the bars matters here, so they are numbered rather than read.
        latest = "SELECT max(bar) FROM decisions WHERE symbol = ?"
        count = 1 + max(trader.journal.rows(latest, symbol)[0][0] or 0 for symbol in trader.symbols)
        errors = rolling_errors(policy.tables([pd.date_range(0, periods=count, freq="s")] * len(trader.symbols)))
        positions = [_position(trader, i, errors.get(symbol)) for i, symbol in enumerate(trader.symbols)]
        events = [text for [text] in trader.journal.rows("SELECT message FROM events ORDER BY rowid DESC LIMIT 3")]
        title = f"{name_of(trader.symbols)}: {model_name(trader.facts['options'])} on paper"
        figures = (equity, trader.cash, equity - config.cash, equity / trader.rebalancer.peak - 1)
        stopped, waiting = trader.facts.get("stopped"), trader.facts.get("doubts", [])
        return cls(title, config.broker, *figures, trader.rebalancer.halted, stopped, positions, events[::-1], waiting)

    @property
    def has_no_model(self) -> bool:
        """Whether refits have been tried, and none has given a model."""
        return any(one.refit_error for one in self.positions) and not any(one.model for one in self.positions)

    def to_dict(self) -> dict[str, Any]:
        positions = [asdict(one) | {"errors_out_of_range": one.errors_out_of_range} for one in self.positions]
        return asdict(self) | {"positions": positions}

    def __repr__(self) -> str:
        money = f"Equity {self.equity:,.2f}, P&L {self.pnl:+z,.2f}, drawdown {self.drawdown:z.1%}, {self.broker} broker"
        held: list[Row] = [
            (
                one.symbol,
                f"{one.size:z,.6g}",
                show(one.value, ",.2f"),
                ", ".join(f"{size:+,.6g}" for size in one.orders) or "none",
            )
            for one in self.positions
        ]
        models: list[Row] = [
            (one.symbol, one.model or "none yet", one.next_refit or "", one.last_bar or "none", _age(one))
            for one in self.positions
        ]
        tables = [
            Section(("Position", "Shares", "Value", "Next orders"), held),
            Section(("Model", "In use", "Next refit", "Last bar", "Age"), models),
        ]
        return render_text(Opening(self.title, [money], self._verdict(), self.events), tables)

    def _verdict(self) -> list[str]:
        sentences = [" ".join(self.stopped.split())] if self.stopped else []
        sentences += self.waiting
        if self.halted:
            sentences.append("Trading is halted by the drawdown stop or by ruin. To go on, run walkfold paper resume.")
        failed = [one for one in self.positions if one.refit_error]
        sentences += [f"The last refit of {one.symbol} failed with {one.refit_error}." for one in failed[:3]]
        if stale := [one.symbol for one in self.positions if one.overdue_bars]:
            sentences.append(f"Bars are overdue for {', '.join(stale)}.")
        judged = [one for one in self.positions if one.errors_out_of_range is not None]
        if out := [one.symbol for one in judged if one.errors_out_of_range]:
            return [*sentences, f"Recent forecast errors have left the backtest's range for {', '.join(out)}."]
        within = "Recent forecast errors are within the backtest's range."
        return [
            *sentences,
            within if judged else "There are too few forecasts yet to compare their errors with a backtest.",
        ]


def _age(one: Position) -> str:
    return f"{one.hours_old:.1f} hours" if one.hours_old < 48 else f"{one.hours_old / 24:,.0f} days"


def _position(trader: Trader, i: int, errors: pd.Series | None) -> Position:
    one, held, journal = trader.instruments[i], trader.ledger, trader.journal
    outside = trader.config.broker == "alpaca"
    shares = one.split if outside else one.ratio
    size = held.positions[i] * shares + sum(fill[0] for fill in one.unbooked)
    query = "SELECT size - filled FROM orders WHERE status IN ('intended', 'open') AND symbol = ? ORDER BY rowid"
    forecaster = trader.policy.forecaster_of(one.symbol)
    chosen = next((refit.choice for refit in reversed(forecaster.refits) if refit.choice), None)
    return Position(
        symbol=one.symbol,
        size=size,
        value=size * held.closes[i] / shares,
        orders=[left * (1 if outside else shares) for [left] in journal.rows(query, one.symbol)],
        last_bar=None if one.last is None else show_time(one.times([one.last])[0]),
        hours_old=max(now() - last_end(trader, one), 0) * 24 / DAY,
        overdue_bars=overdue_bars(trader, one.symbol, _MOST_OVERDUE),
        model=f"{model_name(trader.facts['options'])} {chosen if chosen.params else ''}".strip() if chosen else None,
        next_refit=trader.facts["next_refits"][forecaster.symbol],
        refit_error=next((refit.error for refit in forecaster.refits[-1:]), "") or None,
        error=None if errors is None else float(errors.iloc[-1]),
        error_range=trader.facts["error_ranges"].get(one.symbol),
    )


def rolling_errors(tables: ForecastTables) -> dict[str, pd.Series]:
    """Return each symbol's root mean squared error over every 21 forecasts in a row."""
    table = tables.scored()
    squares = ((table["actual"] - table["forecast"]) ** 2).groupby(table["symbol"])
    errors = {symbol: own.dropna().rolling(SPAN).mean().dropna().clip(lower=0) ** 0.5 for symbol, own in squares}
    return {symbol: own for symbol, own in errors.items() if len(own)}


def backtest_ranges(config: PaperConfig, history: MarketData) -> dict[str, list[float]]:
    """Return the lowest and highest of those errors in the last 1,000 bars before the start, where there are enough."""
    members = []
    for bars in history.members:
        end = int(wall_times(bars.times).searchsorted(moment_span(config.start or "", bars.times.tz, False)[0]))
        members.append(bars.take(slice(max(end - _BACKTEST_BARS - (config.window or 0), 0), end)))
    market = MarketData(tuple(members))
    # Where the window takes up nearly all of the history, a shorter one has to stand in.
    options = config.changed(start=None, window=min(config.window or 0, max(2 * len(market) // 3, 2)))
    try:
        policy = make_policy(options, market.listings)
        for bars_now in market.closings():
            policy.step(bars_now, halted=True)
    except WalkfoldError:
        return {}
    errors = rolling_errors(policy.tables([bars.times for bars in members]))
    return {symbol: [float(own.min()), float(own.max())] for symbol, own in errors.items() if len(own) > SPAN}


def last_end(trader: Trader, one: Instrument) -> int:
    return int(ends_of(one.times([one.last or 0]), trader.facts["step"], trader.config.exchange, one.utc_offset)[0])


def overdue_bars(trader: Trader, symbol: str, most: int) -> int | None:
    """Count a symbol's bars that should have come by now, or return None if there is no calendar to say."""
    exchange, end = trader.config.exchange, last_end(trader, trader.instruments[trader.symbols.index(symbol)])
    return overdue(end, trader.facts["step"], exchange, _PATIENCE, most) if exchange else None


def seconds_to_sleep(trader: Trader, poll: float) -> float:
    """Sleep until the next bar closes, or the market opens for orders that wait. Poll once either is due."""
    exchange = trader.config.exchange
    if not exchange or trader.facts["waiting"] or trader.facts["doubts"] or trader.config.resample:
        return poll
    sessions, present = Sessions.around(exchange, now()), now()
    wake = sessions.next_end(max(last_end(trader, one) for one in trader.instruments), trader.facts["step"])
    if trader.config.broker == "alpaca" and trader.journal.rows(
        "SELECT 1 FROM orders WHERE status IN ('intended', 'open')"
    ):
        wake = min(wake, sessions.next_open(present))
    return (wake - present) / 1e9 + 1 if wake > present else poll
