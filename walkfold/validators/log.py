"""The record of a walk's refits, stored by column so that a hundred thousand of them stay cheap."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from walkfold.errors import NeverFitted
from walkfold.predictors import Candidate
from walkfold.utils.arrays import Ints, objects
from walkfold.validators.refit import Refit
from walkfold.validators.selection import Curve

Columns = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class RefitLog:
    """Three tables. In each, ``last`` is the position in the series of the refit's last target.

    Attributes
    ----------
    refits : mapping
        A row for each refit: ``first``, ``reason``, ``choice``, ``score``, ``error`` and ``note``.
    curves : mapping
        A row for each of its candidates: ``candidate``, ``score``, ``std_error`` and ``status``.
    coefficients : mapping
        A row for each of its fitted numbers: ``term`` and ``value``.
    """

    refits: Columns
    curves: Columns
    coefficients: Columns

    @classmethod
    def of(cls, refits: Sequence[Refit] = ()) -> "RefitLog":
        """Turn records of single refits into columns."""
        last = np.array([refit.last for refit in refits], np.int64)
        return cls(_refit_columns(refits, last), _curve_columns(refits, last), _coefficient_columns(refits, last))

    @classmethod
    def joined(cls, logs: Sequence["RefitLog"]) -> "RefitLog":
        """Put the refits of several logs in order."""
        return cls(
            refits=merged([log.refits for log in logs], "last"),
            curves=merged([log.curves for log in logs], "last"),
            coefficients=merged([log.coefficients for log in logs], "last"),
        )


def merged(parts: Sequence[Columns], key: str) -> dict[str, Any]:
    """Join tables and sort them, keeping the order of equal keys."""
    # If all are empty, one is kept for its columns.
    parts = [part for part in parts if len(part[key])] or parts[:1]
    keys = np.concatenate([part[key] for part in parts])
    if len(parts) == 1 and np.all(keys[1:] >= keys[:-1]):
        return dict(parts[0])
    order = np.argsort(keys, kind="stable")
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def require_fitted(logs: Sequence[RefitLog]) -> None:
    """Raise if there were refits, and all of them failed."""
    errors = [log.refits["error"] for log in logs if len(log.refits["error"])]
    if errors and all(all(messages) for messages in errors):
        raise NeverFitted(f"Every refit failed. The first: {errors[0][0]}\nFix that cause, or choose another model.")


def _refit_columns(refits: Sequence[Refit], last: Ints) -> Columns:
    return {
        "last": last,
        "first": np.array([refit.first for refit in refits], np.int64),
        "reason": objects([refit.reason for refit in refits]),
        "choice": objects([refit.choice for refit in refits]),
        "error": objects([refit.error for refit in refits]),
        "score": np.array([refit.score for refit in refits], np.float64),
        "note": objects([_note(refit.curve) for refit in refits]),
    }


def _curve_columns(refits: Sequence[Refit], last: Ints) -> Columns:
    """Return a row for each candidate of each refit. One that failed before any was scored has none."""
    curves = [refit.curve for refit in refits if refit.curve]
    candidates = [candidate for curve in curves for candidate in curve.candidates]
    # Refits mostly share their candidates, so each is written out only once.
    distinct = {id(candidate): candidate for candidate in candidates}
    names = {key: str(candidate) for key, candidate in distinct.items()}
    counts = [len(refit.curve.candidates) if refit.curve else 0 for refit in refits]
    statuses = []
    for refit in refits:
        if refit.curve:
            statuses += _statuses(refit.curve, refit.choice)
    return {
        "last": last.repeat(counts),
        "candidate": objects([names[id(candidate)] for candidate in candidates]),
        "score": np.concatenate([[], *(curve.scores for curve in curves)]),
        "std_error": np.concatenate([[], *(curve.errors for curve in curves)]),
        "status": objects(statuses),
    }


def _coefficient_columns(refits: Sequence[Refit], last: Ints) -> Columns:
    return {
        "last": last.repeat([len(refit.coefficients) for refit in refits]),
        "term": objects([name for refit in refits for name in refit.coefficients]),
        "value": np.array([value for refit in refits for value in refit.coefficients.values()], np.float64),
    }


def _note(curve: Curve | None) -> str:
    """Say which candidates were left out, and which failed."""
    if curve is None:
        return ""
    notes = []
    if curve.left_out:
        names = ", ".join(str(curve.candidates[position]) for position in curve.left_out)
        notes.append(f"left out, with more terms than half the training rows: {names}")
    notes += [f"{curve.candidates[position]} failed: {reason}" for position, reason in curve.failures.items()]
    return "; ".join(notes)


def _statuses(curve: Curve, choice: Candidate | None) -> list[str]:
    left_out = set(curve.left_out)
    statuses = []
    for position, (candidate, score) in enumerate(zip(curve.candidates, curve.scores.tolist(), strict=True)):
        if candidate is choice:
            statuses.append("chosen")
        elif position in curve.failures:
            statuses.append("failed")
        elif position in left_out:
            statuses.append("left out")
        elif math.isnan(score):
            statuses.append("not tried")
        else:
            statuses.append("scored")
    return statuses
