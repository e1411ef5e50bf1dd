"""The options of a run, in the order of its stages. The command line and the strategies' params are made from these."""

import re
from functools import partial
from itertools import chain
from numbers import Number
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import PlainValidator, model_validator

from walkfold.config.base import Options, flag, is_repeatable, option
from walkfold.config.parts import (
    ALLOCATIONS,
    MODELS,
    SIGNALS,
    SLOTS,
    SOURCES,
    SPLITTERS,
    Part,
    not_applying,
    parts_in_use,
    with_defaults,
)
from walkfold.config.references import split_source
from walkfold.config.values import (
    DATE_LENGTH,
    Order,
    Span,
    is_name,
    name_or_own,
    parse_band,
    parse_columns,
    parse_cooldown,
    parse_delay,
    parse_drop,
    parse_encoding,
    parse_features,
    parse_hedges,
    parse_models,
    parse_moment,
    parse_order,
    parse_params,
    parse_patience,
    parse_range,
    parse_rate,
    parse_rebalance,
    parse_refit,
    parse_resample,
    parse_seasonal,
    parse_sizer,
    parse_splits,
    parse_strategy,
    parse_symbols,
    parse_weights,
    parse_zone,
    per_symbol,
)
from walkfold.errors import ConfigError, Option, suggestion

Moment = Annotated[str | None, PlainValidator(parse_moment)]
Rate = Annotated[Any, PlainValidator(parse_rate)]
RateUnits = Literal["yearly-percent", "yearly-fraction", "percent-per-period", "fraction-per-period"]
Fraction = Annotated[Any, per_symbol(float, gt=0, lt=1)]
Amount = Annotated[Any, per_symbol(float, gt=0, le=1e12)]
Charge = Annotated[Any, per_symbol(float, ge=0, le=1e6)]


VENDORS = ("yahoo:", "alpaca:", "ccxt:")
"""What a source begins with if it is fetched by ticker."""


MOST_BPS = {"slippage_bps": 1000, "borrow_bps": 100_000}
"""The costs that may change with time, each with its limit."""
HALF_SPREAD = "half_spread"
"""The column, in basis points, that bars get when their prices are midway between a bid and an ask."""


class DataOptions(Options):
    """Data"""

    growing: ClassVar[bool] = False
    """Whether the source is still being written, so that its last line may be unfinished and a repeat is an update."""

    untraded: ClassVar[bool] = False
    """Whether the source holds inputs, so that each numeric column of a table that is not of prices is a series."""

    headed: ClassVar[bool] = False
    """Whether the first row of a table is known to be its header, even if it looks like data."""

    data: Any = option(
        "demo",
        "DATA",
        "Prices: files, folders, demo, yahoo:TICKER, alpaca:TICKER, ccxt:EXCHANGE:PAIR, or your own source as "
        "path.py:name. A new paper account must name its data.",
    )
    symbols: Annotated[tuple[str, ...] | None, PlainValidator(parse_symbols)] = option(
        None, "A,B", "The symbols to take from data that holds several."
    )
    sheet: str | None = option(None, "NAME", "The one sheet to read from a workbook.")
    since: Moment = option(None, "DATE", "Drop bars before this date or time.")
    until: Moment = option(None, "DATE", "Drop bars after this date or time.")
    columns: Annotated[dict[str, str] | None, PlainValidator(parse_columns)] = option(
        None,
        "ROLE=NAME",
        "Which column is the date, time, symbol, open, high, low, close, adj_close, volume, dividend or split, by "
        "name or number, as in date=Tag,close=5.",
        repeatable=True,
    )
    values: Literal["prices", "returns", "percent"] | None = option(
        None, "KIND", "What the numbers are: prices (default), or simple returns as fractions (returns) or in percent."
    )
    date_format: str | None = option(
        None, "FORMAT", "day-first, month-first, year-first, republic (of China), or a pattern such as %d/%m/%Y."
    )
    decimal: Literal[".", ","] | None = option(None, "MARK", "The decimal mark: a point or a comma.")
    encoding: Annotated[str | None, PlainValidator(parse_encoding)] = option(
        None, "NAME", "The text files' encoding, such as cp1252 or shift-jis. Default: detected."
    )
    tz: Annotated[str | None, PlainValidator(parse_zone)] = option(
        None, "ZONE", "The market's time zone, such as Asia/Tokyo. Times with an offset are converted to it."
    )
    splits: Annotated[dict[str, float] | None, PlainValidator(parse_splits)] = option(
        None,
        "DATE=RATIO",
        "Adjust for a split, as in 2024-10-28=2:1 or SYMBOL@2024-10-28=1:10. A ratio of 1 confirms that the day's "
        "jump is real.",
        repeatable=True,
    )
    drop: Annotated[tuple[str, ...] | None, PlainValidator(parse_drop)] = option(
        None,
        "DATE",
        "Leave out the bars of a date or time, as in 2024-10-28 or SYMBOL@2024-10-28T14:30.",
        repeatable=True,
    )
    adjusted: bool = option(
        False, "", "The prices are already adjusted for splits, so do not stop at a jump that looks like one."
    )
    resample: Annotated[Span | None, PlainValidator(parse_resample)] = option(
        None, "SPAN", "Merge into coarser bars, such as 5min, 1h, 1d, 1w or 3mo."
    )
    interval: (
        Literal["1m", "2m", "5m", "15m", "30m", "60m", "90m", "1h", "4h", "1d", "5d", "1wk", "1mo", "3mo"] | None
    ) = option(None, "BAR", "The length of downloaded bars: 1m to 90m, 1h, 4h, 1d (default), 5d, 1wk, 1mo or 3mo.")

    @property
    def holds_returns(self) -> bool:
        """Whether the numbers are returns, in either unit."""
        return self.values in ("returns", "percent")

    @property
    def tickers(self) -> list[str]:
        """The sources, if all of them are fetched by ticker."""
        return _tickers(self.data)

    @property
    def takes_interval(self) -> bool:
        """Whether the data, the inputs or the benchmark are fetched by ticker."""
        return any(_tickers(getattr(self, name, None)) for name in ("data", "inputs", "benchmark"))

    def at_interval_of(self, other: Any) -> Self:
        """Return these options with the `interval` of some others, if these fetch by ticker."""
        if not self.tickers:
            return self
        return self.model_copy(update={"interval": getattr(other, "interval", None)})

    def each_source(self) -> list[tuple[Any, Self]]:
        """Return each source with its options: these, overridden by any that were written after its name."""
        # A list of numbers is one series, not a list of sources.
        is_several = isinstance(self.data, list | tuple) and not any(isinstance(item, Number) for item in self.data)
        entries = self.data if is_several else [self.data]
        sources = []
        for source, flags in map(split_source, entries):
            options = self.model_copy(update=_parse_source_flags(source, flags)) if flags else self
            sources.append((source, options))
        return sources


def _parse_source_flags(source: Any, flags: str) -> dict[str, Any]:
    """Parse the options for reading that follow a source's name. A value runs to the next flag, and needs no quotes."""
    fields = {name: field for name, field in DataOptions.declared().items() if name != "data"}
    values: dict[str, Any] = {}
    _, *settings = re.split(r"(?:^| +)--(?=[a-z])", flags)
    for setting in settings:
        # The added space gives a switch an empty value.
        written, value = re.split(r"[ =]", setting + " ", maxsplit=1)
        name = written.replace("-", "_")
        value = value.strip().strip("\"'")
        if name not in fields:
            hint = suggestion(flag(name), map(flag, fields))
            raise ConfigError(f"{source}: {written} is no option for reading data, so it cannot follow a name.{hint}")
        if is_repeatable(fields[name]):
            values.setdefault(name, []).append(value)
        else:
            values[name] = value or True
    parsed = DataOptions.parse(values)
    return {name: getattr(parsed, name) for name in values}


def _tickers(data: Any) -> list[str]:
    """Return the names of some sources if all are fetched by ticker, and otherwise none."""
    sources = data if isinstance(data, list | tuple) else [data]
    names = [name for name, _ in map(split_source, sources)]
    if all(isinstance(name, str) and name.startswith(VENDORS) for name in names):
        return names
    return []


class _ChoosingParts(Options):
    """A group in which some options are slots: each chooses a part, such as the model or the signal."""

    @property
    def parts(self) -> dict[str, Part]:
        """The part in each of its slots."""
        choices = {name: getattr(self, name) for name in SLOTS if name in type(self).model_fields}
        return parts_in_use(choices | self.sources, choices)

    @property
    def sources(self) -> dict[str, Any]:
        """The `weights` or the `forecasts` that stand in for a model, by the option's name."""
        values = {name: getattr(self, name, None) for name in SOURCES}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def has_own_allocation(self) -> bool:
        """Whether a function of the user's shares the account out."""
        return self.parts.get("allocation") is ALLOCATIONS.own

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults_of_parts(cls, values: dict[str, Any]) -> dict[str, Any]:
        return with_defaults(values, SLOTS.keys() & cls.model_fields.keys())


class SourceOptions(_ChoosingParts):
    """In place of a model"""

    weights: Annotated[Any, PlainValidator(parse_weights)] = option(
        None,
        "TABLE",
        "Trade these target weights: a fixed mix such as SPY=0.6,TLT=0.4, a table of dates by symbols, or a function "
        "or portfolio estimator as path.py:name.",
    )
    forecasts: Any = option(
        None, "TABLE", "Trade these expected log returns over --ahead bars: a table, or a function as path.py:name."
    )


class ForecastOptions(_ChoosingParts):
    """Model and validation"""

    model: Annotated[Any, PlainValidator(name_or_own(*MODELS.built_in))] = option(
        MODELS.default,
        "NAME",
        f"The forecasting model: {', '.join(MODELS.built_in)}, or a predictor or scikit-learn estimator as "
        "module:Name or path.py:Name.",
    )
    on: Literal["returns", "price"] = option(
        "returns", "SERIES", "The series to model: returns (log returns) or price."
    )
    lags: Annotated[tuple[int, ...] | None, PlainValidator(partial(parse_range, lowest=0, highest=500))] = option(
        None,
        "N",
        "How many past values a model sees. Give a range to let selection choose, or 0 for none. Default: 1-10 for "
        "ar, else 5.",
    )
    inputs: Any = option(
        None,
        "DATA",
        "Exogenous series, such as the VIX or fundamentals, from any source of data. They are point-in-time, and "
        "never traded.",
        repeatable=True,
    )
    features: Annotated[tuple[Any, ...] | None, PlainValidator(parse_features)] = option(
        None,
        "LIST",
        "What a model sees besides its lags, as NAME[:TRANSFORM[:N]] or path.py:name, such as "
        "vix:change,volume:zscore:20. Default: each input's change.",
        repeatable=True,
    )
    ahead: int | None = option(
        None, "BARS", "The forecast horizon: predict the log return over this many bars. Default: 1.", ge=1, le=1000
    )
    target: Annotated[Any, PlainValidator(name_or_own("return", "relative", "rank"))] = option(
        None,
        "NAME",
        "What a model learns: return (default), relative (less the cross-sectional mean), rank (cross-sectional), or "
        "the labels of a function, as path.py:name.",
    )
    sample_weight: Annotated[Any, PlainValidator(name_or_own("inverse-variance"))] = option(
        None,
        "NAME",
        "Weights for the training rows: inverse-variance, or a function as path.py:name.",
    )
    universe: Any = option(
        None,
        "TABLE",
        "Point-in-time membership, such as an index's: a table of symbol, start and end, a table of booleans, or a "
        "function as path.py:name.",
    )
    pool: bool | None = option(
        None, "", "Fit one panel model to all symbols. The window and the folds then count dates."
    )
    cross_lags: Annotated[tuple[int, ...] | None, PlainValidator(partial(parse_range, lowest=0, highest=20))] = option(
        None,
        "N",
        "Add this many lags of the other symbols' returns to ar, poly or a regressor. 0-1 lets selection choose.",
    )
    delay: Annotated[int | dict[str, int] | None, PlainValidator(parse_delay)] = option(
        None,
        "[NAME=]PERIODS",
        "The publication lag of an input or another symbol, in its own periods. Use 0 if they close together. "
        "Default: 1 with plain dates, else as the timestamps show.",
        repeatable=True,
    )
    degree: Annotated[tuple[int, ...] | None, PlainValidator(partial(parse_range, lowest=1, highest=10))] = option(
        None, "N", "The polynomial degree of poly or trend: a value or a range. Default: 1-3."
    )
    order: Annotated[Order | None, PlainValidator(parse_order)] = option(
        None, "P,D,Q", "ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."
    )
    seasonal: Annotated[tuple[int, int, int, int] | None, PlainValidator(parse_seasonal)] = option(
        None, "P,D,Q,S", "ARIMA's seasonal orders, and the bars in a season."
    )
    search: Literal["grid", "stepwise"] | None = option(
        None, "NAME", "How ARIMA orders are searched: grid (default) or stepwise."
    )
    params: Annotated[dict[str, Any] | None, PlainValidator(parse_params)] = option(
        None,
        "NAME=A,B",
        "An estimator's hyperparameter grid, simplest first, or the arguments of your own predictor, function or "
        "--strategy.",
        repeatable=True,
    )
    members: Annotated[tuple[dict[str, Any], ...] | None, PlainValidator(parse_models)] = option(
        None,
        "LIST",
        'An ensemble\'s models, as in "ar lags=1-4; mean". Default: ar,poly,mean.',
        repeatable=True,
    )
    weighting: Literal["equal", "error"] | None = option(
        None, "RULE", "An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."
    )
    hedge: Annotated[tuple[str, ...] | None, PlainValidator(parse_hedges)] = option(
        None, "LIST", "The estimators of the hedge ratio that pairs chooses from. Default: static,rolling,random-walk."
    )
    entry: float | None = option(None, "Z", "The spread's z-score at which a pair is opened. Default: 2.", gt=0)
    exit: float | None = option(None, "Z", "The z-score at which a pair takes its profit. Default: 0.5.")
    stop: float | None = option(None, "Z", "The z-score at which a pair is stopped out. Default: 4.", gt=0)
    select: Literal["cv", "cv-1se", "aic", "bic"] = option(
        "cv", "RULE", "How hyperparameters are chosen: cv, cv-1se (the one-standard-error rule), aic or bic."
    )
    cv: Annotated[Any, PlainValidator(name_or_own(*SPLITTERS.built_in))] = option(
        SPLITTERS.default, "NAME", f"The cross-validation splitter: {', '.join(SPLITTERS.built_in)}, or module:Name."
    )
    folds: int = option(5, "N", "The number of cross-validation folds, or of random halves.", ge=2, le=1000)
    embargo: int | None = option(
        None,
        "ROWS",
        "The embargo: extra rows that purged folds drop after each test block. Default: 1% of the rows.",
        ge=0,
    )
    held_out: int | None = option(
        None, "N", "How many of the --folds each combinatorial split tests on. Default: 2.", ge=1
    )
    window: int | None = option(
        None,
        "ROWS",
        "The length of the rolling training window. Default: 1000, but at most the rows before --start or else half "
        "of them.",
        ge=2,
    )
    expanding: bool = option(
        False, "", "Use an expanding window of all rows so far. --window then only sets the warm-up."
    )
    refit: Annotated[Any, PlainValidator(parse_refit)] = option(
        None,
        "WHEN",
        "When to refit: a number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule as "
        "path.py:Name. Default: 21, or monthly on bars longer than a day.",
    )
    refit_shift: int = option(
        0, "N", "Shift every refit after the first by this many bars, or by days on a calendar schedule.", ge=0
    )
    start: Moment = option(None, "DATE", "The first bar to trade. Earlier bars are for training and warm-up.")
    bars_per_year: float | None = option(
        None,
        "N",
        "The annualisation factor for volatility and the Sharpe ratio. Default: inferred from the dates.",
        gt=0,
    )
    volatility: Annotated[Any, per_symbol(Literal["ewma", "garch"])] = option(
        None,
        "[SYMBOL=]NAME",
        "The volatility forecast that sizes positions: ewma (default), or garch, which is refitted with the model.",
        repeatable=True,
    )
    seed: int = option(0, "N", "The random seed for splits and models.", ge=0, lt=2**31)
    jobs: int | None = option(None, "N", "Cores to use; results never depend on it. Default: all.", ge=1, le=1024)

    @property
    def trades_spread(self) -> bool:
        """Whether the model holds one symbol against another."""
        return MODELS.part(self.model).trades_spread

    @property
    def has_model(self) -> bool:
        """Whether walkfold makes the forecasts."""
        return not self.sources

    @property
    def walks_together(self) -> bool:
        """Whether all symbols share one walk on the market's clock, and so one window and schedule."""
        return bool(self.pool) or not self.has_model

    @property
    def has_other_target(self) -> bool:
        """Whether the model learns something other than a symbol's own return."""
        return self.target not in (None, "return")

    @property
    def has_own_target(self) -> bool:
        """Whether a function of the user's makes the labels."""
        return self.has_other_target and self.target not in ("relative", "rank")

    @property
    def brings_columns(self) -> bool:
        """Whether some option brings columns that travel with the bars, as features do."""
        is_weighted = self.sample_weight is not None
        has_universe = self.universe is not None
        return not self.has_model or self.has_other_target or is_weighted or has_universe or self.has_own_allocation

    @property
    def bars_ahead(self) -> int:
        """How many bars each forecast covers."""
        return self.ahead or 1

    @property
    def all_features(self) -> tuple[Any, ...] | None:
        """The features of the model and of its members. None stands for the default, which follows from `inputs`."""
        if not self.has_model or "features" not in MODELS.part(self.model).takes:
            return ()
        of_members = [parse_features(member["features"]) for member in self.members or () if "features" in member]
        if self.features is None and not of_members:
            return None if self.inputs is not None else ()
        distinct = {}
        for feature in chain(self.features or (), *of_members):
            # Objects go by identity, since backtrader's lines overload ==.
            key = feature if isinstance(feature, str) else id(feature)
            distinct[key] = feature
        return tuple(distinct.values())

    @property
    def crossed(self) -> bool:
        """Whether the model, or a member of it, sees other symbols' returns."""
        return bool(self.cross_lags) or any("cross_lags" in member for member in self.members or ())

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        """Refuse what a pool, or another target, cannot be combined with."""
        is_regular = isinstance(self.refit, int | None) or self.refit in ("weekly", "monthly", "quarterly", "never")
        of_one_series = {
            Option("on", "price"): self.on == "price",
            "a schedule that reads one symbol's errors": not is_regular,
        }
        if self.has_other_target:
            _refuse_conflicts("target", of_one_series)
        if self.pool:
            unstackable = {
                Option("cross_lags"): self.crossed,
                Option("cv", "loo"): self.cv == "loo",
                Option("model", "pairs"): self.trades_spread,
            }
            _refuse_conflicts("pool", of_one_series | unstackable)
        return self

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        """Refuse a pair's bands out of order, and the options that assume a forecast of returns."""
        if not self.trades_spread or getattr(self, "strategy", None):
            return self
        entry = self.entry or 0
        if not -entry < (self.exit or 0) < entry < (self.stop or 0):
            raise ConfigError(
                f"A pair needs {Option('exit')} below {Option('entry')}, and {Option('entry')} below "
                f"{Option('stop')}. Change one of them."
            )
        if self.bars_ahead > 1:
            raise ConfigError(
                f"{Option('ahead')} does not apply to {Option('model', 'pairs')}, which trades by the spread. "
                "Leave it out."
            )
        if not self.select.startswith("cv"):
            raise ConfigError(f"A hedge is chosen by its net P&L, not by a likelihood. Use {Option('select', 'cv')}.")
        return self


def _refuse_conflicts(name: str, conflicts: dict[Any, bool]) -> None:
    for conflict, is_in_use in conflicts.items():
        if is_in_use:
            raise ConfigError(f"{Option(name)} does not work with {conflict}. Leave one of them out.")


class SignalOptions(_ChoosingParts):
    """Signal and sizing"""

    signal: Annotated[Any, PlainValidator(name_or_own(*SIGNALS.built_in))] = option(
        SIGNALS.default,
        "NAME",
        f"How a forecast becomes a position: {', '.join(SIGNALS.built_in)}, or a function as path.py:name.",
    )
    threshold_bps: Annotated[Any, per_symbol(float, ge=0)] = option(
        None,
        "[SYMBOL=]BPS",
        "How large a forecast must be to change a position, in basis points. Default: the cost of one fill.",
        repeatable=True,
    )
    full_weight_bps: float | None = option(
        None, "BPS", "The forecast at which the proportional signal is fully invested. Default: 20.", gt=0
    )
    target_vol: float | None = option(
        None, "FRACTION", "The annual volatility target of the vol-target signal. Default: 0.1, or 10%.", gt=0, le=2
    )
    target_vol_of: Literal["portfolio", "symbol"] | None = option(
        None,
        "WHAT",
        "Apply the volatility target to the portfolio (default), or to each symbol before it gets its share.",
    )
    fill: Literal["next-open", "next-close", "close"] | None = option(
        None,
        "WHEN",
        "The price at which orders fill: next-open, next-close, or close, which is the deciding bar's own. Default: "
        "next-open where opens are real, else next-close.",
    )
    rebalance: Annotated[int | str | None, PlainValidator(parse_rebalance)] = option(
        None, "WHEN", "When to rebalance: a number of bars, weekly or monthly. Default: on every bar."
    )
    no_trade_band: Annotated[float | str | None, PlainValidator(parse_band)] = option(
        None,
        "FRACTION",
        "Rebalance a position only once it has drifted by this fraction of its target; none waits for a new target. "
        "Default: 0.1, or 0 with --rebalance or --weights.",
    )
    patience: Annotated[int | str | None, PlainValidator(parse_patience)] = option(
        None,
        "BARS",
        "Close a position after this many bars running with an opposite or missing forecast, or never. Default: 10.",
    )
    long_only: bool = option(False, "", "Stay flat instead of going short.")
    allocation: Annotated[Any, PlainValidator(name_or_own(*ALLOCATIONS.built_in))] = option(
        ALLOCATIONS.default,
        "RULE",
        "How symbols share the account: equal, inverse-vol, rank (long the best, short the worst), or a function as "
        "path.py:name.",
    )
    top: int | None = option(None, "N", "How many symbols rank holds on each side. Default: a quarter.", ge=1)
    max_exposure: float = option(
        1.0,
        "X",
        "Cap on gross exposure: longs plus shorts, over equity. --weights are capped only if it is given.",
        gt=0,
        le=100,
    )
    max_weight: float | None = option(
        None, "X", "Cap on one symbol's weight: its position's value over equity.", gt=0, le=100
    )
    max_order: float | None = option(
        None, "AMOUNT", "Cap on one order's value. What is left is ordered on later bars.", gt=0
    )
    drawdown_stop: float | None = option(
        None, "FRACTION", "Close everything and halt at this drawdown; 0.2 is 20%.", gt=0, lt=1
    )
    lot: Annotated[Any, per_symbol(float, ge=1e-9)] = option(
        None,
        "[SYMBOL=]SHARES",
        "The lot size. Default: whole shares, or fractions where a share is over 1% of equity.",
        repeatable=True,
    )
    stop_loss: Fraction = option(
        None, "[SYMBOL=]FRACTION", "Close a position that has lost this much of its entry price.", repeatable=True
    )
    take_profit: Annotated[Any, per_symbol(float, gt=0, le=100)] = option(
        None, "[SYMBOL=]FRACTION", "Close a position that has gained this much of its entry price.", repeatable=True
    )
    trailing_stop: Fraction = option(
        None, "[SYMBOL=]FRACTION", "Close a position that has given back this much of its best close.", repeatable=True
    )
    max_hold: Annotated[Any, per_symbol(int, ge=1, le=10**9)] = option(
        None, "[SYMBOL=]BARS", "Close a position after this many bars.", repeatable=True
    )
    cooldown: Annotated[int | str | None, PlainValidator(parse_cooldown)] = option(
        None,
        "BARS",
        "After a stop, profit target or --max-hold, wait this many closes to re-enter that side; signal waits until "
        "the signal has left it. Default: 1.",
    )


class AccountOptions(Options):
    """Account and costs"""

    cash: float = option(100_000.0, "AMOUNT", "Starting equity.", gt=0, le=1e12)
    commission_bps: Annotated[Any, per_symbol(float, ge=0, le=1000)] = option(
        1.0, "[SYMBOL=]BPS", "Commission, in basis points (0.01%) of each fill's value.", repeatable=True
    )
    slippage_bps: Annotated[Any, per_symbol(float, or_name=True, ge=0, le=MOST_BPS["slippage_bps"])] = option(
        2.0,
        "[SYMBOL=]BPS",
        "Slippage on each fill's price: a number, or the name of a column or an input. With bid and ask prices it is "
        "half the spread.",
        repeatable=True,
    )
    borrow_bps: Annotated[Any, per_symbol(float, or_name=True, ge=0, le=MOST_BPS["borrow_bps"])] = option(
        0.0,
        "[SYMBOL=]BPS",
        "The annual borrow fee on shorts: a number, or the name of a column or an input.",
        repeatable=True,
    )
    fee_per_unit: Charge = option(
        None, "[SYMBOL=]AMOUNT", "A fee for each share or contract, on top of the commission.", repeatable=True
    )
    min_fee: Charge = option(None, "[SYMBOL=]AMOUNT", "The minimum of that fee on one fill.", repeatable=True)
    impact: Annotated[Any, per_symbol(float, ge=0, le=100)] = option(
        None,
        "[SYMBOL=]K",
        "Square-root market impact: extra slippage of K x daily volatility x sqrt(size / mean daily volume).",
        repeatable=True,
    )
    max_volume: Annotated[Any, per_symbol(float, gt=0, le=1)] = option(
        None,
        "[SYMBOL=]FRACTION",
        "Cap on an order's share of a bar's volume. The rest is ordered on later bars.",
        repeatable=True,
    )
    multiplier: Amount = option(
        None,
        "[SYMBOL=]AMOUNT",
        "Trade a future with this contract multiplier: the gain for each point.",
        repeatable=True,
    )
    margin: Amount = option(None, "[SYMBOL=]AMOUNT", "The margin for each contract of a future.", repeatable=True)
    risk_free: Rate = option(
        0.0,
        "RATE",
        "The risk-free rate for Sharpe ratios and alpha: an annual fraction such as 0.02, or a file such as FRED's or "
        "Kenneth French's.",
    )
    cash_rate: Rate = option(
        None, "RATE", "The interest on cash, given as --risk-free is. Each of the two defaults to the other."
    )
    rate_units: Annotated[Any, per_symbol(RateUnits)] = option(
        None,
        "[NAME=]UNITS",
        "The units of a series of rates: yearly-percent, yearly-fraction, percent-per-period or fraction-per-period.",
        repeatable=True,
    )
    loan_bps: float = option(100.0, "BPS", "The annual spread over the cash rate on borrowed cash.", ge=0, le=100_000)

    @model_validator(mode="before")
    @classmethod
    def _fill_risk_free(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Default `risk_free` to `cash_rate`, since interest that no risk-free rate offsets would pass for an edge."""
        if "cash_rate" not in values:
            return values
        return {"risk_free": values["cash_rate"]} | values

    @property
    def cost_names(self) -> set[str]:
        """The columns and inputs that its costs name."""
        names: set[str] = set()
        for value in (self.slippage_bps, self.borrow_bps):
            names.update(filter(is_name, value.values() if isinstance(value, dict) else [value]))
        return names

    @property
    def rate_on_cash(self) -> Any:
        """The `cash_rate`, or its default."""
        return self.risk_free if self.cash_rate is None else self.cash_rate


class BenchmarkOption(Options):
    """Output"""

    benchmark: Any = option(
        None, "DATA", "Prices to compare with, from any source of data. Default: buy and hold of the symbols."
    )


class JsonOption(Options):
    """Output"""

    # pydantic keeps the name `json` for a method of its own.
    json_: bool = option(False, "", "Print only the figures on stdout, as JSON.", alias="json")


class OutputOptions(JsonOption):
    """Output"""

    out: Path | None = option(None, "DIR", "The result folder. Default: a new one under results/.")
    no_report: bool = option(False, "", "Skip report.html and the chart.")


class StoreOption(Options):
    """Output"""

    store: Path | None = option(
        None, "FILE", "The file that counts trials and caches a sweep's cells. Default: results/sweep.sqlite."
    )


class ShiftOptions(Options):
    """Model and validation"""

    shifts: int | None = option(
        None, "N", "Also run with this many other refit days, to measure timing luck.", ge=2, le=100
    )


class EngineOption(Options):
    """Engine"""

    engine: Literal["auto", "backtrader", "ledger"] | None = option(
        None,
        "NAME",
        "What simulates the trading: backtrader, ledger, or auto (default), which compiles the ledger for a big job. "
        "Results are equal.",
    )


class OwnStrategyOption(Options):
    """Your own strategy"""

    strategy: Annotated[Any, PlainValidator(parse_strategy)] = option(
        None, "NAME", "A backtrader strategy to run in place of the model, as path.py, path.py:Name or module:Name."
    )
    sizer: Annotated[Any, PlainValidator(parse_sizer)] = option(
        None,
        "SIZER",
        "The size of a strategy's orders that name none: fixed:N shares, percent:P of the cash, or path.py:Name.",
    )
    setup: Annotated[Any, PlainValidator(name_or_own())] = option(
        None, "NAME", "A function that gets the Cerebro before the run, to resample or add observers, as path.py:name."
    )


class StrategyOptions(SignalOptions, SourceOptions, ForecastOptions):
    """What a strategy decides by. Cash and costs belong to the broker."""

    @property
    def allocation_in_use(self) -> Any:
        """The `allocation`, unless the weights are given or the model brings its own."""
        if self.weights is not None:
            return "given"
        return "spread" if self.trades_spread else self.allocation

    @property
    def uses_threshold(self) -> bool:
        """Whether a forecast must exceed a threshold to move a position."""
        return not any("threshold_bps" in part.replaces for part in self.parts.values())

    @property
    def uses_volatility(self) -> bool:
        """Whether the size of a position may depend on its symbol's volatility."""
        return any("volatility" in part.takes for part in self.parts.values())


class Config(
    OutputOptions,
    BenchmarkOption,
    EngineOption,
    OwnStrategyOption,
    ShiftOptions,
    AccountOptions,
    StrategyOptions,
    DataOptions,
):
    """Every option of a backtest."""

    @property
    def brings_columns(self) -> bool:
        """Whether some option brings columns that travel with the bars, as a cost that changes does."""
        return super().brings_columns or bool(self.cost_names) or self.strategy is not None

    @property
    def given_for_model(self) -> dict[str, Any]:
        """The model, validation, signal and sizing options that were given, other than `params` and `jobs`."""
        names = self.model_fields_set - {"params", "jobs"}
        return {name: value for name, value in self.pick(StrategyOptions).items() if name in names}

    def changed(self, **options: Any) -> Self:
        """Return a validated copy with other values for some options.

        None restores a default. Giving `model` or `signal` also drops the options of the old one.
        """
        current = {
            field.alias or name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if name in self.model_fields_set
        }
        stale: set[str] = set()
        if "model" in options:
            stale |= {*MODELS.options, *SOURCES}
        if "signal" in options:
            stale |= set(SIGNALS.options) - set(ALLOCATIONS.options)
        stale |= not_applying(current | options)
        kept = {name: value for name, value in current.items() if name not in stale}
        return self.parse(kept | options)

    @model_validator(mode="after")
    def _check_own_strategy(self) -> Self:
        for name in ("sizer", "setup"):
            if getattr(self, name) is not None and not self.strategy:
                raise ConfigError(f"{Option(name)} has no effect without a {Option('strategy')}. Leave it out.")
        if self.strategy and self.shifts:
            raise ConfigError(f"{Option('shifts')} does not apply to a {Option('strategy')}. Leave it out.")
        if self.strategy and self.multiplier and not self.margin:
            raise ConfigError(
                f"A {Option('strategy')} needs {Option('margin')} for a future, since backtrader sizes it by that. "
                "Give one."
            )
        if self.strategy and self.engine == "ledger":
            raise ConfigError(
                f"{Option('engine', 'ledger')} cannot run a {Option('strategy')}, which needs backtrader. "
                "Leave one of them out."
            )
        return self

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        for early, late in (("since", "until"), ("start", "until")):
            first = getattr(self, early)
            last = getattr(self, late)
            if not (first and last):
                continue
            # ISO dates sort as text. Compare by the day, or by the month or year if `until` is no more exact.
            precision = min(len(last), DATE_LENGTH)
            if first[:precision] > last[:precision]:
                raise ConfigError(f"{Option(early, first)} is after {Option(late, last)}. Swap or change them.")
        return self
