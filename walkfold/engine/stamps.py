"""backtrader's time stamps: floats that count UTC days from the year 1, good to about 10 microseconds."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.timing import DAY, as_bar_times

_EPOCH = 719_163
_MS_A_DAY = 86_400_000
# Just over half a stamp's resolution. Whole milliseconds come back exactly, while the 23:59:59.99999
# that CSV feeds give to daily bars stays on its own day.
_TOLERANCE_MS = 0.00505


def to_stamps(times: pd.DatetimeIndex) -> Floats:
    """Convert times, nudging apart any that would collide: an order fills only at a later stamp."""
    days, rest = np.divmod(times.as_unit("ns").asi8, DAY)
    bits = (days + _EPOCH + rest / DAY).view(np.int64)
    steps = np.arange(len(bits))
    return np.asarray((np.maximum.accumulate(bits - steps) + steps).view(np.float64))


def to_wall_time(stamp: float, zone: tzinfo | None) -> int:
    """Convert one stamp to local wall-clock nanoseconds."""
    day, part = divmod(stamp, 1)
    time = (int(day) - _EPOCH) * DAY + int(part * _MS_A_DAY + _TOLERANCE_MS) * 10**6
    return time if zone is None else int(pd.Timestamp(time, tz="UTC").tz_convert(zone).tz_localize(None).value)


def to_times(stamps: Floats, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Convert stamps to an index in `zone`. Daily bars get their local date."""
    days, parts = np.divmod(stamps, 1)
    milliseconds = (parts * _MS_A_DAY + _TOLERANCE_MS).astype(np.int64)
    index = pd.DatetimeIndex(((days.astype(np.int64) - _EPOCH) * DAY + milliseconds * 10**6).view("M8[ns]"))
    return as_bar_times(index if zone is None else index.tz_localize("UTC").tz_convert(zone))
