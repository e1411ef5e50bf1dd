"""An account's decisions and refits, on their way into its journal and out again."""

import json
import logging
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.paper.journal import Journal
from walkfold.portfolio import Policy
from walkfold.predictors import Candidate
from walkfold.validators import Curve, Forecaster, Refit
from walkfold.validators.forecasts import POOLED
from walkfold.validators.warmup import bars_without_row

logger = logging.getLogger("walkfold")


def model_of(options: ForecastOptions, symbols: list[str], symbol: str) -> str:
    """Return the name under which the refits of a symbol's model are logged."""
    if options.walks_together:
        return POOLED
    if options.trades_spread:
        return symbols[0]
    return symbol


def journal_decisions(policy: Policy, journal: Journal) -> None:
    """Move a policy's new decisions into the journal."""
    for symbol, log in zip(policy.symbols, policy.decisions, strict=True):
        for row in log.drain():
            journal.add("decisions", symbol, *row)


def journal_refits(forecaster: Forecaster, journal: Journal) -> None:
    """Move the models' new refits into the journal, and warn where the latest has failed."""
    for walk in forecaster.walks:
        skipped = bars_without_row(walk.options)
        for refit in walk.refits:
            journal.add("refits", walk.name, refit.last + skipped, _to_json(refit, skipped))
        if walk.refits and walk.refits[-1].error:
            logger.warning("%s: the refit failed, so any earlier model stays. %s", walk.name, walk.refits[-1].error)
        walk.refits.clear()


def load_decisions(policy: Policy, journal: Journal, latest: int = -1) -> None:
    """Fill a policy's log with each symbol's latest decisions, or with all."""
    for symbol, log in zip(policy.symbols, policy.decisions, strict=True):
        rows = journal.rows("SELECT * FROM decisions WHERE symbol = ? ORDER BY bar DESC LIMIT ?", symbol, latest)
        # Going through an array turns NULL into NaN.
        decisions = np.array([numbers for _symbol, *numbers in reversed(rows)], dtype=np.float64)
        for decision in decisions.tolist():
            log.add(*decision)


def load_refits(options: ForecastOptions, journal: Journal, model: str, latest: int = -1) -> list[Refit]:
    """Return a model's latest refits, or all, oldest first. The last one that succeeded is always among them."""
    query = """
        SELECT * FROM (SELECT bar, body FROM refits WHERE symbol = ? ORDER BY bar DESC LIMIT ?)
        UNION
        SELECT * FROM (SELECT bar, body FROM refits WHERE symbol = ? AND instr(body, ?) ORDER BY bar DESC LIMIT 1)
        ORDER BY bar
    """
    without_error = '"error": ""'
    rows = journal.rows(query, model, latest, model, without_error)
    return [_from_json(body, bars_without_row(options)) for _, body in rows]


def _to_json(refit: Refit, skipped: int) -> str:
    """Serialise a refit. It counts rows and the journal counts bars, of which the first `skipped` give no row."""
    body: dict[str, Any] = {
        "reason": refit.reason,
        "bars": [refit.first + skipped, refit.last + skipped],
        "score": refit.score,
        "error": refit.error,
        "coefficients": {name: float(value) for name, value in refit.coefficients.items()},
    }
    if curve := refit.curve:
        body["choice"] = next((i for i, candidate in enumerate(curve.candidates) if candidate is refit.choice), None)
        body["candidates"] = [dict(candidate.params) for candidate in curve.candidates]
        body["curve"] = [curve.scores.tolist(), curve.errors.tolist(), curve.left_out, list(curve.failures.items())]
    return json.dumps(body, default=str)


def _from_json(text: str, skipped: int) -> Refit:
    body = json.loads(text)
    curve = None
    choice = None
    if "curve" in body:
        candidates = [_candidate(params) for params in body["candidates"]]
        scores, errors, left_out, failures = body["curve"]
        curve = Curve(candidates, np.array(scores), np.array(errors), tuple(left_out), dict(failures))
        if body["choice"] is not None:
            choice = candidates[body["choice"]]
    elif not body["error"]:
        # An estimator of weights has nothing to choose from.
        choice = Candidate()
    first, last = (bar - skipped for bar in body["bars"])
    return Refit(body["reason"], first, last, curve, choice, body["score"], body["coefficients"], body["error"])


def _candidate(params: dict[str, Any]) -> Candidate:
    """Restore a candidate, whose tuples JSON has turned into lists."""
    return Candidate({name: tuple(value) if isinstance(value, list) else value for name, value in params.items()})
