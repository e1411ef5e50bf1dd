"""An account between two bars: its policy, rebalancer, cash and positions."""

import logging
import secrets
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.execution import Ledger, value_of
from walkfold.execution.ledger import delist
from walkfold.feeds import Bar, Bars, FeatureTable, MarketData
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.feeds.downloading.alpaca import alpaca_name
from walkfold.feeds.times import show_time, wall_times, zone_name
from walkfold.paper.journal import Journal
from walkfold.paper.logs import journal_decisions, journal_refits
from walkfold.paper.settings import PaperConfig
from walkfold.portfolio import (
    Instrument,
    Policy,
    Rebalancer,
    make_forecaster,
    make_rebalancer,
)
from walkfold.portfolio.prices import Liquidity
from walkfold.portfolio.rebalancer import Positions
from walkfold.validators import Forecaster

logger = logging.getLogger("walkfold")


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

    @property
    def bar(self) -> Bar:
        """As a policy sees it."""
        return self.wall, self.open, self.close

    @property
    def factor(self) -> float:
        """The split adjustment factor: the account's close over the one that was quoted."""
        return self.close / self.raw_close


def quotes_of(bars: Bars, scale: float, new: Any, fill_opens: Any, idle: Any) -> list[Quote]:
    """Put some of a source's bars on an account's scale.

    Parameters
    ----------
    scale : float
        The account's prices over those.
    fill_opens, idle : numpy.ndarray
        For each of those: the price on that scale at which it fills an order, and whether nothing traded in it.
    """
    close, open_, high, low = (getattr(bars, name)[new] * scale for name in ("close", "open", "high", "low"))
    volume = (adjusted_volume(bars) * bars.factor)[new]
    columns = (wall_times(bars.times[new]), fill_opens, close, bars.raw_close[new], open_, high, low, volume, idle)
    return list(map(Quote._make, zip(*(column.tolist() for column in columns), strict=True)))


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

    @property
    def alpaca_ticker(self) -> str:
        """What Alpaca calls it today."""
        return self.new_ticker or alpaca_name(self.symbol)

    def times(self, instants: Any) -> pd.DatetimeIndex:
        """Return journalled times in this symbol's zone.

        Parameters
        ----------
        instants : array-like of int
            Nanoseconds since 1970: in UTC if it has a zone, else as written.
        """
        times = pd.DatetimeIndex(np.asarray(instants, dtype=np.int64).view("M8[ns]"), name="time")
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times

    def show_time(self, instant: int | None) -> str:
        """Write a journalled time for people, in this symbol's zone.

        Parameters
        ----------
        instant : int or None
            Nanoseconds since 1970, as for `times`. None, as before the first bar, is an error.
        """
        return show_time(self.times([instant])[0])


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
        """Open an account. Its window and schedule are settled now, for good.

        Parameters
        ----------
        journal : Journal
            An empty one. Nothing is written until `commit`.
        history : MarketData
            The bars so far, which give the symbols and settle the window. None is handled yet.
        """
        config = config.changed(**make_forecaster(config, history.listings, opens_at_end=True).settled)
        policy = Policy(config, history.symbols, ())
        members = [PaperSymbol(bars.symbol, zone_name(bars.times.tz), bars.utc_offset) for bars in history.members]
        ledger = Ledger([config.cash], Positions(*([0.0] * len(members) for _ in Positions._fields)))
        rebalancer = make_rebalancer(config, history.symbols)
        return cls(
            config, journal, members, policy, rebalancer, ledger, {"id": secrets.token_hex(6)}, stored={"models": None}
        )

    @classmethod
    def restore(cls, config: PaperConfig, journal: Journal, state: dict[str, Any], deciding: bool = True) -> "Trader":
        """Carry on from a committed state. Unless it is `deciding` under the same options, the policy is a new one."""
        members = [PaperSymbol(**stored) for stored in state["symbols"]]
        symbols = [member.symbol for member in members]
        policy = Policy(config, symbols, ())
        stored = {"policy": state["policy"], "models": state["models"]}
        if deciding:
            policy.restore(stored.pop("policy"))
        rebalancer = make_rebalancer(config, symbols)
        rebalancer.restore(state["rebalancer"])
        ledger = Ledger([state["cash"]], Positions(**state["positions"]))
        return cls(config, journal, members, policy, rebalancer, ledger, state["facts"], stored=stored)

    def commit(self) -> None:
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

    @property
    def frontier(self) -> int | None:
        """The time of the latest bar that has been handled."""
        return max((member.last for member in self.members if member.last is not None), default=None)

    @property
    def cash(self) -> float:
        return float(self.ledger.cash[0])

    @property
    def equity(self) -> float:
        return value_of(self.ledger, self.rebalancer.instruments)[0]

    def add_bar(self, member: PaperSymbol, time: int, quote: Quote, mark: float, borrow: float) -> None:
        """Journal a symbol's next bar.

        Parameters
        ----------
        mark, borrow : float
            The price at which its position is valued, and the cost of having held that.
        """
        rest = (quote.high, quote.low, quote.volume, quote.raw_close)
        self.journal.add("bars", member.symbol, time, quote.given_open, quote.close, mark, borrow, *rest)
        liquidity = Liquidity(*member.liquidity)
        liquidity.observe(quote.close, quote.volume / quote.factor)
        member.last, member.ratio, member.liquidity = time, quote.factor, list(astuple(liquidity))
        self.revive(member, time)

    def revive(self, member: PaperSymbol, time: int) -> None:
        """Take a symbol for listed again, if it had ended."""
        if member.has_ended:
            member.has_ended = False
            self.report(f"{member.symbol} has bars again from {member.show_time(time)}, so its position stands.")

    def end(self, i: int, why: str) -> None:
        """Take a symbol for delisted, and say what becomes of its position."""
        member, size = self.members[i], self.ledger.positions.sizes[i]
        if not member.has_ended and member.last is not None:
            member.has_ended, settled = True, " Its position is settled." * bool(size)
            self.report(f"{member.symbol} has ended with the bar of {member.show_time(member.last)}: {why}.{settled}")

    def report(self, message: str) -> None:
        """Journal an event and, if it is new, log it."""
        if self.journal.note(message):
            logger.warning(message)

    def ledger_without(self, ended: Iterable[int]) -> Ledger:
        """Return a copy of the ledger in which some positions have been turned into cash."""
        ledger = Ledger(list(self.ledger.cash), Positions(*map(list, self.ledger.positions)))
        for i in ended:
            delist(ledger, self.rebalancer.instruments[i], i)
        return ledger

    def seen(self) -> MarketData:
        """Return the bars as they were journalled."""
        return MarketData(tuple(self._with_features(self.journalled(member)) for member in self.members))

    def _with_features(self, bars: Bars) -> Bars:
        names, origins = self.facts.get("features") or ((), ())
        if not names:
            return bars
        rows = self.journal.table("SELECT time, name, value FROM features WHERE symbol = ?", bars.symbol)
        table = rows.pivot(index="time", columns="name", values="value").reindex(index=bars.times.asi8, columns=names)
        return replace(bars, features=FeatureTable(tuple(names), tuple(origins), table.to_numpy(dtype=np.float64)))

    def journalled(self, member: PaperSymbol, latest: int = -1) -> Bars:
        """Return a symbol's journalled bars.

        Parameters
        ----------
        latest : int
            How many of the latest to return. -1 returns all.
        """
        query = (
            "SELECT time, open, high, low, close, volume, coalesce(raw_close, close) FROM bars WHERE symbol = ? "
            "ORDER BY time DESC LIMIT ?"
        )
        records = self.journal.records(query, "i8" + ",f8" * 6, member.symbol, latest)[::-1]
        columns: Any = [np.array(records[field]) for field in records.dtype.names or ()]
        bars = Bars(member.symbol, member.times(columns[0]), *columns[1:])
        return replace(bars, utc_offset=member.utc_offset)

    def admit(self, source: MarketData) -> None:
        """Take on the source's new symbols, with their bars up to the frontier as warm-up, in the source's order."""
        known = {member.symbol: i for i, member in enumerate(self.members)}
        columns, frontier = [*self.ledger.positions, *self.rebalancer.holdings], self.frontier or 0
        for bars in source.members:
            if bars.symbol not in known:
                known[bars.symbol] = len(self.members)
                member = PaperSymbol(bars.symbol, zone_name(bars.times.tz), bars.utc_offset)
                self.members.append(member)
                for column in columns:
                    column.append(0.0)
                instants = bars.times.as_unit("ns").asi8
                past = instants <= frontier
                quotes = quotes_of(bars, 1.0, past, bars.open[past], bars.idle[past])
                for time, quote in zip(instants[past].tolist(), quotes, strict=True):
                    self.add_bar(member, time, quote, quote.close, 0.0)
        order = [known[symbol] for symbol in dict.fromkeys([*source.symbols, *known])]
        for column in (*columns, self.members):
            column[:] = [column[i] for i in order]
        self.rebalancer.instruments = [Instrument.of(self.config, symbol) for symbol in self.symbols]
