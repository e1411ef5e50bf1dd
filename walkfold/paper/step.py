"""One step: read the source, handle every bar that has closed since the last, commit, and only then send orders."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from walkfold.features.costs import with_quoted_costs
from walkfold.features.market import with_features
from walkfold.feeds import MarketData
from walkfold.feeds.downloading.alpaca_client import PAPER, Client
from walkfold.feeds.times import DAY, are_dates, count_before, moment_span, show_time
from walkfold.paper import models
from walkfold.paper.alpaca import AlpacaBroker
from walkfold.paper.broker import PaperBroker, SimulatedBroker
from walkfold.paper.closing import Source, bar_length, has_ended, next_bar_time, now, start_after
from walkfold.paper.features import backfill_features, journal_features, with_features_of_open_account
from walkfold.paper.following import AlpacaFollower, SimulatedFollower
from walkfold.paper.journal import Journal
from walkfold.paper.new_bars import as_journalled, new_bars
from walkfold.paper.record import forget_backtest, note_opening
from walkfold.paper.settings import PaperConfig, check_changes, check_contracts
from walkfold.paper.status import backtest_ranges
from walkfold.paper.strategy import StrategyReplay, replay_differs
from walkfold.paper.symbols import SymbolChanges
from walkfold.paper.trader import CashPolicy, Closings, CommandKind, PaperSymbol, Trader
from walkfold.paper.vetting import Vetting
from walkfold.portfolio.checks import check_account
from walkfold.portfolio.prices import DELISTED_AFTER

logger = logging.getLogger("walkfold")

# Vendors drop live tickers by mistake, so a delisting must be stated for this long.
_UNLISTED_DAYS = 3


def step(journal: Journal, config: PaperConfig, source: Source) -> Trader | None:
    """Take an account through its new bars. Returns None while its start is still ahead.

    The journal must be locked for writing. An empty one opens a new account.
    """
    state = journal.state()
    market, vetting = source
    if state is None:
        config = with_quoted_costs(config, market)
        market = with_features(config, market)
        trader = _open(journal, config, market)
    else:
        market = with_features_of_open_account(journal, config, market)
        trader = _restore(journal, config, market, state, vetting)
    if trader is None:
        return None
    earlier_options = trader.facts.get("options", {})
    _record_options(trader, earlier_options)

    market = as_journalled(trader, market)
    closings = new_bars(trader, market, vetting, earlier_options.get("splits"))
    features = journal_features(trader, market, closings)
    replay = None
    if config.strategy is not None:
        replay = _replay_strategy(trader, market, closings, state)
    elif _decides(trader, market, closings):
        models.forecast(trader, closings, features)
    else:
        models.wait_for_start(trader)
    _record_vetting(trader, vetting)
    _note_endings(trader, closings, vetting.delisted)
    _trade(trader, market, closings, replay)
    return trader


def _record_options(trader: Trader, earlier: dict[str, Any]) -> None:
    """Record the options in force, with the jumps that the user has vouched for at earlier steps.

    Those excuse no later jump, but a run that repeats the account must get past the same ones.
    """
    trader.facts |= trader.config.record()
    options = trader.facts["options"]
    options["adjusted"] |= earlier.get("adjusted", False)
    confirmed = {key: ratio for key, ratio in earlier.get("splits", {}).items() if ratio == 1}
    splits = confirmed | options.get("splits", {})
    if splits:
        options["splits"] = splits


def _decides(trader: Trader, market: MarketData, closings: Closings) -> bool:
    """Tell whether the account decides on any of the new closes."""
    if not closings:
        return False
    if trader.policy.started:
        return True
    newest, _ = closings[-1]
    times = market.times[market.times.as_unit("ns").asi8 <= newest]
    return _reaches_start(times, trader.config)


def _replay_strategy(
    trader: Trader, market: MarketData, closings: Closings, state: dict[str, Any] | None
) -> StrategyReplay | None:
    """Replay the account's strategy, if there is anything new to decide or to check. One that differs must be accepted.

    `state` is the account's before this step.
    """
    if not (closings or trader.config.accept_changes):
        return None
    if isinstance(trader.policy, CashPolicy) and _decides(trader, market, closings):
        times = trader.members[0].times([time for time, _ in closings])
        trader.policy.closes_to_wait = count_before(times, trader.config.start or "", market.daily) - 1
    replay = StrategyReplay(trader, closings)
    difference = replay.resume()
    if difference is None:
        return replay
    if not trader.config.accept_changes:
        has_new_symbols = len(trader.members) > len((state or {})["symbols"])
        raise replay_differs(difference, has_new_symbols, replay.returning)
    trader.report(
        f"After {trader.show_frontier()} the strategy's positions are sold, and it starts afresh. {difference}"
    )
    trader.add_command(CommandKind.CHANGE)
    trader.end_stint()
    with broker_of(trader) as broker:
        for i in range(len(trader.members)):
            broker.close_position(i)
    return replay


def _trade(trader: Trader, market: MarketData, closings: Closings, replay: StrategyReplay | None) -> None:
    """Take the broker through the new closes. Orders are sent only after the commit, so a crash cannot lose one."""
    was_halted = trader.rebalancer.halted
    with broker_of(trader, replay) as broker:
        broker.prepare(withdraw_waiting=bool(closings))
        if not closings:
            _revive_symbols(trader, market, broker)
        broker.advance(closings)
        trader.commit()
        if closings:
            newest, _ = closings[-1]
            logger.info("%s: equity %s", trader.members[0].show_time(newest), f"{trader.equity:,.2f}")
        if trader.rebalancer.halted and not was_halted:
            logger.warning("Trading has halted, and every position is being closed. See walkfold paper status.")
        broker.send()


def _record_vetting(trader: Trader, vetting: Vetting) -> None:
    """Keep what the checks found for the status and the next step, and report it."""
    vouched_until = trader.facts.get("vouched_until", {}) | vetting.vouched_until
    trader.facts |= {"suspect_bars": list(vetting.waiting), "held": dict(vetting.held), "vouched_until": vouched_until}
    for note in vetting.notes:
        trader.report(note)
    for message in vetting.waiting:
        logger.warning(message)


def _note_endings(trader: Trader, closings: Closings, delisted: set[str]) -> None:
    """End the symbols that their vendor has delisted, or that have long had no bar.

    A symbol ends only once the others move on without it, since a vendor may fail on one for a while.
    """
    for i, member in enumerate(trader.members):
        if member.symbol not in delisted:
            member.unlisted_since = None
        elif member.unlisted_since is None:
            member.unlisted_since = now()
        if not closings or member.last is None or any(quotes[i] for _, quotes in closings):
            continue
        newest, _ = closings[-1]
        silence = newest - member.last
        if member.unlisted_since is not None and now() - member.unlisted_since >= _UNLISTED_DAYS * DAY:
            trader.end(i, f"its source has not listed it for {_UNLISTED_DAYS} days")
        elif has_ended(silence, trader.facts["step"]):
            trader.end(i, f"it has had no bar for over {DELISTED_AFTER:.0f} days")


def _revive_symbols(trader: Trader, market: MarketData, broker: PaperBroker) -> None:
    """Revive the symbols whose bars have caught up. Those come too late to be used, but show that it has not ended."""
    for bars in market.members:
        i = trader.symbols.index(bars.symbol)
        member = trader.members[i]
        latest = bars.times[-1].value
        if member.has_ended and latest > (member.last or 0) and latest >= (trader.frontier or 0):
            trader.revive(member, latest)
            broker.keep_position(i)


@contextmanager
def broker_of(trader: Trader, replay: StrategyReplay | None = None) -> Iterator[PaperBroker]:
    """Yield an account's broker, which follows any `replay` of its strategy. Its connection is closed afterwards."""
    if trader.config.broker == "simulated":
        yield SimulatedFollower(trader, replay) if replay else SimulatedBroker(trader)
        return
    with Client(PAPER) as client:
        yield AlpacaFollower(trader, client, replay) if replay else AlpacaBroker(trader, client)


def _open(journal: Journal, config: PaperConfig, source: MarketData) -> Trader | None:
    """Open an account, unless its start is still ahead. By default, it makes its first decision at the newest bar."""
    times = source.times
    start = config.start or start_after(source, -1)
    config = config.changed(start=start, until=None)
    if not _reaches_start(times, config):
        logger.info(
            "The account opens with the last bar before %s. The newest is %s.", config.start, show_time(times[-1])
        )
        return None
    trader = Trader.open(config, journal, source)
    trader.facts["step"] = bar_length(source.members[0].times)
    trader.facts["error_ranges"] = backtest_ranges(trader.config, source)
    trader.facts["closes_after"] = source.members[0].closes_after
    note_opening(trader, times[-1].value)
    return trader


def _reaches_start(times: pd.DatetimeIndex, config: PaperConfig) -> bool:
    """Tell whether the last of some times is that of the account's first decision, or a later one."""
    next_time = next_bar_time(times, config)
    start, _ = moment_span(config.start or "", times.tz, are_dates(times))
    return next_time >= start


def _restore(
    journal: Journal, config: PaperConfig, source: MarketData, state: dict[str, Any], vetting: Vetting
) -> Trader:
    """Restore an open account, and rebuild its models and policy if its options or its symbols have changed.

    A new listing joins by itself. Any other change of symbols, like a changed option, needs `accept_changes`.
    """
    changes = check_changes(state["facts"], config)
    members = [PaperSymbol(**stored) for stored in state["symbols"]]
    symbols = SymbolChanges.of(members, source, vetting, config)
    has_other_symbols = bool(symbols.added or symbols.dropped)
    must_rebuild = bool(changes or symbols.listed or has_other_symbols)
    trader = Trader.restore(config, journal, state, with_policy=not must_rebuild)
    if not must_rebuild:
        return trader

    if changes:
        check_account(config, source)
        check_contracts(state["facts"], config, trader.symbols)
    descriptions = [*changes.values(), *symbols.describe()]
    if descriptions:
        journal.note(f"Changed after {trader.show_frontier()}: {'; '.join(descriptions)}.", "command")
    # The options that pick the symbols are no cause of their own.
    picking = {"data", "symbols"} if has_other_symbols else set()
    if changes.keys() - picking:
        trader.add_command(CommandKind.CHANGE)

    trader.admit(source)
    symbols.apply(trader)
    backfill_features(trader, source, has_other_symbols)
    models.rebuild(trader)
    if descriptions:
        trader.facts["error_ranges"] = backtest_ranges(config, trader.journalled_market())
        forget_backtest(trader)
    return trader
