"""Copies of a sample in which one term says nothing, for permutation importance."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from walkfold.features.columns import RowSet
from walkfold.features.dataset import Sample

OWN_LAGS = "own lags"
"""The term that stands for every lag of the series itself."""


def shuffled_terms(sample: Sample, rows: RowSet) -> Iterator[tuple[str, Sample]]:
    """Yield each term's name, and the sample with that term shuffled on at least the given rows. Labels stay.

    A series' lags are views of the same values, so they are shuffled together.
    """
    # Each refit draws afresh, so that the luck of one shuffle averages out over a run.
    random = np.random.default_rng([sample.seed, sample.offset + len(sample)])
    if exogenous := sample.exogenous:
        for column, name in enumerate(exogenous.names):
            drawn_rows = random.choice(np.asarray(sample.rows), len(rows), replace=False)
            table = exogenous.table.copy()
            table[np.asarray(rows), column] = exogenous.table[drawn_rows, column]
            yield name, replace(sample, exogenous=exogenous._replace(table=table))
    yield OWN_LAGS, replace(sample, values=random.permutation(sample.values))
    if peers := sample.peer_returns:
        for column, name in enumerate(peers.names):
            returns = peers.returns.copy()
            returns[:, column] = random.permutation(returns[:, column])
            yield f"lags of {name}", replace(sample, peer_returns=peers._replace(returns=returns))
