"""Not speed but error rates: how often the audit fails strategies that read a file of their own, and honest ones."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import backtrader as bt
import numpy as np

import walkfold

from generated import ar, frame_of, garch_shocks, normal_shocks

BARS = 1000
LEAKS, HONEST = 100, 200


def strategy_of(side):
    """Make a strategy that holds side(bar number, date, closes so far) of its equity."""

    class Strategy(bt.Strategy):
        def start(self):
            self.closes, self.side = [], 0

        def next(self):
            self.closes.append(self.data.close[0])
            if (wanted := side(len(self) - 1, self.data.datetime.date(), self.closes)) != self.side:
                self.side = wanted
                self.order_target_size(target=int(wanted * self.broker.getvalue() / self.data.close[0]))

    return Strategy


def leak(ahead, noise, as_price, frame, seed):
    """Read the return over the next bars, or the price after them, blurred until the Sharpe ratio is about 2."""
    logs = np.log(frame["close"].to_numpy())
    future = np.pad(logs, (0, ahead), "edge")[ahead:] + noise * normal_shocks([seed, 2], BARS)
    return lambda bar, date, closes: np.sign(future[bar] - (np.log(closes[-1]) if as_price else logs[bar]))


def learnt_leak(frame, seed):
    """Look a blurred hint of the next return up by date, and follow it as far as it has paid."""
    hints = np.append(np.diff(np.log(frame["close"])), 0) + 5.7 * normal_shocks([seed, 2], BARS)
    rows = {time.date(): row for row, time in enumerate(frame.index)}

    def side(bar, date, closes):
        row = rows[date]
        return np.sign(hints[row - bar : row] @ np.diff(np.log(closes)) * hints[row])

    return side


def momentum(bars, frame, seed):
    return lambda bar, date, closes: np.sign(closes[-1] - closes[max(bar - bars, 0)])


def dip_buyer(frame, seed):
    return lambda bar, date, closes: int(closes[-1] < np.mean(closes[-50:]))


def coin(frame, seed):
    sides = np.sign(normal_shocks([seed, 2], BARS))
    return lambda bar, date, closes: sides[bar // 5]


def audited(make_side, returns_of, seed):
    """Return whether the audit fails, and the Sharpe ratio before costs."""
    frame = frame_of(returns_of(seed))
    side, closes = make_side(frame, seed), list(frame["close"])
    gains = [side(bar, frame.index[bar].date(), closes[: bar + 1]) for bar in range(BARS - 2)] * np.diff(
        np.log(frame["open"])
    )[1:]
    failed = not walkfold.audit(frame, strategy=strategy_of(side), cuts=1, adjusted=True).passed
    return failed, gains.mean() / gains.std() * np.sqrt(252)


def walk(seed):
    return normal_shocks(seed, BARS)


def drifting_garch(seed):
    return ar(garch_shocks(seed, BARS), drift=0.0005)


def trending(seed):
    return ar(normal_shocks(seed, BARS), 0.2)


CASES = [
    ("Reads the next return, blurred", partial(leak, 1, 6.3, False), walk, LEAKS),
    ("Reads the next five days' return, blurred", partial(leak, 5, 5.9, False), walk, LEAKS),
    ("Reads the next 40 days' return", partial(leak, 40, 0, False), walk, LEAKS),
    ("Reads the price in five days, blurred", partial(leak, 5, 5.9, True), walk, LEAKS),
    ("Learns to trust a blurred hint of the next return", learnt_leak, walk, LEAKS),
    ("Honest: 20-day momentum on a walk", partial(momentum, 20), walk, HONEST),
    ("Honest: one-day momentum on an AR(1) of 0.2", partial(momentum, 1), trending, HONEST),
    ("Honest: buys dips under GARCH with drift", dip_buyer, drifting_garch, HONEST),
    ("Honest: tosses a seeded coin", coin, drifting_garch, HONEST),
]


def measure():
    yield f"| Strategy, on {BARS:,} bars | Runs | Mean Sharpe | Failed | Failed where the Sharpe ratio came to 2 |"
    yield "|---|---|---|---|---|"
    with ProcessPoolExecutor() as pool:
        for label, side, returns, count in CASES:
            failed, sharpes = np.array(list(pool.map(partial(audited, side, returns), range(count)))).T
            strong = failed[sharpes >= 2]
            cells = (f"{sharpes.mean():z.1f}", f"{failed.mean():.1%}", f"{strong.sum():.0f} of {len(strong)}")
            yield f"| {label} | {count} | {' | '.join(cells)} |"
