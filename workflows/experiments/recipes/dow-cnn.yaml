# A CNN over 90 days of prices, holdings and company ratios.
# Train it with: barstep train $name --out policy.zip

data: $data
read:
  fundamentals: edgar  # or a folder of statements
train: {start: 2017-01-01, end: 2020-12-31}
features: [price, fundamentals]  # with its holding, 17 inputs per stock
action: {type: shares, max_shares: 100}
account: {cash: 1000000}
costs: {commission: 0.001, slippage: 0}

learner:
  algorithm: ppo
  layout: flat
  window: 90
  encoder: shuffled-cnn  # or cnn, or mlp
  reward: value
  cost_aversion: 1
  steps: 20000
  accounts: 8
  options: {n_steps: 64, batch_size: 64, learning_rate: 0.0003}
