"""Let a backtrader sizer say how large positions are."""

from typing import Any

from walkfold.config import StrategyOptions
from walkfold.errors import ConfigError
from walkfold.strategies.internals import bt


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


def opening_size(strategy: Any, feed: Any, is_buy: bool, cash: float) -> float:
    """Ask a strategy's sizer what it would open from flat.

    With a position, some sizers give the size that closes it and some the size that reverses it.

    Parameters
    ----------
    strategy : backtrader.Strategy
        Has the sizer.
    feed : backtrader feed
        The one to trade.
    is_buy : bool
        Whether the position is to be long.
    cash : float
        What the broker would hold with the feed's position closed.
    """
    sizer, broker = strategy.getsizer(), strategy.broker
    sizer.set(_AsIfFlat(strategy, feed, cash), _AsIfFlat(broker, feed, cash))
    try:
        return abs(float(sizer.getsizing(feed, is_buy) or 0))
    finally:
        sizer.set(strategy, broker)


def refuse_other_sizing(options: StrategyOptions, sizer: Any) -> None:
    """Refuse options whose whole point is the size of a position, which a sizer would overrule.

    Parameters
    ----------
    options : StrategyOptions
        The strategy's.
    sizer : backtrader.Sizer
        The one that the user has set.
    """
    rivals = {
        "a pair's hedge": options.trades_spread,
        f"--signal {options.signal}": options.signal in ("proportional", "vol-target"),
        "--allocation inverse-vol": options.allocation == "inverse-vol",
    }
    for rival, is_in_use in rivals.items():
        if is_in_use:
            raise ConfigError(
                f"The sizer {type(sizer).__name__} and {rival} both set the size of a position. Leave one of them out."
            )
