"""Features over a panel, and their scalers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..data.fundamentals.ratios import RATIOS
from ..errors import DataError, listed
from .checks.audit import audit
from .checks.leaks import check_own_columns
from .feature import Feature, Parameters
from .registry import definition_of, resolve

CLIP = 5.0  # standard deviations


def checked_features(requests: Sequence[Parameters], bars: Bars) -> list[Feature]:
    """Resolve and audit features, those of a symbol before the market-wide ones."""
    features = sorted(map(resolve, requests), key=lambda feature: feature.scope == "market")
    check_columns(features, bars)
    check_own_columns(features, bars)
    return [audit(feature, bars) for feature in features]


def check_columns(features: Sequence[Feature], bars: Bars) -> None:
    """Refuse data that lacks, for any symbol, a column that a feature needs."""
    for feature in features:
        if feature.name not in RATIOS or feature.columns != (feature.name,):
            for name in feature.columns:
                require_column(bars, name, f"Feature {feature.label}")
        elif feature.name not in bars.columns:  # It may be missing for some: a bank has no stock.
            raise DataError(
                f"Feature {feature.label} needs company statements. "
                "Set read.fundamentals to their files, or to edgar."
            )


def require_column(bars: Bars, name: str, user: str) -> None:
    if name not in bars.columns:
        raise DataError(
            f"{user} needs the column '{name}', but the data's columns of numbers are "
            f"{listed(bars.columns, 16)}. Add it or clear the text from it, give its file as "
            "read.columns, or do without it."
        )
    lacking = np.isnan(bars.columns[name]).all(axis=0) & bars.present.any(axis=0)
    if lacking.any():
        raise DataError(
            f"{user} needs the column '{name}', which is empty for "
            f"{listed(np.array(bars.symbols)[lacking])}. Fill it in, or do without it."
        )


def raw_values(features: Sequence[Feature], bars: Bars) -> list[np.ndarray]:
    """Each feature unscaled: (bars, symbols), or (bars,) if market-wide.

    A symbol's features are computed on its own bars, so they are NaN in its gaps and its warm-up.
    Levels are those seen at the time: the later dividends in an adjusted price are taken out.
    """
    values = [
        np.full(bars.present.shape if f.scope == "symbol" else len(bars), np.nan) for f in features
    ]
    pairs = list(zip(features, values, strict=True))
    for feature, out in pairs:
        if feature.scope == "market" and len(bars) > feature.warm_up:
            out[feature.warm_up :] = definition_of(feature).evaluate(feature, bars)[
                feature.warm_up :
            ]
    own = [(feature, out) for feature, out in pairs if feature.scope == "symbol"]
    together = [(feature, out) for feature, out in own if definition_of(feature).columnwise]
    apart = [(feature, out) for feature, out in own if not definition_of(feature).columnwise]
    if together:
        _evaluate_together(together, bars)
    for at, symbol in enumerate(bars.symbols if apart else ()):
        frame, rows = bars.frame(symbol), np.flatnonzero(bars.present[:, at])
        for feature, out in apart:
            if len(rows) > feature.warm_up:
                out[rows, at] = definition_of(feature).evaluate(feature, frame)
    for feature, out in own:
        out[~(bars.present & bars.warm(feature.warm_up))] = np.nan
        if feature.price_power:
            out /= bars.shares_per_unit**feature.price_power
    return values


def _evaluate_together(pairs: list[tuple[Feature, np.ndarray]], bars: Bars) -> None:
    """All symbols in one call, with each one's own bars packed at the top of its column."""
    names = {"close"}.union(*(feature.columns for feature, _ in pairs))
    if bars.is_complete:
        frames = {name: pd.DataFrame(bars.columns[name], copy=False) for name in names}
        for feature, out in pairs:
            out[:] = definition_of(feature).evaluate(feature, frames)
        return
    packed, frames = np.arange(len(bars)) < bars.present.sum(axis=0)[:, None], {}
    for name in names:
        columns = np.full(packed.shape, np.nan)
        columns[packed] = bars.columns[name].T[bars.present.T]
        frames[name] = pd.DataFrame(columns.T, copy=False)
    for feature, out in pairs:
        out.T[bars.present.T] = definition_of(feature).evaluate(feature, frames).T[packed]


def fit_scaler(feature: Feature, values: np.ndarray) -> Feature:
    """Standardise by `values`, pooled over symbols so that a new symbol needs no fitting."""
    known = values[~np.isnan(values)]
    if not len(known):
        raise DataError(
            f"Feature {feature.label} has no value on the training dates. "
            "Choose other dates, or do without it."
        )
    mean, spread = float(known.mean()), float(known.std())
    return feature.changed(
        mean=mean,
        scale=spread if spread > 1e-12 * abs(mean) else 1.0,
        seen=(float(known.min()), float(known.max())),
    )


def unfamiliar(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Where values lie outside the training range. Format 1 stored none: there, past the clip."""
    reach = CLIP * feature.scale
    low, high = feature.seen or (feature.mean - reach, feature.mean + reach)
    return (values < low) | (values > high)


def scaled(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Standardised and clipped. An undefined value reads as the training mean."""
    standard = np.clip((values - feature.mean) / feature.scale, -CLIP, CLIP)
    return np.where(np.isnan(standard), 0.0, standard)
