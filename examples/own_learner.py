"""Train with a learner of your own, export it, and run it in your own Cerebro."""

import backtrader as bt
from stable_baselines3 import A2C

from barstep.brokers import SimulatedBroker, add_feeds
from barstep.engine.synthetic import planted_market
from barstep.strategies import PolicyStrategy
from barstep.workflows import export_policy, make_env

bars = planted_market(symbols=3, bars=1500, edge=0.003)
env = make_env({"data": bars, "train": {"end": "2003"}, "features": [{"column": "signal"}]})
model = A2C("MlpPolicy", env, seed=0).learn(2000)
policy = export_policy(model, env, "own-learner.zip", force=True)

cerebro = bt.Cerebro()
cerebro.setbroker(SimulatedBroker(policy.setup.costs, policy.setup.account))
add_feeds(cerebro, bars, start="2004")
cerebro.addstrategy(PolicyStrategy, policy="own-learner.zip")
cerebro.addanalyzer(bt.analyzers.DrawDown)
drawdown = cerebro.run()[0].analyzers.drawdown.get_analysis().max.drawdown
print(f"Final equity {cerebro.broker.getvalue():,.0f}, largest drawdown {drawdown:.1f}%")
