"""Sizes in whole lots. Numba can compile these functions as they are.

An account counts shares at adjusted prices, while a lot is of shares as they were traded. The split adjustment factor,
which is the adjusted over the raw close, converts between them.
"""

import math

import numpy as np

from walkfold.portfolio.instrument import Instrument

FINE_LOT = 1e-8
# What rounding may leave of a whole number of shares.
_NOISE = 1e-9


def lot_of(instrument: Instrument) -> float:
    """Return the lot size, or 0 to choose between whole shares and fractions. A future trades in whole contracts."""
    return max(float(np.floor(instrument.lot)), 1.0) if instrument.is_future else instrument.lot


def lot_at(instrument: Instrument, equity: float, close: float, factor: float) -> float:
    """Return the lot in force at one close, in the account's shares.

    Without a `lot`, a symbol trades in whole shares, or in fine fractions of one that costs over 1% of equity.
    """
    factor = _split_factor(instrument, factor)
    lot = lot_of(instrument)
    if not lot:
        lot = FINE_LOT if close * instrument.multiplier / factor > 0.01 * equity else 1.0
    return lot / factor


def _split_factor(instrument: Instrument, factor: float) -> float:
    return 1.0 if instrument.is_future else factor


def fillable(instrument: Instrument, size: float, volume: float, factor: float) -> float:
    """Return as much of an order as one bar can fill, in whole lots.

    Parameters
    ----------
    size : float
        The signed order. Without a lot size, whole shares stay whole.
    volume, factor : float
        The bar's volume in the account's shares, of which NaN is none, and its adjustment factor.
    """
    if not instrument.max_volume or abs(size) <= instrument.max_volume * volume:
        return size
    if not volume > 0:
        return 0.0
    factor = _split_factor(instrument, factor)
    is_whole = abs(size * factor - np.rint(size * factor)) <= _NOISE
    lot = lot_of(instrument) or (1.0 if is_whole else FINE_LOT)
    return in_lots(math.copysign(instrument.max_volume * volume, size), 1.0, lot / factor)


def in_lots(value: float, price: float, lot: float) -> float:
    """Return the shares that a signed amount of money buys, rounded toward zero to whole lots."""
    # The nudge keeps an exact multiple from losing a lot to rounding in the division.
    lots = float(np.floor(abs(value) / price / lot * (1 + 1e-15)))
    size = lots * lot
    if lot < 1 and abs(np.rint(1 / lot) * lot - 1) < 1e-15:
        # Dividing by 1000 gives 0.003, where multiplying by 0.001 can give 0.0030000000000000005.
        size = lots / np.rint(1 / lot)
    return math.copysign(size, value) if lots else 0.0


def order_for(target: float, position: float, lot: float) -> float:
    """Return the order that takes a position to its target, or 0 if that is under half a lot and does not close it.

    Dividends, and a vendor's rounding, move the adjustment factor, so a position does not stay in whole lots.
    """
    if target and abs(target - position) < lot / 2:
        return 0.0
    return order_size(target, position)


def order_size(target: float, position: float) -> float:
    """Return the order that takes a position to its target, exactly so when that closes it.

    A broker splits a reversal into a closing and an opening part. The size returned equals their
    floating-point sum, so that no remainder of 1e-17 stays unfilled.
    """
    size = target - position
    if abs(size) <= 1e-12 * abs(position):
        return 0.0
    return (position + size) - position
