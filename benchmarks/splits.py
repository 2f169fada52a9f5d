"""How often does the split check refuse a real move, and how often does it miss a split?

    python benchmarks/splits.py MARKETS

MARKETS has a folder for each market, with a `bars.parquet` in it. Where that has an `adj_close`,
its ratio to the close tells the true splits. Splits of the usual ratios are also planted in each
market's adjusted prices. The rule was designed on half A of the symbols, which is every other one.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from skfolio.datasets import load_sp500_dataset

from barstep.engine.data.bars import read_bars
from barstep.engine.data.bars.jumps import find_jumps, with_splits_adjusted
from barstep.engine.data.bars.splice import rebased

SIZES = {"1.75 and up": (1.75, np.inf), "1.45 to 1.75": (1.45, 1.75), "1.27 to 1.45": (1.27, 1.45)}
LEAST_SPLIT = 1.15  # A smaller change in the adjustment is a dividend.
PLANTED = {"2": [2], "3 and up": [3, 4, 5, 7, 10, 20], "reverse": [1 / 5, 1 / 10], "1.5": [1.5]}


def plain(bars, columns=None):
    """The same prices from a vendor that gives no adjusted close, and only these columns."""
    kept = {name: bars.columns[name] for name in columns or bars.columns}
    basis = np.where(bars.present, 1.0, np.nan)
    return replace(bars, columns=kept, shares_per_unit=basis, adjusted=bars.adjusted & False)


def forms(bars):
    yield "closes", plain(bars, ["close"])
    if "volume" in bars.columns:
        yield "closes, volume", plain(bars, ["close", "volume"])
        yield "all columns", plain(bars)


def planted(bars, ratios, seed):
    """One split in each symbol, on any bar after its 20th. Also gives each bar's true ratio."""
    rng, truth = np.random.default_rng(seed), np.ones(bars.present.shape)
    for column in range(len(bars.symbols)):
        if len(rows := np.flatnonzero(bars.present[:, column])[20:]):
            truth[rng.choice(rows), column] = rng.choice(ratios)
    return rebased(bars, 1 / truth.cumprod(axis=0)), truth


def verdicts(bars):
    """Where a run is refused, where it is at least warned, and each bar's adjustment."""
    refused, named = np.zeros((2, *bars.present.shape), bool)
    for jump in find_jumps(bars):
        refused[jump.row, jump.column] = jump.is_fault
        named[jump.row, jump.column] = True
    return refused, named, np.nan_to_num(with_splits_adjusted(bars).growth / bars.growth, nan=1.0)


def by_half(cells):
    return np.array([cells[:, 0::2].sum(), cells[:, 1::2].sum()])


def report(title, bars, truth, sizes):
    """Prints the counts in both halves, as A+B."""
    refused, named, applied = verdicts(bars)
    size, is_adjusted = np.maximum(truth, 1 / truth), np.abs(np.log(applied)) > 1e-9
    real = size < LEAST_SPLIT
    rows = {"real moves": {"refused": refused & real, "adjusted": is_adjusted & real}}
    for name, (least, most) in sizes.items():
        if (splits := (size >= least) & (size < most)).any():
            rows[f"splits {name}"] = {
                "in all": splits,
                "not refused": splits & ~refused,
                "not named": splits & ~named,
                "not adjusted to within 3%": splits & (np.abs(np.log(applied / truth)) > 0.03),
            }
    for name, counts in rows.items():
        cells = ("{} {}+{}".format(key, *by_half(value)) for key, value in counts.items())
        print(f"{title:<44}{name:<22}{', '.join(cells)}", flush=True)


def measure(market, bars):
    no_splits = np.ones(bars.present.shape)
    report(f"{market}, as shipped", bars, no_splits, {})
    for form, shown in forms(bars):
        report(f"{market}, adjusted, {form}", shown, no_splits, {})
    if bars.has_traded_prices.any():
        truth = np.nan_to_num(bars.growth, nan=1.0)
        for form, shown in forms(rebased(bars, 1 / bars.shares_per_unit)):
            report(f"{market}, raw, {form}", shown, truth, SIZES)
        for seed, (name, ratios) in enumerate(PLANTED.items()):
            split, truth = planted(bars, ratios, seed)
            for form, shown in forms(split):
                report(f"{market}, planted, {form}", shown, truth, {name: (LEAST_SPLIT, np.inf)})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("markets", type=Path)
    for path in sorted(parser.parse_args().markets.glob("*/bars.parquet")):
        measure(path.parent.name, read_bars(path))
    measure("skfolio's S&P 500", read_bars(load_sp500_dataset()))


if __name__ == "__main__":
    main()
