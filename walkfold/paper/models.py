"""An account's models, which each step builds again from the journal."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from walkfold.features import NewBars
from walkfold.feeds import FeatureTable, Listing, MarketData
from walkfold.paper.trader import Quote, Trader
from walkfold.portfolio import Policy, make_forecaster
from walkfold.portfolio.policy import step_through
from walkfold.validators import Forecaster, SymbolForecasts

Closings = Sequence[tuple[int, Sequence[Quote | None]]]


def forecast(trader: Trader, closings: Closings, features: Mapping[str, FeatureTable]) -> None:
    """Make the forecasts at some new closes, which have not been journalled yet, given each symbol's features."""
    block = []
    for i, symbol in enumerate(trader.symbols):
        rows = [row for row, (_, quotes) in enumerate(closings) if quotes[i]]
        block.append(NewBars.from_tuples(rows, [closings[row][1][i] for row in rows], features.get(symbol)))
    if trader.forecaster is None:
        seen = trader.seen()
        listings = _with_new_times(trader, seen, closings)
        trader.forecaster = _caught_up(trader, seen, listings, trader.stored.pop("models"))
        if trader.policy.started:
            _forget_refits(trader.forecaster)
    trader.policy.sources = trader.forecaster.by_symbol
    trader.forecaster.advance(block)


def wait_for_start(trader: Trader) -> None:
    """Let the policy take in bars that end before the account's first decision, as they do while a symbol lags."""
    trader.policy.sources = [SymbolForecasts() for _ in trader.members]


def rebuild(trader: Trader) -> None:
    """Bring new models and a new policy up to date, after a change of options or symbols. Recorded decisions stand."""
    seen = trader.seen()
    has_started = trader.stored["policy"]["started"]
    trader.policy = Policy(trader.config, trader.symbols, ())
    trader.stored = {"models": None}
    wait_for_start(trader)
    if has_started:
        trader.forecaster = _caught_up(trader, seen, seen.listings, trader.stored.pop("models"))
        _forget_refits(trader.forecaster)
        trader.policy = Policy(trader.config, trader.symbols, trader.forecaster.by_symbol)
    for _ in step_through(trader.policy, trader.config, seen):
        pass
    for log in trader.policy.decisions:
        log.drain()


def _with_new_times(trader: Trader, seen: MarketData, closings: Closings) -> list[Listing]:
    """The account may open among the new bars, so the warm-up is planned with them."""
    listings = []
    for i, (member, listing) in enumerate(zip(trader.members, seen.listings, strict=True)):
        new = member.times([time for time, quotes in closings if quotes[i]])
        listings.append(replace(listing, times=seen.members[i].times.append(new)))
    return listings


def _caught_up(trader: Trader, seen: MarketData, listings: list[Listing], state: list[Any] | None) -> Forecaster:
    """Return models that have seen the journal: from their last fit or, without a state, through every refit."""
    forecaster = make_forecaster(trader.config, listings, opens_at_end=True)
    filled = seen.filling_at(trader.config.fill)
    block = [NewBars.of(filled, i) for i in range(len(listings))]
    if state is None:
        forecaster.advance(block)
    else:
        forecaster.resume(block, state)
    return forecaster


def _forget_refits(forecaster: Forecaster) -> None:
    """The journal has those that were made on the way to the present, or has others that stand."""
    for walk in forecaster.walks:
        walk.refits.clear()
