"""The stepper for one symbol or many: each has its own model, and all share one account."""

import math
from collections.abc import Sequence
from typing import Any

from walkfold.bars import Bar
from walkfold.config import StrategyOptions
from walkfold.errors import ModelError, describe
from walkfold.forecasting.board import Board
from walkfold.forecasting.forecaster import Forecast, Forecaster
from walkfold.forecasting.stepper import Stepper, to_json
from walkfold.panel import Listing
from walkfold.signals import FRESH, OUT, STALE, Book, Outlook, Terms, allocate, limit, make_signal, sharing_of
from walkfold.timing import LAPSE, show_time


class PortfolioStepper(Stepper):
    """Forecast each symbol, turn that into a signal, and share out the account.

    A symbol without a bar for 14 days, and three of its bars, gives up its share until it has one again.

    Attributes
    ----------
    forecasts, stds, volatilities : list of float
        What each symbol's signal saw at its latest bar.
    """

    def __init__(self, options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster]):
        symbols, count = [one.symbol for one in listings], len(listings)
        super().__init__(options, symbols, dict(zip(symbols, forecasters, strict=True)))
        self._members = list(forecasters)
        self._signal, self._sharing = make_signal(options), sharing_of(Terms.of(options))
        self._board = Board(listings, options.delay) if any(one.peers for one in forecasters) else None
        self._book = Book([0.0] * count, [0.0] * count, [0.0] * count)
        self.forecasts, self.stds, self.volatilities = ([math.nan] * count for _ in range(3))
        self._gaps = [0] * count

    def observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        """Bring the forecasts and the status up to date, and list the symbols that have a decision to make."""
        fresh = []
        if self._board:
            self._board.post(bars)
        for i, bar in enumerate(bars):
            forecaster = self._members[i]
            if bar is None:
                self._wait(i, next(filter(None, bars))[0])
                continue
            if forecaster.market.bars and not 0 < self._gaps[i] <= bar[0] - forecaster.market.time:
                self._gaps[i] = bar[0] - forecaster.market.time
            forecast = forecaster.step(*bar, self._board.moves(i) if self._board else ())
            if forecast is not None:
                self.status[i], self.started = FRESH, True
                self.forecasts[i], self.stds[i] = forecast.traded, forecast.std
                self.volatilities[i] = forecaster.volatility
                fresh.append((i, forecast))
        return fresh

    def _wait(self, i: int, now: int) -> None:
        lapsed = now - self._members[i].market.time > max(LAPSE, 3 * self._gaps[i])
        self.status[i] = OUT if lapsed or self.status[i] == OUT else STALE

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        fresh, book = self.observe(bars), self._book
        if halted:
            book.signals[:] = book.weights[:] = [0.0] * len(bars)
        else:
            for i, _ in fresh:
                if math.isfinite(self.forecasts[i]):
                    book.signals[i] = self._ask_signal(i)
            allocate(self._sharing, self.rules, self.status, self.forecasts, self.volatilities, book)
        for i, forecast in fresh:
            self._log(i, self._members[i].market.bars - 1, bars[i], book.weights[i], forecast)
        return list(book.weights)

    def _ask_signal(self, i: int) -> float:
        outlook = Outlook(self.forecasts[i], self.stds[i], self.volatilities[i], self._book.signals[i])
        try:
            weight = float(self._signal(outlook, self.rules))
            if math.isnan(weight):
                why = ", and outlook.std is NaN for this model" if math.isnan(outlook.std) else ""
                raise ModelError(f"it returned NaN{why}. Return outlook.weight to let the weight stand.")
        except Exception as error:
            when = show_time(self._members[i].market.time)
            raise ModelError(f"The signal failed on {when}: {describe(error)}") from error
        return limit(weight, self.rules)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "book": list(map(list, self._book)),
            "outlooks": list(map(to_json, (self.forecasts, self.stds, self.volatilities))),
            "gaps": list(self._gaps),
            "board": self._board and self._board.to_state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._book, self._gaps = Book(*map(list, state["book"])), list(state["gaps"])
        self.forecasts, self.stds, self.volatilities = (
            [math.nan if number is None else number for number in numbers] for numbers in state["outlooks"]
        )
        if self._board:
            self._board.restore(state["board"])
