"""The options that only paper trading has."""

from pathlib import Path
from typing import Literal

from walkfold.config.base import Options, option


class StateOption(Options):
    """Paper trading"""

    state: Path | None = option(None, "DIR", "The folder that holds the account.")


class PaperOptions(Options):
    """Paper trading"""

    broker: Literal["simulated", "alpaca"] = option("simulated", "NAME", "simulated, or Alpaca's paper API: alpaca.")
    calendar: str | None = option(
        None, "NAME", "The exchange, such as XNYS, XLON or 24/7. Default: XNYS for Alpaca and US tickers, else none."
    )
    max_stale: int = option(0, "BARS", "How many bars may be overdue before Alpaca is sent no orders.", ge=0, le=1000)
    accept_changes: bool = option(False, "", "Carry on with changed options or code. Recorded decisions stand.")


class PollOptions(Options):
    """Paper trading"""

    poll: float = option(60.0, "SECONDS", "The pause between looks at the data while a bar is due.", ge=0.01, le=86_400)
    replay: float | None = option(
        None, "BARS", "Feed the data at this many bars a second, from --start or for its last 250, and stop.", gt=0
    )
