"""What `walkfold.Broker` knows of one feed."""

from typing import Any

import numpy as np

from walkfold.config.parts import VOLUME
from walkfold.feeds.checking.splits import adjusted_volume
from walkfold.portfolio import BPS, Instrument
from walkfold.portfolio.checks import require_volume
from walkfold.portfolio.costs import commission_of, impact_of, threshold_of
from walkfold.portfolio.lots import fillable
from walkfold.portfolio.prices import Liquidity
from walkfold.strategies.feed import Activity, BarsFeed, factor_of
from walkfold.strategies.internals import FunctionCommission
from walkfold.utils.arrays import Floats


class FeedTerms:
    """Applies the ledger's cost functions to a feed's current bar.

    Parameters
    ----------
    ties_up_cash : bool
        Whether a future's margin is taken out of the cash, as backtrader does.

    Attributes
    ----------
    scheme : backtrader.CommInfoBase
        The commission scheme that the broker uses for the feed.
    filling : float
        The size of the fill under way, if any. backtrader asks for the commission of a reversal in two parts.
    stamps : numpy.ndarray or None
        Stand in for those of the feed's bars, where it shares its weeks or months with feeds that stamp them otherwise.
    activity : Activity
        Whether anything traded in its current bar.
    is_fresh : bool
        Whether that bar has just come, and is not an old one that stands while other feeds go on.
    """

    def __init__(self, feed: Any, symbol: str, instrument: Instrument, ties_up_cash: bool) -> None:
        self.feed, self.symbol, self.instrument = feed, symbol, instrument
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
        self._liquidity, self._bars, self._latest = Liquidity(), 0, (0.0, 0.0)
        self._is_checked = False
        self._volumes = None
        if isinstance(feed, BarsFeed) and instrument.needing(VOLUME):
            self._volumes = adjusted_volume(feed.bars)

    def stamp(self) -> float:
        """Return the time of the current bar, in backtrader's days."""
        return float(self.feed.datetime[0] if self.stamps is None else self.stamps[len(self.feed) - 1])

    def _volume(self) -> float:
        """Return the current bar's volume in shares at the adjusted price."""
        if self._volumes is None:
            return float(self.feed.volume[0])
        bar = self.feed.current_bar()
        # A filter may have merged several of the bars into the current one.
        given = self.feed.bars.volume[bar]
        return float(self._volumes[bar] * (self.feed.volume[0] / given if given > 0 else 1.0))

    def advance(self) -> None:
        """Take in the feed's current bar, if it has a new one. Call it whenever any feed has."""
        bars = len(self.feed)
        is_new = bars > self._bars
        self._bars = bars
        self.is_fresh = is_new or bool(self.feed.replaying)
        if not (bars and self.is_fresh):
            return
        self.activity.update()
        if self.instrument.impact:
            # Impact goes by the bars before the current one.
            if is_new:
                self._liquidity.observe(*self._latest)
            self._latest = (self.feed.close[0], self._volume())

    def fillable(self, size: float) -> float:
        """Return as much of an order as the current bar can fill."""
        if not self.instrument.needing(VOLUME):
            return size
        if not self._is_checked:
            self._is_checked = True
            require_volume(self.instrument, self.symbol, np.array(self.feed.volume.array))
        return fillable(self.instrument, size, self._volume(), factor_of(self.feed))

    def impact(self, size: float) -> float:
        """Return the fraction by which a fill on the current bar moves the price."""
        return impact_of(self.instrument, size, self._liquidity.illiquidity)

    def _commission(self, size: float, price: float) -> float:
        if not size:
            return 0.0
        whole = self.filling or size
        return commission_of(self.instrument, whole, price, factor_of(self.feed)) * abs(size / whole)

    def threshold(self, value: float) -> float:
        """Return what a fill costs at the current close, as a fraction of its value."""
        factor = factor_of(self.feed)
        return threshold_of(self.instrument, value, self.feed.close[0], factor, self._liquidity.illiquidity)
