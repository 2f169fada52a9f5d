"""Requests that stand for many features, which are chosen on the training bars."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..data.bars.panel import FIELDS
from ..errors import FeatureError
from .checks.audit import audit
from .feature import Feature, Parameters
from .indicators import INDICATORS, SHORT_NAMES
from .registry import SETS, definition_of, family_parameters, is_family, resolve, set_members
from .windows.trend import CARRY

_MOST_COVARIANCES = 500
# Their loop takes minutes on a few years of hourly bars.
_TOO_SLOW = {"psar_up", "psar_down", "psar_up_indicator", "psar_down_indicator"}


def expanded(requests: Sequence[Parameters], bars: Bars, first: int) -> list[Parameters]:
    """Replace each family by its members. `first` is the first training row."""
    features: list[Parameters] = []
    for request in requests:
        if not is_family(request):
            features.append(request)
            continue
        name = str(request["name"]).lower()
        if name in SETS:
            features += _supported(set_members(request), bars)
            continue
        given, modifiers = family_parameters(request)
        if name == "covariances":
            members = _covariances(given, bars)
        else:
            members = _weakly_correlated(given, bars, first)
        features += [member | modifiers for member in members]
    return features


def _supported(members: list[Parameters], bars: Bars) -> list[Parameters]:
    """Without those that need a column that the data does not have, such as volume or carry."""
    lacking = {
        name
        for name in (*FIELDS, CARRY)
        if name not in bars.columns or not (np.abs(bars.columns[name]) > 0).any()
    }
    return [member for member in members if lacking.isdisjoint(resolve(member).columns)]


def _covariances(given: Parameters, bars: Bars) -> list[Parameters]:
    pairs = list(combinations_with_replacement(bars.symbols, 2))
    if len(pairs) > _MOST_COVARIANCES:
        raise FeatureError(
            f"{len(bars.symbols)} symbols have {len(pairs):,} covariances, and the limit is "
            f"{_MOST_COVARIANCES}. Use fewer symbols."
        )
    return [{"name": "covariance", "of": a, "to": b, "window": given["window"]} for a, b in pairs]


def _weakly_correlated(given: Parameters, bars: Bars, first: int) -> Iterator[Parameters]:
    """In alphabetical order, each indicator with a low correlation to all kept before it."""
    count, most, change = given["bars"], given["max_correlation"], given["change"]
    if type(count) is not int or count < 100 or not isinstance(most, float) or not 0 < most < 1:
        raise FeatureError(
            "Feature indicators needs bars of 100 or more, and max_correlation below 1."
        )
    early = bars.cut(range(first, min(first + count, len(bars))))
    frames = [frame for frame in map(early.frame, bars.symbols) if len(frame) >= 100]
    kept = pd.DataFrame()
    for name in sorted(INDICATORS.keys() - SHORT_NAMES.keys() - _TOO_SLOW):
        try:
            feature = resolve({"name": name})
            values = _pooled_z_scores(feature, frames)
            if not values.notna().mean() > 0.9 or (kept.corrwith(values).abs() > most).any():
                continue
            if audit(feature, bars).warm_up > count:
                continue
        except FeatureError:  # It needs a parameter or a column that is not there.
            continue
        kept[name] = values
        yield {"name": name}
        if change:
            yield {"name": name, "change": change}
    if kept.empty:
        raise FeatureError("Feature indicators found none to keep. Give more training bars.")


def _pooled_z_scores(feature: Feature, frames: list[pd.DataFrame]) -> pd.Series:
    """Each symbol's values, standardised and joined end to end. The first quarter is warm-up."""
    parts = []
    for frame in frames:
        values = pd.Series(definition_of(feature).evaluate(feature, frame)[len(frame) // 4 :])
        parts.append((values - values.mean()) / values.std())
    return pd.concat(parts or [pd.Series()], ignore_index=True)
