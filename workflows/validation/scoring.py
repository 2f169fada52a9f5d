"""A study's policies, traded one after another and judged."""

from typing import Any

import numpy as np
import pandas as pd

from ...engine.metrics import daily_periods, performance
from ...engine.tape import Tape
from ...engine.validation.verdict import judge, mean_performance, table_of_gains
from ...engine.validation.walk import Leg, Walk, rival_walks, tape_for, walk
from ...policies.policy_file import load_policy
from .study import Study


class Scorer:
    """Only seeds that have all their policies for the first `trained` folds count.

    With `carry_on`, the last of those policies trades the remaining folds too.
    """

    def __init__(self, study: Study, trained: int | None = None, carry_on: bool = False) -> None:
        self._study, self._folds = study, study.folds[:trained]
        self._tapes: dict[tuple[int, str], Tape] = {}
        if carry_on:
            last = self._folds[-1]
            self._folds[-1] = last._replace(test=range(last.test.start, len(study.bars)))
        paths = study.paths(range(len(self._folds)))
        failed = {seed for path, (_, seed, _) in paths.items() if not path.is_file()}
        self.seeds = [seed for seed in study.seeds if seed not in failed]
        self._calendar = study.bars.calendar
        self._chosen = {
            s: [self._choice(f, s) for f in range(len(self._folds))] for s in self.seeds
        }
        self._legs = [self._legs_of(seed, names) for seed, names in self._chosen.items()]
        self.walks = [walk(legs) for legs in self._legs]
        self.rivals = rival_walks(self._legs[0], study.bars) if self.seeds else {}

    def gains(self) -> dict[str, np.ndarray]:
        """Against each baseline, by day; the mean of the seeds."""
        return {
            name: table.mean(axis=1).to_numpy() for name, table in self._tables(self.walks).items()
        }

    def score(self) -> float:
        """The yearly gain against the harder baseline, less its standard error."""
        lows = (own.mean() - own.std() / np.sqrt(len(own)) for own in self.gains().values())
        return float(min(lows) * daily_periods(self._calendar))

    def equity(self) -> pd.DataFrame:
        own = {f"seed {seed}": w.timeline for seed, w in zip(self.seeds, self.walks, strict=True)}
        return pd.DataFrame({name: line["equity"] for name, line in (own | self.rivals).items()})

    def figures(self, trials: int) -> dict[str, Any]:
        study, calendar, stamp = self._study, self._calendar, self._study.bars.stamp
        cost, periods = study.experiment.costs.proportional, daily_periods(calendar)
        figures = judge(self.walks, self.rivals, calendar, trials, cost)
        delayed = self._tables([walk(legs, delayed=True) for legs in self._legs])
        ends = study.bars.times[[fold.test[-1] for fold in self._folds]]
        for name, table in self._tables(self.walks).items():
            by_fold = table.mean(axis=1).groupby(ends.searchsorted(table.index.to_numpy())).mean()
            figures["against"][name] |= {
                "by_fold": (periods * by_fold.reindex(range(len(ends)), fill_value=0.0)).tolist(),
                "delayed_gain": float(periods * delayed[name].to_numpy().mean()),
            }
        timelines = [own.timeline for own in self.walks]
        return figures | {
            "start": stamp(self._folds[0].test[0]),
            "end": stamp(self._folds[-1].test[-1]),
            "cost": cost,
            "policy": mean_performance(timelines, calendar),
            "candidates": {name: self._alone(name) for name in study.variants if name},
            "baselines": {n: mean_performance([own], calendar) for n, own in self.rivals.items()},
            "seeds": [
                {"seed": seed, **performance(own["equity"], calendar)}
                for seed, own in zip(self.seeds, timelines, strict=True)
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

    def _tables(self, walks: list[Walk]) -> dict[str, pd.DataFrame]:
        return {n: table_of_gains(walks, own, self._calendar) for n, own in self.rivals.items()}

    def _alone(self, name: str) -> dict[str, Any]:
        walks = (walk(self._legs_of(seed, [name] * len(self._folds))) for seed in self.seeds)
        return mean_performance([own.timeline for own in walks], self._calendar)

    def _legs_of(self, seed: int, names: list[str]) -> list[Leg]:
        return [self._leg(at, seed, name, self._folds[at].test) for at, name in enumerate(names)]

    def _leg(self, fold: int, seed: int, name: str, rows: range) -> Leg:
        policy, own = load_policy(self._study.path(fold, seed, name)), self._folds[fold]
        if (key := (fold, policy.setup.model_dump_json())) not in self._tapes:
            reach = range(own.choose.start, own.test.stop)
            self._tapes[key] = tape_for(policy.setup, self._study.bars, reach)
        return Leg(policy.act, self._tapes[key], rows)

    def _choice(self, fold: int, seed: int) -> str:
        def sharpe(name: str) -> float:
            alone = walk([self._leg(fold, seed, name, self._folds[fold].choose)])
            return performance(alone.timeline["equity"], self._calendar)["sharpe"] or 0.0

        return max(self._study.variants, key=sharpe) if self._folds[fold].choose else ""
