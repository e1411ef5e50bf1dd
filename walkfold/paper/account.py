"""A paper account, as the command line and Python use it."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from walkfold.config import (
    AccountOptions,
    DataOptions,
    ForecastOptions,
    OwnStrategyOption,
    PaperOptions,
    PollOptions,
    SignalOptions,
    SourceOptions,
    collect,
    holds_object,
    takes,
    to_record,
)
from walkfold.errors import ConfigError, DataError, Option, WalkfoldError
from walkfold.features.costs import with_quoted_costs
from walkfold.features.market import with_features
from walkfold.feeds import MarketData
from walkfold.feeds.downloading.downloads import RateLimited
from walkfold.feeds.times import iso_time, moment_span, wall_times
from walkfold.paper import commands
from walkfold.paper.alpaca import Stopped
from walkfold.paper.closing import Source, closed_bars
from walkfold.paper.daily import Outcome, attend, events_to_show
from walkfold.paper.difference import Difference
from walkfold.paper.export import to_result
from walkfold.paper.features import with_features_of_open_account
from walkfold.paper.formats import ACCOUNT
from walkfold.paper.journal import Journal
from walkfold.paper.new_bars import as_journalled
from walkfold.paper.overview import overview_table
from walkfold.paper.settings import PaperConfig, resolve_config
from walkfold.paper.status import AccountStatus, seconds_until_due
from walkfold.paper.tickers import follow_tickers
from walkfold.paper.trader import Trader
from walkfold.paper.trouble import trouble_of
from walkfold.paper.vetting import Vetting
from walkfold.result import Result
from walkfold.utils import clock as clocks
from walkfold.utils.database import migrate, open_database, up_to_date

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from walkfold.config import keywords

logger = logging.getLogger("walkfold")

_REPLAYED_BARS = 250
# One lock is held while the journal is written. The other is held by a `step` or a whole `run`, asleep or not.
_WRITE_LOCK = "account.lock"
_STEP_LOCK = "step.lock"
_WRITE_WAIT_SECONDS = 60
# In seconds. Backing off ends at a bar's length, kept within these two.
_MIN_BACKOFF_LIMIT = 900.0
_MAX_BACKOFF_LIMIT = 3600.0
# Keeps the power of two finite through a long outage.
_MAX_DOUBLINGS = 30
_File = str | PathLike[str] | None


class PaperAccount:
    """A paper trading account, which trades a model, weights or a strategy forward as new bars close.

    It lives in the folder `state`, and opens at its first step.

    `step`, `run` and `diff` take the data and the options of ``walkfold paper step``. Once the account is open they may
    be left out, except that a new process must be given any Python objects again.

    Parameters
    ----------
    state : path
        The folder for its SQLite file and its locks.
    clock : Clock, optional
        By default, the real one.

    Attributes
    ----------
    file : pathlib.Path
        The SQLite file that journals its bars, decisions, orders and fills.
    """

    def __init__(self, state: str | PathLike[str], clock: clocks.Clock | None = None) -> None:
        self.file = Path(state).expanduser() / "account.sqlite"
        self._clock = clock
        self._objects: dict[str, Any] = {}

    @property
    def is_open(self) -> bool:
        """Whether a step has opened the account."""
        if not self._has_file:
            return False
        with open_database(self.file, ACCOUNT, reading=True) as connection:
            return not Journal(connection).is_empty

    @property
    def _has_file(self) -> bool:
        try:
            return self.file.stat().st_size > 0
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise ConfigError(
                f"Cannot look in {self.file.parent}: {error.strerror}. Check {Option('state')}."
            ) from error

    @takes(DataOptions, PaperOptions, OwnStrategyOption, SourceOptions, ForecastOptions, SignalOptions, AccountOptions)
    def step(
        self, data: Any = None, *, config: _File = None, **options: Unpack["keywords.Step"]
    ) -> AccountStatus | None:
        """Handle every bar that has closed since the last step, and send the orders that follow.

        If the data or the broker fails, that is journalled and sent to `on_event` before it is raised.

        Parameters
        ----------
        data : DataFrame, Series, Bars, path or str, optional
            The prices. An open account remembers a path or a ticker.
        config : path, optional
            A TOML file of options. Those given as arguments override it.

        Returns
        -------
        AccountStatus or None
            It has what happened in ``new_events``, and why the account needs attention in ``trouble``. None while
            `start` is still ahead.
        """
        return self._step({"data": data, "config": config, **options}, raises=WalkfoldError)

    def step_or_report(self, options: Mapping[str, Any]) -> AccountStatus | None:
        """Step as the command line does: a failure of the data or the broker is returned as trouble, and not raised.

        Parameters
        ----------
        options : mapping
            By name, with ``data`` and ``config`` among them.
        """
        return self._step(options, raises=ConfigError)

    def _step(self, options: Mapping[str, Any], raises: type[WalkfoldError]) -> AccountStatus | None:
        overrides = self._with_objects(None, options)
        config = overrides.pop("config", None)
        self._check_opening(config, overrides)
        with self._writing(is_stepping=True) as (journal, _):
            trader, error = _read_and_step(journal, _settings(journal, config, overrides), self.file.parent)
            if isinstance(error, raises):
                raise error
            return AccountStatus.of(trader, events_to_show(journal)) if trader else None

    @takes(
        DataOptions,
        PaperOptions,
        PollOptions,
        OwnStrategyOption,
        SourceOptions,
        ForecastOptions,
        SignalOptions,
        AccountOptions,
    )
    def run(
        self,
        data: Any = None,
        *,
        config: _File = None,
        stop: threading.Event | None = None,
        **options: Unpack["keywords.Run"],
    ) -> None:
        """Step whenever a bar is due, through outages, until `stop` is set or a `replay` has reached the end.

        Between its steps, another process or thread may call `close`, `deposit` and `resume`, but not `step` or `run`.

        Parameters
        ----------
        data : DataFrame, Series, Bars, path or str, optional
            The prices. An open account remembers a path or a ticker.
        config : path, optional
            A TOML file of options. Those given as arguments override it.
        stop : threading.Event, optional
            Set it from another thread. The step in hand is finished first.
        """
        self.run_until(stop or threading.Event(), {"data": data, "config": config, **options})

    def run_until(self, stop: threading.Event, options: Mapping[str, Any]) -> None:
        """Do as `run`, with the options in a mapping. A pair needs this for its ``stop``, a name that `run` has taken.

        Parameters
        ----------
        stop : threading.Event
            Ends the run once it is set. The step in hand is finished first.
        options : mapping
            By name, with ``data`` and ``config`` among them.
        """
        overrides = self._with_objects(None, options)
        config = overrides.pop("config", None)
        polling = PollOptions.parse({name: overrides.pop(name, None) for name in PollOptions.declared()})
        self._check_opening(config, overrides)
        with self._writing(is_stepping=True) as (journal, write_lock):
            sleep = partial(_sleep_unlocked, write_lock, stop)
            if polling.replay:
                _replay(journal, config, overrides, self.file.parent, polling.replay, sleep, stop)
                return
            pacing = _Pacing(polling.poll)
            while not stop.is_set():
                settings = _settings(journal, config, overrides)
                trader, pause = _poll(journal, settings, self.file.parent, pacing)
                if trader:
                    # These answer for the options and bars of one step, and must not wave later ones through.
                    overrides |= {"accept_changes": None, "adjusted": None, "splits": None}
                sleep(pause)

    def status(self) -> AccountStatus:
        """Return where the account stands, any trouble, and its record beside its backtest. Nothing is written."""
        with self._reading() as journal:
            return AccountStatus.of(self._trader(journal))

    def result(self, benchmark: Any = None) -> Result:
        """Return the journal as the result of a run. Saving that is what ``walkfold paper export`` does.

        Parameters
        ----------
        benchmark : source of data, optional
            Prices to compare with. By default, buy and hold of the symbols.
        """
        with self._reading() as journal:
            return to_result(self._started_trader(journal), benchmark)

    @takes(DataOptions, PaperOptions, OwnStrategyOption, SourceOptions, ForecastOptions, SignalOptions, AccountOptions)
    def diff(self, data: Any = None, **options: Unpack["keywords.Diff"]) -> Difference:
        """Backtest the same options, and split the difference in equity by its cause.

        Parameters
        ----------
        data : DataFrame, Series, Bars, path or str, optional
            The prices. An open account remembers a path or a ticker.

        Returns
        -------
        Difference
            The final equity of each, and what data revisions, slippage, missed orders and the like add to the first.
        """
        with self._reading() as journal:
            trader = self._started_trader(journal)
            splits = {"splits": trader.facts["options"].get("splits")}
            overrides = splits | self._with_objects(data, options)
            trader.config = _settings(journal, None, overrides)
            source = closed_bars(trader.config, journal.state(), check_jumps=False)
            return Difference.of(trader, as_journalled(trader, source.market))

    def close(self, symbol: str | None = None) -> None:
        """Close positions at the next fill, and stay out until `resume`.

        Parameters
        ----------
        symbol : str, optional
            By default, every symbol. Either leg of a pair closes both.
        """
        self._require_account()
        with self._writing() as (journal, _):
            follow_tickers(journal)
            commands.close(self._started_trader(journal), symbol)

    def deposit(self, amount: float) -> None:
        """Add or withdraw cash, which is neither a gain nor a drawdown. The next close books it and sizes for it.

        Parameters
        ----------
        amount : float
            In the account's currency, negative to withdraw.
        """
        self._require_account()
        with self._writing() as (journal, _):
            commands.deposit(self._started_trader(journal), amount)

    def resume(self) -> None:
        """Trade again after the drawdown stop or `close`, and adopt Alpaca's positions if they differ."""
        self._require_account()
        with self._writing() as (journal, _):
            follow_tickers(journal)
            commands.resume(self._trader(journal))

    @classmethod
    def overview(cls, states: Iterable[str | PathLike[str]], clock: clocks.Clock | None = None) -> pd.DataFrame:
        """Return one row for each of several accounts, as ``walkfold paper status DIR DIR ...`` shows.

        An account that cannot be read has the reason in its ``error``.

        Parameters
        ----------
        states : iterable of path
            Their folders, which become the index.
        clock : Clock, optional
            By default, the real one.
        """
        statuses: dict[str, AccountStatus | WalkfoldError] = {}
        for state in states:
            try:
                statuses[str(state)] = cls(state, clock).status()
            except WalkfoldError as error:
                statuses[str(state)] = error
        return overview_table(statuses)

    def _require_account(self, has_state: bool = True) -> None:
        if not (has_state and self._has_file):
            raise ConfigError(f"There is no account in {self.file.parent}. Open one with walkfold paper step.")

    def _check_opening(self, config: _File, overrides: dict[str, Any]) -> None:
        """Validate the options of a new account before anything is created for it."""
        if self._has_file:
            return
        resolve_config(None, config, overrides)
        if overrides.get("start") is None:
            start = collect([PaperConfig], config, {}).get("start")
            if start:
                logger.info("The start in %s, %s, is a backtest's. To replay from there, pass --start.", config, start)
        if self.file.exists():
            logger.warning("%s is empty, so a new account opens in it.", self.file)

    def _with_objects(self, data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """Add the Python objects of earlier calls, which the file cannot keep, and remember those of this one."""
        passed = {name: value for name, value in {"data": data, **options}.items() if value is not None}
        overrides = self._objects | passed
        self._objects = {name: value for name, value in overrides.items() if _is_object(name, value)}
        return overrides

    def _trader(self, journal: Journal) -> Trader:
        state = journal.state() or {}
        self._require_account(has_state=bool(state))
        return Trader.without_models(journal, state)

    def _started_trader(self, journal: Journal) -> Trader:
        trader = self._trader(journal)
        if not trader.stored["policy"]["started"]:
            raise DataError(
                f"The account in {self.file.parent} has made no decision yet, since it waits for a symbol that lags.\n"
                "Step it again later."
            )
        return trader

    @contextmanager
    def _reading(self) -> Iterator[Journal]:
        """Yield the journal in the current format, without changing the file or taking its lock."""
        self._require_account()
        with (
            clocks.using(self._clock or clocks.current()),
            open_database(self.file, ACCOUNT, reading=True) as file,
            up_to_date(file, ACCOUNT) as current,
        ):
            # One read transaction, so that a step in another process cannot change the journal midway.
            current.execute("BEGIN")
            yield Journal(current)

    @contextmanager
    def _writing(self, is_stepping: bool = False) -> Iterator[tuple[Journal, "BaseFileLock"]]:
        """Yield the journal, checked for damage and migrated to the current format, and the write lock that is held.

        Only one process steps an account, so another is refused at once. A command waits for the step in hand.
        """
        folder = self.file.parent
        with ExitStack() as stack:
            stack.enter_context(clocks.using(self._clock or clocks.current()))
            connection = stack.enter_context(open_database(self.file, ACCOUNT))
            if is_stepping:
                stack.enter_context(_locked(folder / _STEP_LOCK, wait_seconds=0))
            write_lock = stack.enter_context(_locked(folder / _WRITE_LOCK, _WRITE_WAIT_SECONDS))
            journal = Journal(connection)
            journal.check()
            migrate(connection, ACCOUNT)
            journal.write_ahead()
            yield journal, write_lock


@contextmanager
def _locked(file: Path, wait_seconds: float) -> Iterator["BaseFileLock"]:
    from filelock import FileLock, Timeout

    lock = FileLock(file)
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise ConfigError(
            f"Another process is using the account in {file.parent}. Wait until its step is done or, if it is "
            "walkfold paper run, stop it with Ctrl-C."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot lock {error.filename}: {error.strerror}. Check its permissions.") from error
    try:
        yield lock
    finally:
        lock.release()


def _sleep_unlocked(write_lock: "BaseFileLock", stop: threading.Event, seconds: float) -> None:
    """Let the operator's commands in between two steps. That is safe, since each step starts from the journal."""
    write_lock.release()
    clocks.current().sleep(seconds, stop)
    write_lock.acquire()


def _is_object(name: str, value: Any) -> bool:
    """Tell whether an option's value is one that the file cannot keep. A bad one is left for validation to explain."""
    if isinstance(value, str | int | float) or name not in PaperConfig.declared():
        return False
    try:
        [parsed] = PaperConfig.check_all(name, [value])
    except ConfigError:
        return False
    return holds_object(to_record({name: parsed}))


def _settings(journal: Journal, file: _File, overrides: dict[str, Any]) -> PaperConfig:
    state = journal.state()
    stored = state["facts"] if state else None
    return resolve_config(stored, file, overrides)


def _read_and_step(journal: Journal, config: PaperConfig, folder: Path, is_polling: bool = False) -> Outcome:
    def read() -> Source:
        follow_tickers(journal)
        return closed_bars(config, journal.state())

    return attend(journal, config, read, folder, is_polling)


def _log_events(outcome: Outcome) -> None:
    """Show a step's events where no status is printed, and why they could not be sent."""
    if outcome.trader is None:
        return
    for event in events_to_show(outcome.trader.journal):
        # These were logged as they happened.
        if event.kind not in ("note", "unfilled"):
            logger.info("%s", event.message)
    for trouble in trouble_of(outcome.trader):
        if trouble.kind == "on-event":
            logger.warning("%s", trouble.message)


@dataclass
class _Pacing:
    """How many seconds to wait between polls of the data.

    The wait runs until the calendar has something due. Failing that it is `poll`, with exponential backoff while
    downloads bring nothing new.
    """

    poll: float
    frontier: int | None = None
    backoff_limit: float = _MAX_BACKOFF_LIMIT
    misses: int = 0

    def after_step(self, trader: Trader) -> float:
        if trader.frontier != self.frontier:
            self.frontier = trader.frontier
            self.misses = 0
        bar_seconds = trader.facts["step"] / 1e9
        self.backoff_limit = min(max(bar_seconds, _MIN_BACKOFF_LIMIT), _MAX_BACKOFF_LIMIT)
        until_due = seconds_until_due(trader)
        if until_due is None:
            return self.after_miss(trader.config)
        self.misses = 0
        return until_due

    def after_miss(self, config: PaperConfig) -> float:
        backoff = min(self.poll * 2.0 ** min(self.misses, _MAX_DOUBLINGS), self.backoff_limit)
        # Only vendors limit requests, so a file is polled at a steady rate.
        if config.tickers:
            self.misses += 1
        return max(backoff, self.poll)


def _poll(journal: Journal, config: PaperConfig, folder: Path, pacing: _Pacing) -> tuple[Trader | None, float]:
    """Step once, and say how long to sleep. An open account outlasts a source or broker that fails."""
    outcome = _read_and_step(journal, config, folder, is_polling=True)
    _log_events(outcome)
    trader, error = outcome
    if error:
        if not isinstance(error, DataError | Stopped):
            raise error
        pause = pacing.after_miss(config)
        if isinstance(error, RateLimited):
            pause = max(pause, error.wait)
        logger.warning("%s\nTrying again in %g seconds.", error.with_flags, pause)
        return None, pause
    pause = pacing.after_miss(config) if trader is None else pacing.after_step(trader)
    if pause > _MAX_BACKOFF_LIMIT:
        logger.info("Nothing is due for %.1f hours.", pause / 3600)
    return trader, pause


def _replay(
    journal: Journal,
    file: _File,
    overrides: dict[str, Any],
    folder: Path,
    speed: float,
    sleep: Callable[[float], None],
    stop: threading.Event,
) -> None:
    """Feed an account old bars as if they were closing now, at `speed` bars a second.

    The clock says how many bars are out, so a slow step is followed by one that takes several.
    """
    config = _settings(journal, file, overrides)
    state = journal.state()
    if config.broker != "simulated":
        raise ConfigError(
            f"{Option('replay')} feeds old bars, which must not reach an outside broker. Leave one of them out."
        )
    market, vetting = closed_bars(config, state)
    # Features are point-in-time, so they are made once. A part of the bars may lack a symbol that a table names.
    if state is None:
        market = with_features(with_quoted_costs(config, market), market)
    else:
        market = with_features_of_open_account(journal, config, market)
    default_length = min(_REPLAYED_BARS, len(market) // 2)
    start = config.start or iso_time(market.times[-default_length], market.daily)
    already_fed = _bars_before_replay(market, start, state)

    clock = clocks.current()
    began = clock.now()
    fed = 0
    while not stop.is_set() and fed < len(market):
        elapsed = (clock.now() - began).total_seconds()
        fed = min(already_fed + int(elapsed * speed), len(market))
        is_last = fed == len(market)
        # What the checks found concerns the newest bars, so it is held back until they are fed.
        checks = vetting if is_last else Vetting(config, vetting.has_several_symbols)
        newest = market.times[max(fed, 1) - 1]
        read = partial(Source, market.until(newest), checks)
        settings = _settings(journal, file, overrides | {"start": start})
        outcome = attend(journal, settings, read, folder, is_polling=True)
        _log_events(outcome)
        if outcome.error:
            raise outcome.error

        elapsed = (clock.now() - began).total_seconds()
        until_next = (fed + 1 - already_fed) / speed - elapsed
        sleep(0 if is_last else max(until_next, 0))


def _bars_before_replay(market: MarketData, start: str, state: dict[str, Any] | None) -> int:
    """Count the bars that a replay begins with: those that an open account has handled, or those before the start."""
    opening, _ = moment_span(start, market.times.tz, market.daily)
    if not state:
        return int(wall_times(market.times).searchsorted(opening))
    frontier = max(member["last"] or 0 for member in state["symbols"])
    return int(market.times.as_unit("ns").asi8.searchsorted(frontier)) + 1
