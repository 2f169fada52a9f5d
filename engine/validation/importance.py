"""Which features move a policy's actions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .walk import FoldPolicy

_SAMPLED_ROWS = 64  # of each fold


class Watched:
    """Acts as a leg's policy does, and keeps some of what it was shown."""

    def __init__(self, leg: FoldPolicy) -> None:
        self._act, self._setup = leg.act, leg.market_data.setup
        self._every, self._calls = max(len(leg.rows) // _SAMPLED_ROWS, 1), 0
        self._seen: list[np.ndarray] = []
        self.leg = leg._replace(act=self)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self._calls % self._every == 0:
            self._seen.append(observations.copy())
        self._calls += 1
        return self._act(observations)

    def sizes(self) -> dict[str, float]:
        """The mean change in the action when a feature is held at its training mean."""
        seen, setup = np.concatenate(self._seen), self._setup
        actions, sizes = self._act(seen), {}
        for feature in setup.features:
            kept = ~setup.inputs_of(feature)
            change = np.abs(self._act(seen * kept) - actions)
            sizes[feature.label] = float(np.mean(change > 0 if setup.choices else change))
        # An action type that trades on a series moves with it, whatever the policy chose.
        return sizes | dict.fromkeys(setup.action_type.series, 1.0)


def influence(seeds: Sequence[Sequence[Watched]]) -> dict[str, float]:
    """Each feature's, the largest first: in the fold where it is most, as a mean of the seeds."""
    most = (pd.DataFrame([fold.sizes() for fold in folds]).max() for folds in seeds)
    means = pd.concat(most, axis=1).fillna(0.0).mean(axis=1)
    return {str(k): v for k, v in means.sort_values(ascending=False, kind="stable").items()}
