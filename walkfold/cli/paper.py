"""Trade forward on paper: step, run, status, export, diff, close, deposit or resume."""

import json
import signal
import sys
import threading
from contextlib import redirect_stdout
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
    OwnStrategyOption,
    PaperOptions,
    PollOptions,
    SignalOptions,
    SourceOptions,
    StateOption,
)
from walkfold.config.commands import AccountsArgument, AmountArgument, SymbolArgument
from walkfold.errors import ConfigError, DataError
from walkfold.paper import PaperAccount
from walkfold.paper.alpaca import Stopped
from walkfold.paper.overview import show_overview
from walkfold.paper.status import AccountStatus

_NEEDS_ATTENTION = 1
_TRADING = (
    DataOptions,
    StateOption,
    PaperOptions,
    OwnStrategyOption,
    SourceOptions,
    ForecastOptions,
    SignalOptions,
    AccountOptions,
    JsonOption,
)


def _main(action: str, typed: dict[str, Any], merged: dict[str, Any]) -> int:
    """Carry out one action on the account, print its outcome and return the exit status."""
    output = output_options(merged)
    folders = _folders(typed, merged)
    if len(folders) > 1:
        return _show_overview(folders, output)
    options = {name: value for name, value in typed.items() if name not in ("state", *OutputOptions.declared())}
    try:
        # What the user's own code prints must not spoil the JSON.
        with redirect_stdout(sys.stderr if output.json_ else sys.stdout):
            outcome = _act(PaperAccount(folders[0]), action, options, merged)
    except Stopped as error:
        print(error, file=sys.stderr)
        return _NEEDS_ATTENTION
    if action == "export":
        present(outcome.saved_as(output), output, keep=True)
    elif outcome is not None:
        text = json.dumps(outcome.to_dict(), indent=2) if output.json_ else str(outcome)
        print(text, flush=True)
        if action == "step" or (action == "run" and outcome.has_no_model):
            return _report_trouble(outcome, is_shown=not output.json_ and sys.stdout.isatty())
    return 0


def _folders(typed: dict[str, Any], merged: dict[str, Any]) -> list[Any]:
    """List the accounts that were named. Those that were typed come before a file's."""
    if accounts := typed.get("accounts"):
        return [typed["state"], *accounts] if typed.get("state") else list(accounts)
    if not merged.get("state"):
        raise ConfigError("Name the account's folder with --state DIR.")
    return [merged["state"]]


def _show_overview(folders: list[Any], output: OutputOptions) -> int:
    """Print a row for each account. Those that cannot be read are an error, once the others have been shown."""
    table = PaperAccount.overview(folders)
    if output.json_:
        print(table.reset_index().to_json(orient="records", indent=2), flush=True)
    else:
        print(show_overview(table), flush=True)
    errors = table["error"].dropna()
    if len(errors):
        raise DataError("\n".join(errors))
    return 0


def _report_trouble(status: AccountStatus, is_shown: bool) -> int:
    """Return a step's exit status. Any trouble goes to stderr too, unless it `is_shown` on a terminal already."""
    if not is_shown:
        for trouble in status.trouble:
            print(trouble.message, file=sys.stderr)
    return _NEEDS_ATTENTION if status.needs_attention else 0


def _act(account: PaperAccount, action: str, options: dict[str, Any], merged: dict[str, Any]) -> Any:
    """Call the account's method for an action. Return what is to be shown, or None if a run never opened it."""
    if action == "step":
        return account.step_or_report(options)
    if action == "export":
        return account.result(merged.get("benchmark"))
    if action == "diff":
        return account.diff()
    if action == "close":
        account.close(options.get("symbol"))
    if action == "deposit":
        account.deposit(_amount(options.get("amount")))
    if action == "resume":
        account.resume()
    if action == "run":
        polling = {name: merged.get(name) for name in PollOptions.declared()}
        _run_until_signalled(account, options | polling)
        if not account.is_open:
            return None
    return account.status()


def _amount(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        raise ConfigError(
            "Give the amount as a plain number, as in walkfold paper deposit 2500.50, or -2500.50 to withdraw."
        ) from None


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
        (
            "step",
            "Handle every newly closed bar and exit, as for cron: with 1 if the account needs attention.",
            _TRADING,
        ),
        ("run", "Keep stepping as bars close, until Ctrl-C or SIGTERM.", (*_TRADING, PollOptions)),
        (
            "status",
            "Show positions, P&L, trouble and the record beside the backtest, or a row for each of several.",
            (AccountsArgument, StateOption, JsonOption),
        ),
        (
            "export",
            "Write the account as the files and report of a run.",
            (StateOption, BenchmarkOption, OutputOptions),
        ),
        ("diff", "Split the difference from a backtest by its cause.", (StateOption, JsonOption)),
        (
            "close",
            "Close positions at the next fill, and stay out until resume.",
            (SymbolArgument, StateOption, JsonOption),
        ),
        ("deposit", "Add cash, or withdraw it with a negative amount.", (AmountArgument, StateOption, JsonOption)),
        (
            "resume",
            "Trade again after a drawdown stop or a close, or take on Alpaca's positions.",
            (StateOption, JsonOption),
        ),
    )
}
