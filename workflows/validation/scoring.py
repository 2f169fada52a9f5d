"""A study's policies, traded one after another and judged."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...engine.simulation.market_data import MarketData
from ...engine.simulation.metrics import performance
from ...engine.validation.comparison import MARKET, Comparison, free_baselines
from ...engine.validation.importance import feature_importance
from ...engine.validation.verdict import judge_walk, mean_performance
from ...engine.validation.walk import FoldPolicy, baseline_walks, market_data_for, walk
from ...policies.runtime.policy_file import Policy, load_policy
from .study import Study


class Scorer:
    """Only seeds that have all their policies for the first `trained` folds count.

    With `carry_on`, the last of those policies trades the remaining folds too.
    """

    def __init__(self, study: Study, trained: int | None = None, carry_on: bool = False) -> None:
        self._study, self._folds = study, study.folds[:trained]
        self._calendar = study.bars.calendar
        self._policies: dict[Path, Policy] = {}
        self._market_data: dict[tuple[int, str], MarketData] = {}
        if carry_on:
            last = self._folds[-1]
            self._folds[-1] = last._replace(test=range(last.test.start, len(study.bars)))
        paths = study.paths(range(len(self._folds)))
        failed = {seed for path, (_, seed, _) in paths.items() if not path.is_file()}
        self.seeds = [seed for seed in study.seeds if seed not in failed]
        self._chosen = {
            s: [self._choice(f, s) for f in range(len(self._folds))] for s in self.seeds
        }
        self._walks = [self._fold_policies(seed, names) for seed, names in self._chosen.items()]
        self._sampled = [[fold.sampled() for fold in folds] for folds in self._walks]

    @cached_property
    def comparison(self) -> Comparison:
        bars, tests = self._study.bars, [fold.test for fold in self._folds]
        rows = range(tests[0].start, tests[-1].stop)
        timelines = [
            walk([fold._replace(act=act) for fold, act in zip(folds, acts, strict=True)])
            for folds, acts in zip(self._walks, self._sampled, strict=True)
        ]
        return Comparison(
            timelines,
            free_baselines(bars.cut(range(rows.stop)), rows),
            self._calendar,
            [bars.times[test.start] for test in tests[1:]],
        )

    @cached_property
    def _baselines(self) -> dict[str, list[pd.DataFrame]]:
        """Beside each seed, with its costs and limits."""
        # Seeds that chose alike have the same market data, and so the same baselines.
        keys = [tuple(fold.market_data for fold in folds) for folds in self._walks]
        distinct = dict(zip(keys, self._walks, strict=True))
        walked = {key: baseline_walks(folds, self._study.bars) for key, folds in distinct.items()}
        return {name: [walked[key][name] for key in keys] for name in walked[keys[0]]}

    def equity(self) -> pd.DataFrame:
        timelines = zip(self.seeds, self.comparison.timelines, strict=True)
        table = pd.DataFrame({f"seed {seed}": timeline["equity"] for seed, timeline in timelines})
        for name, beside in self._baselines.items():
            table[name] = np.mean([timeline["equity"] for timeline in beside], axis=0)
        return table

    def figures(self, trials: int) -> dict[str, Any]:
        study, comparison, calendar = self._study, self.comparison, self._calendar
        cost, stamp = float(study.costs.proportional(study.bars.symbols).max()), study.bars.stamp
        delayed = replace(
            comparison, timelines=[walk(folds, delayed=True) for folds in self._walks]
        )
        rivals, importance = list(self._baselines), feature_importance(self._sampled)
        return judge_walk(comparison, delayed, rivals, importance, trials, cost) | {
            "start": stamp(self._folds[0].test[0]),
            "end": stamp(self._folds[-1].test[-1]),
            "cost": cost,
            "policy": self._performance(comparison.timelines),
            "candidates": {name: self._alone(name) for name in study.variants if name},
            "baselines": {name: self._performance(t) for name, t in self._baselines.items()},
            "seeds": [
                {"seed": seed, **performance(timeline["equity"], calendar)}
                for seed, timeline in zip(self.seeds, comparison.timelines, strict=True)
            ],
            "folds": [
                {
                    "trained": [stamp(fold.train[0]), stamp(fold.train[-1])],
                    "tested": [stamp(fold.test[0]), stamp(fold.test[-1])],
                    "chosen": [names[at] for names in self._chosen.values() if names[at]],
                    "halt_levels": self._walks[0][at].market_data.setup.halt_levels,
                }
                for at, fold in enumerate(self._folds)
            ],
        }

    def _alone(self, name: str) -> dict[str, Any]:
        timelines = [
            walk(self._fold_policies(seed, [name] * len(self._folds))) for seed in self.seeds
        ]
        return self._performance(timelines)

    def _performance(self, timelines: Sequence[pd.DataFrame]) -> dict[str, Any]:
        return mean_performance(timelines, self.comparison.baselines[MARKET], self._calendar)

    def _fold_policies(self, seed: int, names: list[str]) -> list[FoldPolicy]:
        return [
            self._fold_policy(at, seed, name, self._folds[at].test) for at, name in enumerate(names)
        ]

    def _fold_policy(self, fold: int, seed: int, name: str, rows: range) -> FoldPolicy:
        if (path := self._study.path(fold, seed, name)) not in self._policies:
            self._policies[path] = load_policy(path)
        policy, dates = self._policies[path], self._folds[fold]
        if (key := (fold, policy.setup.model_dump_json())) not in self._market_data:
            reach = range(dates.choose.start, dates.test.stop)
            self._market_data[key] = market_data_for(policy.setup, self._study.bars, reach)
        return FoldPolicy(policy.act, self._market_data[key], rows)

    def _choice(self, fold: int, seed: int) -> str:
        def sharpe(name: str) -> float:
            alone = walk([self._fold_policy(fold, seed, name, self._folds[fold].choose)])
            if alone["equity"].min() <= 0:
                return -np.inf
            return performance(alone["equity"], self._calendar)["sharpe"] or 0.0

        return max(self._study.variants, key=sharpe) if self._folds[fold].choose else ""
