"""A charge that stops a policy from hiding its exploration behind the limits of its actions."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ...environments.episodes import Episodes


class ChargeOvershoot(BaseCallback):
    """Charges trading costs on the part of each action that was clipped off.

    Exploration noise trades, and that costs more than most edges earn. But noise beyond a limit
    is clipped, and is free. So the quickest way to a higher reward would be to ask for far more
    than the limit, whatever the features say, and there learning would end.

    It is for an account that can short, where an action is a multiple of the full weight.
    """

    def __init__(self, episodes: Episodes) -> None:
        super().__init__()
        self._episodes, self._last = episodes, None

    def _on_step(self) -> bool:
        overshoot = (self.locals["actions"] - self.locals["clipped_actions"]).ravel()
        if self._last is not None:
            costs = self._episodes.costs_of_full_weight()
            self.locals["rewards"] -= np.abs(overshoot - self._last) * costs
        self._last = overshoot
        return True
