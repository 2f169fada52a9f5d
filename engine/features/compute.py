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
    """Resolve and audit features. The market-wide ones are put last."""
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
        elif feature.name not in bars.columns:  # Some symbols may lack it: banks have no inventory.
            raise DataError(
                f"Feature {feature.label} needs company statements. "
                "Set read.fundamentals to their files, or to edgar."
            )


def require_column(bars: Bars, name: str, user: str) -> None:
    if name not in bars.columns:
        raise DataError(
            f"{user} needs the column '{name}', but the data's numeric columns are "
            f"{listed(bars.columns, 16)}. Add the column, remove any text from it, or name its "
            "file in read.columns."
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
    Price levels are as traded, because an adjusted price depends on later dividends.
    """
    values = [
        np.full(bars.present.shape if f.scope == "symbol" else len(bars), np.nan) for f in features
    ]
    together, one_by_one = [], []
    for feature, out in zip(features, values, strict=True):
        definition, first = definition_of(feature), feature.warm_up
        if feature.scope == "symbol":
            (together if definition.columnwise else one_by_one).append((feature, out))
        elif len(bars) > first:
            out[first:] = definition.evaluate(feature, bars)[first:]
    if together:
        _evaluate_together(together, bars)
    if one_by_one:
        _evaluate_one_by_one(one_by_one, bars)
    for feature, out in together + one_by_one:
        out[~(bars.present & bars.warm(feature.warm_up))] = np.nan
        if feature.price_power:
            out /= bars.shares_per_unit**feature.price_power
    return values


def _evaluate_one_by_one(pairs: list[tuple[Feature, np.ndarray]], bars: Bars) -> None:
    for column, symbol in enumerate(bars.symbols):
        frame, rows = bars.frame(symbol), np.flatnonzero(bars.present[:, column])
        for feature, out in pairs:
            if len(rows) > feature.warm_up:
                out[rows, column] = definition_of(feature).evaluate(feature, frame)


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
            "Choose other dates, or remove the feature."
        )
    mean, std = float(known.mean()), float(known.std())
    return feature.changed(
        mean=mean,
        scale=std if std > 1e-12 * abs(mean) else 1.0,
        seen=(float(known.min()), float(known.max())),
    )


def unfamiliar(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Where values lie outside the training range, or beyond the clip if none was stored."""
    reach = CLIP * feature.scale
    low, high = feature.seen or (feature.mean - reach, feature.mean + reach)
    return (values < low) | (values > high)


def scaled(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Standardised and clipped. An undefined value becomes the training mean."""
    standard = np.clip((values - feature.mean) / feature.scale, -CLIP, CLIP)
    return np.where(np.isnan(standard), 0.0, standard)
