"""What a strategy did in backtrader, as plain records that need no backtrader."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from walkfold.execution.ledger import Execution
from walkfold.utils.arrays import Floats

ORDER_TYPES = ("market", "close", "limit", "stop", "stop-limit", "trailing stop", "trailing stop-limit", "historical")
"""In the order of backtrader's codes."""


class Action(NamedTuple):
    """Something that a strategy or its broker did.

    Attributes
    ----------
    kind : str
        For a new order, its type, such as ``market`` or ``stop``. Otherwise ``cancelled``, ``refused``, ``fill``,
        or ``unforeseen fill`` for one that no market order of the close before called for.
    size : float
        Negative for a sale.
    price : float or None
        The level of an order that has one, or the price of a fill before slippage.
    """

    kind: str
    symbol: str
    size: float
    price: float | None

    @property
    def is_order(self) -> bool:
        return self.kind in ORDER_TYPES

    @property
    def is_prompt(self) -> bool:
        return self.kind in ORDER_TYPES[:2]


class Interventions(NamedTuple):
    """What an operator did after each of the market's rows.

    Attributes
    ----------
    deposits : mapping
        The cash that the next close books.
    closed : mapping
        After each close or resume, all the symbols that are to be kept flat from then on.
    """

    deposits: Mapping[int, float]
    closed: Mapping[int, Sequence[Sequence[str]]]


@dataclass
class StrategyClose:
    """What happened on one bar, and where that left the strategy's account.

    Attributes
    ----------
    fills : dict
        By symbol, each fill with its reason.
    borrow : dict
        By symbol, the cost of having held it.
    waiting : list of Action
        The orders that may still fill, with their remaining sizes.
    targets : dict
        By symbol, the position once its market orders have filled. Only the last close has them.
    cheats_on_close : bool
        Whether its broker fills an order at the close that decided it.
    """

    actions: list[Action] = field(default_factory=list)
    fills: dict[str, list[tuple[Execution, int]]] = field(default_factory=lambda: defaultdict(list))
    borrow: dict[str, float] = field(default_factory=dict)
    interest: float = 0.0
    deposit: float = 0.0
    equity: float = 0.0
    waiting: list[Action] = field(default_factory=list)
    targets: dict[str, float] = field(default_factory=dict)
    cheats_on_close: bool = False


class Track(NamedTuple):
    """The minimum that is needed to score a run.

    Attributes
    ----------
    equity, growth : numpy.ndarray
        The account's value at each of the market's times, and the same without any deposits.
    fills : numpy.ndarray
        Shape (n_fills, 3): the row of the time, the number of the symbol, and the signed size times the multiplier.
    orders : int
        How many were filled.
    """

    equity: Floats
    growth: Floats
    fills: Floats
    orders: int
