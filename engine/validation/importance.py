"""Feature importance: which features move a policy's actions."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..simulation.replay import Act
from ..simulation.setup import Setup

_SAMPLED_BARS = 64


class SampledPolicy:
    """Acts as `act` does, and keeps a sample of its observations over a run of `bars`."""

    def __init__(self, act: Act, setup: Setup, bars: int) -> None:
        self._act, self._setup = act, setup
        self._every, self._calls = max(bars // _SAMPLED_BARS, 1), 0
        self._seen: list[np.ndarray] = []

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._calls % self._every == 0:
            self._seen.append(observations.copy())
        self._calls += 1
        return self._act(observations)

    def importances(self) -> Iterator[tuple[str, float]]:
        """For each feature, the mean change in the action when it is held at its training mean."""
        seen, setup = np.concatenate(self._seen), self._setup
        actions = self._act(seen)
        for feature in setup.features:
            change = np.abs(self._act(seen * ~setup.inputs_of(feature)) - actions)
            yield feature.label, float(np.mean(change > 0 if setup.choices else change))
        # An action type that trades on a series moves with it, whatever the policy chose.
        for name in setup.action_type.series:
            yield name, 1.0


def feature_importance(seeds: Sequence[Sequence[SampledPolicy]]) -> dict[str, float]:
    """The largest first. Each is taken in the fold where it is most, and averaged over seeds."""
    most = (pd.DataFrame([dict(fold.importances()) for fold in folds]).max() for folds in seeds)
    means = pd.concat(most, axis=1).fillna(0.0).mean(axis=1)
    return {str(k): v for k, v in means.sort_values(ascending=False, kind="stable").items()}
