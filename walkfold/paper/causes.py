"""Share the gap between an account and its backtest out among the things that its operator did."""

import numpy as np
import pandas as pd

from walkfold.paper.trader import Command, CommandKind
from walkfold.utils.arrays import Bools, Floats, Ints

_MISSED = "missed_orders"
_CAUSES = {
    CommandKind.CHANGE: "changed_options",
    CommandKind.ADD: "changed_symbols",
    CommandKind.DROP: "changed_symbols",
    CommandKind.RESUME: "resumes",
    CommandKind.ADOPT: "resumes",
    CommandKind.CLOSE: "closes",
    CommandKind.REOPEN: "closes",
    CommandKind.DEPOSIT: "deposits",
}
_CHANGES = (CommandKind.CHANGE, CommandKind.ADD, CommandKind.DROP)


def gains_by_cause(
    marks: pd.DataFrame, backtest: pd.DataFrame, explained: Floats, commands: list[Command]
) -> dict[str, float]:
    """Return what each of the operator's causes has added to the final equity.

    On each bar the account gains more or less than the backtest's return would have given on its equity. That excess
    goes to the cause in force on the bar, and grows with the backtest from there on, as a deposit does.

    Parameters
    ----------
    marks, backtest : pandas.DataFrame
        The account's valuations, and the backtest's at the same times.
    explained : numpy.ndarray
        The part of each bar's gain that has another cause, such as slippage.
    """
    equity = backtest["equity"].to_numpy()
    # A strategy may add cash itself, which it does in the backtest too.
    added = backtest["deposit"].to_numpy(np.float64)
    is_solvent = (equity[1:] > 0) & (equity[:-1] > 0)
    growth = np.r_[1.0, np.divide((equity - added)[1:], equity[:-1], out=np.ones(len(is_solvent)), where=is_solvent)]
    later_growth = np.prod(growth) / np.cumprod(growth)

    gap = marks["equity"].to_numpy() - equity
    deposits = marks["deposit"].to_numpy() - added
    excess = gap - np.r_[0.0, gap[:-1]] * growth - deposits - explained

    # From the bar after its last position, a backtest that has halted holds nothing.
    was_invested = backtest["exposure"].shift(fill_value=0.0).to_numpy() > 0
    has_stopped = np.cumsum(was_invested[::-1])[::-1] == 0
    causes = _cause_of_each_bar(marks["time"].to_numpy(), marks["is_off_plan"].to_numpy(bool), has_stopped, commands)
    gains = {cause: float(np.sum((excess * later_growth)[causes == cause])) for cause in _CAUSES.values()}
    gains["deposits"] += float(np.sum(deposits * later_growth))
    return gains


def _cause_of_each_bar(times: Ints, is_off_plan: Bools, has_stopped: Bools, commands: list[Command]) -> np.ndarray:
    """Name why the account's positions may differ from the backtest's on each bar.

    Each rule below overrides those before it. A bar that none covers keeps the cause of the bar before, since a
    difference lingers in lots, entry prices and the no-trade band.
    """
    causes = np.full(len(times), None, dtype=object)
    causes[0] = _MISSED
    # Each command with the first bar that it affects.
    acts = [(int(times.searchsorted(command.time, "right")), command.kind) for command in commands]

    for bar, kind in acts:
        # A deposit alters no position until the bar after the one that books it.
        first = bar + (kind == CommandKind.DEPOSIT)
        causes[first : first + 1] = _CAUSES[CommandKind(kind)]
    for bar, kind in reversed(acts):
        if kind in _CHANGES:
            # The backtest has had the latest options and symbols all along. The old ones decided one bar more.
            causes[: bar + 1] = _CAUSES[CommandKind(kind)]
    for bar, kind in acts:
        if kind == CommandKind.RESUME:
            causes[bar:][has_stopped[bar:]] = _CAUSES[CommandKind.RESUME]
    causes[_closed_bars(len(times), acts)] = _CAUSES[CommandKind.CLOSE]
    # A position that was wrong at one close stays wrong until the next bar's fill.
    causes[is_off_plan | np.r_[False, is_off_plan[:-1]]] = _MISSED
    for bar, kind in acts:
        if kind == CommandKind.ADOPT:
            causes[bar : bar + 2] = _CAUSES[CommandKind.ADOPT]
    return np.asarray(pd.Series(causes).ffill())


def _closed_bars(count: int, acts: list[tuple[int, str]]) -> Bools:
    """Mark the bars from each close until its positions are back."""
    is_closed = np.zeros(count, dtype=bool)
    reopening = count
    for bar, kind in reversed(acts):
        if kind == CommandKind.REOPEN:
            reopening = bar
        elif kind == CommandKind.CLOSE:
            # After a resume, a position is decided on at one close and comes back within the next bar.
            is_closed[bar : reopening + 2] = True
    return is_closed
