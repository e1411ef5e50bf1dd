"""Time walkfold and its peers on the same work, and print Markdown tables.

python benchmarks/run.py [GROUP ...]
"""

import importlib
import os
import platform
import sys
import warnings
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

GROUPS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
PACKAGES = ("numpy", "pandas", "numba", "scikit-learn", "statsmodels", "statsforecast", "pmdarima", "backtrader")
PACKAGES += ("vectorbt", "backtesting", "lib-pybroker", "bt", "lightgbm", "polars-ols")


def machine():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].partition(":")[2].strip() if names else platform.processor()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def versions():
    for package in PACKAGES:
        try:
            yield f"{package} {version(package)}"
        except PackageNotFoundError:
            continue


def main(groups):
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"No such group: {', '.join(unknown)}. Choose from {', '.join(GROUPS)}.")
    print(f"{machine()}; {', '.join(versions())}")
    # The peers warn on nearly every ARIMA fit.
    warnings.showwarning = lambda *_, **__: None
    for group in groups or GROUPS:
        print(f"\n## {group}\n", flush=True)
        for line in importlib.import_module(f"bench_{group}").measure():
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
