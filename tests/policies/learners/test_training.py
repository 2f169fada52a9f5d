import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import OutputError, PolicyError, SettingsError
from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.policies.learners.evaluation import score
from barstep.policies.learners.sb3 import training
from barstep.policies.settings import Learner
from barstep.workflows import backtest, load_experiment, load_policy, train
from barstep.workflows.training.preparation import training_data

ALGORITHMS = ["ppo", "a2c", "ddpg", "td3", "sac", "dqn"]
PROBE = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)


def planted(market, **learner):
    return {
        "data": market,
        "train": {"end": "2007-08-31"},  # 2,000 bars
        "features": [{"column": name} for name in SIGNALS],
        "costs": {"commission": 0.0005, "slippage": 0},
        "learner": learner,
    }


def yearly_gain(run):
    return run.metrics["cagr"] - run.metrics["benchmark"]["cagr"]


@pytest.fixture(scope="module")
def strong_edge():
    return read_bars(planted_market(8, 4000, edge=0.003))


@pytest.mark.parametrize(
    "algorithm, layout", [*((name, "per-symbol") for name in ALGORITHMS), ("ppo", "flat")]
)
def test_each_algorithm_learns_a_planted_edge(algorithm, layout, strong_edge, tmp_path):
    # Knowing the signal gains about 85% a year here; luck gives 0 give or take 5%.
    experiment = planted(strong_edge, algorithm=algorithm, layout=layout)
    policy = train(experiment, tmp_path / "policy.zip")
    run = backtest(policy, strong_edge, engine="replay")
    assert yearly_gain(run) > 0.25
    assert not run.metrics["warnings"]

    scripted = backtest(
        policy.path, strong_edge, end="2008", engine="replay", runtime="torchscript"
    )
    np.testing.assert_allclose(scripted.equity.equity[:100], run.equity.equity[:100], rtol=1e-4)


def test_default_training_finds_a_modest_edge_and_does_not_churn_on_noise(tmp_path):
    def unseen(edge):
        market = read_bars(planted_market(30, 7000, edge))
        return backtest(train(planted(market), tmp_path / f"{edge}.zip"), market, engine="replay")

    assert yearly_gain(unseen(0.0005)) > 0.05
    noise = unseen(0.0)
    assert noise.metrics["cost_per_year"] < 0.01
    assert abs(yearly_gain(noise)) < 0.01


def test_the_seed_alone_fixes_the_policy(experiment, policy, tmp_path):
    torch.manual_seed(99), np.random.seed(99)
    again = train(experiment, tmp_path / "again.zip")
    other = train(experiment, tmp_path / "other.zip", overrides=["learner.seed=1"])
    np.testing.assert_array_equal(again.act(PROBE), policy.act(PROBE))
    assert np.abs(other.act(PROBE) - policy.act(PROBE)).max() > 0.01


def interrupt_after(share):
    def progress(stage, done):
        if stage == "Training" and done > share:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_resumed_training_ends_as_an_unbroken_one(algorithm, experiment, tmp_path):
    changes = {"learner": {"algorithm": algorithm, "steps": 1200, "accounts": 12}}
    unbroken = train(experiment, tmp_path / "unbroken.zip", overrides=changes)
    with pytest.raises(KeyboardInterrupt):
        train(experiment, tmp_path / "p.zip", overrides=changes, progress=interrupt_after(0.7))
    assert not (tmp_path / "p.zip").exists()
    seen = []
    resumed = train(
        experiment, tmp_path / "p.zip", overrides=changes, progress=lambda *now: seen.append(now)
    )
    assert min(done for stage, done in seen if stage == "Training") >= 0.5
    assert resumed.training.checkpoints == unbroken.training.checkpoints
    np.testing.assert_array_equal(resumed.act(PROBE), unbroken.act(PROBE))
    assert sorted(path.name for path in tmp_path.glob("*p.*")) == ["p.sb3.zip", "p.zip"]


def test_another_jobs_progress_is_not_resumed_or_lost(experiment, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(experiment, tmp_path / "p.zip", progress=interrupt_after(0.6))
    with pytest.raises(OutputError, match="unfinished training with other settings"):
        train(experiment, tmp_path / "p.zip", overrides=["costs.slippage=0"])
    assert (
        train(
            experiment, tmp_path / "p.zip", overrides=["costs.slippage=0"], force=True
        ).setup.costs.slippage
        == 0
    )


def test_an_early_best_checkpoint_is_the_one_exported(experiment, tmp_path, monkeypatch):
    actions = []

    def falling_score(act, *_):
        actions.append(act(PROBE))
        return -float(len(actions))

    monkeypatch.setattr(training, "score", falling_score)
    policy = train(experiment, tmp_path / "p.zip")
    assert np.abs(actions[0] - actions[-1]).max() > 1e-3
    np.testing.assert_allclose(policy.act(PROBE), actions[0], atol=1e-5)
    checkpoint = PPO.load(tmp_path / "p.sb3.zip")
    np.testing.assert_allclose(
        checkpoint.predict(PROBE, deterministic=True)[0], actions[0], atol=1e-5
    )
    assert policy.training.steps == policy.training.checkpoints[0].steps


def test_the_held_out_score_is_reproduced_from_raw_bars(experiment, policy, prices):
    data = training_data(load_experiment(experiment), holdout=0.1)
    assert (data.learn[-1], data.held_out[-1]) == (data.held_out[0], len(data.market_data.bars) - 1)
    run = backtest(policy, prices, start=data.market_data.bars.stamp(data.held_out[0]), end="2020")
    growth = np.log1p(run.metrics["cagr"])
    assert score(
        policy.act, data.market_data, data.held_out, Learner(cost_aversion=1)
    ) == pytest.approx(growth)
    recorded = max(checkpoint.score for checkpoint in policy.training.checkpoints)
    assert score(
        policy.act, data.market_data, data.held_out, Learner(cost_aversion=0)
    ) == pytest.approx(recorded, abs=1e-4)


def test_fine_tuning_starts_from_the_parent_and_inherits_its_dates(policy, prices, tmp_path):
    experiment = {
        "data": str(prices),
        "train": {"start": "2021-01-01", "end": "2021-09-30"},
        "costs": {"slippage": 0.001},
        "learner": {"start_from": str(policy.path), "steps": 600},
    }
    frozen = train(experiment, tmp_path / "a.zip", overrides={"learner.options.learning_rate": 0})
    np.testing.assert_array_equal(frozen.act(PROBE), policy.act(PROBE))
    child = train(experiment, tmp_path / "b.zip")
    assert 0 < np.abs(child.act(PROBE) - policy.act(PROBE)).max() < 1
    assert child.setup.features == policy.setup.features
    assert child.setup.costs.slippage == 0.001
    assert (child.training.start, child.training.end) == (policy.training.start, "2021-09-30")

    for change, message in [
        ("features=[rsi]", "features differ"),
        ("learner.algorithm=a2c", "has ppo"),
    ]:
        with pytest.raises(SettingsError, match=message):
            train(experiment, tmp_path / "c.zip", overrides=[change])
    (tmp_path / "b.sb3.zip").unlink()
    with pytest.raises(PolicyError, match=r"needs .*b\.sb3\.zip"):
        train(experiment, tmp_path / "c.zip", overrides={"learner.start_from": str(child.path)})


def test_the_network_is_built_from_the_settings(experiment, tmp_path):
    learner = {"layout": "flat", "network": [7, 5], "activation": "relu", "steps": 300}
    train(experiment, tmp_path / "p.zip", overrides={"learner": learner})
    layers = PPO.load(tmp_path / "p.sb3.zip").policy.mlp_extractor.policy_net
    assert [(layer.in_features, layer.out_features) for layer in layers[::2]] == [(14, 7), (7, 5)]
    assert isinstance(layers[1], torch.nn.ReLU)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_policy_trained_on_a_gpu_runs_on_the_cpu(experiment, tmp_path):
    train(experiment, tmp_path / "p.zip", overrides=["learner.device=cuda"])
    assert load_policy(tmp_path / "p.zip", "torchscript").act(PROBE).shape == (200, 1)


@pytest.mark.parametrize(
    "change, message",
    [
        ("learner.device=cuda:99", "finds no such device"),
        ("learner.options.n_step=8", "Did you mean 'n_steps'"),
        ("learner.options.batch_size=1", "ppo refused them"),
        ("learner.options.gamma=high", "gamma"),
        ("learner.options.learning_rate=1e30", "diverged"),
    ],
)
def test_a_learner_that_cannot_work_is_explained(change, message, experiment, tmp_path):
    with pytest.raises(SettingsError, match=message):
        train(experiment, tmp_path / "p.zip", overrides=[change])
    assert not list(tmp_path.iterdir())
