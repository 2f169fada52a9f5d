# PPO on eight hourly coins, after TradingRLBot, with its best settings and its search ranges.
# Train it with: barstep train $name --out policy.zip

data: $data
train: {start: 2020-01-01, end: 2020-12-31}

features:
  - price
  - {name: price, change: 24}
  - {name: volume, change: 24}
  - {name: indicators, max_correlation: 0.7, bars: 720, change: 24}
  - {name: sma, window: 24}
  - {name: sma, window: 168}
  - {name: sma, window: 720}
  - {name: cci, window: 24}
  - {name: cci, window: 168}
  - {name: cci, window: 720}
  - {name: rsi, window: 24}
  - {name: adx, window: 24}
  - {name: covariances, window: 720}
action: {type: cash}
costs: {commission: 0.001, slippage: 0}

learner:
  algorithm: ppo
  layout: flat
  reward: return
  cost_aversion: 1
  network: [64, 64]
  steps: 40000
  accounts: 8
  options:
    {n_steps: 125, batch_size: 20, n_epochs: 3, learning_rate: 0.00638, gamma: 0.995,
     gae_lambda: 0.97, ent_coef: 0.0108}  # 8 accounts of 125 steps make the original's 1,000

validation: {start: 2021-01-01, end: 2021-06-30, folds: 5, gap: 120}
tune:
  search:
    learner.options.n_steps: {low: 12, high: 375}
    learner.options.batch_size: {low: 2, high: 100}
    learner.options.n_epochs: [3, 5, 10]
    learner.options.learning_rate: {low: 0.001, high: 0.01, log: true}
    learner.options.gamma: {low: 0.99, high: 0.9999}
    learner.options.gae_lambda: {low: 0.9, high: 0.99999}
    learner.options.ent_coef: {low: 0.01, high: 0.1, log: true}
