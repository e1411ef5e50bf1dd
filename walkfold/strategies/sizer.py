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


class _AsIfFlat:
    """A strategy or a broker as it would be with one position closed."""

    def __init__(self, original: Any, feed: Any, cash: float) -> None:
        self._original, self._closed, self._cash = original, feed, cash

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def getposition(self, data: Any = None, *rest: Any) -> Any:
        feed = self._original.datas[0] if data is None else data
        return bt.Position() if feed is self._closed else self._original.getposition(feed, *rest)

    position = property(getposition)

    def getcash(self) -> float:
        return self._cash

    get_cash = getcash


def _opening_size(strategy: Any, feed: Any, is_buy: bool, cash: float) -> float:
    """Ask a strategy's sizer what it would open from flat.

    With a position, some sizers give the size that closes it and some the size that reverses it.
    """
    sizer, broker = strategy.getsizer(), strategy.broker
    sizer.set(_AsIfFlat(strategy, feed, cash), _AsIfFlat(broker, feed, cash))
    try:
        return abs(float(sizer.getsizing(feed, is_buy) or 0))
    finally:
        sizer.set(strategy, broker)


class Stakes:
    """Keeps the side of each weight, and lets a strategy's sizer say how much. That stands until the side changes."""

    def __init__(self, strategy: Any, router: OrderRouter, rebalancer: Rebalancer) -> None:
        self._strategy, self._router, self._rebalancer = strategy, router, rebalancer
        # The signed sizes that the sizer asked for, and those that were last planned within the caps.
        self._asked, self._planned = [0.0] * len(router.prices), [0.0] * len(router.prices)

    def weights(self, policy: Policy, sides: Sequence[float], equity: float) -> list[float]:
        """Return the weights that come to the sizer's sizes.

        Parameters
        ----------
        sides : sequence of float
            The targets, of which only the signs count.
        """
        limits, standing, prices = self._rebalancer.limits, self._rebalancer.holdings.sized_for, self._router.prices
        if equity <= 0:
            return [0.0] * len(sides)
        for i, side in enumerate(sides):
            if side * self._asked[i] <= 0:
                self._asked[i] = self._ask(i, side) if side and policy.status[i] == FRESH else 0.0
        # The nudge keeps a size whole on its way to a weight and back.
        per_value = (1 + 1e-14) / (equity * (1 - limits.buffer))
        asked = [size * price * per_value for size, price in zip(self._asked, prices, strict=True)]
        weights = within_caps(asked, policy.rules._replace(highest=limits.gross), limits.weight)
        for i, weight in enumerate(weights):
            size = weight and weight / (prices[i] * per_value)
            if weight * standing[i] > 0 and math.isclose(size, self._planned[i], rel_tol=0.1):
                weights[i] = standing[i]
            elif policy.status[i] == FRESH:
                self._planned[i] = size
        return weights

    def _ask(self, i: int, side: float) -> float:
        router, strategy = self._router, self._strategy
        cash = strategy.broker.getcash() + released(strategy.broker, strategy.traded_feeds[i], router.positions[i])
        size = _opening_size(strategy, strategy.traded_feeds[i], side > 0, cash)
        lot, instruments = router.cash.lots[i] or (1.0 if size.is_integer() else FINE_LOT), self._rebalancer.instruments
        instruments[i] = instruments[i]._replace(lot=lot)
        return math.copysign(size, side)


def refuse_other_sizing(options: StrategyOptions, sizer: Any) -> None:
    """Refuse options whose whole point is the size of a position, which a sizer would overrule."""
    rivals = {Option(slot, getattr(options, slot)): part.sets_size for slot, part in options.parts.items()}
    rivals[Option("no_trade_band")] = options.no_trade_band not in (None, "none")
    for rival, is_in_use in rivals.items():
        if is_in_use:
            raise ConfigError(
                f"The sizer {type(sizer).__name__} and {rival} both set the size of a position. Leave one of them out."
            )
