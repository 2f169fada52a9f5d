# DQN on eight hourly coins, after TradingRLBot, with its best settings and its search ranges.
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
action: {type: discrete}
costs: {commission: 0.001, slippage: 0}

learner:
  algorithm: dqn
  layout: flat
  reward: return
  cost_aversion: 1
  network: [64, 64]
  steps: 40000
  options: {batch_size: 100, gamma: 0.965, learning_rate: 0.002, tau: 0.014}

validation: {start: 2021-01-01, end: 2021-06-30, folds: 5, gap: 120}
tune:
  search:
    learner.options.batch_size: {low: 32, high: 256}
    learner.options.gamma: {low: 0.9, high: 0.99999}
    learner.options.learning_rate: {low: 0.0005, high: 0.01, log: true}
