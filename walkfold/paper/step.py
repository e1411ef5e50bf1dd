"""One step: read the source, handle every bar that has closed since the last, commit, and only then send orders."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from walkfold.errors import ConfigError, Option
from walkfold.features.table import with_features
from walkfold.feeds import MarketData
from walkfold.feeds.downloading.alpaca_client import PAPER, Client
from walkfold.feeds.times import DAY, are_dates, iso_time, moment_span, show_time
from walkfold.paper import models
from walkfold.paper.alpaca import AlpacaBroker
from walkfold.paper.broker import PaperBroker, SimulatedBroker
from walkfold.paper.closing import Source, following, has_ended, now, step_of
from walkfold.paper.features import backfill_features, journal_features
from walkfold.paper.journal import Journal
from walkfold.paper.new_bars import as_journalled, new_bars
from walkfold.paper.settings import PaperConfig, changes, keep_contracts
from walkfold.paper.status import backtest_ranges
from walkfold.paper.trader import Trader
from walkfold.paper.vetting import Vetting
from walkfold.portfolio.checks import check_account
from walkfold.portfolio.prices import DELISTED_AFTER

logger = logging.getLogger("walkfold")

# Vendors drop live tickers by mistake, so a delisting must be stated for this long.
_UNLISTED_DAYS = 3


def step(journal: Journal, config: PaperConfig, source: Source) -> Trader | None:
    """Take an account through its new bars, opening it if need be. Returns None while its start is still ahead.

    Parameters
    ----------
    journal : Journal
        The account's, locked for writing. An empty one opens a new account.
    """
    state, (market, vetting) = journal.state(), source
    market = with_features(config, market)
    trader = (
        _open(journal, config, market) if state is None else _carry_on(journal, config, market, state, vetting.unlisted)
    )
    if trader is None:
        return None
    earlier = trader.facts.get("options", {})
    trader.facts |= trader.config.record()
    # Neither silences a later jump, but a run that repeats the account must get past the same ones.
    options = trader.facts["options"]
    options["adjusted"] |= earlier.get("adjusted", False)
    confirmed = {key: ratio for key, ratio in earlier.get("splits", {}).items() if ratio == 1}
    if splits := confirmed | options.get("splits", {}):
        options["splits"] = splits
    market = as_journalled(trader, market)
    closings = new_bars(trader, market, vetting, earlier.get("splits"))
    features = journal_features(trader, market, closings)
    if closings and (trader.policy.started or _reaches_start(_until(market, closings[-1][0]), trader.config)):
        models.forecast(trader, closings, features)
    else:
        models.wait_for_start(trader)
    _report(trader, vetting)
    _note_endings(trader, closings, vetting.delisted)
    was_halted = trader.rebalancer.halted
    with broker_of(trader) as broker:
        broker.prepare(moving_on=bool(closings))
        if not closings:
            _note_returns(trader, market, broker)
        broker.advance(closings)
        trader.commit()
        if closings:
            logger.info("%s: equity %s", trader.members[0].show_time(closings[-1][0]), f"{trader.equity:,.2f}")
        if trader.rebalancer.halted and not was_halted:
            logger.warning("Trading has halted, and every position is being closed. See walkfold paper status.")
        broker.send()
    return trader


def _report(trader: Trader, vetting: Vetting) -> None:
    vouched_until = trader.facts.get("vouched_until", {}) | vetting.vouched_until
    trader.facts |= {"suspect_bars": list(vetting.waiting), "held": dict(vetting.held), "vouched_until": vouched_until}
    for note in vetting.notes:
        trader.report(note)
    for message in vetting.waiting:
        logger.warning(message)


def _note_endings(trader: Trader, closings: Sequence[tuple[int, Sequence[Any]]], delisted: set[str]) -> None:
    """A symbol has ended only once the others move on without it, since a vendor may fail on one for a while."""
    for i, member in enumerate(trader.members):
        if member.symbol not in delisted:
            member.unlisted_since = None
        elif member.unlisted_since is None:
            member.unlisted_since = now()
        if not closings or member.last is None or any(quotes[i] for _, quotes in closings):
            continue
        silence = closings[-1][0] - member.last
        if member.unlisted_since is not None and now() - member.unlisted_since >= _UNLISTED_DAYS * DAY:
            trader.end(i, f"its source has not listed it for {_UNLISTED_DAYS} days")
        elif has_ended(silence, trader.facts["step"]):
            trader.end(i, f"it has had no bar for over {DELISTED_AFTER:.0f} days")


def _note_returns(trader: Trader, market: MarketData, broker: PaperBroker) -> None:
    """Revive the symbols whose bars have caught up. Those come too late to be used, but show that it has not ended."""
    for bars in market.members:
        i = trader.symbols.index(bars.symbol)
        member = trader.members[i]
        latest = bars.times[-1].value
        if member.has_ended and latest > (member.last or 0) and latest >= (trader.frontier or 0):
            trader.revive(member, latest)
            broker.keep_position(i)


@contextmanager
def broker_of(trader: Trader) -> Iterator[PaperBroker]:
    """Yield an account's broker, and close any connection to it afterwards."""
    if trader.config.broker == "simulated":
        yield SimulatedBroker(trader)
        return
    with Client(PAPER) as client:
        yield AlpacaBroker(trader, client)


def _open(journal: Journal, config: PaperConfig, source: MarketData) -> Trader | None:
    times = source.times
    just_after = times[-1] + pd.Timedelta(DAY if source.daily else 1000)
    config = config.changed(start=config.start or iso_time(just_after, source.daily), until=None)
    if not _reaches_start(times, config):
        logger.info(
            "The account opens with the last bar before %s. The newest is %s.", config.start, show_time(times[-1])
        )
        return None
    trader = Trader.open(config, journal, source)
    trader.facts |= {"step": step_of(source.members[0].times), "error_ranges": backtest_ranges(trader.config, source)}
    trader.facts["closes_after"] = source.members[0].closes_after
    return trader


def _until(market: MarketData, instant: int) -> pd.DatetimeIndex:
    return market.times[market.times.as_unit("ns").asi8 <= instant]


def _reaches_start(times: pd.DatetimeIndex, config: PaperConfig) -> bool:
    """Tell whether the last of some times is that of the account's first decision, or a later one."""
    return following(times, config) >= moment_span(config.start or "", times.tz, are_dates(times))[0]


def _carry_on(
    journal: Journal, config: PaperConfig, source: MarketData, state: dict[str, Any], unlisted: set[str]
) -> Trader:
    changed, known = changes(state["facts"], config), [member["symbol"] for member in state["symbols"]]
    joining = [bars for bars in source.members if bars.symbol not in known]
    trader = Trader.restore(config, journal, state, deciding=not (changed or joining))
    accounted_for = {*source.symbols, *unlisted, *(member.symbol for member in trader.members if member.has_ended)}
    if (changed or joining) and (gone := [symbol for symbol in known if symbol not in accounted_for]):
        raise ConfigError(
            f"The data no longer holds {', '.join(gone)}. Put that back, or name a new {Option('state')}."
        )
    added = [bars.symbol for bars in joining if bars.times[0].value <= (trader.frontier or 0)]
    if added and not config.accept_changes:
        raise ConfigError(
            f"The data has gained {', '.join(added)}, with history that the account never saw.\n"
            f"Pick the others with {Option('symbols')}, or pass {Option('accept_changes', True)} once to trade it too."
        )
    if changed:
        check_account(config, source)
        keep_contracts(state["facts"], config, known)
    if changed or added:
        when = trader.members[0].show_time(trader.frontier)
        journal.note(f"Changed after {when}: {'; '.join([*changed, *(f'{symbol} added' for symbol in added)])}.")
    if changed or joining:
        trader.admit(source)
        backfill_features(trader, source)
        models.rebuild(trader)
    if changed:
        trader.facts["error_ranges"] = backtest_ranges(config, trader.seen())
    return trader
