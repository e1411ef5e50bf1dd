"""One step of a paper account, young and old."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import walkfold

from harness import WALKFOLD, duration, minute_bars, process, seconds_each


def measure():
    logging.disable(logging.INFO)
    yield "| Model | Bars journalled | A step, from a frame | Whole process, from CSV | File |\n|---|---|---|---|---|"
    for model in ("ar", "arima"):
        for count in (1000, 100_000):
            frame = minute_bars(500 + count + 20).tz_localize("UTC")
            with TemporaryDirectory() as scratch:
                file, account = Path(scratch, "prices.csv"), walkfold.PaperAccount(Path(scratch, "account"))
                frame.to_csv(file)
                options = {"model": model, "window": 490, "refit": 250, "threshold_bps": 0.3, "start": frame.index[500]}
                account.step(file, until=frame.index[-21], **options)
                ends = iter(frame.index[-20:])
                command = [*WALKFOLD, "paper", "step", "--state", account.file.parent]
                whole = min(process([*command, "--until", next(ends).isoformat()])[0] for _ in range(3))
                account.step({"prices": frame[:-17]}, accept_changes=True)
                step = seconds_each(lambda _, a=account, f=frame, e=ends: a.step({"prices": f[: next(e)]}), [None], 8)
                size = account.file.stat().st_size / 1e6
            yield f"| `{model}` | {count:,} | {duration(step)} | {duration(whole)} | {size:.1f} MB |"
