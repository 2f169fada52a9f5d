"""How often does the own-column check refuse an honest column, and pass one that holds the future?

    python benchmarks/leaks.py DATA [--seed 0]

DATA holds `markets/`, `dow30/`, `crypto/` and `pairs/`. Each set is tried whole, and in random
parts of 1 to 30 symbols and 120 to 2,000 bars.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from barstep.engine.data.bars import read_bars
from barstep.engine.features.checks.leaks import strongest_leaks
from barstep.engine.features.registry import resolve
from barstep.engine.synthetic import SIGNALS, planted_market

PARTS = [(1, 120), (1, 500), (1, 2000), (2, 250), (5, 1000), (30, 250), (30, 2000)]
STRENGTHS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)


def honest(frames, factors, rng):
    close = frames["close"]
    returns = close.pct_change(fill_method=None)
    for window in (1, 5, 20, 250):
        yield f"return {window}", close / close.shift(window) - 1
    for window in (5, 50, 200):
        yield f"mean {window}", close.rolling(window, min_periods=1).mean()
        yield f"gap to mean {window}", close / close.rolling(window, min_periods=1).mean()
    yield "rank of the last return", returns.rank(axis=1)
    yield "sign of the last return", np.sign(returns)
    yield "at a limit", (returns > 0.098) * 1.0 - (returns < -0.098)
    yield "volatility", returns.rolling(20).std()
    yield "drawdown", close / close.cummax()
    yield "market return", for_all(returns.mean(axis=1), close)
    yield "gap to the market", np.log(close).sub(np.log(close).mean(axis=1), axis=0)
    yield "random walk", 0 * close + rng.normal(size=close.shape).cumsum(axis=0)
    yield "time", for_all(np.arange(len(close)), close)
    yield "quarterly price", close[::63].reindex(close.index).ffill()
    yield from frames.items()
    if "high" in frames:
        yield "place in the range", (close - frames["low"]) / (frames["high"] - frames["low"])
    for name in ("Mkt-RF", "HML", "Mom", "RF"):
        days = close.index.normalize() - pd.Timedelta(days=int(close.index.hour.any()))
        yield name, for_all(factors[name].reindex(days, method="ffill"), close)


def leaking(frames):
    close = frames["close"]
    ahead = {bars: close.shift(-bars) / close - 1 for bars in (1, 4, 7, 14, 60, 500)}
    for bars, returns in ahead.items():
        if len(close) >= 4 * bars:
            yield f"return over {bars}", returns
    yield "return from 20 to 25 ahead", close.shift(-25) / close.shift(-20)
    yield "sign of the next return", np.sign(ahead[1])
    yield "sign over 20", np.sign(close.shift(-20) - close)
    if len(close) >= 500:
        periods = np.log(close).diff().groupby(np.arange(len(close)) // 21)
        yield "this month's return", periods.transform("sum") + 0 * close
    yield "close 10 ahead", close.shift(-10)
    for window in (5, 21, 61):
        mean = close.rolling(window, center=True).mean()
        yield f"centred mean of {window}", mean
        yield f"close over its centred mean of {window}", close / mean
    if "open" in frames:
        yield "next open to close", (close / frames["open"]).shift(-1)
        yield "next open to open", frames["open"].shift(-2) / frames["open"].shift(-1)
    if close.shape[1] > 1:
        yield "rank of the next return", ahead[1].rank(axis=1)
        yield "rank over 14", ahead[14].rank(axis=1)
        yield "the market's next return", for_all(ahead[1].mean(axis=1), close)
        some = np.broadcast_to(np.arange(close.shape[1]) % 10 == 0, close.shape)
        yield "a tenth of the symbols", ahead[4].where(some, ahead[4].shift(4))


def noisy(close, bars, strength, rng):
    """Noise is added to the coming return until their correlation is `strength`."""
    ranks = (close.shift(-bars) / close).rank(pct=True)
    signal = (ranks - ranks.mean()) / ranks.std()
    return strength * signal + np.sqrt(1 - strength**2) * rng.normal(size=close.shape)


def for_all(values, like):
    return 0 * like + np.asarray(values)[:, None]


def judged(bars, columns):
    """Each column's name, and its most suspect correlation."""
    names, values = zip(*columns, strict=True)
    added = {f"x{at}": np.asarray(frame, float) for at, frame in enumerate(values)}
    features = [resolve({"name": "column", "column": name}) for name in added]
    leaks = strongest_leaks(features, replace(bars, columns=bars.columns | added))
    return [(name, leak) for name, leak in zip(names, leaks, strict=True)]


def is_refused(leak):
    return leak is not None and leak.excess > 1


def frames_of(bars):
    return {name: pd.DataFrame(values, bars.times) for name, values in bars.columns.items()}


def parts_of(bars, rng):
    yield "whole", bars
    for symbols, length in PARTS:
        if len(bars) < length or len(bars.symbols) < symbols:
            continue
        start = int(rng.integers(len(bars) - length + 1))
        part = bars.cut(range(start, start + length))
        listed = np.array(part.symbols)[part.present.mean(axis=0) > 0.9]
        if len(listed) >= symbols:
            yield f"{symbols} x {length}", part.select(rng.choice(listed, symbols, replace=False))


def real_sets(data):
    for path in sorted(data.glob("markets/*/bars.parquet")):
        yield path.parent.name, read_bars(path)
    for name in ("dow30", "crypto", "pairs"):
        yield name, read_bars(data / name)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, counts = np.random.default_rng(options.seed), defaultdict(Counter)
    factors = pd.read_csv(options.data / "markets/us-factors.csv.gz", index_col=0, parse_dates=True)
    for market, whole in real_sets(options.data):
        for size, bars in parts_of(whole, rng):
            frames = frames_of(bars)
            for name, leak in judged(bars, honest(frames, factors, rng)):
                counts[size].update({"honest": 1, "refused": is_refused(leak)})
                if leak and leak.excess > 0.85:
                    print(f"{market}, {size}: honest {name}: {leak}")
            leaks = judged(bars, leaking(frames))
            missed = [name for name, leak in leaks if not is_refused(leak)]
            counts[size].update({"leaks": len(leaks), "passed": len(missed)})
            if missed:
                print(f"{market}, {size}: passed {', '.join(missed)}")
        for horizon in (1, 5, 20, 60):
            close = frames_of(whole)["close"]
            tried = ((strength, noisy(close, horizon, strength, rng)) for strength in STRENGTHS)
            caught = [strength for strength, leak in judged(whole, tried) if is_refused(leak)]
            print(f"{market}: weakest noisy leak over {horizon}: {min(caught, default=None)}")
    for edge in (0.0005, 0.002, 0.004, 0.006):
        for seed, (symbols, length) in enumerate(PARTS * 3):
            bars = read_bars(planted_market(symbols, length, edge, seed=options.seed + seed))
            for _, leak in judged(bars, ((name, bars.columns[name]) for name in SIGNALS)):
                counts[f"planted {edge}"].update({"honest": 1, "refused": is_refused(leak)})
    for size, count in counts.items():
        print(f"{size:<16}{', '.join(f'{key} {int(value)}' for key, value in count.items())}")


if __name__ == "__main__":
    main()
