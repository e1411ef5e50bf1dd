"""The ledger's trading loop, compiled for many accounts or for one long one."""

import numpy as np
from numba import carray

from walkfold.execution import ledger, loop
from walkfold.execution.loop import SPACE, TradeLog, trade
from walkfold.portfolio import exits, lots, rebalancer
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.weights import Targets
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, kernel, zeros_on_stack

_PLAIN = ("commission_bps", "slippage_bps", "borrow_bps", "multiplier", "lot", "threshold_bps", "adds_fees")


def replay(targets: Targets, prices: Prices, settings: Records, starts: Ints, curves: Floats) -> Floats:
    """Trade many accounts on the same bars, and return the number of fills in each.

    Parameters
    ----------
    targets : Targets
        The weights that each account follows until it halts.
    prices : Prices
        On the same times and symbols as the targets.
    settings : numpy.ndarray
        Records of `SETTINGS`, by account, stretch of bars and symbol.
    starts : numpy.ndarray
        The first bar of each stretch, and the end of the last.
    curves : numpy.ndarray
        Gets each account's equity at every close.
    """
    fills = np.empty(len(settings))
    has_other_terms = any(settings[name].any() for name in Instrument._fields if name not in _PLAIN)
    is_plain = settings.shape[-1] == 1 and not has_other_terms
    trade_all = _with_one_plain_symbol if is_plain else _with_any_symbols
    # Unsigned bar numbers spare every look-up its test for a negative index.
    trade_all(targets, prices, settings, starts.astype(np.uint64), curves, fills)
    return fills


def replay_one(targets: Targets, prices: Prices, settings: Records, ends: Ints) -> tuple[Floats, TradeLog]:
    """Trade one account, and return its equity at every close with the rest of its record.

    Parameters
    ----------
    settings : numpy.ndarray
        A record of `SETTINGS` for each symbol.
    """
    times = len(prices.bars)
    log = TradeLog.empty(times, ends)
    curve = np.empty(times)
    _with_log(targets, prices, settings[None], np.array([0, times], dtype=np.uint64), curve, log)
    return curve, log.trimmed()


@kernel
def _with_one_plain_symbol(
    targets: Targets, prices: Prices, settings: Records, starts: Ints, curves: Floats, fills: Floats
) -> None:
    """With a size and terms that the compiler knows, an account stays in registers, which is several times faster."""
    for account in range(len(settings)):
        space = carray(zeros_on_stack(SPACE), (SPACE, 1))
        fills[account] = trade(space, account, targets, prices, settings[account], starts, curves[account], True, None)


@kernel
def _with_any_symbols(
    targets: Targets, prices: Prices, settings: Records, starts: Ints, curves: Floats, fills: Floats
) -> None:
    for account in range(len(settings)):
        space = np.zeros((SPACE, prices.bars.shape[1]))
        fills[account] = trade(space, account, targets, prices, settings[account], starts, curves[account], None, None)


@kernel
def _with_log(targets: Targets, prices: Prices, settings: Records, starts: Ints, curve: Floats, log: TradeLog) -> None:
    trade(np.zeros((SPACE, prices.bars.shape[1])), 0, targets, prices, settings, starts, curve, None, log)


allow_in_kernels(exits, lots, rebalancer, ledger, loop)
