"""Read a finished strategy's indicators, to draw them where backtrader's own plot would."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds import MarketData
from walkfold.metrics.indicators import PRICE_PANEL, IndicatorLine
from walkfold.strategies.internals import (
    LinePlot,
    bt,
    feed_behind,
    line_name,
    line_plot,
    prepare_plot,
    symbol_of,
    timeframe_of,
)
from walkfold.utils.arrays import Floats

_LONGEST_LABEL = 60


def plotted_lines(strategy: Any, market: MarketData, opening: pd.Timestamp) -> tuple[IndicatorLine, ...]:
    """Return the lines that a strategy's ``plotinfo`` asks for, from the close of `opening` on.

    A line on a symbol's own bars is a view of backtrader's buffer, so a run that draws nothing pays nothing per bar.
    """
    indicators = _plotted_indicators(strategy)
    layout = _Layout(strategy.datas[: len(market.members)], indicators)
    lines = []
    for indicator in indicators:
        position = layout.position_of(indicator)
        bars = market.members[position]
        first = bars.times.searchsorted(opening)
        if first == len(bars):
            continue
        panel = layout.panel_of(indicator)
        levels = _levels(indicator)
        for name, style, buffer in _outputs(indicator, layout.labels[id(indicator)]):
            values = _on_bars_of(strategy.datas[position], feed_behind(indicator), buffer)[first:]
            lines.append(IndicatorLine(bars.symbol, name, panel, style, levels, bars.times[first:], values))
    return tuple(lines)


def _plotted_indicators(strategy: Any) -> list[Any]:
    """List those to draw. One of longer bars, such as a pivot point, may leave its plotting to a coupler."""
    # An operation such as ``a > b`` counts among the indicators too.
    indicators = [node for node in strategy.getindicators() if isinstance(node, bt.Indicator)]
    nodes = [node for owner in (strategy, *indicators) for node in owner.getindicators()]
    coupled = {id(node.data) for node in nodes if isinstance(node, bt.MultiCoupler) and _is_plotted(node)}
    return [indicator for indicator in indicators if _is_plotted(indicator) or id(indicator) in coupled]


def _is_plotted(indicator: Any) -> bool:
    return bool(indicator.plotinfo.plot and not indicator.plotinfo.plotskip)


class _Layout:
    """Decides each indicator's symbol, label and panel."""

    def __init__(self, feeds: list[Any], indicators: list[Any]) -> None:
        self._positions = {id(feed): position for position, feed in enumerate(feeds)}
        self._indicator_by_line = {id(line): indicator for indicator in indicators for line in indicator.lines}
        self.labels: dict[int, str] = {}
        uses: Counter[tuple[int, str]] = Counter()
        for indicator in indicators:
            label = _label(indicator)
            feed = feed_behind(indicator)
            if not self._is_traded(feed):
                label = f"{label} of {symbol_of(feed)}"
            elif isinstance(feed, bt.DataClone):
                label = f"{label} of {_bar_length(feed)} bars"
            key = (self.position_of(indicator), label)
            uses[key] += 1
            self.labels[id(indicator)] = label if uses[key] == 1 else f"{label} #{uses[key]}"

    def _is_traded(self, feed: Any) -> bool:
        return id(_original(feed)) in self._positions

    def position_of(self, indicator: Any) -> int:
        """Return the position of the symbol that an indicator is drawn with. One on an input goes with the first."""
        feed = feed_behind(_host(indicator))
        return self._positions.get(id(_original(feed)), 0)

    def panel_of(self, indicator: Any, guests: tuple[int, ...] = ()) -> str:
        """Return the panel of the price or indicator over which one is drawn, or else its own label.

        A moving average of the volume, or of something that is not drawn, gets a panel of its own, since it is on
        another scale than the price. `guests` are the ids of those that led here, in case two name each other.
        """
        label = self.labels[id(indicator)]
        if indicator.plotinfo.subplot and _master(indicator) is None:
            return label
        host = _host(indicator)
        line = host.lines[0]
        feed = feed_behind(host)
        if self._is_traded(feed) and any(line is price for price in (feed.open, feed.high, feed.low, feed.close)):
            return PRICE_PANEL
        host_indicator = self._indicator_by_line.get(id(line))
        if host_indicator is None or id(host_indicator) in guests:
            return label
        return self.panel_of(host_indicator, (*guests, id(indicator)))


def _original(feed: Any) -> Any:
    """Return the feed of which a resampled one is a copy, or else the feed itself."""
    return feed.p.dataname if isinstance(feed, bt.DataClone) else feed


def _bar_length(feed: Any) -> str:
    timeframe, compression = timeframe_of(feed)
    return f"{compression}-{bt.TimeFrame.getname(timeframe, 1).lower()}"


def _master(indicator: Any) -> Any:
    master = indicator.plotinfo.plotmaster
    return master if isinstance(master, bt.LineRoot) and master is not indicator else None


def _host(indicator: Any) -> Any:
    """Return the feed or lines that an indicator would be drawn over: its ``plotmaster``, or else its input."""
    master = _master(indicator)
    return indicator.data if master is None else master


def _label(indicator: Any) -> str:
    # A mistake in code that only a plot calls must not cost the run.
    with suppress(Exception):
        return str(indicator.plotlabel())[:_LONGEST_LABEL]
    return line_name(indicator)


def _levels(indicator: Any) -> tuple[float, ...]:
    """Return an indicator's horizontal lines, which those such as RSI set only when they are about to be plotted."""
    with suppress(Exception):
        prepare_plot(indicator)
        return tuple(map(float, indicator.plotinfo.plothlines or indicator.plotinfo.plotyhlines))
    return ()


def _outputs(indicator: Any, label: str) -> Iterator[tuple[str, str, Any]]:
    """Yield the name, style and buffer of each of an indicator's lines that is not skipped."""
    aliases = indicator.lines.getlinealiases()
    names = set()
    for number, alias in enumerate(aliases):
        options = line_plot(indicator, number)
        buffer = indicator.lines[number].array
        # Under ``exactbars`` a line keeps only its last few values, in a deque.
        if options.is_skipped or isinstance(buffer, deque):
            continue
        name = options.name or alias
        if name in names:
            name = alias
        names.add(name)
        yield (label if len(aliases) == 1 else f"{label}: {name}"), _style(options), buffer


def _style(options: LinePlot) -> str:
    if options.method == "bar":
        return "bars"
    if options.linestyle in ("", " ", "none", "None") or options.method == "scatter":
        return "dots"
    return "line"


def _on_bars_of(symbol_feed: Any, feed: Any, buffer: Any) -> Floats:
    """Return a line's latest value at each bar of a symbol. `feed` is the one whose bars the line follows."""
    values = np.asarray(buffer, float)
    if feed is symbol_feed and len(values) == len(symbol_feed.stamps):
        return values
    stamps = np.asarray(feed.datetime.array, float)[: len(values)]
    bars_so_far = stamps.searchsorted(symbol_feed.stamps, "right")
    return np.asarray(np.r_[np.nan, values][bars_so_far])
