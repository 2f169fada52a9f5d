"""A real PostgreSQL server and a real Ray cluster. `.ci/with-services` starts both."""

import json
import os
import signal
import subprocess
from pathlib import Path

import optuna
import pytest

from barstep.workflows import register_feature, tune, validate
from support.commands import BARSTEP

POSTGRES, RAY = (os.environ.get(f"BARSTEP_TEST_{name}") for name in ("POSTGRES", "RAY"))
needs_postgres = pytest.mark.skipif(not POSTGRES, reason="no PostgreSQL server")
SMALL = {"learner.steps": 1000, "validation": {"folds": 2, "seeds": 1}, "tune.trials": 4}


@needs_postgres
def test_two_workers_on_postgres_match_one_on_sqlite(planted):
    options = {"overrides": SMALL, "report": False}
    shared = tune(planted, "a", storage=POSTGRES, workers=2, **options)
    assert shared.figures == tune(planted, "b", workers=1, **options).figures
    assert not Path("a/study.sqlite").exists()


@needs_postgres
def test_two_processes_share_the_trials_of_one_study(planted):
    optuna.storages.RDBStorage(POSTGRES)
    planted["data"].to_parquet("bars.parquet")
    changes = {"data": "bars.parquet", "tune": {"trials": 6, "batch": 1}}
    changes["validation"] = SMALL["validation"]
    Path("e.yaml").write_text(json.dumps(planted | changes))
    arguments = "tune", "e.yaml", "--storage", POSTGRES, "--workers", "1", "--no-report", "--out"
    processes = [subprocess.Popen([*BARSTEP, *arguments, out]) for out in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    name = optuna.get_all_study_summaries(POSTGRES)[-1].study_name
    trials = optuna.load_study(study_name=name, storage=POSTGRES).trials
    assert len({trial.user_attrs["owner"] for trial in trials}) == 2
    assert len(trials) >= 6
    assert all(trial.state.is_finished() for trial in trials)


@pytest.mark.parametrize(
    "ray", [None, pytest.param(RAY, marks=pytest.mark.skipif(not RAY, reason="no Ray"), id="ray")]
)
def test_a_killed_worker_changes_nothing(planted, validated, tmp_path, ray):
    marker, driver = tmp_path / "killed", os.getpid()

    @register_feature("fatal")
    def fatal(bars):
        if os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return bars["signal"]

    features = ["fatal", planted["features"][1]]
    result = validate(planted | {"features": features}, workers=2, ray=ray)
    assert marker.exists()
    assert result.figures["failed_jobs"] == {}
    assert result.equity.equals(validated[1].equity)
