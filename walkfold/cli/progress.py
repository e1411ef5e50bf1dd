"""Progress on stderr: a bar in a terminal, and nothing where stderr is a file or a pipe."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from walkfold.utils.parallel import Progress


@contextmanager
def progress_bar(label: str, unit: str | None) -> Iterator[Progress | None]:
    if unit is None or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc=label, unit=f" {unit}", leave=False, miniters=1, smoothing=0.05) as bar:

        def advance(done: int, total: int) -> None:
            if total != bar.total:
                bar.reset(total)
            bar.update(done - bar.n)

        yield advance
