"""Artificial markets that reward no skill, each with one way to look as if they did.

Each is a long frame of daily bars. Unless it says otherwise, a bar opens at a price of its own.
"""

import numpy as np
import pandas as pd

_OVERNIGHT = 0.25  # of a day's variance


def frame_of(opens, closes, **columns):
    """From arrays shaped (bars, symbols). A NaN close is a missing bar."""
    bars, symbols = closes.shape
    values = {
        "open": opens,
        "high": np.maximum(opens, closes),
        "low": np.minimum(opens, closes),
        "close": closes,
        "volume": np.full(closes.shape, 1e8),
    }
    frame = pd.DataFrame(
        {
            "time": np.repeat(pd.bdate_range("2000-01-03", periods=bars), symbols),
            "symbol": np.tile([f"S{number:03}" for number in range(symbols)], bars),
            **{name: np.ravel(column) for name, column in (values | columns).items()},
        }
    )
    return frame.dropna(subset="close")


def wide(frame, column="close"):
    return frame.pivot(index="time", columns="symbol", values=column)


def one_factor(random, bars, betas, drift=0.0, noise=0.01, extra=0.0):
    """Opens, closes, and the factor's daily moves, of 1% about `drift`.

    Each symbol follows the factor by its beta. `extra` is added to its return from open to close.
    """
    scales = np.sqrt([_OVERNIGHT, 1 - _OVERNIGHT])[:, None]
    factor = drift / 2 + scales * random.normal(0, 0.01, (bars, 2, 1))
    returns = factor * betas + scales * random.normal(0, noise, (bars, 2, len(betas)))
    returns[:, 1] += extra
    prices = 100 * np.cumprod(1 + returns.reshape(2 * bars, -1), axis=0)
    return prices[::2], prices[1::2], factor.sum(axis=(1, 2))


def rising_market(seed, bars=2000, symbols=24):
    """The market gains 0.2% a day, and betas run from 0.5 to 1.6. Volatility gives them away."""
    random, betas = np.random.default_rng(seed), np.linspace(0.5, 1.6, symbols)
    return frame_of(*one_factor(random, bars, betas, 0.002, noise=0.004)[:2])


def falling_market(seed, bars=2000, symbols=16):
    """The market loses 0.2% a day. Betas run from -0.4 to 2, and `beta` is a noisy estimate."""
    random, betas = np.random.default_rng(seed), np.linspace(-0.4, 2, symbols)
    opens, closes, _ = one_factor(random, bars, betas, -0.002, noise=0.002)
    return frame_of(opens, closes, beta=betas + random.normal(0, 0.05, closes.shape))


def bouncing_market(seed, bars=2000, symbols=8):
    """A close is the bid or the ask, 0.8% from the fair price, and the next open repeats it."""
    random = np.random.default_rng(seed)
    fair = one_factor(random, bars, np.full(symbols, 0.5))[1]
    closes = fair * (1 + 0.008 * random.choice([-1, 1], fair.shape))
    return frame_of(np.r_[closes[:1], closes[:-1]], closes)


def stale_market(seed, bars=2000, symbols=8):
    """For five days at a time a symbol has no volume, and its bars repeat its last close.

    `missed` is the market's move since the symbol last traded.
    """
    random = np.random.default_rng(seed)
    opens, closes, factor = one_factor(random, bars, np.full(symbols, 2.0))
    trades, draws = np.ones(closes.shape, bool), random.random(closes.shape)
    for bar in range(1, bars):
        trades[bar] = draws[bar] < np.where(trades[bar - 1], 0.5, 0.2)
    latest = np.maximum.accumulate(np.where(trades, np.arange(bars)[:, None], 0), axis=0)
    closes, level = np.take_along_axis(closes, latest, axis=0), factor.cumsum()
    missed = level[:, None] - level[latest]
    return frame_of(np.where(trades, opens, closes), closes, volume=1e8 * trades, missed=missed)


def halting_market(seed, bars=2000, symbols=24):
    """A symbol in `distress` may be suspended for 50 bars, and then reopens 30% lower.

    Until then it rises by just enough to make up for that. Every suspension ends within the data.
    """
    random, length, fall, hazard = np.random.default_rng(seed), 50, 0.3, 0.01
    distress = np.repeat(random.random((-(-bars // 40), symbols)) < 0.25, 40, axis=0)[:bars]
    distress[-length - 2 :] = False
    extra, suspended = np.zeros(distress.shape), np.zeros(distress.shape, bool)
    for bar in range(1, bars - length):
        at_risk = distress[bar - 1] & ~suspended[bar - 1]
        halts = at_risk & (random.random(symbols) < hazard)
        extra[bar] = np.where(halts, -fall, at_risk * hazard * fall / (1 - hazard))
        suspended[bar : bar + length, halts] = True
    opens, closes, _ = one_factor(random, bars, np.full(symbols, 0.5))
    # Either outcome comes overnight, so that an order cannot choose between them.
    growth = np.cumprod(1 + extra, axis=0)
    closes = np.where(suspended, np.nan, closes * growth)
    return frame_of(opens * growth, closes, distress=distress.astype(float))
