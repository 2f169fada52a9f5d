"""Relative dates, the final fit, ensembles and tracking."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from barstep.engine.errors import SettingsError
from barstep.workflows import backtest, load_experiment, load_policy, train, validate
from barstep.workflows.sessions import paper, read_session, swap
from support.sessions import assert_same_orders, table

SEEN = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


def test_twelve_cycles_of_update_train_and_swap(planted):
    data, session = planted["data"], Path("session")
    routine = planted | {"data": "bars.parquet", "train": {"start": "-1y", "end": "latest"}}
    swaps, parent = {}, None
    for month, end in enumerate(pd.date_range("2002-01", periods=13, freq="BME")):
        data[data["time"] <= end].to_parquet("bars.parquet")
        if month:
            paper(None if month > 1 else parent, session, replay="bars.parquet")
        changes = {"learner.steps": 2000, "learner.start_from": parent if month % 4 else None}
        policy = train(routine, parent := f"{month}.zip", overrides=changes)
        assert policy.training.end == str(end.date())
        oldest = end - pd.offsets.BMonthEnd(month % 4) - pd.DateOffset(years=1)
        assert 0 < (pd.Timestamp(policy.training.start) - oldest).days <= 3
        if month:
            swap(session, parent)
            swaps[str((end + pd.Timedelta(days=1)).date())] = parent
    assert len(table(session, "SELECT DISTINCT policy FROM closes")) == 12
    swaps.popitem()
    assert_same_orders(session, backtest("0.zip", "bars.parquet", swaps=swaps))
    assert not read_session(session).metrics["in_sample"]


def test_the_final_fit_learns_from_the_tail(planted):
    data = planted["data"].copy()
    tail = data["time"] >= data["time"].unique()[450]
    data.loc[tail, "signal"], data.loc[~tail, "signal"] = data["signal"], data["decoy_3"]
    latest = planted | {"data": data, "train": {"end": "latest"}}
    slopes = []
    for final_fit in (None, False):
        changes = {"learner.holdout": 0.5, "learner.final_fit": final_fit}
        policy = train(latest, f"{final_fit}.zip", overrides=changes)
        slopes.append(np.polyfit(SEEN[:, 1], policy.act(SEEN).ravel(), 1)[0])
        assert policy.training.checkpoints[0].score is not None
    assert slopes[0] > 3 * abs(slopes[1])


@pytest.mark.parametrize("dates", [{"start": "latest"}, {"end": "-1y"}, {"start": "-3 ages"}])
def test_odd_relative_dates_are_refused(dates):
    with pytest.raises(SettingsError):
        load_experiment({"data": "x", "train": dates})


@pytest.mark.parametrize("action", ["weights", "discrete"])
def test_an_ensemble_is_one_file_that_averages_its_seeds(planted, action):
    def trained(name, **learner):
        changes = {"action.type": action, "learner": {"steps": 2000} | learner}
        return train(planted, name, overrides=changes)

    ensemble = trained("all.zip", ensemble=3, seed=4)
    members = np.array([trained(f"{seed}.zip", seed=seed).act(SEEN) for seed in (4, 5, 6)])
    votes = (members[..., None] == np.arange(3)).sum(axis=0).argmax(axis=-1)
    for runtime in ("onnx", "torchscript"):
        found = load_policy("all.zip", runtime).act(SEEN)
        np.testing.assert_allclose(
            found, votes if action == "discrete" else members.mean(axis=0), atol=1e-5
        )
    assert not list(Path().glob("*.resume*"))
    if action == "weights":
        paper(ensemble, "session", replay=planted["data"])
        assert_same_orders(Path("session"), backtest(ensemble, planted["data"]))
        assert trained("next.zip", start_from="all.zip").training.learner["ensemble"] == 3


def test_tensorboard_and_mlflow_read_back_what_was_written(planted, monkeypatch):
    monkeypatch.setitem(os.environ, "MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    tracked = planted | {"track": {"tensorboard": "curves", "mlflow": "runs"}}
    policy = train(tracked, "mine.zip")
    result = validate(tracked, "v", overrides={"validation.seeds": 1}, workers=1, report=False)

    points = EventAccumulator("curves/mine").Reload().Scalars("reward")
    np.testing.assert_allclose(
        [(p.step, p.value) for p in points], policy.training.curve, rtol=1e-6
    )
    assert points[-1].value > points[0].value
    client = MlflowClient(f"sqlite:///{Path('runs/mlflow.db').resolve()}")
    found = client.search_runs([client.get_experiment_by_name("barstep").experiment_id])
    runs = {run.info.run_name: run for run in found}
    assert sorted(runs) == ["mine", "v", *(f"v/fold-{n}-seed-0" for n in (1, 2, 3))]
    assert runs["mine"].data.params["learner.steps"] == "8000"
    assert runs["v"].data.tags["verdict"] == result.verdict
    assert runs["v"].data.metrics["policy.sharpe"] == result.figures["policy"]["sharpe"]
    copy = client.download_artifacts(runs["mine"].info.run_id, "mine.zip")
    assert Path(copy).read_bytes() == policy.path.read_bytes()
