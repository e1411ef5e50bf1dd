"""Why an account needs attention, and since when."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from walkfold.errors import WalkfoldError, describe
from walkfold.feeds import BarFrequency
from walkfold.feeds.bars import Given
from walkfold.feeds.findings import counted
from walkfold.feeds.sessions import Sessions
from walkfold.feeds.times import DAY, has_lapsed, wall_times
from walkfold.paper.closing import PUBLICATION_GRACE, Source, bar_ends, last_end, now
from walkfold.paper.logs import load_refits, model_of
from walkfold.paper.trader import PaperSymbol, Trader
from walkfold.utils.arrays import Ints

# Only a step can find these, so they stand until the next one. The others follow from the state.
_FOUND_BY_STEP = ("failed", "left-behind")
# Daily bars over this long have seen each holiday twice.
_USUAL_BARS = 600


@dataclass(frozen=True)
class Trouble:
    """One reason why an account needs attention.

    Attributes
    ----------
    kind : str
        ``failed``, ``left-behind``, ``overdue``, ``suspect-bar``, ``halted``, ``stopped``, ``no-model`` or
        ``on-event``.
    symbol : str or None
        For one that is left behind.
    since : str
        The time of a bar, or a time in UTC.
    what : str
        What is wrong, in a few words.
    detail : str
        The cause and the way out.
    """

    kind: str
    symbol: str | None
    since: str
    what: str
    detail: str

    @property
    def message(self) -> str:
        return f"{self.what} since {self.since}. {self.detail}"

    @property
    def key(self) -> tuple[str, str | None]:
        """What stays the same for as long as it lasts."""
        return self.kind, self.symbol


def trouble_of(trader: Trader, found: list[Trouble] | None = None) -> list[Trouble]:
    """List an account's trouble as of now. `found` is what a step has just found, and by default the last one's."""
    earlier = {trouble.key: trouble for trouble in _noted(trader)}
    if found is None:
        found = [trouble for trouble in earlier.values() if trouble.kind in _FOUND_BY_STEP]
    current = []
    for trouble in (*found, *_trouble_in_state(trader)):
        since = earlier.get(trouble.key, trouble).since
        current.append(replace(trouble, since=since))
    return current


def note_trouble(trader: Trader, found: list[Trouble] | None = None) -> None:
    """Keep the present trouble in the state, and announce what has begun or ended."""
    earlier = {trouble.key: trouble for trouble in _noted(trader)}
    # A command that fails cannot be told so.
    current = {trouble.key: trouble for trouble in trouble_of(trader, found) if trouble.kind != "on-event"}
    for key, trouble in earlier.items():
        if key not in current:
            trader.journal.announce("resolved", f"Resolved: {trouble.what} since {trouble.since}.", trouble.symbol)
    for key, trouble in current.items():
        if key not in earlier:
            trader.journal.announce("trouble", trouble.message, trouble.symbol)
    trader.facts["trouble"] = [asdict(trouble) for trouble in current.values()]


def note_delivery(trader: Trader, failure: str | None) -> None:
    """Keep why the `on_event` command has just failed, or that it has not."""
    since, _ = trader.facts.pop("undelivered", (_show_instant(now()), None))
    if failure:
        trader.facts["undelivered"] = [since, failure]


def after_failure(trader: Trader, error: WalkfoldError) -> list[Trouble]:
    """Return what a step that failed has found: its error, and what the one before it knew of the symbols."""
    found = [trouble for trouble in _noted(trader) if trouble.kind == "left-behind"]
    if "stopped" in trader.facts and error.message == trader.facts["stopped"]:
        return found
    return [Trouble("failed", None, _show_instant(now()), "Steps have failed", describe(error)), *found]


def _noted(trader: Trader) -> list[Trouble]:
    return [Trouble(**stored) for stored in trader.facts.get("trouble", [])]


def _show_instant(instant: int) -> str:
    return f"{pd.Timestamp(instant):%Y-%m-%d %H:%M} UTC"


def _trouble_in_state(trader: Trader) -> Iterator[Trouble]:
    """Yield the trouble that the committed state and the clock show, which needs no reading of the data."""
    facts = trader.facts
    present = _show_instant(now())
    if "stopped" in facts:
        yield Trouble("stopped", None, present, "No orders have been sent", " ".join(facts["stopped"].split()))
    if trader.rebalancer.halted:
        since = trader.members[0].show_time(facts.get("halted_at", trader.frontier))
        detail = "The drawdown stop was reached. To go on, run walkfold paper resume."
        if trader.equity <= 0:
            detail = "The account has no equity left."
        yield Trouble("halted", None, since, "Trading has been halted", detail)
    if facts.get("suspect_bars"):
        yield Trouble("suspect-bar", None, present, "A bar has been in doubt", " ".join(facts["suspect_bars"]))
    elif facts.get("was_current") and now() > facts["due_by"]:
        detail = f"The last bar taken is {trader.show_frontier()}. Check what updates the data, and that steps run."
        yield Trouble("overdue", None, _show_instant(facts["due_by"]), "The data has been overdue", detail)
    if _has_no_model(trader):
        detail = "Every refit has failed. Change the model's options, and step with --accept-changes."
        yield Trouble("no-model", None, trader.show_frontier(), "The account has had no model to trade on", detail)
    if "undelivered" in facts:
        since, why = facts["undelivered"]
        detail = f"The --on-event command failed: {why}. They are sent again at the next step."
        yield Trouble("on-event", None, since, "Events have gone unsent", detail)


def _has_no_model(trader: Trader) -> bool:
    """Tell whether refits have been tried, and none has given a model."""
    any_failed = False
    for model in dict.fromkeys(model_of(trader.config, trader.symbols, symbol) for symbol in trader.symbols):
        for refit in load_refits(trader.config, trader.journal, model, latest=1):
            if refit.choice:
                return False
            any_failed = any_failed or bool(refit.error)
    return any_failed


def left_behind(trader: Trader, source: Source, is_polling: bool) -> list[Trouble]:
    """Find the symbols that the source lacks, or whose bars have stopped while the others' go on.

    While polling, files may be seen as they are written one after another, so a symbol is given the time for which the
    others wait for it.
    """
    vetting = source.vetting
    if not vetting.closed_times:
        # A replay is under way.
        return []
    instants = {symbol: times.as_unit("ns").asi8 for symbol, times in vetting.closed_times.items()}
    closes = np.unique(np.concatenate(list(instants.values())))
    found = []
    for i, member in enumerate(trader.members):
        if member.last is None or member.symbol in vetting.held or not _needs_bars(trader, i):
            continue
        if member.symbol in vetting.unread:
            why = " ".join(vetting.unread[member.symbol].split())
        elif member.symbol not in instants:
            why = "The data no longer holds it."
        elif is_polling and trader.facts["waiting"]:
            continue
        elif missed := _bars_missed(trader, member, instants[member.symbol], closes):
            why = f"The others have had {counted(missed, 'bar')} more."
        else:
            continue
        if trader.ledger.positions.sizes[i]:
            why += " Its position and any stop are frozen."
        detail = f"{why} Mend the data, or take the symbol out of it and step with --accept-changes."
        since = member.show_time(member.last)
        found.append(Trouble("left-behind", member.symbol, since, f"{member.symbol} has been left behind", detail))
    return found


def _needs_bars(trader: Trader, i: int) -> bool:
    """Tell whether the account holds a symbol, or might trade it."""
    member = trader.members[i]
    if member.has_ended:
        return False
    if has_lapsed(trader.facts.get("opening_bar", 0) - (member.last or 0), trader.facts["step"]):
        # Its bars had stopped well before the account opened.
        return False
    if trader.ledger.positions.sizes[i] or member.unbooked_shares:
        return True
    query = "SELECT value FROM features WHERE symbol = ? AND name = ? ORDER BY time DESC LIMIT 1"
    has_left_universe = trader.journal.rows(query, member.symbol, str(Given.MEMBER)) == [(0.0,)]
    return not (has_left_universe or trader.is_closed(i))


def _bars_missed(trader: Trader, member: PaperSymbol, own: Ints, closes: Ints) -> int:
    """Count the market's closes since a symbol's last bar, or return 0 if its own holidays can explain them."""
    later = closes[closes > max(own[-1], member.last or 0)]
    if not len(later):
        return 0
    ends = bar_ends(member.times(later), trader.facts["step"], trader.config.exchange, member.utc_offset)
    missed = int(np.sum(ends <= now()))
    closes_skipped = np.diff(closes.searchsorted(own[-_USUAL_BARS:])) - 1
    return missed if missed > _longest_usual(closes_skipped) else 0


def _longest_usual(gaps: Ints) -> int:
    """Return the longest gap that has come twice, which a single suspension or outage does not stretch."""
    return int(np.sort(gaps)[-2]) if len(gaps) > 1 else 0


def note_deadline(trader: Trader, source: Source) -> None:
    """Keep the time after which the next bar is overdue, and whether the data has ever been within it.

    Data that never was current, such as an old file, is being replayed and cannot be late.
    """
    # The source may have bars that the account has not taken, as while it waits for a symbol.
    in_source = {symbol: times[-1].value for symbol, times in source.vetting.closed_times.items()}
    members = [
        replace(member, last=max(member.last or 0, in_source.get(member.symbol, 0))) for member in trader.members
    ]
    newest = max(members, key=lambda member: member.last or 0)
    config = trader.config
    step = trader.facts["step"]
    end = last_end(trader, newest)
    if config.exchange and step <= DAY:
        sessions = Sessions.around(config.exchange, now())
        for _ in range(config.max_stale + 1):
            end = sessions.next_end(end, step)
        due_by = end + config.publication_delay + PUBLICATION_GRACE
    else:
        times = wall_times(trader.journalled_bars(newest, _USUAL_BARS).times)
        due_by = _guess_deadline(times, end, config.max_stale * step + max(step // 2, PUBLICATION_GRACE))
    trader.facts["due_by"] = int(due_by)
    if now() <= due_by:
        trader.facts["was_current"] = True


def _guess_deadline(times: Ints, end: int, grace: int) -> int:
    """Without a calendar, allow the longest usual gap between bars, on a clock that stops on days without trading."""
    frequency = BarFrequency.of(times)
    week = np.busdaycalendar([day in frequency.weekdays for day in range(7)])
    epoch = np.datetime64(0, "D")

    def trading_time(instants: Ints) -> Ints:
        days = (instants // DAY).astype("M8[D]")
        time_of_day = np.where(np.is_busday(days, busdaycal=week), instants % DAY, 0)
        return np.asarray(np.busday_count(epoch, days, busdaycal=week) * DAY + time_of_day)

    gap = max(_longest_usual(np.diff(trading_time(times))), frequency.step)
    [start] = trading_time(np.array([end]))
    days, time_of_day = divmod(int(start) + gap + grace, DAY)
    day = np.busday_offset(epoch, days, roll="forward", busdaycal=week)
    return int(day.astype(np.int64)) * DAY + time_of_day
