"""From files, frames, tickers and users' own sources to Bars."""

from walkfold.feeds.findings import Finding
from walkfold.feeds.load import Reading, inspect, load_all, load_bars, read

__all__ = ["Finding", "Reading", "inspect", "load_all", "load_bars", "read"]
