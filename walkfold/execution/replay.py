"""The ledger's trading loop, compiled from the very functions that a strategy in backtrader calls."""

import numpy as np
from numba import carray

from walkfold.execution import ledger as ledger_module
from walkfold.execution.ledger import Ledger, equity_of, execute
from walkfold.feeds.market import Prices
from walkfold.portfolio import costs, rebalancer
from walkfold.portfolio.batch import Targets
from walkfold.portfolio.params import costs_of, limits_of
from walkfold.portfolio.rebalancer import must_halt, plan_orders
from walkfold.utils.arrays import Floats, Ints, Records
from walkfold.utils.compiled import allow_in_kernels, kernel, zeros_on_stack

_SPACE = 7


def replay(targets: Targets, prices: Prices, settings: Records, starts: Ints, curves: Floats) -> Floats:
    """Trade many accounts on the same bars, and return the number of fills in each.

    Parameters
    ----------
    targets : Targets
        The weights that each account follows until it halts.
    prices : Prices
        On the same times and symbols as the targets.
    settings : numpy.ndarray
        Records of `TradingParams`, with a line for each account and a column for each stretch of bars.
    starts : numpy.ndarray
        The first bar of each stretch, and the end of the last.
    curves : numpy.ndarray
        Gets each account's equity at every close.
    """
    fills = np.empty(len(settings))
    trade_all = _with_one_symbol if prices.closes.shape[1] == 1 else _with_many_symbols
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
        space = np.zeros((_SPACE, prices.closes.shape[1]))
        fills[account] = _trade(space, account, targets, prices, settings[account], starts, curves[account])


def _trade(
    space: Floats, account: int, targets: Targets, prices: Prices, settings: Records, starts: Ints, curve: Floats
) -> int:
    ledger, weights, sized_for, lots = Ledger(space[0], space[1], space[2], space[3]), space[4], space[5], space[6]
    wanted, symbols = targets.weights[targets.table_of[account]], range(space.shape[1])
    curve[0] = ledger.cash[0] = equity = settings[0].cash
    for i in symbols:
        ledger.closes[i] = prices.closes[0, i] if prices.closes[0, i] > 0 else 0.0
    peak, halted, fills = 0.0, False, 0
    for stretch in range(len(settings)):
        limits, cost_model = limits_of(settings[stretch]), costs_of(settings[stretch])
        for i in symbols:
            lots[i] = limits.lot
        # Each turn decides at one close and fills on the next bar, at the costs of the stretch that decided.
        for t in range(starts[stretch], min(starts[stretch + 1], np.uint64(len(curve) - 1))):
            peak = max(peak, equity)
            halted = halted or must_halt(equity, peak, limits)
            for i in symbols:
                weights[i] = 0.0 if halted else wanted[t, i]
            status, bar = targets.status[t], t + np.uint64(1)
            plan_orders(
                limits, status, weights, sized_for, ledger.positions, ledger.closes, lots, equity, ledger.orders
            )
            for i in symbols:
                if prices.closes[bar, i] > 0:
                    fills += ledger.orders[i] != 0
                    execute(ledger, cost_model, i, prices.quotes[bar, i], prices.closes[bar, i], prices.days[bar, i])
            curve[bar] = equity = equity_of(ledger)
    return fills


allow_in_kernels(costs, rebalancer, ledger_module, _trade)
