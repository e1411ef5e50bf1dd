"""The ledger, compiled from the very functions that a backtest calls, and the figures of its equity curves."""

import math
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import register_jitable

from walkfold.portfolio import FRESH, Outlook, Rules, TradingParams, allocation, ledger
from walkfold.portfolio import params as terms
from walkfold.portfolio import rebalancer as orders
from walkfold.portfolio import signals as weights
from walkfold.portfolio.allocation import EQUAL, Allocation, allocate, capped
from walkfold.portfolio.ledger import Holdings, execute, fill_terms, worth
from walkfold.portfolio.params import allocation_rule_of, costs_of, limits_of, rules_of
from walkfold.portfolio.rebalancer import borrow_cost, must_halt, order_size, overgrown, plan_orders, target_size
from walkfold.portfolio.signals import limit, proportional, sign, vol_target
from walkfold.utils.arrays import Floats, Ints
from walkfold.utils.compiled import helper, kernel

for _module in (allocation, ledger, orders, terms, weights):
    for _function in vars(_module).values():
        if isinstance(_function, FunctionType) and _function.__module__ == _module.__name__:
            register_jitable(error_model="numpy")(_function)


@helper
def _terms(line: Floats) -> TradingParams:
    a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q, r = line
    return TradingParams(a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q, r)


@helper
def _signal(kind: int, outlook: Outlook, rules: Rules) -> float:
    """Apply the built-in signal at this position in `walkfold.signals.factory.BUILT_IN`."""
    if not math.isfinite(outlook.forecast):
        return outlook.weight
    if kind == 0:
        return limit(sign(outlook, rules), rules)
    return limit(proportional(outlook, rules) if kind == 1 else vol_target(outlook, rules), rules)


@kernel
def replay_one(tape: Any, prices: Any, kind: int, lines: Floats, curves: Floats, fills: Floats) -> None:
    """Do as `replay` for a single symbol with no cap on orders. Keeping it in registers is many times faster."""
    for cell in range(len(lines)):
        own = _terms(lines[cell])
        rules, limits, costs = rules_of(own), limits_of(own), costs_of(own)
        cash, cap, peak, halted = own.cash, min(limits.gross, limits.weight), 0.0, False
        signal = sized_for = position = order = close = count = 0.0
        for t in range(curves.shape[1]):
            if costs.borrow:
                cash -= borrow_cost(position, close, costs.borrow, prices.days[t, 0])
            if order:
                price, commission = fill_terms(order, prices.quotes[t, 0], costs)
                cash, position, order, count = cash - (order * price + commission), position + order, 0.0, count + 1
            close = prices.closes[t, 0]
            curves[cell, t] = equity = cash + position * close
            peak = max(peak, equity)
            halted = halted or must_halt(equity, peak, limits)
            outlook = Outlook(tape.forecasts[t, 0], tape.stds[t, 0], tape.volatilities[t, 0], signal)
            signal = 0.0 if halted else _signal(kind, outlook, rules)
            weight = capped(signal, limits.weight)
            if weight != sized_for or overgrown(position * close, cap, equity):
                sized_for = weight
                order = order_size(target_size(weight, max(equity, 0.0), close, limits.lot), position)
        fills[cell] = count


@kernel
def replay(tape: Any, prices: Any, kind: int, lines: Floats, curves: Floats, fills: Floats) -> None:
    """Write each cell's equity at every close, and its number of fills. `lines` holds each cell's `TradingParams`."""
    count = prices.closes.shape[1]
    for cell in range(len(lines)):
        own, space = _terms(lines[cell]), np.zeros((8, count))
        rules, rule, limits, costs = rules_of(own), allocation_rule_of(own), limits_of(own), costs_of(own)
        book, held = Allocation(space[0], space[1], space[2]), Holdings(space[3], space[4], space[5])
        sized_for, planned, cash, peak, halted, fills[cell] = space[6], space[7], own.cash, 0.0, False, 0
        for t in range(curves.shape[1]):
            status = tape.status[t]
            for i in range(count):
                if prices.closes[t, i] > 0:
                    fills[cell] += held.orders[i] != 0
                    cash -= execute(costs, held, i, prices.quotes[t, i], prices.closes[t, i], prices.days[t, i])
            curves[cell, t] = equity = cash + worth(held)
            peak = max(peak, equity)
            halted = halted or must_halt(equity, peak, limits)
            for i in range(count):
                if halted or limits.linked:
                    book.weights[i] = 0.0 if halted else min(1.0, rules.highest) * tape.forecasts[t, i]
                elif status[i] == FRESH:
                    outlook = Outlook(tape.forecasts[t, i], tape.stds[t, i], tape.volatilities[t, i], book.signals[i])
                    book.signals[i] = _signal(kind, outlook, rules)
            if not (halted or limits.linked):
                allocate(rule, rules, status, tape.forecasts[t], tape.volatilities[t], book)
            plan_orders(limits, status, book.weights, sized_for, held.positions, held.closes, equity, planned)
            for i in range(count):
                held.orders[i] += planned[i]


def is_plain(lines: Floats, symbols: int) -> bool:
    """Tell whether `replay_one` can run these cells."""
    columns = TradingParams(*lines.T)
    return symbols == 1 and not np.any(columns.max_order) and bool(np.all(columns.allocation == EQUAL))


@kernel
def measure(curves: Floats, rates: Floats, edges: Ints, moments: Floats, sums: Any, squares: Any) -> None:
    """Sum up each curve's returns until ruin, less its risk-free rate per bar.

    `moments` gets their number, sum, sum of squares and sum of squared losses, then the deepest drawdown and its
    length. Block b holds the returns into bars ``edges[b]`` up to ``edges[b + 1]``; `squares` takes several blocks.
    """
    per_group = sums.shape[1] // squares.shape[1]
    for cell in range(len(curves)):
        curve, rate = curves[cell], rates[cell]
        depth, length, end = _drawdown(curve)
        total = total_squares = losses = 0.0
        squares[cell] = 0
        for block in range(sums.shape[1]):
            own, own_squares, own_losses = _sums(curve, min(edges[block], end), min(edges[block + 1], end), rate)
            sums[cell, block] = own
            squares[cell, block // per_group] += own_squares
            total, total_squares, losses = total + own, total_squares + own_squares, losses + own_losses
        line = moments[cell]
        line[0], line[1], line[2], line[3], line[4], line[5] = end - 1, total, total_squares, losses, depth, length


@helper
def _sums(curve: Floats, start: int, stop: int, rate: float) -> tuple[float, float, float]:
    total = squares = losses = 0.0
    for t in range(np.uint64(start), np.uint64(stop)):
        excess = curve[t] / curve[t - np.uint64(1)] - 1 - rate
        total, squares, losses = total + excess, squares + excess * excess, losses + min(excess, 0.0) ** 2
    return total, squares, losses


@helper
def _drawdown(curve: Floats) -> tuple[float, int, int]:
    """Return the deepest fall, its length, and the end of the bars up to the first without equity."""
    peak, floor, lowest, at_peak, began, recovered, end = curve[0], curve[0], 1.0, 0, 0, 0, len(curve)
    for t in range(1, len(curve)):
        if curve[t] >= peak:
            peak, floor, at_peak, recovered = curve[t], curve[t] * lowest, t, t if recovered < 0 else recovered
        elif curve[t] < floor:
            floor, lowest, began, recovered = curve[t], curve[t] / peak, at_peak, -1
            end = min(end, t + 1) if curve[t] <= 0 else end
    return lowest - 1, (len(curve) - 1 if recovered < 0 else recovered) - began, end
