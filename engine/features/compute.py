"""Features over a panel, and their scalers."""

from collections.abc import Sequence

import numpy as np

from ..bars import Bars
from ..errors import DataError, listed
from .audit import audit
from .feature import Feature, Parameters
from .registry import definition_of, resolve

CLIP = 5.0  # standard deviations


def checked_features(requests: Sequence[Parameters], bars: Bars) -> list[Feature]:
    """Resolve and audit features, those of a symbol before the market-wide ones."""
    features = sorted(map(resolve, requests), key=lambda feature: feature.scope == "market")
    check_columns(features, bars)
    return [audit(feature, bars) for feature in features]


def check_columns(features: Sequence[Feature], bars: Bars) -> None:
    """Refuse data that lacks, for any symbol, a column that a feature needs."""
    for feature in features:
        for name in feature.columns:
            require_column(bars, name, f"Feature {feature.label}")


def require_column(bars: Bars, name: str, user: str) -> None:
    if name not in bars.columns:
        raise DataError(
            f"{user} needs the column '{name}', but the data's columns of numbers are "
            f"{listed(bars.columns, 16)}. Add it or clear the text from it, or do without it."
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
    for at, symbol in enumerate(bars.symbols if own else ()):
        frame, rows = bars.frame(symbol), np.flatnonzero(bars.present[:, at])
        for feature, out in own:
            if len(warm := rows[feature.warm_up :]):
                series = definition_of(feature).evaluate(feature, frame)[feature.warm_up :]
                out[warm, at] = series / bars.shares_per_unit[warm, at] ** (
                    feature.price_power or 0
                )
    return values


def fit_scaler(feature: Feature, values: np.ndarray) -> Feature:
    """Standardise by `values`, pooled over symbols so that a new symbol needs no fitting."""
    known = values[~np.isnan(values)]
    if not len(known):
        raise DataError(
            f"Feature {feature.label} has no value on the training dates. "
            "Choose other dates, or do without it."
        )
    mean, spread = float(known.mean()), float(known.std())
    return feature.changed(mean=mean, scale=spread if spread > 1e-12 * abs(mean) else 1.0)


def scaled(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Standardised and clipped. An undefined value reads as the training mean."""
    return np.nan_to_num(np.clip((values - feature.mean) / feature.scale, -CLIP, CLIP))
