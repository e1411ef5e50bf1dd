"""From files, frames, tickers and users' own sources to Bars."""

from walkfold.feeds.findings import Finding
from walkfold.feeds.load import Reading, inspect, load_bars, load_one, load_panel, read

__all__ = ["Finding", "Reading", "inspect", "load_bars", "load_one", "load_panel", "read"]
