"""What has happened to an account since its last step. Each event is shown once, and handed to `on_event` once.

An event enters the outbox in the transaction that makes it true, and leaves once it has been both shown and sent.
"""

import json
import logging
import os
import shlex
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from walkfold.paper.journal import Journal
from walkfold.paper.trader import Trader

logger = logging.getLogger("walkfold")

# Notes and commands are no reason to call, and go along with the next event that is.
_URGENT = ("order", "fill", "unfilled", "trouble", "resolved", "refuted")
_TIMEOUT_SECONDS = 60
_LONGEST_COMPLAINT = 200


@dataclass(frozen=True)
class Event:
    """One thing that happened to an account.

    Attributes
    ----------
    id : int
        It counts up within the account. An event that is sent again has the same.
    time : str
        When the account learned of it, in ISO 8601 and UTC.
    kind : str
        ``order``, ``fill``, ``unfilled``, ``trouble``, ``resolved``, ``refuted``, ``command`` or ``note``.
    message : str
        What people are told.
    symbol : str or None
        For an event that concerns one.
    size : float or None
        The shares of an order or a fill, as they are quoted today, negative for a sale.
    price : float or None
        That of a fill, likewise.
    """

    id: int
    time: str
    kind: str
    message: str
    symbol: str | None
    size: float | None
    price: float | None


def announce_order(trader: Trader, i: int, time: int, shares: float, terms: str = "") -> None:
    """Announce an order that was decided at a time. `terms` follow its size."""
    member = trader.members[i]
    action = "buy" if shares > 0 else "sell"
    message = f"{member.symbol}: order to {action} {abs(shares):,.9g}{terms}, decided on {member.show_time(time)}."
    trader.journal.announce("order", message, member.symbol, shares)


def announce_fill(trader: Trader, i: int, shares: float, price: float, detail: str) -> None:
    """Announce a fill. `detail` ends its sentence."""
    symbol = trader.symbols[i]
    action = "bought" if shares > 0 else "sold"
    message = f"{symbol}: {action} {abs(shares):,.9g} at {price:,.7g} {detail}."
    trader.journal.announce("fill", message, symbol, shares, price)


def take_unshown(journal: Journal) -> list[Event]:
    """Return the events that no step has shown yet, and mark them as shown, without committing."""
    events = _events(journal, "NOT is_shown")
    journal.change("UPDATE outbox SET is_shown = 1 WHERE NOT is_shown")
    journal.change("DELETE FROM outbox WHERE is_sent")
    return events


def send_events(journal: Journal, command: str | None, folder: Path) -> str | None:
    """Hand the committed events that have not been sent to a command, and return why that failed, if it did.

    They are marked as sent only afterwards, and without committing, so a kill may repeat an event but never loses one.
    """
    if command:
        events = _events(journal, "NOT is_sent")
        if not any(event.kind in _URGENT for event in events):
            return None
        text = json.dumps([{"account": str(folder.absolute())} | asdict(event) for event in events], indent=2)
        if failure := _run(command, text + "\n"):
            return failure
    journal.change("UPDATE outbox SET is_sent = 1 WHERE NOT is_sent")
    return None


def _events(journal: Journal, condition: str) -> list[Event]:
    query = f"SELECT id, time, kind, message, symbol, size, price FROM outbox WHERE {condition} ORDER BY id"
    return [
        Event(number, pd.Timestamp(time, tz="UTC").isoformat(timespec="seconds"), *rest)
        for number, time, *rest in journal.rows(query)
    ]


def _run(command: str, text: str) -> str | None:
    """Run a command on some input, and return why it failed, if it did. What it prints goes to the log."""
    # Windows splits a command line by its own rules, under which a backslash is no escape.
    arguments: str | list[str] = command
    if os.name != "nt":
        program, *rest = shlex.split(command)
        arguments = [os.path.expanduser(program), *rest]  # noqa: PTH111 - Path would drop a leading ./
    try:
        outcome = subprocess.run(
            arguments,
            input=text.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except OSError as error:
        return f"it could not be started: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"it took over {_TIMEOUT_SECONDS} seconds"
    printed = outcome.stdout.decode(errors="replace").strip()
    if printed:
        logger.info("%s", printed)
    if not outcome.returncode:
        return None
    failure = f"it exited with status {outcome.returncode}"
    if printed:
        failure += f" ({printed.splitlines()[-1][:_LONGEST_COMPLAINT]})"
    return failure
