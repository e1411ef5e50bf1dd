"""What is traded, and on what terms."""

from typing import NamedTuple

from walkfold.config import Config, Options
from walkfold.config.parts import RULES
from walkfold.config.values import is_name


class Instrument(NamedTuple):
    """One symbol's value of each option of the same name, 0 where it is unset.

    Compiled code reads a NumPy record with these names in its place.

    Attributes
    ----------
    commission_bps, slippage_bps : float
        Costs on the value of each fill.
    borrow_bps : float
        The yearly cost of holding a short.
    fee_per_unit, min_fee : float
        A further commission for each share or contract as traded, and its floor for one fill.
    impact : float
        The coefficient of the square-root law.
    max_volume : float
        The most of a bar's volume that an order takes.
    multiplier : float
        What one unit gains when the price rises by 1. It is 1 where unset.
    margin : float
        The equity that one contract ties up.
    is_future : float
        1 if a multiplier or a margin is set.
    lot : float
        Orders are multiples of this many units.
    stop_loss, take_profit, trailing_stop : float
        Fractions of the entry price, or of the best close since.
    max_hold : float
        The age in bars at which a position is closed.
    threshold_bps : float
        The forecast needed to act: the commission and the slippage, where unset.
    adds_fees : float
        1 if the costs that depend on an order's size are added to that, as they are where it is unset.
    slippage_varies : float
        1 if each bar has a slippage of its own. A cost that names a column is 0 here.
    """

    commission_bps: float
    slippage_bps: float
    borrow_bps: float
    fee_per_unit: float
    min_fee: float
    impact: float
    max_volume: float
    multiplier: float
    margin: float
    is_future: float
    lot: float
    stop_loss: float
    take_profit: float
    trailing_stop: float
    max_hold: float
    threshold_bps: float
    adds_fees: float
    slippage_varies: float

    @classmethod
    def of(cls, options: Options, symbol: str) -> "Instrument":
        """Read one symbol's terms."""
        declared = type(options).model_fields
        given = {name: options.for_symbol(name, symbol) for name in cls._fields if name in declared}
        values = {name: 0.0 if is_name(given.get(name)) else float(given.get(name) or 0) for name in cls._fields}
        values["slippage_varies"] = float(is_name(given.get("slippage_bps")))
        values["is_future"] = float(bool(values["multiplier"] or values["margin"]))
        values["multiplier"] = values["multiplier"] or 1.0
        if given.get("threshold_bps") is None:
            values["threshold_bps"] = values["commission_bps"] + values["slippage_bps"]
            # A pair's threshold chooses its hedge, which must not depend on the account.
            values["adds_fees"] = float(not getattr(options, "trades_spread", False))
        return cls(**values)

    def needing(self, need: str) -> list[str]:
        """List the exits and costs that are set, and need something of each bar: `RANGES` or `VOLUME`."""
        return [name for name, part in RULES.items() if part.needs == need and getattr(self, name)]


PER_SYMBOL = (*(name for name in Instrument._fields if name in Config.declared()), "volatility")
"""The options that take ``SYMBOL=VALUE``."""
