"""Each symbol's bars onto one clock and one price basis."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ..calendars import interval_name, steps_in_seconds, usual_step
from ..errors import DataError, listed
from ..memory import check_fits
from .clean import Columns, SymbolBars
from .panel import PRICES, Bars, Note

MAX_CELLS = 50_000_000  # bars times symbols


def align(parts: Iterable[SymbolBars], seconds: int | None = None) -> Bars:
    """Join the parts into a panel on the union of their stamps, `seconds` apart if given."""
    by_symbol: dict[str, list[SymbolBars]] = defaultdict(list)
    for part in parts:
        by_symbol[part.symbol].append(part)
    if not by_symbol:
        raise DataError("The data holds no bars. Give at least one close.")
    symbols = tuple(sorted(by_symbol))
    notes = dict.fromkeys(n for own in by_symbol.values() for part in own for n in part.notes)
    counts = {symbol: sum(len(part.times) for part in own) for symbol, own in by_symbol.items()}
    merged = {symbol: _merge(by_symbol.pop(symbol)) for symbol in symbols}
    stamps = {symbol: times for symbol, (times, _) in merged.items()}
    if repeats := {s: extra for s in symbols if (extra := counts[s] - len(stamps[s]))}:
        text = f"Repeated bars are read once: {sum(repeats.values()):,} of {listed(repeats)}."
        notes[Note("duplicates", text, "warning")] = None
    times = _union(list(stamps.values()))
    seconds = seconds or _common_interval(stamps, times)
    shape = (len(times), len(symbols))
    _check_size(shape, 1 + len({name for _, columns in merged.values() for name in columns}))

    panel: Columns = defaultdict(lambda: np.full(shape, np.nan))
    shares_per_unit = np.full(shape, np.nan)
    adjusted = np.zeros(len(symbols), dtype=bool)
    for at, symbol in enumerate(symbols):
        own_times, columns = merged.pop(symbol)
        rows = slice(None) if len(own_times) == len(times) else np.searchsorted(times, own_times)
        factor = _total_return_factor(symbol, own_times, columns)
        adjusted[at] = factor is not None
        shares_per_unit[rows, at] = factor = 1.0 if factor is None else factor
        _widen_range(columns)
        for name, values in columns.items():
            scale = factor if name in PRICES else 1 / factor if name == "volume" else 1.0
            panel[name][rows, at] = values * scale
    return Bars(times, symbols, dict(panel), shares_per_unit, adjusted, seconds, tuple(notes))


def _union(stamps: list[np.ndarray]) -> np.ndarray:
    different = [stamps[0], *(own for own in stamps if not np.array_equal(own, stamps[0]))]
    times = np.sort(np.concatenate(different).view(np.int64)).view(stamps[0].dtype)
    return np.delete(times, np.flatnonzero(times[1:] == times[:-1]))


def _check_size(shape: tuple[int, int], columns: int) -> None:
    cells, size = shape[0] * shape[1], f"{shape[0]:,} bars by {shape[1]:,} symbols"
    if cells > MAX_CELLS:
        raise DataError(
            f"{size}, or {8 * cells * columns / 1e9:,.1f} GB, is more than the limit of "
            f"{MAX_CELLS:,} in all. Use fewer symbols, fewer dates or a longer interval."
        )
    check_fits(size, cells * columns)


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
    suspects = steps if union_step < seconds else ()
    if apart := [s for s in suspects if np.isin(stamps[s], stamps[finest]).mean() < 0.5]:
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
