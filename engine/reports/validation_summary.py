"""A validation's figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

from .summary import Table

Figures = Mapping[str, Any]


def opening(figures: Figures) -> list[str]:
    edge, folds, seeds = figures["smallest_detectable_edge"], figures["folds"], figures["seeds"]
    return [
        f"{figures['verdict'].capitalize()}. {figures['reason']}",
        f"The smallest edge that this much data could have shown is {edge:.1%} a year, for a "
        "policy that strays this far from the baselines.",
        f"Tested from {figures['start']} to {figures['end']}. "
        f"Folds: {len(folds)}. Seeds: {len(seeds)}.",
    ]


def account_table(figures: Figures) -> Table:
    accounts = {"policy": figures["policy"], **figures["candidates"], **figures["baselines"]}
    rows = {
        "Total return": ("total_return", ".1%"),
        "Return a year": ("cagr", ".1%"),
        "Sharpe": ("sharpe", ".2f"),
        "Max drawdown": ("max_drawdown", ".1%"),
        "Mean exposure": ("exposure", ".0%"),
    }
    return [
        ["Mean of the seeds", *accounts],
        *(
            [name, *(_shown(a[key], form) for a in accounts.values())]
            for name, (key, form) in rows.items()
        ),
    ]


def gain_table(figures: Figures) -> Table:
    def cells(own: Figures) -> dict[str, str]:
        return {
            "Gain a year": f"{own['gain']:+.2%}",
            "95% interval": _span(own["interval"]),
            "Worst and best seed": _span(own["by_seed"]),
            "Worst and best fold": _span(own["by_fold"]),
            "Sharpe ratio of the gain": f"{own['sharpe']:.2f}",
            "Probabilistic Sharpe ratio": f"{own['probabilistic_sharpe']:.1%}",
            f"Deflated, for {figures['trials']} tried": f"{own['deflated_sharpe']:.1%}",
            "Gain with a bar's delay": f"{own['delayed_gain']:+.2%}",
            f"Cost at which it vanishes (paid: {figures['cost']:.2%})": _shown(
                own["break_even_cost"], ".2%"
            ),
        }

    columns = [cells(own) for own in figures["against"].values()]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    return [["At matched exposure, against", *figures["against"]], *rows]


def detail_tables(figures: Figures) -> dict[str, Table]:
    """By heading. A table may be only its header."""
    rivals = figures["against"]
    gains = [f"Against {name}" for name in rivals]
    tables = {
        "Folds": [
            ["Trained", "Tested", *gains, *["Chosen"] * bool(figures["candidates"])],
            *(
                [
                    *(
                        " to ".join(stamp[:10] for stamp in fold[key])
                        for key in ("trained", "tested")
                    ),
                    *(f"{own['by_fold'][at]:+.2%}" for own in rivals.values()),
                    *[", ".join(fold["chosen"])] * bool(figures["candidates"]),
                ]
                for at, fold in enumerate(figures["folds"])
            ),
        ],
        "Seeds": [
            ["Seed", "Total return", "Sharpe", *gains],
            *(
                [
                    str(seed["seed"]),
                    f"{seed['total_return']:.1%}",
                    _shown(seed["sharpe"], ".2f"),
                    *(f"{own['by_seed'][at]:+.2%}" for own in rivals.values()),
                ]
                for at, seed in enumerate(figures["seeds"])
            ),
        ],
        "Features": [
            ["Feature", "Moves the action by"],
            *([name, f"{size:.3f}"] for name, size in figures["influence"].items()),
        ],
    }
    if search := figures.get("search"):
        tables["Trials"] = [
            ["Trial", "State", "Score", "Settings"],
            *(
                [str(own["number"]), own["state"], _shown(own["score"], "+.2%"), _settings(own)]
                for own in search["trials"]
            ),
        ]
    return tables


def search_lines(figures: Figures) -> list[str]:
    if not (search := figures.get("search")):
        return []
    best, states = search["best"], [trial["state"] for trial in search["trials"]]
    return [
        f"Trial {best['number']} was the best of {len(states)} ({states.count('pruned')} pruned, "
        f"{states.count('failed')} failed), with {_settings(best)}.",
        f"On the dates of the search, it gained {best['gain']:+.2%} a year against equal weight. "
        f"Its deflated Sharpe ratio is {search['deflated_sharpe']:.1%}, and the probability of "
        f"backtest overfitting is {_shown(search['overfitting'], '.0%')}.",
        "The verdict is on the final dates alone, which the search never saw.",
    ]


def _settings(trial: Figures) -> str:
    shown = (
        f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in trial["settings"].items()
    )
    return ", ".join(shown) or "the experiment's own settings"


def _span(values: list[float]) -> str:
    return f"{min(values):+.2%} to {max(values):+.2%}"


def _shown(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)
