"""An account between two bars: its policy, rebalancer, cash and positions."""

import math
import secrets
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.execution import Ledger, equity_of
from walkfold.feeds import Bars, FeatureTable, Listing, MarketData
from walkfold.feeds.times import LAPSE, moment_span, show_time, wall_times, zone_name
from walkfold.paper.journal import Journal, move_logs
from walkfold.paper.settings import PaperConfig
from walkfold.portfolio import Policy, Rebalancer, TradingParams, make_policy
from walkfold.portfolio.params import limits_of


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
    instruments : list of Instrument
        Its symbols, in the order that the policy and the ledger use.
    policy : Policy
        Turns each close into target weights.
    rebalancer : Rebalancer
        Turns those into orders, and keeps the drawdown stop.
    ledger : Ledger
        Cash, positions, closes and simulated orders, on the account's scale.
    facts : dict
        The rest of the state: the record of the options, and what the checks of new bars and the status keep.
    unread : dict or None
        The policy's committed state, where its models have not been rebuilt from it.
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
        """Open an account. Its window and schedule are settled now, for good.

        Parameters
        ----------
        config : PaperConfig
            Its options, with `start` set.
        journal : Journal
            An empty one. Nothing is written until `commit`.
        history : MarketData
            The bars so far, which give the symbols and settle the window. None is handled yet.
        """
        policy = make_policy(config, _expecting_start(history.listings, config))
        config = config.changed(**policy.settled)
        instruments = [Instrument(bars.symbol, zone_name(bars.times.tz), bars.utc_offset) for bars in history.members]
        ledger = Ledger([config.cash], *([0.0] * len(instruments) for _ in range(3)))
        rebalancer = _rebalancer(config, len(instruments))
        return cls(config, journal, instruments, policy, rebalancer, ledger, {"id": secrets.token_hex(6)})

    @classmethod
    def restore(cls, config: PaperConfig, journal: Journal, state: dict[str, Any], models: bool = True) -> "Trader":
        """Carry on from a committed state.

        Parameters
        ----------
        config : PaperConfig
            The options to carry on with.
        journal : Journal
            The account's history.
        state : dict
            What `Journal.state` returned.
        models : bool
            Whether to restore the policy too. Otherwise it is a new one, and its state is kept in `unread`.
        """
        instruments = [Instrument(**stored) for stored in state["instruments"]]
        policy = make_policy(config, [Listing(instrument.symbol) for instrument in instruments])
        rebalancer = _rebalancer(config, 0)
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
            self.facts["next_refits"] = {
                symbol: forecaster.next_refit() for symbol, forecaster in self.policy.forecasters.items()
            }
        parts = {"stepper": self.unread or self.policy.to_state(), "planner": self.rebalancer.to_state()}
        self.journal.commit(state | parts | {"facts": self.facts})

    @property
    def symbols(self) -> list[str]:
        return [instrument.symbol for instrument in self.instruments]

    @property
    def frontier(self) -> int | None:
        """The time of the latest bar that has been handled."""
        return max((instrument.last for instrument in self.instruments if instrument.last is not None), default=None)

    @property
    def cash(self) -> float:
        return float(self.ledger.cash[0])

    @property
    def equity(self) -> float:
        return equity_of(self.ledger)

    def seen(self) -> MarketData:
        """Return the bars as they were journalled."""
        return MarketData(tuple(self._with_features(self.journalled(instrument)) for instrument in self.instruments))

    def _with_features(self, bars: Bars) -> Bars:
        names, origins = self.facts.get("features") or ((), ())
        if not names:
            return bars
        rows = self.journal.table("SELECT time, name, value FROM features WHERE symbol = ?", bars.symbol)
        table = rows.pivot(index="time", columns="name", values="value").reindex(index=bars.times.asi8, columns=names)
        return replace(bars, features=FeatureTable(tuple(names), tuple(origins), table.to_numpy(dtype=np.float64)))

    def journalled(self, instrument: Instrument, latest: int = -1) -> Bars:
        """Return a symbol's journalled bars, which have only opens and closes.

        Parameters
        ----------
        instrument : Instrument
            One of `instruments`.
        latest : int
            How many of the latest to return. -1 returns all.
        """
        query = "SELECT time, open, close FROM bars WHERE symbol = ? ORDER BY time DESC LIMIT ?"
        table = self.journal.table(query, instrument.symbol, latest)[::-1]
        opens, closes = (table[name].to_numpy(dtype=np.float64) for name in ("open", "close"))
        unknown, times = np.full(len(table), math.nan), instrument.times(table["time"])
        return Bars(
            instrument.symbol, times, opens, unknown, unknown, closes, unknown, closes, (), instrument.utc_offset
        )

    def admit(self, source: MarketData) -> None:
        """Take on the source's new symbols, with their bars up to the frontier as warm-up, in the source's order.

        Parameters
        ----------
        source : MarketData
            The closed bars of every symbol, known and new.
        """
        known, state = (
            {instrument.symbol: i for i, instrument in enumerate(self.instruments)},
            self.rebalancer.to_state(),
        )
        columns, frontier = [*self.ledger[1:], state["sized_for"]], self.frontier or 0
        for bars in source.members:
            if bars.symbol not in known:
                known[bars.symbol] = len(self.instruments)
                instrument = Instrument(bars.symbol, zone_name(bars.times.tz), bars.utc_offset)
                self.instruments.append(instrument)
                for column in columns:
                    column.append(0.0)
                for time, (_, open_, close) in zip(bars.times.as_unit("ns").asi8.tolist(), bars.each(), strict=True):
                    if time <= frontier:
                        self.journal.add("bars", bars.symbol, time, open_, close, close, 0.0)
                        instrument.last = time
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
    for listing in listings:
        times = listing.times
        if times is not None and len(times):
            start = moment_span(config.start or "", times.tz, False)[0]
            newest = max(
                wall_times(other.times[-1:])[0] for other in listings if other.times is not None and len(other.times)
            )
            if newest - LAPSE <= (last := wall_times(times[-1:])[0]) < start:
                times = times.append(times[-1:] + pd.Timedelta(start - last))
        expecting.append(replace(listing, times=times))
    return expecting
