"""Trade forward on paper: step, run, status, export, diff or resume."""

import json
import signal
import sys
import threading
from functools import partial
from typing import Any

from walkfold.cli.commands import Command, output_options, present
from walkfold.config import (
    AccountOptions,
    BenchmarkOption,
    DataOptions,
    ForecastOptions,
    JsonOption,
    OutputOptions,
    PaperOptions,
    PollOptions,
    SignalOptions,
    SourceOptions,
    StateOption,
)
from walkfold.errors import ConfigError
from walkfold.paper import PaperAccount
from walkfold.paper.alpaca import Stopped

_TRADING = (
    DataOptions,
    StateOption,
    PaperOptions,
    SourceOptions,
    ForecastOptions,
    SignalOptions,
    AccountOptions,
    JsonOption,
)


def _main(action: str, typed: dict[str, Any], merged: dict[str, Any]) -> int:
    """Carry out one action on the account, print its outcome and return the exit status."""
    if not merged.get("state"):
        raise ConfigError("Name the account's folder with --state DIR.")
    output = output_options(merged)
    options = {name: value for name, value in typed.items() if name not in ("state", *OutputOptions.declared())}
    try:
        outcome = _act(PaperAccount(merged["state"]), action, options, merged)
    except Stopped as error:
        print(error, file=sys.stderr)
        return 1
    if action == "export":
        present(outcome.saved_as(output), output, keep=True)
    elif outcome is not None:
        text = json.dumps(outcome.to_dict(), indent=2) if output.json_ else str(outcome)
        print(text)
        if action in ("step", "run") and outcome.has_no_model:
            print("Every refit has failed, so the account has no model to trade on.", file=sys.stderr)
            return 1
    return 0


def _act(account: PaperAccount, action: str, options: dict[str, Any], merged: dict[str, Any]) -> Any:
    """Call the account's method for an action. Return what is to be shown, or None if a run never opened it."""
    if action == "step":
        return account.step(**options)
    if action == "export":
        return account.result(merged.get("benchmark"))
    if action == "diff":
        return account.diff()
    if action == "resume":
        account.resume()
    if action == "run":
        polling = {name: merged.get(name) for name in PollOptions.declared()}
        _run_until_signalled(account, options | polling)
        if not account.is_open:
            return None
    return account.status()


def _run_until_signalled(account: PaperAccount, options: dict[str, Any]) -> None:
    """Keep stepping until SIGINT or SIGTERM. A step that is under way is finished first."""
    stop = threading.Event()

    def request_stop(*_: Any) -> None:
        # The handler may interrupt a wait that holds the event's lock, so another thread sets it.
        threading.Thread(target=stop.set).start()

    previous_handlers = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[number] = signal.signal(number, request_stop)
    try:
        account.run_until(stop, options)
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


ACTIONS = {
    name: Command(summary, groups, partial(_main, name))
    for name, summary, groups in (
        ("step", "Handle every newly closed bar and exit, as for cron.", _TRADING),
        ("run", "Keep stepping as bars close, until Ctrl-C or SIGTERM.", (*_TRADING, PollOptions)),
        ("status", "Show positions, P&L, orders, the model and the data's age.", (StateOption, JsonOption)),
        (
            "export",
            "Write the account as the files and report of a run.",
            (StateOption, BenchmarkOption, OutputOptions),
        ),
        ("diff", "Split the difference from a backtest by its cause.", (StateOption, JsonOption)),
        ("resume", "Trade again after a drawdown stop, or take on Alpaca's positions.", (StateOption, JsonOption)),
    )
}
