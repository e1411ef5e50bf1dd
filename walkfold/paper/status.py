"""Where an account stands: its positions, how late its data is, and its forecast errors beside a backtest's."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from walkfold.errors import WalkfoldError, some_of
from walkfold.execution import Ledger
from walkfold.feeds import MarketData
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, HOUR, moment_span, wall_times
from walkfold.paper.closing import bar_ends, count_overdue, now
from walkfold.paper.journal import WAITING
from walkfold.paper.logs import load_decisions, load_refits, model_of
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import PaperSymbol, Trader
from walkfold.portfolio import BPS, Policy, make_forecasts
from walkfold.portfolio.spread import Bands
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text
from walkfold.report.summary_tables import model_name, name_of
from walkfold.validators import ForecastTables, Refit

_MAX_OVERDUE = 100
# How many forecasts in a row each RMSE is taken over.
_ERROR_WINDOW = 21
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
        lowest, highest = self.error_range
        return not lowest <= self.error <= highest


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
    has_forecasts : bool
        False where the weights are given.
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
    has_forecasts: bool

    @classmethod
    def of(cls, trader: Trader) -> "AccountStatus":
        """Read the status of an account as it was committed. This fills its policy's logs from the journal."""
        config = trader.config
        equity = trader.equity
        errors = _recent_errors(trader)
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
            spread=_spread(trader),
            has_forecasts=config.weights is None,
        )

    @property
    def has_no_model(self) -> bool:
        """Whether refits have been tried, and none has given a model."""
        any_failed = any(position.refit_error for position in self.positions)
        any_fitted = any(position.model for position in self.positions)
        return any_failed and not any_fitted

    def to_dict(self) -> dict[str, Any]:
        positions = [
            asdict(position) | {"errors_out_of_range": position.errors_out_of_range} for position in self.positions
        ]
        return asdict(self) | {"positions": positions}

    def __repr__(self) -> str:
        money = f"Equity {self.equity:,.2f}, P&L {self.pnl:+z,.2f}, drawdown {self.drawdown:z.1%}, {self.broker} broker"
        opening = Opening(self.title, [money], self._verdict(), self.events)
        return render_text(opening, [self._positions_table(), self._models_table(), self._signals_table()])

    def _positions_table(self) -> Section:
        rows: list[Row] = [
            (
                position.symbol,
                f"{position.size:z,.6g}",
                show(position.value, ",.2f"),
                ", ".join(f"{size:+,.6g}" for size in position.orders) or "none",
            )
            for position in self.positions
        ]
        return Section(("Position", "Shares", "Value", "Next orders"), rows)

    def _models_table(self) -> Section:
        rows: list[Row] = [
            (
                position.symbol,
                position.model or "none yet",
                position.next_refit or "",
                position.last_bar or "none",
                _age(position),
            )
            for position in self.positions
        ]
        return Section(("Model", "In use", "Next refit", "Last bar", "Age"), rows)

    def _signals_table(self) -> Section:
        if spread := self.spread:
            row = ("In standard deviations", show(spread.z, ".2f"), f"{spread.entry:.2f}", f"{spread.exit:.2f}")
            return Section(("Spread", "Latest", "Entry", "Exit"), [row])
        rows: list[Row] = [
            (
                position.symbol,
                show(position.forecast_bps, ".1f"),
                show(position.threshold_bps, ".1f"),
                show(position.weight, ".0%"),
            )
            for position in self.positions
        ]
        return Section(("Signal", "Forecast, bps", "Threshold", "Target"), rows)

    def _verdict(self) -> list[str]:
        """Say what needs attention, the most urgent first, and then how the forecast errors compare."""
        sentences = []
        if self.stopped:
            sentences.append(" ".join(self.stopped.split()))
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
        if self.has_forecasts:
            sentences.append(self._verdict_on_errors())
        return sentences

    def _verdict_on_errors(self) -> str:
        if all(position.errors_out_of_range is None for position in self.positions):
            return "There are too few forecasts yet to compare their errors with a backtest."
        out_of_range = [position.symbol for position in self.positions if position.errors_out_of_range]
        if out_of_range:
            return f"Recent forecast errors have left the backtest's range for {', '.join(out_of_range)}."
        return "Recent forecast errors are within the backtest's range."


def _is_within_threshold(position: Position) -> bool:
    if position.orders or position.forecast_bps is None or position.threshold_bps is None:
        return False
    return abs(position.forecast_bps) <= position.threshold_bps


def _latest_decision(trader: Trader, i: int, column: str) -> float | None:
    """Return one column of a symbol's latest decision, unless the symbol has ended."""
    if trader.members[i].has_ended:
        return None
    query = f"SELECT {column} FROM decisions WHERE symbol = ? ORDER BY bar DESC LIMIT 1"
    values = [value for [value] in trader.journal.rows(query, trader.symbols[i])]
    return values[0] if values else None


def _spread(trader: Trader) -> Spread | None:
    if not trader.config.trades_spread:
        return None
    bands = Bands.of(trader.config)
    return Spread(_latest_decision(trader, 0, "spread"), bands.entry, bands.exit)


def _age(position: Position) -> str:
    if position.hours_old < 48:
        return f"{position.hours_old:.1f} hours"
    return f"{position.hours_old / 24:,.0f} days"


def _position(trader: Trader, ledger: Ledger, i: int, errors: pd.Series | None) -> Position:
    """Describe one symbol. The ledger is on the account's scale, so its sizes are converted to today's shares."""
    member = trader.members[i]
    instrument = trader.rebalancer.instruments[i]
    at_alpaca = trader.config.broker == "alpaca"
    shares_per_unit = member.split if at_alpaca or instrument.is_future else member.ratio
    size = 0.0
    orders = []
    overdue = None
    if not member.has_ended:
        size = ledger.positions.sizes[i] * shares_per_unit + member.unbooked_shares
        query = f"SELECT size - filled FROM orders WHERE {WAITING} AND symbol = ? ORDER BY rowid"
        orders = [unfilled for [unfilled] in trader.journal.rows(query, member.symbol)]
        if not at_alpaca:
            # Only Alpaca's orders are journalled in today's shares.
            orders = [unfilled * shares_per_unit for unfilled in orders]
        overdue = overdue_bars(trader, member.symbol, _MAX_OVERDUE)

    logged_as = model_of(trader.config, trader.symbols, member.symbol)
    refits = load_refits(trader.config, trader.journal, logged_as, latest=1)
    refit_error = refits[-1].error if refits else None
    forecast_bps, threshold_bps = _forecast_and_threshold(trader, i)
    return Position(
        symbol=member.symbol,
        size=size,
        value=size * ledger.positions.closes[i] * instrument.multiplier / shares_per_unit,
        orders=orders,
        last_bar=None if member.last is None else member.show_time(member.last),
        hours_old=max(now() - _last_end(trader, member), 0) * 24 / DAY,
        overdue_bars=overdue,
        model=_model_in_use(trader, refits),
        next_refit=trader.facts.get("next_refits", {}).get(logged_as),
        refit_error=refit_error or None,
        error=None if errors is None else float(errors.iloc[-1]),
        error_range=trader.facts["error_ranges"].get(member.symbol),
        forecast_bps=forecast_bps,
        threshold_bps=threshold_bps,
        weight=_latest_decision(trader, i, "weight"),
    )


def _model_in_use(trader: Trader, refits: list[Refit]) -> str | None:
    """Name the model, with the parameters of the latest refit that chose any candidate."""
    if "refit" not in trader.facts["options"]:
        return model_name(trader.facts["options"])
    choice = next((refit.choice for refit in reversed(refits) if refit.choice), None)
    if choice is None:
        return None
    parameters = choice if choice.params else ""
    return f"{model_name(trader.facts['options'])} {parameters}".strip()


def _forecast_and_threshold(trader: Trader, i: int) -> tuple[float | None, float | None]:
    """Return a symbol's latest forecast and its threshold, in basis points. Pairs and weights have none."""
    if trader.config.trades_spread or trader.config.weights is not None:
        return None, None
    forecast = _latest_decision(trader, i, "traded")
    forecast_bps = None if forecast is None else forecast / BPS
    threshold = trader.members[i].threshold
    if threshold is None:
        return forecast_bps, trader.rebalancer.instruments[i].threshold_bps
    return forecast_bps, round(threshold / BPS, 10)


def _recent_errors(trader: Trader) -> dict[str, pd.Series]:
    """Return each symbol's rolling RMSE over its latest journalled forecasts."""
    # The newest forecast has no outcome yet.
    load_decisions(trader.policy, trader.journal, _ERROR_WINDOW + 1)
    last_bar = 0
    for symbol in trader.symbols:
        [[bar]] = trader.journal.rows("SELECT max(bar) FROM decisions WHERE symbol = ?", symbol)
        last_bar = max(last_bar, bar or 0)
    # Only the order of the bars matters here, so they are numbered rather than read.
    times = pd.date_range(0, periods=last_bar + 1, freq="s")
    return _rolling_errors(trader.policy.tables([times] * len(trader.symbols), {}))


def _rolling_errors(tables: ForecastTables) -> dict[str, pd.Series]:
    """Return each symbol's root mean squared error over every 21 forecasts in a row, if it has so many."""
    table = tables.scored()
    squared_errors = (table["actual"] - table["forecast"]) ** 2
    errors = {}
    for symbol, squares in squared_errors.groupby(table["symbol"]):
        mean_squares = squares.dropna().rolling(_ERROR_WINDOW).mean().dropna()
        if len(mean_squares):
            # Rounding can leave a rolling mean just below zero.
            errors[symbol] = mean_squares.clip(lower=0) ** 0.5
    return errors


def backtest_ranges(config: PaperConfig, history: MarketData) -> dict[str, list[float]]:
    """Return each symbol's lowest and highest RMSE over 21 forecasts in a row, where there are enough of them.

    The forecasts are a backtest's on the last 1,000 bars before the start, after a window of earlier ones.
    """
    if config.weights is not None:
        return {}
    window = config.window or 0
    members = []
    for bars in history.members:
        start, _ = moment_span(config.start or "", bars.times.tz, daily=False)
        end = int(wall_times(bars.times).searchsorted(start))
        first = max(end - _BACKTEST_BARS - window, 0)
        members.append(bars.take(slice(first, end)))
    market = MarketData(tuple(members))
    # Where the window takes up nearly all of the history, a shorter one has to stand in.
    longest_window = max(2 * len(market) // 3, 2)
    options = config.changed(start=None, window=min(window, longest_window) or None)
    try:
        policy = Policy(options, market.symbols, make_forecasts(options, market).by_symbol)
        for bars_now in market.closings():
            policy.step(bars_now, halted=True)
    except WalkfoldError:
        return {}
    errors = _rolling_errors(policy.tables([bars.times for bars in members], {}))
    return {
        symbol: [float(series.min()), float(series.max())]
        for symbol, series in errors.items()
        if len(series) > _ERROR_WINDOW
    }


def _last_end(trader: Trader, member: PaperSymbol) -> int:
    """Return when a symbol's latest bar closed."""
    times = member.times([member.last or 0])
    [end] = bar_ends(times, trader.facts["step"], trader.config.exchange, member.utc_offset)
    return int(end)


def overdue_bars(trader: Trader, symbol: str, limit: int) -> int | None:
    """Count, up to a limit, a symbol's bars that should have come by now. None if there is no calendar to say."""
    exchange = trader.config.exchange
    if not exchange:
        return None
    last_end = _last_end(trader, trader.member(symbol))
    return count_overdue(last_end, trader.facts["step"], exchange, _PUBLICATION_GRACE, limit)


def seconds_until_due(trader: Trader) -> float | None:
    """Return how long it is, after a step, until the next bar can be had or the market opens for orders that wait.

    None if something is due already, or if no calendar says when.
    """
    config = trader.config
    if not config.exchange or trader.facts["waiting"] or trader.facts["suspect_bars"] or config.resample:
        return None
    sessions = Sessions.around(config.exchange, now())
    present = now()
    last_end = max(_last_end(trader, member) for member in trader.members)
    wake = sessions.next_end(last_end, trader.facts["step"]) + config.publication_delay
    if config.broker == "alpaca" and trader.journal.rows(f"SELECT 1 FROM orders WHERE {WAITING}"):
        wake = min(wake, sessions.next_open(present))
    if wake <= present:
        return None
    # One second more, so as not to wake just too early.
    return (wake - present) / 1e9 + 1
