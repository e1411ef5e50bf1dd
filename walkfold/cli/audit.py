"""Check a configuration for look-ahead and non-determinism; exit 1 if it fails."""

from walkfold.cli.arguments import Parser
from walkfold.cli.outcome import deliver
from walkfold.config import AccountOptions, AuditOptions, DataOptions, ForecastOptions, OutputOptions, SignalOptions
from walkfold.research import audit

GROUPS = (DataOptions, AuditOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    outcome = deliver(audit, Parser("audit", __doc__, GROUPS), arguments, "checks", keep=False)
    return 0 if outcome.passed else 1
