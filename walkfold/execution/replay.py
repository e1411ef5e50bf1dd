"""The ledger's trading loop, compiled from the very functions that a strategy in backtrader calls."""

import numpy as np
from numba import carray

from walkfold.execution import ledger as ledger_module
from walkfold.execution.ledger import Ledger, delist, execute, value_of
from walkfold.portfolio import exits, rebalancer
from walkfold.portfolio.batch import Targets
from walkfold.portfolio.costs import interest_on
from walkfold.portfolio.exits import Holdings
from walkfold.portfolio.params import limits_of
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.rebalancer import Positions, must_halt, plan_orders
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, kernel, zeros_on_stack

_SPACE = 12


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
    trade_all = _with_one_symbol if prices.bars.shape[1] == 1 else _with_many_symbols
    # Unsigned bar numbers spare every look-up its test for a negative index.
    trade_all(targets, prices, settings, starts.astype(np.uint64), curves, fills)
    return fills


@kernel
def _with_one_symbol(
    targets: Targets, prices: Prices, settings: Records, starts: Ints, curves: Floats, fills: Floats
) -> None:
    """With a size that the compiler knows, an account stays in registers, which is several times faster."""
    for account in range(len(settings)):
        space = carray(zeros_on_stack(_SPACE), (_SPACE, 1))
        fills[account] = _trade(space, account, targets, prices, settings[account], starts, curves[account])


@kernel
def _with_many_symbols(
    targets: Targets, prices: Prices, settings: Records, starts: Ints, curves: Floats, fills: Floats
) -> None:
    for account in range(len(settings)):
        space = np.zeros((_SPACE, prices.bars.shape[1]))
        fills[account] = _trade(space, account, targets, prices, settings[account], starts, curves[account])


def _trade(
    space: Floats, account: int, targets: Targets, prices: Prices, settings: Records, starts: Ints, curve: Floats
) -> int:
    ledger, weights = Ledger(space[0], Positions(space[1], space[2], space[3], space[4])), space[5]
    holdings = Holdings(space[6], space[7], space[8], space[9], space[10], space[11])
    wanted, symbols = targets.weights[targets.table_of[account]], range(space.shape[1])
    curve[0] = ledger.cash[0] = equity = balance = settings[0, 0].cash
    for i in symbols:
        ledger.positions.closes[i] = prices.bars[0, i].close if prices.bars[0, i].close > 0 else 0.0
    peak, halted, fills = 0.0, False, 0
    for stretch in range(len(settings)):
        instruments = settings[stretch]
        limits, loan_bps = limits_of(instruments[0]), instruments[0].loan_bps
        # Each turn decides at one close and fills on the next bar, at the costs of the stretch that decided.
        for t in range(starts[stretch], min(starts[stretch + 1], np.uint64(len(curve) - 1))):
            peak = max(peak, equity)
            halted = halted or must_halt(equity, peak, limits)
            for i in symbols:
                weights[i] = 0.0 if halted else wanted[t, i]
            plan_orders(limits, instruments, targets.status[t], weights, holdings, ledger.positions, equity)
            ledger.cash[0] += interest_on(balance, prices.cash_rates[t], loan_bps, prices.days[t])
            line = t + np.uint64(1)
            for i in symbols:
                if prices.bars[line, i].close > 0:
                    _, order, stop = execute(ledger, holdings, instruments[i], i, prices.bars[line, i])
                    fills += (order.size != 0) + (stop.size != 0)
                elif line == prices.delistings[i]:
                    delist(ledger, instruments[i], i)
            equity, balance = value_of(ledger, instruments)
            curve[line] = equity
    return fills


allow_in_kernels(exits, rebalancer, ledger_module, _trade)
