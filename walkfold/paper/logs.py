"""A stepper's decisions and refits, into the journal and back."""

import json
import logging
from typing import Any

import numpy as np

from walkfold.forecasting import Forecaster, PairStepper, Stepper
from walkfold.forecasting.refit import Refit
from walkfold.paper.journal import Journal
from walkfold.predictors import Candidate
from walkfold.validators import Curve

logger = logging.getLogger("walkfold")


def move_logs(stepper: Stepper, journal: Journal | None) -> None:
    """Empty the stepper's logs into the journal, or nowhere."""
    spreads = stepper.spreads.drain() if isinstance(stepper, PairStepper) else None
    for symbol, log in zip(stepper.symbols, stepper.decisions, strict=True):
        for line, row in enumerate(log.drain()):
            if journal:
                journal.add("decisions", symbol, *row[:-1], *(spreads[line] if spreads else (None, None)), row[-1])
    for symbol, forecaster in stepper.forecasters.items():
        for refit in forecaster.refits:
            if journal:
                journal.add("refits", symbol, forecaster.bar_of(refit.last), _to_json(refit, forecaster))
                if refit.error and refit is forecaster.refits[-1]:
                    logger.warning("%s: the refit failed, so any earlier model stays. %s", symbol, refit.error)
        forecaster.refits.clear()


def load_logs(stepper: Stepper, journal: Journal, latest: int = -1) -> None:
    """Fill a stepper's logs from the journal: with everything, or each symbol's `latest` decisions."""
    for symbol, log in zip(stepper.symbols, stepper.decisions, strict=True):
        rows = journal.rows("SELECT * FROM decisions WHERE symbol = ? ORDER BY bar DESC LIMIT ?", symbol, latest)
        for *row, spread, hedge, quote in np.array([row[1:] for row in reversed(rows)], dtype=np.float64).tolist():
            log.add(*row, quote)
            if isinstance(stepper, PairStepper) and symbol == stepper.symbols[0]:
                stepper.spreads.add(spread, hedge)
    for symbol, forecaster in stepper.forecasters.items():
        rows = journal.rows("SELECT body FROM refits WHERE symbol = ? ORDER BY bar DESC LIMIT ?", symbol, latest)
        forecaster.refits = [_from_json(body, forecaster) for [body] in reversed(rows)]


def _to_json(refit: Refit, forecaster: Forecaster) -> str:
    curve, bars = refit.curve, [forecaster.bar_of(refit.first), forecaster.bar_of(refit.last)]
    body: dict[str, Any] = {"reason": refit.reason, "bars": bars, "score": refit.score, "error": refit.error}
    body["coefficients"] = {name: float(value) for name, value in refit.coefficients.items()}
    if curve:
        body["choice"] = next((i for i, one in enumerate(curve.candidates) if one is refit.choice), None)
        body["candidates"] = [dict(one.params) for one in curve.candidates]
        body["curve"] = [curve.scores.tolist(), curve.errors.tolist(), curve.left_out, list(curve.failures.items())]
    return json.dumps(body, default=str)


def _from_json(text: str, forecaster: Forecaster) -> Refit:
    body, curve, choice = json.loads(text), None, None
    if "curve" in body:
        candidates = [
            Candidate({name: tuple(value) if isinstance(value, list) else value for name, value in params.items()})
            for params in body["candidates"]
        ]
        scores, errors, left_out, failures = body["curve"]
        curve = Curve(candidates, np.array(scores), np.array(errors), tuple(left_out), dict(failures))
        choice = None if body["choice"] is None else candidates[body["choice"]]
    first, last = (bar - forecaster.bar_of(0) for bar in body["bars"])
    return Refit(body["reason"], first, last, curve, choice, body["score"], body["coefficients"], body["error"])
