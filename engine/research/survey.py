"""Every feature of an experiment, measured in each way that applies to it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..decision import Quotes
from ..errors import DataError
from ..features import Feature
from ..system.progress import Progress, silent
from .later_returns import can_enter, later_returns
from .significance import LEVEL
from .views import AcrossSymbols, Figures, OverTime, View, row_means

ACROSS_SYMBOLS, OVER_TIME = "across_symbols", "over_time"
_LEAST_HORIZONS = 2  # that the dates must span
_OVERLAP_CELLS = 100_000
_CLOSEST = 3


class Survey(NamedTuple):
    """figures: plain values, as `--json` prints them. overlap: by view, a square frame."""

    figures: Figures
    overlap: dict[str, pd.DataFrame]


def survey(
    features: Sequence[Feature],
    values: Iterable[np.ndarray],
    bars: Bars,
    quotes: Quotes,
    first: int,
    horizons: Sequence[int],
    progress: Progress = silent,
) -> Survey:
    """From row `first` on. `bars` must end with the training dates, so no return can pass them."""
    sample = can_enter(bars, quotes, max(feature.warm_up for feature in features))
    sample[:first] = False
    used = np.flatnonzero(sample.any(axis=1))
    _check_length(len(used), max(horizons), bars)
    rows, columns = slice(used[0], used[-1] + 1), np.flatnonzero(sample.any(axis=0))
    sample = sample[rows][:, columns]
    blank = np.where(sample, 0.0, np.nan)

    def sampled(panel: np.ndarray) -> np.ndarray:
        return np.add(panel[rows].take(columns, axis=1), blank, order="C")

    years = pd.DatetimeIndex(bars.times[rows]).year.to_numpy()
    returns = {horizon: sampled(later_returns(quotes, horizon)) for horizon in horizons}
    by_symbol = {ACROSS_SYMBOLS: AcrossSymbols(returns, years), OVER_TIME: OverTime(returns, years)}
    market = OverTime({horizon: row_means(table) for horizon, table in returns.items()}, years)

    found = {name: _Findings(sample) for name in by_symbol}
    for at, (feature, panel) in enumerate(zip(features, values, strict=True)):
        progress("Measuring features", at / len(features))
        if feature.scope == "market":
            found[OVER_TIME].add(feature, market, panel[rows, None].astype(float))
            continue
        panel = sampled(panel)
        for name, view in by_symbol.items():
            found[name].add(feature, view, panel)

    found = {name: findings for name, findings in found.items() if findings.entries}
    overlap = {name: findings.overlap() for name, findings in found.items()}
    views = {name: _with_closest(found[name].entries.values(), overlap[name]) for name in found}
    measured = {label for findings in found.values() for label in findings.entries}
    figures = {
        "start": bars.stamp(rows.start),
        "end": bars.stamp(-1),
        "interval": bars.calendar.interval,
        "bars": len(used),
        "symbols": len(columns),
        "symbols_per_bar": float(sample.sum() / len(used)),
        "horizons": list(horizons),
        "chance": _against_chance(views),
        "views": views,
        "not_measured": [feature.label for feature in features if feature.label not in measured],
    }
    return Survey(figures, overlap)


def _check_length(count: int, horizon: int, bars: Bars) -> None:
    if count <= _LEAST_HORIZONS * horizon:
        raise DataError(
            f"Too little history: a horizon of {horizon} needs over {_LEAST_HORIZONS * horizon} "
            f"bars after the features' warm-up, but there are {count} up to {bars.stamp(-1)}. "
            "Widen the training dates, or shorten the windows or --horizon."
        )


class _Findings:
    """One view's figures by feature, and each feature's scores on a sample of the cells."""

    def __init__(self, sample: np.ndarray) -> None:
        places = np.flatnonzero(sample)
        if len(places) > _OVERLAP_CELLS:
            places = np.sort(np.random.default_rng(0).choice(places, _OVERLAP_CELLS, replace=False))
        self._shape, self._cells = sample.shape, np.unravel_index(places, sample.shape)
        self._scores: dict[str, np.ndarray] = {}
        self.entries: dict[str, Figures] = {}

    def add(self, feature: Feature, view: View, values: np.ndarray) -> None:
        scores = view.scores(values)
        if figures := view.measure(scores):
            self.entries[feature.label] = {"feature": feature.label, "scope": feature.scope}
            self.entries[feature.label] |= figures
            kept = np.broadcast_to(scores, self._shape)[self._cells]
            self._scores[feature.label] = kept.astype(np.float32)

    def overlap(self) -> pd.DataFrame:
        """The correlation of each pair's scores, where both have one."""
        scores = np.array(list(self._scores.values()))
        known = (~np.isnan(scores)).astype(np.float32)
        np.nan_to_num(scores, copy=False)
        with np.errstate(all="ignore"):
            counts, totals = known @ known.T, scores @ known.T
            variances = scores**2 @ known.T - totals**2 / counts
            covariances = scores @ scores.T - totals * totals.T / counts
            correlations = covariances / np.sqrt(variances * variances.T)
        correlations[~np.isfinite(correlations)] = np.nan
        labels = list(self._scores)
        return pd.DataFrame(correlations.clip(-1, 1).astype(float), labels, labels)


def _with_closest(entries: Iterable[Figures], overlap: pd.DataFrame) -> list[Figures]:
    """Each entry with the other features that it overlaps most."""
    labels, described = list(overlap), []
    for at, (entry, row) in enumerate(zip(entries, overlap.to_numpy(), strict=True)):
        others = [i for i in np.argsort(-np.abs(row), kind="stable") if i != at][:_CLOSEST]
        closest = [
            {"feature": labels[other], "correlation": float(row[other])}
            for other in others
            if not np.isnan(row[other])
        ]
        described.append(entry | {"closest": closest})
    return described


def _against_chance(views: dict[str, list[Figures]]) -> Figures:
    """Counts of the correlations. It marks as `significant` those that pass Bonferroni's test."""
    cells = [cell for entries in views.values() for entry in entries for cell in entry["horizons"]]
    tested = [cell["p"] for cell in cells if cell["p"] is not None]
    for cell in cells:
        cell["significant"] = cell["p"] is not None and cell["p"] < LEVEL / len(tested)
    return {
        "tested": len(tested),
        "below_level": sum(p < LEVEL for p in tested),
        "expected_below_level": LEVEL * len(tested),
        "significant": sum(cell["significant"] for cell in cells),
    }
