"""One step of a paper account, young and old."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import walkfold

from harness import WALKFOLD, duration, minute_bars, process, seconds_each

MODEL = {"window": 490, "refit": 250, "threshold_bps": 0.3}
CROSSOVER = Path(__file__).parent.parent / "strategies" / "crossover.py"
TRADERS = {
    "`ar`": ({"model": "ar", **MODEL}, (1000, 100_000)),
    "`arima`": ({"model": "arima", **MODEL}, (1000, 100_000)),
    "The example crossover": ({"strategy": str(CROSSOVER)}, (1000, 10_000, 30_000)),
}


def measure():
    logging.disable(logging.INFO)
    yield "| Trader | Bars journalled | A step, from a frame | Whole process, from CSV | File |\n|---|---|---|---|---|"
    for name, (options, counts) in TRADERS.items():
        for count in counts:
            step, whole, size = time_steps(options, count)
            yield f"| {name} | {count:,} | {duration(step)} | {duration(whole)} | {size:.1f} MB |"


def time_steps(options, count):
    frame = minute_bars(500 + count + 20).tz_localize("UTC")
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "prices.csv")
        frame.to_csv(file)
        account = walkfold.PaperAccount(Path(scratch, "account"))
        account.step(file, until=frame.index[-21], start=frame.index[500], **options)
        ends = iter(frame.index[-20:])
        command = [*WALKFOLD, "paper", "step", "--state", account.file.parent]
        whole = min(process([*command, "--until", next(ends).isoformat()])[0] for _ in range(2))
        account.step({"prices": frame[:-18]}, accept_changes=True)
        step = seconds_each(lambda _: account.step({"prices": frame[: next(ends)]}), [None], 2)
        return step, whole, account.file.stat().st_size / 1e6
