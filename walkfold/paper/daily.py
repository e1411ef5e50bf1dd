"""A step as an operator sees it: whether it works or fails, its trouble is kept and its events are passed on."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from walkfold.errors import WalkfoldError
from walkfold.paper.closing import Source
from walkfold.paper.events import Event, send_events, take_unshown
from walkfold.paper.journal import Journal
from walkfold.paper.record import Record, keep_backtest
from walkfold.paper.settings import PaperConfig
from walkfold.paper.step import step
from walkfold.paper.trader import Trader
from walkfold.paper.trouble import after_failure, left_behind, note_deadline, note_delivery, note_trouble


class Outcome(NamedTuple):
    """How a step ended.

    Attributes
    ----------
    trader : Trader or None
        The account as it was committed. None while its start is still ahead.
    error : WalkfoldError or None
        What cut the step short.
    """

    trader: Trader | None
    error: WalkfoldError | None = None


def attend(
    journal: Journal, config: PaperConfig, read: Callable[[], Source], folder: Path, is_polling: bool = False
) -> Outcome:
    """Read the source and step, note any trouble, and send the events. Only an account that is not open yet raises."""
    error = None
    try:
        source = read()
        trader = step(journal, config, source)
    except WalkfoldError as failure:
        journal.discard()
        state = journal.state()
        if state is None:
            raise
        error = failure
        trader = Trader.without_models(journal, state)
        note_trouble(trader, after_failure(trader, error))
    else:
        if trader is None:
            return Outcome(None)
        note_deadline(trader, source)
        note_trouble(trader, left_behind(trader, source, is_polling))
        _judge_record(trader)
    if config.on_event:
        # Nothing is sent that a kill could still undo.
        trader.commit()
    note_delivery(trader, send_events(journal, config.on_event, folder))
    trader.commit()
    return Outcome(trader, error)


def events_to_show(journal: Journal) -> list[Event]:
    """Return what has happened since this was last called."""
    events = take_unshown(journal)
    journal.commit()
    return events


def _judge_record(trader: Trader) -> None:
    """Announce, once, that the sequential test has refuted the backtest's edge."""
    keep_backtest(trader)
    record = Record.of(trader)
    if record and record.refuted_on:
        trader.journal.note(record.describe_test(), "refuted")
