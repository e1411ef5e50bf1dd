"""A sweep of a plain backtrader strategy on all cores, as whole processes."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import walkfold

from harness import HEADER, WALKFOLD, duration, process, row

HERE = Path(__file__).parent
CROSSOVER = f"{HERE.parent}/strategies/crossover.py:Crossover"


def measure():
    yield HEADER
    sizes = []
    with TemporaryDirectory() as scratch:
        prices = Path(scratch, "prices.csv")
        walkfold.load_bars("demo").to_frame().to_csv(prices)
        walkfold.sweep(prices, strategy=CROSSOVER, grid={"params.fast": [5]})
        for side in (3, 5, 10, 20):
            fast, slow = (
                ",".join(str(first + i * span // side) for i in range(side)) for first, span in ((5, 40), (50, 160))
            )
            grid = ["--grid", f"params.fast={fast}", "--grid", f"params.slow={slow}"]
            output = ["--no-report", "--out", Path(scratch, "out"), "--store", Path(scratch, f"{side}.sqlite")]
            ours, memory = process([*WALKFOLD, "sweep", prices, "--strategy", CROSSOVER, *grid, *output])
            theirs, _ = process([sys.executable, HERE / "peer_optstrategy.py", prices, fast, slow])
            yield row(f"A sweep of {side**2} cells of the example crossover", "optstrategy", theirs, ours)
            sizes.append(f"| A sweep of {side**2} cells of the crossover | {duration(ours)} | {memory:.0f} MB |")
    yield from ["", "| Work | Time | Peak memory of its largest process |", "|---|---|---|", *sizes]
