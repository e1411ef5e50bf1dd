"""An account between two bars: its policy, planner, cash and positions."""

import math
import secrets
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.execution import Ledger, equity_of
from walkfold.feeds import Bars, Listing, MarketData
from walkfold.feeds.times import LAPSE, moment_span, wall_times, zone_name
from walkfold.paper.journal import Journal, move_logs
from walkfold.paper.settings import PaperConfig
from walkfold.portfolio import Policy, Rebalancer, TradingParams, make_policy
from walkfold.portfolio.params import limits_of


class Quote(NamedTuple):
    """A new bar on the account's scale, with its local time and the close that was really quoted.

    `open` is the price at which it fills an order, or NaN for its close. `given_open` is the source's.
    """

    wall: int
    open: float
    close: float
    raw_close: float
    given_open: float


@dataclass
class Instrument:
    """What the account remembers of one symbol.

    Attributes
    ----------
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
    """

    symbol: str
    zone: str | None
    utc_offset: float | None
    last: int | None = None
    scale: float = 1.0
    ratio: float = 1.0
    split: float = 1.0
    unbooked: list[list[float]] = field(default_factory=list)

    def times(self, instants: Any) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(np.asarray(instants, dtype=np.int64).view("M8[ns]"), name="time")
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times


@dataclass(eq=False)
class Trader:
    """`facts` holds the rest of the state: the record of the options, and what intake and status keep.

    `unread` is the policy's committed state, where its models have not been rebuilt from it.
    """

    config: PaperConfig
    journal: Journal
    instruments: list[Instrument]
    policy: Policy
    rebalancer: Rebalancer
    ledger: Ledger
    facts: dict[str, Any]
    unread: dict[str, Any] | None = None

    @classmethod
    def open(cls, config: PaperConfig, journal: Journal, history: MarketData) -> "Trader":
        """Open an account whose `start` is set. Its window and schedule are settled now, for good."""
        policy = make_policy(config, _expecting_start(history.listings, config))
        config = config.changed(**policy.settled)
        instruments = [Instrument(one.symbol, zone_name(one.times.tz), one.utc_offset) for one in history.members]
        ledger = Ledger([config.cash], *([0.0] * len(instruments) for _ in range(3)))
        rebalancer = _rebalancer(config, len(instruments))
        return cls(config, journal, instruments, policy, rebalancer, ledger, {"id": secrets.token_hex(6)})

    @classmethod
    def restore(cls, config: PaperConfig, journal: Journal, state: dict[str, Any], models: bool = True) -> "Trader":
        """Carry on from a committed state. Without `models`, the policy is a new one."""
        instruments = [Instrument(**one) for one in state["instruments"]]
        policy, rebalancer = make_policy(config, [Listing(one.symbol) for one in instruments]), _rebalancer(config, 0)
        rebalancer.restore(state["planner"])
        if models:
            policy.restore(state["stepper"])
        return cls(
            config,
            journal,
            instruments,
            policy,
            rebalancer,
            Ledger([state["cash"]], *state["held"]),
            state["facts"],
            None if models else state["stepper"],
        )

    def commit(self) -> None:
        move_logs(self.policy, self.journal)
        state = {"cash": self.cash, "held": self.ledger[1:], "instruments": list(map(asdict, self.instruments))}
        if self.unread is None:
            self.facts["next_refits"] = {symbol: one.next_refit() for symbol, one in self.policy.forecasters.items()}
        parts = {"stepper": self.unread or self.policy.to_state(), "planner": self.rebalancer.to_state()}
        self.journal.commit(state | parts | {"facts": self.facts})

    @property
    def symbols(self) -> list[str]:
        return [one.symbol for one in self.instruments]

    @property
    def frontier(self) -> int | None:
        """The time of the latest bar that has been handled."""
        return max((one.last for one in self.instruments if one.last is not None), default=None)

    @property
    def cash(self) -> float:
        return float(self.ledger.cash[0])

    @property
    def equity(self) -> float:
        return equity_of(self.ledger)

    def seen(self) -> MarketData:
        """Return the bars as they were journalled."""
        return MarketData(tuple(map(self.journalled, self.instruments)))

    def journalled(self, one: Instrument, latest: int = -1) -> Bars:
        """Return a symbol's journalled bars: all, or the `latest` so many."""
        query = "SELECT time, open, close FROM bars WHERE symbol = ? ORDER BY time DESC LIMIT ?"
        table = self.journal.table(query, one.symbol, latest)[::-1]
        opens, closes = (table[name].to_numpy(dtype=np.float64) for name in ("open", "close"))
        unknown, times = np.full(len(table), math.nan), one.times(table["time"])
        return Bars(one.symbol, times, opens, unknown, unknown, closes, unknown, closes, (), one.utc_offset)

    def admit(self, source: MarketData) -> None:
        """Take on the source's new symbols, with their bars up to the frontier as warm-up, in the source's order."""
        known, state = {one.symbol: i for i, one in enumerate(self.instruments)}, self.rebalancer.to_state()
        columns, frontier = [*self.ledger[1:], state["sized_for"]], self.frontier or 0
        for bars in source.members:
            if bars.symbol not in known:
                known[bars.symbol] = len(self.instruments)
                self.instruments.append(one := Instrument(bars.symbol, zone_name(bars.times.tz), bars.utc_offset))
                for column in columns:
                    column.append(0.0)
                for time, (_, open_, close) in zip(bars.times.as_unit("ns").asi8.tolist(), bars.each(), strict=True):
                    if time <= frontier:
                        self.journal.add("bars", bars.symbol, time, open_, close, close, 0.0)
                        one.last = time
        order = [known[symbol] for symbol in dict.fromkeys([*source.symbols, *known])]
        for column in (*columns, self.instruments):
            column[:] = [column[i] for i in order]
        self.rebalancer.restore(state)

    def rebuild(self) -> None:
        """Bring a new policy up to date on the journalled bars. The decisions that were recorded stand."""
        seen, self.unread = self.seen(), None
        self.policy = make_policy(self.config, _expecting_start(seen.listings, self.config))
        for bars in seen.filling_at(self.config.fill).closings():
            self.policy.step(bars)
        move_logs(self.policy, None)


def _rebalancer(config: PaperConfig, count: int) -> Rebalancer:
    return Rebalancer(limits_of(TradingParams.of(config)), count)


def _expecting_start(listings: list[Listing], config: PaperConfig) -> list[Listing]:
    """Give each symbol that is still trading a bar at the start, so that its latest counts as the last before."""
    expecting = []
    for one in listings:
        times = one.times
        if times is not None and len(times):
            start = moment_span(config.start or "", times.tz, False)[0]
            newest = max(
                wall_times(other.times[-1:])[0] for other in listings if other.times is not None and len(other.times)
            )
            if newest - LAPSE <= (last := wall_times(times[-1:])[0]) < start:
                times = times.append(times[-1:] + pd.Timedelta(start - last))
        expecting.append(Listing(one.symbol, times, one.utc_offset))
    return expecting
