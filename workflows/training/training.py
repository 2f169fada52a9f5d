"""`barstep train`."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...engine.calendars.dates import span
from ...engine.simulation.fitting import TrainingData
from ...engine.system.outputs import reserved, staged
from ...engine.system.progress import Progress, silent
from ...policies.runtime.policy_file import (
    Policy,
    checkpoint_paths,
    load_parent,
    load_policy,
    pulls_path,
)
from ...policies.settings import Learner
from ..experiments.experiment import Experiment, ExperimentSource, load_experiment
from ..overrides import Overrides
from .inheritance import inherited_learner, with_parent_reading
from .preparation import training_data
from .tracking import Tracker


def train(
    experiment: ExperimentSource,
    out: str | PathLike,
    *,
    overrides: Overrides | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Policy:
    """Train a policy and write its file to `out`, with its checkpoint beside it.

    `experiment` is a YAML file or a dict, whose `data` may be a pandas frame. Called again after
    an interruption, it resumes and ends with the policy that an unbroken run would have.

        policy = train({"data": "prices/", "train": {"end": "2019-12-31"}}, "policy.zip")
    """
    experiment = with_parent_reading(load_experiment(experiment, overrides))
    return train_with(training_data, experiment, Path(out), force, progress)


def train_with(
    prepare: Callable[..., TrainingData],
    experiment: Experiment,
    out: Path,
    force: bool,
    progress: Progress,
    home: Path | None = None,
) -> Policy:
    """`prepare` stands in for `training_data`. `home` is where the policy will be moved to."""

    def prepared(holdout: float, parent: Policy | None) -> TrainingData:
        data = prepare(experiment, holdout, parent, progress)
        return replace(
            data, reading=data.reading | {"folder": str((home or out.parent).absolute())}
        )

    with ExitStack() as outputs:
        outputs.enter_context(reserved(out, force))
        learner, parent = experiment.learner.changed(final_fit=experiment.has_final_fit), None
        if learner.start_from:
            parent = load_parent(learner.start_from)
            learner = inherited_learner(learner, parent)
        tracker = Tracker(experiment)
        progress("Preparing", 0.0)
        if learner.algorithm == "bandit":  # It has no checkpoints to choose from.
            outputs.enter_context(reserved(pulls_path(out), force))
            data = prepared(0.0, None)
            from .bandit_training import train_bandit

            record = _record(data, learner, None)
            policy = train_bandit(data, learner, out, _job(data, learner), force, progress, record)
        else:
            for path in checkpoint_paths(out, learner.ensemble):
                outputs.enter_context(reserved(path, force))
            data = prepared(learner.holdout, parent)
            policy = _train_networks(data, learner, parent, out, force, progress)
    tracker.log_training(policy)
    return policy


def _train_networks(
    data: TrainingData,
    learner: Learner,
    parent: Policy | None,
    out: Path,
    force: bool,
    progress: Progress,
) -> Policy:
    # torch takes seconds to import, so it waits until the input is known to be good.
    from ...policies.export.actor import Actor, Average
    from ...policies.export.write import export_policy
    from ...policies.learners.sb3 import algorithms, training
    from ...policies.learners.sb3.ensemble import Ensemble

    algorithms.check_learner(learner)
    learner = algorithms.with_defaults(learner, data.market_data.setup)
    members = Ensemble(data, learner, out, _job(data, learner), force)
    with training.torch_threads(learner.threads):
        states = members.trained(parent and parent.path, progress)
        progress("Exporting", 0.0)
        first, model = states[0], states[0].model
        if len(states) > 1:
            model = Average(
                [Actor(state.model) for state in states], data.market_data.setup.choices
            )
        with staged(out) as draft:
            for state, path in zip(states, checkpoint_paths(draft, len(states)), strict=True):
                state.model.save(path)
            export_policy(
                model,
                members.env(data),
                draft,
                algorithm=learner.algorithm,
                steps=training.best_checkpoint(first.checkpoints).steps,
                checkpoints=first.checkpoints,
                curve=first.curve,
                **_record(data, learner, parent),
            )
    members.discard()
    return load_policy(out)


def _job(data: TrainingData, learner: Learner) -> str:
    settings = data.market_data.setup.model_dump_json() + learner.model_dump_json(fallback=repr)
    return hashlib.sha256(
        f"{settings}{data.market_data.bars.digest()}{data.learn}".encode()
    ).hexdigest()


def _record(data: TrainingData, learner: Learner, parent: Policy | None) -> dict[str, Any]:
    bars = data.market_data.bars
    record = {
        "seed": learner.seed,
        "learner": learner.model_dump(mode="json", exclude={"start_from"}, fallback=repr),
        "held_out_start": bars.stamp(data.held_out[1]) if data.held_out else None,
    }
    if parent:  # What the parent learned from is in-sample for the child too.
        record["fine_tuned_from"] = parent.path.name
        record["start"] = min(parent.training.start, bars.stamp(data.learn.start), key=span)
        record["end"] = max(parent.training.end, bars.stamp(-1), key=span)
    return record
