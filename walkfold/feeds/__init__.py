"""From files, frames, tickers and users' own sources to the bars of all symbols on one clock."""

from walkfold.feeds.bars import Bar, Bars
from walkfold.feeds.findings import Finding
from walkfold.feeds.load import Reading, inspect, load_bars, load_one, load_panel, read
from walkfold.feeds.market import Listing, Panel
from walkfold.feeds.times import Rhythm

__all__ = [
    "Bar",
    "Bars",
    "Finding",
    "Listing",
    "Panel",
    "Reading",
    "Rhythm",
    "inspect",
    "load_bars",
    "load_one",
    "load_panel",
    "read",
]
