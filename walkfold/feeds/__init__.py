"""From files, frames and users' own sources to Bars."""

from walkfold.feeds.findings import Finding
from walkfold.feeds.load import Reading, load_bars, read

__all__ = ["Finding", "Reading", "load_bars", "read"]
