"""From a target weight to an order. Numba can compile these functions as they are."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from walkfold.portfolio.exits import MAX_HOLD, SIGNAL, Holdings, end_cooldowns, is_barred, note_halt
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.lots import in_lots, lot_at, order_for, order_size
from walkfold.portfolio.status import FRESH, OUT
from walkfold.utils.arrays import from_json, to_json

# Under a band of 0, rounding alone would otherwise call for orders worth less than a cent.
_NARROWEST_BAND = 1e-6


class RiskLimits(NamedTuple):
    """What orders must respect. A cap that is not set is infinite.

    Attributes
    ----------
    gross, weight : float
        Caps on the value of all positions, and of one, over equity.
    order : float
        The cap on one order's value.
    drawdown : float
        The fall from the peak at which trading halts; 1 is ruin.
    buffer : float
        The share of equity left uninvested, for brokers that lend nothing.
    linked : bool
        Whether orders are cut in proportion, as the legs of a pair must be.
    band : float
        The no-trade band: how far a position may be from its target on a rebalance date, as a fraction of the target.
    cooldown : float
        At how many closes after an exit that side is not entered, or infinite to wait for the signal.
    """

    gross: float
    weight: float
    order: float
    drawdown: float
    buffer: float
    linked: bool
    band: float
    cooldown: float


class Positions(NamedTuple):
    """What an account holds of each symbol.

    Attributes
    ----------
    sizes, orders : sequence of float
        The signed shares or contracts that are held, and that wait for the symbol's next bar.
    closes, entries : sequence of float
        Its latest close, and the average price that was paid for its position.
    idle : sequence of float
        1 if nothing traded in its latest bar.
    factors : sequence of float
        That bar's adjustment factor: the adjusted over the raw close.
    """

    sizes: Any
    orders: Any
    closes: Any
    entries: Any
    idle: Any
    factors: Any


def must_halt(equity: float, peak: float, limits: RiskLimits) -> bool:
    """Tell whether equity has fallen to the drawdown stop or, without one, to zero."""
    return equity <= peak * (1 - limits.drawdown)


def _overgrown(value: float, cap: float, equity: float) -> bool:
    """Tell whether exposure has drifted a tenth past its cap."""
    return abs(value) > 1.1 * cap * equity


def _is_outside_band(held: float, target: float, band: float) -> bool:
    return band < math.inf and abs(held - target) > max(band, _NARROWEST_BAND) * abs(target)


def note_rebalance_dates(holdings: Holdings, due: Any) -> None:
    """Note the symbols for which this close is a rebalance date.

    Parameters
    ----------
    due : sequence of int
        ``FRESH`` for each such symbol.
    """
    # Compiled code keeps an account in registers only if it knows the length, as it does that of the holdings.
    for i in range(len(holdings.due)):
        if due[i] == FRESH:
            holdings.due[i] = 1.0


def plan_orders(
    limits: RiskLimits,
    instruments: Any,
    status: Any,
    weights: Any,
    holdings: Holdings,
    positions: Positions,
    equity: float,
) -> tuple[int, bool]:
    """Fill in an order for each fresh symbol that is to be traded to its target.

    That is when the target has changed, when the position is outside the no-trade band on a rebalance date, or when
    exposure is a tenth past a cap.

    Parameters
    ----------
    weights : sequence of float
        The targets, as position value over equity.
    holdings : Holdings
        Updated in place.
    positions : Positions
        Gets the orders. A symbol that is not fresh keeps the one that it waits with.

    Returns
    -------
    too_small : int
        How many targets came to less than one lot.
    is_squeezed : bool
        Whether margin, or a position that cannot be sold, left too little room for the weights.
    """
    gross, margin, largest, too_small = 0.0, 0.0, 0.0, 0
    for i in range(len(weights)):
        gross += abs(positions.sizes[i] * _unit_value(instruments, positions, i))
        margin += abs(positions.sizes[i]) * instruments[i].margin
        if status[i] == FRESH:
            end_cooldowns(holdings, i, weights[i], limits.cooldown)
    drifted = _overgrown(gross, limits.gross, equity) or (margin > 0 and margin > equity)
    room = _room(limits, instruments, status, weights, holdings, positions, equity)
    for i in range(len(weights)):
        if status[i] != FRESH:
            continue
        price = _unit_value(instruments, positions, i)
        weight = _allowed_weight(limits, holdings, weights, i)
        if room < 1 and not _is_stuck(instruments, positions, i, weight, equity):
            weight *= room
        # The room moves with every price, so a position then stands until it is a tenth off. Rounding never moves one.
        stands = abs(weight - holdings.sized_for[i]) <= (0.1 if room < 1 else 1e-12) * abs(weight)
        held, solvent = positions.sizes[i] * price, max(equity, 0.0)
        wanted = weight * (1 - limits.buffer) * solvent
        is_outside_band = holdings.due[i] and _is_outside_band(held, wanted, limits.band)
        holdings.due[i] = 0.0
        if not stands or is_outside_band or drifted or _overgrown(held, limits.weight, equity):
            holdings.sized_for[i] = weight
            if not is_barred(holdings, i, held):
                follows_other_leg = _is_other_leg_barred(limits, holdings, positions.sizes, i)
                holdings.reasons[i] = MAX_HOLD if follows_other_leg else SIGNAL
            lot = lot_at(instruments[i], solvent, positions.closes[i], positions.factors[i])
            target = in_lots(wanted, price, lot)
            too_small += weight != 0 and target == 0 and room == 1 and not stands
            positions.orders[i] = order_for(target, positions.sizes[i], lot)
            largest = max(largest, abs(positions.orders[i]) * price)
    if largest > limits.order:
        too_small += _cut_orders(limits, instruments, largest, status, holdings, positions, equity)
    return too_small, room < 1


def _unit_value(instruments: Any, positions: Positions, symbol: int) -> float:
    value: float = positions.closes[symbol] * instruments[symbol].multiplier
    return value


def _allowed_weight(limits: RiskLimits, holdings: Holdings, weights: Any, symbol: int) -> float:
    """Return a symbol's target, or 0 while an exit bars that side."""
    weight: float = weights[symbol]
    if is_barred(holdings, symbol, weight) or _is_other_leg_barred(limits, holdings, weights, symbol):
        return 0.0
    return weight


def _is_other_leg_barred(limits: RiskLimits, holdings: Holdings, sides: Any, symbol: int) -> bool:
    other = len(sides) - 1 - symbol
    return limits.linked and is_barred(holdings, other, sides[other])


def _is_stuck(instruments: Any, positions: Positions, symbol: int, weight: float, equity: float) -> bool:
    """Tell whether a position is well above its target, in a symbol whose latest bar did not trade."""
    if not positions.idle[symbol]:
        return False
    return _overgrown(positions.sizes[symbol] * _unit_value(instruments, positions, symbol), abs(weight), equity)


def _room(
    limits: RiskLimits,
    instruments: Any,
    status: Any,
    weights: Any,
    holdings: Holdings,
    positions: Positions,
    equity: float,
) -> float:
    """Return the share of the weights that fits beside the positions that cannot be sold, and within the margin."""
    if len(weights) == 1 and not instruments[0].margin:
        return 1.0
    frozen = frozen_margin = wanted = wanted_margin = 0.0
    for i in range(len(weights)):
        weight = _allowed_weight(limits, holdings, weights, i)
        if status[i] == OUT or _is_stuck(instruments, positions, i, weight, equity):
            size = max(abs(positions.sizes[i]), abs(positions.sizes[i] + positions.orders[i]))
            frozen += size * _unit_value(instruments, positions, i)
            frozen_margin += size * instruments[i].margin
        elif weight:
            wanted += abs(weight)
            if instruments[i].margin:
                wanted_margin += abs(weight) * instruments[i].margin / _unit_value(instruments, positions, i)
    room = 1.0
    if frozen and wanted and equity > 0:
        room = min(room, (limits.gross - frozen / equity) / wanted)
    if wanted_margin and equity > 0:
        room = min(room, (1 - frozen_margin / equity) / wanted_margin)
    return max(room, 0.0)


def _cut_orders(
    limits: RiskLimits,
    instruments: Any,
    largest: float,
    status: Any,
    holdings: Holdings,
    positions: Positions,
    equity: float,
) -> int:
    """Cut orders to the cap, and have the rest planned again at the next bar."""
    too_small = 0
    for i in range(len(status)):
        held, price = positions.sizes[i], _unit_value(instruments, positions, i)
        value = positions.orders[i] * price if status[i] == FRESH else 0.0
        if value and (limits.linked or abs(value) > limits.order):
            share = limits.order / (largest if limits.linked else abs(value))
            lot = lot_at(instruments[i], equity, positions.closes[i], positions.factors[i])
            positions.orders[i] = order_size(held + in_lots(value * share, price, lot), held)
            holdings.sized_for[i] = math.nan
            too_small += positions.orders[i] == 0
    return too_small


class Rebalancer:
    """Remembers the account's peak, and what `Holdings` lists of each position.

    Attributes
    ----------
    halted : bool
        Whether ruin or the drawdown stop has ended the trading.
    too_small : int
        How often a weight other than zero came to less than one lot.
    squeezed : int
        At how many closes margin, or a position that could not be sold, left too little room for the weights.
    cut : int
        How often a purchase lost over a fifth of its size to a broker that lends nothing.
    """

    def __init__(self, limits: RiskLimits, instruments: list[Instrument]) -> None:
        self.limits, self.instruments = limits, instruments
        self.halted = False
        self.too_small = self.squeezed = self.cut = 0
        self.peak = 0.0
        self.holdings = Holdings(*([0.0] * len(instruments) for _ in Holdings._fields))

    def watch(self, equity: float) -> bool:
        """Take in the equity at a close, and tell whether trading is halted.

        Parameters
        ----------
        equity : float
            The account's value. Give it at every close, or a peak may be missed.
        """
        if equity > self.peak:
            self.peak = equity
        self.halted = self.halted or must_halt(equity, self.peak, self.limits)
        return self.halted

    def plan(self, status: Sequence[int], weights: Sequence[float], positions: Positions, equity: float) -> list[float]:
        """Return the signed size to order of each symbol at this close, 0 for none.

        Parameters
        ----------
        status : sequence of int
            ``OUT``, ``STALE`` or ``FRESH``. Only a fresh symbol gets an order.
        positions : Positions
            They are left as they are.
        """
        orders = [order if state == OUT else 0.0 for order, state in zip(positions.orders, status, strict=True)]
        planned = positions._replace(orders=orders)
        too_small, is_squeezed = plan_orders(
            self.limits, self.instruments, status, weights, self.holdings, planned, equity
        )
        self.too_small += too_small
        self.squeezed += is_squeezed
        for i, state in enumerate(status):
            if state != FRESH:
                orders[i] = 0.0
            elif self.halted:
                note_halt(self.holdings, i, positions.sizes[i])
        return orders

    def replan(self, symbol: int) -> None:
        """Note that a position is not what was planned, so that the symbol's next bar sizes it again."""
        self.holdings.sized_for[symbol] = math.nan

    def to_state(self) -> dict[str, Any]:
        counts = {"halted": self.halted, "too_small": self.too_small, "squeezed": self.squeezed, "peak": self.peak}
        return counts | {name: to_json(values) for name, values in self.holdings._asdict().items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on after a restart."""
        self.halted, self.too_small, self.peak = state["halted"], state["too_small"], state["peak"]
        self.squeezed, self.holdings = (
            state["squeezed"],
            Holdings(*(from_json(state[name]) for name in Holdings._fields)),
        )
