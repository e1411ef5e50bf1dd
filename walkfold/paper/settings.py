"""An account's options: frozen when it opens, and changed only on purpose."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any, ClassVar, Self

from pydantic import model_validator

from walkfold.config import (
    AccountOptions,
    Config,
    OutputOptions,
    PaperOptions,
    collect,
    holds_object,
    not_applying,
    recorded,
    refuse_objects,
)
from walkfold.config.base import is_default
from walkfold.config.parts import MODELS, SIGNALS, SPLITTERS
from walkfold.config.references import is_file_reference, load
from walkfold.config.usercode import Code
from walkfold.errors import ConfigError, Option
from walkfold.feeds.downloading import alpaca, crypto, yahoo
from walkfold.portfolio import Instrument

_FOR_RUNS = (*OutputOptions.declared(), "shifts", "benchmark")
# These say how to read or watch the data, and decide nothing.
_FREE = ("until", "splits", "drop", "adjusted", "calendar", "max_stale")
# These were settled when the account opened, so a file of options that leaves them out does not undo them.
_SETTLED = (
    "data",
    "window",
    "refit",
    "start",
    "broker",
    "lot",
    "fill",
    "delay",
    "bars_per_year",
    "patience",
    "no_trade_band",
    "cooldown",
    "cash_rate",
    "rate_units",
    "loan_bps",
    "target_vol_of",
)
_FIXED = ("cash", "broker", "start", "resample", "interval", "tz")
# Alpaca takes fractions only of some stocks, and never short. It fills at the real open, whatever the data shows.
_AT_ALPACA = {"lot": 1, "fill": "next-open"}


class PaperConfig(PaperOptions, Config):
    growing: ClassVar[bool] = True

    @property
    def exchange(self) -> str | None:
        us_ticker = any(re.fullmatch(r"alpaca:.*|yahoo:([A-Za-z, ]|-[A-Ca-c]\b)+", ticker) for ticker in self.tickers)
        if self.calendar or us_ticker or self.broker == "alpaca":
            return self.calendar or alpaca.CALENDAR
        return crypto.CALENDAR if self._vendors == {"ccxt"} else None

    @property
    def _vendors(self) -> set[str]:
        return {ticker.partition(":")[0] for ticker in self.tickers}

    @property
    def publication_delay(self) -> int:
        """How long after its close a bar can first be had, in nanoseconds."""
        is_daily = (self.interval or "1d")[-1] not in "mh"
        delays = {"yahoo": yahoo.DELAY.value * is_daily, "alpaca": alpaca.DELAY, "ccxt": crypto.DELAY}
        return max((int(delays[vendor]) for vendor in self._vendors), default=0)

    @model_validator(mode="after")
    def _check_fill(self) -> Self:
        if self.broker == "alpaca" and self.fill not in (None, "next-open"):
            raise ConfigError(
                f"{Option('fill', self.fill)} can only be simulated: Alpaca fills at the next open. Leave it out."
            )
        if self.broker == "alpaca" and "ccxt" in self._vendors:
            raise ConfigError("Only US stocks can be traded at Alpaca. For crypto, use the simulated broker.")
        for name in ("multiplier", "margin", "max_volume") if self.broker == "alpaca" else ():
            if getattr(self, name):
                raise ConfigError(f"{Option(name)} is only for the simulated broker. Leave it out, or use that broker.")
        return self

    def as_backtest(self) -> Config:
        return Config.parse({field.alias or name: getattr(self, name) for name, field in Config.model_fields.items()})

    def record(self) -> dict[str, Any]:
        """Return what the account keeps: the options, and a digest of any code that they name."""
        options, code = recorded(self), Code()
        resolved = code.resolved(self)
        names = [name for name in ("model", "cv", "refit", "signal") if isinstance(getattr(self, name), str)]
        things = [getattr(resolved, name) for name in names] + [member["model"] for member in resolved.members or ()]
        things += [
            load(entry) for entry in self.all_features or () if isinstance(entry, str) and is_file_reference(entry)
        ]
        options = {name: value for name, value in options.items() if name not in ("until", "accept_changes")}
        return {"options": options, "code": code.sources([thing for thing in things if not isinstance(thing, str)])}


def settle(stored: dict[str, Any] | None, file: str | PathLike[str] | None, given: Mapping[str, Any]) -> PaperConfig:
    """Lay the options given over those of the account.

    Parameters
    ----------
    stored : dict or None
        The account's record, as `PaperConfig.record` makes it. None for a new account.
    file : path or None
        A TOML file of options, which stands for the whole of them.
    given : mapping
        Options by name. They override the file's.
    """
    for name in _FOR_RUNS:
        if given.get(name) is not None and given[name] is not False:
            raise ConfigError(f"{Option(name)} does not apply to paper trading. Leave it out.")
    values = collect([PaperConfig], file, given)
    if values.get("strategy"):
        raise ConfigError(
            f"A paper account trades a model, and cannot run a {Option('strategy')}. Use that in run or sweep."
        )
    values = {name: value for name, value in values.items() if name not in _FOR_RUNS}
    # A file's dates are those of some backtest. Its `until` would keep an account from ever seeing a new bar, and its
    # `start` would book as the account's own the very history that its options were chosen on.
    values["until"] = None if is_default(given.get("until")) else given["until"]
    if given.get("start") is None:
        values.pop("start", None)
    if stored is None:
        if values.get("data") is None:
            raise ConfigError(
                f"There is no account in that {Option('state')}, and a new one needs its data named.\n"
                "Check the folder's name, or give the data, as in walkfold paper step prices.csv --state DIR."
            )
        return PaperConfig.parse((_AT_ALPACA if values.get("broker") == "alpaca" else {}) | values)
    kept = stored["options"]
    if file:
        kept = {name: kept[name] for name in (*_SETTLED, *_FREE) if name in kept}
    # What the account or a file says of adjustment, and the account of real moves, was said of earlier bars.
    values["adjusted"] = None if is_default(given.get("adjusted")) else given["adjusted"]
    splits = {key: ratio for key, ratio in kept.get("splits", {}).items() if ratio != 1}
    if values.get("splits"):
        splits |= PaperConfig.check_all("splits", [values["splits"]])[0]
    elif "splits" in values:
        splits = {}
    values["splits"] = splits or None
    stale = not_applying(kept | values)
    refuse_objects({name: value for name, value in kept.items() if name not in (*stale, *values)})
    return PaperConfig.parse({name: value for name, value in kept.items() if name not in stale} | values)


def for_reading(stored: dict[str, Any]) -> PaperConfig:
    """Return options that keep the same books without any of the user's code, which may not be at hand."""
    options = stored["options"]
    if not MODELS.part(options["model"]).trades_spread:
        options = {name: value for name, value in options.items() if name not in MODELS.options} | {"model": "naive"}
    tied_to_code = ("cv", *SPLITTERS.options, "select", "refit", "refit_shift", "signal", *SIGNALS.options)
    plain = {name: value for name, value in options.items() if name not in tied_to_code}
    return PaperConfig.parse(plain | ({"data": ()} if holds_object(options["data"]) else {}))


def changes(stored: dict[str, Any], config: PaperConfig) -> list[str]:
    """List what differs from the account's record, and refuse it unless that is meant and possible."""
    record = config.record()
    old, new = stored["options"], record["options"]
    without_effect = {*_FREE, *not_applying(old)}
    names = [name for name in {**old, **new} if name not in without_effect and old.get(name) != new.get(name)]
    found = [f"{name} from {old.get(name, 'unset')} to {new.get(name, 'unset')}" for name in names]
    if not found and record["code"] != stored["code"]:
        found.append("the code of its model, schedule, splitter or signal")
    if set(names) & set(_FIXED) or MODELS.part(old["model"]).trades_spread != config.trades_spread:
        raise ConfigError(
            f"The options have changed: {'; '.join(found)}.\nThat needs a new account: name a new {Option('state')}."
        )
    if found and not config.accept_changes:
        raise ConfigError(
            f"The options have changed since the account opened: {'; '.join(found)}.\n"
            f"Change that back, or pass {Option('accept_changes', True)} once to carry on with it."
        )
    return found


def keep_contracts(stored: dict[str, Any], config: PaperConfig, symbols: list[str]) -> None:
    """Refuse a change in what one unit of a symbol is, which would falsify its books."""
    earlier = AccountOptions.parse({name: stored["options"].get(name) for name in ("multiplier", "margin")})
    for symbol in symbols:
        old, new = (Instrument.of(options, symbol) for options in (earlier, config))
        if (old.multiplier, old.is_future) != (new.multiplier, new.is_future):
            raise ConfigError(
                f"The contract of {symbol} has changed. That needs a new account: name a new {Option('state')}."
            )
