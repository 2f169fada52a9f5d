"""Features whose functions take frames, or the whole `Bars`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ...data.bars import Bars
from ..feature import Feature
from ..registry import definition_of
from .cells import Cells


def market_values(features: Sequence[Feature], bars: Bars, cells: Cells) -> Iterator[np.ndarray]:
    """Each market-wide feature's value for every bar."""
    for feature in features:
        values, first = np.full(len(bars), np.nan), feature.warm_up
        if len(bars) > first:
            values[first:] = definition_of(feature).evaluate(feature, bars)[first:]
        yield values


def symbol_by_symbol_values(
    features: Sequence[Feature], bars: Bars, cells: Cells
) -> Iterator[np.ndarray]:
    """Each feature's value for every cell, from one call for each symbol."""
    panels = [np.full(bars.present.shape, np.nan) for _ in features]
    for column in np.flatnonzero(np.bincount(cells.places % cells.symbol_count)):
        frame, rows = bars.frame(bars.symbols[column]), np.flatnonzero(bars.present[:, column])
        for feature, panel in zip(features, panels, strict=True):
            if len(rows) > feature.warm_up:
                panel[rows, column] = definition_of(feature).evaluate(feature, frame)
    latest = cells.latest_places(bars)
    for feature in features:
        yield _finished(feature, panels.pop(0), bars).take(latest)


def columnwise_values(
    features: Sequence[Feature], bars: Bars, cells: Cells
) -> Iterator[np.ndarray]:
    """All symbols in one call, with each one's own bars packed at the top of its column."""
    packed, frames = np.arange(len(bars)) < bars.present.sum(axis=0)[:, None], {}
    for name in {"close"}.union(*(feature.columns for feature in features)):
        columns = bars.columns[name].T
        if not bars.is_complete:
            columns = np.full(packed.shape, np.nan)
            columns[packed] = bars.columns[name].T[bars.present.T]
        frames[name] = pd.DataFrame(columns.T, copy=False)
    latest = cells.latest_places(bars)
    for feature in features:
        panel = values = definition_of(feature).evaluate(feature, frames)
        if not bars.is_complete:
            panel = np.empty(bars.present.shape)
            panel.T[bars.present.T] = values.T[packed]
        yield _finished(feature, panel, bars).take(latest)


def whole_panel_values(
    features: Sequence[Feature], bars: Bars, cells: Cells
) -> Iterator[np.ndarray]:
    """Each feature's value for every cell, from a user's function of all the symbols."""
    latest = cells.latest_places(bars)
    for feature in features:
        yield _finished(feature, definition_of(feature).evaluate(feature, bars), bars).take(latest)


def _finished(feature: Feature, panel: np.ndarray, bars: Bars) -> np.ndarray:
    """NaN in the warm-up. Levels are as traded, as an adjusted price depends on later dividends."""
    panel[~bars.warm(feature.warm_up)] = np.nan
    if feature.price_power:
        panel /= bars.shares_per_unit**feature.price_power
    return panel
