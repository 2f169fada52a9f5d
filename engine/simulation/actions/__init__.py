"""The action types: all that the engine knows of what a policy's numbers mean.

To add one, write an `ActionType` and list it here and in `settings.Action.type`. If no kernel
suits it, add one in `decision/actions/`, with an `ActionKind` and a line in `dispatch.py`.
"""

from .contract import ActionType
from .pairs import Pairs
from .trades import Cash, Discrete, Shares
from .weights import ExactWeights, Weights

ACTION_TYPES: dict[str, ActionType] = {
    "weights": Weights(),
    "shares": Shares(),
    "cash": Cash(),
    "discrete": Discrete(),
    "pairs": Pairs(),
}
EXACT_WEIGHTS = ExactWeights()  # the baselines'; no policy has it

__all__ = ["ACTION_TYPES", "EXACT_WEIGHTS", "ActionType"]
