"""A validation's figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

from .summary import Table

Figures = Mapping[str, Any]

_ALL = "all baselines"
_HEADINGS = {"cash": "cash (plain return)"}
_CHECKS = {
    "later_prices": "Alpha at later prices",
    "running_beta": "The same, with a running beta",
}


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
        "Beta": ("beta", ".2f"),
        "Mean net exposure": ("exposure", ".0%"),
    }
    return [
        ["Mean of the seeds", *accounts],
        *(
            [name, *(_shown(a.get(key), form) for a in accounts.values())]
            for name, (key, form) in rows.items()
        ),
    ]


def gain_table(figures: Figures) -> Table:
    """A folder of format 1 has gains at matched exposure, where later ones have alphas."""
    is_alpha = "against_all" in figures
    word = "Alpha" if is_alpha else "Gain"

    def cells(tested: Figures) -> dict[str, str]:
        return {
            f"{word} a year": f"{tested['gain']:+.2%}",
            "95% interval": _span(tested["interval"]),
            "Worst and best seed": _span(tested["by_seed"]),
            "Worst and best fold": _span(tested["by_fold"]),
            f"Sharpe ratio of the {word.lower()}": f"{tested['sharpe']:.2f}",
            "Probabilistic Sharpe ratio": f"{tested['probabilistic_sharpe']:.1%}",
            f"Deflated, for {figures['trials']} tried": f"{tested['deflated_sharpe']:.1%}",
            f"{word} with a bar's delay": f"{tested['delayed_gain']:+.2%}",
            f"Cost at which it vanishes (paid: {figures['cost']:.2%})": _shown(
                tested["break_even_cost"], ".2%"
            ),
        }

    against = {_ALL: figures["against_all"]} if is_alpha else {}
    against |= {_HEADINGS.get(name, name): tested for name, tested in figures["against"].items()}
    columns = [cells(tested) for tested in against.values()]
    table = [["Given the returns of" if is_alpha else "At matched exposure, against", *against]]
    table += ([name, *(column[name] for column in columns)] for name in columns[0])
    blank = [""] * len(figures["against"])
    checks = figures.get("checks", {}).items()
    return table + [[_CHECKS[name], f"{check['gain']:+.2%}", *blank] for name, check in checks]


def detail_tables(figures: Figures) -> dict[str, Table]:
    """By heading. A table may be only its header."""
    rivals = {f"Against {name}": tested for name, tested in figures["against"].items()}
    betas = []
    if alpha := figures.get("against_all"):
        rivals, betas = {"Alpha": alpha}, alpha["beta_by_fold"]
    gains = [*rivals, "Beta"] if betas else list(rivals)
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
                    *(f"{beta:.2f}" for beta in betas[at : at + 1]),
                    *[", ".join(fold["chosen"])] * bool(figures["candidates"]),
                ]
                for at, fold in enumerate(figures["folds"])
            ),
        ],
        "Seeds": [
            ["Seed", "Total return", "Sharpe", *rivals],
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
        f"On the dates of the search, it gained {best['gain']:+.2%} a year on the baselines. "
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
