"""A slow reference simulator for daily bars, written from the user docs alone and sharing no code with walkfold.

Forecasts become weights, weights become orders, and orders become fills and equity. The benchmark comes last.
"""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

BPS = 1e-4
TENTH = 0.1  # How far a size, a share or a cap may drift before anything is done about it.
ROUNDING = 1e-9  # Differences below this are floating-point noise.


@dataclass
class Options:
    cash: float = 100_000
    signal: str = "sign"
    threshold_bps: float | None = None
    full_weight_bps: float = 20
    target_vol: float = 0.1
    target_vol_of: str = "portfolio"
    bars_per_year: float | None = None
    patience: int | str = 10
    long_only: bool = False
    allocation: str = "equal"
    top: int | None = None
    rebalance: int | str | None = None
    no_trade_band: float | str | None = None
    cooldown: int | str = 1
    fill: str | None = None
    lot: float | None = None
    max_exposure: float = 1
    max_weight: float = math.inf
    max_order: float | None = None
    drawdown_stop: float | None = None
    stop_loss: float | None = None
    take_profit: float | None = None
    trailing_stop: float | None = None
    max_hold: float = math.inf
    commission_bps: float = 1
    slippage_bps: float = 2
    borrow_bps: float = 0
    fee_per_unit: float = 0
    min_fee: float = 0
    impact: float = 0
    max_volume: float | None = None
    cash_rate: float = 0
    loan_bps: float = 100
    multiplier: dict = field(default_factory=dict)
    margin: dict = field(default_factory=dict)


@dataclass
class Simulation:
    weights: pd.DataFrame
    fills: pd.DataFrame
    positions: pd.DataFrame
    equity: pd.Series
    benchmark: pd.Series


def simulate(frames, forecasts, start=None, **options):
    """Trade each symbol's forecasts on its bars, from `start` on. An option given as None takes its default."""
    options = Options(**{name: value for name, value in options.items() if value is not None})
    markets = [Market(symbol, frame, options) for symbol, frame in frames.items()]
    start = start or min(series.index[0] for series in forecasts.values() if len(series))
    dates = sorted({date for market in markets for date in market.bars if date >= start})
    allocator = Allocator(markets, forecasts, options)
    allocator.admit_absent(start)
    account = Account(markets, dates, options)
    weights = []
    positions = []
    equity = []
    for number, date in enumerate(dates):
        rebalancing = allocator.set_weights(date, number)
        account.trade(date, dates[max(number - 1, 0)])
        if account.halted:
            weights.append(dict.fromkeys(frames, 0.0))
        else:
            weights.append(dict(allocator.weights))
        account.send_orders(date, weights[-1], rebalancing)
        account.settle_ended(date)
        positions.append({holding.symbol: holding.value() for holding in account.holdings if not holding.settled})
        equity.append(account.equity())
    equity = pd.Series(equity, index=dates, dtype=float)
    return Simulation(
        weights=pd.DataFrame(weights, index=dates),
        fills=pd.DataFrame(account.fills, columns=["time", "symbol", "size", "price", "commission", "reason"]),
        positions=pd.DataFrame(positions, index=dates, columns=list(frames)).fillna(0.0).div(equity, axis=0),
        equity=equity,
        benchmark=buy_and_hold(markets, dates, options),
    )


def is_a_tenth_off(value, target):
    return abs(value - target) > TENTH * abs(target)


def whole_lots(size, lot):
    """Round toward zero, without losing a lot to floating-point noise."""
    return np.sign(size) * math.floor(abs(size) / lot + ROUNDING) * lot


def illiquidity(bars):
    """Volatility over the square root of mean volume, both from the bars so far that have volume and a return."""
    usable = bars[(bars["volume"] > 0) & bars["log_return"].notna()]
    variance = (usable["log_return"] ** 2).ewm(span=60).mean()
    return np.sqrt(variance / usable["volume"].ewm(span=60).mean()).reindex(bars.index).ffill().fillna(0.0)


class Market:
    """One symbol's bars, and what it costs to trade. Each bar holds only what is known at its close."""

    def __init__(self, symbol, frame, options):
        self.symbol = symbol
        self.options = options
        self.is_future = symbol in options.multiplier or symbol in options.margin
        self.multiplier = options.multiplier.get(symbol, 1)
        self.margin = options.margin.get(symbol, 0)
        self.dates = frame.index
        bars = frame.reindex(columns=["open", "high", "low", "close", "volume", "raw_close"]).astype(float)
        bars["date"] = self.dates
        bars["high"] = bars["high"].fillna(bars[["open", "close"]].max(axis=1))
        bars["low"] = bars["low"].fillna(bars[["open", "close"]].min(axis=1))
        bars["raw_shares"] = (bars["close"] / bars["raw_close"]).fillna(1.0)  # In one adjusted share.
        if self.is_future:
            bars["raw_shares"] = 1.0
        bars["log_return"] = np.log(bars["close"]).diff()
        bars["volatility"] = np.sqrt((bars["log_return"] ** 2).ewm(span=60).mean()).fillna(0.0)
        bars["illiquidity"] = illiquidity(bars)
        bars["length"] = bars["date"].diff().dt.days.cummin().fillna(1.0)
        raw_close = bars["raw_close"].fillna(bars["close"])
        raw_open = bars["open"] * raw_close / bars["close"]
        repeats = pd.Series(np.isclose(raw_open, raw_close.shift(), rtol=1e-9), bars.index).rolling(20, 1).sum().shift()
        bars["usable_open"] = bars["open"].mask(repeats > 16)
        had_volume = (bars["volume"] > 0).cumsum() > 0
        bars["traded"] = ~((bars["volume"] == 0) & (bars["log_return"] == 0) & had_volume)
        self.bars = {bar.date: bar for bar in bars.itertuples()}

    def latest(self, date):
        """The last bar up to this date, or None before the listing."""
        count = self.dates.searchsorted(date, side="right")
        if count == 0:
            return None
        return self.bars[self.dates[count - 1]]

    def slippage(self, size, known):
        """The fraction by which a fill moves the price. `known` is the last bar before the fill."""
        impact = self.options.impact * known.illiquidity * math.sqrt(abs(size))
        return self.options.slippage_bps * BPS + min(impact, 0.5)

    def commission(self, size, price, bar):
        fee = max(self.options.fee_per_unit * abs(size) * bar.raw_shares, self.options.min_fee)
        return self.options.commission_bps * BPS * abs(size) * price * self.multiplier + fee

    def threshold(self, bar, value):
        """The forecast needed to act: by default, what a fill of this value costs."""
        if self.options.threshold_bps is not None:
            return self.options.threshold_bps * BPS
        size = value / (bar.close * self.multiplier)
        before = self.latest(bar.date - pd.Timedelta(days=1))
        return self.commission(size, bar.close, bar) / value + self.slippage(size, before)

    def lot(self, bar, equity):
        """One lot as it was traded on that day, in adjusted shares."""
        if self.is_future:
            return max(math.floor(self.options.lot or 1), 1)
        if self.options.lot is not None:
            return self.options.lot / bar.raw_shares
        if bar.close / bar.raw_shares > 0.01 * equity:
            return 1e-8 / bar.raw_shares
        return 1 / bar.raw_shares


def has_lapsed(last_bar, date):
    return last_bar is not None and (date - last_bar.date).days > max(14, 3 * last_bar.length)


# Forecasts -> weights


class Signal:
    """One symbol's signal. Patience counts every bar, while the weight changes only on rebalance dates."""

    def __init__(self, options):
        self.options = options
        self.bar = None
        self.forecast = math.nan
        self.threshold = 0.0
        self.weight = 0.0
        self.bars_against = 0
        self.bars_missing = 0
        self.period = None  # The week, month or block of closes of its last rebalance date.
        self.has_joined = False

    def update(self, bar, forecast, threshold, is_rebalance_date):
        self.bar = bar
        self.forecast = forecast
        self.threshold = threshold
        wanted = self.weight
        if math.isnan(forecast):
            self.bars_missing += 1
        else:
            self.bars_missing = 0
            if is_rebalance_date:
                wanted = self.within_limits(self.wanted_weight())
        if forecast * self.weight < 0 and wanted * self.weight > 0:
            self.bars_against += 1
        else:
            self.bars_against = 0
        if is_rebalance_date:
            self.weight = 0.0 if self.is_out_of_patience() else wanted

    def wanted_weight(self):
        if self.options.signal == "proportional":
            full_weight = self.options.full_weight_bps * BPS
            if abs(self.forecast - self.weight * full_weight) > self.threshold:
                return self.forecast / full_weight
            return self.weight
        if self.options.signal == "sign":
            return np.sign(self.forecast) if abs(self.forecast) > self.threshold else self.weight
        side = np.sign(self.forecast if abs(self.forecast) > self.threshold else self.weight)
        if self.yearly_volatility() == 0:
            return 0.0
        target = side * min(self.options.target_vol / self.yearly_volatility(), self.options.max_exposure)
        return target if is_a_tenth_off(self.weight, target) else self.weight

    def yearly_volatility(self):
        return self.bar.volatility * math.sqrt(self.options.bars_per_year)

    def within_limits(self, weight):
        lowest = 0.0 if self.options.long_only else -self.options.max_exposure
        return np.clip(weight, lowest, self.options.max_exposure)

    def is_out_of_patience(self):
        patience = self.options.patience
        if patience == "never":
            return False
        holds_sides = self.options.signal != "proportional"
        return self.bars_missing > patience or (holds_sides and self.bars_against >= max(patience, 1))


def award_places(scores, places):
    """Give places to the highest scores, with ties sharing equally."""
    awarded = dict.fromkeys(scores, 0.0)
    for score in sorted(set(scores.values()), reverse=True):
        tied = [symbol for symbol in scores if scores[symbol] == score]
        taken = min(max(places, 0), len(tied))
        for symbol in tied:
            awarded[symbol] = taken / len(tied)
        places -= taken
    return awarded


def correlations(markets):
    """By date, the weighted correlations of log returns about zero. A missing bar counts as no move."""
    returns = pd.DataFrame({m.symbol: {date: bar.log_return for date, bar in m.bars.items()} for m in markets})
    decay = 1 - 2 / (250 + 1)
    covariance = np.zeros((len(markets), len(markets)))
    by_date = {}
    for date, row in returns.sort_index().fillna(0.0).iterrows():
        covariance = decay * covariance + np.outer(row, row)
        deviation = np.sqrt(np.diag(covariance))
        deviation[deviation == 0] = 1.0
        by_date[date] = covariance / np.outer(deviation, deviation)
    return by_date


class Allocator:
    """Turns signals into target weights. It never sees the account."""

    def __init__(self, markets, forecasts, options):
        self.markets = {market.symbol: market for market in markets}
        self.forecasts = {symbol: series.to_dict() for symbol, series in forecasts.items()}
        self.options = options
        self.signals = {symbol: Signal(options) for symbol in self.markets}
        self.weights = dict.fromkeys(self.markets, 0.0)
        self.shares = {}
        self.scale = 0.0
        self.correlations = correlations(markets)

    def admit_absent(self, start):
        """A symbol without a bar as the account opens counts all the same, if it has a forecast from before."""
        for symbol, forecasts in self.forecasts.items():
            for date in [date for date in forecasts if date < start]:
                signal = self.signals[symbol]
                signal.bar = self.markets[symbol].bars[date]
                signal.forecast = forecasts[date]
                signal.has_joined = not math.isnan(signal.forecast)

    def set_weights(self, date, number):
        """Take in the account's close of this number, and return the symbols for which it is a rebalance date."""
        rebalancing = self.update_signals(date, number)
        trading = [symbol for symbol in self.markets if self.signals[symbol].has_joined]
        if self.options.allocation == "rank":
            moving = [symbol for symbol in rebalancing if self.markets[symbol].bars[date].traded]
            stakes = self.rank(trading, moving)
        else:
            moving = rebalancing
            self.update_shares(trading)
            stakes = {symbol: self.signals[symbol].weight * self.shares[symbol] for symbol in trading}
        scale = self.portfolio_scale(date, stakes)
        wanted = {}
        for symbol in moving:
            weight = stakes.get(symbol, 0.0) * scale
            wanted[symbol] = np.clip(weight, -self.options.max_weight, self.options.max_weight)
        standing = sum(abs(weight) for symbol, weight in self.weights.items() if symbol not in wanted)
        cut = fraction_that_fits(sum(map(abs, wanted.values())), self.options.max_exposure - standing)
        for symbol, weight in wanted.items():
            self.weights[symbol] = weight * cut
        return rebalancing

    def update_signals(self, date, number):
        rebalancing = []
        period = self.period(date, number)
        for symbol, market in self.markets.items():
            signal = self.signals[symbol]
            if date not in market.bars and has_lapsed(signal.bar, date):
                signal.weight = 0.0
                signal.has_joined = False
                self.weights[symbol] = 0.0
            if date not in self.forecasts.get(symbol, {}):
                continue
            bar = market.bars[date]
            threshold = market.threshold(bar, self.options.cash / len(self.markets))
            signal.update(bar, self.forecasts[symbol][date], threshold, signal.period != period)
            if not math.isnan(signal.forecast):
                signal.has_joined = True
            if signal.period != period:
                signal.period = period
                rebalancing.append(symbol)
        return rebalancing

    def period(self, date, number):
        if self.options.rebalance == "weekly":
            return date.isocalendar()[:2]
        if self.options.rebalance == "monthly":
            return (date.year, date.month)
        return number // (self.options.rebalance or 1)

    def update_shares(self, trading):
        if self.options.allocation == "equal":
            self.shares = {symbol: 1 / len(trading) for symbol in trading}
            return
        volatility = {symbol: self.signals[symbol].bar.volatility for symbol in trading}
        inverse = {symbol: 1 / value for symbol, value in volatility.items() if value > 0}
        shares = dict.fromkeys(trading, 0.0)
        for symbol, value in inverse.items():
            shares[symbol] = value / sum(inverse.values())
        if shares.keys() != self.shares.keys() or any(is_a_tenth_off(self.shares[s], shares[s]) for s in shares):
            self.shares = shares

    def rank(self, trading, rebalancing):
        """Each symbol's signed share of equity. Only those that are rebalancing compete for the open places."""
        sides = 1 if self.options.long_only else 2
        ranked = [symbol for symbol in trading if not math.isnan(self.signals[symbol].forecast)]
        top = min(self.options.top or max(len(ranked) // 4, 1), len(ranked) // sides)
        rivals = [symbol for symbol in ranked if symbol in rebalancing]
        size = min(min(self.options.max_exposure, 1) / (sides * max(top, 1)), self.options.max_weight)
        standing = [weight / size for symbol, weight in self.weights.items() if symbol not in rebalancing]
        open_long = np.clip(top - sum(place for place in standing if place > 0), 0, len(rivals))
        open_short = 0
        if not self.options.long_only:
            open_short = np.clip(top + sum(place for place in standing if place < 0), 0, len(rivals))
        empty = max(open_long + open_short - len(rivals), 0)
        longs = award_places(self.scores(rivals, 1), open_long - empty)
        not_long = [symbol for symbol in rivals if longs[symbol] < 1 - ROUNDING]
        shorts = award_places(self.scores(not_long, -1), open_short - empty)
        places = {symbol: longs[symbol] - shorts.get(symbol, 0.0) for symbol in rivals}
        return {symbol: place * size for symbol, place in places.items() if abs(place) > ROUNDING}

    def scores(self, symbols, side):
        """The claims to a place on one side. A symbol that has one starts ahead by its threshold."""
        scores = {}
        for symbol in symbols:
            scores[symbol] = side * self.signals[symbol].forecast
            if side * self.weights[symbol] > 0:
                scores[symbol] += self.signals[symbol].threshold
        return scores

    def portfolio_scale(self, date, stakes):
        """What takes symbols that are each sized to the target volatility to a portfolio that is."""
        options = self.options
        if options.signal != "vol-target" or options.target_vol_of == "symbol" or len(self.markets) == 1:
            return 1.0
        held = [symbol for symbol in stakes if stakes[symbol]]
        columns = [list(self.markets).index(symbol) for symbol in held]
        correlation = self.correlations[date][np.ix_(columns, columns)]
        if len(columns) > 1:
            mean = correlation[~np.eye(len(columns), dtype=bool)].mean()
            correlation = 0.8 * correlation + 0.2 * mean
        np.fill_diagonal(correlation, 1.0)
        risks = np.array([stakes[symbol] * self.signals[symbol].yearly_volatility() for symbol in held])
        volatility = math.sqrt(max(risks @ correlation @ risks, 0))
        if volatility > 0 and is_a_tenth_off(self.scale * volatility, options.target_vol):
            self.scale = options.target_vol / volatility
        return self.scale


def fraction_that_fits(needed, room):
    if needed <= room + ROUNDING:
        return 1.0
    if room < ROUNDING:
        return 0.0
    return room / needed


# Weights -> orders -> fills -> equity


@dataclass
class Order:
    size: float
    reason: str
    price: float | None = None  # Known in advance only under fill="close".


class Holding:
    """One symbol's position, its waiting order and the state of its exits."""

    def __init__(self, market, bar, options):
        self.market = market
        self.symbol = market.symbol
        self.options = options
        self.bar = bar  # The latest that has closed.
        self.size = 0.0
        self.settled = False  # The size of an ended symbol is kept, since orders must not foresee the end.
        self.entry_price = 0.0
        self.first_price = 0.0
        self.closes = []  # Since the entry.
        self.order = None
        self.target = 0.0  # The weight at which it was last ordered.
        self.unfinished = False  # Some of that order is still to be done.
        self.exit_reason = None  # Set while an exit is under way.
        self.cooldowns = {}  # For each side that an exit has barred, the closes that it has been off that side.

    def value(self):
        if self.size == 0:
            return 0.0
        return self.size * self.bar.close * self.market.multiplier

    def add(self, size, price):
        after = self.size + size
        if after * self.size <= 0:
            self.entry_price = price
            self.first_price = price
            self.closes = []
            self.exit_reason = None
        elif abs(after) > abs(self.size):
            self.entry_price = (self.size * self.entry_price + size * price) / after
        self.size = after

    def stop(self):
        """The nearer of the two stops, as a level and a reason, or None."""
        side = np.sign(self.size)
        stops = []
        if self.options.stop_loss:
            stops.append((self.entry_price * (1 - side * self.options.stop_loss), "stop-loss"))
        if self.options.trailing_stop:
            best = max([self.first_price, *self.closes], key=lambda price: side * price)
            stops.append((best * (1 - side * self.options.trailing_stop), "trailing-stop"))
        return max(stops, key=lambda stop: side * stop[0], default=None)

    def triggered_exit(self, bar):
        """The price and reason of the exit that this bar triggers, or None."""
        side = np.sign(self.size)
        levels = []  # Each with the way that the price must move to reach it. The stop is first, so it counts first.
        if self.stop():
            levels.append((*self.stop(), -side))
        if self.options.take_profit:
            levels.append((self.entry_price * (1 + side * self.options.take_profit), "take-profit", side))
        for level, reason, way in levels:
            if way * (bar.open - level) >= 0:
                return bar.open, reason
        for level, reason, way in levels:
            if max(way * (bar.high - level), way * (bar.low - level)) >= 0:
                # A bar without an open can lie wholly beyond the level.
                return np.clip(level, bar.low, bar.high), reason
        return None

    def begin_exit(self, reason):
        self.exit_reason = reason
        self.cooldowns[np.sign(self.size)] = 0
        self.unfinished = True

    def note_close(self, weight, is_rebalance_date):
        """At a close of the symbol's own: begin an exit by age, and count or end the cooldowns."""
        if self.size != 0 and self.exit_reason in (None, "halt") and len(self.closes) >= self.options.max_hold:
            self.begin_exit("max-hold")
        for side in list(self.cooldowns):
            is_held = side * self.size > 0
            if not is_held:
                self.cooldowns[side] += 1
            if self.options.cooldown == "signal":
                is_over = side * weight <= 0
            else:
                is_over = is_rebalance_date and self.cooldowns[side] > self.options.cooldown
            if is_over:
                del self.cooldowns[side]
                if is_held:
                    self.exit_reason = None  # The signal has taken the exit over.

    def allowed_weight(self, weight):
        return 0.0 if np.sign(weight) in self.cooldowns else weight

    def unsellable_value(self, date, target_value):
        """The value that counts against the cap on exposure because it cannot be sold, or zero."""
        if has_lapsed(self.bar, date):
            size = abs(self.size)
            if self.order:
                size = max(size, abs(self.size + self.order.size))
            return size * self.bar.close * self.market.multiplier
        if self.size and not self.bar.traded and abs(self.value()) > (1 + TENTH) * abs(target_value):
            return abs(self.value())
        return 0.0

    def is_outside_band(self, weight, target):
        band = self.options.no_trade_band
        if band == "none":
            return False
        if band is None:
            band = 0 if self.options.rebalance else TENTH
        return abs(weight - target) > max(band, 1e-6) * abs(target)

    def within_max_order(self, size, price, lot):
        if self.options.max_order is None:
            return size
        return self.at_most(size, self.options.max_order / (price * self.market.multiplier), lot)

    def at_most(self, size, limit, lot):
        """Cut a size to the whole lots within a limit, and note that the rest is still to be done."""
        if abs(size) <= limit + ROUNDING:
            return size
        self.unfinished = True
        return np.sign(size) * whole_lots(limit, lot)

    def send_order(self, date, target, equity):
        self.target = target
        self.unfinished = False
        lot = self.market.lot(self.bar, equity)
        wanted = whole_lots(target * equity / (self.bar.close * self.market.multiplier), lot)
        size = wanted - self.size
        if wanted != 0 and abs(size) < lot / 2:
            return
        size = self.within_max_order(size, self.bar.close, lot)
        if size == 0:
            return
        self.order = Order(size, self.exit_reason or "signal")
        if self.options.fill == "close" and self.bar.date == date and self.bar.traded:
            self.order.price = self.bar.close


class Account:
    """Cash and holdings. A future is booked at its notional value, as a share is, which matters only to interest."""

    def __init__(self, markets, dates, options):
        self.options = options
        self.last_date = dates[-1]
        self.holdings = [Holding(market, market.latest(dates[0]), options) for market in markets]
        self.cash = options.cash
        self.peak = options.cash
        self.halted = False
        self.ruined = False
        self.fills = []

    def equity(self):
        return self.cash + sum(holding.value() for holding in self.holdings if not holding.settled)

    def trade(self, date, previous_date):
        """Go from the previous close to this one."""
        equity = self.equity()
        if not self.ruined:
            self.cash += self.interest((date - previous_date).days)
        for holding in self.holdings:
            if holding.settled and (date - holding.bar.date).days > 90:
                holding.size = 0.0
                holding.order = None
            bar = holding.market.bars.get(date)
            if bar is None:
                continue
            if holding.size < 0 and not holding.market.is_future:
                self.cash += holding.value() * self.options.borrow_bps * BPS * (date - holding.bar.date).days / 365
            if bar.traded:
                self.trade_bar(holding, bar, holding.market.lot(bar, equity))
            elif holding.order:
                holding.unfinished = True
            holding.order = None
            holding.bar = bar
            if holding.size != 0:
                holding.closes.append(bar.close)
        self.check_halt()

    def interest(self, days):
        balance = self.cash
        for holding in self.holdings:
            # A future's notional value was never paid, and a short's proceeds stay with its lender.
            if holding.settled and not holding.market.is_future and holding.size > 0:
                balance -= holding.value()
            elif not holding.settled and (holding.market.is_future or holding.size < 0):
                balance += holding.value()
        rate = self.options.cash_rate
        if balance < 0:
            rate += self.options.loan_bps * BPS
        return balance * rate * days / 365

    def trade_bar(self, holding, bar, lot):
        """In the order of the day: an order at the open, then the exits, then an order at the close."""
        order = holding.order
        if order and self.options.fill in (None, "next-open") and not math.isnan(bar.usable_open):
            order.price = bar.usable_open
        if order and order.price is not None:
            self.fill(holding, bar, order, lot)
            order = None
        has_levels = holding.size != 0 and holding.exit_reason in (None, "max-hold", "halt")
        if has_levels and (triggered := holding.triggered_exit(bar)):
            price, reason = triggered
            holding.begin_exit(reason)
            self.fill(holding, bar, Order(-holding.size, reason, price), lot, slips=reason != "take-profit")
        elif order:
            order.price = bar.close
            self.fill(holding, bar, order, lot)

    def fill(self, holding, bar, order, lot, slips=True):
        market = holding.market
        size = order.size
        if self.options.max_volume is not None and not math.isnan(bar.volume):
            size = holding.at_most(size, self.options.max_volume * bar.volume, lot)
        if size == 0:
            return
        price = order.price
        if slips:
            price *= 1 + np.sign(size) * market.slippage(size, holding.bar)
        commission = market.commission(size, price, bar)
        self.cash -= size * price * market.multiplier + commission
        self.fills.append((bar.date, market.symbol, size, price, commission, order.reason))
        holding.add(size, price)

    def check_halt(self):
        equity = self.equity()
        self.peak = max(self.peak, equity)
        if equity <= 0:
            self.ruined = True
        too_deep = self.options.drawdown_stop and equity <= self.peak * (1 - self.options.drawdown_stop)
        if not self.halted and (self.ruined or too_deep):
            self.halted = True

    def send_orders(self, date, weights, rebalancing):
        for holding in self.holdings:
            if date in holding.market.bars:
                holding.note_close(weights[holding.symbol], holding.symbol in rebalancing)
        if self.halted:
            self.close_everything(date)
            return
        equity = self.equity()
        targets = {h: h.allowed_weight(weights[h.symbol]) for h in self.holdings}
        unsellable = {h: h.unsellable_value(date, targets[h] * equity) / equity for h in self.holdings}
        needed = sum(abs(target) for holding, target in targets.items() if not unsellable[holding])
        cut = self.margin_cut(targets, unsellable)
        if any(unsellable.values()):
            cut = min(cut, fraction_that_fits(needed, self.options.max_exposure - sum(unsellable.values())))
        exposure = sum(abs(holding.value()) for holding in self.holdings) / equity
        margin = sum(abs(holding.size) * holding.market.margin for holding in self.holdings)
        over_exposure = exposure > (1 + TENTH) * self.options.max_exposure or margin > equity
        for holding, target in targets.items():
            if date not in holding.market.bars:
                continue
            if not unsellable[holding]:
                target *= cut
            weight = holding.value() / equity
            changed = abs(target - holding.target) > ROUNDING
            if cut < 1:
                changed = is_a_tenth_off(holding.target, target)
            drifted = holding.symbol in rebalancing and holding.is_outside_band(weight, target)
            over_weight = abs(weight) > (1 + TENTH) * self.options.max_weight
            if changed or drifted or over_exposure or over_weight or holding.unfinished:
                holding.send_order(date, target, equity)

    def margin_cut(self, targets, unsellable):
        """The fraction of the targets whose margin the equity covers, beside that of what cannot be sold."""
        needed = 0.0
        room = 1.0
        for holding in self.holdings:
            if holding.market.margin and holding.bar:
                rate = holding.market.margin / (holding.bar.close * holding.market.multiplier)
                if unsellable[holding]:
                    room -= unsellable[holding] * rate
                else:
                    needed += abs(targets[holding]) * rate
        return fraction_that_fits(needed, room) if needed else 1.0

    def close_everything(self, date):
        for holding in self.holdings:
            if holding.size != 0 and date in holding.market.bars:
                holding.exit_reason = holding.exit_reason or "halt"
                holding.send_order(date, 0.0, self.equity())

    def settle_ended(self, date):
        for holding in self.holdings:
            if date == holding.market.dates[-1] and date < self.last_date:
                holding.settled = True
                self.cash += holding.value()
                if holding.size != 0:
                    self.fills.append((date, holding.symbol, -holding.size, holding.bar.close, 0.0, "delisting"))


# The benchmark


def buy_and_hold(markets, dates, options):
    """Equal amounts of the living symbols, shared out again at the close at which one lists or ends."""
    turning_points = {dates[0]}
    for market in markets:
        turning_points.update([market.dates[0], market.dates[-1]])
    holdings = {}
    values = [options.cash]
    for date, following in itertools.pairwise(dates):
        if date in turning_points:
            living = [market for market in markets if market.dates[0] <= date < market.dates[-1]]
            holdings = {market: values[-1] / len(living) for market in living}
        for market in holdings:
            holdings[market] *= market.latest(following).close / market.latest(date).close
            if market.is_future:
                # The money behind a future stays in cash.
                holdings[market] *= 1 + options.cash_rate / options.bars_per_year
        values.append(sum(holdings.values()) or values[-1])
    return pd.Series(values, index=dates, dtype=float)
