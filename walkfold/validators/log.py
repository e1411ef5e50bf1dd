"""The record of a walk's refits, as columns, which is how a hundred thousand of them stay cheap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from walkfold.errors import NeverFitted
from walkfold.predictors import Candidate
from walkfold.utils.arrays import objects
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
        """Lay some records out."""
        first, last = (np.array([getattr(refit, end) for refit in refits], np.int64) for end in ("first", "last"))
        scored = [(refit.curve, refit.choice) for refit in refits if refit.curve]
        distinct = {id(candidate): candidate for curve, _ in scored for candidate in curve.candidates}
        names = {key: str(candidate) for key, candidate in distinct.items()}
        return cls(
            refits={
                "last": last,
                "first": first,
                **{name: objects([getattr(refit, name) for refit in refits]) for name in ("reason", "choice", "error")},
                "score": np.array([refit.score for refit in refits], np.float64),
                "note": objects([_note(refit.curve) if refit.curve else "" for refit in refits]),
            },
            curves={
                "last": last.repeat([len(refit.curve.candidates) if refit.curve else 0 for refit in refits]),
                "candidate": objects([names[id(candidate)] for curve, _ in scored for candidate in curve.candidates]),
                "score": np.concatenate([[], *(curve.scores for curve, _ in scored)]),
                "std_error": np.concatenate([[], *(curve.errors for curve, _ in scored)]),
                "status": objects([status for curve, choice in scored for status in _statuses(curve, choice)]),
            },
            coefficients={
                "last": last.repeat([len(refit.coefficients) for refit in refits]),
                "term": objects([name for refit in refits for name in refit.coefficients]),
                "value": np.array([value for refit in refits for value in refit.coefficients.values()], np.float64),
            },
        )

    @classmethod
    def joined(cls, logs: Sequence["RefitLog"]) -> "RefitLog":
        """Put the refits of several logs in order."""
        return cls(*(merged([getattr(log, name) for log in logs], "last") for name in cls.__annotations__))


def merged(parts: Sequence[Columns], key: str) -> dict[str, Any]:
    """Join tables and sort them, keeping the order of equal keys."""
    parts = [part for part in parts if len(part[key])] or parts[:1]
    keys = np.concatenate([part[key] for part in parts])
    if len(parts) == 1 and np.all(keys[1:] >= keys[:-1]):
        return dict(parts[0])
    order = np.argsort(keys, kind="stable")
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def require_fitted(logs: Sequence[RefitLog]) -> None:
    """Raise if there were refits, and all of them failed."""
    errors = [log.refits["error"] for log in logs if len(log.refits["error"])]
    if errors and all(map(all, errors)):
        raise NeverFitted(f"Every refit failed. The first: {errors[0][0]}\nMend the model, or choose another.")


def _note(curve: Curve) -> str:
    notes = [f"{curve.candidates[i]} failed: {why}" for i, why in curve.failures.items()]
    if curve.left_out:
        names = ", ".join(str(curve.candidates[i]) for i in curve.left_out)
        notes.insert(0, f"left out, with more terms than half the training rows: {names}")
    return "; ".join(notes)


def _statuses(curve: Curve, choice: Candidate | None) -> list[str]:
    outcomes = ["not tried" if missing else "scored" for missing in np.isnan(curve.scores).tolist()]
    setbacks = dict.fromkeys(curve.left_out, "left out") | dict.fromkeys(curve.failures, "failed")
    return [
        "chosen" if candidate is choice else setbacks.get(i, outcome)
        for i, (candidate, outcome) in enumerate(zip(curve.candidates, outcomes, strict=True))
    ]
