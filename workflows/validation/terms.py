"""What the account pays and can fill. All candidates share it, or the cheapest would win."""

from collections.abc import Iterable

from ...engine.errors import SettingsError
from ...engine.simulation.setup import Setup
from ...policies.runtime.policy_file import load_parent
from ..experiments.experiment import Experiment
from ..training.inheritance import inherited_setup

_POLICY_CHOICES = {"account.shorting", "account.cash_buffer"}


def settings_in_force(experiment: Experiment) -> Experiment | Setup:
    """Its `costs`, `account` and `risk`, with what it inherits from a policy to fine-tune."""
    if parent := experiment.learner.start_from:
        return inherited_setup(experiment, load_parent(parent))
    return experiment


def check_same_terms(
    changed: Experiment, experiment: Experiment, groups: Iterable[str], where: str
) -> None:
    """Refuse a change to the terms in these groups of settings, however it came about."""
    before, after = settings_in_force(experiment), settings_in_force(changed)
    if after.universe != before.universe and changed.learner.start_from:
        raise SettingsError(
            f"{where} takes a universe from {changed.learner.start_from}, but all must share the "
            "experiment's. Set the universe in the experiment."
        )
    for group in groups:
        for name, value in getattr(after, group):
            key, shared = f"{group}.{name}", getattr(getattr(before, group), name)
            if value != shared and key not in _POLICY_CHOICES:
                raise SettingsError(
                    f"{where} changes {key} from {shared} to {value}, and could win by what the "
                    "account pays or can fill. Set that in the experiment, for all to share. To "
                    "vary how much a policy trades, use learner.cost_aversion or action.band."
                )
