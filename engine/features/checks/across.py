"""Tests of a user's function of many symbols: do their order, or non-members, matter?"""

from dataclasses import replace

import numpy as np

from ...data.bars import Bars
from ...errors import FeatureError
from ..feature import Feature
from ..registry import definition_of
from .comparison import ROUND_OFF, differing_rows
from .probe import probe_bars

_OUTSIDERS = ("~1", "~2", "~3")  # These sort last.


def check_order(feature: Feature, probe: Bars) -> None:
    order = np.random.default_rng(0).permutation(len(probe.symbols))
    if (order == np.arange(len(order))).all():
        order = order[::-1]
    evaluate = definition_of(feature).evaluate
    shuffled = evaluate(feature, _side_by_side([probe], order))
    if len(differing_rows(shuffled, evaluate(feature, probe)[:, order], ROUND_OFF)):
        raise FeatureError(
            f"Feature {feature.label} depends on the order of the symbols: its values changed "
            "when they were shuffled. Choose symbols by name, not by position, and give ties "
            "their mean rank."
        )


def check_outsiders(feature: Feature, probe: Bars) -> None:
    """Symbols that are never members must change nothing. They stand for tomorrow's members."""
    extra = probe_bars(len(probe), probe.seconds, _OUTSIDERS, probe.columns)
    extra = replace(
        extra,
        members=np.zeros(extra.present.shape, dtype=bool),
        groups={name: np.resize(labels, len(_OUTSIDERS)) for name, labels in probe.groups.items()},
    )
    wider = _side_by_side([probe, extra], np.arange(len(probe.symbols) + len(_OUTSIDERS)))
    expected, found = (definition_of(feature).evaluate(feature, bars) for bars in (probe, wider))
    remedy = "Leave out the cells where bars.in_universe is False."
    if feature.scope == "symbol":
        found = found[:, : len(probe.symbols)]
        expected, found = (np.where(probe.in_universe, v, np.nan) for v in (expected, found))
        remedy = "Apply .where(bars.members) before any step across symbols."
    if len(differing_rows(found, expected, ROUND_OFF)):
        raise FeatureError(
            f"Feature {feature.label} depends on symbols outside the universe, whose presence in "
            f"the data can foretell that they will join. {remedy}"
        )


def _side_by_side(parts: list[Bars], order: np.ndarray) -> Bars:
    """The symbols of all the parts, in an `order` that need not be sorted."""

    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=-1)[..., order]

    first = parts[0]
    return replace(
        first,
        symbols=tuple(joined([np.array(part.symbols, dtype=object) for part in parts])),
        columns={name: joined([part.columns[name] for part in parts]) for name in first.columns},
        shares_per_unit=joined([part.shares_per_unit for part in parts]),
        adjusted=joined([part.adjusted for part in parts]),
        members=joined([part.in_universe for part in parts]),
        groups={name: joined([part.groups[name] for part in parts]) for name in first.groups},
    )
