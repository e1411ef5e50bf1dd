"""Where an account stands: its positions, how late its data is, and its forecast errors beside a backtest's."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from walkfold.errors import WalkfoldError, some_of
from walkfold.execution import Ledger
from walkfold.execution.actions import Action
from walkfold.feeds import MarketData
from walkfold.feeds.findings import counted
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, moment_span, wall_times
from walkfold.paper.closing import PUBLICATION_GRACE, count_overdue, last_end, now
from walkfold.paper.events import Event
from walkfold.paper.flat import why_flat
from walkfold.paper.journal import WAITING
from walkfold.paper.logs import load_decisions, load_refits, model_of
from walkfold.paper.record import Record, Replayed, Stretches, window_within
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import Trader
from walkfold.paper.trouble import Trouble, trouble_of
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
    is_closed : bool
        Whether `close` keeps it flat.
    why_flat : str or None
        Why nothing is held although that weight is not zero.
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
    is_closed: bool
    why_flat: str | None

    @property
    def errors_out_of_range(self) -> bool | None:
        """Whether `error` is outside `error_range`, or None while either is unknown."""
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


@dataclass(frozen=True)
class RestingOrder:
    """A strategy's order that waits for a price.

    Attributes
    ----------
    symbol : str
        Its name in the data.
    kind : str
        Such as ``stop`` or ``limit``.
    size, price : float
        The signed shares and their level, as they are quoted today.
    """

    symbol: str
    kind: str
    size: float
    price: float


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
        The account's worth at the latest closes, and the part of it that is cash. Both count any pending deposit.
    pnl : float
        Equity less the opening cash and any deposits.
    drawdown : float
        Equity over its peak, less one.
    halted : bool
        Whether the drawdown stop or ruin has halted trading.
    stopped : str or None
        Why no orders are sent, if the broker's positions are not the account's.
    positions : list of Position
        One for each symbol, held or not. A dropped symbol has none once it is sold.
    events : list of str
        The latest three, oldest first.
    waiting : list of str
        Why the newest bars have not been taken, if they are in doubt.
    spread : Spread or None
        For a pair, what its orders go by.
    has_forecasts : bool
        False where the weights are given, or a strategy sends the orders.
    resting_orders : list of RestingOrder or None
        A strategy's open stops and limits. None for an account without one.
    last_bar : str or None
        The time of the latest bar that has been handled.
    deposits, pending_deposit : float
        All cash that has been paid in less that withdrawn, and the part of it that the next close books.
    trouble : list of Trouble
        Why the account needs attention, if it does.
    replayed : Replayed or None
        The bars that it traded from before it opened.
    record : Record or None
        How it has done since, beside its backtest.
    new_events : list of Event or None
        After a step, what has happened since the one before. Otherwise None.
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
    resting_orders: list[RestingOrder] | None
    last_bar: str | None
    deposits: float
    pending_deposit: float
    trouble: list[Trouble]
    replayed: Replayed | None
    record: Record | None
    new_events: list[Event] | None

    @classmethod
    def of(cls, trader: Trader, new_events: list[Event] | None = None) -> "AccountStatus":
        """Read the status of an account as it was committed. This fills its policy's logs from the journal."""
        config = trader.config
        equity = trader.equity
        errors = _recent_errors(trader)
        ledger = trader.ledger_without(i for i, member in enumerate(trader.members) if member.has_ended)
        positions = [_position(trader, ledger, i, errors.get(symbol)) for i, symbol in enumerate(trader.symbols)]
        positions = [
            position
            for position, member in zip(positions, trader.members, strict=True)
            if not member.is_dropped or position.orders
        ]
        pending = trader.pending_deposit
        [[booked]] = trader.journal.rows("SELECT total(deposit) FROM marks")
        deposits = booked + pending
        symbols = [position.symbol for position in positions]
        events = [text for [text] in trader.journal.rows("SELECT message FROM events ORDER BY rowid DESC LIMIT 3")]
        return cls(
            title=f"{name_of(symbols)}: {model_name(trader.facts['options'])} on paper",
            broker=config.broker,
            equity=equity + pending,
            cash=float(ledger.cash[0]) + pending,
            pnl=equity + pending - deposits - config.cash,
            drawdown=equity / trader.rebalancer.peak - 1,
            halted=trader.rebalancer.halted,
            stopped=trader.facts.get("stopped"),
            positions=positions,
            events=events[::-1],
            waiting=trader.facts.get("suspect_bars", []),
            spread=_spread(trader),
            has_forecasts=config.weights is None and not trader.has_strategy,
            resting_orders=_resting_orders(trader) if trader.has_strategy else None,
            last_bar=None if trader.frontier is None else trader.show_frontier(),
            deposits=deposits,
            pending_deposit=pending,
            trouble=trouble_of(trader),
            replayed=Replayed.of(trader),
            record=Record.of(trader),
            new_events=new_events,
        )

    @property
    def needs_attention(self) -> bool:
        """Whether there is any trouble, for which ``walkfold paper step`` exits 1."""
        return bool(self.trouble)

    @property
    def has_no_model(self) -> bool:
        """Whether refits have been tried, and none has given a model."""
        return any(trouble.kind == "no-model" for trouble in self.trouble)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``walkfold paper status --json`` prints."""
        positions = [
            asdict(position) | {"errors_out_of_range": position.errors_out_of_range} for position in self.positions
        ]
        trouble = [asdict(trouble) | {"message": trouble.message} for trouble in self.trouble]
        return asdict(self) | {"positions": positions, "trouble": trouble, "needs_attention": self.needs_attention}

    def __repr__(self) -> str:
        money = f"Equity {self.equity:,.2f}, P&L {self.pnl:+z,.2f}, drawdown {self.drawdown:z.1%}, {self.broker} broker"
        if self.deposits:
            money += f"\nDeposits {self.deposits:+,.2f}"
        if self.pending_deposit:
            money += f", of which {self.pending_deposit:+,.2f} is booked at the next close"
        notes = self.events
        preamble = [money]
        if self.new_events is not None:
            notes = []
            preamble += ["", *self._news(self.new_events)]
        tables = [self._positions_table(), self._models_table()]
        if self.resting_orders is None:
            tables.append(self._signals_table())
        elif self.resting_orders:
            tables.append(_resting_orders_table(self.resting_orders))
        if self.record and self.record.stretches:
            tables.append(_stretches_table(self.record.stretches))
        notes = [*notes, *(trouble.message for trouble in self.trouble)]
        return render_text(Opening(self.title, preamble, self._verdict(), notes), tables)

    def _news(self, events: Sequence[Event]) -> list[str]:
        """List a step's events, except the trouble that lasts, with which the text ends."""
        lasting = {trouble.message for trouble in self.trouble}
        lines = [f"  {event.message}" for event in events if event.message not in lasting]
        if not lines:
            return ["No orders or fills since the last step"]
        return ["Since the last step", *lines]

    def _positions_table(self) -> Section:
        rows: list[Row] = [
            (
                position.symbol,
                _show_shares(position.size),
                show(position.value, ",.2f"),
                ", ".join(_show_shares(size, sign="+") for size in position.orders) or "none",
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
        """Say how the record compares with the backtest, why positions are as they are, and how the errors compare."""
        sentences = []
        if self.replayed:
            sentences.append(self.replayed.describe())
        if self.record:
            sentences += self.record.describe()
        else:
            sentences.append("The account has traded no bar since it opened, so it has no record to judge yet.")
        sentences += self._verdict_on_flat_positions()
        failed = [position for position in self.positions if position.refit_error]
        sentences += [
            f"The last refit of {position.symbol} failed with {position.refit_error}." for position in failed[:3]
        ]
        if quiet := [position.symbol for position in self.positions if _is_within_threshold(position)]:
            sentences.append(f"There is no order for {some_of(quiet)}, whose forecast is within its threshold.")
        stale = [position.symbol for position in self.positions if position.overdue_bars]
        if stale and not any(trouble.kind == "overdue" for trouble in self.trouble):
            sentences.append(f"Bars are overdue for {', '.join(stale)}.")
        if self.has_forecasts:
            sentences.append(self._verdict_on_errors())
        return sentences

    def _verdict_on_flat_positions(self) -> list[str]:
        sentences = []
        if closed := [position.symbol for position in self.positions if position.is_closed]:
            sentences.append(
                f"Trading is closed in {some_of(closed)}, whatever the target, until walkfold paper resume."
            )
        symbols_by_reason: dict[str, list[str]] = {}
        for position in self.positions:
            if position.why_flat and not position.is_closed:
                symbols_by_reason.setdefault(position.why_flat, []).append(position.symbol)
        for reason, symbols in symbols_by_reason.items():
            sentences.append(f"Nothing is held of {some_of(symbols)} despite the target: {reason}.")
        return sentences

    def _verdict_on_errors(self) -> str:
        if all(position.errors_out_of_range is None for position in self.positions):
            return "There are too few forecasts yet to compare their errors with a backtest."
        out_of_range = [position.symbol for position in self.positions if position.errors_out_of_range]
        if out_of_range:
            return f"Recent forecast errors have left the backtest's range for {', '.join(out_of_range)}."
        return "Recent forecast errors are within the backtest's range."


def _show_shares(size: float, sign: str = "") -> str:
    """Write a size to six digits, or in whole shares where that would take an exponent."""
    precision = ".0f" if abs(size) >= 1e5 else ".6g"
    return f"{size:{sign}z,{precision}}"


def _resting_orders(trader: Trader) -> list[RestingOrder]:
    waiting = (trader.as_quoted(Action(*fields)) for fields in (trader.stint or {}).get("waiting", ()))
    return [
        RestingOrder(order.symbol, order.kind, order.size, order.price)
        for order in waiting
        if order.price is not None and not trader.is_closed(trader.symbols.index(order.symbol))
    ]


def _resting_orders_table(orders: Sequence[RestingOrder]) -> Section:
    rows: list[Row] = [
        (order.symbol, order.kind, _show_shares(order.size, sign="+"), f"{order.price:,.7g}") for order in orders
    ]
    return Section(("Resting order", "Type", "Shares", "Price"), rows)


def _stretches_table(stretches: Stretches) -> Section:
    returns = (stretches.total_return, stretches.median_return, stretches.worst_return)
    drawdowns = (stretches.max_drawdown, stretches.median_drawdown, stretches.worst_drawdown)
    rows: list[Row] = [
        ("Return", *(show(figure, ".1%") for figure in returns)),
        ("Drawdown", *(show(figure, ".1%") for figure in drawdowns)),
    ]
    return Section((f"Over {counted(stretches.bars, 'bar')}", "Account", "Backtest median", "Worst"), rows)


def _is_within_threshold(position: Position) -> bool:
    if position.orders or position.is_closed or position.why_flat:
        return False
    if position.forecast_bps is None or position.threshold_bps is None:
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
    shares_per_unit = trader.shares_per_unit(i)
    size = 0.0
    orders = []
    overdue = None
    if not member.has_ended:
        size = ledger.positions.sizes[i] * shares_per_unit + member.unbooked_shares
        overdue = overdue_bars(trader, member.symbol, _MAX_OVERDUE)
    if not member.has_ended or member.is_dropped:
        orders = trader.waiting_shares(i)

    logged_as = model_of(trader.config, trader.symbols, member.symbol)
    refits = load_refits(trader.config, trader.journal, logged_as, latest=1)
    refit_error = refits[-1].error if refits else None
    weight = _latest_decision(trader, i, "weight")
    forecast_bps, threshold_bps = _forecast_and_threshold(trader, i)
    return Position(
        symbol=member.symbol,
        size=size,
        value=size * ledger.positions.closes[i] * instrument.multiplier / shares_per_unit,
        orders=orders,
        last_bar=None if member.last is None else member.show_time(member.last),
        hours_old=max(now() - last_end(trader, member), 0) * 24 / DAY,
        overdue_bars=overdue,
        model=_model_in_use(trader, refits),
        next_refit=trader.facts.get("next_refits", {}).get(logged_as),
        refit_error=refit_error or None,
        error=None if errors is None else float(errors.iloc[-1]),
        error_range=trader.facts["error_ranges"].get(member.symbol),
        forecast_bps=forecast_bps,
        threshold_bps=threshold_bps,
        weight=weight,
        is_closed=trader.is_closed(i),
        why_flat=why_flat(trader, i, weight) if weight and not size else None,
    )


def _model_in_use(trader: Trader, refits: list[Refit]) -> str | None:
    """Name the model, with the parameters of the latest refit that chose any candidate."""
    if trader.has_strategy or "refit" not in trader.facts["options"]:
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
    if config.weights is not None or config.strategy is not None:
        return {}
    window = config.window or 0
    members = []
    for bars in history.members:
        start, _ = moment_span(config.start or "", bars.times.tz, daily=False)
        end = int(wall_times(bars.times).searchsorted(start))
        first = max(end - _BACKTEST_BARS - window, 0)
        members.append(bars.take(slice(first, end)))
    market = MarketData(tuple(members))
    options = config.changed(start=None, window=window_within(config, market))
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


def overdue_bars(trader: Trader, symbol: str, limit: int) -> int | None:
    """Count, up to a limit, a symbol's bars that should have come by now. None if there is no calendar to say."""
    exchange = trader.config.exchange
    if not exchange:
        return None
    end = last_end(trader, trader.member(symbol))
    return count_overdue(end, trader.facts["step"], exchange, PUBLICATION_GRACE, limit)


def seconds_until_due(trader: Trader) -> float | None:
    """Return how long it is, after a step, until the next bar can be had or the market opens for orders that wait.

    None if something is due already, or if no calendar says when.
    """
    config = trader.config
    if not config.exchange or trader.facts["waiting"] or trader.facts["suspect_bars"] or config.resample:
        return None
    sessions = Sessions.around(config.exchange, now())
    present = now()
    end = max(last_end(trader, member) for member in trader.members)
    wake = sessions.next_end(end, trader.facts["step"]) + config.publication_delay
    if config.broker == "alpaca" and trader.journal.rows(f"SELECT 1 FROM orders WHERE {WAITING}"):
        wake = min(wake, sessions.next_open(present))
    if wake <= present:
        return None
    # One second more, so as not to wake just too early.
    return (wake - present) / 1e9 + 1
