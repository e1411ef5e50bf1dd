"""An account between two bars: its policy, rebalancer, cash and positions."""

import logging
import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.execution import Ledger, value_of
from walkfold.execution.actions import Action
from walkfold.execution.ledger import delist
from walkfold.feeds import Bar, Bars, FeatureTable, MarketData
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.feeds.downloading.alpaca import alpaca_name
from walkfold.feeds.times import show_time, wall_times, zone_name
from walkfold.paper.journal import WAITING, Journal
from walkfold.paper.logs import journal_decisions, journal_refits
from walkfold.paper.settings import PaperConfig, for_reading
from walkfold.portfolio import (
    FRESH,
    STALE,
    Instrument,
    Policy,
    Rebalancer,
    make_forecaster,
    make_rebalancer,
)
from walkfold.portfolio.prices import Liquidity, own_costs
from walkfold.portfolio.rebalancer import Positions
from walkfold.validators import Forecaster

logger = logging.getLogger("walkfold")


class CommandKind(StrEnum):
    """What an operator did to an account."""

    DEPOSIT = "deposit"
    CLOSE = "close"
    REOPEN = "reopen"
    """A resume that ended every close."""
    RESUME = "resume"
    """A resume that ended a halt."""
    ADOPT = "adopt"
    """A resume that took on an outside broker's positions."""
    CHANGE = "change"
    ADD = "add"
    DROP = "drop"


class Command(NamedTuple):
    """A row of the journal's commands.

    Attributes
    ----------
    time : int
        The bar after which it took effect. A close fills on the next bar, and a deposit is booked at that bar's close.
    symbol : str or None
        None where it concerns the whole account.
    amount : float or None
        The cash of a deposit, negative for a withdrawal.
    """

    time: int
    kind: str
    symbol: str | None
    amount: float | None


class Quote(NamedTuple):
    """A new bar on the account's scale.

    Attributes
    ----------
    wall : int
        Its local time, in nanoseconds.
    open : float
        The price at which it fills an order, or NaN for its close.
    close : float
        The close that the policy sees.
    raw_close : float
        The close that was really quoted, which is not rescaled.
    given_open : float
        The source's open, whether or not orders fill at it.
    high, low : float
        NaN where unknown.
    volume : float
        In shares as they were traded, or NaN.
    idle : bool
        Whether nothing traded in it.
    slippage_bps, borrow_bps : float
        Its own costs, where those change with time.
    """

    wall: int
    open: float
    close: float
    raw_close: float
    given_open: float
    high: float
    low: float
    volume: float
    idle: bool
    slippage_bps: float
    borrow_bps: float

    @property
    def bar(self) -> Bar:
        """As a policy sees it."""
        return self.wall, self.open, self.close

    @property
    def journalled(self) -> tuple[float, ...]:
        """Its prices and volume, in the order in which `Bars` takes them."""
        return self.given_open, self.high, self.low, self.close, self.volume, self.raw_close

    @property
    def factor(self) -> float:
        """The split adjustment factor: the account's close over the one that was quoted."""
        return self.close / self.raw_close


Closings = Sequence[tuple[int, Sequence[Quote | None]]]
"""Closes in time order: each time, in nanoseconds as the journal keeps it, with every symbol's bar or None."""


def quotes_of(bars: Bars, scale: float, selected: Any, fill_opens: Any, idle: Any) -> list[Quote]:
    """Put some of a source's bars on an account's scale.

    Parameters
    ----------
    scale : float
        The account's prices over the source's.
    selected : numpy.ndarray of bool, shape (n_bars,)
        Which bars to take.
    fill_opens, idle : numpy.ndarray, shape (n_selected,)
        The price on the account's scale at which each fills an order, and whether nothing traded in it.
    """
    slippage_bps, borrow_bps = own_costs(bars)
    columns = {
        "wall": wall_times(bars.times[selected]),
        "open": fill_opens,
        "close": bars.close[selected] * scale,
        "raw_close": bars.raw_close[selected],
        "given_open": bars.open[selected] * scale,
        "high": bars.high[selected] * scale,
        "low": bars.low[selected] * scale,
        "volume": (adjusted_volume(bars) * bars.factor)[selected],
        "idle": idle,
        "slippage_bps": slippage_bps[selected],
        "borrow_bps": borrow_bps[selected],
    }
    rows = zip(*(columns[name].tolist() for name in Quote._fields), strict=True)
    return list(map(Quote._make, rows))


@dataclass
class PaperSymbol:
    """What the account remembers of one symbol.

    Attributes
    ----------
    symbol : str
        Its name in the data.
    zone : str or None
        The time zone of its bars, or None if they have none.
    utc_offset : float or None
        Its market's hours east of UTC, where the source gave them.
    last : int or None
        The time of its latest bar.
    scale : float
        The account's prices over the source's. It grows when the vendor adjusts history, so that no jump shows.
    ratio : float
        The account's latest close over the one really quoted.
    split : float
        For an outside broker, the shares there for each one held when the account opened.
    unbooked : list
        The size and price of fills there that wait for their bar. A price of 0 stands for its open.
    liquidity : list
        The fields of its `Liquidity`.
    level : float or None
        For an outside broker, the price at which a backtest would have closed the position that is being stopped.
    threshold : float or None
        The fraction that its latest forecast had to exceed.
    has_ended : bool
        Whether it is taken for delisted. Its position then shows as settled, unless another bar comes.
    unlisted_since : int or None
        When its source began to say, at every step, that it does not list it. UTC nanoseconds.
    asset_id : str or None
        Alpaca's id for it, which outlasts a change of ticker.
    new_ticker : str or None
        What Alpaca calls it after such a change.
    is_dropped : bool
        Whether the operator has taken it out of the data. It has then ended too, and its position is sold.
    """

    symbol: str
    zone: str | None
    utc_offset: float | None
    last: int | None = None
    scale: float = 1.0
    ratio: float = 1.0
    split: float = 1.0
    unbooked: list[list[float]] = field(default_factory=list)
    liquidity: list[float] = field(default_factory=lambda: [0.0] * 3)
    level: float | None = None
    threshold: float | None = None
    has_ended: bool = False
    unlisted_since: int | None = None
    asset_id: str | None = None
    new_ticker: str | None = None
    is_dropped: bool = False

    @property
    def alpaca_ticker(self) -> str:
        """What Alpaca calls it today."""
        return self.new_ticker or alpaca_name(self.symbol)

    @property
    def unbooked_shares(self) -> float:
        """The signed shares that have filled at an outside broker, and are not in the ledger yet."""
        return sum(shares for shares, _price in self.unbooked)

    def times(self, instants: Any) -> pd.DatetimeIndex:
        """Return journalled times in this symbol's zone. They are nanoseconds, in UTC if it has a zone."""
        times = pd.DatetimeIndex(np.asarray(instants, dtype=np.int64).view("M8[ns]"), name="time")
        if not self.zone:
            return times
        return times.tz_localize("UTC").tz_convert(self.zone)

    def show_time(self, instant: int | None) -> str:
        """Write a journalled time for people, in this symbol's zone. None, as before the first bar, is an error."""
        return show_time(self.times([instant])[0])


class CashPolicy(Policy):
    """The policy of an account whose strategy sends its own orders. It wants nothing, and so sells what is left over.

    Attributes
    ----------
    closes_to_wait : float
        How many more closes come before the account's first.
    """

    closes_to_wait = math.inf

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        self.started |= self.closes_to_wait <= 0
        self.closes_to_wait -= 1
        self.status[:] = self.due[:] = [FRESH if bar else STALE for bar in bars]
        return [0.0] * len(bars)


def policy_of(config: PaperConfig, symbols: Sequence[str]) -> Policy:
    """Return a policy that has seen no bar."""
    kind = Policy if config.strategy is None else CashPolicy
    return kind(config, symbols, ())


@dataclass(eq=False)
class Trader:
    """An open account, in memory.

    Attributes
    ----------
    config : PaperConfig
        The options in force.
    journal : Journal
        Where its history and state are kept.
    members : list of PaperSymbol
        Its symbols, in the order that the policy and the ledger use.
    policy : Policy
        Turns each close into target weights.
    rebalancer : Rebalancer
        Turns those into orders, and keeps the drawdown stop.
    ledger : Ledger
        Cash, positions, closes and simulated orders, on the account's scale.
    facts : dict
        The rest of the state: the record of the options, and what the checks of new bars and the status keep.
    forecaster : Forecaster or None
        The models, once a step has needed them.
    stored : dict
        The committed state of the ``policy`` and the ``models``, for whichever has not been restored from it. That
        of the models may be None, and they are then walked through the whole journal.
    """

    config: PaperConfig
    journal: Journal
    members: list[PaperSymbol]
    policy: Policy
    rebalancer: Rebalancer
    ledger: Ledger
    facts: dict[str, Any]
    forecaster: Forecaster | None = None
    stored: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, config: PaperConfig, journal: Journal, history: MarketData) -> "Trader":
        """Open an account in an empty journal. Nothing is written until `commit`.

        The history gives the symbols, and fixes the window and the schedule for good. None of its bars is handled yet.
        """
        if config.strategy is None:
            config = config.changed(**make_forecaster(config, history.listings, opens_at_end=True).settled)
        policy = policy_of(config, history.symbols)
        members = [PaperSymbol(bars.symbol, zone_name(bars.times.tz), bars.utc_offset) for bars in history.members]
        flat = Positions._make([0.0] * len(members) for _ in Positions._fields)
        ledger = Ledger([config.cash], flat)
        rebalancer = make_rebalancer(config, history.symbols)
        facts = {"id": secrets.token_hex(6)}
        return cls(config, journal, members, policy, rebalancer, ledger, facts, stored={"models": None})

    @classmethod
    def restore(
        cls, config: PaperConfig, journal: Journal, state: dict[str, Any], with_policy: bool = True
    ) -> "Trader":
        """Restore an account from a committed state.

        The policy's state is valid only under the same options and symbols. Without `with_policy`, the policy is a new
        one, and that state stays in `stored`.
        """
        members = [PaperSymbol(**stored) for stored in state["symbols"]]
        symbols = [member.symbol for member in members]
        policy = policy_of(config, symbols)
        stored = {"policy": state["policy"], "models": state["models"]}
        if with_policy:
            policy.restore(stored.pop("policy"))
        rebalancer = make_rebalancer(config, symbols)
        rebalancer.restore(state["rebalancer"])
        ledger = Ledger([state["cash"]], Positions(**state["positions"]))
        return cls(config, journal, members, policy, rebalancer, ledger, state["facts"], stored=stored)

    @classmethod
    def without_models(cls, journal: Journal, state: dict[str, Any]) -> "Trader":
        """Restore an account's books, which needs neither its data nor any of the user's code."""
        return cls.restore(for_reading(state["facts"]), journal, state, with_policy=False)

    def commit(self) -> None:
        """Make the new decisions and refits durable, together with the state that follows from them."""
        journal_decisions(self.policy, self.journal)
        state = {
            "cash": self.cash,
            "positions": self.ledger.positions._asdict(),
            "symbols": list(map(asdict, self.members)),
            "rebalancer": self.rebalancer.to_state(),
            "policy": self.policy.to_state(),
        }
        if self.forecaster:
            journal_refits(self.forecaster, self.journal)
            state["models"] = self.forecaster.to_state()
            self.facts["next_refits"] = {walk.name: walk.next_refit() for walk in self.forecaster.walks}
        self.journal.commit(state | self.stored | {"facts": self.facts})

    @property
    def symbols(self) -> list[str]:
        return [member.symbol for member in self.members]

    def member(self, symbol: str) -> PaperSymbol:
        return self.members[self.symbols.index(symbol)]

    @property
    def frontier(self) -> int | None:
        """The time of the latest bar that has been handled."""
        return max((member.last for member in self.members if member.last is not None), default=None)

    @property
    def cash(self) -> float:
        return float(self.ledger.cash[0])

    @property
    def equity(self) -> float:
        equity, _ = value_of(self.ledger, self.rebalancer.instruments)
        return equity

    @property
    def has_strategy(self) -> bool:
        """Whether a strategy of the user's sends the orders. The options for reading do not say."""
        return "strategy" in self.facts["options"]

    @property
    def stint(self) -> dict[str, Any] | None:
        """The stint of its strategy that is under way, as `StrategyReplay` describes it."""
        return self.facts.get("stint")

    def end_stint(self) -> None:
        """Have any strategy start afresh, once the account is flat and may trade."""
        if self.stint:
            self.facts["stint"] = None

    def as_quoted(self, action: Action) -> Action:
        """Convert a strategy's order from the account's scale to today's shares and prices."""
        i = self.symbols.index(action.symbol)
        factor = 1.0 if self.rebalancer.instruments[i].is_future else self.members[i].ratio
        return action._replace(size=action.size * factor, price=action.price and action.price / factor)

    @property
    def pending_deposit(self) -> float:
        """The cash that the next close books, negative for a withdrawal. It is not in the ledger yet."""
        return float(self.facts.get("pending_deposit", 0.0))

    def is_closed(self, i: int) -> bool:
        """Tell whether the operator keeps a symbol flat, by closing it or the whole account."""
        return bool(self.facts.get("is_all_closed")) or self.members[i].symbol in self.facts.get("closed", ())

    def shares_per_unit(self, i: int) -> float:
        """Return how many of today's shares one unit of a symbol's position in the ledger is."""
        if self.config.broker == "alpaca" or self.rebalancer.instruments[i].is_future:
            return self.members[i].split
        # The ledger has a bar's factor as soon as that bar has filled an order.
        return float(self.ledger.positions.factors[i] or self.members[i].ratio)

    def waiting_shares(self, i: int) -> list[float]:
        """List the signed shares, as they are quoted today, that each of a symbol's orders has yet to fill."""
        query = f"SELECT size - filled FROM orders WHERE {WAITING} AND symbol = ? ORDER BY rowid"
        return [self.in_shares(i, unfilled) for [unfilled] in self.journal.rows(query, self.members[i].symbol)]

    def in_shares(self, i: int, size: float) -> float:
        """Return the journalled size of an order in today's shares, in which only Alpaca's are journalled."""
        return size if self.config.broker == "alpaca" else size * self.shares_per_unit(i)

    def show_frontier(self) -> str:
        """Write the time of the latest bar for people."""
        return self.members[0].show_time(self.frontier)

    def add_command(self, kind: CommandKind, symbol: str | None = None, amount: float | None = None) -> None:
        """Journal what the operator has done after the latest bar."""
        self.journal.add("commands", *Command(self.frontier or 0, kind.value, symbol, amount))
        self.facts["commands"] = self.facts.get("commands", 0) + 1

    def commands(self) -> list[Command]:
        """List what the operator has done, oldest first."""
        return list(map(Command._make, self.journal.rows("SELECT * FROM commands ORDER BY rowid")))

    def add_bar(self, member: PaperSymbol, time: int, quote: Quote, mark: float, borrow: float) -> None:
        """Journal a symbol's next bar, with the price that its position is marked at and the cost of having held it."""
        self.journal.add(
            "bars",
            member.symbol,
            time,
            quote.given_open,
            quote.close,
            mark,
            borrow,
            quote.high,
            quote.low,
            quote.volume,
            quote.raw_close,
        )
        liquidity = Liquidity(*member.liquidity)
        liquidity.observe(quote.close, quote.volume / quote.factor)
        member.liquidity = list(astuple(liquidity))
        member.last = time
        member.ratio = quote.factor
        self.revive(member, time)

    def revive(self, member: PaperSymbol, time: int) -> None:
        """Take a symbol for listed again, if it had ended."""
        if member.has_ended:
            member.has_ended = False
            self.report(f"{member.symbol} has bars again from {member.show_time(time)}, so its position stands.")

    def end(self, i: int, why: str) -> None:
        """Take a symbol for delisted, and say what becomes of its position."""
        member = self.members[i]
        if member.has_ended or member.last is None:
            return
        member.has_ended = True
        message = f"{member.symbol} has ended with the bar of {member.show_time(member.last)}: {why}."
        if self.ledger.positions.sizes[i]:
            message += " Its position is settled."
        self.report(message)

    def report(self, message: str, kind: str = "note", symbol: str | None = None) -> None:
        """Journal an event and, if it is new, log it."""
        if self.journal.note(message, kind, symbol):
            logger.warning(message)

    def ledger_without(self, ended: Iterable[int]) -> Ledger:
        """Return a copy of the ledger in which some positions have been turned into cash."""
        ledger = Ledger(list(self.ledger.cash), Positions(*map(list, self.ledger.positions)))
        for i in ended:
            delist(ledger, self.rebalancer.instruments[i], i)
        return ledger

    def journalled_market(self, closings: Closings = ()) -> MarketData:
        """Return every symbol's bars and features point-in-time: as they were first seen, without later revisions.

        The bars of some new `closings` follow. Their features must have been journalled.
        """
        members = []
        for i, member in enumerate(self.members):
            new_rows = [(time, *quote.journalled) for time, quotes in closings if (quote := quotes[i])]
            members.append(self._with_features(self.journalled_bars(member, new_rows=new_rows)))
        return MarketData(tuple(members))

    def _with_features(self, bars: Bars) -> Bars:
        names, origins = self.facts.get("features") or ((), ())
        if not names:
            return bars
        rows = self.journal.table("SELECT time, name, value FROM features WHERE symbol = ?", bars.symbol)
        table = rows.pivot(index="time", columns="name", values="value").reindex(index=bars.times.asi8, columns=names)
        return replace(bars, features=FeatureTable(tuple(names), tuple(origins), table.to_numpy(dtype=np.float64)))

    def journalled_bars(self, member: PaperSymbol, latest: int = -1, new_rows: Sequence[Any] = ()) -> Bars:
        """Return a symbol's `latest` journalled bars, or with -1 all of them, oldest first, and then any new ones."""
        query = (
            "SELECT time, open, high, low, close, volume, coalesce(raw_close, close) FROM bars WHERE symbol = ? "
            "ORDER BY time DESC LIMIT ?"
        )
        newest_first = self.journal.records(query, "i8,f8,f8,f8,f8,f8,f8", member.symbol, latest)
        records = np.concatenate([newest_first[::-1], np.array(list(new_rows), newest_first.dtype)])
        columns: Any = [np.array(records[name]) for name in records.dtype.names or ()]
        instants, *prices_and_volume = columns
        bars = Bars(member.symbol, member.times(instants), *prices_and_volume)
        return replace(bars, utc_offset=member.utc_offset)

    def admit(self, source: MarketData) -> None:
        """Take on the source's new symbols, with their bars up to the frontier as warm-up, in the source's order."""
        index_of = {member.symbol: i for i, member in enumerate(self.members)}
        # Each of these lists has an entry for each symbol.
        columns = [*self.ledger.positions, *self.rebalancer.holdings]
        frontier = self.frontier or 0
        for bars in source.members:
            if bars.symbol in index_of:
                continue
            index_of[bars.symbol] = len(self.members)
            member = PaperSymbol(bars.symbol, zone_name(bars.times.tz), bars.utc_offset)
            self.members.append(member)
            for column in columns:
                column.append(0.0)
            self._add_warm_up(member, bars, frontier)

        # The symbols that the source lacks go last.
        order = [index_of[symbol] for symbol in dict.fromkeys([*source.symbols, *index_of])]
        for column in (*columns, self.members):
            column[:] = [column[i] for i in order]
        self.rebalancer.instruments = [Instrument.of(self.config, symbol) for symbol in self.symbols]

    def _add_warm_up(self, member: PaperSymbol, bars: Bars, until: int) -> None:
        """Journal a new symbol's bars up to a time, without trading on them."""
        instants = bars.times.as_unit("ns").asi8
        is_past = instants <= until
        quotes = quotes_of(bars, scale=1.0, selected=is_past, fill_opens=bars.open[is_past], idle=bars.idle[is_past])
        for time, quote in zip(instants[is_past].tolist(), quotes, strict=True):
            self.add_bar(member, time, quote, mark=quote.close, borrow=0.0)
