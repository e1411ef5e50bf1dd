"""The parts of backtrader that walkfold mends or replaces: feeds, time stamps and the broker."""

from walkfold.engine.broker import COST_OPTIONS, Broker
from walkfold.engine.feed import BarsFeed
from walkfold.engine.library import bt
from walkfold.engine.opens import replace_opens, restore_opens
from walkfold.engine.reader import FeedReader, mend_opens, share_periods, symbol_of, times_of
from walkfold.engine.settlement import Settlement, settle

__all__ = [
    "COST_OPTIONS",
    "BarsFeed",
    "Broker",
    "FeedReader",
    "Settlement",
    "bt",
    "mend_opens",
    "replace_opens",
    "restore_opens",
    "settle",
    "share_periods",
    "symbol_of",
    "times_of",
]
