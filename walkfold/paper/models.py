"""An account's models, which each step builds again from the journal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from walkfold.features import NewBars
from walkfold.feeds import FeatureTable, Listing, MarketData
from walkfold.paper.trader import CashPolicy, Closings, Trader, policy_of
from walkfold.portfolio import Policy, make_forecaster
from walkfold.portfolio.policy import step_through
from walkfold.validators import Forecaster, SymbolForecasts


def forecast(trader: Trader, closings: Closings, features: Mapping[str, FeatureTable]) -> None:
    """Make the forecasts at some new closes, which have not been journalled yet, given each symbol's features."""
    block = []
    for i, symbol in enumerate(trader.symbols):
        by_row = {row: quotes[i] for row, (_, quotes) in enumerate(closings) if quotes[i]}
        block.append(NewBars.from_tuples(list(by_row), list(by_row.values()), features.get(symbol)))
    if trader.forecaster is None:
        history = trader.journalled_market()
        listings = _with_new_times(trader, history, closings)
        trader.forecaster = _restore_forecaster(trader, history, listings, trader.stored.pop("models"))
        if trader.policy.started:
            _forget_refits(trader.forecaster)
    trader.policy.sources = trader.forecaster.by_symbol
    trader.forecaster.advance(block)


def wait_for_start(trader: Trader) -> None:
    """Let the policy take in bars that end before the account's first decision, as they do while a symbol lags."""
    trader.policy.sources = [SymbolForecasts() for _ in trader.members]


def rebuild(trader: Trader) -> None:
    """Bring new models and a new policy up to date, after a change of options or symbols. Recorded decisions stand."""
    history = trader.journalled_market()
    has_started = trader.stored["policy"]["started"]
    trader.policy = policy_of(trader.config, trader.symbols)
    trader.stored = {"models": None}
    if isinstance(trader.policy, CashPolicy):
        trader.policy.started = has_started
        return
    wait_for_start(trader)
    if has_started:
        trader.forecaster = _restore_forecaster(trader, history, history.listings, trader.stored.pop("models"))
        _forget_refits(trader.forecaster)
        trader.policy = Policy(trader.config, trader.symbols, trader.forecaster.by_symbol)
    # The policy is stepped for its state alone: the journal has the decisions that were really made.
    for _ in step_through(trader.policy, trader.config, history):
        pass
    for log in trader.policy.decisions:
        log.drain()
    for i, member in enumerate(trader.members):
        if member.is_dropped:
            trader.policy.retire(i)


def _with_new_times(trader: Trader, history: MarketData, closings: Closings) -> list[Listing]:
    """Return the listings with the new bars' times added, since the warm-up may end among those."""
    listings = []
    for i, (member, listing) in enumerate(zip(trader.members, history.listings, strict=True)):
        new_times = member.times([time for time, quotes in closings if quotes[i]])
        listings.append(replace(listing, times=history.members[i].times.append(new_times)))
    return listings


def _restore_forecaster(
    trader: Trader, history: MarketData, listings: list[Listing], state: list[Any] | None
) -> Forecaster:
    """Return models that have seen the journal: from their last fit or, without a state, through every refit."""
    forecaster = make_forecaster(trader.config, listings, opens_at_end=True)
    filled = history.filling_at(trader.config.fill)
    block = [NewBars.of(filled, i) for i in range(len(listings))]
    if state is None:
        forecaster.advance(block)
    else:
        forecaster.resume(block, state)
    return forecaster


def _forget_refits(forecaster: Forecaster) -> None:
    """Drop the refits that were made while catching up, since the journal already has those that count."""
    for walk in forecaster.walks:
        walk.refits.clear()
