"""One training. It carries all that it needs, and its result, so that no disk is shared."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from ...engine.data.bars import Bars
from ...engine.errors import BarstepError
from ...engine.features.definition import Definition
from ...engine.features.registry import own_features, restore_features
from ...engine.simulation.fitting import TrainingData
from ...engine.system.atomic_writes import scratch_folder
from ...engine.system.outputs import staged
from ...engine.system.progress import Progress, silent
from ...policies.runtime.manifest import Manifest
from ...policies.runtime.policy_file import Policy, checkpoint_paths, load_policy
from ..experiments.experiment import Experiment
from ..training.preparation import training_data
from ..training.training import train_with

Files = list[bytes]  # a policy file, then its checkpoints
latest_data: dict[tuple, TrainingData] = {}


@dataclass(frozen=True)
class Job:
    """`bars` end with the training dates. `parent` is the policy to fine-tune."""

    experiment: Experiment
    bars: Bars
    own_features: dict[str, Definition]
    parent: Files | None = None


def run_job(job: Job) -> Files | str:
    """The files, or else why there are none."""
    restore_features(job.own_features)
    experiment = job.experiment.changed(data=job.bars)
    try:
        # Sums depend on the number of threads, which must not depend on the number of workers.
        with scratch_folder() as folder, threadpool_limits(experiment.learner.threads):
            if job.parent:
                write_files(parent := folder / "parent.zip", job.parent)
                experiment = experiment.changed(
                    learner=experiment.learner.changed(start_from=str(parent))
                )
            return read_files(
                train_with(prepared, experiment, folder / "policy.zip", False, silent).path
            )
    except Exception as error:  # It is reported, and the other jobs go on.
        return str(error) if isinstance(error, BarstepError) else f"{type(error).__name__}: {error}"


def prepared(
    experiment: Experiment, holdout: float, parent: Policy | None, _: Progress = silent
) -> TrainingData:
    """A fold's seeds and candidates mostly share their features, which are slow."""
    asked = {str(request["name"]).lower() for request in experiment.features}
    if parent or asked & own_features().keys():  # The same name may by now be another function.
        return training_data(experiment, holdout, parent)
    learner = experiment.learner
    settings = experiment.model_dump_json(include={"train", "features", "account", "costs", "risk"})
    key = (
        settings,
        experiment.learned_action,
        learner.layout,
        learner.window,
        holdout,
        experiment.data.digest(),
    )
    if key not in latest_data:
        latest_data.clear()
        latest_data[key] = training_data(experiment, holdout)
    return latest_data[key]


def read_files(policy: Path) -> Files:
    members = load_policy(policy).training.learner.get("ensemble", 1)
    return [
        path.read_bytes() for path in (policy, *checkpoint_paths(policy, members)) if path.exists()
    ]


def with_manifest(policy: bytes, change: Callable[[Manifest], Manifest]) -> bytes:
    """A policy file that a job has just written, with its manifest changed."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(policy)) as old, zipfile.ZipFile(changed, "w") as new:
        for member in old.infolist():
            data = old.read(member)
            if member.filename == "manifest.json":
                data = change(Manifest.model_validate_json(data)).model_dump_json(indent=1)
            new.writestr(member, data)
    return changed.getvalue()


def write_files(policy: Path, files: Files) -> None:
    with staged(policy) as draft:
        for path, data in zip(
            [draft, *checkpoint_paths(draft, len(files) - 1)], files, strict=True
        ):
            path.write_bytes(data)
