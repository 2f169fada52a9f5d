"""The charts that QuantStats does not draw, as inline SVG."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..decision import Halt
from .assemble import COSTS
from .run import Run

POINTS = 1000  # more than a page is wide
BLUE, GOLD, GREY, RED = "#348dc1", "#e0a800", "#8a94a0", "#d64545"
_NAMED_SYMBOLS, _LONGEST_LABEL = 12, 40
_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.xmargin": 0,
    "date.converter": "concise",
    "font.size": 9,
    "grid.color": "#eceff2",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # A symbol may hold dollar signs.
}


@contextmanager
def _chart(height: float, svg: io.StringIO) -> Iterator[Any]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        matplotlib.rcdefaults()  # QuantStats restyles matplotlib when it is imported.
        matplotlib.rcParams.update(_STYLE)
        figure = Figure(figsize=(10, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})


def _markup(svg: io.StringIO) -> str:
    text = svg.getvalue()
    return text[text.index("<svg") :]


def thinned(values: Any, points: int = POINTS) -> Any:
    """Evenly spaced rows, the first and last among them."""
    return values.iloc[np.unique(np.linspace(0, len(values) - 1, points).round().astype(int))]


def true_spans(active: pd.Series) -> list[tuple[Any, Any]]:
    """The first row of each stretch of True, and the first row after it (or the last row)."""
    edges = np.flatnonzero(np.diff(np.r_[False, active.to_numpy(bool), False]))
    times = active.index[np.minimum(edges, len(active) - 1)]
    return list(zip(times[::2], times[1::2], strict=True))


def _shade(axes: Any, active: pd.Series, colour: str, label: str) -> None:
    if stretches := [(start, end - start) for start, end in true_spans(active)]:
        across = axes.get_xaxis_transform()
        axes.broken_barh(stretches, (0, 1), transform=across, color=colour, alpha=0.2, label=label)


def _legend(axes: Any, handles: list[Any], labels: list[str]) -> None:
    labels = [
        text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…" for text in labels
    ]
    # Given like this, a label that starts with an underscore is not dropped.
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(0, -0.1), ncols=7)


def growth_chart(curves: Mapping[str, pd.Series], in_sample: pd.Series | None = None) -> str:
    with _chart(3.6, svg := io.StringIO()) as axes:
        axes.set_prop_cycle(color=[BLUE, GOLD, GREY, RED, "#4a9c6d", "#8d6bb8", "#333333"])
        handles = [
            axes.plot(thinned(curve / curve.iloc[0] - 1), linewidth=1.3, zorder=3 - at / 100)[0]
            for at, curve in enumerate(curves.values())
        ]
        if in_sample is not None:
            _shade(axes, in_sample, RED, "in-sample")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        shaded, names = axes.get_legend_handles_labels()
        _legend(axes, handles + shaded, [*curves, *names])
    return _markup(svg)


def allocation_chart(run: Run) -> str:
    weights = thinned(run.weights, POINTS // 2)
    largest = weights.abs().mean().nlargest(_NAMED_SYMBOLS).index
    others = weights.drop(columns=largest)
    labels = list(largest)
    if others.shape[1]:
        labels.append(f"{others.shape[1]} others")
    colours = [*map(matplotlib.colormaps["tab20"], [0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5])]
    colours = [*colours[: len(largest)], "#d3d8de"]
    with _chart(3.6, svg := io.StringIO()) as axes:
        handles = []
        for side in (np.minimum, np.maximum):
            layers = [
                *side(weights[largest].to_numpy().T, 0),
                side(others.to_numpy(), 0).sum(axis=1),
            ]
            if side is np.maximum or np.any(layers):
                handles = axes.stackplot(weights.index, layers, colors=colours, linewidth=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _legend(axes, handles[: len(labels)], labels)
    return _markup(svg)


def costs_chart(run: Run) -> str:
    equity = run.equity["equity"]
    before = equity.shift(fill_value=equity.iloc[0])
    with _chart(2.8, svg := io.StringIO()) as axes:
        traded = thinned((run.timeline["traded"] / before).cumsum())
        handles = [axes.fill_between(traded.index, traded, color=BLUE, alpha=0.2, linewidth=0)]
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter("{x:g}x")
        right = axes.twinx()
        right.grid(False)
        paid = {name: (run.timeline[name] / before).cumsum() for name in COSTS}
        paid = {name: total for name, total in paid.items() if total.iloc[-1] > 1e-9}
        for total, colour in zip(paid.values(), (RED, GOLD, GREY), strict=False):
            handles += right.plot(thinned(total), color=colour, linewidth=1.3)
        right.set_ylim(bottom=0)
        right.yaxis.set_major_formatter(PercentFormatter(1))
        _legend(axes, handles, ["cumulative turnover", *(f"{name} (right)" for name in paid)])
    return _markup(svg)


def turbulence_chart(run: Run) -> str:
    turbulence = run.timeline["turbulence"]
    step = math.ceil(len(turbulence) / POINTS)
    peaks = turbulence.groupby(np.arange(len(turbulence)) // step).max()
    with _chart(2.8, svg := io.StringIO()) as axes:
        axes.plot(turbulence.index[::step], peaks, color=BLUE, linewidth=0.7, label="turbulence")
        for level, colour, label in zip(
            run.settings["halt_levels"], (RED, GOLD), ("halt above", "re-enter at"), strict=False
        ):
            axes.axhline(
                level, color=colour, linewidth=1, linestyle="--", label=f"{label} {level:.2f}"
            )
        _shade(axes, run.timeline["halt"] == Halt.TURBULENCE, RED, "halted")
        _legend(axes, *axes.get_legend_handles_labels())
    return _markup(svg)


def spread_chart(run: Run) -> str:
    """Entries and exits are marked on the bar of the decision, one before the fill."""
    spread, is_in = run.timeline["spread"], (run.holdings != 0).any(axis=1)
    turns = is_in.astype(int).diff().shift(-1)
    with _chart(2.8, svg := io.StringIO()) as axes:
        shown = thinned(spread.reset_index(drop=True), 5 * POINTS)
        axes.plot(shown, color=BLUE, linewidth=0.7, label="spread")
        for turn, marker, colour, label in ((1, "^", GOLD, "entry"), (-1, "v", RED, "exit")):
            rows = np.flatnonzero(turns == turn)[:POINTS]
            axes.plot(rows, spread.iloc[rows].fillna(0), marker, color=colour, label=label)
        axes.set_xlim(0, len(spread))
        axes.set_xlabel("bars", loc="right")
        _legend(axes, *axes.get_legend_handles_labels())
    return _markup(svg)


def reward_chart(curve: list[tuple[int, float]]) -> str:
    with _chart(2.4, svg := io.StringIO()) as axes:
        axes.plot(*zip(*curve, strict=True), color=BLUE, linewidth=1.3)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel("pulls", loc="right")
    return _markup(svg)


def sparkline(values: pd.Series) -> str:
    """The points of an SVG polyline, 200 wide and 24 high."""
    points = thinned(values, 200).to_numpy()
    known = np.flatnonzero(~np.isnan(points))
    if not len(known):
        return ""
    heights = (points[known] - points[known].min()) / (np.ptp(points[known]) or 1.0)
    across = known * 200 / max(len(points) - 1, 1)
    return " ".join(f"{x:.0f},{23 - 22 * y:.1f}" for x, y in zip(across, heights, strict=True))
