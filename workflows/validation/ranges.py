"""What a search varies."""

import json
from typing import Any

from ...engine.errors import BarstepError, SettingsError
from ...engine.features.registry import check_requests
from ..experiments.experiment import Experiment, Range
from .study import varied

_RATE, _GAMMA = "learner.options.learning_rate", "learner.options.gamma"
_ANY = {
    _RATE: Range(low=3e-4, high=1e-2, log=True),
    _GAMMA: Range(low=0.5, high=0.97),
    "learner.cost_aversion": Range(low=1.0, high=3.0),
    "learner.weight_decay": Range(low=0.01, high=1.0, log=True),
}
_NOISE = {"learner.exploration": Range(low=0.3, high=1.0)}
_TARGET = {"learner.options.tau": Range(low=0.005, high=0.1, log=True)}
_OWN: dict[str, dict[str, Any]] = {
    "ppo": _NOISE | {"learner.options.n_epochs": Range(low=1, high=4)},
    "a2c": _NOISE | {"learner.options.n_steps": [2, 4, 8, 16]},
    "ddpg": _NOISE | _TARGET,
    "td3": _NOISE | _TARGET,
    "sac": _TARGET | {"learner.options.ent_coef": Range(low=5e-4, high=2e-2, log=True)},
    "dqn": {"learner.options.exploration_final_eps": Range(low=0.05, high=0.5)},
}

Ranges = dict[str, Range | list[Any]]


def search_ranges(experiment: Experiment) -> Ranges:
    """The experiment's own, or else its algorithm's. Every end and choice is tried for size."""
    from ...policies.learners.sb3.algorithms import check_learner

    ranges = experiment.tune.search or _default_ranges(experiment)
    for key, own in ranges.items():
        for value in (own.low, own.high) if isinstance(own, Range) else own:
            try:
                changed = varied(experiment, {key: value}, "It")
                check_learner(changed.learner)
                check_requests(changed.features)
            except BarstepError as error:
                cause = str(error).removeprefix("The experiment: ")
                raise SettingsError(f"tune.search: {key} cannot be {value!r}. {cause}") from None
    return ranges


def suggested(trial: Any, ranges: Ranges) -> dict[str, Any]:
    """Choices go to Optuna as JSON, so that one may be a list or a group of settings."""
    values = {}
    for key, own in ranges.items():
        if not isinstance(own, Range):
            values[key] = json.loads(trial.suggest_categorical(key, [*map(json.dumps, own)]))
        elif isinstance(own.low, int) and isinstance(own.high, int):
            values[key] = trial.suggest_int(key, own.low, own.high, log=own.log)
        else:
            values[key] = trial.suggest_float(key, own.low, own.high, log=own.log)
    return values


def _default_ranges(experiment: Experiment) -> Ranges:
    learner = experiment.learner
    if learner.algorithm == "bandit":
        return {_RATE: _ANY[_RATE], "learner.options.exploration": ["boltzmann", "epsilon-greedy"]}
    ranges = _ANY | _OWN[learner.algorithm]
    if learner.layout == "flat":
        return ranges | {"learner.network": [[32], [64, 64], [128, 128]]}
    ranges["learner.network"] = [[8], [16], [32], [32, 32]]
    if experiment.learned_action.type == "weights":
        ranges["learner.sparsity"] = Range(low=0.0, high=0.6)
    return ranges
