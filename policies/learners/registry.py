"""Algorithms by the name that `learner.algorithm` gives: barstep's and the user's."""

from collections.abc import Iterable

from ...engine.errors import SettingsError
from ...engine.features import load_plugin
from ...engine.simulation.actions import ACTION_TYPES
from ..settings import Learner
from .bandit.algorithm import Bandit
from .direct.algorithm import Direct
from .protocol import Algorithm
from .sb3.algorithms import SB3_ALGORITHMS

_BUILT_IN: dict[str, Algorithm] = {**SB3_ALGORITHMS, "bandit": Bandit(), "direct": Direct()}
_REGISTERED: dict[str, Algorithm] = {}


def register_algorithm(name: str, algorithm: Algorithm) -> None:
    """Make an algorithm one that experiments can name."""
    if name.lower() in _BUILT_IN:
        raise SettingsError(f"barstep already has an algorithm '{name}'. Choose another name.")
    _REGISTERED[name.lower()] = algorithm


def registered_algorithms() -> dict[str, Algorithm]:
    """What users have registered, for a worker process to register again."""
    return dict(_REGISTERED)


def algorithm_named(name: str, plugins: Iterable[str] = ()) -> Algorithm:
    """If the name is not one of barstep's, `plugins` are run first, since one may register it."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    for plugin in plugins:
        load_plugin(plugin)
    if name not in _REGISTERED:
        raise SettingsError(
            f"learner.algorithm is '{name}', but it must be "
            f"{_one_of(map(repr, _BUILT_IN | _REGISTERED))}."
        )
    return _REGISTERED[name]


def action_types_of(algorithm: Algorithm) -> list[str]:
    return [name for name, action_type in ACTION_TYPES.items() if algorithm.can_learn(action_type)]


def check_suited(learner: Learner, action_type: str, fine_tunes: bool) -> None:
    """Refuse to ask of the learner's algorithm what it says that it cannot do."""
    name, algorithm = learner.algorithm, algorithm_named(learner.algorithm)
    if action_type not in action_types_of(algorithm):
        algorithms = _BUILT_IN | _REGISTERED
        suited = [key for key, other in algorithms.items() if action_type in action_types_of(other)]
        raise SettingsError(
            f"{name} cannot learn {action_type} actions, which go with learner.algorithm "
            f"{_one_of(suited)}. Set action.type to {_one_of(action_types_of(algorithm))}, "
            "or change the algorithm."
        )
    if learner.layout not in algorithm.layouts:
        raise SettingsError(
            f"{name} cannot learn in the {learner.layout} layout. "
            f"Set learner.layout to {_one_of(algorithm.layouts)}."
        )
    if fine_tunes and not algorithm.can_fine_tune:
        raise SettingsError(
            f"A {name} policy cannot be fine-tuned. "
            "Remove learner.start_from, and set validation.retrain to scratch."
        )
    if learner.ensemble > 1 and not algorithm.can_average:
        raise SettingsError(f"{name} policies cannot be averaged. Set learner.ensemble to 1.")


def _one_of(names: Iterable[str]) -> str:
    *others, last = list(names) or ["none"]
    return f"{', '.join(others)} or {last}" if others else last
