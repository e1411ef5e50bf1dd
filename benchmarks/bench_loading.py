"""Load a clean CSV of a million rows, and refuse one past the limit."""

import gzip
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import walkfold

from harness import HEADER, duration, minute_bars, row, seconds_each


def measure():
    yield HEADER
    with TemporaryDirectory() as scratch:
        file, bars = Path(scratch, "minutes.csv"), minute_bars(1_000_000)
        for label, form in (("ISO times", None), ("`%m/%d/%Y %H:%M`", "%m/%d/%Y %H:%M")):
            bars.to_csv(file, date_format=form)
            theirs = seconds_each(lambda path, f=form: pd.read_csv(path, parse_dates=["time"], date_format=f), [file])
            ours = seconds_each(walkfold.load_bars, [file])
            yield row(f"A million rows, {label}", "`pandas.read_csv` with dates", theirs, ours)
        file.write_bytes(gzip.compress(file.read_bytes()[:5_000_000], 1) * 400)
        start = time.perf_counter()
        with suppress(walkfold.DataError):
            walkfold.load_bars(file)
        yield f"\nA gzip file of about 40 million rows is refused in {duration(time.perf_counter() - start)}."
