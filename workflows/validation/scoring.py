"""A study's policies, traded one after another and judged."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...engine.metrics import daily_periods, performance
from ...engine.tape import Tape
from ...engine.validation.influence import Watched, influence
from ...engine.validation.verdict import Contest, judge, mean_performance
from ...engine.validation.walk import Leg, baseline_walks, tape_for, walk
from ...policies.policy_file import Policy, load_policy
from .study import Study


class Scorer:
    """Only seeds that have all their policies for the first `trained` folds count.

    With `carry_on`, the last of those policies trades the remaining folds too.
    """

    def __init__(self, study: Study, trained: int | None = None, carry_on: bool = False) -> None:
        self._study, self._folds = study, study.folds[:trained]
        self._calendar = study.bars.calendar
        self._policies: dict[Path, Policy] = {}
        self._tapes: dict[tuple[int, str], Tape] = {}
        if carry_on:
            last = self._folds[-1]
            self._folds[-1] = last._replace(test=range(last.test.start, len(study.bars)))
        paths = study.paths(range(len(self._folds)))
        failed = {seed for path, (_, seed, _) in paths.items() if not path.is_file()}
        self.seeds = [seed for seed in study.seeds if seed not in failed]
        self._chosen = {
            s: [self._choice(f, s) for f in range(len(self._folds))] for s in self.seeds
        }
        self._legs = [self._legs_of(seed, names) for seed, names in self._chosen.items()]
        self._watched = [[Watched(leg) for leg in legs] for legs in self._legs]

    @cached_property
    def _contest(self) -> Contest:
        # Seeds that chose alike have the same tapes, and so the same baselines.
        keys = [tuple(leg.tape for leg in legs) for legs in self._legs]
        distinct = dict(zip(keys, self._legs, strict=True))
        walked = {key: baseline_walks(legs, self._study.bars) for key, legs in distinct.items()}
        baselines = {name: [walked[key][name] for key in keys] for name in walked[keys[0]]}
        timelines = [walk([own.leg for own in folds]) for folds in self._watched]
        return Contest(timelines, baselines, self._calendar)

    def gains(self) -> dict[str, np.ndarray]:
        """Against each baseline, by day; the mean of the seeds."""
        return {name: table.mean(axis=1).to_numpy() for name, table in self._contest.gains.items()}

    def score(self) -> float:
        """The yearly gain against the harder baseline, less its standard error."""
        lows = (own.mean() - own.std() / np.sqrt(len(own)) for own in self.gains().values())
        return float(min(lows) * daily_periods(self._calendar))

    def equity(self) -> pd.DataFrame:
        timelines = zip(self.seeds, self._contest.timelines, strict=True)
        table = pd.DataFrame({f"seed {seed}": own["equity"] for seed, own in timelines})
        for name, beside in self._contest.baselines.items():
            table[name] = np.mean([own["equity"] for own in beside], axis=0)
        return table

    def figures(self, trials: int) -> dict[str, Any]:
        study, contest, calendar = self._study, self._contest, self._calendar
        cost, periods, stamp = study.costs.proportional, daily_periods(calendar), study.bars.stamp
        figures = judge(contest, influence(self._watched), trials, cost)
        delayed = replace(contest, timelines=[walk(legs, delayed=True) for legs in self._legs])
        ends = study.bars.times[[fold.test[-1] for fold in self._folds]]
        for name, table in contest.gains.items():
            by_fold = table.mean(axis=1).groupby(ends.searchsorted(table.index.to_numpy())).mean()
            figures["against"][name] |= {
                "by_fold": (periods * by_fold.reindex(range(len(ends)), fill_value=0.0)).tolist(),
                "delayed_gain": float(periods * delayed.gains[name].to_numpy().mean()),
            }
        return figures | {
            "start": stamp(self._folds[0].test[0]),
            "end": stamp(self._folds[-1].test[-1]),
            "cost": cost,
            "policy": mean_performance(contest.timelines, calendar),
            "candidates": {name: self._alone(name) for name in study.variants if name},
            "baselines": {n: mean_performance(t, calendar) for n, t in contest.baselines.items()},
            "seeds": [
                {"seed": seed, **performance(own["equity"], calendar)}
                for seed, own in zip(self.seeds, contest.timelines, strict=True)
            ],
            "folds": [
                {
                    "trained": [stamp(fold.train[0]), stamp(fold.train[-1])],
                    "tested": [stamp(fold.test[0]), stamp(fold.test[-1])],
                    "chosen": [names[at] for names in self._chosen.values() if names[at]],
                    "halt_levels": self._legs[0][at].tape.setup.halt_levels,
                }
                for at, fold in enumerate(self._folds)
            ],
        }

    def _alone(self, name: str) -> dict[str, Any]:
        timelines = [walk(self._legs_of(seed, [name] * len(self._folds))) for seed in self.seeds]
        return mean_performance(timelines, self._calendar)

    def _legs_of(self, seed: int, names: list[str]) -> list[Leg]:
        return [self._leg(at, seed, name, self._folds[at].test) for at, name in enumerate(names)]

    def _leg(self, fold: int, seed: int, name: str, rows: range) -> Leg:
        if (path := self._study.path(fold, seed, name)) not in self._policies:
            self._policies[path] = load_policy(path)
        policy, own = self._policies[path], self._folds[fold]
        setup = policy.setup.changed(costs=self._study.costs)
        if (key := (fold, setup.model_dump_json())) not in self._tapes:
            reach = range(own.choose.start, own.test.stop)
            self._tapes[key] = tape_for(setup, self._study.bars, reach)
        return Leg(policy.act, self._tapes[key], rows)

    def _choice(self, fold: int, seed: int) -> str:
        def sharpe(name: str) -> float:
            alone = walk([self._leg(fold, seed, name, self._folds[fold].choose)])
            return performance(alone["equity"], self._calendar)["sharpe"] or 0.0

        return max(self._study.variants, key=sharpe) if self._folds[fold].choose else ""
