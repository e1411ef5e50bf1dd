"""An account's options: frozen when it opens, and changed only on purpose."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from walkfold.backtest import repeating_options
from walkfold.config import (
    AccountOptions,
    Config,
    ConfigSource,
    OutputOptions,
    OwnStrategyOption,
    PaperOptions,
    StrategyOptions,
    collect,
    holds_object,
    not_applying,
    refuse_objects,
)
from walkfold.config.base import is_default
from walkfold.config.parts import FOR_ANY_STRATEGY, MODELS, SIGNALS, SOURCES, SPLITTERS
from walkfold.config.references import function_named, load
from walkfold.config.usercode import Code
from walkfold.errors import ConfigError, Option
from walkfold.feeds.downloading import alpaca, crypto, yahoo
from walkfold.portfolio import Instrument

_FOR_RUNS = (*OutputOptions.declared(), "shifts", "benchmark")
# These say how to read or watch the data, and decide nothing.
_FREE = ("until", "splits", "drop", "adjusted", "calendar", "max_stale", "on_event")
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
_FUNCTIONS = (*SOURCES, "universe", "target", "sample_weight", "allocation")
# A change in one of these needs a new account.
_FIXED = ("cash", "broker", "start", "resample", "interval", "tz")
# Alpaca fills at the real open, whatever the data shows.
_AT_ALPACA = {"fill": "next-open"}
# It takes fractions only of some stocks, and never short. A strategy has no lot, and is followed in whole shares.
_WHOLE_SHARES = {"lot": 1}
# At Yahoo, a US ticker is only letters, with perhaps a share class, as in BRK-B.
_US_TICKERS = r"alpaca:.*|yahoo:([A-Za-z, ]|-[A-Ca-c]\b)+"


class PaperConfig(PaperOptions, Config):
    """Every option of a paper account."""

    growing: ClassVar[bool] = True

    @property
    def exchange(self) -> str | None:
        """The calendar in use: the one that was named, or else one that the broker or the tickers imply."""
        if self.calendar:
            return self.calendar
        if self.broker == "alpaca" or any(re.fullmatch(_US_TICKERS, ticker) for ticker in self.tickers):
            return alpaca.CALENDAR
        if self._vendors == {"ccxt"}:
            return crypto.CALENDAR
        return None

    @property
    def _vendors(self) -> set[str]:
        return {ticker.partition(":")[0] for ticker in self.tickers}

    @property
    def publication_delay(self) -> int:
        """How long after its close a bar can first be had, in nanoseconds."""
        is_intraday = (self.interval or "1d").endswith(("m", "h"))
        yahoo_delay = 0 if is_intraday else yahoo.DELAY.value
        delays = {"yahoo": yahoo_delay, "alpaca": alpaca.DELAY, "ccxt": crypto.DELAY}
        return max((int(delays[vendor]) for vendor in self._vendors), default=0)

    @model_validator(mode="after")
    def _check_alpaca(self) -> Self:
        """Refuse the options that only the simulated broker can follow."""
        if self.broker != "alpaca":
            return self
        if self.fill not in (None, "next-open"):
            raise ConfigError(
                f"{Option('fill', self.fill)} can only be simulated: Alpaca fills at the next open. Leave it out."
            )
        if "ccxt" in self._vendors:
            raise ConfigError("Only US stocks can be traded at Alpaca. For crypto, use the simulated broker.")
        for name in ("multiplier", "margin", "max_volume"):
            if getattr(self, name):
                raise ConfigError(f"{Option(name)} is only for the simulated broker. Leave it out, or use that broker.")
        return self

    def as_backtest(self) -> Config:
        given = {name: field for name, field in Config.model_fields.items() if name in self.model_fields_set}
        return Config.parse({field.alias or name: getattr(self, name) for name, field in given.items()})

    def record(self) -> dict[str, Any]:
        """Return what the account keeps: the options, and a digest of any code that they name."""
        options = repeating_options(self)
        options = {name: value for name, value in options.items() if name not in ("until", "accept_changes")}
        return {"options": options, "code": self._code_digest()}

    def _code_digest(self) -> str:
        """Digest the files of the user's code that the options name, so that an edit to one counts as a change."""
        code = Code()
        resolved = code.resolved(self)
        named = [name for name in ("model", "cv", "refit", "signal") if isinstance(getattr(self, name), str)]
        parts = [getattr(resolved, name) for name in named]
        parts += [member["model"] for member in resolved.members or ()]
        if self.strategy is not None:
            parts += [resolved.strategy, resolved.sizer, resolved.setup]
        for function in (*(self.all_features or ()), *(getattr(self, name) for name in _FUNCTIONS)):
            if reference := function_named(function):
                parts.append(load(reference))
        # What is still a text is the name of a built-in part.
        return code.sources([part for part in parts if not isinstance(part, str)])


def resolve_config(stored: dict[str, Any] | None, file: ConfigSource, overrides: Mapping[str, Any]) -> PaperConfig:
    """Return the options for a step: the account's own, overridden by a file's, overridden by those passed directly.

    Parameters
    ----------
    stored : dict or None
        The account's record, as `PaperConfig.record` makes it. None for a new account.
    file : path or None
        A TOML file. It stands for all of the options, so most that it leaves out go back to their defaults.
    """
    values = _requested_options(file, overrides)
    if stored is None:
        if values.get("data") is None:
            raise ConfigError(
                f"There is no account in that {Option('state')}, and a new one needs its data named.\n"
                "Check the folder's name, or give the data, as in walkfold paper step prices.csv --state DIR."
            )
        if values.get("broker") == "alpaca":
            lots = {} if values.get("strategy") else _WHOLE_SHARES
            values = _AT_ALPACA | lots | values
        return PaperConfig.parse(values)

    kept = stored["options"]
    if file:
        kept = {name: kept[name] for name in (*_SETTLED, *_FREE) if name in kept}
    # An `adjusted` in the account or in a file was said of earlier bars, and must not excuse a new jump.
    values["adjusted"] = _explicit_value(overrides, "adjusted")
    values["splits"] = _merged_splits(kept, values)
    inapplicable = not_applying(kept | values)
    kept = {name: value for name, value in kept.items() if name not in inapplicable}
    refuse_objects({name: value for name, value in kept.items() if name not in values})
    return PaperConfig.parse(kept | values)


def _requested_options(file: ConfigSource, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay options over a file's. What is only for a backtest is ignored in the file, and refused among the others."""
    for name in _FOR_RUNS:
        if overrides.get(name) is not None and overrides[name] is not False:
            raise ConfigError(f"{Option(name)} does not apply to paper trading. Leave it out.")
    values = collect([PaperConfig], file, overrides)
    values = {name: value for name, value in values.items() if name not in _FOR_RUNS}
    # A file's dates are those of some backtest. Its `until` would keep an account from ever seeing a new bar, and its
    # `start` would book as the account's own the very history that its options were chosen on.
    values["until"] = _explicit_value(overrides, "until")
    if overrides.get("start") is None:
        values.pop("start", None)
    return values


def _explicit_value(overrides: Mapping[str, Any], name: str) -> Any:
    value = overrides.get(name)
    return None if is_default(value) else value


def _merged_splits(kept: Mapping[str, Any], requested: Mapping[str, Any]) -> dict[str, float] | None:
    """Add the newly declared splits to the account's. Asking for the default forgets them all."""
    if "splits" in requested and not requested["splits"]:
        return None
    # A ratio of 1 vouched for bars that are now in the journal, and must not excuse later ones of the same day.
    splits = {key: ratio for key, ratio in kept.get("splits", {}).items() if ratio != 1}
    if "splits" in requested:
        [declared] = PaperConfig.check_all("splits", [requested["splits"]])
        splits |= declared
    return splits or None


def for_reading(stored: dict[str, Any]) -> PaperConfig:
    """Return options that keep the same books without any of the user's code, which may not be at hand."""
    options = stored["options"]
    if "strategy" in options:
        for_strategy = {*OwnStrategyOption.declared(), *StrategyOptions.declared()} - {*FOR_ANY_STRATEGY}
        options = {name: value for name, value in options.items() if name not in for_strategy}
    if not MODELS.part(options.get("model")).trades_spread:
        options = {name: value for name, value in options.items() if name not in MODELS.options}
        if "model" in options:
            options["model"] = "naive"
    tied_to_code = (
        "cv",
        *SPLITTERS.options,
        "select",
        "refit",
        "refit_shift",
        "signal",
        *SIGNALS.options,
        "allocation",
        "top",
    )
    plain = {name: value for name, value in options.items() if name not in tied_to_code}
    if holds_object(options["data"]):
        plain["data"] = ()
    return PaperConfig.parse(plain)


def check_changes(stored: dict[str, Any], config: PaperConfig) -> dict[str, str]:
    """Describe what differs from the account's record, by option. Refuse it unless that is meant and possible."""
    record = config.record()
    old = stored["options"]
    new = record["options"]
    without_effect = {*_FREE, *not_applying(old)}
    names = [name for name in {**old, **new} if name not in without_effect and old.get(name) != new.get(name)]
    changes = {name: f"{name} from {old.get(name, 'unset')} to {new.get(name, 'unset')}" for name in names}
    if not changes and record["code"] != stored["code"]:
        changes["code"] = "the code of a model, function or strategy"
    described = "; ".join(changes.values())
    is_other_kind = ("strategy" in old) != ("strategy" in new)
    if set(names) & set(_FIXED) or is_other_kind or MODELS.part(old.get("model")).trades_spread != config.trades_spread:
        raise ConfigError(
            f"The options have changed: {described}.\nThat needs a new account: name a new {Option('state')}."
        )
    if changes and not config.accept_changes:
        raise ConfigError(
            f"The options have changed since the account opened: {described}.\n"
            f"Change that back, or pass {Option('accept_changes', True)} once to carry on with it."
        )
    return changes


def check_contracts(stored: dict[str, Any], config: PaperConfig, symbols: list[str]) -> None:
    """Refuse a change in what one unit of a symbol is, which would falsify its books."""
    earlier = AccountOptions.parse({name: stored["options"].get(name) for name in ("multiplier", "margin")})
    for symbol in symbols:
        old = Instrument.of(earlier, symbol)
        new = Instrument.of(config, symbol)
        if (old.multiplier, old.is_future) != (new.multiplier, new.is_future):
            raise ConfigError(
                f"The contract of {symbol} has changed. That needs a new account: name a new {Option('state')}."
            )
