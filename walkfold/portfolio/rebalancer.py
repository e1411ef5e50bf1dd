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
# Exposure may drift this far past a cap, or a squeezed weight this far from its size, before it is traded back.
_DRIFT = 0.1
_ROUNDING = 1e-12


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


class Standing(NamedTuple):
    """How a whole account stands. Each field is one number, in a sequence so that it can change in place.

    Attributes
    ----------
    peak : sequence of float
        The highest equity so far.
    halted : sequence of float
        1 once ruin or the drawdown stop has ended the trading.
    too_small : sequence of float
        How often a weight other than zero came to less than one lot.
    squeezed : sequence of float
        At how many closes margin, or a position that could not be sold, left too little room for the weights.
    """

    peak: Any
    halted: Any
    too_small: Any
    squeezed: Any


def watch_drawdown(standing: Standing, equity: float, limits: RiskLimits) -> bool:
    """Take in the equity at a close, and tell whether trading is halted: by the drawdown stop or, without one, ruin."""
    standing.peak[0] = max(standing.peak[0], equity)
    if equity <= standing.peak[0] * (1 - limits.drawdown):
        standing.halted[0] = 1.0
    return bool(standing.halted[0])


def _overgrown(value: float, cap: float, equity: float) -> bool:
    """Tell whether exposure has drifted a tenth past its cap."""
    return abs(value) > (1 + _DRIFT) * cap * equity


def _is_outside_band(held: float, target: float, band: float) -> bool:
    return band < math.inf and abs(held - target) > max(band, _NARROWEST_BAND) * abs(target)


def note_rebalance_dates(holdings: Holdings, due: Any) -> None:
    """Note the symbols for which this close is a rebalance date: those that are ``FRESH`` in `due`."""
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
    standing: Standing,
    equity: float,
) -> None:
    """Put into `positions` an order for each fresh symbol that is to be traded to its target weight.

    That is when the target has changed, when the position is outside the no-trade band on a rebalance date, or when
    exposure is a tenth past a cap. A symbol that is not fresh keeps the order that it waits with.
    """
    for i in range(len(weights)):
        if status[i] == FRESH:
            end_cooldowns(holdings, i, weights[i], limits.cooldown)
    is_overexposed = _is_overexposed(limits, instruments, positions, equity)
    room = _room(limits, instruments, status, weights, holdings, positions, equity)
    standing.squeezed[0] += room < 1
    # The room moves with every price, so a squeezed weight is not sized again for every change.
    tolerance = _DRIFT if room < 1 else _ROUNDING
    capital = max(equity, 0.0)
    largest_order = 0.0
    for i in range(len(weights)):
        if status[i] != FRESH:
            continue
        price = _unit_value(instruments, positions, i)
        weight = _allowed_weight(limits, holdings, weights, i)
        if room < 1 and not _is_stuck(instruments, positions, i, weight, equity):
            weight *= room
        held = positions.sizes[i] * price
        wanted = weight * (1 - limits.buffer) * capital
        is_new_target = not abs(weight - holdings.sized_for[i]) <= tolerance * abs(weight)
        is_outside_band = holdings.due[i] and _is_outside_band(held, wanted, limits.band)
        holdings.due[i] = 0.0
        if is_new_target or is_outside_band or is_overexposed or _overgrown(held, limits.weight, equity):
            holdings.sized_for[i] = weight
            if not is_barred(holdings, i, held):
                follows_other_leg = _is_other_leg_barred(limits, holdings, positions.sizes, i)
                holdings.reasons[i] = MAX_HOLD if follows_other_leg else SIGNAL
            lot = lot_at(instruments[i], capital, positions.closes[i], positions.factors[i])
            target = in_lots(wanted, price, lot)
            standing.too_small[0] += is_new_target and weight != 0 and target == 0 and room == 1
            positions.orders[i] = order_for(target, positions.sizes[i], lot)
            largest_order = max(largest_order, abs(positions.orders[i]) * price)
        if standing.halted[0]:
            note_halt(holdings, i, positions.sizes[i])
    if largest_order > limits.order:
        standing.too_small[0] += _cut_orders(limits, instruments, largest_order, status, holdings, positions, equity)


def _is_overexposed(limits: RiskLimits, instruments: Any, positions: Positions, equity: float) -> bool:
    """Tell whether all positions together have drifted past their cap, or tie up more margin than there is equity."""
    gross = margin = 0.0
    for i in range(len(positions.sizes)):
        gross += abs(positions.sizes[i] * _unit_value(instruments, positions, i))
        margin += abs(positions.sizes[i]) * instruments[i].margin
    return _overgrown(gross, limits.gross, equity) or (margin > 0 and margin > equity)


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
    """Cut orders to the cap, and have the rest planned again at the next bar. Return how many came to nothing."""
    too_small = 0
    for i in range(len(status)):
        held = positions.sizes[i]
        price = _unit_value(instruments, positions, i)
        value = positions.orders[i] * price if status[i] == FRESH else 0.0
        if value and (limits.linked or abs(value) > limits.order):
            share = limits.order / (largest if limits.linked else abs(value))
            lot = lot_at(instruments[i], equity, positions.closes[i], positions.factors[i])
            positions.orders[i] = order_size(held + in_lots(value * share, price, lot), held)
            holdings.sized_for[i] = math.nan
            too_small += positions.orders[i] == 0
    return too_small


class Rebalancer:
    """Plans the orders of an account that runs in plain Python, and keeps what that must remember.

    Attributes
    ----------
    cut : int
        How often a purchase lost over a fifth of its size to a broker that lends nothing.
    """

    def __init__(self, limits: RiskLimits, instruments: list[Instrument]) -> None:
        self.limits = limits
        self.instruments = instruments
        self.standing = Standing([0.0], [0.0], [0.0], [0.0])
        self.holdings = Holdings(*([0.0] * len(instruments) for _ in Holdings._fields))
        self.cut = 0

    @property
    def peak(self) -> float:
        return float(self.standing.peak[0])

    @property
    def halted(self) -> bool:
        return bool(self.standing.halted[0])

    @property
    def too_small(self) -> int:
        return int(self.standing.too_small[0])

    @property
    def squeezed(self) -> int:
        return int(self.standing.squeezed[0])

    def watch(self, equity: float) -> bool:
        """Take in the equity at a close, and tell whether trading is halted. Call it at every close."""
        return watch_drawdown(self.standing, equity, self.limits)

    def note_deposit(self, amount: float, equity: float) -> None:
        """Scale the peak for cash that has been added or withdrawn, which is neither a gain nor a drawdown."""
        before = equity - amount
        self.standing.peak[0] *= equity / before if before > 0 else 0.0

    def resume(self, equity: float) -> None:
        """End a halt, and measure drawdowns from the present equity."""
        self.standing.halted[0] = 0.0
        self.standing.peak[0] = equity

    def plan(self, status: Sequence[int], weights: Sequence[float], positions: Positions, equity: float) -> list[float]:
        """Return the signed size to order of each fresh symbol at this close, and 0 for the others."""
        orders = [order if state == OUT else 0.0 for order, state in zip(positions.orders, status, strict=True)]
        planned = positions._replace(orders=orders)
        plan_orders(self.limits, self.instruments, status, weights, self.holdings, planned, self.standing, equity)
        return [order if state == FRESH else 0.0 for order, state in zip(orders, status, strict=True)]

    def replan(self, symbol: int) -> None:
        """Note that a position is not what was planned, so that the symbol's next bar sizes it again."""
        self.holdings.sized_for[symbol] = math.nan

    def to_state(self) -> dict[str, Any]:
        standing = {name: value for name, [value] in self.standing._asdict().items()}
        return standing | {name: to_json(values) for name, values in self.holdings._asdict().items()}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on after a restart."""
        self.standing = Standing(*([float(state[name])] for name in Standing._fields))
        self.holdings = Holdings(*(from_json(state[name]) for name in Holdings._fields))
