"""The audit of window features, all at once. Each states its warm-up, which is checked."""

from collections.abc import Sequence

import numpy as np

from ...data.bars.panel import PRICES
from ...errors import FeatureError
from ..feature import Feature
from ..registry import definition_of
from ..windows.history import MARKET_RETURN, History
from .probe import probe_bars

_MARGIN = 64  # bars


def audit_windows(features: Sequence[Feature]) -> list[Feature]:
    """Return the features with their warm-ups, if the bars outside a window never matter.

    They are computed on an artificial symbol, and on a stretch of it that has been split two for
    one and set between unrelated bars. Once warm, the stretch must give the same values.
    """
    features = [f.changed(warm_up=definition_of(f).stated_warm_up(f)) for f in features]
    length = max((feature.warm_up for feature in features), default=0) + _MARGIN
    count, stretch = length + 2 * _MARGIN, slice(_MARGIN, _MARGIN + length)
    names = {MARKET_RETURN}.union(*(feature.columns for feature in features))
    probe = probe_bars(count, 60, ("first", "second"), names)
    columns = {}
    for name, values in probe.columns.items():
        whole, other = values.T.copy()
        other[stretch] = whole[stretch] * (2 if name in PRICES else 0.5 if name == "volume" else 1)
        columns[name] = np.r_[whole, other]
    history = History(columns.__getitem__)
    for feature in features:
        with np.errstate(all="ignore"):
            values = definition_of(feature).over_windows(feature, history)
        expected, found = values.reshape(2, count)[:, stretch][:, feature.warm_up :]
        if not np.isfinite(expected).any():
            raise FeatureError(f"Feature {feature.label} is never defined. Lengthen its window.")
        if not np.allclose(found, expected, rtol=1e-9, atol=1e-12, equal_nan=True):
            raise FeatureError(
                f"Feature {feature.label} uses later bars, more than its warm-up of "
                f"{feature.warm_up}, or the level of prices. Correct its definition."
            )
    return features
