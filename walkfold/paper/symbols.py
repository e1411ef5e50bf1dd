"""The symbols that join an open account or leave it."""

from dataclasses import dataclass

from walkfold.errors import ConfigError, Option, some_of
from walkfold.feeds import MarketData
from walkfold.paper.broker import SimulatedBroker
from walkfold.paper.settings import PaperConfig
from walkfold.paper.trader import CommandKind, PaperSymbol, Trader
from walkfold.paper.vetting import Vetting
from walkfold.portfolio import Policy
from walkfold.portfolio.exits import MANUAL


@dataclass(frozen=True)
class SymbolChanges:
    """How the source's symbols differ from the account's.

    Attributes
    ----------
    listed : list of str
        New symbols whose bars are all new.
    added : list of str
        Those with earlier history, and dropped ones that are back.
    dropped : list of str
        Those that the operator has taken out of the data.
    """

    listed: list[str]
    added: list[str]
    dropped: list[str]

    @classmethod
    def of(
        cls, members: list[PaperSymbol], source: MarketData, vetting: Vetting, config: PaperConfig
    ) -> "SymbolChanges":
        """Compare the two, and refuse a change that is not accepted or not possible.

        A symbol that the source lacks is dropped only under `accept_changes`, since its download may have failed. One
        whose file or ticker is there, and could not be read, is never dropped.
        """
        known = {member.symbol: member for member in members}
        frontier = max(member.last or 0 for member in members)
        listed = []
        added = []
        for bars in source.members:
            if bars.symbol in known:
                if known[bars.symbol].is_dropped:
                    added.append(bars.symbol)
            elif bars.times[0].value <= frontier:
                added.append(bars.symbol)
            else:
                listed.append(bars.symbol)
        if added and not config.accept_changes:
            raise ConfigError(
                f"The data has gained {', '.join(added)}, with history that the account never saw.\nPick the others "
                f"with {Option('symbols')}, or pass {Option('accept_changes', True)} once to trade it too."
            )

        present = {*source.symbols, *vetting.closed_times, *vetting.unread, *vetting.held}
        missing = [member.symbol for member in members if not member.has_ended and member.symbol not in present]
        if not (missing and config.accept_changes):
            return cls(listed, added, dropped=[])
        if config.trades_spread:
            raise ConfigError(
                f"The data no longer holds {some_of(missing)}, and a pair needs both legs. "
                f"Put that back, or name a new {Option('state')}."
            )
        # This refuses an allocation that has too few symbols left to compare.
        Policy(config, source.symbols, ())
        return cls(listed, added, dropped=missing)

    def describe(self) -> list[str]:
        """Put the operator's changes into words."""
        return [f"{symbol} added" for symbol in self.added] + [f"{symbol} dropped" for symbol in self.dropped]

    def apply(self, trader: Trader) -> None:
        """Journal the operator's changes, once the account has admitted the new symbols."""
        for symbol in self.added:
            trader.add_command(CommandKind.ADD, symbol)
            member = trader.member(symbol)
            member.is_dropped = False
            member.has_ended = False
            trader.rebalancer.replan(trader.symbols.index(symbol))
        for symbol in self.dropped:
            trader.add_command(CommandKind.DROP, symbol)
            i = trader.symbols.index(symbol)
            trader.members[i].is_dropped = True
            trader.members[i].has_ended = True
            trader.rebalancer.holdings.reasons[i] = MANUAL
            # An outside broker withdraws its own orders when it next sends any.
            if trader.config.broker == "simulated":
                SimulatedBroker(trader).close_position(i)
