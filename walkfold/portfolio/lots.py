"""Sizes in whole lots. Numba can compile these functions as they are."""

import math

import numpy as np

from walkfold.portfolio.instrument import Instrument

FINE_LOT = 1e-8


def lot_of(instrument: Instrument) -> float:
    """Return the lot size, or 0 to choose between whole shares and fractions.

    Parameters
    ----------
    instrument : Instrument
        A future trades in whole contracts, whatever its `lot`.
    """
    return max(float(np.floor(instrument.lot)), 1.0) if instrument.is_future else instrument.lot


def fillable(instrument: Instrument, size: float, volume: float) -> float:
    """Return as much of an order as one bar can fill, in whole lots.

    Parameters
    ----------
    instrument : Instrument
        Gives the cap on volume.
    size : float
        The signed order. Without a lot size, whole shares stay whole.
    volume : float
        The bar's, of which NaN is none.
    """
    if not instrument.max_volume or abs(size) <= instrument.max_volume * volume:
        return size
    if not volume > 0:
        return 0.0
    lot = lot_of(instrument) or (1.0 if size == np.floor(size) else FINE_LOT)
    return in_lots(math.copysign(instrument.max_volume * volume, size), 0.0, 1.0, lot)


def in_lots(value: float, equity: float, price: float, lot: float) -> float:
    """Return the shares that an amount buys, rounded toward zero to whole lots.

    Parameters
    ----------
    value : float
        The amount of money. The shares take its sign.
    equity, price : float
        The account's value, and the price of one share.
    lot : float
        In shares. 0 means one share, or a fine fraction of one that costs over 1% of equity.
    """
    if lot == 0:
        lot = FINE_LOT if price > 0.01 * equity else 1.0
    # The nudge keeps an exact multiple from losing a lot to rounding in the division.
    lots = float(np.floor(abs(value) / price / lot * (1 + 1e-15)))
    # Dividing by 1000 gives 0.003, where multiplying by 0.001 can give 0.0030000000000000005.
    size = lots / (np.rint(1e6 / lot) / 1e6) if lot < 1 else lots * lot
    return math.copysign(size, value) if lots else 0.0


def order_size(target: float, position: float) -> float:
    """Return the order that takes a position to its target, exactly so when that closes it.

    A broker splits a reversal into a closing and an opening part. The size returned equals their
    floating-point sum, so that no remainder of 1e-17 stays unfilled.

    Parameters
    ----------
    target, position : float
        The signed shares that are wanted, and that are held.
    """
    size = target - position
    if abs(size) <= 1e-12 * abs(position):
        return 0.0
    return (position + size) - position
