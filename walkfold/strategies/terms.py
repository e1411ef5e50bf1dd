"""One feed's costs, volume limit and trading activity, as `walkfold.Broker` applies them."""

from typing import Any

import numpy as np

from walkfold.config import AccountOptions, flag
from walkfold.config.parts import VOLUME
from walkfold.config.values import is_name
from walkfold.errors import ConfigError, Option
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.portfolio import BPS, Instrument
from walkfold.portfolio.checks import require_volume
from walkfold.portfolio.costs import commission_of, impact_of, threshold_of
from walkfold.portfolio.lots import fillable
from walkfold.portfolio.prices import Liquidity
from walkfold.strategies.feed import Activity, BarsFeed, factor_of
from walkfold.strategies.internals import FunctionCommission
from walkfold.utils.arrays import Floats


class _ChangingCost:
    """Follows a cost that names a line of a feed, a column of its bars, or an input that a run has joined to them.

    Attributes
    ----------
    value : float
        As of the latest `update`, in basis points. It is 0 for a cost that is a number.
    """

    def __init__(self, feed: Any, symbol: str, options: AccountOptions, option: str) -> None:
        name = options.for_symbol(option, symbol)
        self.value = 0.0
        self.is_named = is_name(name)
        self._source = feed
        self._column: Floats | None = None
        if not self.is_named:
            return
        self.value = AccountOptions.declared()[option].default
        self._line: Any = getattr(feed.lines, name) if name in feed.lines.getlinealiases() else None
        if isinstance(feed, BarsFeed):
            self._column = feed.bars.given.get(flag(option), feed.bars.extra.get(name))
        if self._line is None and self._column is None:
            raise ConfigError(
                f"{Option(option, name)} is not a number, and {symbol} has no such line or column. "
                "Give basis points, or add that line to the feed."
            )

    def update(self) -> None:
        if not self.is_named:
            return
        value = self._line[0] if self._column is None else self._column[self._source.current_bar()]
        if value >= 0:
            self.value = float(value)


class FeedTerms:
    """Applies the ledger's cost functions to a feed's current bar.

    Parameters
    ----------
    options : AccountOptions
        Those of the broker.
    ties_up_cash : bool
        Whether a future's margin is taken out of the cash, as backtrader does.

    Attributes
    ----------
    scheme : backtrader.CommInfoBase
        The commission scheme that the broker uses for the feed.
    filling : float
        The size of the fill under way, if any. backtrader asks for the commission of a reversal in two parts.
    slippage_bps, borrow_bps
        The costs of its current bar beyond those of its `instrument`, in their ``value``.
    stamps : numpy.ndarray or None
        Replace the feed's own stamps, where other feeds stamp the same weeks or months with different days.
    activity : Activity
        Whether anything traded in its current bar.
    is_fresh : bool
        Whether that bar has just closed, and is not an old one that is still current while other feeds go on.
    """

    def __init__(self, feed: Any, symbol: str, options: AccountOptions, ties_up_cash: bool) -> None:
        instrument = Instrument.of(options, symbol)
        self.feed = feed
        self.symbol = symbol
        self.instrument = instrument
        self.filling = 0.0
        self.activity = Activity(feed)
        self.is_fresh = False
        self.stamps: Floats | None = None
        self.scheme = FunctionCommission(
            function=self._commission,
            commission=instrument.commission_bps * BPS,
            stocklike=not instrument.is_future,
            mult=instrument.multiplier,
            margin=instrument.margin or None,
            ties_up_cash=ties_up_cash,
        )
        self.slippage_bps = _ChangingCost(feed, symbol, options, "slippage_bps")
        self.borrow_bps = _ChangingCost(feed, symbol, options, "borrow_bps")
        self._liquidity = Liquidity()
        self._bars = 0
        self._latest_close = 0.0
        self._latest_volume = 0.0
        self._volume_is_checked = False
        self._adjusted_volumes = None
        if isinstance(feed, BarsFeed) and instrument.needing(VOLUME):
            self._adjusted_volumes = adjusted_volume(feed.bars)

    @property
    def slippage(self) -> float:
        """The fraction by which a fill on the current bar slips, before any impact."""
        return (self.instrument.slippage_bps + self.slippage_bps.value) * BPS

    def stamp(self) -> float:
        """Return the time of the current bar, in backtrader's days."""
        if self.stamps is None:
            return float(self.feed.datetime[0])
        return float(self.stamps[len(self.feed) - 1])

    def _volume(self) -> float:
        """Return the current bar's volume in shares at the adjusted price."""
        if self._adjusted_volumes is None:
            return float(self.feed.volume[0])
        bar = self.feed.current_bar()
        volume = self._adjusted_volumes[bar]
        source_volume = self.feed.bars.volume[bar]
        if source_volume > 0:
            # A filter may have merged several of the source's bars into the current one.
            volume *= self.feed.volume[0] / source_volume
        return float(volume)

    def advance(self) -> None:
        """Read the feed's current bar, if it has a new one. Call it whenever any feed has."""
        bars = len(self.feed)
        is_new = bars > self._bars
        self._bars = bars
        self.is_fresh = is_new or bool(self.feed.replaying)
        if not (bars and self.is_fresh):
            return
        self.activity.update()
        self.slippage_bps.update()
        self.borrow_bps.update()
        if self.instrument.impact:
            # Impact is estimated from the bars before the current one.
            if is_new:
                self._liquidity.observe(self._latest_close, self._latest_volume)
            self._latest_close = self.feed.close[0]
            self._latest_volume = self._volume()

    def fillable(self, size: float) -> float:
        """Return as much of an order as the current bar can fill."""
        if not self.instrument.needing(VOLUME):
            return size
        if not self._volume_is_checked:
            self._volume_is_checked = True
            require_volume(self.instrument, self.symbol, np.array(self.feed.volume.array))
        return fillable(self.instrument, size, self._volume(), factor_of(self.feed))

    def impact(self, size: float) -> float:
        """Return the fraction by which a fill on the current bar moves the price."""
        return impact_of(self.instrument, size, self._liquidity.illiquidity)

    def _commission(self, size: float, price: float) -> float:
        """Return a size's pro-rata share of the whole fill's commission, so that a reversal pays a minimum fee once."""
        if not size:
            return 0.0
        whole_size = self.filling or size
        share = abs(size / whole_size)
        return commission_of(self.instrument, whole_size, price, factor_of(self.feed)) * share

    def threshold(self, value: float) -> float:
        """Return what a fill costs at the current close, as a fraction of its value."""
        factor = factor_of(self.feed)
        return threshold_of(
            self.instrument, value, self.feed.close[0], factor, self._liquidity.illiquidity, self.slippage_bps.value
        )
