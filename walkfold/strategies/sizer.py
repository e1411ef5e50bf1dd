"""Let a backtrader sizer say how large positions are."""

import math
from collections.abc import Sequence
from typing import Any

from walkfold.config import StrategyOptions
from walkfold.errors import ConfigError, Option
from walkfold.portfolio import FRESH, Policy, Rebalancer
from walkfold.portfolio.lots import FINE_LOT
from walkfold.portfolio.weights import within_caps
from walkfold.strategies.funds import released
from walkfold.strategies.internals import bt
from walkfold.strategies.router import OrderRouter

# Keeps a whole size from rounding down on its way to a weight and back.
_NUDGE = 1 + 1e-14
# The no-trade band: a position stands while its capped size is this close to the one last planned.
_SIZE_BAND = 0.1


class _AsIfFlat:
    """A strategy or a broker as it would be with one position closed."""

    def __init__(self, original: Any, feed: Any, cash: float) -> None:
        self._original = original
        self._closed_feed = feed
        self._cash = cash

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def getposition(self, data: Any = None, *rest: Any) -> Any:
        feed = self._original.datas[0] if data is None else data
        if feed is self._closed_feed:
            return bt.Position()
        return self._original.getposition(feed, *rest)

    position = property(getposition)

    def getcash(self) -> float:
        return self._cash

    get_cash = getcash


def _opening_size(strategy: Any, feed: Any, is_buy: bool, cash: float) -> float:
    """Ask a strategy's sizer what it would open from flat.

    With a position, some sizers give the size that closes it and some the size that reverses it.
    """
    sizer = strategy.getsizer()
    broker = strategy.broker
    sizer.set(_AsIfFlat(strategy, feed, cash), _AsIfFlat(broker, feed, cash))
    try:
        return abs(float(sizer.getsizing(feed, is_buy) or 0))
    finally:
        sizer.set(strategy, broker)


class Stakes:
    """Takes each position's side from the model, and its size from the sizer. A size stands until the side changes."""

    def __init__(self, strategy: Any, router: OrderRouter, rebalancer: Rebalancer) -> None:
        self._strategy = strategy
        self._router = router
        self._rebalancer = rebalancer
        # The signed sizes that the sizer asked for, and those that were last planned within the caps.
        self._asked = [0.0] * len(router.prices)
        self._planned = [0.0] * len(router.prices)

    def weights(self, policy: Policy, sides: Sequence[float], equity: float) -> list[float]:
        """Return the weights that amount to the sizer's sizes, within the caps. Only the signs of `sides` count."""
        if equity <= 0:
            return [0.0] * len(sides)
        self._update_sizes(sides, policy.status)
        limits = self._rebalancer.limits
        prices = self._router.prices
        weight_per_value = _NUDGE / (equity * (1 - limits.buffer))
        uncapped = [size * price * weight_per_value for size, price in zip(self._asked, prices, strict=True)]
        weights = within_caps(uncapped, policy.rules._replace(highest=limits.gross), limits.weight)

        # A weight that differs from the standing one sends an order, so it is kept unless the size has really moved.
        standing = self._rebalancer.holdings.sized_for
        for i, weight in enumerate(weights):
            size = weight / (prices[i] * weight_per_value) if weight else 0.0
            is_same_side = weight * standing[i] > 0
            if is_same_side and math.isclose(size, self._planned[i], rel_tol=_SIZE_BAND):
                weights[i] = standing[i]
            elif policy.status[i] == FRESH:
                self._planned[i] = size
        return weights

    def _update_sizes(self, sides: Sequence[float], status: Sequence[int]) -> None:
        """Ask the sizer anew for each symbol that has no size on its target's side."""
        for i, side in enumerate(sides):
            if side * self._asked[i] <= 0:
                if side and status[i] == FRESH:
                    self._asked[i] = self._ask_sizer(i, side)
                else:
                    self._asked[i] = 0.0

    def _ask_sizer(self, i: int, side: float) -> float:
        """Return the signed size that the sizer would open, and choose a lot in which that size can be traded."""
        strategy = self._strategy
        feed = strategy.traded_feeds[i]
        cash_if_flat = strategy.broker.getcash() + released(strategy.broker, feed, self._router.positions[i])
        size = _opening_size(strategy, feed, side > 0, cash_if_flat)
        lot = self._router.cash.lots[i]
        if not lot:
            lot = 1.0 if size.is_integer() else FINE_LOT
        instruments = self._rebalancer.instruments
        instruments[i] = instruments[i]._replace(lot=lot)
        return math.copysign(size, side)


def refuse_other_sizing(options: StrategyOptions, sizer: Any) -> None:
    """Refuse options whose whole point is the size of a position, which a sizer would overrule."""
    rivals = [Option(slot, getattr(options, slot)) for slot, part in options.parts.items() if part.sets_size]
    if options.no_trade_band not in (None, "none"):
        rivals.append(Option("no_trade_band"))
    if rivals:
        raise ConfigError(
            f"The sizer {type(sizer).__name__} and {rivals[0]} both set the size of a position. Leave one of them out."
        )
