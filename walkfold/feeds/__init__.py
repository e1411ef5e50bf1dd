"""From files, frames, tickers and users' own sources to the bars of all symbols on one clock."""

from walkfold.feeds.bars import Bar, Bars, FeatureTable
from walkfold.feeds.findings import Finding
from walkfold.feeds.inspection import Reading
from walkfold.feeds.load import inspect, load_bars, load_market, read
from walkfold.feeds.market import Listing, MarketData
from walkfold.feeds.times import BarFrequency

__all__ = [
    "Bar",
    "BarFrequency",
    "Bars",
    "FeatureTable",
    "Finding",
    "Listing",
    "MarketData",
    "Reading",
    "inspect",
    "load_bars",
    "load_market",
    "read",
]
