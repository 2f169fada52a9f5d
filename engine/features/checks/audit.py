"""Tests of a feature: does it read a later bar, and how much history does it need?"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...calendars.calendar import interval_seconds
from ...data.bars import Bars
from ...data.bars.panel import PRICES
from ...errors import FeatureError
from ..feature import Feature
from ..registry import definition_of
from .across import check_order, check_outsiders
from .comparison import ROUND_OFF, TOLERANCE, differing_rows
from .probe import probe_bars, with_probe_universe
from .window_audit import audit_windows

_PROBE_BARS, _SHORT_PROBE_BARS = 1024, 256
_LATE_STARTS = (37, 101, 163, 229)

Series = pd.DataFrame | Bars


def audit_all(features: Sequence[Feature], bars: Bars) -> list[Feature]:
    """Audit each feature. Window features are audited together, since they share their work."""
    windowed = iter(audit_windows([f for f in features if definition_of(f).warm_up]))
    return [next(windowed) if definition_of(f).warm_up else audit(f, bars) for f in features]


def audit(feature: Feature, bars: Bars) -> Feature:
    """Refuse a feature that looks ahead or never converges. Return it with what was measured."""
    if feature.name == "column":  # It cannot be recomputed: see leaks.py.
        return feature.changed(warm_up=feature.change)
    from_user, is_panel = definition_of(feature).from_user, definition_of(feature).whole_panel
    windows = [value for value in feature.parameters.values() if type(value) is int]
    windows.append(feature.change)
    count = max(_PROBE_BARS, 8 * min(max(windows, default=0), 100_000))
    symbols = bars.symbols if from_user or feature.name == "covariance" else bars.symbols[:3]
    probe = _probe(feature, count, bars, symbols)
    # Cuts catch a rare leak by their number, and in a panel each symbol is another chance.
    cuts = max(32 // len(symbols), 4) if is_panel else 32
    # Some indicators seed their first rows from the whole series. The warm-up hides those rows.
    _check_causal(feature, probe, count // 3, cuts=cuts if from_user else 2)
    for longer in (1, 4, 16, 64):
        probe = _probe(feature, count * longer, bars, symbols)
        if (warm_up := _measure_warm_up(feature, probe, sum(windows))) is not None:
            break
    else:
        raise FeatureError(
            f"Feature {feature.label} never converges: it is undefined, or depends on where "
            "history starts, so a restart would change it. "
            "Use a rolling window, not a running total."
        )
    _check_causal(feature, probe, warm_up, cuts=2)
    if from_user:
        longest = bars.symbols[bars.present.sum(axis=0).argmax()]
        real = bars if _sees_all(feature) else bars.frame(longest)
        _check_causal(feature, _part(real, 0, warm_up + 2 * count), warm_up, cuts=cuts // 2)
    if is_panel and isinstance(probe, Bars):
        check_order(feature, probe)
    _check_universe(feature, warm_up, bars)
    return feature.changed(
        warm_up=warm_up,
        price_power=_price_power(feature, probe, warm_up),
        fingerprint=_fingerprint(feature, warm_up, bars, bars.symbols) if from_user else None,
    )


def check_unchanged(feature: Feature, bars: Bars, trained_symbols: tuple[str, ...]) -> None:
    """Refuse a user's function that no longer computes what it did in training."""
    if (trained := feature.fingerprint) is None:
        if definition_of(feature).from_user:
            raise FeatureError(
                f"The policy uses barstep's feature '{feature.name}', but a plugin registers that "
                "name too. Give the plugin's feature another name."
            )
        return
    if feature.interval:
        bars = replace(bars, seconds=interval_seconds(feature.interval))
        feature = feature.on_longer_bars
    now = _fingerprint(feature, feature.warm_up, bars, trained_symbols)
    if not np.allclose(now, trained, rtol=1e-6, atol=1e-12):
        raise FeatureError(
            f"Feature {feature.label} gives different values from when the policy was trained. "
            "Restore its function, or train again."
        )
    _check_universe(feature, feature.warm_up, bars)  # The policy may have been trained with none.


def _check_universe(feature: Feature, warm_up: int, bars: Bars) -> None:
    if bars.members is not None and definition_of(feature).from_user and _sees_all(feature):
        probe = probe_bars(warm_up + _SHORT_PROBE_BARS, bars.seconds, bars.symbols, bars.columns)
        check_outsiders(feature, with_probe_universe(probe, bars.groups))


def _sees_all(feature: Feature) -> bool:
    """Whether its function takes all the symbols at once."""
    return feature.scope == "market" or definition_of(feature).whole_panel


def _probe(feature: Feature, count: int, like: Bars, symbols: tuple[str, ...]) -> Series:
    if definition_of(feature).whole_panel:
        probe = probe_bars(count, like.seconds, symbols, like.columns)
        return with_probe_universe(probe, like.groups)
    if feature.scope == "market":
        return probe_bars(count, like.seconds, symbols, like.columns)
    return probe_bars(count, like.seconds, ("probe",), like.columns).frame("probe")


def _part(bars: Series, start: int, stop: int) -> Series:
    return bars.cut(range(start, stop)) if isinstance(bars, Bars) else bars.iloc[start:stop]


def _values(feature: Feature, bars: Series) -> np.ndarray:
    return definition_of(feature).evaluate(feature, bars)


def _check_causal(feature: Feature, bars: Series, first: int, cuts: int) -> None:
    """From row `first` on, cutting off the later bars must change nothing."""
    if len(bars) < first + 32:
        return
    full = _values(feature, bars)
    stops = np.random.default_rng(0).integers((first + len(bars)) // 2, len(bars), size=cuts)
    for stop in map(int, stops):
        early = _values(feature, _part(bars, 0, stop))
        if len(differing_rows(early[first:], full[first:stop], ROUND_OFF)):
            raise FeatureError(
                f"Feature {feature.label} uses later bars: its values changed when they were cut "
                "off. Look for a negative shift, a centred window, a backward fill, or a "
                "statistic of the whole series."
            )


def _measure_warm_up(feature: Feature, bars: Series, windows: int) -> int | None:
    """The bars until a late start gives the same values. None if `bars` is too short."""
    full = _values(feature, bars)
    if np.isnan(full[len(full) // 2 :]).all():
        return None
    needs, exact_needs = set(), set()
    for start in _LATE_STARTS:
        late = _values(feature, _part(bars, start, len(bars)))
        for tolerance, found in ((TOLERANCE, needs), (ROUND_OFF, exact_needs)):
            found.add(int(differing_rows(late, full[start:], tolerance).max(initial=-1)) + 1)
    needed = max(needs)
    if needed > len(bars) // 2:
        return None
    known = full[~np.isnan(full)]
    jumps = len(np.unique(known)) < len(known) / 2 or np.isnan(full[needed:]).any()
    if needs == exact_needs and (len(needs) > 1 or (jumps and needed < windows)):
        # Flags, extremes and stops converge at random times, so other data can take much longer.
        return max(4 * needed, windows)
    # An exponential average needs a margin for other data. A fixed window needs none.
    return needed if needs == exact_needs else math.ceil(1.5 * needed)


def _price_power(feature: Feature, bars: Series, warm_up: int) -> int | None:
    """The power of 2 that multiplies the feature when prices double and volume halves."""
    columns, factor = bars.columns if isinstance(bars, Bars) else bars, 2.0
    if definition_of(feature).whole_panel:  # Only some split, as a rank of prices would notice.
        factor = np.resize([2.0, 1.0], columns["close"].shape[1])
    split = {name: columns[name] * factor for name in PRICES}
    split["volume"] = columns["volume"] / factor
    if isinstance(bars, Bars):
        doubled = replace(bars, columns=bars.columns | split)
    else:
        doubled = bars.assign(**split)
    powers = (0,) if feature.scope == "market" else (0, 1, -1, 2, -2, 3, -3)
    before, after = _values(feature, bars)[warm_up:], _values(feature, doubled)[warm_up:]
    fits = (p for p in powers if not len(differing_rows(after, before * factor**p, TOLERANCE)))
    return next(fits, None)


def _fingerprint(
    feature: Feature, warm_up: int, like: Bars, symbols: tuple[str, ...]
) -> tuple[float, ...]:
    values = _values(feature, _probe(feature, warm_up + _PROBE_BARS, like, symbols))[warm_up:]
    if values.ndim > 1:  # A plain sum would be the same for any ranks.
        values = values * np.cos(np.arange(values.shape[1]))
    return tuple(np.nan_to_num(values).reshape(8, -1).sum(axis=1).tolist())
