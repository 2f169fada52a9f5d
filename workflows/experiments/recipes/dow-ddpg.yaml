# DDPG on the Dow 30, after Xiong et al. 2018. Test it on 2016-01-04 to 2018-09-28.
# Train it with: barstep train $name --out policy.zip

data: $data
train: {start: 2009-01-01, end: 2015-12-31}
features: [price, macd, rsi, cci, adx]  # with its holding, 6 inputs per stock
action: {type: shares, max_shares: 100}
account: {cash: 1000000}
costs: {commission: 0.001, slippage: 0}

learner:
  algorithm: ddpg
  layout: flat
  reward: value
  cost_aversion: 1
  steps: 50000
  options: {batch_size: 128, buffer_size: 50000, learning_rate: 0.001}

# To compare: barstep backtest min-variance, or backtest with --set report.benchmark=DJI.csv
