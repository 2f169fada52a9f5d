"""ElegantRL's side. Its loop is that of `train_agent`, less the evaluator."""

import numpy as np
import torch
import worker
from elegantrl.agents.AgentPPO import AgentPPO
from elegantrl.envs.StockTradingEnv import StockTradingEnv, StockTradingVecEnv
from elegantrl.envs.StockTradingVmapEnv import StockTradingVmapEnv
from elegantrl.train.config import Config
from worker import PPO, SIGNALS, TRAINING_BARS, load, timed

torch.set_grad_enabled(False)


def _env(kind, market, **options):
    # It divides indicators by 64, and ours are already standard.
    indicators = 64 * np.hstack([market[name] for name in SIGNALS])

    class Env(kind):
        def load_data_from_disk(self):
            return market["close"], indicators

    return Env(**{"end_idx": len(indicators)} | options)


def _agent(env, **settings):
    names = ("env_name", "state_dim", "action_dim", "if_discrete", "max_step")
    facts = {name: getattr(env, name) for name in names} | {"num_envs": getattr(env, "num_envs", 1)}
    config = Config(AgentPPO, type(env), facts)
    vars(config).update(settings)
    agent = AgentPPO(config.net_dims, env.state_dim, env.action_dim, gpu_id=-1, args=config)
    agent.last_state = torch.as_tensor(env.reset(), dtype=torch.float32).reshape(-1, env.state_dim)
    return agent


def _learn(agent, env, horizon, rounds=1):
    for _ in range(rounds):
        experience = agent.explore_env(env, horizon)
        with torch.enable_grad():
            agent.update_net(list(experience))


def steps(size, kind):
    kind = {"Vmap": StockTradingVmapEnv, "Vec": StockTradingVecEnv}[kind]
    env = _env(kind, load("market"), num_envs=size, gpu_id=-1)
    return worker.stepping(env, torch.from_numpy(worker.random_actions(size, env.action_dim)))


def ppo(size, horizon):
    env = _env(StockTradingVecEnv, load("market"), num_envs=size, gpu_id=-1)
    updates, rounds = worker.counted_updates(), PPO["steps"] // (size * horizon)
    while True:
        # Its repeats count one environment's steps, not all of theirs.
        repeats = PPO["epochs"] * size
        agent = _agent(env, net_dims=PPO["network"], batch_size=PPO["batch"], repeat_times=repeats)
        updates.clear()
        seconds, _ = timed(_learn, agent, env, horizon, rounds)
        yield {"seconds": seconds, "updates": sum(updates)}


def edge(budget):
    """With the settings of its own stock example, on the environment that obeys its actions."""
    market = load("edge")
    torch.manual_seed(0)
    np.random.seed(0)
    env = _env(StockTradingEnv, market, end_idx=TRAINING_BARS, cost_pct=worker.EDGE_COST)
    unseen = _env(StockTradingEnv, market, beg_idx=TRAINING_BARS, cost_pct=worker.EDGE_COST)
    unseen.if_random_reset = False
    settings = {"repeat_times": 16, "learning_rate": 1e-4, "state_value_tau": 0.1}
    agent, seconds = _agent(env, net_dims=(128, 64), **settings), 0.0
    for look in range(1, worker.LOOKS + 1):
        while seconds < budget * look / worker.LOOKS:
            seconds += timed(_learn, agent, env, env.max_step)[0]
        state, weights = unseen.reset(), []
        for day in range(1, unseen.max_step):  # It trades at the close after the one it saw.
            action = agent.act(torch.as_tensor(state, dtype=torch.float32)[None])[0]
            state = unseen.step(action.numpy())[0]
            weights.append(unseen.shares * unseen.close_ary[day] / unseen.total_asset)
        gain = worker.expected_gain(np.array([weights[0], *weights]), market)
        yield {"seconds": seconds, "gain": gain}


if __name__ == "__main__":
    worker.serve(steps, ppo, edge)
