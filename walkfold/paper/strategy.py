"""A strategy of the user's own on paper. Each step replays it on the journalled bars, so none of its state is kept."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from walkfold.errors import DataError, ModelError, Option, some_of
from walkfold.execution.actions import Action, Interventions, StrategyClose
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.rates import Rate, load_rate
from walkfold.feeds.times import DAY
from walkfold.paper.closing import start_after
from walkfold.paper.trader import Closings, CommandKind, PaperSymbol, Trader
from walkfold.portfolio.prices import DELISTED_AFTER

HALF_A_CENT = 0.005


class StrategyReplay:
    """Runs an account's strategy over its journalled bars and the new ones, and holds it to what it did before.

    A strategy trades in stints. One begins at a close at which the account is flat, with the cash that it has then.
    It lasts until the operator closes the account, resumes it after a halt, or accepts a replay that differs.
    The account's ``stint`` is a dict of its ``first_close``, its opening ``cash`` and ``closed`` symbols, and its
    latest ``equity`` and ``waiting`` orders.

    Attributes
    ----------
    returning : list of PaperSymbol
        Those that were taken for delisted, and have new bars.
    """

    def __init__(self, trader: Trader, closings: Closings) -> None:
        self._trader = trader
        members = (bars for bars in trader.journalled_market(closings).members if len(bars))
        traded = (bars for bars in members if not trader.member(bars.symbol).is_dropped)
        self._market = MarketData(tuple(map(_with_columns, traded)))
        self._instants = self._market.times.as_unit("ns").asi8
        self._new_closes = len(closings)
        self.returning = [member for i, member in enumerate(trader.members) if _is_back(member, i, closings)]
        self._closes: dict[int, StrategyClose] = {}

    def at(self, time: int) -> StrategyClose | None:
        """Return what the strategy did at a close, or None outside a stint."""
        return self._closes.get(time)

    def resume(self) -> str | None:
        """Replay the stint that is under way, if any. Where that differs from the journal, say how instead."""
        stint = self._trader.stint
        if stint is None:
            return None
        for member in self.returning:
            is_held = self._trader.ledger.positions.sizes[self._trader.symbols.index(member.symbol)]
            if is_held and (member.last or 0) < stint["first_close"]:
                return f"The account still holds {member.symbol}, which the strategy took for cash."
        try:
            closes = self._replay(stint)
        except DataError as error:
            return error.message.splitlines()[0]
        difference = self._difference(stint, closes)
        if difference is None:
            self._closes = closes
        return difference

    def begin(self, time: int) -> None:
        """Begin a stint at a close. A later one than the account's first waits until the strategy has its history."""
        trader = self._trader
        closed = [symbol for i, symbol in enumerate(trader.symbols) if trader.is_closed(i)]
        stint = {"first_close": time, "cash": trader.equity, "closed": closed}
        try:
            self._closes = self._replay(stint)
        except DataError as error:
            if "stint" not in trader.facts:
                raise
            trader.report(f"The strategy waits to start afresh. {error.message.splitlines()[0]}")
            return
        if "stint" in trader.facts:
            trader.journal.note(f"The strategy starts afresh on {self._show(time)}, with {trader.equity:,.2f}.")
        trader.facts["stint"] = stint

    def journal(self, time: int) -> None:
        """Keep what the strategy did at a new close, for later replays to be held to."""
        close = self._closes[time]
        for action in close.actions:
            self._trader.journal.add("actions", time, *action)
        self._trader.facts["stint"] |= {"equity": close.equity, "waiting": close.waiting}
        if close.cheats_on_close:
            self._trader.facts["cheats_on_close"] = True

    def _replay(self, stint: dict[str, Any]) -> dict[int, StrategyClose]:
        from walkfold.strategies.recorder import record_strategy

        market = self._market
        first_row = int(self._instants.searchsorted(stint["first_close"], "right")) - 1
        config = self._trader.config.changed(start=start_after(market, first_row), cash=stint["cash"])
        if not isinstance(config.rate_on_cash, float):
            config = config.model_copy(update={"cash_rate": self._cash_rate()})
        first_new_row = max(len(market) - self._new_closes, first_row)
        closes = record_strategy(config, market, self._interventions(stint, first_row), first_new_row)
        times = self._instants[first_row:].tolist()
        if len(closes) < len(times):
            raise ModelError(
                f"The strategy stopped its run before {self._show(times[len(closes)])}, which it cannot do on paper.\n"
                "Take out its runstop, or end its trading with walkfold paper close."
            )
        return dict(zip(times, closes, strict=True))

    def _cash_rate(self) -> Rate:
        """Return the rate from each close on: as it was journalled, whatever its source has since made of it."""
        trader = self._trader
        rates = np.array(load_rate(trader.config.rate_on_cash, trader.config).at(self._instants))
        for time, rate in trader.journal.rows("SELECT time, cash_rate FROM marks ORDER BY time LIMIT -1 OFFSET 1"):
            rates[self._instants.searchsorted(time) - 1] = rate
        return Rate("as journalled", self._instants, rates)

    def _interventions(self, stint: dict[str, Any], first_row: int) -> Interventions:
        """Return the operator's deposits and closes during a stint, by the market's row after which each came."""
        deposits: dict[int, float] = defaultdict(float)
        closed = list(stint["closed"])
        closed_by_row = {first_row: [closed]}
        for command in self._trader.commands():
            if command.time < stint["first_close"]:
                continue
            row = int(self._instants.searchsorted(command.time, "right")) - 1
            deposits[row] += command.amount or 0.0
            if command.kind in (CommandKind.CLOSE, CommandKind.REOPEN):
                closed = [*closed, command.symbol] if command.kind == CommandKind.CLOSE else []
                closed_by_row.setdefault(row, []).append(closed)
        return Interventions(deposits, closed_by_row)

    def _difference(self, stint: dict[str, Any], closes: dict[int, StrategyClose]) -> str | None:
        """Describe the first way in which a replay departs from the journal, if it does."""
        frontier = self._trader.frontier or 0
        journalled: dict[int, list[Action]] = defaultdict(list)
        query = "SELECT * FROM actions WHERE time >= ? ORDER BY rowid"
        for time, *fields in self._trader.journal.rows(query, stint["first_close"]):
            journalled[time].append(Action(*fields))
        past = {time: close for time, close in closes.items() if time <= frontier}
        for time in sorted({*journalled, *past}):
            replayed = past[time].actions if time in past else []
            for then, now in zip_longest(journalled[time], replayed):
                if not _are_alike(then, now):
                    return f"On {self._show(time)} the journal has {describe(then)}, and the replay {describe(now)}."
        equity = past[max(past)].equity
        if abs(equity - stint["equity"]) > HALF_A_CENT:
            return f"Its orders are the same, but they now come to {equity:,.2f} and not {stint['equity']:,.2f}."
        return None

    def _show(self, time: int) -> str:
        return self._trader.members[0].show_time(time)


def _is_back(member: PaperSymbol, i: int, closings: Closings) -> bool:
    """Tell whether a symbol that was taken for delisted has a bar among some new closes."""
    first_new = next((time for time, quotes in closings if quotes[i]), None)
    if first_new is None or member.last is None:
        return False
    return member.has_ended or (first_new - member.last) / DAY > DELISTED_AFTER


def replay_differs(difference: str, has_new_symbols: bool, returning: Sequence[PaperSymbol]) -> ModelError:
    """Return the error for a replay that departs from the journal, with its likely causes and the ways out."""
    accept = f"{Option('accept_changes', True)} once to sell its positions and start it afresh."
    if returning:
        advice = f"{some_of([member.symbol for member in returning])} had ended, and has bars again. Pass {accept}"
    elif has_new_symbols:
        advice = f"A new symbol has joined the data. Leave that out with {Option('symbols')}, or pass {accept}"
    else:
        advice = (
            "It may draw random numbers without a seed, loop over a set, read the clock or a file, or keep state "
            f"outside itself. Mend that, or pass {accept}"
        )
    return ModelError(f"The strategy no longer repeats what it did, so nothing was traded. {difference}\n{advice}")


def describe(action: Action | None) -> str:
    """Put an action into words, as in "a stop order for -100 SPY at 95"."""
    if action is None:
        return "nothing"
    what = "a fill of" if action.kind.endswith("fill") else f"a {action.kind} order for"
    level = "" if action.price is None else f" at {action.price:,.7g}"
    return f"{what} {action.size:+,.9g} {action.symbol}{level}"


def _are_alike(first: Action | None, second: Action | None) -> bool:
    """Compare within rounding, since another machine's arithmetic may differ in the last bits."""
    if first is None or second is None or (first.kind, first.symbol) != (second.kind, second.symbol):
        return False
    numbers: Sequence[tuple[float, float]] = ((first.size, second.size), (first.price or 0.0, second.price or 0.0))
    return all(math.isclose(one, other, rel_tol=1e-9) for one, other in numbers)


def _with_columns(bars: Bars) -> Bars:
    """Give journalled bars their other columns back, which the journal keeps among the features."""
    lines = {name.removeprefix(Given.LINE): line for name, line in bars.given.items() if name.startswith(Given.LINE)}
    return replace(bars, extra=lines)
