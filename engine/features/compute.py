"""Checking features, and computing them over a panel."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..data.bars import Bars
from ..data.fundamentals.ratios import RATIOS
from ..data.universe.membership import group_labels
from ..errors import DataError, listed
from .checks.audit import audit_all
from .checks.leaks import check_own_columns
from .feature import Feature, Parameters
from .panel.cells import Cells
from .panel.cross import CrossSections
from .panel.frames import columnwise_values, market_values, symbol_by_symbol_values
from .panel.own_bars import window_values
from .panel.scaling import CLIP, unfamiliar
from .panel.values import FeatureValues, held_compactly
from .registry import definition_of, resolve

__all__ = [
    "CLIP",
    "FeatureValues",
    "check_columns",
    "checked_features",
    "held_compactly",
    "raw_values",
    "require_column",
    "unfamiliar",
]


def checked_features(requests: Sequence[Parameters], bars: Bars) -> list[Feature]:
    """Resolve and audit features. The market-wide ones are put last."""
    features = sorted(map(resolve, requests), key=lambda feature: feature.scope == "market")
    check_columns(features, bars)
    check_own_columns(features, bars)
    return audit_all(features, bars)


def check_columns(features: Sequence[Feature], bars: Bars) -> None:
    """Refuse data that lacks, for any symbol, a column or a group that a feature needs."""
    users: dict[str, Feature] = {}
    for feature in features:
        if feature.name not in RATIOS or feature.columns != (feature.name,):
            for name in feature.columns:
                users.setdefault(name, feature)
        elif feature.name not in bars.columns:  # Some symbols may lack it: banks have no inventory.
            raise DataError(
                f"Feature {feature.label} needs company statements. "
                "Set read.fundamentals to their files, or to edgar."
            )
    for name, feature in users.items():
        require_column(bars, name, f"Feature {feature.label}")
    for name in dict.fromkeys(feature.group for feature in features if feature.group):
        group_labels(bars, name)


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


def raw_values(features: Sequence[Feature], bars: Bars, first: int = 0) -> FeatureValues:
    """The features unscaled, for the members of the universe from row `first` on.

    A symbol's features are computed on its own bars, those from before it was a member included.
    """
    cells = Cells.of(bars, range(max(first, 0), len(bars)))
    sections, columns = CrossSections(bars, cells), {}
    ways = [_way_to_compute(feature) for feature in features]
    for way in dict.fromkeys(ways):
        indices = [index for index, chosen in enumerate(ways) if chosen is way]
        results = way([features[index] for index in indices], bars, cells)
        for index, values in zip(indices, results, strict=True):
            feature = features[index]
            columns[index] = sections.applied(feature, values) if feature.cross else values
    ordered = tuple(columns[index] for index in range(len(features)))
    return FeatureValues(cells, ordered, tuple(f.scope == "market" for f in features))


def _way_to_compute(feature: Feature) -> Callable[..., Iterator[np.ndarray]]:
    definition = definition_of(feature)
    if feature.scope == "market":
        return market_values
    if definition.warm_up:
        return window_values
    return columnwise_values if definition.columnwise else symbol_by_symbol_values
