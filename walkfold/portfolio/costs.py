"""What trading and holding cost. Numba can compile these functions as they are."""

import math

from walkfold.portfolio.instrument import Instrument

BPS = 1e-4
# The square-root law would take a large enough sale's price below zero.
_MOST_IMPACT = 0.5


def impact_of(instrument: Instrument, size: float, illiquidity: float) -> float:
    """Return the fraction by which an order moves the price, by the square-root law.

    Parameters
    ----------
    illiquidity : float
        Past volatility over the square root of mean volume.
    """
    if not instrument.impact:
        return 0.0
    return min(instrument.impact * illiquidity * math.sqrt(abs(size)), _MOST_IMPACT)


def fill_price(instrument: Instrument, size: float, quote: float, illiquidity: float, slippage_bps: float) -> float:
    """Return the price that a market order or a stop gets, given any slippage of the bar's own."""
    slippage = (instrument.slippage_bps + slippage_bps) * BPS + impact_of(instrument, size, illiquidity)
    return quote * (1 + math.copysign(slippage, size))


def fee_of(instrument: Instrument, size: float, factor: float) -> float:
    """Return the part of a fill's commission that goes by its units. `factor` is the split adjustment factor."""
    units = abs(size) if instrument.is_future else abs(size) * factor
    return max(units * instrument.fee_per_unit, instrument.min_fee)


def commission_of(instrument: Instrument, size: float, price: float, factor: float) -> float:
    """Return the whole commission on a fill. `factor` is the split adjustment factor."""
    commission = abs(size) * (instrument.commission_bps * BPS) * price * instrument.multiplier
    if instrument.fee_per_unit or instrument.min_fee:
        commission += fee_of(instrument, size, factor)
    return commission


def has_fees(instrument: Instrument) -> bool:
    """Tell whether the share of its value that a fill costs depends on its size, its price or its bar."""
    return instrument.fee_per_unit + instrument.min_fee + instrument.impact + instrument.slippage_varies > 0


def threshold_of(
    instrument: Instrument, value: float, close: float, factor: float, illiquidity: float, slippage_bps: float
) -> float:
    """Return the forecast needed to act at one close, as a fraction.

    Unless it is set, it is the cost of a fill. Fees and impact depend on an order's size, so they are worked out for
    one of this `value`, which is an equal share of the opening cash.
    """
    threshold = instrument.threshold_bps * BPS
    if instrument.adds_fees and has_fees(instrument):
        size = value / (close * instrument.multiplier)
        threshold += fee_of(instrument, size, factor) / value + impact_of(instrument, size, illiquidity)
        threshold += slippage_bps * BPS
    return threshold


def borrow_cost(instrument: Instrument, position: float, close: float, days: float, borrow_bps: float) -> float:
    """Return the cost of holding a position, which is nothing unless it is short in shares.

    The yearly rate is the instrument's plus the bar's own `borrow_bps`. `days` are calendar days, 365 to a year.
    """
    if instrument.is_future:
        return 0.0
    return max(-position, 0.0) * close * ((instrument.borrow_bps + borrow_bps) * BPS) * days / 365


def interest_on(balance: float, rate: float, loan_bps: float, days: float) -> float:
    """Return what cash earns, which is negative on a loan.

    Parameters
    ----------
    balance : float
        Cash less the value of shorts, which their lender keeps. That equals equity less the value of shares held long.
    rate, loan_bps : float
        The yearly rate on cash as a fraction, and what a negative balance costs above it.
    days : float
        Calendar days, of which a year has 365.
    """
    return balance * ((rate + loan_bps * BPS if balance < 0 else rate) * (days * (1 / 365)))
