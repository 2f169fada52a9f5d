"""The direct learner, from an experiment to a policy that trades."""

import numpy as np
import pandas as pd
import pytest
import torch

from barstep.engine.errors import PolicyError, SettingsError
from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import (
    backtest,
    init,
    load_experiment,
    load_policy,
    make_env,
    make_vec_env,
    read_bars,
    train,
    tune,
)
from barstep.workflows.sessions import paper, swap
from support import rough_market, smooth_market
from support.commands import succeeds
from support.sessions import assert_same_orders

SHORTING = {"account.shorting": True}
BOOKS = {"long": {}, "shorting": SHORTING, "neutral": SHORTING | {"risk.max_net": 0}}
ALWAYS = {"learner.options.evidence": 0}


def experiment_on(frame, updates=8):
    return {
        "data": frame,
        "train": {"end": "latest"},
        "features": [{"column": name} for name in SIGNALS],
        "costs": {"commission": 0.0005, "slippage": 0},
        "learner": {"algorithm": "direct", "steps": 64 * updates},
    }


def weights_of(run):
    return (run.holdings * run.closes).div(run.equity["equity"], axis=0).iloc[1:]


def unseen_run(policy, frame):
    """On another market of the same kind, once every feature is warm."""
    return backtest(policy, frame, engine="replay", start=frame["time"].unique()[70])


@pytest.fixture(scope="module")
def planted():
    return planted_market(12, 800, edge=0.002)


@pytest.mark.parametrize("kind", BOOKS)
def test_it_finds_a_planted_edge_and_trades_it_on_other_symbols(kind, planted, tmp_path):
    policy = train(experiment_on(planted), tmp_path / "p.zip", overrides=BOOKS[kind])
    assert policy.training.evidence.t_statistic > 5 and policy.training.evidence.trust == 1
    other = planted_market(40, 400, edge=0.002, seed=1)
    weights = weights_of(unseen_run(policy, other))
    signal = other.pivot(index="time", columns="symbol", values="signal").loc[weights.index]
    # Equal weights in the better half would hold 0.8 standard deviations of the signal.
    assert (weights * signal).sum(axis=1).mean() > 0.8
    assert weights.abs().sum(axis=1).between(0.9, 1.1).mean() > 0.95
    if kind == "neutral":
        assert weights.sum(axis=1).abs().max() < 0.06


@pytest.mark.parametrize("kind", BOOKS)
def test_on_noise_it_holds_its_baseline(kind, tmp_path):
    costs, exposures = [], []
    for seed in range(3):
        noise = planted_market(12, 800, edge=0, drift=0.0005, seed=seed)
        policy = train(experiment_on(noise), tmp_path / f"{seed}.zip", overrides=BOOKS[kind])
        run = unseen_run(policy, noise)
        costs.append(run.metrics["cost_per_year"])
        exposures.append(weights_of(run).sum(axis=1).mean())
    assert np.mean(costs) < 0.003
    assert np.median(exposures) == pytest.approx(0 if kind == "neutral" else 1, abs=0.02)


def test_a_handful_of_decisions_is_enough_to_train_on(tmp_path):
    changes = {"action.every": "3mo", "train.end": "2020-06-30", "learner.options.tilt": 2}
    policy = train({"data": rough_market(400)}, tmp_path / "p.zip", overrides=changes)
    assert np.isfinite(policy.training.evidence.t_statistic)


def test_it_times_a_single_symbol(tmp_path):
    frame = planted_market(1, 1500, edge=0.004)
    weights = weights_of(unseen_run(train(experiment_on(frame), tmp_path / "p.zip"), frame))["S000"]
    signal = frame.set_index("time")["signal"].loc[weights.index]
    band = 0.18  # A holding may stay this far from its target.
    assert weights[signal > 1].mean() > 1 - band and weights[signal < -1].mean() < band


def test_it_trades_slowly_where_the_signal_is_slow_and_seen_through_noise(tmp_path):
    slow = planted_market(12, 1500, edge=0.001, persistence=0.995)
    slow["signal"] += np.random.default_rng(0).normal(0, 2, len(slow))
    fast = planted_market(12, 1500, edge=0.005, persistence=0.0)
    speeds = [
        train(experiment_on(frame), tmp_path / "p.zip", force=True).training.evidence.speed
        for frame in (slow, fast)
    ]
    assert speeds[0] < 0.1 and speeds[1] > 0.7


def test_the_network_finds_what_no_linear_policy_can(tmp_path):
    frame = planted_market(30, 600, edge=0.004)
    # The edge is now the product of two features.
    frame["decoy_1"] = np.sign(frame["decoy_1"])
    frame["signal"] *= frame["decoy_1"]
    linear, climbed = train(experiment_on(frame, 60), tmp_path / "p.zip").training.checkpoints
    assert linear.score < 4 and climbed.score > 15


def test_an_interrupted_training_ends_as_an_unbroken_one(planted, tmp_path):
    def interrupt(stage, share):
        if stage == "Training" and share > 0.6:
            raise KeyboardInterrupt

    experiment, two = experiment_on(planted, 16), {"learner.ensemble": 2}
    with pytest.raises(KeyboardInterrupt):
        train(experiment, tmp_path / "a.zip", overrides=two, progress=interrupt)
    assert list(tmp_path.glob("*.resume*"))
    resumed, whole = (train(experiment, tmp_path / n, overrides=two) for n in ("a.zip", "b.zip"))
    assert resumed.training.checkpoints == whole.training.checkpoints
    assert resumed.training.evidence == whole.training.evidence
    assert not list(tmp_path.glob("*.resume*"))


def test_a_fine_tuning_keeps_the_evidence_of_earlier_dates(planted, tmp_path):
    changes = SHORTING | {"train.end": "2002-10-31", "learner.options.tilt": 3}
    parent = train(experiment_on(planted), tmp_path / "old.zip", overrides=changes)
    dates, learner = {"start": "2002-11-01", "end": "latest"}, {"start_from": str(parent.path)}
    later = {"data": planted, "train": dates, "learner": learner | {"steps": 512}}
    child = train(later, tmp_path / "new.zip").training
    assert child.algorithm == "direct" and child.learner["options"] == {"tilt": 3}
    assert child.evidence.bars == 800 - 60 - 2 and child.evidence.t_statistic > 5

    (tmp_path / "old.direct.pt").write_bytes(b"nonsense")
    with pytest.raises(PolicyError, match=r"old\.direct\.pt is damaged"):
        train(later, tmp_path / "other.zip")


def test_every_driver_and_runtime_trades_it_alike(tmp_path):
    rough_market(420).to_parquet(data := tmp_path / "bars.parquet")
    experiment = experiment_on(str(data)) | {"features": [{"column": "mine"}, "market_return"]}
    changes = ALWAYS | {"train.end": "2021-01-29"}
    policy, folder = train(experiment, tmp_path / "p.zip", overrides=changes), tmp_path / "session"
    run = backtest(policy, data)
    again = backtest(policy, data, engine="replay", runtime="torchscript")
    np.testing.assert_allclose(again.equity["equity"], run.equity["equity"], rtol=1e-5)

    restart, handover, following = run.equity.index[[20, -30, -29]].map(pd.Timestamp.isoformat)
    paper(policy, folder, replay=data, end=restart)
    paper(None, folder, end=handover)
    swap(folder, policy.path)
    paper(None, folder)
    swapped = backtest(policy, data, swaps={following: load_policy(policy.path)})
    assert_same_orders(folder, swapped, least=10)


def test_a_search_varies_its_own_options(planted, tmp_path):
    changes = {"tune.trials": 2, "validation.folds": 2, "validation.seeds": 1, "train.end": None}
    search = tune(experiment_on(planted), tmp_path / "t", overrides=changes, workers=1)
    assert not search.figures["failed_jobs"]
    assert "learner.options.tilt" in search.figures["search"]["trials"][-1]["settings"]


@pytest.mark.parametrize("recipe", ["stock-selection", "market-neutral"])
def test_a_wide_recipe_finds_a_reversal(recipe, tmp_path):
    random = np.random.default_rng(0)
    frame = smooth_market(420, [f"S{number}" for number in range(90)])
    shocks = random.normal(0, 0.02, (90, 420))
    shocks[:, 2:] -= 0.3 * shocks[:, :-2].copy()
    prices = ["open", "high", "low", "close"]
    frame[prices] = frame[prices].mul(
        100 * np.exp(shocks.cumsum(1).ravel()) / frame["close"], axis=0
    )
    frame.to_parquet(data := tmp_path / "bars.parquet")
    experiment = init(recipe, data, tmp_path / "e.yaml")
    policy = train(experiment, tmp_path / "p.zip", overrides={"learner.steps": 256})
    assert policy.training.evidence.trust == 1


def test_inspect_says_how_strong_the_evidence_was(planted, tmp_path):
    policy = train(experiment_on(planted), tmp_path / "p.zip")
    shown = " ".join(succeeds(tmp_path, "inspect", policy.path).split())
    assert f"t-statistic of {policy.training.evidence.t_statistic:.1f}" in shown


@pytest.mark.parametrize(
    "settings, algorithm",
    [
        ({}, "direct"),
        ({"learner": {"seed": 3, "ensemble": 2}, "action": {"band": 0.1}}, "direct"),
        ({"learner": {"steps": 640, "options": {"tilt": 2}}}, "direct"),
        ({"learner": {"steps": 100_000}}, "ppo"),
        ({"learner": {"layout": "per-symbol"}}, "ppo"),
        ({"learner": {"sparsity": 0.1}}, "ppo"),
        ({"learner": {"options": {"learning_rate": 0.001}}}, "ppo"),
        ({"action": {"type": "shares"}}, "ppo"),
        ({"tune": {"search": {"learner.options.gamma": [0.5, 0.9]}}}, "ppo"),
        ({"validation": {"candidates": {"a": {}, "b": {"learner": {"algorithm": "a2c"}}}}}, "ppo"),
    ],
)
def test_an_experiment_written_for_ppo_still_gets_it(settings, algorithm):
    experiment = load_experiment({"data": "prices/"} | settings)
    assert experiment.learner.algorithm == algorithm
    assert load_experiment(experiment, {"learner.algorithm": "sac"}).learner.layout == "per-symbol"


def test_environments_keep_their_layouts(planted):
    experiment = experiment_on(read_bars(planted))
    assert make_env(experiment).observation_space.shape == (1 + 12 * 5,)
    assert make_vec_env(experiment).observation_space.shape == (5,)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"learner.sparsity": 0.1}, "no use for learner.sparsity"),
        ({"learner.options.gamma": 0.9}, "gamma"),
        ({"action.type": "shares"}, "direct cannot learn shares"),
        ({"learner.layout": "flat"}, "Set learner.layout to cross-section"),
    ],
)
def test_what_it_cannot_use_is_refused(changes, message, planted, tmp_path):
    with pytest.raises(SettingsError, match=message):
        train(experiment_on(planted), tmp_path / "p.zip", overrides=changes)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_learns_what_the_cpu_does(planted, tmp_path):
    on_cpu, on_gpu = (
        train(
            experiment_on(planted), tmp_path / f"{device}.zip", overrides={"learner.device": device}
        )
        for device in ("cpu", "cuda")
    )
    expected = on_cpu.training.evidence.t_statistic
    assert on_gpu.training.evidence.t_statistic == pytest.approx(expected, rel=0.02)
