"""Stable-Baselines3's algorithms, each as an `Algorithm`."""

from dataclasses import dataclass

from ....engine.settings import Action
from ....engine.simulation.actions import ACTION_TYPES, ActionType
from ....engine.simulation.setup import Setup
from ...settings import Learner, Range, Ranges
from ..protocol import Algorithm, Task, Trained
from .defaults import with_defaults

_CHECKPOINT = ".sb3.zip"
_SHARED_RANGES = {
    "learner.options.learning_rate": Range(low=3e-4, high=1e-2, log=True),
    "learner.options.gamma": Range(low=0.5, high=0.97),
    "learner.cost_aversion": Range(low=1.0, high=3.0),
    "learner.weight_decay": Range(low=0.01, high=1.0, log=True),
}
_NOISE: Ranges = {"learner.exploration": Range(low=0.3, high=1.0)}
_TARGET: Ranges = {"learner.options.tau": Range(low=0.005, high=0.1, log=True)}


@dataclass
class StableBaselines(Algorithm):
    """ranges: what a search varies for this algorithm, beside what it varies for all."""

    ranges: Ranges
    continuous: bool = True
    discrete: bool = False

    can_fine_tune = True
    uses_holdout = True
    side_files = (_CHECKPOINT,)

    def can_learn(self, action_type: ActionType) -> bool:
        if not action_type.acts_every_bar:
            return False
        return self.discrete if action_type.is_discrete else self.continuous

    def check(self, learner: Learner) -> None:
        from ..torch_settings import check_device
        from .models import check_options

        check_options(learner)
        check_device(learner.device)

    def with_defaults(self, learner: Learner, setup: Setup) -> Learner:
        return with_defaults(learner, setup)

    def search_ranges(self, learner: Learner, action: Action) -> Ranges:
        ranges: Ranges = _SHARED_RANGES | self.ranges
        if learner.layout == "flat":
            return {**ranges, "learner.network": [[32], [64, 64], [128, 128]]}
        ranges["learner.network"] = [[8], [16], [32], [32, 32]]
        if ACTION_TYPES[action.type].sets_weights:
            ranges["learner.sparsity"] = Range(low=0.0, high=0.6)
        return ranges

    def train(self, task: Task) -> Trained:
        from .training import best_checkpoint, run_pass

        state = run_pass(task, task.parent_files.get(_CHECKPOINT))
        return Trained(
            actor=state.model,
            steps=best_checkpoint(state.checkpoints).steps,
            checkpoints=state.checkpoints,
            curve=state.curve,
            side_files={_CHECKPOINT: state.model.save},
        )


SB3_ALGORITHMS = {
    "ppo": StableBaselines(
        _NOISE | {"learner.options.n_epochs": Range(low=1, high=4)}, discrete=True
    ),
    "a2c": StableBaselines({**_NOISE, "learner.options.n_steps": [2, 4, 8, 16]}, discrete=True),
    "ddpg": StableBaselines(_NOISE | _TARGET),
    "td3": StableBaselines(_NOISE | _TARGET),
    "sac": StableBaselines(
        _TARGET | {"learner.options.ent_coef": Range(low=5e-4, high=2e-2, log=True)}
    ),
    "dqn": StableBaselines(
        {"learner.options.exploration_final_eps": Range(low=0.05, high=0.5)},
        continuous=False,
        discrete=True,
    ),
}
