# Each quarter, the best of PPO, A2C and DDPG, after Yang et al. 2020.
# Run it with: barstep validate $name --out validation
# barstep train gives only the PPO member.

data: $data
train: {start: 2009-01-01, end: 2015-12-31}
features: [price, macd, rsi, cci, adx]  # with its holding, 6 inputs per stock
action: {type: shares, max_shares: 100}
account: {cash: 1000000}
costs: {commission: 0.001, slippage: 0}
risk: {turbulence: 0.99}

learner: {algorithm: ppo, layout: flat, reward: value, cost_aversion: 1, steps: 100000}

validation:
  end: 2020-05-08
  every: 63
  choose_on: 63
  gap: 0
  candidates:
    ppo: {}
    a2c: {learner: {algorithm: a2c, steps: 30000}}
    ddpg: {learner: {algorithm: ddpg, steps: 10000}}

# To compare: barstep backtest min-variance, or backtest with --set report.benchmark=DJI.csv
