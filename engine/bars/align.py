"""Each symbol's bars onto one clock and one price basis."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ..calendars import interval_name, steps_in_seconds, usual_step
from ..errors import DataError, listed
from .clean import SymbolBars
from .panel import PRICES, Bars

MAX_CELLS = 50_000_000  # bars times symbols

Columns = dict[str, np.ndarray]


def align(parts: Iterable[SymbolBars], seconds: int | None = None) -> Bars:
    """Join the parts into a panel on the union of their stamps, `seconds` apart if given."""
    by_symbol: dict[str, list[SymbolBars]] = defaultdict(list)
    for part in parts:
        by_symbol[part.symbol].append(part)
    if not by_symbol:
        raise DataError("The data holds no bars. Give at least one close.")
    symbols = tuple(sorted(by_symbol))
    merged = {symbol: _merge(by_symbol[symbol]) for symbol in symbols}
    stamps = {symbol: times for symbol, (times, _) in merged.items()}
    times = np.unique(np.concatenate(list(stamps.values())))
    seconds = seconds or _common_interval(stamps, times)
    shape = (len(times), len(symbols))
    if shape[0] * shape[1] > MAX_CELLS:
        raise DataError(
            f"{shape[0]:,} bars by {shape[1]:,} symbols is more than the limit of {MAX_CELLS:,} "
            "in all. Use fewer symbols, fewer dates or a longer interval."
        )

    panel: Columns = defaultdict(lambda: np.full(shape, np.nan))
    shares_per_unit = np.full(shape, np.nan)
    adjusted = np.zeros(len(symbols), dtype=bool)
    for at, (symbol, (own_times, columns)) in enumerate(merged.items()):
        rows = np.searchsorted(times, own_times)
        factor = _total_return_factor(symbol, own_times, columns)
        adjusted[at] = factor is not None
        shares_per_unit[rows, at] = factor = 1.0 if factor is None else factor
        _widen_range(columns)
        for name, values in columns.items():
            scale = factor if name in PRICES else 1 / factor if name == "volume" else 1.0
            panel[name][rows, at] = values * scale
    return Bars(times, symbols, dict(panel), shares_per_unit, adjusted, seconds)


def _merge(parts: list[SymbolBars]) -> tuple[np.ndarray, Columns]:
    """One symbol's parts in time order. A repeated bar must repeat exactly."""
    if len(parts) == 1 and (parts[0].times[1:] > parts[0].times[:-1]).all():
        return parts[0].times, _not_empty(parts[0].columns)
    times = np.concatenate([part.times for part in parts])
    order = np.argsort(times, kind="stable")
    times = times[order]
    columns = {
        name: np.concatenate([p.columns.get(name, np.full(len(p.times), np.nan)) for p in parts])[
            order
        ]
        for name in sorted({name for part in parts for name in part.columns})
    }
    repeats = np.flatnonzero(times[1:] == times[:-1])
    for name, values in columns.items():
        same = np.isclose(values[repeats], values[repeats + 1], rtol=1e-9, atol=0, equal_nan=True)
        if not same.all():
            at = repeats[same.argmin()]
            places = [f"{part.source}, row {row}" for part in parts for row in part.rows]
            raise DataError(
                f"{parts[0].symbol} has two bars at {times[at].astype('datetime64[s]')} with "
                f"different {name}: {places[order[at]]} and {places[order[at + 1]]}. "
                "Remove one, or add a symbol column if they are different symbols."
            )
    kept = {name: np.delete(values, repeats) for name, values in columns.items()}
    return np.delete(times, repeats), _not_empty(kept)


def _not_empty(columns: Columns) -> Columns:
    return {n: v for n, v in sorted(columns.items()) if n == "close" or not np.isnan(v).all()}


def _common_interval(stamps: dict[str, np.ndarray], union: np.ndarray) -> int:
    steps = {symbol: usual_step(times) for symbol, times in stamps.items() if len(times) > 1}
    union_step = usual_step(union)
    if not steps:
        return union_step
    finest = min(steps, key=lambda symbol: (steps[symbol], -len(stamps[symbol])))
    seconds = steps[finest]
    if seconds == 0:
        raise DataError(f"{finest} has several bars a second. Resample to 1s or longer.")
    for symbol, times in stamps.items():
        if len(times) > 4 and steps_in_seconds(times).min() > seconds:
            raise DataError(
                f"{finest} has {interval_name(seconds)} bars but {symbol} has "
                f"{interval_name(steps[symbol])} bars. Use one interval for all symbols."
            )
    apart = [s for s in steps if np.isin(stamps[s], stamps[finest]).mean() < 0.5]
    if apart and union_step < seconds:
        raise DataError(
            f"The bars of {listed(apart)} open at other times than those of {finest}. "
            "Resample them to the same clock, and check their time zones."
        )
    return min(seconds, union_step)


def _total_return_factor(symbol: str, times: np.ndarray, columns: Columns) -> np.ndarray | None:
    """Total-return price over as-traded price, if the columns tell. Removes those that do."""
    adj_close, dividend, split = (columns.pop(n, None) for n in ("adj_close", "dividend", "split"))
    close = columns["close"]
    if adj_close is not None:
        if (blank := np.isnan(adj_close)).any():
            raise DataError(
                f"{symbol} has a close but no adjusted close on "
                f"{times[blank.argmax()].astype('datetime64[D]')}. Fill it in, or remove the row."
            )
        return adj_close / close
    if dividend is None and split is None:
        return None
    growth = np.ones(len(close))
    if dividend is not None:
        growth *= 1 + np.nan_to_num(dividend) / close
    if split is not None:
        growth *= np.nan_to_num(split, nan=1.0)
    return np.cumprod(growth)


def _widen_range(columns: Columns) -> None:
    for name, outermost in (("high", np.fmax), ("low", np.fmin)):
        if name in columns:
            ends = outermost(columns["close"], columns.get("open", columns["close"]))
            columns[name] = outermost(columns[name], ends)
