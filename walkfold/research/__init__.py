"""From a price file to a decision: diagnose, cross-validate, compare and audit."""

from walkfold.research.audit import Audit, audit
from walkfold.research.compare import Comparison, compare
from walkfold.research.curve import ErrorCurve, cross_validate
from walkfold.research.diagnose import Diagnosis, diagnose
from walkfold.research.horizon import forecast_ahead
from walkfold.research.relation import Relation

__all__ = [
    "Audit",
    "Comparison",
    "Diagnosis",
    "ErrorCurve",
    "Relation",
    "audit",
    "compare",
    "cross_validate",
    "diagnose",
    "forecast_ahead",
]
