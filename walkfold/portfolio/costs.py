"""What trading costs. Numba can compile these functions as they are."""

from typing import NamedTuple

BPS = 1e-4


class CostModel(NamedTuple):
    """The costs of one account.

    Attributes
    ----------
    commission, slippage : float
        Fractions of a fill's value.
    borrow : float
        The yearly rate on shorts.
    """

    commission: float
    slippage: float
    borrow: float


def fill_price(costs: CostModel, size: float, quote: float) -> float:
    """Return the price that a market order gets.

    Parameters
    ----------
    costs : CostModel
        Its slippage moves the price against the order.
    size : float
        Negative for a sale.
    quote : float
        The price before slippage.
    """
    if size > 0:
        return quote * (1 + costs.slippage)
    return quote * (1 - costs.slippage)


def commission_of(costs: CostModel, size: float, price: float) -> float:
    """Return the commission on a fill.

    Parameters
    ----------
    costs : CostModel
        Gives the rate, as a fraction of the fill's value.
    size, price : float
        The shares bought or sold, and the price after slippage.
    """
    return abs(size) * costs.commission * price


def borrow_cost(costs: CostModel, position: float, close: float, days: float) -> float:
    """Return the cost of holding a position, which is nothing unless it is short.

    Parameters
    ----------
    costs : CostModel
        Gives the rate, for a year of 365 days.
    position : float
        In shares, negative when short.
    close : float
        The price at which it is valued.
    days : float
        Calendar days.
    """
    return max(-position, 0.0) * close * costs.borrow * days / 365
