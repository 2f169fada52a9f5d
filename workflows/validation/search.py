"""Optuna's search, a batch of trials at a time.

A batch goes through the folds in step, so what is tried and what is pruned do not depend on how
many workers there are, or on which finishes first.
"""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from ...engine.errors import BarstepError, SettingsError
from ...engine.system.progress import Progress, part_of
from ...engine.validation import statistics
from ...engine.validation.fold_data import FoldData
from ...engine.validation.store import Store
from ...engine.validation.verdict import search_score
from ...policies.settings import Ranges
from ..experiments.experiment import Experiment
from .ranges import suggested
from .scoring import TrialScorer
from .study import Study, new_study, train_missing, varied
from .workers import Workers

_RANDOM_TRIALS, _LEAST_TO_PRUNE_BY = 8, 4
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


@contextmanager
def opened_study(url: str, name: str) -> Iterator[optuna.Study]:
    """A database's errors are reported without its password."""
    verbosity, shown = optuna.logging.get_verbosity(), "--storage"
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        shown = sqlalchemy.make_url(url).render_as_string(hide_password=True)
        try:
            storage = optuna.storages.RDBStorage(url)
        except ImportError as error:
            raise SettingsError(f"{shown} needs a driver: {error.__cause__}. Install it.") from None
        try:
            yield optuna.create_study(
                storage=storage, study_name=name, direction="maximize", load_if_exists=True
            )
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(getattr(error, "orig", "") or type(error).__name__).splitlines()[0]
        raise SettingsError(f"Cannot use the study at {shown}: {cause}") from None
    finally:
        optuna.logging.set_verbosity(verbosity)


class Search:
    """`owner` marks the trials of this folder: others may be working on the same study."""

    def __init__(
        self,
        record: optuna.Study,
        experiment: Experiment,
        store: Store,
        ranges: Ranges,
        folder: Path,
        owner: str,
    ) -> None:
        self._record, self._experiment, self._store = record, experiment, store
        self._ranges, self._folder, self._owner = ranges, folder, owner

    def run(self, workers: Workers, progress: Progress) -> None:
        size, total = self._experiment.tune.batch, self._experiment.tune.trials
        data = FoldData(self._store)
        while batch := self._next_batch():
            self._run_batch(
                batch, data, workers, part_of(progress, batch[0].number // size, -(-total // size))
            )

    def _next_batch(self) -> list[optuna.Trial]:
        record, tune = self._record, self._experiment.tune
        running = record.get_trials(states=[TrialState.RUNNING])
        batch = [
            optuna.Trial(record, trial._trial_id)
            for trial in running
            if trial.user_attrs.get("owner", self._owner) == self._owner
        ]
        while (count := len(record.trials)) < tune.trials and (not batch or count % tune.batch):
            batch.append(trial := record.ask())
            trial.set_user_attr("owner", self._owner)
            self._settings(trial)
        return batch

    def _settings(self, trial: optuna.Trial) -> dict[str, Any]:
        """The first trial is the experiment as it stands."""
        if "settings" not in trial.user_attrs:
            seed = np.random.SeedSequence([self._experiment.learner.seed, trial.number])
            with warnings.catch_warnings(action="ignore"):
                self._record.sampler = optuna.samplers.TPESampler(
                    n_startup_trials=_RANDOM_TRIALS,
                    seed=seed.generate_state(1).item(),
                    constant_liar=True,
                )
                trial.set_user_attr(
                    "settings", suggested(trial, self._ranges) if trial.number else {}
                )
        return trial.user_attrs["settings"]

    def _run_batch(
        self, batch: list[optuna.Trial], data: FoldData, workers: Workers, progress: Progress
    ) -> None:
        studies: dict[optuna.Trial, Study] = {}
        for trial in batch:
            try:
                experiment = varied(self._experiment, self._settings(trial), "The search")
                studies[trial] = new_study(
                    experiment, self._store, self._folder / f"trial-{trial.number}"
                )
            except BarstepError as error:
                self._fail(trial, str(error))
        # Pruning compares with earlier batches only, or a resumed search would prune differently.
        first = batch[0].number - batch[0].number % self._experiment.tune.batch
        earlier = [
            t for t in self._record.get_trials(states=[TrialState.COMPLETE]) if t.number < first
        ]
        scorers = {trial: TrialScorer(study, data) for trial, study in studies.items()}
        count = max((len(study.folds) for study in studies.values()), default=0)
        for fold in range(count):
            if not studies:
                break
            report = part_of(lambda _, done: progress("Searching", done), fold, count)
            failures = train_missing(list(studies.values()), [fold], workers, report)
            for trial, study in list(studies.items()):
                if causes := [why for path, why in failures.items() if path.parent == study.folder]:
                    self._fail(trial, causes[0])
                elif not self._is_over(trial, scorers[trial], fold, earlier):
                    continue
                shutil.rmtree(studies.pop(trial).folder, ignore_errors=True)

    def _is_over(
        self, trial: optuna.Trial, scorer: TrialScorer, fold: int, earlier: list[FrozenTrial]
    ) -> bool:
        """It is pruned if it is behind the median of the finished trials, from the second fold."""
        comparison = scorer.after_next_fold()
        score, active_returns = search_score(comparison)
        with warnings.catch_warnings(action="ignore"):  # A resumed trial reports a fold again.
            trial.report(score, fold)
        others = [other.intermediate_values[fold] for other in earlier]
        is_behind = fold > 0 and len(others) >= _LEAST_TO_PRUNE_BY and score < np.median(others)
        if not ((is_last := scorer.is_finished) or is_behind):
            return False
        # So that every trial has returns on all the dates, a pruned one's policy trades on.
        if not is_last:
            active_returns = search_score(scorer.carried_on())[1]
        trial.set_user_attr("gain", float(active_returns.mean() * comparison.days_per_year))
        trial.set_user_attr("moments", statistics.moments(active_returns))
        trial.set_user_attr("blocks", statistics.block_sums(active_returns).tolist())
        if is_last:
            self._record.tell(trial, score)
        else:
            self._record.tell(trial, state=TrialState.PRUNED)
        return True

    def _fail(self, trial: optuna.Trial, cause: str) -> None:
        trial.set_user_attr("failure", cause)
        self._record.tell(trial, state=TrialState.FAIL)

    def summary(self) -> dict[str, Any]:
        trials = self._record.trials
        if not (complete := [trial for trial in trials if trial.state == TrialState.COMPLETE]):
            causes = [
                trial.user_attrs["failure"] for trial in trials if "failure" in trial.user_attrs
            ]
            raise SettingsError(f"No trial has finished. {' '.join(causes[:1])}".strip())
        best = max(complete, key=lambda trial: trial.value or 0.0)
        scored = [trial.user_attrs for trial in trials if "blocks" in trial.user_attrs]
        days = np.sum(best.user_attrs["blocks"], axis=0)[0]
        tried = len(trials) + self._experiment.validation.trials - 1
        variance = max(np.var([attrs["moments"][0] for attrs in scored]), 1 / days)
        expected_maximum = statistics.expected_maximum_sharpe(tried, float(variance))
        shape: tuple[float, float, float] = best.user_attrs["moments"]
        blocks = np.array([attrs["blocks"] for attrs in scored])
        can_rank = len(scored) > 1 and days >= 2 * statistics.BLOCKS
        return {
            "best": _described(best) | {"gain": best.user_attrs["gain"]},
            "tried": tried,
            "deflated_sharpe": statistics.probabilistic_sharpe(*shape, days, expected_maximum),
            "overfitting": statistics.overfitting(blocks) if can_rank else None,
            "trials": [_described(trial) for trial in trials],
        }


def _described(trial: FrozenTrial) -> dict[str, Any]:
    return {
        "number": trial.number,
        "state": _STATES.get(trial.state, "running"),
        "score": trial.value if trial.state == TrialState.COMPLETE else None,
        "settings": trial.user_attrs.get("settings", {}),
        "failure": trial.user_attrs.get("failure"),
    }
